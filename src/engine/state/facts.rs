//! What `is@`, `job@`, `ret@` and `saved@` select from.

use std::sync::Arc;

use super::{Lookup, MasterState};
use crate::engine::fleet::reach::Reach;
use crate::engine::job::{Flag, Forecast, Job, Status};
use crate::engine::protocol::jid::Jid;
use crate::engine::target::{Facts, JobFacts, LAST, MinionFacts, Target};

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

impl LastJob {
    pub fn jid(&self) -> Result<Jid, String> {
        let unrecorded =
            "there is no last job: your latest run sent nothing, or could not be recorded";
        match self {
            Self::Sent(jid) => Ok(jid.clone()),
            Self::Never => Err(
                "there is no last job: you have run none from saltscope on this master; give a jid"
                    .into(),
            ),
            Self::Unrecorded(None) => Err(format!("{unrecorded}; give a jid")),
            Self::Unrecorded(Some(jid)) => Err(format!(
                "{unrecorded}; to use the one before it, give its jid, {jid}"
            )),
        }
    }
}

impl MasterState {
    /// The job that an operator means by a jid or by `last`.
    pub fn job_named(&self, name: &str) -> Result<Jid, String> {
        match name {
            LAST => self.last_job.jid(),
            _ => name.parse().map_err(|error| format!("{error}")),
        }
    }

    /// Starts reading the jobs that `target` speaks of. Publishes nothing.
    pub fn open_jobs_of(&mut self, target: &Target) -> Vec<Jid> {
        let names = target.needs(&self.saved).jobs;
        let jids: Vec<_> = names
            .iter()
            .filter_map(|name| self.job_named(name).ok())
            .collect();
        jids.iter().for_each(|jid| self.open(jid));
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

    /// Only what `target` needs is gathered, since this runs on every key.
    pub fn facts(&self, target: &Target) -> Facts {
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
            recent: jobs
                .take(RECENT_JOBS)
                .map(|job| (job.jid().clone(), job.brief()))
                .collect(),
        }
    }

    fn job_facts(&self, name: &str) -> Result<Arc<JobFacts>, String> {
        let jid = self.job_named(name)?;
        let absent = || {
            self.jobs
                .lookup(&jid)
                .unwrap_or(&Lookup::Loading)
                .describe(&jid)
        };
        self.jobs.get(&jid).map(facts_of).ok_or_else(absent)
    }
}

fn facts_of(job: &Job) -> Arc<JobFacts> {
    let minions = job.rows().map(|row| {
        let is_value = row.status == Status::Ok && !row.flags.contains(&Flag::Trimmed);
        let value = row
            .ret
            .as_ref()
            .filter(|_| is_value)
            .map(|ret| ret.value.clone());
        (
            row.id.clone(),
            MinionFacts {
                status: row.status.name(),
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
    })
}
