//! The functions that backends call on an event: `tt_core`, made for each kind of source.
//!
//! Each `SAFETY` note here rests on the ABI's rule: they are called within a callback, on its thread,
//! with its event, with values that it lent or that are plain, and with buffers as long as stated.

use super::context::EventContext;
use super::derive::extensions::Extensions;
use super::handles::{is_live, is_the_core_s};
use super::stacks;
use super::values;
use super::values::AnyValues;
use crate::event::cursor::Page;
use crate::event::source::Source;
use crate::model::cell::Number;
use crate::model::probe::Family;
use crate::model::probe::Location;
use crate::model::probe::Probe;
use crate::model::probe::Shape;
use crate::model::record;
use crate::model::record::RecordKind;
use crate::model::summary::Loss;
use crate::model::summary::Stopped;
use crate::sys::Lazy;
use std::ffi::CStr;
use std::ffi::c_char;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::panic::AssertUnwindSafe;
use std::panic::catch_unwind;
use std::ptr;
use std::slice;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::Naming;
use tracetap_abi::Value;
use tracetap_abi::raw::tt_bytes;
use tracetap_abi::raw::tt_core;
use tracetap_abi::raw::tt_event;
use tracetap_abi::raw::tt_field;
use tracetap_abi::raw::tt_frame;
use tracetap_abi::raw::tt_value;
use tracetap_abi::{Kind, Reader, Role};

/// The probe of the events lent to `collect`, `task_end` and `finish`. Nobody can select it.
pub static UPKEEP: Lazy<Family> = Lazy::new(|| {
    let mut shape = Shape::new("tracetap", "upkeep", &[]);
    shape.by_name_only = true;
    Probe::family(Location::default(), &[shape.leak()])
});

/// What an event's `core` leads to.
#[repr(C)]
pub struct Services {
    core: tt_core,
    pub extensions: Extensions,
}

/// Defines some services, each with its event as an `EventContext`; and a function that makes their table.
macro_rules! services {
    (const fn $make:ident() -> $table:ident { $($first:tt)* } $(fn $name:ident($context:ident $(, $argument:ident: $type:ty)*) $(-> $result:ty)? $body:block)*) => {
        $(unsafe extern "C" fn $name<S: Source>(event: *const tt_event $(, $argument: $type)*) $(-> $result)? {
            // SAFETY: see the module's note. The event is the first member of a `EventContext<S>`, which
            // the core does not touch while the backend runs.
            #[allow(unused_unsafe, reason = "one block serves every body")]
            unsafe {
                let context = event.cast::<EventContext<S>>().cast_mut();
                let serve = AssertUnwindSafe(|| {
                    let $context = &mut *context;
                    $body
                });
                catch_unwind(serve).unwrap_or_else(|_| {
                    (*context).tracer().fail((*context).stage.into(), "the core panicked in serving it");
                    // Zero is "nothing" in every result.
                    std::mem::zeroed()
                })
            }
        })*

        const fn $make<S: Source>() -> $table {
            $table { $($first)* $($name: $name::<S>),* }
        }
    };
}

#[inline]
pub fn table<S: Source>() -> *const tt_core {
    let services: &'static Services =
        &const { Services { core: core::<S>(), extensions: extensions::<S>() } };
    ptr::from_ref(services).cast()
}

