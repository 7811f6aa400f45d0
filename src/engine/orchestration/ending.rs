//! Settles an orchestration's steps by its return.

use std::time::Duration;

use super::{Orchestrations, Step, Verdict, is_orchestration};
use crate::engine::MinionId;
use crate::engine::call::redact;
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::job::{Job, Ran, Row, Status};
use crate::engine::protocol::event::Return;
use crate::engine::protocol::jid::Jid;
use crate::engine::results::returns::state::{Outcome, State, StateRun};
use crate::engine::results::returns::{self, runner};

/// How a state step's comment names the minions that its `changes` leave out.
const UNCHANGED: &str = "No changes made to ";

impl Orchestrations {
    /// Takes a runner's job that has its return. Returns the jid under which its steps were
    /// collected until now, if that was another.
    pub fn settle(&mut self, job: &Job) -> Option<Jid> {
        if !is_orchestration(&job.load.call.fun) {
            return None;
        }
        let envelope = &job.rows().find_map(|row| row.ret.as_ref())?.value;
        let (jid, named) = (job.jid(), runner::step_jids(envelope));
        let channel = runner::channel(envelope);
        let is_stand_in = |other: &Jid, it: &super::Orchestration| {
            let is_same =
                Some(other) == channel.as_ref() || it.children().any(|it| named.contains(it));
            other != jid
                && it.channel.as_ref() == Some(other)
                && it.is_partial
                && !it.has_ended
                && is_same
        };
        let stand_in = self
            .all
            .extract_if(.., |other, it| is_stand_in(other, it))
            .next();
        let orchestration = self.entry(jid);
        let (other, collected) = stand_in.unzip();
        orchestration
            .steps
            .extend(collected.into_iter().flat_map(|it| it.steps));
        orchestration.has_ended = true;

        let content = runner::content(envelope).unwrap_or(envelope);
        let Some(run) = StateRun::read(content) else {
            let messages = content.as_list().unwrap_or(std::slice::from_ref(content));
            orchestration.errors = messages
                .iter()
                .filter(|it| it.is_truthy())
                .map(error_line)
                .collect();
            return other;
        };
        let mut seen = std::mem::take(&mut orchestration.steps);
        (orchestration.is_partial, orchestration.errors) = (false, Vec::new());
        // From the last, since the first steps may have been missed.
        for state in run.states.iter().rev() {
            let exact = state
                .fields
                .text("__jid__")
                .and_then(|it| it.parse::<Jid>().ok());
            let by_job = seen
                .iter()
                .position(|it| exact.as_ref().is_some_and(|jid| it.jobs.contains(jid)));
            let by_order = || {
                seen.iter().rposition(|it| {
                    it.is_of(state) && it.jobs.iter().all(|jid| !named.contains(jid))
                })
            };
            let step = by_job.or_else(by_order).map(|place| seen.remove(place));
            orchestration
                .steps
                .push(step.unwrap_or_default().settled(state, exact, jid));
        }
        orchestration.steps.reverse();
        other
    }
}

fn error_line(message: &Value) -> String {
    let text = message.python_str();
    let is_traceback = text.contains("Traceback (most recent call last)");
    let line = if is_traceback {
        text.trim().lines().last()
    } else {
        None
    };
    redact::text(&returns::headline(&line.unwrap_or(&text).into()))
}

impl Step {
    fn is_of(&self, state: &State) -> bool {
        let has_name = self
            .expected
            .as_ref()
            .is_some_and(|it| state.fields.text("name") == Some(&it.name));
        has_name && self.kind == state.function() && state.outcome != Outcome::RequisiteFailed
    }

    fn settled(mut self, state: &State, exact: Option<Jid>, orchestration: &Jid) -> Self {
        let function = state.function();
        if let Some(jid) = exact.filter(|jid| self.jobs.len() < 2 || !self.jobs.contains(jid)) {
            (self.jobs, self.is_inferred, self.is_doubtful) = (vec![jid], false, false);
        }
        let comment = state.comment();
        let has_minions = matches!(&*function, "salt.state" | "salt.function");
        let returned = has_minions
            .then(|| state.fields.get("changes")?.get("ret"))
            .flatten();
        let mut rows: Vec<_> = (returned.and_then(Value::as_map).unwrap_or_default().iter())
            .filter_map(|(id, value)| row(orchestration, id.python_str().into(), value, &comment))
            .collect();
        // A batch drops the retcodes, so Salt does not know which minions failed a function.
        if function == "salt.function" && state.fields.get("__jid__").is_none() {
            for row in rows.iter_mut().filter(|it| it.status == Status::Ok) {
                row.status = Status::Unknown;
            }
        }
        if let Some((_, ids)) = comment.split_once(UNCHANGED)
            && has_minions
        {
            let ok = |id: &str| Row {
                status: Status::Ok,
                ran: Ran::Yes,
                changed: Some(false),
                ..Row::pending(id.into())
            };
            rows.extend(ids.strip_suffix('.').unwrap_or(ids).split(", ").map(ok));
        }
        let status = match state.outcome {
            Outcome::Failed => Status::Failed,
            Outcome::RequisiteFailed => Status::Skipped,
            _ if state.fields.get("__state_ran__") == Some(&Value::Bool(false)) => Status::Skipped,
            _ => Status::Ok,
        };
        Self {
            name: text::line(&redact::text(state.id())).into(),
            kind: text::line(&function).into(),
            took: state
                .millis()
                .and_then(|it| Duration::try_from_secs_f64(it / 1000.0).ok()),
            verdict: Some(Verdict {
                status,
                is_dry_run: state.outcome == Outcome::WouldChange,
                comment: redact::text(&returns::headline(&comment.into())),
                rows,
            }),
            ..self
        }
    }
}

/// A step keeps no retcode, but its comment names the minions that failed.
fn row(jid: &Jid, id: MinionId, value: &Value, comment: &str) -> Option<Row> {
    let failed = comment
        .split_once(" failed on minions: ")
        .map_or("", |(_, rest)| rest);
    let failed = failed.lines().next().unwrap_or_default();
    let mut failed = failed
        .split(" Function ")
        .next()
        .unwrap_or_default()
        .split(", ");
    let has_failed = failed.any(|it| it == &*id)
        || StateRun::read(value).is_some_and(|it| it.with(Outcome::Failed).next().is_some());
    if *value == Value::Bool(false) {
        let row = Row {
            status: Status::Failed,
            ..Row::pending(id)
        };
        return Some(
            row.with_note("Salt has False for it, which is also what it has for no return."),
        );
    }
    let mut data = Value::map([
        ("return", value.clone()),
        ("retcode", i64::from(has_failed).into()),
    ]);
    let mut row = Row::pending(id.clone());
    row.record_return(Return::take(jid.clone(), id, &mut data)?);
    Some(row)
}
