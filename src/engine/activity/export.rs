//! The rows of an overview as JSON and CSV. Scripts rely on their fields.

use std::borrow::Cow;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::overview::{Overview, Row};
use super::{Findings, Source, StateName, Status};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::keys::KeyState;
use crate::engine::protocol::jid::Jid;
use crate::engine::results::report::{cell, csv_writer};

const COLUMNS: [&str; 13] = [
    "id",
    "key",
    "reach",
    "last_heard",
    "heard_from",
    "salt_version",
    "highstate",
    "at",
    "jid",
    "test",
    "pending",
    "failed",
    "denied_key",
];

#[derive(Serialize)]
pub struct Document<'a> {
    pub minions: IndexMap<&'a str, Minion<'a>>,
}

#[derive(Serialize)]
pub struct Minion<'a> {
    key: Option<KeyState>,
    denied_key: bool,
    reach: &'static str,
    last_heard: Option<String>,
    heard_from: Option<Source>,
    salt_version: Option<Cow<'a, str>>,
    contradicted_grain: Option<Cow<'a, str>>,
    highstate: Highstate<'a>,
}

#[derive(Serialize)]
struct Highstate<'a> {
    status: Status,
    jid: Option<&'a Jid>,
    at: Option<String>,
    test: Option<bool>,
    started_by: Option<&'a str>,
    pending: IndexSet<&'a str>,
    failed: IndexSet<&'a str>,
}

impl<'a> Document<'a> {
    pub fn new(overview: Overview<'a>, ids: &'a [MinionId]) -> Self {
        let minions = ids.iter().map(|id| (&**id, Minion::of(&overview.row(id))));
        Self {
            minions: minions.collect(),
        }
    }

    pub fn csv(&self) -> csv::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut out = csv_writer(&mut bytes);
        out.write_record(COLUMNS)?;
        for (id, minion) in &self.minions {
            let run = &minion.highstate;
            let listed =
                |ids: &IndexSet<&str>| cell(&Vec::from_iter(ids.iter().copied()).join(", "));
            out.write_record([
                &*cell(id),
                minion.key.map_or("", Into::into),
                minion.reach,
                minion.last_heard.as_deref().unwrap_or_default(),
                minion.heard_from.map_or("", Into::into),
                &cell(minion.salt_version.as_deref().unwrap_or_default()),
                run.status.into(),
                run.at.as_deref().unwrap_or_default(),
                run.jid.map_or("", Jid::as_str),
                &run.test.map(|it| it.to_string()).unwrap_or_default(),
                &listed(&run.pending),
                &listed(&run.failed),
                &minion.denied_key.to_string(),
            ])?;
        }
        out.flush()?;
        drop(out);
        Ok(bytes)
    }
}

impl<'a> Minion<'a> {
    fn of(row: &Row<'a>) -> Self {
        let run = row.highstate;
        let ids = |lists: &[fn(&Findings) -> &Vec<StateName>]| {
            let states = run
                .into_iter()
                .flat_map(|run| lists.iter().flat_map(|list| list(&run.findings)));
            states.map(|it| it.id.as_str()).collect()
        };
        Self {
            key: row.key,
            denied_key: row.has_denied_key || row.key == Some(KeyState::Denied),
            reach: row.reach.into(),
            last_heard: row.heard.map(|it| rfc_3339(it.at)),
            heard_from: row.heard.map(|it| it.source),
            salt_version: row.salt_version.clone(),
            contradicted_grain: row.contradicted_grain.clone(),
            highstate: Highstate {
                status: row.status(),
                jid: run.map(|it| &it.jid),
                at: run.map(|it| rfc_3339(it.at)),
                test: run.map(|it| it.is_test),
                started_by: run.map(|it| &*it.by),
                pending: ids(&[|it| &it.pending]),
                failed: ids(&[|it| &it.failed, |it| &it.skipped]),
            },
        }
    }
}

fn rfc_3339(time: Moment) -> String {
    format!("{:.0}", time.timestamp())
}
