//! A job as JSON. These fields are a contract with scripts: add to them, never change them.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::{Cause, Flag, Forecast, Job, Ran, Row, Status};
use crate::engine::call::functions::Brief;
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;
use crate::engine::results::history::Tally;

#[derive(Serialize)]
pub struct RowJson<'a> {
    status: Status,
    ran: Ran,
    #[serde(skip_serializing_if = "Option::is_none")]
    retcode: Option<i64>,
    #[serde(rename = "return", skip_serializing_if = "Option::is_none")]
    value: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    would_change: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause_code: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    evidence: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    flags: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blocked_by: Option<&'a Jid>,
}

#[derive(Serialize)]
struct JobJson<'a> {
    /// Null if nothing was published.
    jid: Option<&'a Jid>,
    fun: &'a str,
    /// The function, its state names and `test`.
    call: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    test: Option<bool>,
    target: String,
    user: &'a str,
    /// `published`, `schedule`, `salt_call`, `minion` or `master`.
    origin: &'static str,
    /// `known`, `worked_out` or `unknown`.
    forecast: &'static str,
    summary: Tally,
    minions: BTreeMap<&'a str, RowJson<'a>>,
}

impl Row {
    /// For a row that is made from an orchestration's return, which keeps none.
    pub fn json_without_retcode(&self) -> RowJson<'_> {
        RowJson {
            retcode: None,
            ..self.json(Vec::new())
        }
    }

    fn json(&self, evidence: Vec<String>) -> RowJson<'_> {
        let ret = self.ret.as_ref();
        RowJson {
            status: self.status,
            ran: self.ran,
            retcode: ret.map(|ret| ret.retcode),
            value: ret.map(|ret| &*ret.value),
            changed: self.changed,
            would_change: self.changed.map(|_| self.would_change),
            cause: self.explanation(),
            cause_code: self.cause,
            remedy: self.cause.map(Cause::remedy),
            evidence,
            flags: self.flags.iter().map(Flag::code).collect(),
            blocked_by: self.flags.iter().find_map(|flag| match flag {
                Flag::Blocked(jid) => Some(jid),
                _ => None,
            }),
        }
    }
}

impl Job {
    pub fn row_json<'a>(&self, row: &'a Row) -> RowJson<'a> {
        row.json(self.evidence(row))
    }

    /// What was observed about a minion that has not returned, as text.
    pub fn evidence(&self, row: &Row) -> Vec<String> {
        if row.has_returned() {
            return Vec::new();
        }
        let mut evidence = row.evidence.clone();
        // A probe that is not yet overdue is not evidence.
        evidence
            .unanswered_since
            .take_if(|_| row.status.is_open() && !row.silent);
        evidence.lines(self.started)
    }
}

impl Serialize for Job {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let json = JobJson {
            jid: self.published_jid(),
            fun: &self.load.call.fun,
            call: self.brief(),
            test: Brief::of(&self.load.call).is_test(),
            target: self.target_text(),
            user: &self.load.user,
            origin: (&self.load.origin).into(),
            forecast: match self.forecast {
                Forecast::Known => "known",
                Forecast::Computed => "worked_out",
                Forecast::Pending | Forecast::Unknown => "unknown",
            },
            summary: Tally::of(self),
            minions: self
                .rows()
                .map(|row| (&*row.id, self.row_json(row)))
                .collect(),
        };
        json.serialize(out)
    }
}
