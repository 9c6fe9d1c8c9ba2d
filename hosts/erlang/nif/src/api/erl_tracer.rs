//! The provider `erl_tracer`: a tracer that the user gives to `erlang:trace/3` or `dbg`, and feeds.
//!
//! Its probes are not those of `erlang`, since the user's match specs and flags give the events other
//! shapes than tracetap's own do. They are never armed, and each event goes to the one tracer whose number
//! is the VM's tracer state.

use crate::enif::{Immediate, Term, Traced, atoms};
use crate::event::lend;
use crate::functions::{self, Function};
use crate::vm::server;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{LazyLock, OnceLock};
use tracetap_abi::ArgumentType::{Any, Text};
use tracetap_abi::Value;
use tracetap_host::{self as host, Description, Discovery, Error, Family, Location, Probe, Shape, Tracer};

const PROVIDER: &str = "erl_tracer";
const CALL_TAGS: [&str; 3] = ["call", "return_from", "exception_from"];
const OTHER_TAGS: [&str; 26] = [
    "send",
    "receive",
    "in",
    "out",
    "return_to",
    "gc_minor_start",
    "gc_minor_end",
    "gc_major_start",
    "gc_major_end",
    "spawn",
    "spawned",
    "exit",
    "link",
    "unlink",
    "getting_linked",
    "getting_unlinked",
    "register",
    "unregister",
    "send_to_non_existing_process",
    "in_exiting",
    "out_exiting",
    "out_exited",
    "gc_max_heap_size",
    "open",
    "closed",
    // For a tag of a later OTP.
    "other",
];

static CALL_SHAPES: LazyLock<[&Shape; 3]> = LazyLock::new(|| {
    let shape = |name, more: &[_]| {
        Shape::new(PROVIDER, name, &[&[(c"task", Text), (c"mfa", Text)], more].concat()).leak()
    };
    let [call, returned, raised] = CALL_TAGS;
    [
        shape(call, &[(c"args", Any), (c"result", Any)]),
        shape(returned, &[(c"value", Any)]),
        shape(raised, &[(c"value", Any)]),
    ]
});

static OTHERS: LazyLock<[Family; OTHER_TAGS.len()]> = LazyLock::new(|| {
    let arguments = [(c"task", Text), (c"message", Any), (c"extra", Any), (c"result", Any)];
    OTHER_TAGS.map(|tag| Probe::family(Location::default(), &[Shape::new(PROVIDER, tag, &arguments).leak()]))
});
static OTHER_ATOMS: OnceLock<[Immediate; OTHER_TAGS.len()]> = OnceLock::new();

/// The number and the address of each tracer that may be fed; a free place has the number 0.
static FED: [(AtomicU64, AtomicUsize); 64] = [const { (AtomicU64::new(0), AtomicUsize::new(0)) }; 64];

/// The probes exist only for those who name the provider.
pub fn discover(description: &Description) -> Option<Discovery> {
    (description.provider.literal() == Some(PROVIDER)).then(|| {
        host::introduce(&*OTHERS);
        let may_be_a_call = CALL_TAGS.iter().any(|tag| description.name.matches(tag));
        if may_be_a_call { Discovery::MayGrow } else { Discovery::Complete }
    })
}

/// Lets a tracer be fed under its number, until it is [closed](close). The caller holds its lock.
pub fn open(number: u64, tracer: &Tracer) -> Result<(), Error> {
    if !tracer.live().descriptions().any(|description| description.provider.literal() == Some(PROVIDER)) {
        return Err(format!(
            "that tracer has none of the probes that are fed; start its pipeline with '{PROVIDER}:::'"
        )
        .into());
    }
    if address(number).is_none() {
        let claim = |place: &&(AtomicU64, _)| place.0.compare_exchange(0, u64::MAX, Acquire, Relaxed).is_ok();
        let (its_number, its_address) = FED.iter().find(claim).ok_or("too many tracers are being fed")?;
        its_address.store(std::ptr::from_ref(tracer.live()).addr(), Relaxed);
        // Release: whoever finds the number finds the address.
        its_number.store(number, Release);
    }
    // It may have ended, and been closed, just before.
    tracer.live().stopped().inspect(|_| close(number));
    Ok(())
}

pub fn close(number: u64) {
    FED.iter().for_each(|(its, _)| _ = its.compare_exchange(number, 0, Release, Relaxed));
}

fn address(number: u64) -> Option<usize> {
    FED.iter()
        .find(|(its, _)| number != 0 && its.load(Acquire) == number)
        .map(|(_, address)| address.load(Relaxed))
}

/// The tracer's number, if this state is not one of those that tracetap itself gives the VM.
#[inline]
pub fn number(state: Term) -> Option<u64> {
    if state.is_empty_list() { None } else { state.as_u64() }
}

#[inline(never)]
pub fn enabled(number: u64, tag: Term, task: Term) -> Immediate {
    match (address(number), tag.is(atoms::trace_status())) {
        (None, true) => atoms::remove(),
        (Some(_), true) => atoms::trace(),
        (Some(_), false) if task.as_local_task().is_some_and(|task| !server::is_own(task)) => atoms::trace(),
        _ => atoms::discard(),
    }
}

#[inline(never)]
pub fn trace(number: u64, tag: Term, event: &Traced) -> Option<()> {
    let (tracer, env) = (address(number)?, tag.env);
    let (extra, result) =
        (|| event.extra().map(lend::term).into(), || event.match_spec_result().map(lend::term).into());
    let task = lend::local_task(event.task);
    let Some(place) =
        [atoms::call(), atoms::return_from(), atoms::exception_from()].iter().position(|its| tag.is(*its))
    else {
        let known = OTHER_ATOMS.get_or_init(|| OTHER_TAGS.map(|tag| env.atom(tag)));
        let place = known.iter().position(|its| tag.is(*its)).unwrap_or(known.len() - 1);
        event.fire_at(tracer, &OTHERS[place][0], &|index| match index {
            0 => task,
            1 => lend::term(event.message),
            2 => extra(),
            _ => result(),
        });
        return Some(());
    };
    let [module, name, arguments] = event.message.as_tuple()?;
    let arity = arguments.list_length().or(arguments.as_u64().map(|arity| arity as u32))?;
    let function =
        Some(Function::of(module, name, arity)).filter(|its| !functions::is_own(its.module_name()))?;
    event.fire_at(tracer, &probes(function)[place], &|index| match (index, place) {
        (0, _) => task,
        (1, _) => lend::function(function),
        (2, 0) if arguments.as_u64().is_some() => Value::NONE,
        (2, 0) => lend::arguments(arguments),
        (2, _) => extra(),
        _ => result(),
    });
    Some(())
}

fn probes(function: &Function) -> Family {
    function.erl_tracer.get_or_init(|| {
        let family = Probe::family(function.probes[0].place, &*CALL_SHAPES);
        host::introduce(&[family]);
        family
    })
}
