//! Doing what the world asks for, each in a task of its own, and handing back the results.

use tokio::sync::oneshot;

use super::caller::{Question, RollCallRequest};
use super::{Session, now, rollout};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::job::{Job, Record};
use crate::engine::protocol::event::CachedJob;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Keys;
use crate::engine::protocol::publish::{Accepted, PublishError, WireTarget};
use crate::engine::state::Request;
use crate::transport;

pub(super) enum Done {
    Published(Jid, Result<Accepted, PublishError>),
    JobRead {
        jid: Jid,
        cached: Box<Result<Option<CachedJob>, transport::Error>>,
        record: Option<Record>,
        asked: Moment,
    },
    PublishedAgain(Jid, Vec<MinionId>, Result<Accepted, PublishError>),
    ReturnsRead(Jid, Box<Result<Option<CachedJob>, transport::Error>>),
    RollCallWanted(Box<RollCallRequest>),
    LedgerRead(Box<Job>),
    MasterChecked(bool),
    Asked(Question),
    KeysWanted(oneshot::Sender<std::sync::Arc<Keys>>),
}

impl Session {
    pub(super) fn perform_requests(&mut self) {
        for request in self.state.take_requests() {
            let (master, store) = (self.master.clone(), self.store.clone());
            match request {
                Request::Publish(publish) => self.spawn(async move {
                    let answer = master.publish(&publish).await;
                    Done::Published(publish.jid, answer)
                }),
                Request::PublishPattern {
                    mut publish,
                    fleet,
                    list,
                } => self.spawn(async move {
                    if !master
                        .keys()
                        .await
                        .is_ok_and(|keys| keys.accepted.iter().eq(fleet.ids()))
                    {
                        publish.target = WireTarget::list(&list);
                    }
                    let answer = master.publish(&publish).await;
                    Done::Published(publish.jid, answer)
                }),
                Request::ReadJob(jid) => self.spawn(async move {
                    if let Some(ledger) = rollout::recall(&store, &master, &jid).await {
                        return Done::LedgerRead(Box::new(ledger));
                    }
                    let asked = now();
                    let cached = Box::new(master.job(&jid).await);
                    // The job cache and the probes can do without a record that is damaged.
                    let record = store.outcome(&jid).ok().flatten();
                    Done::JobRead {
                        jid,
                        cached,
                        record,
                        asked,
                    }
                }),
                Request::PublishAgain(publish, minions) => self.spawn(async move {
                    let answer = master.publish(&publish).await;
                    Done::PublishedAgain(publish.jid, minions, answer)
                }),
                Request::ReadReturns(jid) => self.spawn(async move {
                    let cached = Box::new(master.job(&jid).await);
                    Done::ReturnsRead(jid, cached)
                }),
                Request::DeliverRollCall(roll_call) => {
                    if let Some(reply) = self.roll_callers.remove(&roll_call.id) {
                        // Whoever asked may have lost interest.
                        let _ = reply.send(*roll_call);
                    }
                }
                Request::CheckMaster => {
                    self.spawn(async move { Done::MasterChecked(master.ping().await.is_ok()) })
                }
                Request::RefreshMinion(id) => self.feed.refresh(&id),
                Request::RescanFleet => self.feed.rescan(),
                Request::ReloadFleet => self.feed.reload(),
                Request::Discard(jobs) => drop(tokio::task::spawn_blocking(|| drop(jobs))),
                Request::Deliver(jid, answers) => {
                    // Whoever asked may have lost interest.
                    let _ = self.askers.remove(&jid).map(|reply| reply.send(answers));
                }
            }
        }
    }

    pub(super) fn finish(&mut self, done: Done) {
        match done {
            Done::Published(jid, answer) => self.state.published(&jid, answer, now()),
            Done::JobRead {
                jid,
                cached,
                record,
                asked,
            } => {
                self.job_error = cached.as_ref().as_ref().err().cloned();
                let cached = cached.map_err(|error| error.to_string());
                self.state.job_read(&jid, cached, record, asked);
            }
            Done::PublishedAgain(jid, minions, answer) => {
                self.state.published_again(&jid, &minions, answer)
            }
            Done::ReturnsRead(jid, cached) => {
                let cached = cached.map_err(|error| error.to_string());
                self.state.returns_read(&jid, cached, now());
            }
            Done::RollCallWanted(request) => {
                let id = self
                    .state
                    .start_roll_call(request.questions, request.wait, now());
                self.roll_callers.insert(id, request.reply);
            }
            Done::LedgerRead(ledger) => self.state.ledger_read(*ledger),
            Done::MasterChecked(answered) => self.state.master_checked(answered, now()),
            Done::Asked(Question {
                minions,
                call,
                wait,
                reply,
            }) => {
                let call = call.unwrap_or_else(|| self.state.presence_probe());
                let jid = self.state.ask(minions, call, wait, now());
                self.askers.insert(jid, reply);
            }
            Done::KeysWanted(reply) => drop(reply.send(self.state.keys.clone())),
        }
    }

    fn spawn(&self, work: impl Future<Output = Done> + Send + 'static) {
        let done = self.done.0.clone();
        tokio::spawn(async move { done.send(work.await).is_ok() });
    }
}
