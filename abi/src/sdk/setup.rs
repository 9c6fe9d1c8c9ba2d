//! What a backend is told, and may ask for, when it is created.

use super::core_str;
use super::task::TaskLayout;
use crate::raw::{self, tt_setup};
use crate::{Editor, Result};
use std::any::TypeId;
use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::str::FromStr;

/// What a table keeps for each key; see [`raw::TT_COUNT`] and those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is described once, in `raw`")]
pub enum TableKind {
    Count = raw::TT_COUNT,
    RunningCount = raw::TT_RUNNING_COUNT,
    Sum = raw::TT_SUM,
    Min = raw::TT_MIN,
    Max = raw::TT_MAX,
    Mean = raw::TT_MEAN,
    Histogram = raw::TT_HISTOGRAM,
    Buckets = raw::TT_BUCKETS,
    Percentiles = raw::TT_PERCENTILES,
}

/// One of a backend's tables of results: its first is `Table(0)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Table(pub u32);

/// One of a backend's selections of probes: its first is `Selection(0)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Selection(pub u32);

/// An error whose message the core already holds.
#[derive(Debug)]
pub(crate) struct Recorded;

impl Display for Recorded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the core refused it")
    }
}

impl std::error::Error for Recorded {}

/// Lent to [`Backend::create`](crate::Backend::create).
pub struct Setup<'a> {
    pub(crate) raw: *mut tt_setup,
    selections: u32,
    pub(crate) editor: Option<Editor>,
    pub(crate) task_type: Option<TypeId>,
    lent: PhantomData<&'a mut tt_setup>,
}

impl<'a> Setup<'a> {
    /// # Safety
    /// `raw` must be lent by the core for `'a`.
    pub(crate) unsafe fn new(raw: *mut tt_setup) -> Self {
        Self { raw, selections: 0, editor: None, task_type: None, lent: PhantomData }
    }

    fn get(&self) -> &tt_setup {
        // SAFETY: lent for `'a`, and changed only through `&mut self`.
        unsafe { &*self.raw }
    }

