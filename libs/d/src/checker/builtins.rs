//! Built-in variables, and reading into live values.

use super::Checker;
use super::typed::Typed;
use crate::diagnostic::{Result, Span, suggest};
use crate::parser::ast::{self, ExprKind, Name, Scope};
use crate::program::{Argument, Builtin, Data, Expr, Int, Subroutine};
use crate::types::{IntType, Type};
use tracetap_abi::Naming;

/// DTrace's own, which no variable may be named.
const RESERVED: &[&str] = &[
    "NULL",
    "args",
    "caller",
    "cpu",
    "epid",
    "execname",
    "gid",
    "id",
    "pid",
    "ppid",
    "probefunc",
    "probemod",
    "probename",
    "probeprov",
    "tid",
    "timestamp",
    "ucaller",
    "uid",
    "walltimestamp",
];

/// tracetap's own. A script that was written for DTrace may have variables of these names.
const ADDED: &[&str] =
    &["elapsed", "kind", "name", "node", "recursive", "request", "selftime", "task", "weight"];

const OF_THE_KERNEL: &[&str] = &[
    "chip",
    "curcpu",
    "curlwpsinfo",
    "curpsinfo",
    "curthread",
    "cwd",
    "errno",
    "fds",
    "ipl",
    "lgrp",
    "pset",
    "root",
    "stackdepth",
    "uregs",
    "ustackdepth",
    "vtimestamp",
    "zonename",
];

/// The `N` of `argN`.
fn argument_number(word: &str) -> Option<usize> {
    let digits = word.strip_prefix("arg").filter(|digits| *digits == "0" || !digits.starts_with('0'))?;
    digits.parse().ok().filter(|number| *number < 10)
}

pub(super) fn is_reserved(name: Name) -> bool {
    name.scope == Scope::Global && (RESERVED.contains(&name.word) || argument_number(name.word).is_some())
}

fn is_args(expr: &ast::Expr) -> bool {
    matches!(expr.kind, ExprKind::Name(Name { scope: Scope::Global, word: "args", .. }))
}

impl<'t> Checker<'t> {
    /// Reads a name that the script has not defined.
    pub(super) fn builtin(&mut self, name: Name<'t>) -> Result<Typed> {
        if name.scope != Scope::Global || self.tree.assigned.contains(name.word) && !is_reserved(name) {
            return self.unknown(name);
        }
        if let Some(number) = argument_number(name.word) {
            self.clause.reads.arguments |= 1 << number;
            return Ok(Typed::data(Data::Argument(Argument::Numbered(number)), Type::Argument));
        }
        self.clause.reads.time |= matches!(name.word, "timestamp" | "walltimestamp");
        self.clause.reads.caller |= matches!(name.word, "caller" | "ucaller");
        self.clause.reads.entry |= matches!(name.word, "elapsed" | "recursive" | "selftime");
        self.program.reads_weight |= name.word == "weight";
        if let Some(which) =
            [("name", Naming::Name), ("kind", Naming::Kind)].iter().find(|its| its.0 == name.word)
        {
            return Ok(self.task_text(which.1, Data::Task));
        }
        let process = &self.program.process;
        let constant = |number, ty| Typed::int(Int::Constant(number), ty);
        let varying = |builtin, ty| Typed::int(Int::Builtin(builtin), ty);
        let field = |place| Typed::data(Data::ProbeField(place), Type::String);
        Ok(match name.word {
            "NULL" => constant(0, IntType::INT),
            "pid" => constant(process.pid.into(), IntType::INT),
            "ppid" => constant(process.ppid.into(), IntType::INT),
            "uid" => constant(process.uid.into(), IntType::UINT),
            "gid" => constant(process.gid.into(), IntType::UINT),
            "execname" => self.literal(process.execname.as_bytes()),
            "node" => self.literal(process.node.as_bytes()),
            "timestamp" => varying(Builtin::Timestamp, IntType::ULONG),
            "walltimestamp" => varying(Builtin::WallTimestamp, IntType::LONG),
            "tid" => varying(Builtin::Thread, IntType::INT),
            "cpu" => varying(Builtin::Cpu, IntType::INT),
            "id" => varying(Builtin::ProbeId, IntType::UINT),
            "epid" => varying(Builtin::ClauseId, IntType::UINT),
            "weight" => varying(Builtin::Weight, IntType::LONG),
            "elapsed" => varying(Builtin::Elapsed, IntType::LONG),
            "selftime" => varying(Builtin::SelfTime, IntType::LONG),
            "request" => varying(Builtin::Request, IntType::LONG),
            "recursive" => varying(Builtin::Recursive, IntType::INT),
            "probeprov" => field(0),
            "probemod" => field(1),
            "probefunc" => field(2),
            "probename" => field(3),
            "task" => Typed::data(Data::Task, Type::Value),
            "caller" | "ucaller" => Typed::data(Data::Caller, Type::Value),
            "args" => {
                return name.span.refuse("`args` is no value of its own", "write `args[0]` or `args.NAME`");
            }
            _ => return self.unknown(name),
        })
    }

