//! Hands events to the traced program's own tasks.

use crate::raw::{tt_bytes, tt_mailboxes};
use crate::{Event, Setup};

/// A task that takes messages; see [`raw::tt_mailboxes`](crate::raw::tt_mailboxes). It may be kept.
#[derive(Clone, Copy)]
pub struct Mailbox {
    host: &'static tt_mailboxes,
    task: u64,
}

impl Mailbox {
    /// The mailbox of the task that the language writes or names so.
    pub fn find(setup: &mut Setup, name: &str) -> crate::Result<Self> {
        // SAFETY: the extension of this name is such a table, which lasts for ever.
        let host = unsafe { setup.extension(c"tracetap.mailboxes").cast::<tt_mailboxes>().as_ref() };
        let host = host.ok_or_else(|| format!("the tasks of {} have no mailboxes", setup.language()))?;
        // SAFETY: the name outlives the call.
        match unsafe { (host.find)(tt_bytes::of(name.as_bytes())) } {
            0 => Err(format!("no process '{name}' on {}", setup.node()).into()),
            task => Ok(Self { host, task }),
        }
    }

    /// Its task, as [`Event::task_id`] numbers them.
    pub fn task_id(self) -> u64 {
        self.task
    }

    /// How many messages wait in it; `None` if its task has ended. Not for the event path.
    pub fn backlog(self) -> Option<u64> {
        // SAFETY: the task is one that the host found.
        unsafe { (self.host.backlog)(self.task) }.try_into().ok()
    }

    /// Sends it the event; false if that cannot be done.
    #[inline]
    pub fn deliver(self, event: &Event) -> bool {
        // SAFETY: the event is lent, and the task is one that the host found.
        unsafe { (self.host.deliver)(event.raw, self.task) }
    }
}
