//! A compiled set of patterns: its tracer, and the words in which its results are told.

use crate::names;
use std::fmt::Write;
use tracetap_core::model::description::Description;
use tracetap_core::model::record::ShownEvent;
use tracetap_core::model::text::{counted, printable};
use tracetap_core::{Datum, Measure, Options, Row, Stopped, Summary};
use tracetap_erlang_notation::Syntax;
use unicode_width::UnicodeWidthStr;

#[derive(Clone)]
pub struct Watch {
    pub pipeline: String,
    pub options: Options,
    /// How many match, if that is known beforehand.
    pub(crate) functions: Option<u64>,
    /// The modules whose functions are not known until they are loaded.
    pub(crate) awaited: Vec<String>,
    /// The modules that a pattern in Elixir's syntax names.
    pub(crate) in_elixir: Vec<String>,
    /// A call's time then comes before its arguments, which may be long.
    pub(crate) is_of_slow_calls: bool,
}

/// A probe's function.
struct Called {
    syntax: Syntax,
    name: String,
    /// With its slash, if the language has arities.
    arity: String,
}

/// Nanoseconds, in a unit that suits them.
pub fn time(nanoseconds: f64) -> String {
    match nanoseconds {
        ..1e3 => format!("{nanoseconds:.0} ns"),
        ..1e6 => format!("{:.1} us", nanoseconds / 1e3),
        ..1e9 => format!("{:.1} ms", nanoseconds / 1e6),
        _ => format!("{:.2} s", nanoseconds / 1e9),
    }
}

impl Watch {
    fn limits(&self) -> (String, String) {
        let duration = humantime::format_duration(self.options.duration.unwrap_or_default());
        (counted(self.options.max_events.unwrap_or_default(), "event"), duration.to_string())
    }

    /// What is said as it begins.
    pub fn greeting(&self) -> String {
        let (events, duration) = self.limits();
        let matched = self
            .functions
            .map_or("watching".into(), |count| format!("matched {}", counted(count, "function")));
        let waits = match &self.awaited[..] {
            [] => String::new(),
            modules => format!(" so far, waiting for {} to be loaded", modules.join(", ")),
        };
        let limit =
            if self.options.max_events.is_some() { format!("{events} or {duration}") } else { duration };
        format!("{matched}{waits}; stopping after {limit}")
    }

    /// Why it stopped. `ways` are how this user raises the limits on events and on time.
    pub fn stop_message(&self, summary: &Summary, ways: [&str; 2]) -> String {
        let (events, duration) = self.limits();
        let reason = match &summary.stopped {
            Some(Stopped::MaxEvents) => format!("stopped after {events}; {} allows more", ways[0]),
            Some(Stopped::Duration) => format!("stopped after {duration}; {} allows longer", ways[1]),
            Some(Stopped::TargetExit) => "stopped: the program ended".into(),
            other => format!("stopped: {}", other.as_ref().map_or("detached", Stopped::name)),
        };
        if summary.offered == 0 { format!("no call matched; {reason}") } else { reason }
    }

    fn called(&self, probe: &str) -> Option<Called> {
        let probe = Description::parse(probe).ok()?;
        if let Some((dot, module)) = [("python", "."), ("perl", "::")]
            .into_iter()
            .find(|(provider, _)| probe.provider.matches(provider))
            .map(|(_, dot)| dot)
            .zip(probe.module.literal())
        {
            let name = format!("{}{dot}{}", module.replace('.', dot), probe.function.literal()?);
            return Some(Called {
                syntax: Syntax::Erlang,
                name: printable(&name, &[]).into(),
                arity: String::new(),
            });
        }
        let (module, (name, arity)) = (probe.module.literal()?, probe.function.literal()?.rsplit_once('/')?);
        let syntax =
            if self.in_elixir.iter().any(|its| its == module) { Syntax::Elixir } else { Syntax::Erlang };
        Some(Called { syntax, name: names::function(syntax, module, name), arity: format!("/{arity}") })
    }

