//! Which asyncio task a thread is running.

use super::{Watched, numbers};
use crate::python::layout::{DICT_VERSION, SIZE, layout};
use crate::python::sys::Raw;
use crate::python::{Budget, Dict, Gil, Guarded, Object, Owned, Thread};
use std::cell::OnceCell;

/// A thread's state is no longer than this, in words.
const THREAD_WORDS: usize = 256;

/// What is needed of the module `_asyncio`.
struct Asyncio {
    running_loop: Owned<'static>,
    get_name: Owned<'static>,
    /// Each loop's running task. From 3.14 it has only those that are written in Python.
    running_tasks: OnceCell<Owned<'static>>,
    /// From 3.14, which word of a thread's state is its running task.
    task_word: OnceCell<usize>,
}

static ASYNCIO: Guarded<OnceCell<Asyncio>> = Guarded::new(OnceCell::new());

fn get_or_find<T>(cell: &OnceCell<T>, find: impl FnOnce() -> Option<T>) -> Option<&T> {
    cell.get().or_else(|| find().map(|found| cell.get_or_init(|| found)))
}

/// Also says which words will change when the answer does.
pub fn running(thread: Thread, watched: &mut Watched) -> Option<u64> {
    let asyncio = get_or_find(ASYNCIO.get(thread.gil()), || Asyncio::find(thread.gil()))?;
    let task = asyncio
        .in_thread(thread, &mut watched[0])
        .or_else(|| asyncio.in_dict(thread.gil(), &mut watched[1]))?;
    numbers::of_object(task, "Task", || {
        asyncio.get_name.call(&[task]).ok().or_else(|| Some(task.attribute(b"_name")?.own()))
    })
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
            running_tasks: OnceCell::new(),
            task_word: OnceCell::new(),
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
            let task = words.add(get_or_find(&self.task_word, find)? + 1);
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
        let tasks = get_or_find(&self.running_tasks, || Some(find()?.own().kept()))?;
        *watched = tasks.raw().wrapping_byte_add(changing).cast();
        let ours = (tasks.size() > 0).then(|| self.running_loop())??;
        Dict::of(**tasks)?.table().find(&Budget::new(), || None, |key| key.is(*ours))
    }
}
