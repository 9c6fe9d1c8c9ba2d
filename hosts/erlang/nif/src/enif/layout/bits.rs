//! Bit strings, read in place.
//!
//! `enif_inspect_binary` copies the whole of a binary that starts within a byte. And it takes the spare
//! room from one that the program is appending to, so that the next append copies it.

use super::{TAG_BITS, tag, unbox};
use crate::enif::{Term, sys};
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::{ptr, slice};

/// The tags of the headers of bit strings. Which is which depends on the layout.
const TAGS: [usize; 3] = [0x20, 0x24, 0x28];
/// In both layouts, a view of another binary has this many words after its header.
const VIEW_WORDS: usize = 4;

#[derive(Clone, Copy)]
enum Layout {
    /// OTP 25 and 26: `ProcBin`, `ErlHeapBin` and `ErlSubBin`, whose sizes are in bytes.
    Bytewise,
    /// From OTP 27: `ErlHeapBits` and `ErlSubBits`, whose sizes are in bits. A large binary's bytes are this
    /// far into its `Binary`.
    Bitwise { data_offset: usize },
}

static LAYOUT: OnceLock<Layout> = OnceLock::new();

/// A bit string's contents, which stay where they are until the VM is asked to copy it.
#[derive(Clone, Copy)]
pub struct Bits<'e> {
    address: usize,
    /// How many bits of the first byte come before it.
    shift: u8,
    size: usize,
    term: PhantomData<&'e [u8]>,
}

impl<'e> Bits<'e> {
    /// `offset` and `size` are in bits.
    fn new(base: usize, offset: usize, size: usize) -> Self {
        Self { address: base.wrapping_add(offset / 8), shift: (offset % 8) as u8, size, term: PhantomData }
    }

    pub fn bit_size(self) -> usize {
        self.size
    }

    pub fn byte_size(self) -> usize {
        self.size.div_ceil(8)
    }

    /// Whether it is a whole number of bytes.
    pub fn is_binary(self) -> bool {
        self.size.is_multiple_of(8)
    }

    /// Every byte that has any of its bits.
    fn span(self) -> &'e [u8] {
        let length = (usize::from(self.shift) + self.size).div_ceil(8);
        // SAFETY: they are the bytes of a live term, by a proven layout or by the VM's own word.
        unsafe {
            if self.size == 0 {
                &[]
            } else {
                slice::from_raw_parts(ptr::with_exposed_provenance(self.address), length)
            }
        }
    }

    /// A binary's bytes: all of them, in place; or if it starts within a byte, as many as fit the buffer.
    pub fn start<'a>(self, buffer: &'a mut [u8]) -> Option<&'a [u8]>
    where
        'e: 'a,
    {
        let span = self.is_binary().then(|| self.span())?;
        if self.shift == 0 {
            return Some(span);
        }
        let shifted = span.windows(2).map(|pair| pair[0] << self.shift | pair[1] >> (8 - self.shift));
        let length = buffer.iter_mut().zip(shifted).map(|(place, byte)| *place = byte).count();
        Some(&buffer[..length])
    }
}

impl Layout {
    #[inline]
    fn has(self, header: usize) -> bool {
        TAGS[..if matches!(self, Self::Bytewise) { 3 } else { 2 }].contains(&tag(header))
    }

    /// # Safety
    /// The VM must lay the term out in this way.
    #[inline]
    unsafe fn read<'e>(self, term: Term<'e>) -> Option<Bits<'e>> {
        let (at, header) = term.boxed().filter(|(_, header)| self.has(*header))?;
        // SAFETY: the caller's promise. Each word is one of the struct that the tag names.
        let word = |object: *const usize, index| unsafe { object.add(index).read() };
        let inline = |object: *const usize| object.wrapping_add(2).expose_provenance();
        Some(match self {
            Self::Bytewise => {
                let data =
                    |whole| if tag(word(whole, 0)) == TAGS[0] { word(whole, 4) } else { inline(whole) };
                if tag(header) != TAGS[2] {
                    return Some(Bits::new(data(at), 0, word(at, 1) * 8));
                }
                let [more_bits, shift, ..] = word(at, 3).to_ne_bytes().map(usize::from);
                Bits::new(data(unbox(word(at, 4))?), word(at, 2) * 8 + shift, word(at, 1) * 8 + more_bits)
            }
            Self::Bitwise { .. } if tag(header) == TAGS[0] => Bits::new(inline(at), 0, word(at, 1)),
            Self::Bitwise { data_offset } => {
                // A binary that has been appended to may have moved since this view of it was made.
                const MAY_HAVE_MOVED: usize = 2;
                let base = match word(at, 1) {
                    base if base & MAY_HAVE_MOVED == 0 => base & !3,
                    _ => word(unbox(word(at, 4))?, 1) + data_offset,
                };
                Bits::new(base, word(at, 2), word(at, 3).checked_sub(word(at, 2))?)
            }
        })
    }
}

