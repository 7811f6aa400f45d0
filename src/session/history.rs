//! Searches the job cache, newest job first and only as far as needed.
//!
//! This needs no bus and no fleet, so [`Search`] and [`JobCache`] also work without a session.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::OnceCell;

use super::handle::blocking;
use super::{Command, Error, Handle, rollout};
use crate::engine::MinionId;
use crate::engine::call::redact::Secrets;
use crate::engine::fleet::Fleet;
use crate::engine::job::forecast;
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::event::{Load, Origin};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Call;
use crate::engine::results::history::{Filter, Outcomes, Summary, Tally, WaveMerger};
use crate::store::Store;
use crate::transport::{JobList, Master, Outline};

/// A search that finds little returns after this long, so that it can report or be dropped.
const TIME_SLICE: Duration = Duration::from_millis(50);

/// The job cache as it was first listed. Clones share that list.
#[derive(Clone, Default)]
pub struct JobCache(Arc<OnceCell<Result<Arc<JobList>, MasterError>>>);

#[derive(Default)]
pub struct Search {
    pub cache: JobCache,
    pub filter: Filter,
    pub progress: Progress,
    /// The entries that were skipped, each with its file and the error.
    pub damaged: Vec<String>,
    secrets: Arc<Secrets>,
    merger: WaveMerger,
    found: VecDeque<Summary>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub searched: usize,
    /// `None` until the job cache has been listed.
    pub total: Option<usize>,
    pub is_over: bool,
    /// Whether counting a job's returns takes a runner call, and so a second or more.
    pub is_remote: bool,
}

/// Continues a search, and gives it back with the lines that it found.
pub struct FindJobs {
    pub search: Search,
    pub most: usize,
}

impl Command for FindJobs {
    type Output = Result<(Search, Vec<Summary>), MasterError>;

    async fn run(self, session: Handle) -> Self::Output {
        self.search.more(&session.master, self.most).await
    }
}

pub struct CountReturns {
    pub cache: JobCache,
    pub line: Summary,
    pub filter: Filter,
}

#[derive(Default)]
pub struct Counted {
    pub tally: Tally,
    /// It replaces the line's. A runner's list has only the last wave of a batch on Salt 3008.
    pub target: Option<String>,
}

impl From<Tally> for Counted {
    fn from(tally: Tally) -> Self {
        Self {
            tally,
            target: None,
        }
    }
}

impl Command for CountReturns {
    type Output = Result<Counted, MasterError>;

    async fn run(self, session: Handle) -> Self::Output {
        self.cache
            .tally(&session.master, &session.store, &self.line, &self.filter)
            .await
    }
}

/// Asks the minions of the filter what they are running. The operator must have asked for this.
pub struct ListRunning(pub Filter);

#[derive(Default)]
pub struct Running {
    pub jobs: BTreeMap<Jid, BTreeSet<MinionId>>,
    pub silent: BTreeSet<MinionId>,
}

impl Command for ListRunning {
    type Output = Result<Running, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        session.connected().await?;
        session.listed().await?;
        let mut ids = session.with(|it| it.state.fleet.ids().to_vec()).await;
        ids.retain(|id| self.0.takes_minion(id));
        let answers = session
            .ask(ids, Call::new("saltutil.running", []), None)
            .await?;
        let mut jobs = BTreeMap::<_, BTreeSet<_>>::new();
        for (id, answer) in answers.returns {
            let listed = answer.value.as_list().unwrap_or_default().iter();
            let jids = listed.filter_map(|job| job.text("jid")?.parse().ok());
            for jid in jids.filter(|jid| Some(jid) != answers.jid.as_ref()) {
                jobs.entry(jid).or_default().insert(id.clone());
            }
        }
        Ok(Running {
            jobs,
            silent: answers.silent,
        })
    }
}

impl Search {
    pub fn new(cache: JobCache, filter: Filter, secrets: Arc<Secrets>) -> Self {
        Self {
            cache,
            filter,
            secrets,
            ..Self::default()
        }
    }

