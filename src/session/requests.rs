//! Performs the state's [`Request`]s, each in a task of its own, and gives it the results.

use super::handle::blocking;
use super::runner::ReadRunner;
use super::{Command, Session, now, rollout};
use crate::engine::job::Job;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::RunnerProcess;
use crate::engine::protocol::publish::WireTarget;
use crate::engine::state::Request;

impl Session {
    pub(super) fn perform_requests(&mut self) {
        for request in self.state.take_requests() {
            self.perform(request);
        }
    }

    fn perform(&mut self, request: Request) {
        let handle = self.handle();
        match request {
            Request::Publish(publish) => spawn(async move {
                let answer = handle.master.publish(&publish).await;
                handle.send(move |it| it.state.on_publish_reply(&publish.jid, answer, now()));
            }),
            Request::PublishPattern {
                mut publish,
                fleet,
                list,
            } => spawn(async move {
                let keys = handle.master.keys().await;
                if !keys.is_ok_and(|keys| keys.accepted.iter().eq(fleet.ids())) {
                    publish.target = WireTarget::list(&list);
                }
                let answer = handle.master.publish(&publish).await;
                handle.send(move |it| it.state.on_publish_reply(&publish.jid, answer, now()));
            }),
            Request::PublishAgain(publish, minions) => spawn(async move {
                let answer = handle.master.publish(&publish).await;
                handle.send(move |it| {
                    it.state
                        .on_late_publish_reply(&publish.jid, &minions, answer)
                });
            }),
            Request::ReadJob(jid) => self.read_job(jid),
            Request::ReadReturns(jid) => spawn(async move {
                let cached = handle.master.job(&jid).await;
                handle.send(move |it| it.state.returns_read(&jid, cached, now()));
            }),
            Request::CheckMaster => spawn(async move {
                let answered = handle.master.ping().await.is_ok();
                handle.send(move |it| it.state.master_checked(answered, now()));
            }),
            Request::CheckRunner { jid, is_quiet } => spawn(async move {
                let (master, asked) = (handle.master.clone(), jid.clone());
                let process = blocking(move || master.runner_process(&asked)).await;
                if is_quiet && process != RunnerProcess::Alive {
                    ReadRunner(jid.clone()).run(handle.clone()).await;
                }
                handle.send(move |it| it.state.runner_checked(&jid, process, is_quiet, now()));
            }),
            // Nobody receives an answer if its command was cancelled.
            Request::Deliver(jid, answers) => {
                _ = self.calls.remove(&jid).map(|reply| reply.send(answers));
            }
            Request::DeliverRollCall(roll_call) => {
                if let Some(reply) = self.roll_calls.remove(&roll_call.id) {
                    _ = reply.send(*roll_call);
                }
            }
            Request::WriteJournal(write) => self.write_journal(write),
            Request::Share(snapshot) => self.share(*snapshot),
            Request::SayDriving(id, question) => self.say_driving(id, &question),
            Request::TraceWave(id, wave) => self.trace_wave(id, wave),
            Request::RefreshMinion(id) => self.feed.refresh(&id),
            Request::RescanFleet => self.feed.rescan(),
            Request::ReloadFleet => self.feed.reload(),
            Request::Discard(jobs) => _ = tokio::task::spawn_blocking(|| drop(jobs)),
        }
    }

    /// The id may be a rollout's, which only its journal or its waves know.
    fn read_job(&self, jid: Jid) {
        let handle = self.handle();
        let may_be_rollout =
            self.state.jobs.get(&jid).is_none_or(Job::is_parent) && jid.looks_like_time();
        spawn(async move {
            let (master, asked) = (&handle.master, now());
            if let Some((parent, seen)) = rollout::read_journal(&handle.store, master, &jid).await {
                return handle.send(|it| it.state.rollout_read(parent, seen, now()));
            }
            let cached = master.job(&jid).await;
            if may_be_rollout
                && matches!(cached, Ok(None))
                && let Ok(traces) = rollout::Traces::find(master, &jid).await
                && let Some((parent, seen)) = traces.read(master).await
            {
                return handle.send(|it| it.state.rollout_read(parent, seen, now()));
            }
            // If our record is damaged, the job cache and the probes are enough.
            let record = handle.store.outcome(&jid).ok().flatten();
            handle.send(move |it| it.state.job_read(&jid, cached, record, asked));
        });
    }
}

fn spawn(work: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(work);
}
