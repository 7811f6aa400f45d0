//! The methods of Python's `list`, `tuple` and `dict`, and Salt's ways to merge and search them.

use std::rc::Rc;

use super::arguments::{Arguments, flag, required};
use super::object::{Dict, Eval, Mutable, Object, Stop, View, raise};
use super::operators::{any, contains, equal, item};
use super::{format, fuel, sequences};
use crate::engine::call::args;
use crate::engine::data::value::Unknown;

/// Every public attribute, implemented or not. Any other name is undefined.
pub const LIST_ATTRIBUTES: &str =
    "append clear copy count extend index insert pop remove reverse sort";
pub const DICT_ATTRIBUTES: &str =
    "clear copy fromkeys get items keys move_to_end pop popitem setdefault update values";
const CHANGING: &str =
    "append clear extend insert move_to_end pop popitem remove reverse setdefault sort update";

pub fn changes_its_object(method: &str) -> bool {
    CHANGING.split(' ').any(|it| it == method)
}

/// The methods that lists and tuples share.
pub fn sequence_method(sequence: &Object, name: &str, arguments: &Arguments) -> Eval {
    let ([wanted], mut found) = (arguments.exactly()?, Vec::new());
    for (at, item) in sequence.items()?.iter().enumerate() {
        found.extend(equal(item, wanted)?.then_some(at));
    }
    match (name, found.first()) {
        ("count", _) => Ok(found.len().into()),
        (_, Some(at)) => Ok((*at).into()),
        (_, None) => raise("the list does not have the item"),
    }
}

pub fn list_method(list: &Rc<Mutable<Vec<Object>>>, name: &str, arguments: &Arguments) -> Eval {
    let object = Object::List(list.clone());
    let length = list.get()?.len() as i128;
    let position = |index: i128| if index < 0 { index + length } else { index };
    if !matches!(name, "append" | "extend") {
        fuel::burn_text(length as usize)?;
    }
    match (name, &arguments.positional[..]) {
        ("sort", []) => {
            let descends = flag(arguments.bind(["reverse"])?[0], false)?;
            let sorted = sequences::sorted(object.items()?, descends, |it| Ok(it.clone()))?;
            *list.change()? = sorted;
        }
        _ if !arguments.named.is_empty() => return Err(Stop::Unsupported),
        ("count" | "index", _) => return sequence_method(&object, name, arguments),
        ("copy", []) => return Ok(Object::list(object.items()?)),
        ("append", [item]) => {
            refuse_cycle(&object, item, 0)?;
            list.change()?.push(item.clone());
        }
        ("extend", [items]) => {
            let items = items.items()?;
            for item in &items {
                refuse_cycle(&object, item, 0)?;
            }
            list.change()?.extend(items);
        }
        ("insert", [index, item]) => {
            refuse_cycle(&object, item, 0)?;
            let at = position(index.as_int()?).clamp(0, length);
            list.change()?.insert(at as usize, item.clone());
        }
        ("remove", [_]) => {
            let at = sequence_method(&object, "index", arguments)?.as_int()?;
            list.change()?.remove(at as usize);
        }
        ("pop", [] | [_]) => {
            let at = position(
                arguments
                    .positional
                    .first()
                    .map_or(Ok(-1), Object::as_int)?,
            );
            if !(0..length).contains(&at) {
                return raise("`pop` has no item at that index");
            }
            return Ok(list.change()?.remove(at as usize));
        }
        ("reverse", []) => list.change()?.reverse(),
        ("clear", []) => list.change()?.clear(),
        _ => return Err(Stop::Unsupported),
    }
    Ok(Object::None)
}

/// A collection inside itself would never be freed.
pub fn refuse_cycle(outer: &Object, inner: &Object, depth: usize) -> Eval<()> {
    let address = |object: &Object| match object {
        Object::List(it) => Some(Rc::as_ptr(it).addr()),
        Object::Dict(it) | Object::Namespace(it) | Object::View(it, _) => {
            Some(Rc::as_ptr(it).addr())
        }
        _ => None,
    };
    let members = match inner {
        _ if address(inner) == address(outer) => return Err(Stop::Unsupported),
        Object::List(_) | Object::Tuple(_) => inner.items().unwrap_or_default(),
        Object::Dict(dict) | Object::Namespace(dict) | Object::View(dict, _) => match dict.get() {
            Ok(dict) => dict.entries.values().map(|it| it.1.clone()).collect(),
            Err(_) => Vec::new(),
        },
        _ => Vec::new(),
    };
    (members.iter()).try_for_each(|it| refuse_cycle(outer, it, fuel::descend(depth)?))
}

