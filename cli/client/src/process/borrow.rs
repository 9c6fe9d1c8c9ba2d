//! Borrows a thread of another process for a moment, to call functions there.
//!
//! A thread is taken only at a safe point: while it waits in a system call that can be resumed, or runs code that
//! the caller knows to be outside the C library. It gets back every register, its signal mask and `errno`.
//!
//! Each call returns into `rt_sigreturn`, over a frame that holds the thread's own registers. The thread is stopped
//! just before that, and restored more exactly. But if this command is killed meanwhile, it finds its way back alone.

#![allow(unsafe_code, reason = "the boundary with ptrace")]

use super::images::Images;
use libc::{c_void, user_regs_struct as Registers};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};
use std::{io, mem, thread};
use tracetap_cpython::Fields;

/// How long a thread may take to stop, and a call to return.
const TIMEOUT: Duration = Duration::from_secs(2);
/// The kernel's results for a call that it will resume; the second unless a signal's handler runs first.
const RESUMES: [i64; 4] = [-512, -514, -513, -516];
const RED_ZONE: usize = 128;
const STACK_NEEDED: usize = 16 << 10;
const EXTENDED_STATE: usize = 0x202;
/// `mov rdi, rax; mov eax, SYS_rt_sigreturn; syscall`. The C library's own is the same without the first.
const RETURN: &[u8] = b"\x48\x89\xc7\xb8\x0f\x00\x00\x00\x0f\x05";
/// All but the two that the C library sends among its threads.
const ALL_SIGNALS: u64 = !(0b11 << 31);

/// How well a thread will stand being paused, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// The kernel resumes its wait exactly.
    Waiting,
    Running,
    /// It waits in `epoll_wait` with a timeout, and the kernel does not say how much of that is left. So the call fails
    /// with `EINTR`, as it does after ^Z, and its caller works out the rest.
    Polling,
}

/// `None` for a call that could be cut short, as a `write` could, or that `malloc` or the loader may be making.
fn activity_in(call: i64, arguments: [u64; 4]) -> Option<Activity> {
    let waits_for_all = |flags: u64| flags as i32 & libc::MSG_WAITALL != 0;
    match call {
        libc::SYS_epoll_wait | libc::SYS_epoll_pwait if arguments[3] as i32 >= 0 => Some(Activity::Polling),
        libc::SYS_epoll_pwait2 if arguments[3] != 0 => Some(Activity::Polling),
        // Conditions and semaphores wait so, and the C library's own locks do not.
        libc::SYS_futex if arguments[1] as i32 & libc::FUTEX_CMD_MASK != libc::FUTEX_WAIT_BITSET => None,
        libc::SYS_recvfrom if waits_for_all(arguments[3]) => None,
        libc::SYS_recvmsg if waits_for_all(arguments[2]) => None,
        libc::SYS_epoll_wait
        | libc::SYS_epoll_pwait
        | libc::SYS_epoll_pwait2
        | libc::SYS_futex
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_read
        | libc::SYS_readv
        | libc::SYS_accept
        | libc::SYS_accept4
        | libc::SYS_poll
        | libc::SYS_ppoll
        | libc::SYS_select
        | libc::SYS_pselect6
        | libc::SYS_nanosleep
        | libc::SYS_clock_nanosleep
        | libc::SYS_wait4
        | libc::SYS_waitid
        | libc::SYS_pause
        | libc::SYS_rt_sigsuspend
        | libc::SYS_flock
        | libc::SYS_fcntl
        | libc::SYS_restart_syscall => Some(Activity::Waiting),
        libc::SYS_rt_sigtimedwait => {
            Some(if arguments[2] == 0 { Activity::Waiting } else { Activity::Polling })
        }
        _ => None,
    }
}

/// What a thread is doing, if it may be paused in that.
pub fn activity(pid: i32, thread: i32) -> Option<Activity> {
    let line = fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall")).ok()?;
    let mut words = line.split_whitespace();
    let Ok(call) = words.next()?.parse() else { return Some(Activity::Running) };
    let arguments = [(); 4]
        .map(|()| words.next().and_then(|word| u64::from_str_radix(word.get(2..)?, 16).ok()).unwrap_or(0));
    activity_in(call, arguments)
}

