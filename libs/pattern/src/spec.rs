//! From a pattern's arguments and guards to the clauses of a match spec.
//!
//! A head only numbers the arguments. Their shapes become tests on the way to each part, since a head
//! cannot say `Whole = {_, _}`, a binary's prefix, or the atoms `'_'` and `'$1'`.

use crate::code::Code;
use crate::mistake::{Mistake, Result, refuse};
use crate::names::atom;
use crate::tree::{Kind, Name, Node, Pattern, RecordName};
use std::collections::BTreeMap;
use tracetap_core::model::text::suggestion;
use tracetap_erlang_notation::{Record, Syntax};

/// Each element is a step further into the list, and the VM compiles the steps by recursion.
const MAX_ELEMENTS: usize = 64;
const MAX_TEST: usize = 64 << 10;

struct Compiler<'a, 'c> {
    pattern: &'a Pattern,
    code: &'a mut Code<'c>,
    tests: Vec<String>,
    /// The way to each variable's value.
    variables: BTreeMap<&'a str, String>,
}

/// Each clause's head and guards: `['$1'], [{is_atom,'$1'}]`.
pub fn clauses(pattern: &Pattern, code: &mut Code) -> Result<Vec<String>> {
    let mut compiler = Compiler { pattern, code, tests: Vec::new(), variables: BTreeMap::new() };
    let places: Vec<_> = (1..=pattern.arity.unwrap_or(0)).map(|number| format!("'${number}'")).collect();
    pattern.arguments.iter().zip(&places).try_for_each(|(node, place)| compiler.shape(node, place))?;
    let head = if pattern.arity.is_some() { format!("[{}]", places.join(",")) } else { "'_'".into() };
    let clause = |guard: &Vec<Node>| {
        let tests = [compiler.values(guard)?, compiler.tests.clone()];
        Ok(format!("{head},[{}]", tests.into_iter().rev().collect::<Vec<_>>().concat().join(",")))
    };
    pattern.guards.iter().map(clause).collect()
}

fn bytes(bytes: &[u8]) -> String {
    format!("<<{}>>", bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(","))
}

/// The term, if the node matches only one. A map matches many.
fn literal(node: &Node) -> Option<String> {
    let all = |nodes: &[Node]| nodes.iter().map(literal).collect::<Option<Vec<_>>>().map(|all| all.join(","));
    match &node.kind {
        Kind::Atom(name) => Some(atom(name)),
        Kind::Integer(number) => Some(number.to_string()),
        Kind::Float(number) => Some(format!("{number:.17e}")),
        Kind::Binary(all, None) => Some(bytes(all)),
        Kind::Tuple(elements) => Some(format!("{{{}}}", all(elements)?)),
        Kind::List(elements, None) => Some(format!("[{}]", all(elements)?)),
        _ => None,
    }
}

/// A record of either kind.
enum Definition {
    Tuple(Record),
    /// Its module and name, unless any will do; and its fields, if they are known.
    Native(Option<[String; 2]>, Option<Vec<String>>),
}

impl Definition {
    /// The test that the term at the end of `way` is one.
    fn test(&self, way: &str) -> String {
        match self {
            Self::Tuple(Record { name, fields }) => {
                format!("{{is_record,{way},{{const,{}}},{}}}", atom(name), fields.len() + 1)
            }
            Self::Native(Some([module, name]), _) => {
                format!("{{is_record,{way},{{const,{}}},{{const,{}}}}}", atom(module), atom(name))
            }
            Self::Native(None, _) => format!("{{is_record,{way}}}"),
        }
    }

    /// The way to one of that term's fields.
    fn field(&self, way: &str, field: &Name) -> Result<String> {
        let place = |name: &str, fields: &[String]| {
            fields.iter().position(|its| *its == field.text).ok_or_else(|| {
                let hint = suggestion(&field.text, fields.iter().map(String::as_str));
                Mistake::new(field.at, format!("field {} undefined in record {name}{hint}", field.text))
            })
        };
        match self {
            Self::Tuple(record) => {
                return Ok(format!("{{element,{},{way}}}", place(&record.name, &record.fields)? + 2));
            }
            Self::Native(Some([_, name]), Some(fields)) => _ = place(name, fields)?,
            Self::Native(..) => {}
        }
        Ok(format!("{{record_get,{{const,{}}},{way}}}", atom(&field.text)))
    }
}