pub fn dict_method(dict: &Rc<Mutable<Dict>>, name: &str, arguments: &Arguments) -> Eval {
    let object = Object::Dict(dict.clone());
    if name == "update" {
        return update(dict, &new_entries(arguments)?).map(|()| Object::None);
    }
    if !arguments.named.is_empty() {
        return raise(format!("`{name}` takes no keyword argument"));
    }
    let default = || arguments.positional.get(1).cloned();
    Ok(match (name, &arguments.positional[..]) {
        ("keys", []) => Object::View(dict.clone(), View::Keys),
        ("values", []) => Object::View(dict.clone(), View::Values),
        ("items", []) => Object::View(dict.clone(), View::Items),
        ("copy", []) => {
            fuel::burn(dict.get()?.entries.len())?;
            Object::Dict(Mutable::new(dict.get()?.clone(), None))
        }
        ("get", [key] | [key, _]) => dict.get()?.get(key)?.or(default()).unwrap_or(Object::None),
        ("setdefault", [key] | [key, _]) => {
            if !contains(&object, key)? {
                let value = default().unwrap_or(Object::None);
                refuse_cycle(&object, &value, 0)?;
                dict.change()?.insert(key.clone(), value)?;
            }
            dict.get()?.get(key)?.unwrap_or(Object::None)
        }
        ("pop", [key] | [key, _]) if contains(&object, key)? => {
            let removed = dict.change()?.entries.shift_remove(&key.key()?);
            fuel::burn_text(dict.get()?.entries.len())?;
            removed.map_or(Object::None, |(_, value)| value)
        }
        ("pop", [_]) => return raise("`pop` did not find the key"),
        ("pop", [_, default]) => default.clone(),
        ("clear", []) => {
            *dict.change()? = Dict::default();
            Object::None
        }
        _ => return Err(Stop::Unsupported),
    })
}

/// What `dict(...)` and `update(...)` take.
pub fn new_entries(arguments: &Arguments) -> Eval<Dict> {
    let mut entries = Dict::default();
    match &arguments.positional[..] {
        [] => {}
        [Object::Dict(dict)] => entries = dict.get()?.clone(),
        [pairs] => {
            for pair in pairs.items()? {
                let [key, value] = pair.items()?.try_into().map_err(|_| Stop::Unsupported)?;
                entries.insert(key, value)?;
            }
        }
        _ => return Err(Stop::Unsupported),
    }
    fuel::burn(entries.entries.len())?;
    for (name, value) in &arguments.named {
        entries.insert(Object::Str(name.clone()), value.clone())?;
    }
    Ok(entries)
}

fn update(dict: &Rc<Mutable<Dict>>, new: &Dict) -> Eval<()> {
    if let Some(unknown) = &new.open {
        return Err(Stop::Unknown(unknown.clone()));
    }
    for (key, value) in new.entries.values() {
        refuse_cycle(&Object::Dict(dict.clone()), value, 0)?;
        dict.change()?.insert(key.clone(), value.clone())?;
    }
    Ok(())
}

/// An `update` that may or may not happen makes its keys unknown. Returns how many were known.
pub fn update_in_doubt(dict: &Mutable<Dict>, new: &Dict, doubt: &Unknown) -> Eval<usize> {
    let mut lost = 0;
    for (key, _) in new.pairs()? {
        let value = match dict.get()?.get(&key)? {
            Some(Object::Unknown(_)) => continue,
            Some(_) => doubt.clone(),
            None => doubt.or_absent(),
        };
        dict.change()?.insert(key, value.into())?;
        lost += 1;
    }
    Ok(lost)
}

