//! Decides which keys an action applies to. Salt's wheel would take each id for a glob.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use strum::VariantArray;

use super::MinionId;
use super::data::time::Moment;

/// An id with several keys goes by the first of these.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    VariantArray,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum KeyState {
    Accepted,
    Pending,
    Rejected,
    /// It came with an id that has another key.
    Denied,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Key {
    pub id: MinionId,
    pub state: KeyState,
    /// As `salt-key -f` prints it. `None` if the master did not give it.
    pub fingerprint: Option<String>,
    /// As `key.finger` prints it on the minion, if that is known to differ, as it does from 3008.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minion_fingerprint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Accept,
    Reject,
    Delete,
    /// Deletes the accepted key of a rebuilt host, and accepts its denied one.
    Replace,
    /// Deletes the keys of minions that do not answer.
    Retire,
}

/// What the operator asked for.
#[derive(Clone, Debug)]
pub struct Request {
    pub action: Action,
    pub ids: BTreeSet<MinionId>,
    /// Act only on keys in this state.
    pub state: Option<KeyState>,
    /// Act only on the key that has it.
    pub fingerprint: Option<Fingerprint>,
}

/// As the operator typed or pasted it, reduced to its lower-case digits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fingerprint(String);

/// What the operator reviews.
#[derive(Clone, Debug)]
pub struct Plan {
    pub action: Action,
    pub keys: Vec<Key>,
    /// The other keys of the same ids. A replacement deletes them, and any other action leaves them.
    pub others: Vec<Key>,
    pub refused: Vec<(MinionId, Refusal)>,
    pub made_at: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    NoKey,
    AlreadyDone,
    /// Its key is in this state, which the action does not take.
    Is(KeyState),
    NeedsReplacing,
    OtherFingerprint,
    Answers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    /// Its keys are not those that were reviewed, so nothing was done.
    Changed,
    /// It was heard after the review, so nothing was done.
    Answered,
    /// Salt left it as it was.
    Unchanged,
    /// The key that it was to replace is deleted, and Salt did not accept it.
    HalfReplaced,
    /// Another key took its place at the last moment, and has been deleted.
    Swapped,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "give a whole fingerprint, as `salt-call --local key.finger` prints it on the minion: pairs of hex digits with colons"
)]
pub struct NotAFingerprint;

impl Key {
    pub fn new(id: MinionId, state: KeyState, fingerprint: Option<String>) -> Self {
        Self {
            id,
            state,
            fingerprint,
            minion_fingerprint: None,
        }
    }
}

impl KeyState {
    /// Salt's name for the keys in this state.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Accepted => "minions",
            Self::Pending => "minions_pre",
            Self::Rejected => "minions_rejected",
            Self::Denied => "minions_denied",
        }
    }
}

impl Action {
    /// The states that it takes a key from.
    fn takes(self) -> &'static [KeyState] {
        match self {
            Self::Accept => &[KeyState::Pending],
            Self::Reject => &[KeyState::Pending, KeyState::Accepted],
            Self::Replace => &[KeyState::Denied],
            Self::Delete | Self::Retire => KeyState::VARIANTS,
        }
    }

    /// The state that it puts a key in.
    pub fn result(self) -> Option<KeyState> {
        match self {
            Self::Accept | Self::Replace => Some(KeyState::Accepted),
            Self::Reject => Some(KeyState::Rejected),
            Self::Delete | Self::Retire => None,
        }
    }

    /// Whether it is only for minions that do not answer.
    pub fn needs_silence(self) -> bool {
        matches!(self, Self::Replace | Self::Retire)
    }

    pub fn past_tense(self) -> &'static str {
        match self {
            Self::Accept | Self::Replace => "accepted",
            Self::Reject => "rejected",
            Self::Delete | Self::Retire => "deleted",
        }
    }
}

impl Request {
    pub fn new(action: Action, ids: impl IntoIterator<Item = MinionId>) -> Self {
        Self {
            action,
            ids: ids.into_iter().collect(),
            state: None,
            fingerprint: None,
        }
    }

