//! Compiles the backend's options to a program, and asks the core for what that needs.

use rustix::process::{Pid, getpgid, getsid};
use std::io::Read;
use std::path::Path;
use tracetap_abi::threads::isolated;
use tracetap_abi::{Result, Setup, TableKind};
use tracetap_dlang::{Function, Process, Program, Script, Source, limits};
use tracetap_scripts::Ready;

/// The instances and the presenter all call this, and so number tables and selections alike.
pub fn program(setup: &mut Setup) -> Result<Program> {
    let script = script(setup)?;
    let program = script.compile().map_err(|diagnostic| diagnostic.render(&script.sources))?;
    for (name, value) in program.tracer_options() {
        setup.configure(name, value)?;
    }
    for description in program.descriptions() {
        setup.select(description)?;
    }
    for aggregation in program.aggregations() {
        let keys: Vec<_> = aggregation.key_names.iter().map(String::as_str).collect();
        let table = setup.table(&aggregation.name, table_kind(aggregation.function), &keys)?;
        if let Some(bounds) = aggregation.bounds() {
            setup.set_bounds(table, &bounds);
        }
    }
    if program.reads().caller {
        setup.reads_callers();
    }
    if program.reads().stack {
        setup.reads_stacks();
    }
    program.namings().iter().for_each(|which| setup.reads_names(*which));
    setup.task_words(program.task_words() as u32);
    if !program.awaits_task_ends() {
        setup.ignores_task_end();
    }
    setup.extra_stack(program.extra_stack());
    if !program.passes() {
        setup.keeps_events();
    }
    Ok(program)
}

fn table_kind(function: Function) -> TableKind {
    match function {
        Function::Count => TableKind::Count,
        Function::Sum => TableKind::Sum,
        Function::Min => TableKind::Min,
        Function::Max => TableKind::Max,
        Function::Avg | Function::Stddev => TableKind::Mean,
        Function::Percentiles => TableKind::Percentiles,
        Function::Quantize | Function::Lquantize | Function::Llquantize => TableKind::Buckets,
    }
}

fn script(setup: &Setup) -> Result<Script> {
    let mut script = Script { process: process(setup), ..Script::default() };
    let (mut name, mut ready) = (None, Vec::new());
    for (option, value) in setup.options() {
        match option {
            "name" => name = Some(value),
            "text" => script
                .sources
                .push(Source { name: name.take().unwrap_or(Script::UNNAMED).into(), text: value.into() }),
            "file" => {
                let text = read(&setup.directory().join(value))
                    .map_err(|error| format!("cannot read {value}: {error}"))?;
                script.sources.push(Source { name: value.into(), text });
            }
            "ready" => {
                let names = || Ready::all().map(|script| script.name).collect::<Vec<_>>().join(", ");
                let found = Ready::named(value)
                    .ok_or_else(|| format!("no ready script '{value}'; there are {}", names()))?;
                script.sources.push(Source { name: value.into(), text: found.text.into() });
                ready.push(found);
            }
            "arg" => script.arguments.push(value.into()),
            _ => script.options.push(value.into()),
        }
    }
    ready.iter().try_for_each(|ready| ready.check(&script.arguments, "as its argument"))?;
    for ready in ready {
        if let Some(pipeline) = ready.pipeline(&script.arguments) {
            return Err(format!("{} is no D program; attach its pipeline: {pipeline}", ready.name).into());
        }
        script.arguments = ready.arguments(&script.arguments);
    }
    if script.sources.is_empty() {
        return Err("give a D program with text=, file= or ready=".into());
    }
    Ok(script)
}

/// Reads just enough of a file that is too long for the compiler to refuse it.
fn read(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    isolated(|| std::fs::File::open(path)?.take(limits::SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn process(setup: &Setup) -> Process {
    let (uid, gid) = (setup.uid(), setup.gid());
    // A recording does not have these.
    let of_own =
        |id: rustix::io::Result<Pid>| id.ok().filter(|_| !setup.is_replay()).map_or(-1, |id| id.as_raw_pid());
    Process {
        pid: setup.pid() as i32,
        ppid: setup.parent_pid() as i32,
        pgid: of_own(getpgid(None)),
        sid: of_own(getsid(None)),
        uid,
        gid,
        execname: setup.program().into(),
        node: setup.node().into(),
        wall_offset: setup.start_wall_time().wrapping_sub(setup.start_time()) as i64,
    }
}
