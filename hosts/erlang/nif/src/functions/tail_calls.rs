//! Finds the functions of a module whose returns the public route can trace without harm, by reading its code.
//!
//! The VM's frame for a return points into the function's module, and stays through tail calls. So a function that
//! can come back to itself by tail calls would grow the stack for ever. And one that can leave its module by a tail
//! call would keep that module's old code in use, so that the next purge would kill the process.

use std::collections::{BTreeMap, BTreeSet};

/// How many operands each of the BEAM's instructions has, from the first to the last of OTP 29.
const OPERANDS: &[u8] =
    b"130232232452323211000021124444444444433333332222222222222333121233333211011322255542112255521012\
    24444312111263512235777532256222213408626545454333330117155233400222343224312111630153246243635";

const LABEL: u8 = 1;
const FUNC_INFO: u8 = 2;
const END: u8 = 3;
const LOCAL_TAIL_CALLS: [u8; 2] = [5, 6];
const EXTERNAL_TAIL_CALLS: [u8; 2] = [8, 78];
const APPLY_LAST: u8 = 113;
/// The loader makes a tail call of one of these that comes just before a `DEALLOCATE`.
const FUN_CALLS: [u8; 2] = [75, 178];
const DEALLOCATE: u8 = 18;

#[derive(Default)]
struct Function {
    /// The number of the atom that is its name, and its arity.
    name: (u64, u64),
    /// The labels of the functions that it may end by calling.
    local: BTreeSet<u64>,
    leaves_module: bool,
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// The value of an operand whose first byte has been read. A large one is not exact.
    fn value(&mut self, first: u8) -> Option<u64> {
        if first & 8 == 0 {
            return Some((first >> 4).into());
        } else if first & 16 == 0 {
            return Some(u64::from(first >> 5) << 8 | u64::from(self.byte()?));
        }
        let length = if first >> 5 == 7 { self.length()? + 9 } else { usize::from(first >> 5) + 2 };
        Some(self.0.split_off(..length)?.iter().fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    fn length(&mut self) -> Option<usize> {
        let first = self.byte().filter(|first| first >> 3 != 0x1f)?;
        self.value(first).map(|length| length as u32 as usize)
    }

    /// The value of a simple operand; 0 for one that has parts.
    fn operand(&mut self) -> Option<u64> {
        let (mut left, mut value) = (1, None);
        while left > 0 {
            let first = self.byte()?;
            let parts = match (first & 7, first >> 4) {
                (..7, _) => {
                    value = value.or(Some(self.value(first)?));
                    0
                }
                (_, 1) => self.length()?,
                (_, 2 | 4) => 1,
                (_, 3) => 2 * self.length()?,
                (_, 5) => 2,
                _ => return None,
            };
            (left, value) = (left - 1 + parts, value.or(Some(0)));
        }
        value
    }
}

/// By the label at which each is entered.
fn read(chunk: &[u8], returning: &BTreeSet<u64>) -> Option<BTreeMap<u64, Function>> {
    let (header_length, rest) = chunk.split_first_chunk()?;
    let mut reader = Reader(rest.get(u32::from_be_bytes(*header_length) as usize..)?);
    let (mut functions, mut entry, mut name, mut previous) = (BTreeMap::new(), 0, None, 0);
    loop {
        let instruction = reader.byte()?;
        let count = OPERANDS.get(usize::from(instruction).checked_sub(1)?)? - b'0';
        let operands: Vec<_> = (0..count).map(|_| reader.operand()).collect::<Option<_>>()?;
        match instruction {
            END => return Some(functions),
            FUNC_INFO => name = Some((operands[1], operands[2])),
            LABEL => {
                if let Some(name) = name.take() {
                    entry = operands[0];
                    functions.insert(entry, Function { name, ..Function::default() });
                }
            }
            _ if LOCAL_TAIL_CALLS.contains(&instruction) => {
                _ = functions.get_mut(&entry)?.local.insert(operands[1])
            }
            _ if EXTERNAL_TAIL_CALLS.contains(&instruction) && !returning.contains(&operands[1])
                || instruction == APPLY_LAST
                || instruction == DEALLOCATE && FUN_CALLS.contains(&previous) =>
            {
                functions.get_mut(&entry)?.leaves_module = true;
            }
            _ => {}
        }
        previous = instruction;
    }
}

/// The number of the atom that names each, and its arity. `chunk` is the module's chunk `Code`, and `returning` has
/// the numbers of its imports that are BIFs which call no code. There are none if the code cannot be read.
pub fn safe_functions(chunk: &[u8], returning: &BTreeSet<u64>) -> Vec<(u64, u64)> {
    let functions = read(chunk, returning).unwrap_or_default();
    let is_safe = |(start, function): &(&u64, &Function)| {
        let (mut reached, mut next) = (BTreeSet::new(), Vec::from_iter(&function.local));
        while let Some(label) = next.pop() {
            match functions.get(label) {
                Some(its) if label != *start && !its.leaves_module => {
                    next.extend(reached.insert(label).then_some(&its.local).into_iter().flatten());
                }
                _ => return false,
            }
        }
        !function.leaves_module
    };
    functions.iter().filter(is_safe).map(|(_, function)| function.name).collect()
}
