//! Lists, accepts, rejects and deletes keys. A change is planned, reviewed, and then checked again.

use std::collections::BTreeSet;
use std::time::Duration;

use super::target::PingMinions;
use super::{Command, Error, Handle, now};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::keys::{Action, Key, KeyState, Outcome, Plan, Refusal, Request};

/// A minion that waits for its key tries again every ten seconds.
const SIGN_IN_TIME: Duration = Duration::from_secs(25);
/// It signs in some seconds before it takes jobs, and a ping in between is lost.
const PINGS_AFTER_SIGN_IN: usize = 3;
const START_UP_TIME: Duration = Duration::from_secs(3);

/// Every key of these ids, or of all, sorted.
pub struct ReadKeys(pub Option<BTreeSet<MinionId>>);

impl Command for ReadKeys {
    type Output = Result<Vec<Key>, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        Ok(session.master.fingerprints(self.0.as_ref()).await?)
    }
}

/// Changes nothing. It pings the minions if the action is only for silent ones.
pub struct PlanKeys(pub Request);

impl Command for PlanKeys {
    type Output = Result<Plan, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let Self(request) = self;
        session.master.may_move_keys(request.action.result())?;
        if request.action == Action::Replace {
            session.master.may_move_keys(None)?;
        }
        let keys = session.master.fingerprints(Some(&request.ids)).await?;
        let mut plan = request.plan(&keys, now());
        if request.action.needs_silence() {
            let ids = plan.ids();
            let accepted = keys
                .into_iter()
                .filter(|it| it.state == KeyState::Accepted && ids.contains(&it.id));
            let answers = PingMinions(accepted.map(|it| it.id).collect())
                .run(session.clone())
                .await?;
            let mut answering = session.heard_since(&plan).await;
            answering.extend(answers.returns.into_keys());
            plan.remove(&answering);
            plan.refused
                .extend(answering.into_iter().map(|id| (id, Refusal::Answers)));
        }
        Ok(plan)
    }
}

pub struct ChangeKeys(pub Plan);

impl Command for ChangeKeys {
    type Output = Result<Vec<(Key, Outcome)>, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let outcomes = session.change_keys(self.0).await;
        session.send(|session| session.feed.rescan());
        outcomes
    }
}

/// Waits for minions whose keys were just accepted. Returns those that answer a ping.
pub struct AwaitMinions {
    pub ids: BTreeSet<MinionId>,
    /// A time before they were accepted.
    pub since: Moment,
}

impl AwaitMinions {
    pub fn explain(answers: bool) -> &'static str {
        if answers {
            "it answers"
        } else {
            "no answer yet; a minion that was denied exits, so start its salt-minion again"
        }
    }
}

impl Command for AwaitMinions {
    type Output = Result<BTreeSet<MinionId>, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let (since, ids) = (self.since, self.ids.clone());
        let all_signed_in = session.until(move |state| {
            ids.iter()
                .all(|id| state.reach.last_heard(id) >= Some(since))
        });
        let has_signed_in = tokio::time::timeout(SIGN_IN_TIME, all_signed_in)
            .await
            .is_ok();
        let mut silent = self.ids.clone();
        for _ in 0..if has_signed_in {
            PINGS_AFTER_SIGN_IN
        } else {
            1
        } {
            if !silent.is_empty() {
                tokio::time::sleep(START_UP_TIME).await;
                silent = PingMinions(silent.into_iter().collect())
                    .run(session.clone())
                    .await?
                    .silent;
            }
        }
        Ok(&self.ids - &silent)
    }
}

impl Handle {
    async fn heard_since(&self, plan: &Plan) -> BTreeSet<MinionId> {
        let (mut ids, since) = (plan.ids(), plan.made_at);
        self.with(move |session| {
            ids.retain(|id| session.state.reach.last_heard(id) >= Some(since));
            ids
        })
        .await
    }

    async fn change_keys(&self, mut plan: Plan) -> Result<Vec<(Key, Outcome)>, Error> {
        let (master, reviewed) = (&self.master, plan.keys.clone());
        let changed = plan.outdated(&master.fingerprints(Some(&plan.ids())).await?);
        let answered = if plan.action.needs_silence() {
            self.heard_since(&plan).await
        } else {
            BTreeSet::new()
        };
        plan.remove(&(&changed | &answered));

        // Deleting the old key also makes the master change the secret that its holder knows.
        if plan.action == Action::Replace {
            master.move_keys(&plan.others, None).await?;
        }
        let began = now();
        match master.move_keys(&plan.keys, plan.action.result()).await {
            Err(error) if plan.action == Action::Replace => return Err(Error::HalfReplaced(error)),
            moved => moved?,
        }
        let after = master
            .fingerprints(Some(&plan.ids()))
            .await
            .map_err(Error::KeysUnchecked)?;

        let outcome = |key: Key| match &key.id {
            id if changed.contains(id) => (key, Outcome::Changed),
            id if answered.contains(id) => (key, Outcome::Answered),
            _ => (key.clone(), plan.outcome(&key, &after)),
        };
        let outcomes: Vec<_> = reviewed.into_iter().map(outcome).collect();
        if plan.action.result() == Some(KeyState::Accepted) {
            let done = outcomes.iter().filter(|it| it.1 == Outcome::Done);
            self.store_accepted(done.map(|it| it.0.id.clone()).collect(), began);
        }
        let swapped = outcomes
            .iter()
            .filter(|(_, outcome)| *outcome == Outcome::Swapped);
        let strangers: Vec<_> = swapped
            .map(|(key, _)| Key {
                state: KeyState::Accepted,
                ..key.clone()
            })
            .collect();
        master
            .move_keys(&strangers, None)
            .await
            .map_err(Error::KeysUnchecked)?;
        Ok(outcomes)
    }
}
