//! The program's functions. Each code object that is met carries a [`Record`], which goes when it does.
//! A [`Function`] is never forgotten, so one that is loaded again keeps its probes; and it has none
//! until some tracer could want them.

#![allow(unsafe_code, reason = "records are stored on CPython's code objects")]

use crate::plan;
use crate::plan::Probed;
use crate::probes::{C_SHAPES, CALL_SHAPES, SUSPEND, names_calls};
use crate::python::layout::is_free_threaded;
use crate::python::sys::Raw;
use crate::python::{Code, Frame, Gil, Guarded, Object, Owned, Quiet, sys};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{c_int, c_void};
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use tracetap_cpython::lines::Index;
use tracetap_cpython::{UNKNOWN, is_generated, module_named};
use tracetap_host as host;
use tracetap_host::{Description, Location, scatter};

/// A program that makes code without end would otherwise make names without end.
const MAX_NAME_BYTES: usize = 16 << 20;
const MAX_FUNCTIONS: usize = 200_000;
/// The most modules that one code object is told apart in.
const MAX_MODULES: usize = 256;
/// A longer table of lines gets an index.
const SHORT_LINE_TABLE: usize = 4096;

/// What a function is, as far as its probes differ.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    Plain,
    Async,
    InC,
}

/// The name, the qualified name and the sort of some code, as this function has it.
pub fn names_of(code: Code, function: Option<Object>) -> ([String; 2], Sort) {
    let [file, name, qualname] = code.names().map(|text| text.map_or(UNKNOWN.into(), |text| text.to_name()));
    let own = function.and_then(Object::function_name).map(|own| own.to_name());
    let qualname = own.filter(|own| is_generated(&file, &name, own)).unwrap_or(qualname);
    ([name, qualname], if code.can_await() { Sort::Async } else { Sort::Plain })
}

/// A function as callers and stacks show it.
#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub module: &'a str,
    /// It is qualified.
    pub function: &'a str,
}

impl Name<'_> {
    /// tracetap's own functions have no probes, and are in no stack.
    pub fn is_own(self) -> bool {
        tracetap_cpython::is_own(self.module)
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        tracetap_host::text::write_escaped(f, self.module.as_bytes())?;
        f.write_str(":")?;
        tracetap_host::text::write_escaped(f, self.function.as_bytes())
    }
}

pub struct Function {
    pub name: Name<'static>,
    /// Without its class.
    pub short_name: &'static str,
    /// It is used only under the host's lock.
    sort: Cell<Sort>,
    pub probed: OnceLock<&'static Probed>,
}

/// What the host knows of one code object, as one module runs it.
pub struct Record {
    pub probed: OnceLock<&'static Probed>,
    /// The [`ARMING`] at which it was found that no tracer could want it.
    passed_over: AtomicU64,
    /// For [`hear_exceptions`](crate::hooks::tool::hear_exceptions).
    pub hears_exceptions: AtomicU64,
    /// How many of its events no tracer has wanted, up to where that matters.
    pub unwanted: AtomicU32,
    pub function: &'static Function,
    pub file: &'static str,
    /// Some offsets, each above its line.
    lines: [AtomicU64; 4],
    index: OnceLock<Index>,
    /// Its code, while that is in [`Table::disabled`]. A free-threaded build does not use it.
    disabled: Cell<Option<Raw>>,
    /// The globals of its module, if the code is from that module's file. Other code is often run under several names.
    home: Option<Raw>,
    /// The same code in another module.
    next: OnceLock<Box<Record>>,
}

type SetExtra = unsafe extern "C" fn(Raw, isize, *mut c_void) -> c_int;

/// Ours among the places that code objects have for tools.
static INDEX: AtomicUsize = AtomicUsize::new(usize::MAX);
/// How many times the descriptions have been set. It changes only under the host's lock.
static ARMING: AtomicU64 = AtomicU64::new(1);
/// Some event has been disabled since that was last undone.
static HAS_DISABLED: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_STORING: Cell<bool> = const { Cell::new(false) });

