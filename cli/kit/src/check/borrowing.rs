//! Takes back all that a callback was lent as soon as it returns, so that any later use shows.
//!
//! Texts, the setup's too, are lent from pages that are then made unreadable. A handle is marked with
//! its event. The event itself is on the stack, which is then wiped.

#![allow(unsafe_code, reason = "it lends raw memory to a backend, and stands between it and the core")]

use super::trials::Subject;
use super::trials::attach;
use super::trials::detach;
use super::trials::giving;
use super::trials::stage;
use super::trials::wanted;
use crate::made_up::Pass;
use crate::made_up::ValueObserver;
use crate::made_up::events;
use anyhow::Result;
use anyhow::ensure;
use std::cell::Cell;
use std::cell::RefCell;
use std::ffi::CStr;
use std::ffi::c_char;
use std::ffi::c_void;
use std::hint::black_box;
use std::ptr;
use std::slice;
use std::sync::OnceLock;
use tracetap_abi::raw::TT_OK;
use tracetap_abi::raw::tt_backend;
use tracetap_abi::raw::tt_setting;
use tracetap_abi::raw::tt_setup;
use tracetap_abi::raw::tt_status;
use tracetap_core::backend::loader::Backend;

pub const KEPT: &str =
    "it kept an event, a text or an option that it was only lent: once that was taken back, ";
/// Each text takes a mapping, and a process may have only so many.
const MAX_EVENTS: usize = 2000;
/// More of the stack than a callback has any business using.
const DEEP: usize = 128 << 10;

static BACKEND: OnceLock<&Backend> = OnceLock::new();

/// What one callback is lent.
#[derive(Default)]
struct CallbackValues {
    mark: u16,
    pages: RefCell<Vec<(*mut c_void, usize)>>,
    saw_stale: Cell<bool>,
}

impl ValueObserver for CallbackValues {
    fn mark(&self) -> u16 {
        self.mark
    }

    fn place<'a>(&'a self, text: &'a [u8]) -> &'a [u8] {
        let (size, flags) = (text.len().max(1), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the mapping is new and long enough, and is readable for as long as the loan lives.
        unsafe {
            let start = libc::mmap(ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            if start == libc::MAP_FAILED {
                return text;
            }
            self.pages.borrow_mut().push((start, size));
            ptr::copy_nonoverlapping(text.as_ptr(), start.cast(), text.len());
            slice::from_raw_parts(start.cast(), text.len())
        }
    }

    fn saw_stale(&self) {
        self.saw_stale.set(true);
    }
}

/// The pages stay mapped, so that nothing else comes to be at their address.
impl Drop for CallbackValues {
    fn drop(&mut self) {
        for (start, size) in self.pages.take() {
            // SAFETY: the mapping is the loan's own, and nothing borrows it now.
            unsafe { libc::mprotect(start, size, libc::PROT_NONE) };
        }
    }
}

/// Calls the backend's own `create`, with the setup's strings on loan.
unsafe extern "C" fn create(setup: *mut tt_setup, instance: *mut *mut c_void) -> tt_status {
    let Some(create) = BACKEND.get().and_then(|backend| backend.table.create) else { return TT_OK };
    let loan = CallbackValues::default();
    // SAFETY: the core lends the setup and its strings, and does not read those members again.
    unsafe {
        let lend = |text: *const c_char| loan.place(CStr::from_ptr(text).to_bytes_with_nul()).as_ptr().cast();
        let lent = &mut *setup;
        let settings = slice::from_raw_parts(lent.settings, lent.setting_count as usize).iter();
        let settings: Vec<_> =
            settings.map(|given| tt_setting { name: lend(given.name), value: lend(given.value) }).collect();
        lent.settings = settings.as_ptr();
        for text in [
            &mut lent.pipeline,
            &mut lent.language,
            &mut lent.node,
            &mut lent.directory,
            &mut lent.notation,
            &mut lent.program,
        ] {
            *text = lend(*text);
        }
        create(setup, instance)
    }
}

/// Zeroes this much of the stack, and does the work beyond it.
#[inline(never)]
fn beyond<const SIZE: usize>(work: impl FnOnce()) {
    let zeroes = [0u8; SIZE];
    black_box(&zeroes);
    work();
    black_box(&zeroes);
}

pub fn run(subject: &Subject) -> Result<String> {
    let table = tt_backend { create: Some(create), ..BACKEND.get_or_init(|| subject.backend).table };
    let mut options = subject.options.clone();
    // SAFETY: it is a loaded backend's table, with a `create` that calls that backend's.
    unsafe { Backend::build_in(&subject.word, &table, &mut options) }?;
    let events = events::prepare(&subject.lines)?;
    let mut attachment = attach(&stage(&subject.word, subject.given), &options)?;
    // Twice, so that what is kept from the last event meets the first.
    let twice = wanted(&events).take(MAX_EVENTS / 2).chain(wanted(&events).take(MAX_EVENTS / 2));
    let pass = Pass::new(0, Some(attachment.attached.start_time));
    for (mark, event) in (1..).zip(twice) {
        giving(event);
        let loan = CallbackValues { mark, pages: RefCell::default(), saw_stale: Cell::default() };
        // No event is where the one before it was.
        let fire = || pass.fire(event, &loan);
        if mark % 2 == 1 {
            beyond::<DEEP>(fire)
        } else {
            beyond::<1024>(fire)
        }
        beyond::<{ 2 * DEEP }>(|| ());
        ensure!(
            !loan.saw_stale.get(),
            "it kept a value from an earlier event, and used it in {}",
            event.text
        );
    }
    drop(pass);
    detach(&mut attachment)?;
    Ok("none is used after its callback".into())
}
