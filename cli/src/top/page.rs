//! Lays the tables out as lines of text, in the order that the user has chosen.

use super::tables::Line;
use super::tables::Table;
use super::tables::Task;
use std::cmp::Ordering;
use tracetap_core::model::text::printable;
use unicode_width::UnicodeWidthChar;
use unicode_width::UnicodeWidthStr;

/// The least, which most numbers fit.
const NUMBER_WIDTH: usize = 6;
const KEYS: &str = "Tab: table  ↑↓ Enter: open  ←→: sort  r: reverse  Space: pause  q: quit";
const MAX_WARNINGS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineStyle {
    Plain,
    Heading,
    /// The heading of the table that the keys act on.
    Chosen,
    Warning,
    /// The line that Enter opens.
    Cursor,
}

/// A column's place, counting the numbers from the right of the texts, whose places are below 0.
#[derive(Clone, Copy, Default)]
pub struct Order {
    pub column: isize,
    pub is_reversed: bool,
}

#[derive(Default)]
pub struct Page {
    pub node: String,
    pub totals: String,
    /// The node's memory by kind, and its run queue.
    pub memory: String,
    /// The processes that stand out, however the table is sorted.
    pub largest: String,
    pub tables: Vec<Table>,
    pub warnings: Vec<String>,
    pub orders: [Order; 4],
    pub chosen: usize,
    pub is_paused: bool,
    /// The place of a line of the chosen table, once Up or Down has been pressed.
    pub cursor: Option<usize>,
    /// The task that is shown in place of the tables, and its lines once they have come.
    pub opened: Option<(Task, Option<Vec<String>>)>,
}

/// The text, cut or filled to this many columns.
fn fit(text: &str, width: usize) -> String {
    let text = printable(text, &[]);
    let (mut used, mark) = (0, if text.width() > width && width > 0 { "~" } else { "" });
    let fits = |c: &char| (used += c.width().unwrap_or(0), used + mark.len() <= width).1;
    let shown = text.chars().take_while(fits).collect::<String>() + mark;
    let gap = " ".repeat(width.saturating_sub(shown.width()));
    shown + &gap
}

impl Order {
    /// Numbers fall and texts rise. What is unknown comes last.
    fn compare(self, a: &Line, b: &Line) -> Ordering {
        let order = match usize::try_from(self.column) {
            Ok(column) => b.numbers[column].partial_cmp(&a.numbers[column]).unwrap_or(Ordering::Equal),
            Err(_) => {
                let column = a.texts.len() - self.column.unsigned_abs();
                a.texts[column].cmp(&b.texts[column])
            }
        };
        let order = order.then_with(|| b.numbers.partial_cmp(&a.numbers).unwrap_or(Ordering::Equal));
        if self.is_reversed { order.reverse() } else { order }
    }

    fn sort(self, table: &Table) -> Vec<&Line> {
        let mut lines: Vec<_> = table.lines.iter().collect();
        lines.sort_by(|a, b| self.compare(a, b));
        lines
    }

    /// A column's name, marked if it is the one sorted by.
    fn label(self, column: isize, name: &str) -> String {
        match (self.column == column, self.is_reversed == (column < 0)) {
            (false, _) => name.into(),
            (true, true) => format!("{name}▼"),
            (true, false) => format!("{name}▲"),
        }
    }
}

/// A table's heading, and then its first lines.
fn lay_out(table: &Table, order: Order, width: usize, count: usize) -> Vec<String> {
    let (heading, mut lines) = (table.heading, order.sort(table));
    lines.truncate(count);
    let number = |line: &Line, column: usize| {
        let mark = if line.estimates >> column & 1 == 1 { "~" } else { "" };
        format!("{mark}{}", heading.numbers[column].1.write(line.numbers[column]))
    };
    let number_width = |(column, (name, _)): (usize, &(&str, _))| {
        lines.iter().map(|line| number(line, column).len()).fold(NUMBER_WIDTH.max(name.len() + 1), usize::max)
    };
    let number_widths: Vec<_> = heading.numbers.iter().enumerate().map(number_width).collect();
    // The last text takes the room that is left, and those before it what they need of their shares.
    let mut room =
        width.saturating_sub(number_widths.iter().map(|width| width + 1).sum()).max(heading.texts.len() * 8);
    let share = room / heading.texts.len();
    let width_of = |column: usize| {
        let needed = lines.iter().map(|line| line.texts[column].width() + 2).max().unwrap_or(0).max(8);
        let width = if column + 1 == heading.texts.len() { room } else { needed.min(share) };
        (room -= width, width).1
    };
    let widths: Vec<_> = (0..heading.texts.len()).map(width_of).collect();
    let join = |texts: Vec<String>, numbers: Vec<String>| {
        let texts = texts.iter().zip(&widths).map(|(text, width)| fit(text, width - 1) + " ");
        texts
            .chain(numbers.iter().zip(&number_widths).map(|(number, width)| format!(" {number:>width$}")))
            .collect()
    };
    let texts = (-(heading.texts.len() as isize)..)
        .zip(heading.texts)
        .map(|(column, name)| order.label(column, name));
    let numbers = (0..).zip(heading.numbers).map(|(column, (name, _))| order.label(column, name));
    let line = |line: &&Line| {
        join(line.texts.clone(), (0..line.numbers.len()).map(|column| number(line, column)).collect())
    };
    [join(texts.collect(), numbers.collect())].into_iter().chain(lines.iter().map(line)).collect()
}

