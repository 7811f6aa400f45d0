//! Renders the top files of one kind for a minion, and finds the entries that it matches.

use std::sync::Arc;

use super::compiler::Walk;
use super::memo::{self, Rendering, Request};
use super::top_file::TopFile;
use super::tree::Environment;
use super::{Code, Entry, FileId, Kind, Problem, Tree, merging};
use crate::engine::data::value::{Place, Unknown, Value};
use crate::engine::jinja::Failure;
use crate::engine::protocol::master::Release;
use crate::engine::protocol::publish::TargetKind;

/// The environments whose top file is read, in order.
fn searched(tree: &Tree, kind: Kind) -> Vec<&Environment> {
    let (settings, all) = (&tree.settings, tree.environments(kind));
    let only = |name: &str| tree.environment(kind, name).into_iter().collect();
    match kind {
        Kind::States if let Some(name) = &settings.state_top_saltenv => only(name),
        Kind::States if !settings.env_order.is_empty() => {
            let names: indexmap::IndexSet<_> = settings.env_order.iter().collect();
            names
                .into_iter()
                .filter_map(|name| tree.environment(kind, name))
                .collect()
        }
        Kind::Pillar if let Some(name) = &settings.pillarenv => only(name),
        Kind::Pillar if settings.pillar_source_merging_strategy == "none" => only("base"),
        _ => all.iter().collect(),
    }
}

impl Walk<'_, '_, '_> {
    /// Returns false if Salt raises an error, so that the minion gets nothing of this kind.
    pub(super) fn match_top(&mut self, kind: Kind) -> bool {
        let tree = self.tree;
        let by_chance = by_chance(tree, kind, self.minion.input.master.release);
        let (mut rendered, mut may_be_unread) = (Vec::new(), None);
        for env in searched(tree, kind) {
            match self.top_files(kind, env) {
                Some(files) => rendered.push((&*env.name, files)),
                None if kind == Kind::States => return false,
                // The pillar keeps the top files that were read before the broken one.
                None if by_chance.is_none() => break,
                None => may_be_unread.clone_from(&by_chance),
            }
        }
        let files = rendered
            .iter()
            .map(|(env, files)| (*env, files.iter().flat_map(|it| &it.result).collect()));
        let files: Vec<(_, Vec<_>)> = files.collect();
        let top = self
            .caches
            .tops
            .entry(merging::fingerprint(kind, &files))
            .or_insert_with(|| merging::merge(kind, &files, tree, by_chance).into());
        let top = Arc::clone(top);
        self.result.given[kind].top = top.clone();
        let matched = top
            .fault
            .clone()
            .map_or_else(|| self.matching_entries(kind, &top.entries), Err);
        match matched {
            Ok(mut entries) => {
                if let Some(doubt) = &may_be_unread {
                    for (entry, is_sure) in &mut entries {
                        *is_sure = false;
                        self.result.doubt(doubt, &entry.place);
                    }
                }
                self.result.given[kind].entries = entries;
            }
            Err(fault) => {
                self.result.fail(with_consequence(kind, fault));
                return false;
            }
        }
        true
    }

    /// The environment's top file, and those that it includes. `None` if one stops the search.
    fn top_files(&mut self, kind: Kind, env: &Environment) -> Option<Vec<Arc<Rendering<TopFile>>>> {
        let Some(main) = env.at(&self.tree.settings.state_top) else {
            return Some(Vec::new());
        };
        let main = self.top_file(kind, main)?;
        let (mut files, mut seen) = (vec![main.clone()], Vec::new());
        for item in main.result.iter().flat_map(|top| &top.includes) {
            let names = match (&item.name, &item.doubt, kind) {
                (Err(unknown), ..) | (_, Some(unknown), _) => {
                    self.result.open(kind, unknown, &item.place);
                    continue;
                }
                (Ok(glob), None, Kind::States) => self
                    .caches
                    .resolver
                    .matching(kind, &env.name, glob)
                    .to_vec(),
                (Ok(name), None, Kind::Pillar) => vec![name.clone()],
            };
            for name in names {
                if let Some(file) = env.find(&name).filter(|it| !seen.contains(it)) {
                    seen.push(file);
                    self.result.given[kind].included_tops.push(file);
                    match self.top_file(kind, file) {
                        None if kind == Kind::States => return None,
                        included => files.extend(included),
                    }
                }
            }
        }
        Some(files)
    }

    /// `None` if it fails to render.
    fn top_file(&mut self, kind: Kind, id: FileId) -> Option<Arc<Rendering<TopFile>>> {
        let (tree, file) = (self.tree, self.tree.file(id));
        let request = Request {
            key: memo::key(kind, &file.env, &file.relative),
            file: id,
            sls: "",
            variables: &Value::Nil,
        };
        let rendering = self.memos.tops.get(&request, self.minion);
        let imports = rendering
            .imports
            .iter()
            .filter_map(|path| tree.at(kind, &file.env, path));
        self.result.given[kind]
            .top_files
            .extend(imports.chain([id]));
        self.note_possible_failure(&rendering);
        match &rendering.result {
            Ok(top) => {
                for (unknown, place) in &top.unknown {
                    self.result.open(kind, unknown, place);
                }
            }
            Err(Failure::Unknown(unknown)) => self.result.open(kind, unknown, &file.place(1)),
            Err(failure @ Failure::Error(..)) => {
                self.result
                    .fail(with_consequence(kind, render_error(failure)?));
                return None;
            }
        }
        Some(rendering)
    }

    fn matching_entries(
        &mut self,
        kind: Kind,
        entries: &[Arc<Entry>],
    ) -> Result<Vec<(Arc<Entry>, bool)>, Problem> {
        let mut matched: Vec<(Arc<Entry>, bool)> = Vec::new();
        let pillarenv = if kind == Kind::Pillar {
            self.tree.settings.pillarenv.as_deref()
        } else {
            None
        };
        for entry in entries
            .iter()
            .filter(|it| pillarenv.is_none_or(|env| *env == *it.env))
        {
            // Salt empties the `match` item of an entry that matches. An alias shares that item.
            let shares_item = |(other, _): &&(Arc<Entry>, bool)| {
                other.match_item == entry.match_item && other.place.file == entry.place.file
            };
            let emptied_by = if kind == Kind::States && entry.match_item.is_some() {
                matched.iter().find(shares_item)
            } else {
                None
            };
            let verdict = match (&entry.kind, emptied_by) {
                (Ok(None), _) => continue,
                (Err(unknown), _) => Err(unknown.clone()),
                (_, Some((other, false))) => Err(Unknown::new(
                    other.place.clone(),
                    "this entry shares its `match` with a later one",
                )),
                (_, Some(_)) => self.minion.matches(entry, TargetKind::Compound),
                (Ok(Some(target_kind)), None) => self.minion.matches(entry, *target_kind),
            };
            let doubt = match (verdict, &entry.doubt) {
                (Ok(Some(false)), _) => continue,
                (Err(unknown), _) => unknown,
                (_, Some(doubt)) => doubt.clone(),
                (Ok(None), None) => {
                    return Err(Problem::new(
                        Code::InvalidTarget,
                        &entry.place,
                        "Salt's matcher raises an error on this target",
                    ));
                }
                (Ok(Some(true)), None) if emptied_by.is_some() => {
                    let message = "an alias shares this `match` with an earlier entry, and Salt fails if both match";
                    return Err(Problem::new(Code::MalformedTop, &entry.place, message));
                }
                (Ok(Some(true)), None) => {
                    entry.fault_if_matched.clone().map_or(Ok(()), Err)?;
                    matched.push((entry.clone(), true));
                    continue;
                }
            };
            self.result.doubt(&doubt, &entry.place);
            matched.push((entry.clone(), false));
        }
        Ok(matched)
    }
}

