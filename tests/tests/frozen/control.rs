//! Protocol 1, between a command and a host of different releases. `commands` has one of each kind, and
//! `reports` what the first release's host answered. `session` is all that it said under `tracetap -c`.

use crate::frozen;
use rmpv::Value;
use std::fs;
use std::io::Write;
use std::os::unix::net::UnixStream;
use tracetap_core::control::{self, Command, Connection, RELEASE, Report, Socket};
use tracetap_tests::{Run, Scratch};

fn values(mut bytes: &[u8]) -> Vec<Value> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| rmpv::decode::read_value(&mut bytes).unwrap()))
        .collect()
}

fn bytes(values: &[Value]) -> Vec<u8> {
    let mut bytes = Vec::new();
    values.iter().for_each(|value| rmpv::encode::write_value(&mut bytes, value).unwrap());
    bytes
}

fn sample(name: &str) -> Vec<Value> {
    values(&fs::read(frozen(&format!("control/{name}.msgpack"))).unwrap())
}

/// Whether it has all that it had. A map may have gained members, and the list of losses more kinds.
fn has_kept(now: &Value, was: &Value) -> bool {
    match (now, was) {
        (Value::Map(now), Value::Map(was)) => {
            was.iter().all(|(key, was)| now.iter().any(|(its, now)| its == key && has_kept(now, was)))
        }
        (Value::Array(now), Value::Array(was)) => {
            now.len() >= was.len() && now.iter().zip(was).all(|(now, was)| has_kept(now, was))
        }
        _ => now == was,
    }
}

/// Visits the members of each map within a value.
fn each_map(value: &mut Value, visit: &mut impl FnMut(&mut Vec<(Value, Value)>)) {
    match value {
        Value::Map(members) => {
            members.iter_mut().for_each(|(_, member)| each_map(member, visit));
            visit(members);
        }
        Value::Array(elements) => elements.iter_mut().for_each(|element| each_map(element, visit)),
        _ => {}
    }
}

fn has(members: &[(Value, Value)], name: &str) -> bool {
    members.iter().any(|(key, _)| key.as_str() == Some(name))
}

/// Runs today's command on a host that says this.
fn meet(said: &[u8]) -> Run {
    let (scratch, host) = (Scratch::default(), frozen("control/host.py"));
    scratch.write("said", said);
    let pipeline = "shop:::sold | counter by=args.item every=2 | print";
    scratch.trace(&format!("python3 -I '{}' said", host.display()), &[pipeline])
}

#[test]
fn each_command_is_read_and_is_written_with_nothing_more() {
    let (was, mut now) = (sample("commands"), Vec::new());
    control::messages(&bytes(&was)[..])
        .for_each(|command: Command| control::send(&mut now, &command).unwrap());
    assert_eq!(values(&now), was);
}

#[test]
fn each_report_is_read_and_is_written_with_nothing_less() {
    for was in sample("reports") {
        let mut now = Vec::new();
        let report: Option<Report> = control::messages(&bytes(std::slice::from_ref(&was))[..]).next();
        control::send(&mut now, &report.unwrap_or_else(|| panic!("{was} cannot be read"))).unwrap();
        assert!(has_kept(&values(&now)[0], &was), "{was} has become {}", values(&now)[0]);
    }
}

#[test]
fn the_command_shows_the_results_of_the_first_host_and_of_a_later_one() {
    let mut session = sample("session");
    let check = |session: &[Value], dropped: u64| {
        let run = meet(&bytes(session)).ok();
        assert_eq!(run.counts(1), [1, 2]);
        assert_eq!(run.json("event", 1)[0]["args"]["item"], "tea");
        assert_eq!([&run.summary(1)["offered"], &run.summary(1)["dropped"]], [3, dropped]);
        run
    };
    check(&session, 0);

    let mut grow = |members: &mut Vec<(Value, Value)>| {
        if let Some((_, Value::Array(losses))) =
            members.iter_mut().find(|(key, _)| key.as_str() == Some("losses"))
        {
            losses.resize(200, 0.into());
            losses.push(5.into());
        }
        if ["release", "node", "tally", "offered", "keys", "stopped"].iter().any(|name| has(members, name)) {
            members.push(("later".into(), Value::Array(vec![1.into()])));
        }
    };
    session.iter_mut().for_each(|report| each_map(report, &mut grow));
    // It has two batches.
    check(&session, 10).says(0, "dropped 10 events: the target's tracetap is newer");
}

#[test]
fn another_protocol_and_an_unreadable_command_are_told_with_the_releases() {
    let said = |reports: &[Report]| {
        let mut said = Vec::new();
        reports.iter().for_each(|report| control::send(&mut said, report).unwrap());
        said
    };
    let hello = |protocol| Report::Hello { protocol, release: "9.8.7".into(), language: String::new() };
    meet(&said(&[hello(99)]))
        .says(1, &format!("9.8.7, which speaks protocol 99, and this is {RELEASE}, which speaks 1"));
    let unreadable = Report::Unreadable { release: "9.8.7".into(), why: "unknown field `later`".into() };
    meet(&said(&[hello(1), unreadable]))
        .says(1, "tracetap 9.8.7, which cannot do what was asked of it: unknown field");
}

#[test]
fn a_host_refuses_a_command_or_an_option_that_it_does_not_know() {
    let is_attach = |command: &Value| command.as_map().is_some_and(|members| has(members, "Attach"));
    let mut attach = sample("commands").into_iter().find(is_attach).unwrap();
    each_map(&mut attach, &mut |members| {
        members.extend(has(members, "max_events").then(|| ("later".into(), 1.into())));
    });
    for command in ["later".into(), attach] {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        ours.write_all(&bytes(&[command])).unwrap();
        control::serve(Connection::open(Socket::new(theirs).unwrap()).unwrap(), &[], |_| {}).unwrap();
        let reports: Vec<Report> = control::messages(ours).collect();
        assert!(matches!(&reports[..], [_, Report::Unreadable { why, .. }] if why.contains("`later`")));
    }
}
