//! From 3.12: our id in `sys.monitoring`, and the events that it is set to receive.

use super::monitoring::{self, Condition};
use crate::functions::{self, Record};
use crate::probes::Needs;
use crate::python::builtin::Outcome;
use crate::python::layout::{is_free_threaded, layout};
use crate::python::{Code, Gil, Guarded, Kept, Object, Owned, Quiet, Raised};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tracetap_host::Error;

const NAME: &str = "tracetap";
/// The ids that `sys.monitoring` has not set aside for debuggers, coverage, profilers and optimizers.
const IDS: [usize; 2] = [4, 3];
const ID_COUNT: usize = 6;
/// Far longer than CPython lets a thread wait for one of its mutexes before it is served first.
const QUEUE: Duration = Duration::from_millis(20);

/// The functions of `sys.monitoring` as they were at first, since the program may replace them with its own.
struct Monitoring {
    get_tool: Owned<'static>,
    use_tool_id: Owned<'static>,
    free_tool_id: Owned<'static>,
    register_callback: Owned<'static>,
    set_events: Owned<'static>,
    set_local_events: Owned<'static>,
    restart_events: Owned<'static>,
    /// Each event's bit, when it is needed, and its callback.
    events: Vec<(i64, Condition, Owned<'static>)>,
    /// The bits of the events of exceptions.
    exceptional: i64,
}

/// Python 3.15 crashes if an event of exceptions is on for all code, and comes in code that it has not prepared for
/// that; and it overlooks the code that is suspended in a greenlet. So beside greenlets those events are turned on for
/// each code object that has probes, at its first event. This is then our id, and how often it has been claimed so.
static BY_CODE: Guarded<Cell<(Option<usize>, u64)>> = Guarded::new(Cell::new((None, 0)));

static MONITORING: Kept<Monitoring> = Kept::new();

/// Does nothing if this interpreter has no `sys.monitoring`.
pub fn install(gil: Gil) -> Result<(), Raised> {
    let module = Object::module(gil, b"sys").and_then(|sys| sys.attribute(b"monitoring"));
    let Some(module) = module else { return Ok(()) };
    let callbacks = monitoring::callbacks(module)?;
    let function = |name: &str| Some(module.attribute(name.as_bytes())?.own().kept());
    let bit = |name: &[u8]| module.attribute(b"events")?.attribute(name)?.as_int();
    let event = |(name, condition, callback): (&str, _, Owned)| {
        Some((bit(name.as_bytes())?, condition, callback.kept()))
    };
    let find = || {
        Some(Monitoring {
            get_tool: function("get_tool")?,
            use_tool_id: function("use_tool_id")?,
            free_tool_id: function("free_tool_id")?,
            register_callback: function("register_callback")?,
            set_events: function("set_events")?,
            set_local_events: function("set_local_events")?,
            restart_events: function("restart_events")?,
            events: callbacks.into_iter().map(event).collect::<Option<_>>()?,
            exceptional: bit(b"PY_THROW")? | bit(b"PY_UNWIND")?,
        })
    };
    MONITORING.get_or_find(gil, find);
    Ok(())
}

/// Hears the events that are needed. With none, the id is given back.
pub fn arm(gil: Gil, needs: Needs) -> Result<(), Error> {
    let Some(monitoring) = MONITORING.get(gil) else {
        return if needs != Needs::default() {
            Err("the program has taken sys.monitoring apart".into())
        } else {
            Ok(())
        };
    };
    let refused = |Raised| Error::from(format!("sys.monitoring raised {}", Quiet::take_error(gil)));
    let wanted = monitoring
        .events
        .iter()
        .filter(|(_, is_needed, _)| is_needed(needs))
        .map(|(bit, ..)| bit)
        .sum::<i64>();
    let owners = monitoring.owners(gil).map_err(refused)?;
    let owned_by = |name| IDS.into_iter().find(|id| owners[*id].as_deref() == name);
    let has_company = owners.iter().flatten().any(|owner| owner != NAME);
    let id = match (owned_by(Some(NAME)), owned_by(None)) {
        (Some(id), _) => Owned::int(gil, id as u64).map_err(refused)?,
        _ if wanted == 0 => return Ok(()),
        (_, Some(id)) => monitoring.claim(gil, id).map_err(refused)?,
        _ => {
            let others =
                IDS.map(|id| format!("'{}'", owners[id].as_deref().unwrap_or_default())).join(" and ");
            return Err(
                format!("sys.monitoring has no id left for tracetap: the others belong to {others}").into()
            );
        }
    };
    monitoring.enable_again(*id, has_company).map_err(refused)?;
    let by_code = if BY_CODE.with(gil, Cell::get).0.is_some() { monitoring.exceptional } else { 0 };
    monitoring.set_events(*id, wanted & !by_code).map_err(refused)?;
    if wanted == 0 { monitoring.release(*id).map_err(refused) } else { Ok(()) }
}

/// Code that has probes has had an event. See [`BY_CODE`].
#[inline(always)]
pub fn hear_exceptions(code: Code, record: &Record) {
    #[cold]
    fn turn_on(code: Code, id: usize) -> Option<()> {
        let gil = code.object().gil();
        let (monitoring, _quiet) = (MONITORING.get(gil)?, Quiet::begin(gil));
        let [id, events] = [id as i64, monitoring.exceptional].map(|number| Owned::int(gil, number).ok());
        monitoring.set_local_events.call(&[*id?, code.object(), *events?]).ok().map(drop)
    }
    if layout().minor >= 15
        && let (Some(id), claim) = BY_CODE.with(code.object().gil(), Cell::get)
        && record.hears_exceptions.load(Relaxed) != claim
    {
        record.hears_exceptions.store(claim, Relaxed);
        turn_on(code, id);
    }
}

impl Monitoring {
    fn owners(&self, gil: Gil) -> Result<Vec<Option<String>>, Raised> {
        (0..ID_COUNT as u64).map(|id| Ok(self.get_tool.call(&[*Owned::int(gil, id)?])?.to_name())).collect()
    }

