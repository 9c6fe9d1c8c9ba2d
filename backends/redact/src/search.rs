//! Goes through a value, and makes one like it with its secrets masked.

use std::mem::MaybeUninit;
use tracetap_abi::{Editor, Event, Kind, Value};
use tracetap_secrets::{MASK, Names, Symbols, mask_text, may_be_name};

/// What has not been searched is cut, since it may hold a secret. These are how far a search goes.
pub const MAX_PARTS: usize = 1500;
const MAX_DEPTH: u32 = 16;
const MAX_TEXT: usize = 2048;
const PAGE: usize = 8;

/// The stack that a search takes.
pub const STACK: usize = MAX_DEPTH as usize * 384 + 2 * MAX_TEXT;

pub struct Search<'a, 'e> {
    pub event: &'a Event<'e>,
    pub editor: Editor,
    pub names: &'a Names,
    pub symbols: &'a mut Symbols,
    pub has_flat_lists: bool,
    pub is_erlang: bool,
    /// How many more elements may be read.
    pub left: usize,
}

impl<'e> Search<'_, 'e> {
    /// `None` if it has no secret.
    #[inline]
    pub fn mask(&mut self, value: Value<'e>) -> Option<Value<'e>> {
        self.mask_within(value, MAX_DEPTH)
    }

    #[inline(always)]
    fn mask_within(&mut self, value: Value<'e>, depth: u32) -> Option<Value<'e>> {
        match value.kind() {
            Kind::List | Kind::Tuple | Kind::Map => self.mask_elements(value, depth),
            Kind::Other => self.mask_written(value),
            _ => None,
        }
    }

    fn mask_elements(&mut self, whole: Value<'e>, depth: u32) -> Option<Value<'e>> {
        let (mut cursor, mut index, mut masked, mut is_secret) = (whole, 0, None, false);
        loop {
            let room = &mut [MaybeUninit::uninit(); PAGE];
            let page = self.event.next_elements(&mut cursor, room);
            for &element in page {
                if depth == 0 || self.left == 0 {
                    return Some(self.editor.cut(self.event, masked.unwrap_or(whole), index));
                }
                self.left -= 1;
                let part = if is_secret { Some(MASK.into()) } else { self.mask_within(element, depth - 1) };
                if let Some(part) = part {
                    masked = Some(self.editor.with_element(self.event, masked.unwrap_or(whole), index, part));
                }
                is_secret = !is_secret
                    && may_be_name(whole.kind(), index, self.has_flat_lists)
                    && self.symbols.is_name(self.names, self.event, element);
                index += 1;
            }
            if page.len() < PAGE {
                return masked;
            }
        }
    }

    /// An object, an exception, a set or a native record shows its parts when it is written. One with a secret gets
    /// another text.
    #[inline(never)]
    fn mask_written(&mut self, value: Value<'e>) -> Option<Value<'e>> {
        if self.is_erlang && self.event.element(value, 0).kind() == Kind::None {
            return None;
        }
        let ([written, masked], mut length) = (&mut [[0; MAX_TEXT]; 2], 0);
        let written = self.event.format(value, written);
        self.left = self.left.saturating_sub(written.len() / 8);
        let had_any = mask_text(self.names, written, |part| {
            if let Some(room) = masked.get_mut(length..length + part.len()) {
                room.copy_from_slice(part.as_bytes());
                length += part.len();
            }
        });
        let is_cut = written.len() + char::MAX.len_utf8() > MAX_TEXT;
        (had_any || is_cut)
            .then(|| self.editor.with_element(self.event, value, 0, Value::text(&masked[..length])))
    }
}
