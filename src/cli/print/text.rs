//! A job in our own text, for people.

use crossterm::style::Color;

use super::PrintArgs;
use crate::cli::output::{Out, Stream};
use crate::engine::data::text::{self, counted};
use crate::engine::job::{Flag, Job, Row, Status};
use crate::engine::results::returns;
use crate::engine::results::returns::NO_STATES;
use crate::engine::results::returns::fleet_states::FleetStates;
use crate::engine::results::returns::fold::ReturnGroups;
use crate::engine::results::triage::{CauseGroup, Triage};

/// A return of one line up to this long is printed beside its minion.
const SHORT_RETURN: usize = 100;
pub(super) const NAMES_SHOWN: usize = 8;
const WIDEST_ID: usize = 40;

/// One cause: `before`, the status, `after`, and the lines under them.
struct CauseText {
    before: String,
    status: Status,
    after: String,
    details: Vec<String>,
}

pub fn id_width(job: &Job) -> usize {
    let widths = job.rows().map(|row| text::width(&row.id));
    widths.max().unwrap_or(0).min(WIDEST_ID)
}

pub fn row(out: &Out, name: &str, width: usize, row: &Row) {
    let outline = row
        .ret
        .as_ref()
        .map(|ret| returns::plain_outline(&ret.value));
    let mut body = outline.unwrap_or_default().indented("    ");
    let mut beside = String::new();
    if let Some(ret) = row.ret.as_ref().filter(|ret| ret.retcode != 0) {
        beside += &format!("  retcode {}", ret.retcode);
    }
    if row.flags.contains(&Flag::NoStates) {
        body = format!("    {NO_STATES}\n");
    }
    if let Some(cause) = row.cause {
        beside += &format!("  {}", cause.brief());
    }
    if let Some((only, "")) = body.split_once('\n')
        && only.len() <= SHORT_RETURN + 4
    {
        beside += &only[2..];
        body.clear();
    }
    let name = text::padded(name, width) + "  ";
    out.coloured(&name, &row.status.to_string(), colour(row.status), &beside);
    out.escaped(Stream::Results, body);
}

/// Each distinct return, the most common first: the names of its minions, and one of their rows.
pub fn groups(job: &Job) -> Vec<(String, &Row)> {
    let mut groups = ReturnGroups::default();
    while !groups.catch_up(job) {}
    let describe = |index| {
        let members = groups.group(index)?.members.iter();
        let mut rows: Vec<_> = members.filter_map(|at| job.row_at(*at)).collect();
        rows.sort_by_key(|row| &row.id);
        let first = *rows.first().filter(|row| row.has_returned())?;
        let names = text::some_of(rows.iter().map(|row| &row.id), NAMES_SHOWN);
        Some((names, first))
    };
    groups.order().into_iter().filter_map(describe).collect()
}

/// The table of states, the causes, the oddities and the totals.
pub fn ending(out: &Out, job: &Job, triage: &Triage, states: &FleetStates, flags: &PrintArgs) {
    let table = states.table();
    if !table.is_empty() {
        out.line("");
        out.lines(table);
    }
    for group in if flags.hide_timeout {
        &[]
    } else {
        &triage.causes[..]
    } {
        let cause = cause(job, group);
        out.line("");
        out.coloured(
            &cause.before,
            &cause.status.to_string(),
            colour(cause.status),
            &cause.after,
        );
        out.lines(cause.details);
    }
    out.line("");
    out.lines(findings(triage));
    out.line(super::tally(job));
}

/// The causes and the oddities, for standard error.
pub fn plain_causes(job: &Job, triage: &Triage) -> Vec<String> {
    let mut lines = Vec::new();
    for cause in triage.causes.iter().map(|group| cause(job, group)) {
        lines.push(format!("{}{}{}", cause.before, cause.status, cause.after));
        lines.extend(cause.details);
    }
    lines.extend(findings(triage));
    lines
}

fn findings(triage: &Triage) -> impl Iterator<Item = String> {
    triage
        .findings()
        .into_iter()
        .map(|it| format!("note: {it}"))
}

fn cause(job: &Job, CauseGroup { cause, minions }: &CauseGroup) -> CauseText {
    let rows = || minions.iter().filter_map(|id| job.row(id));
    let ran = rows().next().map_or(cause.ran(), |row| row.ran).name();
    let mut details = vec![format!("  cause     {}", cause.text())];
    let mut notes: Vec<_> = rows().filter_map(|row| row.note.as_deref()).collect();
    notes.dedup();
    details.extend(
        notes
            .iter()
            .take(3)
            .map(|note| format!("            {note}")),
    );
    if let Some(row) = rows().next().filter(|row| !job.evidence(row).is_empty()) {
        details.push(format!(
            "  evidence  {}: {}",
            row.id,
            job.evidence(row).join("; ")
        ));
    }
    details.push(format!("  remedy    {}", cause.remedy()));
    CauseText {
        before: format!("{} ", counted(minions.len(), "minion")),
        status: cause.status(),
        after: format!(" (ran: {ran}): {}", text::some_of(minions, NAMES_SHOWN)),
        details,
    }
}

pub fn colour(status: Status) -> Color {
    match status {
        Status::Ok => Color::DarkGreen,
        _ if status.is_failure() => Color::DarkRed,
        _ => Color::DarkYellow,
    }
}
