//! Tracers that the program attaches to itself.

use crate::boundary::{Result, attempt, is_longer, sized};
use crate::host::Embedder;
use crate::rows;
use crate::rows::RawRow;
use std::ffi::{CString, c_char, c_void};
use std::ptr;
use std::time::Duration;
use tracetap_host::c::{c_string, ended, string};
use tracetap_host::control::RELEASE;
use tracetap_host::{Options, Summary, Tracer};

/// `tracetap_options`.
#[repr(C)]
struct RawOptions {
    size: u32,
    duration: u64,
    max_events: u64,
    max_overhead: f64,
    settings: *const *const c_char,
}

/// `tracetap_summary`, and then the texts that it leads to.
#[repr(C)]
struct RawSummary {
    size: u32,
    offered: u64,
    dropped: u64,
    errors: u64,
    stopped: *const c_char,
    warnings: *const c_char,
    texts: (Option<CString>, CString),
}

impl From<Summary> for RawSummary {
    fn from(summary: Summary) -> Self {
        let warnings: String = summary.warnings().into_iter().map(|line| line + "\n").collect();
        let texts = (summary.stopped.map(|why| c_string(why.name())), c_string(&warnings));
        Self {
            size: std::mem::offset_of!(Self, texts) as u32,
            offered: summary.offered,
            dropped: summary.dropped,
            errors: summary.errors,
            stopped: texts.0.as_ref().map_or(ptr::null(), |why| why.as_ptr()),
            warnings: texts.1.as_ptr(),
            texts,
        }
    }
}

/// `tracetap_tracer`.
struct Attached {
    tracer: Tracer,
    summary: RawSummary,
}

/// # Safety
/// It must be NULL, or as the header describes.
unsafe fn read_options(given: *const RawOptions) -> Result<Options> {
    // SAFETY: the caller's promise.
    let (given, settings) = unsafe {
        if is_longer(given) {
            return Err(format!("libtracetap {RELEASE} does not have all the options that are set").into());
        }
        let given = sized(given, "tracetap_options")?;
        let settings = ended(given.settings).map(|setting| string(setting));
        (given, settings)
    };
    let split = |setting: String| {
        let (name, value) = setting.split_once('=').unwrap_or((&setting, ""));
        (name.into(), value.into())
    };
    if !(0.0..).contains(&given.max_overhead) {
        return Err("max_overhead must be a percentage, or 100 for no limit".into());
    }
    let mut options = Options::default();
    options.duration = (given.duration > 0).then(|| Duration::from_nanos(given.duration));
    options.max_events = (given.max_events > 0).then_some(given.max_events);
    if given.max_overhead > 0.0 {
        options.max_overhead = Some(given.max_overhead).filter(|percent| *percent < 100.0);
    }
    options.settings = settings.map(split).collect();
    Ok(options)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tracetap_attach(
    pipeline: *const c_char,
    options: *const RawOptions,
) -> Option<Box<Attached>> {
    attempt(|| {
        // SAFETY: the header's contract.
        let (pipeline, options) = unsafe { (string(pipeline), read_options(options)?) };
        Embedder::install_any()?;
        let tracer = tracetap_host::attach_with(&pipeline, &options)?;
        Ok(Box::new(Attached { summary: tracer.summary().into(), tracer }))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tracetap_read(
    attached: &mut Attached,
    reset: bool,
    visit: Option<unsafe extern "C" fn(*mut c_void, &RawRow)>,
    context: *mut c_void,
) -> *const RawSummary {
    attempt(|| {
        let rows = if reset { attached.tracer.read_and_reset() } else { attached.tracer.read() };
        attached.summary = attached.tracer.summary().into();
        if let Some(visit) = visit {
            // SAFETY: the header's contract.
            rows.iter().for_each(|row| rows::lend(row, |row| unsafe { visit(context, row) }));
        }
        Ok(())
    });
    &attached.summary
}

#[unsafe(no_mangle)]
extern "C" fn tracetap_detach(attached: &mut Attached) {
    attempt(|| Ok(attached.tracer.detach()));
}

#[unsafe(no_mangle)]
extern "C" fn tracetap_free(attached: Option<Box<Attached>>) {
    attempt(|| {
        drop(attached);
        Ok(())
    });
}
