//! What changes for each minion between two versions of a tree.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::{Assignment, Assignments, ByKind, FileId, Gap, Given, Kind, Problem, Tree};
use crate::engine::fleet::MinionIdx;

pub struct Diff {
    /// The minions that are affected, grouped by equal change, the worst first.
    pub changes: Vec<(Change, Vec<MinionIdx>)>,
    /// The changed files that are not seen to reach any minion.
    pub unreached: Vec<String>,
}

/// What changes for one minion. Each SLS is `env:name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Change {
    pub gains: ByKind<Vec<String>>,
    pub loses: ByKind<Vec<String>>,
    /// Whether the files that it keeps come in another order.
    pub is_reordered: ByKind<bool>,
    /// The changed files that reach it, besides top files.
    pub edited: Vec<String>,
    /// The errors that are new, and those that have gone.
    pub errors: Vec<Problem>,
    pub mended: Vec<Problem>,
    /// Why more may change.
    pub unknown: Vec<Gap>,
}

/// The worst first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Fails,
    Loses(Kind),
    Gains(Kind),
    Edited,
    Reordered,
    Mended,
}

impl Change {
    /// Whether anything is known to change.
    pub fn is_certain(&self) -> bool {
        self.worst().is_some()
    }

    fn worst(&self) -> Option<Effect> {
        let by_kind = Kind::BOTH.into_iter().flat_map(|kind| {
            [
                (!self.loses[kind].is_empty(), Effect::Loses(kind)),
                (!self.gains[kind].is_empty(), Effect::Gains(kind)),
                (self.is_reordered[kind], Effect::Reordered),
            ]
        });
        let others = [
            (!self.errors.is_empty(), Effect::Fails),
            (!self.edited.is_empty(), Effect::Edited),
            (!self.mended.is_empty(), Effect::Mended),
        ];
        by_kind
            .chain(others)
            .filter_map(|(applies, effect)| applies.then_some(effect))
            .min()
    }
}

/// Both are of one fleet.
pub fn diff(old: &Assignments, new: &Assignments) -> Diff {
    let (old_version, new_version) = (
        Version::new(&old.tree, &new.tree),
        Version::new(&new.tree, &old.tree),
    );
    let mut pairs = IndexMap::<_, Vec<_>>::new();
    for (minion, both) in new
        .fleet
        .minions()
        .zip(old.minions.iter().zip(&new.minions))
    {
        if let (Some((before, _)), Some((after, _))) = both {
            pairs.entry((*before, *after)).or_default().push(minion);
        }
    }
    let mut groups = IndexMap::<Change, Vec<MinionIdx>>::new();
    for ((before, after), minions) in pairs {
        let change = change(
            &Side {
                version: &old_version,
                assignment: &old.groups[before].0,
            },
            &Side {
                version: &new_version,
                assignment: &new.groups[after].0,
            },
        );
        if change != Change::default() {
            groups.entry(change).or_default().extend(minions);
        }
    }
    let mut changes: Vec<_> = groups.into_iter().collect();
    for (_, minions) in &mut changes {
        minions.sort_unstable();
    }
    changes.sort_by_key(|(change, minions)| {
        (
            !change.is_certain(),
            change.worst(),
            std::cmp::Reverse(minions.len()),
        )
    });
    let (gone, changed) = (old_version.unreached(old), new_version.unreached(new));
    let gone = gone
        .filter(|it| !old_version.file(*it).is_in_other)
        .map(|it| old_version.path(it));
    let unreached: BTreeSet<_> = changed.map(|it| new_version.path(it)).chain(gone).collect();
    Diff {
        changes,
        unreached: unreached.into_iter().collect(),
    }
}

/// One version of the tree, and how each of its files compares with the other version.
struct Version<'a> {
    tree: &'a Tree,
    files: Vec<Compared>,
    has_edits: ByKind<bool>,
    changed_modules: Vec<FileId>,
    /// What identifies each file, by its path, in both versions.
    relative: HashMap<&'a str, (Kind, &'a str, &'a str)>,
}

struct Compared {
    name: String,
    is_same: bool,
    is_in_other: bool,
}

/// What one version gives one minion.
struct Side<'a> {
    version: &'a Version<'a>,
    assignment: &'a Assignment,
}

impl<'a> Version<'a> {
    fn new(tree: &'a Tree, other: &Tree) -> Self {
        let mut version = Self {
            tree,
            files: Vec::new(),
            has_edits: [false; 2],
            changed_modules: Vec::new(),
            relative: HashMap::new(),
        };
        for (id, file) in tree.files() {
            let twin = other
                .at(file.kind, &file.env, &file.relative)
                .map(|it| other.file(it));
            let is_hidden = tree.at(file.kind, &file.env, &file.relative) != Some(id);
            let is_same = is_hidden
                || twin.is_some_and(|it| it.contents.fingerprint == file.contents.fingerprint);
            version.has_edits[file.kind] |= !is_same;
            version
                .changed_modules
                .extend((!is_same && file.is_module()).then_some(id));
            version
                .relative
                .insert(&file.contents.path, (file.kind, &file.env, &file.relative));
            version.files.push(Compared {
                name: format!("{}:{}", file.env, file.name().unwrap_or_default()),
                is_same,
                is_in_other: twin.is_some(),
            });
        }
        version
    }

    fn file(&self, id: FileId) -> &Compared {
        &self.files[id.index()]
    }

