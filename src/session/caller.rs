//! Asking minions something from any task.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::requests::Done;
use crate::engine::MinionId;
use crate::engine::probing::pending_call::Answers;
use crate::engine::probing::recipients::{Mode, Recipients};
use crate::engine::probing::roll_call::{Questions, RollCall};
use crate::engine::protocol::master::Keys;
use crate::engine::protocol::publish::{Call, PublishError};
use crate::engine::state::WaitFor;
use crate::engine::target::Preview;
use crate::transport::Master;

pub(super) type Reply = oneshot::Sender<Result<Answers, PublishError>>;

pub(super) struct Question {
    pub minions: BTreeSet<MinionId>,
    /// `None` asks only whether they are there.
    pub call: Option<Call>,
    pub wait: Option<Duration>,
    pub reply: Reply,
}

pub(super) struct RollCallRequest {
    pub questions: Questions,
    pub wait: WaitFor,
    pub reply: oneshot::Sender<RollCall>,
}

/// Its futures move only while the session is driven.
#[derive(Clone)]
pub struct Caller {
    session: UnboundedSender<Done>,
    master: Master,
    wait: Option<Duration>,
}

impl Caller {
    pub(super) fn new(session: UnboundedSender<Done>, master: Master) -> Self {
        Self {
            session,
            master,
            wait: None,
        }
    }

    /// For a slow function: waits at least this long before a minion counts as silent.
    pub fn waiting(self, wait: Duration) -> Self {
        Self {
            wait: Some(wait),
            ..self
        }
    }

    /// Publishes `call` once, to exactly these minions. Unless it is a probe, the operator must
    /// have asked for it.
    pub async fn ask(
        &self,
        minions: impl IntoIterator<Item = MinionId>,
        call: Call,
    ) -> Result<Answers, PublishError> {
        self.send(minions.into_iter().collect(), Some(call)).await
    }

    pub async fn ping(
        &self,
        minions: impl IntoIterator<Item = MinionId>,
    ) -> Result<Answers, PublishError> {
        self.send(minions.into_iter().collect(), None).await
    }

    /// Settles who runs a job, asking the minions where `mode` or the target calls for it.
    pub async fn recipients(
        &self,
        preview: &Preview,
        mode: Mode,
        wait: WaitFor,
    ) -> Result<Recipients, PublishError> {
        for mode in [mode, Mode::Listed] {
            let roll_call = self.start_roll_call(preview, mode, wait).await?;
            let keys = self.keys().await?;
            let must_confirm = matches!(mode, Mode::Listed | Mode::AskAll);
            match roll_call.as_ref().and_then(|it| it.failure.clone()) {
                None => {}
                // The job's own target still binds, and the rest are reported as left out.
                Some(PublishError::NotPermitted(_)) if !must_confirm => {}
                // Only a probe's fate is unknown; the job itself has not been sent.
                Some(PublishError::FateUnknown(why)) => return Err(not_asked(&why)),
                Some(error) => return Err(error),
            }
            if let Some(recipients) = Recipients::draw(preview, mode, roll_call.as_ref(), &keys) {
                return Ok(recipients);
            }
        }
        Err(PublishError::NoMatch)
    }

    /// `None` where there is nothing to ask.
    pub async fn start_roll_call(
        &self,
        preview: &Preview,
        mode: Mode,
        wait: WaitFor,
    ) -> Result<Option<RollCall>, PublishError> {
        let Some(questions) = Recipients::questions(preview, mode, self.master.info()) else {
            return Ok(None);
        };
        self.request(|reply| {
            Done::RollCallWanted(Box::new(RollCallRequest {
                questions,
                wait,
                reply,
            }))
        })
        .await
        .map(Some)
    }

    async fn keys(&self) -> Result<Arc<Keys>, PublishError> {
        self.request(Done::KeysWanted).await
    }

    async fn request<T>(
        &self,
        request: impl FnOnce(oneshot::Sender<T>) -> Done,
    ) -> Result<T, PublishError> {
        let (reply, answer) = oneshot::channel();
        self.session.send(request(reply)).map_err(|_| closed())?;
        answer.await.map_err(|_| closed())
    }

    async fn send(
        &self,
        minions: BTreeSet<MinionId>,
        call: Option<Call>,
    ) -> Result<Answers, PublishError> {
        if minions.is_empty() {
            return Ok(Answers::default());
        }
        let wait = self.wait;
        self.request(|reply| {
            Done::Asked(Question {
                minions,
                call,
                wait,
                reply,
            })
        })
        .await?
    }
}

fn not_asked(why: &str) -> PublishError {
    PublishError::NotSent(format!(
        "the job was not sent, since the minions could not be asked first: {why}"
    ))
}

fn closed() -> PublishError {
    PublishError::FateUnknown("saltscope is closing".into())
}
