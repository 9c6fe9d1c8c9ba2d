//! A Rust probe with three fields, beside the same in C under the system's tracers: LTTng-UST, which
//! records them, and bpftrace, which counts a USDT probe. bpftrace needs root.

use crate::native::{firing, time};
use crate::table::Table;
use crate::times::Times;
use std::path::Path;
use std::process::Command;
use std::{env, fs, process};

/// Each program fires them twice, the first time to warm up. LTTng's buffers hold them all.
const EVENTS: u64 = 150_000;
const ROUNDS: usize = 15;

const FILE: &str = "file, on disk";
const LTTNG: &str = "LTTng-UST, recording";
const COUNT: &str = "D: @ = count()";
const UNPLANNED: &str = "D: @ = count(), -x noplan";
const BPFTRACE: &str = "bpftrace: @ = count(), on USDT";

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

fn number_after(text: &str, label: &str) -> f64 {
    let found = text.lines().find_map(|line| line.strip_prefix(label)?.trim().parse().ok());
    found.unwrap_or_else(|| panic!("no '{label}' in {text}"))
}

fn lttng(folder: &Path) -> f64 {
    let mut record = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/bridges/record.sh"));
    tracetap_tests::equip(&mut record)
        .env("EVENTS", "bench:fired")
        .arg(folder)
        .arg(crate::release().join("bench/lttng_peer"));
    let said = output(record.arg(EVENTS.to_string()));
    let recorded = output(Command::new("babeltrace2").arg(folder)).lines().count();
    assert_eq!(recorded as u64, 2 * EVENTS, "LTTng has lost events");
    number_after(&said, "nanoseconds")
}

fn bpftrace() -> f64 {
    let (command, script) =
        (format!("./usdt_peer {EVENTS}"), "usdt:./usdt_peer:bench:fired { @ = count(); }");
    let said = output(
        Command::new("bpftrace")
            .current_dir(crate::release().join("bench"))
            .args(["-c", &command, "-e", script]),
    );
    assert_eq!(number_after(&said, "@:") as u64, 2 * EVENTS, "bpftrace has lost events");
    number_after(&said, "nanoseconds")
}

pub fn speed(table: &mut Table) {
    let folder = env::temp_dir().join(format!("tracetap-bench-{}", process::id()));
    let file = format!("file path=\"{}\"", folder.join("fired.tap").display());
    let mut times = Times::whole("nanoseconds an event");
    for _ in 0..ROUNDS {
        fs::create_dir(&folder).unwrap();
        times.add(FILE, time("fire", &firing(EVENTS, 1, &file, 1)));
        times.add(LTTNG, lttng(&folder.join("lttng")));
        let script = "script text='fired { @ = count(); }' x=quiet";
        times.add(COUNT, time("fire", &firing(EVENTS, 1, script, 1)));
        times.add(UNPLANNED, time("fire", &firing(EVENTS, 1, &format!("{script} -x noplan"), 1)));
        times.add(BPFTRACE, bpftrace());
        fs::remove_dir_all(&folder).unwrap();
    }
    table.compare(
        "A Rust probe, beside the system's tracers",
        &times,
        &[(FILE, LTTNG, 0.5), (COUNT, BPFTRACE, 0.03), (UNPLANNED, BPFTRACE, 0.03)],
    );
}
