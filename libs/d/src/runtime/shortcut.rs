//! Runs the compiler's flat forms of clauses.

use super::data::is_key_as_it_is;
use super::{Firing, Site};
use crate::compiler::{CompiledClause, Guard, Key, Tally, Test};
use tracetap_abi::{Kind, Value};

/// Runs a clause; or returns false, having done nothing, if that takes its general code.
#[inline(always)]
pub(super) fn run<'a>(
    step: &'a CompiledClause,
    site: &Site,
    string_bytes: usize,
    firing: &impl Firing<'a>,
) -> bool {
    match &step.guard {
        Guard::Open => {}
        Guard::Unknown => return false,
        Guard::Decides(test) | Guard::Filters(test) => match operand(test, firing) {
            Some(number) if !test.passes(number) => return true,
            Some(_) if matches!(step.guard, Guard::Decides(_)) => {}
            _ => return false,
        },
    }
    !firing.spend() || step.tally.as_ref().and_then(|tally| add(tally, site, string_bytes, firing)).is_some()
}

#[inline(always)]
fn operand<'a>(test: &Test, firing: &impl Firing<'a>) -> Option<i64> {
    let whole = firing.argument(test.argument);
    match test.element {
        None => whole.as_int(),
        Some(_) if whole.kind() == Kind::Map => None,
        Some(index) => firing.element(whole, index.into()).as_int(),
    }
}

#[inline(always)]
fn add<'a>(tally: &'a Tally, site: &Site, string_bytes: usize, firing: &impl Firing<'a>) -> Option<()> {
    let mut keys = [Value::NONE; Tally::MAX_KEYS];
    for (slot, key) in keys.iter_mut().zip(&tally.keys) {
        let usable = |value: &Value| is_key_as_it_is(*value, string_bytes);
        let as_key = |value| Some(value).filter(|it: &Value| it.as_int().is_some() || usable(it));
        *slot = match key {
            Key::ProbeField(place) => Value::text(site.fields[*place & 3]).stable(),
            Key::Joined(place) => Value::text(site.joined.get(*place)?).stable(),
            Key::Literal(bytes) => Value::text(bytes).stable(),
            Key::Task => as_key(firing.task())?,
            Key::Argument(index) => as_key(firing.argument(*index))?,
            Key::TextOfArgument(index) => Some(firing.argument(*index)).filter(usable)?,
        };
    }
    let value = tally.argument.map_or(Some(tally.constant), |index| firing.argument(index).as_int())?;
    let value = tally.buckets.as_ref().map_or(value, |buckets| buckets.of(value) as i64);
    firing.aggregate(tally.table, keys.get(..tally.keys.len())?, value.into(), firing.times() as i64);
    Some(())
}
