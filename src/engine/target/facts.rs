//! The terms that Salt does not have, and what the session must know to answer them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Target;
use super::condition::{Condition, Past};
use super::lookup::Lookup;
use super::program::Program;
use super::scan::{Assumptions, Cancel, Hits};
use super::term::{COLON, Compare, Term, TermKind};
use super::truth::Truth;
use crate::engine::MinionId;
use crate::engine::activity::overview::Snapshot;
use crate::engine::data::value::Value;
use crate::engine::fleet::Fleet;
use crate::engine::fleet::packed::Node;
use crate::engine::job::Status;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Keys;
use crate::engine::state::{NoJob, TopState};

pub const LAST: &str = "last";

pub const CHANGED: &str = "changed";
pub const WOULD_CHANGE: &str = "would_change";

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub up: BTreeSet<MinionId>,
    pub unreachable: BTreeSet<MinionId>,
    /// By the name typed, a jid or `last`. An error says why there is no such job.
    pub jobs: BTreeMap<String, Result<Arc<JobFacts>, NoJob>>,
    pub saved: BTreeMap<String, Target>,
    pub keys: Arc<Keys>,
    /// Jobs to offer in completion, newest first, each with its function.
    pub recent: Vec<(Jid, String)>,
    pub top: TopState,
    pub activity: Option<Arc<Snapshot>>,
}

#[derive(Clone, Debug)]
pub struct JobFacts {
    pub jid: Jid,
    pub fun: String,
    pub minions: BTreeMap<MinionId, MinionFacts>,
    /// Whether `minions` is known to be all that the job was for.
    pub is_whole: bool,
}

#[derive(Clone, Debug)]
pub struct MinionFacts {
    pub status: &'static str,
    /// The job went to it, no return has come, and why is not known yet.
    pub is_unexplained: bool,
    pub changed: bool,
    pub would_change: bool,
    /// Only an `ok`, untrimmed return: error text is not a value.
    pub value: Option<Arc<Value>>,
}

/// What triage may find a minion to be that has not returned.
const CAUSES_OF_SILENCE: [Status; 5] = [
    Status::Running,
    Status::Unreachable,
    Status::Lost,
    Status::NotMatching,
    Status::NoKey,
];

/// What a target needs in [`Facts`], besides the saved targets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    pub jobs: Vec<String>,
    pub reach: bool,
    /// What the top files give each minion.
    pub top: bool,
    /// The minions' highstates, and when each was last heard.
    pub activity: bool,
    /// Whether to wait for the cached data, and not only for the keys.
    pub data: bool,
}

impl Target {
    pub fn needs(&self, saved: &BTreeMap<String, Target>) -> Needs {
        let program = Program::new(self, None, saved);
        let jobs: BTreeSet<_> = program.terms.iter().filter_map(job_named).collect();
        let conditions = program.terms.iter().filter(|it| it.kind == TermKind::Is);
        let conditions: Vec<_> = conditions
            .filter_map(|it| Condition::read(&it.pattern))
            .collect();
        Needs {
            activity: conditions.iter().any(|it| matches!(it, Condition::Past(_))),
            jobs: jobs.into_iter().map(str::to_owned).collect(),
            // Nodegroups are not expanded here, so each is a problem, and may hold anything.
            data: !program.problems.is_empty() || program.terms.iter().any(Term::reads_data),
            reach: conditions
                .iter()
                .any(|it| !matches!(it, Condition::Past(_))),
            top: program.has(|kind| matches!(kind, TermKind::Sls(_))),
        }
    }
}

/// What `job@` takes after the job.
pub fn statuses() -> impl Iterator<Item = &'static str> + Clone {
    Status::ALL
        .into_iter()
        .map(Status::name)
        .chain([CHANGED, WOULD_CHANGE])
}

/// The job of a `job@` or `ret@`, once it is typed in full.
pub fn job_named(term: &Term) -> Option<&str> {
    let name = term.pattern.split(COLON).next()?;
    // Any word could be a job's name, so only the colon after it shows that it is whole.
    let is_whole = |jid: Jid| jid.time().is_some() || name.len() < term.pattern.len();
    let is_job = name == LAST || name.parse().is_ok_and(is_whole);
    (matches!(term.kind, TermKind::Job | TermKind::Return) && is_job).then_some(name)
}

impl Facts {
    pub(super) fn job_of(&self, term: &Term) -> Option<&Arc<JobFacts>> {
        self.jobs.get(job_named(term)?)?.as_ref().ok()
    }

