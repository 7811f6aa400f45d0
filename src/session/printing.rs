//! What printing a job needs from the session, besides the job.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::{Command, Handle, Session};
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;

/// Reads these settings of the master, as a map.
pub struct ReadOutputSettings(pub &'static [&'static str]);

impl Command for ReadOutputSettings {
    type Output = Value;

    async fn run(self, session: Handle) -> Value {
        session.master.output_settings(self.0).await
    }
}

impl Session {
    /// Frees returns that have been printed, so that memory does not grow with the job.
    pub fn forget_values(&mut self, jid: &Jid, minions: &[MinionId]) {
        self.state.forget_values(jid, minions);
    }

    /// The addresses that are connected to the master. Empty if that cannot be seen.
    pub fn peers(&self) -> BTreeSet<IpAddr> {
        self.handle.master.peers()
    }
}
