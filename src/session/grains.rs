//! Reading a minion's grains, their sources, and the master's copy.

use std::time::Duration;

use futures_util::future::{join, join_all, join3};

use super::{Caller, Session};
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::fleet::Fleet;
use crate::engine::fleet::grains::Inspection;
use crate::engine::fleet::grains::audit::Audit;
use crate::engine::fleet::grains::reads::{self, Answer, Block, Disk, Places};
use crate::engine::protocol::master::Absence;
use crate::engine::protocol::publish::{Call, PublishError};
use crate::engine::results::returns::headline;
use crate::transport::Master;

/// Each costs a job.
const MOST_INCLUDES: usize = 32;

/// A minion that has just answered is busy, not gone, if several reads at once take it a while.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Publish(#[from] PublishError),
    #[error(
        "{0} did not answer, so its live grains are unknown; check the host and its salt-minion"
    )]
    Silent(MinionId),
    #[error("{0} did not return its grains whole: {1}")]
    Garbled(MinionId, String),
}

#[derive(Clone)]
pub struct Inspector {
    caller: Caller,
    master: Master,
}

impl Inspector {
    pub fn new(session: &Session) -> Self {
        Self {
            caller: session.caller(),
            master: session.master().clone(),
        }
    }

    pub async fn inspect(&self, id: MinionId) -> Result<Inspection, Error> {
        let live = self.live(&id).await?;
        let cache = self.cache(vec![id.clone()]).await;
        let disk = Reader {
            caller: self.caller.clone().waiting(TIMEOUT),
            id: &id,
        }
        .disk(&live)
        .await;
        Ok(Inspection::new(
            id.clone(),
            &live,
            &cached(&cache, &id),
            &disk,
        ))
    }

    pub async fn live_pair(&self, one: &MinionId, other: &MinionId) -> Result<[Value; 2], Error> {
        let (one, other) = join(self.live(one), self.live(other)).await;
        Ok([one?, other?])
    }

    pub async fn audit(&self, ids: Vec<MinionId>) -> Result<Audit, Error> {
        let answers = self.caller.ask(ids, reads::live()).await?;
        let cache = self.cache(answers.returns.keys().cloned().collect()).await;
        let compare = move || {
            let mut audit = Audit::default();
            for (id, ret) in &answers.returns {
                audit.record(id.clone(), &ret.value, cached(&cache, id));
            }
            audit.unchecked.extend(
                answers
                    .silent
                    .into_iter()
                    .map(|id| (id, "it did not answer".into())),
            );
            audit
        };
        Ok(tokio::task::spawn_blocking(compare)
            .await
            .unwrap_or_default())
    }

    async fn live(&self, id: &MinionId) -> Result<Value, Error> {
        let mut answers = self.caller.ask([id.clone()], reads::live()).await?;
        let value = answers
            .returns
            .remove(id)
            .ok_or_else(|| Error::Silent(id.clone()))?
            .value;
        if value.as_map().is_some() && !value.is_trimmed() {
            Ok(Value::clone(&value))
        } else {
            Err(Error::Garbled(id.clone(), headline(&value)))
        }
    }

    /// Read afresh: the session's own fleet is a copy of the cache, and may lag behind it.
    async fn cache(&self, ids: Vec<MinionId>) -> Fleet {
        let data = self.master.minion_data(ids.clone()).await;
        let read = move || Fleet::new(ids.into_iter().map(|id| (id.clone(), data.read(&id))));
        tokio::task::spawn_blocking(read).await.unwrap_or_default()
    }
}

fn cached(cache: &Fleet, id: &MinionId) -> Result<Value, Absence> {
    cache.grains(cache.find(id).ok_or(Absence::NotLoadedYet)?)
}

struct Reader<'a> {
    caller: Caller,
    id: &'a MinionId,
}

impl Reader<'_> {
    async fn disk(&self, live: &Value) -> Disk {
        let (places, include, modules) = join3(
            self.ask(reads::setting("conf_file")),
            self.ask(reads::setting("include")),
            self.ask(reads::setting("extension_modules")),
        )
        .await;
        let places = reads::path(places).map(Places::new);
        let (config, file, modules) = join3(
            async { self.config(places.as_ref()?, &include?).await },
            async { self.file(places.as_ref()?.grains_file(), live).await },
            async { reads::modules(self.ask(reads::modules_in(&reads::path(modules)?)).await) },
        )
        .await;
        Disk {
            config,
            file,
            modules,
        }
    }

    async fn config(&self, places: &Places, include: &Value) -> Result<[Vec<Block>; 3], String> {
        let level = async |globs: Vec<String>| {
            let answers = join_all(globs.iter().map(|glob| self.ask(reads::blocks_in(glob)))).await;
            answers
                .into_iter()
                .map(reads::blocks)
                .collect::<Result<Vec<_>, _>>()
                .map(|blocks| blocks.concat())
        };
        let [main, folder, included] = places.config(include);
        if included.len() > MOST_INCLUDES {
            return Err(format!("it has more than {MOST_INCLUDES} includes"));
        }
        let (main, folder, included) = join3(level(main), level(folder), level(included)).await;
        Ok([main?, folder?, included?])
    }

    async fn file(&self, path: String, live: &Value) -> Result<Option<Block>, String> {
        match self.ask(reads::exists(&path)).await? {
            Value::Bool(false) => Ok(None),
            _ => reads::file(path.clone(), self.ask(reads::contents(&path)).await, live).map(Some),
        }
    }

    async fn ask(&self, call: Call) -> Answer {
        let fun = call.fun.clone();
        let answers = self.caller.ask([self.id.clone()], call).await;
        let ret = answers
            .map_err(|error| error.to_string())?
            .returns
            .remove(self.id);
        let ret = ret.ok_or_else(|| format!("{fun} got no answer"))?;
        // A grep that finds nothing has a retcode too, but an exception comes back as text.
        if ret.retcode != 0 && ret.value.as_str().is_some() {
            Err(headline(&ret.value))
        } else {
            Ok(Value::clone(&ret.value))
        }
    }
}
