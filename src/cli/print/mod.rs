//! Prints a job: each row as it settles, then the whole.

mod data;
mod flags;
mod like_salt;
mod outputter;
mod runner;
mod style;
mod text;

use std::collections::{HashMap, HashSet};

pub use flags::{PrintArgs, SETTINGS};
pub use like_salt::LikeSalt;
pub use outputter::SaltOutput;
pub use runner::{Progress, runner};
pub use style::{Layout, Style};

use super::format::Format;
use super::output::{Out, Stream};
use super::{Exit, follow};
use crate::engine::MinionId;
use crate::engine::data::text::some_of;
use crate::engine::job::{Delivery, Job, Row, Status};
use crate::engine::protocol::jid::Jid;
use crate::engine::results::returns::fleet_states::FleetStates;
use crate::engine::results::triage::{self, Triage};
use crate::session::Session;

pub struct Printer<'a> {
    out: &'a Out,
    style: Style,
    revision: usize,
    /// The status with which each row was last printed. A late return prints it again.
    printed: HashMap<MinionId, Status>,
    returned: HashSet<MinionId>,
    /// Those that succeeded before a rollout was resumed. In text they would seem to have run again.
    pub earlier: HashSet<MinionId>,
    has_printed_jid: bool,
    id_width: Option<usize>,
    states: FleetStates,
}

impl<'a> Printer<'a> {
    pub fn new(out: &'a Out, style: Style) -> Self {
        out.begin_results();
        Self {
            out,
            style,
            revision: 0,
            printed: HashMap::new(),
            returned: HashSet::new(),
            earlier: HashSet::new(),
            has_printed_jid: false,
            id_width: None,
            states: FleetStates::default(),
        }
    }

    /// Prints the rows that have settled since the last call, and frees their returns.
    pub fn rows(&mut self, session: &mut Session, jid: &Jid) -> anyhow::Result<()> {
        let job = follow::job(session.state(), jid)?;
        self.jid(job);
        if !self.style.streams() {
            return Ok(());
        }
        let changed = job.changed_since(std::mem::replace(&mut self.revision, job.revision()));
        let mut rows: Vec<_> = changed.map(|(_, row)| row).collect();
        let done = rows.iter().filter(|row| is_final(row));
        let done: Vec<_> = done.map(|row| row.id.clone()).collect();
        let mut started = match &mut self.style.like_salt {
            Some(like_salt) => like_salt.take_started(&mut rows),
            None => Vec::new(),
        };
        // The returns that freed a slot come before the wave that takes it.
        self.settled_rows(job, &rows)?;
        // Several short waves may have started since the last call.
        let driver = session.state().rollouts.ours.get(jid);
        let wave_of = |row: &Row| driver?.rollout().member(&row.id)?.jid.as_ref();
        started.sort_by_key(|row| wave_of(row));
        for wave in started.chunk_by(|a, b| wave_of(a) == wave_of(b)) {
            like_salt::announce_wave(self.out, wave);
            self.settled_rows(job, wave)?;
        }
        session.forget_values(jid, &done);
        Ok(())
    }

    /// Prints what is left, and gives the exit code for a job that was followed to its end.
    pub fn finish(mut self, job: &Job, session: &Session) -> anyhow::Result<Exit> {
        self.jid(job);
        if let (Layout::Text, Some(tree)) = (&self.style.layout, session.state().tree(job.jid())) {
            runner::tree(self.out, job, &tree);
            return Ok(job.outcome().into());
        }
        let mut rows: Vec<_> = job.rows().collect();
        rows.sort_by_key(|row| &row.id);
        let (fleet, flags) = (&session.state().fleet, self.style.flags.clone());
        match &self.style.layout {
            Layout::Data(Format::Jsonl) => rows.iter().try_for_each(|row| self.row(job, row))?,
            _ if flags.group => self.groups(job),
            Layout::Salt(_) => self.last_returns(job, &rows),
            _ => self.settled_rows(job, &rows)?,
        }

        let without_value = rows
            .iter()
            .filter(|row| row.has_returned() && row.ret.is_none());
        let without_value = some_of(without_value.map(|row| &row.id), 8);
        if !without_value.is_empty() && !matches!(self.style.layout, Layout::Data(_)) {
            let line = format!(
                "warning: the returns of {without_value} are not shown: the job cache lacks them, or the job's returns exceed 2 GiB"
            );
            self.out.lines_to(Stream::Stderr, [line]);
        }

        let triage = Triage::of(job, fleet);
        let silent = like_salt::silent_minions(job, self.style.like_salt.as_ref(), session);
        match (&self.style.layout, &self.style.like_salt) {
            (Layout::Salt(output), Some(like_salt)) => {
                let exit = like_salt.finish(self.out, output, &flags, job, &silent);
                self.out
                    .lines_to(Stream::Stderr, text::plain_causes(job, &triage));
                return Ok(exit);
            }
            (Layout::Salt(output), None) => {
                if self.style.streams() && !flags.hide_timeout {
                    like_salt::print_silent(self.out, output, job, &silent);
                }
                let lines = [
                    self.states.table(),
                    text::plain_causes(job, &triage),
                    vec![tally(job)],
                ];
                self.out.lines_to(Stream::Stderr, lines.concat());
            }
            (Layout::Text, _) => text::ending(self.out, job, &triage, &self.states, &flags),
            (Layout::Data(format), _) => {
                data::ending(self.out, *format, job, &triage, session.state())?
            }
        }
        if flags.summary {
            let lines = like_salt::summary(job, &silent, flags.verbose);
            self.out.lines_to(self.stream_for_notes(), lines);
        }
        Ok(job.outcome().into())
    }

