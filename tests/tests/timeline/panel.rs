//! What the page makes of requests, ranges of time and rows, on a real service of two nodes.

use crate::browser::Page;
use crate::troubled::{Cowboy, Load};
use crate::{PROBES, detail, report, slices};
use serde_json::{Value, json};
use tracetap_tests::{Otp, Scratch};

fn choose(page: &mut Page, text: &str) {
    page.eval(&format!("choose({})", json!(text)));
}

/// Opens one of the slowest requests, and gives its table.
fn hops_of(page: &mut Page, place: u32) -> String {
    choose(page, "Requests");
    choose(page, &format!("{place}. request troubled:init/2"));
    page.shown("table")
}

/// The functions of a range have the times that `--from` and `--to` give.
fn check_ranges(page: &mut Page, scratch: &Scratch) {
    let [first, last] = ["first", "last"]
        .map(|end| page.eval(&format!("tracetap.then(({{ trace }}) => trace.{end})")).as_f64().unwrap());
    for [from, to] in
        [[0.2, 0.5], [0.55, 0.9]].map(|range| range.map(|part| (first + part * (last - first)).round()))
    {
        let shown = page.eval(&format!("showRange({from}, {to})"));
        let flags = format!("--from {from}ns --to {to}ns");
        assert!(page.shown("flame-about").contains(&flags));
        let folded = scratch.shell(&format!("tracetap report *.tap {flags} --format folded")).ok().stdout;
        assert!(!shown.as_array().unwrap().is_empty());
        for line in shown.as_array().unwrap() {
            let stacks = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
            let own: f64 = stacks
                .filter(|(stack, _)| stack.rsplit(';').next() == line[0].as_str())
                .map(|(_, time)| time.parse::<f64>().unwrap())
                .sum();
            assert!((line[1].as_f64().unwrap() - own).abs() <= own / 100.0, "{line} against {own}");
        }
    }
    page.press("0");
}

