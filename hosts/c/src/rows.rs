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
    let (kind, value, buckets) = match &row.measure {
        Measure::Sum(sum) => (TableKind::Sum, integer(*sum), &[][..]),
        Measure::Min(least) => (TableKind::Min, integer(*least), &[][..]),
        Measure::Max(greatest) => (TableKind::Max, integer(*greatest), &[][..]),
        Measure::Mean(mean) => (TableKind::Mean, (*mean).into(), &[][..]),
        Measure::Histogram(buckets) => (TableKind::Histogram, Value::NONE, &buckets[..]),
        _ => (TableKind::Count, Value::NONE, &[][..]),
    };
    let buckets: Vec<[i64; 2]> = buckets.iter().map(|bucket| (*bucket).into()).collect();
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
        value: value.raw(),
    });
}
