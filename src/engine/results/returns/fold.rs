//! A job's minions, grouped by what they returned or why they did not.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::gist;
use super::same::Fingerprint;
use super::state::{Outcome, StateRun};
use crate::engine::job::{Cause, Job, Row, Status};

/// How many bytes of returns one [`ReturnGroups::catch_up`] reads. That takes a few milliseconds.
const WORK_PER_TURN: usize = 8 << 20;
/// The fixed cost of a row, in the same bytes. A new distinct return adds its own size.
const WORK_PER_ROW: usize = 1 << 10;

/// Updated row by row, so the cost depends on the new returns, not on the size of the job.
#[derive(Default)]
pub struct ReturnGroups {
    revision: usize,
    /// A group keeps its index, even when it becomes empty.
    groups: IndexMap<GroupKey, Group>,
    group_of: Vec<Option<usize>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct GroupKey {
    status: Status,
    cause: Option<Cause>,
    returned: Option<Fingerprint>,
}

pub struct Group {
    /// `None` for minions that did not return.
    pub headline: Option<String>,
    /// Positions of the job's rows.
    pub members: BTreeSet<usize>,
    failures: Vec<Failure>,
}

struct Failure {
    tag: String,
    title: String,
    message: String,
    is_root: bool,
}

/// One state that failed, across the fleet.
pub struct FailedState<'a> {
    pub tag: &'a str,
    pub title: &'a str,
    /// False where it failed only through a requisite.
    pub is_root: bool,
    pub minions: usize,
    /// Each message, the most common first, with the groups that gave it.
    pub messages: Vec<(&'a str, Vec<&'a Group>)>,
}

impl ReturnGroups {
    /// Applies some of the changed rows. Returns whether all are now applied.
    pub fn catch_up(&mut self, job: &Job) -> bool {
        self.group_of.resize(job.rows().len(), None);
        let mut work = 0;
        for (position, row) in job.changed_since(self.revision) {
            if work > WORK_PER_TURN {
                return false;
            }
            work += WORK_PER_ROW + self.place(position, row);
            self.revision += 1;
        }
        true
    }

    /// How many of the job's changes have been applied.
    pub fn revision(&self) -> usize {
        self.revision
    }

    pub fn group(&self, index: usize) -> Option<&Group> {
        let (_, group) = self.groups.get_index(index)?;
        (!group.members.is_empty()).then_some(group)
    }

    pub fn group_of(&self, position: usize) -> Option<usize> {
        *self.group_of.get(position)?
    }

    /// The group indexes in display order: groups with a return first, then largest first.
    pub fn order(&self) -> Vec<usize> {
        let indexes = 0..self.groups.len();
        let mut order: Vec<_> = indexes
            .filter(|index| self.group(*index).is_some())
            .collect();
        order.sort_by_cached_key(|index| {
            let group = &self.groups[*index];
            (group.headline.is_none(), Reverse(group.members.len()))
        });
        order
    }

    pub fn distinct_returns(&self) -> usize {
        self.occupied()
            .filter(|group| group.headline.is_some())
            .count()
    }

    pub fn has_failed_states(&self) -> bool {
        self.occupied().any(|group| !group.failures.is_empty())
    }

    /// Root failures first, then by number of minions.
    pub fn failed_states(&self) -> Vec<FailedState<'_>> {
        let mut found: IndexMap<_, (&str, IndexMap<&str, Vec<&Group>>)> = IndexMap::new();
        for group in self.occupied() {
            for failure in &group.failures {
                let state = found.entry((failure.tag.as_str(), failure.is_root));
                let (_, messages) = state.or_insert_with(|| (&failure.title, IndexMap::new()));
                messages.entry(&failure.message).or_default().push(group);
            }
        }
        let mut states = Vec::new();
        for ((tag, is_root), (title, messages)) in found {
            let mut messages = Vec::from_iter(messages);
            messages.sort_by_cached_key(|(_, groups)| Reverse(size(groups)));
            let minions = messages.iter().map(|(_, groups)| size(groups)).sum();
            states.push(FailedState {
                tag,
                title,
                is_root,
                minions,
                messages,
            });
        }
        states.sort_by_key(|state| (!state.is_root, Reverse(state.minions)));
        states
    }

    pub fn failed_state(&self, tag: &str, is_root: bool) -> Option<FailedState<'_>> {
        let mut states = self.failed_states().into_iter();
        states.find(|state| (state.tag, state.is_root) == (tag, is_root))
    }

    fn occupied(&self) -> impl Iterator<Item = &Group> {
        self.groups
            .values()
            .filter(|group| !group.members.is_empty())
    }

    /// Puts the row in its group. Returns the size of the return if it had to be read.
    fn place(&mut self, position: usize, row: &Row) -> usize {
        let value = row.ret.as_ref().map(|ret| &*ret.value);
        let digest = row.ret.as_ref().map(|ret| ret.digest);
        let known = self.groups.len();
        let entry = self.groups.entry(GroupKey {
            status: row.status,
            cause: row.cause,
            returned: digest.map(|digest| digest.fingerprint),
        });
        let index = entry.index();
        let group = entry.or_insert_with(|| Group {
            headline: value.map(gist),
            members: BTreeSet::new(),
            failures: value
                .and_then(StateRun::read)
                .map(failures)
                .unwrap_or_default(),
        });
        group.members.insert(position);
        if let Some(earlier) = self.group_of[position]
            .replace(index)
            .filter(|old| *old != index)
        {
            self.groups[earlier].members.remove(&position);
        }
        match digest {
            Some(digest) if index == known => digest.weight,
            _ => 0,
        }
    }
}

/// How many minions these groups hold.
pub fn size(groups: &[&Group]) -> usize {
    groups.iter().map(|group| group.members.len()).sum()
}

fn failures(run: StateRun) -> Vec<Failure> {
    let failed = run
        .with(Outcome::Failed)
        .chain(run.with(Outcome::RequisiteFailed));
    failed
        .map(|state| Failure {
            tag: state.tag.to_owned(),
            title: state.title(),
            message: state.reason(),
            is_root: state.outcome == Outcome::Failed,
        })
        .collect()
}
