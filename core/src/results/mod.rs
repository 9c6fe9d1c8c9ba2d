//! The client's end of a tracer: it merges the [`Batch`]es of any number of targets, and calls the presenters.

mod presenter;
mod spelling;

pub use spelling::Spelling;

use crate::model::batch::Attached;
use crate::model::batch::Batch;
use crate::model::batch::MAX_WARNINGS;
use crate::model::error::Result;
use crate::model::options::Options;
use crate::model::options::Settings;
use crate::model::record::RecordKind;
use crate::model::record::ShownEvent;
use crate::model::row;
use crate::model::row::Row;
use crate::model::summary::Ending;
use crate::model::summary::Loss;
use crate::model::summary::Stopped;
use crate::model::summary::Summary;
use crate::model::summary::Tally;
use crate::model::table::TableInfo;
use crate::model::text::printable;
use crate::model::totals::Totals;
use crate::tracer::setup::TracerSetup;
use presenter::Presenter;
use std::collections::HashMap;

/// Something for the user to see.
#[derive(Debug)]
pub enum Output {
    Event(ShownEvent),
    /// From the event path, where it may hold the program's own text.
    Text(String),
    /// From a presenter, which answers for its control characters.
    Presented(String),
    /// A JSON object, from a presenter.
    Json(String),
    Warning(String),
}

impl Output {
    /// Whether a presenter has written anything but blanks among these.
    pub fn shows_results(outputs: &[Self]) -> bool {
        outputs.iter().any(|output| matches!(output, Self::Presented(text) if !text.trim().is_empty()))
    }
}

/// The client's end of a tracer.
pub struct Results {
    pub settings: Settings,
    /// As the pipeline names them.
    pub backends: Vec<String>,
    presenters: Vec<Presenter>,
    targets: Vec<Attached>,
    totals: Totals,
    /// The merged rows may take this many times what a target's may.
    shares: usize,
    tally: Tally,
    ending: Option<Ending>,
    /// In the order in which they were shown.
    pub(crate) warned: Vec<String>,
    pub spelling: Spelling,
    json: bool,
}

impl Results {
    /// Checks all that can be checked of a pipeline without a target, and creates its presenters.
    /// The merged rows may take `shares` times what a target's may.
    pub fn new(pipeline: &str, options: &Options, json: bool, shares: usize) -> Result<Self> {
        let mut tracer_setup = TracerSetup::read(pipeline, options)?;
        let presenters = Presenter::create_all(&mut tracer_setup)?;
        Ok(Self {
            shares,
            settings: tracer_setup.settings,
            backends: tracer_setup.pipeline.stages.into_iter().map(|stage| stage.backend).collect(),
            presenters,
            targets: Vec::new(),
            totals: Totals::default(),
            tally: Tally::default(),
            ending: None,
            warned: Vec::new(),
            spelling: Spelling::default(),
            json,
        })
    }

    /// Targets are numbered from 0, in the order in which they join.
    pub fn join(&mut self, attached: Attached) {
        self.targets.push(attached);
        self.spelling.names.push(HashMap::new());
    }

    fn tables(&self) -> &[TableInfo] {
        self.targets.first().map_or(&[], |target| &target.tables)
    }

    pub fn absorb(&mut self, target: usize, batch: Batch, out: &mut Vec<Output>) {
        self.tally.absorb(&batch.tally);
        self.spelling.names[target].extend(batch.names);
        let tables = &self.targets[0].tables;
        let lost = self.totals.absorb(
            batch.totals,
            tables,
            self.settings.aggsize_for(tables.iter()) / 2 * self.shares,
        );
        self.tally.lose(Loss::Table, lost);
        for record in batch.records.iter() {
            let text = || String::from_utf8_lossy(record.payload);
            match record.kind {
                RecordKind::Event => out.extend(
                    record.event(&self.targets[target], &self.spelling.names[target]).map(Output::Event),
                ),
                RecordKind::Text => out.push(Output::Text(text().into())),
                RecordKind::Warning => self.warn(&text(), out),
                RecordKind::Data => self.present(out, record.stage, |presenter, view| {
                    presenter.present(view, target as u32, record.payload)
                }),
            }
        }
        batch.warnings.iter().for_each(|warning| self.warn(warning, out));
        if let Some(ending) = batch.ending {
            self.end(ending);
        }
    }

