//! `calls`: the backend behind `tracetap calls`, whose pattern compiler writes its options.
//!
//! A tracer's limit on events counts those that reach `trace`. So all that shows nothing, such as
//! counting a call or finding that it was quick, is done in `enabled`.

mod conditions;
mod kept;
mod terms;

use conditions::Condition;
use kept::SavedWords;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracetap_abi::{
    Backend, Event, Interest, Offer, OptionInfo, Result, Role, Setup, Table, TableKind, Value, Verdict,
    export_backend,
};
use tracetap_erlang_notation::{MAX_DEPTH, Record, Style, Syntax, is_compiler_made};
use tracetap_heap as _;

/// What is done for a function. Each word of `on=` is the bit at its place here.
const WORDS: [&str; 9] = ["entry", "return", "stack", "time", "count", "elixir", "all", "only", "exception"];
const ENTRY: u64 = 1;
const RETURN: u64 = 1 << 1;
const STACK: u64 = 1 << 2;
const TIME: u64 = 1 << 3;
const COUNT: u64 = 1 << 4;
const ELIXIR: u64 = 1 << 5;
/// The pattern names every function, by which the user means those that were written.
const ALL: u64 = 1 << 6;
/// The tracer only counts, and has no limit on events, so the VM may do the counting.
const ONLY: u64 = 1 << 7;
/// Only the calls that raise are wanted.
const EXCEPTION: u64 = 1 << 8;
/// The probe is Python's or Perl's, whose host writes the values.
const HOSTED: u64 = 1 << 9;
/// Each pattern that names the probe has conditions.
const CONDITIONAL: u64 = 1 << 10;
/// Above the bits, a probe's word has the place of its module in `records`; or if it is conditional, a bit for each of
/// its patterns.
const MODULE_SHIFT: u32 = 32;

/// The word remembered for a call: the time at which it began, which wraps every 104 days; a bit to
/// tell it from nothing; and the place of its kept texts, or 0.
const TIME_SHIFT: u32 = 11;
const REMEMBERED: u64 = 1 << 10;

/// The place of `args`, `value` or `class` among a call probe's arguments.
const OWN_ARGUMENT: usize = 3;
const HOSTED_ARGUMENT: usize = 4;
/// The most bytes of a call's arguments, and of its stack.
const MAX_LENGTH: usize = 32 << 10;
const MAX_STACK: usize = 8 << 10;

struct Calls {
    /// For each selection.
    actions: Vec<u64>,
    conditions: Vec<Vec<Condition>>,
    has_seen_a_call: AtomicBool,
    records: Vec<(String, Vec<Record>)>,
    slower_than: Option<u64>,
    depth: u32,
    width: usize,
    counts: Table,
    /// A recursion is in it once.
    times: Table,
    durations: Table,
}

/// The texts of the event in hand. They never outgrow their first capacity.
struct Thread {
    arguments: String,
    stack: String,
    outcome: String,
    /// Room for what the host writes.
    buffer: Vec<u8>,
    has_arguments: bool,
    took: Option<u64>,
}

impl Default for Thread {
    fn default() -> Self {
        let [arguments, outcome, stack] =
            [MAX_LENGTH, MAX_LENGTH, MAX_STACK].map(|most| String::with_capacity(most + 16));
        Self { arguments, stack, outcome, buffer: vec![0; MAX_LENGTH], has_arguments: false, took: None }
    }
}

fn does(event: &Event, actions: u64) -> bool {
    event.word() & actions != 0
}

