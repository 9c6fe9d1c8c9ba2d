//! Declaring probes.

use crate::boundary::{Result, attempt, sized};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, c_char};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::{ptr, slice};
use tracetap_abi::{ArgumentType, Role, raw};
use tracetap_core::c::{c_string, ended, string};
use tracetap_core::host;
use tracetap_core::probe::{Family, MOST_ARGUMENTS, Place, Probe, Shape};

const TYPES: [ArgumentType; 3] = [ArgumentType::Integer, ArgumentType::Text, ArgumentType::Any];
const ROLES: [Role; 4] = [Role::Instant, Role::Entry, Role::Return, Role::Exception];

/// Why the first declaration to be refused was. A constructor has nobody to tell, so tracers are told.
pub static REFUSAL: OnceLock<String> = OnceLock::new();

/// `tracetap_probe`.
#[repr(C)]
pub struct Site {
    enabled: AtomicBool,
    declared: AtomicPtr<Declared>,
}

pub struct Declared {
    pub probe: &'static Probe,
    pub family: Family,
}

impl Site {
    /// Acquire: the flag is read with no ordering, so this is what makes the probe visible.
    #[inline]
    pub fn declared(&self) -> Option<&'static Declared> {
        // SAFETY: it is NULL, or what `declare` has leaked.
        unsafe { self.declared.load(Acquire).as_ref() }
    }
}

/// `tracetap_shape`.
#[repr(C)]
pub struct RawShape {
    size: u32,
    role: raw::tt_role,
    provider: *const c_char,
    name: *const c_char,
    arguments: *const c_char,
}

fn check_name(what: &str, name: &str, marks: &str) -> Result {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    if is_word {
        Ok(())
    } else {
        Err(format!("{name:?} cannot name {what}; use letters, digits and {marks}").into())
    }
}

fn parse_arguments(text: &str) -> Result<Vec<(&str, ArgumentType)>> {
    let mut arguments = Vec::new();
    for argument in text.split(',').map(str::trim).filter(|argument| !argument.is_empty()) {
        let (name, given) = argument.split_once(':').unwrap_or((argument, ""));
        let (name, holds) = (name.trim(), TYPES.into_iter().find(|holds| holds.name() == given.trim()));
        let holds =
            holds.ok_or_else(|| format!("write {argument:?} as NAME:integer, NAME:text or NAME:any"))?;
        check_name("an argument", name, "_")?;
        if arguments.iter().any(|(other, _)| *other == name) {
            return Err(format!("two arguments are named {name}").into());
        }
        if arguments.len() == MOST_ARGUMENTS {
            return Err(format!("a probe has at most {MOST_ARGUMENTS} arguments").into());
        }
        arguments.push((name, holds));
    }
    Ok(arguments)
}

fn make_shape(role: raw::tt_role, [provider, name, arguments]: &[String; 3]) -> Result<&'static Shape> {
    check_name("a provider", provider, "_-")?;
    check_name("a probe", name, "_-")?;
    if ["dtrace", "profile"].contains(&provider.as_str()) {
        return Err(format!("the provider {provider} is tracetap's; choose another name").into());
    }
    let role =
        ROLES.into_iter().find(|known| *known as u32 == role).ok_or_else(|| format!("{role} is no role"))?;
    let keep = |(name, holds)| (&*Box::<CStr>::leak(c_string(name).into()), holds);
    let arguments: Vec<_> = parse_arguments(arguments)?.into_iter().map(keep).collect();
    Ok(Shape::new(provider.clone().leak(), name.clone().leak(), &arguments).with_role(role).leak())
}

/// # Safety
/// It must be NULL, or shapes that end in NULL.
pub unsafe fn read_shapes(shapes: *const *const RawShape) -> Result<Vec<&'static Shape>> {
    // A VM gives the same shapes for every function. Each thread has its own, so that a `fork` finds no lock held.
    type Made = HashMap<(raw::tt_role, [String; 3]), &'static Shape>;
    thread_local!(static MADE: RefCell<Made> = RefCell::default());
    let read = |shape| {
        // SAFETY: the caller's promise.
        let key = unsafe {
            let RawShape { role, provider, name, arguments, .. } = sized(shape, "tracetap_shape")?;
            (role, [provider, name, arguments].map(|text| string(text)))
        };
        if let Ok(Some(shape)) = MADE.try_with(|made| made.borrow().get(&key).copied()) {
            return Ok(shape);
        }
        let (role, words @ [provider, name, _]) = &key;
        let shape =
            make_shape(*role, words).map_err(|why| format!("cannot declare {provider}:::{name}: {why}"))?;
        let _ = MADE.try_with(|made| made.borrow_mut().insert(key, shape));
        Ok(shape)
    };
    // SAFETY: the caller's promise.
    unsafe { ended(shapes) }.map(read).collect()
}

fn declare(sites: &'static [Site], place: Place, shapes: &[&'static Shape]) -> Result {
    if let Some(Declared { probe, .. }) = sites.iter().find_map(Site::declared) {
        return Err(format!("this tracetap_probe is {} already", probe.full_name).into());
    }
    host::pin(sites.as_ptr().cast());
    let family = Probe::flagged(place, shapes.iter().copied().zip(sites.iter().map(|site| &site.enabled)));
    for (site, probe) in sites.iter().zip(family) {
        site.declared.store(ptr::from_mut(Box::leak(Box::new(Declared { probe, family }))), Release);
    }
    host::introduce(&[family]);
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tracetap_declare(
    sites: *const Site,
    module: *const c_char,
    function: *const c_char,
    shapes: *const *const RawShape,
) -> bool {
    // SAFETY: the header's contract: there is a site for each shape, and they last for ever.
    let work = || unsafe {
        let (shapes, module, function) = (read_shapes(shapes)?, string(module), string(function));
        if sites.is_null() || shapes.is_empty() {
            return Err("tracetap_declare needs probes, and a shape for each".into());
        }
        let place = Place { module: &module, function: &function, function_alias: None };
        declare(slice::from_raw_parts(sites, shapes.len()), place, &shapes)
    };
    attempt(|| work().inspect_err(|why| _ = REFUSAL.set(format!("the program has a faulty probe: {why}"))))
        .is_some()
}
