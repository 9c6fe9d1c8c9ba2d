//! A file of made-up events. Each is a line as `print` writes it: `SECONDS TASK PROBE name=value ...`.

use super::term::Reader;
use super::term::Term;
use anyhow::Context;
use anyhow::Result;
use anyhow::anyhow;
use anyhow::ensure;
use std::collections::BTreeMap;
use std::collections::HashMap;
use std::collections::HashSet;
use std::ffi::CStr;
use std::ffi::CString;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::ptr;
use tracetap_abi::ArgumentType;
use tracetap_abi::Kind;
use tracetap_abi::Role;
use tracetap_core::host;
use tracetap_core::model::description::Description;
use tracetap_core::model::description::Field;
use tracetap_core::model::probe::Location;
use tracetap_core::model::probe::MAX_ARGUMENTS;
use tracetap_core::model::probe::Probe;
use tracetap_core::model::probe::Shape;

const MAX_SIZE: u64 = 16 << 20;
/// Written as arguments, but read by functions of their own.
const CALLER: &str = "caller";
const STACK: &str = "stack";

/// An event as it was written.
#[derive(Clone)]
pub struct Line {
    /// What to call it in a message.
    pub text: String,
    /// Nanoseconds since the attach.
    time: u64,
    task: &'static Term,
    /// Provider, module, function and name.
    pub probe: [String; 4],
    pub values: Vec<(String, &'static Term)>,
}

/// An event that is ready to fire.
pub struct Event {
    pub text: String,
    pub probe: &'static Probe,
    /// On the end of a call whose entry is not among the events: what opens the call, unseen by backends.
    pub opener: Option<&'static Probe>,
    pub time: u64,
    pub task: &'static Term,
    /// From 1, in the order in which the tasks appear.
    pub task_number: u32,
    /// Whether its task has a `process-exit` among the events.
    pub task_ends: bool,
    pub level: Option<u32>,
    pub arguments: Vec<&'static Term>,
    pub caller: &'static Term,
    pub stack: &'static Term,
}

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Vec<Line>> {
    let is_input = path == Path::new("-");
    let name = if is_input { "the events".into() } else { path.display().to_string() };
    let read = || {
        let file: Box<dyn Read> =
            if is_input { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        file.take(MAX_SIZE + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_SIZE, "it is longer than {} MB", MAX_SIZE >> 20);
        String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).context("it is not text in UTF-8")
    };
    parse(&read().with_context(|| format!("cannot read {name}"))?).map_err(|why| anyhow!("{name}, {why}"))
}

pub fn parse(text: &str) -> Result<Vec<Line>> {
    let (text, mut reader) = (text.replace("\r\n", "\n"), Reader::default());
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let parse = |(number, line)| {
        reader.rest = line;
        parse_line(&mut reader).map_err(|why| anyhow!("line {number}: {why}"))
    };
    lines.map(parse).collect()
}

fn parse_line(reader: &mut Reader) -> Result<Line, String> {
    let (text, untimed) = (reader.rest.into(), reader.expected("the time in seconds"));
    let seconds = reader.take_while(|c| !c.is_whitespace()).parse::<f64>();
    let seconds = seconds.ok().filter(|seconds| (0.0..1e9).contains(seconds)).ok_or(untimed)?;
    let task = reader.term()?;
    reader.skip("");
    let unnamed = reader.expected("provider:module:function:name");
    let description = Description::parse(reader.take_while(|c| !c.is_whitespace()));
    let Description { provider, module, function, name, .. } = description.map_err(|why| why.to_string())?;
    let fields = [provider, module, function, name];
    let probe = fields.each_ref().map(|field| field.literal().unwrap_or_default().to_owned());
    if probe[0].is_empty()
        || probe[3].is_empty()
        || fields.iter().any(|field| matches!(field, Field::Glob(_)))
    {
        return Err(unnamed);
    }
    let mut values = Vec::<(String, _)>::new();
    while reader.skip("") && !reader.rest.is_empty() {
        let unnamed = reader.expected("name=value");
        let name = reader.take_while(|c| c.is_alphanumeric() || c == '_');
        if name.is_empty() || !reader.skip("=") {
            return Err(unnamed);
        }
        if values.len() > MAX_ARGUMENTS || values.iter().any(|(earlier, _)| earlier == name) {
            return Err(format!("{name}= is given twice, or is one value too many"));
        }
        values.push((name.into(), reader.term()?));
    }
    Ok(Line { text, time: (seconds * 1e9).round() as u64, task, probe, values })
}

impl Line {
    fn value(&self, name: &[u8]) -> &'static Term {
        self.values.iter().find(|(its, _)| its.as_bytes() == name).map_or(&Term::None, |(_, term)| term)
    }
}