    /// `all` holds every key of these ids, sorted.
    pub fn plan(&self, all: &[Key], now: Moment) -> Plan {
        let mut plan = Plan {
            action: self.action,
            keys: Vec::new(),
            others: Vec::new(),
            refused: Vec::new(),
            made_at: now,
        };
        for id in &self.ids {
            let own = keys_of(all, id);
            let (taken, others): (Vec<_>, Vec<_>) = own
                .iter()
                .cloned()
                .partition(|it| self.is_meant(it) && self.action.takes().contains(&it.state));
            if taken.is_empty() {
                plan.refused.push((id.clone(), self.refusal(own)));
            } else if self.action == Action::Accept
                && others.iter().any(|it| it.state == KeyState::Accepted)
            {
                // Salt would overwrite the accepted key without a word.
                plan.refused
                    .push((id.clone(), Refusal::Is(KeyState::Accepted)));
            } else {
                plan.keys.extend(taken);
                plan.others.extend(others);
            }
        }
        plan
    }

    fn is_meant(&self, key: &Key) -> bool {
        let mut own = key.fingerprint.iter().chain(&key.minion_fingerprint);
        self.state.is_none_or(|it| it == key.state)
            && (self.fingerprint.is_none() || own.any(|it| it.parse().ok() == self.fingerprint))
    }

    fn refusal(&self, own: &[Key]) -> Refusal {
        let meant: Vec<_> = own
            .iter()
            .filter(|it| self.is_meant(it))
            .map(|it| it.state)
            .collect();
        match (own.first(), meant.first()) {
            (None, _) => Refusal::NoKey,
            (_, None) if self.fingerprint.is_some() => Refusal::OtherFingerprint,
            _ if self.action == Action::Accept && meant.contains(&KeyState::Denied) => {
                Refusal::NeedsReplacing
            }
            (_, state)
                if self.action != Action::Replace
                    && state.is_some()
                    && state.copied() == self.action.result() =>
            {
                Refusal::AlreadyDone
            }
            (Some(key), _) => Refusal::Is(key.state),
        }
    }
}

/// `all` is sorted.
pub fn keys_of<'k>(all: &'k [Key], id: &MinionId) -> &'k [Key] {
    &all[all.partition_point(|it| it.id < *id)..all.partition_point(|it| it.id <= *id)]
}

impl Plan {
    pub fn ids(&self) -> BTreeSet<MinionId> {
        self.keys.iter().map(|it| it.id.clone()).collect()
    }

    /// Takes these ids out.
    pub fn remove(&mut self, ids: &BTreeSet<MinionId>) {
        self.keys.retain(|it| !ids.contains(&it.id));
        self.others.retain(|it| !ids.contains(&it.id));
    }

    /// The ids whose keys in `now` are not those that were reviewed.
    pub fn outdated(&self, now: &[Key]) -> BTreeSet<MinionId> {
        let mut reviewed = [&self.keys[..], &self.others].concat();
        reviewed.sort_unstable();
        let mut ids = self.ids();
        ids.retain(|id| keys_of(&reviewed, id) != keys_of(now, id));
        ids
    }

    /// Judged by the keys that the master has afterwards.
    pub fn outcome(&self, key: &Key, after: &[Key]) -> Outcome {
        let in_state = |state| keys_of(after, &key.id).iter().find(|it| it.state == state);
        match self.action.result().map(in_state) {
            None if in_state(key.state).is_none() => Outcome::Done,
            Some(Some(new)) if new.fingerprint == key.fingerprint => Outcome::Done,
            Some(Some(new)) if new.state == KeyState::Accepted && !self.others.contains(new) => {
                Outcome::Swapped
            }
            Some(None)
                if self.action == Action::Replace && !keys_of(&self.others, &key.id).is_empty() =>
            {
                Outcome::HalfReplaced
            }
            _ => Outcome::Unchanged,
        }
    }

    /// What to call one of [`Self::others`].
    pub fn fate_of_others(&self) -> &'static str {
        if self.action == Action::Replace {
            "will be deleted"
        } else {
            "stays"
        }
    }
}

impl Refusal {
    pub fn explain(self, action: Action) -> String {
        match (self, action) {
            (Self::NoKey, _) => "this master has no key with exactly this id".into(),
            (Self::AlreadyDone, _) => format!("already {}", action.past_tense()),
            (Self::NeedsReplacing, _) => "the master denied a second key for this id; if the host was rebuilt, replace the key".into(),
            (Self::OtherFingerprint, _) => "the key has another fingerprint, so it may be another host's".into(),
            (Self::Answers, Action::Replace) => "it still answers with its accepted key, so the denied one is another host's".into(),
            (Self::Answers, _) => "it answers now".into(),
            (Self::Is(KeyState::Rejected), Action::Accept) => "its key is rejected; delete that, and the minion sends it again".into(),
            (Self::Is(_), Action::Replace) => "it has no denied key".into(),
            (Self::Is(state), _) => format!("its key is {state}"),
        }
    }
}

