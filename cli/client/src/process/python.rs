//! The CPython in another process, read from outside. None of the process's code is run, and it is not paused.

use super::images::Images;
use anyhow::{Context, Result, bail, ensure};
use std::collections::HashMap;
use std::io::ErrorKind;
use tracetap_cpython::layout::Layout;
use tracetap_cpython::{Memory, Reader, ThreadState};

/// Where `_PyRuntime` has the main interpreter, until 3.12.
const MAIN_INTERPRETER: usize = 48;
/// From 3.13 it starts with a table of offsets. These are places in that.
const IS_FREE_THREADED: usize = 16;
const FIRST_INTERPRETER: usize = 40;
const FIRST_THREAD: usize = 72;

pub struct Python {
    pub pid: i32,
    pub images: Images,
    pub reader: Reader,
    runtime: usize,
    layout: Layout,
    /// Our number for each thread that has been met, by its own.
    numbers: HashMap<u64, i32>,
}

impl Python {
    /// `None` if the process has no CPython in it; an error if it cannot be read, or is one that tracetap does not know.
    pub fn find(pid: i32) -> Result<Option<Self>> {
        let images = match Images::of(pid) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                bail!("{}", super::why_not_debugged(pid))
            }
            images => images?,
        };
        let (Some(code_class), memory) = (images.address("PyCode_Type"), images.memory) else {
            return Ok(None);
        };
        let version = images.address("Py_Version").and_then(|version| memory.word(version));
        let (layout, runtime) = version
            .and_then(|version| Layout::of(version as u64))
            .zip(images.address("_PyRuntime"))
            .context("tracetap needs CPython 3.11 to 3.15, and this is another version")?;
        let is_free_threaded = layout.minor >= 13 && memory.member(runtime, IS_FREE_THREADED) != Some(0);
        ensure!(!is_free_threaded, "it is a free-threaded Python, which tracetap does not support");
        Ok(Some(Self {
            pid,
            images,
            reader: Reader::new(memory, layout, code_class),
            runtime,
            layout,
            numbers: HashMap::new(),
        }))
    }

    fn first_thread(&self) -> Option<usize> {
        let entry = |place| Memory(self.pid).member(self.runtime, place);
        let (main, threads) = match self.layout.interpreter_threads {
            Some(threads) => (MAIN_INTERPRETER, threads),
            None => (entry(FIRST_INTERPRETER)? + size_of::<usize>(), entry(FIRST_THREAD)?),
        };
        Memory(self.pid).member(entry(main)?, threads)
    }

    /// Its threads, each with the number that the kernel has for it here.
    pub fn threads(&mut self) -> Vec<(i32, ThreadState)> {
        let all: Vec<_> = self.reader.threads(self.first_thread().unwrap_or(0)).collect();
        if all.iter().any(|thread| !self.numbers.contains_key(&thread.native_id)) {
            self.numbers =
                super::threads(self.pid).into_iter().map(|id| (super::own_number(id), id)).collect();
            // The child of a `fork` that Python was not told of has its parent's numbers, and the oldest is its own.
            all.last().map(|oldest| self.numbers.entry(oldest.native_id).or_insert(self.pid));
        }
        all.into_iter().filter_map(|thread| Some((*self.numbers.get(&thread.native_id)?, thread))).collect()
    }
}
