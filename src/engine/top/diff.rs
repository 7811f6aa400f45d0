//! What changes for each minion between two versions of a tree.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;

use super::{Assignment, Assignments, FileId, Gap, Given, Kind, Problem, Tree};
use crate::engine::fleet::MinionIdx;

/// What changes for one minion. Each SLS is `env:name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Change {
    /// For states, and for pillar.
    pub gains: [Vec<String>; 2],
    pub loses: [Vec<String>; 2],
    /// The changed files that reach it, besides top files.
    pub edited: Vec<String>,
    /// The errors that are new, and those that have gone.
    pub errors: Vec<Problem>,
    pub mended: Vec<Problem>,
    /// Why more may change.
    pub unknown: Vec<Gap>,
}

impl Change {
    /// Whether anything is known to change.
    pub fn is_certain(&self) -> bool {
        let lists = self.gains.iter().chain(&self.loses).chain([&self.edited]);
        lists.flatten().next().is_some() || !self.errors.is_empty() || !self.mended.is_empty()
    }

    /// Sorts the worst first: a failure, then a loss, a gain, and an edit.
    fn rank(&self) -> [bool; 6] {
        let ([gains, pillar_gains], [loses, pillar_loses]) = (&self.gains, &self.loses);
        [
            self.errors.is_empty(),
            loses.is_empty(),
            pillar_loses.is_empty(),
            gains.is_empty(),
            pillar_gains.is_empty(),
            self.edited.is_empty(),
        ]
    }
}

/// The minions that are affected, grouped by equal change, the worst first. Both are of one fleet.
pub fn diff(old: &Assignments, new: &Assignments) -> Vec<(Change, Vec<MinionIdx>)> {
    let sides = [
        Side::new(&old.tree, &new.tree),
        Side::new(&new.tree, &old.tree),
    ];
    let mut pairs = IndexMap::<_, Vec<_>>::new();
    for (minion, (before, after)) in new
        .fleet
        .minions()
        .zip(old.minions.iter().zip(&new.minions))
    {
        if let (Some((before, _)), Some((after, _))) = (before, after) {
            pairs.entry((*before, *after)).or_default().push(minion);
        }
    }
    let mut groups = IndexMap::<Change, Vec<MinionIdx>>::new();
    for ((before, after), minions) in pairs {
        let change = change(&sides, [&old.groups[before].0, &new.groups[after].0]);
        if change != Change::default() {
            groups.entry(change).or_default().extend(minions);
        }
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    for (_, minions) in &mut groups {
        minions.sort_unstable();
    }
    groups.sort_by_key(|(change, minions)| (change.rank(), std::cmp::Reverse(minions.len())));
    groups
}

/// One version of the tree, and how each of its files compares with the other version.
struct Side<'a> {
    tree: &'a Tree,
    files: Vec<Compared>,
    /// For each kind, whether any file differs.
    has_edits: [bool; 2],
    /// What identifies each file, by its path, in both versions.
    relative: HashMap<&'a str, (Kind, &'a str, &'a str)>,
}

struct Compared {
    name: String,
    is_same: bool,
    is_in_other: bool,
}

impl<'a> Side<'a> {
    fn new(tree: &'a Tree, other: &Tree) -> Self {
        let mut side = Self {
            tree,
            files: Vec::new(),
            has_edits: [false; 2],
            relative: HashMap::new(),
        };
        for (id, file) in tree.files() {
            let twin = other
                .at(file.kind, &file.env, &file.relative)
                .map(|it| other.file(it));
            let is_hidden = tree.at(file.kind, &file.env, &file.relative) != Some(id);
            let is_same = is_hidden
                || twin.is_some_and(|it| it.contents.fingerprint == file.contents.fingerprint);
            side.has_edits[file.kind as usize] |= !is_same;
            side.relative
                .insert(&file.contents.path, (file.kind, &file.env, &file.relative));
            let name = format!("{}:{}", file.env, file.name().unwrap_or_default());
            side.files.push(Compared {
                name,
                is_same,
                is_in_other: twin.is_some(),
            });
        }
        side
    }

