//! Keys of rows, spelt two ways. The *key* finds a row: a value that has an identity is two words,
//! and is neither read nor formatted. The *label* is made once, for a new row: it is what the user
//! sees, and what rows of different threads and nodes are merged by.

use super::values;
use crate::event::source::Values;
use crate::model::encode;
use crate::model::hash::GOLDEN;
use crate::model::text::Bounded;
use crate::model::text::CUT;
use crate::model::totals::MAX_KEY_LENGTH;
use std::fmt::Write;
use tracetap_abi::Kind;
use tracetap_abi::Value;

/// Where the text of a stack is cut.
const MAX_STACK: usize = 8192;

/// Spells a key. A `canonical` one is the same for equal texts at different addresses.
#[inline]
pub fn spell(host: &impl Values, keys: &[Value], canonical: bool, text: &mut [u8], out: &mut Vec<u64>) {
    out.clear();
    for &key in keys {
        match key.identity() {
            Some(words) if !canonical || key.as_plain_bytes().is_none() => out.extend_from_slice(&words),
            _ => spell_text(text_of(host, key, text), out),
        }
    }
}

fn spell_text(text: &[u8], out: &mut Vec<u64>) {
    // No identity starts with this byte, which would be its kind.
    out.push(0xff | (text.len() as u64) << 8);
    let (words, rest) = text.as_chunks();
    out.extend(words.iter().map(|word| u64::from_ne_bytes(*word)));
    out.push(rest.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)));
}

/// Writes the label: a MessagePack array of numbers and texts.
pub fn label(host: &impl Values, keys: &[Value], text: &mut [u8], out: &mut Vec<u8>) {
    out.clear();
    encode::array(out, keys.len());
    for &key in keys {
        if !encode::scalar(out, key) {
            encode::text(out, text_of(host, key, text));
        }
    }
}

/// If the text leaves anything out, a digest of the whole value follows it. Stacks that are cut alike are one key.
#[inline]
fn text_of<'a>(host: &impl Values, key: Value<'a>, buffer: &'a mut [u8]) -> &'a [u8] {
    let length = match key.as_plain_bytes() {
        Some(text) if text.len() <= MAX_STACK => return text,
        _ if key.kind() == Kind::Stack => return values::format(host, key, &mut buffer[..MAX_STACK]),
        _ => values::format(host, key, &mut buffer[..MAX_KEY_LENGTH]).len(),
    };
    if memchr::memmem::find(&buffer[..length], CUT.as_bytes()).is_none() {
        return &buffer[..length];
    }
    let digest = super::digest::of(host, key, &mut buffer[MAX_STACK..]);
    let mut mark = Bounded::new(&mut buffer[length..]);
    let _ = match digest {
        Some(digest) => write!(mark, "#{digest:016x}"),
        None => mark.write_str("#too-large"),
    };
    let end = length + mark.finish().len();
    &buffer[..end]
}

/// A quick hash, from a seed that the traced program's data cannot know.
#[inline]
pub fn hash(seed: u64, key: &[u64]) -> u64 {
    let fold = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        product as u64 ^ (product >> 64) as u64
    };
    let (pairs, rest) = key.as_chunks();
    let hash = pairs.iter().fold(seed, |hash, [a, b]| fold(hash ^ a, seed.rotate_left(32) ^ b));
    rest.iter().fold(hash, |hash, word| fold(hash ^ word, GOLDEN))
}
