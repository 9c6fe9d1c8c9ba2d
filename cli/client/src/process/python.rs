//! The CPython in another process, read from outside. None of the process's code is run, and it is not paused.

use super::images::Images;
use anyhow::{Context, Result, bail};
use std::collections::HashMap;
use std::io::ErrorKind;
use tracetap_cpython::layout::{Layout, NOT_KNOWN, RUNTIME_FIRST_INTERPRETER, RUNTIME_FIRST_THREAD};
use tracetap_cpython::{Memory, Reader, ThreadState};

/// Where `_PyRuntime` has the main interpreter, until 3.12.
const MAIN_INTERPRETER: usize = 48;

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
        let (version, runtime) = version.zip(images.address("_PyRuntime")).context(NOT_KNOWN)?;
        let layout = Layout::of(version as u64, |place| memory.member(runtime, place)).context(NOT_KNOWN)?;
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
            None => (entry(RUNTIME_FIRST_INTERPRETER)? + size_of::<usize>(), entry(RUNTIME_FIRST_THREAD)?),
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