    fn file(&self, id: FileId) -> &Compared {
        &self.files[id.0 as usize]
    }

    fn names(&self, given: &Given, are_sure: bool) -> BTreeSet<&str> {
        let files = given.files.iter().filter(|it| it.is_sure == are_sure);
        files.map(|it| self.file(it.file).name.as_str()).collect()
    }

    /// Lines move with any edit, so an error is known by its file and its message.
    fn error_key<'p>(&self, problem: &'p Problem) -> (Option<&(Kind, &str, &str)>, &'p str) {
        (self.relative.get(&*problem.place.file), &problem.message)
    }

    fn path(&self, id: FileId) -> String {
        self.tree.file(id).contents.path.to_string()
    }
}

fn change(sides: &[Side; 2], assignments: [&Assignment; 2]) -> Change {
    let (mut change, mut is_unsure) = (Change::default(), false);
    let [old, new] = sides;
    for kind in Kind::BOTH {
        let given = assignments.map(|it| it.of(kind));
        let [sure, maybe] =
            [true, false].map(|are_sure| [0, 1].map(|at| sides[at].names(given[at], are_sure)));
        let only_in = |at: usize| -> Vec<String> {
            let other = 1 - at;
            let names = sure[at]
                .iter()
                .filter(|it| !sure[other].contains(*it) && !maybe[other].contains(*it));
            names.map(|it| (*it).to_owned()).collect()
        };
        // An open side may have any name, so only what differs beyond doubt is a change.
        let is_same_doubt = assignments[0]
            .unknown
            .iter()
            .map(|it| &it.unknown.message)
            .eq(assignments[1].unknown.iter().map(|it| &it.unknown.message));
        let is_known = |other: usize| !given[other].is_open || is_same_doubt;
        change.loses[kind as usize] = if is_known(1) { only_in(0) } else { Vec::new() };
        change.gains[kind as usize] = if is_known(0) { only_in(1) } else { Vec::new() };

        let kept = given[1].files.iter().filter(|it| {
            it.is_sure
                && (new.file(it.file).is_in_other
                    || sure[0].contains(new.file(it.file).name.as_str()))
        });
        let edited = kept
            .map(|it| it.file)
            .chain(given[1].used.iter().copied())
            .filter(|it| !new.file(*it).is_same);
        change.edited.extend(edited.map(|it| new.path(it)));
        let deleted = given[0]
            .used
            .iter()
            .filter(|it| !old.file(**it).is_in_other);
        change.edited.extend(deleted.map(|it| old.path(*it)));

        let may_be_reached = |at: usize| {
            let (side, given) = (&sides[at], given[at]);
            let doubtful = given
                .files
                .iter()
                .filter(|it| !it.is_sure)
                .map(|it| it.file);
            let mut files = doubtful.chain(given.top_files.iter().copied());
            (given.is_open && side.has_edits[kind as usize])
                || (given.has_gaps() && files.any(|it| !side.file(it).is_same))
        };
        is_unsure |= maybe[0] != maybe[1] || may_be_reached(0) || may_be_reached(1);
    }
    change.edited.sort_unstable();
    change.edited.dedup();
    let only_in = |at: usize| -> Vec<Problem> {
        let is_in_other = |problem: &Problem| {
            let mut others = assignments[1 - at].errors.iter();
            others.any(|other| sides[1 - at].error_key(other) == sides[at].error_key(problem))
        };
        assignments[at]
            .errors
            .iter()
            .filter(|it| !is_in_other(it))
            .cloned()
            .collect()
    };
    (change.mended, change.errors) = (only_in(0), only_in(1));
    if is_unsure || change.is_certain() {
        let gaps = assignments
            .iter()
            .rev()
            .map(|it| &it.unknown)
            .find(|it| !it.is_empty());
        change.unknown = gaps.cloned().unwrap_or_default();
    }
    change
}