    /// Up to `most` more lines, whatever their outcome. There may be none before the search is over.
    pub async fn more(
        mut self,
        master: &Master,
        most: usize,
    ) -> Result<(Self, Vec<Summary>), MasterError> {
        let list = self.cache.list(master).await?;
        if self.progress.total.replace(list.jids().len()).is_none() {
            self.damaged = list.damaged().to_vec();
            self.progress.is_remote = !list.is_local();
        }
        Ok(blocking(move || {
            let lines = self.read(&list, most);
            (self, lines)
        })
        .await)
    }

    fn read(&mut self, list: &JobList, most: usize) -> Vec<Summary> {
        let (start, searched) = (Instant::now(), &mut self.progress.searched);
        while self.found.len() < most
            && start.elapsed() < TIME_SLICE
            && let Some(jid) = list.jids().get(*searched)
        {
            let is_too_old = jid
                .time()
                .is_some_and(|time| Some(time) < self.filter.since);
            if is_too_old && !self.merger.is_open() {
                *searched = list.jids().len();
                break;
            }
            match list.load(jid) {
                Ok(Some(load)) => {
                    let summary = Summary::of(&load, &self.secrets);
                    let is_wanted = self.filter.takes(&summary, load.minions.iter());
                    self.found.extend(self.merger.push(summary, is_wanted));
                }
                Ok(None) => {}
                Err(error) => self.damaged.push(error.to_string()),
            }
            *searched += 1;
        }
        let is_at_end = *searched == list.jids().len();
        if is_at_end {
            self.found.extend(std::mem::take(&mut self.merger).finish());
        }
        self.progress.is_over = is_at_end && self.found.len() <= most;
        self.found.drain(..most.min(self.found.len())).collect()
    }
}

impl JobCache {
    /// A line's outcome, for which each of its returns is read.
    pub async fn tally(
        &self,
        master: &Master,
        store: &Store,
        line: &Summary,
        filter: &Filter,
    ) -> Result<Counted, MasterError> {
        // The waves do not show failed health checks, or minions that never started.
        if !line.waves.is_empty() {
            let mut found = rollout::read_journal(store, master, &line.jid).await;
            if let (None, Some(note)) = (&found, &line.note) {
                let (list, jids) = (
                    self.list(master).await?,
                    [&line.waves[..], std::slice::from_ref(note)].concat(),
                );
                let loads =
                    blocking(move || jids.iter().filter_map(|jid| list.load(jid).ok()?).collect())
                        .await;
                found = rollout::Traces::among(&line.jid, loads).read(master).await;
            }
            if let Some((parent, _)) = found {
                return Ok(Tally::of_parts(&[&parent], filter).into());
            }
        }
        let (mut outcomes, mut is_partial, mut target) = (Outcomes::default(), false, None);
        for jid in line.parts() {
            let Some(Outline { load, returned }) = self.outline(master, jid).await? else {
                continue;
            };
            target = Summary::target_of_all_waves(&load);
            match expected(master, load).await {
                Some(ids) => outcomes.expect(ids),
                None => is_partial = true,
            }
            outcomes.extend(returned);
        }
        let mut tally = outcomes.tally(filter);
        tally.is_partial = is_partial;
        Ok(Counted { tally, target })
    }

    async fn list(&self, master: &Master) -> Result<Arc<JobList>, MasterError> {
        let list = self
            .0
            .get_or_init(|| async { master.jobs().await.map(Arc::new) });
        list.await.clone()
    }

    async fn outline(&self, master: &Master, jid: &Jid) -> Result<Option<Outline>, MasterError> {
        let (list, wanted) = (self.list(master).await?, jid.clone());
        if let Some(outline) = blocking(move || list.outline(&wanted)).await? {
            return Ok(Some(outline));
        }
        let Some(job) = master.job(jid).await? else {
            return Ok(None);
        };
        let mut returned = Outcomes::default();
        for ret in &job.returns {
            returned.add_return(ret);
        }
        Ok(Some(Outline {
            load: job.load,
            returned,
        }))
    }
}

/// If the job cache keeps no forecast, the keys can still answer a target on ids.
async fn expected(master: &Master, load: Load) -> Option<Vec<MinionId>> {
    if !load.minions.is_empty() || load.origin != Origin::Published {
        return Some(load.minions);
    }
    let keys = master.keys().await.ok()?;
    let fleet = Arc::new(Fleet::default().with_ids(keys.accepted));
    forecast::compute(&load, &fleet, master.info())
}
