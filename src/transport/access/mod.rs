//! The user's identity on the master, and what they may do and see.
//!
//! Salt checks what a user publishes, but its event stream and job cache show everything to
//! whoever can open them. saltscope shows from those only what the user's grants would.

mod grants;
mod token;

use std::sync::Mutex;

use indexmap::IndexSet;

use super::{lock, wire};
use crate::engine::data::value::Value;
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Call;
use crate::engine::rollout::Note;

pub use grants::Grants;
pub use token::Token;

const MAX_OWN_JOBS: usize = 20_000;

#[derive(Debug)]
pub struct Access {
    /// The name that this user's jobs carry.
    pub user: String,
    /// `None` for the holder of the master's own key, who may do anything.
    pub grants: Option<Grants>,
    /// The user logged in with external auth. The master then checks runner calls too.
    pub has_token: bool,
    pub sees: Visibility,
    /// This user's latest jobs, oldest first. Needed because some job events do not name the user.
    own: Mutex<IndexSet<Jid>>,
}

#[derive(Debug)]
pub struct Visibility {
    pub whole_bus: bool,
    pub all_jobs: bool,
    pub keys: bool,
}

impl Access {
    pub fn with_key(user: String, grants: Option<Grants>) -> Self {
        let allows = |client, fun| grants.as_ref().is_none_or(|it| it.allow(client, fun));
        let sees = Visibility {
            whole_bus: allows("runner", "state.event"),
            all_jobs: allows("runner", "jobs.list_job"),
            keys: allows("wheel", "key.list_all"),
        };
        Self {
            user,
            grants,
            has_token: false,
            sees,
            own: Mutex::default(),
        }
    }

    pub fn with_token(user: Option<&str>, grants: Grants) -> Self {
        Self {
            has_token: true,
            ..Self::with_key(user.unwrap_or_default().into(), Some(grants))
        }
    }

    pub fn is_restricted(&self) -> bool {
        matches!(&self.grants, Some(grants) if !grants.certainly_cover_every_job())
    }

    pub fn may_publish(&self) -> bool {
        self.has_token || matches!(&self.grants, Some(grants) if !grants.is_empty())
    }

    /// Marks a job as this user's.
    pub fn mark_own(&self, jid: &Jid) {
        if self.grants.is_none() {
            return;
        }
        let mut own = lock(&self.own);
        if own.len() == MAX_OWN_JOBS {
            own.drain(..MAX_OWN_JOBS / 2);
        }
        own.insert(jid.clone());
    }

    /// This user's jobs for which `wanted` is true.
    pub fn own_jobs(&self, wanted: impl Fn(&Jid) -> bool) -> Vec<Jid> {
        let own = lock(&self.own);
        own.iter().filter(|jid| wanted(jid)).cloned().collect()
    }

    pub fn sees_job(&self, load: &Load) -> bool {
        self.is_own(&load.jid, Some(&load.user)) || self.sees.all_jobs
    }

    pub fn sees_event(&self, tag: &str, data: &Value) -> bool {
        if self.sees.whole_bus {
            return true;
        }
        let tag = wire::relayed_tag(tag).map_or(tag, |(_, tag)| tag);
        let parts: Vec<_> = tag.splitn(4, '/').collect();
        match parts[..] {
            // Whoever drives a rollout must hear that another wants it.
            ["salt", "job", _, "new"] if is_about_takeover(data) => true,
            ["salt", "run", jid, _] => jid
                .parse()
                .is_ok_and(|jid| self.is_own(&jid, data.text("user"))),
            ["salt", "job", jid, _] | [jid] => jid
                .parse()
                .is_ok_and(|jid| self.sees.all_jobs || self.is_own(&jid, data.text("user"))),
            // These show only that a minion exists, which `saltutil.find_job` tells every user.
            ["salt", "minion", _, "start"] | ["minion", "refresh", _] => true,
            ["salt", "key" | "auth"] => self.sees.keys,
            _ => false,
        }
    }

    fn is_own(&self, jid: &Jid, user: Option<&str>) -> bool {
        if user == Some(&self.user) {
            self.mark_own(jid);
        }
        lock(&self.own).contains(jid)
    }
}

fn is_about_takeover(new_job: &Value) -> bool {
    let call = Call::new(
        new_job.text("fun").unwrap_or_default(),
        new_job.texts("arg").take(1).map(Into::into),
    );
    matches!(Note::in_call(&call), Some(Note::Ask(_) | Note::Claim(..)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::data::yaml;

    const OURS: &str = "20200102030405000001";
    const THEIRS: &str = "20200102030405000002";

    fn shown(grants: &str) -> Vec<usize> {
        let grants = Grants::of_api(&yaml::load(grants).unwrap());
        let access = Access::with_token(Some("ann"), grants);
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
