//! The state of a job on one minion.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::cause::Cause;
use super::evidence::Evidence;
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::protocol::event::Return;
use crate::engine::protocol::jid::Jid;
use crate::engine::results::returns;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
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
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn of(ret: &Return) -> Self {
        if ret.retcode == 0 && !ret.has_raised {
            Self::Ok
        } else {
            Self::Failed
        }
    }

    /// The name used in JSON and in `job@`.
    pub fn name(self) -> &'static str {
        self.into()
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Ran {
    Yes,
    No,
    Unknown,
}

impl Ran {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Something unusual about a return.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Flag {
    Duplicate,
    Unexpected,
    Trimmed,
    Late,
    Stale,
    Blocked(Jid),
    NoStates,
}

impl Flag {
    pub fn code(&self) -> &'static str {
        self.into()
    }
}

impl fmt::Display for Flag {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Duplicate => {
                "returned twice (the first is shown): a retry, or two hosts with one id"
            }
            Self::Unexpected => "ran the job, though the master did not expect it",
            Self::Trimmed => "trimmed by Salt because of its size (max_event_size)",
            Self::Late => "returned late, after it was marked unreachable or lost",
Self::Stale => "matches now, though the master's cache says that it does not; saltutil.refresh_grains updates both",
            Self::NoStates => "returned no states, which Salt counts as a failure: the files render to nothing for it, or terse hid a highstate with no changes",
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
    /// An extra sentence about this case, in addition to the cause.
    pub note: Option<String>,
    pub flags: Vec<Flag>,
    /// A probe is overdue, though not yet for long enough to call the minion unreachable.
    pub silent: bool,
    /// States done and their total, if the master has `state_events` on.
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

    pub fn with_note(self, note: impl Into<String>) -> Self {
        Self {
            note: Some(note.into()),
            ..self
        }
    }

    /// The cause and the note, in plain words.
    pub fn explanation(&self) -> Option<String> {
        let parts = [self.cause.map(Cause::text), self.note.as_deref()];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        (!parts.is_empty()).then(|| parts.join(" "))
    }

    /// Whether the minion returned, even if the value is no longer in memory.
    pub fn has_returned(&self) -> bool {
        self.ret.is_some()
            || (self.cause.is_none() && matches!(self.status, Status::Ok | Status::Failed))
    }

    pub fn returned_false(&self) -> bool {
        self.ret.as_ref().is_some_and(|ret| ret.digest.is_false)
    }

    /// When an unreachable minion stopped answering probes.
    pub fn silent_since(&self) -> Option<Moment> {
        (self.status == Status::Unreachable).then_some(self.evidence.unanswered_since?)
    }

    /// Whether anything more could be learned by asking the minion.
    pub(super) fn is_awaited(&self) -> bool {
        self.status.is_open() && !matches!(self.cause, Some(Cause::NotAsked | Cause::Asking))
    }

    /// Stops probing the minion. Its return is still awaited for the usual time.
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

    pub fn record_return(&mut self, ret: Return) {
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
