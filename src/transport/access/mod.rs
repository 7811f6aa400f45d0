//! Who the user is to the master, and what that lets them do and see.
//!
//! Salt checks what a user publishes, but its event stream and job cache show everything to
//! whoever can open them. saltscope shows from those only what the user's grants would.

mod grants;
mod token;

use std::sync::Mutex;

use indexmap::IndexSet;

use super::lock;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;

pub use grants::Grants;
pub use token::Token;

const MAX_OWN_JOBS: usize = 20_000;

#[derive(Debug)]
pub struct Access {
    /// The name that this user's jobs carry.
    pub user: String,
    /// `None` for the holder of the master's own key, who may do anything.
    pub grants: Option<Grants>,
    pub sees: Sight,
    /// This user's latest jobs, oldest first. Not every event of a job names its user.
    own: Mutex<IndexSet<Jid>>,
}

#[derive(Debug)]
pub struct Sight {
    pub whole_bus: bool,
    pub all_jobs: bool,
    pub keys: bool,
}

impl Sight {
    pub fn narrow(&mut self, to: Self) {
        self.whole_bus &= to.whole_bus;
        self.all_jobs &= to.all_jobs;
        self.keys &= to.keys;
    }
}

impl Access {
    pub fn new(user: String, grants: Option<Grants>) -> Self {
        let allows = |client, fun| {
            grants
                .as_ref()
                .is_none_or(|grants| grants.allow(client, fun))
        };
        let sees = Sight {
            whole_bus: allows("runner", "state.event"),
            all_jobs: allows("runner", "jobs.list_job"),
            keys: allows("wheel", "key.list_all"),
        };
        Self {
            user,
            grants,
            sees,
            own: Mutex::default(),
        }
    }

    pub fn is_restricted(&self) -> bool {
        self.grants
            .as_ref()
            .is_some_and(|grants| !grants.surely_cover_every_job())
    }

    pub fn has_grants(&self) -> bool {
        self.grants
            .as_ref()
            .is_some_and(|grants| !grants.is_empty())
    }

    pub fn sees_all_jobs(&self) -> bool {
        self.sees.all_jobs
    }

    /// Marks a job as this user's.
    pub fn claim(&self, jid: &Jid) {
        if self.grants.is_none() {
            return;
        }
        let mut own = lock(&self.own);
        if own.len() == MAX_OWN_JOBS {
            own.drain(..MAX_OWN_JOBS / 2);
        }
        own.insert(jid.clone());
    }

    /// The claimed jobs that are `wanted`.
    pub fn own_jobs(&self, wanted: impl Fn(&Jid) -> bool) -> Vec<Jid> {
        lock(&self.own)
            .iter()
            .filter(|jid| wanted(jid))
            .cloned()
            .collect()
    }

    pub fn sees_job(&self, load: &Load) -> bool {
        self.is_own(&load.jid, Some(&load.user)) || self.sees.all_jobs
    }

    pub fn sees_event(&self, tag: &str, data: &Value) -> bool {
        if self.sees.whole_bus {
            return true;
        }
        let relayed = tag
            .strip_prefix("syndic/")
            .and_then(|rest| rest.split_once('/'));
        let parts: Vec<_> = relayed.map_or(tag, |(_, tag)| tag).splitn(4, '/').collect();
        match parts[..] {
            ["salt", "job", jid, _] | [jid] => jid
                .parse()
                .is_ok_and(|jid| self.sees.all_jobs || self.is_own(&jid, data.text("user"))),
            // That a minion is there is no more than `saltutil.find_job` tells anyone.
            ["salt", "minion", _, "start"] | ["minion", "refresh", _] => true,
            ["salt", "key" | "auth"] => self.sees.keys,
            _ => false,
        }
    }

    fn is_own(&self, jid: &Jid, user: Option<&str>) -> bool {
        if user == Some(&self.user) {
            self.claim(jid);
        }
        lock(&self.own).contains(jid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::data::yaml;

    const OURS: &str = "20200102030405000001";
    const THEIRS: &str = "20200102030405000002";

    fn shown(grants: &str) -> Vec<usize> {
        let grants = Grants::of_api(&yaml::load(grants).unwrap());
        let access = Access::new("ann".into(), Some(grants));
        let events = [
            (format!("salt/job/{OURS}/new"), "{user: ann}"),
            (format!("syndic/s1/salt/job/{OURS}/new"), "{user: root}"),
            (format!("salt/job/{OURS}/ret/web1"), "{}"),
            ("salt/minion/db1/start".into(), "{}"),
            (format!("salt/job/{THEIRS}/new"), "{user: bob}"),
            (format!("salt/job/{THEIRS}/ret/web1"), "{}"),
            ("salt/key".into(), "{}"),
            (format!("salt/run/{THEIRS}/ret"), "{user: bob}"),
            ("salt/beacon/web1/load".into(), "{}"),
        ];
        let sees =
            |at: &usize| access.sees_event(&events[*at].0, &yaml::load(events[*at].1).unwrap());
        (0..events.len()).filter(sees).collect()
    }

    #[test]
    fn the_stream_shows_what_the_grants_would() {
        assert_eq!(shown("['.*']"), [0, 1, 2, 3]);
        assert_eq!(shown("['@jobs']"), [0, 1, 2, 3, 4, 5]);
        assert_eq!(shown("[{'@wheel': [key.list_all]}]"), [0, 1, 2, 3, 6]);
        assert_eq!(shown("['@runner']"), [0, 1, 2, 3, 4, 5, 6, 7, 8]);
    }
}
