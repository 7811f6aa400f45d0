//! What each minion gets, and why.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::compiler::{Compiled, Input};
use super::merging::Top;
use super::pillar::Pillar;
use super::{ByKind, Entry, FileId, Item, Kind, Tree};
use crate::engine::data::value::{Place, Unknown};
use crate::engine::fleet::{Fleet, MinionIdx, MinionSet};
use crate::engine::protocol::master::MasterInfo;
use crate::engine::target::Verdict;
use crate::engine::target::pattern::Glob;

/// The result for a fleet.
pub struct Assignments {
    pub tree: Arc<Tree>,
    pub fleet: Arc<Fleet>,
    pub master: MasterInfo,
    /// Each distinct entry that the top files have for some minion.
    pub entries: Vec<(Kind, Arc<Entry>)>,
    /// Each distinct result with its minions, in the order of their first ids.
    pub groups: Vec<(Arc<Assignment>, Vec<MinionIdx>)>,
    /// For each minion that was asked about, its group and its fresh pillar.
    pub(super) minions: Vec<Option<(usize, Pillar)>>,
}

/// The result for one minion.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Assignment {
    pub(super) given: ByKind<Given>,
    /// Each of these fails its highstate.
    pub errors: Vec<Problem>,
    /// How many of the first errors are the pillar's.
    pub(super) pillar_errors: usize,
    pub unknown: Vec<Gap>,
}

/// The states, or the pillar, of one minion.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Given {
    pub(super) top: Arc<Top>,
    /// The entries that match in Salt's order, each with whether that is certain.
    pub entries: Vec<(Arc<Entry>, bool)>,
    pub files: Vec<Reached>,
    /// Other files that those import or name in a `salt://` address.
    pub used: Vec<FileId>,
    /// The top files, and what they import.
    pub top_files: Vec<FileId>,
    /// Those of them that a top file's `include` names.
    pub included_tops: Vec<FileId>,
    /// It may get any other SLS too.
    pub is_open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reached {
    pub file: FileId,
    pub link: Link,
    pub is_sure: bool,
}

