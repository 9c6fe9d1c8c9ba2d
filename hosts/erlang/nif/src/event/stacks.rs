//! The caller and the stack of a call, which its match spec takes.
//!
//! A stack is costly, so for a sampler the match spec takes one only while a [switch](Switch) says that
//! some thread is about to make an event that is not skipped. On OTP 25 the stack is [walked](Walk)
//! instead, when a backend asks for it.

#![allow(unsafe_code, reason = "the boundary with the VM")]

use crate::enif::switch::Switch;
use crate::enif::walk::{MAX_FRAMES, Walk};
use crate::enif::{Env, Immediate, Term, atoms};
use crate::functions::Function;
use crate::functions::frame::FrameText;
use crate::tables::chains::Chains;
use crate::vm::Mfa;
use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use tracetap_host::{Frame, SkipHandle};

pub const MAX_SAMPLERS: usize = 8;
const NOBODY: u64 = u64::MAX;

/// How stacks are taken just now. None of it orders other memory.
pub struct Stacks {
    /// How many threads are about to make an event whose stack a sampler wants.
    pub due: LazyLock<Switch>,
    /// The VM's `backtrace_depth`, at which it cuts a stack trace; 0 where a match spec can take none.
    pub depth: AtomicU32,
    pub can_walk: AtomicBool,
    has_samplers: AtomicBool,
    samplers: [AtomicU64; MAX_SAMPLERS],
}

pub static STACKS: Stacks = Stacks {
    due: LazyLock::new(Switch::new),
    depth: AtomicU32::new(0),
    can_walk: AtomicBool::new(false),
    has_samplers: AtomicBool::new(false),
    samplers: [const { AtomicU64::new(NOBODY) }; MAX_SAMPLERS],
};

static CALL_SITES: Chains<CallSite> = Chains::new();

thread_local!(static IS_DUE: Cell<bool> = const { Cell::new(false) });

/// `tracetap_nif:prove_walk(Frames)`, on OTP 25 alone: these are the frames round the caller.
pub fn prove_walk([expected]: [Term; 1]) -> Immediate {
    let texts = expected.list().map(|frame| CallSite::of(frame).map(|frame| &frame.text.text));
    // SAFETY: it is called on OTP 25 alone, and this is a NIF call.
    let walked = unsafe { Walk::new(expected.env) }.into_iter().flat_map(|walk| walked(walk, expected.env));
    let walked: Vec<_> = walked.map(|frame| Some(&frame.text.text)).collect();
    STACKS
        .can_walk
        .store(walked.get(1..).is_some_and(|outer| outer.starts_with(&texts.collect::<Vec<_>>())), Relaxed);
    atoms::ok()
}

fn walked(walk: Walk, env: Env) -> impl Iterator<Item = &'static CallSite> {
    (0..walk.len()).filter_map(move |index| walk.read(env, index, CallSite::of))
}

/// Says which samplers stacks are taken for. One keeps its place, so that no thread misses it.
pub fn arm(samplers: &[SkipHandle]) {
    let is_kept = |place: &&AtomicU64| samplers.contains(&SkipHandle(place.load(Relaxed)));
    STACKS.samplers.iter().filter(|place| !is_kept(place)).for_each(|place| place.store(NOBODY, Relaxed));
    for sampler in
        samplers.iter().filter(|sampler| STACKS.samplers.iter().all(|place| place.load(Relaxed) != sampler.0))
    {
        STACKS
            .samplers
            .iter()
            .any(|place| place.compare_exchange(NOBODY, sampler.0, Relaxed, Relaxed).is_ok());
    }
    STACKS.has_samplers.store(!samplers.is_empty(), Relaxed);
}

#[inline]
pub fn before_match_spec() {
    if STACKS.has_samplers.load(Relaxed) {
        ask_samplers();
    }
}

#[inline(never)]
fn ask_samplers() {
    let mut samplers =
        STACKS.samplers.iter().map(|sampler| sampler.load(Relaxed)).filter(|sampler| *sampler != NOBODY);
    set_due(samplers.any(|sampler| SkipHandle(sampler).is_due()));
}

#[inline]
pub fn set_due(is_due: bool) {
    if IS_DUE.replace(is_due) != is_due {
        STACKS.due.number.fetch_add(if is_due { 1 } else { u32::MAX }, Relaxed);
    }
}

/// A place that a call will return to.
pub struct CallSite {
    pub mfa: Mfa,
    line: Option<u64>,
    pub text: FrameText,
}

impl CallSite {
    /// Of `{M, F, Arity, Location}`, where the place is `{File, Line}`, a stack trace's list of them, or unknown.
    #[inline]
    pub fn of(frame: Term) -> Option<&'static Self> {
        let [module, name, arity, place] = frame.as_tuple()?;
        let listed =
            |key| place.list().filter_map(Term::as_tuple).find(|[its, _]| its.is(key)).map(|[_, part]| part);
        let place = place.as_tuple().or_else(|| Some([listed(atoms::file())?, listed(atoms::line())?]));
        let (mfa, line) =
            (Mfa::of(module, name, arity.as_u64()? as u32), place.and_then(|[_, line]| line.as_u64()));
        let make = || {
            let [module, name] = [module, name].map(|atom| atom.to_text().unwrap_or_default());
            let place = place.and_then(|[file, _]| file.to_text()).zip(line.map(|line| line as u32));
            let text = FrameText::new(&module, &name, mfa.arity, place);
            Self { mfa, line, text }
        };
        Some(CALL_SITES.find_or_add(
            mfa.hash() ^ line.unwrap_or(0) << 12,
            |frame| (frame.mfa, frame.line) == (mfa, line),
            make,
        ))
    }
}

/// Visits each frame of the call that is being traced, from its function outwards. `trace` is what its match spec has
/// taken. See `Values::walk_stack`.
pub fn walk(
    env: Env,
    function: &Function,
    trace: Option<Term>,
    visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>,
) -> ControlFlow<()> {
    // SAFETY: only on OTP 25 is a walk proven, and this is the trace of a call.
    let walk = STACKS.can_walk.load(Relaxed).then(|| unsafe { Walk::new(env) }).flatten();
    let is_cut = match &walk {
        Some(walk) => walk.len() == MAX_FRAMES,
        None => trace.and_then(Term::list_length).is_none_or(|length| length >= STACKS.depth.load(Relaxed)),
    };
    visit(&function.frame.lend())?;
    let traced = trace.into_iter().flat_map(Term::list).filter_map(CallSite::of);
    for site in traced.chain(walk.into_iter().flat_map(|walk| walked(walk, env))) {
        visit(&site.text.lend())?;
    }
    if is_cut { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
