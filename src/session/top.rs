//! Works out what the top files give each minion: once, for two versions, or on every save.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::handle::blocking;
use super::{Command, Error, Handle};
use crate::engine::MinionId;
use crate::engine::fleet::MinionSet;
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::publish::Call;
use crate::engine::state::TopState;
use crate::engine::top::comparison::{self, Comparison};
use crate::engine::top::diff::{self, Diff};
use crate::engine::top::{Assignments, Compiler, Export, Input, Kind, Tree};
use crate::transport::roots::{FolderReader, Layout, Revision, RootWatch};

const MAX_THREADS: usize = 8;
/// Each thread takes runs of this many minions, and the same ones each time, so its memos fit.
const RUN: usize = 64;
/// The console works out a larger fleet only once a screen asks for it.
const MAX_UNASKED: usize = 20_000;
/// New grains are taken in no more often than this, and the roots are checked this often if they
/// cannot be watched.
const REFRESH: Duration = Duration::from_secs(5);
/// A minion compiles its pillar before it answers.
const SHOW_TOP_TIMEOUT: Duration = Duration::from_secs(30);

/// What is kept from one run to the next.
pub(super) struct Workspace {
    layout: Layout,
    worker: Mutex<Worker>,
    is_wanted: AtomicBool,
    wanted: Notify,
}

#[derive(Default)]
struct Worker {
    reader: FolderReader,
    compilers: Vec<Compiler>,
}

impl Workspace {
    pub(super) fn new(layout: Layout) -> Self {
        Self {
            layout,
            worker: Mutex::default(),
            is_wanted: false.into(),
            wanted: Notify::new(),
        }
    }
}

impl Worker {
    fn read(&mut self, layout: &Layout) -> Result<Arc<Tree>, MasterError> {
        layout
            .read(|root, all| self.reader.read(root, all))
            .map(Arc::new)
    }

    fn assign(&mut self, input: Input, among: &MinionSet) -> Arc<Assignments> {
        let threads = thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MAX_THREADS);
        self.compilers.resize_with(threads, Compiler::default);
        let compiled: Vec<_> = thread::scope(|scope| {
            let mut started = Vec::new();
            for (number, compiler) in self.compilers.iter_mut().enumerate() {
                let (input, own) = (
                    &input,
                    among
                        .iter()
                        .filter(move |it| it.index() / RUN % threads == number),
                );
                let work = move || compiler.compile(input, &own.collect::<Vec<_>>());
                // The minions of a thread that cannot start have no result, and so are unknown.
                started.extend(
                    thread::Builder::new()
                        .stack_size(Compiler::STACK)
                        .spawn_scoped(scope, work),
                );
            }
            let joined = started.into_iter().map(|it| it.join());
            joined
                .map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        Assignments::new(input, compiled.into_iter().flatten()).into()
    }
}

/// Reads the roots, and works out what they give. The result for all minions goes into the state.
pub enum AssignTop {
    All,
    Of(Vec<MinionId>),
}

impl Command for AssignTop {
    type Output = Result<Arc<Assignments>, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        session.loaded().await?;
        let tree = session.read_tree(Vec::new()).await?;
        Ok(match self {
            Self::All => session.assign_all(tree).await,
            Self::Of(ids) => {
                let input = session.input(tree, true).await;
                let among = input.fleet.set_of(ids);
                session
                    .with_worker(move |worker, _| worker.assign(input, &among))
                    .await
            }
        })
    }
}

/// Compares the tree with a git revision of it, or else with the master's deployed roots.
pub struct DiffTop {
    pub revision: Option<String>,
}

impl Command for DiffTop {
    /// With what the new tree gives.
    type Output = Result<(Diff, Arc<Assignments>), Error>;

    async fn run(self, session: Handle) -> Self::Output {
        session.loaded().await?;
        let mut deployed = session.master.layout();
        let trees = session.with_worker(move |worker, layout| {
            worker.reader.hashes_large_files = true;
            let new = worker.read(layout)?;

            deployed.elsewhere.clone_from(&layout.elsewhere);
            let old = match self.revision.map(Revision) {
                None => worker.read(&deployed).map_err(without_deployed_tree)?,
                Some(revision) => {
                    Arc::new(
                        layout.read(|root, all| match worker.reader.read(root, all)? {
                            today
                                if root.is_checkout
                                    || (!new.is_checkout && !today.files.is_empty()) =>
                            {
                                revision.read(root, today)
                            }
                            today => Ok(today),
                        })?,
                    )
                }
            };
            Ok::<_, MasterError>((old, new))
        });
        let (old, new) = trees.await?;
        // The cached pillar would hide what an edit does to the pillar.
        let input = session.input(new, false).await;
        let difference = session.with_worker(move |worker, _| {
            let everyone = input.fleet.everyone();
            let old = worker.assign(
                Input {
                    tree: old,
                    ..input.clone()
                },
                &everyone,
            );
            let new = worker.assign(input, &everyone);
            (diff::diff(&old, &new), new)
        });
        Ok(difference.await)
    }
}

fn without_deployed_tree(error: MasterError) -> MasterError {
    match error.message.split_once("; give a checkout") {
        Some((why, _)) => MasterError::new(
            error.kind,
            format!("{why}; compare with a git revision: --against REV"),
        ),
        None => error,
    }
}

