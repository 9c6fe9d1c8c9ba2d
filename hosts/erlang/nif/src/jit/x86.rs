//! The few shapes of the JIT's x86-64 code that tracetap recognises. All of it may run in a signal handler.
//!
//! JIT code runs with `rsp` on the process's own stack. To call C it puts that pointer away, and moves
//! `rsp` to a fixed place on the thread's stack.

use tracetap_host::memory;
use tracetap_host::memory::PAGE;

/// The words that begin a function: a call, a breakpoint, the module, the name and the arity.
pub const HEAD_WORDS: usize = 5;
const CALL: u8 = 0xe8;
const INDIRECT: u8 = 0xff;

/// What an interrupted thread held.
#[derive(Clone, Copy)]
pub struct Registers {
    pub rip: u64,
    pub rsp: u64,
    pub rbp: u64,
    pub r12: u64,
}

/// A function's name as the VM keeps it. The words look like atoms, which does not yet make them so.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Name {
    pub module: u32,
    pub function: u32,
    pub arity: u8,
}

impl Name {
    pub fn parse(words: &[u64]) -> Option<Self> {
        let atom = |word: u64| u32::try_from(word).ok().filter(|word| word & 0x3f == 0x0b);
        let &[module, function, arity] = words else { return None };
        Some(Self { module: atom(module)?, function: atom(function)?, arity: arity.try_into().ok()? })
    }

    pub fn at(address: u64) -> Option<Self> {
        Self::parse(&memory::words::<3>(address)?)
    }
}

/// The beginning of a function.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Head {
    pub address: u64,
    pub name: Name,
}

impl Head {
    pub fn parse(address: u64, words: &[u64]) -> Option<Self> {
        let [call, _, name @ ..] = words else { return None };
        Some(Self { address, name: Name::parse(name).filter(|_| *call as u8 == CALL)? })
    }

    pub fn at(address: u64) -> Option<Self> {
        Self::parse(address, &memory::words::<HEAD_WORDS>(address)?)
    }

    /// The nearest one below an address. Each page that it reads is taken off `pages`.
    pub fn below(address: u64, pages: &mut u32) -> Option<Self> {
        let mut buffer = [0; PAGE as usize / 8 + HEAD_WORDS];
        let mut end = address & !7;
        loop {
            *pages = pages.checked_sub(1)?;
            let start = end.checked_sub(1)? / PAGE * PAGE;
            let words = buffer.get_mut(..(end - start) as usize / 8 + HEAD_WORDS - 1)?;
            memory::fill(start, words)?;
            let mut places = words.windows(HEAD_WORDS).enumerate().rev();
            let head = places.find_map(|(index, words)| Self::parse(start + index as u64 * 8, words));
            if head.is_some() {
                return head;
            }
            end = start;
        }
    }
}

/// Where the process's stack pointer is kept during a call to C.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SavedStackPointer {
    /// In this word of the process.
    Process(usize),
    Rbp,
    R12,
}

impl SavedStackPointer {
    /// By the first `mov rsp, ...` after the place that the call returns to.
    pub fn at(site: u64) -> Option<Self> {
        memory::bytes::<96>(site)?.windows(7).find_map(|code| match *code {
            [0x48, 0x89, 0xec, ..] => Some(Self::Rbp),
            [0x4c, 0x89, 0xe4, ..] => Some(Self::R12),
            [0x49, 0x8b, 0x65, offset, ..] => Some(Self::Process(usize::from(offset) / 8)),
            [0x49, 0x8b, 0xa5, low, high, 0, 0] => {
                Some(Self::Process(usize::from(u16::from_le_bytes([low, high])) / 8))
            }
            _ => None,
        })
    }
}

/// How far the thread's stack is from `rbx`, by the last `lea rsp, [rbx + ...]` before a call to C.
pub fn runtime_stack_offset(site: u64) -> Option<i64> {
    memory::bytes::<96>(site.checked_sub(96)?)?.windows(7).rev().find_map(|code| match *code {
        [0x48, 0x8d, 0x63, offset, ..] => Some((offset as i8).into()),
        [0x48, 0x8d, 0xa3, a, b, c, d] => Some(i32::from_le_bytes([a, b, c, d]).into()),
        _ => None,
    })
}

/// Whether a call may end just before this address.
pub fn follows_call(address: u64) -> bool {
    memory::bytes::<7>(address.wrapping_sub(7)).is_some_and(|code| {
        let is_indirect = |pair: &[u8]| matches!(pair, [INDIRECT, operand] if operand & 0x38 == 0x10);
        code[2] == CALL || code.windows(2).any(is_indirect)
    })
}

/// Whether the instruction here jumps out of a module's code, as the stubs after its last function do.
pub fn jumps_out(address: u64, module: std::ops::Range<u64>) -> bool {
    let leaves = |length: u64, offset| {
        !module.contains(&(address + length).wrapping_add_signed(i32::from_le_bytes(offset).into()))
    };
    match memory::bytes(address) {
        Some([0xe9, a, b, c, d, _]) => leaves(5, [a, b, c, d]),
        Some([0x40, 0xe9, a, b, c, d]) => leaves(6, [a, b, c, d]),
        Some([INDIRECT, 0x25, ..]) => true,
        _ => false,
    }
}

/// The words of a frame that has been made shortly before an address, by `sub rsp, ...`, and not given up.
pub fn new_frame(function: u64, address: u64) -> Option<u16> {
    const REACH: usize = 192;
    let code = memory::bytes::<REACH>(address.checked_sub(REACH as u64)?)?;
    let own = &code[REACH.saturating_sub((address - function) as usize)..];
    own.windows(4).rev().find_map(|code| match *code {
        [0x48, 0x83, 0xec, bytes] => Some(Some(u16::from(bytes) / 8)),
        [0x48, 0x83, 0xc4, _] => Some(None),
        _ => None,
    })?
}

/// The BIF whose call returns here. Such a call is `mov rcx, Export; mov rax, Bif; lea rdx, ...; call`.
pub fn bif_called(site: u64) -> Option<Name> {
    const REACH: usize = 38;
    let code = memory::bytes::<REACH>(site.checked_sub(REACH as u64)?)?;
    let export = (0..REACH).find_map(|start| {
        let (export, rest) = code[start..].strip_prefix(&[0x48, 0xb9])?.split_first_chunk()?;
        let rest = match rest {
            [0x48, 0xb8, rest @ ..] => rest.get(8..)?,
            [0x48, 0xc7, 0xc0, rest @ ..] | [0xb8, rest @ ..] => rest.get(4..)?,
            _ => return None,
        };
        rest.starts_with(&[0x48, 0x8d, 0x15]).then_some(u64::from_le_bytes(*export))
    })?;
    memory::words::<16>(export)?.windows(3).find_map(Name::parse)
}
