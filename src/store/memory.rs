//! The state that is kept between runs of saltscope.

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
const LAST_HEARD_RETENTION: Duration = Duration::from_hours(90 * 24);

type LastHeard = BTreeMap<MinionId, Moment>;
type SavedTargets = BTreeMap<String, Target>;

impl Store {
    pub fn last_heard(&self) -> Result<LastHeard, Error> {
        Ok(self.of_master("heard").read()?.unwrap_or_default())
    }

    pub fn save_last_heard(&self, reach: &Reaches) -> Result<(), Error> {
        let merge = |heard: &mut LastHeard| {
            for (id, time) in reach.all_last_heard() {
                let stored = heard.entry(id.clone()).or_default();
                *stored = time.max(*stored);
            }
            let newest = heard.values().copied().max().unwrap_or_default();
            heard.retain(|_, time| newest.since(*time) < LAST_HEARD_RETENTION);
        };
        self.of_master("heard").update(merge).map(drop)
    }

    pub fn last_job(&self) -> Result<LastJob, Error> {
        let last = self.of_person("last");
        Ok(match last.read()? {
            // The folder is not writable, so a later attempt could not have invalidated this jid.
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

    /// Invalidates `last` on every master.
    pub fn note_failed_attempt(&self) -> Result<(), Error> {
        self.failed_attempt().write(&())
    }

    fn failed_attempt(&self) -> Document {
        let person = super::file_name(&self.person);
        self.shared(&format!("people/{person}/failed-attempt"))
    }

    /// Invalidates `last` with a rename, which works on a full disk too.
    pub fn invalidate_last_job(&self) -> Result<(), Error> {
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

    pub fn saved_targets(&self) -> Result<SavedTargets, Error> {
        Ok(self.shared("targets").read()?.unwrap_or_default())
    }

    pub fn change_saved_targets(
        &self,
        change: impl FnOnce(&mut SavedTargets),
    ) -> Result<SavedTargets, Error> {
        self.shared("targets").update(change)
    }

    pub fn outcome(&self, jid: &Jid) -> Result<Option<Record>, Error> {
        self.outcome_of(jid).read()
    }

    /// Also deletes the oldest outcomes, whose jobs have expired from the master's cache.
    pub fn save_outcome(&self, jid: &Jid, record: &Record) -> Result<(), Error> {
        self.outcome_of(jid).write(record)?;
        let paths = super::files_with_extension(&self.master.join("outcomes"), "json");
        for old in paths.into_iter().rev().skip(KEPT_OUTCOMES) {
            // Another saltscope may have deleted it already.
            let _ = fs::remove_file(old);
        }
        Ok(())
    }

    fn outcome_of(&self, jid: &Jid) -> Document {
        self.of_master(&format!("outcomes/{jid}"))
    }
}
