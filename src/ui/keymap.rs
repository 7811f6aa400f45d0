//! The one table of actions, from which dispatch, footer, help and palette all come.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Deserialize;
use toml::Spanned;

use super::key::Key;
use crate::config::console::{Source, TomlError};

/// The scope of the actions that work on every screen.
pub const GLOBAL: &str = "global";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Risk {
    Reads,
    /// Leads to a job on minions, so read-only mode hides it.
    Publishes,
}

#[derive(Clone, Copy, Debug)]
pub struct Binding<A> {
    /// The action's name in `keys.toml`.
    pub name: &'static str,
    /// May be empty: the palette offers every action.
    pub keys: &'static [&'static str],
    pub action: A,
    pub help: &'static str,
    /// Its word in the footer. The footer is cut to fit, so put the most useful first.
    pub hint: Option<&'static str>,
    pub risk: Risk,
    pub yields: bool,
}

impl<A: Copy> Binding<A> {
    pub const fn new(
        name: &'static str,
        keys: &'static [&'static str],
        action: A,
        help: &'static str,
    ) -> Self {
        Self {
            name,
            keys,
            action,
            help,
            hint: None,
            risk: Risk::Reads,
            yields: false,
        }
    }

    pub const fn hint(mut self, word: &'static str) -> Self {
        self.hint = Some(word);
        self
    }

    /// It gives up a default key that `keys.toml` uses, so that a file written without it still loads.
    pub const fn yielding(mut self) -> Self {
        self.yields = true;
        self
    }

    pub const fn may_publish(mut self) -> Self {
        self.risk = Risk::Publishes;
        self
    }
}

/// A binding with its current keys, after `keys.toml` is applied.
#[derive(Clone, Debug)]
pub struct BoundAction {
    pub scope: &'static str,
    /// Its index in the scope's table.
    pub index: usize,
    pub name: &'static str,
    pub keys: Vec<Key>,
    pub help: &'static str,
    pub hint: Option<&'static str>,
    pub risk: Risk,
    pub yields: bool,
}

impl BoundAction {
    pub fn all_of<A>(scope: &'static str, table: &[Binding<A>]) -> Vec<Self> {
        let entry = |(index, binding): (usize, &Binding<A>)| Self {
            scope,
            index,
            name: binding.name,
            keys: binding
                .keys
                .iter()
                .filter_map(|key| key.parse().ok())
                .collect(),
            help: binding.help,
            hint: binding.hint,
            risk: binding.risk,
            yields: binding.yields,
        };
        let is_valid =
            |binding: &Binding<A>| binding.keys.iter().all(|key| key.parse::<Key>().is_ok());
        debug_assert!(table.iter().all(is_valid), "a key of {scope} is misspelled");
        table.iter().enumerate().map(entry).collect()
    }

    /// Whether it is another action that is in force on a screen where this one is.
    fn meets(&self, other: &Self) -> bool {
        if other.scope == self.scope {
            other.index != self.index
        } else {
            other.scope == GLOBAL || self.scope == GLOBAL
        }
    }

    pub fn listed_keys(&self) -> String {
        let keys: Vec<_> = self.keys.iter().map(Key::to_string).collect();
        keys.join(" ")
    }
}

#[derive(Clone, Debug)]
pub struct Keymap(Vec<BoundAction>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "a key in quotes, or a list of them")]
enum Keys {
    One(String),
    Many(Vec<String>),
}

#[derive(Debug, thiserror::Error)]
enum UnknownAction {
    #[error("there is no screen `{0}`; use one of {1}")]
    Screen(String, String),
    #[error("[{0}] has no action `{1}`; it has {2}")]
    Name(String, String, String),
}

impl Keymap {
    pub fn new(entries: Vec<BoundAction>) -> Self {
        Self(entries)
    }

    #[cfg(test)]
    pub fn entries(&self) -> &[BoundAction] {
        &self.0
    }

    pub fn of(&self, scope: &'static str) -> impl Iterator<Item = &BoundAction> {
        self.0.iter().filter(move |entry| entry.scope == scope)
    }

    /// The entry called `scope.name`.
    pub fn named(&self, path: &str) -> Option<&BoundAction> {
        let path = path.split_once('.')?;
        self.0
            .iter()
            .find(|entry| (entry.scope, entry.name) == path)
    }

    /// Applies `keys.toml`: a table for each scope, from an action's name to its keys.
    pub fn rebound(mut self, source: &Source) -> Result<Self, TomlError> {
        let scopes: BTreeMap<String, BTreeMap<String, Spanned<Keys>>> = source.parse()?;
        let mut changed = Vec::new();
        for (scope, actions) in scopes {
            for (name, keys) in actions {
                let span = keys.span();
                let mistake =
                    |error: &dyn Display| source.mistake(span.clone(), &error.to_string());
                let at = self.position(&scope.to_lowercase(), &name.to_lowercase());
                let at = at.map_err(|error| mistake(&error))?;
                let keys = match keys.into_inner() {
                    Keys::One(key) => vec![key],
                    Keys::Many(keys) => keys,
                };
                let keys = keys.iter().map(|key| key.parse()).collect::<Result<_, _>>();
                self.0[at].keys = keys.map_err(|error| mistake(&error))?;
                changed.push((at, span));
            }
        }
        let taken: Vec<_> = changed.iter().map(|(at, _)| self.0[*at].clone()).collect();
        for (at, entry) in self.0.iter_mut().enumerate() {
            if entry.yields && changed.iter().all(|(other, _)| *other != at) {
                let rivals: Vec<_> = taken
                    .iter()
                    .filter(|it| it.meets(entry))
                    .flat_map(|it| it.keys.clone())
                    .collect();
                entry.keys.retain(|key| !rivals.contains(key));
            }
        }
        for (at, span) in changed {
            if let Some(message) = self.clash(&self.0[at]) {
                return Err(source.mistake(span, &message));
            }
        }
        Ok(self)
    }

    fn position(&self, scope: &str, name: &str) -> Result<usize, UnknownAction> {
        let is_wanted = |entry: &BoundAction| (entry.scope, entry.name) == (scope, name);
        self.0.iter().position(is_wanted).ok_or_else(|| {
            let in_scope = self.0.iter().filter(|entry| entry.scope == scope);
            let names: Vec<_> = in_scope.map(|entry| entry.name).collect();
            if !names.is_empty() {
                return UnknownAction::Name(scope.into(), name.into(), names.join(", "));
            }
            let mut scopes: Vec<_> = self.0.iter().map(|entry| entry.scope).collect();
            scopes.dedup();
            UnknownAction::Screen(scope.into(), scopes.join(", "))
        })
    }

    /// Reports another action on the same screen that uses one of this entry's keys.
    pub fn clash(&self, entry: &BoundAction) -> Option<String> {
        self.0
            .iter()
            .filter(|other| other.meets(entry))
            .find_map(|other| {
                let key = entry.keys.iter().find(|key| other.keys.contains(key))?;
                Some(format!(
                    "`{key}` is the key of both {}.{} and {}.{}; change one of them",
                    entry.scope, entry.name, other.scope, other.name
                ))
            })
    }
}
