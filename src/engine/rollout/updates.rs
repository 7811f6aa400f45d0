//! Turns status updates and health checks of minions into rollout steps.

use super::{Member, Outcome, Rollout, Stage, Step};
use crate::engine::data::time::{Moment, roughly};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::PublishError;

/// An update on one minion's job. Updates may come late, twice, or never.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobUpdate {
    Running,
    /// The minion has not answered since this time.
    Silent(Moment),
    /// The job ended. Holds one line on what went wrong.
    Over(Outcome, String),
}

/// The result of one round of the health check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Passed,
    Failed(String),
    NoAnswer,
    /// The master was unavailable, so nothing is known about the minion.
    NotAsked,
    /// The master refused the check, so nothing is known about the minion.
    Refused(PublishError),
}

impl Rollout {
    pub fn on_job_update(&self, jid: &Jid, id: &str, sign: JobUpdate, now: Moment) -> Option<Step> {
        let member = self
            .member(id)
            .filter(|member| member.jid.as_ref() == Some(jid))?;
        let id = member.id.clone();
        let was_lost = member.stage == Stage::Done(Outcome::Lost);
        if member.stage != Stage::Running && !was_lost {
            return None;
        }
        let check = self.plan.check.as_ref();
        match sign {
            JobUpdate::Running => (member.silent || was_lost).then_some(Step::Heard { id }),
            // With a health check, a minion may be down until the check's deadline.
            JobUpdate::Silent(since) => {
                let grace = check.map(|check| check.deadline).unwrap_or_default();
                let is_overdue = now >= since.max(member.since) + grace;
                (is_overdue && !member.silent && !was_lost).then_some(Step::Silent { id })
            }
            JobUpdate::Over(Outcome::Lost, _) if was_lost => None,
            JobUpdate::Over(Outcome::Ok, _) if check.is_some() => Some(Step::Checking { id }),
            JobUpdate::Over(Outcome::Lost, _) if check.is_some() && member.restarted => {
                Some(Step::Checking { id })
            }
            JobUpdate::Over(outcome, note) => Some(Step::Ended { id, outcome, note }),
        }
    }

    pub fn on_restart(&self, id: &str) -> Option<Step> {
        let member = self.member(id).filter(|member| member.is_under_way())?;
        // Only the first restart resets the deadline, or a crash loop would never time out.
        let is_new = !member.restarted || member.silent;
        (is_new && self.plan.check.is_some()).then(|| Step::Restarted {
            id: member.id.clone(),
        })
    }

    /// The members whose health should be checked now.
    pub fn to_check(&self, now: Moment) -> impl Iterator<Item = &Member> {
        self.under_way().filter(move |member| {
            member.stage == Stage::Checking
                && !member.released
                && (!self.awaits_restart(member) || self.is_overdue(member, now))
        })
    }

    /// Only the result of a check ends the wait. A deadline that passed while no check was running
    /// is not a failure.
    pub fn on_health(&self, id: &str, health: Health, now: Moment) -> Option<Step> {
        let member = self
            .member(id)
            .filter(|member| member.stage == Stage::Checking)?;
        let check = self.plan.check.as_ref()?;
        let (id, fun, deadline) = (member.id.clone(), &check.call.fun, roughly(check.deadline));
        let failure = match health {
            Health::Passed if !self.awaits_restart(member) => None,
            Health::NotAsked | Health::Refused(_) => return None,
            _ if !self.is_overdue(member, now) => return None,
            Health::NoAnswer => return (!member.silent).then_some(Step::Silent { id }),
            Health::Passed if member.unwatched => None,
            Health::Passed => Some(format!("did not restart within {deadline}")),
            Health::Failed(text) => Some(format!("{fun} did not pass within {deadline}: {text}")),
        };
        let (outcome, note) = match failure {
            Some(note) => (Outcome::Unhealthy, note),
            None => (Outcome::Ok, String::new()),
        };
        Some(Step::Ended { id, outcome, note })
    }

    pub fn awaits_restart(&self, member: &Member) -> bool {
        self.plan.check.as_ref().is_some_and(|check| check.restart) && !member.restarted
    }

    fn is_overdue(&self, member: &Member, now: Moment) -> bool {
        self.plan
            .check
            .as_ref()
            .is_some_and(|check| now >= member.since + check.deadline)
    }
}
