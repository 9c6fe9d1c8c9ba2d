//! What the property tests of values share: every stock backend, and every way of reading.

use std::io;
use std::net::TcpListener;
use tracetap_tests::{Scratch, plugin};

/// What a host may take of the stack to read a value, with the program's own callbacks.
const READING_STACK: u64 = 7 * 1024;

/// The seed of a generator: `SEED`, or else always the same.
pub fn seed() -> String {
    std::env::var("SEED").unwrap_or("1".into())
}

/// A program that fires a probe with values of every kind.
pub struct Generator<'a> {
    pub command: &'a str,
    pub probe: &'a str,
    /// Two of the probe's values, as `counter by=` names them and as D does.
    pub keys: [&'a str; 2],
    pub in_d: [&'a str; 2],
    /// The fewest events that it fires.
    pub events: u64,
}

impl Generator<'_> {
    /// Traces it under limits on CPU time, memory and stack, and returns its output.
    pub fn read_in_every_way(&self) -> String {
        let Self { command, probe, keys: [key, other_key], in_d: [value, other], events } = self;
        let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = receiver.local_addr().unwrap();
        std::thread::spawn(move || io::copy(&mut receiver.accept()?.0, &mut io::sink()));
        let scratch = Scratch::default();
        scratch.write(
            "read.d",
            format!(
                r#"{probe} {{ this->v = {value};
                    @a[kindof(this->v), length(this->v), memsize(this->v), strlen(stringof(this->v))] = count();
                    @b[this->v, this->v == {other}, caller] = count(); @c[ustack()] = count() }}
                {probe} /kindof({value}) == "map"/ {{ @d[{value}.key, {value}[{other}]] = count() }}
                {probe} /kindof({value}) == "list"/ {{ @e[{value}[0], {value}[1999999]] = count() }}"#
            ),
        );
        let backends = [
            plugin("every_read"),
            format!("counter by={key},{key}.key,{key}.0,{other_key},stack,caller,task"),
            "print width=1024".into(),
            "sampler every=1 stack=true | file path=values.tap".into(),
            format!("forwarder to=tcp://{address}"),
        ];
        let pipelines = backends.map(|backend| format!("{probe} | {backend}"));
        let pipelines: Vec<_> =
            pipelines.iter().map(String::as_str).chain(["| script file=read.d"]).collect();
        scratch.write("capped.sh", format!("ulimit -t 30 -d 1000000 -s 256; exec {command} >output"));
        let run = scratch.trace("bash capped.sh", &pipelines).ok();
        for summary in (1..=pipelines.len()).map(|tracer| run.summary(tracer as u64)) {
            let has_read = summary["offered"].as_u64() >= Some(*events) && summary["errors"] == 0;
            assert!(has_read, "{summary}\n{}", run.stderr);
        }
        let stack = run.json("max", 1)[0]["max"].as_u64().unwrap();
        assert!(stack <= READING_STACK, "reading took {stack} bytes of stack");
        scratch.tracetap(&["report", "--format", "json", "values.tap"]).ok();
        std::fs::read_to_string(scratch.path("output")).unwrap()
    }
}