impl<'a> Compiler<'a, '_> {
    fn record(&mut self, at: usize, name: &RecordName) -> Result<Definition> {
        let native = |module, name: &String, fields| Definition::Native(Some([module, name.clone()]), fields);
        match name {
            RecordName::Any => Ok(Definition::Native(None, None)),
            RecordName::Qualified(module, name) => {
                let own = self.code.native_record(module, name).filter(|(owner, _)| owner == module);
                Ok(native(module.clone(), name, own.and_then(|(_, fields)| fields)))
            }
            RecordName::Local(name) => {
                let module = &self.pattern.module.text;
                self.code.record(module, name).map(Definition::Tuple).or_else(|why| {
                    let (owner, fields) =
                        self.code.native_record(module, name).ok_or(Mistake::new(at, why))?;
                    Ok(native(owner, name, fields))
                })
            }
        }
    }

    /// Adds the tests that the term at the end of `way` matches the node.
    fn shape(&mut self, node: &'a Node, way: &str) -> Result {
        if let Some(term) = literal(node) {
            self.tests.push(format!("{{'=:=',{way},{{const,{term}}}}}"));
            return Ok(());
        }
        match &node.kind {
            Kind::Anything => {}
            Kind::Variable(name) => match self.variables.get(name.as_str()) {
                Some(first) => self.tests.push(format!("{{'=:=',{way},{first}}}")),
                None => _ = self.variables.insert(name, way.into()),
            },
            Kind::Both(left, right) => self.shape(left, way).and_then(|()| self.shape(right, way))?,
            Kind::Tuple(elements) => {
                self.tests.push(format!("{{is_tuple,{way}}},{{'=:=',{{size,{way}}},{}}}", elements.len()));
                for (place, element) in (1..).zip(elements) {
                    self.shape(element, &format!("{{element,{place},{way}}}"))?;
                }
            }
            Kind::List(elements, tail) => self.list(elements, tail.as_deref(), way)?,
            Kind::Binary(start, Some(rest)) => {
                let (length, start) = (start.len(), bytes(start));
                self.tests.push(format!("{{'=:=',{{binary_part,{way},0,{length}}},{start}}}"));
                self.shape(
                    rest,
                    &format!("{{binary_part,{way},{length},{{'-',{{byte_size,{way}}},{length}}}}}"),
                )?;
            }
            Kind::Map(pairs) => self.map(pairs, way)?,
            Kind::Struct(name, pairs) => {
                self.check_struct(name, pairs)?;
                let its_name = format!("{{map_get,'__struct__',{way}}}");
                self.tests.push(format!("{{is_atom,{its_name}}}"));
                self.shape(name, &its_name).and_then(|()| self.map(pairs, way))?;
            }
            Kind::Record(name, fields) => {
                let record = self.record(node.at, name)?;
                self.tests.push(record.test(way));
                for (field, value) in fields {
                    let way = record.field(way, field)?;
                    if matches!(record, Definition::Native(..))
                        && matches!(value.kind, Kind::Anything | Kind::Variable(_))
                    {
                        // A native record may lack a field that its name has elsewhere.
                        self.tests.push(format!("{{is_tuple,{{{{{way}}}}}}}"));
                    }
                    self.shape(value, &way)?;
                }
            }
            _ => refuse!(node.at, "this cannot be matched; bind a variable, and test it after 'when'"),
        }
        Ok(())
    }

    fn list(&mut self, elements: &'a [Node], tail: Option<&'a Node>, way: &str) -> Result {
        let mut rest = way.to_string();
        for element in elements {
            if rest.matches("{tl,").count() == MAX_ELEMENTS {
                refuse!(
                    element.at,
                    "a pattern can look {MAX_ELEMENTS} elements into a list that is not literal"
                );
            }
            self.tests.push(format!("{{is_list,{rest}}},{{'=/=',{rest},[]}}"));
            self.shape(element, &format!("{{hd,{rest}}}"))?;
            rest = format!("{{tl,{rest}}}");
        }
        match tail {
            Some(tail) => self.shape(tail, &rest)?,
            None => self.tests.push(format!("{{'=:=',{rest},[]}}")),
        }
        Ok(())
    }

    fn map(&mut self, pairs: &'a [(Node, Node)], way: &str) -> Result {
        self.tests.push(format!("{{is_map,{way}}}"));
        for (key, value) in pairs {
            let Some(key) = literal(key) else {
                refuse!(key.at, "a map's key in a pattern must be a literal")
            };
            self.tests.push(format!("{{is_map_key,{{const,{key}}},{way}}}"));
            self.shape(value, &format!("{{map_get,{{const,{key}}},{way}}}"))?;
        }
        Ok(())
    }

    /// A misspelt struct or key would match nothing, and say nothing.
    fn check_struct(&mut self, name: &Node, pairs: &[(Node, Node)]) -> Result {
        let Kind::Atom(module) = &name.kind else { return Ok(()) };
        let fields = self.code.struct_fields(module).map_err(|why| Mistake::new(name.at, why))?;
        for (key, _) in pairs {
            if let (Kind::Atom(given), Some(fields)) = (&key.kind, &fields)
                && !fields.contains(given)
            {
                let hint = suggestion(given, fields.iter().map(String::as_str));
                let module = crate::names::module(Syntax::Elixir, module);
                refuse!(key.at, "unknown key :{given} for struct {module}{hint}");
            }
        }
        Ok(())
    }

    fn values(&mut self, nodes: &[Node]) -> Result<Vec<String>> {
        nodes.iter().map(|node| self.value(node)).collect()
    }

    /// An expression of a guard.
    fn value(&mut self, node: &Node) -> Result<String> {
        let text = match (&node.kind, literal(node)) {
            (Kind::Integer(_) | Kind::Float(_), Some(number)) => number,
            (_, Some(term)) => format!("{{const,{term}}}"),
            (Kind::Variable(name), _) => self.variable(node.at, name)?,
            (Kind::Tuple(elements), _) => format!("{{{{{}}}}}", self.values(elements)?.join(",")),
            (Kind::List(elements, tail), _) if !elements.is_empty() => {
                let tail = tail.as_ref().map_or(Ok("[]".into()), |tail| self.value(tail))?;
                format!("[{}|{tail}]", self.values(elements)?.join(","))
            }
            (Kind::Map(pairs), _) => {
                let pair = |(key, value): &(Node, Node)| {
                    Ok(format!("{} => {}", self.value(key)?, self.value(value)?))
                };
                format!("#{{{}}}", pairs.iter().map(pair).collect::<Result<Vec<_>>>()?.join(","))
            }
            (Kind::Field(tuple, name, field), _) => {
                let (record, tuple) = (self.record(node.at, name)?, self.value(tuple)?);
                format!("{{map_get,{},#{{true => {}}}}}", record.test(&tuple), record.field(&tuple, field)?)
            }
            (Kind::Call("is_record", given), _) if given.len() == 2 => match &given[1].kind {
                Kind::Atom(name) => {
                    self.record(given[1].at, &RecordName::Local(name.clone()))?.test(&self.value(&given[0])?)
                }
                _ => refuse!(given[1].at, "expected a record's name"),
            },
            (Kind::Call(function, given), _) => {
                format!("{{{}}}", [vec![atom(function)], self.values(given)?].concat().join(","))
            }
            (Kind::Both(..), _) => refuse!(node.at, "a guard cannot match with '='; compare with '=='"),
            _ => refuse!(node.at, "this cannot be used in a guard; match it among the arguments"),
        };
        if text.len() > MAX_TEST {
            refuse!(node.at, "this guard is too large for a match spec");
        }
        Ok(text)
    }

    fn variable(&self, at: usize, name: &str) -> Result<String> {
        let hint = || suggestion(name, self.variables.keys().copied());
        match (self.variables.get(name), self.pattern.syntax) {
            (Some(way), _) => Ok(way.clone()),
            (None, Syntax::Erlang) => refuse!(at, "variable '{name}' is unbound{}", hint()),
            (None, Syntax::Elixir) => refuse!(at, "undefined variable \"{name}\"{}", hint()),
        }
    }
}
