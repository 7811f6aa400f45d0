//! Works out one minion after another, and keeps what the next run can use again.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::edges::{Edge, Resolver, Target};
use super::matching::render_error;
use super::memo::{Memo, Rendering};
use super::merging::Top;
use super::minion::{Matchers, Minion, Reads, Scratch};
use super::pillar::{Merger, Pillar};
use super::pillar_files::PillarFile;
use super::state_files::StateFile;
use super::top_file::TopFile;
use super::{Assignment, FileId, Gap, Given, Kind, Link, Problem, Reached, Settings, Tree};
use crate::engine::data::value::{Unknown, Value};
use crate::engine::fleet::{Fleet, MinionIdx};
use crate::engine::jinja::Datum;
use crate::engine::protocol::master::MasterInfo;

/// How deep includes may nest. Python itself stops at 1,000 nested calls.
const MAX_DEPTH: usize = 300;

/// Each edge to follow: how it is reached, and its place among its entry's edges.
type Order = Vec<(Step, usize)>;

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
pub(super) struct Caches<'t> {
    pub resolver: Resolver<'t>,
    pub tops: HashMap<u64, Arc<Top>>,
    /// By a rendering's fingerprint.
    pub plans: HashMap<u64, Plan>,
    /// The names that this minion has rendered. It is kept only for its memory.
    pub seen: HashSet<u64>,
}

/// Where a rendered file leads.
pub(super) struct Plan {
    pub edges: Rc<[Edge]>,
    pub used: Vec<FileId>,
}

/// The work on one minion.
pub(super) struct Walk<'w, 'm, 't> {
    pub tree: &'t Tree,
    pub minion: &'w mut Minion<'m>,
    pub memos: &'w mut Memos,
    pub caches: &'w mut Caches<'t>,
    pub result: Assignment,
}

/// How a name was come to.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub link: Link,
    pub is_sure: bool,
    pub depth: usize,
}

impl Step {
    /// The index of its entry, for a step out of a top file.
    pub fn entry(self) -> usize {
        match self.link {
            Link::Top { entry, .. } => entry as usize,
            Link::Include { .. } => 0,
        }
    }

    /// The step along `edge`, out of the file at this index of the minion's list.
    pub fn include(self, parent: u32, edge: &Edge, tree: &Tree, file: FileId) -> Self {
        // An include that stands in an imported file has no line in this one.
        let line = if edge.place.file == tree.file(file).contents.path {
            edge.place.line as u32
        } else {
            1
        };
        Self {
            link: Link::Include { parent, line },
            is_sure: self.is_sure && edge.doubt.is_none(),
            depth: self.depth + 1,
        }
    }
}

impl Compiler {
    /// A template can nest a list as deeply as it has steps, and freeing that list recurses.
    pub const STACK: usize = 256 << 20;

    pub fn compile(&mut self, input: &Input, minions: &[MinionIdx]) -> Vec<Compiled> {
        self.prepare(input, minions.len());
        let resolver = Resolver::new(&input.tree);
        let mut caches = Caches {
            resolver,
            tops: HashMap::default(),
            plans: HashMap::default(),
            seen: HashSet::default(),
        };
        let mut scratch = Scratch::default();
        scratch.merger = Merger::new(&input.tree.settings);
        let mut distinct = HashSet::<Arc<Assignment>>::default();
        let mut compiled = Vec::with_capacity(minions.len());
        for &index in minions {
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
            compiled.push(Compiled {
                minion: index,
                assignment,
                pillar,
            });
        }
        compiled
    }