    fn warn(&mut self, warning: &str, out: &mut Vec<Output>) {
        let warning = String::from(printable(warning, &['\n']));
        if self.warned.len() < MAX_WARNINGS && !self.warned.contains(&warning) {
            self.warned.push(warning.clone());
            out.push(Output::Warning(warning));
            if self.warned.len() == MAX_WARNINGS {
                out.push(Output::Warning("further warnings are not shown".into()));
            }
        }
    }

    /// Calls the presenter of one stage. One that fails is not called again.
    fn present(
        &mut self,
        out: &mut Vec<Output>,
        stage: u8,
        call: impl Fn(&mut Presenter, presenter::View) -> Result,
    ) {
        let tables = self.targets.first().map_or(&[][..], |target| &target.tables);
        let mut failures = Vec::new();
        self.presenters.retain_mut(|presenter| {
            let view = presenter::View {
                totals: &mut self.totals,
                tables,
                out,
                json: self.json,
                spelling: &self.spelling,
            };
            stage != presenter.stage || call(presenter, view).map_err(|error| failures.push(error)).is_ok()
        });
        for failure in failures {
            self.tally.errors += 1;
            self.end(Ending { stopped: Stopped::Failed(failure.to_string()), unmatched: Vec::new() });
        }
    }

    /// Records that a target's tracer has ended. Of several reasons, the gravest stands.
    pub fn end(&mut self, mut ending: Ending) {
        if let Some(earlier) = self.ending.take() {
            ending.unmatched.retain(|description| earlier.unmatched.contains(description));
            if earlier.stopped.severity() >= ending.stopped.severity() {
                ending.stopped = earlier.stopped;
            }
        }
        self.ending = Some(ending);
    }

    /// Every target has ended. If several presenters have something to show, each has its backend's name over it.
    pub fn finish(&mut self, out: &mut Vec<Output>) {
        let stages: Vec<_> = self
            .presenters
            .iter()
            .map(|presenter| presenter.stage)
            .filter(|_| !self.targets.is_empty())
            .collect();
        let mut all = Vec::new();
        for stage in &stages {
            let mut its = Vec::new();
            self.present(&mut its, *stage, Presenter::finish);
            all.push(its);
        }
        let has_headings = !self.json && all.iter().filter(|its| Output::shows_results(its)).count() > 1;
        for (stage, its) in stages.into_iter().zip(all) {
            if has_headings && Output::shows_results(&its) {
                out.push(Output::Presented(format!(
                    "\n{}:\n",
                    printable(&self.backends[usize::from(stage)], &[])
                )));
            }
            out.extend(its);
        }
    }

    /// The rows of each table, the least first.
    pub fn rows(&self) -> Vec<Row> {
        self.named(self.totals.rows(self.tables(), |_| true))
    }

    /// The rows of the tables that no presenter shows.
    pub fn unpresented_rows(&self) -> Vec<Row> {
        self.named(self.totals.rows(self.tables(), |table| !table.presented))
    }

    fn named(&self, mut rows: Vec<Row>) -> Vec<Row> {
        rows.iter_mut().for_each(|row| row.names = row::names(&row.key, |task| self.spelling.name(task)));
        rows
    }

    /// Lets each warning be shown again.
    pub(crate) fn forget_warnings(&mut self) {
        self.warned.clear();
    }

    /// All that it has absorbed from its one target, but for output, as one batch.
    pub(crate) fn to_batch(&self) -> Batch {
        let names = self.spelling.names.iter().flat_map(HashMap::clone).collect();
        Batch {
            tally: self.tally.clone(),
            totals: self.totals.clone(),
            names,
            ending: self.ending.clone(),
            ..Batch::default()
        }
    }

    pub fn reset_rows(&mut self) {
        self.totals = Totals::default();
    }

    pub fn summary(&self) -> Summary {
        let mut summary = Summary::new(&self.tally, self.ending.clone());
        summary
            .unmatched
            .retain(|selector| self.targets.iter().any(|target| !target.foreign.contains(selector)));
        summary
    }
}
