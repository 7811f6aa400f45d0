//! Evaluates expressions: lookups, operators and calls.

use std::rc::Rc;

use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, UnaryOpKind};
use minijinja::value::ValueKind;

use super::arguments::Arguments;
use super::collections::{self, DICT_ATTRIBUTES, LIST_ATTRIBUTES};
use super::object::{Eval, Mutable, Object, Stop, raise};
use super::operators::{self, compare, equal};
use super::renderer::Renderer;
use super::{Read, format, fuel, output, strings};
use crate::engine::data::value::Unknown;

/// Jinja2's sandbox refuses a longer range.
const MAX_RANGE: usize = 100_000;
const NUMBER_ATTRIBUTES: &str = "as_integer_ratio bit_count bit_length conjugate denominator \
    from_bytes fromhex hex imag is_integer numerator real to_bytes";

impl<'t> Renderer<'t, '_> {
    /// What cannot be evaluated is [`Object::Unknown`], and not an error.
    pub(super) fn eval(&mut self, expression: &'t Expr<'t>) -> Eval {
        let outer = self.depth;
        self.depth = fuel::descend(outer)?;
        let operands = self.aliases.begin();
        let result = self.evaluate(expression);
        self.depth = outer;
        // A lookup that finds an unknown value makes no new one.
        let is_new = result.is_err() || matches!(expression, Expr::Filter(_));
        let object = self.explained(result, expression)?;
        if is_new && matches!(object, Object::Unknown(_)) {
            self.aliases.hide_operands(operands);
        }
        self.aliases.end(operands);
        self.aliases.add_operand(&object);
        if let (true, Object::Str(text)) = (self.template.names_a_secret, &object)
            && let Some(name) = last_name(expression)
        {
            self.inputs.add_named(name, text);
        }
        Ok(object)
    }

    /// As [`Self::eval`], for an operation that takes `grains` or `pillar` as a whole.
    pub(super) fn value(&mut self, expression: &'t Expr<'t>) -> Eval {
        let object = self.eval(expression)?;
        let whole = self.whole(object);
        self.explained(whole, expression)
    }

    pub(super) fn truth(&mut self, expression: &'t Expr<'t>) -> Eval<Result<bool, Unknown>> {
        let truth = self.value(expression)?.truth();
        self.known(truth)
    }

    fn explained(&self, result: Eval, expression: &Expr) -> Eval {
        match result {
            Err(Stop::Unknown(unknown)) => Ok(Unknown {
                may_be_absent: false,
                ..unknown
            }
            .into()),
            Err(Stop::Unsupported) => Ok(self.cannot_evaluate(expression).into()),
            other => other,
        }
    }

    fn cannot_evaluate(&self, expression: &Expr) -> Unknown {
        self.unknown_here(&match expression {
            Expr::Filter(filter) => format!(
                "saltscope cannot evaluate the filter `{}` here",
                filter.name
            ),
            Expr::Test(test) => format!("saltscope cannot evaluate the test `{}` here", test.name),
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) => {
                format!("saltscope cannot know `{}`", name_of(expression))
            }
            _ => "saltscope cannot evaluate this expression".into(),
        })
    }

    fn evaluate(&mut self, expression: &'t Expr<'t>) -> Eval {
        let or_undefined = |found: Option<Object>| {
            found.unwrap_or_else(|| Object::undefined(&name_of(expression)))
        };
        Ok(match expression {
            Expr::Var(variable) => self.variable(variable.id)?,
            Expr::Const(constant) => constant_of(&constant.value)?,
            Expr::List(list) => Object::list(self.values(&list.items)?),
            Expr::Tuple(tuple) => Object::Tuple(self.values(&tuple.items)?.into()),
            Expr::Map(map) => Object::dict(
                self.values(&map.keys)?
                    .into_iter()
                    .zip(self.values(&map.values)?),
            )?,
            Expr::GetAttr(it) => {
                let object = self.eval(&it.expr)?;
                or_undefined(self.attribute(&object, it.name)?)
            }
            Expr::GetItem(it) => {
                let (object, key) = (self.eval(&it.expr)?, self.value(&it.subscript_expr)?);
                or_undefined(self.item(&object, &key)?)
            }
            Expr::Slice(it) => {
                let sequence = self.value(&it.expr)?;
                let mut bound =
                    |it: &'t Option<Expr>| it.as_ref().map(|it| self.value(it)).transpose();
                operators::slice(
                    &sequence,
                    [bound(&it.start)?, bound(&it.stop)?, bound(&it.step)?],
                )?
            }
            Expr::UnaryOp(it) => match it.op {
                UnaryOpKind::Not => (!self.value(&it.expr)?.truth()?).into(),
                UnaryOpKind::Neg => operators::negative(&self.value(&it.expr)?)?,
            },
            Expr::BinOp(it) => self.binary(it)?,
            Expr::Compare(chain) => {
                let mut left = self.value(&chain.expr)?;
                for link in &chain.ops {
                    let right = self.eval(&link.expr)?;
                    if !self.holds(link.op, &left, &right)? {
                        return Ok(false.into());
                    }
                    left = right;
                }
                true.into()
            }
            Expr::IfExpr(it) => match (self.truth(&it.test_expr)?, &it.false_expr) {
                (Ok(true), _) => self.eval(&it.true_expr)?,
                (Ok(false), Some(otherwise)) => self.eval(otherwise)?,
                (Ok(false), None) => Object::Blank,
                (Err(doubt), otherwise) => {
                    self.perhaps(&doubt, [&it.true_expr].into_iter().chain(otherwise))?
                }
            },
            Expr::Filter(_) => self.filter_chain(expression, Object::None)?,
            Expr::Test(test) => {
                let value = match test.name {
                    "defined" | "undefined" => self.eval(&test.expr)?,
                    _ => self.value(&test.expr)?,
                };
                let arguments = self.arguments(&test.args)?;
                self.test(test.name, &value, &arguments)?.into()
            }
            Expr::Call(call) => self.call(call, None)?,
        })
    }

    fn values(&mut self, expressions: &'t [Expr<'t>]) -> Eval<Vec<Object>> {
        expressions.iter().map(|it| self.value(it)).collect()
    }

    /// Runs expressions that Salt may or may not run, for what they change.
    fn perhaps(
        &mut self,
        doubt: &Unknown,
        expressions: impl IntoIterator<Item = &'t Expr<'t>>,
    ) -> Eval {
        for expression in expressions {
            self.capture(|it| it.in_doubt(doubt, |it| it.eval(expression)).map(drop))?;
        }
        Err(Stop::Unknown(doubt.clone()))
    }

    /// `block` is the input of a chain that has none of its own, as in `{% filter upper %}`.
    pub(super) fn filter_chain(&mut self, expression: &'t Expr<'t>, block: Object) -> Eval {
        let Expr::Filter(filter) = expression else {
            return self.value(expression);
        };
        let input = match &filter.expr {
            Some(inner) => self.filter_chain(inner, block)?,
            None => block,
        };
        let result = self
            .arguments(&filter.args)
            .and_then(|it| self.filter(filter.name, &input, &it));
        let result = self.explained(result, expression)?;
        if let Object::Unknown(unknown) = &result
            && filter.name.ends_with("_dict_key_value")
        {
            self.forget(&input, unknown)?;
        }
        Ok(result)
    }

    fn binary(&mut self, operation: &'t ast::BinOp<'t>) -> Eval {
        let comparison = match operation.op {
            BinOpKind::ScAnd | BinOpKind::ScOr => return self.logical(operation),
            BinOpKind::Eq => Some(CompareOpKind::Eq),
            BinOpKind::Ne => Some(CompareOpKind::Ne),
            BinOpKind::Lt => Some(CompareOpKind::Lt),
            BinOpKind::Lte => Some(CompareOpKind::Lte),
            BinOpKind::Gt => Some(CompareOpKind::Gt),
            BinOpKind::Gte => Some(CompareOpKind::Gte),
            BinOpKind::In => Some(CompareOpKind::In),
            _ => None,
        };
        let (left, right) = (self.value(&operation.left)?, self.eval(&operation.right)?);
        if let Some(comparison) = comparison {
            return self.holds(comparison, &left, &right).map(Into::into);
        }
        let right = self.whole(right)?;
        if !matches!(operation.op, BinOpKind::Concat) {
            return operators::arithmetic(&operation.op, &left, &right);
        }
        let text = |operand: &Object| match operand {
            Object::Markup(text) => fuel::burn_text(text.len()).map(|()| text.to_string()),
            _ => format::to_str(operand),
        };
        let joined = text(&left)? + &text(&right)?;
        Ok(if output::has_markers(&joined) {
            Object::Markup(joined.into())
        } else {
            joined.into()
        })
    }

    fn logical(&mut self, operation: &'t ast::BinOp<'t>) -> Eval {
        let decisive = matches!(operation.op, BinOpKind::ScOr);
        let left = self.value(&operation.left)?;
        match self.known(left.truth())? {
            Ok(truth) if truth == decisive => Ok(left),
            Ok(_) => self.eval(&operation.right),
            Err(doubt) => self.perhaps(&doubt, [&operation.right]),
        }
    }

    fn holds(&mut self, operator: CompareOpKind, left: &Object, right: &Object) -> Eval<bool> {
        use CompareOpKind::*;
        if let In | NotIn = operator {
            let is_in = match right {
                Object::Data(side) if matches!(left, Object::Str(_)) => {
                    match self.data_item(*side, left)? {
                        Some(value) => value
                            .absence()
                            .map_or(Ok(true), |it| Err(Stop::Unknown(it)))?,
                        None => false,
                    }
                }
                _ => operators::contains(&self.whole(right.clone())?, left)?,
            };
            return Ok(is_in == matches!(operator, In));
        }
        let (left, right) = (&self.whole(left.clone())?, &self.whole(right.clone())?);
        Ok(match operator {
            Eq => equal(left, right)?,
            Ne => !equal(left, right)?,
            Lt => compare(left, right)?.is_lt(),
            Lte => compare(left, right)?.is_le(),
            Gt => compare(left, right)?.is_gt(),
            _ => compare(left, right)?.is_ge(),
        })
    }

    /// `object.name`: Jinja2 tries an attribute, and then an item.
    fn attribute(&mut self, object: &Object, name: &str) -> Eval<Option<Object>> {
        match self.own_attribute(object, name)? {
            None => self.own_item(object, &name.into()),
            found => Ok(found),
        }
    }

    /// `object[key]`: Jinja2 tries an item, and then an attribute.
    pub(super) fn item(&mut self, object: &Object, key: &Object) -> Eval<Option<Object>> {
        match (self.own_item(object, key)?, key) {
            (None, Object::Str(name)) => self.own_attribute(object, name),
            (found, _) => Ok(found),
        }
    }

    fn own_item(&mut self, object: &Object, key: &Object) -> Eval<Option<Object>> {
        match object {
            Object::Data(side) => self.data_item(*side, key),
            Object::Opts => self.setting(key),
            Object::Salt(module) if module.is_empty() => {
                Ok(Some(Object::Salt(key.as_str()?.into())))
            }
            Object::Salt(module) => Ok(Some(Object::Salt(
                format!("{module}.{}", key.as_str()?).into(),
            ))),
            Object::Namespace(_) | Object::Module(_) | Object::Loop(..) => Ok(None),
            _ => operators::item(object, key),
        }
    }

    pub(super) fn setting(&mut self, name: &Object) -> Eval<Option<Object>> {
        let read = match name.as_str()? {
            "id" => Read::Id,
            name => Read::Setting(name.into()),
        };
        self.read(read)?.ok_or(Stop::Unsupported).map(Some)
    }

    fn own_attribute(&mut self, object: &Object, name: &str) -> Eval<Option<Object>> {
        let attributes = match object.defined()? {
            _ if name.starts_with("__") => return Err(Stop::Unsupported),
            Object::Namespace(entries) => return entries.get()?.get(&name.into()),
            Object::Module(module) => return Ok(self.exported(*module, name)),
            Object::Loop(items, at) => {
                return loop_attribute(items.as_deref(), *at, name).map(Some);
            }
            Object::Str(_) => strings::ATTRIBUTES,
            Object::List(_) => LIST_ATTRIBUTES,
            Object::Tuple(_) => "count index",
            Object::Dict(_) | Object::Data(_) | Object::Opts => DICT_ATTRIBUTES,
            Object::Salt(module) if module.is_empty() => DICT_ATTRIBUTES,
            Object::Salt(_) | Object::None => "",
            Object::Int(_) | Object::Float(_) | Object::Bool(_)
                if !NUMBER_ATTRIBUTES.contains(name) =>
            {
                ""
            }
            _ => return Err(Stop::Unsupported),
        };
        let is_method = attributes.split(' ').any(|it| it == name);
        Ok(is_method.then(|| Object::Method(object.clone().into(), name.into())))
    }

    pub(super) fn arguments(&mut self, given: &'t [CallArg<'t>]) -> Eval<Arguments> {
        let mut arguments = Arguments::default();
        for argument in given {
            match argument {
                CallArg::Pos(value) => arguments.positional.push(self.value(value)?),
                CallArg::Kwarg(name, value) => {
                    arguments.named.push(((*name).into(), self.value(value)?))
                }
                CallArg::PosSplat(values) => {
                    arguments.positional.extend(self.value(values)?.items()?)
                }
                CallArg::KwargSplat(values) => match self.value(values)? {
                    Object::Dict(dict) => {
                        for (name, value) in dict.get()?.pairs()? {
                            arguments.named.push((name.as_str()?.into(), value));
                        }
                    }
                    other => return other.unsupported(),
                },
            }
        }
        Ok(arguments)
    }

    pub(super) fn call(&mut self, call: &'t ast::Call<'t>, caller: Option<Object>) -> Eval {
        let function = self.eval(&call.expr)?;
        let mut arguments = self.arguments(&call.args)?;
        arguments
            .named
            .extend(caller.map(|it| ("caller".into(), it)));
        let (result, changed) = match &function {
            Object::Macro(number) => return self.call_macro(*number, arguments),
            Object::Global(name) => (global(name, &arguments), Vec::new()),
            Object::Method(object, name) if collections::changes_its_object(name) => (
                self.changing_method(object, name, &arguments),
                vec![(**object).clone()],
            ),
            Object::Method(object, name) => (self.method(object, name, &arguments), Vec::new()),
            Object::Salt(name) => (
                self.salt_function(name, &arguments),
                super::salt::may_change(name, &arguments),
            ),
            Object::Unknown(unknown) => {
                if self.aliases.may_hide_a_macro() {
                    self.forget_variables(unknown)?;
                }
                let changed = match &call.expr {
                    Expr::GetAttr(it) if collections::changes_its_object(it.name) => {
                        vec![function.clone()]
                    }
                    _ => Vec::new(),
                };
                (function.unsupported(), changed)
            }
            _ => (function.wrong_type("cannot be called"), Vec::new()),
        };
        let unknown = match (result, &function) {
            (Err(Stop::Unknown(unknown)), _) => unknown,
            (Err(Stop::Unsupported), Object::Salt(name))
                if name.split('.').all(|it| self.template.has(it)) =>
            {
                self.unknown_here(&format!("saltscope does not run `{name}`"))
            }
            (Err(Stop::Unsupported), _) => self.unknown_here(&format!(
                "saltscope cannot evaluate `{}(...)`",
                name_of(&call.expr)
            )),
            (result, _) => return result,
        };
        for object in changed {
            self.forget(&object, &unknown)?;
        }
        Err(Stop::Unknown(unknown))
    }

    fn changing_method(&mut self, object: &Object, name: &str, arguments: &Arguments) -> Eval {
        match (self.doubt.clone(), object, name) {
            (_, Object::Data(_), _) => Err(Stop::Unsupported),
            (None, ..) => self.method(object, name, arguments),
            (Some((doubt, _)), Object::Dict(dict), "update") => {
                let new = collections::new_entries(arguments)?;
                for (key, value) in new.pairs()? {
                    self.aliases.hide(&value);
                    self.aliases
                        .hide(&dict.get()?.get(&key)?.unwrap_or(Object::None));
                }
                self.losses += collections::update_in_doubt(dict, &new, &doubt)?;
                Ok(Object::None)
            }
            (Some((doubt, _)), ..) => Err(Stop::Unknown(doubt)),
        }
    }

    fn method(&mut self, object: &Object, name: &str, arguments: &Arguments) -> Eval {
        match (object, name, &arguments.positional[..]) {
            (Object::Data(_) | Object::Opts | Object::Salt(_), "get", [key, default @ ..])
                if default.len() < 2 && arguments.named.is_empty() =>
            {
                Ok(self
                    .own_item(object, key)?
                    .or(default.first().cloned())
                    .unwrap_or(Object::None))
            }
            (Object::Data(_), ..) => {
                let whole = self.whole(object.clone())?;
                self.method(&whole, name, arguments)
            }
            (Object::Str(text), ..) => strings::method(text, name, arguments),
            (Object::List(list), ..) => collections::list_method(list, name, arguments),
            (Object::Tuple(_), ..) => collections::sequence_method(object, name, arguments),
            (Object::Dict(dict), ..) => collections::dict_method(dict, name, arguments),
            (Object::Loop(_, at), "cycle", choices @ [_, ..]) => {
                Ok(choices[at % choices.len()].clone())
            }
            _ => object.unsupported(),
        }
    }
}

