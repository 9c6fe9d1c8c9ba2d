//! An event of the core, as the language's runtime sees one.

use std::cell::Cell;
use tracetap_abi::Naming;
use tracetap_abi::{Event, Table, Value};
use tracetap_dlang::runtime::Firing;

/// With it, whether a clause may run; `None` until one of the tracer's limited events has been asked for.
pub struct LiveEvent<'a>(pub &'a Event<'a>, pub Cell<Option<bool>>);

/// Defines functions that are the event's own.
macro_rules! forward {
    ($(fn $name:ident $(<$lent:lifetime>)? ($($argument:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        #[inline]
        fn $name $(<$lent>)? (&self, $($argument: $ty),*) -> $result {
            self.0.$name($($argument),*)
        }
    )*};
}

impl<'a> Firing<'a> for LiveEvent<'a> {
    forward! {
        fn argument(index: usize) -> Value<'a>;
        fn task() -> Value<'a>;
        fn caller() -> Value<'a>;
        fn task_id() -> u64;
        fn thread_id() -> u32;
        fn time() -> u64;
        fn times() -> u64;
        fn weight() -> f64;
        fn element(value: Value<'a>, index: usize) -> Value<'a>;
        fn lookup(map: Value<'a>, key: Value) -> Value<'a>;
        fn length(value: Value, limit: usize) -> usize;
        fn memory(value: Value) -> Option<u64>;
        fn text<'b>(value: Value<'b>, buffer: &'b mut [u8]) -> Option<&'b [u8]>;
        fn format<'b>(value: Value, buffer: &'b mut [u8]) -> &'b str;
        fn task_state(create: bool) -> Option<&'a [Cell<u64>]>;
        fn stop(status: i32) -> ();
        fn entry_time() -> Option<u64>;
        fn is_recursive() -> bool;
        fn inner_time() -> u64;
        fn request() -> Option<u64>;
        fn task_text(task: Value<'a>, which: Naming) -> Value<'a>;
        fn digest(value: Value) -> Option<u64>;
    }

    fn field(&self, name: &str) -> Option<Value<'a>> {
        self.0.fields().find(|(known, _)| known.to_bytes() == name.as_bytes()).map(|(_, value)| value)
    }

    fn stack(&self, frames: usize) -> Value<'a> {
        self.0.stack(frames as u32)
    }

    fn cpu(&self) -> u32 {
        rustix::thread::sched_getcpu() as u32
    }

    #[inline]
    fn aggregate(&self, table: usize, keys: &[Value], value: Value, times: i64) {
        self.0.aggregate_number(Table(table as u32), keys, value, times);
    }

    #[inline]
    fn spend(&self) -> bool {
        let may_run = self.1.get().unwrap_or_else(|| self.0.spend());
        self.1.set(Some(may_run));
        may_run
    }

    fn send(&self, message: &[u8]) {
        self.0.send(message);
    }

    fn count_error(&self) {
        self.0.error("");
    }

    fn count_drop(&self) {
        self.0.lose(1);
    }
}
