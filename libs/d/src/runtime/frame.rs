//! One firing's walk through its clauses: predicates, records, faults and `ERROR`.

use super::data::Datum;
use super::{Firing, Runtime, Site};
use crate::compiler::{CompiledClause, Guard};
use crate::limits;
use crate::record::{Fault, FaultReport, Writer};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// A message is sent early once it is this long, so that it fits the tracer's buffers.
const MESSAGE_BYTES: usize = 4096;

/// A thread's working memory. It keeps its capacity from one firing to the next.
#[derive(Default)]
pub struct Scratch {
    pub(super) local_ints: Vec<i64>,
    /// The strings made so far.
    pub(super) strings: Vec<u8>,
    /// Where one string is put together.
    pub(super) staging: Vec<u8>,
    /// A stack of the keys and values of dynamic variables.
    pub(super) words: Vec<u64>,
    pub(super) store: super::store::Workspace,
    /// The running clause's record, which joins the message only if the clause ends well.
    pub(super) record: Vec<u8>,
    pub(super) message: Vec<u8>,
    pub(super) random: fastrand::Rng,
}

/// The clause has faulted; the frame knows why.
pub(super) struct Faulted;

pub(super) type Outcome<T> = Result<T, Faulted>;

pub(super) struct Frame<'a, 'f, F> {
    pub runtime: &'a Runtime,
    pub site: &'a Site,
    pub firing: &'f F,
    pub scratch: &'f mut Scratch,
    pub local_data: &'f mut [Option<Datum<'a>>],
    /// The task's words, once they have been found.
    pub task_state: Option<&'a [std::cell::Cell<u64>]>,
    pub clause: usize,
    pub action: u32,
    /// Strings below this outlive their action: a `this->` variable or `strtok` has them.
    pub strings_kept: usize,
    /// What `strtok` has yet to split.
    pub tokens: Range<usize>,
    /// While `ERROR` fires.
    pub error_arguments: Option<[i64; 6]>,
    pub passed: bool,
    pub exited: bool,
    round: u64,
    fault: (Fault, u64),
}

/// Runs these steps of a site's plan, and says whether one called `pass()`.
#[inline(never)]
pub(super) fn run<'a>(
    runtime: &'a Runtime,
    site: &'a Site,
    steps: &'a [CompiledClause],
    scratch: &mut Scratch,
    firing: &impl Firing<'a>,
) -> bool {
    let layout = &runtime.program.layout;
    if layout.local_ints > 0 {
        scratch.local_ints.clear();
        scratch.local_ints.resize(layout.local_ints, 0);
    }
    let mut run_with = |local_data: &mut [Option<Datum<'a>>]| {
        let mut frame = Frame {
            runtime,
            site,
            firing,
            scratch: &mut *scratch,
            local_data,
            task_state: None,
            clause: 0,
            action: 0,
            strings_kept: 0,
            tokens: 0..0,
            error_arguments: None,

            passed: false,
            exited: false,
            round: site.rounds.as_ref().map_or(0, |rounds| rounds.fetch_add(1, Relaxed) + 1),
            fault: (Fault::IllegalOperation, 0),
        };
        frame.steps(steps);
        frame.passed
    };
    // These borrow from the event, so they stand on the stack. Clear no more than are needed.
    match layout.local_data {
        0 => run_with(&mut []),
        1..=4 => run_with(&mut [None; 4]),
        _ => run_with(&mut [None; limits::LOCAL_DATA]),
    }
}

impl<'a, F: Firing<'a>> Frame<'a, '_, F> {
    #[inline]
    fn steps(&mut self, steps: &'a [CompiledClause]) {
        for step in steps {
            if self.step(step).is_err() {
                self.report_fault();
            }
            if self.exited && !self.site.runs_after_exit {
                break;
            }
        }
        self.flush();
    }

    #[inline]
    fn step(&mut self, step: &'a CompiledClause) -> Outcome<()> {
        let clause = &self.runtime.program.clauses[step.clause];
        (self.clause, self.action) = (step.clause, 0);
        self.scratch.strings.truncate(self.strings_kept);
        if let Some(predicate) = &clause.predicate
            && !matches!(step.guard, Guard::Open)
            && self.int(predicate)? == 0
        {
            return Ok(());
        }
        if !self.firing.spend() {
            return Ok(());
        }
        self.actions(&clause.body)?;
        if !self.scratch.record.is_empty() {
            self.begin_message();
            self.scratch.message.append(&mut self.scratch.record);
            if self.scratch.message.len() >= MESSAGE_BYTES {
                self.flush();
            }
        }
        Ok(())
    }

    pub fn write_header(&self, message: &mut Vec<u8>, round: u64) {
        Writer(message).header(&self.site.probe, round, self.firing.cpu(), self.firing.task_id());
    }

    fn begin_message(&mut self) {
        if self.scratch.message.is_empty() {
            let mut message = std::mem::take(&mut self.scratch.message);
            self.write_header(&mut message, self.round);
            self.scratch.message = message;
        }
    }

    /// Sends the records of the clauses that have ended.
    #[inline]
    pub fn flush(&mut self) {
        if !self.scratch.message.is_empty() {
            self.firing.send(&self.scratch.message);
            self.scratch.message.clear();
        }
    }

    #[cold]
    pub fn fault<T>(&mut self, fault: Fault, detail: u64) -> Outcome<T> {
        self.fault = (fault, detail);
        Err(Faulted)
    }

    #[cold]
    #[inline(never)]
    fn report_fault(&mut self) {
        let ((fault, detail), clause, action) = (self.fault, self.clause, self.action);
        self.scratch.record.clear();
        self.scratch.words.clear();
        self.firing.count_error();
        let more = |shown| (shown < limits::FAULTS_SHOWN).then_some(shown + 1);
        if let Ok(shown) = self.runtime.faults[clause].fetch_update(Relaxed, Relaxed, more) {
            self.begin_message();
            let last = shown + 1 == limits::FAULTS_SHOWN;
            Writer(&mut self.scratch.message).fault(FaultReport { fault, detail, clause, action, last });
        }
        // A fault in an `ERROR` clause fires nothing more.
        if self.error_arguments.is_none()
            && let Some(error) = self.runtime.error_site.get().and_then(|word| self.runtime.sites.get(*word))
        {
            self.flush();
            let address = if fault == Fault::BadAddress { detail as i64 } else { 0 };
            self.error_arguments = Some([0, clause as i64 + 1, action.into(), -1, fault.code(), address]);
            let faulted = (std::mem::replace(&mut self.site, error), std::mem::take(&mut self.round));
            self.steps(&error.plan.steps);
            (self.site, self.round) = faulted;
            self.error_arguments = None;
        }
    }
}
