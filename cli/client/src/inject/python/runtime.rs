//! The state of another process's Python. It starts with a table of offsets, by which the rest is read.

use anyhow::Context;
use anyhow::Result;
use object::Object;
use object::ObjectSection;
use object::ObjectSegment;
use object::ReadCache;
use std::fs;
use std::fs::File;
use std::io;
use std::iter;
use std::os::unix::fs::FileExt;

const COOKIE: &[u8; 8] = b"xdebugpy";
const MAX_THREADS: usize = 10_000;

/// Where 3.14's table, `_Py_DebugOffsets`, has each entry.
#[derive(Clone, Copy)]
pub enum Entry {
    Version = 8,
    FreeThreaded = 16,
    FirstInterpreter = 40,
    NextInterpreter = 64,
    FirstThread = 72,
    MainThread = 80,
    NextThread = 192,
    NativeId = 224,
    EvalBreaker = 712,
    Request = 720,
    AllowsRequests = 728,
    IsPending = 736,
    ScriptPath = 744,
    ScriptPathSize = 752,
}

/// The address of the state; `None` if the process has no Python in it.
pub fn locate(pid: i32) -> Option<u64> {
    let maps = fs::read(format!("/proc/{pid}/maps")).ok()?;
    let program = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (fields, path) = line.split_at(line.find('/')?);
        let [range, _, offset, ..] = fields.split(' ').collect::<Vec<_>>()[..] else { return None };
        let file = match path.rsplit('/').next()? {
            _ if u64::from_str_radix(offset, 16) != Ok(0) => return None,
            _ if program.as_os_str() == path => format!("/proc/{pid}/exe"),
            name if name.starts_with("libpython") => format!("/proc/{pid}/root{path}"),
            _ => return None,
        };
        let cache = ReadCache::new(File::open(file).ok()?);
        let image = object::File::parse(&cache).ok()?;
        let start = u64::from_str_radix(range.split_once('-')?.0, 16).ok()?;
        let within =
            image.section_by_name(".PyRuntime")?.address().checked_sub(image.segments().next()?.address())?;
        start.checked_add(within)
    })
}

pub struct Runtime {
    pid: i32,
    memory: File,
    address: u64,
}

impl Runtime {
    pub fn open(pid: i32, address: u64) -> io::Result<Self> {
        Ok(Self {
            pid,
            memory: File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))?,
            address,
        })
    }

    pub fn read<const N: usize>(&self, address: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.memory.read_exact_at(&mut bytes, address).map(|()| bytes)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, address)
    }

    pub fn entry(&self, entry: Entry) -> io::Result<u64> {
        self.read(self.address + entry as u64).map(u64::from_ne_bytes)
    }

    /// The address of a struct's field.
    pub fn place(&self, within: u64, field: Entry) -> io::Result<u64> {
        Ok(within.wrapping_add(self.entry(field)?))
    }

    pub fn field(&self, within: u64, field: Entry) -> io::Result<u64> {
        self.read(self.place(within, field)?).map(u64::from_ne_bytes)
    }

    fn list(&self, owner: u64, first: Entry, next: Entry) -> impl Iterator<Item = u64> {
        let link = move |within, field| self.field(within, field).ok().filter(|address| *address != 0);
        iter::successors(link(owner, first), move |member| link(*member, next)).take(MAX_THREADS)
    }

    /// The newest comes first in the list.
    fn main_interpreter(&self) -> Result<u64> {
        let all = self.list(self.address, Entry::FirstInterpreter, Entry::NextInterpreter);
        all.last().context("its interpreter is not running")
    }

    pub fn main_thread(&self) -> Result<u64> {
        Some(self.field(self.main_interpreter()?, Entry::MainThread)?)
            .filter(|thread| *thread != 0)
            .context("it has no main thread")
    }

    /// The addresses of the states of the main interpreter's threads.
    pub fn threads(&self) -> Result<impl Iterator<Item = u64>> {
        Ok(self.list(self.main_interpreter()?, Entry::FirstThread, Entry::NextThread))
    }

    /// Whether the number is that of one of its threads here. In a container it has other numbers for them.
    pub fn has_thread(&self, id: u64) -> bool {
        fs::exists(format!("/proc/{}/task/{id}", self.pid)).unwrap_or(false)
    }

    /// Why it cannot be asked to run a script, if it cannot.
    pub fn refusal(&self) -> Result<Option<&'static str>> {
        let version = if self.read(self.address)? == *COOKIE { self.entry(Entry::Version)? >> 16 } else { 0 };
        Ok(Some(match version {
            ..=0x030d => "a Python before 3.14 cannot be made to while it runs",
            0x030f.. => "is a Python later than 3.14, which this tracetap does not know",
            _ if self.entry(Entry::FreeThreaded)? != 0 => {
                "is a free-threaded Python, which tracetap does not support"
            }
            _ if self.read(self.place(self.main_interpreter()?, Entry::AllowsRequests)?)? == [0; 4] => {
                "has remote debugging turned off"
            }
            _ => return Ok(None),
        }))
    }
}