fn constant_of(value: &minijinja::Value) -> Eval {
    Ok(match value.kind() {
        ValueKind::None => Object::None,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::String => value.as_str().unwrap_or_default().into(),
        _ if value.is_integer() => {
            Object::Int(value.clone().try_into().map_err(|_| Stop::Unsupported)?)
        }
        _ => Object::Float(value.clone().try_into().map_err(|_| Stop::Unsupported)?),
    })
}

fn loop_attribute(items: Option<&[Object]>, at: usize, name: &str) -> Eval {
    let all = || items.ok_or(Stop::Unsupported);
    let neighbour = |at: Option<usize>| -> Eval {
        let item = at.and_then(|at| items?.get(at).cloned());
        Ok(all().and(Ok(item))?.unwrap_or(Object::undefined(name)))
    };
    Ok(match name {
        "index" => (at + 1).into(),
        "index0" => at.into(),
        "first" => (at == 0).into(),
        "last" => (at + 1 == all()?.len()).into(),
        "length" => all()?.len().into(),
        "revindex" => (all()?.len() - at).into(),
        "revindex0" => (all()?.len() - at - 1).into(),
        "previtem" => neighbour(at.checked_sub(1))?,
        "nextitem" => neighbour(Some(at + 1))?,
        "cycle" => Object::Method(Object::Loop(None, at).into(), name.into()),
        _ => return Err(Stop::Unsupported),
    })
}

