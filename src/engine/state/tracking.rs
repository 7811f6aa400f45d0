//! Sending jobs, and following them to their end.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Lookup, MasterState, Request, SentProbe, is_live};
use crate::engine::data::time::Moment;
use crate::engine::fleet::reach::Reach;
use crate::engine::job::{Audience, Flag, Forecast, Job, JobContext, Need, Record, Row};
use crate::engine::probing::recipients::Recipients;
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::event::{CachedJob, Load, Origin};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::ConnectionStatus;
use crate::engine::protocol::publish::{
    Accepted, Call, Publish, PublishError, Purpose, TYPED_KEY, WireTarget,
};
use crate::engine::{MinionId, target};

/// A job of ours, ready to go.
#[derive(Clone, Debug)]
pub struct Launch {
    pub jid: Jid,
    pub call: Call,
    pub purpose: Purpose,
    pub recipients: Recipients,
    /// How many minions may run it at once, with those of its rollout's other waves.
    pub width: usize,
}

/// Each state of each minion is an event, so a wider run reports no progress.
const MAX_WITH_PROGRESS: usize = 100;
/// Every return repeats it.
const MAX_TYPED: usize = 200;

/// Lets other accounts' lists show the target as it was typed.
pub(super) fn with_typed_target(call: Call, job: &Job) -> Call {
    let typed = job.typed_target.as_deref().unwrap_or_default();
    let end = typed.floor_char_boundary(MAX_TYPED);
    let rest = if end < typed.len() { "..." } else { "" };
    call.with_option(TYPED_KEY, [&typed[..end], rest].concat().into())
}

impl MasterState {
    /// Adds a job, requests its publish and starts probing. With no recipients, nothing is published.
    pub fn launch(
        &mut self,
        Launch {
            jid,
            call,
            purpose,
            mut recipients,
            width,
        }: Launch,
        now: Moment,
    ) {
        if self.listing == Some(Ok(()))
            && self.master.syndic_wait.is_none()
            && recipients.audience() == Audience::Reviewed
        {
            let newer_than_preview = recipients.new_keys.clone();
            let lacks_key = |id: &MinionId| {
                !self.keys.accepted.contains(id) && !newer_than_preview.contains(id)
            };
            recipients.drop_keyless(lacks_key, &self.fleet);
        }
        let load = Load {
            purpose: Some(purpose.clone()),
            ..Load::new(
                jid.clone(),
                recipients.target.clone(),
                call.clone(),
                &self.master.user,
            )
        };
        let rows = recipients.run.iter().map(|id| {
            let mut row = Row::pending(id.clone());
            row.evidence.down_before = self.reach.of(id) == Reach::Unreachable;
            row.evidence.matches = recipients.confirmed.contains(id).then_some(true);
            row.flags
                .extend(recipients.stale.contains(id).then_some(Flag::Stale));
            row
        });
        let mut job = Job::sending(
            load,
            rows.chain(recipients.left_out.clone()),
            recipients.audience(),
            now,
        );
        job.typed_target = Some(crate::engine::call::redact::target(&recipients.typed));
        job.start_probing(
            recipients.match_call.clone(),
            self.timeouts,
            self.job_context(),
        );
        if let Some(latecomers) = recipients.latecomers.take() {
            job.expect_latecomers(latecomers);
        }
        if !self.connection.is_up() {
            job.on_publish_reply(Err(self.cannot_send()));
        } else if recipients.run.is_empty() && recipients.audience() == Audience::Reviewed {
            job.on_publish_reply(Err(PublishError::NoMatch));
        } else {
            tracing::info!(%jid, fun = ?call.fun, minions = recipients.run.len(), left_out = recipients.left_out.len(), "publishing a job");
            self.expect_event(&jid);
            let is_watched = self.shows_progress
                && width <= MAX_WITH_PROGRESS
                && !matches!(purpose, Purpose::Probe);
            let call = if is_watched {
                call.with_state_events()
            } else {
                call
            };
            let is_as_typed = recipients.typed == recipients.target.to_string();
            let publish = Publish {
                jid,
                target: recipients.target,
                call: if is_as_typed {
                    call
                } else {
                    with_typed_target(call, &job)
                },
                purpose,
            };
            self.requests.push(match recipients.valid_for_keys {
                Some(fleet) => Request::PublishPattern {
                    publish,
                    fleet,
                    list: recipients.run,
                },
                None => Request::Publish(publish),
            });
        }
        self.keep(job);
    }

    /// Adds a job, or replaces the one with its jid.
    pub fn keep(&mut self, job: Job) {
        if job.is_parent() {
            self.jobs.pin(job.jid());
        }
        self.changes.jobs.insert(job.jid().clone());
        self.jobs.insert(job);
    }