    fn jid(&mut self, job: &Job) {
        let Style {
            flags, like_salt, ..
        } = &self.style;
        let is_wanted = flags.verbose || flags.show_jid;
        if !is_wanted || self.has_printed_jid || *job.delivery() != Delivery::Accepted {
            return;
        }
        let jid = match like_salt {
            Some(like_salt) => like_salt.jid_to_show(job, flags),
            None => Some(job.jid()),
        };
        if let Some(jid) = jid {
            self.has_printed_jid = true;
            self.out.lines_to(
                self.stream_for_notes(),
                like_salt::jid_lines(jid, flags.verbose),
            );
        }
    }

    /// Only results may go where a program reads our formats.
    fn stream_for_notes(&self) -> Stream {
        match self.style.layout {
            Layout::Data(_) => Stream::Stderr,
            _ => Stream::Stdout,
        }
    }

    fn settled_rows(&mut self, job: &Job, rows: &[&Row]) -> anyhow::Result<()> {
        let mut settled = rows.iter().filter(|row| !row.status.is_open());
        settled.try_for_each(|row| self.row(job, row))
    }

    fn row(&mut self, job: &Job, row: &Row) -> anyhow::Result<()> {
        if self.printed.insert(row.id.clone(), row.status) == Some(row.status) {
            return Ok(());
        }
        let is_new_return = is_final(row) && self.count_return(row);
        let Style {
            flags,
            layout,
            like_salt,
        } = &self.style;
        match layout {
            Layout::Data(format) => data::row(self.out, *format, job, row)?,
            Layout::Text if row.status == Status::Ok && self.earlier.contains(&row.id) => {}
            // The rest are in the summary, a line for each cause.
            Layout::Text
                if row.has_returned()
                    || (row.status.is_failure()
                        && row.status != Status::Skipped
                        && !flags.hide_timeout) =>
            {
                let width = *self.id_width.get_or_insert_with(|| text::id_width(job));
                text::row(self.out, &row.id, width, row);
            }
            Layout::Text => {}
            Layout::Salt(output) => match (like_salt, &row.ret) {
                (Some(like_salt), _) => like_salt.row(self.out, output, flags, row, is_new_return),
                (None, Some(ret)) if is_new_return => output.print_return(self.out, &row.id, ret),
                (None, _) => {}
            },
        }
        Ok(())
    }

    /// The returns that Salt's outputter has not printed yet.
    fn last_returns(&mut self, job: &Job, rows: &[&Row]) {
        let rows: Vec<_> = rows.iter().filter(|row| self.count_return(row)).collect();
        let (
            Style {
                flags, like_salt, ..
            },
            Layout::Salt(output),
        ) = (&self.style, &self.style.layout)
        else {
            return;
        };
        let returns: Vec<_> = rows.iter().filter_map(|row| row.ret.as_ref()).collect();
        match like_salt {
            Some(like_salt) if like_salt.is_nothing_to_do(job) => {}
            Some(like_salt) if like_salt.is_docs => {
                like_salt::print_docs(self.out, output, &returns)
            }
            Some(_) if flags.is_static => {
                output.print_like_static(self.out, &returns, &job.load.call)
            }
            Some(like_salt) => {
                for row in rows {
                    like_salt.row(self.out, output, flags, row, true);
                }
            }
            None if flags.is_static => output.print_together(self.out, &returns),
            None => {
                for ret in returns {
                    output.print_return(self.out, &ret.id, ret);
                }
            }
        }
    }

    fn groups(&mut self, job: &Job) {
        for row in job.rows() {
            self.count_return(row);
        }
        for (names, row) in text::groups(job) {
            match (&self.style.layout, &row.ret) {
                (Layout::Salt(output), Some(ret)) => output.print_return(self.out, &names, ret),
                _ => text::row(self.out, &names, 0, row),
            }
        }
    }

    /// Adds the row's return to the table of states. False if it has none, or was added before.
    fn count_return(&mut self, row: &Row) -> bool {
        let Some(ret) = &row.ret else {
            return false;
        };
        let is_new = self.returned.insert(row.id.clone());
        let has_table =
            self.style.like_salt.is_none() && !matches!(self.style.layout, Layout::Data(_));
        if is_new && has_table {
            self.states.add(&row.id, &ret.value);
        }
        is_new
    }
}

/// Whether nothing later can change the row.
fn is_final(row: &Row) -> bool {
    matches!(row.status, Status::Ok | Status::Failed)
}

fn tally(job: &Job) -> String {
    let name = job
        .published_jid()
        .map_or("nothing was sent".into(), |jid| format!("job {jid}"));
    format!("{} ({name})", triage::tally(job))
}
