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

    /// The first case is the untraced one, which is taken off the others' times. A ratio of the least
    /// times is what other work disturbs least; one of the medians holds where few rounds are undisturbed.
    pub fn print(&self, title: &str, targets: &[Target]) {
        let untraced = &self.0[0].0;
        let base = self.spread(untraced);
        println!("\n{title}: nanoseconds added to each event, which takes {:.1} untraced\n", base[0]);
        println!("{:44}{:>9}{:>9}{:>9}", "case", "least", "median", "most");
        for (case, _) in &self.0[1..] {
            let [least, median, most] = self.spread(case).map(|time| time - base[0]);
            println!("{case:44}{least:9.1}{median:9.1}{most:9.1}");
        }
        println!("\n{:44}{:40}{:>6}{:>8}{:>8}", "case", "against", "least", "median", "target");
        for (case, against, target) in targets {
            let [least, median] = [0, 1].map(|place| {
                let cost =
                    |case| self.spread(case)[place] - if against == untraced { 0.0 } else { base[place] };
                cost(case) / cost(against)
            });
            let verdict = if (0.0..=*target).contains(&least) { "" } else { "  missed" };
            println!("{case:44}{against:40}{least:6.2}{median:8.2}{target:8.2}{verdict}");
        }
    }
}
