//! A job in our formats for programs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::text::NAMES_SHOWN;
use crate::cli::format::Format;
use crate::cli::output::{self, Out};
use crate::engine::data::text::some_of;
use crate::engine::data::value::Value;
use crate::engine::job::{Job, Row, RowJson, Status};
use crate::engine::orchestration::tree::Branch;
use crate::engine::protocol::event::Origin;
use crate::engine::protocol::jid::Jid;
use crate::engine::results::report;
use crate::engine::results::returns::runner;
use crate::engine::results::triage::CauseGroup;
use crate::engine::results::triage::Triage;
use crate::engine::state::MasterState;
use crate::engine::state::rollouts::{self, Seen};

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
    /// What a runner's function returned.
    #[serde(rename = "return", skip_serializing_if = "Option::is_none")]
    value: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<Branch<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rollout: Option<rollouts::Summary>,
}

pub fn row(out: &Out, format: Format, job: &Job, row: &Row) -> anyhow::Result<()> {
    match format {
        Format::Jsonl => out.json_line(&Line {
            jid: job.published_jid(),
            id: &row.id,
            row: job.row_json(row),
        })?,
        Format::Ids if row.status == Status::Ok => out.line(&row.id),
        _ => {}
    }
    Ok(())
}

pub fn ending(
    out: &Out,
    format: Format,
    job: &Job,
    triage: &Triage,
    state: &MasterState,
) -> anyhow::Result<()> {
    let fleet = &state.fleet;
    let report =
        |format| out.lines(String::from_utf8_lossy(&report::render(job, fleet, format)).lines());
    match format {
        Format::Json => out.json(&Document {
            job,
            triage,
            value: (job.load.origin == Origin::Master)
                .then(|| runner::result(&job.rows().next()?.ret.as_ref()?.value))
                .flatten(),
            steps: state.tree(job.jid()).map(|it| it.steps),
            rollout: state.rollouts.seen.get(job.jid()).map(Seen::summary),
        })?,
        Format::Returns => {
            let returns = job
                .rows()
                .filter_map(|row| Some((&row.id, &row.ret.as_ref()?.value)));
            out.json(&returns.collect::<BTreeMap<_, _>>())?;
        }
        Format::Csv => report(report::Format::Csv),
        Format::Markdown => report(report::Format::Markdown),
        _ => {}
    }
    if matches!(format, Format::Ids | Format::Returns) {
        let named = |group: &CauseGroup| {
            format!(
                "{} ({})",
                group.phrase(),
                some_of(&group.minions, NAMES_SHOWN)
            )
        };
        output::warn_all(triage.causes.iter().map(named).chain(triage.findings()));
    }
    Ok(())
}
