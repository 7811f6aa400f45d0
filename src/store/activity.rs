//! The summary of the minions' activity, which outlives the job cache.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{Document, Error, Store};
use crate::engine::MinionId;
use crate::engine::activity::{Activity, Findings, Heard, Highstate, Record};
use crate::engine::data::time::Moment;
use crate::engine::protocol::jid::Jid;

const NAME: &str = "activity";

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    read_until: Option<Moment>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    fetched: BTreeSet<Jid>,
    findings: Vec<Arc<Findings>>,
    minions: BTreeMap<MinionId, Minion>,
}

#[derive(Serialize, Deserialize)]
struct Minion {
    heard: Option<Heard>,
    cached_at: Option<Moment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    accepted_at: Option<Moment>,
    highstates: Vec<Run>,
    version: Option<(String, Moment)>,
    schedules: BTreeMap<String, (String, Moment)>,
}

#[derive(Serialize, Deserialize)]
struct Run {
    jid: Jid,
    at: Moment,
    test: bool,
    by: Arc<str>,
    /// An index into [`Stored::findings`].
    findings: usize,
}

pub struct ActivityFile(Document);

impl Store {
    /// One who may see only some jobs has a file of their own.
    pub fn activity(&self, sees_all_jobs: bool) -> ActivityFile {
        ActivityFile(if sees_all_jobs {
            self.of_master(NAME)
        } else {
            self.of_person(NAME)
        })
    }
}

impl ActivityFile {
    pub fn read(&self) -> Result<Activity, Error> {
        let Stored {
            read_until,
            fetched,
            findings,
            minions,
        } = self.0.read()?.unwrap_or_default();
        let mut activity = Activity::default();
        (activity.read_until, activity.fetched) = (read_until, fetched);
        for (
            id,
            Minion {
                heard,
                cached_at,
                accepted_at,
                highstates,
                version,
                schedules,
            },
        ) in minions
        {
            let highstate = |Run {
                                 jid,
                                 at,
                                 test,
                                 by,
                                 findings: index,
                             }| {
                Some(Highstate {
                    jid,
                    at,
                    is_test: test,
                    by,
                    findings: findings.get(index).cloned()?,
                })
            };
            let highstates = highstates.into_iter().filter_map(highstate).collect();
            activity.insert(
                id,
                Record {
                    heard,
                    cached_at,
                    accepted_at,
                    highstates,
                    version,
                    schedules,
                },
            );
        }
        Ok(activity)
    }

    /// It replaces what another saltscope wrote. The next reading finds that in the job cache again.
    pub fn write(&self, activity: &Activity) -> Result<(), Error> {
        let mut findings = IndexSet::<_, foldhash::fast::RandomState>::default();
        let mut minion = |Record {
                              heard,
                              cached_at,
                              accepted_at,
                              highstates,
                              version,
                              schedules,
                          }| {
            let run = |it: Highstate| Run {
                findings: findings.insert_full(it.findings).0,
                jid: it.jid,
                at: it.at,
                test: it.is_test,
                by: it.by,
            };
            Minion {
                heard,
                cached_at,
                accepted_at,
                highstates: highstates.into_iter().map(run).collect(),
                version,
                schedules,
            }
        };
        let minions = activity
            .records()
            .map(|(id, it)| (id.clone(), minion(it.clone())))
            .collect();
        self.0.write(&Stored {
            read_until: activity.read_until,
            fetched: activity.fetched.clone(),
            findings: findings.into_iter().collect(),
            minions,
        })
    }
}
