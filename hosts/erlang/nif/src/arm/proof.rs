//! What the direct route must show, in this very VM, before it is used. No offset is assumed.
//!
//! `tracetap_direct` calls a traced function of its own, in three steps:
//!
//! 1. `sites`: from within the tracer's callbacks, the C stack says which pointers the VM has called through.
//! 2. `layout`: with those redirected to observers, the VM pushes its own frames, and the process is compared before
//!    and after. That gives the [layout](Layout), if nothing else has changed.
//! 3. `check`: the layout is used, and each result is compared with what the VM itself does.

#![allow(unsafe_code, reason = "the VM calls the observers")]

use crate::enif::{Immediate, Term, atoms};
use crate::event::stacks::{self, CallSite};
use crate::jit::breakpoint::{self, Head, Owner};
use crate::jit::pointer::{Pointer, outermost_return};
use crate::jit::process::{self, Bits, Layout, Process, Record};
use crate::vm::terms::Atom;
use crate::vm::{self, erlang};
use std::ops::ControlFlow;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use tracetap_host::{Error, lock, memory};

/// The VM's functions for a breakpoint, and for a traced return.
pub type Enter = unsafe extern "C" fn(*mut usize, &Head, *const usize) -> usize;
pub type Leave = unsafe extern "C" fn(*mut usize, usize, usize, usize, usize);

/// How much of a process is compared. Every release has more.
const PROCESS_WORDS: usize = 92;
/// The arguments of the samples in the step `check`. Each says how its frame is to be pushed.
const BY_US: i64 = 101;
const BY_US_TO_RAISE: i64 = 102;
const BY_THE_VM: i64 = 103;

pub struct Proven {
    pub process: Layout,
    pub breakpoint: breakpoint::Layout,
    pub enter: Pointer,
    pub leave: Pointer,
    /// For the VM's function that raises an exception.
    pub raise: Option<Pointer>,
}

/// The process, before and after the VM's own function for one call of the sample.
struct Push {
    argument: usize,
    name: usize,
    before: Vec<u64>,
    after: Vec<u64>,
    /// For each of the process's words that has fallen, the words that it leads to.
    fallen: Vec<(usize, Vec<u64>)>,
}

#[derive(Default)]
struct Seen {
    /// Where the calls for an entry, a return and an exception will return to.
    sites: [u64; 3],
    pushes: Vec<Push>,
    /// The words of the process that have led to a returning frame.
    tops: Vec<usize>,
    breakpoint: Option<breakpoint::Layout>,
    /// What the step `check` tries.
    layout: Option<Layout>,
    /// The depths of the frames that it has pushed, and of those that the VM has reported to have ended.
    pushed: Vec<usize>,
    ended: Vec<usize>,
    stack: Vec<&'static str>,
    is_wrong: bool,
}

static PROVER: AtomicU64 = AtomicU64::new(0);
static SEEN: Mutex<Option<Seen>> = Mutex::new(None);
/// The VM's own functions, for the observers.
static ORIGINALS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

fn note<T>(change: impl FnOnce(&mut Seen) -> T) -> T {
    change(lock(&SEEN).get_or_insert_default())
}

/// `tracetap_nif:prover(Pid)`.
pub fn set_prover([pid]: [Term; 1]) -> Immediate {
    PROVER.store(pid.promised_immediate().bits(), Relaxed);
    atoms::ok()
}

#[inline]
pub fn is_prover(task: Immediate) -> bool {
    PROVER.load(Relaxed) == task.bits()
}

/// `enabled/3`, in the prover.
#[cold]
pub fn enabled(tag: Term, state: Term) -> bool {
    let is_sample = tag.is(atoms::call()) && state.is_empty_list();
    if is_sample {
        note(|seen| seen.sites[0] = outermost_return());
    }
    is_sample
}

