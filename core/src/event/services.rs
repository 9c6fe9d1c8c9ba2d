//! The functions that backends call on an event: `tt_core`, made for each kind of source.
//!
//! Each `SAFETY` note here rests on the ABI's rule: they are called within a callback, on its thread,
//! with its event, with values that it lent or that are plain, and with buffers as long as stated.

use super::firing::Firing;
use super::values::{self, is_live};
use crate::host::{Page, Source};
use crate::results::record::{self, RecordKind};
use crate::results::summary::{Loss, Stopped};
use crate::tracer::own_probes::UPKEEP;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::{ptr, slice};
use tracetap_abi::Value;
use tracetap_abi::raw::{tt_bytes, tt_core, tt_event, tt_field, tt_value};

/// Defines the services, each with its event as a `Firing`, and the table of them.
macro_rules! services {
    ($(fn $name:ident($firing:ident $(, $argument:ident: $type:ty)*) $(-> $result:ty)? $body:block)*) => {
        $(unsafe extern "C" fn $name<S: Source>(event: *const tt_event $(, $argument: $type)*) $(-> $result)? {
            // SAFETY: see the module's note. The event is the first member of a `Firing<S>`, which
            // the core does not touch while the backend runs.
            #[allow(unused_unsafe, reason = "one block serves every body")]
            unsafe {
                let firing = event.cast::<Firing<S>>().cast_mut();
                let serve = AssertUnwindSafe(|| {
                    let $firing = &mut *firing;
                    $body
                });
                catch_unwind(serve).unwrap_or_else(|_| {
                    (*firing).tracer().fail((*firing).stage.into(), "the core panicked in serving it");
                    // Zero is "nothing" in every result.
                    std::mem::zeroed()
                })
            }
        })*

        #[inline]
        pub fn table<S: Source>() -> &'static tt_core {
            &const { tt_core { size: size_of::<tt_core>() as u32, $($name: $name::<S>),* } }
        }
    };
}

