//! `printf`'s conversions.

use super::Console;
use super::Item;
use super::layout::{bare_number, pad, shown, stack};
use crate::diagnostic::escape;
use crate::limits;
use crate::program::format::{Amount, Conversion, Format, Piece};
use crate::runtime::cut;
use crate::types::{IntType, Type};

/// `None` if there are too few items.
pub(super) fn printf(
    console: &mut dyn Console,
    format: &Format,
    types: &[Type],
    items: &[Item],
    out: &mut String,
) -> Option<()> {
    let mut arguments = items.iter().zip(types);
    for piece in &format.0 {
        match piece {
            Piece::Text(text) => out.push_str(text),
            Piece::Conversion(conversion) => {
                let conversion = with_stars(conversion, &mut arguments.by_ref().map(|(item, _)| item))?;
                let (item, ty) = arguments.next()?;
                convert(&conversion, &spelt(console, is_symbolic(&conversion), item), *ty, out);
            }
        }
    }
    Some(())
}

/// Whether it shows a task with its name, and Elixir as Elixir.
pub(super) fn is_symbolic(conversion: &Conversion) -> bool {
    matches!(conversion.letter, 'a' | 'A' | 'k')
}

pub(super) fn spelt(console: &mut dyn Console, is_symbolic: bool, item: &Item) -> Item {
    match item {
        Item::Text(text) if is_symbolic && !console.wants_json() => Item::Text(console.spell(text)),
        _ => item.clone(),
    }
}

/// The conversion, with each `*` taken from the items. `None` if there are too few.
pub(super) fn with_stars(
    conversion: &Conversion,
    items: &mut dyn Iterator<Item = &Item>,
) -> Option<Conversion> {
    let mut conversion = *conversion;
    let fixed = |amount: i128| Amount::Fixed(amount.unsigned_abs().min(limits::WIDTH as u128) as usize);
    if conversion.width == Some(Amount::FromArgument) {
        let width = number_of(items.next()?);
        (conversion.width, conversion.left) = (Some(fixed(width)), conversion.left || width < 0);
    }
    if conversion.precision == Some(Amount::FromArgument) {
        conversion.precision = Some(number_of(items.next()?)).filter(|precision| *precision >= 0).map(fixed);
    }
    Some(conversion)
}

fn number_of(item: &Item) -> i128 {
    match item {
        Item::Number(number) => *number,
        _ => item.as_float().unwrap_or_default() as i128,
    }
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
        (_, Item::Unknown) | ('s' | 'S', _) => bare_number(item, ty),
        (_, Item::Float(value)) if conversion.is_float() => float(conversion, *value),
        _ if conversion.is_float() => float(conversion, number as f64),
        // Cutting its fraction would show another number.
        (_, Item::Float(value)) if *value != number as f64 => bare_number(item, ty),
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
        group(digits.len(), &mut digits);
    }
    let least = precision.unwrap_or(0);
    let prefix = match conversion.letter {
        _ if signed => sign(conversion, number < 0),
        'o' if conversion.alternate && least <= digits.len() && !digits.starts_with('0') => "0",
        'x' | 'p' if conversion.alternate && size != 0 => "0x",
        'X' if conversion.alternate && size != 0 => "0X",
        _ => "",
    };
    let fills = conversion.zeros && !conversion.left && precision.is_none();
    let least = if fills { fixed(conversion.width).unwrap_or(0).saturating_sub(prefix.len()) } else { least };
    format!("{prefix}{digits:0>least$}")
}

/// `%e`, `%f` or `%g`, as in C.
fn float(conversion: &Conversion, number: f64) -> String {
    let (size, precision) = (number.abs(), fixed(conversion.precision).unwrap_or(6));
    let scientific = |precision: usize| {
        let text = format!("{size:.precision$e}");
        let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        (digits.to_owned(), exponent.parse::<i32>().unwrap_or(0))
    };
    let (mut digits, exponent) = match (conversion.letter.to_ascii_lowercase(), precision.max(1) - 1) {
        _ if !size.is_finite() => (size.to_string().to_lowercase(), None),
        ('f', _) => (format!("{size:.precision$}"), None),
        ('e', _) => (scientific(precision).0, Some(scientific(precision).1)),
        (_, decimals) => match scientific(decimals) {
            (_, exponent) if (-4..=decimals as i32).contains(&exponent) => {
                (format!("{size:.0$}", (decimals as i32 - exponent) as usize), None)
            }
            (digits, exponent) => (digits, Some(exponent)),
        },
    };
    if conversion.letter.eq_ignore_ascii_case(&'g') && !conversion.alternate && digits.contains('.') {
        digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
    }
    if conversion.grouped && size.is_finite() {
        group(digits.find('.').unwrap_or(digits.len()), &mut digits);
    }
    digits.extend(exponent.map(|exponent| format!("e{exponent:+03}")));
    if conversion.letter.is_ascii_uppercase() {
        digits.make_ascii_uppercase();
    }
    let sign = sign(conversion, number < 0.0);
    let fills = conversion.zeros && !conversion.left && size.is_finite();
    let least = if fills { fixed(conversion.width).unwrap_or(0).saturating_sub(sign.len()) } else { 0 };
    format!("{sign}{digits:0>least$}")
}

fn sign(conversion: &Conversion, is_negative: bool) -> &'static str {
    [(is_negative, "-"), (conversion.plus, "+"), (conversion.space, " ")]
        .iter()
        .find(|(holds, _)| *holds)
        .map_or("", |(_, sign)| sign)
}

/// Puts commas among the first so many digits.
fn group(count: usize, digits: &mut String) {
    (1..count).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
}
