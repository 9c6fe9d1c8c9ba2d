//! What `tracetap report` prints when it is given no format.

use crate::{SCHEDULING, events, record, report};
use tracetap_tests::erl;

/// The words of each line under a title, from the heading on.
fn table<'a>(summary: &'a str, title: &str) -> Vec<Vec<&'a str>> {
    let section = summary.split("\n\n").find(|section| section.starts_with(title));
    let lines = section.unwrap_or_else(|| panic!("no {title} in {summary}")).lines().skip(1);
    lines.map(|line| line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect()).collect()
}

#[track_caller]
fn cell<'a>(table: &[Vec<&'a str>], row: &str, column: &str) -> &'a str {
    let place = table[0].iter().position(|heading| *heading == column);
    let row = table.iter().find(|cells| cells[0] == row);
    row.zip(place).map_or_else(|| panic!("no such cell in {table:#?}"), |(row, place)| row[place])
}

#[test]
fn it_tells_of_the_recording_its_probes_functions_collections_and_messages() {
    let probes = format!("erlang:timed::function-*, erlang:::gc_*, erlang:::message-send, {SCHEDULING}");
    let scratch = record(&erl("timed:run(), timed:chat(50)"), &probes);
    let (summary, events) = (report(&scratch, &[]).stdout, events(&scratch));
    let start = format!("t.tap: {} events, 0 dropped\n  from     erlang on nonode@nohost", events.len());
    assert!(
        summary.starts_with(&start) && summary.contains(&probes) && !summary.contains("Note"),
        "{summary}"
    );
    assert_eq!(cell(&table(&summary, "Probes"), "erlang:timed:fib/1:function-entry", "events"), "354");
    assert_eq!(cell(&table(&summary, "Time in calls, waiting included"), "timed:nap/0", "calls"), "2");
    assert!(cell(&table(&summary, "The same, by total"), "timed:run/0", "total").ends_with('s'));
    assert!(table(&summary, "Tasks")[0].contains(&"running"));
    let filtered = report(&scratch, &["--probes", "erlang:timed:nap:"]).stdout;
    assert!(filtered.contains("the 4 events that the filters choose"), "{filtered}");

    let of = |probe: &str| events.iter().filter(|event| event["probe"] == probe).collect::<Vec<_>>();
    let (collections, sends) = (of("erlang:::gc_major-end"), of("erlang:::message-send"));
    assert!(collections.len() >= 3 && sends.len() >= 50);
    assert_eq!(cell(&table(&summary, "Garbage"), "major", "count"), collections.len().to_string());
    let words: u64 = sends.iter().filter_map(|send| send["args"]["size"].as_u64()).sum();
    let sent = ["count", "words"].map(|column| cell(&table(&summary, "Messages"), "sent", column));
    assert_eq!(sent, [sends.len().to_string(), words.to_string()]);
}

#[test]
fn a_busy_task_is_found_after_too_many_others_and_the_overflow_is_told() {
    let scratch = record(&erl("timed:crowd(66000)"), "erlang:::message-send tasks=new +args=none");
    let summary = report(&scratch, &[]).stdout;
    assert_eq!(table(&summary, "Tasks")[1][1..], ["100", "100"]);
    assert!(summary.contains("over 65536 tasks, so each row may lack up to 1 event."), "{summary}");
}
