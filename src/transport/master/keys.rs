//! Fingerprints and changes of keys, through Salt's wheel.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};
use strum::VariantArray;

use super::Master;
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::keys::{Key, KeyState};
use crate::engine::target::pattern::escape_glob;
use crate::transport::call::{self, MasterCall};
use crate::transport::{Error, gate};

/// The master tries each glob on each key, so for more ids it is quicker to ask for all.
const MAX_GLOBS: usize = 50;

impl Master {
    /// Every key of these ids, or of all, sorted.
    pub async fn fingerprints(&self, ids: Option<&BTreeSet<MinionId>>) -> Result<Vec<Key>, Error> {
        let globs = match ids {
            Some(ids) if ids.is_empty() => return Ok(Vec::new()),
            // Salt splits at commas.
            Some(ids) if ids.len() <= MAX_GLOBS => {
                Vec::from_iter(ids.iter().map(|id| escape_glob(id).replace(',', "?"))).join(",")
            }
            _ => "*".into(),
        };
        let ask = |fun| {
            self.0
                .call(MasterCall::wheel(fun, [("match", globs.as_str().into())]))
        };
        let mut answer = ask("key.finger").await?;
        let public_keys = if ids.is_some() && self.info().release.is_none_or(|it| it.major >= 3008)
        {
            // The master's own fingerprint is enough for a user who may not call this.
            ask("key.print").await.unwrap_or_default()
        } else {
            Value::Nil
        };
        let mut keys = Vec::new();
        for &state in KeyState::VARIANTS {
            for (id, fingerprint) in
                call::entries(answer.remove(state.folder()).unwrap_or_default())
            {
                let public_key = public_keys
                    .get(state.folder())
                    .and_then(|it| first_text(it.get(&id)?));
                let key = Key::new(id, state, first_text(&fingerprint).map(Into::into));
                let minion_fingerprint = public_key
                    .map(minion_fingerprint)
                    .filter(|it| Some(it) != key.fingerprint.as_ref());
                keys.push(Key {
                    minion_fingerprint,
                    ..key
                });
            }
        }
        keys.retain(|key| ids.is_none_or(|ids| ids.contains(&key.id)));
        keys.sort_unstable();
        keys.dedup();
        Ok(keys)
    }

    /// Puts exactly these keys in that state, or deletes them.
    pub async fn move_keys(&self, keys: &[Key], to: Option<KeyState>) -> Result<(), Error> {
        if !keys.is_empty() {
            self.0.call(key_change(keys, to)).await?;
        }
        Ok(())
    }

    /// Fails where read-only mode or the ACL would refuse [`Self::move_keys`]. It sends nothing.
    pub fn may_move_keys(&self, to: Option<KeyState>) -> Result<(), Error> {
        gate::check(&key_change(&[], to), self.info(), &self.0.access).map(drop)
    }
}

/// Of several denied keys, Salt accepts the first.
fn first_text(value: &Value) -> Option<&str> {
    let first = value.as_list().and_then(<[_]>::first).unwrap_or(value);
    first.as_str().filter(|it| !it.is_empty())
}

/// A minion hashes the lines between the first and the last. From 3008 the master hashes them all.
fn minion_fingerprint(public_key: &str) -> String {
    let lines: Vec<_> = public_key
        .lines()
        .filter(|it| !it.trim().is_empty())
        .collect();
    let body = lines
        .get(1..lines.len().saturating_sub(1))
        .unwrap_or_default();
    let digest = Sha256::digest(body.join("\n") + "\n");
    Vec::from_iter(digest.iter().map(|byte| format!("{byte:02x}"))).join(":")
}

/// The functions that end in `_dict` take ids as they are, and not as globs.
fn key_change(keys: &[Key], to: Option<KeyState>) -> MasterCall {
    let ids = |state| {
        keys.iter()
            .filter(move |it| it.state == state)
            .map(|it| &*it.id)
    };
    let states = KeyState::VARIANTS
        .iter()
        .filter(|state| ids(**state).next().is_some());
    let chosen = (
        "match",
        Value::map(states.map(|state| (state.folder(), Value::list(ids(*state))))),
    );
    match to {
        Some(KeyState::Accepted) => {
            MasterCall::wheel("key.accept_dict", [chosen, ("include_denied", true.into())])
        }
        Some(_) => MasterCall::wheel(
            "key.reject_dict",
            [chosen, ("include_accepted", true.into())],
        ),
        None => MasterCall::wheel("key.delete_dict", [chosen]),
    }
}
