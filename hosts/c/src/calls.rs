//! The levels of calls, for a program that gives none: each thread's list of the families that it is in.

use crate::probes::Declared;
use std::cell::RefCell;
use tracetap_abi::Role;
use tracetap_host as host;
use tracetap_host::{Loss, ProbeId};

/// No stack is this deep, so such a list is of entries whose ends the program never fires.
const MAX_DEPTH: usize = 1 << 20;

thread_local!(static OPEN: RefCell<Vec<ProbeId>> = const { RefCell::new(Vec::new()) });

/// See [`Source::level`](host::Source::level). An end closes the calls within it too, as after a `longjmp`.
pub fn level(Declared { probe, family }: &Declared) -> Option<u32> {
    let is_end = |role| matches!(role, Role::Return | Role::Exception);
    let follow = |open: &mut Vec<ProbeId>| {
        if is_end(probe.shape.role) {
            let level = open.iter().rposition(|entered| *entered == family[0].id())?;
            open.truncate(level);
            return Some(level);
        }
        let end = family.iter().find(|probe| is_end(probe.shape.role) && probe.is_wanted())?;
        if open.len() == MAX_DEPTH {
            open.clear();
            host::count_drop(&[end], Loss::Return);
        }
        open.push(family[0].id());
        Some(open.len() - 1)
    };
    OPEN.try_with(|open| follow(&mut *open.try_borrow_mut().ok()?)).ok()?.map(|level| level as u32)
}
