//! Requests through three nodes, each of another release of OTP.

use crate::browser::Page;
use crate::machine::{Machine, interrupt};
use crate::retime::{advance_clock, stall};
use crate::{PROBES, detail, report, slices};
use serde_json::{Value, json};
use tracetap_tests::{Otp, Run, built};

const REQUESTS: usize = 4 * 5;
/// Each message of a request: what it starts with, and where it goes.
const WAY: [[&str; 3]; 4] = [
    ["{'$gen_call',", "web@localhost", "orders@localhost"],
    ["{'$gen_cast',{reserve,", "orders@localhost", "stock@localhost"],
    ["{reserved,", "stock@localhost", "orders@localhost"],
    ["{[alias|", "orders@localhost", "web@localhost"],
];

fn record() -> Machine {
    let machine = Machine::new();
    let mut nodes = [(Otp::System, "web"), (Otp::Release(27), "orders"), (Otp::Release(29), "stock")].map(
        |(otp, name)| {
            let mut node = machine.node_on(otp, name);
            node.eval(&format!("code:load_abs({:?}), trade:start({name})", built("fixtures").join("trade")));
            node
        },
    );
    nodes[0].eval("trade:buy(first), pong = net_adm:ping(stock@localhost)");
    let functions =
        ["buy", "handle_call", "fulfil", "handle_cast"].map(|name| format!("erlang:trade:{name}:function-*"));
    let pipeline = format!("{PROBES}, {} | file path={{node}}.tap", functions.join(", "));
    let running =
        machine.attach(3, &["--node", "web", "--cluster", "--max-overhead", "off", "-t", &pipeline]);
    nodes[0].eval("trade:crowd(4, 5), trade:parcels()");
    interrupt(running).says(0, " 0 dropped");
    machine
}

/// A message's text, without the numbers that each node picks for the origin of a pid or a reference.
fn anywhere(message: &str) -> String {
    message.split('<').map(|part| part.trim_start_matches(|its: char| its.is_ascii_digit())).collect()
}

/// `arrows` has for each the message sent and its node, the message that arrived and its node, and the
/// time between. One may point backwards only if the report has said so.
fn check(arrows: &[Value], run: &Run) {
    let text = |arrow: &Value, place: usize| arrow[place].as_str().unwrap().to_owned();
    for [start, from, to] in WAY {
        let is_step = |arrow: &&Value| text(arrow, 0).starts_with(start) && text(arrow, 1).contains(from);
        let step: Vec<_> =
            arrows.iter().filter(is_step).filter(|arrow| text(arrow, 0).contains("{item,")).collect();
        assert_eq!(step.len(), REQUESTS, "{start}: {run:?}");
        let is_told = run.stderr.contains(&format!("from {from} seem to reach {to} before"));
        let least = if is_told { -1_000_000_000 } else { 1 };
        for arrow in step {
            assert!(
                anywhere(&text(arrow, 0)) == anywhere(&text(arrow, 2)) && text(arrow, 3).contains(to),
                "{arrow}"
            );
            assert!((least..240_000_000_000).contains(&arrow[4].as_i64().unwrap()), "{arrow}");
        }
    }
    assert_eq!(arrows.iter().filter(|arrow| text(arrow, 0).starts_with("{'$gen_cast',{parcel,")).count(), 3);
}

/// Arrows in one order, with their tasks' nodes alone.
fn comparable<'a>(arrows: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let node = |task: &Value| {
        task.as_str().unwrap().split([' ', '(']).find(|word| word.ends_with("@localhost")).unwrap().to_owned()
    };
    let plain =
        |arrow: &Value| json!([arrow[0], node(&arrow[1]), arrow[2], node(&arrow[3]), arrow[4]]).to_string();
    let mut arrows: Vec<_> = arrows.into_iter().map(plain).collect();
    arrows.sort();
    arrows
}

