//! Whether an Erlang node that has answered could load the host, and what else traces there.
//!
//! Only functions that read are called, and only of modules that every node has loaded. So what
//! `tracetap_remote.erl` finds out by trying is foretold here.

use super::Finding;
use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use anyhow::ensure;
use std::env;
use std::fs;
use std::path::Path;
use tracetap_client::node::Address;
use tracetap_client::node::HostFiles;
use tracetap_client::node::Node;
use tracetap_client::node::RELAY;
use tracetap_client::node::term::Term;
use tracetap_client::node::term::atom;
use tracetap_client::node::term::string;
use tracetap_client::parts;

/// The registered processes of other tracing tools.
const TOOLS: [(&str, &str); 4] =
    [("dbg", "dbg"), ("recon_trace_tracer", "recon_trace"), ("fprof_server", "fprof"), ("eprof", "eprof")];

pub fn examine(mut node: Node, address: &Address) -> Vec<Finding> {
    let mut findings =
        vec![Finding::ok("reach", format!("it takes the cookie from {}", address.cookie.source))];
    if let Err(error) = examine_node(&mut node, &mut findings) {
        findings.push(Finding::of("reach", Err(error)));
    }
    findings
}

fn examine_node(node: &mut Node, findings: &mut Vec<Finding>) -> Result<()> {
    let (release, architecture) = (node.fact("otp_release")?, node.fact("system_architecture")?);
    let route = match architecture.starts_with("x86_64") && node.fact("emu_flavor")? == "jit" {
        true => {
            "calls will take the direct route if it proves itself there, as --explain says at each attach"
        }
        false => "calls will take the public route, since the VM is not the x86-64 JIT",
    };
    findings.push(Finding::ok("route", route.to_string()));
    let host = node.call("code", "which", [atom(RELAY)])?;
    if let Some(file) = host.text().filter(|file| file.ends_with(".beam") && !file.starts_with("/dev/null")) {
        findings
            .push(Finding::ok("vm", format!("it runs OTP {release}, and has a tracetap of its own: {file}")));
    } else {
        let fits =
            HostFiles::read(&architecture).and_then(|host_files| host_files.check(&release, &architecture));
        let is_fit = fits.is_ok();
        findings.push(Finding::of("vm", fits.map(|()| format!("it runs OTP {release} on {architecture}"))));
        if is_fit {
            findings.extend([c_library(node)?, Finding::of("folder", folder(node))]);
        }
    }
    other_tracers(node, release.parse().unwrap_or(u32::MAX), findings)
}

fn read(node: &mut Node, path: &str) -> Result<Vec<u8>> {
    let answer = node.call("prim_file", "read_file", [Term::Binary(path.into())])?;
    Ok(if let ("ok", [Term::Binary(bytes)]) = answer.tagged() { bytes.clone() } else { Vec::new() })
}

/// The N of the newest `GLIBC_2.N` that a library needs, or that the C library has.
fn newest_glibc(image: &[u8]) -> Option<u32> {
    let minor = |name: &[u8]| str::from_utf8(name.strip_prefix(b"GLIBC_2.")?).ok()?.parse().ok();
    image.split(|byte| *byte == 0).filter_map(minor).max()
}

fn c_library(node: &mut Node) -> Result<Finding> {
    let maps = read(node, "/proc/self/maps")?;
    let maps = String::from_utf8_lossy(&maps);
    let mut files = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let image = match files.find(|file| file.ends_with("/libc.so.6") || file.contains("/libc-2.")) {
        Some(file) => read(node, file)?,
        None => Vec::new(),
    };
    let needed = newest_glibc(&fs::read(parts::backends()?.join("libtracetap_erlang.so"))?);
    let Some((has, needed)) = newest_glibc(&image).zip(needed) else {
        return Ok(Finding::note("c-library", "the version of its C library cannot be read"));
    };
    let suffices = || {
        ensure!(
            has >= needed,
            "its C library is older than glibc 2.{needed}, which this tracetap needs; the one from make dist needs \
             only 2.28, and for an older system it must be built there"
        );
        Ok(format!("its C library has all of glibc 2.{needed}, the oldest that this tracetap runs on"))
    };
    Ok(Finding::of("c-library", suffices()))
}

/// What matters here of a `#file_info{}`.
struct Folder {
    is_writable: bool,
    mode: i32,
    owner: Term,
}

