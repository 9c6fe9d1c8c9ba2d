//! Files that are damaged, cut off or made to do harm.

use crate::made::Made;
use crate::{numbers, report};
use std::fs;
use tracetap_format::SIGNATURE;
use tracetap_format::chunk::{self, Compression, Kind, MAX_SIZE};
use tracetap_format::reader::{Chunk, Chunks, Found};
use tracetap_tests::{Scratch, erl};

fn three_chunks() -> Vec<u8> {
    Made::new("a", 0).events(1, 0..3).drops(3, 9).events(1, 3..6).events(1, 6..9).end(9, false).to_vec()
}

/// Each chunk's offset, kind and payload.
fn layout(file: &[u8]) -> Vec<(usize, Kind, Vec<u8>)> {
    let (mut chunks, mut all) = (Chunks::new(file), Vec::new());
    while let Some(Found::Whole { offset, head, payload }) = chunks.next_packed().unwrap() {
        all.push((offset as usize, head.kind.unwrap(), payload.to_vec()));
    }
    all
}

#[test]
fn damage_at_any_byte_costs_only_its_chunk_and_is_marked() {
    let (whole, mut random) = (three_chunks(), fastrand::Rng::with_seed(7));
    let read = |file: &[u8]| Chunks::new(file).map(Result::unwrap).collect::<Vec<_>>();
    let (chunks, layout) = (read(&whole), layout(&whole));
    // With another version's number, it is refused as that.
    for place in (0..whole.len()).filter(|place| *place != SIGNATURE.len()) {
        let hit = layout.iter().rposition(|(offset, ..)| *offset <= place);
        let mut broken = whole.clone();
        broken[place] ^= random.u8(1..);
        let (marks, kept): (Vec<_>, Vec<_>) =
            read(&broken).into_iter().partition(|chunk| matches!(chunk, Chunk::Gap(_) | Chunk::Cut(_)));
        let mut expected = chunks.clone();
        hit.map(|hit| expected.remove(hit));
        assert_eq!((marks.len(), kept), (1, expected), "byte {place}");
        let cut = read(&whole[..place]).into_iter().filter(|chunk| !matches!(chunk, Chunk::Cut(_)));
        assert_eq!(cut.collect::<Vec<_>>(), chunks[..hit.unwrap_or(0)], "cut at {place}");
    }
}

#[test]
fn a_report_says_what_each_kind_of_damage_has_cost() {
    let (scratch, whole) = (Scratch::default(), three_chunks());
    let starts: Vec<_> = layout(&whole).into_iter().map(|(offset, ..)| offset).collect();
    for (place, events, message) in [
        (4, 9, "damaged from byte 0 to 11"),
        (starts[0] + 40, 9, "has lost its header"),
        (starts[1] + 40, 9, "has lost the probe names of 9 events"),
        (starts[2] + 27, 6, "lacks 3 events"),
        (starts[3] + 17, 9, "is damaged from byte"),
        (starts[6] + 30, 9, "is cut off"),
    ] {
        let mut broken = whole.clone();
        broken[place] ^= 0x10;
        scratch.write("x.tap", &broken);
        let run = report(&scratch, &["x.tap"]).says(0, message);
        assert!(
            run.json("event", 1).len() == events && run.summary(1)["warnings"].to_string().contains(message)
        );
        assert_eq!(
            report(&scratch, &["x.tap", "-t", "::: | counter"]).says(0, message).counts(1),
            [events as u64]
        );
    }
}

#[test]
fn a_hostile_length_is_passed_over_quickly_in_little_memory() {
    let (scratch, mut made) = (Scratch::default(), Made::new("a", 0));
    let claim = |kind, length: usize| {
        let (mut head, _) = chunk::pack(kind, Compression::None, 0, 0, &[]);
        head[25..].copy_from_slice(&(length as u32).to_be_bytes());
        head
    };
    made.events(1, [1])
        .bytes
        .extend([claim(Kind::Events, u32::MAX as usize), claim(Kind::Header, MAX_SIZE)].concat());
    // Each of these heads claims most of the rest: checking them all would take 600 GB of checksums.
    made.bytes.extend(claim(Kind::Probes, 3 << 20).repeat(200_000));
    let bomb = vec![0; 2 << 20];
    let (head, packed) = chunk::pack(Kind::Events, Compression::Lz4, 0, 1, &bomb);
    made.bytes.extend([&head[..], &packed].concat());
    made.chunk(Kind::Probes, 0, 0, b"\xdd\xff\xff\xff\xff");
    made.chunk(Kind::Probes, 0, 0, &[&b"\x91\x81\xa1x"[..], &[0x91; 100_000]].concat());
    made.chunk(Kind::Events, 1, 1, &[&b"\x95\x01\x03\x01\x01"[..], &[0x91; 100_000]].concat());
    scratch.write("x.tap", made.events(1, [2]).end(3, false));
    let run = scratch.shell("ulimit -d 65536 -t 10; tracetap report --json x.tap").says(0, "cannot be read");
    assert_eq!(numbers(&run), [1, 2]);
}

#[test]
fn chunks_that_are_wrong_under_a_right_checksum_crash_nothing() {
    let (scratch, mut random) = (Scratch::default(), fastrand::Rng::with_seed(11));
    let tracer = "erlang:work:f:, erlang:work:link2: | sampler every=1 stack=true | file path=whole.tap";
    scratch.trace(&erl("[work:f(T) || T <- work:terms()], work:catches()"), &[tracer]).ok();
    let layout = layout(&fs::read(scratch.path("whole.tap")).unwrap());
    let mut made = Made::new("a", 0);
    for _ in 0..300 {
        for (_, kind, payload) in layout.iter().filter(|(_, kind, _)| *kind != Kind::End) {
            let mut payload = payload.clone();
            if *kind != Kind::Header {
                let place = random.usize(..payload.len());
                payload[place] = random.u8(..);
            }
            made.chunk(*kind, 0, 1, &payload);
        }
    }
    scratch.write("x.tap", &made.bytes);
    let script = "function-* { @[args.args[0][1], args.value[\"a\"], ustack()] = count() }";
    for arguments in [&["--format", "text"][..], &[], &["-t", ":::", "-n", script]] {
        scratch.tracetap(&[&["report", "x.tap", "-o", "/dev/null"], arguments].concat()).says(0, "x.tap: ");
    }
}
