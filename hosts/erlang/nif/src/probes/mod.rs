//! The Erlang probes. Their names and the order of their arguments are those of OTP's own DTrace
//! provider, so that its scripts fit; tracetap's further arguments come after.

use crate::enif::{Term, atoms};
use crate::entry::Nif;
use crate::event::{Traced, lend};
use crate::functions::Tap;
use crate::server;
use std::ffi::CStr;
use std::sync::LazyLock;
use tracetap_abi::ArgumentType::{self, Any, Integer, Text};
use tracetap_abi::Value;
use tracetap_core::Error;
use tracetap_core::host;
use tracetap_core::probe::{Family, Place, Probe, Shape};

pub const PROVIDER: &str = "erlang";
pub const TASK: (&CStr, ArgumentType) = (c"task", Text);
pub const MFA: (&CStr, ArgumentType) = (c"mfa", Text);

/// A probe that a flag on the process turns on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flagged {
    Send,
    Spawn,
    Exit,
    MinorStart,
    MinorEnd,
    MajorStart,
    MajorEnd,
}

/// The arguments of `message-send` that come from the sequential trace token.
pub const TOKEN_ARGUMENTS: u64 = 0b11_1000;

impl Flagged {
    pub const ALL: [Self; 7] = [
        Self::Send,
        Self::Spawn,
        Self::Exit,
        Self::MinorStart,
        Self::MinorEnd,
        Self::MajorStart,
        Self::MajorEnd,
    ];

    fn shape(self) -> Shape {
        let (start, end) = (&[TASK, (c"need", Integer)], &[TASK, (c"reclaimed", Integer)]);
        let (name, arguments): (_, &[_]) = match self {
            Self::Send => (
                "message-send",
                &[
                    (c"sender", Text),
                    (c"receiver", Text),
                    (c"size", Integer),
                    (c"token_label", Integer),
                    (c"token_previous", Integer),
                    (c"token_current", Integer),
                    (c"message", Any),
                ],
            ),
            Self::Spawn => ("process-spawn", &[TASK, MFA, (c"parent", Text)]),
            Self::Exit => ("process-exit", &[TASK, (c"reason", Any)]),
            Self::MinorStart => ("gc_minor-start", start),
            Self::MinorEnd => ("gc_minor-end", end),
            Self::MajorStart => ("gc_major-start", start),
            Self::MajorEnd => ("gc_major-end", end),
        };
        Shape::new(PROVIDER, name, arguments)
    }

    /// The trace flag that it needs.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Send => "send",
            Self::Spawn | Self::Exit => "procs",
            _ => "garbage_collection",
        }
    }

    #[inline]
    pub fn probe(self) -> &'static Probe {
        &FLAGGED[self as usize][0]
    }
}

static FLAGGED: LazyLock<[Family; 7]> =
    LazyLock::new(|| Flagged::ALL.map(|flagged| Probe::family(Place::default(), &[flagged.shape().leak()])));

pub const NIFS: &[Nif] = &[];

/// The functions from whose calls some of these probes are derived.
pub static TAPS: &[Tap] = &[];

crate::enif::atoms::atoms! {
    mod tags: send send_to_non_existing_process spawn spawned exit wordsize
    gc_minor_start gc_minor_end gc_major_start gc_major_end
}

/// Runs each time that the library is loaded.
pub fn install(env: crate::enif::Env) {
    tags::make(env);
    host::introduce(&*FLAGGED);
}

/// Each probe that needs a flag on the process that fires it, and that flag. The armer sets it on
/// the processes that the probe's tracers have selected.
pub fn flags() -> Vec<(&'static Probe, &'static str)> {
    Flagged::ALL.map(|flagged| (flagged.probe(), flagged.flag())).into()
}

/// Arms all else. Runs on the armer, before the flags are set, whenever what is wanted may have changed.
pub fn arm() -> Result<(), Error> {
    let tokens = host::arguments_read(Flagged::Send.probe()) & TOKEN_ARGUMENTS != 0;
    let warnings = server::apply("tracetap_probes", "arm", |env| env.list([env.boolean(tokens)]))?;
    let tracers = host::tracers();
    for warning in warnings.term().list().filter_map(Term::to_text) {
        let concerned = tracers
            .iter()
            .filter(|tracer| tracer.descriptions().any(|its| its.matches(Flagged::Send.probe())));
        concerned.for_each(|tracer| tracer.warn(&warning));
    }
    Ok(())
}

/// Handles any event but a call's.
pub fn happen(tag: Term, event: &Traced) -> Option<()> {
    let Traced { task, message, .. } = *event;
    let fire = |flagged: Flagged, arguments: &[Value]| {
        event.fire(flagged.probe(), &|index| arguments[index]);
    };
    let collections = [
        (tags::gc_minor_start(), Flagged::MinorStart),
        (tags::gc_minor_end(), Flagged::MinorEnd),
        (tags::gc_major_start(), Flagged::MajorStart),
        (tags::gc_major_end(), Flagged::MajorEnd),
    ];
    if tag.is(tags::send()) || tag.is(tags::send_to_non_existing_process()) {
        // What is sent to the server is an answer to tracetap, and no part of the program.
        let receiver = event.extra().filter(|to| server::pid().is_some_and(|server| !to.is(server)))?;
        event.fire(Flagged::Send.probe(), &|index| match index {
            0 => lend::local_task(task),
            1 => lend::term(receiver),
            2 => message.words().into(),
            3..=5 => token(event, index == 3).into(),
            _ => lend::term(message),
        });
    } else if tag.is(tags::spawn()) {
        fire(
            Flagged::Spawn,
            &[lend::term(message), lend::initial_call(event.extra()?), lend::local_task(task)],
        );
    } else if tag.is(tags::spawned()) && message.as_local_task().is_none() {
        fire(
            Flagged::Spawn,
            &[lend::local_task(task), lend::initial_call(event.extra()?), lend::term(message)],
        );
    } else if tag.is(tags::exit()) {
        fire(Flagged::Exit, &[lend::local_task(task), lend::term(message)]);
    } else {
        let (_, flagged) = collections.into_iter().find(|(its, _)| tag.is(*its))?;
        let [_, words] =
            message.list().filter_map(Term::as_tuple).find(|[key, _]| key.is(tags::wordsize()))?;
        fire(flagged, &[lend::local_task(task), lend::term(words)]);
    }
    Some(())
}

/// One of the three arguments from the sender's sequential trace token. The VM fires the probe
/// before it numbers the message, so of a token that exists only the label is known.
fn token(event: &Traced, is_label: bool) -> Option<i64> {
    let token = event.match_spec_result()?;
    if token.is(atoms::empty_list()) {
        return Some(0);
    }
    token.tuple().nth(1).filter(|_| is_label)?.as_i64()
}

/// Makes the probes that a description names. With an outlook, no function's probes are looked for.
pub fn discover(
    _: &tracetap_core::description::Description,
) -> Result<Option<tracetap_core::host::Outlook>, tracetap_core::Error> {
    Ok(None)
}
