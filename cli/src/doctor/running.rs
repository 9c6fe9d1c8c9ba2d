//! Whether what is already running can be attached to.

use super::Finding;
use super::FindingPrinter;
use super::node;
use super::vm::Language;
use anyhow::Result;
use anyhow::bail;
use std::fs;
use std::os::unix::net::UnixStream;
use tracetap_client::flags::Target;
use tracetap_client::link::Link;
use tracetap_client::node::Cookie;
use tracetap_client::reach;
use tracetap_client::reach::Access;
use tracetap_core::control::Command;
use tracetap_core::control::Report;
use tracetap_core::model::text::counted;

const MAX_NAMED: usize = 10;

pub fn examine(target: &Target, sheet: &mut FindingPrinter) -> Result<()> {
    for (name, (way, _)) in reach::find(target)? {
        let findings = match way {
            Err(error) => vec![Finding::of("reach", Err(error))],
            Ok(Access::Socket(_, stream)) => vec![Finding::of("reach", greet(stream))],
            Ok(Access::Asleep(..)) => {
                vec![Finding::ok("reach", "it does not listen yet, and -p can ask it to")]
            }
            Ok(Access::Node(node, address)) => node::examine(node, &address),
        };
        sheet.add(&name, findings)?;
    }
    Ok(())
}

fn greet(stream: UnixStream) -> Result<String> {
    let (link, mut reports) = Link::greet(stream, None)?;
    link.send(&Command::Status);
    let Some(Report::Standings(tracers)) = reports.next() else { bail!("it stopped answering") };
    link.hang_up();
    Ok(format!("it has tracetap loaded and answers, with {} on it", counted(tracers.len() as u64, "tracer")))
}

/// What can be learned about this machine without contacting anything.
pub fn survey(target: &Target) -> Vec<Finding> {
    let cookie = match Cookie::given(target.cookie.as_deref()).map_or_else(Cookie::of_user, Ok) {
        Ok(cookie) => Finding::ok("cookie", format!("--node takes its cookie from {}", cookie.source)),
        Err(why) => Finding::note("cookie", format!("for --node there is {why}")),
    };
    [Some(cookie), ptrace(), Some(vms())].into_iter().flatten().collect()
}

fn ptrace() -> Option<Finding> {
    let scope: u8 = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok()?.trim().parse().ok()?;
    let who = match scope {
        1 | 2 if !rustix::process::geteuid().is_root() => "only root",
        3 => "nobody",
        _ => return None,
    };
    let text =
        format!("kernel.yama.ptrace_scope is {scope}, so {who} can reach a Python that lacks tracetap");
    Some(Finding::note("ptrace", text))
}

fn vms() -> Finding {
    let vm = |entry: fs::DirEntry| {
        let pid: i32 = entry.file_name().to_str()?.parse().ok()?;
        let program = fs::read_link(entry.path().join("exe")).ok()?;
        Language::of(&program).and(Some(format!("{pid} ({})", program.file_name()?.display())))
    };
    let mut all: Vec<_> = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(vm).collect();
    let count = counted(all.len() as u64, "running VM");
    if all.len() > MAX_NAMED {
        all.splice(MAX_NAMED.., ["...".into()]);
    }
    match all.is_empty() {
        true => Finding::note("running", "you can see no running VM"),
        false => Finding::note(
            "running",
            format!("you can see {count}: {}; doctor -p PID checks one", all.join(", ")),
        ),
    }
}
