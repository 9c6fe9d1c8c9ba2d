//! Chooses one event of each N.

use fastrand::Rng;

#[derive(Clone, Copy)]
pub struct Stride {
    pub every: u64,
    /// The chosen event is at any place within its N, and not the last.
    pub is_varied: bool,
    /// The tracer's. When it changes, each series starts a new N.
    pub revision: u64,
}

/// Where one series of events is in its stride. All zero is the start of an N.
#[derive(Clone, Copy, Default)]
pub struct Place {
    /// The events up to the next chosen one, with that one.
    pub until_chosen: u64,
    /// The events of its N that follow that one.
    after_chosen: u64,
    /// That N, which is the chosen event's weight even if the option has changed since.
    every: u64,
    revision: u64,
}

impl Stride {
    /// The place in the next N.
    fn advance(self, place: Place, random: &mut Rng) -> Place {
        let Self { every, is_varied, revision } = self;
        let chosen = if is_varied { random.u64(1..=every) } else { every };
        Place {
            until_chosen: place.after_chosen.saturating_add(chosen),
            after_chosen: every - chosen,
            every,
            revision,
        }
    }

    /// Takes one event, and returns its weight if it is chosen.
    #[inline]
    pub fn step(self, place: &mut Place, random: &mut Rng) -> Option<f64> {
        if place.until_chosen == 0 || place.revision != self.revision {
            *place = self.advance(Place::default(), random);
        }
        place.until_chosen -= 1;
        (place.until_chosen == 0).then(|| std::mem::replace(place, self.advance(*place, random)).every as f64)
    }
}

/// One thread's place for each probe, in pages that are made as their probes first fire.
#[derive(Default)]
pub struct Places(Vec<Option<Box<[Place; Self::PAGE]>>>);

impl Places {
    const PAGE: usize = 32;

    #[inline]
    pub fn of(&mut self, probe: u32) -> &mut Place {
        let (page, place) = (probe as usize / Self::PAGE, probe as usize % Self::PAGE);
        if self.0.len() <= page {
            self.0.resize(page + 1, None);
        }
        &mut self.0[page].get_or_insert_default()[place]
    }
}
