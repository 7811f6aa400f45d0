//! Rebuilds a rollout from its journal and the job cache, and finds out about a wave whose
//! publish got no answer.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::sharing::{self, Fate};
use super::{Conflict, overlaps};
use crate::engine::job::{Job, Row};
use crate::engine::protocol::event::CachedJob;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, FIND_JOB, PublishError};
use crate::engine::rollout::{Amount, JournalEntry, Mark, Overlap, Rollout, Step};
use crate::engine::state::rollouts::{Seen, Standing, UnconfirmedWave};
use crate::session::{Command, Error, Handle, Session, now};
use crate::store::Store;
use crate::store::journal::{self, Journal, Journals, Recorded};
use crate::transport::Master;

const READS_AT_ONCE: usize = 8;
/// The time for a request that another worker of the master took first to reach the job cache.
const WORKER_GRACE: Duration = Duration::from_secs(1);

/// Goes on with an unfinished rollout from its journal. Returns the live rollouts that share its
/// minions. If the journal is missing, [`super::ReviewTakeover`] may find the rollout.
#[derive(Clone)]
pub struct ResumeRollout {
    pub id: Jid,
    pub allow_overlap: bool,
    /// The operator says that nobody took it over, where the job cache cannot show that.
    pub is_surely_ours: bool,
    /// A new window. This and the steps apply before any wave can start.
    pub window: Option<Amount>,
    pub steps: Vec<Step>,
}

impl Command for ResumeRollout {
    type Output = Result<Vec<Overlap>, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let (id, master) = (self.id.clone(), &session.master);
        session.may_publish().await?;
        session.loaded().await?;

        let opened = session
            .disk
            .run(move |files| Journals::under(files.store.root()).open(&id));
        let (mut journal, recorded) = opened.await?;
        if recorded.master != master.info().identity {
            return Err(journal::Error::OtherMaster(self.id, recorded.master).into());
        }
        if !may_open(&recorded, &session.store, master) {
            return Err(journal::Error::Missing(self.id).into());
        }
        let starts_more =
            recorded.rollout.count(Mark::Waiting) > 0 && !self.steps.contains(&Step::Abort);
        match sharing::fate(master, &recorded.rollout).await {
            Fate::Taken => {
                mark_taken(&mut journal, &recorded.rollout);
                return Err(journal::Error::Missing(self.id).into());
            }
            Fate::Unknown if starts_more && !self.is_surely_ours => {
                return Err(Error::MayBeTakenOver);
            }
            Fate::Unknown | Fate::StillOurs => {}
        }
        // A hold that began while nobody watched has not been seen yet.
        let lift = recorded.rollout.is_held().then_some(Step::LiftHold);

        // The job cache may know more than the journal: it goes on while nobody drives the rollout.
        let mut rollout = recorded.rollout;
        let cached = cached_waves(master, &rollout).await;
        if let Some(jid) = rollout.unconfirmed().cloned()
            && cached.iter().any(|wave| wave.load.jid == jid)
        {
            let sent = JournalEntry {
                at: now(),
                step: Step::Sent { jid },
            };
            journal.note(&sent);
            rollout.apply(&sent);
        }
        let (parent, entries) = rollout.parent_job(&master.info().user, cached, now());
        for entry in &entries {
            journal.note(entry);
        }

        let mut found = Vec::new();
        if rollout.can_resume() && rollout.count(Mark::Waiting) > 0 {
            let plan = rollout.plan();
            found = plan.overlaps_with(&overlaps::live(&session, &plan.order).await);
        }
        if !self.allow_overlap {
            Conflict::among(&found)?;
        }

        let id = self.id.clone();
        session
            .disk
            .queue(|files| _ = files.journals.insert(id, journal));
        let mut steps = Vec::new();
        if rollout.can_resume() {
            let size = self.window.map(|window| window.of(rollout.members().len()));
            steps.extend(size.map(|size| Step::Window { size }));
            steps.extend(self.steps.into_iter().chain(lift));
        }
        session
            .with(move |session| {
                session.set_last_job(self.id.clone());
                session.sharers.remove(&self.id);
                session.state.resume_rollout(rollout, parent, now());
                session.state.steer_rollout(&self.id, steps, now());
            })
            .await;
        Ok(found)
    }
}

/// The claim will expire from the job cache. If this write fails, the next look tries again.
fn mark_taken(journal: &mut Journal, rollout: &Rollout) {
    if !rollout.is_taken_over() {
        let _ = journal.commit(&JournalEntry {
            at: now(),
            step: Step::TakenOver,
        });
    }
}

/// This person's interrupted rollouts on this master, oldest first. If there are none, their latest
/// one, if it halted with minions left. An unreadable journal is an error in the list.
pub struct ListUnfinished;

impl Command for ListUnfinished {
    type Output = Vec<Result<Rollout, journal::Error>>;

    async fn run(self, session: Handle) -> Self::Output {
        let master = session.master.info().identity.clone();
        session
            .disk
            .run(move |files| unfinished(&files.store, &master))
            .await
    }
}

/// The ids of this person's rollouts that were cut off, and that nobody drives.
pub struct ListInterrupted;

impl Command for ListInterrupted {
    type Output = Vec<Jid>;