fn request(kind: libc::c_uint, thread: i32, address: usize, data: *mut c_void) -> io::Result<()> {
    // SAFETY: each caller passes what its request reads or writes.
    if unsafe { libc::ptrace(kind, thread, address, data) } < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

fn resume(kind: libc::c_uint, thread: i32, signal: i32) -> io::Result<()> {
    request(kind, thread, 0, std::ptr::without_provenance_mut(signal as usize))
}

enum Stop {
    /// We have asked for it, or else the whole process is being stopped.
    Paused {
        by_us: bool,
    },
    AtCall,
    /// It is about to get this signal.
    Signal(i32),
}

fn await_stop(thread: i32) -> io::Result<Stop> {
    let (start, mut status) = (Instant::now(), 0);
    // SAFETY: the status outlives the call.
    while unsafe { libc::waitpid(thread, &mut status, libc::WNOHANG | libc::__WALL) } == 0 {
        (start.elapsed() < TIMEOUT).then_some(()).ok_or(io::ErrorKind::TimedOut)?;
        thread::sleep(start.elapsed() / 8);
    }
    Ok(
        match libc::WIFSTOPPED(status)
            .then(|| libc::WSTOPSIG(status))
            .ok_or(io::Error::from_raw_os_error(libc::ESRCH))?
        {
            signal if status >> 16 != 0 => Stop::Paused { by_us: signal == libc::SIGTRAP },
            signal if signal == libc::SIGTRAP | 0x80 => Stop::AtCall,
            signal => Stop::Signal(signal),
        },
    )
}

fn registers(thread: i32) -> io::Result<Registers> {
    // SAFETY: it is all integers.
    let mut registers: Registers = unsafe { mem::zeroed() };
    request(libc::PTRACE_GETREGS, thread, 0, (&raw mut registers).cast()).map(|()| registers)
}

fn set_registers(thread: i32, mut registers: Registers) -> io::Result<()> {
    request(libc::PTRACE_SETREGS, thread, 0, (&raw mut registers).cast())
}

/// Reads or writes the vector registers, and returns how many bytes they are.
fn transfer_vectors(kind: libc::c_uint, thread: i32, state: &mut [u8]) -> io::Result<usize> {
    let mut place = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: state.len() };
    request(kind, thread, EXTENDED_STATE, (&raw mut place).cast()).map(|()| place.iov_len)
}

/// Use it on a thread of ours that soon ends. That lets go of a thread which would not stop.
pub struct Borrowed {
    id: i32,
    memory: File,
    registers: Registers,
    vectors: Vec<u8>,
    mask: u64,
    /// Where `errno` is, and what it held.
    errno: Option<(usize, [u8; 4])>,
    /// Where [`RETURN`] is, followed by the caller's code.
    code: usize,
    /// It has left its own code.
    has_called: bool,
    /// It is stopped, and not within a call of ours.
    is_at_rest: bool,
}

