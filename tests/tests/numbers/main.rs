//! Numbers that are easy to get wrong, from real programs under default settings.

mod keys;
mod missed;
mod sampling;
mod scripts;

use tracetap_tests::{Run, Scratch, installed};

/// The command that runs a script on this version of Python.
fn python(scratch: &Scratch, minor: u8, script: &str) -> String {
    scratch.write("program.py", script);
    format!("'{}' program.py", installed(&format!("python-3.{minor}/bin/python")).display())
}

/// Runs a script with these pipelines.
fn trace_python(script: &str, pipelines: &[&str]) -> Run {
    let scratch = Scratch::default();
    scratch.trace(&python(&scratch, 13, script), pipelines).ok()
}

/// One member of each of a tracer's objects of a type.
fn members(run: &Run, kind: &str, tracer: u64, member: &str) -> Vec<f64> {
    run.json(kind, tracer).iter().filter_map(|row| row[member].as_f64()).collect()
}

#[track_caller]
fn assert_near(found: &[f64], wanted: &[f64], part: f64) {
    let is_near = |(found, wanted): (&f64, &f64)| (found - wanted).abs() <= wanted * part;
    assert!(found.len() == wanted.len() && found.iter().zip(wanted).all(is_near), "{found:?} for {wanted:?}");
}
