//! A state run across the fleet: each state that failed or changed, and on which minions.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::state::{self, Outcome, StateRun};
use super::{blocked_by, runner};
use crate::engine::MinionId;
use crate::engine::data::text::{self, counted, number};
use crate::engine::data::value::Value;

const MAX_ROWS: usize = 40;
const MAX_TITLE: usize = 60;
const NAMES_SHOWN: usize = 3;

/// It keeps no return, so a job can free each one after adding it.
#[derive(Default)]
pub struct FleetStates {
    /// By tag, for each of [`Outcome::NOTABLE`].
    states: [IndexMap<String, (String, Minions), foldhash::fast::RandomState>; 4],
    not_started: Minions,
    unchanged: Minions,
}

#[derive(Default)]
struct Minions {
    count: usize,
    /// The lowest ids, so that the table does not depend on the order of the returns.
    first: Vec<MinionId>,
}

impl FleetStates {
    /// Ignores a return that is not from a state run.
    pub fn add(&mut self, id: &MinionId, value: &Value) {
        let value = runner::content(value).unwrap_or(value);
        let Some(run) = StateRun::read(value) else {
            if state::errors(value).is_some() || blocked_by(value).is_some() {
                self.not_started.add(id);
            }
            return;
        };
        if run.states.iter().all(|it| it.outcome == Outcome::Unchanged) {
            return self.unchanged.add(id);
        }
        for (outcome, states) in Outcome::NOTABLE.into_iter().zip(&mut self.states) {
            for state in run.with(outcome) {
                let at = states.get_index_of(state.tag).unwrap_or_else(|| {
                    let new = (state.title(), Minions::default());
                    states.insert_full(state.tag.to_owned(), new).0
                });
                states[at].1.add(id);
            }
        }
    }

    /// Escaped lines: failures first, then by the number of minions. Empty if no state run was added.
    pub fn table(&self) -> Vec<String> {
        let mut rows = vec![("failed", "(no state ran)", &self.not_started)];
        let labels = ["failed", "not run", "would change", "changed"];
        for (label, states) in labels.into_iter().zip(&self.states) {
            let mut states: Vec<_> = states.values().collect();
            states.sort_by_key(|(title, minions)| (Reverse(minions.count), title));
            rows.extend(
                states
                    .into_iter()
                    .map(|(title, on)| (label, title.as_str(), on)),
            );
        }
        rows.retain(|(.., minions)| minions.count > 0);
        let hidden = rows.drain(MAX_ROWS.min(rows.len())..).count();
        if self.unchanged.count > 0 {
            rows.push(("unchanged", "(every state)", &self.unchanged));
        }

        let title = |title| text::abridged(title, MAX_TITLE);
        let Some(width) = rows.iter().map(|row| text::width(&title(row.1))).max() else {
            return Vec::new();
        };
        let line = |outcome: &str, count: &str, state: &str, on: &str| {
            format!(
                "{outcome:12}  {count:>7}  {}  {on}",
                text::padded(state, width)
            )
        };
        let mut lines = vec![line("OUTCOME", "MINIONS", "STATE", "ON")];
        for (label, state, minions) in rows {
            lines.push(line(
                label,
                &number(minions.count),
                &title(state),
                &minions.names(),
            ));
        }
        if hidden > 0 {
            lines.push(format!("and {}", counted(hidden, "more state")));
        }
        lines
    }
}

impl Minions {
    fn add(&mut self, id: &MinionId) {
        self.count += 1;
        let at = self.first.partition_point(|other| other < id);
        if at < NAMES_SHOWN {
            self.first.insert(at, id.clone());
            self.first.truncate(NAMES_SHOWN);
        }
    }

    fn names(&self) -> String {
        let names = text::some_of(&self.first, NAMES_SHOWN);
        match self.count - self.first.len() {
            0 => names,
            more => format!("{names} and {} more", number(more)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::data::yaml::load;

    #[test]
    fn failures_come_first_and_each_state_is_one_row() {
        let mut states = FleetStates::default();
        states.add(&"ping".into(), &true.into());
        assert_eq!(states.table(), [""; 0]);

        let motd = "file_|-motd_|-motd_|-managed: {result: ~, changes: {a: 1}}";
        for id in ["w4", "w3", "w2", "w1"] {
            states.add(&id.into(), &load(motd).unwrap());
        }
        for (id, run) in [
            ("db1", "pkg_|-pg_|-pg_|-installed: {result: false}"),
            ("db2", "pkg_|-pg_|-pg_|-installed: {result: true}"),
            ("db3", "['Rendering SLS x failed']"),
        ] {
            states.add(&id.into(), &load(run).unwrap());
        }
        assert_eq!(
            states.table(),
            [
                "OUTCOME       MINIONS  STATE                ON",
                "failed              1  (no state ran)       db3",
                "failed              1  pg (pkg.installed)   db1",
                "would change        4  motd (file.managed)  w1, w2, w3 and 1 more",
                "unchanged           1  (every state)        db2",
            ]
        );
    }
}
