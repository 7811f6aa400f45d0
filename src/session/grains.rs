//! Reads minions' live grains, their sources on disk, and the master's copy.

use std::time::Duration;

use futures_util::future::{join, join_all, join3};

use super::handle::blocking;
use super::{Command, Error, Handle};
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::fleet::Fleet;
use crate::engine::fleet::grains::Inspection;
use crate::engine::fleet::grains::audit::{self, Audit};
use crate::engine::fleet::grains::reads::{self, Answer, Block, Disk, Places, ReadError};
use crate::engine::protocol::master::Absence;
use crate::engine::protocol::publish::Call;
use crate::engine::results::returns::headline;

/// Each include costs one job.
const MAX_INCLUDES: usize = 32;
/// The minion has just answered, so a slow read means that it is busy, not gone.
const TIMEOUT: Duration = Duration::from_secs(30);

/// One minion's grains, each with its source.
pub struct InspectGrains(pub MinionId);

impl Command for InspectGrains {
    type Output = Result<Inspection, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let id = &self.0;
        let live = live(&session, id).await?;
        let cache = cache(&session, vec![id.clone()]).await;
        let disk = Reader { session, id }.disk(&live).await;
        Ok(Inspection::new(
            id.clone(),
            &live,
            &cached(&cache, id),
            &disk,
        ))
    }
}

/// The live grains of two minions.
pub struct CompareGrains(pub [MinionId; 2]);

impl Command for CompareGrains {
    type Output = Result<[Value; 2], Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let (one, other) = join(live(&session, &self.0[0]), live(&session, &self.0[1])).await;
        Ok([one?, other?])
    }
}

/// Checks the master's cache against the live grains of these minions.
pub struct AuditGrains(pub Vec<MinionId>);

impl Command for AuditGrains {
    type Output = Result<Audit, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        session.connected().await?;
        let answers = session.ask(self.0, reads::live(), None).await?;
        let cache = cache(&session, answers.returns.keys().cloned().collect()).await;
        let compare = move || {
            let mut audit = Audit::default();
            for (id, ret) in &answers.returns {
                audit.record(id.clone(), &ret.value, cached(&cache, id));
            }
            for id in answers.silent {
                audit.unchecked.insert(id, "it did not answer".into());
            }
            audit
        };
        Ok(blocking(compare).await)
    }
}

/// Returns the minions on which the refresh succeeded.
pub struct RefreshGrains(pub Vec<MinionId>);

impl Command for RefreshGrains {
    type Output = Result<Vec<MinionId>, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let answers = session
            .ask(self.0, Call::new(audit::REFRESH, []), None)
            .await?;
        let succeeded = answers.returns.into_values().filter(|ret| ret.retcode == 0);
        Ok(succeeded.map(|ret| ret.id).collect())
    }
}

async fn live(session: &Handle, id: &MinionId) -> Result<Value, Error> {
    session.connected().await?;
    let answers = session.ask([id.clone()], reads::live(), None).await?;
    match answers.returns.get(id).map(|ret| &*ret.value) {
        Some(grains) if grains.as_map().is_some() && !grains.is_trimmed() => Ok(grains.clone()),
        Some(other) => Err(Error::BadGrains(id.clone(), headline(other))),
        None => Err(Error::NoGrains(id.clone())),
    }
}

/// Reads the master's cache again, because the state's copy may be older.
async fn cache(session: &Handle, ids: Vec<MinionId>) -> Fleet {
    let data = session.master.minion_data(ids.clone()).await;
    blocking(move || Fleet::new(ids.into_iter().map(|id| (id.clone(), data.read(&id))))).await
}

fn cached(cache: &Fleet, id: &MinionId) -> Result<Value, Absence> {
    cache.grains(cache.find(id).ok_or(Absence::NotLoadedYet)?)
}

struct Reader<'a> {
    session: Handle,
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
        let places = || places.as_ref().map_err(Clone::clone);
        let (config, file, modules) = join3(
            async { self.config(places()?, &include?).await },
            async { self.file(places()?.grains_file(), live).await },
            async { reads::modules(self.ask(reads::modules_in(&reads::path(modules)?)).await) },
        )
        .await;
        Disk {
            config,
            file,
            modules,
        }
    }

    async fn config(&self, places: &Places, include: &Value) -> Result<[Vec<Block>; 3], ReadError> {
        let level = async |globs: Vec<String>| {
            let answers = join_all(globs.iter().map(|glob| self.ask(reads::blocks_in(glob)))).await;
            let blocks: Result<Vec<_>, _> = answers.into_iter().map(reads::blocks).collect();
            blocks.map(|blocks| blocks.concat())
        };
        let [main, folder, included] = places.config(include);
        if included.len() > MAX_INCLUDES {
            return Err(ReadError::TooManyIncludes(MAX_INCLUDES));
        }
        let (main, folder, included) = join3(level(main), level(folder), level(included)).await;
        Ok([main?, folder?, included?])
    }

    async fn file(&self, path: String, live: &Value) -> Result<Option<Block>, ReadError> {
        match self.ask(reads::exists(&path)).await? {
            Value::Bool(false) => Ok(None),
            _ => reads::file(path.clone(), self.ask(reads::contents(&path)).await, live).map(Some),
        }
    }

    async fn ask(&self, call: Call) -> Answer {
        let fun = call.fun.clone();
        let answers = self
            .session
            .ask([self.id.clone()], call, Some(TIMEOUT))
            .await?;
        let ret = answers
            .returns
            .get(self.id)
            .ok_or(ReadError::NoAnswer(fun))?;
        // A grep that finds nothing has a retcode too, but an exception comes back as text.
        if ret.retcode != 0 && ret.value.as_str().is_some() {
            return Err(ReadError::Failed(headline(&ret.value)));
        }
        Ok(Value::clone(&ret.value))
    }
}
