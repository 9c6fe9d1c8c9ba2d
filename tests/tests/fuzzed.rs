//! Real input, mangled at random, for each parser of ours. `fuzz/run.sh` goes on from the same samples.

#![allow(unsafe_code, reason = "it sets the environment")]

#[path = "../fuzz/parsers.rs"]
mod parsers;

use fastrand::Rng;
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::{env, fs, thread};
use tracetap_core::control::{self, Command, Connection, Report, Request, Socket};
use tracetap_core::{Options, Stopped, fire, provider};
use tracetap_format::chunk::{self, Compression};
use tracetap_format::reader::{Chunks, Found};
use tracetap_format::{SIGNATURE, VERSION};
use tracetap_tests::{Scratch, built, erl};

provider! {
    mod shop {
        fn order(item: &str, price: u64);
    }
}

fn mangle(sample: &[u8], random: &mut Rng) -> Vec<u8> {
    // MessagePack's lengths and extremes, and what parts texts.
    const AWKWARD: [&[u8]; 8] = [
        b"\xdd\xff\xff\xff\xff",
        b"\xc6\x7f\xff\xff\xff",
        b"\xcf\xff\xff\xff\xff\xff\xff\xff\xff",
        b"\xff",
        b"\0",
        b"\"",
        b"|",
        b"\\",
    ];
    let mut bytes = sample.to_vec();
    for _ in 0..random.usize(1..4) {
        let (place, any) = (random.usize(..=bytes.len()), [random.u8(..)]);
        let new = if random.bool() { &any } else { AWKWARD[random.usize(..AWKWARD.len())] };
        let old = if random.bool() { new.len() } else { random.usize(..4) };
        bytes.splice(place..(place + old).min(bytes.len()), new.iter().copied());
    }
    bytes
}

fn rounds(usual: u32) -> u32 {
    usual * env::var("TIMES").map_or(1, |times| times.parse().unwrap())
}

/// All that a client says to this process, and all that it answers.
fn conversation() -> Vec<Vec<u8>> {
    struct Kept<'a>(&'a UnixStream, &'a mut Vec<u8>);
    impl Read for Kept<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            self.0.read(buffer).inspect(|length| self.1.extend(&buffer[..*length]))
        }
    }
    let ((ours, theirs), mut said, mut heard) = (UnixStream::pair().unwrap(), Vec::new(), Vec::new());
    tracetap_core::start();
    let (started, start) = std::sync::mpsc::channel();
    let connection = Connection::open(Socket::new(theirs).unwrap()).unwrap();
    thread::spawn(move || control::serve(connection, &[], |_| started.send(()).unwrap()));
    let mut say =
        |command| [control::send(&ours, &command), control::send(&mut said, &command)].map(Result::unwrap);
    let pipeline = "shop:::order | counter by=args.item every=2 | print".into();
    say(Command::Attach(vec![Request { pipeline, options: Options::default() }]));
    say(Command::Proceed);
    start.recv().unwrap();
    (0..4).for_each(|price| fire!(shop::order("tea", price)));
    say(Command::Stop(Stopped::Detached));
    let is_last = |report| match report {
        Report::Batch { batch, .. } => batch.is_last(),
        Report::Refused { why, .. } => panic!("{why}"),
        _ => false,
    };
    assert!(control::messages(Kept(&ours, &mut heard)).any(is_last));
    vec![said, heard]
}

fn recording(scratch: &Scratch) -> Vec<u8> {
    let work = "served:work(3), self() ! {a, [1.5 | b], #{<<1>> => \"text\"}}, garbage_collect(), catch served:work(x)";
    let probes = "erlang:served::function-*, message-*, gc_*, process-scheduled, process-unscheduled";
    scratch.trace(&erl(work), &[&format!("{probes} tasks=new | file path=sample.tap")]).ok();
    fs::read(scratch.path("sample.tap")).unwrap()
}

