//! The D scripts that Erlang/OTP ships, read from where Debian installs them.

mod standalone;

use crate::standalone::{Occurrence, Standalone};
use std::path::{Path, PathBuf};
use tracetap_abi::Value;
use tracetap_dlang::Script;

fn scripts() -> Vec<PathBuf> {
    let list = |folder: PathBuf| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_tools = |path: &PathBuf| path.to_string_lossy().contains("/runtime_tools-");
    let tools = list("/usr/lib/erlang/lib".into()).find(is_tools).expect("install erlang-runtime-tools");
    list(tools.join("examples")).filter(|path| path.extension().is_some_and(|it| it == "d")).collect()
}

fn start(path: &Path) -> Standalone {
    let script = Script::of(&std::fs::read_to_string(path).unwrap()).with_option("quiet");
    Standalone::start(&script, 1, false)
        .unwrap_or_else(|refusal| panic!("{}", refusal.render(&script.sources)))
}

#[test]
fn all_eleven_compile_unchanged() {
    let errors: Vec<_> = scripts().iter().map(|path| start(path).finish().errors).collect();
    assert_eq!(errors, [0; 11]);
}

#[test]
fn the_port_script_looks_up_its_table_of_commands() {
    let mut standalone = start(scripts().iter().find(|path| path.ends_with("port1.d")).unwrap());
    for command in [41, 999] {
        let arguments = ["<0.9.0>".into(), "#Port<0.5>".into(), "tcp_inet".into(), Value::from(command)];
        let (probe, arguments) = (["erlang", "", "", "port-control"], arguments.map(|value| ("", value)));
        standalone.fire(&Occurrence { target: 0, task: 1, probe, arguments: &arguments });
    }
    let output = standalone.finish().output;
    assert!(output.contains("command 41 LISTEN\n") && output.contains("command 999 unknown\n"), "{output}");
}
