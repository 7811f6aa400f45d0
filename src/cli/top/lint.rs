//! `saltscope top lint`.

use crossterm::style::Color;
use serde::Serialize;

use super::{named, print_caveats};
use crate::cli::format::Format;
use crate::cli::timeout::TimeoutArg;
use crate::cli::{Context, Exit};
use crate::engine::data::text::counted;
use crate::engine::fleet::Fleet;
use crate::engine::top::Code;
use crate::engine::top::lint::{self, Finding, Severity};
use crate::session::top::AssignTop;

#[derive(clap::Args)]
#[group(id = "lint")]
pub struct Args {
    /// Exit 1 on a warning too
    #[arg(long)]
    strict: bool,
}

#[derive(Serialize)]
struct Document<'a> {
    findings: Vec<Record<'a>>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct Record<'a> {
    severity: Severity,
    code: Code,
    file: &'a str,
    line: usize,
    message: &'a str,
    minions: Vec<&'a str>,
    fix: Option<&'a str>,
}

pub async fn run(cx: &Context, args: Args) -> anyhow::Result<Exit> {
    let format = cx.format();
    format.require("top lint", &[Format::Text, Format::Json, Format::Jsonl])?;
    let mut session = cx.session(&TimeoutArg::default()).await?;
    let top = session.run(AssignTop::All).await?;
    print_caveats(&mut session, &top);
    if top.fleet.is_empty() {
        return Err(Exit::NoMatch.because("there is no minion to check the top files against"));
    }
    let findings = lint::lint(&top);
    let mut records = findings.iter().map(|it| record(it, &top.fleet));
    match format {
        Format::Json => cx.out.json(&Document {
            findings: records.collect(),
            notes: &top.tree.caveats,
        })?,
        Format::Jsonl => records.try_for_each(|it| cx.out.json_line(&it))?,
        _ => print(cx, &findings, &top.fleet),
    }
    let limit = if args.strict {
        Severity::Warning
    } else {
        Severity::Error
    };
    Ok(if findings.iter().any(|it| it.severity <= limit) {
        Exit::Failed
    } else {
        Exit::Ok
    })
}

fn record<'a>(
    Finding {
        severity,
        problem,
        minions,
    }: &'a Finding,
    fleet: &'a Fleet,
) -> Record<'a> {
    Record {
        severity: *severity,
        code: problem.code,
        file: &problem.place.file,
        line: problem.place.line,
        message: &problem.message,
        minions: minions.iter().map(|it| &**fleet.id(*it)).collect(),
        fix: problem.fix.as_deref(),
    }
}

fn print(cx: &Context, findings: &[Finding], fleet: &Fleet) {
    for Finding {
        severity,
        problem,
        minions,
    } in findings
    {
        let colour = match severity {
            Severity::Error => Color::Red,
            Severity::Warning => Color::Yellow,
            Severity::Note => Color::Cyan,
        };
        let after = format!(": {} [{}]", problem.message, <&str>::from(problem.code));
        cx.out.coloured(
            &format!("{}: ", problem.place),
            &severity.to_string(),
            colour,
            &after,
        );
        cx.out
            .lines((!minions.is_empty()).then(|| format!("    affects {}", named(fleet, minions))));
        cx.out
            .lines(problem.fix.iter().map(|fix| format!("    fix: {fix}")));
    }
    if !findings.is_empty() {
        cx.out.line("");
    }
    cx.out.line(format!(
        "{} for {}",
        lint::summary(findings),
        counted(fleet.len(), "minion")
    ));
}
