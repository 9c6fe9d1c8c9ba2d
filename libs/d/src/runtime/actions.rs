//! Runs a clause's actions.

use super::data::{Datum, Scalar, is_key_as_it_is};
use super::frame::{Frame, Outcome};
use super::speculation::{Ending, Full};
use crate::program::Storage;

use super::{Firing, Loss};
use crate::limits;
use crate::program::{Action, ActionKind, Aggregate, Data, Expr, Int};
use crate::record::{Fault, Writer};
use std::mem::take;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::{Kind, Value};

impl<'a, F: Firing<'a>> Frame<'a, '_, F> {
    pub fn actions(&mut self, actions: &'a [Action]) -> Outcome<()> {
        for action in actions {
            self.action = action.number;
            self.scratch.strings.truncate(self.strings_kept);
            match &action.kind {
                ActionKind::Evaluate(code) => self.evaluate(code)?,
                ActionKind::If(condition, then, otherwise) => {
                    let holds = self.int(condition)? != 0;
                    self.actions(if holds { then } else { otherwise })?;
                }
                ActionKind::Aggregate(aggregate) if aggregate.keys.len() <= 1 => {
                    self.aggregate::<1>(aggregate)?
                }
                ActionKind::Aggregate(aggregate) if aggregate.keys.len() <= 3 => {
                    self.aggregate::<3>(aggregate)?
                }
                ActionKind::Aggregate(aggregate) => self.aggregate::<{ limits::KEYS }>(aggregate)?,
                ActionKind::Record(output, values) => self.record(*output, values)?,
                ActionKind::Default => self.begin_record(),
                ActionKind::Exit(status) => self.exit(status)?,
                ActionKind::Pass => self.passed = true,
                ActionKind::Speculate(which, actions) => self.speculate(which, actions)?,
                ActionKind::Commit(which) => self.end_speculation(which, Ending::Commit)?,
                ActionKind::Discard(which) => self.end_speculation(which, Ending::Discard)?,
            }
        }
        Ok(())
    }

    pub fn evaluate(&mut self, code: &'a Expr) -> Outcome<()> {
        match code {
            Expr::Int(code) => self.int(code).map(drop),
            Expr::Data(code) => self.data(code).map(drop),
        }
    }

    #[inline(never)]
    fn aggregate<const KEYS: usize>(&mut self, aggregate: &'a Aggregate) -> Outcome<()> {
        let mut keys = [Datum::Value(Value::NONE); KEYS];
        for (slot, key) in keys.iter_mut().zip(&aggregate.keys) {
            *slot = self.key(key)?;
        }
        let value = match &aggregate.value {
            Expr::Int(code) => self.int(code)?.into(),
            Expr::Data(code) => self.number_of(code)?,
        };
        let (times, float) = (self.int(&aggregate.times)?, value.as_float());
        if value.kind() == Kind::None || float.is_some_and(f64::is_nan) {
            self.runtime.warnings.leave_out(self.clause, self.action);
            return Ok(());
        }
        let value = match (&aggregate.buckets, float) {
            (None, _) => value,
            (Some(buckets), Some(float)) => buckets.of_float(float).into(),
            (Some(buckets), None) => buckets.of(value.as_int().unwrap_or(i64::MAX)).into(),
        };
        let mut values = [Value::NONE; KEYS];
        values.iter_mut().zip(keys).for_each(|(value, key)| *value = key.value(&self.scratch.strings));
        self.firing.aggregate(aggregate.table, &values[..aggregate.keys.len()], value, times);
        Ok(())
    }