/// What first leads to an SLS file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Link {
    /// Indexes into [`Given::entries`], and into that entry's items.
    Top { entry: u32, item: u32 },
    /// An index into [`Given::files`], and a line of that file.
    Include { parent: u32, line: u32 },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Problem {
    pub place: Place,
    pub code: Code,
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gap {
    pub unknown: Unknown,
    /// The master's cached pillar gave the answer in its place.
    pub is_from_cache: bool,
    /// It is an error that Salt runs into if an unknown turns out one way.
    pub is_risk: bool,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    NoTop,
    RenderError,
    DuplicateKey,
    MalformedTop,
    MissingSls,
    MissingEnvironment,
    BadInclude,
    InvalidTarget,
    SuspectTarget,
    MatchesNobody,
    PillarInPillarTop,
    ReplacedKey,
    IgnoredSection,
    IgnoredOption,
    HiddenSls,
    GetsNothing,
    DeadFile,
    SecretByGrain,
    Unknown,
}

impl Problem {
    pub fn new(code: Code, place: &Place, message: impl Into<String>) -> Self {
        Self {
            place: place.clone(),
            code,
            message: message.into(),
            fix: None,
        }
    }

    pub fn with_fix(self, fix: impl Into<Option<String>>) -> Self {
        Self {
            fix: fix.into(),
            ..self
        }
    }
}

impl Gap {
    pub fn message(&self) -> String {
        let note = if self.is_from_cache {
            "; the cached pillar stands in"
        } else {
            ""
        };
        format!("{}{note}", self.unknown.message)
    }
}

impl Assignment {
    pub fn of(&self, kind: Kind) -> &Given {
        &self.given[kind]
    }

    pub(super) fn fail(&mut self, problem: Problem) {
        if !self.errors.contains(&problem) {
            self.errors.push(problem);
        }
    }

    /// `place` is for an unknown that has none, such as missing grains.
    pub(super) fn doubt(&mut self, unknown: &Unknown, place: &Place) {
        let place = if unknown.place.file.is_empty() {
            place
        } else {
            &unknown.place
        };
        let unknown = Unknown::new(place.clone(), unknown.message.clone());
        if self.unknown.iter().all(|gap| gap.unknown != unknown) {
            self.unknown.push(Gap {
                unknown,
                is_from_cache: false,
                is_risk: false,
            });
        }
    }

    pub(super) fn risk(&mut self, problem: &Problem) {
        let message = format!("if Salt gets here, it fails: {}", problem.message);
        let gap = Gap {
            unknown: Unknown::new(problem.place.clone(), message),
            is_from_cache: false,
            is_risk: true,
        };
        if !self.unknown.contains(&gap) {
            self.unknown.push(gap);
        }
    }

    /// An unknown that may hide any SLS.
    pub(super) fn open(&mut self, kind: Kind, unknown: &Unknown, place: &Place) {
        self.given[kind].is_open = true;
        self.doubt(unknown, place);
    }
}

impl Given {
    /// Whether it may get more than is certain.
    pub fn has_gaps(&self) -> bool {
        self.is_open
            || self.entries.iter().any(|(_, is_sure)| !is_sure)
            || self.files.iter().any(|it| !it.is_sure)
    }

    /// The names of the top files by environment, as Salt lists them, each with whether it is certain.
    pub fn names(&self, kind: Kind) -> IndexMap<&str, Vec<(&Entry, &Item, bool)>> {
        let mut names: IndexMap<&str, Vec<(&Entry, &Item, bool)>> = IndexMap::new();
        for (entry, is_sure) in &self.entries {
            if *is_sure {
                names.entry(&entry.env).or_default();
            }
            for item in entry.items.iter().filter(|item| item.name.is_ok()) {
                let (listed, is_sure) = (
                    names.entry(&item.env).or_default(),
                    *is_sure && item.doubt.is_none(),
                );
                let is_repeat = |(_, other, was_sure): &(_, &Item, bool)| {
                    other.name == item.name && *was_sure >= is_sure
                };
                if kind == Kind::States || !listed.iter().any(is_repeat) {
                    listed.push((entry, item, is_sure));
                }
            }
        }
        names
    }

    /// The entry that leads to this file, and the files from there to it, with the line that names each.
    pub fn chain(&self, tree: &Tree, reached: &Reached) -> (&Entry, Vec<(FileId, Place)>) {
        let (mut steps, mut reached) = (Vec::new(), reached);
        loop {
            match reached.link {
                Link::Include { parent, line } => {
                    let parent = &self.files[parent as usize];
                    steps.insert(
                        0,
                        (reached.file, tree.file(parent.file).place(line as usize)),
                    );
                    reached = parent;
                }
                Link::Top { entry, item } => {
                    let entry = &self.entries[entry as usize].0;
                    steps.insert(0, (reached.file, entry.items[item as usize].place.clone()));
                    return (entry, steps);
                }
            }
        }
    }

    /// `web* (top.sls:4) > nginx > logrotate`.
    pub fn describe_chain(&self, tree: &Tree, reached: &Reached) -> String {
        let (entry, steps) = self.chain(tree, reached);
        let names = steps.iter().filter_map(|(file, _)| tree.file(*file).name());
        let parts: Vec<_> = [format!("'{}' ({})", entry.shown_target, entry.place)]
            .into_iter()
            .chain(names)
            .collect();
        parts.join(" > ")
    }
}

/// The SLS files that a name or a glob of names stands for.
pub struct Selection {
    pub kind: Kind,
    is_chosen: Vec<bool>,
    /// It may name an SLS that is kept outside the roots.
    glob: Glob,
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        !self.is_chosen.contains(&true)
    }

    pub fn files<'g>(&self, given: &'g Given) -> impl Iterator<Item = &'g Reached> {
        given
            .files
            .iter()
            .filter(|it| self.is_chosen[it.file.0 as usize])
    }

    pub fn verdict(&self, assignment: &Assignment) -> Verdict {
        let given = assignment.of(self.kind);
        let is_named = |item: &Item| {
            item.doubt.is_none()
                && item
                    .name
                    .as_ref()
                    .is_ok_and(|it| self.glob.matches(it) == Ok(true))
        };
        let named = || {
            given
                .entries
                .iter()
                .any(|(entry, is_sure)| *is_sure && entry.items.iter().any(is_named))
        };
        match self.files(given).map(|it| it.is_sure).max() {
            Some(true) => Verdict::Match,
            None if given.is_open && self.is_empty() && named() => Verdict::Match,
            None if !given.is_open => Verdict::NoMatch,
            _ => Verdict::Unknown,
        }
    }
}