struct Table {
    set_extra: Cell<Option<SetExtra>>,
    /// The tracers'.
    descriptions: RefCell<Vec<Description>>,
    functions: RefCell<BTreeMap<[&'static str; 3], &'static Function>>,
    names: RefCell<BTreeSet<&'static str>>,
    name_bytes: Cell<usize>,
    /// The code objects in which we have disabled events of `sys.monitoring`. Each leaves as it is freed.
    disabled: RefCell<BTreeSet<Raw>>,
}

static TABLE: Guarded<Table> = Guarded::new(Table {
    set_extra: Cell::new(None),
    descriptions: RefCell::new(Vec::new()),
    functions: RefCell::new(BTreeMap::new()),
    names: RefCell::new(BTreeSet::new()),
    name_bytes: Cell::new(0),
    disabled: RefCell::new(BTreeSet::new()),
});

/// Claims a place on code objects. False if there is none left.
pub fn install(gil: Gil) -> bool {
    extern "C" fn free(record: *mut c_void) {
        // Two threads may each store one. The first may be in use by then, so it is left.
        if !record.is_null() && !IS_STORING.get() {
            // SAFETY: it was boxed by `Record::make`, and its code object is going, under the lock.
            let (record, gil) = unsafe { (Box::from_raw(record.cast::<Record>()), Gil::assume()) };
            record
                .disabled
                .get()
                .map(|code| TABLE.with(gil, |table| table.disabled.borrow_mut().remove(&code)));
        }
    }
    type Request = unsafe extern "C" fn(extern "C" fn(*mut c_void)) -> isize;
    // SAFETY: those are their types, and the lock is held.
    let index = unsafe {
        let set_extra = sys::find(&[c"PyUnstable_Code_SetExtra", c"_PyCode_SetExtra"]);
        TABLE.with(gil, |table| table.set_extra.set(set_extra));
        sys::find::<Request>(&[c"PyUnstable_Eval_RequestCodeExtraIndex", c"_PyEval_RequestCodeExtraIndex"])
            .map_or(-1, |request| request(free))
    };
    INDEX.store(index as usize, Relaxed);
    index >= 0
}

/// Sets the descriptions by which it is decided whether a function that is met gets probes.
pub fn set_descriptions(gil: Gil, mut descriptions: Vec<Description>) {
    descriptions.retain(names_calls);
    TABLE.with(gil, |table| {
        table.descriptions.replace(descriptions);
        ARMING.fetch_add(1, Relaxed);
    });
}

/// It changes whenever the tracers do.
#[inline(always)]
pub fn arming() -> u64 {
    ARMING.load(Relaxed)
}

/// An event may be about to be disabled in some code.
pub fn note_disabled(code: Code, record: Option<&Record>) {
    if !HAS_DISABLED.load(Relaxed) {
        HAS_DISABLED.store(true, Relaxed);
    }
    let raw = code.object().raw();
    if !is_free_threaded() && record.is_some_and(|record| record.disabled.replace(Some(raw)).is_none()) {
        TABLE.with(code.object().gil(), |table| table.disabled.borrow_mut().insert(raw));
    }
}

/// The code objects in which events have been disabled since this was last asked; `None` if none has been. A
/// free-threaded build lists none, since another thread may be freeing them.
pub fn take_disabled(gil: Gil) -> Option<Vec<Owned>> {
    let codes = TABLE.with(gil, |table| table.disabled.take());
    // SAFETY: they are there only while they live.
    let codes = codes.into_iter().filter_map(|code| unsafe { Object::borrow(gil, code) });
    let forget =
        |code: &Object| _ = Code::of(*code).and_then(Record::find).map(|record| record.disabled.take());
    HAS_DISABLED.swap(false, Relaxed).then(|| codes.inspect(forget).map(Object::own).collect())
}

impl Table {
    fn intern(&self, name: &str) -> &'static str {
        let mut names = self.names.borrow_mut();
        if let Some(known) = names.get(name) {
            return known;
        }
        if self.name_bytes.get() + name.len() > MAX_NAME_BYTES {
            return no_room();
        }
        self.name_bytes.update(|bytes| bytes + name.len() + 2 * size_of::<&str>());
        let name = &*String::from(name).leak();
        names.insert(name);
        name
    }
}

/// Keeps a name for ever.
pub fn intern(gil: Gil, name: &str) -> &'static str {
    TABLE.with(gil, |table| table.intern(name))
}

