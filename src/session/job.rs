//! One job from start to end: [`PreviewTarget`](super::target::PreviewTarget), then
//! [`ChooseRecipients`], then [`PublishJob`]. After that, the state collects its returns.

use std::sync::Arc;

use super::{Command, Error, Handle, now};
use crate::engine::probing::recipients::{Mode, Recipients};
use crate::engine::probing::roll_call::RollCall;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, PublishError, Purpose};
use crate::engine::state::{Launch, Lookup, WaitFor};
use crate::engine::target::Preview;

/// Decides who runs a job. Asks the minions where the mode or the target needs that.
pub struct ChooseRecipients {
    pub preview: Arc<Preview>,
    pub mode: Mode,
}

impl Command for ChooseRecipients {
    type Output = Result<Recipients, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        if !self.preview.is_valid() {
            return Err(Error::InvalidTarget);
        }
        session.may_publish().await?;
        Ok(session
            .recipients(&self.preview, self.mode, WaitFor::PromptAnswers)
            .await?)
    }
}

/// Publishes the operator's job. No minion is sent it twice. The master's reply sets its delivery.
pub struct PublishJob {
    pub recipients: Recipients,
    pub call: Call,
}

impl Command for PublishJob {
    type Output = Jid;

    async fn run(self, session: Handle) -> Jid {
        // Targets such as `failed@last` name our newest job. If this one is refused, they must not
        // use the one before it.
        session.invalidate_last_job().await;
        let Self { recipients, call } = self;
        session
            .with(|session| {
                let jid = session.state.new_jid(now());
                let launch = Launch {
                    jid: jid.clone(),
                    call,
                    purpose: Purpose::Job,
                    width: recipients.max_count(),
                    recipients,
                };
                session.state.launch(launch, now());
                session.state.open(&jid);
                session.launched.insert(jid.clone());
                session.next_last_job = Some(jid.clone());
                jid
            })
            .await
    }
}

/// Reads any job from the job cache, and starts probing the minions that have not returned.
/// A job that does not exist is not an error here: the state says so.
pub struct FollowJob(pub Jid);

impl Command for FollowJob {
    type Output = Result<(), Error>;

    async fn run(self, session: Handle) -> Self::Output {
        // The job cache can be read while the master is stopped. Only the probes need the bus.
        let _ = session.connected().await;
        let listed = session.listed().await;

        let (opened, read) = (self.0.clone(), self.0.clone());
        session.send(move |session| session.state.load_and_probe(&opened));
        session.until(move |state| !state.is_loading(&read)).await;
        listed?;

        let has_silence = session.with(move |session| {
            let jobs = &session.state.jobs;
            match (jobs.get(&self.0), jobs.lookup(&self.0)) {
                (Some(job), _) => Ok(job.rows().any(|row| !row.has_returned())),
                (None, Some(Lookup::Failed(error))) => Err(error.clone()),
                (None, _) => Ok(false),
            }
        });
        // The cached data is needed only to explain why a minion did not return.
        if has_silence.await? {
            session.loaded().await?;
        }
        Ok(())
    }
}

impl Handle {
    /// Fails early with a clear reason. The transport's gate enforces read-only mode as well.
    pub(super) async fn may_publish(&self) -> Result<(), Error> {
        if self.master.info().read_only {
            return Err(PublishError::read_only().into());
        }
        // The console can review a job now, and send it when the master is back.
        let connected = self.connected().await;
        if !self.with(|session| session.options.for_console).await {
            connected?;
        }
        Ok(())
    }

    /// Falls back to [`Mode::Listed`] where no target can express the recipients in `mode`.
    pub(super) async fn recipients(
        &self,
        preview: &Preview,
        mode: Mode,
        wait: WaitFor,
    ) -> Result<Recipients, PublishError> {
        for mode in [mode, Mode::Listed] {
            let roll_call = self.roll_call(preview, mode, wait).await;
            let must_confirm = matches!(mode, Mode::Listed | Mode::AskAll);
            match roll_call.as_ref().and_then(|it| it.failure.clone()) {
                None => {}
                // The ACL refused the roll call. Go on with the minions that the cache shows to match.
                Some(PublishError::NotPermitted(_)) if !must_confirm => {}
                // Only a probe's fate is unknown. The job itself has not been sent.
                Some(PublishError::OutcomeUnknown(why)) => {
                    return Err(PublishError::NotSent(format!(
                        "the job was not sent, since the minions could not be asked first: {why}"
                    )));
                }
                Some(error) => return Err(error),
            }
            let keys = self.with(|session| session.state.keys.clone()).await;
            if let Some(recipients) = Recipients::choose(preview, mode, roll_call.as_ref(), &keys) {
                return Ok(recipients);
            }
        }
        Err(PublishError::NoMatch)
    }

    /// Asks the minions whether they match now. `None` if there is nothing to ask.
    pub(super) async fn roll_call(
        &self,
        preview: &Preview,
        mode: Mode,
        wait: WaitFor,
    ) -> Option<RollCall> {
        let questions = Recipients::questions(preview, mode, self.master.info())?;
        let roll_call = self.request(move |session, reply| {
            let id = session.state.start_roll_call(questions, wait, now());
            session.roll_calls.insert(id, reply);
        });
        Some(roll_call.await)
    }
}
