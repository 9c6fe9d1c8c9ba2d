//! A tracetap backend. It passes on the returns whose value is a number above a limit, and keeps the
//! greatest for each function. `cargo doc --open -p tracetap-abi` shows all that a backend can do.

use std::ffi::CStr;
use tracetap_abi::Backend;
use tracetap_abi::Event;
use tracetap_abi::Interest;
use tracetap_abi::Offer;
use tracetap_abi::OptionInfo;
use tracetap_abi::Result;
use tracetap_abi::Setup;
use tracetap_abi::Table;
use tracetap_abi::TableKind;
use tracetap_abi::Verdict;
use tracetap_abi::export_backend;

struct Plugin {
    above: i64,
    greatest: Table,
}

impl Backend for Plugin {
    const NAME: &CStr = c"my_backend";
    const ABOUT: &CStr = c"passes on the returns whose value is above a limit";
    const OPTIONS: &[OptionInfo] = &[OptionInfo::new(c"above", c"the limit; 0 by default")];
    type Thread = ();

    /// Runs as a tracer is attached.
    fn create(setup: &mut Setup) -> Result<Self> {
        let above = setup.parse("above", "a whole number")?.unwrap_or(0);
        let greatest = setup.table("value", TableKind::Max, &["probe"])?;
        Ok(Self { above, greatest })
    }

    /// Runs once for each probe. The word comes back with each of that probe's events.
    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let Some(place) = offer.probe().argument_index("value") else {
            return Ok(Interest::never());
        };
        let interest = Interest::always().reading_argument(place);
        Ok(interest.with_word(place as u64))
    }

    /// Runs for each event, on the program's own threads: do not block, lock or allocate.
    fn trace(&self, _thread: &mut (), event: &Event) -> Verdict {
        match event.argument(event.word() as usize).as_int() {
            Some(value) if value > self.above => {
                event.aggregate(self.greatest, &[event.probe().as_value()], value, 1);
                Verdict::Pass
            }
            _ => Verdict::Keep,
        }
    }
}

export_backend!(Plugin);
