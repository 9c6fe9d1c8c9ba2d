//! Tasks: the asyncio task that a thread is running, or else the thread.
//!
//! Every event needs its task, so the last answer is kept with what would show it to be out of date. A
//! thread's number is the kernel's. An asyncio task's is a slot and that slot's generation, so that one
//! made at a dead task's address does not inherit its state.

#![allow(unsafe_code, reason = "it watches a word of CPython's")]

use crate::python::builtin::{Outcome, builtin, none};
use crate::python::layout::{DICT_VERSION, layout};
use crate::python::sys::Raw;
use crate::python::{Budget, Dict, Gil, Guarded, Object, Owned, Quiet, Thread, is_finalizing};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host::text::write_escaped;

const IS_ASYNCIO: u64 = 1 << 62;
const SLOT_BITS: u32 = 22;
/// A thread's state is no longer than this, in words.
const THREAD_WORDS: usize = 256;

/// Keepers read these without the lock. They order no other memory, and take none until they are used.
static GENERATIONS: [AtomicU32; 1 << SLOT_BITS] = [const { AtomicU32::new(0) }; 1 << SLOT_BITS];

#[derive(Clone, Copy)]
struct Answer {
    task: u64,
    thread: u64,
    /// Every step of a task enters a context, so this shows when asyncio has come into use.
    context_version: u64,
    /// A word that changes when the running task does, and what it held.
    watched: *const usize,
    held: usize,
}

static UNCHANGING: usize = 0;
const NO_ANSWER: Answer = Answer { task: 0, thread: 0, context_version: 0, watched: &UNCHANGING, held: 0 };

/// What is needed of the module `_asyncio`.
struct Asyncio {
    running_loop: Owned<'static>,
    get_name: Owned<'static>,
    /// Until 3.13, each loop's running task.
    running_tasks: Option<Owned<'static>>,
}

struct Slot {
    name: String,
    _watch: Owned<'static>,
}

struct Tasks {
    last: Cell<Answer>,
    asyncio: OnceCell<Asyncio>,
    /// Since 3.14, which word of a thread's state is its running task.
    task_word: OnceCell<usize>,
    by_address: RefCell<BTreeMap<usize, usize>>,
    slots: RefCell<Vec<Option<Slot>>>,
    vacant: RefCell<Vec<usize>>,
}

static TASKS: Guarded<Tasks> = Guarded::new(Tasks {
    last: Cell::new(NO_ANSWER),
    asyncio: OnceCell::new(),
    task_word: OnceCell::new(),
    by_address: RefCell::new(BTreeMap::new()),
    slots: RefCell::new(Vec::new()),
    vacant: RefCell::new(Vec::new()),
});

/// The number of the task that this thread, the current one, is running.
#[inline(always)]
pub fn current(thread: Thread) -> u64 {
    let tasks = TASKS.get(thread.gil());
    let last = tasks.last.get();
    let is_same = last.thread == thread.id() && last.context_version == thread.context_version();
    // SAFETY: the word is a static's, a kept dict's, or this same thread's.
    if is_same && unsafe { *last.watched } == last.held { last.task } else { tasks.work_out(thread) }
}

/// In the child of a `fork`, whose thread has a new number.
pub fn forget_current(gil: Gil) {
    TASKS.get(gil).last.set(NO_ANSWER);
}

/// Lets go of the weak references to the program's tasks, once no tracer knows their numbers.
pub fn forget_all(gil: Gil) {
    let tasks = TASKS.get(gil);
    tasks.by_address.take().into_values().for_each(|slot| tasks.vacate(slot));
}

#[inline]
pub fn is_thread(task: u64) -> bool {
    task & IS_ASYNCIO == 0
}

fn slot_of(task: u64) -> usize {
    task as usize % GENERATIONS.len()
}

fn number_in(slot: usize) -> u64 {
    IS_ASYNCIO | u64::from(GENERATIONS[slot].load(Relaxed)) << SLOT_BITS | slot as u64
}

pub fn has_ended(task: u64) -> bool {
    if is_thread(task) { tracetap_host::thread_has_ended(task) } else { number_in(slot_of(task)) != task }
}

/// Writes the name that an asyncio task had when it was first seen.
pub fn write_name(gil: Gil, out: &mut impl Write, task: u64) -> fmt::Result {
    let slots = TASKS.get(gil).slots.borrow();
    let slot = slots.get(slot_of(task)).and_then(Option::as_ref);
    slot.map_or(Ok(()), |slot| write_escaped(out, slot.name.as_bytes()))
}

