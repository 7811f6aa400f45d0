//! Runners that the operator asks for.

use std::sync::atomic::Ordering;

use super::{Backend, Master, no_master};
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::{Release, RunnerProcess};
use crate::engine::protocol::publish::{Call, PublishError};
use crate::engine::results::returns::runner;
use crate::transport::call::MasterCall;
use crate::transport::error::RequestError;
use crate::transport::{Error, gate, wire};

impl Master {
    /// Starts it at most once. Its return comes on the bus.
    pub async fn start_runner(&self, call: &Call) -> Result<Jid, PublishError> {
        let (access, typed) = (&self.0.access, MasterCall::typed(call));
        if let Some(Ok(channel)) = call
            .keyword(runner::CHANNEL)
            .map(|it| it.python_str().parse())
        {
            access.mark_own(&channel);
        }
        let start = async {
            let permit = gate::check(&typed, self.info(), access)?;
            let reply = match &self.0.backend {
                Backend::Local(local) => local.start(&permit, &access.user).await?,
                Backend::Api(api) => api.start(&permit, &access.user).await?,
                Backend::Export(_) => return Err(no_master().into()),
            };
            let jid = reply.text("jid").and_then(|it| it.parse().ok());
            jid.ok_or_else(|| {
                RequestError::Unanswered(format!(
                    "the master named no job ({})",
                    wire::excerpt(&reply)
                ))
            })
        };
        let advice = ", so the runner may or may not be running. Look in `saltscope jobs` and the master's log before you start it again";
        let jid = start
            .await
            .map_err(|error: RequestError| error.with_advice(advice))?;
        access.mark_own(&jid);
        Ok(jid)
    }

    /// Whether a runner's events come as they happen.
    pub fn hears_runners(&self) -> bool {
        matches!(&self.0.backend, Backend::Local(local) if !local.is_polling.load(Ordering::Relaxed))
    }

    /// Blocks.
    pub fn runner_process(&self, jid: &Jid) -> RunnerProcess {
        match &self.0.backend {
            Backend::Local(local) if self.info().release >= Some(Release::new(3008, 0)) => {
                local.runner_process(jid)
            }
            _ => RunnerProcess::Hidden,
        }
    }

    /// For a runner that answers soon.
    pub async fn ask_runner(&self, call: &Call) -> Result<Value, Error> {
        self.0.call(MasterCall::typed(call)).await
    }
}
