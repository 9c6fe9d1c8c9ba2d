//! A number that tells a value from others which are written alike, because their texts are cut.

use super::handles::{self, is_live, is_the_core_s};
use super::source::Values;
use super::values::{self, AnyValues};
use std::cell::Cell;
use std::mem::MaybeUninit;
use tracetap_abi::Value;
use tracetap_abi::raw::tt_value;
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
    if is_live(value) && !is_the_core_s(value) && host.has_own_digests() {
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
        if raw.host == handles::CUT {
            return None;
        }
        digest = hash(&[raw.kind], digest);
        if handles::is_collection(value) {
            loop {
                let places = &mut [MaybeUninit::uninit(); PAGE];
                let page = AnyValues(host).page(&mut value, 0, places);
                parts = Some(parts + page.len()).filter(|parts| *parts <= MAX_PARTS)?;
                pending.try_reserve(page.len()).ok()?;
                pending.extend(page.iter().map(|element| element.raw()));
                if page.len() < PAGE {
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
