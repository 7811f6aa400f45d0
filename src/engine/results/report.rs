//! A job's outcome as a report file. Arguments may be secrets, so it contains only the state names
//! and `test`.

use std::fmt::Write;

use strum::{IntoStaticStr, VariantArray};

use super::returns;
use super::triage::{self, Triage};
use crate::engine::data::text::{self, code};
use crate::engine::data::value::Value;
use crate::engine::fleet::Fleet;
use crate::engine::job::{Cause, Flag, Job, Row, Status};
use crate::engine::protocol::jid::Jid;

const COLUMNS: [&str; 12] = [
    "jid",
    "minion",
    "status",
    "ran",
    "retcode",
    "changed",
    "flags",
    "cause",
    "remedy",
    "return",
    "would_change",
    "call",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
pub enum Format {
    #[strum(serialize = "JSON")]
    Json,
    #[strum(serialize = "CSV")]
    Csv,
    Markdown,
}

impl Format {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Csv => "csv",
            Self::Markdown => "md",
        }
    }
}

#[expect(clippy::expect_used, reason = "a Vec and a String take any write")]
pub fn render(job: &Job, fleet: &Fleet, format: Format) -> Vec<u8> {
    let rendered = match format {
        Format::Json => text::pretty_json(job).ok().map(String::into_bytes),
        Format::Csv => csv(job).ok(),
        Format::Markdown => markdown(job, fleet).ok().map(String::into_bytes),
    };
    rendered.expect("writing to memory")
}

fn by_id(job: &Job) -> Vec<&Row> {
    let mut rows: Vec<_> = job.rows().collect();
    rows.sort_by_key(|row| &row.id);
    rows
}

/// It quotes every cell, or a spreadsheet that splits at `;` would split the text.
pub fn csv_writer(bytes: &mut Vec<u8>) -> csv::Writer<&mut Vec<u8>> {
    csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::Always)
        .from_writer(bytes)
}

fn csv(job: &Job) -> csv::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut out = csv_writer(&mut bytes);
    out.write_record(COLUMNS)?;
    let call = cell(&job.brief());
    for row in by_id(job) {
        let ret = row.ret.as_ref();
        let flags: Vec<_> = row.flags.iter().map(Flag::code).collect();
        out.write_record([
            job.published_jid().map_or("", Jid::as_str),
            &cell(&row.id),
            row.status.name(),
            row.ran.name(),
            &ret.map(|ret| ret.retcode.to_string()).unwrap_or_default(),
            &row.changed.map(|it| it.to_string()).unwrap_or_default(),
            &flags.join(" "),
            &cell(&row.explanation().unwrap_or_default()),
            row.cause.map_or("", Cause::remedy),
            &ret.map(|ret| cell(&whole(&ret.value))).unwrap_or_default(),
            &row.changed
                .map(|_| row.would_change.to_string())
                .unwrap_or_default(),
            &call,
        ])?;
    }
    out.flush()?;
    drop(out);
    Ok(bytes)
}

fn whole(value: &Value) -> String {
    match value {
        Value::Str(text) => text.clone(),
        _ if returns::state::StateRun::read(value).is_some() => returns::headline(value),
        _ => serde_json::to_string(value).unwrap_or_default(),
    }
}

/// Escapes text so that a spreadsheet does not read it as a formula, with any separator.
pub fn cell(raw: &str) -> String {
    let mut safe = String::new();
    let mut at_start = true;
    for char in text::line(raw).chars() {
        if at_start && "=+-@＝＋－＠".contains(char) {
            safe.push('\'');
        }
        at_start = char == ';' || (at_start && (char.is_whitespace() || char == '"'));
        safe.push(char);
    }
    safe
}

fn markdown(job: &Job, fleet: &Fleet) -> Result<String, std::fmt::Error> {
    let mut out = String::new();
    let name = job
        .published_jid()
        .map_or("Not sent".into(), |jid| format!("Job {jid}"));
    writeln!(out, "# {name}: {}\n", code(&job.brief()))?;
    writeln!(out, "- Target: {}", code(&job.target_text()))?;
    writeln!(out, "- User: {}", code(&job.load.started_by()))?;
    writeln!(out, "- Started: {:.0}", job.started.timestamp())?;
    writeln!(out, "- Outcome: {}", triage::tally(job))?;
    let triage = Triage::of(job, fleet);
    for finding in triage.findings() {
        writeln!(out, "- {}", code(&finding))?;
    }

    for group in &triage.causes {
        let cause = group.cause;
        let ids: Vec<_> = group.minions.iter().map(|id| code(id)).collect();
        writeln!(out, "\n## {}\n\n{}\n", group.phrase(), ids.join(", "))?;
        writeln!(out, "- Cause: {}", cause.text())?;
        writeln!(out, "- Ran: {}", cause.ran().name())?;
        writeln!(out, "- Remedy: {}", cause.remedy())?;
    }

    let mut rows = by_id(job);
    rows.sort_by_key(|row| (!row.status.is_failure(), row.status == Status::Ok));
    writeln!(out, "\n## Minions\n")?;
    writeln!(out, "| Minion | Status | Ran | Detail |\n|---|---|---|---|")?;
    for row in rows {
        let detail = match (&row.ret, &row.note) {
            (Some(ret), _) => code(&returns::headline(&ret.value)),
            (None, Some(note)) => code(note),
            (None, None) => row.cause.map_or("", Cause::brief).into(),
        };
        let [id, detail] = [code(&row.id), detail].map(|it| it.replace('|', "\\|"));
        let (status, ran) = (row.status, row.ran.name());
        writeln!(out, "| {id} | {status} | {ran} | {detail} |")?;
    }
    Ok(out)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::data::time::Moment;
    use crate::engine::protocol::event::{CachedJob, Load, Return};
    use crate::engine::protocol::jid::Jid;

    fn report(format: Format) -> String {
        let jid: Jid = "20260102030405000000".parse().unwrap();
        let load = Value::map([
            ("fun", "cmd.run".into()),
            ("arg", Value::list(["echo hunter2"])),
            ("tgt", "*".into()),
            ("user", "root".into()),
        ]);
        let returned = |(id, value, retcode): (&str, Value, i64)| {
            let mut data = Value::map([("return", value), ("retcode", retcode.into())]);
            Return::take(jid.clone(), id.into(), &mut data).unwrap()
        };
        let returns = [
            ("web1", Value::map([("up", true.into())]), 0),
            ("=cmd()", " @SUM(A1);-1\x1b[2J".into(), 0),
            ("web2", "`a` | ![x](http://x) <b>".into(), -9),
        ];
        let mut load = Load::read(jid.clone(), &load);
        load.minions = returns.iter().map(|(id, ..)| (*id).into()).collect();
        let cached = CachedJob {
            load,
            returns: returns.map(returned).into(),
            damaged: Vec::new(),
        };
        let mut job = Job::from_cache(cached, Moment(u64::MAX));
        job.put(Row::because("db1".into(), Cause::Stopped));
        String::from_utf8(render(&job, &Fleet::default(), format)).unwrap()
    }

    #[test]
    fn no_cell_is_a_formula() {
        insta::assert_snapshot!(report(Format::Csv));
    }

    #[test]
    fn no_markup_is_live() {
        insta::assert_snapshot!(report(Format::Markdown));
    }

    #[test]
    fn arguments_stay_out() {
        for report in Format::ALL.map(report) {
            assert!(report.contains("web2") && !report.contains("hunter2"));
        }
    }
}