services! {
    const fn core() -> tt_core { size: size_of::<tt_core>() as u32, }

    fn argument(context, index: u32) -> tt_value {
        context.argument(index as usize).raw()
    }

    fn arguments(context, out: *mut tt_value, count: u32) {
        context.arguments(lent_mut(out.cast(), count as usize));
    }

    fn task(context) -> tt_value {
        context.source.task().raw()
    }

    fn time(context) -> u64 {
        context.time()
    }

    fn caller(context) -> tt_value {
        context.source.caller().raw()
    }

    fn stack(context, frames: u32) -> tt_value {
        context.source.stack(frames).raw()
    }

    fn field(context, index: u32) -> tt_field {
        let (name, value) = context.field(index as usize);
        tt_field { name, value: value.raw() }
    }

    fn elements(context, cursor: *mut tt_value, skip: usize, out: *mut tt_value, capacity: usize) -> usize {
        let cursor = &mut *cursor.cast::<Value>();
        if !is_live(*cursor) || capacity == 0 {
            return 0;
        }
        let mut page = Page::new(slice::from_raw_parts_mut(out.cast(), capacity));
        if is_the_core_s(*cursor) {
            AnyValues(context.source).elements(cursor, skip, &mut page);
        } else {
            context.source.elements(cursor, skip, &mut page);
        }
        page.written()
    }

    fn length(context, value: tt_value, limit: usize) -> usize {
        let value = Value::from_raw(value);
        let length = match value {
            _ if is_the_core_s(value) => AnyValues(context.source).length(value, limit),
            _ if is_live(value) => context.source.length(value, limit),
            _ => value.raw().length as usize,
        };
        length.min(limit)
    }

    fn lookup(context, map: tt_value, key: tt_value) -> tt_value {
        let (map, key) = (Value::from_raw(map), Value::from_raw(key));
        let is_the_host_s = is_live(map) && !is_the_core_s(map) && !is_the_core_s(key);
        let found = if is_the_host_s { context.source.lookup(map, key) } else { AnyValues(context.source).lookup(map, key) };
        if map.kind() == Kind::Other && context.stage > 0 { context.filter_member(key, found) } else { found }.raw()
    }

    fn text(context, value: tt_value, buffer: *mut u8, capacity: usize) -> tt_bytes {
        values::text(context.source, Value::from_raw(value), lent_mut(buffer, capacity)).map_or(tt_bytes::NONE, tt_bytes::of)
    }

    fn format(context, value: tt_value, buffer: *mut u8, capacity: usize) -> usize {
        values::format(context.source, Value::from_raw(value), lent_mut(buffer, capacity)).len()
    }

    fn memory(context, value: tt_value) -> i64 {
        let value = Some(Value::from_raw(value)).filter(|value| !is_the_core_s(*value));
        value.and_then(|value| context.source.memory(value)).map_or(-1, |size| size as i64)
    }

    fn add_field(context, name: *const c_char, value: tt_value) -> bool {
        context.add_field(name, Value::from_raw(value)).is_some()
    }

    fn weigh(context, factor: f64) {
        context.needs_reset = true;
        context.raw.weight *= factor;
    }

    fn skip(context, count: u64) -> bool {
        context.skip(count)
    }

    fn task_state(context, create: bool) -> *mut u64 {
        let first = context.tracer().stages[usize::from(context.stage)].first_task_word;
        context.hold_task(create).map_or(ptr::null_mut(), |task| task.words()[first..].as_ptr().cast_mut().cast())
    }

    fn remember(context, word: u64) -> bool {
        context.remember(word)
    }

    fn recall(context) -> u64 {
        context.recall()
    }

    fn recall_parent(context) -> u64 {
        context.recall_around(false)
    }

    fn recall_root(context) -> u64 {
        context.recall_around(true)
    }

    fn aggregate(context, table: u32, keys: *const tt_value, count: u32, value: i64, times: i64) -> u64 {
        context.aggregate(table, lent(keys.cast(), count), value.into(), times)
    }

    fn show(context, fields: *const tt_field, count: u32, width: u32) -> bool {
        let fields = lent(fields, count).iter().map(|field| (CStr::from_ptr(field.name), Value::from_raw(field.value)));
        let (source, probe, weight) = (context.source, context.probe, context.raw.weight);
        context.note_task(source.task());
        fields.clone().for_each(|(_, value)| context.note_task(value));
        let scratch = context.buffers().1;
        let width = (width as usize).min(scratch.text.len());
        super::show::encode_event(&mut scratch.bytes, source, probe, weight, fields, &mut scratch.text, width);
        let event = std::mem::take(&mut scratch.bytes);
        let kept = context.record(RecordKind::Event, &event);
        context.buffers().1.bytes = event;
        kept
    }

    fn write(context, text: tt_bytes) -> bool {
        context.record(RecordKind::Text, text.get().unwrap_or_default())
    }

    fn send(context, data: tt_bytes) -> bool {
        context.record(RecordKind::Data, data.get().unwrap_or_default())
    }

    fn stream(context, data: tt_bytes) -> bool {
        let (tracer, data) = (context.tracer(), data.get().unwrap_or_default());
        tracer.wake_keeper();
        ptr::eq(context.probe, &UPKEEP[0]) && tracer.stream.push(context.time(), context.stage, data, tracer.stream_room())
    }

    fn warn(context, message: tt_bytes) {
        context.record(RecordKind::Warning, message.get().unwrap_or_default());
    }

    fn error(context, message: tt_bytes) {
        context.tally().errors += 1;
        if let Some(message @ [_, ..]) = message.get() {
            context.record(RecordKind::Warning, message);
        }
    }

    fn lose(context, count: u64) {
        context.tally().lose(Loss::Backend, count);
    }

    fn dropped(context) -> u64 {
        crate::backend::monitor::note_progress();
        context.tracer().dropped.load(Relaxed) + context.tally().dropped()
    }

    fn stop(context, status: i32) {
        context.tracer().stop(Stopped::Exit(status));
    }

    fn fail(context, message: tt_bytes) {
        context.tracer().fail(context.stage.into(), &String::from_utf8_lossy(message.get().unwrap_or_default()));
    }

    fn frames(context, stack: tt_value, visit: unsafe extern "C" fn(*mut c_void, *const tt_frame) -> bool, data: *mut c_void) -> bool {
        stacks::walk(context.source, Value::from_raw(stack), |frame| visit(data, &frame.raw()))
    }

    fn aggregate_number(context, table: u32, keys: *const tt_value, count: u32, value: tt_value, times: i64) -> u64 {
        let Some(value) = Number::of(Value::from_raw(value)) else {
            context.tally().lose(Loss::Backend, 1);
            return 0;
        };
        context.aggregate(table, lent(keys.cast(), count), value, times)
    }

    fn entry_time(context) -> u64 {
        context.entry_time()
    }

    fn is_recursive(context) -> bool {
        context.is_recursive()
    }

    fn spend(context) -> bool {
        context.spend()
    }

    fn ending(context) -> tt_bytes {
        context.tracer().ending.get().map_or(tt_bytes::NONE, |ending| tt_bytes::of(ending.as_bytes()))
    }

    fn digest(context, value: tt_value, out: *mut u64) -> bool {
        let source = context.source;
        super::digest::of(source, Value::from_raw(value), &mut context.buffers().1.text).map(|digest| out.write(digest)).is_some()
    }

    fn has_raised(context) -> bool {
        let shape = context.probe.shape;
        shape.role == Role::Exception || shape.raised_argument.is_some_and(|place| context.argument(place).as_int() == Some(1))
    }

    fn revision(context) -> u64 {
        context.revision()
    }

    fn inner_time(context) -> u64 {
        context.inner_time()
    }

    fn request(context) -> u64 {
        context.request()
    }

    fn task_text(context, task: tt_value, which: u32) -> tt_value {
        let which = [Naming::Name, Naming::Kind, Naming::Group].get(which as usize);
        which.map(|which| context.source.task_text(Value::from_raw(task), *which)).unwrap_or_default().raw()
    }

    fn ask_name(context, task: tt_value) {
        context.note_task(Value::from_raw(task));
    }

    fn named_task(context, index: usize, out: *mut tt_bytes) -> bool {
        // A text stays where it is as the list grows.
        let names = crate::sys::lock(&context.tracer().names);
        let lend = |(text, name): &(String, String)| [text, name].map(|its| tt_bytes::of(its.as_bytes()));
        names.get(index).map(|pair| out.cast::<[tt_bytes; 2]>().write(lend(pair))).is_some()
    }
}

