//! Arms a module while its `on_load` function runs, which the VM itself never does.
//!
//! A function begins with a jump over a call to the VM's tracing, and has flags that say what that call is for. Those
//! are set as the VM would set them. The function gets no breakpoint, so the VM has nothing of ours to free. But only
//! our hook can answer that call, and before OTP 27 the VM would crash as it cleared such a function. So all is undone
//! before the module's code becomes current, and before anything happens by which that moment could be missed.

use super::module::{Header, Module};
use super::pointer::writable_address;
use super::x86::{HEAD_WORDS, Head};
use crate::enif::Term;
use std::sync::Mutex;
use tracetap_host::{isolated, lock, memory};

const HEAD_BYTES: u64 = HEAD_WORDS as u64 * 8;
/// Where the flags may be, from a function's head. OTP 25 has them just after the jump.
const FLAGS: [u64; 2] = [7, HEAD_BYTES + 2];
const BREAKPOINT: u8 = 2;
/// The jump's lengths: to the call, and over it.
const ARMED: u8 = 1;
const UNARMED: u8 = 6;
/// An export entry begins with its function's address for each of the VM's views of the code. Later, within so many
/// words, it has the address in code that is waiting for its `on_load`.
const CURRENT_WORDS: usize = 3;
const EXPORT_WORDS: usize = 20;

/// How this VM arms a function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    flags: u64,
    /// By how much the call's target moves. OTP 25 has a table of them.
    shift: i32,
}

#[derive(Clone, Copy)]
struct Prologue {
    flags: u8,
    jump: u8,
    /// The call's target, from the prologue's end.
    call: i32,
}

/// A module that is armed.
struct Armed {
    header: Header,
    /// How far from its code that can be written.
    distance: u64,
    layout: Layout,
}

struct Modules {
    /// It is there while a module may be armed.
    layout: Option<Layout>,
    armed: Vec<Armed>,
}

static MODULES: Mutex<Modules> = Mutex::new(Modules { layout: None, armed: Vec::new() });

impl Prologue {
    fn read(head: u64, flags: u64) -> Option<Self> {
        let [0xeb, jump, _, 0xe8, call @ ..] = memory::bytes::<8>(head + HEAD_BYTES)? else { return None };
        Some(Self { flags: memory::bytes::<1>(head + flags)?[0], jump, call: i32::from_le_bytes(call) })
    }

    fn is_unarmed(self) -> bool {
        (self.flags, self.jump) == (0, UNARMED)
    }
}

impl Layout {
    /// From a function that the VM has armed, and one beside it that it has not.
    pub fn learn(armed: u64) -> Option<Self> {
        let module = Module::read(Header::find(armed)?)?;
        FLAGS.into_iter().find_map(|flags| {
            let read = |head| Some((head, Prologue::read(head, flags)?));
            let on = read(armed).filter(|(_, its)| (its.flags, its.jump) == (BREAKPOINT, ARMED))?;
            let off = module.heads().filter_map(read).find(|(_, its)| its.is_unarmed())?;
            let [on, off] = [on, off].map(|(head, its)| head as i64 + i64::from(its.call));
            Some(Self { flags, shift: (on - off).try_into().ok()? })
        })
    }
}

impl Armed {
    /// Call it under the lock, which the end of the module's `on_load` waits for.
    fn undo(self) -> Option<()> {
        let code = Module::read(self.header)?;
        for (head, its) in
            prologues(&code, self.layout).flatten().filter(|(_, its)| its.flags & BREAKPOINT != 0)
        {
            let (flags, call) = (its.flags & !BREAKPOINT, its.call - self.layout.shift);
            // SAFETY: the code is kept until its `on_load` has ended.
            unsafe {
                self.write(head, Prologue { flags, jump: if flags == 0 { UNARMED } else { ARMED }, call })
            };
        }
        Some(())
    }

