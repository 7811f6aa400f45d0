//! Works out one minion after another, and keeps what the next run can use again.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::memo::Memo;
use super::merging::Top;
use super::minion::{Matchers, Minion, Reads, Scratch};
use super::pillar::{Merger, Pillar};
use super::pillar_files::PillarFile;
use super::state_files::StateFile;
use super::top_file::TopFile;
use super::tree::Environment;
use super::{
    Assignment, Code, FileId, Gap, Given, Item, Kind, Link, Problem, Reached, Settings, Tree,
};
use crate::engine::data::value::{Place, Unknown, Value};
use crate::engine::fleet::{Fleet, MinionIdx};
use crate::engine::jinja::Datum;
use crate::engine::protocol::master::MasterInfo;
use crate::engine::target::nearest;
use crate::engine::target::pattern::GLOB_SYNTAX;

/// How deep includes may nest. Python itself stops at 1,000 nested calls.
const MAX_DEPTH: usize = 300;

#[derive(Clone)]
pub struct Input {
    pub tree: Arc<Tree>,
    pub fleet: Arc<Fleet>,
    pub master: MasterInfo,
    /// Whether the master's cached pillar may stand in for the unknown parts of a fresh one.
    pub may_use_cache: bool,
}

pub struct Compiled {
    pub(super) minion: MinionIdx,
    pub(super) assignment: Arc<Assignment>,
    pub(super) pillar: Pillar,
}

/// One for each thread. It needs a stack of [`Compiler::STACK`] bytes.
#[derive(Default)]
pub struct Compiler {
    memos: Memos,
    reads: Reads,
    matchers: Matchers,
    /// What the matchers and the memos are valid for.
    fleet: Arc<Fleet>,
    setup: Option<(Settings, u64)>,
}

#[derive(Default)]
pub(super) struct Memos {
    pub tops: Memo<TopFile>,
    pub pillar: Memo<PillarFile>,
    pub states: Memo<StateFile>,
}

/// What is valid for one tree.
#[derive(Default)]
pub(super) struct Caches {
    pub tops: HashMap<u64, Arc<Top>>,
    globs: HashMap<u64, Arc<[Arc<str>]>>,
    missing: HashMap<u64, Option<String>>,
}

/// The work on one minion.
pub(super) struct Walk<'w, 'a> {
    pub tree: &'a Tree,
    pub minion: &'w mut Minion<'a>,
    pub memos: &'w mut Memos,
    pub caches: &'w mut Caches,
    pub result: Assignment,
}

/// How a name was come to.
#[derive(Clone)]
pub(super) struct Step {
    pub link: Link,
    /// Where the name stands.
    pub place: Place,
    pub is_sure: bool,
    pub depth: usize,
}

impl Compiler {
    /// A template can nest a list as deeply as it has steps, and freeing that list recurses.
    pub const STACK: usize = 256 << 20;

    pub fn compile(&mut self, input: &Input, minions: &[MinionIdx]) -> Vec<Compiled> {
        self.prepare(input, minions.len());
        let (mut scratch, mut caches) = (Scratch::default(), Caches::default());
        scratch.merger = Merger::new(&input.tree.settings);
        let mut distinct = HashSet::<Arc<Assignment>>::default();
        let one = |&index: &MinionIdx| {
            let minion = &mut Minion::new(
                input,
                index,
                &mut scratch,
                &mut self.reads,
                &mut self.matchers,
            );
            let walk = Walk {
                tree: &input.tree,
                minion,
                memos: &mut self.memos,
                caches: &mut caches,
                result: Assignment::default(),
            };
            let (result, pillar) = walk.run();
            let assignment = distinct.get(&result).cloned().unwrap_or_else(|| {
                let assignment = Arc::new(result);
                distinct.insert(assignment.clone());
                assignment
            });
            Compiled {
                minion: index,
                assignment,
                pillar,
            }
        };
        minions.iter().map(one).collect()
    }

    fn prepare(&mut self, input: &Input, minions: usize) {
        let tree = &*input.tree;
        let names = tree.environments(Kind::States).iter().map(|env| &env.name);
        let setup = Some((
            tree.settings.clone(),
            Datum::fingerprint_of((names.collect::<Vec<_>>(), tree.elsewhere())),
        ));
        if self.setup != setup {
            *self = Self {
                setup,
                ..Self::default()
            };
        }
        if !Arc::ptr_eq(&self.fleet, &input.fleet) {
            self.fleet = input.fleet.clone();
            self.matchers.clear();
        }
        self.memos.tops.keep_valid(tree, minions);
        self.memos.pillar.keep_valid(tree, minions);
        self.memos.states.keep_valid(tree, minions);
    }
}

