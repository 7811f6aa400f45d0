//! Runs statements: conditions, loops, assignments and macros.

use std::rc::Rc;

use minijinja::machinery::Span;
use minijinja::machinery::ast::{self, Expr, Stmt};

use super::arguments::Arguments;
use super::object::{Eval, Object, Stop, raise};
use super::renderer::{Closure, Renderer};
use super::{collections, format, fuel};
use crate::engine::data::value::Unknown;

/// How a statement ended.
pub(super) enum Flow {
    Next,
    Break,
    Continue,
    /// A `break` or a `continue` may have run.
    Unknown(Unknown),
}

impl<'t> Renderer<'t, '_> {
    pub(super) fn statement(&mut self, statement: &'t Stmt<'t>) -> Eval<Flow> {
        self.line = span(statement).start_line.max(1).into();
        let (outer, operands) = (self.depth, self.aliases.begin());
        let flow = fuel::descend(outer).and_then(|depth| {
            self.depth = depth;
            self.run(statement)
        });
        self.depth = outer;
        self.aliases.end(operands);
        flow.map_err(|stop| self.failure(stop).into())
    }

    fn run(&mut self, statement: &'t Stmt<'t>) -> Eval<Flow> {
        match statement {
            Stmt::Template(template) => return self.block(&template.children),
            Stmt::IfCond(condition) => return self.condition(condition),
            Stmt::ForLoop(each) => return self.for_loop(each),
            Stmt::Break(_) => return Ok(Flow::Break),
            Stmt::Continue(_) => return Ok(Flow::Continue),
            Stmt::WithBlock(with) => {
                let values = with.assignments.iter().map(|(_, value)| self.eval(value));
                let values = values.collect::<Eval<Vec<_>>>()?;
                return self.scoped(Some(self.scope), |it| {
                    for ((target, _), value) in with.assignments.iter().zip(values) {
                        it.assign(target, value)?;
                    }
                    it.block(&with.body)
                });
            }
            Stmt::EmitRaw(text) => self.print(text.raw, true)?,
            Stmt::EmitExpr(emit) => {
                let value = self.value(&emit.expr)?;
                self.emit(&value)?;
            }
            Stmt::Do(call) => drop(self.arguments(&call.call.args)?),
            Stmt::Set(set) => {
                let value = self.eval(&set.expr)?;
                self.assign(&set.target, value)?;
            }
            Stmt::SetBlock(set) => {
                let value = self.filtered_block(&set.body, set.filter.as_ref())?;
                self.assign(&set.target, value)?;
            }
            Stmt::FilterBlock(block) => {
                let value = self.filtered_block(&block.body, Some(&block.filter))?;
                self.emit(&value)?;
            }
            Stmt::Macro(definition) => {
                let closure = self.closure(definition);
                self.set(definition.name, closure);
            }
            Stmt::CallBlock(block) => {
                let caller = self.closure(&block.macro_decl);
                let value = self.call(&block.call, Some(caller));
                let value = self.known(value)?.unwrap_or_else(Into::into);
                self.emit(&value)?;
            }
            Stmt::Include(include) => self.include(include)?,
            Stmt::Import(import) => self.import(import)?,
            Stmt::FromImport(import) => self.import_names(import)?,
            Stmt::Block(_) | Stmt::Extends(_) | Stmt::AutoEscape(_) => {
                return Err(Stop::Unsupported);
            }
        }
        Ok(Flow::Next)
    }

    pub(super) fn block(&mut self, statements: &'t [Stmt<'t>]) -> Eval<Flow> {
        for (at, statement) in statements.iter().enumerate() {
            match self.statement(statement)? {
                Flow::Next => {}
                Flow::Unknown(doubt) => {
                    self.in_doubt(&doubt, |it| it.block(&statements[at + 1..]))?;
                    return Ok(Flow::Unknown(doubt));
                }
                flow => return Ok(flow),
            }
        }
        Ok(Flow::Next)
    }

    fn emit(&mut self, value: &Object) -> Eval<()> {
        match value {
            Object::Str(text) | Object::Markup(text) => self.print(text, false),
            Object::Module(module) => self.emit(&self.modules[*module].text.clone()),
            _ => match self.known(format::to_str(value))? {
                Ok(text) => self.print(&text, false),
                Err(unknown) => self.print_unknown(&unknown),
            },
        }
    }

    fn filtered_block(&mut self, body: &'t [Stmt<'t>], filter: Option<&'t Expr<'t>>) -> Eval {
        let line = self.line;
        let run = |it: &mut Self| match it.block(body)? {
            Flow::Next => Ok(()),
            _ => Err(Stop::Unsupported),
        };
        let text = self.capture(|it| it.scoped(Some(it.scope), run))?;
        self.line = line;
        match filter {
            Some(filter) => self.filter_chain(filter, text),
            None => Ok(text),
        }
    }

    pub(super) fn assign(&mut self, target: &'t Expr<'t>, value: Object) -> Eval<()> {
        match target {
            Expr::Var(variable) => self.set(variable.id, value),
            Expr::List(targets) => {
                let values = match self.known(value.items())? {
                    Ok(values) => values,
                    Err(unknown) => vec![unknown.into(); targets.items.len()],
                };
                if values.len() != targets.items.len() {
                    return raise("the number of values differs from the number of names");
                }
                for (target, value) in targets.items.iter().zip(values) {
                    self.assign(target, value)?;
                }
            }
            Expr::GetAttr(attribute) => match self.eval(&attribute.expr)? {
                ref object @ Object::Unknown(ref unknown) => self.forget(object, unknown)?,
                ref namespace @ Object::Namespace(ref entries) => {
                    let doubt = self.doubt.as_ref().map(|(doubt, _)| doubt.clone().into());
                    let old = entries.get()?.get(&attribute.name.into())?;
                    self.losses +=
                        usize::from(doubt.is_some() && !matches!(old, Some(Object::Unknown(_))));
                    collections::refuse_cycle(namespace, &value, 0)?;
                    if doubt.is_some() {
                        self.aliases.hide(&value);
                        self.aliases.hide(&old.unwrap_or(Object::None));
                    }
                    entries
                        .change()?
                        .insert(attribute.name.into(), doubt.unwrap_or(value))?;
                }
                _ => return raise("only a namespace's attribute can be set"),
            },
            _ => return Err(Stop::Unsupported),
        }
        Ok(())
    }

    fn condition(&mut self, condition: &'t ast::IfCond<'t>) -> Eval<Flow> {
        let doubt = match self.truth(&condition.expr)? {
            Ok(true) => return self.block(&condition.true_body),
            Ok(false) => return self.block(&condition.false_body),
            Err(doubt) => doubt,
        };
        let mut flow = Flow::Next;
        for branch in [&condition.true_body, &condition.false_body] {
            if !matches!(
                self.in_doubt(&doubt, |it| it.block(branch))?,
                None | Some(Flow::Next)
            ) {
                flow = Flow::Unknown(doubt.clone());
            }
        }
        Ok(flow)
    }

    fn for_loop(&mut self, each: &'t ast::ForLoop<'t>) -> Eval<Flow> {
        if each.recursive {
            return Err(Stop::Unsupported);
        }
        let collection = self.value(&each.iter)?;
        let (all, length) = match self.known(collection.items())? {
            Ok(all) => (all, collection.len().ok()),
            Err(doubt) => return self.unknown_loop(each, &collection, &doubt),
        };
        // Jinja2 tests an item only after the turn before it, unless `loop` must look ahead.
        let (items, condition): (Rc<[Object]>, _) =
            if each.filter_expr.is_some() && self.template.looks_around_loop {
                let kept = self.passing(each, all);
                match self.known(kept)? {
                    Ok(kept) => (kept.into(), None),
                    Err(doubt) => return self.unknown_loop(each, &collection, &doubt),
                }
            } else {
                (all.into(), each.filter_expr.as_ref())
            };
        let (mut doubt, mut turns, mut has_ended_a_turn) = (None, 0, false);
        for (at, item) in items.iter().enumerate() {
            match condition.map_or(Ok(Ok(true)), |it| self.passes(each, it, item))? {
                Ok(true) => turns += 1,
                Ok(false) => continue,
                Err(unknown) => doubt = doubt.or(Some(unknown)),
            }
            let position = match (&doubt, condition) {
                (Some(doubt), Some(_)) => Object::from(Unknown::clone(doubt)),
                (None, Some(_)) => Object::Loop(None, turns - 1),
                (_, None) => Object::Loop(Some(items.clone()), at),
            };
            let run = |it: &mut Self| it.iteration(each, item.clone(), position);
            match &doubt {
                Some(doubt) => drop(self.in_doubt(doubt, run)?),
                None => match run(self)? {
                    Flow::Break => break,
                    Flow::Unknown(unknown) => doubt = Some(unknown),
                    Flow::Next => has_ended_a_turn = true,
                    Flow::Continue => {}
                },
            }
        }
        // Python would see the change in the middle of the loop.
        if collection.len().ok() != length {
            return Err(Stop::Unsupported);
        }
        let otherwise = |it: &mut Self| it.scoped(Some(it.scope), |it| it.block(&each.else_body));
        match doubt {
            _ if has_ended_a_turn => Ok(Flow::Next),
            None => otherwise(self),
            Some(doubt) => self.in_doubt(&doubt, otherwise).map(|_| Flow::Next),
        }
    }

    fn passes(
        &mut self,
        each: &'t ast::ForLoop<'t>,
        condition: &'t Expr<'t>,
        item: &Object,
    ) -> Eval<Result<bool, Unknown>> {
        self.scoped(Some(self.scope), |it| {
            it.assign(&each.target, item.clone())?;
            it.truth(condition)
        })
    }

    fn passing(&mut self, each: &'t ast::ForLoop<'t>, items: Vec<Object>) -> Eval<Vec<Object>> {
        let mut kept = Vec::new();
        for item in items {
            let passes = each
                .filter_expr
                .as_ref()
                .map(|it| self.passes(each, it, &item));
            kept.extend(
                passes
                    .unwrap_or(Ok(Ok(true)))?
                    .map_err(Stop::Unknown)?
                    .then_some(item),
            );
        }
        Ok(kept)
    }

    fn iteration(
        &mut self,
        each: &'t ast::ForLoop<'t>,
        item: Object,
        position: Object,
    ) -> Eval<Flow> {
        self.scoped(Some(self.scope), |it| {
            it.assign(&each.target, item)?;
            it.set("loop", position);
            it.block(&each.body)
        })
    }

    /// Runs the body for an unknown item, until a further turn makes nothing more unknown.
    fn unknown_loop(
        &mut self,
        each: &'t ast::ForLoop<'t>,
        collection: &Object,
        doubt: &Unknown,
    ) -> Eval<Flow> {
        self.aliases.hide(collection);
        let unknown = Object::from(doubt.clone());
        loop {
            let losses = self.losses;
            self.in_doubt(doubt, |it| {
                it.iteration(each, unknown.clone(), unknown.clone())
            })?;
            if self.losses == losses {
                break;
            }
        }
        self.in_doubt(doubt, |it| {
            it.scoped(Some(it.scope), |it| it.block(&each.else_body))
        })?;
        Ok(Flow::Next)
    }

    fn closure(&mut self, definition: &'t ast::Macro<'t>) -> Object {
        self.scopes[self.scope].is_captured = true;
        self.macros.push(Closure {
            definition,
            template: self.template,
            scope: self.scope,
        });
        Object::Macro(self.macros.len() - 1)
    }

    pub(super) fn call_macro(&mut self, number: usize, mut arguments: Arguments) -> Eval {
        let Closure {
            definition,
            template,
            scope,
        } = self.macros[number];
        let outer = (std::mem::replace(&mut self.template, template), self.line);
        let run = |it: &mut Self| {
            let first_default = definition.args.len() - definition.defaults.len();
            for (at, parameter) in definition.args.iter().enumerate() {
                let Expr::Var(name) = parameter else {
                    return Err(Stop::Unsupported);
                };
                let given = arguments
                    .take_first()
                    .or_else(|| arguments.take_named(name.id));
                let value = match (given, at.checked_sub(first_default)) {
                    (Some(value), _) => value,
                    (None, Some(at)) => it.eval(&definition.defaults[at])?,
                    (None, None) => Object::undefined(name.id),
                };
                it.set(name.id, value);
            }
            if let Some(caller) = arguments.take_named("caller") {
                it.set("caller", caller);
            }
            let has_extras = arguments.values().next().is_some();
            if template.takes_extra_arguments {
                it.set(
                    "varargs",
                    Object::Tuple(arguments.positional.as_slice().into()),
                );
                let named = arguments
                    .named
                    .iter()
                    .map(|it| (Object::Str(it.0.clone()), it.1.clone()));
                it.set("kwargs", Object::dict(named)?);
            } else if has_extras {
                return raise(format!(
                    "the macro `{}` gets an argument that it does not take",
                    definition.name
                ));
            }
            it.block(&definition.body).map(drop)
        };
        let text = self.capture(|it| it.scoped(Some(scope), run));
        (self.template, self.line) = outer;
        text
    }
}

fn span(statement: &Stmt) -> Span {
    match statement {
        Stmt::Template(it) => it.span(),
        Stmt::EmitExpr(it) => it.span(),
        Stmt::EmitRaw(it) => it.span(),
        Stmt::ForLoop(it) => it.span(),
        Stmt::IfCond(it) => it.span(),
        Stmt::WithBlock(it) => it.span(),
        Stmt::Set(it) => it.span(),
        Stmt::SetBlock(it) => it.span(),
        Stmt::AutoEscape(it) => it.span(),
        Stmt::FilterBlock(it) => it.span(),
        Stmt::Block(it) => it.span(),
        Stmt::Import(it) => it.span(),
        Stmt::FromImport(it) => it.span(),
        Stmt::Extends(it) => it.span(),
        Stmt::Include(it) => it.span(),
        Stmt::Macro(it) => it.span(),
        Stmt::CallBlock(it) => it.span(),
        Stmt::Continue(it) => it.span(),
        Stmt::Break(it) => it.span(),
        Stmt::Do(it) => it.span(),
    }
}