impl Assignments {
    pub fn new(input: Input, compiled: impl IntoIterator<Item = Compiled>) -> Self {
        let mut compiled: Vec<_> = compiled.into_iter().collect();
        compiled.sort_by_key(|it| it.minion);
        let mut minions: Vec<_> = input.fleet.minions().map(|_| None).collect();
        let mut groups = IndexMap::<Arc<Assignment>, Vec<MinionIdx>, RandomState>::default();
        let mut by_address = HashMap::default();
        for Compiled {
            minion,
            assignment,
            pillar,
        } in compiled
        {
            // Keeping the `Arc` stops another from getting its address.
            let (at, _) = by_address
                .entry(Arc::as_ptr(&assignment))
                .or_insert_with(|| {
                    let entry = groups.entry(assignment.clone());
                    let at = entry.index();
                    entry.or_default();
                    (at, assignment)
                });
            groups[*at].push(minion);
            minions[minion.index()] = Some((*at, pillar));
        }
        let tops = groups
            .keys()
            .flat_map(|it| Kind::BOTH.map(|kind| (kind, &it.of(kind).top)));
        let tops: IndexSet<_, RandomState> = tops.collect();
        let entries = tops
            .into_iter()
            .flat_map(|(kind, top)| top.entries.iter().map(move |it| (kind, it)));
        let entries: IndexSet<_, RandomState> = entries.collect();
        let entries = entries
            .into_iter()
            .map(|(kind, entry)| (kind, entry.clone()))
            .collect();
        Self {
            entries,
            tree: input.tree,
            fleet: input.fleet,
            master: input.master,
            groups: groups.into_iter().collect(),
            minions,
        }
    }

    pub fn of(&self, minion: MinionIdx) -> Option<&Assignment> {
        let (group, _) = self.minions.get(minion.index())?.as_ref()?;
        Some(&self.groups[*group].0)
    }

    pub fn of_id(&self, id: &str) -> Option<&Assignment> {
        self.of(self.fleet.find(id)?)
    }

    /// `pattern` is a name or a glob, with dots or slashes, and may start with `ENV:`.
    pub fn select(&self, kind: Kind, pattern: &str) -> Selection {
        let (env, name) = pattern
            .split_once(':')
            .map_or((None, pattern), |(env, name)| (Some(env), name));
        let glob = Glob::new(&name.replace('/', "."));
        let is_chosen = self.tree.files().map(|(_, file)| {
            let is_there = file.kind == kind && env.is_none_or(|env| *env == *file.env);
            is_there
                && file
                    .name()
                    .is_some_and(|name| glob.matches(&name) == Ok(true))
        });
        Selection {
            kind,
            is_chosen: is_chosen.collect(),
            glob,
        }
    }

    /// Why the minion gets an SLS, does not, or may.
    pub fn explain(&self, id: &str, kind: Kind, pattern: &str) -> Option<String> {
        let (assignment, selection) = (self.of_id(id)?, self.select(kind, pattern));
        let given = assignment.of(kind);
        let sure = selection.files(given).find(|it| it.is_sure);
        Some(
            match (
                selection.verdict(assignment),
                sure,
                assignment.errors.first(),
            ) {
                (_, Some(reached), _) => {
                    format!("by {}", given.describe_chain(&self.tree, reached))
                }
                (Verdict::Match, ..) => "a top file names it, and it is kept elsewhere".into(),
                (Verdict::Unknown, ..) => {
                    match (assignment.unknown.first(), self.tree.incomplete(kind)) {
                        (Some(gap), _) => format!("{}: {}", gap.unknown.place, gap.message()),
                        (None, why) => why?.into(),
                    }
                }
                (_, _, Some(error)) if given.entries.is_empty() => {
                    format!("{}: {}", error.place, error.message)
                }
                _ => "no entry or include leads to it".into(),
            },
        )
    }

    /// The minions for which `verdict` is a match, and those for which it is unknown.
    pub fn partition(&self, verdict: impl Fn(&Assignment) -> Verdict) -> [MinionSet; 2] {
        let (mut yes, mut known) = (self.fleet.nobody(), self.fleet.nobody());
        for (assignment, minions) in &self.groups {
            let verdict = verdict(assignment);
            if verdict == Verdict::Match {
                yes.extend(minions.iter().copied());
            }
            if verdict != Verdict::Unknown {
                known.extend(minions.iter().copied());
            }
        }
        [yes, !&known]
    }

    /// For each line of a top file that has an entry, how many minions it matches, and may match.
    pub fn entry_counts(&self) -> HashMap<&Place, [usize; 2]> {
        let mut counts = HashMap::<_, [usize; 2]>::default();
        for (_, entry) in &self.entries {
            counts.entry(&entry.place).or_default();
        }
        for (assignment, minions) in &self.groups {
            let mut matched: Vec<_> = assignment
                .given
                .iter()
                .flat_map(|it| &it.entries)
                .map(|(entry, is_sure)| (&entry.place, !is_sure))
                .collect();
            matched.sort_by_key(|(place, is_unknown)| (place.line, &place.file, *is_unknown));
            matched.dedup_by_key(|(place, _)| *place);
            for (place, is_unknown) in matched {
                counts.entry(place).or_default()[usize::from(is_unknown)] += minions.len();
            }
        }
        counts
    }
}

impl std::fmt::Debug for Assignments {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Assignments({} groups)", self.groups.len())
    }
}
