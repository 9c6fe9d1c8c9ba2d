//! The times of cases that take turns, round by round.

/// For each case, its time in each round.
#[derive(Default)]
pub struct Times {
    cases: Vec<(String, Vec<f64>)>,
    /// With none, a time is nanoseconds an event, and the first case is the untraced one.
    unit: Option<&'static str>,
}

/// The least, the lower quartile, the median, the upper quartile and the greatest.
pub fn quartiles(rounds: &[f64]) -> [f64; 5] {
    let mut rounds = rounds.to_vec();
    rounds.sort_by(f64::total_cmp);
    [0, 1, 2, 3, 4].map(|quarters| rounds[(rounds.len() * quarters / 4).min(rounds.len() - 1)])
}

impl Times {
    /// Times that are compared as they are, with no untraced case to take off them.
    pub fn whole(unit: &'static str) -> Self {
        Self { cases: Vec::new(), unit: Some(unit) }
    }

    pub fn add(&mut self, case: &str, time: f64) {
        match self.cases.iter_mut().find(|(name, _)| name == case) {
            Some((_, rounds)) => rounds.push(time),
            None => self.cases.push((case.into(), vec![time])),
        }
    }

    pub fn cases(&self) -> impl Iterator<Item = (&str, &[f64])> {
        self.cases.iter().map(|(case, rounds)| (&case[..], &rounds[..]))
    }

    pub fn rounds(&self, case: &str) -> &[f64] {
        self.cases().find(|(name, _)| *name == case).unwrap_or_else(|| panic!("no case '{case}'")).1
    }

    fn untraced(&self) -> Option<(&str, &[f64])> {
        self.cases().next().filter(|_| self.unit.is_none())
    }

    /// The ratio of two cases' least times, which other work on the machine disturbs least; and their
    /// ratio in each round. The untraced time is taken off both, unless that is what is compared with.
    pub fn ratios(&self, case: &str, against: &str) -> (f64, Vec<f64>) {
        let base = self.untraced().filter(|(name, _)| *name != against).map(|(_, rounds)| rounds);
        let least = base.map_or(0.0, |rounds| quartiles(rounds)[0]);
        let (ours, theirs) = (self.rounds(case), self.rounds(against));
        let bases = base.unwrap_or_default().iter().chain(std::iter::repeat(&0.0));
        let each =
            ours.iter().zip(theirs).zip(bases).map(|((ours, theirs), base)| (ours - base) / (theirs - base));
        ((quartiles(ours)[0] - least) / (quartiles(theirs)[0] - least), each.collect())
    }

    pub fn print(&self, subject: &str) {
        let base = self.untraced().map_or(0.0, |(_, rounds)| quartiles(rounds)[0]);
        match self.unit {
            Some(unit) => println!("\n{subject}, in {unit}:\n"),
            None => println!("\n{subject}, in nanoseconds added to the {base:.1} that it takes untraced:\n"),
        }
        println!("| {:48} |    Least |   Median |     Most |", "Case");
        println!("|{:-<50}|---------:|---------:|---------:|", "");
        for (case, rounds) in self.cases().skip(self.untraced().iter().len()) {
            let [least, _, median, _, most] = quartiles(rounds).map(|time| crate::table::number(time - base));
            println!("| {:48} | {least:>8} | {median:>8} | {most:>8} |", case.replace('|', "\\|"));
        }
    }
}

impl<Case: AsRef<str>> Extend<(Case, f64)> for Times {
    fn extend<Lines: IntoIterator<Item = (Case, f64)>>(&mut self, lines: Lines) {
        lines.into_iter().for_each(|(case, time)| self.add(case.as_ref(), time));
    }
}
