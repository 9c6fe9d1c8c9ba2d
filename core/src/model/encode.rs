//! MessagePack into a vector, which cannot fail.

use rmp::encode as mp;
use tracetap_abi::Kind;
use tracetap_abi::Value;

pub fn array(out: &mut Vec<u8>, length: usize) {
    let _ = mp::write_array_len(out, length as u32);
}

pub fn float(out: &mut Vec<u8>, number: f64) {
    let _ = mp::write_f64(out, number);
}

/// Bytes that may not be UTF-8 go as they are; [`super::row::Datum`] mends them.
pub fn text(out: &mut Vec<u8>, text: &[u8]) {
    let _ = mp::write_bin(out, text);
}

/// Writes the value if it is a number, a truth value or nothing, and says whether it was.
pub fn scalar(out: &mut Vec<u8>, value: Value) -> bool {
    let bits = value.raw().bits;
    match value.kind() {
        Kind::None => drop(mp::write_nil(out)),
        Kind::Bool => drop(mp::write_bool(out, bits != 0)),
        Kind::Int => drop(mp::write_sint(out, bits as i64)),
        Kind::Uint => drop(mp::write_uint(out, bits)),
        Kind::Float => float(out, f64::from_bits(bits)),
        _ => return false,
    }
    true
}
