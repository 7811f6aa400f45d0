//! What a sign from a minion means for the rollout.

use super::{Member, Outcome, Rollout, Stage, Step};
use crate::engine::data::time::{Moment, roughly};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::PublishError;

/// What is known of one minion's job. Signs may come late, twice, or never.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sign {
    Running,
    /// It has answered nothing since then.
    Silent(Moment),
    /// With a line on what went wrong.
    Over(Outcome, String),
}

/// How one round of the health check went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Passed,
    Failed(String),
    NoAnswer,
    /// The master was away, which says nothing of the minion.
    NotAsked,
    /// Nor does this.
    Refused(PublishError),
}

impl Rollout {
    pub fn on_sign(&self, jid: &Jid, id: &str, sign: Sign, now: Moment) -> Option<Step> {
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
            Sign::Running => (member.silent || was_lost).then_some(Step::Heard { id }),
            // Under a health check a minion may well go away for a while.
            Sign::Silent(since) => {
                let grace = check.map(|check| check.deadline).unwrap_or_default();
                let is_overdue = now >= since.max(member.since) + grace;
                (is_overdue && !member.silent && !was_lost).then_some(Step::Silent { id })
            }
            Sign::Over(Outcome::Lost, _) if was_lost => None,
            Sign::Over(Outcome::Ok, _) if check.is_some() => Some(Step::Checking { id }),
            Sign::Over(Outcome::Lost, _) if check.is_some() && member.restarted => {
                Some(Step::Checking { id })
            }
            Sign::Over(outcome, note) => Some(Step::Ended { id, outcome, note }),
        }
    }

    pub fn on_restart(&self, id: &str) -> Option<Step> {
        let member = self.member(id).filter(|member| member.is_under_way())?;
        // Only the first restart renews the deadline, or a minion that keeps crashing would never meet it.
        let is_news = !member.restarted || member.silent;
        (is_news && self.plan.check.is_some()).then(|| Step::Restarted {
            id: member.id.clone(),
        })
    }

    /// The members whose health is worth asking about now.
    pub fn to_check(&self, now: Moment) -> impl Iterator<Item = &Member> {
        self.under_way().filter(move |member| {
            member.stage == Stage::Checking
                && !member.released
                && (!self.awaits_restart(member) || self.is_overdue(member, now))
        })
    }

    /// Only an answer, or the lack of one, ends the wait: a deadline that passed while nobody was
    /// asking proves nothing.
    pub fn on_health(&self, id: &str, health: Health, now: Moment) -> Option<Step> {
        let member = self
            .member(id)
            .filter(|member| member.stage == Stage::Checking)?;
        let check = self.plan.check.as_ref()?;
        let (id, deadline) = (member.id.clone(), roughly(check.deadline));
        let (outcome, note) = match health {
            Health::Passed if !self.awaits_restart(member) => (Outcome::Ok, String::new()),
            Health::NotAsked | Health::Refused(_) => return None,
            _ if !self.is_overdue(member, now) => return None,
            Health::NoAnswer => return (!member.silent).then_some(Step::Silent { id }),
            Health::Passed if member.unwatched => (Outcome::Ok, String::new()),
            Health::Passed => (
                Outcome::Unhealthy,
                format!("did not restart within {deadline}"),
            ),
            Health::Failed(answer) => (
                Outcome::Unhealthy,
                format!(
                    "{} did not pass within {deadline}: {answer}",
                    check.call.fun
                ),
            ),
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