services! {
    const fn extensions() -> Extensions {}

    fn hold(context, most: usize, size: u32) -> bool {
        context.hold(most, size)
    }

    fn held(context) -> usize {
        context.held()
    }

    fn release(context, first: usize, count: usize) -> usize {
        context.release(first, count)
    }

    fn discard(context, first: usize, count: usize) -> usize {
        context.discard(first, count)
    }

    fn replace(context, index: u32, value: tt_value) {
        context.replace(index, Value::from_raw(value));
    }

    fn with_element(context, whole: tt_value, index: u32, part: tt_value) -> tt_value {
        context.with_element(Value::from_raw(whole), index, Value::from_raw(part)).unwrap_or_default().raw()
    }

    fn cut(context, whole: tt_value, count: u32) -> tt_value {
        context.cut(Value::from_raw(whole), count).unwrap_or_default().raw()
    }

    fn build(context, kind: u8, elements: *const tt_value, count: u32) -> tt_value {
        context.build(kind, lent(elements.cast(), count)).unwrap_or_default().raw()
    }

    fn emit(context, probe: u32, arguments: *const tt_value, count: u32) {
        context.emit(probe, lent(arguments.cast(), count));
    }
}

/// # Safety
/// `start` must lead to `count` items, unless that is 0.
#[inline]
unsafe fn lent<'a, T>(start: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(start, count as usize) } }
}

/// # Safety
/// `start` must lead to `count` items that nobody else is using, unless that is 0.
#[inline]
unsafe fn lent_mut<'a, T>(start: *mut T, count: usize) -> &'a mut [T] {
    // SAFETY: the caller's promise.
    if count == 0 { &mut [] } else { unsafe { slice::from_raw_parts_mut(start, count) } }
}

