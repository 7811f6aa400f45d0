//! The states of a rendered orchestration as Salt will run them.
//!
//! `state.orchestrate_show_sls` gives them before `extend`, `exclude`, `use`, `names` and the
//! requisites are applied.

use crate::engine::data::value::Value;
use crate::engine::target::pattern::{GLOB_SYNTAX, Glob};

/// One module's part under a state id.
#[derive(Clone)]
pub struct Declaration {
    pub id: String,
    pub module: String,
    sls: String,
    /// Its function and its arguments. Of two with one name, the first counts.
    pub items: Vec<Value>,
}

/// In the order in which they run. `exclude` is the argument of that name. The error is an id that
/// is extended and is not there.
pub fn declarations(high: &Value, exclude: Option<&Value>) -> Result<Vec<Declaration>, String> {
    let list = |key| high.get(key).and_then(Value::as_list).unwrap_or_default();
    let mut excluded = list("__exclude__").to_vec();
    match exclude {
        Some(Value::List(items)) => excluded.extend_from_slice(items),
        Some(Value::Str(names)) => excluded.extend(names.split(',').map(|it| it.trim().into())),
        _ => {}
    }
    // Salt passes over an item with two keys.
    excluded.retain(|it| it.as_map().is_none_or(|keys| keys.len() == 1));
    let files = excluded
        .iter()
        .filter_map(|it| it.as_str().or(it.text("sls")));
    let files: Vec<_> = files.collect();

    let mut all = read(high);
    for mut extension in list("__extend__").iter().flat_map(read) {
        if files.contains(&&*extension.sls) {
            continue;
        }
        match find(&all, &extension.module, &extension.id) {
            Some(at) => drop(all[at].items.splice(..0, extension.items)),
            None => {
                let owner = all.iter().find(|it| it.id == extension.id);
                extension.sls = owner.ok_or(&extension.id)?.sls.clone();
                all.push(extension);
            }
        }
    }
    inherit(&mut all);
    all.retain(|it| {
        let has_file = |glob: &&str| Glob::new(glob).matches(&it.sls) == Ok(true);
        !files.iter().any(has_file) && !excluded.iter().any(|one| one.text("id") == Some(&it.id))
    });
    all.sort_by_cached_key(Declaration::order);
    let all: Vec<_> = all
        .into_iter()
        .flat_map(Declaration::for_each_name)
        .collect();
    Ok(after_requisites(&all))
}

/// Each state comes after those that it waits for. In a cycle, Salt runs none of them.
fn after_requisites(all: &[Declaration]) -> Vec<Declaration> {
    let mut waits_for = vec![Vec::new(); all.len()];
    for (own, declaration) in all.iter().enumerate() {
        let named = |requisite: String| {
            let names = declaration.named_by(&requisite).into_iter();
            names.flat_map(|(module, name)| {
                (0..all.len()).filter(move |at| all[*at].is_named(module, &name))
            })
        };
        for requisite in super::planned::REQUISITES {
            for ending in ["", "_any", "_all"] {
                waits_for[own].extend(named(format!("{requisite}{ending}")));
            }
        }
        waits_for[own].extend(named("prereq_in".into()));
        let reversed = super::planned::REQUISITES.map(|it| format!("{it}_in"));
        for other in reversed
            .into_iter()
            .chain(["prereq".into()])
            .flat_map(named)
        {
            waits_for[other].push(own);
        }
    }
    let (mut ordered, mut is_seen) = (Vec::new(), vec![false; all.len()]);
    // Each with whether all that it waits for is listed.
    let mut left: Vec<_> = (0..all.len()).rev().map(|at| (at, false)).collect();
    while let Some((at, is_ready)) = left.pop() {
        if is_ready {
            ordered.push(all[at].clone());
        } else if !std::mem::replace(&mut is_seen[at], true) {
            left.push((at, true));
            left.extend(waits_for[at].iter().rev().map(|it| (*it, false)));
        }
    }
    ordered
}

