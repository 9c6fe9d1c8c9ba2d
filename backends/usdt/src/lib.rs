//! `usdt`: fires each event as the USDT probe `tracetap:event`, for bpftrace, SystemTap and perf.
//!
//! The kernel knows a probe by its file's inode, and a backend runs from a copy in memory that is each
//! process's own. So the user is told that copy's path in `/proc`. With `file=`, the probe that fires is
//! the one in a real file, to which a tool can attach beforehand, for every process at once.

#![allow(unsafe_code, reason = "the boundary with the dynamic loader, and with the probe's instruction")]

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use std::ffi::{CStr, c_void};
use std::path::Path;
use std::{fs, mem, ptr};
use tracetap_abi::threads::isolated;
use tracetap_abi::{OptionInfo, Result, Setup, export_backend};
use tracetap_bridge::{ARGS, Bridge, Field, MAX_FIELDS, Message, Outlet, STACK};

type Words = [isize; 3 + MAX_FIELDS];
type Fill = extern "C-unwind" fn(*mut c_void, &mut Words);
type Fire = extern "C-unwind" fn(Fill, *mut c_void) -> bool;

/// If some tool listens, has the words filled and fires them. It is the probe's one site. Another copy of
/// this library calls it too, so its signature never changes.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C-unwind" fn tracetap_usdt_fire(fill: Fill, context: *mut c_void) -> bool {
    let mut w = Words::default();
    #[rustfmt::skip]
    return probe::probe_lazy!(
        tracetap, event, { fill(context, &mut w); w[0] }, w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8]
    );
}

fn words(message: &Message) -> Words {
    let address = |text: &str| text.as_ptr().expose_provenance() as isize;
    let head = [message.probe, message.task, message.stack].map(address);
    std::array::from_fn(|place| match place.checked_sub(head.len()).map(|field| message.fields[field]) {
        None => head[place],
        Some(Some((_, Field::Integer(number)))) => number as isize,
        Some(Some((_, Field::Text(text)))) => address(text),
        Some(None) => 0,
    })
}

/// The name by which this library was loaded.
fn own_path() -> Result<String> {
    // SAFETY: `dladdr` fills the zeroed record, and its name is that of a loaded object.
    unsafe {
        let mut library: libc::Dl_info = mem::zeroed();
        match libc::dladdr(own_path as *const c_void, &mut library) {
            0 => Err("cannot find its own library".into()),
            _ => Ok(CStr::from_ptr(library.dli_fname).to_string_lossy().into()),
        }
    }
}

/// The probe in a file. Only this very library is taken, so nothing damaged or unknown is loaded.
fn load(path: &Path) -> Result<Fire> {
    let (own, found) = (own_path()?, fs::metadata(path)?);
    let is_same = || Ok(found.len() == fs::metadata(&own)?.len() && fs::read(path)? == fs::read(&own)?);
    if !found.is_file() || !isolated(is_same)? {
        return Err("it is not this tracetap's libtracetap_usdt.so; copy that there".into());
    }
    // SAFETY: it is this library, and it is never unloaded.
    unsafe {
        let library = mem::ManuallyDrop::new(Library::open(Some(path), RTLD_NOW | RTLD_LOCAL)?);
        Ok(*library.get(b"tracetap_usdt_fire")?)
    }
}

struct Usdt {
    fire: Fire,
    /// Where the probe is, unless the user has said.
    path: Option<String>,
}

impl Outlet for Usdt {
    const NAME: &CStr = c"usdt";
    const ABOUT: &CStr = c"fires the USDT probe tracetap:event, for bpftrace, SystemTap and perf";
    const OPTIONS: &[OptionInfo] = &[
        ARGS,
        STACK,
        OptionInfo::new(
            c"file",
            c"fire the probe of this copy of libtracetap_usdt.so, on the target's machine",
        ),
    ];
    const UNHEARD: &str = "usdt: events are dropped while no tool is attached to tracetap:event";
    type Thread = ();

    fn open(setup: &Setup) -> Result<Self> {
        let Some(file) = setup.option("file") else {
            return Ok(Self { fire: tracetap_usdt_fire, path: Some(own_path()?) });
        };
        let fire = load(&setup.directory().join(file)).map_err(|why| format!("file={file}: {why}"))?;
        Ok(Self { fire, path: None })
    }

    fn directions(&self) -> Option<String> {
        self.path.as_ref().map(|path| format!("usdt: the probe is usdt:{path}:tracetap:event"))
    }

    fn send<'a>(&self, (): &mut (), make: impl FnOnce() -> Message<'a>) -> bool {
        type Maker<'m> = &'m mut dyn FnMut(&mut Words);
        extern "C-unwind" fn fill(context: *mut c_void, words: &mut Words) {
            // SAFETY: it is the maker below, which outlives the call.
            unsafe { (*context.cast::<Maker>())(words) }
        }
        let mut make = Some(make);
        let mut maker: Maker = &mut |out| *out = make.take().map(|make| words(&make())).unwrap_or_default();
        (self.fire)(fill, ptr::from_mut(&mut maker).cast())
    }
}

export_backend!(Bridge<Usdt>);
