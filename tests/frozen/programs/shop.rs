//! It returns its two lines.

use std::path::PathBuf;
use std::time::Duration;
use tracetap_core::{
    Datum, Error, Measure, Options, Row, Stopped, Summary, Tracer, attach_with, fire, provider,
};

provider! {
    mod shop {
        fn sold(item: &str, price: u64);
    }
}

pub fn main(backends: PathBuf) -> Result<String, Error> {
    let _: (fn(), fn(&str) -> _) = (tracetap_core::start, tracetap_core::attach);
    let mut options = Options::default();
    (options.duration, options.max_events) = (Some(Duration::from_secs(600)), Some(100));
    (options.max_overhead, options.tasks, options.directory) = (None, None, None);
    options.settings.push(("bufsize".into(), "1m".into()));
    options.backend_path.push(backends);
    assert!(!shop::sold::enabled());

    let mut tracer: Tracer = attach_with("shop:::sold | counter by=args.item", &options)?;
    fire!(shop::sold("tea", 3));
    shop::sold("tea", 4);
    let [Row { table, key, names, count, estimate: None, measure: Measure::Count, .. }] =
        &tracer.read_and_reset()[..]
    else {
        panic!("there is no one count")
    };
    let [(name, Datum::Text(item))] = &key[..] else { panic!("the key is no text") };
    assert!(names.is_empty() && tracer.read().is_empty() && tracer.summary().warnings().is_empty());

    let Summary { offered, dropped, errors, stopped, drops, unmatched, .. } = tracer.detach();
    assert!(drops.is_empty() && unmatched.is_empty());
    let stopped = stopped.as_ref().map_or("running", Stopped::name);
    Ok(format!(
        "{table} {name}={item} {count}\n{offered} offered, {dropped} dropped, {errors} errors, {stopped}\n"
    ))
}
