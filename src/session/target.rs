//! Finding out which minions a target matches, and which of them are up.

use std::sync::Arc;

use super::activity::ReadActivity;
use super::handle::blocking;
use super::top::AssignTop;
use super::{Command, Error, Handle, now};
use crate::engine::MinionId;
use crate::engine::probing::pending_call::Answers;
use crate::engine::probing::recipients::Mode;
use crate::engine::probing::roll_call::RollCall;
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::{ConnectionStatus, Keys};
use crate::engine::state::WaitFor;
use crate::engine::target::{LAST, Preview, Target};

/// A larger fleet is not pinged when the console opens.
const MAX_PINGED_AT_START: usize = 2_000;

/// The complete preview of a target. Pings the fleet first if the answer depends on that.
pub struct PreviewTarget {
    pub target: Target,
    /// How the job will be sent, if the preview is for a job.
    pub mode: Option<Mode>,
    /// Wait for all the cached data even if the target needs none, as `--spread` does.
    pub needs_grains: bool,
}

impl PreviewTarget {
    pub fn of(target: Target) -> Self {
        Self {
            target,
            mode: None,
            needs_grains: false,
        }
    }
}

impl Command for PreviewTarget {
    type Output = Result<Arc<Preview>, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let target = self.target.clone();
        let (needs, may_ping, has_pinged) = session
            .with(move |it| {
                (
                    target.needs(&it.state.saved),
                    !it.options.no_ping,
                    it.has_pinged,
                )
            })
            .await;
        session.listed().await?;
        if needs.reach && may_ping && !has_pinged {
            session.ping_fleet().await?;
        }

        let jids = session.open_jobs_of(self.target.clone()).await;
        if needs.data || self.needs_grains {
            session.loaded().await?;
        }
        if needs.activity {
            ReadActivity::Once.run(session.clone()).await;
        }
        if needs.top {
            AssignTop::All.run(session.clone()).await?;
        }
        session
            .until(move |state| !jids.iter().any(|jid| state.is_reading(jid)))
            .await;

        let mut preview = session.preview(self.target.clone()).await?;
        // A word that is no id may be a grain's value, which the diagnostics then offer.
        if preview.matching.is_empty()
            && preview.fleet().loading() > 0
            && self.target.text.chars().all(char::is_alphabetic)
        {
            session.loaded().await?;
            preview = session.preview(self.target.clone()).await?;
        }
        if may_ping
            && let Some(mode) = self.mode
            && session.may_miss_behind_syndic(&preview, mode).await
        {
            session.ping_fleet().await?;
            preview = session.preview(self.target).await?;
        }
        Ok(preview.into())
    }
}

/// Starts reading the jobs that a target names, for a preview that updates itself.
pub struct OpenJobsOf(pub Target);

impl Command for OpenJobsOf {
    type Output = ();

    async fn run(self, session: Handle) {
        session.open_jobs_of(self.0).await;
    }
}

/// The minions' keys, once they have been listed.
pub struct ListKeys;

impl Command for ListKeys {
    type Output = Result<Arc<Keys>, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        session.listed().await?;
        Ok(session.with(|session| session.state.keys.clone()).await)
    }
}

/// Pings every minion. The answers show in the state.
pub enum PingFleet {
    Now,
    /// Once the master is up, unless the options or the size of the fleet forbid it.
    AtStart,
}

impl Command for PingFleet {
    type Output = ();

    async fn run(self, session: Handle) {
        let is_unasked = matches!(self, Self::AtStart);
        if is_unasked {
            session
                .until(|state| {
                    state.listing.is_some() && *state.connection_status() == ConnectionStatus::Up
                })
                .await;
        }
        session.send(move |session| {
            let is_small = (1..=MAX_PINGED_AT_START).contains(&session.state.keys.accepted.len());
            let is_allowed =
                is_small && !session.options.no_ping && !session.state.master.read_only;
            if !is_unasked || is_allowed {
                session.has_pinged = true;
                session.state.ping(now());
            }
        });
    }
}

pub struct PingMinions(pub Vec<MinionId>);

impl Command for PingMinions {
    type Output = Result<Answers, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        session.connected().await?;
        let probe = session.with(|session| session.state.presence_probe()).await;
        Ok(session.ask(self.0, probe, None).await?)
    }
}

/// Asks every minion that could match whether it does. `None` if there is nobody to ask.
pub struct AskWhoMatches(pub Arc<Preview>);

impl Command for AskWhoMatches {
    type Output = Result<Option<RollCall>, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        session.connected().await?;
        match session
            .roll_call(&self.0, Mode::AskAll, WaitFor::AllAnswers)
            .await
        {
            Some(RollCall {
                failure: Some(error),
                ..
            }) => Err(error.into()),
            roll_call => Ok(roll_call),
        }
    }
}

impl Handle {
    async fn preview(&self, target: Target) -> Result<Preview, MasterError> {
        let query = self.with(|session| session.state.query(target)).await;
        let preview = blocking(move || query.preview()).await;
        if preview.unknown.is_empty() || preview.fleet().loading() == 0 {
            return Ok(preview);
        }
        // Even a glob on ids can depend on grains: Windows minions ignore its case.
        self.loaded().await?;
        let target = preview.target().clone();
        let query = self.with(|session| session.state.query(target)).await;
        Ok(blocking(move || query.preview()).await)
    }

    async fn open_jobs_of(&self, target: Target) -> Vec<Jid> {
        let copy = target.clone();
        // Another saltscope may have run a job since the console opened. A plain command keeps the
        // `last` that it read at its start.
        let rereads_last = self.with(move |session| {
            let names = copy.needs(&session.state.saved).jobs;
            session.options.for_console && names.iter().any(|name| name == LAST)
        });
        if rereads_last.await {
            self.read_last_job().await;
        }
        self.with(move |session| session.state.open_jobs_of(&target))
            .await
    }

    /// Waits for the answers. If the master refuses the ping, that is reported as a problem.
    async fn ping_fleet(&self) -> Result<(), MasterError> {
        self.connected().await?;
        PingFleet::Now.run(self.clone()).await;
        self.until(|state| !state.is_pinging()).await;
        Ok(())
    }

    /// A minion behind a syndic becomes known only when it answers something.
    async fn may_miss_behind_syndic(&self, preview: &Preview, mode: Mode) -> bool {
        if self.master.info().syndic_wait.is_none()
            || mode == Mode::Broadcast
            || !preview.is_valid()
        {
            return false;
        }
        let knows_none = self.with(|session| session.state.keys.behind_syndic.is_empty());
        knows_none.await || mode == Mode::AskAll || !preview.missing().is_empty()
    }
}
