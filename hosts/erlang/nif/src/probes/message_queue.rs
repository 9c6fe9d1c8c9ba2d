//! What no interface tells a tracer of a message that arrives: the queue's length, and the token.
//!
//! The environment of a `receive` event points to the receiver, which the VM has locked. One word of
//! that is the length, and another heads the list of the signals that are being taken in. No place
//! is assumed: each is read only once [calibration](super::queue_layout) has proven it.

#![allow(unsafe_code, reason = "it reads the VM's own structures")]

use crate::enif::{Term, Traced};
use std::sync::OnceLock;

/// A token is unknown if more signals than this are being taken in.
const MAX_SIGNALS: usize = 256;

/// A word of the receiver, and the word of the environment that points to the receiver.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Field {
    pub env_word: usize,
    pub process_word: usize,
}

/// The length; and 1 where the VM counts the message only after the event, or else 0.
pub static LENGTH: OnceLock<(Field, usize)> = OnceLock::new();
/// The first signal; and the word of a signal that is its message, and is followed by its token.
/// A signal's first word points to the next.
pub static SIGNALS: OnceLock<(Field, usize)> = OnceLock::new();

impl Field {
    /// Only for the `receive` event of a process.
    fn read(self, event: &Traced) -> Option<usize> {
        // SAFETY: calibration has shown that the environment of such an event holds the receiver's
        // address here, and that the word is within the process.
        unsafe {
            let process = event.task.env.raw().cast::<*const usize>().add(self.env_word).read();
            let is_receiver = !process.is_null() && process.read() == event.task.raw();
            is_receiver.then(|| process.add(self.process_word).read())
        }
    }
}

/// The messages in the queue, with this one.
pub fn length(event: &Traced) -> Option<usize> {
    let (field, uncounted) = LENGTH.get()?;
    // Before OTP 27 the count lags while `process_info` is asking for it, which at 0 is plain to see.
    Some(field.read(event)? + uncounted).filter(|length| *length > 0)
}

/// The message's token, or some immediate if it has none. Messages such as atoms cannot be told
/// from their like, so it is known only if all of those have the same.
pub fn token<'e>(event: &Traced<'e>) -> Option<Term<'e>> {
    let (field, message_word) = *SIGNALS.get()?;
    let (mut address, mut token) = (field.read(event)?, None);
    for _ in 0..=MAX_SIGNALS {
        let signal = std::ptr::with_exposed_provenance::<usize>(address);
        if signal.is_null() {
            // SAFETY: the token lives as long as its message, which outlasts the event.
            return token.map(|token| unsafe { event.task.env.adopt(token) });
        }
        // SAFETY: the list is the locked receiver's own. The VM tells a message from another signal
        // by this very word, so every signal has it; and a message has a token after it.
        unsafe {
            if signal.add(message_word).read() == event.message.raw() {
                let its = signal.add(message_word + 1).read();
                (*token.get_or_insert(its) == its).then_some(())?;
            }
            address = signal.read();
        }
    }
    None
}