/// `trace/5`, in the prover.
#[cold]
pub fn trace(tag: Term, state: Term, task: Term) {
    let has_process =
        memory::word(task.env.raw().addr() as u64 + 8).and_then(memory::word) == Some(task.raw() as u64);
    note(|seen| {
        seen.is_wrong |= !has_process;
        seen.ended.extend(state.as_small().map(|state| -state as usize));
        for (site, its) in seen.sites[1..].iter_mut().zip([atoms::return_from(), atoms::exception_from()]) {
            *site = if tag.is(its) { outermost_return() } else { *site };
        }
    });
}

fn snapshot(process: *mut usize) -> Vec<u64> {
    memory::up_to(process.addr() as u64, PROCESS_WORDS)
}

unsafe extern "C" fn observe_entry(process: *mut usize, head: &Head, arguments: *const usize) -> usize {
    // SAFETY: it is the VM's own function, and these are its arguments.
    let original = || unsafe {
        std::mem::transmute::<usize, Enter>(ORIGINALS[0].load(SeqCst))(process, head, arguments)
    };
    let is_prover = memory::word(process.addr() as u64) == Some(PROVER.load(Relaxed));
    if !is_prover
        || head.module as u64 != atoms::tracetap_direct().bits()
        || head.name as u64 != atoms::sample().bits()
    {
        return original();
    }
    // SAFETY: the sample has one argument.
    let (argument, before) = (unsafe { arguments.read() }, snapshot(process));
    if let Some((layout, breakpoint)) = note(|seen| seen.layout.zip(seen.breakpoint))
        && argument as i64 >> 4 >= BY_US
    {
        // SAFETY: the layout is what the last step has seen of this VM, which is calling for this breakpoint.
        let (process, owner, instruction) =
            unsafe { (Process::new(process, &layout), breakpoint.owner(head), head.original_instruction()) };
        let is_right = check(process, head, argument as i64 >> 4, || original() == instruction);
        note(|seen| seen.is_wrong |= !is_right || owner < Owner::UsAndOthers);
        return instruction;
    }
    let (answer, after) = (original(), snapshot(process));
    let _ = catch_unwind(|| {
        let fall = |(place, (old, new)): (usize, (&u64, &u64))| {
            (16..=48)
                .contains(&old.wrapping_sub(*new))
                .then(|| (place, memory::up_to(*new, (old - new) as usize / 8)))
        };
        let fallen = before.iter().zip(&after).enumerate().filter_map(fall).collect();
        let states = [atoms::empty_list(), atoms::port()];
        let breakpoint = breakpoint::Layout::learn(
            head,
            &states[..if vm::is_before_27() { 1 } else { 2 }],
            !vm::is_before_27(),
        );
        note(|seen| {
            seen.breakpoint = breakpoint;
            seen.pushes.push(Push { argument, name: head.mfa_address(), before, after, fallen });
        });
    });
    answer
}

/// Pushes a frame as the direct route would. `by_the_vm` has the VM push one, and says whether it answered as foreseen.
fn check(process: Process, head: &Head, how: i64, by_the_vm: impl FnOnce() -> bool) -> bool {
    let (before, foreseen, mut stack) = (process.stack().len(), process.next_depth(), Vec::new());
    let _ = catch_unwind(std::panic::AssertUnwindSafe(|| {
        stacks::walk(process.stack(), |site| {
            stack.push(site.text.text.as_str());
            ControlFlow::Continue(())
        })
    }));
    let depth = match how != BY_THE_VM && process.push_frame() {
        true => Some(foreseen),
        false => by_the_vm().then(|| process.adopt_frame(head.mfa_address(), before)).flatten(),
    };
    note(|seen| {
        seen.pushed.extend(depth);
        seen.stack = if how == BY_US_TO_RAISE { std::mem::take(&mut seen.stack) } else { stack };
    });
    depth == Some(foreseen) && process.frame_on_top() == depth && process.frame_at(foreseen).is_some()
}