impl Page {
    pub fn move_cursor(&mut self, step: isize) {
        let last = self.tables.get(self.chosen).map_or(0, |table| table.lines.len().saturating_sub(1));
        self.cursor = Some(self.cursor.map_or(0, |line| line.saturating_add_signed(step).min(last)));
    }

    /// Opens the task of the cursor's line, or closes the one that is open.
    pub fn toggle(&mut self) {
        let task = || {
            self.orders[self.chosen]
                .sort(self.tables.get(self.chosen)?)
                .get(self.cursor.unwrap_or(0))?
                .task
                .clone()
        };
        self.opened = if self.opened.is_some() { None } else { task().map(|task| (task, None)) };
    }

    pub fn choose(&mut self, step: isize) {
        self.cursor = None;
        self.chosen = (self.chosen as isize + step).rem_euclid(self.tables.len().max(1) as isize) as usize;
    }

    pub fn sort_beside(&mut self, step: isize) {
        let Some(Table { heading, .. }) = self.tables.get(self.chosen) else { return };
        let (first, last) = (-(heading.texts.len() as isize), heading.numbers.len() as isize - 1);
        let column = (self.orders[self.chosen].column + step).clamp(first, last);
        self.orders[self.chosen] = Order { column, is_reversed: false };
    }

    fn head(&self) -> [(LineStyle, String); 3] {
        let paused = if self.is_paused { "   (paused)" } else { "" };
        [format!("{}   {}{paused}", self.node, self.totals), self.memory.clone(), self.largest.clone()]
            .map(|line| (LineStyle::Plain, line))
    }

    fn table(&self, index: usize, width: usize, count: usize) -> impl Iterator<Item = (LineStyle, String)> {
        let lines = lay_out(&self.tables[index], self.orders[index], width, count);
        let look = if index == self.chosen { LineStyle::Chosen } else { LineStyle::Heading };
        let cursor = self.cursor.filter(|_| index == self.chosen);
        let of_lines =
            (0..).map(move |line| if cursor == Some(line) { LineStyle::Cursor } else { LineStyle::Plain });
        let looks = [LineStyle::Plain, look].into_iter().chain(of_lines);
        looks.zip([String::new()].into_iter().chain(lines))
    }

    /// For a pipe or a file: this many lines of each table.
    pub fn text(&self, width: usize, count: usize) -> String {
        let tables = (0..self.tables.len()).flat_map(|index| self.table(index, width, count));
        let lines = self.head().into_iter().chain(tables);
        lines.map(|(_, line)| printable(line.trim_end(), &[]).to_string() + "\n").collect::<String>() + "\n"
    }

    /// Exactly a screen. The chosen table has twice the lines of each other.
    pub fn screen(&self, width: usize, height: usize) -> Vec<(LineStyle, String)> {
        let warnings = self.warnings.iter().rev().take(MAX_WARNINGS).rev();
        let foot: Vec<_> = warnings
            .map(|warning| (LineStyle::Warning, warning.clone()))
            .chain([(LineStyle::Plain, KEYS.into())])
            .collect();
        let room = height.saturating_sub(3 + foot.len() + 2 * self.tables.len());
        let share = room / (self.tables.len() + 1);
        let mut lines = self.head().to_vec();
        if let Some(((_, task), about)) = &self.opened {
            lines.extend([
                (LineStyle::Plain, String::new()),
                (LineStyle::Chosen, format!("{task}   (Enter or Esc goes back)")),
            ]);
            lines.extend(about.iter().flatten().map(|line| (LineStyle::Plain, line.clone())));
        }
        for index in (0..self.tables.len()).filter(|_| self.opened.is_none()) {
            let count = if index == self.chosen { room - share * (self.tables.len() - 1) } else { share };
            let end = lines.len() + 2 + count;
            lines.extend(self.table(index, width, count));
            lines.resize(end, (LineStyle::Plain, String::new()));
        }
        lines.resize(height.saturating_sub(foot.len()), (LineStyle::Plain, String::new()));
        lines.into_iter().chain(foot).take(height).map(|(look, line)| (look, fit(&line, width))).collect()
    }
}
