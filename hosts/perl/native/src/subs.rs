//! The subs that have probes. A sub is known by its package and name, so it keeps its probes when it is
//! defined again, and the anonymous subs of a package share theirs.
//!
//! A sub's probes are made when it is first called under a tracer, or when a description names it.
//! Only an interpreter's own thread can read its symbol tables, and that may be asleep in a system call
//! when a tracer comes. So the names are written down beforehand, in a list.

use crate::interpreters::{Request, registry};
use crate::probes::{SUB_SHAPES, is_of_subs};
use crate::shim::{Name, Perl};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};
use tracetap_host as host;
use tracetap_host::Lazy;
use tracetap_host::{Description, Family, Location, Probe};

/// Probes are never freed, and a program may make up names for ever. Those past this many are `OTHER`.
pub const MAX_SUBS: usize = 50_000;
const OTHER: &str = "(other)";
/// How old a list may be for a new tracer, and how long that waits for a fresh one.
const FRESH: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_millis(100);

pub struct Sub {
    /// `None` for tracetap's own.
    pub probes: Option<Family>,
    pub package: String,
    pub name: String,
    /// The C file of an XS sub, which may be gone by the time of its return.
    pub xs_file: OnceLock<Box<[u8]>>,
}

#[derive(Default)]
pub struct Subs {
    known: HashMap<(String, String), &'static Sub>,
    /// Packages and names in turn, each ended by a NUL.
    list: Arc<str>,
    /// When the list was last taken or asked for.
    listed: Option<Instant>,
}

pub fn subs() -> MutexGuard<'static, Subs> {
    static SUBS: Lazy<Mutex<Subs>> = Lazy::new(Mutex::default);
    host::lock(&SUBS)
}

/// A package as a probe's module field has it, since a colon parts the fields.
fn module_of(package: &str) -> String {
    package.replace("::", ".")
}

pub fn is_own(package: &[u8]) -> bool {
    package.strip_prefix(b"Devel::Tracetap").is_some_and(|rest| rest.is_empty() || rest.starts_with(b"::"))
}

impl Subs {
    fn record(&mut self, package: &str, name: &str) -> &'static Sub {
        let mut key = (package.to_owned(), name.to_owned());
        if self.known.len() >= MAX_SUBS && !self.known.contains_key(&key) && !is_own(package.as_bytes()) {
            key = (OTHER.into(), OTHER.into());
        }
        self.known.entry(key).or_insert_with_key(|(package, name)| {
            let place = Location { module: &module_of(package), function: name, ..Location::default() };
            let probes = (!is_own(package.as_bytes())).then(|| Probe::family(place, &*SUB_SHAPES));
            Box::leak(Box::new(Sub {
                probes,
                package: package.clone(),
                name: name.clone(),
                xs_file: OnceLock::new(),
            }))
        })
    }
}

/// The sub of this name, with its probes known to every tracer.
pub fn first_call(name: &Name) -> &'static Sub {
    let sub = subs().record(&name.package.to_owned(), &name.name.to_owned());
    host::introduce(sub.probes.as_slice());
    sub
}

/// What a tracer of calls must be told, if there are too many subs.
pub fn overflow_warning() -> Option<String> {
    let has_overflowed = subs().known.contains_key(&(OTHER.into(), OTHER.into()));
    has_overflowed
        .then(|| format!("the program has over {MAX_SUBS} subs; the rest are all perl:{OTHER}:{OTHER}"))
}

pub fn list_subs(perl: Perl) {
    let mut list = String::new();
    perl.subs(|sub| {
        for text in [sub.package, sub.name] {
            match str::from_utf8(text.bytes()) {
                Ok(plain) if !plain.contains('\0') => list.push_str(plain),
                _ => list.extend(text.chars().filter(|character| *character != '\0')),
            }
            list.push('\0');
        }
    });
    let subs = &mut *subs();
    (subs.list, subs.listed) = (list.into(), Some(Instant::now()));
}

/// Has the main interpreter list its subs, unless it has just done so or does not answer.
pub fn refresh_list() {
    let asked = Instant::now();
    {
        let mut subs = subs();
        if subs.listed.is_some_and(|listed| asked - listed < FRESH) {
            return;
        }
        subs.listed = Some(asked);
    }
    let main = registry().all.first().cloned();
    main.iter().for_each(|main| main.ask(Request::ListSubs));
    let is_begun = || main.as_ref().is_some_and(|main| !main.has_request(Request::ListSubs));
    while subs().listed == Some(asked) && asked.elapsed() < TIMEOUT * if is_begun() { 10 } else { 1 } {
        host::sleep(Duration::from_millis(2));
    }
}

/// Introduces at most so many of the subs that the description matches, of those in the list.
pub fn introduce(description: &Description, most: usize) {
    if !is_of_subs(description) {
        return;
    }
    let list = subs().list.clone();
    let mut words = list.split_terminator('\0');
    let matching = std::iter::from_fn(|| words.next().zip(words.next())).filter(|(package, name)| {
        description.function.matches(name) && description.module.matches(&module_of(package))
    });
    let families = matching.filter_map(|(package, name)| subs().record(package, name).probes);
    host::introduce(&families.take(most).collect::<Vec<_>>());
}
