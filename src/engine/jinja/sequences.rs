//! The filters that pick from, sort and combine sequences.

use std::cmp::Ordering;

use minijinja::machinery::ast::BinOpKind;

use super::arguments::{Arguments, flag, given, required};
use super::object::{Eval, Object, Stop};
use super::operators::{self, any, compare, equal};
use super::renderer::Renderer;
use super::{format, fuel};

impl Renderer<'_, '_> {
    pub(super) fn sequence_filter(
        &mut self,
        name: &str,
        input: &Object,
        arguments: &Arguments,
    ) -> Eval {
        let list = Object::list;
        match name {
            "map" => self.map(input, arguments.clone()),
            "select" | "reject" | "selectattr" | "rejectattr" => {
                self.select(name, input, arguments.clone())
            }
            "join" => {
                let [separator, attribute] = arguments.bind(["d", "attribute"])?;
                let separator = separator.map_or(Ok(String::new()), format::to_str)?;
                let items = self.picked(input, attribute)?;
                fuel::burn_text(separator.len().saturating_mul(items.len()))?;
                let parts: Eval<Vec<_>> = items.iter().map(format::to_str).collect();
                Ok(parts?.join(&separator).into())
            }
            "sum" => {
                let [attribute, start] = arguments.bind(["attribute", "start"])?;
                let start = start.cloned().unwrap_or(Object::Int(0));
                let add = |sum, item| match (&sum, &item) {
                    // Python 3.12 adds fractions more exactly than earlier versions do.
                    (Object::Str(_) | Object::Float(_), _) => Err(Stop::Unsupported),
                    _ => operators::arithmetic(&BinOpKind::Add, &sum, &item),
                };
                self.picked(input, attribute)?
                    .into_iter()
                    .try_fold(start, add)
            }
            "sort" => {
                let [reverse, exact, attribute] =
                    arguments.bind(["reverse", "case_sensitive", "attribute"])?;
                if matches!(attribute, Some(Object::Str(it)) if it.contains(',')) {
                    return Err(Stop::Unsupported);
                }
                let is_exact = flag(exact, false)?;
                let key =
                    |item: &Object| Ok(list(vec![folded(self.pick(item, attribute)?, is_exact)]));
                sorted(input.items()?, flag(reverse, false)?, key).map(list)
            }
            "dictsort" if let Object::Dict(dict) = input => {
                let [exact, by, reverse] = arguments.bind(["case_sensitive", "by", "reverse"])?;
                let by = by.map_or(Ok("key"), Object::as_str)?;
                let at = ["key", "value"]
                    .iter()
                    .position(|it| *it == by)
                    .ok_or(Stop::Unsupported)?;
                let is_exact = flag(exact, false)?;
                let pairs = dict
                    .get()?
                    .pairs()?
                    .into_iter()
                    .map(|(k, v)| Object::pair(k, v));
                let key = |pair: &Object| Ok(folded(pair.items()?.swap_remove(at), is_exact));
                sorted(pairs.collect(), flag(reverse, false)?, key).map(list)
            }
            "union" | "intersect" | "difference" | "symmetric_difference" => {
                set_operation(name, input, &arguments.exactly::<1>()?[0])
            }
            "zip" => {
                let (left, right) = (input.items()?, arguments.exactly::<1>()?[0].items()?);
                let pairs = left.into_iter().zip(right);
                Ok(Object::generator(
                    pairs.map(|(a, b)| Ok(Object::pair(a, b))),
                ))
            }
            _ => arguments
                .exactly::<0>()
                .and_then(|_| without_arguments(name, input)),
        }
    }

    fn map(&mut self, input: &Object, mut arguments: Arguments) -> Eval {
        let (filter, mut attribute, mut default) = (arguments.take_first(), None, None);
        if filter.is_none() {
            attribute = Some(arguments.take_named("attribute").ok_or(Stop::Unsupported)?);
            default = arguments.take_named("default");
            arguments.exactly::<0>()?;
        }
        lazily(input, |item| {
            let mapped = match &filter {
                Some(filter) => self.filter(filter.as_str()?, &item, &arguments)?,
                None => self.pick_or(&item, attribute.as_ref(), given(default.as_ref()))?,
            };
            Ok(Some(mapped))
        })
    }

    fn select(&mut self, name: &str, input: &Object, mut arguments: Arguments) -> Eval {
        let attribute = if name.ends_with("attr") {
            Some(required(arguments.take_first().as_ref())?.clone())
        } else {
            None
        };
        let test = arguments.take_first();
        lazily(input, |item| {
            let value = self.pick(&item, attribute.as_ref())?;
            let passes = match &test {
                Some(test) => self.test(test.as_str()?, &value, &arguments)?,
                None => value.truth()?,
            };
            Ok((passes == name.starts_with("select")).then_some(item))
        })
    }

    fn picked(&mut self, input: &Object, attribute: Option<&Object>) -> Eval<Vec<Object>> {
        let items = input.items()?;
        items
            .iter()
            .map(|item| self.pick(item, attribute))
            .collect()
    }

    fn pick(&mut self, item: &Object, attribute: Option<&Object>) -> Eval {
        self.pick_or(item, attribute, None)
    }

