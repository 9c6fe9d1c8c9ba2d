//! Another process, as Linux shows it and as a debugger may handle it.

#[cfg(target_arch = "x86_64")]
pub mod borrow;
pub mod images;
pub mod python;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::{io, thread};

fn numbers_in(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn threads(pid: i32) -> Vec<i32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

/// A line of the `status` of a process or of a thread.
pub fn status(id: i32, name: &str) -> Option<String> {
    let all = fs::read(format!("/proc/{id}/status")).ok()?;
    let value = |line: &str| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned());
    String::from_utf8_lossy(&all).lines().find_map(value)
}

/// The number by which a thread knows itself, which differs in a container.
pub fn own_number(thread: i32) -> u64 {
    status(thread, "NSpid")
        .and_then(|all| all.split_whitespace().last()?.parse().ok())
        .unwrap_or(thread as u64)
}

/// What `/proc/ID/stat` says.
#[derive(Clone, Copy)]
pub struct Stat {
    /// `R` if it is running or ready to, `S` if it waits, `T` if it has been stopped, and so on.
    pub state: char,
    pub parent: i32,
    /// Tells its present program from any other that has had its number, before an `exec` too.
    pub program: [u64; 2],
}

impl Stat {
    pub fn of(pid: i32, thread: i32) -> Option<Self> {
        let line = fs::read(format!("/proc/{pid}/task/{thread}/stat")).ok()?;
        // Its name comes first, in brackets.
        let fields: Vec<_> =
            str::from_utf8(line.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace().collect();
        let [started, stack] = [19, 25].map(|place| fields.get(place)?.parse().ok());
        Some(Self {
            state: fields.first()?.chars().next()?,
            parent: fields.get(1)?.parse().ok()?,
            program: [started?, stack?],
        })
    }
}

pub fn has_ended(pid: i32) -> bool {
    Stat::of(pid, pid).is_none_or(|stat| "ZX".contains(stat.state))
}

/// The machine's processes and their parents. Each one's is read once, so an orphan stays in its family.
#[derive(Default)]
pub struct Tree(BTreeMap<i32, i32>);

impl Tree {
    /// The descendants that some processes have now, without this command and its own.
    pub fn descendants(&mut self, roots: &[i32]) -> Vec<i32> {
        let parent = |pid| self.0.get(&pid).copied().or_else(|| Some(Stat::of(pid, pid)?.parent));
        self.0 = numbers_in("/proc").into_iter().filter_map(|pid| Some((pid, parent(pid)?))).collect();
        let line = |pid| std::iter::successors(Some(pid), |pid| self.0.get(pid).copied()).take(self.0.len());
        let is_descendant = |pid: &i32| {
            !roots.contains(pid)
                && line(*pid).take_while(|it| *it != std::process::id() as i32).any(|it| roots.contains(&it))
        };
        self.0.keys().copied().filter(is_descendant).collect()
    }
}

pub fn has_own_network(pid: i32) -> bool {
    let network = |of: &str| fs::read_link(format!("/proc/{of}/ns/net")).ok();
    network(&pid.to_string()).zip(network("self")).is_some_and(|(theirs, ours)| theirs != ours)
}

/// Does some work where a process's abstract sockets are. For another network's, that takes root.
pub fn in_network_of<T: Send>(pid: i32, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    if !has_own_network(pid) {
        return work();
    }
    let moved = || {
        move_into_link_name_space(
            File::open(format!("/proc/{pid}/ns/net"))?.as_fd(),
            Some(LinkNameSpaceType::Network),
        )?;
        work()
    };
    thread::scope(|scope| scope.spawn(moved).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// What this command lacks, when the kernel has refused to let it debug a process.
pub fn why_not_debugged(pid: i32) -> String {
    const HAS_PTRACE: u64 = 1 << 19;
    let ours = std::process::id() as i32;
    let is_capable = status(ours, "CapEff")
        .and_then(|all| u64::from_str_radix(&all, 16).ok())
        .is_some_and(|all| all & HAS_PTRACE != 0);
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let remedy = if rustix::process::geteuid().is_root() {
        "give tracetap CAP_SYS_PTRACE, as docker's --cap-add=SYS_PTRACE does"
    } else {
        "run tracetap as root"
    };
    match (status(pid, "TracerPid").filter(|tracer| tracer != "0"), scope.trim()) {
        (Some(tracer), _) => format!("process {tracer} is debugging it; detach that first"),
        (_, "3") => {
            "kernel.yama.ptrace_scope is 3, which forbids debugging until the machine is restarted".into()
        }
        _ if is_capable => "a seccomp filter or a security module forbids ptrace".into(),
        _ if status(pid, "Uid") != status(ours, "Uid") => {
            format!("it is another user's; run tracetap as that user, or {remedy}")
        }
        (_, scope @ ("1" | "2")) => {
            format!("kernel.yama.ptrace_scope is {scope}, so not even its user may debug it; {remedy}")
        }
        _ => format!("it has changed its user, or has forbidden debugging; {remedy}"),
    }
}
