//! Detects key and cache files that change without an event, for example after a restore or an `rm`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::Master;
use super::sources::{DataSource, KeySource};
use crate::engine::MinionId;
use crate::engine::fleet::{Fleet, MinionIdx, Side};
use crate::engine::keys::KeyState;
use crate::transport::files::{data, in_background, key_folders};

/// How many minions' files one call checks. This limits the CPU use of an idle console.
const MINIONS_PER_CHECK: usize = 1000;
/// Keys that are not in files are listed less often, because that needs a wheel call.
const LIST_KEYS_EVERY: Duration = Duration::from_secs(300);
/// File times come from a coarser clock than ours.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// Polls file times. All its methods block.
#[derive(Debug)]
pub struct FileWatch {
    keys: KeySource,
    data: DataSource,
    keys_checked: (SystemTime, Instant),
    /// The start times of the previous and the current pass over all minions.
    pass_starts: [SystemTime; 2],
    next: usize,
}

impl Master {
    /// Call this before the first read of the fleet, so that no change is missed.
    pub fn watch_files(&self) -> FileWatch {
        let now = SystemTime::now();
        FileWatch {
            keys: self.0.sources.keys.clone(),
            data: self.0.sources.data.clone(),
            keys_checked: (now, Instant::now()),
            pass_starts: [now; 2],
            next: 0,
        }
    }

    /// Also false if the key files cannot be checked.
    pub fn is_key_file_gone(&self, id: &str) -> bool {
        let (KeySource::Files(pki_dir), None) = (&self.0.sources.keys, self.info().syndic_wait)
        else {
            return false;
        };
        let accepted = pki_dir.join(KeyState::Accepted.folder());
        accepted.is_dir() && matches!(accepted.join(id).try_exists(), Ok(false))
    }
}

impl FileWatch {
    pub fn keys_may_have_changed(&mut self) -> bool {
        let (since, listed) = self.keys_checked;
        let now = (SystemTime::now(), Instant::now());
        let changed = match &self.keys {
            KeySource::Files(pki_dir) if pki_dir.read_dir().is_ok() => {
                key_folders(pki_dir).any(|folder| changed_at(&folder).is_some_and(|at| at >= since))
            }
            _ => listed.elapsed() >= LIST_KEYS_EVERY,
        };
        if changed {
            self.keys_checked = now;
        }
        changed
    }

    /// Checks the next batch of minions, and returns those whose files changed or were deleted.
    pub fn changed_minions(&mut self, fleet: &Fleet) -> Vec<MinionId> {
        let DataSource::Files(cachedir) = &self.data else {
            return Vec::new();
        };
        if self.next == 0 {
            self.pass_starts = [self.pass_starts[1], SystemTime::now()];
        }
        let files_of = data::paths(cachedir);
        let has_changed = |minion: &MinionIdx| {
            let files = files_of(fleet.id(*minion));
            let mut times = files.iter().map(|file| changed_at(file)).peekable();
            let is_gone =
                times.peek() == Some(&None) && fleet.known(Side::Grains).contains(*minion);
            is_gone || times.flatten().any(|at| at >= self.pass_starts[0])
        };
        let changed = in_background(|| {
            let next = fleet.minions().skip(self.next).take(MINIONS_PER_CHECK);
            let changed = next.filter(has_changed);
            changed.map(|it| fleet.id(it).clone()).collect()
        });
        self.next += MINIONS_PER_CHECK;
        if self.next >= fleet.len() {
            self.next = 0;
        }
        changed
    }
}

/// Uses ctime, which changes even when a copy preserves the modification time.
fn changed_at(path: &Path) -> Option<SystemTime> {
    let file = path.metadata().ok()?;
    let since_epoch = Duration::new(
        file.ctime().try_into().ok()?,
        file.ctime_nsec().try_into().ok()?,
    );
    Some(SystemTime::UNIX_EPOCH + since_epoch + CLOCK_TICK)
}
