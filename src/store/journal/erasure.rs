//! A journal keeps a job's secrets only while the rollout can be resumed.

use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use tempfile::NamedTempFile;

use super::{Error, FORMAT, Header, Journal, io_error};
use crate::engine::call::redact::Secrets;
use crate::engine::rollout::{JournalEntry, Plan, Step};

impl Journal {
    /// Erases the secrets of a finished rollout, and restores them if it is reopened.
    pub fn keep_secrets_if(
        &mut self,
        can_resume: bool,
        plan: &Plan,
        secrets: &Secrets,
    ) -> Result<(), Error> {
        let is_finished = !can_resume;
        if is_finished == self.is_erased {
            return Ok(());
        }
        if let Some(erased) = plan.without_secrets(secrets) {
            self.flush()?;
            let plan = if is_finished { &erased } else { plan };
            self.rewrite(plan).map_err(io_error(&self.path))?;
        }
        self.is_erased = is_finished;
        Ok(())
    }

    /// Replaces the file atomically, using the calls from `plan`.
    fn rewrite(&mut self, plan: &Plan) -> io::Result<()> {
        let mut old = vec![0; self.length as usize];
        self.file.read_exact_at(&mut old, 0)?;
        let mut lines = old
            .split(|byte| *byte == b'\n')
            .filter(|line| !line.trim_ascii().is_empty());
        let mut header: Header = serde_json::from_slice(lines.next().unwrap_or_default())?;
        // An older saltscope would use the mask as the secret, so it must refuse the file.
        header.format = FORMAT;
        (header.plan.call, header.plan.check) = (plan.call.clone(), plan.check.clone());
        header.plan.erased = plan.erased;

        let mut new = serde_json::to_vec(&header)?;
        for line in lines {
            let mut entry: JournalEntry = serde_json::from_slice(line)?;
            // A failure's text often repeats the arguments. The job cache still has it.
            if let Step::Ended { note, .. } = &mut entry.step {
                note.clear();
            }
            new.push(b'\n');
            serde_json::to_writer(&mut new, &entry)?;
        }
        new.push(b'\n');

        let mut file = NamedTempFile::new_in(self.path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(&new)?;
        file.as_file().lock()?;
        file.as_file().sync_data()?;
        (self.file, self.length) = (file.persist(&self.path)?, new.len() as u64);
        Ok(())
    }
}
