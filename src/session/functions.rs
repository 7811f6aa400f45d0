//! Learns the functions and state files of one live minion, for completion and documentation.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join3;

use super::{Command, Error, Handle, Session};
use crate::engine::MinionId;
use crate::engine::call::functions::Catalog;
use crate::engine::call::redact::Secrets;
use crate::engine::protocol::publish::Call;
use crate::engine::results::returns;
use crate::store::Store;

const DOCUMENT: &str = "functions";
/// To answer, a minion loads every module that it has.
const TIMEOUT: Duration = Duration::from_secs(45);

/// Replaces the state's catalog. These calls are not probes, so the operator must ask for it.
pub struct FetchFunctions(pub MinionId);

impl Command for FetchFunctions {
    type Output = Result<(), Error>;

    async fn run(self, session: Handle) -> Self::Output {
        session.connected().await?;
        let id = self.0;
        let ask = async |call: Call| {
            let mut answers = session.ask([id.clone()], call, Some(TIMEOUT)).await?;
            let answer = answers.returns.remove(&id).map(|answer| answer.value);
            answer.ok_or_else(|| Error::NoFunctions(id.clone()))
        };
        let [specs, docs, states] = Catalog::questions();
        let (specs, docs, states) = join3(ask(specs), ask(docs), ask(states)).await;
        // Names and arguments are useful even if an ACL refuses the rest.
        let (specs, docs, states) = (specs?, docs.unwrap_or_default(), states.unwrap_or_default());
        let catalog = Catalog::from_answers(id.clone(), [&specs, &docs, &states]);
        let catalog = catalog.ok_or_else(|| Error::BadFunctions(id, returns::headline(&specs)))?;

        let stored = session.disk.run(|files| {
            files
                .store
                .of_master(DOCUMENT)
                .write(&catalog)
                .map(|()| catalog)
        });
        let catalog = stored.await?;
        session.with(|session| session.set_catalog(catalog)).await;
        Ok(())
    }
}

/// The built-in list until a minion has been asked. A damaged file is ignored: it can be fetched again.
pub fn remembered(store: &Store) -> Catalog {
    let stored = store.of_master(DOCUMENT).read();
    stored.ok().flatten().unwrap_or_default()
}

impl Session {
    /// The signatures also show which arguments are secrets.
    pub(super) fn set_catalog(&mut self, catalog: Catalog) {
        self.state.secrets = Arc::new(Secrets::with(catalog.functions()));
        self.state.catalog = Arc::new(catalog);
    }
}
