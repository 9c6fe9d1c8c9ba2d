//! `make bench`: measures each case beside its floor and its peers, and ends with the ratios.
//! `ONLY=native`, `erlang` or `memory` runs one part, and `ERL` names the VM.

mod erlang;
mod native;
mod table;

fn main() {
    let only = std::env::args().nth(1);
    for (name, part) in
        [("native", native::speed as fn()), ("erlang", erlang::speed), ("memory", erlang::memory)]
    {
        if only.as_ref().is_none_or(|only| only == name) {
            part();
        }
    }
}
