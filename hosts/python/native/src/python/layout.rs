//! The [layout](tracetap_cpython::layout) of this interpreter's structs. [`is_confirmed`] checks it against the public
//! interface before anything relies on it.

use super::{Gil, Object, Owned, Thread, View, sys};
use std::cell::UnsafeCell;
use std::iter;
pub use tracetap_cpython::layout::*;

struct Chosen(UnsafeCell<Layout>);

// SAFETY: it is written once, as the library is loaded, before anything reads it.
unsafe impl Sync for Chosen {}

static CHOSEN: Chosen = Chosen(UnsafeCell::new(KNOWN[0]));

#[inline(always)]
pub fn layout() -> &'static Layout {
    // SAFETY: see `Chosen`.
    unsafe { &*CHOSEN.0.get() }
}

#[inline(always)]
pub fn is_free_threaded() -> bool {
    layout().is_free_threaded()
}

/// Chooses the layout, before anything else is done. False if this version has none that is known.
pub fn choose() -> bool {
    // SAFETY: it is asked only for a word of the runtime's table.
    let read = |place| Some(unsafe { (&raw mut sys::_PyRuntime).byte_add(place).cast::<usize>().read() });
    let is_usable = |its: &Layout| !its.is_free_threaded() || super::parallel::find_functions().is_some();
    let Some(chosen) = Layout::of(sys::Py_Version, read).filter(is_usable) else { return false };
    if layout().minor != chosen.minor {
        // SAFETY: see `Chosen`.
        unsafe { *CHOSEN.0.get() = chosen };
    }
    true
}

/// Whether the interpreter agrees with the layout, about this thread and about some thread's innermost frame.
pub fn is_confirmed(gil: Gil) -> bool {
    let is_largest =
        |int: Owned| matches!(int.view(), View::BigInt(int) if int.as_unsigned() == Some(u64::MAX));
    let ours = Thread::current(gil);
    // SAFETY: the lock is held, and no pointer is followed until the numbers beside it have agreed.
    unsafe {
        if !Owned::int(gil, u64::MAX).is_ok_and(is_largest)
            || ours.id() != sys::PyThreadState_GetID(ours.raw())
            || ours.recursion_limit() != sys::Py_GetRecursionLimit()
        {
            return false;
        }
        let with_frame = |thread| {
            Some((thread, Owned::steal(gil, sys::PyThreadState_GetFrame(Thread::raw(thread))).ok()?))
        };
        let mut still = iter::once(ours)
            .chain((!is_free_threaded()).then(|| Thread::all(gil)).flatten().into_iter().flatten());
        let Some((thread, object)) = still.find_map(with_frame) else {
            return true;
        };
        let [code, globals] =
            [sys::PyFrame_GetCode, sys::PyFrame_GetGlobals].map(|get| Owned::steal(gil, get(object.raw())));
        let is_same = |ours: Option<Object>, its: Result<Owned, _>| {
            ours.zip(its.ok()).is_some_and(|(ours, its)| ours.is(*its))
        };
        thread.frames().next().is_some_and(|frame| {
            is_same(Some(frame.code().object()), code)
                && is_same(frame.globals(), globals)
                && frame.code().line_at(frame.offset()) == sys::PyFrame_GetLineNumber(object.raw())
        })
    }
}
