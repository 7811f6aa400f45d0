//! Combines the top files of all environments, and those that they include, as Salt does.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexMap;

use super::top_file::{Section, TopFile};
use super::{Code, Entry, Item, Kind, Problem, Tree};
use crate::engine::data::value::{Place, Unknown};
use crate::engine::jinja::Datum;

/// The entries that count, in the order of matching.
#[derive(Debug, Default)]
pub struct Top {
    fingerprint: u64,
    pub entries: Vec<Arc<Entry>>,
    /// Salt raises an error, and gives nothing.
    pub fault: Option<Problem>,
    /// What Salt drops in silence, each with the entries that are lost.
    pub remarks: Vec<(Problem, Vec<Arc<Entry>>)>,
    /// The pillar names that may be missing, with their environments.
    pub optional: Vec<(Arc<str>, Arc<str>)>,
}

impl PartialEq for Top {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl Eq for Top {}

impl Hash for Top {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}

/// Each environment that was searched, with its top file and then those that it includes.
pub type TopFiles<'a> = [(&'a str, Vec<&'a TopFile>)];

pub fn fingerprint(kind: Kind, files: &TopFiles) -> u64 {
    let each = files.iter().map(|(env, files)| {
        (
            env,
            files.iter().map(|it| it.fingerprint).collect::<Vec<_>>(),
        )
    });
    Datum::fingerprint_of((kind, each.collect::<Vec<_>>()))
}

/// `by_chance` is set where the order of the environments changes with each start of the master.
pub fn merge(kind: Kind, files: &TopFiles, tree: &Tree, by_chance: Option<Unknown>) -> Top {
    let strategy = match kind {
        Kind::States => tree.settings.top_file_merging_strategy.as_str(),
        Kind::Pillar => "pillar",
    };
    let mut merger = Merger {
        joins: strategy == "merge_all",
        by_chance,
        ..Merger::default()
    };
    let mut files = files.to_vec();
    match strategy {
        "pillar" | "merge_all" => {
            for section in files.iter().flat_map(|(_, files)| sections(files)) {
                merger.add(section);
            }
        }
        "same" => {
            let default = files
                .iter()
                .find(|(env, _)| *env == tree.settings.default_top);
            for (env, own) in &files {
                let files = match default {
                    Some((_, default)) if sections(own).next().is_none() => default,
                    _ => own,
                };
                for section in sections(files).filter(|it| *it.env == **env) {
                    merger.add(section);
                }
            }
        }
        _ => {
            files.sort_by_key(|(env, _)| *env != "base");
            for (env, files) in &files {
                for section in sections(files) {
                    merger.add_by_default_strategy(env, section);
                }
            }
        }
    }
    merger.finish(kind, fingerprint(kind, &files))
}

fn sections<'a>(files: &[&'a TopFile]) -> impl Iterator<Item = &'a Section> {
    files.iter().flat_map(|file| &file.sections)
}

type Targets = IndexMap<Arc<str>, Vec<Arc<Entry>>, foldhash::fast::RandomState>;

#[derive(Default)]
struct Merger {
    joins: bool,
    by_chance: Option<Unknown>,
    /// A target has several entries only if it is in doubt which counts.
    environments: IndexMap<Arc<str>, Targets>,
    top: Top,
}

impl Merger {
    fn add_by_default_strategy(&mut self, top_env: &str, section: &Section) {
        let known = self.environments.get(&section.env);
        let earlier = || known.into_iter().flat_map(|it| it.values().flatten());
        let why = match earlier().find_map(|it| it.doubt.clone()) {
            _ if top_env == "base" => return self.add(section),
            _ if *section.env != *top_env => {
                format!("the top file of `{top_env}` can give only the section `{top_env}`")
            }
            _ if known.is_none() => return self.add(section),
            Some(doubt) if earlier().all(|it| it.doubt.is_some()) => {
                let entries = section
                    .entries
                    .iter()
                    .map(|it| it.doubted(&doubt))
                    .collect();
                return self.add(&Section {
                    env: section.env.clone(),
                    place: section.place.clone(),
                    entries,
                    fault: None,
                });
            }
            _ => format!("an earlier top file already has a section `{top_env}`"),
        };
        // Branches often carry a copy of one top file, and then nothing is lost.
        let names = |entry: &Entry| {
            entry
                .items
                .iter()
                .map(|it| it.name.clone())
                .collect::<Vec<_>>()
        };
        let is_lost = |entry: &&Arc<Entry>| {
            !earlier().any(|it| it.target == entry.target && names(it) == names(entry))
        };
        let lost: Vec<_> = section.entries.iter().filter(is_lost).cloned().collect();
        if !lost.is_empty() {
            let problem = Problem::new(
                Code::IgnoredSection,
                &section.place,
                format!("Salt ignores this section: {why}"),
            );
            self.top.remarks.push((problem, lost));
        }
    }

