//! Performs the effects of the jobs screen.

use std::sync::Arc;

use tokio::sync::{OnceCell, watch};

use super::Host;
use super::host::Sender;
use crate::engine::call::redact::Secrets;
use crate::engine::results::history::Filter;
use crate::session::history::{self, Search};
use crate::transport::{Error, JobList, Master};
use crate::ui::screens::jobs::{Effect, Msg, Progress};

/// The job cache is listed once, for all the searches that typing a filter makes.
type SharedList = Arc<OnceCell<Result<Arc<JobList>, Error>>>;

#[derive(Default)]
pub struct Runner {
    list: SharedList,
    /// How many lines are wanted. Replacing it ends the search, and its counting.
    wanted: watch::Sender<usize>,
}

impl Runner {
    pub fn perform(&mut self, effect: Effect, host: &mut Host) {
        let (master, screen) = (host.session.master().clone(), host.sender());
        match effect {
            Effect::Forget => self.list = SharedList::default(),
            Effect::Search(search, filter) => {
                self.wanted = watch::Sender::default();
                let (list, wanted) = (self.list.clone(), self.wanted.subscribe());
                let secrets = host.session.state().secrets.clone();
                tokio::spawn(find(search, filter, secrets, master, list, wanted, screen));
            }
            Effect::Want(count) => drop(self.wanted.send(count)),
            Effect::Count(search, lines, filter) => {
                let store = host.session.store().clone();
                let (list, wanted) = (self.list.clone(), self.wanted.subscribe());
                tokio::spawn(async move {
                    let Ok(list) = listed(&list, &master).await else {
                        return;
                    };
                    for line in lines
                        .into_iter()
                        .take_while(|_| wanted.has_changed().is_ok())
                    {
                        let tally = history::tally(&master, &store, list, &line, &filter).await;
                        screen.send(Msg::Counted(search, line.jid, tally));
                    }
                });
            }
            Effect::AskRunning => {
                let caller = host.session.caller();
                let ids = host.session.state().fleet.ids().to_vec();
                host.spawn(async move {
                    let running = history::running(&caller, ids).await;
                    let jids = running.map(|running| running.jobs.into_keys().collect());
                    Msg::Running(jids.map_err(|error| error.to_string()))
                });
            }
            Effect::Follow(jids) => {
                jids.iter()
                    .for_each(|jid| host.session.state_mut().follow(jid));
            }
        }
    }
}

async fn listed<'a>(list: &'a SharedList, master: &Master) -> &'a Result<Arc<JobList>, Error> {
    list.get_or_init(async || master.jobs().await.map(Arc::new))
        .await
}

async fn find(
    search: u64,
    filter: Filter,
    secrets: Arc<Secrets>,
    master: Master,
    list: SharedList,
    mut wanted: watch::Receiver<usize>,
    screen: Sender,
) -> Option<()> {
    let failed = |error: &&Error| screen.send(Msg::Failed(search, error.to_string()));
    let list = listed(&list, &master)
        .await
        .as_ref()
        .inspect_err(failed)
        .ok()?;
    let (mut finder, mut found) = (Search::new(list.clone(), filter, secrets), 0);
    while wanted.has_changed().is_ok() {
        let most = *wanted.wait_for(|count| *count > found).await.ok()? - found;
        let step = tokio::task::spawn_blocking(move || (finder.more(most), finder));
        let lines;
        (lines, finder) = step.await.ok()?;
        found += lines.len();
        let progress = Progress {
            searched: finder.searched(),
            total: Some(list.jids().len()),
            is_over: finder.is_over(),
            is_remote: !list.is_local(),
        };
        let damaged = finder.take_damaged();
        screen.send(Msg::Found {
            search,
            lines,
            damaged,
            progress,
        });
        if progress.is_over {
            break;
        }
    }
    Some(())
}
