//! A backend's state for each task, as a type of its own.

use crate::{Event, Setup};
use std::any::TypeId;
use std::cell::Cell;

/// What a backend has asked to keep for each task.
#[derive(Clone, Copy, Default)]
pub(crate) struct TaskLayout {
    pub words: usize,
    /// If the words hold a value, its type. The first word is then 1, and the value follows it.
    pub holds: Option<TypeId>,
}

impl Setup<'_> {
    /// Asks for a `T` for each task, in place of [words](Self::task_words). [`Event::with_task`] lends it.
    pub fn task_type<T: Copy + Default + Send + 'static>(&mut self) {
        self.task_words((1 + size_of::<T>().div_ceil(8)).try_into().unwrap_or(u32::MAX));
        self.task_type = Some(TypeId::of::<T>());
    }
}

impl Event<'_> {
    #[inline]
    fn typed_words<T: 'static>(&self, create: bool) -> Option<&[Cell<u64>]> {
        assert!(self.layout.holds == Some(TypeId::of::<T>()), "call task_type with this type in create");
        self.task_words(create)
    }

    /// The state of the event's task, if it has one.
    ///
    /// # Panics
    /// Unless `T` is what was given to [`Setup::task_type`]. So do the next two.
    #[inline]
    pub fn task_value<T: Copy + 'static>(&self) -> Option<T> {
        let words = self.typed_words::<T>(false).filter(|words| words[0].get() == 1)?;
        // SAFETY: only `with_task` sets the first word, when it has written a `T` after it.
        Some(unsafe { words[1..].as_ptr().cast::<T>().read_unaligned() })
    }

    /// Lends the state of the event's task, which starts as the default and is freed when the task ends. `None` if
    /// there is no room, which is counted as a drop.
    #[inline]
    pub fn with_task<T: Copy + Default + 'static, R>(&self, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        let words = self.typed_words::<T>(true)?;
        let mut state = self.task_value().unwrap_or_default();
        let result = change(&mut state);
        // SAFETY: the words are cells, with room for a `T`. The core reads none after one that is not 0.
        unsafe { words[1..].as_ptr().cast_mut().cast::<T>().write_unaligned(state) };
        words[0].set(1);
        Some(result)
    }

    /// Frees the state of the event's task now.
    pub fn forget_task<T: 'static>(&self) {
        self.typed_words::<T>(false).unwrap_or_default().iter().for_each(|word| word.set(0));
    }
}

/// One of the things that a task is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Naming {
    /// Its name or label, or else its kind.
    Name = crate::raw::TT_TASK_NAME,
    /// What it was started as.
    Kind = crate::raw::TT_TASK_KIND,
    /// Its kind while it is new, and after a second the task itself.
    Group = crate::raw::TT_TASK_GROUP,
}
