//! Which greenlet a thread is running. The one that it began with is the thread itself.

use super::numbers;
use crate::python::{Gil, Object};

pub fn running(gil: Gil) -> Option<u64> {
    let module = Object::module(gil, b"greenlet._greenlet")?;
    let current = module.attribute(b"getcurrent").filter(|function| function.is_builtin())?.call(&[]).ok()?;
    numbers::find(gil, current.raw().addr()).or_else(|| {
        let parent = module.attribute(b"greenlet")?.attribute(b"parent")?.get_from(*current)?;
        let name = || Some(current.attribute(b"name")?.own());
        (!parent.is(Object::none(gil))).then(|| numbers::of_object(*current, "Greenlet", name))?
    })
}
