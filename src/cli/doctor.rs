//! `saltscope doctor`: each thing that the console needs, in order, and then the fleet's health.

use std::sync::Arc;
use std::time::Duration;

use crossterm::style::Color;
use serde::Serialize;
use tokio::time::timeout;

use super::format::Format;
use super::{Context, Exit};
use crate::engine::MinionId;
use crate::engine::data::text::{counted, number, some_of};
use crate::engine::fleet::health::{Finding, FleetHealth};
use crate::engine::fleet::{Fleet, Side};
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::master::{Absence, Keys};
use crate::engine::state::stream::{DELAYED, MOST_LAG};
use crate::session::fleet::{Feed, FleetUpdate};
use crate::transport::{Bus, BusMessage, Master};

const BUS_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Serialize)]
struct Report<'a> {
    #[serde(skip)]
    cx: &'a Context,
    ok: bool,
    checks: Vec<Check>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    /// What was found; for anything but `ok`, with the fix.
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// saltscope works, but some features do not.
    Warning,
    Failed,
    Skipped,
}

pub async fn run(cx: &Context) -> anyhow::Result<Exit> {
    cx.format().require("doctor", Format::DOCUMENTS)?;
    let mut report = Report {
        cx,
        ok: true,
        checks: Vec::new(),
        findings: Vec::new(),
    };
    match Master::open(cx.route()?).await {
        Ok(master) => examine(&master, &mut report).await,
        Err(error) => report.add("master", (Status::Failed, error.to_string())),
    }
    if cx.format() == Format::Json {
        cx.out.json(&report)?;
    }
    Ok(if report.ok { Exit::Ok } else { Exit::Failed })
}

async fn examine(master: &Master, report: &mut Report<'_>) {
    let info = master.info();
    let limits = if info.restricted {
        ", apparently limited by an ACL"
    } else {
        ""
    };
    report.add(
        "master",
        (Status::Ok, format!("{master}, as {}{limits}", info.user)),
    );
    for warning in master.warnings() {
        report.add("configuration", (Status::Warning, warning.clone()));
    }
    report.add(
        "release",
        match info.release {
            Some(release) => (Status::Ok, format!("{release}, {}", info.release_source)),
            None => (Status::Warning, format!("unknown: {}", info.release_source)),
        },
    );
    report.add(
        "nodegroups",
        match &info.nodegroups {
            Some(groups) => (Status::Ok, counted(groups.len(), "nodegroup")),
            None => (
                Status::Warning,
                "cannot be read. They need salt-api's runner client, and a grant of config.get"
                    .into(),
            ),
        },
    );

    let loaded = load(master).await;
    match &loaded.error {
        Some(error) => report.add("keys", (Status::Failed, error.to_string())),
        None => {
            report.add("keys", (Status::Ok, describe_keys(master, &loaded.keys)));
            report.add("grains", check_data(&loaded.fleet, Side::Grains));
            report.add("pillar", check_data(&loaded.fleet, Side::Pillar));
        }
    }
    let requests = required(master.ping().await.map(|()| "answered"));
    let answers = requests.0 == Status::Ok;
    report.add("requests", requests);
    report.add("events", check_events(master, &loaded.keys).await);
    report.add(
        "publishing",
        match (info.read_only, answers) {
            (true, _) => (Status::Skipped, "read-only".into()),
            (_, false) => (Status::Skipped, "the master answers no request".into()),
            _ => required(master.check_publishing().await.map(|()| "permitted")),
        },
    );
    report.add(
        "job_cache",
        check_jobs(master)
            .await
            .unwrap_or_else(|error| (Status::Warning, error.to_string())),
    );

    if loaded.error.is_none() {
        let survey = FleetHealth {
            master: info,
            keys: &loaded.keys,
            fleet: &loaded.fleet,
            cached: &master.cached_ids().await,
            overridden: &master.overridden_nodegroups(),
        };
        report.conclude(survey.findings());
    }
}

async fn load(master: &Master) -> FleetUpdate {
    let mut feed = Feed::start(master.clone());
    loop {
        let update = feed.next().await;
        if update.error.is_some() || update.fleet.loading() == 0 {
            return update;
        }
    }
}

fn required(outcome: Result<&str, impl ToString>) -> (Status, String) {
    match outcome {
        Ok(detail) => (Status::Ok, detail.into()),
        Err(error) => (Status::Failed, error.to_string()),
    }
}

