//! Options and values that a backend's author may not have thought of.

use super::doing;
use super::trials::Subject;
use super::trials::detach;
use super::trials::give;
use super::trials::stage;
use crate::made_up::events;
use crate::made_up::events::Line;
use crate::made_up::pipeline;
use crate::made_up::term::Reader;
use crate::made_up::term::Term;
use anyhow::Result;
use anyhow::anyhow;
use anyhow::ensure;
use std::collections::HashSet;
use tracetap_abi::Kind;
use tracetap_core::model::text::counted;
use tracetap_core::tracer;

const TERMS: &str = include_str!("odd.terms");
const OPTIONS: [&str; 6] = ["", "0", "-1", "99999999999999999999999", "%s%n%s", "ü ' \"\n"];
const LARGE: usize = 70_000;
const MAX_PARTS: usize = 6;

/// It may take or refuse each. It is only created and destroyed, in a folder that is then removed.
pub fn options(subject: &Subject) -> Result<String> {
    let (folder, mut options) = (tempfile::tempdir()?, subject.options.clone());
    std::env::set_current_dir(&folder)?;
    options.directory = Some(folder.path().into());
    let create = |given: &[(String, String)]| {
        let refusal = tracer::prepare(&pipeline(&stage(&subject.word, given)), &options).err();
        refusal
            .map(|why| why.to_string())
            .filter(|why| why.contains("panicked") || why.contains("gave no reason"))
    };
    let (long, mut count) = ("x".repeat(LARGE), 0);
    for option in &subject.backend.options {
        let name = &option.name;
        ensure!(!option.about.is_empty(), "{name}= has no line about it for the user");
        let others = subject.given.iter().filter(|(other, _)| other != name).cloned();
        let odd = OPTIONS.map(|value| (format!("{name}={value:?}"), Some(value)));
        let more = [(format!("{name}= of {LARGE} letters"), Some(&*long)), (format!("no {name}="), None)];
        for (what, value) in odd.into_iter().chain(more) {
            doing(format_args!("it was being created with {what}"));
            let given: Vec<_> =
                others.clone().chain(value.map(|value| (name.clone(), value.into()))).collect();
            create(&given).map_or(Ok(()), |why| Err(anyhow!("{why}, when it was created with {what}")))?;
            count += 1;
        }
    }
    Ok(format!(
        "{}, {}",
        counted(subject.backend.options.len() as u64, "option"),
        counted(count, "odd setting")
    ))
}

fn terms() -> Result<Vec<(&'static str, &'static Term)>> {
    let mut reader = Reader::default();
    let read = |text| {
        reader.rest = text;
        Ok((text, reader.term().map_err(|why| anyhow!("{why}"))?))
    };
    let many = |kind| Term::Parts(kind, vec![&Term::Int(1); LARGE]);
    let deep = (0..1000).fold(Term::Int(1), |inner, _| Term::Parts(Kind::Tuple, vec![inner.leak()]));
    let large = [
        ("(a long text)", Term::Text(Kind::Text, "é".repeat(LARGE).into())),
        ("(a long binary)", Term::Text(Kind::Bytes, vec![0xff; LARGE])),
        ("(a long symbol)", Term::Text(Kind::Symbol, "日".repeat(255).into())),
        ("(a long list)", many(Kind::List)),
        ("(a long tuple)", many(Kind::Tuple)),
        ("(a large map)", many(Kind::Map)),
        ("(tuples nested 1000 deep)", deep),
        ("(not a number)", Term::Float(f64::NAN)),
    ];
    TERMS.lines().map(read).chain(large.map(|(text, term)| Ok((text, term.leak())))).collect()
}

/// The term with each of its first few parts in turn replaced, at each of its first few levels.
fn with_part(whole: &'static Term, part: &'static Term, depth: u32) -> Vec<&'static Term> {
    let (Term::Parts(kind @ (Kind::List | Kind::Tuple | Kind::Map), parts), 1..) = (whole, depth) else {
        return Vec::new();
    };
    let at = |(place, own): (usize, &&'static Term)| {
        let put =
            move |new| Term::Parts(*kind, [&parts[..place], &[new], &parts[place + 1..]].concat()).leak();
        [part].into_iter().chain(with_part(own, part, depth - 1)).map(put)
    };
    parts.iter().enumerate().take(MAX_PARTS).flat_map(at).collect()
}

/// Puts each odd value in each place of each probe, and within what is there. So calls also nest deeply, and end without having begun.
pub fn values(subject: &Subject) -> Result<String> {
    let (terms, mut seen, mut lines) = (terms()?, HashSet::new(), Vec::<Line>::new());
    for (number, line) in subject.lines.iter().enumerate() {
        for place in (0..line.values.len()).filter(|place| seen.insert((&line.probe, &line.values[*place].0)))
        {
            let (name, own) = &line.values[place];
            let variants = terms.iter().flat_map(|(text, term)| {
                let within = with_part(own, term, 3)
                    .into_iter()
                    .map(move |whole| (format!("{text} within {name}"), whole));
                [(format!("{name}={text}"), *term)].into_iter().chain(within)
            });
            for (text, term) in variants {
                let mut odd = line.clone();
                (odd.text, odd.values[place].1) = (format!("{text} in {}", line.text), term);
                // What came before may be needed to reach the code that reads it, as an entry is for a return.
                lines.extend(subject.lines[number.saturating_sub(1)..number].iter().cloned().chain([odd]));
            }
        }
    }
    lines.extend(subject.lines.iter().rev().cloned());
    let events = events::prepare(&lines)?;
    let mut attachment = subject.attach()?;
    give(&attachment, &events)?;
    Ok(counted(detach(&mut attachment)?.offered, "event"))
}
