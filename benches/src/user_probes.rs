//! A user-defined Erlang probe, from `erlang/user_probes.erl`.

use crate::erlang;
use crate::table::{Goal, Table};

pub fn speed(table: &mut Table) {
    let (otp, times) = erlang::times("user_probes");
    let subject = format!("A user-defined probe on OTP {otp}");
    table.compare(&subject, &times, &[("counter", "floor", 0.25)]);
    let off = times.rounds("off").iter().zip(times.rounds("no probe")).map(|(off, none)| off - none);
    table.figure(&subject, "off", "ns", &off.collect::<Vec<_>>(), Goal::AtMost(30.0));
}
