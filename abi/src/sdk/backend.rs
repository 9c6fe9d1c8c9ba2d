//! The trait that a backend implements.

use crate::raw::{self, tt_option};
use crate::{Event, Interest, Offer, Setup, Value};
use std::ffi::CStr;

/// Why a backend cannot go on; its text is shown to the user.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
/// The result of a callback that can fail.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// What becomes of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
#[non_exhaustive]
pub enum Verdict {
    /// It goes no further.
    Keep = raw::TT_KEEP,
    /// It goes on to the next backend.
    Pass = raw::TT_PASS,
}

impl Verdict {
    /// `Pass` if the condition holds.
    #[inline]
    pub fn pass_if(condition: bool) -> Self {
        if condition { Self::Pass } else { Self::Keep }
    }
}

/// An option that a backend takes.
#[repr(transparent)]
pub struct OptionInfo(pub(crate) tt_option);

impl OptionInfo {
    /// An option that may be given once.
    pub const fn new(name: &'static CStr, about: &'static CStr) -> Self {
        let size = size_of::<tt_option>() as u32;
        Self(tt_option { size, repeatable: false, name: name.as_ptr(), about: about.as_ptr() })
    }

    /// Lets it be given many times.
    pub const fn repeatable(mut self) -> Self {
        self.0.repeatable = true;
        self
    }
}

/// A backend. [`raw::tt_backend`] says when each function is called, and on which thread.
///
/// A panic in any of them is caught: the tracer stops and the user is told.
pub trait Backend: Send + Sync + Sized + 'static {
    /// The name in messages.
    const NAME: &'static CStr;
    /// One line for the user.
    const ABOUT: &'static CStr;
    /// The options it takes.
    const OPTIONS: &'static [OptionInfo] = &[];
    /// Whether [`Backend::collect`] is to be called.
    const COLLECTS: bool = false;
    /// Whether [`Backend::member`] is to be called. It needs an [`Editor`](crate::Editor).
    const FILTERS_MEMBERS: bool = false;

    /// What it keeps for each thread.
    type Thread: Default + Send;

    /// Reads the options and asks for what it needs.
    fn create(setup: &mut Setup) -> Result<Self>;

    /// Says whether it wants a probe, and what it will read.
    fn probe(&self, _offer: &Offer) -> Result<Interest> {
        Ok(Interest::always().reading_everything())
    }

    /// For a probe wanted [sometimes](Interest::sometimes): whether to trace this event.
    fn enabled(&self, _thread: &mut Self::Thread, _event: &Event) -> bool {
        true
    }

    /// Handles an event, on the traced program's own thread: do not block, lock or allocate.
    fn trace(&self, thread: &mut Self::Thread, event: &Event) -> Verdict;

    /// What a later backend gets when it looks up a member of an object, and finds this. It runs on the event path, and
    /// may only read values and make new ones.
    fn member<'e>(&self, _event: &Event<'e>, _name: Value<'e>, found: Value<'e>) -> Value<'e> {
        found
    }

    /// Changes options while other threads are in `trace`, so store them atomically. The setup has only those that the
    /// user is changing. Check them all before you change any: an error refuses the change, and the tracer runs on.
    fn reconfigure(&self, setup: &Setup) -> Result {
        setup.allow_only(&[])
    }

    /// Reads and resets a thread's state, off the event path.
    fn collect(&self, _thread: &mut Self::Thread, _event: &Event) -> Result {
        Ok(())
    }

    /// A task that has [state](Event::task_state) has ended.
    fn task_end(&self, _event: &Event) -> Result {
        Ok(())
    }

    /// Flushes and reports, after the last event.
    fn finish(&self, _event: &Event) -> Result {
        Ok(())
    }
}
