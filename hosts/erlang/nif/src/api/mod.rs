//! What `tracetap` and `tracetap_boot` ask for. Each request may block, so it has a thread of its
//! own, and its answer comes as the message `{tracetap_nif, Number, Answer}`.

mod backlogs;
pub mod erl_tracer;
pub mod mailboxes;
mod options;
mod permanent;
mod printer;
pub mod remote;
mod results;
mod task;

use crate::enif::export::{Nif, nif};
use crate::enif::owned::Owned;
use crate::enif::{Env, Immediate, Term, atoms};
use crate::vm::erlang;
use options::OptionTerms;
use printer::Printer;
use results::{row_term, summary_term};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use tracetap_host::control::{self, Disconnect, Start};
use tracetap_host::{self as host, Error, Tracer, lock};
use tracetap_pattern::{Patterns, Watch};

pub const NIFS: &[Nif] = &[nif!(c"request", 1, request), nif!(c"printed", 1, printed)];

const DETACHED: &str = "that tracer has been detached";

/// The tracers attached from Erlang, by their numbers.
static TRACERS: Mutex<BTreeMap<u64, Attached>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
struct Attached {
    tracer: Arc<Mutex<Tracer>>,
    printing: Arc<AtomicBool>,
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
            (Some("calls"), &[patterns, options, leader]) => reply(calls(patterns, options, leader)),
            (Some("script"), &[name, arguments, options, leader]) => {
                reply(script(name, arguments, options, leader))
            }
            (Some("set"), &[number, changes]) => reply(set(number, changes)),
            (Some("read"), &[number, options]) => reply(read(number, options)),
            (Some("feed"), &[number]) => reply(feed(number)),
            (Some("detach"), &[number]) => reply(detach(number)),
            (Some("start_permanent"), &[tracers]) => {
                permanent::start(tracers, caller);
                reply(ok(|env| env.name("started")))
            }
            (Some("stop_permanent"), []) => {
                tracetap_host::permanent::stop_all();
                reply(ok(|env| env.name("stopped")))
            }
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

fn attach(pipeline: Term, options: Term, leader: Term) -> Result<Owned, Error> {
    let pipeline = pipeline.to_text().ok_or("the pipeline must be a string, or a binary in UTF-8")?;
    start(&pipeline, &OptionTerms::read(options, false)?, None, leader)
}

fn script(name: Term, arguments: Term, options: Term, leader: Term) -> Result<Owned, Error> {
    let arguments: Option<Vec<_>> = options::several(arguments).into_iter().map(Term::to_text).collect();
    let (name, arguments) =
        name.to_text().zip(arguments).ok_or("a script's name and its arguments must be strings")?;
    start(&host::ready_script(&name, &arguments), &OptionTerms::read(options, false)?, None, leader)
}

fn set(number: Term, changes: Term) -> Result<Owned, Error> {
    let text = |term: Term| term.as_f64().map(|float| float.to_string()).or_else(|| term.to_text());
    let changes: Option<Vec<_>> =
        changes.pairs().map(|[key, value]| key.to_text().zip(text(value))).collect();
    let changes = changes.ok_or("an option's value must be a string, an atom or a number")?;
    lock(&find(number)?.tracer).set(&changes)?;
    Ok(Owned::make(|env| env.name("ok")))
}

fn calls(patterns: Term, options: Term, leader: Term) -> Result<Owned, Error> {
    let texts: Option<Vec<_>> = options::several(patterns).into_iter().map(Term::to_text).collect();
    let patterns = Patterns::parse(&texts.ok_or("a pattern must be a string, or a binary in UTF-8")?)?;
    let given = OptionTerms::read(options, true)?;
    let mut ask = |words: &[&str]| answer(&words.iter().map(|word| word.to_string()).collect::<Vec<_>>());
    let watch = patterns.compile(given.showing, given.options, &mut ask)?;
    start(
        &watch.pipeline.clone(),
        &OptionTerms { options: watch.options.clone(), ..given },
        Some(watch),
        leader,
    )
}

fn start(pipeline: &str, given: &OptionTerms, watch: Option<Watch>, leader: Term) -> Result<Owned, Error> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let (number, printing) = (NEXT.fetch_add(1, Relaxed), Arc::<AtomicBool>::default());
    erlang::open_printer(number, leader)?;
    let printer = Printer { number, printing: printing.clone(), explains: given.explains, watch };
    let tracer =
        Tracer::attach(pipeline, &given.options, printer).inspect_err(|_| erlang::close_printer(number))?;
    lock(&TRACERS)
        .insert(number, Attached { tracer: Arc::new(Mutex::new(tracer)), printing: printing.clone() });
    // What it printed as it began may have been acknowledged before it could be found.
    printing.store(false, Relaxed);
    erlang::detach_on_exit(number, [leader, given.owner.unwrap_or(leader)]);
    ok(|env| env.tuple([env.name("tracetap"), env.unsigned(number)]))
}

fn read(number: Term, options: Term) -> Result<Owned, Error> {
    let (env, attached) = (number.env, find(number)?);
    let resets = options.get(env.name("reset")).is_some_and(|reset| reset.is(env.atom("true")));
    let tracer = lock(&attached.tracer);
    let rows = if resets { tracer.read_and_reset() } else { tracer.read() };
    ok(|env| env.list(rows.iter().map(|row| row_term(env, row))))
}

fn feed(number: Term) -> Result<Owned, Error> {
    erl_tracer::open(number.as_u64().unwrap_or_default(), &lock(&find(number)?.tracer))?;
    Ok(Owned::make(|env| env.tuple([env.name("tracetap_nif"), env.copy(number)])))
}

fn detach(number: Term) -> Result<Owned, Error> {
    let number = number.as_u64().unwrap_or_default();
    let attached = lock(&TRACERS).remove(&number).ok_or(DETACHED)?;
    let mut tracer = lock(&attached.tracer);
    let (summary, rows) = (tracer.detach(), tracer.read());
    erlang::close_printer(number);
    ok(|env| summary_term(env, &summary, &rows))
}

/// Serves the command that started this VM. If that has gone, the program runs untraced.
fn connect(warnings: Term, start: impl Fn(&'static str)) {
    let Some(connection) = control::starter() else { return start("proceed") };
    let warnings: Vec<_> = warnings.list().filter_map(Term::to_text).collect();
    let _interrupts = crate::vm::interrupts::Ignored::begin();
    match control::serve(connection, &warnings, |decision| {
        start(if decision == Start::Proceed { "proceed" } else { "abandon" })
    }) {
        Ok(Disconnect::HungUp) => {}
        Ok(Disconnect::Quit) => erlang::quit(),
        Err(_) => start("abandon"),
    }
}

/// See `Host::answer`.
pub fn answer(question: &[String]) -> Result<Vec<Vec<String>>, Error> {
    let cells = |row: Vec<Option<String>>| row.into_iter().map(Option::unwrap_or_default).collect();
    let mut rows: Vec<_> = erlang::answer(question)??.into_iter().map(cells).collect();
    if let ([verb, pid], false) = (question, rows.is_empty())
        && verb == "task"
    {
        rows.extend(task::contents(pid)?);
    }
    Ok(rows)
}