pub fn deep_copy(object: &Object, depth: usize) -> Eval {
    let depth = fuel::descend(depth)?;
    let copies = || -> Eval<Vec<_>> {
        object
            .items()?
            .iter()
            .map(|it| deep_copy(it, depth))
            .collect()
    };
    Ok(match object {
        Object::List(_) => Object::list(copies()?),
        Object::Tuple(_) => Object::Tuple(copies()?.into()),
        Object::Dict(dict) => {
            let mut copy = dict.get()?.clone();
            for (_, value) in copy.entries.values_mut() {
                *value = deep_copy(value, depth)?;
            }
            Object::Dict(Mutable::new(copy, None))
        }
        Object::Unknown(_) | Object::Markup(_) => object.clone(),
        _ if object.type_name().is_some() => object.clone(),
        _ => return Err(Stop::Unsupported),
    })
}

/// Salt's recursive update of `into`, in place.
pub fn merge(into: &Object, from: &Object, joins_lists: bool, depth: usize) -> Eval<()> {
    let depth = fuel::descend(depth)?;
    let (Object::Dict(target), Object::Dict(source)) = (into, from) else {
        let other = if matches!(into, Object::Dict(_)) {
            from
        } else {
            into
        };
        return other.wrong_type("cannot be merged; a dictionary is needed");
    };
    let source = source.get()?.clone();
    if let Some(unknown) = source.open {
        return Err(Stop::Unknown(unknown));
    }
    for (key, new) in source.entries.into_values() {
        let old = target.get()?.get(&key)?;
        let merged = match (old, &new) {
            (Some(old @ Object::Dict(_)), Object::Dict(_)) => {
                merge(&old, &new, joins_lists, depth)?;
                old
            }
            (Some(old @ Object::List(_)), Object::List(_)) if joins_lists => joined(&old, &new)?,
            (Some(old @ Object::Unknown(_)), Object::Dict(_)) => old,
            (Some(old @ Object::Unknown(_)), Object::List(_)) if joins_lists => old,
            (Some(old), Object::Unknown(unknown)) => old.forget(unknown).map(|()| new)?,
            _ => refuse_cycle(into, &new, 0).map(|()| new)?,
        };
        target.change()?.insert(key, merged)?;
    }
    Ok(())
}

/// A copy of `first`, with the items of `second` that it lacks.
pub fn joined(first: &Object, second: &Object) -> Eval {
    let known = deep_copy(first, 0)?.items()?;
    let mut all = known.clone();
    for item in second.items()? {
        if !any(&known, |it| equal(it, &item))? {
            all.push(item);
        }
    }
    Ok(Object::list(all))
}

/// Salt's lookup of a path such as `users:0:name`.
pub fn traverse(start: &Object, steps: &[String]) -> Eval<Option<Object>> {
    let mut here = start.clone();
    for step in steps {
        let next = match &here {
            Object::List(_) => in_list(&here, step)?,
            Object::Dict(_) => match item(&here, &step.as_str().into())? {
                None => item(&here, &Object::from_value(&args::value(step), &None)?)?,
                found => found,
            },
            _ => here
                .defined()?
                .type_name()
                .map(|_| None)
                .ok_or(Stop::Unsupported)?,
        };
        let Some(next) = next else { return Ok(None) };
        here = next;
    }
    Ok(Some(here))
}

/// A step is first tried as a key of the list's dictionaries.
fn in_list(list: &Object, step: &str) -> Eval<Option<Object>> {
    let key = format::parse_int(step)?.map_or(step.into(), Object::Int);
    for member in list.items()? {
        if matches!(member, Object::Dict(_) | Object::Unknown(_))
            && let Some(found) = item(&member, &key)?
        {
            return Ok(Some(found));
        }
    }
    item(list, &key)
}

/// The steps of a path argument.
pub fn steps(path: Option<&Object>, delimiter: Option<&Object>) -> Eval<Vec<String>> {
    match delimiter.map_or(Ok(":"), Object::as_str)? {
        "" => Err(Stop::Unsupported),
        delimiter => Ok(required(path)?
            .as_str()?
            .split(delimiter)
            .map(Into::into)
            .collect()),
    }
}
