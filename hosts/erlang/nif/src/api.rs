//! What `tracetap` and `tracetap_boot` ask for. Each request may block, so it has a thread of its
//! own, and its answer comes as the message `{tracetap_nif, Number, Answer}`.

use crate::enif::owned::Owned;
use crate::enif::{Env, Immediate, Term, atoms};
use crate::entry::{Nif, nif};
use crate::server;
use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tracetap_core::control::{self, Parting, Start};
use tracetap_core::host::{self, lock};
use tracetap_core::results::Output;
use tracetap_core::{Datum, Error, Listener, Measure, Options, Row, Summary, Tracer};

pub const NIFS: &[Nif] = &[nif!(c"request", 1, request), nif!(c"printed", 1, printed)];

const DETACHED: &str = "that tracer has been detached";

/// The tracers attached from Erlang, by their numbers.
static TRACERS: Mutex<BTreeMap<u64, Attached>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
struct Attached {
    tracer: Arc<Mutex<Tracer>>,
    printing: Arc<AtomicBool>,
}

/// Prints by way of the server, one piece at a time.
struct Printer {
    number: u64,
    printing: Arc<AtomicBool>,
}

impl Listener for Printer {
    fn is_ready(&self) -> bool {
        !self.printing.load(Relaxed)
    }

    fn hear(&mut self, outputs: Vec<Output>) {
        let text: String = outputs.iter().map(Output::to_text).collect();
        self.printing.store(true, Relaxed);
        server::tell(|env| env.tuple([env.name("print"), env.unsigned(self.number), env.text(&text)]));
    }
}

/// `tracetap_nif:printed(Number)`.
pub fn printed([number]: [Term; 1]) -> Immediate {
    find(number).iter().for_each(|attached| attached.printing.store(false, Relaxed));
    atoms::ok()
}

/// `tracetap_nif:request(Request)`: its number, or `error` if no thread could be started.
pub fn request([request]: [Term; 1]) -> Immediate {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let (env, caller, request) = (request.env, request.env.caller(), Owned::copy(request));
    let number = env.small(NEXT.fetch_add(1, Relaxed));
    let work = move || {
        let reply = |answer: Result<Owned, Error>| {
            let answer = answer.unwrap_or_else(|error| {
                Owned::make(|env| env.tuple([env.name("error"), env.text(&error.to_string())]))
            });
            Owned::make(|env| {
                env.tuple([env.name("tracetap_nif"), env.lend(number), env.copy(answer.term())])
            })
            .send(caller);
        };
        let parts: Vec<_> = request.term().tuple().collect();
        match (parts.first().and_then(|verb| verb.to_text()).as_deref(), parts.get(1..).unwrap_or_default()) {
            (Some("attach"), &[pipeline, options, leader]) => reply(attach(pipeline, options, leader)),
            (Some("read"), &[number, options]) => reply(read(number, options)),
            (Some("detach"), &[number]) => reply(detach(number)),
            (Some("connect"), &[warnings]) => {
                connect(warnings, |start| reply(Ok(Owned::make(|env| env.name(start)))))
            }
            _ => reply(Err("tracetap's modules and its library are of different versions".into())),
        }
    };
    if host::spawn("tracetap-api", work).is_ok() { number } else { env.atom("error") }
}

fn ok(value: impl for<'e> FnOnce(Env<'e>) -> Term<'e>) -> Result<Owned, Error> {
    Ok(Owned::make(|env| env.tuple([env.name("ok"), value(env)])))
}

fn find(number: Term) -> Result<Attached, Error> {
    number.as_u64().and_then(|number| lock(&TRACERS).get(&number).cloned()).ok_or_else(|| DETACHED.into())
}

fn read_options(given: Term) -> Result<Options, Error> {
    let mut options = Options::default();
    for [key, value] in given.pairs() {
        let name = key.to_text().unwrap_or_default();
        let number = || {
            value
                .as_u64()
                .filter(|number| *number > 0)
                .ok_or_else(|| format!("{name} must be a whole number above 0"))
        };
        match name.as_str() {
            "duration" => options.duration = Some(Duration::from_millis(number()?)),
            "max_events" => options.max_events = Some(number()?),
            "owner" => {}
            _ => match value.to_text().as_deref() {
                Some("false") => {}
                Some("true") => options.settings.push((name, String::new())),
                text => options.settings.push((name, text.unwrap_or_default().into())),
            },
        }
    }
    Ok(options)
}

fn attach(pipeline: Term, given: Term, leader: Term) -> Result<Owned, Error> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let pipeline = pipeline.to_text().ok_or("the pipeline must be a string, or a binary in UTF-8")?;
    let (options, number, printing) =
        (read_options(given)?, NEXT.fetch_add(1, Relaxed), Arc::<AtomicBool>::default());
    server::ask(|env| env.tuple([env.name("open"), env.unsigned(number), env.copy(leader)]))?;
    let tracer = Tracer::attach(&pipeline, &options, Printer { number, printing: printing.clone() })
        .inspect_err(|_| close(number))?;
    lock(&TRACERS)
        .insert(number, Attached { tracer: Arc::new(Mutex::new(tracer)), printing: printing.clone() });
    // What it printed as it began may have been acknowledged before it could be found.
    printing.store(false, Relaxed);
    let owner = given.get(given.env.name("owner")).unwrap_or(leader);
    server::tell(|env| {
        env.tuple([env.name("watch"), env.unsigned(number), env.list([env.copy(leader), env.copy(owner)])])
    });
    ok(|env| env.tuple([env.name("tracetap"), env.unsigned(number)]))
}

