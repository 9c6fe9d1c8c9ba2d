//! A row of results, as C reads it.

use std::ffi::{CString, c_char};
use tracetap_abi::raw::{tt_field, tt_value};
use tracetap_abi::{TableKind, Value};
use tracetap_host::c::c_string;
use tracetap_host::{Datum, Measure, Row};

/// `tracetap_row`.
#[repr(C)]
pub struct RawRow {
    size: u32,
    kind: TableKind,
    table: *const c_char,
    keys: *const tt_field,
    key_count: u32,
    bucket_count: u32,
    buckets: *const [i64; 2],
    count: i64,
    estimate: i64,
    value: tt_value,
    estimated_value: tt_value,
    estimated_buckets: *const [i64; 2],
}

fn integer<'a>(number: i128) -> Value<'a> {
    let whole = i64::try_from(number).map(Value::from).or(u64::try_from(number).map(Value::from));
    whole.unwrap_or((number as f64).into())
}

pub fn lend(row: &Row, visit: impl FnOnce(&RawRow)) {
    let spell = |(name, datum): &(String, Datum)| {
        (c_string(name), if let Datum::Text(text) = datum { format!("{text}\0") } else { String::new() })
    };
    let field = |((_, datum), (name, text)): (&(String, Datum), &(CString, String))| {
        let value = match datum {
            Datum::Bool(truth) => (*truth).into(),
            Datum::Int(number) => integer(*number),
            Datum::Float(number) => (*number).into(),
            Datum::Text(bare) => Value::text(&text[..bare.len()]),
            _ => Value::NONE,
        };
        tt_field { name: name.as_ptr(), value: value.raw() }
    };
    let (table, texts): (_, Vec<_>) = (c_string(&row.table), row.key.iter().map(spell).collect());
    let keys: Vec<_> = row.key.iter().zip(&texts).map(field).collect();
    let value = |measure: &Measure| match measure.number() {
        Some((_, Datum::Int(number))) => integer(number),
        Some((_, Datum::Float(number))) => number.into(),
        _ => Value::NONE,
    };
    let buckets = |measure: &Measure| {
        measure.buckets().unwrap_or_default().iter().map(|bucket| (*bucket).into()).collect::<Vec<[i64; 2]>>()
    };
    let kind = match row.measure {
        Measure::Sum(_) | Measure::FloatSum(_) => TableKind::Sum,
        Measure::Min(_) | Measure::FloatMin(_) => TableKind::Min,
        Measure::Max(_) | Measure::FloatMax(_) => TableKind::Max,
        Measure::Mean(_) => TableKind::Mean,
        Measure::Histogram(_) => TableKind::Histogram,
        _ => TableKind::Count,
    };
    let estimated = row.estimated.as_ref().unwrap_or(&row.measure);
    let (buckets, estimated_buckets) = (buckets(&row.measure), buckets(estimated));
    visit(&RawRow {
        size: size_of::<RawRow>() as u32,
        kind,
        table: table.as_ptr(),
        keys: keys.as_ptr(),
        key_count: keys.len() as u32,
        bucket_count: buckets.len() as u32,
        buckets: buckets.as_ptr(),
        count: row.count,
        estimate: row.estimate.map_or(row.count, |estimate| estimate as i64),
        value: value(&row.measure).raw(),
        estimated_value: value(estimated).raw(),
        estimated_buckets: estimated_buckets.as_ptr(),
    });
}
