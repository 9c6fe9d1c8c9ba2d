//! Lends the rows of a table to a presenter or an exporter.

use crate::model::cell::Cell;
use crate::model::row::Datum;
use tracetap_abi::Value;
use tracetap_abi::raw;
use tracetap_abi::raw::tt_row;
use tracetap_abi::raw::tt_row_fate;
use tracetap_abi::raw::tt_wide;

/// Lends a backend a row, and says whether it is to be kept.
pub fn show_row(
    key: &[Datum],
    bucket: i64,
    cell: &mut Cell,
    visit: impl FnOnce(&tt_row) -> tt_row_fate,
) -> bool {
    let keys: Vec<_> = key.iter().map(|datum| lend(datum).raw()).collect();
    let wide = |number: u128| tt_wide { low: number as u64, high: (number >> 64) as u64 };
    let [estimate, sum_estimate, squares_estimate] = cell.estimates();
    let fate = visit(&tt_row {
        size: size_of::<tt_row>() as u32,
        key_count: keys.len() as u32,
        keys: keys.as_ptr(),
        bucket,
        count: cell.count,
        value: wide(cell.value as u128),
        squares: wide(cell.squares),
        estimate,
        floats: cell.floats,
        float_squares: cell.float_squares,
        sum_estimate,
        squares_estimate,
    });
    if fate == raw::TT_ROW_CLEARED {
        *cell = Cell::default();
    }
    fate != raw::TT_ROW_REMOVED
}

fn lend(datum: &Datum) -> Value<'_> {
    match *datum {
        Datum::Null => Value::NONE,
        Datum::Bool(truth) => truth.into(),
        Datum::Int(number) if number < 0 => (number as i64).into(),
        Datum::Int(number) => (number as u64).into(),
        Datum::Float(number) => number.into(),
        Datum::Text(ref text) => Value::text(text),
    }
}
