//! Which greenlet a thread is running. The one that it began with is the thread itself.

use super::numbers;
use crate::python::{Budget, Frame, FrameCopy, Gil, Object, Owned};
use std::cell::Cell;

thread_local!(
    /// The host hears of this thread's switches.
    pub static IS_WATCHED: Cell<bool> = const { Cell::new(false) }
);

/// One of the module's functions, unless the program has replaced it.
pub fn function<'g>(gil: Gil<'g>, name: &[u8]) -> Option<Object<'g>> {
    Object::module(gil, b"greenlet._greenlet")?.attribute(name).filter(|function| function.is_builtin())
}

/// A property that its class or a base defines in C.
pub fn property<'g>(greenlet: Object<'g>, name: &[u8]) -> Option<Owned<'g>> {
    let mut getters =
        greenlet.class().lineage().filter_map(|class| class.namespace()?.get(name, &Budget::new()));
    getters.find_map(|getter| getter.get_from(greenlet))
}

pub fn running(gil: Gil) -> Option<u64> {
    number(*function(gil, b"getcurrent")?.call(&[]).ok()?)
}

pub fn number(greenlet: Object) -> Option<u64> {
    let gil = greenlet.gil();
    numbers::find(gil, greenlet.raw().addr()).or_else(|| {
        let parent = class(gil)?.attribute(b"parent")?.get_from(greenlet)?;
        let name = || Some(greenlet.attribute(b"name")?.own());
        (!parent.is(Object::none(gil))).then(|| numbers::of_object(greenlet, || "Greenlet", name))?
    })
}

fn class(gil: Gil) -> Option<Object> {
    Object::module(gil, b"greenlet._greenlet")?.attribute(b"greenlet")
}

/// Nothing lists them, so this goes through all the objects that the collector knows.
pub fn all(gil: Gil) -> Vec<Owned> {
    let objects = class(gil).and_then(|_| {
        Owned::builtin_module(gil, c"gc")?
            .attribute(b"get_objects")
            .filter(|its| its.is_builtin())?
            .call(&[])
            .ok()
    });
    let Some((objects, class)) = objects.zip(class(gil)) else { return Vec::new() };
    let mut last = None;
    let is_greenlet = |object: &Object| {
        let known = last.take().filter(|(its, _)| *its == object.class().raw());
        last.insert(
            known
                .unwrap_or_else(|| (object.class().raw(), object.class().lineage().any(|its| its.is(class)))),
        )
        .1
    };
    objects.items().filter(is_greenlet).map(Object::own).collect()
}

pub fn name(greenlet: Object) -> String {
    let name = greenlet.attribute(b"name").and_then(Object::to_name);
    name.unwrap_or_else(|| format!("Greenlet at {:#x}", greenlet.raw().addr()))
}

/// At most so many frames of each, innermost first. One that is not waiting has none.
pub fn frames<'g>(gil: Gil<'g>, greenlets: &[Owned<'g>], most: usize) -> Vec<Vec<FrameCopy<'g>>> {
    let getter = class(gil).and_then(|class| class.attribute(b"gr_frame")).filter(|_| !greenlets.is_empty());
    let Some(getter) = getter else { return Vec::new() };
    let frames = |greenlet: &Owned<'g>| {
        let top = getter.get_from(**greenlet).filter(|frame| !frame.is(Object::none(gil)))?;
        // SAFETY: it is a frame's object. Asking for it has made greenlet take the C stack's frames out of the chain.
        Some(unsafe { Frame::of_object(gil, top.raw()) }.and_callers().take(most).map(Frame::copy).collect())
    };
    gil.alone(|| greenlets.iter().map(|greenlet| frames(greenlet).unwrap_or_default()).collect())
}
