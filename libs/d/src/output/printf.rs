//! `printf`'s conversions.

use super::Item;
use super::layout::{pad, shown, stack};
use crate::diagnostic::escape;
use crate::limits;
use crate::program::format::{Amount, Conversion, Format, Piece};
use crate::runtime::cut;
use crate::types::{IntType, Type};

/// `None` if there are too few items.
pub(super) fn printf(format: &Format, types: &[Type], items: &[Item], out: &mut String) -> Option<()> {
    let mut arguments = items.iter().zip(types);
    for piece in &format.0 {
        match piece {
            Piece::Text(text) => out.push_str(text),
            Piece::Conversion(conversion) => {
                let mut conversion = *conversion;
                let mut star = || arguments.next().map(|(item, _)| number_of(item));
                let fixed =
                    |amount: i128| Amount::Fixed(amount.unsigned_abs().min(limits::WIDTH as u128) as usize);
                if conversion.width == Some(Amount::FromArgument) {
                    let width = star()?;
                    (conversion.width, conversion.left) = (Some(fixed(width)), conversion.left || width < 0);
                }
                if conversion.precision == Some(Amount::FromArgument) {
                    conversion.precision = Some(star()?).filter(|precision| *precision >= 0).map(fixed);
                }
                let (item, ty) = arguments.next()?;
                convert(&conversion, item, *ty, out);
            }
        }
    }
    Some(())
}

fn number_of(item: &Item) -> i128 {
    if let Item::Number(number) = item { *number } else { -1 }
}

fn fixed(amount: Option<Amount>) -> Option<usize> {
    if let Some(Amount::Fixed(amount)) = amount { Some(amount) } else { None }
}

/// Prints one item, whose type may be any: a key that is a live value can be a number or a text.
pub(super) fn convert(conversion: &Conversion, item: &Item, ty: Type, out: &mut String) {
    let (width, precision) = (fixed(conversion.width).unwrap_or(0), fixed(conversion.precision));
    let number = if let Type::Int(ty) = ty { ty.read(number_of(item) as i64) } else { number_of(item) };
    let escaped = |bytes: &[u8]| {
        let mut text = String::new();
        bytes.iter().for_each(|byte| escape(*byte, &mut text));
        text
    };
    let text = match (conversion.letter, item) {
        ('k', Item::Text(frames)) => return stack(frames, if conversion.left { width } else { 0 }, out),
        ('S', Item::Text(bytes)) => shown(cut(escaped(bytes).as_bytes(), precision.unwrap_or(usize::MAX))),
        ('s', Item::Text(bytes)) => shown(cut(bytes, precision.unwrap_or(usize::MAX))),
        (_, Item::Text(bytes)) => shown(bytes),
        ('s' | 'S' | 'a' | 'A', Item::Unknown) => String::new(),
        ('s' | 'S', _) => number.to_string(),
        ('a' | 'A', _) => format!("{:#x}", number as u64),
        ('c', _) => shown(&[number as u8]),
        ('C', _) => escaped(&[number as u8]),
        ('Y', _) => date(number, "%Y %b %e %H:%M:%S"),
        ('T', _) => date(number, "%a, %d %b %Y %H:%M:%S %Z"),
        _ => integer(conversion, number, ty.as_int().map_or(8, |ty| ty.bytes)),
    };
    pad(&text, width, conversion.left, out);
}

/// Nanoseconds since 1970, in the user's time zone.
fn date(nanoseconds: i128, format: &str) -> String {
    let local =
        |time: jiff::Timestamp| time.to_zoned(jiff::tz::TimeZone::system()).strftime(format).to_string();
    jiff::Timestamp::from_nanosecond((nanoseconds as i64).into()).map(local).unwrap_or_default()
}

/// An integer of so many bytes, with its sign, its prefix and any zeros before it.
fn integer(conversion: &Conversion, number: i128, bytes: u8) -> String {
    let signed = matches!(conversion.letter, 'd' | 'i');
    let size = if signed || number >= 0 { number } else { IntType::unsigned(bytes).read(number as i64) }
        .unsigned_abs();
    let precision = fixed(conversion.precision);
    let mut digits = match conversion.letter {
        _ if size == 0 && precision == Some(0) => String::new(),
        'o' => format!("{size:o}"),
        'x' | 'p' => format!("{size:x}"),
        'X' => format!("{size:X}"),
        _ => size.to_string(),
    };
    if conversion.grouped && (signed || conversion.letter == 'u') {
        (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
    }
    let least = precision.unwrap_or(0);
    let prefix = match conversion.letter {
        _ if signed && number < 0 => "-",
        _ if signed && conversion.plus => "+",
        _ if signed && conversion.space => " ",
        'o' if conversion.alternate && least <= digits.len() && !digits.starts_with('0') => "0",
        'x' | 'p' if conversion.alternate && size != 0 => "0x",
        'X' if conversion.alternate && size != 0 => "0X",
        _ => "",
    };
    let fills = conversion.zeros && !conversion.left && precision.is_none();
    let least = if fills { fixed(conversion.width).unwrap_or(0).saturating_sub(prefix.len()) } else { least };
    format!("{prefix}{digits:0>least$}")
}
