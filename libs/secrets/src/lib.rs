//! Finds secrets by their names.
//!
//! A name is a map's key, a parameter's or an argument's name, or the first element of a tuple or a list, as in
//! `{password, Value}`. What follows it is the secret. In Perl, where named arguments are a flat list, any element of a
//! list may be a name.

mod names;
mod text;

pub use names::Names;
pub use text::mask_text;

use tracetap_abi::{Event, Kind, Value};

/// What a secret is replaced by.
pub const MASK: &str = "***";

const CACHED: usize = 64;

/// Whether the element at this place of a collection may name the one after it.
#[inline]
pub fn may_be_name(collection: Kind, index: usize, has_flat_lists: bool) -> bool {
    match collection {
        Kind::Map => index.is_multiple_of(2),
        Kind::List => index == 0 || has_flat_lists,
        _ => index == 0,
    }
}

pub fn has_flat_lists(language: &str) -> bool {
    language == "perl"
}

/// One thread's memory of the symbols that it has looked at, since asking for one's text is the dear part.
pub struct Symbols([([u64; 2], bool); CACHED]);

impl Default for Symbols {
    fn default() -> Self {
        Self([([0; 2], false); CACHED])
    }
}

impl Symbols {
    /// Whether a value is one of the names. It must be asked about the same names each time.
    #[inline]
    pub fn is_name(&mut self, names: &Names, event: &Event, value: Value) -> bool {
        if !matches!(value.kind(), Kind::Symbol | Kind::Text | Kind::Bytes | Kind::List) {
            return false;
        }
        let Some(identity) = value.identity() else { return names.has_value(event, value) };
        let cached = &mut self.0[(identity[1].wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize % CACHED];
        if cached.0 != identity {
            *cached = (identity, names.has_value(event, value));
        }
        cached.1
    }
}