/// Gives the page's arrows, of which Perfetto has all that do not point backwards.
fn compare_formats(machine: &Machine) -> Vec<Value> {
    let mut page = Page::report(&machine.scratch.path("out.html"));
    let all = slices(&mut page);
    let arrows = all.windows(2).filter(|pair| pair[0]["arrow"].is_object()).map(|pair| {
        let [sent, arrived] = [0, 1].map(|end| detail(&pair[end], "message"));
        json!([sent, pair[0]["task"], arrived, pair[1]["task"], pair[0]["arrow"]["length"]])
    });
    let arrows: Vec<_> = arrows.collect();
    page.close_untroubled();

    let mut perfetto = Page::perfetto(&machine.scratch.path("out.pftrace"));
    let end = |slice: &str| {
        let node = format!(
            "select node.name from track join track node on node.id = track.parent_id where track.id = {slice}.track_id"
        );
        format!("ifnull(extract_arg({slice}.arg_set_id, 'debug.message'), '') || '', ({node})")
    };
    let flows = perfetto.rows(
        &format!("{}, {}, head.ts - tail.ts", end("tail"), end("head")),
        "flow join slice tail on tail.id = slice_out join slice head on head.id = slice_in",
    );
    let forwards: Vec<_> = arrows.iter().filter(|arrow| arrow[4].as_i64() >= Some(0)).collect();
    assert_eq!(comparable(flows.as_array().unwrap()), comparable(forwards.iter().copied()));
    let total: u64 = all.iter().map(|slice| slice["length"].as_u64().unwrap()).sum();
    assert_eq!(
        perfetto.rows("count(*), sum(dur), (select count(*) from flow)", "slice"),
        json!([[all.len(), total, forwards.len()]])
    );
    assert_eq!(
        perfetto.rows("name, count(*)", "slice where category = 'call' group by name order by name"),
        json!(["buy/1", "fulfil/1", "handle_call/3", "handle_cast/2"].map(|name| {
            json!([format!("trade:{name}"), REQUESTS + if name == "handle_cast/2" { 3 } else { 0 }])
        }))
    );
    arrows
}

/// Finds one request by its item, and goes from each send to its arrival and on to the next send.
fn follow_by_hand(page: &mut Page) {
    page.search("{item,3,4}");
    for [start, from, to] in WAY {
        // Several requests may arrive together, so only a spawn in this one's call is its worker's.
        let mut is_in_call = false;
        for _ in 0..1000 {
            let selection = page.text("document.getElementById('selection').innerText");
            if selection.starts_with("send") && selection.contains("{item,3,4}") {
                break;
            } else if is_in_call && selection.starts_with("spawn\n") {
                page.press("]");
            }
            is_in_call |= selection.starts_with("trade:handle_call/3") && selection.contains("{item,3,4}");
            page.press("ArrowRight");
        }
        let sent = page.shown("selection");
        assert!(
            sent.contains(&format!("on {from}\nat")) && sent.contains(&format!("message\n{start}")),
            "{sent}"
        );
        page.press("]");
        let arrived = page.shown("selection");
        assert!(arrived.starts_with("arrival") && arrived.contains(&format!("on {to}\nat")), "{arrived}");
    }
}

#[test]
fn a_request_is_followed_across_three_nodes_whatever_their_clocks() {
    // A node that loses its processor for over 10 ms in a send leaves that message unsure, and rightly.
    let (machine, run) = std::iter::repeat_with(record)
        .take(3)
        .map(|machine| {
            let run = report(&machine.scratch, "");
            (machine, run)
        })
        .find(|(_, run)| run.stderr.contains(" 0 unsure"))
        .expect("a recording with no unsure message");
    check(&compare_formats(&machine), &run);

    advance_clock(&machine.scratch.path("stock@localhost.tap"), -3_600_000_000_000);
    advance_clock(&machine.scratch.path("web@localhost.tap"), 70_000_000);
    let run = report(&machine.scratch, "");
    assert!(
        run.stderr.contains("stock@localhost is shown ") && run.stderr.contains("s later than by its clock"),
        "{run:?}"
    );
    check(&compare_formats(&machine), &run);
    let mut page = Page::report(&machine.scratch.path("out.html"));
    follow_by_hand(&mut page);
    assert!(page.shown("notes").contains("stock@localhost is shown"));
    page.close_untroubled();

    stall(&machine.scratch.path("orders@localhost.tap"), &["alias", "sold"], 500_000_000);
    let run = report(&machine.scratch, "");
    assert!(run.stderr.contains("Perfetto cannot draw their arrows"), "{run:?}");
    assert!(compare_formats(&machine).iter().any(|arrow| arrow[4].as_i64() < Some(0)));
}