    fn path(&self, id: FileId) -> String {
        self.tree.file(id).contents.path.to_string()
    }

    fn unreached(&self, top: &Assignments) -> impl Iterator<Item = FileId> {
        let mut reached = HashSet::new();
        for (assignment, _) in &top.groups {
            let side = Side {
                version: self,
                assignment,
            };
            for kind in Kind::BOTH {
                let given = side.given(kind);
                reached.extend(given.files.iter().map(|it| it.file).chain(side.used(kind)));
                reached.extend(&given.top_files);
            }
        }
        // A repository often has the pillar in a folder of the state root.
        let paths: HashSet<_> = reached
            .iter()
            .map(|it| &self.tree.file(*it).contents.path)
            .collect();
        let files = self.tree.files();
        files
            .filter(move |(id, file)| {
                !self.file(*id).is_same && !paths.contains(&file.contents.path)
            })
            .map(|(id, _)| id)
    }
}

impl Side<'_> {
    fn given(&self, kind: Kind) -> &Given {
        self.assignment.of(kind)
    }

    /// In Salt's order.
    fn names(&self, kind: Kind, are_sure: bool) -> IndexSet<&str> {
        let files = self
            .given(kind)
            .files
            .iter()
            .filter(|it| it.is_sure == are_sure);
        files
            .map(|it| self.version.file(it.file).name.as_str())
            .collect()
    }

    /// The files besides SLS files. A highstate copies the modules of each environment that it uses.
    fn used(&self, kind: Kind) -> impl Iterator<Item = FileId> {
        let (given, tree) = (self.given(kind), self.version.tree);
        let modules = self.version.changed_modules.iter().filter(move |it| {
            let file = tree.file(**it);
            file.kind == kind
                && given
                    .entries
                    .iter()
                    .any(|(entry, is_sure)| *is_sure && entry.env == file.env)
        });
        given.used.iter().chain(modules).copied()
    }

    /// The names that the other side certainly lacks, sorted.
    fn names_beyond(&self, other: &Self, kind: Kind) -> Vec<String> {
        // An open side may have any name, unless the two are open for the same reasons.
        if other.given(kind).is_open && !self.doubts().eq(other.doubts()) {
            return Vec::new();
        }
        let (sure, maybe) = (other.names(kind, true), other.names(kind, false));
        let names = self.names(kind, true).into_iter();
        let names: BTreeSet<_> = names
            .filter(|it| !sure.contains(it) && !maybe.contains(it))
            .collect();
        names.into_iter().map(Into::into).collect()
    }

    fn doubts(&self) -> impl Iterator<Item = &str> {
        self.assignment
            .unknown
            .iter()
            .map(|it| &*it.unknown.message)
    }

    /// Lines move with any edit, so an error is known by its file and its message.
    fn errors_beyond(&self, other: &Self) -> Vec<Problem> {
        let is_same = |own: &Problem, theirs: &Problem| {
            own.message == theirs.message
                && self.version.relative.get(&*own.place.file)
                    == other.version.relative.get(&*theirs.place.file)
        };
        let errors = self.assignment.errors.iter();
        errors
            .filter(|own| !other.assignment.errors.iter().any(|it| is_same(own, it)))
            .cloned()
            .collect()
    }

    /// Whether an edit may reach the minion through something unknown.
    fn may_hide_an_edit(&self, kind: Kind) -> bool {
        let given = self.given(kind);
        let doubtful = given
            .files
            .iter()
            .filter(|it| !it.is_sure)
            .map(|it| it.file);
        let mut files = doubtful.chain(given.top_files.iter().copied());
        (given.is_open && self.version.has_edits[kind])
            || (given.has_gaps() && files.any(|it| !self.version.file(it).is_same))
    }
}

fn change(old: &Side, new: &Side) -> Change {
    let (mut change, mut edited, mut is_unsure) = (Change::default(), BTreeSet::new(), false);
    for kind in Kind::BOTH {
        change.loses[kind] = old.names_beyond(new, kind);
        change.gains[kind] = new.names_beyond(old, kind);
        let (before, after) = (old.names(kind, true), new.names(kind, true));
        change.is_reordered[kind] = before.intersection(&after).ne(after.intersection(&before));

        let kept = new.given(kind).files.iter().filter(|it| {
            let file = new.version.file(it.file);
            it.is_sure && (file.is_in_other || before.contains(file.name.as_str()))
        });
        let reached = kept.map(|it| it.file).chain(new.used(kind));
        edited.extend(
            reached
                .filter(|it| !new.version.file(*it).is_same)
                .map(|it| new.version.path(it)),
        );
        let deleted = old
            .used(kind)
            .filter(|it| !old.version.file(*it).is_in_other);
        edited.extend(deleted.map(|it| old.version.path(it)));

        is_unsure |= old.names(kind, false) != new.names(kind, false)
            || old.may_hide_an_edit(kind)
            || new.may_hide_an_edit(kind);
    }
    change.edited = edited.into_iter().collect();
    (change.mended, change.errors) = (old.errors_beyond(new), new.errors_beyond(old));
    if is_unsure || change.is_certain() {
        let gaps = [new, old]
            .map(|it| &it.assignment.unknown)
            .into_iter()
            .find(|it| !it.is_empty());
        change.unknown = gaps.cloned().unwrap_or_default();
    }
    change
}
