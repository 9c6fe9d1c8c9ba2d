//! The host of Rust programs: probes declared with [`provider!`](crate::provider). A task is a thread.

use super::lifecycle;
use crate::control::Start;
use crate::event::dispatch;
use crate::event::drops;
use crate::event::source::Source;
use crate::event::source::Values;
use crate::event::thread::Thread;
use crate::model::description::Description;
use crate::model::error::Result;
use crate::model::probe::Location;
use crate::model::probe::Probe;
use crate::model::probe::Shape;
use crate::sys;
use crate::sys::PerProcess;
use crate::sys::signals;
use crate::tracer::host;
use crate::tracer::host::Discovery;
use crate::tracer::host::Host;
use crate::tracer::host::NoHost;
use crate::tracer::registry;
use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::Once;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::ArgumentType;
use tracetap_abi::Value;

/// Whether the program has let the command in.
static IS_OPEN: AtomicBool = AtomicBool::new(false);

/// Declares a provider and its probes, each as a function in a module of the provider's name.
///
/// An argument is an integer, an `f64`, a `bool`, a `&str` or a `&[u8]`. Beside each function `f`
/// there is `f::enabled()`. Call the function through [`fire!`](crate::fire), which computes the
/// arguments only while some tracer wants the probe.
#[macro_export]
macro_rules! provider {
    ($(#[$about:meta])* $visibility:vis mod $provider:ident {
        $($(#[$probe_about:meta])* fn $probe:ident($($argument:ident: $type:ty),* $(,)?);)*
    }) => {
        $(#[$about])*
        $visibility mod $provider {$(
            $(#[$probe_about])*
            #[inline]
            pub fn $probe($($argument: $type),*) {
                $probe::SITE.fire(&[$($crate::__private::Value::from($argument)),*]);
            }

            #[doc = concat!("The state of the probe `", stringify!($probe), "`.")]
            pub mod $probe {
                pub(super) static SITE: $crate::__private::Site = $crate::__private::Site::new(
                    stringify!($provider),
                    stringify!($probe),
                    &[$((concat!(stringify!($argument), "\0"), <$type as $crate::__private::Argument>::TYPE)),*],
                );
                $crate::__private::inventory::submit!($crate::__private::Declared(&SITE));

                /// Whether some tracer wants the probe.
                #[inline(always)]
                pub fn enabled() -> bool {
                    SITE.is_enabled()
                }
            }
        )*}
    };
}

/// Fires a probe: `fire!(shop::order_placed(item, price))`. While it is off this costs one load, and
/// the arguments are not computed.
#[macro_export]
macro_rules! fire {
    ($($path:ident)::+($($argument:expr),* $(,)?)) => {
        if $($path)::+::enabled() {
            $($path)::+($($argument),*)
        }
    };
}

/// A type that a probe's argument may have.
pub trait Argument {
    const TYPE: ArgumentType;
}

macro_rules! arguments {
    ($holds:ident: $($type:ty),*) => {$(
        impl Argument for $type {
            const TYPE: ArgumentType = ArgumentType::$holds;
        }
    )*};
}
arguments!(Integer: i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
arguments!(Text: &str);
arguments!(Any: bool, f64, &[u8]);

/// A declared probe.
pub struct Site {
    /// True at first, so that the first probe to be reached sets them all up.
    flag: AtomicBool,
    probe: OnceLock<&'static Probe>,
    provider: &'static str,
    name: &'static str,
    /// Each name ends in NUL.
    arguments: &'static [(&'static str, ArgumentType)],
}

pub struct Declared(pub &'static Site);
inventory::collect!(Declared);

impl Site {
    pub const fn new(
        provider: &'static str,
        name: &'static str,
        arguments: &'static [(&'static str, ArgumentType)],
    ) -> Self {
        Self { flag: AtomicBool::new(true), probe: OnceLock::new(), provider, name, arguments }
    }

    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        self.flag.load(Relaxed) && (self.probe.get().is_some() || self.is_enabled_at_first())
    }

    #[cold]
    fn is_enabled_at_first(&self) -> bool {
        introduce_sites();
        self.flag.load(Relaxed)
    }

    #[inline(always)]
    pub fn fire(&self, arguments: &[Value]) {
        match self.probe.get() {
            _ if !self.flag.load(Relaxed) => {}
            Some(probe) => fire(probe, arguments),
            None => self.fire_first(arguments),
        }
    }

    #[cold]
    fn fire_first(&self, arguments: &[Value]) {
        introduce_sites();
        self.probe.get().inspect(|_| self.fire(arguments));
    }
}

fn fire(probe: &'static Probe, arguments: &[Value]) {
    match Thread::known() {
        Some(thread) => dispatch::fire(probe, &Plain { task: thread.id().into(), arguments }),
        None => fire_on_a_new_thread(probe, arguments),
    }
}

#[cold]
#[inline(never)]
fn fire_on_a_new_thread(probe: &'static Probe, arguments: &[Value]) {
    if thread().is_some() {
        fire(probe, arguments);
    }
}

/// This thread, as the task of an event that is about to fire. If it has no record, the event is counted as dropped.
#[inline]
pub fn thread() -> Option<u64> {
    let id = Thread::current().map(|thread| thread.id().into());
    if id.is_none() {
        drops::count_without_record();
    }
    id
}

/// Lets `tracetap -p` attach to this program. If `tracetap -c` has started it, waits until the tracers are
/// attached, and exits if they are refused. Call it first in `main`.
///
/// The child of a `fork` is untraced until it calls this, before it starts a thread. In a program that has
/// more privileges than its user, as a set-user-ID one has, it does nothing.
pub fn start() {
    static STARTED: PerProcess<OnceLock<()>> = PerProcess::new();
    lifecycle::install(&Native);
    let is_child = lifecycle::revive();
    if is_child {
        host::current().rearm();
    }
    STARTED.get_or_init(|| {
        if sys::is_privileged() {
            return;
        }
        IS_OPEN.store(true, Relaxed);
        let start = lifecycle::open_to_clients();
        // A child has begun, so it runs whatever is said.
        if start == Start::Abandon && !is_child {
            sys::abandon();
        }
    });
}

fn introduce_sites() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        lifecycle::install(&Native);
        let make = |Declared(site): &Declared| {
            let named = |(name, holds): &(&'static str, _)| {
                (CStr::from_bytes_until_nul(name.as_bytes()).unwrap_or_default(), *holds)
            };
            let shape =
                Shape::new(site.provider, site.name, &site.arguments.iter().map(named).collect::<Vec<_>>());
            let family = Probe::flagged(Location::default(), [(shape.leak(), &site.flag)].into_iter());
            site.flag.store(false, Relaxed);
            site.probe.get_or_init(|| &family[0]);
            family
        };
        registry::introduce(&inventory::iter::<Declared>().map(make).collect::<Vec<_>>());
    });
}

