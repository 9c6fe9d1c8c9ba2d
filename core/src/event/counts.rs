//! A backend that only counts a probe's events need not be called for each. The lane counts them, and
//! the keeper offers one event for them all, as it does for those that a host counts.

use super::route::Subscription;
use crate::model::probe::Probe;
use crate::model::probe::ProbeId;
use crate::sys::stack::with_ample_stack;
use std::cell::Cell;
use std::cell::UnsafeCell;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::Ordering::Release;

const PLACES: usize = 256;
/// The probes' own skips come in pages of this many, each made when one of its probes first fires.
const PAGE: usize = 64;

type Page = Box<[Cell<u64>; PAGE]>;

/// Only the lane's thread writes them, so a count needs no atomic operation; and it never falls.
pub struct Counts {
    /// Each probe has one place, which follows from its number and is the first comer's for good.
    places: [(AtomicPtr<Probe>, AtomicU64); PLACES],
    /// The events that the tracer has [skipped](super::skips), and how many of those its keeper knows of.
    pub skipped: AtomicU64,
    skipped_before: AtomicU64,
    /// How many more it skips: of the probes that share a count, and of each that has its own. The keeper reads neither.
    shared_skips: Cell<u64>,
    own_skips: UnsafeCell<Vec<Option<Page>>>,
    /// The revision of the tracer under which those were asked for.
    revision: Cell<u64>,
}

/// Adds one to a count that only this thread writes.
#[inline(always)]
pub fn count(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}

impl Counts {
    pub fn new() -> Self {
        let places = [const { (AtomicPtr::new(ptr::null_mut()), AtomicU64::new(0)) }; PLACES];
        Self {
            places,
            skipped: 0.into(),
            skipped_before: 0.into(),
            shared_skips: 0.into(),
            own_skips: Vec::new().into(),
            revision: 0.into(),
        }
    }

    /// The probe's count. `None` if the place is another probe's, so that the backend must be called after all.
    pub fn of(&self, probe: &'static Probe) -> Option<&AtomicU64> {
        let (place, count) = &self.places[probe.id().0 as usize % PLACES];
        if place.load(Relaxed).is_null() {
            // Release: the keeper sees the probe whole.
            place.store(ptr::from_ref(probe).cast_mut(), Release);
        }
        ptr::eq(place.load(Relaxed), probe).then_some(count)
    }

    /// Cancels the skips that were asked for under another revision of the tracer than this, which it returns.
    ///
    /// # Safety
    /// Only the lane's own thread may call it.
    #[inline]
    pub unsafe fn catch_up(&self, revision: &AtomicU64) -> u64 {
        // Acquire: the backends' new options are seen with it.
        let revision = revision.load(Acquire);
        if self.revision.replace(revision) != revision {
            // SAFETY: the caller's promise.
            let pages = unsafe { &*self.own_skips.get() }.iter().flatten();
            pages.flat_map(|page| page.iter()).chain([&self.shared_skips]).for_each(|left| left.set(0));
        }
        revision
    }

    /// How many more of a probe's events are to be skipped. The cell lasts as long as the lane. `None` if there is no
    /// memory for it.
    ///
    /// # Safety
    /// Only the lane's own thread may call it, under a guard.
    #[inline]
    pub unsafe fn skips_left(&self, ProbeId(id): ProbeId, subscription: &Subscription) -> Option<&Cell<u64>> {
        // SAFETY: the caller's promise, and the tracer outlives the guard.
        unsafe { self.catch_up(&(*subscription.tracer).revision) };
        if !subscription.demand.skips_apart {
            return Some(&self.shared_skips);
        }
        let (page, place) = (id as usize / PAGE, id as usize % PAGE);
        // SAFETY: the caller's promise. No reference to the list is kept, and a page is never moved or freed.
        unsafe {
            if (&*self.own_skips.get()).get(page).is_none_or(Option::is_none) {
                with_ample_stack(|| make_page(&mut *self.own_skips.get(), page))?;
            }
            (&*self.own_skips.get()).get(page)?.as_deref().map(|page| &page[place])
        }
    }

    /// For the keeper: how many have been skipped since it last asked.
    pub fn newly_skipped(&self) -> u64 {
        let skipped = self.skipped.load(Relaxed);
        skipped - self.skipped_before.swap(skipped, Relaxed)
    }

    pub fn totals(&self) -> impl Iterator<Item = (&'static Probe, u64)> {
        self.places.iter().filter_map(|(place, count)| {
            // SAFETY: a place holds null or a probe, which is never freed.
            Some((unsafe { place.load(Acquire).as_ref() }?, count.load(Relaxed)))
        })
    }
}

#[cold]
fn make_page(pages: &mut Vec<Option<Page>>, page: usize) {
    if crate::sys::can_allocate() {
        pages.resize_with(pages.len().max(page + 1), || None);
        pages[page] = Some(Box::new([const { Cell::new(0) }; PAGE]));
    }
}
