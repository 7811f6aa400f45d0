//! Starts runners, previews orchestrations, and finds out how they ended.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::target::PreviewTarget;
use super::{Command, Error, Handle, now};
use crate::engine::MinionId;
use crate::engine::call::args;
use crate::engine::call::functions::Brief;
use crate::engine::data::value::Value;
use crate::engine::orchestration::planned::{self, PlannedStep};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Release;
use crate::engine::protocol::publish::{Call, PublishError};
use crate::engine::results::returns::runner;
use crate::engine::target::Preview;

const STARTED: &str = "runners";
const ANNOUNCEMENT: Duration = Duration::from_secs(20);
/// A runner with no end in the job cache by then is no longer looked for.
const LONGEST_RUN: Duration = Duration::from_hours(24);

/// The master stores nothing of a runner until it ends, so we do. It has no other argument.
#[derive(Serialize, Deserialize)]
struct Started {
    jid: Jid,
    channel: Option<Jid>,
    fun: String,
    /// An orchestration's SLS, and `test`.
    arguments: Vec<String>,
}

/// Starts a runner, with its function and arguments as for `salt-run`. The state follows it.
pub struct StartRunner(pub Call);

impl Command for StartRunner {
    type Output = Result<Jid, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let Self(mut call) = self;
        let shown = Call {
            fun: format!("runner.{}", call.fun),
            ..call.clone()
        };
        let (mut channel, mut own_channel) = (None, None);
        if planned::orchestrates(&call) {
            let given = planned::arguments(&call)?
                .into_iter()
                .find(|(name, _)| *name == runner::CHANNEL);
            channel = given.and_then(|(_, jid)| jid.python_str().parse().ok());
            if channel.is_none() {
                // Otherwise Salt announces the steps under a jid that it tells nobody.
                let jid = session.with(|it| it.state.new_jid(now())).await;
                call = call.with_keyword(runner::CHANNEL, jid.as_str().into());
                (channel, own_channel) = (Some(jid.clone()), Some(jid));
            }
        }
        session.connected().await?;
        session.invalidate_last_job().await;
        let listen = session.with(|it| {
            it.state.keeps_all_jobs = true;
            it.state.starting_runners += 1;
        });
        listen.await;
        let started = start(&session, call, own_channel).await;
        let record = started.as_ref().ok().map(|jid| Started {
            jid: jid.clone(),
            channel: channel.clone(),
            fun: shown.fun.clone(),
            arguments: Brief::of(&shown).arguments(usize::MAX),
        });
        let jid = started.as_ref().ok().cloned();
        let noted = session.with(move |session| {
            session.state.starting_runners -= 1;
            if let Some(jid) = jid {
                session
                    .state
                    .runner_started(&jid, shown, channel, false, now());
                session.state.follow_steps(&jid);
                session.set_last_job(jid);
            }
        });
        noted.await;
        session.write(|store| {
            let update = |all: &mut Vec<Started>| {
                all.retain(Started::may_be_running);
                all.extend(record);
            };
            store.of_person(STARTED).update(update).map(drop)
        });
        let jid = started?;
        if !is_announced(&session, &jid).await {
            return Err(Error::RunnerNotAnnounced(jid));
        }
        Ok(jid)
    }
}

/// Salt 3008 gives a jid for a function that does not exist, and then sends no event and stores nothing.
async fn is_announced(session: &Handle, jid: &Jid) -> bool {
    let is_spared = session
        .master
        .info()
        .release
        .is_some_and(|it| it < Release::new(3008, 0));
    if is_spared || !session.master.hears_runners() {
        return true;
    }
    let tag = format!("salt/run/{jid}/");
    let announced = session.until(move |state| {
        state
            .events
            .kept()
            .iter()
            .rev()
            .any(|it| it.event.tag.starts_with(&tag))
    });
    // The event may have fallen into a gap.
    tokio::time::timeout(ANNOUNCEMENT, announced).await.is_ok()
        || matches!(session.master.job(jid).await, Ok(Some(_)))
}

/// salt-api may name the job only when it has ended, but the bus names an orchestration at once.
async fn start(session: &Handle, call: Call, channel: Option<Jid>) -> Result<Jid, PublishError> {
    let master = session.master.clone();
    let reply = session.request(|_, reply| {
        tokio::spawn(async move { reply.send(master.start_runner(&call).await) });
    });
    let on_bus = async {
        let channel = channel?;
        let wanted = channel.clone();
        session
            .until(move |state| state.orchestrations.started_with(&wanted).is_some())
            .await;
        session
            .with(move |it| it.state.orchestrations.started_with(&channel).cloned())
            .await
    };
    tokio::select! {
        reply = reply => reply,
        Some(jid) = on_bus => Ok(jid),
    }
}

impl Started {
    fn may_be_running(&self) -> bool {
        self.jid
            .time()
            .is_some_and(|it| now().since(it) < LONGEST_RUN)
    }
}

/// Listens for a runner that the job cache does not have, and so may be running.
pub struct ExpectRunner(pub Jid);

impl Command for ExpectRunner {
    /// Whether it may be a runner's jid at all.
    type Output = bool;

    async fn run(self, session: Handle) -> bool {
        let Self(jid) = self;
        let all: Vec<Started> = session
            .store
            .of_person(STARTED)
            .read()
            .ok()
            .flatten()
            .unwrap_or_default();
        let own = all
            .into_iter()
            .find(|it| it.jid == jid && it.may_be_running());
        let is_recent = jid.time().is_some_and(|it| now().since(it) < LONGEST_RUN);
        let listen = session.with(move |session| {
            let state = &mut session.state;
            state.keeps_all_jobs = true;
            if let Some(own) = own {
                let call = Call::new(&own.fun, own.arguments.into_iter().map(Value::from));
                state.runner_started(&jid, args::reparse(call), own.channel, true, now());
            }
            state.follow_steps(&jid);
        });
        listen.await;
        is_recent
    }
}

/// Looks in the job cache for a runner's end, in case the bus has not brought it.
pub struct ReadRunner(pub Jid);

impl Command for ReadRunner {
    type Output = ();

    async fn run(self, session: Handle) {
        if let Ok(cached @ Some(_)) = session.master.job(&self.0).await {
            session
                .with(move |it| it.state.job_read(&self.0, Ok(cached), None, now()))
                .await;
        }
    }
}

/// Renders an orchestration on the master, and previews each step's target. It runs no step.
pub struct PreviewOrchestration(pub Call);

pub struct StepPreview {
    pub step: PlannedStep,
    pub preview: Option<Arc<Preview>>,
}

impl Command for PreviewOrchestration {
    type Output = Result<Vec<StepPreview>, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let answer = session
            .master
            .ask_runner(&planned::question(&self.0)?)
            .await?;
        let mut steps = Vec::new();
        for step in planned::steps(&self.0, &answer)? {
            let preview = match step.target.clone() {
                Some(target) => Some(PreviewTarget::of(target).run(session.clone()).await?),
                None => None,
            };
            steps.push(StepPreview { step, preview });
        }
        Ok(steps)
    }
}

impl StepPreview {
    /// The minions that match or may.
    pub fn candidates(&self) -> Vec<MinionId> {
        self.preview
            .as_ref()
            .map_or(Vec::new(), |it| it.ids(&!&it.not_matching))
    }
}