#[cold]
fn no_room() -> &'static str {
    let warning = format!("the program has too many functions to name them all; the rest are '{UNKNOWN}'");
    host::warn_all(&warning);
    UNKNOWN
}

impl Function {
    /// The one of this module, name and qualified name.
    pub fn named(gil: Gil, names: [&str; 3], sort: Sort) -> &'static Self {
        TABLE.with(gil, |table| Self::find_or_add(table, names, sort))
    }

    fn find_or_add(table: &Table, names: [&str; 3], sort: Sort) -> &'static Self {
        let mut functions = table.functions.borrow_mut();
        let mut key = names.map(|name| table.intern(name));
        if functions.len() >= MAX_FUNCTIONS && !functions.contains_key(&key) {
            key = [no_room(); 3];
        }
        let [module, function, qualname] = key;
        let make = || Self {
            name: Name { module, function: qualname },
            short_name: function,
            sort: sort.into(),
            probed: OnceLock::new(),
        };
        let function = *functions.entry(key).or_insert_with(|| Box::leak(Box::new(make())));
        function.sort.update(|known| known.max(sort));
        function
    }

    pub fn place(&self) -> Location<'static> {
        let Self { name: Name { module, function }, short_name, .. } = *self;
        Location {
            module,
            function,
            function_alias: (short_name != function).then_some(short_name),
            module_prefix: 0,
        }
    }

    pub fn is_named_by(&self, description: &Description) -> bool {
        description.module.matches(self.name.module) && self.has_name_of(description)
    }

    fn has_name_of(&self, description: &Description) -> bool {
        [self.name.function, self.short_name].iter().any(|name| description.function.matches(name))
    }
}

/// Gives probes to those of the functions that have none, and offers them to the tracers.
pub fn introduce<'f>(gil: Gil, functions: impl IntoIterator<Item = &'f Function>) {
    let complete = |function: &Function| {
        let shapes = match function.sort.get() {
            Sort::Plain => &CALL_SHAPES[..SUSPEND],
            Sort::Async => &CALL_SHAPES[..],
            Sort::InC => &C_SHAPES[..],
        };
        let probed = *function.probed.get_or_init(|| Probed::new(gil));
        probed.complete(function.place(), shapes).into_iter().map(move |family| (probed, family))
    };
    let functions = functions.into_iter().filter(|function| !function.name.is_own());
    gil.exclusively(|| plan::introduce(gil, &functions.flat_map(complete).collect::<Vec<_>>()));
}