    fn prepare(&mut self, input: &Input, minions: usize) {
        let tree = &*input.tree;
        let environments = Kind::BOTH.map(|kind| tree.environments(kind));
        let names = environments.into_iter().flatten().map(|env| &env.name);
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

impl Walk<'_, '_, '_> {
    fn run(mut self) -> (Assignment, Pillar) {
        self.minion.begin(Kind::Pillar, self.pillar_before_files());
        let fresh = self.compile_pillar();
        let input = self.minion.input;
        self.result.pillar_errors = self.result.errors.len();
        self.compile_states(fresh.clone());

        if input.may_use_cache
            && self.result.of(Kind::States).has_gaps()
            && let Ok(Value::Map(cached)) = input.fleet.pillar(self.minion.index)
        {
            let without_cache = std::mem::take(&mut self.result.unknown);
            self.result.errors.truncate(self.result.pillar_errors);
            self.result.given[Kind::States] = Given::default();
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

    /// The edges of each matching entry, and the order in which Salt renders them: by environment.
    pub(super) fn top_edges(&mut self, kind: Kind) -> (Vec<Rc<[Edge]>>, Order) {
        let entries = &self.result.given[kind].entries;
        let edges: Vec<_> = entries
            .iter()
            .map(|(entry, _)| self.caches.resolver.entry(kind, entry))
            .collect();
        let (mut order, mut environments) = (Vec::with_capacity(32), Vec::new());
        for (number, ((entry, is_sure), edges)) in entries.iter().zip(&edges).enumerate() {
            for (at, edge) in edges.iter().enumerate() {
                let link = Link::Top {
                    entry: number as u32,
                    item: edge.item,
                };
                order.push((
                    Step {
                        link,
                        is_sure: *is_sure && edge.doubt.is_none(),
                        depth: 0,
                    },
                    at,
                ));
            }
            for env in [&entry.env]
                .into_iter()
                .chain(edges.iter().map(|it| &it.env))
            {
                environments.extend((!environments.contains(&env)).then_some(env));
            }
        }
        if environments.len() > 1 {
            order.sort_by_key(|(step, at)| {
                environments
                    .iter()
                    .position(|env| **env == edges[step.entry()][*at].env)
            });
        }
        (edges, order)
    }

    /// The file that the edge leads to. Otherwise it records why there is none.
    pub(super) fn follow(
        &mut self,
        kind: Kind,
        step: Step,
        edge: &Edge,
    ) -> Result<FileId, Option<Unknown>> {
        if let Some(doubt) = &edge.doubt {
            self.result.doubt(doubt, &edge.place);
        }
        let is_optional =
            |(env, name): &(Arc<str>, Arc<str>)| *env == edge.env && *name == edge.name;
        let unknown = match &edge.target {
            Target::File(file) if step.depth <= MAX_DEPTH => return Ok(*file),
            Target::File(_) => Unknown::new(
                edge.place.clone(),
                format!("the includes nest over {MAX_DEPTH} deep"),
            ),
            Target::Unknown(unknown) => unknown.clone(),
            Target::Broken(problem)
                if problem.code != super::Code::MissingSls
                    || !self.result.of(kind).top.optional.iter().any(is_optional) =>
            {
                self.fail(step, [problem.clone()]);
                return Err(None);
            }
            Target::Broken(_) | Target::Nothing => return Err(None),
        };
        self.result.open(kind, &unknown, &edge.place);
        Err(Some(unknown))
    }

    /// Returns the file's index in the minion's list.
    pub(super) fn reach(
        &mut self,
        kind: Kind,
        file: FileId,
        Step { link, is_sure, .. }: Step,
    ) -> u32 {
        let files = &mut self.result.given[kind].files;
        let known = files
            .iter()
            .position(|it| it.file == file && it.is_sure >= is_sure);
        files.extend(known.is_none().then_some(Reached {
            file,
            link,
            is_sure,
        }));
        known.unwrap_or(files.len() - 1) as u32
    }

    /// An error on a path that Salt may not take is only a risk.
    pub(super) fn fail(&mut self, step: Step, problems: impl IntoIterator<Item = Problem>) {
        for problem in problems {
            if step.is_sure {
                self.result.fail(problem);
            } else {
                self.result.risk(&problem);
            }
        }
    }

    pub(super) fn note_possible_failure<T>(&mut self, rendering: &Rendering<T>) {
        if let Some(problem) = rendering.possible_failure.as_ref().and_then(render_error) {
            self.result.risk(&problem);
        }
    }

    /// A Python file includes nothing unless it has the word.
    pub(super) fn unrendered(&mut self, file: FileId, unknown: &Unknown) {
        let file = self.tree.file(file);
        let may_include = |text: &str| !text.starts_with("#!py") || text.contains("include");
        if file.contents.text().map_or(true, may_include) {
            self.result.open(file.kind, unknown, &file.place(1));
        } else {
            self.result.doubt(unknown, &file.place(1));
        }
    }
}