    /// A thread that is in the function meanwhile finds whole instructions, since they are one aligned word.
    ///
    /// # Safety
    /// It must be one of the module's functions, whose code cannot be freed meanwhile.
    unsafe fn write(&self, head: u64, Prologue { flags, jump, call }: Prologue) {
        let place = |offset: u64| (head + offset).wrapping_add(self.distance);
        // SAFETY: the caller's promise, and the distance leads to the same memory, where it is writable.
        unsafe {
            let [opcode, _, between, ..] = (place(HEAD_BYTES) as *const u64).read_volatile().to_le_bytes();
            let ([a, b, c, d], is_within) = (call.to_le_bytes(), self.layout.flags > HEAD_BYTES);
            let word = [opcode, jump, if is_within { flags } else { between }, 0xe8, a, b, c, d];
            (place(HEAD_BYTES) as *mut u64).write_volatile(u64::from_le_bytes(word));
            (place(self.layout.flags) as *mut u8).write_volatile(flags);
        }
    }
}

/// The code of this name that is waiting for its `on_load`. Every module exports `module_info/0`.
fn waiting(module: Term) -> Option<Module> {
    let (env, buffer) = (module.env, &mut [0; 1024]);
    let fun = env.external_fun(module.atom_name(buffer).filter(|name| name.len() < 256)?, "module_info", 0);
    let words = memory::up_to(memory::word((fun.raw() as u64 & !3) + 8)?, EXPORT_WORDS);
    let (current, rest) = words.split_at_checked(CURRENT_WORDS)?;
    let is_it = |Head { name, .. }: &Head| {
        [name.module, name.function, name.arity.into()].map(|word| word as usize)
            == [module.raw(), env.name("module_info").raw(), 0]
    };
    let others = rest.iter().filter(|word| !current.contains(word));
    let head = others.filter_map(|word| Head::at(word.checked_sub(HEAD_BYTES)?)).find(is_it)?;
    Module::read(Header::find(head.address)?)
}

/// The prologue of each of its functions. `None` for one that has a breakpoint of the VM's.
fn prologues(code: &Module, layout: Layout) -> impl Iterator<Item = Option<(u64, Prologue)>> {
    code.heads().map(move |head| {
        (head.is_multiple_of(8) && memory::word(head + 8)? == 0).then_some(())?;
        Some((head, Prologue::read(head, layout.flags)?))
    })
}

/// Call it as the module has been loaded, before its `on_load` function is called. `None` if it cannot be armed.
pub fn arm(module: Term) -> Option<()> {
    let (layout, code) = (lock(&MODULES).layout?, waiting(module)?);
    let all = prologues(&code, layout).map(|its| its.filter(|(_, its)| its.is_unarmed()));
    let (all, start) = (all.collect::<Option<Vec<_>>>()?, code.code().start);
    let maps = isolated(|| std::fs::read("/proc/self/maps")).ok()?;
    let [distance, at_end] = [start, code.code().end - 1].map(|address| {
        Some(writable_address(address, &String::from_utf8_lossy(&maps))?.wrapping_sub(address))
    });
    let armed = Armed { header: code.header, distance: distance.filter(|_| distance == at_end)?, layout };
    let mut modules = Some(lock(&MODULES)).filter(|modules| modules.layout.is_some())?;
    for (head, Prologue { call, .. }) in all {
        // SAFETY: the code is kept until that function has ended.
        unsafe { armed.write(head, Prologue { flags: BREAKPOINT, jump: ARMED, call: call + layout.shift }) };
    }
    modules.armed.push(armed);
    Some(())
}

/// Call it as the module's `on_load` function has ended, before the VM does anything about that.
pub fn disarm(module: Term) -> Option<()> {
    let mut modules = Some(lock(&MODULES)).filter(|modules| !modules.armed.is_empty())?;
    let start = waiting(module)?.header.start;
    modules.armed.extract_if(.., |armed| armed.header.start == start).next()?.undo()
}

/// The hook is in place, and the end of each `on_load` will be seen.
pub fn open(layout: Option<Layout>) {
    lock(&MODULES).layout = layout;
}

/// That may be about to change. Disarms every module, and arms no more. True if there was any.
pub fn close() -> bool {
    let mut modules = lock(&MODULES);
    modules.layout = None;
    modules.armed.drain(..).map(Armed::undo).count() > 0
}
