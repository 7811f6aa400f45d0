//! What became of a job on one minion.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::evidence::Evidence;
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::protocol::event::Return;
use crate::engine::protocol::jid::Jid;
use crate::engine::results::returns;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pending,
    Running,
    Ok,
    Failed,
    Unreachable,
    Lost,
    NotMatching,
    Unknown,
    NoKey,
    Skipped,
    Stopped,
}

impl Status {
    pub const ALL: [Self; 11] = [
        Self::Pending,
        Self::Running,
        Self::Ok,
        Self::Failed,
        Self::Unreachable,
        Self::Lost,
        Self::NotMatching,
        Self::Unknown,
        Self::NoKey,
        Self::Skipped,
        Self::Stopped,
    ];

    pub fn of(ret: &Return) -> Self {
        if ret.retcode == 0 {
            Self::Ok
        } else {
            Self::Failed
        }
    }

    /// As in JSON and in `job@`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Unreachable => "unreachable",
            Self::Lost => "lost",
            Self::NotMatching => "not_matching",
            Self::Unknown => "unknown",
            Self::NoKey => "no_key",
            Self::Skipped => "skipped",
            Self::Stopped => "stopped",
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }

    pub fn is_failure(self) -> bool {
        !self.is_open() && !matches!(self, Self::Ok | Self::NotMatching | Self::Unknown)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.name().replace('_', " "))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ran {
    Yes,
    No,
    Unknown,
}

impl Ran {
    pub fn name(self) -> &'static str {
        match self {
            Self::Yes => "yes",
            Self::No => "no",
            Self::Unknown => "unknown",
        }
    }
}

/// Something odd about a return.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flag {
    Duplicate,
    Unexpected,
    Trimmed,
    Late,
    Stale,
    Blocked(Jid),
}

impl Flag {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Duplicate => "duplicate",
            Self::Unexpected => "unexpected",
            Self::Trimmed => "trimmed",
            Self::Late => "late",
            Self::Stale => "stale",
            Self::Blocked(_) => "blocked",
        }
    }
}

impl fmt::Display for Flag {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Duplicate => {
                "returned twice (the first is shown): a retry, or two hosts with one id"
            }
            Self::Unexpected => "ran the job from outside the forecast",
            Self::Trimmed => "trimmed by Salt for its size (max_event_size)",
            Self::Late => "returned late, after being given up on",
Self::Stale => "matches now, though the master's cache says no; saltutil.refresh_grains updates both",
            Self::Blocked(jid) => return write!(formatter, "blocked by the state run {jid}"),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Row {
    pub id: MinionId,
    pub status: Status,
    pub ran: Ran,
    pub ret: Option<Return>,
    /// Whether a state run changed anything.
    pub changed: Option<bool>,
    /// Whether a dry run found changes pending.
    pub would_change: bool,
    pub cause: Option<Cause>,
    /// What the cause leaves unsaid in this case, as a sentence.
    pub note: Option<String>,
    pub flags: Vec<Flag>,
    /// A probe is overdue, though not yet for long enough to call the minion unreachable.
    pub silent: bool,
    /// States done and in all, where the master has `state_events` on.
    pub progress: Option<(usize, usize)>,
    pub evidence: Evidence,
}

impl Row {
    pub fn pending(id: MinionId) -> Self {
        Self {
            id,
            status: Status::Pending,
            ran: Ran::Unknown,
            ret: None,
            changed: None,
            would_change: false,
            cause: None,
            note: None,
            flags: Vec::new(),
            silent: false,
            progress: None,
            evidence: Evidence::default(),
        }
    }

    pub fn because(id: MinionId, cause: Cause) -> Self {
        let mut row = Self::pending(id);
        row.conclude(cause);
        row
    }

    pub fn noting(self, note: impl Into<String>) -> Self {
        Self {
            note: Some(note.into()),
            ..self
        }
    }

    /// The cause and the note, in plain words.
    pub fn explanation(&self) -> Option<String> {
        let parts: Vec<_> = self
            .cause
            .map(Cause::text)
            .into_iter()
            .chain(self.note.as_deref())
            .collect();
        (!parts.is_empty()).then(|| parts.join(" "))
    }

    /// Whether the minion returned, even if the value is no longer at hand.
    pub fn has_returned(&self) -> bool {
        self.ret.is_some()
            || (self.cause.is_none() && matches!(self.status, Status::Ok | Status::Failed))
    }

    pub fn returned_false(&self) -> bool {
        self.ret.as_ref().is_some_and(|ret| ret.digest.is_false)
    }

    /// Since when an unreachable minion has left probes unanswered.
    pub fn silent_since(&self) -> Option<Moment> {
        self.evidence
            .unanswered_since
            .filter(|_| self.status == Status::Unreachable)
    }

    /// Whether anything more could be learned by asking the minion.
    pub(super) fn is_awaited(&self) -> bool {
        self.status.is_open() && !matches!(self.cause, Some(Cause::NotAsked | Cause::Asking))
    }

    /// Its return is still waited for, as long as any other.
    pub(super) fn cannot_probe(&mut self, why: String) {
        (self.evidence.cannot_probe, self.evidence.unanswered_since) = (true, None);
        self.note = Some(why);
    }

    pub(super) fn conclude(&mut self, cause: Cause) {
        (self.status, self.ran, self.cause) = (cause.status(), cause.ran(), Some(cause));
        self.evidence.given_up |= matches!(self.status, Status::Unreachable | Status::Lost);
        self.silent = false;
    }

    pub(super) fn reopen(&mut self) {
        (self.status, self.ran, self.cause, self.note) =
            (Status::Pending, Ran::Unknown, None, None);
        (self.silent, self.evidence.cannot_probe) = (false, false);
    }

    pub(super) fn take_return(&mut self, ret: Return) {
        if self.ran == Ran::No && self.status != Status::Pending {
            self.flag(Flag::Unexpected);
        } else if self.evidence.given_up {
            self.flag(Flag::Late);
        }
        if ret.digest.is_trimmed {
            self.flag(Flag::Trimmed);
        }
        if let Some(jid) = returns::blocked_by(&ret.value) {
            self.flag(Flag::Blocked(jid));
        }
        self.reopen();
        self.status = Status::of(&ret);
        self.ran = Ran::Yes;
        (self.changed, self.would_change) = (ret.digest.changed, ret.digest.would_change);
        self.ret = Some(ret);
    }

    pub(super) fn flag(&mut self, flag: Flag) {
        if !self.flags.contains(&flag) {
            self.flags.push(flag);
        }
    }
}
