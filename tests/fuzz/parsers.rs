//! What must hold of each parser, whatever its input: it ends, does not panic, and keeps its word.

#[allow(dead_code, reason = "only its reading and writing are used")]
use tracetap_client::node::term;
use tracetap_core::Options;
use tracetap_core::control::{self, Command, Report};
use tracetap_core::model::pipeline::{self, Pipeline};
use tracetap_core::results::{Output, Results};
use tracetap_format::chunk::{self, Compression, Kind};
use tracetap_format::event::Events;
use tracetap_format::reader::{Chunk, Chunks};
use tracetap_format::value::{MAX_DEPTH, Value};
use tracetap_pattern::{Patterns, Showing};

pub type Parser = fn(&[u8]);

pub const ALL: [(&str, Parser); 5] = [
    ("trace", trace),
    ("control", conversation),
    ("pipeline", pipelines),
    ("pattern", pattern),
    ("term", terms),
];

/// As a file; and as each kind of payload under a right checksum, which no mutation would find.
fn trace(input: &[u8]) {
    fn walk(value: Value, depth: u32) {
        let elements = value.as_array().filter(|_| depth < MAX_DEPTH);
        elements.into_iter().flatten().for_each(|element| walk(element, depth + 1));
        value.decode();
    }
    let mut file = input.to_vec();
    for kind in [Kind::Header, Kind::Probes, Kind::Events, Kind::Drops, Kind::End] {
        let (head, payload) = chunk::pack(kind, Compression::None, 0, 1, input);
        file.extend(head.iter().chain(&*payload));
    }
    for chunk in Chunks::new(&file[..]).map_while(Result::ok) {
        let Chunk::Events { payload, .. } = chunk else { continue };
        for event in Events(&payload) {
            let fields = event.fields().map(|(_, value)| value);
            event.arguments.chain(fields).chain([event.task]).for_each(|value| walk(value, 0));
        }
    }
}

/// As what a client says, and as what a target does.
fn conversation(input: &[u8]) {
    for command in control::messages::<Command>(input) {
        if let Command::Attach(requests) | Command::List(requests) = command {
            requests
                .iter()
                .for_each(|request| drop(tracetap_core::model::options::Settings::of(&request.options)));
        }
    }
    let mut options = Options::default();
    options.backend_path = tracetap_core::model::options::environment_backend_path();
    let mut results = Results::new("BEGIN | counter", &options, false, 1).unwrap();
    let (mut outputs, mut has_joined) = (Vec::new(), false);
    for report in control::messages::<Report>(input) {
        match report {
            Report::Attached(all) => all.into_iter().for_each(|one| (results.join(one), has_joined = true).1),
            Report::Batch { batch, .. } if has_joined => results.absorb(0, *batch, &mut outputs),
            _ => {}
        }
    }
    results.finish(&mut outputs);
    drop((results.rows(), results.summary().warnings()));
    for output in outputs {
        if let Output::Event(event) = output {
            assert!(
                !event.to_string().contains(|character: char| character.is_control() && character != '\n')
            );
        }
    }
}

/// One that is written out again, as the command does, has the same stages.
fn pipelines(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let concealed = pipeline::conceal(&text);
    let Ok(Pipeline { mut stages, .. }) = Pipeline::parse(&text) else { return };
    assert!(Pipeline::parse(&concealed).is_ok(), "{concealed}");
    let add = |stage: &mut pipeline::StageText| stage.options.push(("added".into(), "a b".into()));
    let rewritten = pipeline::rewrite(&text, |stage| (add(stage), Ok::<_, ()>(())).1).unwrap();
    stages.iter_mut().for_each(add);
    assert_eq!(Pipeline::parse(&rewritten).unwrap().stages, stages);
}

/// One that is taken gives a pipeline that is too.
fn pattern(input: &[u8]) {
    let mut options = Options::default();
    options.settings.push(("zdefs".into(), String::new()));
    let patterns = Patterns::parse(&[String::from_utf8_lossy(input)]);
    match patterns.and_then(|it| it.compile(Showing::default(), options, &mut |_| Ok(Vec::new()))) {
        Ok(watch) => drop(Pipeline::parse(&watch.pipeline).unwrap()),
        Err(error) => assert!(!error.to_string().contains(|it: char| it.is_control() && it != '\n')),
    }
}

/// What a node sends over distribution.
fn terms(mut input: &[u8]) {
    if let Some(term) = term::Term::decode(&mut input) {
        term.text();
        term.encode(&mut Vec::new());
    }
}
