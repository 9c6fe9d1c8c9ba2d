//! Declaring probes.

use crate::boundary::{Result, attempt, sized};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::c_char;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::{ptr, slice};
use tracetap_abi::{Role, raw};
use tracetap_host::c::{ended, string};
use tracetap_host::declared::{Declaration, argument_type};
use tracetap_host::{self as host, Family, Location, Probe, Shape};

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

fn make_shape(role: raw::tt_role, [provider, name, arguments]: &[String; 3]) -> Result<&'static Shape> {
    let parse = |argument: &str| {
        let (name, holds) = argument.split_once(':').unwrap_or((argument, ""));
        let holds = argument_type(holds.trim())
            .ok_or_else(|| format!("write {argument:?} as NAME:integer, NAME:text or NAME:any"))?;
        Ok((name.trim().into(), holds))
    };
    let arguments = arguments
        .split(',')
        .map(str::trim)
        .filter(|argument| !argument.is_empty())
        .map(parse)
        .collect::<Result<_>>()?;
    let declaration = Declaration { provider: provider.clone(), name: name.clone(), arguments };
    declaration.check(&[], "_-")?;
    let role =
        ROLES.into_iter().find(|known| *known as u32 == role).ok_or_else(|| format!("{role} is no role"))?;
    Ok(declaration.into_shape().with_role(role).leak())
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

fn declare(sites: &'static [Site], place: Location, shapes: &[&'static Shape]) -> Result {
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
        let place = Location { module: &module, function: &function, ..Location::default() };
        declare(slice::from_raw_parts(sites, shapes.len()), place, &shapes)
    };
    attempt(|| work().inspect_err(|why| _ = REFUSAL.set(format!("the program has a faulty probe: {why}"))))
        .is_some()
}
