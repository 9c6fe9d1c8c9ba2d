//! An event, and all that a backend can do with one.

use super::frame::Frame;
use super::task::TaskLayout;
use crate::Naming;
use crate::raw::{tt_bytes, tt_core, tt_event, tt_field, tt_frame, tt_value};
use crate::{Kind, Probe, Role, Table, Value};
use std::borrow::BorrowMut;
use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Calls one of the core's functions on the event.
macro_rules! call {
    ($event:ident.$function:ident($($argument:expr),*)) => {
        // SAFETY: the core's table is static, and may be shorter than ours, so no reference to it is made.
        // The event is lent to the running callback, on this thread. Each `Value` given is
        // valid by its lifetime, and each pointer given outlives the call.
        unsafe { ((*$event.core()).$function)($event.raw, $($argument),*) }
    };
}

/// One firing of a probe, borrowed with its values until the callback returns.
///
/// [`raw::tt_core`](crate::raw::tt_core) gives the limits of each function.
pub struct Event<'e> {
    pub(crate) raw: *const tt_event,
    pub(crate) layout: &'e TaskLayout,
    lent: PhantomData<&'e tt_event>,
}

impl<'e> Event<'e> {
    /// # Safety
    /// `raw` must be lent by the core for `'e`, to a backend that asked for this state for each task.
    #[inline]
    pub(crate) unsafe fn new(raw: *const tt_event, layout: &'e TaskLayout) -> Self {
        Self { raw, layout, lent: PhantomData }
    }

    #[inline]
    fn get(&self) -> &tt_event {
        // SAFETY: lent for `'e`. The reference is never held across a call into the core.
        unsafe { &*self.raw }
    }

    #[inline]
    fn core(&self) -> *const tt_core {
        self.get().core
    }