fn role(name: &str) -> Role {
    match name.rsplit('-').next() {
        Some("entry") => Role::Entry,
        Some("return") => Role::Return,
        Some("exception") => Role::Exception,
        _ => Role::Instant,
    }
}

/// A probe has each argument that any of its lines gives, of the narrowest type that holds them all.
fn shape([provider, _, _, name]: &[String; 4], lines: &[&Line]) -> Result<&'static Shape> {
    let mut arguments = Vec::<(&CStr, ArgumentType)>::new();
    let values = lines.iter().flat_map(|line| &line.values);
    for (argument, term) in values.filter(|(argument, _)| argument != CALLER && argument != STACK) {
        let holds = match term {
            Term::Int(_) | Term::None => ArgumentType::Integer,
            Term::Text(Kind::Text | Kind::Task, _) | Term::Parts(Kind::Function, _) => ArgumentType::Text,
            _ => ArgumentType::Any,
        };
        match arguments.iter_mut().find(|(known, _)| known.to_bytes() == argument.as_bytes()) {
            Some((_, held)) if *held != holds => *held = ArgumentType::Any,
            Some(_) => {}
            None => arguments.push((Box::leak(CString::new(argument.as_str())?.into()), holds)),
        }
        ensure!(arguments.len() <= MAX_ARGUMENTS, "{name} has more than {MAX_ARGUMENTS} arguments");
    }
    Ok(Shape::new(provider.clone().leak(), name.clone().leak(), &arguments).with_role(role(name)).leak())
}

/// Makes the lines' probes, and offers them to any tracer that is attached. Each comes with its opener.
fn introduce(lines: &[Line]) -> Result<HashMap<&[String; 4], [&'static Probe; 2]>> {
    let mut places = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for line in lines {
        places.entry(&line.probe[..3]).or_default().entry(&line.probe).or_default().push(line);
    }
    let mut opener = Shape::new("tracetap", "opener", &[]).with_role(Role::Entry);
    opener.by_name_only = true;
    let opener = opener.leak();
    let (mut families, mut probes) = (Vec::new(), HashMap::new());
    for (place, named) in places {
        let mut shapes =
            named.iter().map(|(probe, lines)| shape(probe, lines)).collect::<Result<Vec<_>>>()?;
        shapes.push(opener);
        let function_alias = place[2].rsplit_once('/').map(|(name, _)| name);
        let family = Probe::family(
            Location { module: &place[1], function: &place[2], function_alias, module_prefix: 0 },
            &shapes,
        );
        probes.extend(named.into_keys().zip(family.iter().map(|probe| [probe, &family[family.len() - 1]])));
        families.push(family);
    }
    host::introduce(&families);
    Ok(probes)
}

pub fn prepare(lines: &[Line]) -> Result<Vec<Event>> {
    let probes = introduce(lines)?;
    let exits = lines.iter().filter(|line| line.probe[3] == "process-exit");
    let ending: HashSet<_> = exits.map(|line| ptr::from_ref(line.task)).collect();
    let mut tasks = HashMap::new();
    let prepare = |line: &Line| {
        let ([probe, opener], next) = (probes[&line.probe], tasks.len() as u32 + 1);
        let (task_number, open) = tasks.entry(ptr::from_ref(line.task)).or_insert((next, 0u32));
        let is_unopened = matches!(probe.shape.role, Role::Return | Role::Exception) && *open == 0;
        let level = match probe.shape.role {
            Role::Instant => None,
            Role::Entry => Some(std::mem::replace(open, *open + 1)),
            _ => {
                *open = open.saturating_sub(1);
                Some(*open)
            }
        };
        Event {
            text: line.text.clone(),
            probe,
            opener: is_unopened.then_some(opener),
            time: line.time,
            task: line.task,
            task_number: *task_number,
            task_ends: ending.contains(&ptr::from_ref(line.task)),
            level,
            arguments: probe.shape.arguments.iter().map(|(name, _)| line.value(name.to_bytes())).collect(),
            caller: line.value(CALLER.as_bytes()),
            stack: match line.value(STACK.as_bytes()) {
                Term::Parts(_, frames) => Term::Parts(Kind::Stack, frames.clone()).leak(),
                _ => &Term::None,
            },
        }
    };
    Ok(lines.iter().map(prepare).collect())
}