    fn add(&mut self, section: &Section) {
        self.top.fault = self.top.fault.take().or(section.fault.clone());
        for entry in &section.entries {
            if entry.ignores_missing {
                let names = entry.items.iter().flat_map(|item| item.name.clone());
                self.top
                    .optional
                    .extend(names.map(|name| (entry.env.clone(), name)));
            }
            let targets = self.environments.entry(section.env.clone()).or_default();
            let known = targets.entry(entry.target.clone()).or_default();
            let Some(old) = known.last().cloned() else {
                known.push(entry.clone());
                continue;
            };
            let chance = if old.top_env == entry.top_env {
                None
            } else {
                self.by_chance.as_ref()
            };
            let unusual = (self.joins
                && (has_unsure_map(&old) || has_unsure_map(entry) || known.len() > 1))
                .then(|| {
                    Unknown::new(
                        entry.place.clone(),
                        "saltscope cannot join these two entries",
                    )
                });
            match entry
                .doubt
                .as_ref()
                .or(chance)
                .or(entry.kind.as_ref().err())
                .or(unusual.as_ref())
            {
                Some(doubt) => {
                    *known = known
                        .iter()
                        .chain([entry])
                        .map(|it| it.doubted(it.doubt.as_ref().unwrap_or(doubt)))
                        .collect()
                }
                None if self.joins && old.doubt.is_some() => known.push(entry.clone()),
                None if self.joins => *known = vec![joined(&old, entry)],
                None => {
                    self.top
                        .remarks
                        .push((replaced(&old, &entry.place), vec![old]));
                    *known = vec![entry.clone()];
                }
            }
        }
    }

    fn finish(mut self, kind: Kind, fingerprint: u64) -> Top {
        for targets in self.environments.into_values() {
            let first = self.top.entries.len();
            self.top.entries.extend(targets.into_values().flatten());
            if kind == Kind::Pillar {
                self.top.entries[first..].sort_by_key(|entry| entry.order);
            }
        }
        let mut certain = self.top.entries.iter().filter(|it| it.doubt.is_none());
        let fault = self
            .top
            .fault
            .or_else(|| certain.find_map(|it| it.fault.clone()));
        Top {
            fingerprint,
            fault,
            ..self.top
        }
    }
}

fn replaced(old: &Entry, by: &Place) -> Problem {
    let message = format!("the entry at {by} has the same target, and replaces this one");
    Problem::new(Code::ReplacedKey, &old.place, message)
        .with_fix("move the names into one of the two".to_owned())
}

/// Joining may drop the map that is at fault, or may keep one that is not there.
fn has_unsure_map(entry: &Entry) -> bool {
    let has_fault = entry.fault.is_some() || entry.fault_if_matched.is_some();
    let is_doubtful = |map: &Entry| map.items.iter().any(|it| it.doubt != entry.doubt);
    entry
        .last_map
        .as_ref()
        .is_some_and(|map| has_fault || is_doubtful(map))
}

/// `merge_all` keeps the last map of the two lists, and then their plain names.
fn joined(old: &Entry, new: &Entry) -> Arc<Entry> {
    let mut both = old.clone();
    both.items.retain(|it| !it.is_in_map);
    let is_added =
        |item: &&Item| !item.is_in_map && both.items.iter().all(|it| it.name != item.name);
    let added: Vec<_> = new.items.iter().filter(is_added).cloned().collect();
    both.items.extend(added);
    both.last_map = new.last_map.clone().or(both.last_map);
    if let Some(map) = &both.last_map {
        (both.kind, both.match_item) = (map.kind.clone(), map.match_item);
        both.items.splice(..0, map.items.iter().cloned());
    }
    both.fault = both.fault.or(new.fault.clone());
    both.fault_if_matched = None;
    both.sealed()
}