impl Calls {
    fn style(&self, event: &Event) -> Style<'_> {
        let records = self.records.get((event.word() >> MODULE_SHIFT) as usize);
        Style {
            syntax: if does(event, ELIXIR) { Syntax::Elixir } else { Syntax::Erlang },
            records: records.map_or(&[], |(_, records)| records),
            depth: self.depth,
            room: self.width,
            shares_room: true,
        }
    }

    fn write_entry(&self, thread: &mut Thread, event: &Event, most: usize) {
        let (text, buffer) = (&mut thread.arguments, &mut thread.buffer[..self.width]);
        match does(event, HOSTED) {
            true => terms::write_hosted_arguments(text, event, event.argument(HOSTED_ARGUMENT), buffer, most),
            false => {
                terms::write_arguments(text, self.style(event), event, event.argument(OWN_ARGUMENT), most)
            }
        }
        thread.has_arguments = true;
        if does(event, STACK) {
            thread.stack.push_str(event.format(event.stack(0), &mut thread.buffer[..MAX_STACK]));
        }
    }

    /// Whether it is known only as a call ends whether it is wanted.
    fn is_filtered(&self, event: &Event) -> bool {
        self.slower_than.is_some() || does(event, EXCEPTION)
    }

    fn count(&self, event: &Event) {
        if does(event, COUNT) {
            event.aggregate(self.counts, &[event.probe().as_value()], 0, event.times() as i64);
        }
    }

    fn matches(&self, thread: &mut Thread, event: &Event) -> bool {
        if !self.has_seen_a_call.load(Relaxed) {
            self.has_seen_a_call.store(true, Relaxed);
        }
        let is_perl = event.probe().provider() == "perl";
        let mut patterns = self
            .conditions
            .iter()
            .enumerate()
            .filter(|(place, _)| event.word() >> MODULE_SHIFT >> place & 1 == 1);
        patterns.any(|(_, all)| {
            all.iter().all(|one| one.holds(event, HOSTED_ARGUMENT, is_perl, &mut thread.buffer))
        })
    }

    /// Whether the entry is to be shown.
    fn begin(&self, thread: &mut Thread, event: &Event) -> bool {
        if does(event, CONDITIONAL) && !self.matches(thread, event) {
            return false;
        }
        let (shows, is_filtered) = (does(event, ENTRY | RETURN | STACK), self.is_filtered(event));
        if !is_filtered {
            self.count(event);
        }
        if event.is_paired() && (is_filtered || does(event, TIME | CONDITIONAL)) {
            let kept = (is_filtered && shows).then(|| event.task_state(true)).flatten().map(SavedWords);
            let place = kept.as_ref().and_then(|kept| {
                self.write_entry(thread, event, kept.room());
                kept.push([&thread.arguments, &thread.stack])
            });
            if !event.remember(event.time() << TIME_SHIFT | REMEMBERED | place.unwrap_or(0) as u64) {
                kept.zip(place).iter().for_each(|(kept, place)| kept.pop(*place));
            }
        }
        shows && !is_filtered
    }

    /// Whether the return or the exception is to be shown.
    fn end(&self, thread: &mut Thread, event: &Event) -> bool {
        let word = event.recall();
        if word == 0 && does(event, CONDITIONAL) {
            return false;
        }
        let took = |word: u64| (event.time() << TIME_SHIFT).wrapping_sub(word >> TIME_SHIFT << TIME_SHIFT);
        thread.took = (word != 0 && (does(event, TIME) || self.slower_than.is_some()))
            .then(|| took(word) >> TIME_SHIFT);
        let is_wanted = self.slower_than.is_none_or(|least| thread.took >= Some(least))
            && (!does(event, EXCEPTION) || event.has_raised());
        if let place @ 1.. = (word % REMEMBERED) as usize
            && let Some(kept) = event.task_state(false).map(SavedWords)
        {
            if is_wanted {
                kept.read(place, [&mut thread.arguments, &mut thread.stack]);
                thread.has_arguments = true;
            }
            kept.pop(place);
        }
        if let Some(took) = thread.took.filter(|_| is_wanted && does(event, COUNT) && does(event, TIME)) {
            let key = [event.probe().as_value()];
            event.aggregate(self.times, &key, if event.is_recursive() { 0 } else { took as i64 }, 1);
            event.aggregate(self.durations, &key, took as i64, 1);
        }
        match self.is_filtered(event) {
            true if is_wanted => (self.count(event), does(event, ENTRY | RETURN | STACK)).1,
            true => false,
            false => does(event, RETURN) || does(event, TIME) && does(event, ENTRY),
        }
    }
}