impl Outcome {
    pub fn explain(self, action: Action) -> &'static str {
        match self {
            Self::Done if action == Action::Replace => "accepted, and the old one deleted",
            Self::Done => action.past_tense(),
            Self::HalfReplaced => {
                "not accepted by Salt, and the old one is deleted; see the master's log"
            }
            Self::Changed => "left alone: its keys have changed since the review",
            Self::Answered => "left alone: it has been heard since the review",
            Self::Unchanged => "not changed by Salt; see the master's log",
            Self::Swapped => {
                "another key took its place at the last moment; that one was accepted, and is deleted again"
            }
        }
    }
}

impl FromStr for Fingerprint {
    type Err = NotAFingerprint;

    fn from_str(text: &str) -> Result<Self, NotAFingerprint> {
        const SHORTEST: usize = 32;
        let digits: String = text
            .to_lowercase()
            .chars()
            .filter(|it| *it != ':' && !it.is_whitespace())
            .collect();
        let is_whole = digits.len() >= SHORTEST && digits.bytes().all(|it| it.is_ascii_hexdigit());
        is_whole.then_some(Self(digits)).ok_or(NotAFingerprint)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{:8}  {}",
            self.state,
            self.fingerprint.as_deref().unwrap_or("fingerprint unknown")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::KeyState::*;
    use super::*;

    fn key(state: KeyState, digit: char) -> Key {
        Key::new("web1".into(), state, Some(digit.to_string().repeat(32)))
    }

    fn plan(action: Action, fingerprint: Option<char>, keys: &[Key]) -> Plan {
        let fingerprint = fingerprint.map(|it| it.to_string().repeat(32).parse().unwrap());
        Request {
            fingerprint,
            ..Request::new(action, ["web1".into()])
        }
        .plan(keys, Moment(0))
    }

    #[test]
    fn each_refusal_names_its_cause() {
        let rebuilt = [key(Accepted, 'a'), key(Denied, 'b')];
        for (action, fingerprint, keys, expected) in [
            (Action::Delete, None, &[][..], Refusal::NoKey),
            (
                Action::Accept,
                None,
                &[key(Accepted, 'a')],
                Refusal::AlreadyDone,
            ),
            (
                Action::Accept,
                Some('B'),
                &[key(Accepted, 'a')],
                Refusal::OtherFingerprint,
            ),
            (
                Action::Accept,
                Some('b'),
                &[key(Pending, 'a')],
                Refusal::OtherFingerprint,
            ),
            (
                Action::Accept,
                None,
                &[key(Rejected, 'a')],
                Refusal::Is(Rejected),
            ),
            (
                Action::Accept,
                None,
                &[key(Accepted, 'a'), key(Pending, 'b')],
                Refusal::Is(Accepted),
            ),
            (Action::Accept, None, &rebuilt, Refusal::NeedsReplacing),
            (Action::Replace, Some('a'), &rebuilt, Refusal::Is(Accepted)),
        ] {
            let plan = plan(action, fingerprint, keys);
            assert_eq!(
                (plan.keys, plan.refused),
                (Vec::new(), vec![("web1".into(), expected)])
            );
        }
    }

    #[test]
    fn a_key_that_changes_after_the_review_is_noticed() {
        let plan = plan(
            Action::Replace,
            Some('B'),
            &[key(Accepted, 'a'), key(Denied, 'b')],
        );
        assert!(
            plan.outdated(&[key(Accepted, 'a'), key(Denied, 'b')])
                .is_empty()
        );
        assert_eq!(
            plan.outdated(&[key(Accepted, 'a'), key(Denied, 'c')]).len(),
            1
        );
        let outcomes =
            ['b', 'a', 'c'].map(|digit| plan.outcome(&plan.keys[0], &[key(Accepted, digit)]));
        assert_eq!(
            outcomes,
            [Outcome::Done, Outcome::Unchanged, Outcome::Swapped]
        );
        assert_eq!(
            plan.outcome(&plan.keys[0], &[key(Denied, 'b')]),
            Outcome::HalfReplaced
        );
    }

    #[test]
    fn a_fingerprint_is_whole_however_it_is_written() {
        let clean: Fingerprint = "ab".repeat(16).parse().unwrap();
        assert_eq!(
            format!(" {}\r\n", "AB:".repeat(16)).parse().ok(),
            Some(clean)
        );
        assert!("ab:cd".parse::<Fingerprint>().is_err() && "".parse::<Fingerprint>().is_err());
    }
}
