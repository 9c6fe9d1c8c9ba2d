//! An example backend in Rust. It finds the commonest keys, and how many different keys there are, in memory that does
//! not grow with them:
//!
//! ```text
//! tracetap --node app@host --cluster -t 'erlang:cache:get:function-entry | ./libheavy_hitters.so by=args.args.0'
//! ```
//!
//! Each thread keeps a [`Sketch`]. `collect` sends it to the presenter, which merges those of all threads and nodes.

mod sketch;

use sketch::{MAX_KEY, Sketch};
use std::ffi::CStr;
use tracetap_abi::{
    ArgumentPath, Backend, Event, Interest, Kind, Offer, OptionInfo, Presenter, Result, Setup, Verdict, View,
    export_backend,
};

struct HeavyHitters {
    key: ArgumentPath,
}

impl Backend for HeavyHitters {
    const NAME: &CStr = c"heavy_hitters";
    const ABOUT: &CStr = c"shows the commonest keys, and how many keys there are";
    const OPTIONS: &[OptionInfo] = &[
        OptionInfo::new(c"by", c"the key: args.NAME, and any .KEY or .N after it"),
        OptionInfo::new(c"top", c"how many keys to show; 10 by default"),
    ];
    const COLLECTS: bool = true;
    type Thread = Sketch;

    fn create(setup: &mut Setup) -> Result<Self> {
        setup.keeps_events();
        Ok(Self {
            key: setup.parse_with("by", "args.NAME", ArgumentPath::parse)?.ok_or("give by=args.NAME")?,
        })
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let with_key = |place| Interest::always().reading_argument(place).with_word(place as u64);
        Ok(self.key.place(offer.probe()).map_or(Interest::never(), with_key))
    }

    fn trace(&self, sketch: &mut Sketch, event: &Event) -> Verdict {
        let (key, buffer) = (self.key.read(event, Some(event.word() as usize)), &mut [0; MAX_KEY]);
        if key.kind() != Kind::None {
            // A key goes by its text, which is the same on every node. One that is cut needs its digest too.
            let text = event.format(key, buffer);
            sketch.add(text, if text.ends_with("...") { event.digest(key).unwrap_or(0) } else { 0 });
        }
        Verdict::Keep
    }

    /// If the client is behind, the sketch goes on growing until the next time.
    fn collect(&self, sketch: &mut Sketch, event: &Event) -> Result {
        if sketch.events > 0 && event.stream(&sketch.encode()) {
            *sketch = Sketch::default();
        }
        Ok(())
    }
}

struct Report {
    merged: Sketch,
    top: usize,
}

impl Presenter for Report {
    fn create(setup: &mut Setup) -> Result<Self> {
        Ok(Self { merged: Sketch::default(), top: setup.parse("top", "a whole number")?.unwrap_or(10) })
    }

    fn present(&mut self, _: &mut View, _target: u32, data: &[u8]) -> Result {
        Ok(self.merged.merge(data).ok_or("a target has sent what is no sketch")?)
    }

    fn finish(&mut self, view: &mut View) -> Result {
        let (Sketch { events, shortfall, .. }, distinct) = (&self.merged, self.merged.distinct());
        let mut text = format!(
            "{events} events, of about {distinct:.0} keys\n{:>12} {:>12}  key\n",
            "at least", "at most"
        );
        for (key, count) in self.merged.commonest().into_iter().take(self.top) {
            text += &format!("{count:12} {:12}  {key}\n", count + shortfall);
        }
        view.write(&text);
        Ok(())
    }
}

export_backend!(HeavyHitters, presenter = Report);
