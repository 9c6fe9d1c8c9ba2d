//! Where chunks come from.

use crate::input::intake::Intake;
use anyhow::Result;

/// Gives chunks to the [`Intake`]. It may never end.
pub trait Source {
    /// Hands over some more, waiting a short while at most. It answers `None` once it has ended, and
    /// until then with its horizon, in nanoseconds since 1970: nothing that is still to come is
    /// earlier. If something is after all, it is shown late, and the user is told.
    fn read(&mut self, intake: &mut Intake) -> Result<Option<u64>>;

    /// Whether it waits for events to happen. Then output is not kept waiting, and ^C ends the
    /// report in good order.
    fn is_live(&self) -> bool {
        false
    }

    /// How many bytes it has handed over, and of how many, if it knows.
    fn progress(&self) -> Option<(u64, u64)> {
        None
    }
}