/// An event whose values are all plain.
pub(crate) struct Plain<'a> {
    pub task: u64,
    pub arguments: &'a [Value<'a>],
}

impl Values for Plain<'_> {}

impl Source for Plain<'_> {
    #[inline]
    fn task_id(&self) -> u64 {
        self.task
    }

    #[inline]
    fn task(&self) -> Value<'_> {
        self.task.into()
    }

    #[inline]
    fn argument(&self, index: usize) -> Value<'_> {
        self.arguments.get(index).copied().unwrap_or_default()
    }
}

/// The host of a program that has installed no other.
pub struct Native;

impl Host for Native {
    fn language(&self) -> &'static str {
        NoHost.language()
    }

    fn backend_folder(&self) -> Option<PathBuf> {
        NoHost.backend_folder()
    }

    fn is_installed(&self) -> bool {
        false
    }

    fn discover(&self, _: &Description) -> Result<Discovery> {
        introduce_sites();
        Ok(Discovery::Complete)
    }

    /// A client's results would be lost if a signal ended the program at once.
    fn rearm(&self) {
        if IS_OPEN.load(Relaxed) && !registry::tracers().is_empty() {
            [signals::INTERRUPT, signals::TERMINATE].into_iter().for_each(lifecycle::finish_before);
        }
    }

    fn retain_ended(&self, tasks: &mut Vec<u64>) {
        NoHost.retain_ended(tasks);
    }
}
