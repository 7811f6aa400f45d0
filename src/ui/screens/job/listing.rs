//! The rows on the left: minions, groups of equal returns, or states that failed.

use std::collections::{BTreeSet, HashMap};

use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::job::{Cause, Flag, Job, Row, Status};
use crate::engine::results::returns::NO_STATES;
use crate::engine::results::returns::fold::ReturnGroups;
use crate::ui::Motion;
use crate::ui::widgets::List;

const LANDMARKS: usize = 256;

/// What needs the operator comes first.
const URGENCY: [Status; Status::ALL.len()] = [
    Status::Failed,
    Status::Unreachable,
    Status::Lost,
    Status::NoKey,
    Status::Stopped,
    Status::Running,
    Status::Ok,
    Status::Pending,
    Status::Skipped,
    Status::Unknown,
    Status::NotMatching,
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    #[default]
    Minions,
    Groups,
    States,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    /// A position among the job's rows.
    Minion(usize),
    Group(usize),
    State(StateItem),
}

#[derive(Clone, Debug)]
pub struct StateItem {
    pub tag: String,
    pub title: String,
    pub is_root: bool,
    pub minions: usize,
}

/// The counts grow as returns arrive, and the selection must stay.
impl PartialEq for StateItem {
    fn eq(&self, other: &Self) -> bool {
        (&self.tag, self.is_root) == (&other.tag, other.is_root)
    }
}

impl Eq for StateItem {}

#[derive(Default)]
pub struct Listing {
    pub folds: ReturnGroups,
    pub list: List<Item>,
    pub grouping: Grouping,
    /// In lower case.
    pub filter: String,
    pub marks: BTreeSet<usize>,
    pub longest_id: usize,
    pub distinct_returns: usize,
    /// The group whose minions alone are listed, and the list that it was opened from.
    within: Option<(Item, Grouping)>,
    by_id: Vec<usize>,
    /// Some minions from all over the job, each with its position.
    landmarks: Vec<(usize, MinionId)>,
    /// Until the operator moves, the cursor stays on the most urgent row.
    moved: bool,
}

impl Listing {
    pub fn selected(&self) -> Option<&Item> {
        self.list.selected()
    }

    pub fn on_motion(&mut self, motion: Motion) {
        self.hold();
        self.list.on_motion(motion);
    }

    /// From now on the cursor stays with its row.
    pub fn hold(&mut self) {
        self.moved = true;
    }

    pub fn next_grouping(&mut self) {
        self.grouping = match self.grouping {
            Grouping::Minions => Grouping::Groups,
            Grouping::Groups if self.folds.has_failed_states() => Grouping::States,
            Grouping::Groups | Grouping::States => Grouping::Minions,
        };
        (self.within, self.moved) = (None, false);
    }

    pub fn is_within(&self) -> bool {
        self.within.is_some()
    }

    pub fn narrow(&mut self) {
        self.within = self.selected().cloned().map(|item| (item, self.grouping));
        (self.grouping, self.moved) = (Grouping::Minions, false);
    }

    pub fn widen(&mut self) {
        if let Some((item, grouping)) = self.within.take() {
            (self.grouping, self.moved) = (grouping, true);
            self.list.reset(vec![item]);
        }
    }

    pub fn toggle_mark(&mut self) {
        let members = self
            .selected()
            .map(|item| self.members(item))
            .unwrap_or_default();
        if members.is_subset(&self.marks) {
            self.marks.retain(|position| !members.contains(position))
        } else {
            self.marks.extend(members)
        }
        self.on_motion(Motion::Down);
    }

    /// The marked minions, or else those of the selected row.
    pub fn chosen(&self) -> BTreeSet<usize> {
        match self.selected() {
            Some(item) if self.marks.is_empty() => self.members(item),
            _ => self.marks.clone(),
        }
    }

    pub fn members(&self, item: &Item) -> BTreeSet<usize> {
        match item {
            Item::Minion(position) => [*position].into(),
            Item::Group(index) => self
                .folds
                .group(*index)
                .map(|group| group.members.clone())
                .unwrap_or_default(),
            Item::State(wanted) => {
                let state = self.folds.failed_state(&wanted.tag, wanted.is_root);
                let groups = state
                    .into_iter()
                    .flat_map(|state| state.messages)
                    .flat_map(|(_, groups)| groups);
                groups.flat_map(|group| &group.members).copied().collect()
            }
        }
    }

