//! A number that tells a value from others which are written alike, because their texts are cut.

use super::cursor::Page;
use super::source::Values;
use super::{stacks, values};
use std::cell::Cell;
use std::mem::MaybeUninit;
use tracetap_abi::raw::tt_value;
use tracetap_abi::{Kind, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

/// A value with more parts, or more bytes in its strings, has no digest.
pub const MAX_PARTS: usize = 10_000;
pub const MAX_BYTES: usize = 4 << 20;
const PAGE: usize = 16;

thread_local! {
    /// The parts that are yet to be read. It is empty between digests, and grows only for a larger value than before.
    static PENDING: Cell<Vec<tt_value>> = const { Cell::new(Vec::new()) };
}

/// See `tt_core::digest`. The buffer is working space.
#[inline(never)]
pub fn of(host: &impl Values, value: Value, buffer: &mut [u8]) -> Option<u64> {
    if values::is_live(value) && !stacks::owns(value) && host.has_own_digests() {
        return host.digest(value);
    }
    let mut pending = PENDING.try_with(Cell::take).ok()?;
    pending.push(value.raw());
    let digest = read_all(host, &mut pending, buffer);
    pending.clear();
    PENDING.set(pending);
    digest
}

fn read_all(host: &impl Values, pending: &mut Vec<tt_value>, buffer: &mut [u8]) -> Option<u64> {
    let (mut digest, mut parts, mut bytes) = (0, 0, 0);
    while let Some(raw) = pending.pop() {
        // SAFETY: it was lent during this call.
        let (mut value, before) = (unsafe { Value::from_raw(raw) }, pending.len());
        digest = hash(&[raw.kind], digest);
        if matches!(value.kind(), Kind::List | Kind::Tuple | Kind::Map) && values::is_live(value) {
            while values::is_live(value) {
                let mut places = [MaybeUninit::uninit(); PAGE];
                let mut page = Page::new(&mut places);
                host.elements(&mut value, 0, &mut page);
                let count = page.written();
                parts = Some(parts + count).filter(|parts| *parts <= MAX_PARTS)?;
                pending.try_reserve(count).ok()?;
                // SAFETY: the page has written those.
                pending.extend(places[..count].iter().map(|element| unsafe { element.assume_init() }.raw()));
                if count < PAGE {
                    break;
                }
            }
            digest = hash(&(pending.len() - before).to_le_bytes(), digest);
            continue;
        }
        let room = buffer.len();
        let length = match values::text(host, value, buffer) {
            // One that fills the buffer may have been cut to it.
            Some(text) if text.len() > MAX_BYTES || (room - 3..=room).contains(&text.len()) => return None,
            Some(text) => (digest = hash(text, digest), text.len()).1,
            None => (digest = hash(values::format(host, value, buffer), digest), 0).1,
        };
        bytes = Some(bytes + length).filter(|bytes| *bytes <= MAX_BYTES)?;
    }
    Some(digest)
}
