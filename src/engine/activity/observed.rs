//! The little that is kept of one job.

use std::sync::Arc;

use super::highstate::{Findings, Highstate, is_dry_run};
use crate::engine::MinionId;
use crate::engine::data::text::abridged;
use crate::engine::data::time::Moment;
use crate::engine::fleet::packed::Node;
use crate::engine::protocol::event::{Load, Origin, Return};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Release;

const VERSION: &str = "test.version";
const MAX_TEXT: usize = 80;

pub struct Observed {
    jid: Jid,
    pub(super) at: Moment,
    by: Arc<str>,
    /// The entry's name, and its function.
    pub(super) schedule: Option<(String, String)>,
    subject: Subject,
    /// Each minion that returned.
    pub answers: Vec<(MinionId, Option<Answer>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Highstate { is_test: bool },
    Version,
    Other,
}

pub enum Answer {
    Highstate(Arc<Findings>),
    Version(String),
}

impl Observed {
    /// `None` for a job of the master's own. A publisher may choose any jid, so `latest` bounds its time.
    pub fn new(load: &Load, latest: Moment) -> Option<Self> {
        let subject = match is_dry_run(load) {
            Some(is_test) => Subject::Highstate { is_test },
            None if load.call.fun == VERSION => Subject::Version,
            None => Subject::Other,
        };
        let short = |text: &str| abridged(text, MAX_TEXT);
        (load.origin != Origin::Master).then(|| Self {
            jid: load.jid.clone(),
            at: load.time().map_or(latest, |it| it.min(latest)),
            by: short(&load.started_by()).into(),
            schedule: match &load.origin {
                Origin::Schedule(name) => Some((short(name), short(&load.call.fun))),
                _ => None,
            },
            subject,
            answers: Vec::new(),
        })
    }

    /// A quick test on a return event: whether it may tell more than that its minion is up.
    pub fn may_matter(fun: &str, is_scheduled: bool) -> bool {
        is_scheduled || fun == VERSION || fun.starts_with("state.")
    }

    /// If not, it is enough to know who returned.
    pub fn needs_values(&self) -> bool {
        self.subject != Subject::Other
    }

    pub fn read(&self, value: Node) -> Option<Answer> {
        match self.subject {
            Subject::Highstate { is_test } => {
                Findings::read(value, is_test).map(|it| Answer::Highstate(it.into()))
            }
            Subject::Version => {
                let version = value.as_str().filter(|it| it.parse::<Release>().is_ok());
                version.map(|it| Answer::Version(abridged(it, MAX_TEXT)))
            }
            Subject::Other => None,
        }
    }

    /// For a return that came, and cannot be read.
    pub fn damaged(&self) -> Option<Answer> {
        matches!(self.subject, Subject::Highstate { .. })
            .then(|| Answer::Highstate(Findings::unreadable().into()))
    }

    pub fn add_return(&mut self, ret: &Return) {
        let answer = self
            .needs_values()
            .then(|| self.read(Node::new(&ret.value.to_msgpack())));
        self.answers.push((ret.id.clone(), answer.flatten()));
    }

    pub(super) fn highstate(&self, findings: Arc<Findings>) -> Highstate {
        // A minion's own settings can make every run a dry run.
        let has_only_pending = !findings.pending.is_empty() && findings.changed.is_empty();
        Highstate {
            jid: self.jid.clone(),
            at: self.at,
            is_test: self.subject == Subject::Highstate { is_test: true } || has_only_pending,
            by: self.by.clone(),
            findings,
        }
    }
}