fn global(name: &str, arguments: &Arguments) -> Eval {
    let entries = || collections::new_entries(arguments).map(|it| Mutable::new(it, None));
    match name {
        "namespace" => entries().map(Object::Namespace),
        "dict" => entries().map(Object::Dict),
        "raise" => raise("the template calls `raise`"),
        _ => {
            let (start, stop, step) =
                match arguments.bind([""; 3])?.map(|it| it.map(Object::as_int)) {
                    [Some(stop), None, None] => (0, stop?, 1),
                    [Some(start), Some(stop), step] => (start?, stop?, step.unwrap_or(Ok(1))?),
                    _ => return Err(Stop::Unsupported),
                };
            let numbers = std::iter::successors(Some(start), |at| at.checked_add(step));
            let numbers = numbers.take_while(|at| if step < 0 { *at > stop } else { *at < stop });
            let numbers: Rc<[_]> = numbers.take(MAX_RANGE + 1).map(Object::Int).collect();
            fuel::burn(numbers.len())?;
            if step == 0 || numbers.len() > MAX_RANGE {
                return raise("the range is too long for Jinja's sandbox");
            }
            Ok(Object::Range(numbers))
        }
    }
}

/// The variable or the key that a lookup ends in.
fn last_name<'t>(expression: &'t Expr<'t>) -> Option<&'t str> {
    let key = match expression {
        Expr::Var(variable) => return Some(variable.id),
        Expr::GetAttr(it) => return Some(it.name),
        Expr::GetItem(it) => &it.subscript_expr,
        Expr::Call(it) => match (last_name(&it.expr), it.args.first()) {
            (Some("get"), Some(CallArg::Pos(key))) => key,
            _ => return None,
        },
        _ => return None,
    };
    match key {
        Expr::Const(key) => key.value.as_str(),
        _ => None,
    }
}

/// A lookup as it is written, for messages. It has no computed value, which may be a secret.
fn name_of(expression: &Expr) -> String {
    match expression {
        Expr::Var(variable) => variable.id.into(),
        Expr::GetAttr(it) => format!("{}.{}", name_of(&it.expr), it.name),
        Expr::GetItem(it) => match &it.subscript_expr {
            Expr::Const(key) if let Some(key) = key.value.as_str() => {
                format!("{}['{key}']", name_of(&it.expr))
            }
            Expr::Const(key) => format!("{}[{}]", name_of(&it.expr), key.value),
            key => format!("{}[{}]", name_of(&it.expr), name_of(key)),
        },
        Expr::Call(call) => format!("{}(...)", name_of(&call.expr)),
        _ => "(...)".into(),
    }
}
