//! The functions of `salt[...]` that only read grains and pillar, or only compute.

use super::arguments::{Arguments, flag, given, required};
use super::collections::{deep_copy, joined, merge, refuse_cycle, steps};
use super::object::{Eval, Object, Stop, View, raise};
use super::operators::contains;
use super::renderer::Renderer;
use super::{Read, format};
use crate::engine::fleet::Side;
use crate::engine::protocol::publish::TargetKind;
use crate::engine::target::pattern::Glob;

/// The arguments that may have changed if the call's result is unknown.
pub fn may_change(function: &str, arguments: &Arguments) -> Vec<Object> {
    let changed = match function.split_once('.').unwrap_or_default() {
        ("grains" | "pillar", "filter_by")
        | ("defaults", "merge" | "update")
        | ("slsutil", "update") => 1,
        ("slsutil", "merge")
            if arguments
                .values()
                .any(|it| matches!(it, Object::Str(it) if &**it == "overwrite")) =>
        {
            1
        }
        (
            "grains" | "pillar" | "config" | "match" | "log" | "slsutil" | "defaults" | "mine"
            | "cmd",
            _,
        ) => 0,
        _ => usize::MAX,
    };
    arguments.values().take(changed).cloned().collect()
}

impl Renderer<'_, '_> {
    pub(super) fn salt_function(&mut self, name: &str, arguments: &Arguments) -> Eval {
        match name.split_once('.').ok_or(Stop::Unsupported)? {
            ("grains", function) => self.data_function(Side::Grains, function, arguments),
            ("pillar", function) => self.data_function(Side::Pillar, function, arguments),
            ("match", kind) => {
                let kind: TargetKind = kind.parse().map_err(|_| Stop::Unsupported)?;
                let target = required(arguments.bind(["tgt"])?[0])?.as_str()?;
                self.read(Read::Matches(kind, target.into()))?
                    .ok_or(Stop::Unsupported)
            }
            ("file", "file_exists") => {
                let path = required(arguments.bind(["path"])?[0])?.as_str()?;
                self.read(Read::IsFile(path.into()))?
                    .ok_or(Stop::Unsupported)
            }
            ("config", "get" | "option") => {
                let name = required(arguments.bind(["key", "default"])?[0])?;
                self.setting(name)?.ok_or(Stop::Unsupported)
            }
            ("log", "debug" | "info" | "warning" | "error" | "critical") | ("test", "true") => {
                Ok(true.into())
            }
            ("test", "false") => Ok(false.into()),
            ("test", "echo") => required(arguments.bind(["text"])?[0]).cloned(),
            ("defaults", "deepcopy") => deep_copy(required(arguments.bind(["source"])?[0])?, 0),
            ("defaults", "merge") => {
                let [into, from, lists, in_place] =
                    arguments.bind(["dest", "src", "merge_lists", "in_place"])?;
                let into = match required(into)? {
                    into if flag(in_place, true)? => self.changeable(into)?,
                    Object::None => Object::dict([])?,
                    into => deep_copy(into, 0)?,
                };
                let from = given(Some(required(from)?))
                    .cloned()
                    .map_or(Object::dict([]), Ok)?;
                merge(&into, &from, flag(lists, false)?, 0).map(|()| into)
            }
            ("slsutil", "update") => {
                let [into, from, recurses, lists] =
                    arguments.bind(["dest", "upd", "recursive_update", "merge_lists"])?;
                if !flag(recurses, true)? {
                    return Err(Stop::Unsupported);
                }
                let into = self.changeable(required(into)?)?;
                merge(&into, required(from)?, flag(lists, false)?, 0).map(|()| into)
            }
            ("slsutil", "merge") => {
                let [first, second, strategy, _, lists] =
                    arguments.bind(["obj_a", "obj_b", "strategy", "", "merge_lists"])?;
                let (first, second) = (required(first)?, required(second)?);
                let overwrites = matches!(strategy, Some(Object::Str(it)) if &**it == "overwrite");
                if overwrites {
                    self.overwrite(first, second)?;
                }
                merge_all(
                    vec![first.clone(), second.clone()],
                    if overwrites { None } else { strategy },
                    lists,
                )
            }
            ("slsutil", "merge_all") => {
                let [all, strategy, _, lists] =
                    arguments.bind(["lst", "strategy", "", "merge_lists"])?;
                merge_all(required(all)?.items()?, strategy, lists)
            }
            _ => Err(Stop::Unsupported),
        }
    }

    /// Salt replaces the shared keys in `first` itself.
    fn overwrite(&self, first: &Object, second: &Object) -> Eval<()> {
        let (Object::Dict(into), Object::Dict(from)) = (&self.changeable(first)?, second) else {
            return Err(Stop::Unsupported);
        };
        let pairs = from.get()?.pairs()?;
        for (key, value) in pairs {
            if contains(first, &key)? {
                refuse_cycle(first, &value, 0)?;
                into.change()?.insert(key, value)?;
            }
        }
        Ok(())
    }

    /// A change that may not happen makes its object unknown.
    fn changeable(&self, object: &Object) -> Eval {
        match &self.doubt {
            Some((doubt, _)) => Err(Stop::Unknown(doubt.clone())),
            None => Ok(object.clone()),
        }
    }

