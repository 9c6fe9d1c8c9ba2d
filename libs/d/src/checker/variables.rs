//! Variables, arrays, inlines and enumerators: declaring, reading and assigning them.

use super::builtins::is_reserved;
use super::operators::division_by_zero;
use super::operators::dynamic_result;
use super::typed::Typed;
use super::{Checker, aggregations};
use crate::diagnostic::{Result, Span};
use crate::limits;
use crate::parser::ast::{self, ExprKind, Inline, Name, Scope};
use crate::program::NumberUpdate;
use crate::program::{Data, Dynamic, Expr, Int, Storage, Unset, Update};
use crate::runtime::held_words;
use crate::types::{Arithmetic, IntType, Type};

#[derive(Clone)]
pub(super) enum Symbol<'t> {
    Variable(Variable),
    Inline(&'t Inline<'t>),
    Constant(i64),
}

#[derive(Clone)]
pub(super) struct Variable {
    ty: Type,
    keys: Vec<Type>,
    /// Without the keys of a use.
    place: Storage,
    span: Span,
    is_declared: bool,
}

/// An inline's parameter, its argument, and the size of that.
pub(super) struct Binding<'t>(&'t str, Typed, usize);

fn plural(count: usize, what: &str) -> String {
    format!("{count} {what}{}", if count == 1 { "" } else { "s" })
}

/// Converts the keys of a use to those that an array or an aggregation was first given.
pub(super) fn fit_keys(keys: Vec<Typed>, types: &[Type], name: &str, used: Span) -> Result<Vec<Typed>> {
    if keys.len() != types.len() {
        let message = format!("`{name}` has {}, but here it has {}", plural(types.len(), "key"), keys.len());
        return used.refuse(message, "give it the same keys everywhere, or use another name");
    }
    keys.into_iter().zip(types).map(|(key, ty)| key.key(*ty)).collect()
}

pub(super) fn check_key_count(count: usize, span: Span) -> Result<()> {
    if count > limits::KEYS {
        return span.refuse(format!("there are more than {} keys", limits::KEYS), "join some with `strjoin`");
    }
    Ok(())
}

