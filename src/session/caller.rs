//! Asking minions something from any task.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::requests::Done;
use crate::engine::MinionId;
use crate::engine::gather::Answers;
use crate::engine::publish::{Call, PublishError};
use crate::engine::roster::{Mode, Roster};
use crate::engine::target::Preview;

pub(super) type Reply = oneshot::Sender<Result<Answers, PublishError>>;

pub(super) struct Question {
    pub minions: BTreeSet<MinionId>,
    /// `None` asks only whether they are there.
    pub call: Option<Call>,
    pub wait: Option<Duration>,
    pub reply: Reply,
}

/// Its futures move only while the session is driven.
#[derive(Clone)]
pub struct Caller {
    session: UnboundedSender<Done>,
    wait: Option<Duration>,
}

impl Caller {
    pub(super) fn new(session: UnboundedSender<Done>) -> Self {
        Self {
            session,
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
    pub async fn roster(&self, preview: &Preview, mode: Mode) -> Result<Roster, PublishError> {
        let (reply, keys) = oneshot::channel();
        self.session
            .send(Done::KeysWanted(reply))
            .map_err(|_| closed())?;
        let keys = keys.await.map_err(|_| closed())?;
        for mode in [mode, Mode::Listed] {
            let question = preview.question();
            let must_confirm = question.is_some() && matches!(mode, Mode::Listed | Mode::AskAll);
            let roster = match self.send(Roster::to_ask(preview, mode), question).await {
                Ok(answers) => Roster::draw(preview, mode, Ok(&answers), &keys),
                Err(PublishError::NotPermitted(why)) if !must_confirm => {
                    Roster::draw(preview, mode, Err(&why), &keys)
                }
                // Only a probe's fate is unknown; the job itself has not been sent.
                Err(PublishError::FateUnknown(why)) => return Err(not_asked(&why)),
                Err(error) => return Err(error),
            };
            if let Some(roster) = roster {
                return Ok(roster);
            }
        }
        Err(PublishError::NoMatch)
    }

    async fn send(
        &self,
        minions: BTreeSet<MinionId>,
        call: Option<Call>,
    ) -> Result<Answers, PublishError> {
        if minions.is_empty() {
            return Ok(Answers::default());
        }
        let (reply, answers) = oneshot::channel();
        let question = Question {
            minions,
            call,
            wait: self.wait,
            reply,
        };
        self.session
            .send(Done::Asked(question))
            .map_err(|_| closed())?;
        answers.await.map_err(|_| closed())?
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