impl Borrowed {
    /// Pauses a thread. `None` if it turns out not to be at a safe point, and has been let go. `is_safe` says that of an
    /// address. The `code` is put in the process, and stays there.
    pub fn take(
        images: &Images,
        id: i32,
        was: Activity,
        is_safe: impl Fn(usize) -> bool,
        code: &[u8],
    ) -> io::Result<Option<Self>> {
        let memory = File::options().read(true).write(true).open(format!("/proc/{}/mem", images.memory.0))?;
        let (code, errno) = ([RETURN, code].concat(), images.address("__errno_location"));
        let mut lasting = images.all.iter().filter(|image| {
            ["/libc", "/libm", "/ld-", "python"].iter().any(|name| image.path.contains(name))
        });
        let room =
            lasting.find(|image| image.padding().len() >= code.len() && !image.path.contains(".cpython-"));
        let (room, errno) =
            room.zip(errno).ok_or(io::Error::other("its libraries leave no room for tracetap's loader"))?;
        request(
            libc::PTRACE_SEIZE,
            id,
            0,
            std::ptr::without_provenance_mut(libc::PTRACE_O_TRACESYSGOOD as usize),
        )?;
        resume(libc::PTRACE_INTERRUPT, id, 0)?;
        let stop = await_stop(id)?;
        let mut registers = registers(id)?;
        // Some calls fail when they are paused. One that has just begun, or has no timeout, can simply be made again.
        if registers.orig_rax as i64 >= 0
            && registers.rax as i64 == -i64::from(libc::EINTR)
            && was != Activity::Polling
        {
            registers.rax = RESUMES[1] as u64;
            set_registers(id, registers)?;
        }
        if let Stop::Signal(signal) = stop {
            return resume(libc::PTRACE_DETACH, id, signal).map(|()| None);
        }
        let (vectors, start) = (vec![0; 16 << 10], room.padding().start);
        let mut thread = Self {
            id,
            memory,
            registers,
            vectors,
            mask: 0,
            errno: None,
            code: start,
            has_called: false,
            is_at_rest: true,
        };
        request(libc::PTRACE_GETSIGMASK, id, size_of::<u64>(), (&raw mut thread.mask).cast())?;
        if !matches!(stop, Stop::Paused { by_us: true }) || !thread.is_at_safe_point(images, is_safe) {
            return Ok(None);
        }
        let length = transfer_vectors(libc::PTRACE_GETREGSET, id, &mut thread.vectors)?;
        thread.vectors.truncate(length);
        thread.write(thread.code, &code)?;
        let errno = thread.call(errno, &[])?;
        thread.errno = images.memory.read(errno).map(|held| (errno, held));
        Ok(Some(thread))
    }

    /// Where the caller's code is.
    pub fn code(&self) -> usize {
        self.code + RETURN.len()
    }

    fn is_at_safe_point(&self, images: &Images, is_safe: impl Fn(usize) -> bool) -> bool {
        let Registers { orig_rax, rax, rdi, rsi, rdx, r10, rip, rsp, .. } = self.registers;
        let was_waiting = RESUMES.contains(&(rax as i64)) || rax as i64 == -i64::from(libc::EINTR);
        let is_placed = match orig_rax as i64 {
            ..0 => is_safe(rip as usize),
            call => was_waiting && activity_in(call, [rdi, rsi, rdx, r10]).is_some(),
        };
        // The first thread's stack grows as it is needed.
        let stack = images.mappings.iter().find(|stack| stack.contains(&(rsp as usize)));
        let has_stack = self.id == images.memory.0
            || stack.is_some_and(|stack| rsp as usize - stack.start >= STACK_NEEDED);
        is_placed && has_stack && !self.may_be_in_handler(images)
    }

    /// A signal's handler may have interrupted `malloc`. While one runs, its signal is blocked, and the stack has the
    /// address of the C library's way back from it.
    fn may_be_in_handler(&self, images: &Images) -> bool {
        let caught = super::status(self.id, "SigCgt").and_then(|all| u64::from_str_radix(&all, 16).ok());
        let library = images.definition("__errno_location").map_or(0..0, |(library, _)| library.code.clone());
        let is_way_back = |address| {
            library.contains(&address)
                && images.memory.read::<9>(address) == Some(*b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05")
        };
        let mut stack =
            (0..16).map_while(|step| images.memory.read::<512>(self.registers.rsp as usize + 512 * step));
        caught.is_none_or(|caught| caught & self.mask != 0)
            && stack.any(|part| part.chunks(8).any(|word| is_way_back(word.word(0))))
    }

    pub fn write(&self, address: usize, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, address as u64)
    }