    fn data_function(&mut self, side: Side, name: &str, arguments: &Arguments) -> Eval {
        let or_empty = |default: Option<&Object>| default.cloned().unwrap_or("".into());
        match (side, name) {
            (Side::Grains, "get" | "fetch") => {
                let [key, default, delimiter] = arguments.bind(["key", "default", "delimiter"])?;
                Ok(self
                    .at_path(side, key, delimiter)?
                    .unwrap_or(or_empty(default)))
            }
            (Side::Pillar, "get" | "fetch") => {
                let [key, default, merges, lists, delimiter] = arguments.bind([
                    "key",
                    "default",
                    "merge",
                    "merge_nested_lists",
                    "delimiter",
                ])?;
                if let Some(default @ Object::Undefined(_)) = default {
                    default.defined()?;
                }
                match (self.at_path(side, key, delimiter)?, default) {
                    (found, Some(default)) if flag(merges, false)? => {
                        merged_with_default(found, default, lists)
                    }
                    (found, default) => Ok(found.unwrap_or(or_empty(default))),
                }
            }
            (_, "item") => {
                let mut arguments = arguments.clone();
                let default = or_empty(given(arguments.take_named("default").as_ref()));
                if !arguments.named.is_empty() {
                    return Err(Stop::Unsupported);
                }
                let mut pairs = Vec::new();
                for key in arguments.positional {
                    let value = self.at_path(side, Some(&key), None)?;
                    pairs.push((key, value.unwrap_or(default.clone())));
                }
                Object::dict(pairs)
            }
            (Side::Grains, "items") => arguments.exactly::<0>().map(|_| Object::Data(side)),
            (Side::Grains, "has_value") => {
                match self.at_path(side, arguments.bind(["key"])?[0], None)? {
                    Some(value) => value
                        .absence()
                        .map_or(Ok(true.into()), |it| Err(Stop::Unknown(it))),
                    None => Ok(false.into()),
                }
            }
            (Side::Pillar, "keys") => {
                match self.at_path(side, arguments.bind(["key"])?[0], None)? {
                    Some(Object::Dict(dict)) => {
                        Object::View(dict, View::Keys).items().map(Object::list)
                    }
                    Some(other) => other.wrong_type("has no keys"),
                    None => raise("`pillar.keys` did not find the key"),
                }
            }
            (_, "filter_by") => self.filter_by(side, arguments),
            _ => Err(Stop::Unsupported),
        }
    }

    fn at_path(
        &mut self,
        side: Side,
        path: Option<&Object>,
        delimiter: Option<&Object>,
    ) -> Eval<Option<Object>> {
        self.read(Read::Path(side, steps(path, delimiter)?))
    }

    fn filter_by(&mut self, side: Side, arguments: &Arguments) -> Eval {
        let (by, usual) = match side {
            Side::Grains => ("grain", Some(Object::from("os_family"))),
            Side::Pillar => ("pillar", None),
        };
        let [table, path, extra, default, base] =
            arguments.bind(["lookup_dict", by, "merge", "default", "base"])?;
        let Object::Dict(table) = required(table)? else {
            return required(table)?.unsupported();
        };
        let values = match self.at_path(side, path.or(usual.as_ref()), None)? {
            Some(list @ Object::List(_)) => list.items()?,
            value => Vec::from_iter(value),
        };
        let entry = |key: &Object| -> Eval { Ok(table.get()?.get(key)?.unwrap_or(Object::None)) };
        let mut chosen = Object::None;
        for value in values {
            if chosen.is_none()? {
                chosen = first_match(&table.get()?.pairs()?, &format::to_str(&value)?)?;
            }
        }
        if chosen.is_none()? {
            chosen = entry(default.unwrap_or(&"default".into()))?;
        }
        if flag(base, false)? {
            chosen = match entry(required(base)?)? {
                base if chosen.is_none()? => base,
                base @ Object::Dict(_) => {
                    let copy = deep_copy(&base, 0)?;
                    merge(&copy, &chosen, false, 0).map(|()| copy)?
                }
                base => base.is_none().map(|_| chosen)?,
            };
        }
        match extra {
            Some(extra @ Object::Dict(_)) if extra.truth()? && chosen.is_none()? => {
                Ok(extra.clone())
            }
            Some(extra) if extra.truth()? => {
                merge(&self.changeable(&chosen)?, &deep_copy(extra, 0)?, false, 0).map(|()| chosen)
            }
            _ => Ok(chosen),
        }
    }
}

/// The value of the first key that, as a glob, matches `text`.
fn first_match(table: &[(Object, Object)], text: &str) -> Eval {
    for (key, value) in table {
        let key = format::to_str(key)?;
        match Glob::new(&key).matches(text) {
            Ok(true) => return Ok(value.clone()),
            // Some releases also take a key that equals the text.
            Ok(false) if key != text => {}
            _ => return Err(Stop::Unsupported),
        }
    }
    Ok(Object::None)
}

fn merged_with_default(found: Option<Object>, default: &Object, lists: Option<&Object>) -> Eval {
    match (default.defined()?, found) {
        (_, None) => deep_copy(default, 0),
        (Object::Dict(_), Some(found @ Object::Dict(_))) => {
            let copy = deep_copy(default, 0)?;
            merge(&copy, &found, flag(lists, false)?, 0).map(|()| copy)
        }
        (Object::List(_), Some(found @ Object::List(_))) => joined(default, &found),
        (_, Some(found)) => Ok(found),
    }
}

fn merge_all(all: Vec<Object>, strategy: Option<&Object>, lists: Option<&Object>) -> Eval {
    if !matches!(
        strategy.map_or(Ok("smart"), Object::as_str)?,
        "smart" | "recurse"
    ) {
        return Err(Stop::Unsupported);
    }
    all.iter().try_fold(Object::dict([])?, |merged, next| {
        let merged = deep_copy(&merged, 0)?;
        merge(&merged, next, flag(lists, false)?, 0).map(|()| merged)
    })
}