impl Backend for Calls {
    const NAME: &CStr = c"calls";
    const ABOUT: &CStr = c"shows calls for the calls command, which writes its options";
    const OPTIONS: &[OptionInfo] = &[
        OptionInfo::new(c"on", c"a comma list of actions, a space, and the probes that they are for")
            .repeatable(),
        OptionInfo::new(
            c"where",
            c"a condition for the on= before it: a path, an operator, a kind and a value",
        )
        .repeatable(),
        OptionInfo::new(c"record", c"a module, a record and its fields, with spaces between").repeatable(),
        OptionInfo::new(c"slower_than", c"show only the calls that take this many nanoseconds"),
        OptionInfo::new(c"depth", c"open this many levels of a term; 8 by default"),
        OptionInfo::new(c"width", c"cut each term at this many bytes; 1024 by default"),
    ];
    type Thread = Thread;

    fn create(setup: &mut Setup) -> Result<Self> {
        setup.keeps_events();
        let (mut actions, mut records) = (Vec::new(), Vec::<(String, Vec<Record>)>::new());
        let mut conditions = Vec::<Vec<_>>::new();
        for (name, value) in setup.options().collect::<Vec<_>>() {
            let (first, rest) = value.split_once(' ').unwrap_or((value, ""));
            if name == "on" {
                let bit = |word| WORDS.iter().position(|known| *known == word).map(|place| 1 << place);
                let bits = first.split(',').try_fold(0, |bits, word| Some(bits | bit(word)?));
                actions
                    .push(bits.ok_or_else(|| format!("on={value}: expected some of {}", WORDS.join(", ")))?);
                setup.select(rest)?;
                conditions.push(Vec::new());
            } else if name == "where" {
                let condition = Condition::parse(value)
                    .filter(|_| conditions.len() <= (u64::BITS - MODULE_SHIFT) as usize);
                let (all, condition) = conditions.last_mut().zip(condition).ok_or_else(|| {
                    format!("where={value}: expected a condition, for one of the first 32 on=")
                })?;
                all.push(condition);
            } else if name == "record" {
                let mut words = rest.split(' ').map(String::from);
                let record = Record { name: words.next().unwrap_or_default(), fields: words.collect() };
                match records.iter_mut().find(|(module, _)| module == first) {
                    Some((_, its)) => its.push(record),
                    None => records.push((first.into(), vec![record])),
                }
            }
        }
        if actions.iter().any(|bits| bits & STACK != 0) {
            setup.reads_stacks();
        }
        let within = |name, least: u32, most: u32| {
            let number = |text: &str| text.parse().ok().filter(|number| (least..=most).contains(number));
            setup.parse_with(name, &format!("a number from {least} to {most}"), number)
        };
        let (depth, width) = (within("depth", 0, MAX_DEPTH)?, within("width", 8, MAX_LENGTH as u32)?);
        let slower_than = setup.parse("slower_than", "a number of nanoseconds")?;
        if slower_than.is_some() || actions.iter().any(|bits| bits & EXCEPTION != 0) {
            setup.task_words(kept::WORDS as u32);
            setup.ignores_task_end();
            setup.configure("dynvarsize", "32m")?;
        }
        Ok(Self {
            actions,
            conditions,
            has_seen_a_call: false.into(),
            records,
            slower_than,
            depth: depth.unwrap_or(8),
            width: width.unwrap_or(1024) as usize,
            counts: setup.table("count", TableKind::Count, &["probe"])?,
            times: setup.table("time", TableKind::Sum, &["probe"])?,
            durations: setup.table("duration", TableKind::Mean, &["probe"])?,
        })
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let probe = offer.probe();
        let name = probe.function().rsplit_once('/').map_or("", |(name, _)| name);
        let chosen = offer.selections().iter().map(|selection| self.actions[selection.0 as usize]);
        let bits =
            chosen.filter(|bits| bits & ALL == 0 || !is_compiler_made(name)).fold(0, |all, bits| all | bits);
        if bits == 0 || probe.role() == Role::Instant || bits & ONLY != 0 && probe.role() != Role::Entry {
            return Ok(Interest::never());
        }
        if bits & ONLY != 0 {
            return Ok(Interest::always().only_counting().with_word(bits));
        }
        let module = self.records.iter().position(|(module, _)| module == probe.module());
        let patterns = || offer.selections().iter().map(|selection| selection.0 as usize);
        let is_conditional = patterns().all(|pattern| !self.conditions[pattern].is_empty());
        let (word, own) = match probe.provider() {
            "erlang" => ((module.unwrap_or(self.records.len()) as u64) << MODULE_SHIFT, OWN_ARGUMENT),
            _ if is_conditional => (
                patterns().fold(HOSTED | CONDITIONAL, |word, its| word | 1 << MODULE_SHIFT << its),
                HOSTED_ARGUMENT,
            ),
            _ => (HOSTED, HOSTED_ARGUMENT),
        };
        let mut interest = Interest::sometimes().with_word(bits | word);
        if bits & (ENTRY | RETURN | STACK | EXCEPTION) != 0 || is_conditional {
            interest = interest.reading_argument(own).reading_argument(own + 1).reading_time();
        }
        if bits & (RETURN | TIME | EXCEPTION) != 0 || self.slower_than.is_some() {
            interest = interest.reading_calls().reading_time();
        }
        Ok(if bits & STACK != 0 && probe.role() == Role::Entry { interest.reading_stack() } else { interest })
    }

