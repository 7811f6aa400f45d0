//! The simulated master's keys, and the wheel functions for them.

use std::io;
use std::time::Duration;

use strum::VariantArray;

use super::description::{Key, glob_matches};
use super::jobs::MinionStep;
use super::master::{Master, Step};
use crate::engine::data::value::Value;
use crate::engine::keys::KeyState;

impl Master {
    /// `None` for a function that is not simulated.
    pub fn wheel(&mut self, request: &Value) -> io::Result<Option<Value>> {
        let chosen = request
            .get("kwarg")
            .and_then(|it| it.get("match"))
            .cloned()
            .unwrap_or_default();
        let to = match request.text("fun") {
            Some("key.finger") => return Ok(Some(self.fingerprints(&chosen.python_str()))),
            Some("key.accept_dict") => Some(KeyState::Accepted),
            Some("key.reject_dict") => Some(KeyState::Rejected),
            Some("key.delete_dict") => None,
            _ => return Ok(None),
        };
        for &from in KeyState::VARIANTS {
            for id in chosen.texts(from.folder()) {
                if let Some(at) = self.minions.iter().position(|it| *it.id == *id) {
                    self.move_key(at, from, to)?;
                }
            }
        }
        Ok(Some(Value::map([])))
    }

    fn fingerprints(&self, globs: &str) -> Value {
        let ids = self.minions.iter().map(|it| &*it.id);
        let ids = ids.filter(|id| globs.split(',').any(|glob| glob_matches(glob, id)));
        Value::map(KeyState::VARIANTS.iter().map(|&state| {
            let known = ids
                .clone()
                .filter_map(|id| Some((id, self.folders.fingerprint(id, state)?.into())));
            (state.folder(), Value::map(known))
        }))
    }

    pub fn move_key(&mut self, at: usize, from: KeyState, to: Option<KeyState>) -> io::Result<()> {
        let minion = &mut self.minions[at];
        self.folders.move_key(&minion.id, from, to)?;
        // The host of a denied key does not hold the accepted one.
        if minion.spec.key.state() == Some(from) {
            minion.spec.key = match to {
                Some(KeyState::Accepted) => Key::Accepted,
                Some(_) => Key::Rejected,
                None => Key::Deleted,
            };
        }
        minion.indexed = false;
        let act = to.map_or("delete", |it| {
            if it == KeyState::Accepted {
                "accept"
            } else {
                "reject"
            }
        });
        let event = [
            ("id", (*minion.id).into()),
            ("act", act.into()),
            ("result", true.into()),
        ];
        self.fire("salt/key", Value::map(event));
        if to == Some(KeyState::Accepted) && !self.minions[at].is_down() {
            self.schedule(Duration::ZERO, Step::Minion(at, MinionStep::Boot));
        }
        Ok(())
    }
}
