//! Perl's servers. The attached run is of a program that was started dormant.

use crate::http::{first_worker, serve};
use crate::trial::{BOTH, Way, compare, without_numbers};
use tracetap_tests::perl::{fixture, with_module};

const TRACERS: &[&str] = &[
    "perl:::sub-*, perl:::load*, profile-97 | counter by=probe",
    "perl:::sub-* | sampler every=20 | file path={pid}.tap",
    "perl:::sub-return | sampler every=20 | counter by=args.value,caller",
];

#[test]
#[ignore = "make test-real"]
fn starman_serves_the_same() {
    for options in ["", "--preload-app"] {
        println!("{options}");
        compare(BOTH, TRACERS, without_numbers, |trial| {
            let perl = if trial.way == Way::Attached {
                with_module("perl -MDevel::Tracetap")
            } else {
                "perl".into()
            };
            let server = format!("-S starman --listen 127.0.0.1:PORT --workers 2 {options}");
            serve(trial, &format!("exec {perl} {server} {}", fixture("real/shop.psgi")), first_worker)
        });
    }
}
