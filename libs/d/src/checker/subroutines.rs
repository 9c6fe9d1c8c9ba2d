//! Calls that give a value.

use super::typed::Typed;
use super::{Checker, actions};
use crate::diagnostic::{Result, Span, suggest};
use crate::limits;
use crate::parser::ast::{self, Name};
use crate::program::Part;
use crate::program::{Data, Expr, Function, Int, Subroutine};
use crate::types::{IntType, Type};
use tracetap_abi::Naming;

/// A prototype, in which `[` stands before the optional parameters; what it calls; and its result.
type Signature = (&'static str, Subroutine, Type);

/// Each probe has a copy of every joined text, so further ones are made as it fires.
const MAX_JOINED: usize = 8;

const SIZE: Type = Type::Int(IntType::ULONG);

const SIGNATURES: &[Signature] = &[
    ("basename(string)", Subroutine::Basename, Type::String),
    ("cleanpath(string)", Subroutine::Cleanpath, Type::String),
    ("copyinstr(argument[, int])", Subroutine::Cut, Type::String),
    ("dirname(string)", Subroutine::Dirname, Type::String),
    ("htonl(int)", Subroutine::ByteSwap(4), Type::Int(IntType::UINT)),
    ("htonll(int)", Subroutine::ByteSwap(8), SIZE),
    ("htons(int)", Subroutine::ByteSwap(2), Type::Int(IntType::unsigned(2))),
    ("index(string, string[, int])", Subroutine::Index, Type::INT),
    ("kindof(value)", Subroutine::Kindof, Type::String),
    ("length(value)", Subroutine::Length, Type::Number),
    ("lltostr(int[, int])", Subroutine::Lltostr, Type::String),
    ("memsize(value)", Subroutine::Memsize, Type::Number),
    ("ntohl(int)", Subroutine::ByteSwap(4), Type::Int(IntType::UINT)),
    ("ntohll(int)", Subroutine::ByteSwap(8), SIZE),
    ("ntohs(int)", Subroutine::ByteSwap(2), Type::Int(IntType::unsigned(2))),
    ("rand()", Subroutine::Rand, Type::INT),
    ("rindex(string, string[, int])", Subroutine::Rindex, Type::INT),
    ("speculation()", Subroutine::Speculation, Type::INT),
    ("strchr(string, int)", Subroutine::Strchr, Type::String),
    ("strjoin(string, string)", Subroutine::Strjoin, Type::String),
    ("strlen(string)", Subroutine::Strlen, SIZE),
    ("strrchr(string, int)", Subroutine::Strrchr, Type::String),
    ("strstr(string, string)", Subroutine::Strstr, Type::String),
    ("strtok(string, string)", Subroutine::Strtok, Type::String),
    ("substr(string, int[, int])", Subroutine::Substr, Type::String),
    ("tolower(string)", Subroutine::Tolower, Type::String),
    ("toupper(string)", Subroutine::Toupper, Type::String),
];

const NAMINGS: [(&str, Naming); 2] = [("nameof(task)", Naming::Name), ("groupof(task)", Naming::Group)];

pub(super) fn name_of(prototype: &str) -> &str {
    prototype.split('(').next().unwrap_or_default()
}

fn parameters(prototype: &str) -> impl Iterator<Item = &str> {
    prototype.split(['(', ')', '[', ']', ',', ' ']).skip(1).filter(|word| !word.is_empty())
}

/// Holds a call to the number of arguments in its prototype, where `...` is any more.
pub(super) fn check_count(prototype: &str, given: usize, call: Span) -> Result<()> {
    let least = parameters(prototype.split('[').next().unwrap_or_default()).count();
    let most = if prototype.contains("...") { usize::MAX } else { parameters(prototype).count() };
    if (least..=most).contains(&given) {
        return Ok(());
    }
    let (name, amount) = (name_of(prototype), if given < least { "few" } else { "many" });
    call.refuse(format!("`{name}` is given too {amount} arguments"), format!("write `{prototype}`"))
}

/// Why a name cannot be called where a value is wanted.
fn no_subroutine<T>(name: Name) -> Result<T> {
    let actions = actions::PROTOTYPES.iter().map(|prototype| name_of(prototype));
    let (is, hint) = match name.word {
        word if actions.clone().any(|action| action == word) => {
            ("is an action, and has no value", "make it a statement of its own".into())
        }
        word if Function::named(word).is_some() => (
            "is an aggregating function",
            format!("assign it to an aggregation: `@name[keys] = {word}(...);`"),
        ),
        "system" | "stop" | "raise" | "panic" | "chill" | "breakpoint" | "copyout" | "copyoutstr"
        | "freopen" | "ftruncate" | "pidresume" => {
            ("is a destructive action, which is not supported", "a script only observes".into())
        }
        "copyin" | "copyinto" | "alloca" | "bcopy" | "tracemem" | "inet_ntoa" | "inet_ntoa6"
        | "inet_ntop" => (
            "needs raw memory, which is not supported",
            "read an argument with `copyinstr(arg0)` or `arg0[0]`".into(),
        ),
        "stack" | "sym" | "func" | "mod" | "usym" | "ufunc" | "umod" | "uaddr" => {
            ("needs machine addresses, which are not supported", "use `ustack()` or `caller`".into())
        }
        "progenyof"
        | "msgsize"
        | "msgdsize"
        | "mutex_owned"
        | "mutex_owner"
        | "mutex_type_adaptive"
        | "mutex_type_spin"
        | "rw_iswriter"
        | "rw_read_held"
        | "rw_write_held"
        | "getmajor"
        | "getminor"
        | "ddi_pathname"
        | "getf" => ("needs the kernel, and is not supported", "remove the call".into()),
        word => {
            let subroutines = SIGNATURES.iter().map(|signature| name_of(signature.0));
            let known = subroutines
                .chain(actions)
                .chain(Function::NAMES.map(|(name, _)| name))
                .chain(["ustack", "nameof", "groupof"]);
            ("is no function", suggest(word, known, "the D manual lists the functions"))
        }
    };
    name.span.refuse(format!("`{name}` {is}"), hint)
}

impl<'t> Checker<'t> {
    pub(super) fn subroutine(
        &mut self,
        name: Name,
        arguments: &'t [ast::Expr<'t>],
        call: Span,
    ) -> Result<Typed> {
        if matches!(name.word, "ustack" | "jstack") {
            return self.stack(arguments, call);
        }
        if let Some((prototype, which)) = NAMINGS.into_iter().find(|known| name_of(known.0) == name.word) {
            check_count(prototype, arguments.len(), call)?;
            let task = self.expr(&arguments[0])?.value()?;
            return Ok(Typed { span: call, ..self.task_text(which, task) });
        }
        let Some(&(prototype, subroutine, ty)) =
            SIGNATURES.iter().find(|known| name_of(known.0) == name.word)
        else {
            return no_subroutine(name);
        };
        check_count(prototype, arguments.len(), call)?;
        let mut codes = Vec::new();
        for (argument, parameter) in arguments.iter().zip(parameters(prototype)) {
            codes.push(match pass(self.expr(argument)?, parameter)? {
                Expr::Data(value) if subroutine == Subroutine::Kindof => Expr::Data(value.unwatched()),
                code => code,
            });
        }
        let layout = &mut self.program.layout;
        if subroutine == Subroutine::Speculation && layout.speculations.is_none() {
            (layout.speculations, layout.task_words) = (Some(layout.task_words), layout.task_words + 1);
        }
        let joined = (subroutine == Subroutine::Strjoin).then(|| self.join(&codes)).flatten();
        let code = match (ty, &codes[..], joined) {
            (.., Some(joined)) => Expr::Data(joined),
            (Type::Int(_), ..) => Expr::Int(Int::Call(subroutine, codes)),
            (Type::Number, [Expr::Data(value)], _) => {
                Expr::Data(Data::Measure(subroutine, value.clone().into()))
            }
            (_, [_], _) if subroutine == Subroutine::Cut => codes.remove(0),
            _ => Expr::Data(Data::Call(subroutine, codes)),
        };
        Ok(Typed { code, ty, span: call })
    }

    /// `strjoin`, if its result depends on the probe alone. It is then made once, and found as a key by its address.
    fn join(&mut self, texts: &[Expr]) -> Option<Data> {
        let joined = &mut self.program.joined;
        let parts = |text: &Expr| match text {
            Expr::Data(Data::Literal(bytes)) => Some(vec![Part::Literal(bytes.clone())]),
            Expr::Data(Data::ProbeField(place)) => Some(vec![Part::ProbeField(*place)]),
            Expr::Data(Data::Joined(place)) => Some(joined[*place].clone()),
            _ => None,
        };
        let parts = texts.iter().map(parts).collect::<Option<Vec<_>>>()?.concat();
        let place = joined.iter().position(|known| *known == parts).unwrap_or(joined.len());
        if place == joined.len() && place < MAX_JOINED && parts.len() <= MAX_JOINED {
            joined.push(parts);
        }
        (place < joined.len()).then_some(Data::Joined(place))
    }

    fn stack(&mut self, arguments: &'t [ast::Expr<'t>], call: Span) -> Result<Typed> {
        check_count("ustack([frames, strsize])", arguments.len(), call)?;
        let mut frames = self.program.options.ustackframes;
        for (place, argument) in arguments.iter().enumerate() {
            let number = self.constant(argument, "an argument of `ustack`")?;
            match usize::try_from(number) {
                Ok(number @ 1..=limits::WIDTH) if place == 0 => frames = number,
                Ok(_) if place == 1 => {}
                _ => return argument.span.refuse("this is out of range", "ask for 1 to 4096 frames"),
            }
        }
        self.clause.reads.stack = true;
        Ok(Typed::data(Data::Stack(frames), Type::Stack))
    }
}

fn pass(argument: Typed, parameter: &str) -> Result<Expr> {
    Ok(match parameter {
        "int" => Expr::Int(argument.integer()?.0),
        "string" => Expr::Data(argument.text()?),
        "argument" => argument.cast(Type::String)?.code,
        _ => Expr::Data(argument.value()?),
    })
}