/// Each chunk's head and payload.
fn chunks(file: &[u8]) -> Vec<(chunk::Head, Vec<u8>)> {
    let (mut reader, mut all) = (Chunks::new(file), Vec::new());
    while let Some(Found::Whole { head, payload, .. }) = reader.next_packed().unwrap() {
        all.push((head, payload.to_vec()));
    }
    all
}

fn samples(parser: &str) -> Vec<Vec<u8>> {
    let texts = |texts: &[&str]| texts.iter().map(|text| text.as_bytes().into()).collect();
    match parser {
        "trace" => {
            let file = recording(&Scratch::default());
            let payloads = chunks(&file).into_iter().map(|(_, payload)| payload);
            payloads.chain([file]).map(|bytes| bytes[..bytes.len().min(2000)].into()).collect()
        }
        "control" => conversation(),
        "pipeline" => texts(&[
            r#"erlang:lists:s[e]q\?:function-*, BEGIN tasks=app:x match="[{[1|'_'],[],[]}]" | counter by=task"#,
            "message-send | sampler every=2 | ./x.so a='b c' | forwarder to=nats://me:pw@host:1/x?q token=${T}",
        ]),
        "pattern" => texts(&[
            "lists:seq(X, [_ | T], #{a := <<1>>}) when X > 1 andalso is_list(T) -> return;stack",
            "Enum.map(%{a: [1, x]}, {:ok, \"é\"}) when x in 1..3 -> count",
        ]),
        _ => vec![b"\x83h\x03w\x02okl\0\0\0\x02a\x01m\0\0\0\x01xjXw\x01n123412341234".into()],
    }
}

#[test]
fn no_mangled_input_makes_a_parser_panic_or_break_its_word() {
    // SAFETY: the other test reads the environment only through the standard library, which locks it.
    unsafe { env::set_var("TRACETAP_BACKEND_PATH", built("")) };
    let mut random = Rng::with_seed(9);
    for (name, parser) in parsers::ALL {
        for (number, sample) in samples(name).iter().enumerate() {
            if let Some(corpus) = env::var_os("CORPUS").map(|corpus| Path::new(&corpus).join(name)) {
                fs::create_dir_all(&corpus)
                    .and_then(|()| fs::write(corpus.join(number.to_string()), sample))
                    .unwrap();
            }
            for input in (0..rounds(100)).map(|_| mangle(sample, &mut random)) {
                assert!(
                    std::panic::catch_unwind(|| parser(&input)).is_ok(),
                    "{name}: {}",
                    input.escape_ascii()
                );
            }
        }
    }
}

/// The checksums are right, so it reaches what makes sense of the events.
#[test]
fn no_forged_trace_makes_a_report_crash_or_take_much_memory() {
    let (scratch, mut random) = (Scratch::default(), Rng::with_seed(9));
    let chunks = chunks(&recording(&scratch));
    let ways =
        ["summary", "json", "html", "perfetto", "callgrind"].map(|format| format!("--format {format}"));
    let script = "-n 'function-*, message-* { @[task, arg0, arg1, arg2, arg3] = quantize(timestamp); }' -Z";
    for way in ways.iter().map(String::as_str).chain([script]).cycle().take(rounds(24) as usize) {
        let mut file = [SIGNATURE, &[VERSION]].concat();
        for (head, payload) in &chunks {
            let payload = if random.u8(..3) == 0 { mangle(payload, &mut random) } else { payload.clone() };
            let (head, payload) =
                chunk::pack(head.kind.unwrap(), Compression::None, head.time, head.count, &payload);
            file.extend(head.iter().chain(&*payload));
        }
        scratch.write("forged.tap", file);
        let run = scratch.shell(&format!("ulimit -d 500000; exec tracetap report forged.tap -o out {way}"));
        assert!([0, 1].contains(&run.status) && !run.stderr.contains("panicked"), "{way}: {run:?}");
    }
}
