//! An orchestration's steps with their minions, as lines and as JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::{Orchestration, Step};
use crate::engine::MinionId;
use crate::engine::call::redact;
use crate::engine::data::text::{self, counted, number};
use crate::engine::data::time::{Moment, roughly};
use crate::engine::job::{Cause, Job, Row, RowJson, Status};
use crate::engine::protocol::event::Origin;
use crate::engine::protocol::jid::Jid;
use crate::engine::results::history::Tally;
use crate::engine::results::returns;
use crate::engine::state::Jobs;

/// The most minions listed under a step. Those that need attention come first.
const LISTED: usize = 8;

pub struct Tree<'a> {
    orchestration: &'a Orchestration,
    /// The runner's own row.
    runner: Option<&'a Row>,
    pub steps: Vec<Branch<'a>>,
}

pub struct Branch<'a> {
    pub step: &'a Step,
    pub status: Status,
    jobs: Vec<&'a Job>,
    /// Each with the job that it is from, if that is in memory.
    minions: BTreeMap<&'a MinionId, (Cow<'a, Row>, Option<&'a Job>)>,
}

/// Its text is escaped.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    /// The step's place.
    pub step: usize,
    /// Set on a minion's line, which goes under its step.
    pub minion: Option<MinionId>,
    pub status: Option<Status>,
    pub name: String,
    pub detail: String,
    pub time: String,
    pub job: Option<Jid>,
}

impl<'a> Tree<'a> {
    pub fn new(orchestration: &'a Orchestration, runner: Option<&'a Row>, jobs: &'a Jobs) -> Self {
        let last = orchestration.steps.len().saturating_sub(1);
        let current = runner.map_or(Status::Running, |it| it.status);
        let branch = |(place, step)| {
            let is_current = place == last && !orchestration.has_ended;
            Branch::new(step, is_current.then_some(current), jobs)
        };
        Self {
            orchestration,
            runner,
            steps: orchestration.steps.iter().enumerate().map(branch).collect(),
        }
    }

    /// How many minions the steps have together.
    pub fn size(&self) -> usize {
        self.steps.iter().map(|it| it.minions.len()).sum()
    }

    pub fn has_ended(&self) -> bool {
        self.orchestration.has_ended
    }

    pub fn lines(&self, now: Moment) -> Vec<Line> {
        let branches = self.steps.iter().enumerate();
        branches
            .flat_map(|(place, it)| it.lines(place, now))
            .collect()
    }

    /// A line for each way in which a step went wrong: which step, which minions, and why.
    pub fn failures(&self) -> Vec<String> {
        let mut lines = self.orchestration.errors.clone();
        let cause = self.runner.and_then(|it| it.cause);
        lines.extend(cause.map(|it| format!("{} {}", it.text(), it.remedy())));
        lines.extend(self.steps.iter().flat_map(Branch::failures));
        lines
    }

    /// What the tree may lack.
    pub fn caveats(&self) -> Vec<String> {
        let any = |test: fn(&Step) -> bool| self.steps.iter().any(|it| test(it.step));
        let caveats = [
            (
                self.orchestration.is_partial,
                if self.has_ended() {
                    "its start was not seen, so earlier steps may be missing"
                } else {
                    "its start was not seen, so earlier steps show only when it ends"
                },
            ),
            (
                any(|it| it.is_inferred),
                "~ marks a step whose jobs are inferred from their user, target, call and order",
            ),
            (
                any(|it| it.is_doubtful && it.verdict.is_none()),
                "a job that could be either of two steps' is left out",
            ),
            (
                self.steps.iter().any(Branch::lacks_jobs),
                "the return does not name the jobs of a batched step, so a minion that did not answer may be missing there",
            ),
        ];
        let that_apply = caveats.into_iter().filter(|it| it.0);
        let note = self.runner.and_then(|it| it.note.clone());
        note.into_iter()
            .chain(that_apply.map(|it| it.1.into()))
            .collect()
    }

    /// `5 steps: 4 ok, 1 failed`.
    pub fn counts(&self) -> String {
        let colon = if self.steps.is_empty() { "" } else { ": " };
        format!(
            "{}{colon}{}",
            counted(self.steps.len(), "step"),
            tally(self.steps.iter().map(|it| it.status))
        )
    }

    /// Whether every minion has returned, has a cause, or has just been seen running.
    pub fn is_explained(&self) -> bool {
        let mut jobs = self.steps.iter().flat_map(|it| &it.jobs);
        jobs.all(|job| !job.is_probing() || job.is_explained())
    }
}

