//! Backends and cores of different releases, each way round.

use crate::{compile, frozen};
use std::fs;
use tracetap_tests::{Run, Scratch, built};

/// A folder with the backend of the first release, of a later one, and of today's Rust SDK.
fn backends() -> Scratch {
    let scratch = Scratch::default();
    compile(&scratch, "backends/tour.c", &["-shared", "-fPIC", "-o", "first.so"]);
    compile(&scratch, "backends/tour.c", &["-shared", "-fPIC", "-o", "later.so", "-DLATER"]);
    fs::copy(built("../debug/examples/libtour.so"), scratch.path("rust.so")).unwrap();
    scratch
}

const ALL: [&str; 3] = ["./first.so", "./later.so", "./rust.so"];

fn feed(scratch: &Scratch, flags: &[&str], backend: &str) -> Run {
    let events = frozen("backends/tour.events");
    scratch.tracetap(&[&["backend", "feed", backend, events.to_str().unwrap()], flags].concat())
}

#[test]
fn today_s_core_serves_a_backend_of_any_release_or_refuses_what_it_lacks() {
    let (scratch, expected) = (backends(), fs::read_to_string(frozen("backends/tour.expected")).unwrap());
    for backend in ALL {
        let run = feed(&scratch, &[], backend).says(0, "a warning").says(0, "an error");
        assert_eq!(run.stdout, expected, "{backend}");
    }
    feed(&scratch, &[], "./later.so unknown=table")
        .says(1, "a kind of table that this tracetap does not have");
    feed(&scratch, &[], "./later.so unknown=interest")
        .says(1, "an interest that this tracetap does not have");
}

#[test]
fn a_backend_works_on_the_first_core_and_on_a_later_one() {
    let scratch = backends();
    compile(&scratch, "backends/core.c", &["-o", "core", "-ldl"]);
    for backend in ALL {
        for (release, kind) in [("first", 2), ("later", 14)] {
            let run = scratch.shell(&format!("./core {backend} {release}")).ok();
            assert_eq!(run.stdout, format!("shop:::sold: role 0, word 1, first argument of kind {kind}\n"));
        }
    }
}

#[test]
fn the_first_sdk_s_tests_get_the_records_that_they_know() {
    let run = feed(&Scratch::default(), &["--records"], "counter by=args.price every=2 | print").ok();
    let expected = fs::read_to_string(frozen("backends/records.expected")).unwrap();
    let records = run.stdout.split('\u{1e}').filter(|record| !record.is_empty());
    let records: Vec<_> = records.map(|record| record.trim_end().replace('\u{1f}', "|")).collect();
    assert_eq!(records, expected.lines().collect::<Vec<_>>());
}