services! {
    fn argument(firing, index: u32) -> tt_value {
        firing.argument(index as usize).raw()
    }

    fn arguments(firing, out: *mut tt_value, count: u32) {
        firing.arguments(lent_mut(out.cast(), count as usize));
    }

    fn task(firing) -> tt_value {
        firing.source.task().raw()
    }

    fn time(firing) -> u64 {
        firing.time()
    }

    fn caller(firing) -> tt_value {
        firing.source.caller().raw()
    }

    fn stack(firing, frames: u32) -> tt_value {
        firing.source.stack(frames).raw()
    }

    fn field(firing, index: u32) -> tt_field {
        let (count, source, index) = (firing.field_count, firing.source, index as usize);
        let field = match index.checked_sub(source.field_count()) {
            Some(index) => firing.buffers().1.fields[..count].get(index).copied(),
            None => source.field(index).map(|(name, value)| tt_field { name: name.as_ptr(), value: value.raw() }),
        };
        field.unwrap_or(tt_field { name: ptr::null(), value: Value::NONE.raw() })
    }

    fn elements(firing, cursor: *mut tt_value, skip: usize, out: *mut tt_value, capacity: usize) -> usize {
        let cursor = &mut *cursor.cast::<Value>();
        if !is_live(*cursor) || capacity == 0 {
            return 0;
        }
        let mut page = Page::new(slice::from_raw_parts_mut(out.cast(), capacity));
        firing.source.elements(cursor, skip, &mut page);
        page.written()
    }

    fn length(firing, value: tt_value, limit: usize) -> usize {
        let value = Value::from_raw(value);
        let length = if is_live(value) { firing.source.length(value, limit) } else { value.raw().length as usize };
        length.min(limit)
    }

    fn lookup(firing, map: tt_value, key: tt_value) -> tt_value {
        let map = Value::from_raw(map);
        if is_live(map) { firing.source.lookup(map, Value::from_raw(key)) } else { Value::NONE }.raw()
    }

    fn text(firing, value: tt_value, buffer: *mut u8, capacity: usize) -> tt_bytes {
        values::text(firing.source, Value::from_raw(value), lent_mut(buffer, capacity)).map_or(tt_bytes::NONE, tt_bytes::of)
    }

    fn format(firing, value: tt_value, buffer: *mut u8, capacity: usize) -> usize {
        values::format(firing.source, Value::from_raw(value), lent_mut(buffer, capacity)).len()
    }

    fn memory(firing, value: tt_value) -> i64 {
        firing.source.memory(Value::from_raw(value)).map_or(-1, |size| size as i64)
    }

    fn add_field(firing, name: *const c_char, value: tt_value) -> bool {
        firing.add_field(name, Value::from_raw(value)).is_some()
    }

    fn weigh(firing, factor: f64) {
        firing.untidy = true;
        firing.raw.weight *= factor;
    }

    fn skip(firing, count: u64) -> bool {
        firing.skip(count)
    }

    fn task_state(firing, create: bool) -> *mut u64 {
        let first = firing.tracer().stages[usize::from(firing.stage)].first_task_word;
        firing.hold_task(create).map_or(ptr::null_mut(), |task| task.words()[first..].as_ptr().cast_mut().cast())
    }

    fn remember(firing, word: u64) -> bool {
        firing.remember(word)
    }

    fn recall(firing) -> u64 {
        firing.recall()
    }

    fn recall_parent(firing) -> u64 {
        firing.recall_around(false)
    }

    fn recall_root(firing) -> u64 {
        firing.recall_around(true)
    }

    fn aggregate(firing, table: u32, keys: *const tt_value, count: u32, value: i64, times: i64) -> u64 {
        firing.aggregate(table, lent(keys.cast(), count), value, times)
    }

    fn show(firing, fields: *const tt_field, count: u32, width: u32) -> bool {
        let fields = lent(fields, count).iter().map(|field| (CStr::from_ptr(field.name), Value::from_raw(field.value)));
        let (source, probe, weight) = (firing.source, firing.probe, firing.raw.weight);
        firing.note_task(source.task());
        fields.clone().for_each(|(_, value)| firing.note_task(value));
        let scratch = firing.buffers().1;
        let width = (width as usize).min(scratch.text.len());
        record::encode_event(&mut scratch.bytes, source, probe, weight, fields, &mut scratch.text, width);
        let event = std::mem::take(&mut scratch.bytes);
        let kept = firing.record(RecordKind::Event, &event);
        firing.buffers().1.bytes = event;
        kept
    }

    fn write(firing, text: tt_bytes) -> bool {
        firing.record(RecordKind::Text, text.get().unwrap_or_default())
    }

    fn send(firing, data: tt_bytes) -> bool {
        firing.record(RecordKind::Data, data.get().unwrap_or_default())
    }

    fn stream(firing, data: tt_bytes) -> bool {
        let (tracer, data) = (firing.tracer(), data.get().unwrap_or_default());
        tracer.wake_keeper();
        ptr::eq(firing.probe, &UPKEEP[0]) && tracer.stream.push(firing.time(), firing.stage, data, tracer.stream_room())
    }

    fn warn(firing, message: tt_bytes) {
        firing.record(RecordKind::Warning, message.get().unwrap_or_default());
    }

    fn error(firing, message: tt_bytes) {
        firing.tally().errors += 1;
        if let Some(message @ [_, ..]) = message.get() {
            firing.record(RecordKind::Warning, message);
        }
    }

    fn lose(firing, count: u64) {
        firing.tally().lose(Loss::Backend, count);
    }

    fn dropped(firing) -> u64 {
        crate::watch::note_progress();
        firing.tracer().dropped.load(Relaxed) + firing.tally().dropped()
    }

    fn stop(firing, status: i32) {
        firing.tracer().stop(Stopped::Exit(status));
    }

    fn fail(firing, message: tt_bytes) {
        firing.tracer().fail(firing.stage.into(), &String::from_utf8_lossy(message.get().unwrap_or_default()));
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

impl<'a, S: Source> Firing<'a, S> {
    #[inline(always)]
    fn argument(&mut self, index: usize) -> Value<'a> {
        match self.probe.shape {
            shape if shape.depth_argument == Some(index) => self.depth().into(),
            shape if index < shape.arguments.len() => self.source.argument(index),
            _ => Value::NONE,
        }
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
        beyond.fill(MaybeUninit::new(Value::NONE));
    }

    fn add_field(&mut self, name: *const c_char, value: Value) -> Option<()> {
        let (count, used) = (self.field_count, self.field_text_used);
        let text = value.as_plain_bytes();
        let scratch = self.buffers().1;
        let mut value = value.raw();
        if let Some(text) = text {
            let copy = scratch.field_text.get_mut(used..used + text.len())?;
            copy.copy_from_slice(text);
            (value.bits, value.flags) = (copy.as_ptr().expose_provenance() as u64, 0);
        }
        *scratch.fields.get_mut(count)? = tt_field { name, value };
        (self.untidy, self.field_count, self.field_text_used) =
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
