//! Compares what was worked out for a minion with its own `state.show_top`.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Assignment, Given, Kind};
use crate::engine::call::redact::MASK;
use crate::engine::data::value::Value;
use crate::engine::results::returns;
use crate::engine::target::pattern::Glob;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Comparison {
    /// It has all that is certain, and nothing that was ruled out. `settled` were unknown.
    Agrees {
        settled: Vec<String>,
    },
    /// Each name is `env:name`.
    Differs {
        extra: Vec<String>,
        missing: Vec<String>,
    },
    /// It gave no list, for example during a state run.
    Refused {
        message: String,
    },
    NoAnswer,
}

pub fn compare(assignment: &Assignment, answer: Option<&Value>) -> Comparison {
    let Some(answer) = answer else {
        return Comparison::NoAnswer;
    };
    let Some(environments) = answer.as_map() else {
        return Comparison::Refused {
            message: returns::headline(answer),
        };
    };
    let given = assignment.of(Kind::States);
    let ours = given.names(Kind::States);
    let theirs = environments.iter().flat_map(|(env, names)| {
        let env = env.python_str();
        let is_its_mask =
            |it: &&&str| it.ends_with(MASK) && Glob::new(it).matches(&env) == Ok(true);
        let env = match ours.keys().find(is_its_mask) {
            Some(mask) if !ours.contains_key(&*env) => mask.to_string(),
            _ => env.into(),
        };
        let names = names.as_list().unwrap_or_default().iter();
        names.map(move |name| format!("{env}:{}", name.python_str()))
    });
    let theirs: BTreeSet<_> = theirs.collect();
    let [sure, maybe] = [true, false].map(|are_sure| {
        let names = ours
            .values()
            .flatten()
            .filter(|(.., is_sure)| *is_sure == are_sure);
        names
            .filter_map(|(_, item, _)| Some(format!("{}:{}", item.env, item.name.as_ref().ok()?)))
            .collect::<BTreeSet<_>>()
    });
    let (settled, extra): (Vec<_>, Vec<_>) = theirs
        .difference(&sure)
        .cloned()
        .partition(|it| given.is_open || maybe.contains(it));
    let missing: Vec<_> = sure.difference(&theirs).cloned().collect();
    if extra.is_empty() && missing.is_empty() {
        let settled = masked(settled, given);
        Comparison::Agrees { settled }
    } else {
        let [extra, missing] = [extra, missing].map(|names| masked(names, given));
        Comparison::Differs { extra, missing }
    }
}

/// The minion may have an older secret in a name. A mask is all stars, so as a glob it fits any.
fn masked(names: Vec<String>, given: &Given) -> Vec<String> {
    let items = given.entries.iter().flat_map(|(entry, _)| &entry.items);
    let with_secrets = items.filter(|it| it.has_secret());
    let masks = with_secrets.filter_map(|it| Some(format!("{}:{}", it.env, it.shown_name()?)));
    let masks: Vec<_> = masks.collect();
    let mask = |name: String| {
        let fits = |mask: &&String| Glob::new(mask).matches(&name) != Ok(false);
        masks.iter().find(fits).cloned().unwrap_or(name)
    };
    names.into_iter().map(mask).collect()
}
