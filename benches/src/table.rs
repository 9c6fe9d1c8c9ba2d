//! Times, and the table of their ratios.

/// For each case, nanoseconds an event in each round. The cases take turns, round by round.
#[derive(Default)]
pub struct Times(Vec<(String, Vec<f64>)>);

/// A case, what it is compared with, and the most that the ratio should be.
pub type Target = (&'static str, &'static str, f64);

impl Times {
    pub fn add(&mut self, case: &str, nanoseconds: f64) {
        match self.0.iter_mut().find(|(name, _)| name == case) {
            Some((_, rounds)) => rounds.push(nanoseconds),
            None => self.0.push((case.into(), vec![nanoseconds])),
        }
    }

    /// The least, the median and the greatest.
    fn spread(&self, case: &str) -> [f64; 3] {
        let mut rounds = self
            .0
            .iter()
            .find(|(name, _)| name == case)
            .unwrap_or_else(|| panic!("no case '{case}'"))
            .1
            .clone();
        rounds.sort_by(f64::total_cmp);
        [0, rounds.len() / 2, rounds.len() - 1].map(|place| rounds[place])
    }

    /// The first case is the untraced one, which is taken off the others' times. A ratio is of the
    /// least times, which the machine's other work has disturbed least.
    pub fn print(&self, title: &str, targets: &[Target]) {
        let untraced = &self.0[0].0;
        let [base, ..] = self.spread(untraced);
        println!("\n{title}: nanoseconds added to each event, which takes {base:.1} untraced\n");
        println!("{:44}{:>9}{:>9}{:>9}", "case", "least", "median", "most");
        for (case, _) in &self.0[1..] {
            let [least, median, most] = self.spread(case).map(|time| time - base);
            println!("{case:44}{least:9.1}{median:9.1}{most:9.1}");
        }
        println!("\n{:44}{:40}{:>6}{:>8}", "case", "against", "ratio", "target");
        for (case, against, target) in targets {
            let cost = |case| self.spread(case)[0] - if against == untraced { 0.0 } else { base };
            let ratio = cost(case) / cost(against);
            println!(
                "{case:44}{against:40}{ratio:6.2}{target:8.2}{}",
                if ratio > *target { "  missed" } else { "" }
            );
        }
    }
}