impl Asyncio {
    fn find(gil: Gil) -> Option<Self> {
        let module = Object::module(gil, b"_asyncio")?;
        let running_tasks =
            if layout().minor < 14 { Some(module.attribute(b"_current_tasks")?) } else { None };
        // The program may have put functions of its own there.
        let builtin =
            |owner: Object, name| Some(owner.attribute(name).filter(|it| it.is_builtin())?.own().kept());
        Some(Self {
            running_loop: builtin(module, b"_get_running_loop")?,
            get_name: builtin(module.attribute(b"Task")?, b"get_name")?,
            running_tasks: running_tasks.map(|tasks| tasks.own().kept()),
        })
    }

    fn name_of(&self, task: Object) -> String {
        let name = self.get_name.call(&[task]).ok().and_then(|name| name.to_name());
        name.or_else(|| task.attribute(b"_name")?.to_name())
            .unwrap_or_else(|| format!("Task at {:p}", task.raw()))
    }
}

impl Tasks {
    #[inline(never)]
    fn work_out(&self, thread: Thread) -> u64 {
        let gil = thread.gil();
        if self.asyncio.get().is_none() {
            Asyncio::find(gil).map(|asyncio| self.asyncio.set(asyncio));
        }
        let mut answer = Answer {
            task: thread.native_id(),
            thread: thread.id(),
            context_version: thread.context_version(),
            ..NO_ANSWER
        };
        if let Some(asyncio) = self.asyncio.get().filter(|_| !is_finalizing()) {
            let _quiet = Quiet::begin(gil);
            let running;
            (answer.watched, running) = self.running(asyncio, thread);
            // SAFETY: as in `current`.
            answer.held = unsafe { *answer.watched };
            answer.task = running.and_then(|task| self.number(asyncio, task)).unwrap_or(answer.task);
        }
        self.last.set(answer);
        answer.task
    }

    /// The word to watch, and the running task.
    fn running<'g>(&self, asyncio: &Asyncio, thread: Thread<'g>) -> (*const usize, Option<Object<'g>>) {
        let running_loop =
            || asyncio.running_loop.call(&[]).ok().filter(|found| !found.is(Object::none(thread.gil())));
        if let Some(tasks) = &asyncio.running_tasks {
            let task = (tasks.size() > 0).then(running_loop).flatten().and_then(|ours| {
                Dict::of(**tasks)?.table().find(&Budget::new(), || None, |key| key.is(*ours))
            });
            return (tasks.raw().wrapping_byte_add(DICT_VERSION).cast(), task);
        }
        let words = thread.raw().cast::<Raw>();
        // SAFETY: a thread's state holds its running loop, where the search ends, and next its task or null.
        unsafe {
            if self.task_word.get().is_none()
                && let Some(ours) = running_loop()
            {
                (0..THREAD_WORDS)
                    .find(|word| *words.add(*word) == ours.raw())
                    .map(|word| self.task_word.set(word + 1));
            }
            match self.task_word.get() {
                Some(word) => (words.add(*word).cast(), Object::borrow(thread.gil(), *words.add(*word))),
                None => (&UNCHANGING, None),
            }
        }
    }

    fn number(&self, asyncio: &Asyncio, task: Object) -> Option<u64> {
        let address = task.raw().addr();
        if let Some(slot) = self.by_address.borrow().get(&address) {
            return Some(number_in(*slot));
        }
        let ended =
            builtin!(c"task_ended", ended).bind_hook(*Owned::int(task.gil(), address as u64).ok()?).ok()?;
        let entry = Slot { _watch: task.watch(*ended).ok()?.kept(), name: asyncio.name_of(task) };
        let mut slots = self.slots.borrow_mut();
        let slot = self
            .vacant
            .borrow_mut()
            .pop()
            .or_else(|| (slots.len() < GENERATIONS.len()).then(|| (slots.len(), slots.push(None)).0))?;
        slots[slot] = Some(entry);
        self.by_address.borrow_mut().insert(address, slot);
        Some(number_in(slot))
    }

    fn vacate(&self, slot: usize) {
        GENERATIONS[slot].fetch_add(1, Relaxed);
        self.vacant.borrow_mut().push(slot);
        self.last.set(NO_ANSWER);
        let entry = self.slots.borrow_mut()[slot].take();
        drop(entry);
    }
}

fn ended<'g>(address: Object<'g>, _: &[Object<'g>]) -> Outcome<'g> {
    let tasks = TASKS.get(address.gil());
    let slot = address.as_int().and_then(|address| tasks.by_address.borrow_mut().remove(&(address as usize)));
    slot.inspect(|slot| tasks.vacate(*slot));
    none(address.gil())
}