    /// An event's line, and those of its stack.
    pub fn lines(&self, event: &ShownEvent) -> String {
        let Some(Called { syntax, name, arity }) = self.called(&event.probe) else {
            return format!("{event}\n");
        };
        let field = |wanted: &str| event.args.iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
        let (seconds, micros) = (event.elapsed / 1_000_000_000, event.elapsed % 1_000_000_000 / 1000);
        let took = if let Some(Datum::Int(took)) = field("duration") {
            format!(" took {}", time(*took as f64))
        } else {
            String::new()
        };
        let (first, last) = if self.is_of_slow_calls && !took.is_empty() {
            (took + " in", String::new())
        } else {
            (String::new(), took)
        };
        let mut text = format!("{seconds:3}.{micros:06} {}{first} {name}", task(syntax, event));
        let _ = match field("arguments") {
            Some(arguments) => write!(text, "({arguments})"),
            None => write!(text, "{arity}"),
        };
        text += &last;
        let _ = match (field("value"), field("class").map(Datum::to_string), field("reason"), syntax) {
            (Some(value), ..) => write!(text, " -> {value}"),
            (_, Some(class), Some(reason), Syntax::Erlang) => write!(text, " ** {class}:{reason}"),
            (_, Some(class), Some(reason), Syntax::Elixir) => write!(text, " ** ({class}) {reason}"),
            (_, None, Some(reason), _) => write!(text, " ** {reason}"),
            _ => Ok(()),
        };
        if let Some(Datum::Text(stack)) = field("stack") {
            let mut frames = stack.lines().map(|frame| names::frame(syntax, frame)).peekable();
            frames.next_if_eq(&format!("{name}{arity}"));
            for frame in frames {
                let _ = write!(text, "\n{:15}{}", "", printable(&frame, &[]));
            }
        }
        text + "\n"
    }

    /// The table of the functions that were counted, the most called last; empty if there are none.
    pub fn counts(&self, rows: &[Row]) -> String {
        let function = |row: &Row| {
            let called = self.called(&row.key.first()?.1.to_string())?;
            Some(format!("{}{}", called.name, called.arity))
        };
        // A function has a row for its returns, and one for its exceptions.
        let add_up = |name: &str, table: &str, amount: fn(&Row) -> f64| {
            let its =
                rows.iter().filter(|row| row.table == table && function(row).is_some_and(|its| its == name));
            its.map(amount).sum::<f64>()
        };
        let sum: fn(&Row) -> f64 = |row| match row.measure {
            Measure::Sum(sum) => sum as f64,
            Measure::Mean(mean) => mean * row.count as f64,
            _ => 0.0,
        };
        let line = |row: &Row| {
            let name = function(row)?;
            let timed = add_up(&name, "time", |row| row.count as f64);
            let times = [add_up(&name, "time", sum), add_up(&name, "duration", sum) / timed];
            let [total, mut mean] = if timed > 0.0 { times.map(time) } else { Default::default() };
            if timed > 0.0 && timed != row.count as f64 {
                mean = format!("{mean:>10}  of the {timed} that were seen to end");
            }
            Some([name, row.count.to_string(), total, mean])
        };
        let mut lines: Vec<_> = rows.iter().filter(|row| row.table == "count").filter_map(line).collect();
        let Some(width) = lines.iter().map(|[name, ..]| name.width().max(8)).max() else {
            return String::new();
        };
        let [total, mean] =
            if lines.iter().all(|line| line[2].is_empty()) { [""; 2] } else { ["time", "mean"] };
        lines.insert(0, ["function", "calls", total, mean].map(String::from));
        let lay_out = |[name, calls, total, mean]: [String; 4]| {
            let gap = " ".repeat(width - name.width());
            format!("  {name}{gap} {calls:>11} {total:>10} {mean:>10}").trim_end().to_string() + "\n"
        };
        lines.into_iter().map(lay_out).collect()
    }
}

fn task(syntax: Syntax, event: &ShownEvent) -> String {
    let prefix = if syntax == Syntax::Elixir && event.task.starts_with('<') { "#PID" } else { "" };
    let name = event.task_name.as_ref().map_or(String::new(), |name| format!(" ({name})"));
    printable(&format!("{prefix}{}{name}", event.task), &[]).into()
}