    fn string(&self, field: *const c_char) -> &'a str {
        // SAFETY: called only with the setup's strings, which are lent with it.
        unsafe { core_str(field) }
    }

    /// Every option given, in order, as its name and value.
    pub fn options(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        // SAFETY: the core lends the array, never NULL, with the setup.
        let all =
            unsafe { std::slice::from_raw_parts(self.get().settings, self.get().setting_count as usize) };
        all.iter().map(|setting| (self.string(setting.name), self.string(setting.value)))
    }

    /// The value of an option, if it was given.
    pub fn option(&self, name: &str) -> Option<&'a str> {
        self.options().find(|(given, _)| *given == name).map(|(_, value)| value)
    }

    /// An option parsed by `parse`. If that gives nothing, the error says what was `expected`.
    pub fn parse_with<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let parse = |text| parse(text).ok_or_else(|| format!("{name}={text}: expected {expected}").into());
        self.option(name).map(parse).transpose()
    }

    /// An option parsed by its type. If that fails, the error says what was `expected`.
    pub fn parse<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>> {
        self.parse_with(name, expected, |text| text.parse().ok())
    }

    /// In [`reconfigure`](crate::Backend::reconfigure): refuses a change to any option but these.
    pub fn allow_only(&self, changeable: &[&str]) -> Result {
        match self.options().find(|(name, _)| !changeable.contains(name)) {
            Some((name, _)) => Err(format!("{name}= cannot be changed while the tracer runs").into()),
            None => Ok(()),
        }
    }

    /// The whole pipeline, as the user wrote it.
    pub fn pipeline(&self) -> &'a str {
        self.string(self.get().pipeline)
    }

    /// The traced language: `erlang`, `python`, `perl`, `native`, or what another VM calls itself.
    pub fn language(&self) -> &'a str {
        self.string(self.get().language)
    }

    /// How the language writes values; see [`tt_setup::notation`].
    pub fn notation(&self) -> &'a str {
        self.string(self.get().notation)
    }

    /// The node's name, or the machine's.
    pub fn node(&self) -> &'a str {
        self.string(self.get().node)
    }

    /// The name of the traced process's executable; in a replay, as with the next four, the recorded one's.
    pub fn program(&self) -> &'a str {
        self.string(self.get().program)
    }

    /// The traced process.
    pub fn pid(&self) -> u32 {
        self.get().pid
    }

    /// Its parent.
    pub fn parent_pid(&self) -> u32 {
        self.get().parent_pid
    }

    /// Its user.
    pub fn uid(&self) -> u32 {
        self.get().uid
    }

    /// Its group.
    pub fn gid(&self) -> u32 {
        self.get().gid
    }

    /// Whether the events come from a recording. Then no program waits for `trace`, so it should wait
    /// where it would otherwise drop.
    pub fn is_replay(&self) -> bool {
        self.get().is_replay
    }

    /// Where the user stands: relative paths start here.
    pub fn directory(&self) -> &'a Path {
        // SAFETY: the setup's strings are lent with it.
        Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(self.get().directory) }.to_bytes()))
    }

    /// When the tracer was attached, on the clock of [`Event::time`](crate::Event::time).
    pub fn start_time(&self) -> u64 {
        self.get().start_time
    }

    /// The same moment in nanoseconds since 1970.
    pub fn start_wall_time(&self) -> u64 {
        self.get().start_wall_time
    }

    /// Declares a table of results, with at most 16 keys.
    pub fn table(&mut self, name: &str, kind: TableKind, keys: &[&str]) -> Result<Table> {
        let name = CString::new(name)?;
        let keys = keys.iter().map(|key| CString::new(*key)).collect::<std::result::Result<Vec<_>, _>>()?;
        let keys: Vec<_> = keys.iter().map(|key| key.as_ptr()).collect();
        // SAFETY: the setup is lent, and the strings outlive the call.
        Ok(Table(unsafe {
            (self.get().table)(self.raw, name.as_ptr(), kind as u32, keys.as_ptr(), keys.len() as u32)
        }))
    }

    /// Selects probes by a description; see [`raw::tt_setup::select`].
    pub fn select(&mut self, description: &str) -> Result<Selection> {
        let description = CString::new(description)?;
        // SAFETY: the setup is lent, and the string outlives the call.
        recorded(unsafe { (self.get().select)(self.raw, description.as_ptr()) })?;
        self.selections += 1;
        Ok(Selection(self.selections - 1))
    }

    /// Changes a setting of the tracer, as `-x name=value` does, unless the user has given it.
    pub fn configure(&mut self, name: &str, value: &str) -> Result {
        let (name, value) = (CString::new(name)?, CString::new(value)?);
        // SAFETY: the setup is lent, and the strings outlive the call.
        recorded(unsafe { (self.get().configure)(self.raw, name.as_ptr(), value.as_ptr()) })
    }

    pub(crate) fn extension(&self, name: &CStr) -> *const c_void {
        // SAFETY: the name outlives the call.
        unsafe { (self.get().extension)(name.as_ptr()) }
    }

    /// # Safety
    /// `T` must be the table of the extension of this name.
    pub(crate) unsafe fn require<T>(&self, name: &CStr) -> Result<&'static T> {
        // SAFETY: the caller's promise, and such a table lasts for ever.
        let table = unsafe { self.extension(name).cast::<T>().as_ref() };
        table.ok_or_else(|| {
            format!("the target's tracetap is too old to have {}", name.to_string_lossy()).into()
        })
    }

    pub(crate) fn wants_backtrace(&self) -> bool {
        // SAFETY: the setup is lent, and the member is read only if the core has it.
        unsafe {
            (*self.raw).size as usize > std::mem::offset_of!(tt_setup, wants_backtrace)
                && (*self.raw).wants_backtrace != 0
        }
    }

    /// Asks for this many words from [`Event::task_state`](crate::Event::task_state).
    pub fn task_words(&mut self, words: u32) {
        // SAFETY: the setup is lent, and this member is the backend's to write.
        unsafe { (*self.raw).task_words = words };
        self.task_type = None;
    }

    pub(crate) fn task_layout(&self) -> TaskLayout {
        TaskLayout { words: self.get().task_words as usize, holds: self.task_type }
    }

    /// Says that it may read the [caller](crate::Event::caller); see [`raw::tt_setup::reads`].
    pub fn reads_callers(&mut self) {
        // SAFETY: the setup is lent, and this member is the backend's to write.
        unsafe { (*self.raw).reads |= raw::TT_READS_CALLER };
    }

    /// Says that it may read the [stack](crate::Event::stack).
    pub fn reads_stacks(&mut self) {
        // SAFETY: the setup is lent, and this member is the backend's to write.
        unsafe { (*self.raw).reads |= raw::TT_READS_STACK };
    }

    /// Says that it will ask [what tasks are called](crate::Event::task_text).
    pub fn reads_names(&mut self, which: crate::Naming) {
        let flag = if which == crate::Naming::Group { raw::TT_READS_GROUPS } else { raw::TT_READS_NAMES };
        // SAFETY: the setup is lent, and this member is the backend's to write.
        unsafe { (*self.raw).reads |= flag };
    }

    /// Says that if there are requests, it wants their hops too.
    pub fn records_hops(&mut self) {
        // SAFETY: the setup is lent, and this member is the backend's to write.
        unsafe { (*self.raw).reads |= raw::TT_RECORDS_HOPS };
    }

    /// Says that `trace` never passes an event on, so that no `print` is implied after it.
    pub fn keeps_events(&mut self) {
        // SAFETY: the setup is lent, and this member is the backend's to write.
        unsafe { (*self.raw).keeps_events = true };
    }

    /// Says that [`task_end`](crate::Backend::task_end) has nothing to do, so that an ended task's state can serve a new
    /// task at once.
    pub fn ignores_task_end(&mut self) {
        // SAFETY: the setup is lent, and this member is the backend's to write if the core has it.
        unsafe {
            if (*self.raw).size as usize > std::mem::offset_of!(tt_setup, ignores_task_end) {
                (*self.raw).ignores_task_end = 1;
            }
        }
    }

    /// Says how many bytes of stack `enabled` or `trace` may take, beyond the 2 KB that any backend has.
    pub fn extra_stack(&mut self, bytes: usize) {
        // SAFETY: the setup is lent, and this member is the backend's to write if the core has it.
        unsafe {
            if (*self.raw).size as usize > std::mem::offset_of!(tt_setup, extra_stack) {
                (*self.raw).extra_stack = bytes;
            }
        }
    }
}

fn recorded(status: raw::tt_status) -> Result {
    if status == raw::TT_OK { Ok(()) } else { Err(Recorded.into()) }
}
