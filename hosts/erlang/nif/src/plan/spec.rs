//! What the VM is to do at each call of one function, for all of its tracers together.

use crate::functions::Mode;
use tracetap_abi::raw::{TT_READS_CALLER, TT_READS_STACK};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spec {
    #[default]
    Off,
    /// It only takes its breakpoint. The direct route sees to all the rest.
    Direct,
    Public {
        returns: bool,
        caller: bool,
        stack: bool,
    },
}

impl Spec {
    /// `reads` has the `TT_READS_` flags of what a match spec is to take.
    pub fn public(mode: Mode, reads: u32) -> Self {
        let (caller, stack) = (reads & TT_READS_CALLER != 0, reads & TT_READS_STACK != 0);
        if mode == Mode::Off {
            Self::Off
        } else {
            Self::Public { returns: mode == Mode::Returns, caller, stack }
        }
    }

    /// By this the event path knows a call that was armed with another. It is 0 if no match spec is needed.
    pub fn number(self) -> u32 {
        let Self::Public { returns, caller, stack } = self else { return 0 };
        u32::from(returns) | u32::from(caller) << 1 | u32::from(stack) << 2
    }
}