impl Record {
    #[inline(always)]
    pub fn find<'g>(code: Code<'g>) -> Option<&'g Self> {
        // SAFETY: only records are stored there, and one lives as long as its code.
        unsafe { code.extra(INDEX.load(Relaxed)).cast::<Self>().as_ref() }
    }

    /// That of the frame's code. `None` only for want of memory.
    #[inline]
    pub fn of<'g>(frame: Frame<'g>) -> Option<&'g Self> {
        match Self::find(frame.code()) {
            Some(first) if first.is_at_home(frame) => Some(first),
            Some(first) => Some(first.in_module_of(frame)),
            None => Self::make_first(frame),
        }
    }

    #[inline(always)]
    pub fn is_at_home(&self, frame: Frame) -> bool {
        self.home.is_some_and(|home| frame.globals().is_some_and(|globals| globals.raw() == home))
    }

    #[cold]
    fn in_module_of(&self, frame: Frame) -> &Self {
        let name = frame.globals().and_then(|globals| globals.get(b"__name__")?.as_text());
        let is_its = |record: &&Self| match record.function.name.module {
            UNKNOWN => name.is_none(),
            module => name.is_some_and(|name| {
                name.chars().eq(module.chars()) || module == "__main__" && name.is(b"__mp_main__")
            }),
        };
        let all = || std::iter::successors(Some(self), |record| record.next.get().map(|next| &**next));
        all().find(is_its).unwrap_or_else(|| match all().enumerate().last() {
            Some((place, last)) if place < MAX_MODULES => {
                // Another thread may have added one for another module meanwhile.
                match last.next.set(Self::make(frame, place + 1 < MAX_MODULES)) {
                    Ok(()) => last.next.wait(),
                    Err(_) => self.in_module_of(frame),
                }
            }
            last => last.map_or(self, |(_, last)| last),
        })
    }

    /// Whether its code's events must go on, because some tracer may want them in another module.
    pub fn may_be_wanted_elsewhere(&self, gil: Gil) -> bool {
        let is_shared = self.home.is_none() || self.next.get().is_some();
        let has_name = |description: &Description| self.function.has_name_of(description);
        is_shared && TABLE.with(gil, |table| table.descriptions.borrow().iter().any(has_name))
    }

    #[cold]
    fn make(frame: Frame, names_module: bool) -> Box<Self> {
        let (code, gil) = (frame.code(), frame.code().object().gil());
        let _quiet = Quiet::begin(gil);
        let global = |name: &[u8]| frame.globals()?.get(name)?.as_text();
        let (module, [file, ..]) = (global(b"__name__").filter(|_| names_module), code.names());
        let is_home = file.is_some_and(|file| {
            global(b"__file__").is_some_and(|its| its.chars().eq(file.chars()))
                || file.chars().take(8).eq("<frozen ".chars())
        });
        let [module, file] = [module, file].map(|text| text.map_or(UNKNOWN.into(), |text| text.to_name()));
        let ([name, qualname], sort) = names_of(code, frame.function());
        Box::new(Self {
            probed: OnceLock::new(),
            passed_over: 0.into(),
            hears_exceptions: 0.into(),
            unwanted: 0.into(),
            function: Function::named(gil, [&module_named(module), &name, &qualname], sort),
            file: intern(gil, &file),
            lines: [const { AtomicU64::new(1 << 63) }; 4],
            index: OnceLock::new(),
            disabled: Cell::new(None),
            home: frame.globals().filter(|_| is_home).map(Object::raw),
            next: OnceLock::new(),
        })
    }

    #[cold]
    fn make_first<'g>(frame: Frame<'g>) -> Option<&'g Self> {
        let (code, gil, record) = (frame.code(), frame.code().object().gil(), Self::make(frame, true));
        let _quiet = Quiet::begin(gil);
        TABLE.with(gil, |table| {
            let set_extra = table.set_extra.get().filter(|_| Self::find(code).is_none())?;
            IS_STORING.set(true);
            // SAFETY: the index is ours, and the code object takes the record.
            unsafe {
                set_extra(code.object().raw(), INDEX.load(Relaxed) as isize, Box::into_raw(record).cast())
            };
            IS_STORING.set(false);
            Some(())
        });
        Self::find(code).map(|first| if first.is_at_home(frame) { first } else { first.in_module_of(frame) })
    }

    /// Whether it is known that no tracer could want its function, which has no probes.
    #[inline(always)]
    pub fn is_passed_over(&self) -> bool {
        // Acquire: it may just have been given probes.
        self.passed_over.load(Acquire) == arming() && self.probed.get().is_none()
    }

    /// Gives it its function's probes, if that has any or some tracer could want them.
    #[cold]
    pub fn consider(&self, gil: Gil) {
        TABLE.with(gil, |table| {
            let is_named = |description: &Description| self.function.is_named_by(description);
            if self.function.probed.get().is_some() || table.descriptions.borrow().iter().any(is_named) {
                introduce(gil, [self.function]);
            }
            self.function.probed.get().map(|probed| self.probed.set(probed));
            self.passed_over.store(arming(), Release);
        })
    }

    /// The line that a frame of this code is at.
    #[inline]
    pub fn line(&self, frame: Frame) -> Option<u32> {
        let offset = frame.offset();
        let known = &self.lines[(scatter(offset as u64) >> 62) as usize];
        let mut pair = known.load(Relaxed);
        if (pair >> 32) as c_int != offset {
            pair = (offset as u64) << 32 | u64::from(self.find_line(frame.code(), offset) as u32);
            known.store(pair, Relaxed);
        }
        (pair as c_int).try_into().ok()
    }

    /// Negative if the instruction belongs to no line.
    #[inline(never)]
    fn find_line(&self, code: Code, offset: c_int) -> c_int {
        match (code.lines(), usize::try_from(offset)) {
            ((table, first), Ok(offset)) if table.len() > SHORT_LINE_TABLE => {
                let index = self.index.get_or_init(|| Index::new(table, first));
                index.line_at(table, offset).map_or(-1, |line| line as c_int)
            }
            _ => code.line_at(offset),
        }
    }
}
