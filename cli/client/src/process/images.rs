//! The programs and libraries that a process has loaded, and what they export.
//!
//! They are read from its memory. Their files may be in another mount namespace, or have been upgraded since.

#![cfg_attr(
    not(target_arch = "x86_64"),
    allow(unused, reason = "only x86-64 loads the host into a running Python")
)]

use object::elf;
use std::ops::Range;
use std::{fs, io};
use tracetap_cpython::{Fields, Memory};

const PAGE: usize = 4096;
const PROGRAM_HEADER: usize = 56;
const SYMBOL: usize = 24;

pub struct Image {
    pub path: String,
    /// Where its code is.
    pub code: Range<usize>,
    /// What is added to the addresses that it was linked at.
    bias: usize,
    /// Where its symbols, their names and their hash table are.
    tables: [usize; 3],
}

pub struct Images {
    pub memory: Memory,
    pub all: Vec<Image>,
    /// Every mapping of the process.
    pub mappings: Vec<Range<usize>>,
}

impl Image {
    fn read(memory: Memory, start: usize, path: &str) -> Option<Self> {
        let head = memory.read::<PAGE>(start).filter(|head| head.starts_with(b"\x7fELF\x02"))?;
        let count = u16::from_ne_bytes(head.bytes(56)).into();
        let headers =
            || head.get(head.word(32)..).unwrap_or_default().chunks_exact(PROGRAM_HEADER).take(count);
        let find = |kind, flags| {
            headers().find(|its| its.int(0) as u32 == kind && its.int(4) as u32 & flags == flags)
        };
        let bias = start.wrapping_sub(find(elf::PT_LOAD, 0)?.word(16) / PAGE * PAGE);
        let range = |header: &[u8]| {
            bias.wrapping_add(header.word(16))
                ..bias.wrapping_add(header.word(16)).wrapping_add(header.word(40))
        };
        let dynamic = range(find(elf::PT_DYNAMIC, 0)?);
        let dynamic = memory.copy(dynamic.start, dynamic.len())?;
        let table = |tag: u32| {
            // The loader has made most of them absolute.
            let address = dynamic.chunks_exact(16).find(|entry| entry.word(0) == tag as usize)?.word(8);
            Some(if address < start { bias.wrapping_add(address) } else { address })
        };
        let tables = [table(elf::DT_SYMTAB)?, table(elf::DT_STRTAB)?, table(elf::DT_GNU_HASH)?];
        Some(Self { path: path.into(), code: range(find(elf::PT_LOAD, elf::PF_X)?), bias, tables })
    }

    /// The bytes that a symbol stands for, if this defines it.
    pub fn find(&self, memory: Memory, name: &str) -> Option<Range<usize>> {
        let ([symbols, names, table], hash) = (self.tables, elf::gnu_hash(name.as_bytes()) as usize);
        let number = |address: usize| memory.read(address).map(|bytes| u32::from_ne_bytes(bytes) as usize);
        let (bucket_count, first, filter_words) = (number(table)?, number(table + 4)?, number(table + 8)?);
        let buckets = table + 16 + 8 * filter_words;
        let start =
            number(buckets + 4 * hash.checked_rem(bucket_count)?).filter(|index| *index >= first.max(1))?;
        for index in start.. {
            let (link, symbol) = (
                number(buckets + 4 * (bucket_count + index - first))?,
                memory.read::<SYMBOL>(symbols + SYMBOL * index)?,
            );
            let is_named = || {
                memory.copy(names + symbol.int(0) as u32 as usize, name.len() + 1)
                    == Some([name.as_bytes(), b"\0"].concat())
            };
            if link | 1 == hash | 1 && symbol.bytes(6) != [0; 2] && is_named() {
                let address = self.bias.wrapping_add(symbol.word(8));
                return Some(address..address + symbol.word(16));
            }
            (link & 1 == 0).then_some(())?;
        }
        None
    }

    /// The end of the last page of its code, which is mapped and holds nothing that is used.
    pub fn padding(&self) -> Range<usize> {
        self.code.end.next_multiple_of(16)..self.code.end.next_multiple_of(PAGE)
    }
}

impl Images {
    pub fn of(pid: i32) -> io::Result<Self> {
        let maps = fs::read(format!("/proc/{pid}/maps"))?;
        let mut images = Self { memory: Memory(pid), all: Vec::new(), mappings: Vec::new() };
        for line in String::from_utf8_lossy(&maps).lines() {
            let [range, access, offset, ..] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
            let [start, end] = [0, 1].map(|side| {
                range.split('-').nth(side).and_then(|it| usize::from_str_radix(it, 16).ok()).unwrap_or(0)
            });
            images.mappings.push(start..end);
            if let Some(slash) = line
                .find('/')
                .filter(|_| access.starts_with("r-") && access.ends_with('p') && offset == "00000000")
            {
                images.memory.check(start).or_else(|error| {
                    if error.kind() == io::ErrorKind::PermissionDenied { Err(error) } else { Ok(()) }
                })?;
                images.all.extend(Image::read(images.memory, start, &line[slash..]));
            }
        }
        Ok(images)
    }

    /// The first image that defines a symbol, and where that is.
    pub fn definition(&self, name: &str) -> Option<(&Image, Range<usize>)> {
        self.all.iter().find_map(|image| Some((image, image.find(self.memory, name)?)))
    }

    pub fn address(&self, name: &str) -> Option<usize> {
        self.definition(name).map(|(_, bytes)| bytes.start)
    }
}
