//! What `is@`, `job@`, `ret@` and `saved@` select from.

use std::sync::Arc;

use super::{Lookup, MasterState};
use crate::engine::MinionId;
use crate::engine::fleet::Fleet;
use crate::engine::fleet::reach::Reach;
use crate::engine::job::{Flag, Forecast, Job, Ran, Status};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::{Absence, CacheEntry, MasterInfo};
use crate::engine::target::{self, Facts, JobFacts, LAST, MinionFacts, Preview, Scope, Target};

const RECENT_JOBS: usize = 20;

/// This person's latest attempt at a job on this master.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum LastJob {
    #[default]
    Never,
    Sent(Jid),
    /// It sent nothing, or could not be recorded. Holds the job before it.
    Unrecorded(Option<Jid>),
}

/// Why a jid or `last` gives no job.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoJob {
    #[error("{0}")]
    BadJid(String),
    #[error("there is no last job: you have run none from saltscope on this master; give a jid")]
    NeverRan,
    #[error("there is no last job: your latest run sent nothing, or could not be recorded; {}", advice(.0))]
    Unrecorded(Option<Jid>),
    #[error("{}", .1.describe(.0))]
    NotLoaded(Jid, Lookup),
}

fn advice(before: &Option<Jid>) -> String {
    match before {
        Some(jid) => format!("to use the one before it, give its jid, {jid}"),
        None => "give a jid".into(),
    }
}

/// A target with a snapshot of all that it is matched against, to take to a worker thread.
pub struct TargetQuery {
    pub target: Target,
    pub fleet: Arc<Fleet>,
    master: MasterInfo,
    facts: Facts,
}

impl TargetQuery {
    pub fn scope(&self) -> Scope<'_> {
        Scope {
            fleet: &self.fleet,
            master: &self.master,
            facts: &self.facts,
        }
    }

    pub fn preview(&self) -> Preview {
        target::preview(&self.target, &self.scope())
    }

    /// Those of `ids`, which have no accepted key and so no data, that the target matches by id.
    pub fn matching_by_id<'i>(&self, ids: impl IntoIterator<Item = &'i MinionId>) -> Vec<MinionId> {
        let without_data =
            |id: &MinionId| (id.clone(), CacheEntry::Combined(Err(Absence::Uncached)));
        let fleet = &Fleet::new(ids.into_iter().map(without_data)).into();
        let preview = target::preview(
            &self.target,
            &Scope {
                fleet,
                ..self.scope()
            },
        );
        preview.ids(&preview.matching)
    }
}

impl LastJob {
    pub fn jid(&self) -> Result<Jid, NoJob> {
        match self {
            Self::Sent(jid) => Ok(jid.clone()),
            Self::Never => Err(NoJob::NeverRan),
            Self::Unrecorded(before) => Err(NoJob::Unrecorded(before.clone())),
        }
    }
}

impl MasterState {
    /// The job that an operator means by a jid or by `last`.
    pub fn job_named(&self, name: &str) -> Result<Jid, NoJob> {
        match name {
            LAST => self.last_job.jid(),
            _ => name
                .parse()
                .map_err(|error| NoJob::BadJid(format!("{error}"))),
        }
    }

    /// Starts reading the jobs that `target` names. Publishes nothing.
    pub fn open_jobs_of(&mut self, target: &Target) -> Vec<Jid> {
        let names = target.needs(&self.saved).jobs;
        let jids: Vec<_> = names
            .iter()
            .filter_map(|name| self.job_named(name).ok())
            .collect();
        for jid in &jids {
            self.open(jid);
        }
        jids
    }

    /// Whether a job that was opened is still being read, or its minions worked out.
    pub fn is_reading(&self, jid: &Jid) -> bool {
        self.jobs.lookup(jid) == Some(&Lookup::Loading)
            || self
                .jobs
                .get(jid)
                .is_some_and(|job| job.forecast() == Forecast::Pending)
    }

    pub fn query(&self, target: Target) -> TargetQuery {
        TargetQuery {
            fleet: self.fleet.clone(),
            master: self.master.clone(),
            facts: self.facts(&target),
            target,
        }
    }

    /// Collects only what `target` needs, because this runs on every key press.
    fn facts(&self, target: &Target) -> Facts {
        let needs = target.needs(&self.saved);
        let with = |reach| {
            if needs.reach {
                self.reach.with(reach).cloned().collect()
            } else {
                Default::default()
            }
        };
        let jobs = self.jobs.iter().rev().filter(|job| !job.load.is_probe());
        Facts {
            up: with(Reach::Up),
            unreachable: with(Reach::Unreachable),
            jobs: needs
                .jobs
                .iter()
                .map(|name| (name.clone(), self.job_facts(name)))
                .collect(),
            saved: self.saved.clone(),
            keys: self.keys.clone(),
            top: self.top.clone(),
            activity: needs.activity.then(|| self.snapshot().into()),
            recent: jobs
                .take(RECENT_JOBS)
                .map(|job| (job.jid().clone(), job.brief()))
                .collect(),
        }
    }

    fn job_facts(&self, name: &str) -> Result<Arc<JobFacts>, NoJob> {
        self.job(&self.job_named(name)?).map(facts_of)
    }

    pub fn job(&self, jid: &Jid) -> Result<&Job, NoJob> {
        self.jobs.get(jid).ok_or_else(|| {
            let lookup = self.jobs.lookup(jid).unwrap_or(&Lookup::Loading);
            NoJob::NotLoaded(jid.clone(), lookup.clone())
        })
    }
}

fn facts_of(job: &Job) -> Arc<JobFacts> {
    let minions = job.rows().map(|row| {
        let is_value = row.status == Status::Ok && !row.flags.contains(&Flag::Trimmed);
        let value = match &row.ret {
            Some(ret) if is_value => Some(ret.value.clone()),
            _ => None,
        };
        (
            row.id.clone(),
            MinionFacts {
                status: row.status.name(),
                is_unexplained: row.status == Status::Pending && row.ran != Ran::No,
                changed: row.changed == Some(true),
                would_change: row.would_change,
                value,
            },
        )
    });
    Arc::new(JobFacts {
        jid: job.jid().clone(),
        fun: job.brief(),
        minions: minions.collect(),
        is_whole: job.forecast() == Forecast::Known,
    })
}
