//! The table that the benchmark ends with: every result beside its target, in Markdown.

use crate::times::{Times, quartiles};
use std::fmt::{self, Display};

/// A case, what it is compared with, and the most that the ratio should be.
pub type Target = (&'static str, &'static str, f64);

#[derive(Clone, Copy)]
pub enum Goal {
    AtMost(f64),
    AtLeast(f64),
}

struct Row {
    subject: String,
    case: String,
    /// Another case, or a unit.
    against: String,
    result: f64,
    rounds: Vec<f64>,
    goal: Goal,
}

#[derive(Default)]
pub struct Table(Vec<Row>);

/// With as many decimals as are worth reading.
pub fn number(value: f64) -> String {
    let decimals = [100.0, 10.0, 0.1].iter().filter(|bound| value.abs() < **bound).count();
    format!("{value:.decimals$}")
}

impl Table {
    /// Prints the times, and keeps their ratios.
    pub fn compare(&mut self, subject: &str, times: &Times, targets: &[Target]) {
        times.print(subject);
        for &(case, against, most) in targets {
            let (result, rounds) = times.ratios(case, against);
            let (subject, case, against) = (subject.into(), case.into(), against.into());
            self.0.push(Row { subject, case, against, result, rounds, goal: Goal::AtMost(most) });
        }
    }

    /// Keeps a result that is not a ratio of two times: the median of its rounds.
    pub fn figure(&mut self, subject: &str, case: &str, unit: &str, rounds: &[f64], goal: Goal) {
        let (subject, case, against) = (subject.into(), case.into(), format!("({unit})"));
        self.0.push(Row {
            subject,
            case,
            against,
            result: quartiles(rounds)[2],
            rounds: rounds.into(),
            goal,
        });
    }
}

impl Row {
    fn is_met(&self) -> bool {
        match self.goal {
            Goal::AtMost(most) => self.result <= most,
            Goal::AtLeast(least) => self.result >= least,
        }
    }

    fn cells(&self) -> [String; 6] {
        let [_, low, median, high, _] = quartiles(&self.rounds).map(number);
        let spread =
            if self.rounds.len() > 1 { format!("{median} ({low} to {high})") } else { String::new() };
        let target = match self.goal {
            Goal::AtMost(most) => format!("≤ {most}"),
            Goal::AtLeast(least) => format!("≥ {least}"),
        };
        let verdict = if self.is_met() { "met" } else { "**missed**" };
        [self.case.clone(), self.against.clone(), number(self.result), spread, target, verdict.into()]
    }
}

impl Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_empty() {
            return Ok(());
        }
        let met = self.0.iter().filter(|row| row.is_met()).count();
        writeln!(out, "{met} of {} targets are met.\n", self.0.len())?;
        writeln!(out, "| Case | Against | Result | Rounds: median (quartiles) | Target | |")?;
        writeln!(out, "|---|---|--:|--:|--:|---|")?;
        for rows in self.0.chunk_by(|one, next| one.subject == next.subject) {
            writeln!(out, "| **{}** | | | | | |", rows[0].subject)?;
            for row in rows {
                writeln!(out, "| {} |", row.cells().map(|cell| cell.replace('|', "\\|")).join(" | "))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_of_what_each_case_adds_and_a_miss_is_marked() {
        let (mut table, mut times) = (Table::default(), Times::default());
        for (floor, piped) in [(30.0, 50.0), (20.0, 25.0), (30.0, 70.0)] {
            times.extend([("untraced", 10.0), ("floor", floor), ("a | b", piped)]);
        }
        table.compare("A call", &times, &[("a | b", "floor", 1.4), ("floor", "untraced", 2.0)]);
        table.figure("Threads", "two", "speed-up", &[1.9], Goal::AtLeast(1.8));
        let text = table.to_string();
        assert!(text.starts_with("2 of 3 targets"));
        assert!(text.contains("| a \\| b | floor | 1.50 | 2.00 (1.50 to 3.00) | ≤ 1.4 | **missed** |\n"));
        assert!(text.contains("| floor | untraced | 2.00 | 3.00 (2.00 to 3.00) | ≤ 2 | met |\n"));
        assert!(text.ends_with("| **Threads** | | | | | |\n| two | (speed-up) | 1.90 |  | ≥ 1.8 | met |\n"));
    }
}
