//! Piecing a rollout together from its journal and the job cache.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use tokio::task::JoinHandle;

use crate::engine::MinionId;
use crate::engine::job::Job;
use crate::engine::protocol::event::CachedJob;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, FIND_JOB, PublishError};
use crate::engine::rollout::{JournalEntry, Mark, Overlap, Rollout, Step};
use crate::session::{Caller, Session, now};
use crate::store::Store;
use crate::store::journal::{self, Journal, Journals, Recorded};
use crate::transport::Master;

const READS_AT_ONCE: usize = 8;
/// A request that another of the master's workers took first has this long to reach the job cache.
const WORKER_GRACE: Duration = Duration::from_secs(1);

/// A rollout that this process now holds, brought up to date with the job cache.
pub struct Recovered {
    pub(super) rollout: Rollout,
    pub(super) journal: Journal,
    pub(super) ledger: Job,
}

impl Recovered {
    /// The live rollouts that share its minions, unless it has none left to start.
    pub async fn overlaps(&self, store: &Store, master: &Master, caller: &Caller) -> Vec<Overlap> {
        let plan = self.rollout.plan();
        if self.rollout.can_resume() && self.rollout.count(Mark::Waiting) > 0 {
            plan.overlaps_with(&super::live(store, master, caller, &plan.order).await)
        } else {
            Vec::new()
        }
    }
}

pub async fn recover(
    store: &Store,
    master: &Master,
    id: &Jid,
) -> Result<Recovered, journal::Error> {
    let (mut journal, recorded) = Journals::under(store.root()).open(id)?;
    if recorded.master != master.info().identity {
        return Err(journal::Error::OtherMaster(id.clone(), recorded.master));
    }
    if !may_open(&recorded, store, master) {
        return Err(journal::Error::Missing(id.clone()));
    }
    let mut rollout = recorded.rollout;
    let cached = cached_waves(master, &rollout).await;
    if let Some(wave) = cached
        .iter()
        .find(|wave| Some(&wave.load.jid) == rollout.unconfirmed())
    {
        let sent = JournalEntry {
            at: now(),
            step: Step::Sent {
                jid: wave.load.jid.clone(),
            },
        };
        journal.note(&sent);
        rollout.apply(&sent);
    }
    let (ledger, entries) = rollout.ledger(&master.info().user, cached, now());
    entries.iter().for_each(|entry| journal.note(entry));
    Ok(Recovered {
        rollout,
        journal,
        ledger,
    })
}

/// All the waves of the rollout with this id as one job, if there is a journal of it.
pub async fn recall(store: &Store, master: &Master, id: &Jid) -> Option<Job> {
    let journals = Journals::under(store.root());
    let recorded = journals
        .read(id)
        .ok()
        .filter(|it| it.master == master.info().identity && may_open(it, store, master))?;
    let mut rollout = recorded.rollout;
    let cached = cached_waves(master, &rollout).await;
    let (mut ledger, _) = rollout.ledger(&recorded.user, cached, now());
    if !journals.is_driven(id) {
        let why = rollout
            .obstacle()
            .unwrap_or_else(|| "the rollout was interrupted".into());
        rollout.never_started(&why).for_each(|row| ledger.put(row));
    }
    Some(ledger)
}

/// This person's rollouts on this master that were interrupted, the oldest first. Failing any, their
/// latest, if it halted with minions left. A journal that cannot be read is an error in the list.
pub fn unfinished(store: &Store, master: &Master) -> Vec<Result<Rollout, journal::Error>> {
    let journals = Journals::under(store.root());
    let (mut found, mut latest) = (Vec::new(), None);
    for id in journals.ids() {
        match journals.read(&id) {
            Ok(recorded)
                if recorded.master != master.info().identity || recorded.user != store.person() => {
            }
            Ok(recorded) if recorded.rollout.ended().is_none() => found.push(Ok(recorded.rollout)),
            Ok(recorded) => latest = Some(recorded.rollout),
            Err(error) => found.push(Err(error)),
        }
    }
    if !found.iter().any(Result::is_ok) {
        found.extend(latest.filter(Rollout::can_resume).map(Ok));
    }
    found
}

/// Under `sudo` the journals are shared, but a person whom an ACL limits sees only their own jobs.
fn may_open(recorded: &Recorded, store: &Store, master: &Master) -> bool {
    !master.info().restricted || recorded.user == store.person()
}

/// A wave that cannot be read is left to what the journal says of it.
async fn cached_waves(master: &Master, rollout: &Rollout) -> Vec<CachedJob> {
    let jids: BTreeSet<_> = rollout
        .members()
        .values()
        .filter_map(|member| member.jid.clone())
        .collect();
    let reads = stream::iter(jids).map(|jid| async move { master.job(&jid).await.ok().flatten() });
    reads
        .buffered(READS_AT_ONCE)
        .filter_map(std::future::ready)
        .collect()
        .await
}

/// A search for proof that a wave never went out. Short of proof, it counts as sent.
pub struct Inquiry(JoinHandle<Step>);

impl Inquiry {
    pub fn open(session: &Session, rollout: &Rollout, jid: Jid) -> Self {
        let earlier = rollout
            .members()
            .values()
            .filter_map(|member| member.jid.clone())
            .filter(|other| *other < jid);
        let witness = earlier.max().or_else(|| rollout.plan().witness.clone());
        let (master, caller, minions) = (
            session.master().clone(),
            session.caller(),
            rollout.wave(&jid),
        );
        Self(tokio::spawn(async move {
            if never_went_out(&master, &caller, &jid, minions, witness).await {
                Step::Unsent { jid }
            } else {
                Step::Sent { jid }
            }
        }))
    }

    pub fn verdict(&mut self) -> Option<Step> {
        self.0
            .is_finished()
            .then(|| (&mut self.0).now_or_never()?.ok())?
    }
}

impl Drop for Inquiry {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The master files a job before it sends it on, and expires the oldest first. So if it has answered
/// a later request, and has the older `witness` but not this job, it never sent it.
async fn never_went_out(
    master: &Master,
    caller: &Caller,
    jid: &Jid,
    minions: Vec<MinionId>,
    witness: Option<Jid>,
) -> bool {
    let Some(witness) = witness else { return false };
    loop {
        let answers = caller
            .ask(minions.clone(), Call::new(FIND_JOB, [jid.as_str().into()]))
            .await;
        tokio::time::sleep(WORKER_GRACE).await;
        match answers {
            Ok(answers)
                if answers
                    .returns
                    .values()
                    .all(|answer| !answer.value.is_truthy()) =>
            {
                break;
            }
            Err(PublishError::NotSent(_) | PublishError::FateUnknown(_)) => {}
            Ok(_) | Err(_) => return false,
        }
    }
    matches!(
        (master.job(jid).await, master.job(&witness).await),
        (Ok(None), Ok(Some(_)))
    )
}
