//! What a process is started as, and the names that it takes. They are for `process-spawn` and for [`known_tasks`].

use super::tags;
use crate::enif::{Immediate, Term, Traced, Type};
use crate::event::show;
use crate::functions::frame::write_mfa;
use crate::jit::x86::{Head, Name};
use crate::vm::known_tasks;
use tracetap_abi::Naming;
use tracetap_host::text::Bounded;
use tracetap_host::{WordMap, memory};

/// As `tracetap_tasks` cuts one.
const LONGEST_NAME: usize = 60;
/// How long a fun's code can be.
const SEARCH_PAGES: u32 = 64;

/// The module and the name of each fun that has been spawned, by the address of the VM's entry for it. Zeros if they
/// cannot be found.
static FUNS: WordMap<2, 3> = WordMap::new();

/// What a process is to run: `{Module, Name, Arguments or Arity}`; and the name that OTP will give it.
pub struct Start<'e> {
    pub call: Term<'e>,
    name: Option<Term<'e>>,
}

/// `{Module, Name, 0}`.
fn function_of(fun: Term) -> Option<Term> {
    let (env, entry) = (fun.env, fun.fun_entry()?);
    let atoms = FUNS.read(entry).unwrap_or_else(|| {
        let found = find_function(fun, entry).unwrap_or_default();
        FUNS.add(entry, found);
        found
    });
    let [module, name] = (atoms[0] != 0).then_some(atoms)?.map(|atom| env.lend(Immediate::of_task(atom)));
    Some(env.tuple([module, name, env.unsigned(0)]))
}

/// The VM writes `fun Module:Name/0` for an export, and for any other fun no more than the module.
#[inline(never)]
fn find_function(fun: Term, entry: u64) -> Option<[u64; 2]> {
    let buffer = &mut [0; 1024];
    let text = fun.written(buffer);
    let atom = |text: &str| Some(fun.env.any_atom(text.trim_matches('\'').as_bytes(), true)?.raw() as u64);
    if let Some(export) = text.strip_prefix("fun ") {
        let (module, name) = export.rsplit_once('/')?.0.split_once(':')?;
        return Some([atom(module)?, atom(name)?]);
    }
    let module = atom(text.strip_prefix("#Fun<")?.rsplit_once('.')?.0.rsplit_once('.')?.0)?;
    // An entry has an address for each of the VM's three tables of code, not all of which need have it.
    let names = memory::words::<3>(entry)?.into_iter().filter_map(function_at);
    let mut own = names.filter(|name| u64::from(name.module) == module).map(|name| name.function);
    let name = own.next()?;
    own.all(|other| other == name).then_some([module, name.into()])
}

/// A function has its name before it. A fun that has captured values is entered by a stub at its function's end.
#[inline(never)]
fn function_at(address: u64) -> Option<Name> {
    Name::at(address.wrapping_sub(24)).or_else(|| Some(Head::below(address, &mut { SEARCH_PAGES })?.name))
}

/// Code may have been purged, and an entry be another fun's.
pub fn forget_funs() {
    FUNS.clear();
}

impl<'e> Start<'e> {
    /// Sees through the functions by which OTP starts others.
    pub fn of(call: Term<'e>) -> Self {
        let mut start = Self { call, name: None };
        (0..3).all(|_| start.unwrap().map(|inner| start.call = inner).is_some());
        start
    }

    fn unwrap(&mut self) -> Option<Term<'e>> {
        let ([module, name, arguments], env) = (self.call.as_tuple()?, self.call.env);
        let (argument, is) = (|index| arguments.list().nth(index), |its, of| module.is(its) && name.is(of));
        match arguments.bounded_length()? {
            2 if is(tags::erlang(), tags::apply()) => function_of(argument(0)?),
            3 if is(tags::proc_lib(), tags::init_p()) => function_of(argument(2)?),
            5 if is(tags::proc_lib(), tags::init_p()) => {
                Some(env.tuple([argument(2)?, argument(3)?, argument(4)?]))
            }
            count @ (6 | 7) if is(tags::r#gen(), tags::init_it()) => {
                let (callbacks, given) = (argument(count as usize - 3)?, argument(count as usize - 2)?);
                self.name = argument(3).filter(|_| count == 7).and_then(|name| name.tuple().last());
                Some(match given.as_tuple() {
                    Some([_, own, _]) if callbacks.is(tags::supervisor()) => {
                        env.tuple([callbacks, own, env.unsigned(1)])
                    }
                    _ => env.tuple([callbacks, env.lend(tags::init()), env.unsigned(1)]),
                })
            }
            _ => None,
        }
    }

    #[inline(never)]
    fn write_kind<'b>(&self, buffer: &'b mut [u8]) -> Option<&'b str> {
        let ([module, name, arguments], mut out) = (self.call.as_tuple()?, Bounded::new(buffer));
        let arity = arguments.bounded_length().or(arguments.as_u64().map(|arity| arity as u32))?;
        let _ =
            write_mfa(&mut out, module.atom_name(&mut [0; 1024])?, name.atom_name(&mut [0; 1024])?, arity);
        str::from_utf8(out.finish()).ok()
    }
}

/// An atom is written bare.
#[inline(never)]
fn write_name<'b>(name: Term, buffer: &'b mut [u8; 1024]) -> &'b str {
    if name.type_of() == Type::Atom {
        return name.atom_name(buffer).unwrap_or_default();
    }
    let mut out = Bounded::new(&mut buffer[..LONGEST_NAME]);
    let _ = show::term(&mut out, name, false);
    str::from_utf8(out.finish()).unwrap_or_default()
}

#[inline(never)]
pub fn spawned(task: Immediate, start: &Start) {
    let (for_name, for_kind) = (&mut [0; 1024], &mut [0; 256]);
    let name = start.name.map_or("", |name| write_name(name, for_name));
    known_tasks::spawned(task, name, start.write_kind(for_kind).unwrap_or_default());
}

/// A call whose first argument is a name, for the process at this place among them, or else for the caller.
pub fn name(call: &Traced, place: Option<usize>) -> Option<()> {
    let task = place.map_or(Some(call.task), |place| call.message.list().nth(place))?.as_local_task()?;
    let name = call
        .message
        .list()
        .next()
        .filter(|name| name.type_of() != Type::Atom || call.task.env.whereis(*name).is_none())?;
    known_tasks::set(task, Naming::Name, write_name(name, &mut [0; 1024]));
    Some(())
}

pub fn unregister(call: &Traced) -> Option<()> {
    known_tasks::set(call.task.env.whereis(call.message.list().next()?)?, Naming::Name, "");
    Some(())
}

/// One of Elixir's tasks has been told what to run.
pub fn run_task(call: &Traced) -> Option<()> {
    let buffer = &mut [0; 256];
    known_tasks::set(
        call.task.as_local_task()?,
        Naming::Kind,
        Start::of(call.message.list().nth(1)?).write_kind(buffer)?,
    );
    Some(())
}
