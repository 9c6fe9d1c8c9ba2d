//! The same data as JSON objects, one to a line.

use super::Item;
use super::aggregation::{Entry, Table};
use crate::Function;
use crate::record::Header;
use crate::types::Type;
use serde_json::{Map, Number, Value, json};

/// JSON lets the control characters above ASCII stand as they are, but a terminal obeys some.
fn line(object: &Value) -> String {
    let mut line = String::new();
    for c in object.to_string().chars() {
        if c.is_control() { line += &format!("\\u{:04x}", u32::from(c)) } else { line.push(c) }
    }
    line
}

fn number(number: i128) -> Value {
    Number::from_i128(number).map_or_else(|| json!(number as f64), Value::Number)
}

fn value((item, ty): (&Item, &Type)) -> Value {
    match (item, ty) {
        (Item::Unknown, _) => Value::Null,
        (Item::Number(bits), Type::Int(ty)) => number(ty.read(*bits as i64)),
        (Item::Number(whole), _) => number(*whole),
        (Item::Float(float), _) => json!(float),
        (Item::Text(frames), Type::Stack) => String::from_utf8_lossy(frames).lines().collect(),
        (Item::Text(text), _) => String::from_utf8_lossy(text).into(),
    }
}

/// What a `printf` printed, and of what.
pub(super) fn text<'a>(
    header: &Header,
    text: &str,
    items: impl Iterator<Item = (&'a Item, &'a Type)>,
) -> String {
    let (probe, values): (_, Value) = (header.fields.join(":"), items.map(value).collect());
    line(&json!({"type": "text", "text": text, "probe": probe, "values": values}))
}

/// What a clause gave to `trace`, which is nothing for the default action.
pub(super) fn trace<'a>(header: &Header, items: impl Iterator<Item = (&'a Item, &'a Type)>) -> String {
    let (probe, values): (_, Value) = (header.fields.join(":"), items.map(value).collect());
    line(&json!({"type": "trace", "probe": probe, "cpu": header.cpu, "values": values}))
}

pub(super) fn entry(table: &Table, key: &[Item], entry: &Entry) -> String {
    let about = &table.about;
    let mut named = Map::new();
    for (place, (name, item)) in about.key_names.iter().zip(key.iter().zip(&about.key_types)).enumerate() {
        named.insert(
            if named.contains_key(name) { format!("{name}#{place}") } else { name.clone() },
            value(item),
        );
    }
    let function = about.function.name();
    let mut object = json!({"type": function, "name": about.name, "key": named});
    object["count"] = number(entry.count);
    if entry.is_sampled {
        object["estimate"] = number(entry.estimated_count());
    }
    let result = |is_estimate| value((&table.result(entry, is_estimate, false), &Type::Number));
    match &about.buckets {
        None if about.function == Function::Percentiles => {
            table
                .percentiles(entry)
                .into_iter()
                .flatten()
                .for_each(|(name, item)| object[name] = value((&item, &Type::Number)));
        }
        None => {
            object[function] = result(false);
            if entry.is_sampled && matches!(about.function, Function::Sum | Function::Avg | Function::Stddev)
            {
                object[format!("{function}_estimate")] = result(true);
            }
        }
        Some(buckets) => {
            let bucket = |((bucket, estimate), (count, _)): ((usize, i128), &(i128, f64))| {
                let (least, greatest) = buckets.range(bucket);
                let mut bucket =
                    json!({"min": least, "max": greatest, "count": number(count / table.divisor)});
                if entry.is_sampled {
                    bucket["estimate"] = number(estimate / table.divisor);
                }
                bucket
            };
            object["buckets"] = entry.estimated_buckets().zip(entry.buckets.values()).map(bucket).collect();
        }
    }
    line(&object)
}
