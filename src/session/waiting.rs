//! Driving a session until something is so, for commands that go step by step.

use std::pin::pin;

use super::{Session, now};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Link;
use crate::engine::state::MasterState;
use crate::engine::target::{self, Preview, Scope, Target};
use crate::transport;

impl Session {
    /// Problems met on the way stay for the next [`Session::next`], or [`Session::take_problems`].
    pub async fn until(&mut self, is_so: impl Fn(&MasterState) -> bool) {
        let mut problems = Vec::new();
        while !is_so(&self.state) {
            problems.append(&mut self.next().await.problems);
        }
        problems
            .into_iter()
            .for_each(|problem| self.state.report(problem));
    }

    /// Drives the session while `work`, which uses a [`super::Caller`], runs to its end.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (mut work, mut problems) = (pin!(work), Vec::new());
        let result = loop {
            tokio::select! {
                result = &mut work => break result,
                mut changes = self.next() => problems.append(&mut changes.problems),
            }
        };
        problems
            .into_iter()
            .for_each(|problem| self.state.report(problem));
        result
    }

    pub fn take_problems(&mut self) -> Vec<String> {
        self.state.take_problems()
    }

    /// Waits for the first word from the bus.
    pub async fn connected(&mut self) -> Result<(), transport::Error> {
        self.until(|state| *state.link() != Link::Connecting).await;
        self.bus_error.clone().map_or(Ok(()), Err)
    }

    /// Waits for the keys.
    pub async fn listed(&mut self) -> Result<(), transport::Error> {
        self.until(|state| state.listing.is_some()).await;
        self.fleet_error.clone().map_or(Ok(()), Err)
    }

    /// Waits for the keys and all the cached data.
    pub async fn loaded(&mut self) -> Result<(), transport::Error> {
        self.until(MasterState::is_loaded).await;
        self.listed().await
    }

    /// Reads a job and starts probing its silent minions. A job that does not exist is no error.
    pub async fn followed(&mut self, jid: &Jid) -> Result<(), transport::Error> {
        self.state.follow(jid);
        self.until(|state| !state.is_opening(jid)).await;
        let error = self
            .job_error
            .clone()
            .filter(|_| self.state.jobs.get(jid).is_none());
        error.map_or(Ok(()), Err)
    }

    /// Pings the fleet and waits for the outcome. A refusal is reported, and leaves it not asked.
    pub async fn pinged(&mut self) -> Result<(), transport::Error> {
        self.connected().await?;
        self.state.ping(now());
        self.until(|state| !state.is_pinging()).await;
        Ok(())
    }

    /// The preview, once the fleet and the jobs that the target names have been read. For `is@`
    /// to know anything, call [`Session::pinged`] first.
    pub async fn preview(&mut self, target: &Target) -> Result<Preview, transport::Error> {
        let jids = self.state.open_jobs_of(target);
        if target.needs(&self.state.saved).data {
            self.loaded().await?
        } else {
            self.listed().await?
        }
        self.until(|state| !jids.iter().any(|jid| state.is_reading(jid)))
            .await;
        let preview = |state: &MasterState| {
            let MasterState { fleet, master, .. } = state;
            let facts = &state.facts(target);
            target::preview(
                target,
                &Scope {
                    fleet,
                    master,
                    facts,
                },
            )
        };
        let early = preview(&self.state);
        if early.unknown.is_empty() || self.state.is_loaded() {
            return Ok(early);
        }
        // Even a glob on ids can depend on grains: Windows minions ignore its case.
        self.loaded().await?;
        Ok(preview(&self.state))
    }
}