impl<'t> Checker<'t> {
    fn symbol(&self, name: Name<'t>) -> Option<&Symbol<'t>> {
        self.symbols.get(&(name.scope, name.word))
    }

    fn define(&mut self, name: Name<'t>, symbol: Symbol<'t>) -> Result<()> {
        if is_reserved(name) {
            return name.span.refuse(format!("`{name}` is a built-in variable"), "choose another name");
        }
        match self.symbols.insert((name.scope, name.word), symbol) {
            None => Ok(()),
            Some(_) => name.span.refuse(format!("`{name}` is redeclared"), "choose another name"),
        }
    }

    fn allocate(&mut self, name: Name, ty: Type, keys: usize) -> Result<Storage> {
        let take = |next: &mut usize, count| std::mem::replace(next, *next + count);
        let layout = &mut self.program.layout;
        let place = match (name.scope, ty, keys) {
            (Scope::Global, Type::Int(_), 0) => Storage::GlobalInt(take(&mut layout.globals, 1)),
            (Scope::Task, Type::Int(_), 0) => Storage::TaskInt(take(&mut layout.task_words, 1)),
            (Scope::Clause, Type::Int(_), 0) => Storage::LocalInt(take(&mut layout.local_ints, 1)),
            (Scope::Task, _, 0) => {
                let is_number = matches!(ty, Type::Float | Type::Number);
                let words =
                    held_words(if is_number { 8 } else { self.program.options.string_bytes().max(8) });
                Storage::TaskData(take(&mut layout.task_words, words)..layout.task_words)
            }
            (Scope::Clause, _, 0) => Storage::LocalData(take(&mut layout.local_data, 1)),
            (Scope::Clause, ..) => {
                return name
                    .span
                    .refuse("a `this->` variable cannot be an array", "use `self->`, or a global");
            }
            (scope, ..) => {
                let of_task = scope == Scope::Task;
                if of_task && layout.task_arrays.is_none() {
                    layout.task_arrays = Some(take(&mut layout.task_words, 2));
                }
                Storage::Dynamic(
                    Dynamic { variable: take(&mut layout.dynamics, 1), of_task, keys: Vec::new() }.into(),
                )
            }
        };
        if layout.task_words * 8 > limits::TASK_BYTES {
            let message =
                format!("the `self->` variables take more than {} bytes a task", limits::TASK_BYTES);
            return name.span.refuse(message, "use fewer strings, or lower `strsize`");
        }
        if layout.local_data > limits::LOCAL_DATA {
            let message = format!("more than {} `this->` variables are not integers", limits::LOCAL_DATA);
            return name.span.refuse(message, "use one of them again");
        }
        Ok(place)
    }

    fn declare(&mut self, name: Name<'t>, ty: Type, keys: Vec<Type>, is_declared: bool) -> Result<Variable> {
        check_key_count(keys.len(), name.span)?;
        if ty == Type::Stack || keys.contains(&Type::Stack) {
            return name.span.refuse("a variable cannot hold a stack", "print it, or aggregate by it");
        }
        let variable =
            Variable { ty, place: self.allocate(name, ty, keys.len())?, keys, span: name.span, is_declared };
        self.define(name, Symbol::Variable(variable.clone()))?;
        Ok(variable)
    }

    pub(super) fn declaration(&mut self, name: Name<'t>, ty: Type, keys: &[Type]) -> Result<()> {
        match self.symbol(name) {
            Some(Symbol::Variable(same)) if same.ty == ty && same.keys == keys => Ok(()),
            _ => self.declare(name, ty, keys.to_vec(), true).map(drop),
        }
    }

    pub(super) fn enumerator(
        &mut self,
        name: Name<'t>,
        value: Option<&'t ast::Expr<'t>>,
        first: bool,
    ) -> Result<()> {
        let number = match value {
            Some(value) => self.constant(value, "an enumerator's value")?,
            None if first => 0,
            None => self.next_enumerator,
        };
        if i32::try_from(number).is_err() {
            return name.span.refuse("an enumerator must fit in an int", "use `inline int64_t NAME = ...;`");
        }
        self.next_enumerator = number + 1;
        self.define(name, Symbol::Constant(number))
    }

    pub(super) fn inline(&mut self, inline: &'t Inline<'t>) -> Result<()> {
        // Expanding it once shows its mistakes, even if it is never used.
        let example = |&(name, ty): &(&'t str, Type)| {
            Ok(Binding(name, Typed::data(Data::Task, Type::Value).convert(ty)?, 1))
        };
        check_key_count(inline.parameters.len(), inline.name.span)?;
        self.expand(inline, inline.parameters.iter().map(example).collect::<Result<_>>()?)?;
        self.define(inline.name, Symbol::Inline(inline))
    }

    fn expand(&mut self, inline: &'t Inline<'t>, bindings: Vec<Binding<'t>>) -> Result<Typed> {
        let outer = std::mem::replace(&mut self.bindings, bindings);
        let value = self.expr(&inline.value);
        self.bindings = outer;
        value?.convert(inline.ty)
    }

    fn use_inline(&mut self, name: Name, inline: &'t Inline<'t>, keys: &'t [ast::Expr<'t>]) -> Result<Typed> {
        if keys.len() != inline.parameters.len() {
            let message = format!("`{name}` has {}", plural(inline.parameters.len(), "key"));
            return name.span.refuse(message, "give as many as its declaration has");
        }
        let mut bindings = Vec::new();
        for (key, (parameter, ty)) in keys.iter().zip(&inline.parameters) {
            let before = self.nodes;
            bindings.push(Binding(parameter, self.expr(key)?.convert(*ty)?, self.nodes - before));
        }
        // An argument's code ends up below the inline's, so their depths add up.
        let below =
            bindings.iter().map(|binding| binding.2).max().unwrap_or(0).min(limits::NESTING - self.depth);
        self.depth += below;
        let expanded = self.expand(inline, bindings);
        self.depth -= below;
        expanded
    }

