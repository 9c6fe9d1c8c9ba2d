//! What backends `stream` to their presenters. Unlike other output it is never dropped: when the client
//! is behind, it is refused, and the backend tries again.

use crate::model::record::RecordKind;
use crate::model::record::Records;
use crate::sys::lock;
use std::sync::Mutex;

/// Only the keeper uses it, so the lock is never waited for.
#[derive(Default)]
pub(crate) struct Stream(Mutex<Records>);

impl Stream {
    /// `room` is how much may be waiting here already.
    pub fn push(&self, time: u64, stage: u8, data: &[u8], room: usize) -> bool {
        let mut waiting = lock(&self.0);
        let has_room = waiting.0.len() < room;
        if has_room {
            waiting.push(time, RecordKind::Data, stage, data);
        }
        has_room
    }

    /// Moves it all to a batch that holds less than `room`.
    pub fn drain(&self, batch: &mut Records, room: usize) {
        if batch.0.len() < room {
            batch.0.append(&mut lock(&self.0).0);
        }
    }
}
