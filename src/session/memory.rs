//! Keeping the store in step with the world. A store that fails is reported and stops nothing.

use std::time::Duration;

use super::{Changes, Session, now};
use crate::engine::fleet::reach::Reaches;
use crate::engine::job::Delivery;
use crate::engine::protocol::jid::Jid;
use crate::engine::state::LastJob;
use crate::engine::target::{LAST, Target};
use crate::store;

const SAVE_HEARD_EVERY: Duration = Duration::from_secs(300);

impl Session {
    /// Makes `jid` what `last` means for this person.
    pub fn set_last_job(&mut self, jid: &Jid) {
        self.begin_attempt();
        self.state.last_job = LastJob::Sent(jid.clone());
        let saved = self.store.save_last_job(jid);
        self.or_report(saved);
    }

    /// From now on no other saltscope takes the job before this attempt for `last`.
    pub fn begin_attempt(&mut self) {
        let retired = self.store.retire_last_job();
        self.or_report(retired);
    }

    /// Starts reading the jobs that `target` speaks of. Another saltscope may have run one since this
    /// one started.
    pub fn open_jobs_of(&mut self, target: &Target) {
        let names = target.needs(&self.state.saved).jobs;
        if names.iter().any(|name| name == LAST)
            && let Ok(stored) = self.store.last_job()
        {
            self.state.last_job = stored;
        }
        self.state.open_jobs_of(target);
    }

    pub(super) fn recall_last_job(&mut self) {
        let last = self.store.last_job();
        self.state.last_job = self.or_report(last);
    }

    /// Saves a target for `saved@NAME`, or forgets it given `None`.
    pub fn save_target(&mut self, name: &str, target: Option<Target>) -> Result<(), store::Error> {
        self.state.saved = self.store.change_saved_targets(|saved| {
            match target {
                Some(target) => saved.insert(name.to_owned(), target),
                None => saved.remove(name),
            };
        })?;
        Ok(())
    }

    pub(super) fn recall(&mut self) {
        let (heard, saved) = (self.store.last_heard(), self.store.saved_targets());
        self.state.reach = Reaches::remembering(self.or_report(heard));
        self.recall_last_job();
        self.state.saved = self.or_report(saved);
        self.state.secrets = super::functions::secrets(&self.store);
    }

    pub(super) fn remember(&mut self, changes: &Changes) {
        let ours: Vec<_> = changes.jobs.intersection(&self.launched).cloned().collect();
        for jid in ours {
            let Some(job) = self.state.jobs.get(&jid) else {
                continue;
            };
            if matches!(job.delivery(), Delivery::Sending | Delivery::Refused(_)) {
                continue;
            }
            let is_settled = job.is_settled();
            if self.unrecorded.take_if(|latest| *latest == jid).is_some() {
                self.set_last_job(&jid);
            }
            if is_settled {
                self.save_outcome(&jid);
            }
        }
        if now().since(self.heard_saved) >= SAVE_HEARD_EVERY {
            self.save_heard();
        }
    }

    /// A return that comes after this is in the job cache, which outranks the outcome.
    fn save_outcome(&mut self, jid: &Jid) {
        self.launched.remove(jid);
        let job = self
            .state
            .jobs
            .get(jid)
            .filter(|job| job.published_jid().is_some());
        let saved = job.map_or(Ok(()), |job| self.store.save_outcome(jid, &job.record()));
        self.or_report(saved);
    }

    fn save_heard(&mut self) {
        self.heard_saved = now();
        if self.state.reach.version() > 0 {
            let saved = self.store.save_last_heard(&self.state.reach);
            self.or_report(saved);
        }
    }

    fn or_report<T: Default>(&mut self, result: Result<T, store::Error>) -> T {
        result.unwrap_or_else(|error| {
            self.state.report(error.to_string());
            T::default()
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        for jid in self.launched.clone() {
            self.save_outcome(&jid);
        }
        self.save_heard();
    }
}
