//! The language's printer, on the core's merged tables and the user's output.

use tracetap_abi::{Presenter, Result, RowFate, Setup, Table, View};
use tracetap_dlang::output::{Console, Item, Printer, Row};

pub struct ScriptPresenter(Printer);

impl Presenter for ScriptPresenter {
    fn create(setup: &mut Setup) -> Result<Self> {
        Ok(Self(Printer::new(crate::setup::program(setup)?)))
    }

    fn present(&mut self, view: &mut View, target: u32, data: &[u8]) -> Result {
        Ok(self.0.present(&mut Window(view), target, data)?)
    }

    fn finish(&mut self, view: &mut View) -> Result {
        Ok(self.0.finish(&mut Window(view))?)
    }
}

struct Window<'a, 'v>(&'a mut View<'v>);

impl Console for Window<'_, '_> {
    fn wants_json(&self) -> bool {
        self.0.wants_json()
    }

    fn rows(&mut self, table: usize, visit: &mut dyn FnMut(Row) -> RowFate) {
        self.0.rows(Table(table as u32), |row| {
            let key = row.keys.iter().copied().map(Item::of).collect();
            visit(Row {
                key,
                bucket: row.bucket,
                count: row.count,
                value: row.value,
                squares: row.squares,
                floats: row.floats,
                float_squares: row.float_squares,
                estimates: (row.estimate != row.count as f64).then_some([
                    row.estimate,
                    row.sum_estimate,
                    row.squares_estimate,
                ]),
            })
        });
    }

    fn spell(&mut self, text: &[u8]) -> Vec<u8> {
        self.0.spell(text)
    }

    fn write(&mut self, text: &str) {
        self.0.write(text);
    }

    fn write_json(&mut self, object: &str) {
        self.0.write_json(object);
    }

    fn warn(&mut self, message: &str) {
        self.0.warn(message);
    }
}
