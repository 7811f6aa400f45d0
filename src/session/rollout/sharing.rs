//! Publishes the notes of a rollout that we drive, and checks that it is still ours.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;

use crate::engine::data::time::Moment;
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Publish, PublishError, Purpose, WireTarget};
use crate::engine::rollout::{Note, Plan, Rollout, Snapshot};
use crate::session::{Handle, Session, now};
use crate::transport::Master;

/// Where a look at the job cache takes a runner call, it holds for this long.
const REMOTE_LEASE: Duration = Duration::from_secs(10);
/// The time that a wave has, beyond the lease, to be handed to the master.
const GRACE: Duration = Duration::from_secs(1);
const RETRY_EVERY: Duration = Duration::from_secs(5);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Sharer(UnboundedSender<Task>);

enum Task {
    Share(Box<Snapshot>),
    Check(oneshot::Sender<Ownership>),
    Flush(oneshot::Sender<()>),
}

pub(super) enum Ownership {
    OursUntil(Moment),
    TakenBy(String),
}

/// `None` if this user cannot read the job cache.
pub(super) fn lease(master: &Master) -> Option<Duration> {
    let lease = if master.has_job_files() {
        Duration::ZERO
    } else {
        REMOTE_LEASE
    };
    master.can_read_notes().then_some(lease)
}

/// Who has claimed the rollout since this plan's account had it.
async fn taken_by(master: &Master, plan: &Plan) -> Result<Option<String>, MasterError> {
    if !master.can_read_notes() {
        return Ok(None);
    }
    let turn = plan.claim.as_ref().map_or(0, |it| it.turn);
    if let Some(next) = master.load(&Note::claim_jid(&plan.id, turn + 1)).await? {
        return Ok(Some(next.user));
    }
    let Some(own) = &plan.claim else {
        return Ok(None);
    };
    let same_turn = master.load(&Note::claim_jid(&plan.id, turn)).await?;
    let rival =
        same_turn.filter(|it| matches!(Note::of(it), Some(Note::Claim(_, claim)) if claim != *own));
    Ok(rival.map(|it| it.user))
}

impl Handle {
    /// The master stores a job only if it expects a minion, so the note goes to one of the plan's.
    pub(super) async fn publish_note(
        &self,
        jid: Option<Jid>,
        plan: &Arc<Plan>,
        note: &Note,
    ) -> Result<Jid, PublishError> {
        let plan = plan.clone();
        let addressed = self.with(move |session| {
            let has_key = |id: &&_| session.state.keys.accepted.contains(*id);
            let target = WireTarget::list(plan.order.iter().find(has_key));
            (jid.unwrap_or_else(|| session.state.new_jid(now())), target)
        });
        let (jid, target) = addressed.await;
        let publish = Publish {
            jid,
            target,
            call: note.call(),
            purpose: Purpose::Probe,
        };
        self.master.publish(&publish).await?;
        Ok(publish.jid)
    }
}

impl Session {
    pub(in crate::session) fn share(&mut self, snapshot: Snapshot) {
        // If the job cache dropped the waves' metadata, they would seem never to have been sent.
        if !self.handle.master.sends_metadata() {
            return;
        }
        let (handle, plan) = (self.handle(), snapshot.plan.clone());
        let Sharer(tasks) = self.sharers.entry(plan.id.clone()).or_insert_with(|| {
            let (tasks, queue) = mpsc::unbounded_channel();

            let is_new = snapshot.is_at_start() && plan.claim.is_none();
            tokio::spawn(serve(handle, plan, is_new, queue));
            Sharer(tasks)
        });
        let _ = tasks.send(Task::Share(snapshot.into()));
    }

    pub(in crate::session) fn say_driving(&self, id: Jid, question: &Jid) {
        let Some(driver) = self.state.rollouts.ours.get(&id) else {
            return;
        };
        let (handle, plan, jid) = (
            self.handle(),
            driver.rollout().plan().clone(),
            Note::answer_jid(question),
        );
        // If the answer is lost, the claim that follows stops us.
        tokio::spawn(async move {
            handle
                .publish_note(Some(jid), &plan, &Note::Driving(id))
                .await
        });
    }
}

impl Sharer {
    /// Also waits for the notes so far, so that none is younger than the wave that follows.
    pub(super) async fn check(&self) -> Ownership {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(Task::Check(reply));
        match answer.await {
            Ok(ownership) => ownership,
            // The session has ended.
            Err(_) => std::future::pending().await,
        }
    }

