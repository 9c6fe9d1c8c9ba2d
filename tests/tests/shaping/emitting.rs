//! A backend's own probes, and values that it builds.

use crate::{arguments, erlang, python};
use serde_json::json;
use tracetap_tests::{Scratch, plugin};

#[test]
fn a_backend_s_own_events_are_printed_counted_and_recorded() {
    let scratch = Scratch::default();
    let programs = [
        (
            erlang(&scratch, "run() -> [?MODULE:f({N}) || N <- lists:seq(1, 5)]. f(X) -> X."),
            "erlang:s:f",
            "#{<<\"both\">> => [{2},2]}",
        ),
        (
            python(&scratch, "def f(x): pass\nfor n in range(1, 6): f((n,))"),
            "python:__main__:f",
            "{'both': [(2,), 2]}",
        ),
    ];
    for (command, function, built) in programs {
        let later =
            "counter by=probe,args.last.both.1 pass=true | file path=a.tap overwrite=true pass=true | print";
        let pipeline = format!("{function}:function-entry | {} of=2 | {later}", plugin("batching"));
        let run = scratch.trace(&command, &[&pipeline]).ok();
        let recorded = scratch.tracetap(&["report", "a.tap", "--json"]).ok();
        for run in [&run, &recorded] {
            let probes: Vec<_> = run.json("event", 1).iter().map(|event| event["probe"].clone()).collect();
            assert_eq!(probes, ["batching:::batch", "batching:::batch", "batching:::total"], "{run:#?}");
            assert_eq!(arguments(run, 1, "seen"), [2, 4, 5]);
            assert_eq!(arguments(run, 1, "last")[0], built);
        }
        let keys: Vec<_> =
            run.json("count", 1).iter().map(|row| row["key"]["args.last.both.1"].clone()).collect();
        assert!([json!(2), json!(4), json!(null)].iter().all(|key| keys.contains(key)), "{keys:?}");
    }
}
