//! Traces that have many events, or lack some.

use crate::browser::Page;
use crate::{PROBES, detail, report, slices};
use serde_json::json;
use std::fs::OpenOptions;
use std::io::Write;
use tracetap_format::chunk::{self, Compression, Kind};
use tracetap_tests::{Scratch, erl};

const ROUNDS: usize = 1000;

/// Two processes send each other the same atom, back and forth.
fn record(pipeline: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch
        .trace(&erl(&format!("trade:rally({ROUNDS})")), &[&format!("{PROBES} | {pipeline} path=a.tap")])
        .ok();
    scratch
}

fn balls(page: &mut Page) -> [usize; 2] {
    let sends: Vec<_> = slices(page).into_iter().filter(|slice| slice["name"] == "send ball").collect();
    [sends.len(), sends.iter().filter(|send| send["arrow"].is_object()).count()]
}

#[test]
fn a_crowded_view_is_thinned_and_says_so_until_it_is_zoomed_into() {
    let scratch = record("file");
    report(&scratch, "").says(0, ", 0 unsure");
    let mut page = Page::report(&scratch.path("out.html"));
    assert_eq!(balls(&mut page), [2 * ROUNDS; 2]);
    let status = page.shown("status");
    assert!(status.contains("too small to tell apart") && status.contains("300 of 2,"), "{status}");

    page.search("send ball");
    assert_eq!(page.shown("found"), "1 of 2,000");
    let view = |page: &mut Page| -> [f64; 2] {
        serde_json::from_value(page.eval("drawn().then(({ view }) => [view.from, view.span])")).unwrap()
    };
    let [_, whole] = view(&mut page);
    page.press("f");
    let [from, span] = view(&mut page);
    assert!(span < whole);

    for (kind, x) in [("Pressed", 700.0), ("Moved", 600.0), ("Released", 600.0)] {
        page.mouse(kind, [x, 400.0], json!({"button": "left", "clickCount": 1}));
    }
    let [panned, same] = view(&mut page);
    assert!(panned > from && (same - span).abs() < 1.0);
    page.mouse("Wheel", [600.0, 400.0], json!({"deltaX": 0, "deltaY": -100, "modifiers": 2}));
    assert!(view(&mut page)[1] < span * 0.9);
    // On a busy machine the arrow is long, and much else is in view with it.
    (0..60).for_each(|_| page.press("w"));
    assert_eq!(page.shown("status"), "");
    page.press("0");
    assert_eq!(view(&mut page)[1], whole);
    page.close_untroubled();
}

#[test]
fn where_events_are_missing_there_are_no_arrows_and_the_report_says_why() {
    for (pipeline, why) in [
        ("sampler every=7 | file", "a backend passed on only some events"),
        ("file args=none", "recorded with args=none"),
    ] {
        let run = report(&record(pipeline), "").says(0, why);
        assert!(
            !run.stderr.contains(" paired message") || run.stderr.contains(": 0 paired messages"),
            "{run:?}"
        );
    }
}

#[test]
fn an_interval_with_drops_is_marked_and_has_no_arrows() {
    let scratch = record("file");
    let events = scratch.shell("tracetap report --json a.tap").ok().json("event", 1);
    let mut balls_sent = events.iter().filter(|event| event["args"]["message"] == "ball");
    let time = balls_sent.nth(ROUNDS).unwrap()["elapsed"].as_u64().unwrap();
    let (head, _) = chunk::pack(Kind::Drops, Compression::None, time, 42, &[]);
    OpenOptions::new().append(true).open(scratch.path("a.tap")).unwrap().write_all(&head).unwrap();
    report(&scratch, "").says(0, "events were lost");

    let mut page = Page::report(&scratch.path("out.html"));
    assert_eq!(balls(&mut page), [2 * ROUNDS, 0]);
    let all = slices(&mut page);
    let lost = all.iter().find(|slice| slice["name"] == "42 events dropped").unwrap();
    assert!(detail(lost, "dropped") == "42" && lost["length"] != 0);
    assert!(page.shown("notes").contains("dropped 42 events"));
    page.close_untroubled();
}