impl Walk<'_, '_> {
    fn run(mut self) -> (Assignment, Pillar) {
        self.minion.begin(Kind::Pillar, self.pillar_before_files());
        let fresh = self.compile_pillar();
        let input = self.minion.input;
        let errors = self.result.errors.len();
        self.compile_states(fresh.clone());

        if input.may_use_cache
            && self.result.of(Kind::States).has_gaps()
            && let Ok(Value::Map(cached)) = input.fleet.pillar(self.minion.index)
        {
            let without_cache = std::mem::take(&mut self.result.unknown);
            self.result.errors.truncate(errors);
            self.result.given[Kind::States as usize] = Given::default();
            self.compile_states(Pillar::OrCached(
                (fresh.clone(), Pillar::new(cached)).into(),
            ));
            let left = std::mem::take(&mut self.result.unknown);
            let mark = |gap: Gap| Gap {
                is_from_cache: !left.contains(&gap),
                ..gap
            };
            let marked: Vec<_> = without_cache.into_iter().map(mark).collect();
            let new = left.iter().filter(|gap| !marked.contains(gap)).cloned();
            self.result.unknown = marked.iter().cloned().chain(new).collect();
        }
        for given in &mut self.result.given {
            given.used.sort_unstable();
            given.used.dedup();
        }
        (self.result, fresh)
    }

    fn compile_states(&mut self, pillar: Pillar) {
        self.minion.begin(Kind::States, pillar);
        if self.match_top(Kind::States) {
            self.follow_states();
        }
        let modules = &self.tree.settings.master_tops;
        if !modules.is_empty() {
            let top = self.tree.top_files(Kind::States).next();
            let place = top
                .map(|it| self.tree.file(it).place(1))
                .unwrap_or_default();
            let message = format!("`master_tops` ({}) may add states", modules.join(", "));
            self.result
                .open(Kind::States, &Unknown::new(place.clone(), message), &place);
        }
    }

    /// The items of the matching entries, in the order in which Salt renders them.
    pub(super) fn top_items(&self, kind: Kind) -> Vec<(Step, Item)> {
        let mut items: Vec<(Step, Item)> = Vec::new();
        let mut environments: Vec<&Arc<str>> = Vec::new();
        for (number, (entry, is_sure)) in self.result.of(kind).entries.iter().enumerate() {
            for (at, item) in entry.items.iter().enumerate() {
                let is_repeat = |(step, other): &(Step, Item)| {
                    step.is_sure
                        && other.doubt.is_none()
                        && other.name == item.name
                        && other.env == item.env
                };
                if kind == Kind::Pillar && items.iter().any(is_repeat) {
                    continue;
                }
                for env in [&entry.env, &item.env] {
                    environments.extend((!environments.contains(&env)).then_some(env));
                }
                let link = Link::Top {
                    entry: number as u32,
                    item: at as u32,
                };
                items.push((
                    Step {
                        link,
                        place: item.place.clone(),
                        is_sure: *is_sure,
                        depth: 0,
                    },
                    item.clone(),
                ));
            }
        }
        if environments.len() > 1 {
            items.sort_by_key(|(_, item)| environments.iter().position(|env| **env == item.env));
        }
        items
    }

