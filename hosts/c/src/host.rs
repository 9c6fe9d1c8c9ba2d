//! What the core asks of the host, answered with what the program has declared.

use crate::boundary::{Result, attempt, sized};
use crate::probes::{REFUSAL, RawShape, read_shapes};
use std::ffi::{c_char, c_void};
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use tracetap_abi::raw::{tt_bytes, tt_value};
use tracetap_host as host;
use tracetap_host::c::string;
use tracetap_host::native::Native;
use tracetap_host::notation::Notation;
use tracetap_host::text::suggestion;
use tracetap_host::{Description, Discovery, Host, PerProcess, Shape, lock, native};

const NOTATION: &str = "[\t]\t(\t)\t)\t{\t}\t, \t: \t\"\tb\ttrue\tfalse\tnull";
const MAX_SHAPES: usize = u64::BITS as usize;

pub static HOST: OnceLock<Embedder> = OnceLock::new();

/// Sets a VM's own tasks apart from threads.
pub const OWN_TASK: u64 = 1 << 62;

/// `tracetap_event`.
#[repr(C)]
pub struct RawEvent {
    size: u32,
    pub argument_count: u32,
    pub arguments: *const tt_value,
    pub task: u64,
    pub level: u32,
    pub context: *mut c_void,
}

/// `tracetap_host`.
#[repr(C)]
struct RawHost {
    size: u32,
    language: *const c_char,
    notation: *const c_char,
    shapes: *const *const RawShape,
    callbacks: Callbacks,
}

#[repr(C)]
pub struct Callbacks {
    arm: Option<unsafe extern "C" fn(u64)>,
    has_ended: Option<unsafe extern "C" fn(u64) -> bool>,
    pub elements:
        Option<unsafe extern "C" fn(*const RawEvent, tt_value, usize, *mut tt_value, usize) -> usize>,
    pub length: Option<unsafe extern "C" fn(*const RawEvent, tt_value, usize) -> usize>,
    pub lookup: Option<unsafe extern "C" fn(*const RawEvent, tt_value, tt_value) -> tt_value>,
    pub text: Option<unsafe extern "C" fn(*const RawEvent, tt_value, *mut u8, usize) -> tt_bytes>,
    pub frame: Option<unsafe extern "C" fn(*const RawEvent, u32, *mut u8, usize) -> usize>,
}

pub struct Embedder {
    /// Of the `tracetap_host` that it was read from.
    address: usize,
    language: &'static str,
    pub notation: &'static str,
    pub words: Notation<'static>,
    shapes: Vec<&'static Shape>,
    backend_folder: Option<PathBuf>,
    pub callbacks: Callbacks,
}

impl Embedder {
    /// # Safety
    /// It must be NULL, or as the header describes.
    unsafe fn read(given: *const RawHost) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (callbacks, shapes, language, notation) = unsafe {
            let raw = sized(given, "tracetap_host")?;
            let or =
                |text, default| if <*const c_char>::is_null(text) { default } else { &*string(text).leak() };
            (
                raw.callbacks,
                read_shapes(raw.shapes)?,
                or(raw.language, Native.language()),
                or(raw.notation, NOTATION),
            )
        };
        if shapes.len() > MAX_SHAPES {
            return Err(format!("a host has at most {MAX_SHAPES} shapes").into());
        }
        let words =
            Notation::parse(notation).ok_or("the host's notation needs 14 words, with tabs between them")?;
        let Callbacks { arm, has_ended, .. } = callbacks;
        // These two are called on our threads, which may outlive a `dlclose` of the VM.
        let called = [arm.map(|arm| arm as *const c_void), has_ended.map(|ended| ended as *const c_void)];
        called.into_iter().flatten().for_each(|function| _ = host::pin(function));
        let library = host::pin(tracetap_start as *const c_void).and_then(|path| path.canonicalize().ok());
        let backend_folder = library.map(|library| library.with_file_name("tracetap/priv"));
        Ok(Self { address: given.addr(), backend_folder, language, notation, words, shapes, callbacks })
    }

    /// Makes sure that the process has a host: this one, or for NULL any.
    ///
    /// # Safety
    /// As for [`Self::read`].
    unsafe fn install(given: *const RawHost) -> Result {
        if HOST.get().is_none() {
            // SAFETY: the caller's promise.
            let _ = HOST.set(unsafe { Self::read(given) }?);
        }
        host::install(HOST.wait());
        if !given.is_null() && HOST.wait().address != given.addr() {
            return Err(
                "the process has a host already; give it to the first tracetap_start, before any attach"
                    .into(),
            );
        }
        Ok(())
    }

    pub fn install_any() -> Result {
        // SAFETY: it may be NULL.
        unsafe { Self::install(std::ptr::null()) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tracetap_start(given: *const RawHost) -> bool {
    // SAFETY: the header's contract.
    attempt(|| unsafe { Embedder::install(given) }.map(|()| native::start())).is_some()
}

fn may_match(description: &Description, shape: &Shape) -> bool {
    description.matches_provider(shape.provider) && description.name.matches(shape.name)
}

impl Host for Embedder {
    fn language(&self) -> &'static str {
        self.language
    }

    fn notation(&self) -> &'static str {
        self.notation
    }

    fn backend_folder(&self) -> Option<PathBuf> {
        self.backend_folder.clone()
    }

    /// Any probe may be declared later. So only what looks like a typing mistake is refused.
    fn discover(&self, description: &Description) -> Result<Discovery> {
        let declared = host::probes().into_iter().map(|probe| probe.shape);
        let shapes: Vec<_> = declared.chain(self.shapes.iter().copied()).collect();
        let is_typo = |given: Option<&str>, field: fn(&&Shape) -> &'static str| {
            given.is_some_and(|given| {
                shapes.iter().all(|shape| field(shape) != given)
                    && !suggestion(given, shapes.iter().map(field)).is_empty()
            })
        };
        let is_mistaken = !shapes.iter().any(|shape| may_match(description, shape))
            && (is_typo(description.name.literal(), |shape| shape.name)
                || is_typo(description.provider.literal(), |shape| shape.provider));
        Ok(if is_mistaken { Discovery::Complete } else { Discovery::MayGrow })
    }

    fn probe_names(&self) -> Vec<&'static str> {
        self.shapes.iter().map(|shape| shape.name).collect()
    }

    fn rearm(&self) {
        // Or else an older view of the tracers could be the last to be given.
        static TURN: PerProcess<Mutex<()>> = PerProcess::new();
        let _turn = lock(&TURN);
        Native.rearm();
        let tracers = host::running_tracers();
        REFUSAL.get().inspect(|refusal| tracers.iter().for_each(|tracer| tracer.warn(refusal)));
        let is_wanted = |shape| {
            tracers
                .iter()
                .flat_map(|tracer| tracer.descriptions())
                .any(|description| may_match(description, shape))
        };
        let wanted = self.shapes.iter().rfold(0, |bits, shape| bits << 1 | u64::from(is_wanted(shape)));
        if let Some(arm) = self.callbacks.arm {
            // SAFETY: the header's contract.
            unsafe { arm(wanted) };
        }
    }

    fn retain_ended(&self, tasks: &mut Vec<u64>) {
        tasks.retain(|task| match self.callbacks.has_ended {
            _ if task & OWN_TASK == 0 => host::thread_has_ended(*task),
            // SAFETY: the header's contract.
            has_ended => has_ended.is_some_and(|has_ended| unsafe { has_ended(task & !OWN_TASK) }),
        });
    }
}