unsafe extern "C" fn observe_return(
    process: *mut usize,
    name: usize,
    value: usize,
    tracer: usize,
    session: usize,
) {
    if memory::word(process.addr() as u64) == Some(PROVER.load(Relaxed)) {
        let words = snapshot(process).into_iter().enumerate();
        let tops = words
            .filter(|(_, word)| memory::word(*word) == Some(name as u64))
            .map(|(place, _)| place)
            .collect();
        // The samples return 7.
        note(|seen| (seen.tops, seen.is_wrong) = (tops, seen.is_wrong || value >> 4 != 7));
    }
    // SAFETY: it is the VM's own function, and these are its arguments.
    unsafe {
        std::mem::transmute::<usize, Leave>(ORIGINALS[1].load(SeqCst))(process, name, value, tracer, session)
    }
}

fn only<T>(mut found: impl Iterator<Item = T>) -> Option<T> {
    found.next().filter(|_| found.next().is_none())
}

fn field(words: &[u64], field: usize) -> u32 {
    (words[field / 2] >> (field % 2 * 32)) as u32
}

/// The one bit that has followed the process's flag `sensitive`, which is each of these samples' argument.
fn find_sensitive(pushes: &[Push]) -> Option<Bits> {
    let is_on = |push: &Push| push.argument as u64 == atoms::r#true().bits();
    let (on, off) = (pushes.iter().find(|push| is_on(push))?, pushes.iter().find(|push| !is_on(push))?);
    (0..2 * PROCESS_WORDS).find_map(|place| {
        let [on, off] = [on, off].map(|push| field(&push.before, place));
        let follows =
            pushes.iter().all(|push| field(&push.before, place) == if is_on(push) { on } else { off });
        (follows && on > off && (on ^ off).is_power_of_two()).then_some(Bits { field: place, mask: on ^ off })
    })
}

/// From the nested calls, and then those under `sensitive`.
fn learn(seen: &Seen, heap_words: u64) -> Result<Layout, &'static str> {
    let is_whole = |push: &Push| push.before.len() == PROCESS_WORDS && push.after.len() == PROCESS_WORDS;
    let split = seen.pushes.split_at_checked(4).filter(|_| seen.pushes.iter().all(is_whole));
    let (nested, flagged) = split.ok_or("the VM's calls were not seen")?;
    let first = &nested[0];
    let top = only(first.fallen.iter().filter(|(place, _)| seen.tops.contains(place)));
    let (stack_top, frame) = top.ok_or("a process's stack was not found")?;
    let growth = |push: &Push, place: usize| push.after[place].wrapping_sub(push.before[place]);
    let link_words =
        frame.iter().position(|word| *word == first.name as u64).filter(|words| (1..=2).contains(words));
    let link_words = link_words.ok_or("the VM's frame for a return is of an unknown kind")?;
    let (tracer, session) = match frame[link_words + 1..] {
        [tracer] => (tracer, None),
        [tracer, session] if session & 3 == 3 => (tracer, Some(session as usize)),
        _ => return Err("the VM's frame for a return is of an unknown kind"),
    };
    let is_heap_top = |place: &usize| {
        first.before[*place] + 1 == tracer && nested.iter().all(|push| growth(push, *place) == 16)
    };
    let heap_top = only((0..PROCESS_WORDS).filter(is_heap_top)).ok_or("a process's heap was not found")?;
    let is_end = |place: &usize| {
        let block = first.before[place - 1]..first.before[*place];
        block.end.wrapping_sub(block.start) == heap_words * 8 && block.contains(&first.before[*stack_top])
    };
    let block_end =
        only((1..PROCESS_WORDS).filter(is_end)).ok_or("the end of a process's stack was not found")?;

    let is_known =
        |place: &usize| place / 2 == heap_top || first.fallen.iter().any(|(its, _)| *its == place / 2);
    let others = || (0..2 * PROCESS_WORDS).filter(|place| !is_known(place));
    let changes =
        |place| nested.iter().map(move |push| [&push.before, &push.after].map(|words| field(words, place)));
    let counts = |place: &usize| changes(*place).zip(0..).all(|(change, count)| change == [count, count + 1]);
    let flag = |place| {
        let [old, new] = changes(place).next()?;
        let stays = changes(place).skip(1).all(|change| change == [new; 2]);
        (stays && new > old && (old ^ new).is_power_of_two())
            .then_some(Bits { field: place, mask: old ^ new })
    };
    let sensitive = find_sensitive(flagged).ok_or("a process's flag sensitive was not found")?;
    let record =
        only(others().filter(counts)).map(Record::Count).or_else(|| flag(sensitive.field).map(Record::Flag));
    let record = record.ok_or("the VM's record of its frames was not found")?;
    if others().any(|place| record != Record::Count(place) && changes(place).all(|[old, new]| old != new)) {
        return Err("the VM does something unknown as it traces a return");
    }
    let (stack_top, link) = (*stack_top, frame[link_words - 1] as usize);
    Ok(Layout { stack_top, heap_top, block_end, sensitive, record, link_words, link, session })
}

