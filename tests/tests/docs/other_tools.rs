//! The calls of recon_trace and redbug that `coming-from.md` quotes, run on those tools.

use crate::page::Page;
use std::process::Command;
use tracetap_tests::{Otp, Scratch, built, installed};

/// What a call must show of the page's program, by a part of the call.
const SHOWN: [(&str, &str); 4] = [
    ("return", "shop:price/2"),
    ("N > 10", "shop:price(milk,"),
    ("stack", "shop:run/0"),
    ("send", "{total,39}"),
];

pub fn each_call_that_stands_beside_a_command_shows_the_same() {
    let (page, scratch) = (Page::read("docs/coming-from.md"), Scratch::default());
    scratch.write("shop.erl", format!("{}\n", page.blocks()[0].body));
    scratch.shell("erlc shop.erl").ok();
    let libraries =
        std::env::join_paths([installed("rabbitmq-4/lib/rabbitmq/plugins"), built("lib")]).unwrap();
    let starts = ["recon_trace:calls(", "redbug:start(", "tracetap:calls("];
    let calls: Vec<_> =
        page.spans().filter(|span| starts.iter().any(|start| span.starts_with(start))).collect();
    assert_eq!(calls.len(), 7);
    for call in calls {
        let (_, expected) = SHOWN.iter().find(|(part, _)| call.contains(part)).unwrap();
        // The tracer is started by one process, and the program is run by another.
        let script = format!(
            "code:load_file(shop), Shop = spawn(fun() -> receive go -> shop:run() end end), register(till, Shop), \
             {call}, unregister(till), Shop ! go, receive after infinity -> ok end."
        );
        let mut erl = Command::new(Otp::Release(27).program());
        erl.args(["+sbwt", "none", "-noshell", "-eval", &script]).env("ERL_LIBS", &libraries);
        let shown = scratch.spawn(&mut erl).await_output(expected);
        assert_eq!(shown.contains("shop:price(tea,"), call.contains("return"), "{call}\n{shown}");
    }
}
