//! Tracers that a Perl program attaches to itself, and their results as Perl's data.

use crate::shim::{Made, Perl, Type};
use std::time::Duration;
use tracetap_host::{Datum, Error, Measure, Options, Row, Tracer};

pub struct Attached {
    tracer: Tracer,
    /// In the child of a `fork` the tracer's thread does not exist, and its locks may be held.
    process: u32,
}

fn read_options(words: &[String]) -> Result<Options, Error> {
    let mut options = Options::default();
    for [name, value] in words.as_chunks().0 {
        match name.as_str() {
            "duration" => {
                let seconds = value.parse().ok().filter(|seconds| *seconds > 0.0);
                let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                options.duration = Some(duration.ok_or("duration must be a number of seconds above 0")?);
            }
            "max_events" => {
                let count = value.parse().ok().filter(|count| *count > 0);
                options.max_events = Some(count.ok_or("max_events must be a whole number above 0")?);
            }
            "max_overhead" => options.limit_overhead(value)?,
            "noplan" | "quiet" | "zdefs" if ["", "0"].contains(&value.as_str()) => {}
            "noplan" | "quiet" | "zdefs" => options.settings.push((name.clone(), String::new())),
            _ => options.settings.push((name.clone(), value.clone())),
        }
    }
    Ok(options)
}

impl Attached {
    /// The words are the pipeline, and each option's name and value.
    pub fn attach(words: &[String]) -> Result<Box<Self>, Error> {
        let (pipeline, options) = words.split_first().ok_or("attach needs a pipeline")?;
        let tracer = tracetap_host::attach_with(pipeline, &read_options(options)?)?;
        Ok(Box::new(Self { tracer, process: std::process::id() }))
    }

    fn tracer(&mut self) -> Result<&mut Tracer, Error> {
        if self.process != std::process::id() {
            return Err("this tracer belongs to the process that attached it; attach another here".into());
        }
        Ok(&mut self.tracer)
    }

    pub fn read(&mut self, perl: Perl, reset: bool) -> Result<Made, Error> {
        let tracer = self.tracer()?;
        Ok(rows(perl, &if reset { tracer.read_and_reset() } else { tracer.read() }))
    }

    pub fn detach(&mut self, perl: Perl) -> Result<Made, Error> {
        let tracer = self.tracer()?;
        let summary = tracer.detach();
        let fields = [
            ("offered", integer(perl, summary.offered.into())),
            ("dropped", integer(perl, summary.dropped.into())),
            ("errors", integer(perl, summary.errors.into())),
            ("stopped", text(perl, summary.stopped.as_ref().map_or("detached", |why| why.name()))),
            ("warnings", array(perl, summary.warnings().iter().map(|warning| text(perl, warning)))),
            ("rows", rows(perl, &tracer.read())),
        ];
        Ok(perl.collect(Type::Hash, fields))
    }
}

pub fn text(perl: Perl, text: &str) -> Made {
    perl.make(Type::String, 0, text)
}

fn float(perl: Perl, number: f64) -> Made {
    perl.make(Type::Float, number.to_bits(), "")
}

fn integer(perl: Perl, number: i128) -> Made {
    match (i64::try_from(number), u64::try_from(number)) {
        (Ok(signed), _) => perl.make(Type::Int, signed as u64, ""),
        (_, Ok(unsigned)) => perl.make(Type::Uint, unsigned, ""),
        _ => float(perl, number as f64),
    }
}

fn array(perl: Perl, items: impl IntoIterator<Item = Made>) -> Made {
    perl.collect(Type::Array, items.into_iter().map(|item| ("", item)))
}

fn datum(perl: Perl, datum: &Datum) -> Made {
    match datum {
        Datum::Bool(truth) => integer(perl, (*truth).into()),
        Datum::Int(number) => integer(perl, *number),
        Datum::Float(number) => float(perl, *number),
        Datum::Text(words) => text(perl, words),
        _ => perl.make(Type::Undef, 0, ""),
    }
}

fn rows(perl: Perl, rows: &[Row]) -> Made {
    array(perl, rows.iter().map(|each| row(perl, each)))
}

fn row(perl: Perl, row: &Row) -> Made {
    let key = row.key.iter().map(|(name, value)| (name.as_str(), datum(perl, value)));
    let bucket = |(from, count): &(i64, i64)| array(perl, [*from, *count].map(|n| integer(perl, n.into())));
    let member = |measure: &Measure| {
        let buckets = measure.buckets().map(|buckets| ("buckets", array(perl, buckets.iter().map(bucket))));
        let percentiles = measure.percentiles().map(|all| {
            (
                "percentiles",
                perl.collect(Type::Hash, all.iter().map(|(name, value)| (*name, datum(perl, value)))),
            )
        });
        measure.number().map(|(name, number)| (name, datum(perl, &number))).or(buckets).or(percentiles)
    };
    let estimated = row.estimated.as_ref().and_then(member).map(|(_, value)| ("estimated", value));
    let measure = member(&row.measure).into_iter().chain(estimated);
    let fields = [
        ("table", text(perl, &row.table)),
        ("key", perl.collect(Type::Hash, key)),
        ("count", integer(perl, row.count.into())),
    ];
    let estimate = row.estimate.map(|estimate| ("estimate", integer(perl, estimate.into())));
    perl.collect(Type::Hash, fields.into_iter().chain(measure).chain(estimate))
}