/// Some releases read the pillar tops in an order that changes with each start of the master.
pub(super) fn by_chance(tree: &Tree, kind: Kind, release: Option<Release>) -> Option<Unknown> {
    let is_fixed = release
        .is_some_and(|it| it >= Release::new(3008, 4) || (it.major == 3006 && it.minor >= 29));
    if kind == Kind::States || is_fixed {
        return None;
    }
    let place: Place = tree.file(tree.top_files(kind).nth(1)?).place(1);
    Some(Unknown::new(
        place,
        "this release of Salt reads the pillar tops in an order that is by chance",
    ))
}

pub(super) fn render_error(failure: &Failure) -> Option<Problem> {
    let Failure::Error(place, message) = failure else {
        return None;
    };
    let code = if failure.is_repeated_key() {
        Code::DuplicateKey
    } else {
        Code::RenderError
    };
    Some(Problem::new(code, place, message).with_fix(default_for(message)))
}

/// How to give a default to the grain or pillar key that the message says is undefined.
fn default_for(message: &str) -> Option<String> {
    let name = message.strip_suffix("` is undefined")?.rsplit('`').next()?;
    let mut steps = name
        .split(['.', '[', ']', '\''])
        .filter(|it| !it.is_empty());
    let (object, path) = (steps.next()?, steps.collect::<Vec<_>>());
    match (object, &path[..]) {
        ("env", []) => Some("write `saltenv`".into()),
        _ if name.contains('(') || name.matches('[').count() != name.matches("['").count() => None,
        ("grains" | "pillar", [key]) => Some(format!("write `{object}.get('{key}')`")),
        ("grains" | "pillar", [_, ..]) => Some(format!(
            "write `salt['{object}.get']('{}')`",
            path.join(":")
        )),
        _ => None,
    }
}

fn with_consequence(kind: Kind, mut problem: Problem) -> Problem {
    problem.message += match kind {
        Kind::States => "; the minion gets no states at all",
        Kind::Pillar => "; the pillar fails, which blocks every state",
    };
    problem
}