    pub fn forget_values(&mut self, jid: &Jid, minions: &[MinionId]) {
        for id in minions {
            let wave = self
                .rollouts
                .ours
                .get(jid)
                .and_then(|it| it.rollout().member(id)?.jid.clone());
            for jid in [Some(jid), wave.as_ref()].into_iter().flatten() {
                if let Some(job) = self.jobs.get_mut(jid) {
                    job.forget_value(id);
                }
            }
        }
    }

    /// Reads a job from the job cache unless it is in memory. Publishes nothing.
    pub fn open(&mut self, jid: &Jid) {
        self.jobs.pin(jid);
        if self.jobs.start_lookup(jid) {
            self.requests.push(Request::ReadJob(jid.clone()));
        }
    }

    /// Opens a job, and probes the minions that have not returned.
    pub fn load_and_probe(&mut self, jid: &Jid) {
        self.jobs.pin(jid);
        if self.jobs.get(jid).is_none() {
            self.jobs.set_lookup(jid, Lookup::Loading);
        }
        // The bus may have shown only a part of it.
        if self.to_probe.insert(jid.clone()) {
            self.requests.push(Request::ReadJob(jid.clone()));
        }
    }

    /// Whether [`MasterState::load_and_probe`] is still reading the job.
    pub fn is_loading(&self, jid: &Jid) -> bool {
        self.to_probe.contains(jid)
    }

    /// Takes what the job cache, and our own record, held for a job at `asked`.
    pub fn job_read(
        &mut self,
        jid: &Jid,
        cached: Result<Option<CachedJob>, MasterError>,
        record: Option<Record>,
        asked: Moment,
    ) {
        if self
            .pending_calls
            .get(jid)
            .is_some_and(|pending_call| pending_call.has_gap)
        {
            return self.fill_call(jid, cached.ok().flatten(), asked);
        }
        let is_new = self.jobs.get(jid).is_none();
        self.jobs.end_lookup(jid);
        match cached {
            Ok(Some(cached))
                if cached.load.origin == Origin::Master && !cached.returns.is_empty() =>
            {
                self.keep_runner(Job::from_cache(cached, asked));
            }
            Ok(Some(cached)) if is_new => {
                let mut job = Job::from_cache(cached, asked);
                if let Some(record) = record {
                    job.apply_record(record);
                }

                self.keep(job);
            }
            Ok(Some(cached)) => self.change_job(jid, |job| {
                job.backfill(cached);
                job.require_forecast();
            }),
            Ok(None) if is_new => self.jobs.set_lookup(jid, Lookup::Absent),
            Err(why) if is_new => self.jobs.set_lookup(jid, Lookup::Failed(why)),
            Err(why) => self.report(format!(
                "job {jid} was not filled in from the job cache: {why}"
            )),
            Ok(None) => {}
        }
        self.changes.jobs.insert(jid.clone());
        self.change_job(jid, |job| job.cache_read(asked));
        self.compute_forecasts();
        if self.to_probe.remove(jid) {
            self.start_following(jid);
            if self.orchestrations.get(jid).is_some() {
                self.follow_steps(jid);
            }
        }
    }

    /// Takes the master's answer to a [`Request::Publish`].
    pub fn on_publish_reply(
        &mut self,
        jid: &Jid,
        answer: Result<Accepted, PublishError>,
        now: Moment,
    ) {
        if matches!(
            answer,
            Err(PublishError::NotSent(_) | PublishError::OutcomeUnknown(_))
        ) {
            self.connection.check_soon(now);
        }
        match answer {
            Ok(_) => self.stream.on_publish_accepted(jid, now),
            Err(_) => self.stream.forget(jid),
        }
        if let Some(roll_call) = self.roll_call_with(jid) {
            match answer {
                Ok(_) => roll_call.probe_taken(jid, now),
                Err(error) => roll_call.probe_failed(jid, error),
            }
            self.tick_roll_calls(now);
        } else if let Some(pending_call) = self.pending_calls.get_mut(jid) {
            match answer {
                Ok(_) => pending_call.on_publish_accepted(now),
                Err(error) => self.end_call(jid, Some(error)),
            }
        } else if let Some(sent) = self.probes.get(jid) {
            let (job, probe) = (sent.job.clone(), sent.probe.clone());
            if matches!(&answer, Err(error) if !matches!(error, PublishError::OutcomeUnknown(_))) {
                self.probes.remove(jid);
            }
            self.change_job(&job, |job| {
                job.probe_published(&probe, answer.map(drop), now)
            });
        } else {
            let has_syndics = self.master.syndic_wait.is_some();
            self.change_job(jid, |job| {
                if let (Ok(accepted), false) = (&answer, has_syndics) {
                    job.find_deleted_keys(&accepted.minions);
                }
                job.on_publish_reply(answer);
            });
            self.changes.jobs.insert(jid.clone());
            self.admit_latecomers(now);
        }
    }

