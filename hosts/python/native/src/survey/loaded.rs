//! The modules that are loaded, and the functions that they hold.

use super::{Found, Functions};
use crate::functions::{Sort, names_of};
use crate::python::{Budget, CFunction, Code, Gil, Object, Text};
use std::collections::BTreeSet;
use tracetap_cpython::module_named;

pub fn modules(gil: Gil) -> Vec<String> {
    let budget = Budget::new();
    let all = Object::modules(gil).into_iter().flat_map(|modules| modules.pairs(&budget));
    all.filter_map(|[name, _]| name.to_name()).collect()
}

/// What a `staticmethod`, a `classmethod`, a bound method or a `property` holds.
fn wrapped(member: Object) -> impl Iterator<Item = Object> {
    let names: &[&[u8]] = match member.class().class_name() {
        Some(b"staticmethod" | b"classmethod" | b"method") => &[b"__func__"],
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
    let (mut codes, mut seen) = (Vec::<(Code, _)>::new(), BTreeSet::new());
    while let Some(namespace) = namespaces.pop() {
        let members = namespace.pairs(&budget).flat_map(|[_, member]| wrapped(member).chain([member]));
        for member in members {
            if let Some(code) = member.function_code() {
                let name = member.attribute(b"__globals__").and_then(|all| all.get(b"__name__")?.as_text());
                codes.extend(is_its(name).then_some((code, Some(member))));
            } else if member.class_name().is_some()
                && is_its(member.class_module(&budget))
                && seen.insert(member.raw())
            {
                namespaces.extend(member.namespace());
            }
        }
    }
    let mut found = Functions::new();
    while let Some((code, function)) = codes.pop() {
        if seen.insert(code.object().raw()) {
            found.insert(names_of(code, function));
            codes.extend(code.nested().map(|code| (code, None)));
        }
    }
    Some(found)
}

/// The function that an object is, or that it wraps for a decorator.
fn identify(object: Object) -> Option<Found> {
    const MAX_WRAPPERS: usize = 16;
    let function = std::iter::successors(Some(object), |outer| {
        wrapped(*outer).next().or_else(|| outer.attribute(b"__wrapped__"))
    })
    .take(MAX_WRAPPERS)
    .last()?;
    if let Some(in_c) = CFunction::of(function) {
        let [module, name, qualname] = in_c.names();
        return Some((module, ([name, qualname], Sort::InC)));
    }
    let names = names_of(function.function_code()?, Some(function));
    Some((module_named(function.attribute(b"__globals__")?.get(b"__name__")?.to_name()?), names))
}

/// What a module has under a dotted name, wherever that is defined. A name that the module lacks is looked for among
/// the methods of its classes in C.
pub fn find(gil: Gil, module: &str, name: &str) -> Option<Found> {
    let (module, budget) = (Object::module(gil, module.as_bytes())?, &Budget::new());
    let member = |owner, name: &str| {
        let mut owners = std::iter::once(owner).chain(Object::lineage(owner)).chain(owner.class().lineage());
        owners.find_map(|owner| owner.namespace()?.get(name.as_bytes(), budget))
    };
    let in_classes = || {
        let classes = module.namespace()?.pairs(budget).filter(|[_, class]| class.class_name().is_some());
        let mut methods = classes.filter_map(|[_, class]| class.namespace()?.get(name.as_bytes(), budget));
        methods.find(|method| method.is_builtin())
    };
    identify(name.split('.').try_fold(module, member).or_else(in_classes)?)
}
