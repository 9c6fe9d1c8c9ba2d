//! Says which function and line a return address is in, from its module's own tables.

use super::module::{Header, Line, Module};
use super::x86::{HEAD_WORDS, Head, Name};
use std::collections::BTreeMap;

/// How far below an address its function's head is looked for.
const SEARCH_PAGES: u32 = 256;

/// The headers of the modules that have been found, by their addresses. Each is checked as it is used.
#[derive(Default)]
pub struct Modules(BTreeMap<u64, Header>);

impl Modules {
    /// The module of the function that begins at an address.
    pub fn of(&mut self, function: u64) -> Option<Module> {
        let read =
            |header: &Header| Module::read(*header).filter(|module| module.function(function).is_some());
        self.0.range(..function).next_back().and_then(|(_, header)| read(header)).or_else(|| {
            let header = Header::find(function)?;
            self.0.insert(header.start, header);
            read(&header)
        })
    }

    /// `None` for a word that is no return address into a module's function. It takes some system calls.
    pub fn locate(&mut self, return_address: u64) -> Option<(Name, Option<Line>)> {
        // A call may be the last instruction of its line, or of its function.
        let (address, mut pages) = (return_address.checked_sub(1)?, SEARCH_PAGES);
        let head = Head::below(address, &mut pages)?;
        let module = self.of(head.address)?;
        let (index, code) = module.function(head.address)?;
        // Other tools' frames point into a head, or just past it.
        (code.start + HEAD_WORDS as u64 * 8..code.end).contains(&address).then(|| {
            let lines = module.lines(index).unwrap_or_default();
            (head.name, lines.into_iter().rfind(|(start, _)| *start <= address).and_then(|(_, line)| line))
        })
    }
}