    #[inline(always)]
    fn key(&mut self, key: &'a Expr) -> Outcome<Datum<'a>> {
        let datum = match key {
            Expr::Int(code) => return Ok(Datum::Value(self.int(code)?.into())),
            Expr::Data(Data::Joined(place)) => {
                return Ok(Datum::Value(Value::text(&self.site.joined[*place]).stable()));
            }
            Expr::Data(code @ Data::Stack(_)) => return self.data(code),
            Expr::Data(code @ Data::Load(Storage::LocalData(slot), _)) => {
                self.local_data[*slot].map_or_else(|| self.data(code), Ok)?
            }
            Expr::Data(code) => self.data(code)?,
        };
        match datum {
            Datum::Value(value) if !is_key_as_it_is(value, self.string_bytes()) => {
                Ok(match self.scalar(datum)? {
                    Scalar::Text(text) => text.into(),
                    _ => datum,
                })
            }
            _ => Ok(datum),
        }
    }

    fn begin_record(&mut self) {
        if self.scratch.record.is_empty() {
            Writer(&mut self.scratch.record).record(self.clause);
        }
    }

    #[inline(never)]
    fn record(&mut self, output: usize, values: &'a [Expr]) -> Outcome<()> {
        self.begin_record();
        Writer(&mut self.scratch.record).output(output, values.len());
        for value in values {
            let scalar = match value {
                Expr::Data(Data::Stack(frames)) => Scalar::Text(self.stack_text(*frames)?),
                // An integer of more than 64 bits is printed as it is written.
                Expr::Data(Data::Number(code)) => match self.data(code)? {
                    datum if datum.plain_number().is_some() => Scalar::of(self.number(datum)?),
                    datum => self.number(datum).and_then(|_| self.scalar(datum))?,
                },
                _ => self.scalar_of(value)?,
            };
            let mut writer = Writer(&mut self.scratch.record);
            match scalar {
                Scalar::Unknown => writer.unknown(),
                Scalar::Signed(number) => writer.signed(number),
                Scalar::Unsigned(number) => writer.unsigned(number),
                Scalar::Float(number) => writer.float(number),
                Scalar::Text(text) => writer.text(text.bytes(&self.scratch.strings)),
            }
            if self.scratch.record.len() > limits::SCRATCH_BYTES {
                return self.fault(Fault::NoScratch, 0);
            }
        }
        Ok(())
    }

    fn exit(&mut self, status: &'a Int) -> Outcome<()> {
        let status = self.int(status)?;
        self.begin_record();
        self.exited = true;
        // Of many threads that exit at once, one gives the status. `END` may change it.
        if !self.runtime.exited.swap(true, Relaxed) || self.site.runs_after_exit {
            self.firing.stop(status as i32);
        }
        Ok(())
    }

    /// `speculation()`.
    pub fn begin_speculation(&mut self) -> i64 {
        let Some(place) = self.runtime.speculations.begin(self.firing.task_id()) else {
            self.runtime.lose(Loss::Speculation, self.firing);
            return 0;
        };
        self.count_speculations(1);
        place as i64 + 1
    }

    /// While this is not 0 the task has state, so that the runtime hears of its end.
    fn count_speculations(&mut self, more: i64) {
        let first = self.runtime.program.layout.speculations;
        if let Some([count, ..]) = first.and_then(|first| self.task_words(first, more > 0)) {
            count.set(count.get().saturating_add_signed(more));
        }
    }

    /// The place of a speculation; `None` for 0, which a failed `speculation()` gives.
    fn speculation(&mut self, which: &'a Int) -> Outcome<Option<usize>> {
        match self.int(which)? as usize {
            number if number > self.runtime.program.options.nspec => self.fault(Fault::IllegalOperation, 0),
            number => Ok(number.checked_sub(1)),
        }
    }

    #[inline(never)]
    fn speculate(&mut self, which: &'a Int, actions: &'a [Action]) -> Outcome<()> {
        let speculations = &self.runtime.speculations;
        let Some(place) = self.speculation(which)?.filter(|place| speculations.is_active(*place)) else {
            return Ok(());
        };
        // The speculative message is built behind whatever the clause has recorded for good.
        let mut record = take(&mut self.scratch.record);
        let start = record.len();
        self.write_header(&mut record, 0);
        Writer(&mut record).record(self.clause);
        self.scratch.record = record;
        self.actions(actions)?;
        let appended = speculations.append(place, &self.scratch.record[start..]);
        self.scratch.record.truncate(start);
        match appended {
            Ok(ending) => self.complete(place, ending),
            Err(Full) => self.runtime.lose(Loss::SpeculativeRecord, self.firing),
        }
        Ok(())
    }

    #[inline(never)]
    fn end_speculation(&mut self, which: &'a Int, ending: Ending) -> Outcome<()> {
        if let Some(place) = self.speculation(which)? {
            if self.runtime.speculations.disown(place, self.firing.task_id()) {
                self.count_speculations(-1);
            }
            self.complete(place, self.runtime.speculations.end(place, ending));
        }
        Ok(())
    }

    /// Carries out a speculation's ending, if that has fallen to this thread.
    fn complete(&mut self, place: usize, ending: Option<Ending>) {
        let speculations = &self.runtime.speculations;
        if ending == Some(Ending::Commit) {
            self.flush();
            speculations.read(place, &mut self.scratch.staging, |message| self.firing.send(message));
        }
        if ending.is_some() {
            speculations.free(place);
        }
    }
}
