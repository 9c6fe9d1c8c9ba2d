//! What `usdt` and `lttng` share. The system's tracers know only numbers and strings, and probes that
//! were compiled in. So each event becomes one [`Message`], and only while some tool listens.

mod message;

use message::{Choice, Room};
pub use message::{Field, MAX_FIELDS, Message};
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracetap_abi::{Backend, Event, Interest, Offer, OptionInfo, Result, Setup, Verdict};

/// An option of every bridge.
pub const ARGS: OptionInfo = OptionInfo::new(
    c"args",
    c"at most 6 of the arguments, fields and weight, or none; by default the first 6 arguments",
);
/// The other.
pub const STACK: OptionInfo = OptionInfo::new(c"stack", c"true to carry the stack, as text");

/// The way to one of the system's tracers.
pub trait Outlet: Send + Sync + Sized + 'static {
    const NAME: &'static CStr;
    const ABOUT: &'static CStr;
    const OPTIONS: &'static [OptionInfo];
    /// What to say of the first event that no tool is listening for.
    const UNHEARD: &'static str;

    /// What it keeps for each thread.
    type Thread: Default + Send;

    fn open(setup: &Setup) -> Result<Self>;

    /// What the user must know to point a tool at it.
    fn directions(&self) -> Option<String> {
        None
    }

    /// Hands on the message, and makes it only if some tool listens. False if none does.
    fn send<'a>(&self, thread: &mut Self::Thread, make: impl FnOnce() -> Message<'a>) -> bool;
}

/// The backend of an outlet.
pub struct Bridge<O> {
    outlet: O,
    choice: Choice,
    has_directed: AtomicBool,
    has_warned: AtomicBool,
}

fn is_first(has_been: &AtomicBool) -> bool {
    !has_been.load(Relaxed) && !has_been.swap(true, Relaxed)
}

impl<O: Outlet> Backend for Bridge<O> {
    const NAME: &CStr = O::NAME;
    const ABOUT: &CStr = O::ABOUT;
    const OPTIONS: &[OptionInfo] = O::OPTIONS;
    const COLLECTS: bool = true;
    type Thread = (Room, O::Thread);

    fn create(setup: &mut Setup) -> Result<Self> {
        setup.keeps_events();
        let choice = Choice::read(setup)?;
        Ok(Self { choice, outlet: O::open(setup)?, has_directed: false.into(), has_warned: false.into() })
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        Ok(self.choice.interest(offer.probe()))
    }

    fn trace(&self, (room, thread): &mut Self::Thread, event: &Event) -> Verdict {
        if !self.outlet.send(thread, || self.choice.message(event, room)) {
            event.lose(1);
            if is_first(&self.has_warned) {
                event.warn(O::UNHEARD);
            }
        }
        Verdict::Keep
    }

    fn collect(&self, _: &mut Self::Thread, event: &Event) -> Result {
        if is_first(&self.has_directed) {
            self.outlet.directions().inspect(|directions| event.warn(directions));
        }
        Ok(())
    }

    fn finish(&self, event: &Event) -> Result {
        for name in self.choice.never_found() {
            event.warn(&format!(
                "{}: no event had an argument or a field '{name}'",
                O::NAME.to_string_lossy()
            ));
        }
        Ok(())
    }
}
