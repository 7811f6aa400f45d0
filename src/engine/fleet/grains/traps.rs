//! Common mistakes that give a grain an unintended value.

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
    /// The affected grains. Empty if they are not known.
    pub grains: Vec<String>,
    /// Escaped text that ends with what to do.
    pub message: String,
    /// A compound target that reaches the intended minions without the broken grain.
    pub target: Option<String>,
}

impl Trap {
    pub fn may_affect(&self, grain: &str) -> bool {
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
    let mut traps: Vec<_> = files.filter_map(broken_file).collect();
    traps.extend(replaced(sources));
    for (name, grain) in grains {
        traps.extend(not_loaded(name, grain));
    }
    for module in disk.modules.iter().flatten() {
        traps.extend(derived(module, grains, sources.modules_run));
    }
    traps
}

fn broken_file(block: &Block) -> Option<Trap> {
    let path = &block.path;
    if let Some(error) = &block.repeated {
        let message = format!(
            "The grains in {path} have a duplicate key ({error}). This minion silently uses the \
             last value; a release before 3008 ignores the whole file."
        );
        return Some(Trap::new("duplicate_key", Vec::new(), &message));
    }
    let (kind, error) = match &block.grains {
        Ok(Value::Map(_) | Value::Nil) => return None,
        Ok(_) => ("unreadable_file", "no map of names to values".to_owned()),
        Err(error) if error.duplicate_key().is_some() => {
            ("duplicate_key", format!("a duplicate key ({error})"))
        }
        Err(error) => ("unreadable_file", format!("broken YAML ({error})")),
    };
    let message = format!(
        "The grains in {path} have {error}, so the minion ignores the whole file and reports that \
         only in its log. Fix the file, then refresh the grains."
    );
    Some(Trap::new(kind, Vec::new(), &message))
}

fn replaced(sources: &Sources) -> Option<Trap> {
    let (applied, replaced) = (&sources.applied, &sources.replaced);
    let sets = |block: &&Block, name: &str| {
        block
            .grains
            .as_ref()
            .is_ok_and(|grains| lookup(grains, name).is_some())
    };
    let blocks = replaced.iter().flat_map(|block| &block.grains);
    let lost: Vec<_> = blocks
        .flat_map(entries)
        .map(|(name, _)| name)
        .filter(|name| !applied.iter().any(|block| sets(block, name)))
        .collect();
    let replaced_block = replaced
        .iter()
        .find(|block| lost.iter().any(|name| sets(block, name)))?;
    let message = format!(
        "The grains block in {} completely replaces the one in {}, which loses {}. Keep them in one block.",
        applied.first()?.path,
        replaced_block.path,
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
    let caveat = if grain.value.as_ref().is_some_and(is_part) {
        ", unless grains_deep_merge explains it"
    } else {
        ""
    };
    let message = format!(
        "{name} is edited on disk but not loaded{caveat}: the disk says {}, and the minion has \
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
    let outputs = module.sets.difference(&module.reads);
    let is_empty = |value: &Value| !value.is_truthy() && value.as_f64().is_none();
    let has_output = outputs.clone().any(|name| value(name).is_some());
    let empty = outputs.filter(|name| !has_output || value(name).is_some_and(is_empty));
    let empty: Vec<_> = empty.cloned().collect();
    if empty.is_empty() {
        return None;
    }
    let message = format!(
        "{} is empty, probably because {} derives it from {input}. That is a static grain, and \
         modules run before {} is read. Target {input} directly.",
        some_of(&empty, 3),
        module.path,
        grain.source.describe(None),
    );
    let mut trap = Trap::new("derived_from_static", empty, &message);
    let value = grain.value.as_ref().or(grain.on_disk.as_ref());
    trap.target = value.and_then(|value| target(input, value));
    Some(trap)
}

/// A target for the minions that share any of this grain's values.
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
