//! What the signal route must show before it is believed: that every scheduler is laid out alike, and that
//! samples of a known chain of calls give its very functions and lines.

use super::Sampler;
use super::layout::{self, Known, Layout};
use crate::enif::{Immediate, Term};
use crate::functions::frame::FrameText;
use crate::jit::STUBS;
use crate::jit::x86::Name;
use crate::profile::sample::{SampledFrame, Stack};
use crate::vm::terms::Atom;
use crate::vm::{erlang, server};
use crossbeam_channel::{Sender, unbounded};
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use tracetap_host::lock;

/// The module of the known calls.
const HELPER: &str = "tracetap_profile";

/// A scheduler that a NIF keeps for longer is taken to be like the others.
const TIMEOUT: Duration = Duration::from_millis(500);
const FIRST_TIMEOUT: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_micros(250);
/// How many right samples each kind of work needs; how many wrong ones fail it, for a thread may be caught
/// between two steps; and how many rounds, of a few hundred microseconds, it may take.
const ENOUGH: u32 = 3;
const TOO_MANY: u32 = 6;
const MAX_ROUNDS: u32 = 1000;

/// The JIT's memory, and the way back from the schedulers.
type Survey = (Vec<Range<u64>>, Sender<Result<Layout, &'static str>>);

/// While the layout is being found.
static SURVEY: Mutex<Option<Survey>> = Mutex::new(None);

/// `tracetap_nif:calibrate(HeapSize)`.
pub fn calibrate([heap_size]: [Term; 1]) -> Immediate {
    let env = heap_size.env;
    let atom = |name| env.atom(name).bits() as u32;
    let known = Known {
        env: env.raw().addr() as u64,
        pid: env.caller().bits(),
        heap_words: heap_size.as_u64().unwrap_or(0),
        name: Name { module: atom("tracetap_nif"), function: atom("calibrate"), arity: 1 },
        stubs: atom(STUBS),
    };
    let survey = lock(&SURVEY).clone();
    survey.inspect(|(jit, found)| drop(found.send(Layout::find(&known, jit))));
    crate::enif::atoms::ok()
}

pub fn find_layout() -> Result<Layout, String> {
    let (sender, found) = unbounded();
    *lock(&SURVEY) = Some((layout::jit_memory(), sender));
    let outcome = erlang::visit_schedulers().map_err(|error| error.to_string()).and_then(|visits| {
        let visits = visits.ok_or("this VM has no JIT")?;
        let first =
            found.recv_timeout(FIRST_TIMEOUT).unwrap_or(Err("no scheduler had time to be examined"))?;
        let deadline = Instant::now() + TIMEOUT;
        for other in (1..visits).map_while(|_| found.recv_deadline(deadline).ok()) {
            if other? != first {
                return Err("the schedulers are not alike".into());
            }
        }
        Ok(first)
    });
    *lock(&SURVEY) = None;
    outcome
}

/// The works are one for each place where a process's stack pointer may be. The clocks are left running.
pub fn sample_known_calls(sampler: &mut Sampler) -> Result<(), String> {
    sampler.set_period(PERIOD)?;
    [
        ("spin", "tracetap_profile:spin/1"),
        ("bif", "erlang:adler32/1"),
        ("compare", "tracetap_profile:compare/3"),
    ]
    .into_iter()
    .try_for_each(|(work, innermost)| sample_work(sampler, work, innermost))
}

fn sample_work(sampler: &mut Sampler, work: &'static str, innermost: &str) -> Result<(), String> {
    let (mut right, mut wrong, mut blank) = (0, 0, 0);
    for _ in 0..MAX_ROUNDS {
        let chain = erlang::run_known_calls(Atom(work)).map_err(|error| error.to_string())?;
        let text = |(name, file, line): erlang::KnownFrame| {
            FrameText::new(HELPER, &name, 1, Some((file, line))).text
        };
        let chain: Vec<_> = chain.into_iter().rev().map(text).collect();
        sampler.drain(|tick, stack| {
            match (tick.task == server::pid()).then(|| check_stack(&stack, &chain, innermost)).flatten() {
                Some(true) => right += 1,
                Some(false) => wrong += 1,
                None => blank += u32::from(tick.task == server::pid() && stack.frames.is_empty()),
            }
        });
        if right >= ENOUGH && right > wrong + blank {
            return Ok(());
        } else if wrong >= TOO_MANY + right {
            break;
        }
    }
    Err(format!(
        "signals failed their proof: of the samples of a known stack, {right} were right, {wrong} wrong and {blank} blank"
    ))
}

/// Whether a stack is the chain's, innermost first. `None` if it says nothing: the process was not yet at
/// its work, or was in the loop around it.
fn check_stack(stack: &Stack, chain: &[String], innermost: &str) -> Option<bool> {
    let is_ours = |frame: &SampledFrame| frame.function.as_ref().is_some_and(|(module, ..)| module == HELPER);
    let outermost = stack.frames.iter().rposition(|frame| is_ours(frame))?;
    let frames = &stack.frames[..=outermost];
    let (work, calls) = frames.split_at(frames.len().saturating_sub(chain.len()));
    if work.is_empty() || work.len() > 2 || !calls.iter().map(|frame| &frame.text.text).eq(chain) {
        return Some(false);
    }
    (work[0].text.name() == innermost).then_some(true)
}