    fn enabled(&self, thread: &mut Thread, event: &Event) -> bool {
        (thread.has_arguments, thread.took) = (false, None);
        [&mut thread.arguments, &mut thread.stack, &mut thread.outcome].into_iter().for_each(String::clear);
        if event.probe().role() == Role::Entry { self.begin(thread, event) } else { self.end(thread, event) }
    }

    fn trace(&self, thread: &mut Thread, event: &Event) -> Verdict {
        if does(event, ONLY) {
            self.count(event);
            return Verdict::Keep;
        }
        let (role, mut class) = (event.probe().role(), [0; 8]);
        let outcome = match role {
            Role::Entry => (self.write_entry(thread, event, MAX_LENGTH), None).1,
            Role::Exception => Some((c"reason", OWN_ARGUMENT + 1)),
            _ if does(event, HOSTED) && event.has_raised() => Some((c"reason", HOSTED_ARGUMENT)),
            _ if does(event, HOSTED) => does(event, RETURN).then_some((c"value", HOSTED_ARGUMENT)),
            _ => does(event, RETURN).then_some((c"value", OWN_ARGUMENT)),
        };
        let (text, buffer) = (&mut thread.outcome, &mut thread.buffer[..self.width]);
        match outcome.map(|(_, place)| event.argument(place)) {
            Some(value) if does(event, HOSTED) => terms::write_hosted(text, event, value, buffer, MAX_LENGTH),
            Some(value) => _ = terms::write(text, self.style(event), event, value, MAX_LENGTH),
            None => {}
        }
        let class = (role == Role::Exception).then(|| event.format(event.argument(OWN_ARGUMENT), &mut class));
        let fields = [
            thread.has_arguments.then(|| (c"arguments", Value::text(&thread.arguments))),
            thread.took.map(|took| (c"duration", took.into())),
            class.map(|class| (c"class", Value::text(class))),
            outcome.map(|(name, _)| (name, Value::text(&thread.outcome))),
            (!thread.stack.is_empty()).then(|| (c"stack", Value::text(&thread.stack))),
        ];
        event.show(fields.into_iter().flatten(), 2 * MAX_LENGTH as u32);
        Verdict::Keep
    }

    fn finish(&self, event: &Event) -> Result {
        let firsts = self.conditions.iter().filter_map(|all| all.first()?.never_found());
        for path in firsts.filter(|_| self.has_seen_a_call.load(Relaxed)) {
            event.warn(&format!(
                "no call had an argument '{path}'; the pattern without its conditions shows what they have"
            ));
        }
        Ok(())
    }
}

export_backend!(Calls);
