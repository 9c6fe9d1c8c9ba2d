//! The caller and the stack of a call. On the direct route they are read where they lie. On the public route the
//! function's match spec takes them.

use crate::enif::{Term, atoms};
use crate::functions::frame::FrameText;
use crate::jit::places::Modules;
use crate::jit::{self, module, process};
use crate::tables::chains::Chains;
use crate::vm::Mfa;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use tracetap_host::{Frame, scatter, with_ample_stack};

/// How much of a stack is read. Plain recursion may be millions of words deep, and is shown as one frame.
const MAX_WORDS: usize = 16 << 10;
const RECENT_BITS: u32 = 10;
/// A thread that knows more return addresses than this forgets them.
const MAX_KNOWN: usize = 1 << 16;

/// The VM's `backtrace_depth`, at which a match spec's stack is cut; 0 where a match spec can take none.
pub static SPEC_DEPTH: AtomicU32 = AtomicU32::new(0);
/// How often code may have been freed, after which an address may be another function's.
static PURGES: AtomicU64 = AtomicU64::new(0);
static CALL_SITES: Chains<CallSite> = Chains::new();

thread_local!(static KNOWN: RefCell<Option<Box<Known>>> = const { RefCell::new(None) });

/// Code is about to be freed, or may have been.
pub fn forget_addresses() {
    PURGES.fetch_add(1, Release);
}

/// A place that a call will return to.
pub struct CallSite {
    pub mfa: Mfa,
    line: Option<u32>,
    pub text: FrameText,
}

impl CallSite {
    /// `make` gives the module, the name and the file, if it is new.
    fn find(mfa: Mfa, line: Option<u32>, make: impl FnOnce() -> [Option<String>; 3]) -> &'static Self {
        let make = || {
            let [module, name, file] = make();
            let [module, name] = [module, name].map(Option::unwrap_or_default);
            Self { mfa, line, text: FrameText::new(&module, &name, mfa.arity, file.zip(line)) }
        };
        let hash = mfa.hash() ^ u64::from(line.unwrap_or(0)) << 12;
        CALL_SITES.find_or_add(hash, |site| (site.mfa, site.line) == (mfa, line), make)
    }

    /// Of `{M, F, Arity, Location}`, where the place is `{File, Line}`, a stack trace's list of them, or unknown.
    #[inline]
    pub fn of(frame: Term) -> Option<&'static Self> {
        let [module, name, arity, place] = frame.as_tuple()?;
        let listed =
            |key| place.list().filter_map(Term::as_tuple).find(|[its, _]| its.is(key)).map(|[_, part]| part);
        let place = place.as_tuple().or_else(|| Some([listed(atoms::file())?, listed(atoms::line())?]));
        let line = place.and_then(|[_, line]| line.as_u64()?.try_into().ok());
        let texts = || [module.to_text(), name.to_text(), place.and_then(|[file, _]| file.to_text())];
        Some(Self::find(Mfa::of(module, name, arity.as_u64()? as u32), line, texts))
    }
}

/// What one thread knows of return addresses. `None` is a word that is in no function of the program's.
struct Known {
    purges: u64,
    recent: Vec<(usize, Option<&'static CallSite>)>,
    all: HashMap<usize, Option<&'static CallSite>>,
    modules: Modules,
}

impl Known {
    #[cold]
    fn new(purges: u64) -> Box<Self> {
        let recent = vec![(0, None); 1 << RECENT_BITS];
        Box::new(Self { purges, recent, all: HashMap::new(), modules: Modules::default() })
    }

    #[inline]
    fn site(address: usize) -> Option<&'static CallSite> {
        let (purges, place) =
            (PURGES.load(Acquire), (scatter(address as u64) >> (64 - RECENT_BITS)) as usize);
        KNOWN.with_borrow_mut(|known| {
            known.take_if(|known| known.purges != purges || known.all.len() > MAX_KNOWN);
            let known = known.get_or_insert_with(|| Self::new(purges));
            if known.recent[place].0 != address {
                known.recent[place] = (address, known.look_up(address));
            }
            known.recent[place].1
        })
    }

    #[inline(never)]
    fn look_up(&mut self, address: usize) -> Option<&'static CallSite> {
        let locate = || {
            let (name, line) = self.modules.locate(address as u64)?;
            let [module, function] =
                [name.module, name.function].map(|atom| crate::enif::Immediate::of_task(atom.into()));
            let texts = || {
                [
                    jit::atom_text(name.module),
                    jit::atom_text(name.function),
                    line.and_then(|(file, _)| module::string(file)),
                ]
            };
            let site = CallSite::find(
                Mfa { module, name: function, arity: name.arity.into() },
                line.map(|(_, line)| line),
                texts,
            );
            (site.text.lend().module != jit::STUBS).then_some(site)
        };
        *self.all.entry(address).or_insert_with(|| with_ample_stack(locate).flatten())
    }
}

/// Visits the places that a running process will return to, as its stack traces have them: one that repeats at once
/// counts once. Breaks if `visit` does, or if the stack is too deep to be read whole.
#[inline]
pub fn walk(stack: &[usize], mut visit: impl FnMut(&'static CallSite) -> ControlFlow<()>) -> ControlFlow<()> {
    let (frame_pointers, mut last) = (stack.as_ptr_range(), 0);
    for &word in stack.iter().take(MAX_WORDS) {
        // No term has its low two bits clear.
        let is_address = word & 3 == 0 && word != 0 && word != last && word != process::frame_name();
        if is_address
            && !(frame_pointers.start.addr()..=frame_pointers.end.addr()).contains(&word)
            && let Some(site) = Known::site(word)
        {
            last = word;
            visit(site)?;
        }
    }
    if stack.len() > MAX_WORDS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

#[inline]
pub fn caller(stack: &[usize]) -> Option<&'static CallSite> {
    let mut caller = None;
    let _ = walk(stack, |site| {
        caller = Some(site);
        ControlFlow::Break(())
    });
    caller
}

/// The same as [`walk`], for the stack trace that a match spec has taken.
pub fn walk_trace(trace: Option<Term>, visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
    trace
        .into_iter()
        .flat_map(Term::list)
        .filter_map(CallSite::of)
        .try_for_each(|site| visit(&site.text.lend()))?;
    let is_cut = trace.and_then(Term::list_length).is_none_or(|length| length >= SPEC_DEPTH.load(Relaxed));
    if is_cut { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
