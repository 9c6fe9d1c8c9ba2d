//! Chooses one event of each N.

use fastrand::Rng;

#[derive(Clone, Copy)]
pub struct Stride {
    pub every: u64,
    /// The chosen event is at any place within its N, and not the last.
    pub is_varied: bool,
}

/// Where one series of events is in its stride. All zero is the start of an N.
#[derive(Clone, Copy, Default)]
pub struct Place {
    /// The events up to the next chosen one, with that one.
    pub until_chosen: u64,
    /// The events of its N that follow that one.
    pub after_chosen: u64,
}

impl Stride {
    /// Goes on to the next N.
    fn advance(self, place: &mut Place, random: &mut Rng) {
        let chosen = if self.is_varied { random.u64(1..=self.every) } else { self.every };
        *place = Place {
            until_chosen: place.after_chosen.saturating_add(chosen),
            after_chosen: self.every - chosen,
        };
    }

    /// Takes one event, and says whether it is chosen.
    #[inline]
    pub fn step(self, place: &mut Place, random: &mut Rng) -> bool {
        if place.until_chosen == 0 {
            self.advance(place, random);
        }
        place.until_chosen -= 1;
        let is_chosen = place.until_chosen == 0;
        if is_chosen {
            self.advance(place, random);
        }
        is_chosen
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
