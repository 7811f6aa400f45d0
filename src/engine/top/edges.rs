//! Resolves the names in a top file or an `include` to files. The result is the same for every minion.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::memo;
use super::tree::Environment;
use super::{Code, Entry, FileId, Item, Kind, Problem, Tree};
use crate::engine::data::value::{Place, Unknown};
use crate::engine::jinja::{self, Datum};
use crate::engine::target::nearest;
use crate::engine::target::pattern::GLOB_SYNTAX;

/// One name, or one of the names that a glob stands for.
pub struct Edge {
    pub env: Arc<str>,
    pub name: Arc<str>,
    /// For messages.
    pub shown_name: Arc<str>,
    /// Equal for one name in one environment.
    pub key: u64,
    pub place: Place,
    /// Why it may not be there.
    pub doubt: Option<Unknown>,
    /// Its item's index in the entry or the `include`.
    pub item: u32,
    pub target: Target,
}

pub enum Target {
    File(FileId),
    Broken(Problem),
    /// It may lead to any file.
    Unknown(Unknown),
    /// Salt passes over it in silence.
    Nothing,
}

pub struct Resolver<'t> {
    tree: &'t Tree,
    entries: HashMap<Arc<Entry>, Rc<[Edge]>>,
    globs: HashMap<u64, Rc<[Arc<str>]>>,
    fixes: HashMap<u64, Option<String>>,
    imports: HashMap<FileId, Vec<FileId>>,
}

impl<'t> Resolver<'t> {
    pub fn new(tree: &'t Tree) -> Self {
        Self {
            tree,
            entries: HashMap::default(),
            globs: HashMap::default(),
            fixes: HashMap::default(),
            imports: HashMap::default(),
        }
    }

    pub fn entry(&mut self, kind: Kind, entry: &Arc<Entry>) -> Rc<[Edge]> {
        if let Some(edges) = self.entries.get(entry) {
            return edges.clone();
        }
        let mut edges = Vec::new();
        for (at, item) in entry.items.iter().enumerate() {
            edges.extend(self.item(kind, at, item, |it, name| {
                Ok(it.expanded(kind, &item.env, name))
            }));
        }
        self.entries
            .entry(entry.clone())
            .or_insert(edges.into())
            .clone()
    }

    /// `names` says what the item's name stands for.
    pub fn item(
        &mut self,
        kind: Kind,
        at: usize,
        item: &Item,
        names: impl FnOnce(&mut Self, &Arc<str>) -> Result<Vec<Arc<str>>, Problem>,
    ) -> Vec<Edge> {
        let masked = item.name.as_ref().ok().and(item.masked_name.as_ref());
        let edge = |name: Arc<str>, target| Edge {
            shown_name: masked.unwrap_or(&name).clone(),
            key: memo::key(kind, &item.env, &name),
            env: item.env.clone(),
            name,
            place: item.place.clone(),
            doubt: item.doubt.clone(),
            item: at as u32,
            target: match masked {
                Some(masked) => without_name(target, masked),
                None => target,
            },
        };
        match item.name.as_ref().map(|name| names(self, name)) {
            Err(unknown) => vec![edge("".into(), Target::Unknown(unknown.clone()))],
            Ok(Err(problem)) => vec![edge("".into(), Target::Broken(problem))],
            Ok(Ok(names)) => names
                .into_iter()
                .map(|name| edge(name.clone(), self.locate(kind, item, &name)))
                .collect(),
        }
    }

    /// The names that a glob matches, or else the name itself.
    pub fn expanded(&mut self, kind: Kind, env: &str, name: &Arc<str>) -> Vec<Arc<str>> {
        match name
            .contains(GLOB_SYNTAX)
            .then(|| self.matching(kind, env, name))
        {
            Some(names) if self.may_match_elsewhere(name) => {
                [&names[..], std::slice::from_ref(name)].concat()
            }
            Some(names) if !names.is_empty() => names.to_vec(),
            _ => vec![name.clone()],
        }
    }

    pub fn may_match_elsewhere(&self, name: &str) -> bool {
        name.contains(GLOB_SYNTAX) && self.tree.is_elsewhere(name)
    }

    pub fn matching(&mut self, kind: Kind, env: &str, glob: &str) -> Rc<[Arc<str>]> {
        let find = || {
            self.tree
                .environment(kind, env)
                .map(|it| it.matching(glob))
                .unwrap_or_default()
                .into()
        };
        self.globs
            .entry(Datum::fingerprint_of((kind, env, glob)))
            .or_insert_with(find)
            .clone()
    }