#[test]
fn a_request_is_one_thing_and_rows_lead_to_exactly_what_they_count() {
    let service = Cowboy::start(Otp::System);
    let (scratch, load) = (&service.machine.scratch, Load::start(service.port, 0));
    let tracer = format!(
        "{PROBES}, erlang:troubled:handle_call:function-*, erlang:troubled:init/2:function-* | file path={{node}}.tap size=400"
    );
    let limits = ["--duration", "3s", "--max-overhead", "off"];
    service
        .machine
        .tracetap(
            &[&["--node", "web", "--cluster", "--request", "troubled:init/2", "-t", &tracer][..], &limits]
                .concat(),
        )
        .ok();
    drop(load);
    report(scratch, "");
    let mut page = Page::report(&scratch.path("out.html"));
    let all = slices(&mut page);
    let counts = page.eval("drawn().then(({ view, trace }) => [view.rows.length, trace.tracks.length])");
    assert!(
        counts[0].as_u64().unwrap() * 2 < counts[1].as_u64().unwrap(),
        "short-lived tasks share rows: {counts}"
    );
    let is_alone = |pair: &&[Value]| {
        pair[1]["name"].as_str().unwrap().starts_with("arrival") && pair[0]["arrow"].is_null()
    };
    assert!(all.windows(2).filter(is_alone).all(|pair| !detail(&pair[1], "no arrow").is_empty()));

    // The slowest may be from a moment at which only one of the nodes was recording.
    let hops = (1..=5).map(|place| hops_of(&mut page, place)).find(|hops| hops.contains("on db@localhost"));
    assert!(hops.as_ref().is_some_and(|hops| hops.contains("call {price,")), "{hops:?}");
    let tasks = page.eval("drawn().then(({ view }) => view.matchedTracks.size)").as_u64().unwrap();
    assert!((4..10).contains(&tasks), "{tasks}");
    ["Escape", "0"].into_iter().for_each(|key| page.press(key));
    check_ranges(&mut page, scratch);
    page.eval("showRange(-1e15, 1e15)");

    choose(&mut page, "Events");
    choose(&mut page, "send");
    let sends = all.iter().filter(|slice| slice["name"] == "send").count();
    assert_eq!(page.shown("found").replace(',', ""), format!("{sends} found"));

    choose(&mut page, "Functions");
    choose(&mut page, "troubled:handle_call/3");
    let calls = all.iter().enumerate().filter(|(_, slice)| slice["name"] == "troubled:handle_call/3");
    let (slowest, call) = calls.max_by_key(|(_, slice)| slice["length"].as_u64()).unwrap();
    assert_eq!(page.eval("drawn().then(({ view }) => view.selected)"), slowest);
    page.press("[");
    let asked = detail(call, "args")[1..].split_inclusive('}').next().unwrap();
    let message = page.shown("selection");
    assert!(message.starts_with("arrival") && message.contains(asked), "{asked}: {message}");

    let is_open = "document.getElementById('help').matches(':popover-open')";
    assert_eq!(["?", "Escape"].map(|key| (page.press(key), page.eval(is_open)).1), [true, false]);
    page.search("rates");
    page.press("f");
    assert_eq!(page.eval("document.getElementById('search').value"), "rates");
    for (kind, y) in [
        ("Pressed", page.eval("divider.getBoundingClientRect().y + 2").as_f64().unwrap()),
        ("Moved", 1.0),
        ("Released", 1.0),
    ] {
        page.mouse(kind, [600.0, y], json!({"button": "left", "clickCount": 1}));
    }
    assert_eq!(
        page.eval("document.querySelector('aside').getBoundingClientRect().bottom <= innerHeight + 1"),
        true
    );
    page.close_untroubled();

    scratch.shell("tracetap report web*.tap -o alone.html").ok();
    let mut page = Page::report(&scratch.path("alone.html"));
    let hops = (1..=5).map(|place| hops_of(&mut page, place)).find(|hops| hops.contains("db@localhost"));
    assert!(hops.as_ref().is_some_and(|hops| hops.contains("not followed to db@localhost ·")), "{hops:?}");
    page.close_untroubled();
}

#[test]
fn a_coroutine_is_one_call_with_its_waits() {
    let scratch = Scratch::default();
    let program = "import asyncio\nasync def fetch(n):\n    for _ in range(2): await asyncio.sleep(0.02 * n)\n\
        async def main(): await asyncio.gather(fetch(1), fetch(3))\nasyncio.run(main())\n";
    scratch.write("a.py", program);
    scratch
        .trace(
            "python3 a.py",
            &["python:__main__:fetch:function-*, python:__main__:fetch:coroutine-* | file path=a.tap"],
        )
        .ok();
    report(&scratch, "");
    let mut page = Page::report(&scratch.path("out.html"));
    let all = slices(&mut page);
    let lengths = |name: &str| {
        all.iter()
            .filter(|slice| slice["name"] == name)
            .map(|slice| slice["length"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    let (calls, waits) = (lengths("__main__:fetch"), lengths("waiting"));
    assert!(calls.len() == 2 && calls[0] >= 40_000_000 && calls[1] >= 120_000_000, "{all:?}");
    assert!(waits.len() == 4 && waits.iter().sum::<u64>() < calls.iter().sum(), "{all:?}");
    page.close_untroubled();
}

#[test]
fn a_range_of_a_recorded_profile_has_its_own_samples() {
    let scratch = Scratch::default();
    let program = "import time\ndef early():\n    while time.process_time() < 0.3: pass\ndef late():\n    while time.process_time() < 0.6: pass\nearly(); late()\n";
    scratch.write("a.py", program);
    scratch.trace("python3 a.py", &["profile-997 | file path=a.tap"]).ok();
    report(&scratch, "");
    let mut page = Page::report(&scratch.path("out.html"));
    check_ranges(&mut page, &scratch);
    page.close_untroubled();
}
