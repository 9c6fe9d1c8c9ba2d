//! The length of a receiver's queue, which no interface gives to a tracer.
//!
//! The environment of a `receive` event points to the receiver, and one word of that is the length.
//! Neither place is assumed. Both are found by watching a process whose queue's length is known at
//! each message, with reads that cannot fault. Unless exactly one place fits, lengths are unknown.

#![allow(unsafe_code, reason = "it reads the VM's own structures")]

use super::tags;
use crate::event::Traced;
use crate::server;
use std::sync::{Mutex, OnceLock};
use tracetap_core::Error;
use tracetap_core::host::lock;

/// How many words of the environment, and of the process, are searched.
const ENV_WORDS: usize = 12;
const PROCESS_WORDS: usize = 128;
/// How many messages `tracetap_probes:calibrate/0` has sent.
const SAMPLES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Layout {
    env_word: usize,
    process_word: usize,
    /// 1 where the VM counts the message only after the event.
    uncounted: usize,
}

static LAYOUT: OnceLock<Layout> = OnceLock::new();
/// While calibrating: for each message so far, the layouts that would have given its length.
static FITTING: Mutex<Option<Vec<Vec<Layout>>>> = Mutex::new(None);

/// Finds the layout, unless it is known.
pub fn calibrate() -> Result<(), Error> {
    if LAYOUT.get().is_none() {
        *lock(&FITTING) = Some(Vec::new());
        let outcome = server::apply("tracetap_probes", "calibrate", |env| env.list([]));
        let samples = lock(&FITTING).take().unwrap_or_default();
        outcome?;
        let mut proven = samples.first().filter(|_| samples.len() == SAMPLES).cloned().unwrap_or_default();
        proven.retain(|layout| samples.iter().all(|fitting| fitting.contains(layout)));
        if let [layout] = proven[..] {
            LAYOUT.get_or_init(|| layout);
        }
    }
    Ok(())
}

/// Learns from a message of tracetap's own, if it is `{tracetap_nif, queued, Length}`.
#[cold]
pub fn sample(event: &Traced) -> Option<()> {
    let [_, _, length] = event.message.as_tuple().filter(|[_, tag, _]| tag.is(tags::queued()))?;
    let length = length.as_u64()? as usize;
    let mut fitting = Vec::new();
    for (env_word, address) in read(event.task.env.raw().addr(), ENV_WORDS).into_iter().enumerate() {
        let process = read(address, PROCESS_WORDS);
        let is_receiver = process.first() == Some(&event.task.raw());
        for (process_word, word) in process.into_iter().enumerate().filter(|_| is_receiver) {
            let uncounted = length.checked_sub(word).filter(|uncounted| *uncounted <= 1);
            fitting.extend(uncounted.map(|uncounted| Layout { env_word, process_word, uncounted }));
        }
    }
    // The words past the environment's end are the VM's stack, which may point to the process too.
    let first = fitting.first().map(|layout| layout.env_word);
    fitting.retain(|layout| Some(layout.env_word) == first);
    lock(&FITTING).as_mut().map(|samples| samples.push(fitting))
}

/// As many of the words at an address as can be read.
fn read(address: usize, count: usize) -> Vec<usize> {
    let mut words = vec![0usize; count];
    let iov_len = size_of_val(&words[..]);
    let local = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len };
    let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(address), iov_len };
    // SAFETY: the kernel writes only to `words`, and answers a bad address with an error.
    let bytes = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
    words.truncate(usize::try_from(bytes).unwrap_or(0) / size_of::<usize>());
    words
}

/// The messages in the queue, with this one. Only for the `receive` event of a process.
pub fn length(event: &Traced) -> Option<usize> {
    let layout = LAYOUT.get()?;
    // SAFETY: calibration has shown that the environment of such an event holds the receiver's
    // address here, and that the word is within the process, which the VM has locked meanwhile.
    unsafe {
        let process = event.task.env.raw().cast::<*const usize>().add(layout.env_word).read();
        let is_receiver = !process.is_null() && process.read() == event.task.raw();
        is_receiver.then(|| process.add(layout.process_word).read() + layout.uncounted)
    }
}
