//! Which sources define a grain, and their precedence.

use super::reads::{Block, Disk};
use super::{Definition, Source, builtin, lookup};
use crate::engine::data::value::Value;
use crate::engine::protocol::master::Release;

/// When a minion runs its `_grains` modules. Whatever runs later wins, and sees what ran earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModulesRun {
    BeforeTheFile,
    AfterTheFile,
    /// Each release series changed the order at a different point, and this release is untested.
    Unknown,
}

impl ModulesRun {
    pub fn on(live: &Value) -> Self {
        match super::release(live).map(|Release { major, minor }| (major, minor)) {
            Some((..3006, _) | (3006, ..=9) | (3008, ..=4)) => Self::BeforeTheFile,
            Some((3006, 29..) | (3007, 16..)) => Self::AfterTheFile,
            _ => Self::Unknown,
        }
    }
}

pub struct Sources<'a> {
    pub disk: &'a Disk,
    pub modules_run: ModulesRun,
    /// The configuration's `grains` blocks that apply, and those that they replace.
    pub applied: Vec<&'a Block>,
    pub replaced: Vec<&'a Block>,
    pub configured: Value,
}

impl<'a> Sources<'a> {
    pub fn new(disk: &'a Disk, live: &Value) -> Self {
        let readable = |level: &'a Vec<Block>| {
            level
                .iter()
                .filter(|block| block.grains.is_ok())
                .collect::<Vec<_>>()
        };
        let levels = disk.config.iter().flatten().map(readable);
        let mut levels: Vec<_> = levels.filter(|level| !level.is_empty()).collect();
        let applied = levels.pop().unwrap_or_default();
        let mut configured = Value::Map(Vec::new());
        for grains in applied.iter().flat_map(|block| &block.grains) {
            merge(&mut configured, grains);
        }
        Self {
            disk,
            modules_run: ModulesRun::on(live),
            applied,
            replaced: levels.concat(),
            configured,
        }
    }

    /// The definitions of a grain, highest precedence first.
    pub fn definitions(&self, name: &str) -> Vec<Definition> {
        let guessed = |source, path| Definition {
            source,
            value: None,
            inferred: true,
            path,
        };
        let file = self
            .disk
            .file
            .iter()
            .flatten()
            .filter_map(|block| written(Source::File, block, name));
        let modules = self
            .disk
            .modules
            .iter()
            .flatten()
            .filter(|module| module.sets.contains(name));
        let modules = modules
            .rev()
            .map(|module| guessed(Source::Module, Some(module.path.clone())));
        let core = builtin::is_core(name).then(|| guessed(Source::Core, None));

        let mut found: Vec<_> = file.chain(modules).chain(core).collect();
        found.sort_by_key(|definition| match definition.source {
            Source::Module if self.modules_run != ModulesRun::BeforeTheFile => 0,
            Source::Core if builtin::is_set_after_the_file(name) => 1,
            _ => 2,
        });
        [self.in_config(name), found].concat()
    }

    fn in_config(&self, name: &str) -> Vec<Definition> {
        let within = |blocks: &[&Block]| -> Vec<_> {
            blocks
                .iter()
                .rev()
                .filter_map(|block| written(Source::Config, block, name))
                .collect()
        };
        let mut found = within(&self.applied);
        let Some(last) = found.first_mut() else {
            return found;
        };
        last.value = lookup(&self.configured, name).cloned();
        // Lists and maps are merged across the files of one level, so only scalars override.
        if matches!(last.value, Some(Value::List(_) | Value::Map(_))) {
            found.truncate(1);
        }
        [found, within(&self.replaced)].concat()
    }
}

fn written(source: Source, block: &Block, name: &str) -> Option<Definition> {
    let value = lookup(block.grains.as_ref().ok()?, name)?.clone();
    Some(Definition {
        source,
        value: Some(value),
        inferred: false,
        path: Some(block.path.clone()),
    })
}

/// Merges as a minion merges the files of one folder: maps by key, lists without duplicates.
fn merge(into: &mut Value, from: &Value) {
    match (into, from) {
        (Value::Map(into), Value::Map(from)) => {
            for (key, value) in from {
                match into.iter_mut().find(|(known, _)| known == key) {
                    Some((_, earlier)) => merge(earlier, value),
                    None => into.push((key.clone(), value.clone())),
                }
            }
        }
        (Value::List(into), Value::List(from)) => {
            let new: Vec<_> = from
                .iter()
                .filter(|item| !into.contains(item))
                .cloned()
                .collect();
            into.extend(new);
        }
        (into, from) => *into = from.clone(),
    }
}
