//! The ways in which a grain ends up other than its author meant.

use std::collections::BTreeMap;

use serde::Serialize;

use super::reads::{Block, Module};
use super::sources::{ModulesRun, Sources};
use super::{Grain, Source, entries, lookup, same};
use crate::engine::data::text::{self, some_of};
use crate::engine::data::value::Value;
use crate::engine::results::returns::headline;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Trap {
    /// `not_loaded`, `duplicate_key`, `unreadable_file`, `replaced_block` or `derived_from_static`.
    pub kind: &'static str,
    /// Empty where it is not known which grains it touches.
    pub grains: Vec<String>,
    /// Inert, and ends with what to do.
    pub message: String,
    /// A compound target that reaches the intended minions without the broken grain.
    pub target: Option<String>,
}

impl Trap {
    pub fn bears_on(&self, grain: &str) -> bool {
        self.grains.is_empty() || self.names(grain)
    }

    pub fn names(&self, grain: &str) -> bool {
        self.grains.iter().any(|name| name == grain)
    }

    fn new(kind: &'static str, grains: Vec<String>, message: &str) -> Self {
        Self {
            kind,
            grains,
            message: text::line(message).into_owned(),
            target: None,
        }
    }
}

pub fn find(grains: &BTreeMap<String, Grain>, sources: &Sources) -> Vec<Trap> {
    let disk = sources.disk;
    let files = disk
        .config
        .iter()
        .flatten()
        .flatten()
        .chain(disk.file.iter().flatten());
    let mut traps: Vec<_> = files.filter_map(faulty).collect();
    traps.extend(replaced(sources));
    traps.extend(
        grains
            .iter()
            .filter_map(|(name, grain)| not_loaded(name, grain)),
    );
    traps.extend(
        disk.modules
            .iter()
            .flatten()
            .filter_map(|module| derived(module, grains, sources.modules_run)),
    );
    traps
}

fn faulty(
    Block {
        path,
        grains,
        repeated,
    }: &Block,
) -> Option<Trap> {
    if let Some(error) = repeated {
        let message = format!(
            "The grains in {path} have a duplicate key ({error}). This minion takes the last value \
             without a word; a release before 3008 drops the whole file."
        );
        return Some(Trap::new("duplicate_key", Vec::new(), &message));
    }
    let (kind, fault) = match grains {
        Ok(Value::Map(_) | Value::Nil) => return None,
        Ok(_) => ("unreadable_file", "no map of names to values".to_owned()),
        Err(error) if error.is_duplicate_key() => {
            ("duplicate_key", format!("a duplicate key ({error})"))
        }
        Err(error) => ("unreadable_file", format!("broken YAML ({error})")),
    };
    let message = format!(
        "The grains in {path} have {fault}, so the minion drops that whole file and says so only in \
         its log. Mend it, then refresh the grains."
    );
    Some(Trap::new(kind, Vec::new(), &message))
}

fn replaced(
    Sources {
        in_force, replaced, ..
    }: &Sources,
) -> Option<Trap> {
    let sets = |block: &&Block, name: &str| {
        block
            .grains
            .as_ref()
            .is_ok_and(|grains| lookup(grains, name).is_some())
    };
    let names = replaced
        .iter()
        .filter_map(|block| block.grains.as_ref().ok())
        .flat_map(entries);
    let lost: Vec<_> = names
        .map(|(name, _)| name)
        .filter(|name| !in_force.iter().any(|block| sets(block, name)))
        .collect();
    let loser = replaced
        .iter()
        .find(|block| lost.iter().any(|name| sets(block, name)))?;
    let message = format!(
        "The grains block in {} replaces the one in {} whole, which loses {}. Keep them in one block.",
        in_force.first()?.path,
        loser.path,
        some_of(&lost, 5),
    );
    Some(Trap::new("replaced_block", lost, &message))
}

fn not_loaded(name: &str, grain: &Grain) -> Option<Trap> {
    let on_disk = grain.on_disk.as_ref()?;
    let in_memory = grain
        .value
        .as_ref()
        .map_or("no such grain".into(), headline);
    // `grains_deep_merge` adds a lower source's keys, which looks like keys deleted on disk.
    let is_part = |value: &Value| {
        on_disk.as_map().is_some()
            && entries(on_disk).all(|(key, part)| same(Some(part), lookup(value, &key)))
    };
    let doubt = if grain.value.as_ref().is_some_and(is_part) {
        ", unless grains_deep_merge explains it"
    } else {
        ""
    };
    let message = format!(
        "{name} is edited on disk but not loaded{doubt}: the disk says {}, and the minion has \
         {in_memory}. Refresh the grains.",
        headline(on_disk),
    );
    Some(Trap::new("not_loaded", vec![name.to_owned()], &message))
}

fn derived(module: &Module, grains: &BTreeMap<String, Grain>, runs: ModulesRun) -> Option<Trap> {
    let is_unseen = |source| {
        source == Source::Config || (source == Source::File && runs != ModulesRun::AfterTheFile)
    };
    let is_static = |grain: &Grain| {
        is_unseen(grain.source)
            && grain
                .shadowed
                .iter()
                .all(|hidden| hidden.source != Source::Core)
    };
    let inputs = module
        .reads
        .iter()
        .filter_map(|name| grains.get_key_value(name));
    let inputs: Vec<_> = inputs.filter(|(_, grain)| is_static(grain)).collect();
    let (input, grain) = inputs.first()?;

    let value = |name: &String| grains.get(name).and_then(|grain| grain.value.as_ref());
    let outputs: Vec<_> = module
        .sets
        .iter()
        .filter(|name| !module.reads.contains(*name))
        .collect();
    let is_empty = |value: &Value| !value.is_truthy() && value.as_f64().is_none();
    let empty: Vec<_> = if outputs.iter().any(|name| value(name).is_some()) {
        outputs
            .into_iter()
            .filter(|name| value(name).is_some_and(is_empty))
            .cloned()
            .collect()
    } else {
        outputs.into_iter().cloned().collect()
    };
    if empty.is_empty() {
        return None;
    }
    let message = format!(
        "{} comes out empty, probably because {} derives it from {input}. That is a static grain, \
         and modules run before {} is read. Target {input} directly.",
        some_of(&empty, 3),
        module.path,
        grain.source.describe(None),
    );
    let target = grain
        .value
        .as_ref()
        .or(grain.on_disk.as_ref())
        .and_then(|value| target(input, value));
    Some(Trap {
        target,
        ..Trap::new("derived_from_static", empty, &message)
    })
}

/// The minions that share any of this grain's values.
fn target(name: &str, value: &Value) -> Option<String> {
    let values: Vec<_> = match value {
        Value::List(items) => items.iter().collect(),
        Value::Map(entries) => entries.iter().map(|(key, _)| key).collect(),
        _ => vec![value],
    };
    let literal = |value: &Value| -> String {
        let escaped = |char: char| match char {
            '*' | '?' | '[' => format!("[{char}]"),
            _ if char.is_whitespace() || text::is_active(char) => "?".into(),
            _ => char.into(),
        };
        value.python_str().chars().map(escaped).collect()
    };
    let plain = values
        .into_iter()
        .filter(|value| !matches!(value, Value::List(_) | Value::Map(_)));
    let terms: Vec<_> = plain
        .map(|value| format!("G@{name}:{}", literal(value)))
        .collect();
    (!terms.is_empty()).then(|| terms.join(" or "))
}
