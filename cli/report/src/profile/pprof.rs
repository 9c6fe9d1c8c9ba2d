//! pprof's format: the message `Profile` of its `profile.proto`, in gzip.

use super::tree::FunctionId;
use super::tree::Profile;
use super::tree::Unit;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use std::collections::HashMap;
use std::io;
use std::io::Write;

/// A text is its place in `strings`.
#[derive(Message)]
struct PprofProfile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
}

#[derive(Clone, Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    kind: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    /// It keeps pprof from looking for a binary.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

/// It has no system name, from which pprof would strip what looks like C++, such as `<module>`.
#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
    #[prost(uint64, tag = "5")]
    start_line: u64,
}

impl PprofProfile {
    fn text(&mut self, text: &str) -> u64 {
        self.strings.push(text.into());
        self.strings.len() as u64 - 1
    }

    /// All but the samples and their locations.
    fn of(profile: &Profile) -> Self {
        let mappings = vec![Mapping { id: 1, has_functions: true }];
        let mut whole = Self { strings: vec![String::new()], mappings, period: 1, ..Self::default() };
        // pprof shows the last unless it is asked for another.
        let types: &[_] = match profile.unit {
            Unit::Wall => &[("calls", "count"), ("wall", "nanoseconds")],
            Unit::Running => &[("calls", "count"), ("running", "nanoseconds")],
            Unit::Samples(period) => {
                (whole.period = period, &[("samples", "count"), ("cpu", "nanoseconds")]).1
            }
            Unit::WallSamples(period) => {
                (whole.period = period, &[("samples", "count"), ("wall", "nanoseconds")]).1
            }
            unit => &[(unit.word(), "count")],
        };
        for (kind, unit) in types {
            let its = ValueType { kind: whole.text(kind), unit: whole.text(unit) };
            whole.sample_types.push(its);
        }
        whole.period_type = whole.sample_types.last().cloned();
        whole.comments = profile.notes.iter().map(|note| whole.text(note)).collect();
        for (id, function) in (0..).zip(profile.functions()).skip(1) {
            let (name, file, line) =
                (whole.text(&function.name), whole.text(&function.file), function.line.into());
            whole.functions.push(Function { id, name, file, start_line: line });
        }
        whole
    }
}

pub fn pprof(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let mut out = io::BufWriter::new(GzEncoder::new(out, Compression::fast()));
    out.write_all(&PprofProfile::of(profile).encode_to_vec())?;
    // Messages that follow one another are read as one, so the samples need not be held together.
    let mut places = HashMap::new();
    for (id, (frames, own)) in
        profile.walk().into_iter().flat_map(|id| profile.by_lines(id).into_iter().map(move |part| (id, part)))
    {
        let values: &[_] = match profile.unit {
            Unit::Wall | Unit::Running => &[profile.nodes()[id.index()].calls, own],
            Unit::Samples(period) | Unit::WallSamples(period) => &[own, own * period as f64],
            Unit::Events | Unit::Calls => &[own],
        };
        if values.iter().any(|value| *value > 0.0) {
            let mut more = PprofProfile::default();
            let place = |(function, line): (FunctionId, u32)| {
                let id = places.len() as u64 + 1;
                *places.entry((function, line)).or_insert_with(|| {
                    let lines = vec![Line { function: function.index() as u64, line: line.into() }];
                    more.locations.push(Location { id, mapping: 1, lines });
                    id
                })
            };
            let locations = frames.into_iter().map(place).collect();
            more.samples.push(Sample {
                locations,
                values: values.iter().map(|value| value.round() as i64).collect(),
            });
            out.write_all(&more.encode_to_vec())?;
        }
    }
    out.into_inner()?.try_finish()
}