    /// The minion of this row, or one that stands for its group.
    pub fn sample<'a>(&self, item: &Item, job: &'a Job) -> Option<&'a Row> {
        job.row_at(match item {
            Item::Minion(position) => *position,
            Item::Group(index) => *self.folds.group(*index)?.members.first()?,
            Item::State(_) => return None,
        })
    }

    pub fn selected_row<'a>(&self, job: &'a Job) -> Option<&'a Row> {
        self.sample(self.selected()?, job)
    }

    /// Whether the job's rows are still where they were.
    pub fn is_of(&self, job: &Job) -> bool {
        let stands = |(position, id): &(usize, MinionId)| {
            job.row_at(*position).is_some_and(|row| row.id == *id)
        };
        job.revision() >= self.folds.revision()
            && job.rows().len() >= self.by_id.len()
            && self.landmarks.iter().all(stands)
    }

    pub fn rebuild(&mut self, job: &Job) {
        if self.by_id.len() != job.rows().len() {
            self.by_id.extend(self.by_id.len()..job.rows().len());
            self.by_id
                .sort_by_key(|position| job.row_at(*position).map(|row| &row.id));
            let rows = job.rows().map(|row| row.id.clone()).enumerate();
            self.landmarks = rows.step_by(self.by_id.len() / LANDMARKS + 1).collect();
            self.longest_id = job
                .rows()
                .map(|row| text::width(&row.id))
                .max()
                .unwrap_or(0);
        }
        self.distinct_returns = self.folds.distinct_returns();
        let items = match self.grouping {
            Grouping::Minions => self.minions(job),
            Grouping::Groups => {
                let order = self.folds.order().into_iter();
                order
                    .filter(|index| self.group_passes(*index, job))
                    .map(Item::Group)
                    .collect()
            }
            Grouping::States => self.states(),
        };
        if self.moved {
            self.list.set(items)
        } else {
            self.list.reset(items)
        }
    }

    fn minions(&self, job: &Job) -> Vec<Item> {
        let within = self.within.as_ref().map(|(item, _)| self.members(item));
        let mut verdicts = HashMap::new();
        let mut by_status: [Vec<Item>; URGENCY.len()] = Default::default();
        for &position in &self.by_id {
            let is_in = within
                .as_ref()
                .is_none_or(|members| members.contains(&position));
            let (true, Some(row)) = (is_in, job.row_at(position)) else {
                continue;
            };
            let mut group_passes = |index| {
                *verdicts
                    .entry(index)
                    .or_insert_with(|| self.group_passes(index, job))
            };
            if self.passes(&row.id) || self.folds.group_of(position).is_some_and(&mut group_passes)
            {
                by_status[row.status as usize].push(Item::Minion(position));
            }
        }
        URGENCY
            .iter()
            .flat_map(|status| std::mem::take(&mut by_status[*status as usize]))
            .collect()
    }

    fn states(&self) -> Vec<Item> {
        let states = self
            .folds
            .failed_states()
            .into_iter()
            .filter(|state| self.passes(state.title));
        let items = states.map(|state| StateItem {
            tag: state.tag.to_owned(),
            title: state.title.to_owned(),
            is_root: state.is_root,
            minions: state.minions,
        });
        items.map(Item::State).collect()
    }

    fn group_passes(&self, index: usize, job: &Job) -> bool {
        let sample = || self.sample(&Item::Group(index), job);
        self.filter.is_empty()
            || sample().is_some_and(|row| {
                self.passes(&row.status.to_string())
                    || self.passes(&self.gist(&Item::Group(index), row))
            })
    }

    fn passes(&self, text: &str) -> bool {
        self.filter.is_empty() || text.to_lowercase().contains(&self.filter)
    }

    /// What a row says after its status. A return is summed up once, for its whole group.
    pub fn gist(&self, item: &Item, row: &Row) -> String {
        if row.flags.contains(&Flag::NoStates) {
            return NO_STATES.into();
        }
        let group = match item {
            Item::Minion(position) => self.folds.group_of(*position),
            Item::Group(index) => Some(*index),
            Item::State(_) => None,
        };
        let headline = group.and_then(|index| self.folds.group(index)?.headline.clone());
        headline.unwrap_or_else(|| gist_of_silence(row))
    }
}

fn gist_of_silence(row: &Row) -> String {
    match row.progress {
        Some((done, all)) if row.status.is_open() => format!("{done} of {all} states"),
        _ if row.silent => "no answer yet".into(),
        _ if row.cause == Some(Cause::StillRunning) => String::new(),
        _ => row.cause.map(Cause::brief).unwrap_or_default().into(),
    }
}