    #[inline]
    fn lend(&self, value: tt_value) -> Value<'e> {
        // SAFETY: called only with values from the core, which last as long as the event.
        unsafe { Value::from_raw(value) }
    }

    /// What fired.
    #[inline]
    pub fn probe(&self) -> Probe {
        // SAFETY: probes are never freed.
        Probe(unsafe { &*self.get().probe })
    }

    /// The word that the backend gave with its [`Interest`](crate::Interest) in the probe.
    #[inline]
    pub fn word(&self) -> u64 {
        self.get().word
    }

    /// The task's number: never 0, and no other living task's.
    #[inline]
    pub fn task_id(&self) -> u64 {
        self.get().task
    }

    /// The operating system's number for the thread.
    #[inline]
    pub fn thread_id(&self) -> u32 {
        self.get().thread
    }

    /// How many events this one stands for.
    #[inline]
    pub fn weight(&self) -> f64 {
        self.get().weight
    }

    /// How many events this is: 1 unless the backend [only counts](crate::Interest::only_counting).
    #[inline]
    pub fn times(&self) -> u64 {
        self.get().times
    }

    /// On an entry, whether the tracer will see the call end; on a return or an exception, whether
    /// it has the entry probe too.
    #[inline]
    pub fn is_paired(&self) -> bool {
        self.get().paired
    }

    /// The argument at this place.
    #[inline]
    pub fn argument(&self, index: usize) -> Value<'e> {
        self.lend(call!(self.argument(index as u32)))
    }

    /// All the arguments, or as many as there is room for. It costs less than asking for each.
    #[inline]
    pub fn arguments<'r>(&self, room: &'r mut [MaybeUninit<Value<'e>>]) -> &'r [Value<'e>] {
        self.arguments_mut(room)
    }

    /// The same. Changing them changes nothing of the event.
    #[inline]
    pub fn arguments_mut<'r>(&self, room: &'r mut [MaybeUninit<Value<'e>>]) -> &'r mut [Value<'e>] {
        let count = room.len().min(self.probe().arguments().len());
        call!(self.arguments(room.as_mut_ptr().cast(), count as u32));
        // SAFETY: the core wrote the first `count` places.
        unsafe { std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), count) }
    }

    /// The task, as the language names it.
    #[inline]
    pub fn task(&self) -> Value<'e> {
        self.lend(call!(self.task()))
    }

    /// Nanoseconds on the monotonic clock.
    #[inline]
    pub fn time(&self) -> u64 {
        call!(self.time())
    }

    /// The function to which the traced call will return.
    #[inline]
    pub fn caller(&self) -> Value<'e> {
        self.lend(call!(self.caller()))
    }

    /// The task's stack, of at most `frames` frames; 0 for all that the host has.
    #[inline]
    pub fn stack(&self, frames: u32) -> Value<'e> {
        self.lend(call!(self.stack(frames)))
    }

    /// Visits the frames of a stack, innermost first, until `visit` returns false. Returns whether those were all of
    /// the task's frames; `None` under release 0.1.0, which gives a stack only as [text](Self::format).
    pub fn frames<F: FnMut(&Frame) -> bool>(&self, stack: Value, mut visit: F) -> Option<bool> {
        unsafe extern "C" fn each<F: FnMut(&Frame) -> bool>(
            visit: *mut c_void,
            frame: *const tt_frame,
        ) -> bool {
            // SAFETY: the core passes back the visitor, and lends the frame.
            let (visit, frame) = unsafe { (&mut *visit.cast::<F>(), Frame::from_raw(&*frame)) };
            catch_unwind(AssertUnwindSafe(|| visit(&frame))).unwrap_or(false)
        }
        self.has_later_functions()
            .then(|| call!(self.frames(stack.raw(), each::<F>, (&raw mut visit).cast())))
    }

    /// Whether the core is later than release 0.1.0.
    #[inline]
    fn has_later_functions(&self) -> bool {
        // SAFETY: every release's table starts with its size.
        unsafe { self.core().cast::<u32>().read() as usize > std::mem::offset_of!(tt_core, named_task) }
    }

    /// As a call ends: when it began, if the backend is [reading entries](crate::Interest::reading_entry).
    #[inline]
    pub fn entry_time(&self) -> Option<u64> {
        self.has_later_functions().then(|| call!(self.entry_time())).filter(|time| *time != 0)
    }

    /// Whether the event is the end of a call that has raised an exception, in any language. Where a probe has the
    /// argument `raised`, declare that you read it.
    #[inline]
    pub fn has_raised(&self) -> bool {
        match self.probe() {
            _ if self.has_later_functions() => call!(self.has_raised()),
            probe if probe.role() == Role::Return => {
                probe.argument_index("raised").is_some_and(|place| self.argument(place).as_int() == Some(1))
            }
            probe => probe.role() == Role::Exception,
        }
    }

    /// How many times the tracer has been reconfigured. When that changes, the thread's [skips](Self::skip) are cancelled.
    #[inline]
    pub fn revision(&self) -> u64 {
        if self.has_later_functions() { call!(self.revision()) } else { 0 }
    }

    /// As a call ends: the nanoseconds of the tracer's calls within it, if the backend is reading entries.
    #[inline]
    pub fn inner_time(&self) -> u64 {
        if self.has_later_functions() { call!(self.inner_time()) } else { 0 }
    }

    /// The id of the request that the task is working for.
    #[inline]
    pub fn request(&self) -> Option<u64> {
        self.has_later_functions().then(|| call!(self.request())).filter(|id| *id != 0)
    }

    /// What a task is called. [Say so](crate::Setup::reads_names) in `create`.
    #[inline]
    pub fn task_text(&self, task: Value<'e>, which: Naming) -> Value<'e> {
        self.has_later_functions().then(|| self.lend(call!(self.task_text(task.raw(), which as u32)))).into()
    }

    /// Has a task's name looked up soon, for [`Self::named_tasks`].
    pub fn ask_name(&self, task: Value) {
        if self.has_later_functions() {
            call!(self.ask_name(task.raw()));
        }
    }

    /// In `collect` and `finish`: the text and the name of each task that has been looked up, but for the first `known`.
    pub fn named_tasks(&self, known: usize) -> impl Iterator<Item = [&'e str; 2]> {
        (known..).take_while(|_| self.has_later_functions()).map_while(|index| {
            let mut pair = [tt_bytes::NONE; 2];
            // SAFETY: the core keeps the texts for as long as the tracer.
            let text = |bytes: tt_bytes| unsafe { bytes.get() }.and_then(|bytes| str::from_utf8(bytes).ok());
            call!(self.named_task(index, pair.as_mut_ptr()))
                .then(|| pair.map(|bytes| text(bytes).unwrap_or_default()))
        })
    }

    /// Whether the event's call is within another of the same function.
    #[inline]
    pub fn is_recursive(&self) -> bool {
        self.has_later_functions() && call!(self.is_recursive())
    }

    /// For a backend that is [spending](crate::Interest::spending): uses up one of the tracer's events. False if there
    /// was none left.
    pub fn spend(&self) -> bool {
        !self.has_later_functions() || call!(self.spend())
    }

    /// In [`finish`](crate::Backend::finish): why the tracer has stopped, and its warnings.
    pub fn ending(&self) -> Option<(&'e str, impl Iterator<Item = &'e str>)> {
        let bytes = self.has_later_functions().then(|| call!(self.ending()))?;
        // SAFETY: the core keeps the text for as long as the tracer.
        let mut parts = str::from_utf8(unsafe { bytes.get() }?).ok()?.split('\0');
        Some((parts.next()?, parts))
    }

    /// A number that tells the whole value from others that are written alike. `None` if it is too large.
    pub fn digest(&self, value: Value) -> Option<u64> {
        let mut digest = 0;
        (self.has_later_functions() && call!(self.digest(value.raw(), &raw mut digest))).then_some(digest)
    }

    /// Like [`Self::aggregate`], for any number. Under release 0.1.0 one that is no `i64` is a counted drop.
    #[inline]
    pub fn aggregate_number(&self, table: Table, keys: &[Value], value: Value, times: i64) -> u64 {
        match value.as_int() {
            Some(value) => self.aggregate(table, keys, value, times),
            None if self.has_later_functions() => {
                call!(self.aggregate_number(
                    table.0,
                    keys.as_ptr().cast(),
                    keys.len() as u32,
                    value.raw(),
                    times
                ))
            }
            None => (self.lose(1), 0).1,
        }
    }

    /// The fields that earlier backends added.
    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = (&'e CStr, Value<'e>)> {
        (0..).map_while(|index| {
            let field = call!(self.field(index));
            // SAFETY: a field's name lasts as long as the tracer.
            (!field.name.is_null()).then(|| (unsafe { CStr::from_ptr(field.name) }, self.lend(field.value)))
        })
    }

    /// The elements of a list, tuple or function; a map's keys and values in turn.
    #[inline]
    pub fn elements(&self, value: Value<'e>) -> Elements<'_, 'e> {
        Elements { event: self, cursor: value.raw(), batch: Batch::default(), asked: 0, next: 0, end: 0 }
    }

    /// The same, with the batch kept where the caller likes. It is a kilobyte, so a backend that recurses
    /// through a value keeps one for each level off the stack.
    #[inline]
    pub fn elements_in<'b>(&self, value: Value<'e>, batch: &'b mut Batch) -> Elements<'_, 'e, &'b mut Batch> {
        Elements { event: self, cursor: value.raw(), batch, asked: 0, next: 0, end: 0 }
    }

    /// Takes as many elements as there is room for off the front of a value. What is left of the value is of use only
    /// to this function. If fewer come than there was room for, those were the last.
    #[inline]
    pub fn next_elements<'r>(
        &self,
        cursor: &mut Value<'e>,
        room: &'r mut [MaybeUninit<Value<'e>>],
    ) -> &'r [Value<'e>] {
        let count =
            call!(self.elements(std::ptr::from_mut(cursor).cast(), 0, room.as_mut_ptr().cast(), room.len()));
        // SAFETY: the core wrote the first `count` places.
        unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), count) }
    }

    /// One element, counted from 0.
    #[inline]
    pub fn element(&self, value: Value<'e>, index: usize) -> Value<'e> {
        let (mut cursor, mut element) = (value.raw(), Value::NONE.raw());
        call!(self.elements(&mut cursor, index, &mut element, 1));
        self.lend(element)
    }

    /// One of a call's own arguments, from its `args`: a list, or where they have names a map.
    #[inline]
    pub fn call_argument(&self, args: Value<'e>, index: usize) -> Value<'e> {
        self.element(args, if args.kind() == Kind::Map { 2 * index + 1 } else { index })
    }

    /// The elements of a list or tuple, keys of a map or bytes of a text, counting up to `limit`.
    #[inline]
    pub fn length(&self, value: Value, limit: usize) -> usize {
        value
            .as_plain_bytes()
            .map_or_else(|| call!(self.length(value.raw(), limit)), |text| text.len().min(limit))
    }

    /// What a map holds under a key.
    #[inline]
    pub fn lookup(&self, map: Value<'e>, key: Value) -> Value<'e> {
        self.lend(call!(self.lookup(map.raw(), key.raw())))
    }

    /// The contents of a text, bytes, symbol or string-like list: in place, or as much as fits in
    /// `buffer`.
    #[inline]
    pub fn text<'b>(&self, value: Value<'b>, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        value.as_plain_bytes().or_else(|| {
            let text = call!(self.text(value.raw(), buffer.as_mut_ptr(), buffer.len()));
            // SAFETY: the bytes are in the value or the buffer, both borrowed for `'b`.
            unsafe { text.get() }
        })
    }

    /// The value as the traced language writes it, cut to fit.
    #[inline]
    pub fn format<'b>(&self, value: Value, buffer: &'b mut [u8]) -> &'b str {
        let length = call!(self.format(value.raw(), buffer.as_mut_ptr(), buffer.len()));
        str::from_utf8(&buffer[..length]).unwrap_or_default()
    }

    /// The memory that a value takes, in the host's unit. It visits the whole value.
    pub fn memory(&self, value: Value) -> Option<u64> {
        call!(self.memory(value.raw())).try_into().ok()
    }

    /// Adds a field for the backends further down; false if there is no room.
    #[inline]
    pub fn add_field(&self, name: &'static CStr, value: Value) -> bool {
        call!(self.add_field(name.as_ptr(), value.raw()))
    }

    /// Multiplies the event's weight, for the backends further down.
    #[inline]
    pub fn weigh(&self, factor: f64) {
        call!(self.weigh(factor));
    }

    /// Has this thread's next `count` events, of the probes that it is [skipping](crate::Interest::skipping),
    /// kept without a call to the backend. False if they will come as usual.
    #[inline]
    pub fn skip(&self, count: u64) -> bool {
        call!(self.skip(count))
    }

    /// The backend's [words](crate::Setup::task_words) for this task. `None` if there are none yet
    /// and `create` is false, or if there is no room, which is counted as a drop.
    #[inline]
    pub fn task_state(&self, create: bool) -> Option<&'e [Cell<u64>]> {
        self.task_words(create).map(|words| if self.layout.holds.is_some() { &[] } else { words })
    }

    #[inline]
    pub(crate) fn task_words(&self, create: bool) -> Option<&'e [Cell<u64>]> {
        let words = call!(self.task_state(create));
        // SAFETY: the core gives this thread alone the words asked for, until the callback returns.
        (!words.is_null()).then(|| unsafe { std::slice::from_raw_parts(words.cast(), self.layout.words) })
    }

    /// On a paired entry, keeps a word until the call ends; false, and a drop, if there is no room.
    #[inline]
    pub fn remember(&self, word: u64) -> bool {
        call!(self.remember(word))
    }

    /// On a return or an exception, the word kept at the entry, or 0.
    #[inline]
    pub fn recall(&self) -> u64 {
        call!(self.recall())
    }

    /// The word kept for the nearest call round this event that has one, or 0. Its own call is left out.
    #[inline]
    pub fn recall_parent(&self) -> u64 {
        call!(self.recall_parent())
    }

    /// The same for the outermost such call.
    #[inline]
    pub fn recall_root(&self) -> u64 {
        call!(self.recall_root())
    }

    /// Adds `value`, `times` times, to a row. Returns 0 after a counted drop; otherwise 1, or a
    /// running count.
    #[inline]
    pub fn aggregate(&self, table: Table, keys: &[Value], value: i64, times: i64) -> u64 {
        call!(self.aggregate(table.0, keys.as_ptr().cast(), keys.len() as u32, value, times))
    }

    /// Shows the event to the user with these fields, of which it takes 72, each cut at `width`
    /// bytes. False after a counted drop.
    pub fn show<'v>(&self, fields: impl IntoIterator<Item = (&'v CStr, Value<'v>)>, width: u32) -> bool {
        let mut all = [MaybeUninit::uninit(); 72];
        let mut count = 0;
        for (slot, (name, value)) in all.iter_mut().zip(fields) {
            slot.write(tt_field { name: name.as_ptr(), value: value.raw() });
            count += 1;
        }
        call!(self.show(all.as_ptr().cast(), count, width))
    }

    /// Writes text to the user's output; false after a counted drop.
    pub fn write(&self, text: &str) -> bool {
        call!(self.write(tt_bytes::of(text.as_bytes())))
    }

    /// Sends bytes to the backend's [`Presenter`](crate::Presenter); false after a counted drop.
    #[inline]
    pub fn send(&self, data: &[u8]) -> bool {
        call!(self.send(tt_bytes::of(data)))
    }

    /// Sends bytes that must not be dropped, from `collect` or `finish`; false if the client is behind.
    pub fn stream(&self, data: &[u8]) -> bool {
        call!(self.stream(tt_bytes::of(data)))
    }

    /// Tells the user something, on standard error.
    pub fn warn(&self, message: &str) {
        call!(self.warn(tt_bytes::of(message.as_bytes())));
    }

    /// Counts an error that the backend survives, and warns with the message unless it is empty.
    pub fn error(&self, message: &str) {
        call!(self.error(tt_bytes::of(message.as_bytes())));
    }

    /// Counts events that the backend should have handled and could not.
    pub fn lose(&self, count: u64) {
        call!(self.lose(count));
    }

    /// How many events the whole tracer has dropped so far. Not for the event path.
    pub fn dropped(&self) -> u64 {
        call!(self.dropped())
    }

    /// Stops the tracer. The `tracetap` command stops its others too, and exits with `status`.
    pub fn stop(&self, status: i32) {
        call!(self.stop(status));
    }
}