fn observe() -> Result<(Layout, breakpoint::Layout), Error> {
    let (heap_words, _) = erlang::run_samples(Atom("layout"))?;
    let layout = note(|seen| learn(seen, heap_words))?;
    let breakpoint = note(|seen| seen.breakpoint).ok_or("the VM's breakpoints are of an unknown kind")?;
    if note(|seen| seen.is_wrong) {
        return Err("the VM's returns are not as foreseen".into());
    }
    note(|seen| seen.layout = Some(layout));
    let (_, trace) = erlang::run_samples(Atom("check"))?;
    let frames =
        trace.term().list().skip(1).map(|frame| CallSite::of(frame).map_or("", |site| &site.text.text));
    let frames: Vec<_> = frames.collect();
    note(|seen| match () {
        () if seen.is_wrong || seen.pushed.len() != 3 || seen.pushed != seen.ended => {
            Err("the VM has not taken a frame as its own".into())
        }
        () if frames.len() < 2 || !seen.stack.starts_with(&frames) => {
            Err("a stack was not read as the VM reads it".into())
        }
        () => Ok((layout, breakpoint)),
    })
}

fn try_once() -> Result<Proven, Error> {
    *lock(&SEEN) = None;
    erlang::run_samples(Atom("sites"))?;
    let maps = tracetap_host::isolated(|| std::fs::read("/proc/self/maps"))
        .map_err(|_| "/proc/self/maps cannot be read")?;
    let [enter, leave, raise] =
        note(|seen| seen.sites).map(|site| Pointer::before(site, &String::from_utf8_lossy(&maps)));
    let (enter, leave) = (enter?, leave?);
    let observers = [(&enter, observe_entry as Enter as usize), (&leave, observe_return as Leave as usize)];
    for ((pointer, observer), original) in observers.into_iter().zip(&ORIGINALS) {
        original.store(pointer.original, SeqCst);
        // SAFETY: each observer passes its arguments on to the VM's function, and the library is never unloaded.
        unsafe { pointer.redirect(pointer.original, observer) };
    }
    let observed = observe();
    for (pointer, observer) in observers {
        // SAFETY: it is the VM's own function.
        unsafe { pointer.redirect(observer, pointer.original) };
    }
    observed.map(|(process, breakpoint)| Proven { process, breakpoint, enter, leave, raise: raise.ok() })
}

/// An error says why the direct route cannot be used.
pub fn prove() -> Result<Proven, Error> {
    if !cfg!(target_arch = "x86_64") || erlang::system_info(Atom("emu_flavor"))? != "jit" {
        return Err("the VM is not the x86-64 JIT".into());
    }
    if !crate::enif::owned::Scratch::new().is_sound() {
        return Err("the VM's environments are of an unknown kind".into());
    }
    process::name_frames(atoms::tracetap_direct(), atoms::traced_call());
    erlang::arm_samples(true)?;
    // Another thread may change a process while it is being compared.
    let proven = try_once().or_else(|_| try_once());
    PROVER.store(0, Relaxed);
    erlang::arm_samples(false).and(proven)
}