    /// Writes a signal's frame below the thread's stack, and returns its address, where the return address is.
    fn write_way_back(&self) -> io::Result<usize> {
        const LEGACY_VECTORS: usize = 464;
        const NO_CHANGE_OF_SIGNAL_STACK: u64 = (libc::SS_ONSTACK | libc::SS_DISABLE) as u64;
        let mut own = self.registers;
        if own.orig_rax as i64 >= 0 && RESUMES.contains(&(own.rax as i64)) {
            (own.rip, own.rax) = (own.rip - 2, own.orig_rax);
        }
        let vectors = (own.rsp as usize - RED_ZONE - 512) & !63;
        let frame = vectors - 512 - 8;
        let words = [
            &[self.code as u64, 0, 0, 0, NO_CHANGE_OF_SIGNAL_STACK, 0][..],
            &[own.r8, own.r9, own.r10, own.r11, own.r12, own.r13, own.r14, own.r15],
            &[own.rdi, own.rsi, own.rbp, own.rbx, own.rdx, own.rax, own.rcx, own.rsp, own.rip, own.eflags],
            &[own.cs | own.ss << 48, 0, 0, 0, 0, vectors as u64],
            &[0; 8],
            &[self.mask],
        ];
        self.write(vectors, &[&self.vectors[..LEGACY_VECTORS], &[0; 512 - LEGACY_VECTORS]].concat())?;
        self.write(frame, &words.concat().into_iter().flat_map(u64::to_ne_bytes).collect::<Vec<_>>())
            .map(|()| frame)
    }

    /// Calls a function that takes at most six integers, and returns one.
    pub fn call(&mut self, function: usize, arguments: &[usize]) -> io::Result<usize> {
        const DIRECTION_FLAG: u64 = 1 << 10;
        let (frame, mut blocked) = (self.write_way_back()? as u64, ALL_SIGNALS);
        let [rdi, rsi, rdx, rcx, r8, r9] =
            [0, 1, 2, 3, 4, 5].map(|place| arguments.get(place).map_or(0, |word| *word as u64));
        let (rip, eflags) = (function as u64, self.registers.eflags & !DIRECTION_FLAG);
        set_registers(
            self.id,
            Registers {
                rip,
                rsp: frame,
                rdi,
                rsi,
                rdx,
                rcx,
                r8,
                r9,
                rax: 0,
                orig_rax: u64::MAX,
                eflags,
                ..self.registers
            },
        )?;
        (self.has_called, self.is_at_rest) = (true, false);
        request(libc::PTRACE_SETSIGMASK, self.id, size_of::<u64>(), (&raw mut blocked).cast())?;
        let mut signal = 0;
        loop {
            resume(libc::PTRACE_SYSCALL, self.id, mem::take(&mut signal))?;
            match await_stop(self.id)? {
                Stop::Signal(its) => signal = its,
                Stop::Paused { .. } => {}
                Stop::AtCall => {
                    let now = registers(self.id)?;
                    if now.orig_rax == libc::SYS_rt_sigreturn as u64 && now.rsp == frame + 8 {
                        self.is_at_rest = true;
                        return Ok(now.rdi as usize);
                    }
                }
            }
        }
    }

    /// The kernel resumes an interrupted call on its way out of a pause, so the thread is brought to another.
    fn restore(&mut self) -> io::Result<()> {
        self.errno.map_or(Ok(()), |(address, held)| self.write(address, &held))?;
        let waiting = registers(self.id)?;
        set_registers(self.id, Registers { rip: self.code as u64, orig_rax: u64::MAX, ..waiting })?;
        resume(libc::PTRACE_INTERRUPT, self.id, 0)?;
        resume(libc::PTRACE_CONT, self.id, 0)?;
        let signal = if let Stop::Signal(signal) = await_stop(self.id)? { signal } else { 0 };
        transfer_vectors(libc::PTRACE_SETREGSET, self.id, &mut self.vectors)?;
        request(libc::PTRACE_SETSIGMASK, self.id, size_of::<u64>(), (&raw mut self.mask).cast())?;
        set_registers(self.id, self.registers)?;
        resume(libc::PTRACE_DETACH, self.id, signal)
    }
}

impl Drop for Borrowed {
    /// One that cannot be restored here is on its own way back.
    fn drop(&mut self) {
        if !(self.has_called && self.is_at_rest && self.restore().is_ok()) {
            let _ = resume(libc::PTRACE_DETACH, self.id, 0);
        }
    }
}
