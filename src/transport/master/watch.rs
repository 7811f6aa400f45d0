//! Noticing keys and cache files that change with no event, as after a restore or an `rm`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::Master;
use crate::engine::MinionId;
use crate::engine::fleet::{Fleet, MinionIdx, Side};
use crate::transport::MinionData;
use crate::transport::files::KEY_FOLDERS;

/// How many minions' files are looked at in one call, which bounds the cost of an idle console.
const MINIONS_PER_LOOK: usize = 1000;
/// Keys that are not in files take a call on the master to list.
const LIST_KEYS_EVERY: Duration = Duration::from_secs(300);
/// File times come from a coarser clock than ours.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// Everything here blocks.
#[derive(Debug)]
pub struct FileWatch {
    pki_dir: Option<PathBuf>,
    cachedir: Option<PathBuf>,
    keys_checked: (SystemTime, Instant),
    /// When the last whole pass over the minions began, and the present one.
    passes: [SystemTime; 2],
    next: usize,
}

impl Master {
    /// Make it before the first read, so that no change falls in between.
    pub fn watch_files(&self) -> FileWatch {
        let now = SystemTime::now();
        FileWatch {
            pki_dir: self.key_folder().map(Into::into),
            cachedir: self.data_folder().map(Into::into),
            keys_checked: (now, Instant::now()),
            passes: [now; 2],
            next: 0,
        }
    }

    /// False also where that cannot be seen.
    pub fn is_key_file_gone(&self, id: &str) -> bool {
        let has_syndics = self.info().syndic_wait.is_some();
        self.key_folder().is_some_and(|pki_dir| {
            let accepted = pki_dir.join(KEY_FOLDERS[0]);
            !has_syndics && accepted.is_dir() && matches!(accepted.join(id).try_exists(), Ok(false))
        })
    }
}

impl FileWatch {
    pub fn keys_may_have_changed(&mut self) -> bool {
        let (since, listed) = self.keys_checked;
        let now = (SystemTime::now(), Instant::now());
        let changed = match self.pki_dir.as_ref().filter(|dir| dir.read_dir().is_ok()) {
            Some(pki_dir) => KEY_FOLDERS
                .iter()
                .any(|folder| changed_at(&pki_dir.join(folder)).is_some_and(|at| at >= since)),
            None => listed.elapsed() >= LIST_KEYS_EVERY,
        };
        if changed {
            self.keys_checked = now;
        }
        changed
    }

    /// Those of the next minions in turn whose files have changed or gone.
    pub fn changed_minions(&mut self, fleet: &Fleet) -> Vec<MinionId> {
        let Some(cachedir) = &self.cachedir else {
            return Vec::new();
        };
        if self.next == 0 {
            self.passes = [self.passes[1], SystemTime::now()];
        }
        let files_of = MinionData::files_in(cachedir);
        let has_changed = |minion: &MinionIdx| {
            let files = files_of(fleet.id(*minion));
            let mut times = files.iter().map(|file| changed_at(file)).peekable();
            let is_gone =
                times.peek() == Some(&None) && fleet.known(Side::Grains).contains(*minion);
            is_gone || times.flatten().any(|at| at >= self.passes[0])
        };
        let next = fleet.minions().skip(self.next).take(MINIONS_PER_LOOK);
        let changed = next.filter(has_changed).map(|it| fleet.id(it).clone());
        let changed = changed.collect();
        self.next += MINIONS_PER_LOOK;
        if self.next >= fleet.len() {
            self.next = 0;
        }
        changed
    }
}

/// The time of the last change to the inode, which a copy that keeps old times sets too.
fn changed_at(path: &Path) -> Option<SystemTime> {
    let file = path.metadata().ok()?;
    let since_epoch = Duration::new(
        file.ctime().try_into().ok()?,
        file.ctime_nsec().try_into().ok()?,
    );
    Some(SystemTime::UNIX_EPOCH + since_epoch + CLOCK_TICK)
}
