//! The host's extension `tracetap.mailboxes`: the way to hand events to one of the program's own tasks.

use super::{tt_bytes, tt_event};

/// What `tt_setup.extension` returns for `tracetap.mailboxes`, in a host whose tasks take messages. It
/// lasts for ever. Nothing here bounds a mailbox: that is the backend's duty.
#[repr(C)]
pub struct tt_mailboxes {
    /// `sizeof(tt_mailboxes)`.
    pub size: u32,
    /// Not on the event path: the number of the living task that the language writes or names so, or 0.
    pub find: unsafe extern "C" fn(name: tt_bytes) -> u64,
    /// Not on the event path: how many messages wait for a task that was found, or -1 if it has ended.
    pub backlog: unsafe extern "C" fn(task: u64) -> i64,
    /// Within `trace`: sends a task that was found a copy of the event, as the VM's own tracing would have.
    /// False if the task has ended, or the VM has no such message for this event. Refuse an offer that has
    /// `TT_MAY_BE_DERIVED`, since what is sent is always the host's own event.
    pub deliver: unsafe extern "C" fn(event: *const tt_event, task: u64) -> bool,
}