    async fn run(self, session: Handle) -> Vec<Jid> {
        let master = session.master.info().identity.clone();
        let list = move |store: &Store| {
            let found = unfinished(store, &master).into_iter().flatten();
            let ids = found
                .filter(|it| it.ended().is_none())
                .map(|it| it.plan().id.clone());
            ids.filter(|id| !Journals::under(store.root()).is_driven(id))
                .collect::<Vec<_>>()
        };
        let mut ids = Vec::new();
        for id in session.disk.run(move |files| list(&files.store)).await {
            ids.extend(
                up_to_date(&session.store, &session.master, &id)
                    .await
                    .map(|_| id),
            );
        }
        ids
    }
}

fn unfinished(store: &Store, master: &str) -> Vec<Result<Rollout, journal::Error>> {
    let journals = Journals::under(store.root());
    let (mut found, mut latest) = (Vec::new(), None);
    for id in journals.ids() {
        match journals.read(&id) {
            Ok(it) if it.master != master || it.user != store.person() => {}
            Ok(it) if it.rollout.ended().is_none() => found.push(Ok(it.rollout)),
            Ok(it) => latest = Some(it.rollout),
            Err(error) => found.push(Err(error)),
        }
    }
    if !found.iter().any(Result::is_ok) {
        found.extend(latest.filter(Rollout::can_resume).map(Ok));
    }
    found
}

/// The rollout with this id and its parent job, if its journal is here and up to date.
pub async fn read_journal(store: &Store, master: &Master, id: &Jid) -> Option<(Job, Seen)> {
    let journals = Journals::under(store.root());
    let recorded = up_to_date(store, master, id).await?;
    let standing = if journals.is_driven(id) {
        Standing::Driven
    } else {
        Standing::Left
    };
    Some(parent_of(master, Seen::new(recorded.rollout, recorded.user, standing)).await)
}

async fn up_to_date(store: &Store, master: &Master, id: &Jid) -> Option<Recorded> {
    let journals = Journals::under(store.root());
    let recorded = journals.read(id).ok()?;
    if recorded.master != master.info().identity || !may_open(&recorded, store, master) {
        return None;
    }
    if !matches!(sharing::fate(master, &recorded.rollout).await, Fate::Taken) {
        return Some(recorded);
    }
    if let Ok((mut journal, now_recorded)) = journals.open(id)
        && now_recorded.rollout.plan().claim == recorded.rollout.plan().claim
    {
        mark_taken(&mut journal, &now_recorded.rollout);
    }
    None
}

/// Also brings the rollout up to date with the returns.
pub(super) async fn parent_of(master: &Master, mut seen: Seen) -> (Job, Seen) {
    let cached = cached_waves(master, &seen.rollout).await;
    let (mut parent, _) = seen.rollout.parent_job(&seen.owner, cached, now());
    if matches!(seen.standing, Standing::Shared(Some(it)) if it.hides_waves()) {
        for member in seen.rollout.waiting() {
            parent.put(
                Row::pending(member.id.clone())
                    .with_note("It is not known whether the rollout has reached it."),
            );
        }
    } else if (seen.standing == Standing::Left || seen.rollout.ended().is_some())
        && let Some(why) = seen.stopped_because()
    {
        for row in seen.rollout.never_started(&why) {
            parent.put(row);
        }
    }
    (parent, seen)
}

/// Under `sudo` the journals are shared, but a person whom an ACL limits sees only their own jobs.
fn may_open(recorded: &Recorded, store: &Store, master: &Master) -> bool {
    !master.info().restricted || recorded.user == store.person()
}

/// Skips a wave that cannot be read: the journal still has its outcomes.
async fn cached_waves(master: &Master, rollout: &Rollout) -> Vec<CachedJob> {
    let jids = BTreeSet::from_iter(rollout.members().values().filter_map(|it| it.jid.clone()));
    let reads = stream::iter(jids).map(|jid| async move { master.job(&jid).await.ok().flatten() });
    reads
        .buffered(READS_AT_ONCE)
        .filter_map(std::future::ready)
        .collect()
        .await
}

impl Session {
    /// Without proof that the wave was never sent, it counts as sent, so no minion runs it twice.
    pub(in crate::session) fn trace_wave(&mut self, id: Jid, wave: Option<UnconfirmedWave>) {
        if let Some(earlier) = self.traces.remove(&id) {
            earlier.abort();
        }
        let Some(wave) = wave else { return };
        let (handle, rollout) = (self.handle(), id.clone());
        let task = tokio::spawn(async move {
            let step = if was_never_sent(&handle, &wave).await {
                Step::Unsent { jid: wave.jid }
            } else {
                Step::Sent { jid: wave.jid }
            };
            handle.send(move |it| it.state.wave_traced(&rollout, step, now()));
        });
        self.traces.insert(id, task.abort_handle());
    }
}

/// The master stores a job before it sends it, and expires the oldest jobs first. So if it has
/// answered a later request, and has the older witness but not this job, it never sent it.
async fn was_never_sent(session: &Handle, wave: &UnconfirmedWave) -> bool {
    let Some(witness) = &wave.witness else {
        return false;
    };
    loop {
        let probe = Call::new(FIND_JOB, [wave.jid.as_str().into()]);
        let answers = session.ask(wave.minions.clone(), probe, None).await;
        tokio::time::sleep(WORKER_GRACE).await;
        match answers {
            Ok(answers) if answers.returns.values().all(|it| !it.value.is_truthy()) => break,
            Err(PublishError::NotSent(_) | PublishError::OutcomeUnknown(_)) => {}
            Ok(_) | Err(_) => return false,
        }
    }
    let master = &session.master;
    matches!(
        (master.job(&wave.jid).await, master.job(witness).await),
        (Ok(None), Ok(Some(_)))
    )
}