    /// The part of `item` at a path such as `user.groups.0`.
    fn pick_or(&mut self, item: &Object, path: Option<&Object>, default: Option<&Object>) -> Eval {
        let steps = match given(path) {
            None => Vec::new(),
            Some(Object::Str(path)) => {
                let step = |it: &str| it.parse::<usize>().map_or(it.into(), Object::from);
                path.split('.').map(step).collect()
            }
            Some(other) => vec![other.clone()],
        };
        steps.iter().try_fold(item.clone(), |here, step| {
            let found = self
                .item(&here, step)?
                .filter(|it| !matches!(it, Object::Undefined(_)));
            Ok(found
                .or(default.cloned())
                .unwrap_or(Object::undefined("an item's attribute")))
        })
    }
}

/// Python raises nothing until the generator reaches the item that fails.
fn lazily(input: &Object, mut step: impl FnMut(Object) -> Eval<Option<Object>>) -> Eval {
    let items = input.truth().and_then(|has_items| {
        if has_items {
            input.items()
        } else {
            Ok(Vec::new())
        }
    });
    Ok(match items {
        Ok(items) => Object::generator(items.into_iter().filter_map(|it| step(it).transpose())),
        Err(stop) => Object::generator([Err(stop)]),
    })
}

fn without_arguments(name: &str, input: &Object) -> Eval {
    let or_undefined =
        |item: Option<Object>| item.unwrap_or(Object::undefined("an item of an empty list"));
    let is_ordered = matches!(
        input,
        Object::List(_)
            | Object::Tuple(_)
            | Object::Range(_)
            | Object::Str(_)
            | Object::Dict(_)
            | Object::View(..)
    );
    Ok(match (name, input) {
        ("length" | "count", _) => input.len()?.into(),
        ("list", _) => Object::list(input.items()?),
        ("first", Object::Generator(items)) => {
            let first = items.borrow().front().cloned().transpose()?;
            items.borrow_mut().pop_front();
            or_undefined(first)
        }
        ("first", _) => or_undefined(input.items()?.into_iter().next()),
        ("last", _) if is_ordered => or_undefined(input.items()?.pop()),
        ("reverse", Object::Str(text)) => text.chars().rev().collect::<String>().into(),
        ("reverse", _) if is_ordered => Object::generator(input.items()?.into_iter().rev().map(Ok)),
        ("items", Object::Dict(dict)) => Object::generator(
            dict.get()?
                .pairs()?
                .into_iter()
                .map(|(k, v)| Ok(Object::pair(k, v))),
        ),
        ("unique", Object::List(_) | Object::Dict(_)) => Object::list(unique(input.items()?)?),
        ("min" | "max", _) => {
            let wanted = if name == "min" {
                Ordering::Less
            } else {
                Ordering::Greater
            };
            let mut items = input.items()?.into_iter();
            let first = items.next().ok_or(Stop::Unsupported)?;
            items.try_fold(first, |best, item| -> Eval {
                Ok(if compare(&item, &best)? == wanted {
                    item
                } else {
                    best
                })
            })?
        }
        ("sorted_ignorecase", _) => {
            let key = |item: &Object| Ok(item.as_str()?.to_lowercase().into());
            Object::list(sorted(input.items()?, false, key)?)
        }
        ("sequence", Object::List(_) | Object::Tuple(_) | Object::Dict(_)) => input.clone(),
        ("sequence", _) if input.type_name().is_some() => Object::list([input.clone()]),
        (_, Object::Unknown(_)) => return input.unsupported(),
        _ => return Err(Stop::Unsupported),
    })
}

fn folded(key: Object, is_case_sensitive: bool) -> Object {
    match key {
        Object::Str(text) if !is_case_sensitive => text.to_lowercase().into(),
        _ => key,
    }
}

/// A stable sort. Rust's own may panic on an order that is not total, so this inserts one by one.
pub fn sorted(
    items: Vec<Object>,
    descends: bool,
    mut key: impl FnMut(&Object) -> Eval,
) -> Eval<Vec<Object>> {
    let before = if descends {
        Ordering::Greater
    } else {
        Ordering::Less
    };
    let mut sorted: Vec<(Object, Object)> = Vec::new();
    for item in items {
        let (key, mut low, mut high) = (key(&item)?, 0, sorted.len());
        while low < high {
            let middle = low.midpoint(high);
            if compare(&key, &sorted[middle].0)? == before {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        sorted.insert(low, (key, item));
    }
    Ok(sorted.into_iter().map(|(_, item)| item).collect())
}

fn unique(items: Vec<Object>) -> Eval<Vec<Object>> {
    let mut kept = Vec::new();
    for item in items {
        if !any(&kept, |it| equal(it, &item))? {
            kept.push(item);
        }
    }
    Ok(kept)
}

/// Of anything but lists Salt may make a set, whose order is by chance.
fn set_operation(name: &str, left: &Object, right: &Object) -> Eval {
    let (Object::List(_), Object::List(_)) = (left.defined()?, right.defined()?) else {
        return Err(Stop::Unsupported);
    };
    let mut kept = Vec::new();
    for item in unique([left.items()?, right.items()?].concat())? {
        let places = (
            operators::contains(left, &item)?,
            operators::contains(right, &item)?,
        );
        let is_kept = match name {
            "intersect" => places == (true, true),
            "difference" => places == (true, false),
            "symmetric_difference" => places != (true, true),
            _ => true,
        };
        kept.extend(is_kept.then_some(item));
    }
    Ok(Object::list(kept))
}
