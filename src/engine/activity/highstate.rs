//! Which jobs are highstates, and what their returns say.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::call::functions::Brief;
use crate::engine::call::{args, redact};
use crate::engine::data::text::{self, counted, number, some_of};
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::fleet::packed::{Node, Shape};
use crate::engine::protocol::event::{Load, Origin};
use crate::engine::protocol::jid::Jid;
use crate::engine::results::returns::blocked_by;
use crate::engine::results::returns::state::{Outcome, State};

/// With one of these, the run does not check each of the minion's own states.
const PARTIAL: [&str; 4] = ["exclude", "whitelist", "mock", "localconfig"];
/// What the master leaves of a return that is too large for the bus.
const TRIMMED: &str = "VALUE_TRIMMED";
/// The only state of a minion that the top file gives nothing.
const NO_STATES: &str = "no_|-states_|-states_|-None";
const RAISED: &str = "The minion function caused an exception";
const MAX_NAME: usize = 300;
/// As msgpack.
const TRUE: &[u8] = &[0xc3];
const EMPTY_MAP: &[u8] = &[0x80];

#[derive(Clone, Debug, PartialEq)]
pub struct Highstate {
    pub jid: Jid,
    pub at: Moment,
    pub is_test: bool,
    /// The user, or what else started it.
    pub by: Arc<str>,
    pub findings: Arc<Findings>,
}

/// All that is kept of a highstate's return. Each list is sorted.
#[derive(Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Findings {
    /// The return was empty or damaged, so all that is known is that a highstate ran.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unreadable: bool,
    /// 0 if it failed before any state ran.
    pub states: usize,
    pub failed: Vec<StateName>,
    /// Not run, because a state that they require failed.
    pub skipped: Vec<StateName>,
    pub pending: Vec<StateName>,
    pub changed: Vec<StateName>,
}

/// Without the state's `name`, which may be a whole command.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StateName {
    /// Masked where it seems to hold a secret.
    pub id: String,
    pub sls: String,
}

/// In the order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Failed,
    Drifted,
    Unknown,
    InSync,
}

/// For a whole highstate, whether the call asks for a dry run.
pub(super) fn is_dry_run(load: &Load) -> Option<bool> {
    let takes_names = match load.call.fun.as_str() {
        "state.apply" | "state.test" => true,
        "state.highstate" => false,
        _ => return None,
    };
    // The minion reads `test=True` in a positional argument as a keyword.
    let call = match load.origin {
        Origin::Published => args::reparse(load.call.clone()),
        _ => load.call.clone(),
    };
    let names = call.keyword("mods").or(call.positional().next());
    let has = |keyword: &str| call.keyword(keyword).is_some_and(Value::is_truthy);
    let is_partial =
        (takes_names && names.is_some_and(Value::is_truthy)) || PARTIAL.into_iter().any(has);
    let is_test = Brief::of(&call).is_test() == Some(true);
    // It asks what other values would change, not what the minion's own would.
    let is_trial = is_test && has("pillar");
    (load.has_args && !is_partial && !is_trial).then_some(is_test)
}

impl Findings {
    /// `None` if the return says nothing of the minion's states, as when another run had the lock.
    pub(super) fn read(value: Node, is_test: bool) -> Option<Self> {
        let mut findings = Self::default();
        // `terse` leaves out each state that is clean, and may leave none.
        if value.bytes() == EMPTY_MAP || value.is_text(TRIMMED) {
            return Some(Self::unreadable());
        }
        if value.shape() != Shape::Map {
            return is_failure(&value.to_value()).then_some(findings);
        }
        for (tag, fields) in value.entries() {
            if tag.is_text(NO_STATES) {
                return Some(findings);
            }
            findings.states += 1;
            // Nearly every state is like this, and is not worth decoding.
            let mut unchanged = fields.entries().filter(|(key, value)| {
                (value.bytes() == TRUE && key.is_text("result"))
                    || (value.bytes() == EMPTY_MAP && key.is_text("changes"))
            });
            if unchanged.nth(1).is_some() && State::is_tag(tag.as_str()?) {
                continue;
            }
            let entry = (tag.to_value(), fields.to_value());
            let state = State::read(&entry)?;
            let list = match state.outcome {
                Outcome::Unchanged => continue,
                Outcome::Failed => &mut findings.failed,
                Outcome::RequisiteFailed => &mut findings.skipped,
                Outcome::Changed if !is_test => &mut findings.changed,
                Outcome::Changed | Outcome::WouldChange => &mut findings.pending,
            };
            list.push(StateName::of(&state));
        }
        for list in [
            &mut findings.failed,
            &mut findings.skipped,
            &mut findings.pending,
            &mut findings.changed,
        ] {
            list.sort_unstable();
            list.dedup();
        }
        (findings.states > 0).then_some(findings)
    }

    pub(super) fn unreadable() -> Self {
        Self {
            is_unreadable: true,
            ..Self::default()
        }
    }

    /// The states did not compile, or the top file gives none.
    pub fn has_run_no_state(&self) -> bool {
        self.states == 0 && !self.is_unreadable
    }

    pub fn status(&self) -> Status {
        match self {
            _ if self.is_unreadable => Status::Unknown,
            Self { states: 0, .. } => Status::Failed,
            _ if !self.failed.is_empty() || !self.skipped.is_empty() => Status::Failed,
            _ if !self.pending.is_empty() => Status::Drifted,
            _ => Status::InSync,
        }
    }

    /// `motd, ntp would change`.
    pub fn headline(&self) -> String {
        let names = |states: &[StateName]| some_of(states.iter().map(|it| &it.id), 2);
        match self.status() {
            Status::Unknown => "its return is empty or damaged".into(),
            Status::Failed if self.states == 0 => "no state ran".into(),
            Status::Failed if self.failed.is_empty() => format!("{} not run", names(&self.skipped)),
            Status::Failed => format!("{} failed", names(&self.failed)),
            Status::Drifted => format!("{} would change", names(&self.pending)),
            _ if self.changed.is_empty() => counted(self.states, "state"),
            _ => format!(
                "{}, {} changed",
                counted(self.states, "state"),
                number(self.changed.len())
            ),
        }
    }
}

/// Whether the states did not compile, or the function raised an exception.
fn is_failure(value: &Value) -> bool {
    match value.as_list().and_then(|it| it.first()?.as_str()) {
        Some(message) => blocked_by(value).is_none() && !message.contains(" is disabled"),
        None => value.as_str().is_some_and(|it| it.starts_with(RAISED)),
    }
}

impl StateName {
    pub fn of(state: &State) -> Self {
        let kept = |raw: &str| text::abridged(&redact::text(raw), MAX_NAME);
        Self {
            id: kept(state.id()),
            sls: kept(state.fields.text("__sls__").unwrap_or_default()),
        }
    }

    /// Stands for the states of a highstate that ran none.
    pub fn none() -> Self {
        Self {
            id: "(no state ran)".into(),
            sls: String::new(),
        }
    }

    /// False if masking, escaping or cutting may have changed it, so that Salt would not find it.
    pub fn is_whole(&self) -> bool {
        let is_whole = |it: &str| {
            !it.is_empty()
                && !it.contains(redact::MASK)
                && !it.contains('\\')
                && it.chars().count() < MAX_NAME
        };
        is_whole(&self.id) && is_whole(&self.sls)
    }
}

impl Status {
    pub fn words(self) -> &'static str {
        match self {
            Self::InSync => "in sync",
            _ => self.into(),
        }
    }
}