    pub(super) async fn flush(&self) {
        let (reply, done) = oneshot::channel();
        let _ = self.0.send(Task::Flush(reply));
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, done).await;
    }
}

async fn serve(session: Handle, plan: Arc<Plan>, is_new: bool, mut queue: UnboundedReceiver<Task>) {
    let (mut lease, mut checked_at) = (lease(&session.master), None);
    let (mut unsent, mut tasks, mut has_warned) = (None, Vec::new(), false);
    // A rollout that cannot check for claims must not stall for that. It says so, and nobody claims it.
    if is_new {
        let began = now();
        match taken_by(&session.master, &plan).await {
            Ok(None) => checked_at = Some(began),
            Ok(Some(_)) => {}
            Err(_) => lease = None,
        }
    }
    let span = lease.unwrap_or_default();
    loop {
        tokio::select! {
            count = queue.recv_many(&mut tasks, usize::MAX) => if count == 0 {
                return;
            },
            () = tokio::time::sleep(RETRY_EVERY), if unsent.is_some() => {}
        }
        for task in tasks.extract_if(.., |task| matches!(task, Task::Share(_))) {
            if let Task::Share(mut snapshot) = task {
                snapshot.lease = lease;
                unsent = Some(Note::State(snapshot));
            }
        }
        if let Some(note) = &unsent {
            let sent = session.publish_note(None, &plan, note).await;
            if let (Err(error), Note::State(snapshot)) = (&sent, note)
                && snapshot.spares_minions()
                && !std::mem::replace(&mut has_warned, true)
            {
                session.report(format!("other accounts have not been told of the abort or the skip, so one that takes the rollout over may run the job there: {error}"));
            }
            unsent.take_if(|_| {
                !matches!(
                    sent,
                    Err(PublishError::NotSent(_) | PublishError::OutcomeUnknown(_))
                )
            });
        }
        for task in tasks.drain(..) {
            match task {
                Task::Share(_) => {}
                Task::Flush(reply) => _ = reply.send(()),
                Task::Check(reply) if let Some(at) = checked_at.filter(|at| now() < *at + span) => {
                    _ = reply.send(Ownership::OursUntil(at + span + GRACE));
                }
                Task::Check(reply) if lease.is_none() => {
                    _ = reply.send(Ownership::OursUntil(Moment(u64::MAX)))
                }
                Task::Check(reply) => {
                    let (began, taker) = check_until_known(&session, &plan).await;
                    checked_at = taker.is_none().then_some(began);
                    _ = reply.send(taker.map_or(
                        Ownership::OursUntil(began + span + GRACE),
                        Ownership::TakenBy,
                    ));
                }
            }
        }
    }
}

/// Returns when the check that succeeded began, and who has taken the rollout.
async fn check_until_known(session: &Handle, plan: &Plan) -> (Moment, Option<String>) {
    let mut has_warned = false;
    loop {
        let began = now();
        match taken_by(&session.master, plan).await {
            Ok(taker) => return (began, taker),
            Err(_) if std::mem::replace(&mut has_warned, true) => {}
            Err(error) => session.report(format!("nothing more starts until the job cache shows that nobody has taken the rollout over: {error}")),
        }
        tokio::time::sleep(RETRY_EVERY).await;
    }
}

/// What the job cache shows of a rollout that this account left unfinished.
pub(super) enum Fate {
    StillOurs,
    Taken,
    /// A claim may have expired, or cannot be read.
    Unknown,
}

pub(super) async fn fate(master: &Master, rollout: &Rollout) -> Fate {
    let plan = rollout.plan();
    if rollout.is_taken_over() {
        return Fate::Taken;
    }
    if !rollout.can_resume()
        || !plan.is_shared
        || !master.can_read_notes()
        || !master.sends_metadata()
    {
        return Fate::StillOurs;
    }
    match (taken_by(master, plan).await, &plan.witness) {
        (Ok(Some(_)), _) => Fate::Taken,
        // Without a witness nobody can take it over.
        (Ok(None), None) => Fate::StillOurs,
        // The witness is older than any claim.
        (Ok(None), Some(witness)) if matches!(master.load(witness).await, Ok(Some(_))) => {
            Fate::StillOurs
        }
        _ => Fate::Unknown,
    }
}
