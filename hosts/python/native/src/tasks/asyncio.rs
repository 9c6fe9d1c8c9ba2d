//! Which asyncio task a thread is running, which others there are, and what they await.

use super::{Watched, numbers};
use crate::python::layout::{CLASS, DICT_VERSION, SIZE, is_free_threaded, layout};
use crate::python::sys::Raw;
use crate::python::{Budget, Dict, Frame, FrameCopy, Gil, Kept, Memory, Object, Owned, Set, Thread};
use std::iter;

/// A thread's state is no longer than this, in words.
const THREAD_WORDS: usize = 256;

/// A longer chain of awaits is cut, and a longer list of tasks.
const MAX_AWAITS: usize = 1024;
const MAX_TASKS: usize = 1 << 20;

/// What is needed of the module `_asyncio`.
struct Asyncio {
    running_loop: Owned<'static>,
    get_name: Owned<'static>,
    /// Each loop's running task. From 3.14 it has only those that are written in Python.
    running_tasks: Kept<Owned<'static>>,
    /// From 3.14, which word of a thread's state is its running task.
    task_word: Kept<usize>,
}

static ASYNCIO: Kept<Asyncio> = Kept::new();

fn asyncio(gil: Gil) -> Option<&'static Asyncio> {
    ASYNCIO.get_or_find(gil, || Asyncio::find(gil))
}

/// Also says which words will change when the answer does.
pub fn running(thread: Thread, watched: &mut Watched) -> Option<u64> {
    let asyncio = asyncio(thread.gil())?;
    let task = asyncio
        .in_thread(thread, &mut watched[0])
        .or_else(|| asyncio.in_dict(thread.gil(), &mut watched[1]))?;
    number(task)
}

/// Its kind is the function of its coroutine.
pub fn number(task: Object) -> Option<u64> {
    let asyncio = asyncio(task.gil())?;
    let kind = || {
        Some(crate::functions::intern(
            task.gil(),
            str::from_utf8(Frame::name_of(*property(task, b"_coro")?)?.as_text()?.encode(&mut [0; 256]))
                .ok()?,
        ))
    };
    numbers::of_object(
        task,
        || kind().unwrap_or("Task"),
        || asyncio.get_name.call(&[task]).ok().or_else(|| Some(task.attribute(b"_name")?.own())),
    )
}

fn class(gil: Gil) -> Option<Object> {
    Object::module(gil, b"_asyncio")?.attribute(b"Task")
}

pub fn all(gil: Gil) -> Vec<Owned> {
    let registry =
        |name| Set::of(Object::module(gil, b"asyncio.tasks")?.attribute(name)?.attribute(b"data")?);
    let (references, budget, mut position) =
        (registry(b"_scheduled_tasks").or_else(|| registry(b"_all_tasks")), Budget::new(), 0);
    let registered = iter::from_fn(|| references?.next(&mut position, &budget)).filter_map(Object::referent);
    let listed = |class| {
        let threads = Thread::all(gil).into_iter().flatten();
        threads.filter_map(|thread| listed_in(thread, class)).flatten().take(MAX_TASKS).collect::<Vec<_>>()
    };
    let listed = class(gil).filter(|_| layout().minor >= 14).map(|class| gil.alone(|| listed(class)));
    registered.chain(listed.into_iter().flatten()).take(MAX_TASKS).collect()
}

