//! Tells when a file in the roots has been saved.

use std::path::PathBuf;
use std::time::Duration;

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::Layout;
use crate::transport::Error;

/// An editor saves in several steps.
const SETTLE: Duration = Duration::from_millis(10);

pub struct RootWatch {
    _watcher: RecommendedWatcher,
    changed: UnboundedReceiver<Vec<PathBuf>>,
}

impl RootWatch {
    /// Blocks while it lists the folders.
    pub fn start(layout: &Layout) -> Result<Self, Error> {
        let failed = |error| {
            Error::config(format!(
                "cannot watch the roots, so saved files show late: {error}"
            ))
        };
        let (sender, changed) = unbounded_channel();
        let on_event = move |event: notify::Result<Event>| {
            if let Ok(event) = event
                && !event.kind.is_access()
            {
                // The console may have closed.
                let _ = sender.send(event.paths);
            }
        };
        let config = notify::Config::default().with_follow_symlinks(false);
        let mut watcher = RecommendedWatcher::new(on_event, config).map_err(failed)?;
        for root in layout
            .all_roots()
            .flat_map(|root| root.path.canonicalize())
            .filter(|it| it.read_dir().is_ok())
        {
            watcher
                .watch(&root, RecursiveMode::Recursive)
                .map_err(failed)?;
        }
        Ok(Self {
            _watcher: watcher,
            changed,
        })
    }

    /// The paths that have changed.
    pub async fn next(&mut self) -> Vec<PathBuf> {
        let Some(mut paths) = self.changed.recv().await else {
            return std::future::pending().await;
        };
        tokio::time::sleep(SETTLE).await;
        while let Ok(more) = self.changed.try_recv() {
            paths.extend(more);
        }
        paths.sort_unstable();
        paths.dedup();
        paths
    }
}