impl Declaration {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.items.iter().find_map(|it| it.get(name))
    }

    /// `names` makes a state for each name, which may have arguments of its own.
    fn for_each_name(self) -> Vec<Self> {
        let Some(names) = self.get("names").and_then(Value::as_list) else {
            return vec![self];
        };
        let first_times = names
            .iter()
            .enumerate()
            .filter(|(at, it)| !names[..*at].contains(it));
        let with_name = |(_, entry): (usize, &Value)| {
            let (name, own) = match entry.as_map() {
                Some([(name, own), ..]) => (name, own.as_list().unwrap_or_default()),
                _ => (entry, &[][..]),
            };
            let name = Value::map([("name", name.clone())]);
            let items = own.iter().rev().chain([&name]).chain(&self.items);
            Self {
                items: items.cloned().collect(),
                ..self.clone()
            }
        };
        first_times.map(with_name).collect()
    }

    /// A negative number counts back from `last`. Equal numbers go by module and name.
    fn order(&self) -> (i64, String) {
        const NONE: i64 = i64::MAX / 4;
        const LAST: i64 = 2 * NONE;
        let order = self.get("order");
        let number = match (order.and_then(Value::as_i64), order.and_then(Value::as_str)) {
            (Some(number @ 0..), _) => number,
            (Some(negative), _) => LAST + negative,
            (_, Some("first")) => 0,
            (_, Some("last")) => LAST,
            _ => NONE,
        };
        let name = self
            .get("name")
            .map_or(self.id.as_str().into(), Value::python_str);
        (number, format!("{}{name}", self.module))
    }

    /// Whether a requisite with this module and glob means it.
    fn is_named(&self, module: Option<&str>, glob: &str) -> bool {
        let fits = |text: &str| {
            text == glob
                || (glob.contains(GLOB_SYNTAX) && Glob::new(glob).matches(text) == Ok(true))
        };
        let has_name =
            || fits(&self.id) || self.get("name").and_then(Value::as_str).is_some_and(fits);
        match module {
            Some("sls") => fits(&self.sls),
            Some(module) if module != "id" => module == self.module && has_name(),
            _ => has_name(),
        }
    }

    /// The module, if one is given, and the name of each state that a requisite names.
    pub fn named_by(&self, requisite: &str) -> Vec<(Option<&str>, String)> {
        let lists = self
            .items
            .iter()
            .filter_map(|it| it.get(requisite)?.as_list());
        let named = lists.flatten().map(|it| match it.as_map() {
            Some([(module, name), ..]) => (module.as_str(), name.python_str().into()),
            _ => (None, it.python_str().into()),
        });
        named.collect()
    }
}

fn read(high: &Value) -> Vec<Declaration> {
    let mut all = Vec::new();
    for (id, body) in high.as_map().unwrap_or_default() {
        for (module, items) in body.as_map().unwrap_or_default() {
            all.extend(items.as_list().map(|items| Declaration {
                id: id.python_str().into(),
                module: module.python_str().into(),
                sls: body.text("__sls__").unwrap_or_default().into(),
                // In the file, the later of two arguments counts.
                items: items.iter().rev().cloned().collect(),
            }));
        }
    }
    all.retain(|it| !it.id.starts_with("__") && !it.module.starts_with("__"));
    all
}

fn find(all: &[Declaration], module: &str, name: &str) -> Option<usize> {
    let by_name = |it: &Declaration| it.get("name").and_then(Value::as_str) == Some(name);
    let at = |is_meant: &dyn Fn(&Declaration) -> bool| {
        all.iter()
            .position(|it| it.module == module && is_meant(it))
    };
    at(&|it| it.id == name).or_else(|| at(&by_name))
}

/// `use` and `use_in` give a state the arguments of another as defaults.
fn inherit(all: &mut [Declaration]) {
    let is_inherited = |item: &&Value| match item.as_map() {
        Some([(key, _)]) => key.as_str().is_some_and(|key| {
            let key = key.trim_end_matches("_in").trim_end_matches("_any");
            !["name", "names", "use"].contains(&key) && !super::planned::REQUISITES.contains(&key)
        }),
        _ => false,
    };
    let mut defaults = Vec::new();
    for (own, declaration) in all.iter().enumerate() {
        for requisite in ["use", "use_in"] {
            for (module, name) in declaration.named_by(requisite) {
                let others: Vec<_> = match module.unwrap_or(&declaration.module) {
                    "sls" => (0..all.len()).filter(|at| all[*at].sls == name).collect(),
                    module => find(all, module, &name).into_iter().collect(),
                };
                for other in others {
                    let (heir, source) = if requisite == "use" {
                        (own, other)
                    } else {
                        (other, own)
                    };
                    let items = all[source].items.iter().filter(is_inherited);
                    defaults.push((heir, Vec::from_iter(items.cloned())));
                }
            }
        }
    }
    // Of two that a state uses, the later counts.
    for (heir, items) in defaults.into_iter().rev() {
        all[heir].items.extend(items);
    }
}
