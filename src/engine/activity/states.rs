//! The fleet's latest highstates, with one row for each state that needs a look.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use super::{Activity, StateName};
use crate::engine::MinionId;
use crate::engine::protocol::jid::Jid;

#[derive(Clone, Debug)]
pub struct StateRow {
    pub trouble: Trouble,
    pub state: StateName,
    /// Each with the highstate that shows it.
    pub minions: Vec<(MinionId, Jid)>,
}

/// In the order of the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    Failed,
    WouldChange,
    ChangesEveryRun,
}

impl Trouble {
    pub fn words(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::WouldChange => "would change",
            Self::ChangesEveryRun => "changes every run",
        }
    }
}

/// The same state, whatever its minions.
impl PartialEq for StateRow {
    fn eq(&self, other: &Self) -> bool {
        (self.trouble, &self.state) == (other.trouble, &other.state)
    }
}

/// Within each kind of trouble, the state with the most minions comes first.
pub fn troubled(activity: &Activity, ids: &[MinionId]) -> Vec<StateRow> {
    let no_state = StateName::none();
    let mut states = HashMap::<_, Vec<_>>::default();
    for (id, record) in ids.iter().filter_map(|id| Some((id, activity.of(id)?))) {
        let mut add = |trouble, state, jid: &Jid| {
            states
                .entry((trouble, state))
                .or_default()
                .push((id.clone(), jid.clone()))
        };
        if let Some(latest) = record.highstates.first() {
            if latest.findings.has_run_no_state() {
                add(Trouble::Failed, &no_state, &latest.jid);
            }
            for state in &latest.findings.failed {
                add(Trouble::Failed, state, &latest.jid);
            }
            for state in &latest.findings.pending {
                add(Trouble::WouldChange, state, &latest.jid);
            }
        }
        if let Some(real) = record.highstates.iter().find(|it| !it.is_test) {
            for state in record.always_changing() {
                add(Trouble::ChangesEveryRun, state, &real.jid);
            }
        }
    }
    let row = |((trouble, state), minions): ((_, &StateName), _)| StateRow {
        trouble,
        state: state.clone(),
        minions,
    };
    let mut rows: Vec<_> = states.into_iter().map(row).collect();
    rows.sort_by_cached_key(|it| (it.trouble, Reverse(it.minions.len()), it.state.clone()));
    rows
}