/// Compares with each minion's own `state.show_top`. That is no probe: it rewrites the master's
/// cached pillar, so the operator must ask for it.
pub struct AskTop(pub Arc<Assignments>, pub Vec<MinionId>);

impl Command for AskTop {
    type Output = Result<BTreeMap<MinionId, Comparison>, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        session.connected().await?;
        let Self(top, ids) = self;
        let answers = session
            .ask(
                ids.clone(),
                Call::new("state.show_top", []),
                Some(SHOW_TOP_TIMEOUT),
            )
            .await?;
        let compare = |id: MinionId| {
            let answer = answers.returns.get(&id).map(|it| &*it.value);
            let comparison = comparison::compare(top.of_id(&id)?, answer);
            Some((id, comparison))
        };
        Ok(ids.into_iter().filter_map(compare).collect())
    }
}

/// These minions, for use without a master.
pub struct ExportFleet(pub Vec<MinionId>);

impl Command for ExportFleet {
    type Output = Result<Export, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        session.loaded().await?;
        let (fleet, secrets) = session
            .with(|it| (it.state.fleet.clone(), it.state.secrets.clone()))
            .await;
        let export = blocking(move || {
            let mut export = Export::new(
                &fleet,
                &fleet.set_of(self.0),
                session.master.info(),
                &secrets,
            );
            let layout = session.master.layout();
            [export.file_roots, export.pillar_roots] =
                layout.roots.each_ref().map(|it| it.deployed.clone());
            export.settings = layout.caveats.is_empty().then_some(layout.settings);
            export
        });
        Ok(export.await)
    }
}

/// Keeps the state's top files up to date for as long as the session lasts.
pub struct WatchTop;

impl Command for WatchTop {
    type Output = ();

    async fn run(self, session: Handle) {
        let watch = session
            .with_worker(|_, layout| RootWatch::start(layout))
            .await;
        let mut watch = watch
            .inspect_err(|error| session.report(error.to_string()))
            .ok();
        // If the keys cannot be listed, the fleet is empty and that is reported elsewhere.
        let _ = session.loaded().await;
        let mut saved = Vec::new();
        loop {
            let began = Instant::now();
            let fleet = session.with(|it| it.state.fleet.clone()).await;
            let tree = session.read_tree(std::mem::take(&mut saved)).await;
            let is_wanted = session.top.is_wanted.load(Ordering::Relaxed);
            let is_cheap = |tree: &Tree| {
                fleet.len() <= MAX_UNASKED && tree.top_files(Kind::States).next().is_some()
            };
            match tree {
                Ok(tree) if is_wanted || is_cheap(&tree) => drop(session.assign_all(tree).await),
                tree => {
                    session
                        .set_top(TopState {
                            tree: Some(tree),
                            assignments: None,
                        })
                        .await
                }
            }
            let is_watched = watch.is_some();
            let fleet_changed = async {
                tokio::time::sleep(REFRESH.max(began.elapsed() * 20)).await;
                session
                    .until(move |it| {
                        !is_watched || (it.is_loaded() && !Arc::ptr_eq(&it.fleet, &fleet))
                    })
                    .await;
            };
            tokio::select! {
                Some(paths) = async { Some(watch.as_mut()?.next().await) } => saved = paths,
                () = session.top.wanted.notified() => {}
                () = fleet_changed => {}
            }
        }
    }
}

/// Makes [`WatchTop`] work out the fleet, however large it is.
pub struct WantTop;

impl Command for WantTop {
    type Output = ();

    async fn run(self, session: Handle) {
        let has_result = session.with(|it| it.state.top.assignments.is_some()).await;
        if !session.top.is_wanted.swap(true, Ordering::Relaxed) && !has_result {
            session.top.wanted.notify_one();
        }
    }
}

impl Handle {
    async fn with_worker<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Worker, &Layout) -> T + Send + 'static,
    ) -> T {
        let top = self.top.clone();
        blocking(move || {
            work(
                &mut top.worker.lock().unwrap_or_else(PoisonError::into_inner),
                &top.layout,
            )
        })
        .await
    }

    async fn read_tree(&self, saved: Vec<PathBuf>) -> Result<Arc<Tree>, MasterError> {
        let read = self.with_worker(move |worker, layout| {
            worker.reader.forget(&saved);
            worker.read(layout)
        });
        read.await
    }

    async fn input(&self, tree: Arc<Tree>, may_use_cache: bool) -> Input {
        let master = self.master.info().clone();
        Input {
            tree,
            fleet: self.with(|it| it.state.fleet.clone()).await,
            master,
            may_use_cache,
        }
    }

    async fn assign_all(&self, tree: Arc<Tree>) -> Arc<Assignments> {
        let input = self.input(tree.clone(), true).await;
        let everyone = input.fleet.everyone();
        let assignments = self
            .with_worker(move |worker, _| worker.assign(input, &everyone))
            .await;
        self.set_top(TopState {
            tree: Some(Ok(tree)),
            assignments: Some(assignments.clone()),
        })
        .await;
        assignments
    }

    async fn set_top(&self, top: TopState) {
        let old = self.with(|session| session.state.set_top(top)).await;
        tokio::task::spawn_blocking(|| drop(old));
    }
}