fn folder_info(node: &mut Node, path: &str) -> Result<Option<Folder>> {
    let answer = node.call("prim_file", "read_file_info", [Term::Binary(path.into())])?;
    Ok(match answer.tagged().1.first().map(Term::tagged) {
        Some(("file_info", [_, kind, access, _, _, _, Term::Int(mode), .., owner, _]))
            if *kind == atom("directory") =>
        {
            let is_writable = access.tagged().0.ends_with("write");
            Some(Folder { is_writable, mode: *mode, owner: owner.clone() })
        }
        _ => None,
    })
}

/// Of the mounts that hold the folder, the deepest counts, and of those the last.
fn is_noexec(mounts: &str, folder: &str) -> bool {
    let holding = mounts.lines().filter_map(|line| {
        let [_, point, _, options, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        Path::new(folder).starts_with(point.replace(r"\040", " ")).then_some((point.len(), options))
    });
    holding
        .max_by_key(|(depth, _)| *depth)
        .is_some_and(|(_, options)| options.split(',').any(|it| it == "noexec"))
}

/// The temporary folder through which the library would be loaded.
fn folder(node: &mut Node) -> Result<String> {
    let chosen = env::var("TRACETAP_NODE_TMPDIR").ok();
    let own = node.call("os", "getenv", [string("TMPDIR"), string("")])?.text().unwrap_or_default();
    let places = chosen.as_deref().map_or(vec![&own, "/tmp", "/var/tmp", "/dev/shm"], |chosen| vec![chosen]);
    let mounts = String::from_utf8_lossy(&read(node, "/proc/self/mounts")?).into_owned();
    let user =
        folder_info(node, "/proc/self")?.context("it has no /proc, so its folders cannot be checked")?.owner;
    let is_guarded = |Folder { mode, owner, .. }: &Folder| {
        [&Term::Int(0), &user].contains(&owner) && (mode & 0o1000 != 0 || mode & 0o022 == 0)
    };
    let mut failures = String::new();
    for place in places.into_iter().filter(|place| !place.is_empty()) {
        let why = match folder_info(node, place)? {
            None => "there is no such folder",
            Some(found) if !found.is_writable => "it may not write there",
            Some(found) if chosen.is_none() && !is_guarded(&found) => {
                "another user could replace a file in it"
            }
            _ if is_noexec(&mounts, place) => "it is mounted noexec",
            _ => return Ok(format!("it can load tracetap's library through {place}")),
        };
        failures += &format!("\n  {place}: {why}");
    }
    bail!(
        "it cannot load tracetap's library from any temporary folder:{failures}\nset TRACETAP_NODE_TMPDIR to a \
         folder of the node's that it may write to, and that is not mounted noexec"
    )
}

fn other_tracers(node: &mut Node, release: u32, findings: &mut Vec<Finding>) -> Result<()> {
    let mut is_there =
        |name| node.call("erlang", "whereis", [atom(name)]).map(|pid| matches!(pid, Term::Pid(..)));
    let has_tracetap = is_there("tracetap_server")?;
    let mut tools = Vec::new();
    for (process, tool) in TOOLS {
        tools.extend(is_there(process)?.then_some(tool));
    }
    // tracetap's own tracer is a module, and most others are processes or ports.
    let tracer = node.call("erlang", "trace_info", [atom("new_processes"), atom("tracer")])?;
    let is_taken = match tracer.tagged() {
        ("tracer", [Term::Pid(..)]) => true,
        ("tracer", [Term::List(_)]) => false,
        _ => !has_tracetap,
    };
    if has_tracetap {
        findings
            .push(Finding::note("tracers", "tracetap is there already; tracetap status lists its tracers"));
    }
    if is_taken || !tools.is_empty() {
        let tool = if tools.is_empty() { "another tool".into() } else { tools.join(" and ") };
        findings.push(match release {
            27.. => Finding::ok("tracers", format!("{tool} is there too, and neither will disturb the other")),
            _ => Finding::note("tracers", format!("{tool} is there too; of the processes that it traces, only calls will be seen, so stop it to see more")),
        });
    }
    if release < 28 && !has_tracetap && node.call("erlang", "system_monitor", [])? != atom("undefined") {
        let text = "another tool has the system monitor, so the probes of busy ports will not fire";
        findings.push(Finding::note("system-monitor", text));
    }
    Ok(())
}
