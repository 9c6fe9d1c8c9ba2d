//! The host of a replay: it answers the core for whichever recorded program is being dealt with.

use super::lend::task_number;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_format::Header;
use tracetap_host as host;
use tracetap_host::Description;
use tracetap_host::Discovery;
use tracetap_host::Error;
use tracetap_host::Filter;
use tracetap_host::FilterRequest;
use tracetap_host::Host;
use tracetap_host::lock;

static HOST: Replaying = Replaying { program: Mutex::new(None), ended: Mutex::new(None) };

struct Replaying {
    program: Mutex<Option<Program>>,
    /// While a target is swept, its tasks that have ended.
    ended: Mutex<Option<HashSet<u64>>>,
}

#[derive(Clone, Default)]
struct Program {
    language: &'static str,
    notation: &'static str,
    node: String,
}

pub fn install() {
    host::install(&HOST);
}

/// The tracers that are attached from now on are this program's.
pub fn stand_for(header: &Header) {
    let [language, notation] = [&header.language, &header.notation].map(|text| &*text.clone().leak());
    *lock(&HOST.program) = Some(Program { language, notation, node: header.node.clone() });
    host::set_target_pid(header.pid);
}

/// Does the work with these tasks counting as ended.
pub fn with_ended(tasks: HashSet<u64>, work: impl FnOnce()) {
    *lock(&HOST.ended) = Some(tasks);
    work();
    *lock(&HOST.ended) = None;
}

impl Replaying {
    fn program(&self) -> Program {
        lock(&self.program).clone().unwrap_or_default()
    }
}

impl Host for Replaying {
    fn language(&self) -> &'static str {
        self.program().language
    }

    fn notation(&self) -> &'static str {
        self.program().notation
    }

    fn node(&self) -> String {
        self.program().node
    }

    fn backend_folder(&self) -> Option<PathBuf> {
        None
    }

    /// A trace may name a probe at any point.
    fn discover(&self, _: &Description) -> Result<Discovery, Error> {
        Ok(Discovery::MayGrow)
    }

    fn samples(&self) -> bool {
        true
    }

    fn filter(&self, asked: FilterRequest) -> Result<Box<dyn Filter>, Error> {
        if asked.match_spec.is_some() {
            return Err("match= needs a running VM; over a recording, use a D predicate".into());
        }
        let words = asked.tasks.unwrap_or_default().split(',').map(str::trim);
        Ok(Box::new(Tasks(words.map(|word| (task_number(word), word.into(), false.into())).collect())))
    }

    fn retain_ended(&self, tasks: &mut Vec<u64>) {
        let ended = lock(&self.ended);
        tasks.retain(|task| ended.as_ref().is_some_and(|ended| ended.contains(task)));
    }
}

/// Each one's number, its text, and whether it has been met.
struct Tasks(Vec<(u64, String, AtomicBool)>);

impl Filter for Tasks {
    fn admits(&self, task: u64) -> bool {
        let found = self.0.iter().find(|(number, ..)| *number == task);
        found.inspect(|(.., is_met)| is_met.store(true, Relaxed)).is_some()
    }

    fn warnings(&self) -> Vec<String> {
        let unmet = self.0.iter().filter(|(.., is_met)| !is_met.load(Relaxed));
        unmet.map(|(_, word, _)| crate::filter::unmet_task(word)).collect()
    }
}
