//! The states of a rendered orchestration as Salt will run them.
//!
//! `state.orchestrate_show_sls` gives them before `extend`, `exclude` and `use` are applied.

use crate::engine::data::value::Value;
use crate::engine::target::pattern::Glob;

/// One module's part under a state id.
pub struct Declaration {
    pub id: String,
    pub module: String,
    sls: String,
    /// Its function and its arguments. Of two with one name, the first counts.
    pub items: Vec<Value>,
}

/// `exclude` is the argument of that name. The error is an id that is extended and is not there.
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
    Ok(all)
}

impl Declaration {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.items.iter().find_map(|it| it.get(name))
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
