//! Whose request a call from another node is.

use crate::raw::{TT_READS_ORIGINS, tt_origins};
use crate::{Result, Setup};

pub use crate::raw::tt_origin as Origin;

/// What other nodes have said of their calls to this one; see [`tt_origins`].
#[derive(Clone, Copy)]
pub struct Origins(&'static tt_origins);

impl Origins {
    /// Has this node tell others of its calls, and listen to them.
    pub fn open(setup: &mut Setup) -> Result<Self> {
        // SAFETY: the extension of this name is such a table. The setup is lent, and `reads` is the backend's to write.
        unsafe {
            (*setup.raw).reads |= TT_READS_ORIGINS;
            setup.require(c"tracetap.origins").map(Self)
        }
    }

    /// Where a request that has come from another node began. Not for the event path.
    pub fn find(self, request: u64) -> Option<Origin> {
        let mut origin = Origin::default();
        // SAFETY: the pointer is to an origin.
        unsafe { (self.0.find)(request, &mut origin) }.then_some(origin)
    }
}
