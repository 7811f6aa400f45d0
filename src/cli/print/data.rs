//! A job in our formats for programs.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::cli::format::Format;
use crate::cli::output::{self, Out};
use crate::engine::fleet::Fleet;
use crate::engine::job::{Job, Row, RowJson, Status};
use crate::engine::protocol::jid::Jid;
use crate::engine::results::report;
use crate::engine::results::triage::Triage;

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
    fleet: &Fleet,
) -> anyhow::Result<()> {
    let report =
        |format| out.lines(String::from_utf8_lossy(&report::render(job, fleet, format)).lines());
    match format {
        Format::Json => out.json(&Document { job, triage })?,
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
        output::warn_all(triage.headline().into_iter().chain(triage.findings()));
    }
    Ok(())
}
