//! `print`: shows each event to the user, with its arguments and any fields that it has gained.

use std::ffi::CStr;
use tracetap_abi::{Backend, Event, OptionInfo, Result, Setup, Verdict, export_backend};

struct Print {
    width: u32,
}

impl Backend for Print {
    const NAME: &CStr = c"print";
    const ABOUT: &CStr = c"shows a line for each event";
    const OPTIONS: &[OptionInfo] =
        &[OptionInfo::new(c"width", c"cut each value at this many bytes; 256 by default")];
    type Thread = ();

    fn create(setup: &mut Setup) -> Result<Self> {
        setup.keeps_events();
        let within = |text: &str| text.parse().ok().filter(|width| (8..=65536).contains(width));
        Ok(Self { width: setup.parse_with("width", "a number from 8 to 65536", within)?.unwrap_or(256) })
    }

    fn trace(&self, (): &mut (), event: &Event) -> Verdict {
        let arguments = event.probe().arguments().iter().enumerate();
        let arguments = arguments.map(|(index, argument)| (argument.name(), event.argument(index)));
        event.show(arguments.chain(event.fields()), self.width);
        Verdict::Keep
    }
}

export_backend!(Print);