/// Returns when all that the tracer has printed is on its way to the terminal.
fn close(number: u64) {
    let _ = server::ask(|env| env.tuple([env.name("close"), env.unsigned(number)]));
}

fn read(number: Term, options: Term) -> Result<Owned, Error> {
    let (env, attached) = (number.env, find(number)?);
    let resets = options.get(env.name("reset")).is_some_and(|reset| reset.is(env.atom("true")));
    let tracer = lock(&attached.tracer);
    let rows = if resets { tracer.read_and_reset() } else { tracer.read() };
    ok(|env| env.list(rows.iter().map(|row| row_term(env, row))))
}

fn detach(number: Term) -> Result<Owned, Error> {
    let number = number.as_u64().unwrap_or_default();
    let attached = lock(&TRACERS).remove(&number).ok_or(DETACHED)?;
    let mut tracer = lock(&attached.tracer);
    let (summary, rows) = (tracer.detach(), tracer.read());
    close(number);
    ok(|env| summary_term(env, &summary, &rows))
}

fn atom<'e>(env: Env<'e>, name: &str) -> Term<'e> {
    env.any_atom(name.as_bytes(), false).unwrap_or_else(|| env.text(name))
}

/// A number past 64 bits comes as a float.
fn integer(env: Env, number: i128) -> Term {
    let exact = i64::try_from(number)
        .map(|number| env.integer(number))
        .or(u64::try_from(number).map(|number| env.unsigned(number)));
    exact.unwrap_or_else(|_| float(env, number as f64))
}

fn float(env: Env, number: f64) -> Term {
    env.float(number).unwrap_or_else(|| env.name("undefined"))
}

fn row_term<'e>(env: Env<'e>, row: &Row) -> Term<'e> {
    let datum = |datum: &Datum| match *datum {
        Datum::Bool(truth) => env.name(if truth { "true" } else { "false" }),
        Datum::Int(number) => integer(env, number),
        Datum::Float(number) => float(env, number),
        Datum::Text(ref text) => env.text(text),
        _ => env.name("undefined"),
    };
    let measure = match row.measure {
        Measure::Sum(sum) => Some(("sum", integer(env, sum))),
        Measure::Min(least) => Some(("min", integer(env, least))),
        Measure::Max(greatest) => Some(("max", integer(env, greatest))),
        Measure::Mean(mean) => Some(("mean", float(env, mean))),
        Measure::Histogram(ref buckets) => Some((
            "buckets",
            env.list(
                buckets.iter().map(|(bucket, count)| env.tuple([env.integer(*bucket), env.integer(*count)])),
            ),
        )),
        _ => None,
    };
    let key = env.map(row.key.iter().map(|(name, value)| (atom(env, name), datum(value))));
    let members = [("table", env.text(&row.table)), ("key", key), ("count", env.integer(row.count))];
    let estimate = row.estimate.map(|estimate| ("estimate", env.unsigned(estimate)));
    env.map(members.into_iter().chain(estimate).chain(measure).map(|(name, value)| (env.name(name), value)))
}

fn summary_term<'e>(env: Env<'e>, summary: &Summary, rows: &[Row]) -> Term<'e> {
    let stopped = summary.stopped.as_ref().map_or("detached", |stopped| stopped.name()).replace('-', "_");
    let members = [
        ("offered", env.unsigned(summary.offered)),
        ("dropped", env.unsigned(summary.dropped)),
        ("errors", env.unsigned(summary.errors)),
        ("stopped", atom(env, &stopped)),
        ("warnings", env.list(summary.warnings().iter().map(|warning| env.text(warning)))),
        ("rows", env.list(rows.iter().map(|row| row_term(env, row)))),
    ];
    env.map(members.map(|(name, value)| (env.name(name), value)))
}

/// Serves the command that started this VM. If that has gone, the program runs untraced.
fn connect(warnings: Term, start: impl Fn(&'static str)) {
    let Some(stream) =
        std::env::var_os(control::SOCKET_VARIABLE).and_then(|path| UnixStream::connect(path).ok())
    else {
        return start("proceed");
    };
    let warnings: Vec<_> = warnings.list().filter_map(Term::to_text).collect();
    let _interrupts = crate::interrupts::Ignored::begin();
    match control::serve(stream, &warnings, |decision| {
        start(if decision == Start::Proceed { "proceed" } else { "abandon" })
    }) {
        Ok(Parting::HungUp) => {}
        Ok(Parting::Quit) => _ = server::tell(|env| env.name("quit")),
        Err(_) => start("abandon"),
    }
}

/// See `Host::answer`.
pub fn answer(question: &[String]) -> Result<Vec<Vec<String>>, Error> {
    Err(format!("this tracetap cannot answer '{}'", question.join(" ")).into())
}