    fn binding(&self, name: Name) -> Option<&Binding<'t>> {
        self.bindings.iter().find(|binding| name.scope == Scope::Global && binding.0 == name.word)
    }

    /// Whether `name[...]` gives the name its keys, and does not read into its value.
    pub(super) fn takes_keys(&self, name: Name<'t>) -> bool {
        self.binding(name).is_none()
            && match self.symbol(name) {
                Some(Symbol::Variable(variable)) => !variable.keys.is_empty(),
                Some(Symbol::Inline(inline)) => !inline.parameters.is_empty(),
                Some(Symbol::Constant(_)) => false,
                None => self.being_assigned.contains(&(name.scope, name.word)),
            }
    }

    pub(super) fn keys(&mut self, keys: &'t [ast::Expr<'t>]) -> Result<Vec<Typed>> {
        keys.iter().map(|key| self.expr(key)).collect()
    }

    /// The variable of this name, which is made now, with this type, if it is new.
    fn variable(&mut self, name: Name<'t>, keys: Vec<Typed>, ty: Type) -> Result<Variable> {
        let mut variable = match self.symbol(name) {
            Some(Symbol::Variable(variable)) => variable.clone(),
            Some(_) => return name.span.refuse(format!("`{name}` is a constant"), "assign to a variable"),
            None => {
                self.declare(name, self.widths.of(name, ty), keys.iter().map(|key| key.ty).collect(), false)?
            }
        };
        let keys = fit_keys(keys, &variable.keys, &name.to_string(), name.span)?;
        if let Storage::Dynamic(dynamic) = &mut variable.place {
            dynamic.keys = keys.into_iter().map(Typed::into_key).collect();
        }
        Ok(variable)
    }

    pub(super) fn read(&mut self, name: Name<'t>, keys: &'t [ast::Expr<'t>]) -> Result<Typed> {
        if let Some(&Binding(_, ref argument, nodes)) = self.binding(name) {
            let argument = argument.clone();
            return self.spend(nodes, name.span).map(|()| argument);
        }
        match self.symbol(name) {
            Some(&Symbol::Inline(inline)) => self.use_inline(name, inline, keys),
            Some(&Symbol::Constant(number)) => Ok(Typed::int(Int::Constant(number), IntType::INT)),
            // Only `x = x + 1` and its like may read a variable that is new.
            None if !self.being_assigned.contains(&(name.scope, name.word)) => self.builtin(name),
            _ => {
                let keys = self.keys(keys)?;
                let Variable { ty, place, .. } = self.variable(name, keys, Type::LONG)?;
                Ok(match ty {
                    Type::Int(ty) => Typed::int(Int::Load(place), ty),
                    Type::String => Typed::data(Data::Load(place, Unset::Empty), ty),
                    Type::Float => Typed::data(Data::ToFloat(Data::Load(place, Unset::Zero).into()), ty),
                    _ => Typed::data(Data::Load(place, Unset::Zero), ty),
                })
            }
        }
    }

    /// What an assignment changes: a name, and its keys.
    fn target(&mut self, target: &'t ast::Expr<'t>, sign: Span) -> Result<(Name<'t>, Vec<Typed>)> {
        let (base, keys) = match &target.kind {
            ExprKind::Index(base, keys) => (&**base, &keys[..]),
            _ => (target, &[][..]),
        };
        match base.kind {
            ExprKind::Aggregation(name) => aggregations::misplaced(name, target.span),
            ExprKind::Name(name) if is_reserved(name) => {
                sign.refuse(format!("`{name}` is built in, and cannot be assigned"), "did you mean `==`?")
            }
            ExprKind::Name(name) if self.binding(name).is_none() => Ok((name, self.keys(keys)?)),
            _ => sign.refuse("only a variable can be assigned", "did you mean `==`?"),
        }
    }

    pub(super) fn assign(
        &mut self,
        target: &'t ast::Expr<'t>,
        sign: Span,
        value: &'t ast::Expr<'t>,
    ) -> Result<Typed> {
        let (name, keys) = self.target(target, sign)?;
        self.being_assigned.push((name.scope, name.word));
        let value = self.expr(value);
        self.being_assigned.pop();
        self.store(name, keys, value?)
    }

    #[inline(never)]
    fn store(&mut self, name: Name<'t>, keys: Vec<Typed>, value: Typed) -> Result<Typed> {
        let Variable { ty, place, span, is_declared, .. } = self.variable(name, keys, value.ty)?;
        // Assigning 0 frees a variable of any type.
        if !is_declared && value.as_constant() != Some(0) {
            self.widths.assign(name, ty, value.ty);
        }
        let (given, at) = (value.ty, value.span);
        let code = match value.convert(ty).map(|value| value.code) {
            Ok(Expr::Int(value)) => Expr::Int(Int::Store(place, value.into())),
            Ok(Expr::Data(value)) => Expr::Data(Data::Store(place, value.into())),
            Err(error) if given == Type::Argument => return Err(error),
            Err(_) => {
                let hint =
                    format!("it got its type at {}; use another variable", span.place(&self.program.sources));
                return at
                    .refuse(format!("the type of `{name}` is {ty}, but the type of this is {given}"), hint);
            }
        };
        Ok(Typed { code, ty, span: at })
    }

    pub(super) fn update(
        &mut self,
        target: &'t ast::Expr<'t>,
        operator: Arithmetic,
        operand: &'t ast::Expr<'t>,
        gives_old: bool,
    ) -> Result<Typed> {
        let (name, keys) = self.target(target, target.span)?;
        let Variable { ty, place, is_declared, .. } = self.variable(name, keys, Type::LONG)?;
        let Some(variable_type) = ty.as_int() else {
            return target
                .span
                .refuse(format!("`{name}` is a string, not an integer"), "join strings with `strjoin`");
        };
        let operand = self.expr(operand)?;
        if !is_declared {
            self.widths.assign(name, ty, Type::LONG.widened(operand.ty));
        }
        if ty.is_dynamic() || operand.ty.is_dynamic() {
            dynamic_result(operator, ty, &operand)?;
            let update =
                NumberUpdate { place, variable_type: ty, operator, operand: operand.number()?, gives_old };
            let updated = Typed::data(Data::Update(update.into()), Type::Number);
            return if ty.is_live() { Ok(updated) } else { updated.convert(ty) };
        }
        let (divisor, (operand, operand_type)) = (operand.span, operand.integer()?);
        let operation_type = operator.result(variable_type, operand_type);
        if matches!(operand, Int::Constant(number) if operator.apply(operation_type, 0, number).is_none()) {
            return division_by_zero(divisor);
        }
        let update = Update { place, variable_type, operator, operation_type, operand, gives_old };
        Ok(Typed::int(Int::Update(update.into()), variable_type))
    }
}