/// From 3.14 a thread's state has a ring of its tasks, through the last two words of each. In a free-threaded build
/// one more word follows them.
fn listed_in<'g>(thread: Thread<'g>, class: Object) -> Option<impl Iterator<Item = Owned<'g>> + use<'g>> {
    let (gil, memory, head) = (thread.gil(), Memory::own(), thread.raw().addr() + layout().thread_tasks);
    let link = class.instance_size()? - (2 + usize::from(is_free_threaded())) * size_of::<usize>();
    // The first is read through the kernel, since nothing else checks where the ring is.
    let first = memory.word(head).filter(|first| memory.member(*first, size_of::<usize>()) == Some(head))?;
    memory.member(first.checked_sub(link)?, CLASS).filter(|_| first != head)?;
    let next = move |node: &usize| {
        // SAFETY: it is the ring, which changes only under the lock.
        Some(unsafe { *std::ptr::with_exposed_provenance::<usize>(*node) }).filter(|next| *next != head)
    };
    // SAFETY: as above. A task that is being freed is still in it.
    let task = move |node: usize| unsafe {
        Object::borrow(gil, std::ptr::with_exposed_provenance_mut(node - link))?.try_own()
    };
    Some(iter::successors(Some(first), next).filter_map(task))
}

/// A property of a task, which one that is written in Python stores.
fn property<'g>(task: Object<'g>, name: &[u8]) -> Option<Owned<'g>> {
    let class = class(task.gil()).filter(|class| task.class().lineage().any(|its| its.is(*class)));
    class.map_or_else(|| task.attribute(name).map(Object::own), |class| class.attribute(name)?.get_from(task))
}

pub fn name(task: Object) -> Option<String> {
    let asyncio = asyncio(task.gil())?;
    let _quiet = crate::python::Quiet::begin(task.gil());
    asyncio.get_name.call(&[task]).ok().or_else(|| property(task, b"_name"))?.to_name()
}

/// The future that it waits for, which may be another task.
pub fn awaited(task: Object) -> Option<Owned> {
    property(task, b"_fut_waiter")
}

/// The frames of each task, outermost first. One that is not suspended has none.
pub fn awaits<'g>(gil: Gil<'g>, tasks: &[Owned<'g>]) -> Vec<Vec<FrameCopy<'g>>> {
    Frame::awaited_by(gil, tasks.iter().map(|task| property(**task, b"_coro")).collect(), MAX_AWAITS)
}

impl Asyncio {
    fn find(gil: Gil) -> Option<Self> {
        let module = Object::module(gil, b"_asyncio")?;
        // The program may have put functions of its own there.
        let builtin =
            |owner: Object, name| Some(owner.attribute(name).filter(|it| it.is_builtin())?.own().kept());
        Some(Self {
            running_loop: builtin(module, b"_get_running_loop")?,
            get_name: builtin(module.attribute(b"Task")?, b"get_name")?,
            running_tasks: Kept::new(),
            task_word: Kept::new(),
        })
    }

    fn running_loop(&self) -> Option<Owned<'static>> {
        self.running_loop.call(&[]).ok().filter(|found| !found.is(Object::none(found.gil())))
    }

    fn in_thread<'g>(&self, thread: Thread<'g>, watched: &mut *const usize) -> Option<Object<'g>> {
        let words = (layout().minor >= 14).then(|| thread.raw().cast::<Raw>())?;
        // SAFETY: a thread's state holds its running loop, where the search ends, and next its task or null.
        unsafe {
            let find = || {
                self.running_loop()
                    .and_then(|ours| (0..THREAD_WORDS).find(|word| *words.add(*word) == ours.raw()))
            };
            let task = words.add(self.task_word.get_or_find(thread.gil(), find)? + 1);
            *watched = task.cast();
            Object::borrow(thread.gil(), *task)
        }
    }

    fn in_dict(&self, gil: Gil, watched: &mut *const usize) -> Option<Object<'static>> {
        let (module, changing): (&[u8], _) =
            if layout().minor < 14 { (b"_asyncio", DICT_VERSION) } else { (b"asyncio.tasks", SIZE) };
        let find = || {
            Object::module(gil, module)?
                .attribute(b"_current_tasks")
                .filter(|tasks| Dict::of(*tasks).is_some())
        };
        let tasks = self.running_tasks.get_or_find(gil, || Some(find()?.own().kept()))?;
        *watched = tasks.place(changing);
        let ours = (tasks.size() > 0).then(|| self.running_loop())??;
        Dict::of(**tasks)?.table()?.find(&Budget::new(), || None, |key| key.is(*ours))
    }
}
