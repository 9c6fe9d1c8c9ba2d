//! Several languages on one timeline, with names and values that look like markup.

use crate::browser::Page;
use crate::{PROBES, detail, report, slices};
use serde_json::json;
use tracetap_tests::{Scratch, erl, root};

/// As `marked.py` and `marked.pl` are given it, and as it is shown.
const MARKUP: &str = "</script><img src=x onerror=alert(1)><!-- \"'&amp; DATA 日本語 🙂";
const CONTROLS: [&str; 2] = ["\u{1b}\t\n", r"\u{1b}\t\n"];

fn record() -> Scratch {
    let (scratch, text) = (Scratch::default(), format!("{MARKUP}{}", CONTROLS[0]));
    scratch.write("text", &text);
    let program = |name: &str| root().join("tests").join(name).display().to_string();
    let tracers = [
        (erl("trade:marked()"), format!("{PROBES}, erlang:trade:price:function-*")),
        (
            format!("/usr/bin/python3 '{}'", program("python/programs/marked.py")),
            "python:__main__::function-*, python:::gc-*, python:::import-*".into(),
        ),
        (format!("perl '{}'", program("perl/marked.pl")), "perl:main::sub-*, perl:::load*-file".into()),
    ];
    for (number, (command, probes)) in tracers.iter().enumerate() {
        scratch.trace(command, &[&format!("{probes} | file path={number}.tap")]).ok();
    }
    report(&scratch, "");
    scratch
}

#[test]
fn three_languages_share_a_timeline_on_which_markup_stays_text() {
    let scratch = record();
    let mut page = Page::report(&scratch.path("out.html"));
    let all = slices(&mut page);
    let lasting =
        |name: &str| all.iter().filter(|slice| slice["name"] == name && slice["length"] != 0).count();
    let names = ["trade:price/1", "__main__:inner", "main::inner", "import colorsys", "load Text/Abbrev.pm"];
    assert_eq!(names.map(lasting), [1, 3, 3, 1, 1]);
    assert!(["running", "major GC", "GC"].iter().all(|name| lasting(name) > 0));
    let raised = all.iter().filter(|slice| detail(slice, "note") == "it raised an exception");
    assert_eq!(raised.map(|slice| &slice["name"]).collect::<Vec<_>>(), ["__main__:fail"]);

    let shown = format!("{MARKUP}{}", CONTROLS[1]);
    page.search(&format!("send {MARKUP}"));
    let selection = page.shown("selection");
    assert!(
        selection.starts_with(&format!("send {shown}\n")) && selection.contains(&format!("to\n{shown} <0.")),
        "{selection}"
    );
    let point = serde_json::from_value(page.eval("selectedPoint()")).unwrap();
    page.mouse("Moved", point, json!({}));
    assert!(page.shown("tip").starts_with(&format!("send {shown}\n")));
    ["Escape", "Escape"].into_iter().for_each(|key| page.press(key));
    assert!(page.shown("table").contains(&shown) && page.shown("flame").contains(&shown));
    assert_eq!(page.eval("[document.images.length, document.scripts.length]"), json!([0, 2]));
    page.close_untroubled();

    let mut perfetto = Page::perfetto(&scratch.path("out.pftrace"));
    let inner = "slice where name like '%inner' and category = 'call' group by name, depth order by name";
    assert_eq!(
        perfetto.rows("name, depth, count(*)", inner),
        json!([["__main__:inner", 2, 3], ["main::inner", 1, 3]])
    );
    assert_eq!(perfetto.rows("name", "slice where name like 'send </%'"), json!([[format!("send {shown}")]]));
    assert_eq!(perfetto.rows("count(*)", "slice"), json!([[all.len()]]));
}

#[test]
fn a_profile_is_a_page_with_no_timeline() {
    let scratch = Scratch::default();
    let command =
        "/usr/bin/python3 -c 'import time\ndef spin():\n while time.process_time() < 0.3: pass\nspin()'";
    scratch.tracetap(&["profile", "-c", command, "-o", "out.html"]).ok();
    let mut page = Page::report(&scratch.path("out.html"));
    assert!(page.shown("flame").contains("spin") && page.shown("table").contains("spin"));
    assert_eq!(page.eval("document.getElementById('timeline').checkVisibility()"), false);
    let (about, table) = (page.shown("about"), page.shown("table"));
    assert!(
        about.contains(" samples · ")
            && about.ends_with("UTC")
            && table.contains(" ms")
            && table.contains('%'),
        "{about}"
    );
    page.search("spin");
    assert!(page.shown("found").starts_with("1 function, "));
    page.eval("[...document.querySelectorAll('#flame div')].find((frame) => frame.textContent.endsWith('spin')).click()");
    page.press("0");
    assert_eq!(page.eval("drawn().then(({ panel }) => panel.flame.focus.name)"), "[all]");
    page.close_untroubled();
}
