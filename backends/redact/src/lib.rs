//! `redact`: masks the members and parameters that have the names of secrets, for all later backends.

mod search;

use arc_swap::ArcSwap;
use search::Search;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Release};
use tracetap_abi::{
    ArgumentType, Backend, Editor, Event, Interest, Offer, OptionInfo, Result, Setup, Value, Verdict,
    export_backend,
};
use tracetap_heap as _;
use tracetap_secrets::{MASK, Names, Symbols, has_flat_lists};

/// In a probe's word. Below it is a bit for each argument that can have parts.
const HAS_FIELDS: u64 = 1 << 63;

struct Redact {
    editor: Editor,
    names: ArcSwap<Names>,
    /// How many times `names` has been stored.
    version: AtomicU64,
    has_flat_lists: bool,
    is_erlang: bool,
}

/// What a thread has of one version of the names.
struct Known {
    version: u64,
    names: Arc<Names>,
    symbols: Symbols,
    /// For some probes, each at a place that follows from its number: that number, and its secret arguments.
    probes: [(u32, u64); 256],
}

fn read_names(setup: &Setup) -> Result<Names> {
    Ok(setup.parse_with("keys", "a comma list of names", Names::exactly)?.unwrap_or_else(Names::usual))
}

impl Known {
    #[inline]
    fn secret_arguments(&mut self, event: &Event) -> u64 {
        let probe = event.probe();
        let known = &mut self.probes[probe.id() as usize % 256];
        if known.0 != probe.id() {
            let secret =
                probe.arguments().iter().enumerate().filter(|(_, its)| self.names.has(its.name().to_bytes()));
            *known = (probe.id(), secret.map(|(place, _)| 1 << place).sum());
        }
        known.1
    }
}

impl Redact {
    #[cold]
    #[inline(never)]
    fn learn(&self, version: u64) -> Box<Known> {
        Box::new(Known {
            version,
            names: self.names.load_full(),
            symbols: Symbols::default(),
            probes: [(u32::MAX, 0); 256],
        })
    }

    #[inline]
    fn search<'a, 'e>(
        &self,
        event: &'a Event<'e>,
        names: &'a Names,
        symbols: &'a mut Symbols,
    ) -> Search<'a, 'e> {
        let Self { editor, has_flat_lists, is_erlang, .. } = *self;
        Search { event, editor, names, symbols, has_flat_lists, is_erlang, left: search::MAX_PARTS }
    }
}

impl Backend for Redact {
    const NAME: &CStr = c"redact";
    const ABOUT: &CStr = c"masks secrets for the backends after it";
    const OPTIONS: &[OptionInfo] = &[OptionInfo::new(
        c"keys",
        c"a comma list of the names to mask; the usual names of secrets by default",
    )];
    const FILTERS_MEMBERS: bool = true;
    type Thread = Option<Box<Known>>;

    fn create(setup: &mut Setup) -> Result<Self> {
        setup.extra_stack(search::STACK);
        Ok(Self {
            editor: Editor::open(setup)?,
            names: ArcSwap::from_pointee(read_names(setup)?),
            version: 0.into(),
            has_flat_lists: has_flat_lists(setup.language()),
            is_erlang: setup.language() == "erlang",
        })
    }

    fn reconfigure(&self, setup: &Setup) -> Result {
        self.names.store(read_names(setup)?.into());
        self.version.fetch_add(1, Release);
        Ok(())
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let arguments = offer.probe().arguments().iter().enumerate();
        let places = arguments.filter(|(_, its)| its.holds() == ArgumentType::Any).map(|(place, _)| place);
        let word = places
            .clone()
            .fold(if offer.may_have_fields() { HAS_FIELDS } else { 0 }, |word, place| word | 1 << place);
        Ok(places.fold(Interest::always().with_word(word), Interest::reading_argument))
    }

    #[inline]
    fn trace(&self, thread: &mut Option<Box<Known>>, event: &Event) -> Verdict {
        let version = self.version.load(Acquire);
        let known = match thread {
            Some(known) if known.version == version => known,
            _ => thread.insert(self.learn(version)),
        };
        let secret = known.secret_arguments(event);
        let (mut search, mut places) =
            (self.search(event, &known.names, &mut known.symbols), event.word() | secret);
        while places != 0 {
            let place = places.trailing_zeros() as usize;
            let masked =
                if secret >> place & 1 == 1 { Some(MASK.into()) } else { search.mask(event.argument(place)) };
            masked.into_iter().for_each(|masked| self.editor.replace(event, place, masked));
            places &= places - 1;
        }
        if event.word() & HAS_FIELDS != 0 {
            for (place, (name, value)) in (event.probe().arguments().len()..).zip(event.fields()) {
                let masked =
                    if search.names.has(name.to_bytes()) { Some(MASK.into()) } else { search.mask(value) };
                masked.into_iter().for_each(|masked| self.editor.replace(event, place, masked));
            }
        }
        Verdict::Pass
    }

    fn member<'e>(&self, event: &Event<'e>, name: Value<'e>, found: Value<'e>) -> Value<'e> {
        let names = self.names.load();
        if names.has_value(event, name) {
            return MASK.into();
        }
        self.search(event, &names, &mut Symbols::default()).mask(found).unwrap_or(found)
    }
}

export_backend!(Redact);
