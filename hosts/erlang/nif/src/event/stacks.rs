//! The caller and the stack of a call, which its match spec takes.
//!
//! A stack is dear, so for a sampler the match spec takes one only while a [switch](Switch) says that
//! some thread is about to make an event that is not skipped. On OTP 25 the stack is [walked](Walk)
//! instead, when a backend asks for it.

#![allow(unsafe_code, reason = "the boundary with the VM")]

use crate::chains::Chains;
use crate::enif::switch::Switch;
use crate::enif::walk::{MOST_FRAMES, Walk};
use crate::enif::{Env, Immediate, Term, atoms};
use crate::functions::{Function, Mfa, location, write_mfa};
use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use tracetap_core::host::Watch;
use tracetap_core::text::CUT;

pub const MOST_SAMPLERS: usize = 8;
const NOBODY: u64 = u64::MAX;

/// How many threads are about to make an event whose stack a sampler wants.
pub static DUE: LazyLock<Switch> = LazyLock::new(Switch::new);
/// The VM's `backtrace_depth`, at which it cuts a stack trace; 0 where a match spec can take none.
pub static DEPTH: AtomicU32 = AtomicU32::new(0);
pub static CAN_WALK: AtomicBool = AtomicBool::new(false);

static HAS_SAMPLERS: AtomicBool = AtomicBool::new(false);
static SAMPLERS: [AtomicU64; MOST_SAMPLERS] = [const { AtomicU64::new(NOBODY) }; MOST_SAMPLERS];
static FRAMES: Chains<Frame> = Chains::new();

thread_local!(static IS_DUE: Cell<bool> = const { Cell::new(false) });

/// `tracetap_nif:prove_walk(Frames)`, on OTP 25 alone: these are the frames round the caller.
pub fn prove_walk([expected]: [Term; 1]) -> Immediate {
    let texts = expected.list().map(|frame| Frame::of(frame).map(|frame| &frame.text));
    // SAFETY: it is called on OTP 25 alone, and this is a NIF call.
    let walked = unsafe { Walk::new(expected.env) }.into_iter().flat_map(|walk| walked(walk, expected.env));
    let walked: Vec<_> = walked.map(|frame| Some(&frame.text)).collect();
    CAN_WALK
        .store(walked.get(1..).is_some_and(|outer| outer.starts_with(&texts.collect::<Vec<_>>())), Relaxed);
    atoms::ok()
}

fn walked(walk: Walk, env: Env) -> impl Iterator<Item = &'static Frame> {
    (0..walk.len()).filter_map(move |index| walk.read(env, index, Frame::of))
}

/// Says which samplers stacks are taken for. One keeps its place, so that no thread misses it.
pub fn arm(samplers: &[Watch]) {
    let is_kept = |place: &&AtomicU64| samplers.contains(&Watch(place.load(Relaxed)));
    SAMPLERS.iter().filter(|place| !is_kept(place)).for_each(|place| place.store(NOBODY, Relaxed));
    for sampler in
        samplers.iter().filter(|sampler| SAMPLERS.iter().all(|place| place.load(Relaxed) != sampler.0))
    {
        SAMPLERS.iter().any(|place| place.compare_exchange(NOBODY, sampler.0, Relaxed, Relaxed).is_ok());
    }
    HAS_SAMPLERS.store(!samplers.is_empty(), Relaxed);
}

#[inline]
pub fn before_match_spec() {
    if HAS_SAMPLERS.load(Relaxed) {
        ask_samplers();
    }
}

#[inline(never)]
fn ask_samplers() {
    let mut samplers =
        SAMPLERS.iter().map(|sampler| sampler.load(Relaxed)).filter(|sampler| *sampler != NOBODY);
    set_due(samplers.any(|sampler| Watch(sampler).is_due()));
}

#[inline]
pub fn set_due(is_due: bool) {
    if IS_DUE.replace(is_due) != is_due {
        DUE.number.fetch_add(if is_due { 1 } else { u32::MAX }, Relaxed);
    }
}

/// A place that a call will return to.
pub struct Frame {
    pub mfa: Mfa,
    line: Option<u64>,
    /// `lists:seq/2 (lists.erl:243)`.
    pub text: String,
}

impl Frame {
    /// Of `{M, F, Arity, Place}`, where the place is `{File, Line}`, a stack trace's list of them, or unknown.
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
            let mut text = String::new();
            let _ = write_mfa(&mut text, &module, &name, mfa.arity);
            let place = place.and_then(|[file, _]| file.to_text()).zip(line);
            text.extend(place.map(|(file, line)| location(&file, line)));
            Self { mfa, line, text }
        };
        Some(FRAMES.find_or_add(
            mfa.hash() ^ line.unwrap_or(0) << 12,
            |frame| (frame.mfa, frame.line) == (mfa, line),
            make,
        ))
    }
}

/// The text of each frame of the call that is being traced, from its function outwards; and last, if it
/// was cut, the mark of that. `trace` is what its match spec has taken.
pub fn frames<'e>(
    env: Env<'e>,
    function: &'static Function,
    trace: Option<Term<'e>>,
    most: usize,
) -> impl Iterator<Item = &'static str> + use<'e> {
    // SAFETY: only on OTP 25 is a walk proven, and this is the trace of a call.
    let walk = CAN_WALK.load(Relaxed).then(|| unsafe { Walk::new(env) }).flatten();
    let is_cut = match &walk {
        Some(walk) => walk.len() == MOST_FRAMES,
        None => trace.and_then(Term::list_length).is_none_or(|length| length >= DEPTH.load(Relaxed)),
    };
    let traced = trace.into_iter().flat_map(Term::list).filter_map(Frame::of);
    let callers =
        traced.chain(walk.into_iter().flat_map(move |walk| walked(walk, env))).map(|frame| &*frame.text);
    let all = [&*function.text]
        .into_iter()
        .chain(callers)
        .chain(is_cut.then_some(CUT))
        .take(most.saturating_add(1));
    all.enumerate().map(move |(index, frame)| if index == most { CUT } else { frame })
}
