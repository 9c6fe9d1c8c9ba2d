//! Looks at the first of a process's messages, and at what is on its stack, while it runs on.
//!
//! `process_info` would copy the whole mailbox, and `sys:get_state` the whole state, if the process answered at all. So
//! its memory is read through the [kernel](memory), where nothing can fault, up to a bound. What is read is never used as
//! a term, and is shown only if a second reading gives the same.

pub mod processes;
mod terms;

use super::erlang;
use crate::enif::export::{Nif, nif};
use crate::enif::{Immediate, Term, atoms};
use processes::PROCESS_WORDS;
use std::sync::OnceLock;
use terms::{Headers, Reader};
use tracetap_erlang_notation::tree::Tree;
use tracetap_host::{Error, memory};

/// So many messages are shown, and so many terms from so many of the stack's words.
const MESSAGES: usize = 5;
const HELD: usize = 8;
const STACK_WORDS: usize = 64;
/// A signal's message is within so many words of its start, and its first word points to the next.
const SIGNAL_WORDS: usize = 6;

pub const NIFS: &[Nif] = &[nif!(c"find_task_parts", 3, locate)];

struct Layout {
    /// The words of a process that point to the top of its stack, and to its first signal.
    stack_word: u64,
    queue_word: u64,
    message_word: u64,
    headers: Headers,
}

static LAYOUT: OnceLock<Layout> = OnceLock::new();

/// `tracetap_nif:find_task_parts(ProcessLimit, Number, {Binary, Map})`. The caller has the next number near the top of
/// its stack, and the two after that are all its messages.
fn locate([limit, number, samples]: [Term; 3]) -> Immediate {
    let find = || {
        let words = memory::up_to(processes::locate(limit)?, PROCESS_WORDS);
        let [held, first, second] =
            [1, 2, 3].map(|more| Some(limit.env.unsigned(number.as_u64()? + more).raw() as u64));
        let stack_word =
            words.iter().position(|top| memory::up_to(*top, 8).into_iter().any(|word| Some(word) == held))?;
        let message_word = |signal: u64| {
            let fields = memory::up_to(signal, SIGNAL_WORDS);
            let place = fields.iter().position(|word| Some(*word) == first)? as u64;
            (memory::word(fields[0].wrapping_add(place * 8)) == second).then_some(place)
        };
        let (queue_word, message_word) =
            (0..).zip(&words).find_map(|(place, signal)| Some((place, message_word(*signal)?)))?;
        let [binary, map] = samples.as_tuple()?.map(|sample| sample.raw() as u64);
        Some(Layout {
            stack_word: stack_word as u64,
            queue_word,
            message_word,
            headers: Headers::of(binary, map)?,
        })
    };
    if LAYOUT.get().is_some() || find().is_some_and(|layout| LAYOUT.set(layout).is_ok()) {
        atoms::r#true()
    } else {
        atoms::r#false()
    }
}

impl Layout {
    fn read(&self, pid: Immediate, stack_size: u64, atoms: u64) -> Option<[Vec<Tree>; 2]> {
        let (process, reader) = (processes::address(pid.bits())?, Reader { headers: self.headers, atoms });
        let stack =
            memory::up_to(memory::word(process + self.stack_word * 8)?, STACK_WORDS.min(stack_size as usize));
        let mut held = Vec::new();
        for term in stack.into_iter().filter_map(|word| reader.read(word)) {
            let says_something = matches!(&term, Tree::Tuple(parts) | Tree::Map(parts) | Tree::List(parts, _) if !parts.is_empty());
            if says_something && held.len() < HELD && !held.contains(&term) {
                held.push(term);
            }
        }
        let signals = std::iter::successors(memory::word(process + self.queue_word * 8), |signal| {
            memory::word(*signal)
        });
        let words = signals
            .take(4 * MESSAGES)
            .map_while(|signal| memory::word(signal.wrapping_add(self.message_word * 8)));
        Some([held, words.filter_map(|word| reader.read(word)).take(MESSAGES).collect()])
    }
}

/// The terms on a process's stack, innermost first, and its first messages. `None` if it is never still for long enough.
pub fn at(pid: &str) -> Result<Option<[Vec<Tree>; 2]>, Error> {
    for _ in 0..5 {
        let Some(((pid, stack_size, atoms), layout)) = erlang::prepare_peek(pid)?.zip(LAYOUT.get()) else {
            break;
        };
        let [first, second] = [(); 2].map(|()| layout.read(pid, stack_size, atoms));
        if first.is_some() && first == second {
            return Ok(first);
        }
    }
    Ok(None)
}