    /// The files at these paths, or in these folders.
    pub fn files<'p>(
        &self,
        kind: Kind,
        env: &str,
        paths: impl IntoIterator<Item = &'p String>,
    ) -> Vec<FileId> {
        let Some(env) = self.tree.environment(kind, env) else {
            return Vec::new();
        };
        let files = paths
            .into_iter()
            .flat_map(|path| env.at(path).into_iter().chain(env.under(path)));
        files.collect()
    }

    /// Adds what these files would import, at any depth, if a state renders them as templates.
    pub fn add_imports(&mut self, files: &mut Vec<FileId>) {
        let (tree, mut seen, mut next) = (self.tree, HashSet::from_iter(files.iter().copied()), 0);
        while let Some(&id) = files.get(next) {
            let imports = self.imports.entry(id).or_insert_with(|| {
                let file = tree.file(id);
                let paths =
                    jinja::named_imports(file.contents.text().unwrap_or_default(), &file.relative);
                paths
                    .filter_map(|path| tree.at(file.kind, &file.env, &path))
                    .collect()
            });
            files.extend(imports.iter().filter(|it| seen.insert(**it)));
            next += 1;
        }
    }

    fn locate(
        &mut self,
        kind: Kind,
        Item {
            env: env_name,
            place,
            ..
        }: &Item,
        name: &str,
    ) -> Target {
        let tree = self.tree;
        let is_available = kind == Kind::Pillar || tree.is_available(env_name);
        let unknown = |message: String| Target::Unknown(Unknown::new(place.clone(), message));
        let no_env = |message: String| {
            Target::Broken(Problem::new(Code::MissingEnvironment, place, message))
        };
        match (tree.environment(kind, env_name), tree.incomplete(kind)) {
            (Some(env), _) if is_available && let Some(file) = env.find(name) => Target::File(file),
            (None, Some(why)) => {
                let flag = if kind == Kind::States {
                    "--states"
                } else {
                    "--pillar"
                };
                unknown(format!(
                    "the environment `{env_name}` was not read: {why}; give it with {flag} {env_name}=DIR"
                ))
            }
            _ if tree.is_elsewhere(name) => {
                unknown(format!("`{name}` is kept outside these roots"))
            }
            (Some(env), _) if kind == Kind::Pillar && env.deployed_at.is_empty() => Target::Nothing,
            (Some(env), _) if is_available => {
                // Jinja may make a missing name for every minion, and a suggestion is slow to find.
                let has_time = self.fixes.len() < MAX_SUGGESTIONS;
                let fix = self.fixes.entry(memo::key(kind, env_name, name));
                let fix = fix.or_insert_with(|| {
                    has_time
                        .then(|| fix_for_missing(tree, kind, env, name))
                        .flatten()
                });
                let message = format!("there is no {} SLS `{name}` in `{env_name}`", kind.noun());
                Target::Broken(Problem::new(Code::MissingSls, place, message).with_fix(fix.clone()))
            }
            (Some(_), _) => no_env(format!(
                "`env_order` leaves out the environment `{env_name}`"
            )),
            (None, None) => no_env(format!(
                "the {} roots have no environment `{env_name}`",
                kind.noun()
            )),
        }
    }
}

/// The usual messages would quote the secret in the name.
fn without_name(target: Target, masked: &str) -> Target {
    let message = format!("`{masked}` leads to no file in these roots");
    match target {
        Target::Broken(it) => Target::Broken(Problem::new(it.code, &it.place, message)),
        Target::Unknown(it) => Target::Unknown(Unknown::new(it.place, message)),
        Target::File(_) | Target::Nothing => target,
    }
}

const MAX_SUGGESTIONS: usize = 200;

fn fix_for_missing(tree: &Tree, kind: Kind, env: &Environment, name: &str) -> Option<String> {
    if let Some(kind) = name.strip_prefix("match:") {
        return Some(format!("write `match: {kind}`, with a space"));
    }
    if let Some(stem) = name
        .strip_suffix(".sls")
        .filter(|it| env.find(it).is_some())
    {
        return Some(advice_to_write(stem));
    }
    if !env.matching(name).is_empty() {
        return Some("rename the file: Salt reads each dot in a name as a folder".into());
    }
    if let Some(other) = tree
        .environments(kind)
        .iter()
        .find(|it| it.find(name).is_some())
    {
        return Some(format!(
            "it is in the environment `{}`; name it there, or copy it",
            other.name
        ));
    }
    let name = name.replace('/', ".");
    let top = tree.settings.state_top.trim_end_matches(".sls");
    let names = env.names.iter().map(AsRef::as_ref).filter(|it| *it != top);
    // Any two very short names are alike.
    let meant = nearest(&name, names).filter(|it| name.len() > 2 && it.len() <= name.len() + 2);
    meant.map(advice_to_write)
}

pub(super) fn advice_to_write(name: &str) -> String {
    format!("write `{name}`")
}
