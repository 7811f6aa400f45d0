//! Waiting for a job or a rollout from a plain command, until there is a reason to stop.

use std::time::Duration;

use super::{Context, Exit, output};
use crate::engine::data::time::Moment;
use crate::engine::job::{Delivery, Job};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::ConnectionStatus;
use crate::engine::state::{Lookup, MasterState};
use crate::engine::target::LAST;
use crate::session::{self, Session, now};
use crate::signals::Interrupts;

/// How long a command waits for a master that stopped answering. A restart takes about half of it.
const MASTER_TIMEOUT: Duration = Duration::from_secs(60);
/// How long to look for a job whose publish got no answer.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Done,
    /// By a signal, or because our output was closed.
    Interrupted,
    MasterGone,
}

/// Calls `step` whenever the state changes, and at least `every` so often, until it returns true.
pub async fn wait_until(
    cx: &Context,
    session: &mut Session,
    interrupts: &mut Interrupts,
    jid: &Jid,
    every: Option<Duration>,
    mut step: impl FnMut(&mut Session) -> anyhow::Result<bool>,
) -> anyhow::Result<End> {
    let mut notices = Notices::default();
    let mut unconfirmed_since = None;
    loop {
        if step(session)? {
            return Ok(End::Done);
        }
        let job = job(session.state(), jid)?;
        let is_unconfirmed = matches!(job.delivery(), Delivery::Unconfirmed(_));
        unconfirmed_since = is_unconfirmed.then(|| unconfirmed_since.unwrap_or_else(now));
        let deadline = unconfirmed_since.map(|since| since + CONFIRMATION_TIMEOUT);
        tokio::select! {
            biased;
            end = next(cx, session, interrupts, deadline) => if let Some(end) = end {
                return Ok(end);
            },
            () = session::until(every.map(|every| now() + every)) => {}
        }
        for line in notices.take(session) {
            output::say(line);
        }
    }
}

/// Waits for the state to change, or returns the reason to stop waiting.
pub async fn next(
    cx: &Context,
    session: &mut Session,
    interrupts: &mut Interrupts,
    deadline: Option<Moment>,
) -> Option<End> {
    let lost_at = session.state().connection.lost_at();
    let deadline = deadline.or(lost_at.map(|since| since + MASTER_TIMEOUT));
    let end = tokio::select! {
        biased;
        () = interrupts.next() => Some(End::Interrupted),
        () = cx.out.closed() => Some(End::Interrupted),
        () = session::until(deadline) => Some(End::MasterGone),
        () = session.next() => None,
    };
    if end.is_some() {
        session.start_nothing_more();
    }
    end
}

/// The job that an operator means by a jid or by `last`.
pub fn named(state: &MasterState, name: &str) -> anyhow::Result<Jid> {
    let exit = if name == LAST {
        Exit::NoMatch
    } else {
        Exit::Usage
    };
    state.job_named(name).map_err(|why| exit.because(why))
}

pub fn job<'a>(state: &'a MasterState, jid: &Jid) -> anyhow::Result<&'a Job> {
    let job = state.jobs.get(jid);
    job.ok_or_else(|| Exit::NoMatch.because(Lookup::Absent.describe(jid)))
}

/// What to print on standard error while waiting.
#[derive(Default)]
pub struct Notices {
    is_master_lost: bool,
}

impl Notices {
    /// The session's problems, and a line when the master stops or starts answering.
    pub fn take(&mut self, session: &mut Session) -> Vec<String> {
        let problems = session.take_problems().into_iter();
        let mut lines: Vec<_> = problems.map(|it| format!("warning: {it}")).collect();
        let is_lost = matches!(
            session.state().connection_status(),
            ConnectionStatus::Down(_) | ConnectionStatus::Stalled
        );
        match (std::mem::replace(&mut self.is_master_lost, is_lost), is_lost) {
            (false, true) => lines.push("the master is not answering; waiting for it to come back. Minions are not marked unreachable meanwhile".into()),
            (true, false) => lines.push("the master is back; missed returns are read from the job cache".into()),
            _ => {}
        }
        lines
    }
}
