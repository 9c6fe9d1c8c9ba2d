//! `print`: shows each event to the user, with its arguments and any fields that it has gained.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tracetap_abi::{Backend, Event, OptionInfo, Result, Setup, Verdict, export_backend};

struct Print {
    width: AtomicU32,
}

fn read_width(setup: &Setup) -> Result<u32> {
    let within = |text: &str| text.parse().ok().filter(|width| (8..=65536).contains(width));
    Ok(setup.parse_with("width", "a number from 8 to 65536", within)?.unwrap_or(256))
}

impl Backend for Print {
    const NAME: &CStr = c"print";
    const ABOUT: &CStr = c"shows a line for each event";
    const OPTIONS: &[OptionInfo] =
        &[OptionInfo::new(c"width", c"cut each value at this many bytes; 256 by default")];
    type Thread = ();

    fn create(setup: &mut Setup) -> Result<Self> {
        setup.keeps_events();
        Ok(Self { width: read_width(setup)?.into() })
    }

    fn reconfigure(&self, setup: &Setup) -> Result {
        read_width(setup).map(|width| self.width.store(width, Relaxed))
    }

    fn trace(&self, (): &mut (), event: &Event) -> Verdict {
        let arguments = event.probe().arguments().iter().enumerate();
        let arguments = arguments.map(|(index, argument)| (argument.name(), event.argument(index)));
        event.show(arguments.chain(event.fields()), self.width.load(Relaxed));
        Verdict::Keep
    }
}

export_backend!(Print);