impl<'a> Branch<'a> {
    /// The step that is under way has the runner's status, which is `current`.
    fn new(step: &'a Step, current: Option<Status>, all: &'a Jobs) -> Self {
        let mut minions = BTreeMap::new();
        for row in step.verdict.iter().flat_map(|it| &it.rows) {
            minions.insert(&row.id, (Cow::Borrowed(row), None));
        }
        let roll_call = step.roll_call.as_ref().and_then(|jid| all.get(jid));
        for row in roll_call.iter().flat_map(|it| it.rows()) {
            let cause = match row.status {
                Status::Unreachable => Cause::UnreachableAtStart,
                Status::NotMatching | Status::NoKey => continue,
                _ if step.is_doubtful => continue,
                _ if current.is_some() => Cause::Waiting,
                _ => Cause::Skipped,
            };
            if cause == Cause::UnreachableAtStart || !minions.contains_key(&row.id) {
                minions.insert(
                    &row.id,
                    (Cow::Owned(Row::because(row.id.clone(), cause)), roll_call),
                );
            }
        }
        let mut jobs: Vec<_> = step.jobs.iter().filter_map(|jid| all.get(jid)).collect();
        for job in jobs.iter().filter(|it| it.load.origin != Origin::Master) {
            minions.extend(
                job.rows()
                    .map(|row| (&row.id, (Cow::Borrowed(row), Some(*job)))),
            );
        }
        // A step also fails a minion that returned False.
        for failed in step
            .verdict
            .iter()
            .flat_map(|it| &it.rows)
            .filter(|it| it.status == Status::Failed)
        {
            if let Some((row, _)) = minions
                .get_mut(&failed.id)
                .filter(|(row, _)| row.status == Status::Ok)
            {
                row.to_mut().status = Status::Failed;
            }
        }
        let statuses = || {
            let runners = jobs
                .iter()
                .filter(|it| it.load.origin == Origin::Master)
                .flat_map(|it| it.rows());
            minions
                .values()
                .map(|(row, _)| row.status)
                .chain(runners.map(|it| it.status))
        };
        let status = match &step.verdict {
            Some(verdict) => verdict.status,
            None if let Some(status) = current => status,
            None if statuses().any(Status::is_failure) => Status::Failed,
            None if jobs.is_empty() || step.is_doubtful || statuses().any(Status::is_open) => {
                Status::Unknown
            }
            None => Status::Ok,
        };
        jobs.extend(roll_call);
        Self {
            step,
            status,
            jobs,
            minions,
        }
    }

    /// Whether it was not seen to run, and has a minion that only the return names.
    fn lacks_jobs(&self) -> bool {
        self.step.began.is_none() && self.minions.values().any(|(_, job)| job.is_none())
    }

    /// The step's own line, then those of its minions.
    pub fn lines(&self, place: usize, now: Moment) -> Vec<Line> {
        let step = self.step;
        let took = if self.status == Status::Running {
            step.began.map(|it| now.since(it))
        } else {
            step.took
        };
        let line = Line {
            step: place,
            minion: None,
            status: Some(self.status),
            name: format!("{}{}", step.name, if step.is_inferred { " ~" } else { "" }),
            detail: self.describe(),
            time: took.map(span).unwrap_or_default(),
            job: step.jobs.last().cloned(),
        };
        let mut minions: Vec<_> = self.minions.values().collect();
        minions.sort_by_key(|(row, _)| {
            (
                !row.status.is_failure(),
                row.status != Status::Running,
                !row.status.is_open(),
            )
        });
        let under = |id: &MinionId, status, detail, job| Line {
            minion: Some(id.clone()),
            status,
            name: text::line(id).into(),
            detail,
            time: String::new(),
            job,
            ..line.clone()
        };
        let mut lines = vec![line.clone()];
        for (row, job) in minions.iter().take(LISTED) {
            lines.push(under(
                &row.id,
                Some(row.status),
                reason(row, *job),
                job.map(|it| it.jid().clone()),
            ));
        }
        if let Some(rest) = minions.get(LISTED..).filter(|it| !it.is_empty()) {
            let words = tally(rest.iter().map(|(row, _)| row.status));
            lines.push(under(
                &"".into(),
                None,
                format!("and {words}"),
                line.job.clone(),
            ));
        }
        lines
    }