fn describe_keys(master: &Master, keys: &Keys) -> String {
    let mut parts = vec![format!(
        "{} accepted",
        number(keys.accepted.len() - keys.behind_syndic.len())
    )];
    if master.info().syndic_wait.is_some() {
        parts.push(format!(
            "{} seen behind syndics",
            counted(keys.behind_syndic.len(), "minion")
        ));
    }
    if !master.info().resources.is_empty() {
        parts.push(counted(master.info().resources.len(), "resource"));
    }
    parts.join(", ")
}

fn check_data(fleet: &Arc<Fleet>, side: Side) -> (Status, String) {
    let known = format!(
        "known for {} of {}",
        number(fleet.known(side).len()),
        counted(fleet.len(), "minion")
    );
    let out_of_reach = fleet
        .minions()
        .find_map(|minion| match fleet.absence(minion, side) {
            Some(Absence::Inaccessible(reason)) => Some((fleet.id(minion), reason)),
            _ => None,
        });
    match out_of_reach {
        None => (Status::Ok, known),
        Some((id, reason)) => (
            Status::Warning,
            format!("{known}; the rest are asked before a run. For {id}: {reason}"),
        ),
    }
}

async fn check_events(master: &Master, keys: &Keys) -> (Status, String) {
    let mut bus = master.subscribe();
    match timeout(BUS_DEADLINE, bus.recv()).await {
        Ok(BusMessage::Down(error)) => return (Status::Failed, error.to_string()),
        Ok(_) => {}
        Err(_) => {
            return (
                Status::Failed,
                format!("{master} does not open its event stream. See its log"),
            );
        }
    }
    let info = master.info();
    if info.stream_may_lag && is_delayed(master, &mut bus, keys.accepted.first()).await {
        return (
            Status::Warning,
            format!(
                "{DELAYED}. Until then returns are read from the job cache, which is slow and needs `@jobs`"
            ),
        );
    }
    (Status::Ok, "connected".into())
}

/// Whether the stream was slow to open, or is slow to bring the event of a probe.
async fn is_delayed(master: &Master, bus: &mut Bus, minion: Option<&MinionId>) -> bool {
    let probe = match minion {
        Some(minion) => master.probe_minion(minion).await.ok(),
        None => None,
    };
    let is_late = async {
        loop {
            match bus.recv().await {
                BusMessage::Delayed => return true,
                BusMessage::Event(event) if probe.is_some() && event.jid() == probe.as_ref() => {
                    return false;
                }
                _ => {}
            }
        }
    };
    timeout(MOST_LAG * 2, is_late)
        .await
        .unwrap_or(probe.is_some())
}

async fn check_jobs(master: &Master) -> Result<(Status, String), MasterError> {
    let jobs = master.jobs().await?;
    if let Some(newest) = jobs.jids().first() {
        master.job(newest).await?;
    }
    Ok(match jobs.damaged() {
        [] => (Status::Ok, counted(jobs.jids().len(), "job")),
        damaged => (
            Status::Warning,
            format!(
                "{}. They are skipped, and expire like any job",
                some_of(damaged, 3)
            ),
        ),
    })
}

impl Report<'_> {
    fn add(&mut self, name: &'static str, (status, detail): (Status, String)) {
        self.ok &= status != Status::Failed;
        self.print(status, &format!("{name:<14} {detail}"));
        self.checks.push(Check {
            name,
            status,
            detail,
        });
    }

    fn conclude(&mut self, findings: Vec<Finding>) {
        if findings.is_empty() {
            self.print(
                Status::Ok,
                &format!(
                    "{:<14} no problem found in the data that can be read",
                    "fleet"
                ),
            );
        }
        for Finding { message, fix, .. } in &findings {
            self.print(Status::Warning, &format!("{:<14} {message}", "fleet"));
            if self.cx.format() == Format::Text {
                self.cx.out.line(format!("{:<23} fix: {fix}", ""));
            }
        }
        self.findings = findings;
    }

    fn print(&self, status: Status, line: &str) {
        let (word, colour) = match status {
            Status::Ok => ("ok", Color::DarkGreen),
            Status::Warning => ("warning", Color::DarkYellow),
            Status::Failed => ("failed", Color::DarkRed),
            Status::Skipped => ("skipped", Color::DarkGrey),
        };
        if self.cx.format() == Format::Text {
            self.cx
                .out
                .coloured("", &format!("{word:<9}"), colour, line);
        }
    }
}
