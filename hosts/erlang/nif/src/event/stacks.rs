//! The caller and the stack of a call, which only its match spec can get.
//!
//! A stack is dear, so the match spec takes one only while a [switch](Switch) says so: for a sampler,
//! while some thread is about to make an event that is not skipped. OTP 25 has no stack trace in a
//! match spec, but only a dump of the whole process, live values and all. Only frames are let out of
//! it, and the time that dumps take has a budget.

use crate::chains::Chains;
use crate::enif::switch::Switch;
use crate::enif::{Term, Type, atoms};
use crate::functions::{Function, Mfa, write_mfa};
use std::cell::Cell;
use std::fmt::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use tracetap_core::host::{self, Watch};
use tracetap_core::text::{CUT, printable};

/// The most frames that are read from a dump.
const MOST_DUMPED: usize = 64;
/// Dumps may take this many nanoseconds at once, and in the long run one part in `DUMP_SHARE` of the time.
const DUMP_BURST: u64 = 1_000_000_000;
const DUMP_SHARE: u64 = 10;
pub const MOST_SAMPLERS: usize = 8;
pub const TOO_DEAR: &str = "on OTP 25 a stack takes a dump of its process, and those took too long: \
                            some stacks are cut after their first frame; sample them, or use caller";

/// How many threads are about to make an event whose stack a sampler wants.
pub static DUE: LazyLock<Switch> = LazyLock::new(Switch::new);
/// 1 while the budget for dumps is used up.
pub static SPENT: LazyLock<Switch> = LazyLock::new(Switch::new);
/// The VM's `backtrace_depth`, at which it cuts a stack trace; 0 where stacks come from dumps.
pub static DEPTH: AtomicU32 = AtomicU32::new(0);

static ARMED: AtomicBool = AtomicBool::new(false);
static SAMPLERS: [AtomicU64; MOST_SAMPLERS] = [const { AtomicU64::new(u64::MAX) }; MOST_SAMPLERS];
/// The time by which the dumps so far will have been paid for.
static PAID_UNTIL: AtomicU64 = AtomicU64::new(0);
static FRAMES: Chains<Frame> = Chains::new();

thread_local! {
    static IS_DUE: Cell<bool> = const { Cell::new(false) };
    static DUMP_START: Cell<u64> = const { Cell::new(0) };
}

/// Says whether any match spec takes stacks, and which samplers they are taken for. A sampler keeps
/// its place, so that no thread misses it.
pub fn arm(is_armed: bool, samplers: &[Watch]) {
    let is_kept = |place: &&AtomicU64| samplers.contains(&Watch(place.load(Relaxed)));
    SAMPLERS.iter().filter(|place| !is_kept(place)).for_each(|place| place.store(u64::MAX, Relaxed));
    for sampler in
        samplers.iter().filter(|sampler| SAMPLERS.iter().all(|place| place.load(Relaxed) != sampler.0))
    {
        SAMPLERS.iter().any(|place| place.compare_exchange(u64::MAX, sampler.0, Relaxed, Relaxed).is_ok());
    }
    ARMED.store(is_armed, Relaxed);
}

/// Lets dumps be taken again once half of their budget is back. Says whether it was used up.
pub fn refill() -> bool {
    let was_spent = SPENT.number.load(Relaxed) != 0;
    if was_spent && PAID_UNTIL.load(Relaxed) < host::now() + DUMP_BURST * DUMP_SHARE / 2 {
        SPENT.number.store(0, Relaxed);
    }
    was_spent
}

#[inline]
pub fn before_match_spec() {
    if ARMED.load(Relaxed) {
        let mut samplers =
            SAMPLERS.iter().map(|sampler| sampler.load(Relaxed)).filter(|sampler| *sampler != u64::MAX);
        let is_due = samplers.any(|sampler| Watch(sampler).is_due());
        set_due(is_due);
        if DEPTH.load(Relaxed) == 0 && (is_due || ALWAYS.load(Relaxed)) {
            DUMP_START.set(host::now());
        }
    }
}

/// Whether some match spec takes a stack at every call.
pub static ALWAYS: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn after_match_spec(stack: Option<Term>) {
    set_due(false);
    if let start @ 1.. = DUMP_START.take()
        && stack.is_some()
    {
        let now = host::now();
        let pay = |until: u64| until.max(now) + (now - start) * DUMP_SHARE;
        let before = PAID_UNTIL.fetch_update(Relaxed, Relaxed, |until| Some(pay(until))).unwrap_or(0);
        if pay(before) > now + DUMP_BURST * DUMP_SHARE {
            SPENT.number.store(1, Relaxed);
        }
    }
}

#[inline]
fn set_due(is_due: bool) {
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
            if let Some((file, line)) = place.and_then(|[file, _]| file.to_text()).zip(line) {
                let _ =
                    write!(text, " ({}:{line})", printable(file.rsplit('/').next().unwrap_or_default(), &[]));
            }
            Self { mfa, line, text }
        };
        Some(FRAMES.find_or_add(
            mfa.hash() ^ line.unwrap_or(0) << 12,
            |frame| (frame.mfa, frame.line) == (mfa, line),
            make,
        ))
    }
}

/// The text of each frame, from the called function outwards; and last, if it was cut, the mark of that.
/// With no `stack`, which is so while dumps are not taken, it is cut after the function.
pub fn frames<'e>(
    function: &'static Function,
    stack: Option<Term<'e>>,
    most: usize,
) -> impl Iterator<Item = &'e [u8]> {
    let dump = stack.filter(|stack| stack.type_of() == Type::Bitstring).and_then(Term::as_bytes);
    let trace =
        stack.into_iter().flat_map(Term::list).filter_map(Frame::of).map(|frame| frame.text.as_bytes());
    let is_cut =
        stack.is_none_or(|stack| stack.list_length().is_some_and(|length| length >= DEPTH.load(Relaxed)));
    let most = if dump.is_some() { most.min(MOST_DUMPED) } else { most };
    let all =
        [function.text.as_bytes()].into_iter().chain(trace).chain(dump.into_iter().flat_map(dumped_frames));
    let all = all.chain(is_cut.then_some(CUT.as_bytes())).take(most.saturating_add(1));
    all.enumerate().map(move |(index, frame)| if index == most { CUT.as_bytes() } else { frame })
}

/// A frame's line is `0xADDRESS Return addr 0xADDRESS (m:f/1 + OFFSET)`. At offset 0 it is no frame, but
/// the VM's note of a function whose return is traced.
fn dumped_frames(dump: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = dump.split(|byte| *byte == b'\n').skip_while(|line| *line != b"Stack dump:");
    lines.filter(|line| line.starts_with(b"0x")).filter_map(|line| {
        let start = line.iter().position(|byte| *byte == b'(')?;
        let end = line.iter().rposition(|byte| *byte == b'+')?;
        line.get(start + 1..end - 1).filter(|_| &line[end..] != b"+ 0)")
    })
}