    /// Its call, its target and its window.
    pub fn what(&self) -> String {
        let (step, job) = (self.step, self.jobs.first());
        let call = step.call.clone().or_else(|| Some(job?.brief()));
        let mut words = call.unwrap_or_else(|| step.kind.clone());
        let published = job
            .filter(|it| it.load.origin != Origin::Master)
            .map(|it| text::abridged(&it.target_text(), 200));
        if let Some(target) = step.target.clone().or(published) {
            words += &format!(" on {target}");
        }
        words.extend(step.window.as_ref().map(|it| format!(", {it} at a time")));
        words
    }

    fn describe(&self) -> String {
        let (step, mut words) = (self.step, self.what());
        if step.window.is_some() {
            let rows = self.minions.values().map(|(row, _)| row);
            let taken = rows.filter(|it| it.cause != Some(Cause::UnreachableAtStart));
            let done = taken.clone().filter(|it| !it.status.is_open()).count();
            words += &format!(", {} of {}", number(done), number(taken.count()));
        }
        match &step.verdict {
            Some(verdict)
                if self.minions.is_empty() && (self.status != Status::Ok || verdict.is_dry_run) =>
            {
                format!("{words}: {}", verdict.comment)
            }
            _ => words,
        }
    }

    pub fn failures(&self) -> Vec<String> {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for (row, job) in self
            .minions
            .values()
            .filter(|(row, _)| row.status.is_failure())
        {
            let status = if row.ret.is_some() {
                String::new()
            } else {
                format!("{}: ", row.status)
            };
            by_reason
                .entry(status + &reason(row, *job))
                .or_default()
                .push(&row.id);
        }
        let name = &self.step.name;
        let mut lines: Vec<_> = (by_reason.into_iter())
            .map(|(why, ids)| format!("step {name}, on {}: {why}", text::some_of(ids, 3)))
            .collect();
        if lines.is_empty() && self.status == Status::Failed {
            let of_runner = self.jobs.iter().find_map(|job| {
                Some(reason(
                    job.rows().find(|it| it.status.is_failure())?,
                    Some(job),
                ))
            });
            let why = of_runner.or_else(|| Some(self.step.verdict.as_ref()?.comment.clone()));
            lines.push(format!("step {name}: {}", why.unwrap_or_default()));
        }
        lines
    }
}

/// A row that has no job is from the orchestration's return, which keeps no retcode.
fn reason(row: &Row, job: Option<&Job>) -> String {
    match (&row.ret, row.cause, row.progress) {
        (Some(ret), ..) if row.status == Status::Failed && job.is_some() => {
            redact::text(&returns::why_failed(ret))
        }
        (Some(ret), ..) if row.status == Status::Failed => {
            redact::text(&returns::what_failed(&ret.value))
        }
        (Some(ret), ..) => redact::text(&returns::headline(&ret.value)),
        (_, _, Some((done, total))) if row.status == Status::Running => {
            format!("{done} of {}", counted(total, "state"))
        }
        (_, Some(cause), _) => cause.brief().into(),
        _ if row.changed == Some(false) => "no changes".into(),
        _ => row.note.clone().unwrap_or_default(),
    }
}

fn tally(statuses: impl Iterator<Item = Status>) -> String {
    let tally = Tally::from_iter(statuses);
    Vec::from_iter(
        tally
            .counts()
            .map(|(status, count)| format!("{} {status}", number(count))),
    )
    .join(", ")
}

fn span(took: Duration) -> String {
    if took.as_secs() < 10 {
        format!("{:.1} s", took.as_secs_f64())
    } else {
        roughly(took)
    }
}

/// These fields are a contract with scripts: add to them, never change them.
impl Serialize for Branch<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            name: &'a str,
            #[serde(rename = "type")]
            kind: &'a str,
            status: Status,
            jids: &'a [Jid],
            inferred: bool,
            seconds: Option<f64>,
            comment: Option<&'a str>,
            minions: BTreeMap<&'a str, RowJson<'a>>,
        }

        let step = self.step;
        let minions = self.minions.iter().map(|(id, (row, job))| {
            (
                &***id,
                job.map_or_else(|| row.json_without_retcode(), |it| it.row_json(row)),
            )
        });
        let json = Json {
            name: &step.name,
            kind: &step.kind,
            status: self.status,
            jids: &step.jobs,
            inferred: step.is_inferred,
            seconds: step.took.map(|it| it.as_secs_f64()),
            comment: step.verdict.as_ref().map(|it| &*it.comment),
            minions: minions.collect(),
        };
        json.serialize(out)
    }
}