    /// An audit hook of the program's may refuse a callback, and the id is then given back.
    fn claim<'g>(&self, gil: Gil<'g>, id: usize) -> Outcome<'g> {
        let has_greenlets = layout().minor >= 15 && Object::module(gil, b"greenlet._greenlet").is_some();
        BY_CODE.with(gil, |its| its.update(|(_, claims)| (has_greenlets.then_some(id), claims + 1)));
        let id = Owned::int(gil, id as u64)?;
        self.use_tool_id.call(&[*id, *Owned::text(gil, NAME)?])?;
        for (bit, _, callback) in &self.events {
            if self.register_callback.call(&[*id, *Owned::int(gil, *bit)?, **callback]).is_err() {
                let _quiet = Quiet::begin(gil);
                return self.release(*id).and(Err(Raised));
            }
        }
        Ok(id)
    }

    fn release(&self, id: Object) -> Result<(), Raised> {
        for (bit, ..) in &self.events {
            let _quiet = Quiet::begin(id.gil());
            let _ = self.register_callback.call(&[id, *Owned::int(id.gil(), *bit)?, Object::none(id.gil())]);
        }
        self.free_tool_id.call(&[id]).map(drop)
    }

    fn set_events(&self, id: Object, events: i64) -> Result<(), Raised> {
        self.set_events.call(&[id, *Owned::int(id.gil(), events)?]).map(drop)
    }

    /// Undoes our disabling of events, since a new tracer or the id's next owner may want them.
    ///
    /// `restart_events` would also undo other tools'. So beside those, our events are turned off, and each
    /// code object is made to notice that, by a change of its local events. No Python code runs before they
    /// are on again. In a free-threaded build it would, so there the others must disable theirs anew.
    fn enable_again(&self, id: Object, has_company: bool) -> Result<(), Raised> {
        let (gil, restart) = (id.gil(), || self.restart_events.call(&[]).map(drop));
        let codes = gil.alone(|| functions::take_disabled(gil));
        let has_raced = is_free_threaded() && codes.is_some();
        if has_raced {
            // A thread that has just been told to disable one may be queuing behind us to do so.
            restart()?;
            gil.released(|| tracetap_host::sleep(QUEUE));
        }
        if !has_company || has_raced {
            return restart();
        }
        let codes = codes.unwrap_or_default();
        if !codes.is_empty() {
            self.set_events(id, 0)?;
        }
        let (by_code, claim) = BY_CODE.with(gil, Cell::get);
        let change = |code: Object| {
            let hears = by_code
                .and(Code::of(code))
                .and_then(Record::find)
                .is_some_and(|its| its.hears_exceptions.load(Relaxed) == claim);
            let kept = if hears { self.exceptional } else { 0 };
            let set = |events| self.set_local_events.call(&[id, code, *Owned::int(gil, events)?]).map(drop);
            [kept | self.events[0].0, kept].into_iter().try_for_each(set)
        };
        codes.into_iter().try_for_each(|code| change(*code))
    }
}