    /// The step to an item, and its name. `None` if the name is unknown.
    pub(super) fn named<'i>(
        &mut self,
        kind: Kind,
        mut step: Step,
        item: &'i Item,
    ) -> Option<(Step, &'i Arc<str>)> {
        if let Some(doubt) = &item.doubt {
            self.result.doubt(doubt, &item.place);
            step.is_sure = false;
        }
        step.place = item.place.clone();
        let name = item
            .name
            .as_ref()
            .inspect_err(|it| self.result.open(kind, it, &item.place));
        Some((step, name.ok()?))
    }

    /// The names that a glob matches, or else the name itself.
    pub(super) fn expanded(&mut self, kind: Kind, env: &str, name: &Arc<str>) -> Vec<Arc<str>> {
        let env = if name.contains(GLOB_SYNTAX) {
            self.tree.environment(kind, env)
        } else {
            None
        };
        let names = env
            .map(|env| self.caches.matching(kind, env, name))
            .filter(|it| !it.is_empty());
        names.map_or_else(|| vec![name.clone()], |it| it.to_vec())
    }

    /// Finds the file of a name, or reports why there is none.
    pub(super) fn locate(
        &mut self,
        kind: Kind,
        step: &Step,
        env_name: &str,
        name: &str,
    ) -> Option<FileId> {
        let tree = self.tree;
        let env = tree.environment(kind, env_name);
        let is_available = kind == Kind::Pillar || tree.is_available(env_name);
        let unknown = |message: String| Unknown::new(step.place.clone(), message);
        let problem = match (env, tree.incomplete(kind)) {
            (Some(env), _) if is_available && let Some(file) = env.find(name) => return Some(file),
            (None, Some(why)) => Err(unknown(format!(
                "the environment `{env_name}` was not read: {why}"
            ))),
            _ if tree.is_elsewhere(name) => {
                Err(unknown(format!("`{name}` is kept outside these roots")))
            }
            (Some(env), _) if is_available => {
                let is_optional =
                    |(env, other): &(Arc<str>, Arc<str>)| **env == *env_name && **other == *name;
                if kind == Kind::Pillar
                    && (env.deployed_at.is_empty()
                        || self.result.of(kind).top.optional.iter().any(is_optional))
                {
                    return None;
                }
                let fix = self
                    .caches
                    .missing
                    .entry(Datum::fingerprint_of((kind, env_name, name)));
                let fix = fix
                    .or_insert_with(|| fix_for_missing(tree, kind, env, name))
                    .clone();
                Ok(missing(kind, &step.place, env_name, name).with_fix(fix))
            }
            (Some(_), _) => Ok(Problem::new(
                Code::MissingEnvironment,
                &step.place,
                format!("`env_order` leaves out the environment `{env_name}`"),
            )),
            (None, None) => Ok(Problem::new(
                Code::MissingEnvironment,
                &step.place,
                format!("the {} roots have no environment `{env_name}`", kind.noun()),
            )),
        };
        match problem {
            Ok(problem) => self.fail(step, [problem]),
            Err(unknown) => self.result.open(kind, &unknown, &step.place),
        }
        None
    }

    pub(super) fn too_deep(&mut self, kind: Kind, step: &Step) -> Option<Unknown> {
        let unknown = || {
            Unknown::new(
                step.place.clone(),
                format!("the includes nest over {MAX_DEPTH} deep"),
            )
        };
        (step.depth > MAX_DEPTH)
            .then(unknown)
            .inspect(|it| self.result.open(kind, it, &step.place))
    }

    /// Returns the file's index in the minion's list.
    pub(super) fn reach(&mut self, kind: Kind, file: FileId, step: &Step) -> u32 {
        let files = &mut self.result.given[kind as usize].files;
        let known = files
            .iter()
            .position(|it| it.file == file && it.is_sure >= step.is_sure);
        files.extend(known.is_none().then_some(Reached {
            file,
            link: step.link,
            is_sure: step.is_sure,
        }));
        known.unwrap_or(files.len() - 1) as u32
    }

    pub(super) fn note_used<'p>(
        &mut self,
        kind: Kind,
        env: &str,
        paths: impl IntoIterator<Item = &'p String>,
    ) {
        let Some(env) = self.tree.environment(kind, env) else {
            return;
        };
        let used = &mut self.result.given[kind as usize].used;
        for path in paths {
            match env.at(path) {
                Some(file) => used.push(file),
                None => used.extend(env.under(path)),
            }
        }
    }

    /// An error on a path that Salt may not take is not reported.
    pub(super) fn fail(&mut self, step: &Step, problems: impl IntoIterator<Item = Problem>) {
        if step.is_sure {
            for problem in problems {
                self.result.fail(problem);
            }
        }
    }
}

impl Caches {
    pub fn matching(&mut self, kind: Kind, env: &Environment, glob: &str) -> Arc<[Arc<str>]> {
        let names = self
            .globs
            .entry(Datum::fingerprint_of((kind, &env.name, glob)));
        names.or_insert_with(|| env.matching(glob).into()).clone()
    }
}

pub(super) fn missing(kind: Kind, place: &Place, env: &str, name: &str) -> Problem {
    Problem::new(
        Code::MissingSls,
        place,
        format!("there is no {} SLS `{name}` in `{env}`", kind.noun()),
    )
}

pub(super) fn fix_for_missing(
    tree: &Tree,
    kind: Kind,
    env: &Environment,
    name: &str,
) -> Option<String> {
    if let Some(kind) = name.strip_prefix("match:") {
        return Some(format!("write `match: {kind}`, with a space"));
    }
    if let Some(stem) = name
        .strip_suffix(".sls")
        .filter(|it| env.find(it).is_some())
    {
        return Some(format!("write `{stem}`"));
    }
    if env.names.binary_search_by(|it| (**it).cmp(name)).is_ok() {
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
    let meant =
        nearest(&name, env.names.iter().map(AsRef::as_ref)).filter(|it| it.len() <= name.len() + 2);
    meant.map(|it| format!("write `{it}`"))
}