    /// A minion that the term knows nothing of is unknown.
    pub(super) fn answer(&self, term: &Term, fleet: &Fleet, cancel: Cancel) -> Hits {
        let mut hits = Hits::none(fleet);
        let known = match (term.kind, self.job_of(term)) {
            (TermKind::Is, _) if let Some(past) = Past::read(&term.pattern) => {
                let (mut yes, mut known) = (fleet.nobody(), fleet.nobody());
                // Until all is read, a newer highstate may still turn up.
                if let Some(snapshot) = self
                    .activity
                    .as_ref()
                    .filter(|it| it.activity.reading.is_over())
                {
                    for minion in fleet.minions().take_while(|_| !cancel()) {
                        let holds = past.holds(&snapshot.overview().row(fleet.id(minion)));
                        yes.extend((holds == Some(true)).then_some(minion));
                        known.extend(holds.and(Some(minion)));
                    }
                }
                hits.truth = Truth::certain(yes);
                known
            }
            (TermKind::Is, _) => {
                let [up, down] = [&self.up, &self.unreachable].map(|ids| fleet.set_of(ids));
                let known = &up | &down;
                let wants_up = Condition::read(&term.pattern) == Some(Condition::Up);
                hits.truth = Truth::certain(if wants_up { up } else { down });
                known
            }
            (TermKind::Sls(kind), _) if let Some(top) = &self.top.assignments => {
                let selection = top.select(kind, &term.pattern);
                let [yes, unknown] = top.partition(|it| selection.verdict(it));
                let known = &top.fleet.everyone() - &unknown;
                // The fleet may have changed since.
                let [yes, known] =
                    [yes, known].map(|set| fleet.set_of(set.iter().map(|it| top.fleet.id(it))));
                hits.truth = Truth::certain(yes);
                known
            }
            (TermKind::Job, Some(job)) => {
                let wanted = term.pattern.split_once(COLON).map(|(_, status)| status);
                let chosen = job.minions.iter().filter(|(_, facts)| {
                    wanted == Some(facts.status)
                        || (wanted == Some(CHANGED) && facts.changed)
                        || (wanted == Some(WOULD_CHANGE) && facts.would_change)
                });
                hits.truth = Truth::certain(fleet.set_of(chosen.map(|(id, _)| id)));
                let asks_why = CAUSES_OF_SILENCE.iter().any(|it| wanted == Some(it.name()));
                let members = job.minions.iter();
                let known = members.filter(|(_, facts)| !(asks_why && facts.is_unexplained));
                fleet.set_of(known.map(|(id, _)| id))
            }
            (_, Some(job)) => {
                match_returns(term, job, fleet, &mut hits, cancel);
                let returned = job
                    .minions
                    .iter()
                    .filter(|(_, facts)| facts.value.is_some());
                fleet.set_of(returned.map(|(id, _)| id))
            }
            (_, None) => fleet.nobody(),
        };
        hits.truth = hits.truth.unknown_for(&!&known);
        hits
    }
}

/// A return as if it were a grain named after its job, so that the rules of `G@` apply.
pub fn return_as_data(term: &Term, value: &Value) -> Vec<u8> {
    const MAP_OF_ONE: u8 = 0x81;
    let name = Value::from(job_named(term).unwrap_or_default());
    [vec![MAP_OF_ONE], name.to_msgpack(), value.to_msgpack()].concat()
}

/// Whether `ret@JOB:pattern` would select a minion that returned `value`.
pub fn return_matches(pattern: &str, value: &Value) -> bool {
    let term = Term::new(TermKind::Return, format!("{LAST}{COLON}{pattern}"));
    let assumptions = Assumptions::default();
    let lookup = Lookup::new(&term.pattern, COLON, Compare::Glob, &assumptions);
    lookup.matches(Node::new(&return_as_data(&term, value))) == Ok(true)
}

fn match_returns(term: &Term, job: &JobFacts, fleet: &Fleet, hits: &mut Hits, cancel: Cancel) {
    let assumptions = Assumptions::default();
    let lookup = Lookup::new(&term.pattern, COLON, Compare::Glob, &assumptions);
    for (id, facts) in job.minions.iter().take_while(|_| !cancel()) {
        if let (Some(value), Some(minion)) = (&facts.value, fleet.find(id)) {
            hits.record(
                minion,
                lookup.matches(Node::new(&return_as_data(term, value))),
            );
        }
    }
}
