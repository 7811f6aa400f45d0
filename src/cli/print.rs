//! A job on standard output: each row as it settles, then the whole.

use std::collections::{BTreeMap, HashMap};

use crossterm::style::Color;
use serde::Serialize;

use super::output::{Format, Out};
use crate::engine::MinionId;
use crate::engine::data::text::{self, counted};
use crate::engine::fleet::Fleet;
use crate::engine::job::{Job, Row, RowJson, Status};
use crate::engine::protocol::jid::Jid;
use crate::engine::results::triage::{self, CauseGroup, Triage};
use crate::engine::results::{report, returns};

/// A return of one line up to this long is printed beside its minion.
const SHORT_RETURN: usize = 100;
const NAMES_SHOWN: usize = 8;
const WIDEST_ID: usize = 40;

pub struct Printer<'a> {
    out: &'a Out,
    format: Format,
    revision: usize,
    printed: HashMap<MinionId, Status>,
    id_width: Option<usize>,
}

#[derive(Serialize)]
struct Line<'a> {
    jid: Option<&'a Jid>,
    id: &'a str,
    #[serde(flatten)]
    row: RowJson<'a>,
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    job: &'a Job,
    #[serde(flatten)]
    triage: &'a Triage,
}

impl<'a> Printer<'a> {
    pub fn new(out: &'a Out, format: Format) -> Self {
        Self {
            out,
            format,
            revision: 0,
            printed: HashMap::new(),
            id_width: None,
        }
    }

    /// Prints the rows that have settled since the last call, and any that a late return corrected.
    pub fn rows(&mut self, job: &Job) -> anyhow::Result<()> {
        for (_, row) in job.changed_since(std::mem::replace(&mut self.revision, job.revision())) {
            if !row.status.is_open() {
                self.row(job, row)?;
            }
        }
        Ok(())
    }

    /// Prints the remaining rows, and the summary or the whole document.
    pub fn finish(&mut self, job: &Job, fleet: &Fleet) -> anyhow::Result<()> {
        self.rows(job)?;
        let triage = Triage::of(job, fleet);
        match self.format {
            Format::Text => self.summary(job, &triage),
            Format::Json => self.out.json(&Document {
                job,
                triage: &triage,
            })?,
            Format::Jsonl => job.rows().try_for_each(|row| self.row(job, row))?,
            Format::Ids => {}
            Format::Returns => {
                let returns = job
                    .rows()
                    .filter_map(|row| Some((&row.id, &row.ret.as_ref()?.value)));
                self.out.json(&returns.collect::<BTreeMap<_, _>>())?;
            }
            Format::Csv => self.report(job, fleet, report::Format::Csv),
            Format::Markdown => self.report(job, fleet, report::Format::Markdown),
        }
        if matches!(self.format, Format::Ids | Format::Returns) {
            super::output::warn_all(triage.headline().into_iter().chain(triage.findings()));
        }
        Ok(())
    }

    /// The causes, the oddities and the totals, without the returns.
    pub fn summary(&self, job: &Job, triage: &Triage) {
        for group in &triage.causes {
            self.out.line("");
            self.cause(job, group);
        }
        self.out.line("");
        for finding in triage.findings() {
            self.out.line(format!("note: {finding}"));
        }
        let name = job
            .published_jid()
            .map_or("nothing was sent".into(), |jid| format!("job {jid}"));
        self.out.line(format!("{} ({name})", triage::tally(job)));
    }

    fn report(&self, job: &Job, fleet: &Fleet, format: report::Format) {
        let report = report::render(job, fleet, format);
        self.out.lines(String::from_utf8_lossy(&report).lines());
    }

    fn row(&mut self, job: &Job, row: &Row) -> anyhow::Result<()> {
        if self.printed.insert(row.id.clone(), row.status) == Some(row.status) {
            return Ok(());
        }
        match self.format {
            Format::Jsonl => self.out.json_line(&Line {
                jid: job.published_jid(),
                id: &row.id,
                row: job.row_json(row),
            })?,
            Format::Ids if row.status == Status::Ok => self.out.line(&row.id),
            // The rest are told in the summary, a line for each cause.
            Format::Text if row.has_returned() || row.status.is_failure() => self.text(job, row),
            _ => {}
        }
        Ok(())
    }

    fn text(&mut self, job: &Job, row: &Row) {
        let widest = || {
            job.rows()
                .map(|row| text::width(&row.id))
                .max()
                .unwrap_or(0)
                .min(WIDEST_ID)
        };
        let width = *self.id_width.get_or_insert_with(widest);
        let mut lines = row
            .ret
            .as_ref()
            .map(|ret| returns::plain(&ret.value))
            .unwrap_or_default();
        let mut beside: Vec<String> = Vec::new();
        beside.extend(
            row.ret
                .as_ref()
                .filter(|ret| ret.retcode != 0)
                .map(|ret| format!("retcode {}", ret.retcode)),
        );
        beside.extend(row.cause.map(|cause| cause.brief().to_owned()));
        if matches!(&lines[..], [only] if only.len() <= SHORT_RETURN) {
            beside.append(&mut lines);
        }
        let beside: String = beside.iter().map(|part| format!("  {part}")).collect();
        self.out.coloured(
            &(text::padded(&row.id, width) + "  "),
            row.status.name(),
            colour(row.status),
            &beside,
        );
        for line in lines {
            self.out.line(format!("    {line}"));
        }
    }

    fn cause(&self, job: &Job, CauseGroup { cause, minions }: &CauseGroup) {
        let rows = || minions.iter().filter_map(|id| job.row(id));
        let ran = rows().next().map_or(cause.ran(), |row| row.ran).name();
        let names = text::some_of(minions, NAMES_SHOWN);
        let count = format!("{} ", counted(minions.len(), "minion"));
        self.out.coloured(
            &count,
            cause.status().name(),
            colour(cause.status()),
            &format!(" (ran: {ran}): {names}"),
        );
        self.out.line(format!("  cause     {}", cause.text()));
        let mut notes: Vec<_> = rows().filter_map(|row| row.note.as_deref()).collect();
        notes.dedup();
        for note in notes.iter().take(3) {
            self.out.line(format!("            {note}"));
        }
        if let Some(row) = rows().next().filter(|row| !job.evidence(row).is_empty()) {
            self.out.line(format!(
                "  evidence  {}: {}",
                row.id,
                job.evidence(row).join("; ")
            ));
        }
        self.out.line(format!("  remedy    {}", cause.remedy()));
    }
}

pub fn colour(status: Status) -> Color {
    match status {
        Status::Ok => Color::DarkGreen,
        _ if status.is_failure() => Color::DarkRed,
        _ => Color::DarkYellow,
    }
}
