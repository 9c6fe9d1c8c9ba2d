//! An example backend in Rust. It counts the messages between each two processes, and writes the graph
//! for Graphviz:
//!
//! ```text
//! tracetap --node app@host --duration 10s -t 'erlang:::message-queued | ./libmessage_graph.so' | dot -Tsvg
//! ```
//!
//! The backend only counts, in a table that the core merges across threads and nodes. Its presenter runs
//! where the user is, and may take its time.

use std::ffi::CStr;
use tracetap_abi::{
    Backend, Event, Interest, Offer, OptionInfo, Presenter, Result, RowFate, Setup, Table, TableKind, Value,
    Verdict, View, export_backend,
};

const MESSAGES: Table = Table(0);

struct Counter {
    node: String,
}

impl Backend for Counter {
    const NAME: &CStr = c"message_graph";
    const ABOUT: &CStr = c"draws who sends messages to whom, for Graphviz";
    const OPTIONS: &[OptionInfo] = &[OptionInfo::new(c"least", c"leave out the edges of fewer messages")];
    type Thread = ();

    fn create(setup: &mut Setup) -> Result<Self> {
        setup.keeps_events();
        setup.table("messages", TableKind::Count, &["node", "sender", "receiver"])?;
        Ok(Self { node: setup.node().into() })
    }

    /// Takes any probe that has both ends, and keeps their places in its word.
    fn probe(&self, offer: &Offer) -> Result<Interest> {
        Ok(match ["sender", "receiver"].map(|name| offer.probe().argument_index(name)) {
            [Some(from), Some(to)] => Interest::always()
                .reading_argument(from)
                .reading_argument(to)
                .with_word((from << 8 | to) as u64),
            _ => Interest::never(),
        })
    }

    fn trace(&self, (): &mut (), event: &Event) -> Verdict {
        let [from, to] = [event.word() >> 8, event.word() & 0xff].map(|place| event.argument(place as usize));
        event.aggregate(MESSAGES, &[Value::text(&self.node).stable(), from, to], 0, 1);
        Verdict::Keep
    }
}

struct Graph {
    least: i64,
}

/// A part of a row's key, as it may stand between DOT's quotes.
fn escaped(part: &Value) -> String {
    let text = String::from_utf8_lossy(part.as_plain_bytes().unwrap_or(b"?"));
    text.replace('\\', "\\\\").replace('"', "\\\"").replace(char::is_control, " ")
}

impl Presenter for Graph {
    fn create(setup: &mut Setup) -> Result<Self> {
        Ok(Self { least: setup.parse("least", "a whole number")?.unwrap_or(1) })
    }

    fn present(&mut self, _: &mut View, _: u32, _: &[u8]) -> Result {
        Ok(())
    }

    fn finish(&mut self, view: &mut View) -> Result {
        let mut edges = Vec::new();
        view.rows(MESSAGES, |row| {
            edges.push((row.keys.iter().map(escaped).collect::<Vec<_>>(), row.count));
            RowFate::Stays
        });
        edges.retain(|(_, count)| *count >= self.least);
        edges.sort();
        // Each node numbers its own processes, so with several a pid is not enough.
        let has_many_nodes = edges.iter().any(|(key, _)| key[0] != edges[0].0[0]);
        let mut dot = String::from("digraph messages {\n");
        for (key, count) in &edges {
            let node = if has_many_nodes { format!("\\n{}", key[0]) } else { String::new() };
            let (from, to, width) = (&key[1], &key[2], 1 + count.ilog10());
            dot += &format!("  \"{from}{node}\" -> \"{to}{node}\" [label={count}, penwidth={width}]\n");
        }
        view.write(&(dot + "}\n"));
        Ok(())
    }
}

export_backend!(Counter, presenter = Graph);