impl<'e> Term<'e> {
    #[inline]
    pub(in crate::enif) fn is_bitstring(self) -> bool {
        match LAYOUT.get() {
            Some(layout) => self.boxed().is_some_and(|(_, header)| layout.has(header)),
            None => self.passes(sys::enif_is_binary),
        }
    }

    #[inline]
    pub fn bits(self) -> Option<Bits<'e>> {
        match LAYOUT.get() {
            // SAFETY: it has been proven.
            Some(layout) => unsafe { layout.read(self) },
            None => self.inspect(),
        }
    }

    /// A binary's bytes, in place, unless it starts within a byte.
    pub fn as_bytes(self) -> Option<&'e [u8]> {
        self.bits().filter(|bits| bits.is_binary() && (bits.shift == 0 || bits.size == 0)).map(Bits::span)
    }

    pub fn binary_size(self) -> Option<usize> {
        self.bits().filter(|bits| bits.is_binary()).map(Bits::byte_size)
    }

    /// `None` if it is no binary, or is too short. A short part is copied, since from OTP 27 a view of it
    /// would take its spare room.
    pub fn binary_part(self, start: usize, length: usize) -> Option<Self> {
        let end = start.checked_add(length).filter(|end| Some(*end) <= self.binary_size())?;
        Some(match self.as_bytes() {
            Some(bytes) if length <= 4096 => self.env.binary(&bytes[start..end]),
            // SAFETY: it is a binary, and the part is within it.
            _ => self.env.made(unsafe { sys::enif_make_sub_binary(self.env.0, self.raw, start, length) }),
        })
    }

    /// A binary, as the NIF interface gives it.
    fn inspect(self) -> Option<Bits<'e>> {
        let mut binary = sys::Binary::EMPTY;
        // SAFETY: the term is valid in its environment, and the bytes last as long as that.
        let is_binary = unsafe { sys::enif_inspect_binary(self.env.0, self.raw, &mut binary) } != 0;
        is_binary.then(|| Bits::new(binary.data.expose_provenance(), 0, binary.size * 8))
    }
}

/// The samples are `{Small, Large, Part, Appended, {Odd, BitSize}}`. `Part` lies within `Large`.
pub fn prove(samples: Term) -> Option<()> {
    let [small, large, part, appended, odd] = samples.as_tuple()?;
    let (view, header) = part.boxed()?;
    // The older header does not count the view's last word, which is a term.
    let shape = [tag(small.boxed()?.1), tag(header), header >> TAG_BITS];
    [[0x24, 0x28, VIEW_WORDS - 1], [0x20, 0x24, VIEW_WORDS]].contains(&shape).then_some(())?;
    // SAFETY: its header says that it has this many words.
    let mut words = unsafe { view.cast::<[usize; VIEW_WORDS + 1]>().read() };
    let whole = unbox(words[4])?;
    let layout = match shape {
        [0x24, ..] => Layout::Bytewise,
        _ => {
            // SAFETY: a term that a live one points to has a header, and this one has a word after it.
            let binary = unsafe { (whole.read() >> TAG_BITS > 0).then(|| whole.add(1).read()) }?;
            Layout::Bitwise {
                data_offset: large.inspect()?.address.checked_sub(binary).filter(|by| *by <= 64)?,
            }
        }
    };
    // SAFETY: the tags and the sizes are the layout's. No byte is read until the addresses have been right.
    let read = |term| unsafe { layout.read(term) };
    for binary in [small, large, part] {
        let (ours, theirs) = (read(binary)?, binary.inspect()?);
        ((ours.address, ours.shift, ours.size) == (theirs.address, 0, theirs.size)).then_some(())?;
    }
    let [odd, size] = odd.as_tuple()?;
    (read(odd)?.size as u64 == size.as_u64()?).then_some(())?;

    // Inspecting these moves their bytes, so ours are copied first.
    let copy = |bits: Bits| bits.start(&mut vec![0; bits.byte_size()]).map(<[u8]>::to_vec);
    let ours: Option<Vec<_>> = appended.list().map(|binary| copy(read(binary)?)).collect();
    let theirs: Option<Vec<_>> = appended.list().map(|binary| copy(binary.inspect()?)).collect();
    (ours? == theirs?).then_some(())?;

    // Only matching makes a binary that starts within a byte, and our modules match on none. So the VM is
    // asked to read a copy of `Part` that has been moved on by three bits.
    match layout {
        Layout::Bytewise => words[3] += usize::from_ne_bytes([0, 3, 0, 0, 0, 0, 0, 0]),
        Layout::Bitwise { .. } => (words[2], words[3]) = (words[2] + 3, words[3] + 3),
    }
    // SAFETY: it is still within `Large`, and is used only here.
    let shifted = unsafe { samples.env.adopt(words.as_ptr().expose_provenance() | 2) };
    let ours = read(shifted).filter(|bits| bits.shift == 3)?;
    (copy(ours)? == copy(shifted.inspect()?)?).then(|| _ = LAYOUT.set(layout))
}
