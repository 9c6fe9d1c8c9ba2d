//! The modules that are loaded, and the functions that they hold.

use super::Functions;
use crate::functions::module_named;
use crate::python::{Budget, Code, Gil, Object, Text};
use std::collections::BTreeSet;

pub fn modules(gil: Gil) -> Vec<String> {
    let budget = Budget::new();
    let all = Object::modules(gil).into_iter().flat_map(|modules| modules.pairs(&budget));
    all.filter_map(|[name, _]| name.to_name()).collect()
}

/// What a `staticmethod`, a `classmethod` or a `property` holds.
fn wrapped(member: Object) -> impl Iterator<Item = Object> {
    let names: &[&[u8]] = match member.class().class_name() {
        Some(b"staticmethod" | b"classmethod") => &[b"__func__"],
        Some(b"property") => &[b"fget", b"fset", b"fdel"],
        _ => &[],
    };
    names.iter().filter_map(move |name| member.attribute(name))
}

/// The functions that a module defines, in itself, its classes and its other functions. `None` if it is
/// not loaded. In a huge one only some are found, and the others get their probes when they are called.
pub fn functions(gil: Gil, module: &str) -> Option<Functions> {
    let budget = Budget::new();
    let is_its = |name: Option<Text>| name.is_some_and(|name| module_named(name.to_name()) == module);
    let mut namespaces = vec![Object::module(gil, module.as_bytes())?.namespace()?];
    let (mut codes, mut seen) = (Vec::<Code>::new(), BTreeSet::new());
    while let Some(namespace) = namespaces.pop() {
        let members = namespace.pairs(&budget).flat_map(|[_, member]| wrapped(member).chain([member]));
        for member in members {
            if let Some(code) = member.function_code() {
                let name = member.attribute(b"__globals__").and_then(|all| all.get(b"__name__")?.as_text());
                codes.extend(is_its(name).then_some(code));
            } else if member.class_name().is_some()
                && is_its(member.class_module(&budget))
                && seen.insert(member.raw())
            {
                namespaces.extend(member.namespace());
            }
        }
    }
    let mut found = Functions::new();
    while let Some(code) = codes.pop() {
        if seen.insert(code.object().raw()) {
            let [_, name, qualname] = code.names();
            found.extend(name.zip(qualname).map(|(name, qualname)| [name, qualname].map(Text::to_name)));
            codes.extend(code.nested());
        }
    }
    Some(found)
}
