//! The parts of a minion's page. The Target screen's pane has some of them too.

use crate::engine::activity::overview::{Column, Row};
use crate::engine::activity::{Record, StateName, Status};
use crate::engine::call::redact::MASK;
use crate::engine::data::text::some_of;
use crate::engine::data::time::{Moment, roughly};
use crate::engine::data::value::Value;
use crate::engine::fleet::grains::is_bulky;
use crate::engine::protocol::master::Absence;
use crate::engine::results::returns::outline::{Outline, Tone};
use crate::engine::top::{self, Assignments};
use crate::ui::glyph;

/// The grains that lead, since a real minion has a hundred.
const FAMILIAR: [&str; 8] = [
    "os",
    "osrelease",
    "env",
    "role",
    "roles",
    "fqdn",
    "ipv4",
    "saltversion",
];

const MAX_STATES: usize = 12;

pub(super) fn status(row: &Row, outline: &mut Outline) {
    for (label, column) in [
        ("reach       ", Column::Reach),
        ("last heard  ", Column::Heard),
    ] {
        let cell = row.cell(column);
        if !cell.is_empty() {
            outline.push(label, &cell, Tone::Plain);
        }
    }
    match (&row.salt_version, &row.contradicted_grain) {
        (Some(version), Some(grain)) => {
            let text =
                format!("{version} by its test.version, but its saltversion grain says {grain}");
            outline.push("salt        ", &text, Tone::Warning);
        }
        (Some(version), None) => outline.push("salt        ", version, Tone::Plain),
        (None, _) => {}
    }
}

pub(super) fn highstates(record: Option<&Record>, now: Moment, outline: &mut Outline) {
    let names =
        |states: &mut dyn Iterator<Item = &StateName>| some_of(states.map(|it| &it.id), MAX_STATES);
    let Some(record) = record.filter(|it| !it.highstates.is_empty()) else {
        return outline.push("", "none is known", Tone::Muted);
    };
    for run in &record.highstates {
        let (findings, status) = (&run.findings, run.findings.status());
        let tone = match status {
            Status::Failed => Tone::Failed,
            Status::Drifted => Tone::Changed,
            _ => Tone::Good,
        };
        let kind = if run.is_test { "dry run" } else { "run" };
        let heading = format!(
            "{}: {kind} by {}, {} ago",
            status.words(),
            run.by,
            roughly(now.since(run.at))
        );
        outline.section(&heading, tone, |outline| {
            let lists = [
                ("failed: ", &findings.failed),
                ("not run: ", &findings.skipped),
                ("would change: ", &findings.pending),
                ("changed: ", &findings.changed),
            ];
            for (label, states) in lists.into_iter().filter(|(_, it)| !it.is_empty()) {
                outline.push(label, &names(&mut states.iter()), Tone::Plain);
            }
            if findings.has_run_no_state() {
                let why = "no state ran: they did not compile, or the top file gives none";
                outline.push("", why, Tone::Plain);
            } else if findings.is_unreadable {
                outline.push("", &findings.headline(), Tone::Plain);
            }
        });
    }
    if let always @ [_, ..] = &record.always_changing()[..] {
        outline.push(
            "changes every run: ",
            &names(&mut always.iter().copied()),
            Tone::Warning,
        );
    }
}

/// The entries that were seen to run, and those of its cached pillar that were not.
pub(super) fn schedule(
    record: Option<&Record>,
    pillar: Option<&Value>,
    now: Moment,
    outline: &mut Outline,
) {
    let (seen, before) = (record.map(|it| &it.schedules), outline.len());
    for (name, (fun, at)) in seen.into_iter().flatten() {
        outline.push(
            &format!("{name}: "),
            &format!("{fun}, last ran {} ago", roughly(now.since(*at))),
            Tone::Plain,
        );
    }
    let planned = pillar
        .and_then(|it| it.get("schedule")?.as_map())
        .unwrap_or_default();
    for (name, entry) in planned {
        let name = name.python_str();
        if entry.as_map().is_some() && seen.is_none_or(|it| !it.contains_key(&*name)) {
            outline.push(
                &format!("{name}: "),
                "in its pillar, and not seen to run",
                Tone::Muted,
            );
        }
    }
    if outline.len() == before {
        outline.push("", "no entry was seen to run", Tone::Muted);
    }
}

/// What the top files give it, and by which entry or include.
pub fn top_files(top: &Assignments, id: &str, outline: &mut Outline) {
    let (Some(assignment), false) = (top.of_id(id), top.entries.is_empty()) else {
        return;
    };
    outline.push("", "", Tone::Plain);
    outline.section("top files", Tone::Heading, |outline| {
        for error in &assignment.errors {
            outline.push(
                "",
                &format!("{} {}", glyph::FAILED, error.message),
                Tone::Failed,
            );
        }
        for row in top::outline::rows(assignment, &top.tree) {
            let label = format!("{}{}", "  ".repeat(row.depth), row.name);
            let by = row
                .entry
                .map_or(String::new(), |target| format!("  '{target}'"));
            outline.push(&label, &by, Tone::Muted);
        }
        for gap in &assignment.unknown {
            outline.push(
                "",
                &format!("{} {}", glyph::UNKNOWN, gap.message()),
                Tone::Warning,
            );
        }
    });
}

/// Grains or pillar.
pub fn cached(data: Result<Value, Absence>, outline: &mut Outline) {
    match data {
        Ok(Value::Map(mut entries)) => {
            entries.sort_by_cached_key(|(key, value)| {
                let name = key.python_str().to_lowercase();
                (
                    FAMILIAR
                        .iter()
                        .position(|it| *it == name)
                        .unwrap_or(usize::MAX),
                    is_bulky(value),
                    name,
                )
            });
            outline.contents(&compact(Value::Map(entries)));
        }
        Ok(other) => outline.contents(&other),
        Err(absence) => outline.push("", absence_text(&absence), Tone::Muted),
    }
}

/// A list of plain values becomes one line, or `cpu_flags` alone would fill the pane.
fn compact(value: Value) -> Value {
    match value {
        Value::Map(entries) => Value::Map(
            entries
                .into_iter()
                .map(|(key, value)| (key, compact(value)))
                .collect(),
        ),
        Value::List(items) if items.iter().all(|item| item.as_map().is_none()) => {
            let items: Vec<_> = items.iter().map(Value::python_str).collect();
            Value::Str(format!("[{}]", items.join(", ")))
        }
        other => other,
    }
}

pub fn keys_only(value: &Value) -> Value {
    match value {
        Value::Map(entries) => Value::Map(
            entries
                .iter()
                .map(|(key, value)| (key.clone(), keys_only(value)))
                .collect(),
        ),
        _ => MASK.into(),
    }
}

fn absence_text(absence: &Absence) -> &str {
    match absence {
        Absence::NotLoadedYet => "still loading",
        Absence::Uncached => "not in the master's cache",
        Absence::RenderFailed => "failed to render",
        Absence::Corrupt(why) | Absence::Inaccessible(why) => why,
    }
}
