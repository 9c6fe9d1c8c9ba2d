//! Results as JSON Lines. Objects may gain members, and never lose one.

use serde_json::Map;
use serde_json::Value;
use serde_json::json;
use std::io;
use std::io::Write;
use std::time::Duration;
use std::time::UNIX_EPOCH;
use tracetap_core::Datum;
use tracetap_core::Measure;
use tracetap_core::Row;
use tracetap_core::Stopped;
use tracetap_core::Summary;
use tracetap_core::model::probe::Listing;
use tracetap_core::model::record::ShownEvent;

/// Writes an object of a type, with its tracer's number if it has one.
pub fn write(out: &mut impl Write, kind: &str, tracer: Option<usize>, members: Value) -> io::Result<()> {
    let mut object = Map::from_iter([("type".into(), kind.into())]);
    object.extend(tracer.map(|tracer| ("tracer".into(), tracer.into())));
    if let Value::Object(members) = members {
        object.extend(members);
    }
    write_line(out, &Value::Object(object).to_string())
}

fn write_line(out: &mut impl Write, line: &str) -> io::Result<()> {
    // JSON leaves DEL and the C1 controls as they are, and a terminal acts on them.
    if !line.as_bytes().contains(&0x7f) && (line.is_ascii() || !line.contains(char::is_control)) {
        return writeln!(out, "{line}");
    }
    line.chars().try_for_each(|c| {
        if c.is_control() { write!(out, "\\u{:04x}", u32::from(c)) } else { write!(out, "{c}") }
    })?;
    writeln!(out)
}

fn object(members: &[(String, Datum)]) -> Value {
    members.iter().map(|(name, value)| (name.as_str(), json!(value))).collect()
}

fn add_names(members: &mut Value, names: &[(String, String)]) {
    if !names.is_empty() {
        members["names"] = names.iter().cloned().collect();
    }
}

/// A sum past 64 bits is written as a float.
fn wide(number: i128) -> Value {
    serde_json::to_value(number).unwrap_or_else(|_| (number as f64).into())
}

pub fn time(wall_time: u64) -> String {
    humantime::format_rfc3339_nanos(UNIX_EPOCH + Duration::from_nanos(wall_time)).to_string()
}

/// Events come by the million, so this writes one with no [`Value`] made of it.
pub fn event(out: &mut impl Write, tracer: usize, event: &ShownEvent) -> io::Result<()> {
    let ShownEvent { wall_time, elapsed, node, task, probe, weight, args, task_name, names, pid, .. } = event;
    let line = &mut Vec::with_capacity(512);
    write!(line, r#"{{"type":"event","tracer":{tracer},"time":"{}","elapsed":{elapsed}"#, time(*wall_time))?;
    for (name, text) in [(r#","node":"#, node), (r#","task":"#, task), (r#","probe":"#, probe)] {
        line.extend_from_slice(name.as_bytes());
        serde_json::to_writer(&mut *line, text)?;
    }
    line.extend_from_slice(br#","args":{"#);
    for (place, (name, value)) in args.iter().enumerate() {
        line.extend((place > 0).then_some(b','));
        // A field that is named like an argument, or like another field, hides neither.
        match args[..place].iter().any(|(earlier, _)| earlier == name) {
            false => serde_json::to_writer(&mut *line, name)?,
            true => serde_json::to_writer(&mut *line, &format!("{name}#{}", place + 1))?,
        }
        line.push(b':');
        serde_json::to_writer(&mut *line, value)?;
    }
    line.push(b'}');
    if let Some(pid) = pid {
        write!(line, r#","pid":{pid}"#)?;
    }
    if let Some(name) = task_name {
        write!(line, r#","task_name":{}"#, json!(name))?;
    }
    if !names.is_empty() {
        write!(line, r#","names":{}"#, Value::from_iter(names.iter().cloned()))?;
    }
    if *weight != 1.0 {
        let weight = if weight.fract() == 0.0 { json!(*weight as u64) } else { json!(weight) };
        write!(line, r#","weight":{weight}"#)?;
    }
    line.push(b'}');
    write_line(out, str::from_utf8(line).map_err(io::Error::other)?)
}

pub fn row(out: &mut impl Write, tracer: usize, row: &Row) -> io::Result<()> {
    let mut members = json!({"key": object(&row.key), "count": row.count});
    add_names(&mut members, &row.names);
    let number = |number: Datum| if let Datum::Int(whole) = number { wide(whole) } else { json!(number) };
    let mut kind = "count";
    if let Some(estimate) = row.estimate {
        members["estimate"] = estimate.into();
    }
    if let Some((name, value)) = row.measure.number() {
        (kind, members[name]) = (name, number(value));
    }
    if let Some((name, value)) = row.estimated.as_ref().and_then(Measure::number) {
        members[format!("{name}_estimate")] = number(value);
    }
    if let Some(buckets) = row.measure.buckets() {
        kind = "histogram";
        members["buckets"] =
            buckets.iter().map(|(value, count)| json!({"value": value, "count": count})).collect();
        for (place, (_, estimate)) in row.estimated.iter().filter_map(Measure::buckets).flatten().enumerate()
        {
            members["buckets"][place]["estimate"] = json!(estimate);
        }
    }
    if let Some(all) = row.measure.percentiles() {
        kind = "percentiles";
        all.iter().for_each(|(name, value)| members[name] = number(value.clone()));
    }
    if let Some(others) = row.others {
        members["others"] = others.into();
    }
    if row.table != "count" {
        members["name"] = json!(row.table);
    }
    write(out, kind, Some(tracer), members)
}

pub fn summary(out: &mut impl Write, tracer: usize, summary: &Summary) -> io::Result<()> {
    let Summary { offered, dropped, errors, stopped, .. } = summary;
    let mut members = json!({"offered": offered, "dropped": dropped, "errors": errors, "stopped": stopped.as_ref().map(Stopped::name)});
    let warnings = summary.warnings();
    if !warnings.is_empty() {
        members["warnings"] = warnings.into();
    }
    write(out, "summary", Some(tracer), members)
}

/// An object from a presenter.
pub fn presented(out: &mut impl Write, tracer: usize, object: &str) -> io::Result<()> {
    let members: Value =
        serde_json::from_str(object).unwrap_or_else(|_| json!({"type": "text", "text": object}));
    write(out, "text", Some(tracer), members)
}

pub fn probe(out: &mut impl Write, listing: &Listing) -> io::Result<()> {
    let arguments: Vec<_> =
        listing.arguments.iter().map(|(name, holds)| json!({"name": name, "type": holds})).collect();
    write(
        out,
        "probe",
        None,
        json!({"probe": listing.probe, "args": arguments, "fidelity": listing.fidelity, "note": listing.note}),
    )
}