    pub(super) fn task_text(&mut self, which: Naming, task: Data) -> Typed {
        self.program.namings.push(which);
        Typed::data(Data::TaskText(which, task.into()), Type::Value)
    }

    fn unknown<T>(&self, name: Name) -> Result<T> {
        if name.scope == Scope::Global && OF_THE_KERNEL.contains(&name.word) {
            let hint = if name.word == "vtimestamp" {
                "use `timestamp`"
            } else {
                "the D manual lists the built-in variables"
            };
            return name.span.refuse(format!("`{name}` needs the kernel, and is not supported"), hint);
        }
        let written = name.span.text(&self.program.sources);
        if written.starts_with('$') {
            let hint = format!("write `${written}` to take the argument as a string");
            return name.span.refuse(format!("`{written}` is `{name}`, which is no variable"), hint);
        }
        let own = self.symbols.keys().filter(|(scope, _)| *scope == name.scope).map(|(_, word)| *word);
        let built_in = RESERVED.iter().chain(ADDED).copied().filter(|_| name.scope == Scope::Global);
        let scope = name.scope.prefix().replace("->", " ");
        let otherwise =
            format!("assign it in an earlier clause, or declare it first: `{scope}int {};`", name.word);
        let hint = suggest(name.word, own.chain(built_in).filter(|word| *word != name.word), &otherwise);
        name.span.refuse(format!("`{name}` has not been declared or assigned yet"), hint)
    }

    /// `base[keys]`.
    pub(super) fn index(
        &mut self,
        base: &'t ast::Expr<'t>,
        keys: &'t [ast::Expr<'t>],
        span: Span,
    ) -> Result<Typed> {
        match (&base.kind, keys) {
            (_, [key]) if is_args(base) => {
                let number = self.constant(key, "an index of `args`")?;
                if !(0..64).contains(&number) {
                    return key.span.refuse("a probe has at most 64 arguments", "they are numbered from 0");
                }
                self.clause.reads.arguments |= 1 << number;
                Ok(Typed::data(Data::Argument(Argument::Indexed(number as usize)), Type::Value))
            }
            (ExprKind::Name(name), _) if self.takes_keys(*name) => self.read(*name, keys),
            _ => {
                let base = self.expr(base)?;
                match keys {
                    [key] => {
                        self.check_unquoted(key, base.ty)?;
                        let key = self.expr(key)?;
                        self.element(base, key, span)
                    }
                    _ => base.span.refuse("only an associative array has several keys", "write `[a][b]`"),
                }
            }
        }
    }

    /// `base.member`.
    pub(super) fn member(&mut self, base: &'t ast::Expr<'t>, member: &'t str, span: Span) -> Result<Typed> {
        if is_args(base) {
            let names = &mut self.program.argument_names;
            let place = *self.argument_names.entry(member).or_insert_with(|| {
                names.push(member.to_owned());
                names.len() - 1
            });
            self.clause.named_arguments.push(place);
            return Ok(Typed::data(Data::Argument(Argument::Named(place)), Type::Value));
        }
        let base = self.expr(base)?;
        if !base.ty.is_live() {
            let hint =
                "structs are not supported; `.name` reads a key of a live map, such as `args.message.id`";
            return base.span.refuse(format!("the type of this is {}, which has no members", base.ty), hint);
        }
        self.element(base, Typed::data(Data::Literal(member.as_bytes().into()), Type::String), span)
    }

    fn element(&mut self, base: Typed, key: Typed, span: Span) -> Result<Typed> {
        if base.ty == Type::String {
            let arguments = vec![base.code, Expr::Int(key.integer()?.0)];
            return Ok(Typed::int(Int::Call(Subroutine::ByteAt, arguments), IntType::CHAR));
        }
        if !base.ty.is_live() {
            let hint = "associative arrays, strings and live values have elements";
            return base
                .span
                .refuse(format!("the type of this is {}, which cannot be indexed", base.ty), hint);
        }
        let key = if key.ty == Type::Stack { return key.mismatch(Type::Value) } else { key.code };
        let member = matches!(key, Expr::Data(Data::Literal(_))).then(|| {
            self.program.members.push(span);
            self.program.members.len() - 1
        });
        Ok(Typed::data(Data::Element(base.value()?.into(), key.into(), member), Type::Value))
    }
}
