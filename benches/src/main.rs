//! `make bench`: measures each case beside its floor and its peers, and ends with the ratios.
//! `ONLY` names one part to run, and `ERL` the VM.

mod attach;
mod erlang;
mod native;
mod perl;
mod profile;
mod python;
mod table;
mod user_probes;

const PARTS: &[(&str, fn())] = &[
    ("native", native::speed),
    ("erlang", erlang::speed),
    ("user-probes", user_probes::speed),
    ("profile", profile::speed),
    ("attach", attach::speed),
    ("python", python::speed),
    ("perl", perl::speed),
    ("memory", erlang::memory),
];

fn main() {
    let only = std::env::args().nth(1);
    let parts: Vec<_> =
        PARTS.iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only == name)).collect();
    if parts.is_empty() {
        let names: Vec<_> = PARTS.iter().map(|(name, _)| *name).collect();
        eprintln!("ONLY is one of {}", names.join(", "));
        std::process::exit(2);
    }
    parts.iter().for_each(|(_, part)| part());
}
