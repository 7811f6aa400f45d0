//! What one run of saltscope leaves for the next.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use super::{Document, Error, Store};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::fleet::reach::Reaches;
use crate::engine::job::Record;
use crate::engine::protocol::jid::Jid;
use crate::engine::state::LastJob;
use crate::engine::target::Target;

const KEPT_OUTCOMES: usize = 500;
const HEARD_KEPT: Duration = Duration::from_hours(90 * 24);

type Heard = BTreeMap<MinionId, Moment>;
type Saved = BTreeMap<String, Target>;

impl Store {
    pub fn last_heard(&self) -> Result<Heard, Error> {
        Ok(self.of_master("heard").read()?.unwrap_or_default())
    }

    pub fn save_last_heard(&self, reach: &Reaches) -> Result<(), Error> {
        let merge = |heard: &mut Heard| {
            for (id, time) in reach.all_last_heard() {
                let stored = heard.entry(id.clone()).or_default();
                *stored = time.max(*stored);
            }
            let newest = heard.values().copied().max().unwrap_or_default();
            heard.retain(|_, time| newest.since(*time) < HEARD_KEPT);
        };
        self.of_master("heard").update(merge).map(drop)
    }

    pub fn last_job(&self) -> Result<LastJob, Error> {
        let last = self.of_person("last");
        Ok(match last.read()? {
            // A later attempt could not have retired it.
            Some(jid) if !last.can_be_replaced() => LastJob::Unrecorded(Some(jid)),
            Some(jid) if self.failed_attempt().modified() > last.modified() => {
                LastJob::Unrecorded(Some(jid))
            }
            Some(jid) => LastJob::Sent(jid),
            None => match self.of_person("before-last").read()? {
                Some(jid) => LastJob::Unrecorded(Some(jid)),
                None => LastJob::Never,
            },
        })
    }

    /// Retires `last` on every master.
    pub fn note_failed_attempt(&self) -> Result<(), Error> {
        self.failed_attempt().write(&())
    }

    fn failed_attempt(&self) -> Document {
        self.shared(&format!(
            "people/{}/failed-attempt",
            super::file_name(&self.person)
        ))
    }

    /// A rename, which works on a full disk too.
    pub fn retire_last_job(&self) -> Result<(), Error> {
        let (last, retired) = (self.of_person("last"), self.of_person("before-last"));
        if !matches!(last.read::<Jid>(), Ok(Some(_))) {
            return Ok(());
        }
        fs::rename(&last.0, retired.0).map_err(|error| Error::Io(last.0, error))
    }

    pub fn save_last_job(&self, jid: &Jid) -> Result<(), Error> {
        self.of_person("last")
            .update(|last| *last = Some(jid.clone()))
            .map(drop)
    }

    pub fn saved_targets(&self) -> Result<Saved, Error> {
        Ok(self.shared("targets").read()?.unwrap_or_default())
    }

    pub fn change_saved_targets(&self, change: impl FnOnce(&mut Saved)) -> Result<Saved, Error> {
        self.shared("targets").update(change)
    }

    pub fn outcome(&self, jid: &Jid) -> Result<Option<Record>, Error> {
        self.outcome_of(jid).read()
    }

    /// Also forgets the oldest outcomes, whose jobs have long left the master's cache.
    pub fn save_outcome(&self, jid: &Jid, record: &Record) -> Result<(), Error> {
        self.outcome_of(jid).write(record)?;
        let files = fs::read_dir(self.master.join("outcomes"))
            .into_iter()
            .flatten()
            .flatten();
        let mut paths: Vec<_> = files.map(|file| file.path()).collect();
        paths.retain(|path| {
            path.extension()
                .is_some_and(|extension| extension == "json")
        });
        paths.sort();
        for old in paths.into_iter().rev().skip(KEPT_OUTCOMES) {
            // Another saltscope may have been quicker.
            let _ = fs::remove_file(old);
        }
        Ok(())
    }

    fn outcome_of(&self, jid: &Jid) -> Document {
        self.of_master(&format!("outcomes/{jid}"))
    }
}