/// Most values are small. For the others batches are long, since a host may find each one's place in a
/// map by going through it from the start.
const FIRST_BATCH: usize = 8;
const BATCH: usize = 64;

/// Room for the elements that [`Elements`] has fetched.
pub struct Batch([MaybeUninit<tt_value>; BATCH]);

impl Default for Batch {
    #[inline]
    fn default() -> Self {
        Self([const { MaybeUninit::uninit() }; BATCH])
    }
}

/// The elements of a value, fetched a few at a time.
pub struct Elements<'a, 'e, B = Batch> {
    event: &'a Event<'e>,
    cursor: tt_value,
    batch: B,
    asked: usize,
    next: usize,
    end: usize,
}

impl<'e, B: BorrowMut<Batch>> Iterator for Elements<'_, 'e, B> {
    type Item = Value<'e>;

    #[inline]
    fn next(&mut self) -> Option<Value<'e>> {
        let (event, Batch(batch)) = (self.event, self.batch.borrow_mut());
        if self.next == self.asked {
            self.asked = if self.asked == 0 { FIRST_BATCH } else { BATCH };
            self.end = call!(event.elements(&mut self.cursor, 0, batch.as_mut_ptr().cast(), self.asked));
            self.next = 0;
        }
        let element = batch[..self.end].get(self.next)?;
        self.next += 1;
        // SAFETY: the core wrote the first `end` places.
        Some(event.lend(unsafe { element.assume_init() }))
    }
}
