//! The nanoseconds that the VM and the host spend on an event outside the core, for `--max-overhead`.

use crate::vm::erlang;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host::Error;

/// On the direct route, as `make bench` finds them: a call that is only counted, one that fires, and the keeping of
/// one until it ends.
pub const COUNTED: u32 = 20;
pub const FIRED: u32 = 40;
pub const ENDED: u32 = 100;

/// For a call on the public route that the library declines; 0 until it has been measured.
static DECLINED: AtomicU32 = AtomicU32::new(0);

/// Measures this VM, unless that has been done. It must have been before the direct route is turned on.
pub fn measure() -> Result<(), Error> {
    if DECLINED.load(Relaxed) == 0 {
        let _ = DECLINED.compare_exchange(0, erlang::measure_event_cost()?.max(1), Relaxed, Relaxed);
    }
    Ok(())
}

/// For an event that goes on to `trace/5`.
#[inline]
pub fn public() -> u32 {
    DECLINED.load(Relaxed) * 8 / 5
}

/// For the end of a collection. At both that and its start, the VM also makes a list of the heap's sizes.
pub fn collection() -> u32 {
    public() * 7 / 2
}