    pub(super) fn compute_forecasts(&mut self) {
        if self.is_loaded() {
            for jid in self.jobs.jids(|job| job.forecast() == Forecast::Pending) {
                self.change_job_with_context(&jid, |job, context| {
                    job.compute_forecast(context.fleet, context.master)
                });
                self.changes.jobs.insert(jid);
            }
        }
    }

    pub(super) fn tick_jobs(&mut self, now: Moment) {
        for jid in self.jobs.jids(is_live) {
            let mut needs = Vec::new();
            self.change_job_with_context(&jid, |job, context| needs = job.tick(now, context));
            for need in needs {
                match need {
                    Need::Backfill => self.requests.push(Request::ReadJob(jid.clone())),
                    Need::CheckMaster => self.connection.check_soon(now),
                    Need::Probe(probe) => {
                        let (target, call) = (WireTarget::list(&probe.minions), probe.call.clone());
                        let probe_jid = self.new_jid(now);
                        tracing::info!(job = %jid, probe = %probe_jid, fun = ?call.fun, minions = probe.minions.len(), first = ?probe.minions.first(), "probing");
                        let sent = SentProbe {
                            job: jid.clone(),
                            probe: Arc::new(probe),
                            answered: HashSet::new(),
                        };
                        self.probes.insert(probe_jid.clone(), sent);
                        let publish = Publish {
                            jid: probe_jid,
                            target,
                            call,
                            purpose: Purpose::Probe,
                        };
                        self.publish(publish);
                    }
                }
            }
        }
    }

    pub(super) fn change_job(&mut self, jid: &Jid, change: impl FnOnce(&mut Job)) {
        self.change_job_with_context(jid, |job, _| change(job));
    }

    /// Every change to a job goes through here, which records it and updates the minions' reach.
    fn change_job_with_context(&mut self, jid: &Jid, change: impl FnOnce(&mut Job, JobContext)) {
        let Self {
            master,
            connection,
            stream,
            fleet,
            keys,
            reach,
            jobs,
            changes,
            ..
        } = self;
        let Some(job) = jobs.get_mut(jid) else { return };
        let before = (job.revision(), job.is_settled());
        change(
            job,
            JobContext {
                master,
                connection,
                stream,
                fleet,
                keys,
                reach,
            },
        );
        if before != (job.revision(), job.is_settled()) && !changes.jobs.contains(jid) {
            changes.jobs.insert(jid.clone());
        }
        for (_, row) in job.changed_since(before.0) {
            log_verdict(job, row);
            if let Some(since) = row.silent_since() {
                reach.silent(&row.id, since);
                changes.reach = true;
            }
        }
    }

    fn job_context(&self) -> JobContext<'_> {
        let Self {
            master,
            connection,
            stream,
            fleet,
            keys,
            reach,
            ..
        } = self;
        JobContext {
            master,
            connection,
            stream,
            fleet,
            keys,
            reach,
        }
    }

    pub(super) fn start_following(&mut self, jid: &Jid) {
        let timeouts = self.timeouts;
        self.change_job_with_context(jid, |job, context| {
            if job.is_parent() || job.load.origin == Origin::Master {
                return;
            }
            job.start_probing(
                job.load.target.as_ref().and_then(target::match_call),
                timeouts,
                context,
            );
            if !context.master.read_only {
                job.ask_again();
            }
            if context.connection.lost_at().is_some() {
                job.on_master_down();
            }
        });
    }

    /// Nothing is published while its returns could be missed.
    pub(super) fn cannot_send(&self) -> PublishError {
        PublishError::NotSent(match self.connection_status() {
            ConnectionStatus::Down(why) => why.clone(),
            _ => "the master is not answering; check that salt-master runs, then try again".into(),
        })
    }
}

/// Logs no return and no note, because those may hold secrets.
fn log_verdict(job: &Job, row: &Row) {
    let (minion, status) = (&row.id, row.status.name());
    match row.cause {
        Some(cause) => {
            tracing::info!(job = %job.jid(), ?minion, status, ?cause, evidence = ?job.evidence(row), "verdict");
        }
        None => tracing::debug!(job = %job.jid(), ?minion, status, silent = row.silent, "status"),
    }
}
