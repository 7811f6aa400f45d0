//! Finds other live rollouts, so that two do not change the same minion without the operator knowing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;

use crate::engine::MinionId;
use crate::engine::job::Cause;
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, FIND_JOB, Purpose};
use crate::engine::rollout::{LiveRollout, Overlap, Plan};
use crate::session::{Handle, handle::blocking, now};
use crate::store::Store;
use crate::store::journal::Journals;
use crate::transport::Master;

/// How much of the job cache is searched for the waves of other accounts.
const NEWEST_JOBS: usize = 1000;
const NEWEST_WAVES: usize = 8;
const TIME_TO_JOIN: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(2);

/// Both rollouts may change things, and nobody has said to go ahead.
#[derive(Debug, thiserror::Error)]
#[error("{}. Both may change things", Vec::from_iter(.0.iter().map(Overlap::to_string)).join("; "))]
pub struct Conflict(Vec<Overlap>);

impl Conflict {
    pub fn among(overlaps: &[Overlap]) -> Result<(), Self> {
        let conflicts: Vec<_> = overlaps
            .iter()
            .filter(|it| it.is_conflict)
            .cloned()
            .collect();
        if conflicts.is_empty() {
            Ok(())
        } else {
            Err(Self(conflicts))
        }
    }
}

/// Those that may share any of `minions`. The search is best effort for other accounts' rollouts.
pub async fn live(session: &Handle, minions: &[MinionId]) -> Vec<LiveRollout> {
    let mut found = of_other_accounts(session, minions)
        .await
        .unwrap_or_default();
    let master = session.master.clone();
    found.extend(
        session
            .disk
            .run(move |files| of_this_account(&files.store, &master))
            .await,
    );
    found.extend(
        session
            .with(|it| Vec::from_iter(it.state.rollouts.theirs.live()))
            .await,
    );
    found
}

/// The plan's overlaps, updated from the journals.
pub fn current(store: &Store, master: &Master, plan: &Plan) -> Vec<Overlap> {
    let journaled = Journals::under(store.root()).ids();
    let mut overlaps = plan.overlaps_with(&of_this_account(store, master));
    overlaps.extend(
        plan.overlaps
            .iter()
            .filter(|it| !journaled.contains(&it.id))
            .cloned(),
    );
    overlaps
}

/// Everyone who uses `sudo` shares root's journals.
fn of_this_account(store: &Store, master: &Master) -> Vec<LiveRollout> {
    let journals = Journals::under(store.root());
    let driven = journals
        .ids()
        .into_iter()
        .filter(|id| journals.is_driven(id));
    driven
        .filter_map(|id| journals.read(&id).ok())
        .filter(|it| it.master == master.info().identity && it.rollout.ended().is_none())
        .map(|recorded| {
            let plan = recorded.rollout.plan();
            // They may yet answer, and join.
            let is_new = plan
                .id
                .time()
                .is_some_and(|time| now().since(time) < TIME_TO_JOIN);
            let silent = plan.left_out.iter().filter(|(_, cause)| {
                is_new && matches!(cause, Cause::UnreachableAtStart | Cause::NoDataNoAnswer)
            });
            LiveRollout {
                id: plan.id.clone(),
                user: recorded.user.clone(),
                call: plan.call.clone(),
                minions: plan
                    .order
                    .iter()
                    .chain(silent.map(|(id, _)| id))
                    .cloned()
                    .collect(),
            }
        })
        .collect()
}

/// The job cache shows only the waves so far, and only a minion can say that one still runs.
async fn of_other_accounts(session: &Handle, minions: &[MinionId]) -> Option<Vec<LiveRollout>> {
    // The runner that lists jobs puts the whole cache on the bus.
    if !session.master.has_job_files() {
        return None;
    }
    let list = session.master.jobs().await.ok()?;
    let journaled = Journals::under(session.store.root()).ids();
    let group = move || {
        let mut rollouts = BTreeMap::<Jid, Vec<Load>>::new();
        let newest = list.jids().iter().take(NEWEST_JOBS);
        for load in newest.filter_map(|jid| list.load(jid).ok()?) {
            match &load.purpose {
                Some(Purpose::Rollout(id)) if !journaled.contains(id) => {
                    rollouts.entry(id.clone()).or_default().push(load);
                }
                _ => {}
            }
        }
        rollouts
    };
    let rollouts = blocking(group).await;
    let examine = async |(id, waves): (Jid, Vec<Load>)| {
        let theirs: BTreeSet<_> = waves.iter().flat_map(|wave| wave.minions.clone()).collect();
        minions.iter().find(|id| theirs.contains(*id))?;
        let newest = waves.iter().take(NEWEST_WAVES);
        let running = join_all(newest.map(|wave| is_running(session, wave))).await;
        // Health checks carry the rollout's id too, but never come first.
        let first = waves.last()?;
        running.contains(&true).then(|| LiveRollout {
            id,
            user: first.user.clone(),
            call: first.call.clone(),
            minions: theirs,
        })
    };
    let live = join_all(rollouts.into_iter().map(examine)).await;
    Some(live.into_iter().flatten().collect())
}

async fn is_running(session: &Handle, wave: &Load) -> bool {
    let mut awaited: BTreeSet<_> = wave.minions.iter().cloned().collect();
    if let Ok(Some(job)) = session.master.job(&wave.jid).await {
        for ret in job.returns {
            awaited.remove(&ret.id);
        }
    }
    let probe = Call::new(FIND_JOB, [wave.jid.as_str().into()]);
    let answers = session.ask(awaited, probe, Some(TIMEOUT)).await;
    answers.is_ok_and(|it| {
        it.returns
            .values()
            .any(|answer| answer.value.get("jid").is_some())
    })
}
