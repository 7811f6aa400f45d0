//! Learning the functions and state files of one live minion, and remembering them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join3;

use super::Caller;
use crate::engine::MinionId;
use crate::engine::call::functions::Catalog;
use crate::engine::call::redact::Secrets;
use crate::engine::data::text;
use crate::engine::protocol::publish::{Call, PublishError};
use crate::engine::results::returns;
use crate::store::{self, Store};

const DOCUMENT: &str = "functions";
/// To answer, a minion loads every module that it has.
const TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Publish(#[from] PublishError),
    #[error("{} did not answer; choose a minion that is up", text::line(.0))]
    Silent(MinionId),
    #[error("{id} did not list its functions ({1}); choose another minion", id = text::line(.0))]
    Unusable(MinionId, String),
    #[error(transparent)]
    Store(#[from] store::Error),
}

/// The built-in list until a minion has been asked. It can be fetched again, so damage is no loss.
pub fn remembered(store: &Store) -> Catalog {
    let stored = store.of_master(DOCUMENT).read();
    stored.ok().flatten().unwrap_or_default()
}

/// The rule for secrets, with the signatures that are remembered.
pub fn secrets(store: &Store) -> Arc<Secrets> {
    Secrets::with(remembered(store).functions()).into()
}

/// These are no probes, so the operator must have asked for it.
pub async fn fetch(caller: &Caller, store: &Store, id: &MinionId) -> Result<Catalog, Error> {
    let caller = caller.clone().waiting(TIMEOUT);
    let ask = async |call: Call| {
        let mut answers = caller.ask([id.clone()], call).await?;
        let answer = answers.returns.remove(id).map(|answer| answer.value);
        answer.ok_or_else(|| Error::Silent(id.clone()))
    };
    let [specs, docs, states] = Catalog::questions();
    let (specs, docs, states) = join3(ask(specs), ask(docs), ask(states)).await;
    // Names and arguments are worth having even if an ACL refuses the rest.
    let (specs, docs, states) = (specs?, docs.unwrap_or_default(), states.unwrap_or_default());
    let catalog = Catalog::from_answers(id.clone(), [&specs, &docs, &states]);
    let catalog = catalog.ok_or_else(|| Error::Unusable(id.clone(), returns::headline(&specs)))?;
    store.of_master(DOCUMENT).write(&catalog)?;
    Ok(catalog)
}
