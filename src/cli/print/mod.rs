//! Prints a job: each row as it settles, then the whole.

mod data;
mod flags;
mod like_salt;
mod outputter;
mod text;

use std::collections::{HashMap, HashSet};

pub use flags::{PrintArgs, SETTINGS};
pub use like_salt::LikeSalt;
pub use outputter::SaltOutput;

use super::format::Format;
use super::output::{Out, Stream};
use super::{Context, Exit, follow};
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::job::{Delivery, Job, Row, Status};
use crate::engine::protocol::jid::Jid;
use crate::engine::results::returns::fleet_states::FleetStates;
use crate::engine::results::triage::{self, Triage};
use crate::session::Session;
use crate::session::printing::ReadOutputSettings;

pub enum Layout {
    Text,
    /// One of our formats for programs.
    Data(Format),
    Salt(Box<SaltOutput>),
}

/// How to print a job, from the flags and the master's settings.
pub struct Style {
    pub flags: PrintArgs,
    pub layout: Layout,
    /// Set for `saltscope salt`.
    pub like_salt: Option<LikeSalt>,
}

pub struct Printer<'a> {
    out: &'a Out,
    style: Style,
    revision: usize,
    /// The status with which each row was last printed. A late return prints it again.
    printed: HashMap<MinionId, Status>,
    returned: HashSet<MinionId>,
    has_printed_jid: bool,
    id_width: Option<usize>,
    states: FleetStates,
}

impl Style {
    /// For our own commands.
    pub async fn open(
        cx: &mut Context,
        session: &mut Session,
        flags: PrintArgs,
    ) -> anyhow::Result<Self> {
        let format = match cx.format() {
            Format::Text if flags.is_about_states() => Format::Highstate,
            format => format,
        };
        let outputter = format.outputter();
        if flags.group && format != Format::Text && outputter.is_none() {
            return Err(Exit::Usage.because(
                "--group is for reading; use it with --out text, or one of Salt's outputters",
            ));
        }
        let settings = match outputter {
            Some(_) => session.run(ReadOutputSettings(SETTINGS)).await,
            None => Value::Nil,
        };

        flags.open(cx)?;
        let layout = match (outputter, format) {
            (Some(_), _) => {
                Layout::Salt(SaltOutput::new(outputter, &settings, None, &flags, &cx.out).into())
            }
            (None, Format::Text) => Layout::Text,
            (None, format) => Layout::Data(format),
        };
        Ok(Self {
            flags,
            layout,
            like_salt: None,
        })
    }

    /// For `saltscope salt`.
    pub fn open_like_salt(
        cx: &mut Context,
        session: &Session,
        mut flags: PrintArgs,
        settings: &Value,
    ) -> anyhow::Result<Self> {
        let asked = match cx.options.out {
            Some(format) => Some(format.in_salt().ok_or_else(|| {
                Exit::Usage.because("Salt has no such outputter; use it with `saltscope run`")
            })?),
            None => settings.text("output").and_then(|name| name.parse().ok()),
        };
        flags.default_to(settings);
        flags.open(cx)?;
        let release = session.state().master.release;
        let output = SaltOutput::new(asked, settings, release, &flags, &cx.out);
        Ok(Self {
            flags,
            layout: Layout::Salt(output.into()),
            like_salt: Some(LikeSalt::default()),
        })
    }

    /// Whether a row is printed as soon as it settles.
    pub fn streams(&self) -> bool {
        let streams = match self.layout {
            Layout::Data(format) => matches!(format, Format::Jsonl | Format::Ids),
            _ => true,
        };
        let is_docs = self.like_salt.as_ref().is_some_and(|it| it.is_docs);
        streams && !self.flags.is_static && !self.flags.group && !is_docs
    }
}

impl<'a> Printer<'a> {
    pub fn new(out: &'a Out, style: Style) -> Self {
        Self {
            out,
            style,
            revision: 0,
            printed: HashMap::new(),
            returned: HashSet::new(),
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
        // The returns that freed a slot come before the wave that takes it.
        let started = self
            .style
            .like_salt
            .as_mut()
            .map(|it| it.take_started(&mut rows));
        let mut done = Vec::new();
        for (rows, is_wave) in [(rows, false), (started.unwrap_or_default(), true)] {
            if is_wave {
                like_salt::announce_wave(self.out, &rows);
            }
            for row in rows.into_iter().filter(|row| !row.status.is_open()) {
                self.row(job, row)?;
                done.extend(is_final(row).then(|| row.id.clone()));
            }
        }
        session.forget_values(jid, &done);
        Ok(())
    }

    /// Prints what is left, and gives the exit code for a job that was followed to its end.
    pub fn finish(mut self, job: &Job, session: &Session) -> anyhow::Result<Exit> {
        self.jid(job);
        let mut rows: Vec<_> = job.rows().collect();
        rows.sort_by_key(|row| &row.id);
        let (fleet, flags) = (&session.state().fleet, self.style.flags.clone());
        match &self.style.layout {
            Layout::Data(Format::Jsonl) => rows.iter().try_for_each(|row| self.row(job, row))?,
            _ if flags.group => self.groups(job),
            Layout::Salt(_) => self.last_returns(job, &rows),
            _ => {
                for row in rows.iter().filter(|row| !row.status.is_open()) {
                    self.row(job, row)?;
                }
            }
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
            (Layout::Data(format), _) => data::ending(self.out, *format, job, &triage, fleet)?,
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
            // The rest are in the summary, a line for each cause.
            Layout::Text
                if row.has_returned() || (row.status.is_failure() && !flags.hide_timeout) =>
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
