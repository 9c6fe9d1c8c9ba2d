//! Gives up on a backend that does not return.
//!
//! Off the event path, a thread calls each backend within [`in_backend`], which notes whose code it is in. Another
//! thread waits for it with a [`CallMonitor`], and can say what it waited for. The stuck thread itself is left alone.

use crate::model::error::Error;
use crate::model::error::Result;
use crate::sys;
use crate::sys::lock;
use crossbeam_channel::Receiver;
use crossbeam_channel::RecvTimeoutError;
use crossbeam_channel::bounded;
use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// How long one call of a backend may go with no sign of life.
pub const TIMEOUT: Duration = Duration::from_secs(10);
/// Looks are counted and not timed, so that a process that was paused does not seem stuck.
const LOOKS: u32 = 20;

thread_local!(static OWN: OnceCell<CallMonitor> = const { OnceCell::new() });

/// What one thread is doing, for another to see.
#[derive(Clone, Default)]
pub struct CallMonitor(Arc<Activity>);

#[derive(Default)]
struct Activity {
    /// The backend's name, and that of its function.
    call: Mutex<Option<(Cow<'static, str>, &'static str)>>,
    signs_of_life: AtomicU64,
}

/// Call it before starting a thread that may load a backend. A thread's first wait on a channel registers a
/// destructor, which takes the dynamic loader's lock, and a backend's start-up code may hold that for ever.
pub(crate) fn prepare_to_wait() {
    let (_sender, receiver) = bounded::<()>(0);
    let _ = receiver.recv_timeout(Duration::ZERO);
}

impl CallMonitor {
    /// Makes the calling thread the one that is watched.
    pub fn adopt(&self) {
        OWN.with(|own| _ = own.set(self.clone()));
    }

    /// Waits for the watched thread's message, unless that thread gets stuck in a backend or ends without one.
    pub fn wait<T>(&self, message: &Receiver<T>) -> Result<T> {
        let (mut signs, mut looks) = (0, 0);
        loop {
            match message.recv_timeout(TIMEOUT / LOOKS) {
                Ok(message) => return Ok(message),
                Err(RecvTimeoutError::Disconnected) => return Err("a thread of tracetap's has failed".into()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let before = std::mem::replace(&mut signs, self.0.signs_of_life.load(Relaxed));
            looks = if signs == before { looks + 1 } else { 0 };
            if let Some((backend, function)) = lock(&self.0.call).as_ref().filter(|_| looks >= LOOKS) {
                let seconds = TIMEOUT.as_secs();
                return Err(format!("{backend}: its {function} has not returned in {seconds} seconds").into());
            }
        }
    }
}

fn with_own(note: impl FnOnce(&Activity)) {
    let _ = OWN.try_with(|own| own.get().map(|watch| note(&watch.0)));
}

/// The backend that this thread is in is still at work.
pub(crate) fn note_progress() {
    with_own(|activity| _ = activity.signs_of_life.fetch_add(1, Relaxed));
}

/// Makes a call of one of a backend's functions.
pub(crate) fn in_backend<T>(
    backend: impl Into<Cow<'static, str>>,
    function: &'static str,
    call: impl FnOnce() -> T,
) -> T {
    let mut outer = None;
    note_progress();
    with_own(|activity| outer = lock(&activity.call).replace((backend.into(), function)));
    let result = call();
    note_progress();
    with_own(|activity| *lock(&activity.call) = outer);
    result
}

/// Does work that calls backends on a thread of its own, and waits for it unless one of them gets stuck.
pub(crate) fn watched<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (watch, (answer, answered)) = (CallMonitor::default(), bounded(1));
    let its = watch.clone();
    prepare_to_wait();
    let thread = sys::spawn("tracetap-call", move || {
        its.adopt();
        let _ = answer.send(work());
    });
    let thread = thread.map_err(|error| Error::from(format!("cannot start a thread: {error}")))?;
    watch.wait(&answered).inspect(|_| drop(thread.join()))
}