impl<'a, S: Source> EventContext<'a, S> {
    #[inline(always)]
    pub(super) fn argument(&mut self, index: usize) -> Value<'a> {
        match self.probe.shape {
            shape if self.edits.is_some() && index < shape.arguments.len() => self.edited_argument(index),
            shape if shape.depth_argument == Some(index) => self.depth().into(),
            shape if index < shape.arguments.len() => self.source.argument(index),
            _ => Value::NONE,
        }
    }

    #[inline(never)]
    fn edited_argument(&mut self, index: usize) -> Value<'a> {
        let edits = self.edits.take();
        let value = edits.and_then(|edits| edits.part_at(index)).unwrap_or_else(|| self.argument(index));
        self.edits = edits;
        value
    }

    /// Past the last field, the name is null.
    #[inline]
    pub(super) fn field(&mut self, index: usize) -> (*const c_char, Value<'a>) {
        let (count, source) = (self.field_count, self.source);
        let field = match index.checked_sub(source.field_count()) {
            // SAFETY: `add_field` has stored it, in this event.
            Some(index) => self.buffers().1.fields.all[..count]
                .get(index)
                .map(|field| (field.name, unsafe { Value::from_raw(field.value) })),
            None => source.field(index).map(|(name, value)| (name.as_ptr(), value)),
        };
        let edited = |value| {
            self.edits
                .and_then(|edits| edits.part_at(self.probe.shape.arguments.len() + index))
                .unwrap_or(value)
        };
        field.map_or((ptr::null(), Value::NONE), |(name, value)| (name, edited(value)))
    }

    #[inline(always)]
    fn arguments(&mut self, out: &mut [MaybeUninit<Value<'a>>]) {
        let (shape, source) = (self.probe.shape, self.source);
        let (own, beyond) = out.split_at_mut(out.len().min(shape.arguments.len()));
        // Where a place is a constant, the host's choice among its arguments is made as it is compiled.
        let depth = shape.depth_argument.unwrap_or(usize::MAX);
        macro_rules! lend {
            ($($index:expr),*) => {'all: {$(
                let Some(place) = own.get_mut($index) else { break 'all };
                place.write(if $index == depth { self.depth().into() } else { source.argument($index) });
            )*}};
        }
        lend!(0, 1, 2, 3, 4, 5);
        (6..own.len()).for_each(|index| lend!(index));
        if self.edits.is_some() {
            own.iter_mut()
                .enumerate()
                .for_each(|(index, place)| _ = place.write(self.edited_argument(index)));
        }
        beyond.fill(MaybeUninit::new(Value::NONE));
    }

    /// It is a field, so that held and recorded events keep it.
    pub(super) fn request(&mut self) -> u64 {
        let count = self.source.field_count() + self.field_count;
        // SAFETY: a field's name lasts as long as the tracer.
        let is_it = |(name, _): &(*const c_char, Value)| unsafe { CStr::from_ptr(*name) } == c"request";
        (0..count).map(|index| self.field(index)).find(is_it).and_then(|(_, id)| id.as_int()).unwrap_or(0)
            as u64
    }

    /// Gives the event its task's request. False if it is a hop of none.
    #[inline(never)]
    pub(super) fn add_request(&mut self) -> bool {
        let Some([request, hop]) = super::requests::of(self.raw.task).filter(|_| !self.source.is_deferred())
        else {
            return !ptr::eq(self.probe, &super::requests::HOP[0]);
        };
        self.add_field(c"request".as_ptr(), request.into());
        if self.tracer().may_read() & tracetap_abi::raw::TT_RECORDS_HOPS != 0 {
            self.add_field(c"hop".as_ptr(), hop.into());
            let outer = super::requests::traceparent(self.raw.task);
            outer.and_then(|text| self.add_field(c"traceparent".as_ptr(), Value::text(&text[..])));
        }
        true
    }

    fn add_field(&mut self, name: *const c_char, value: Value) -> Option<()> {
        let (count, used) = (self.field_count, self.field_text_used);
        let text = value.as_plain_bytes();
        let scratch = self.buffers().1;
        let mut value = value.raw();
        if let Some(text) = text {
            let copy = scratch.fields.text.get_mut(used..used + text.len())?;
            copy.copy_from_slice(text);
            (value.bits, value.flags) = (copy.as_ptr().expose_provenance() as u64, 0);
        }
        *scratch.fields.all.get_mut(count)? = tt_field { name, value };
        (self.needs_reset, self.field_count, self.field_text_used) =
            (true, count + 1, used + text.map_or(0, <[u8]>::len));
        Some(())
    }

    fn record(&mut self, kind: RecordKind, payload: &[u8]) -> bool {
        let (tracer, time, stage) = (self.tracer(), self.time(), self.stage);
        let half = self.half();
        let kept = tracer.record_budget.reserve(&mut half.records.0, record::HEAD + payload.len());
        if kept {
            half.records.push(time, kind, stage, payload);
        } else if kind != RecordKind::Warning {
            half.tally.lose(Loss::Output, 1);
        }
        tracer.wake_keeper();
        kept
    }
}
