//! Following a job from a plain command until it settles, or there is reason to stop.

use std::time::Duration;

use super::{Context, Exit, output};
use crate::engine::data::time::Moment;
use crate::engine::job::{Delivery, Job};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Link;
use crate::engine::state::{Lookup, MasterState};
use crate::engine::target::LAST;
use crate::session::{self, Session, now};
use crate::signals::Interrupts;

/// How long a command waits for a master that went away; a restart takes about half of it.
const MASTER_TIMEOUT: Duration = Duration::from_secs(60);
/// How long to look for a job whose publish got no answer.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Done,
    /// By a signal, or by the reader of our output leaving.
    Interrupted,
    MasterGone,
}

/// Calls `step` whenever the job changes, until that says that it is done.
pub async fn follow(
    cx: &Context,
    session: &mut Session,
    interrupts: &mut Interrupts,
    jid: &Jid,
    mut step: impl FnMut(&Job) -> anyhow::Result<bool>,
) -> anyhow::Result<End> {
    let mut banner = Banner::default();
    let mut unconfirmed_since = None;
    loop {
        let job = job(session.state(), jid)?;
        if step(job)? {
            return Ok(End::Done);
        }
        let is_unconfirmed = matches!(job.delivery(), Delivery::Unconfirmed(_));
        unconfirmed_since = is_unconfirmed.then(|| unconfirmed_since.unwrap_or_else(now));
        let give_up = unconfirmed_since
            .map(|since| since + CONFIRMATION_TIMEOUT)
            .or(give_up_on_master(session.state()));
        tokio::select! {
            biased;
            () = interrupts.next() => return Ok(End::Interrupted),
            () = cx.out.closed() => return Ok(End::Interrupted),
            () = session::until(give_up) => return Ok(End::MasterGone),
            changes = session.next() => {
                output::warn_all(changes.problems);
                banner.follow(session.state());
            }
        }
    }
}

/// When to stop waiting for the master, if it is away.
pub fn give_up_on_master(state: &MasterState) -> Option<Moment> {
    state
        .connection
        .lost_at()
        .map(|since| since + MASTER_TIMEOUT)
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
    state
        .jobs
        .get(jid)
        .ok_or_else(|| Exit::NoMatch.because(Lookup::Absent.describe(jid)))
}

/// One line when the master goes, and one when it is back.
#[derive(Default)]
pub struct Banner {
    is_shown: bool,
}

impl Banner {
    pub fn follow(&mut self, state: &MasterState) {
        let is_lost = matches!(state.link(), Link::Down(_) | Link::Stalled);
        match (std::mem::replace(&mut self.is_shown, is_lost), is_lost) {
            (false, true) => output::say(
                "the master is not answering; waiting for it, and blaming no minion meanwhile",
            ),
            (true, false) => {
                output::say("the master is back; the gap is filled from the job cache")
            }
            _ => {}
        }
    }
}
