//! A fleet as data. `demo/README.md` explains the format.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::script::ScriptEntry;
use super::states::State;
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::keys::KeyState;
use crate::engine::protocol::master::Release;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    pub release: Release,
    /// Settings for the master's configuration file.
    #[serde(default)]
    pub config: Map<String, Json>,
    /// Whether to write a [`super::RecordEntry`] for everything that happens.
    #[cfg(feature = "internals")]
    #[serde(default)]
    pub record: bool,
    #[serde(default)]
    pub suggestions: Vec<Suggestion>,
    #[serde(default)]
    minions: Vec<Layer>,
    #[serde(default)]
    pub states: IndexMap<String, Vec<State>>,
    #[serde(default)]
    pub orchestrations: IndexMap<String, Vec<super::runners::StepSpec>>,
    #[serde(default)]
    pub script: Vec<ScriptEntry>,
    /// The text of each file of the roots, by a path that starts with `salt/` or `pillar/`.
    #[serde(default)]
    pub tree: BTreeMap<String, String>,
    /// What differs in a checkout of the roots: for a path, a text and its replacement.
    #[serde(default)]
    pub edits: BTreeMap<String, [String; 2]>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suggestion {
    pub target: String,
    pub about: String,
}

/// Fields of [`MinionSpec`]. They override what earlier layers set for the same minions.
#[derive(Clone, Debug, Deserialize)]
struct Layer {
    ids: Vec<String>,
    /// More layers, which are assigned to the minions in rotation.
    #[serde(default)]
    in_turn: Vec<Json>,
    #[serde(flatten)]
    spec: Map<String, Json>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MinionSpec {
    pub key: Key,
    pub power: Power,
    pub cache: Cache,
    pub cached_days_ago: Option<u64>,
    /// The grains that Salt and `_grains` modules compute.
    pub grains: Value,
    pub file_grains: Value,
    pub config_grains: Value,
    /// Added to the grains file since the minion last read it.
    pub unloaded_grains: Value,
    pub pillar: Value,
    /// Values in the master's cache that differ from the minion's.
    pub cached_grains: Value,
    pub cached_pillar: Value,
    /// How long a job takes to reach the minion.
    pub latency: DurationRange,
    /// How long a job that does some work takes.
    pub pace: DurationRange,
    pub packages: BTreeMap<String, String>,
    /// Whether each service is running.
    pub services: BTreeMap<String, bool>,
    pub files: BTreeMap<String, String>,
    /// The state files of its highstate.
    pub top: Vec<String>,
    /// The ids of the states that fail here, each with its comment.
    pub failing: BTreeMap<String, String>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    #[default]
    Accepted,
    Pending,
    Rejected,
    /// The host was rebuilt: its old key is accepted and its new key is denied.
    Denied,
    Deleted,
}

impl Key {
    /// The state of the key that the host holds.
    pub fn state(self) -> Option<KeyState> {
        match self {
            Self::Accepted => Some(KeyState::Accepted),
            Self::Pending => Some(KeyState::Pending),
            Self::Rejected => Some(KeyState::Rejected),
            Self::Denied => Some(KeyState::Denied),
            Self::Deleted => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Power {
    #[default]
    Up,
    Down,
    /// Jobs are queued, and run after [`super::Act::Thaw`].
    Frozen,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cache {
    #[default]
    Present,
    Missing,
    Corrupt,
}

/// Overrides what a minion does with some jobs. The first matching rule applies.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// A glob. Without one, the rule matches every job except probes.
    pub fun: Option<String>,
    /// A glob on the first argument.
    pub arg: Option<String>,
    /// How many more jobs it applies to.
    pub times: Option<u32>,
    pub returns: Option<Value>,
    pub retcode: Option<i64>,
    pub takes: Option<DurationRange>,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    #[default]
    Returns,
    /// The minion returns, and a second host with the same id returns another value.
    Twice,
    /// The job never arrives.
    Missed,
    /// The job runs until [`super::Act::Finish`].
    Hangs,
    /// The job ends, but its return waits for [`super::Act::Finish`].
    Late,
    /// No return comes: it was lost, or the job's process died.
    Lost,
    /// The minion dies during the job.
    Crashes,
    /// The minion dies during the job and starts again.
    Restarts,
    /// The minion freezes during the job.
    Freezes,
}

/// A range of seconds, from which a random duration is picked.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct DurationRange(pub f64, pub f64);

impl DurationRange {
    pub fn pick(self, rng: &mut fastrand::Rng) -> Duration {
        // Squared, so that most durations are short and a few are long.
        seconds(self.0 + (self.1 - self.0) * rng.f64().powi(2))
    }
}

pub fn seconds(count: f64) -> Duration {
    Duration::try_from_secs_f64(count).unwrap_or_default()
}

impl Description {
    pub fn parse(text: &str) -> io::Result<Self> {
        toml::from_str(text).map_err(io::Error::other)
    }

    pub(super) fn expand(&self) -> io::Result<Vec<(MinionId, MinionSpec)>> {
        let mut fleet: IndexMap<String, Json> = IndexMap::new();
        for layer in &self.minions {
            let ids = layer.ids.iter().flat_map(|ids| expand_ids(ids, &fleet));
            let ids: Vec<_> = ids.collect();
            for (turn, id) in ids.into_iter().enumerate() {
                let entry = fleet.entry(id);
                let spec = entry.or_insert_with(|| Json::Object(Map::new()));
                merge_into(spec, &layer.spec);
                let extra = turn.checked_rem(layer.in_turn.len());
                if let Some(extra) = extra.and_then(|at| layer.in_turn[at].as_object()) {
                    merge_into(spec, extra);
                }
            }
        }
        let each = fleet.into_iter().map(|(id, mut spec)| {
            let placeholders = placeholders(&id, &mut spec);
            substitute(&mut spec, &placeholders);
            match serde_json::from_value(spec) {
                Ok(spec) => Ok((id.into(), spec)),
                Err(error) => Err(io::Error::other(format!("minion {id}: {error}"))),
            }
        });
        each.collect()
    }
}

/// `web{01..12}` expands to twelve ids, and `web*` to the matching ids of earlier layers.
fn expand_ids(pattern: &str, earlier: &IndexMap<String, Json>) -> Vec<String> {
    if pattern.contains('*') {
        let matching = earlier.keys().filter(|id| glob_matches(pattern, id));
        return matching.cloned().collect();
    }
    let range = || {
        let (head, rest) = pattern.split_once('{')?;
        let (numbers, tail) = rest.split_once('}')?;
        let (first, last) = numbers.split_once("..")?;
        let width = first.len();
        let numbers = first.parse::<u32>().ok()?..=last.parse().ok()?;
        Some(numbers.map(move |number| format!("{head}{number:0width$}{tail}")))
    };
    range().map_or_else(|| vec![pattern.to_owned()], Iterator::collect)
}

pub fn glob_matches(pattern: &str, text: &str) -> bool {
    glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(text))
}

fn merge_into(base: &mut Json, overrides: &Map<String, Json>) {
    for (key, value) in overrides {
        match (&mut base[key], value) {
            (slot @ Json::Object(_), Json::Object(inner)) => merge_into(slot, inner),
            (Json::Array(old), Json::Array(new)) if key == "rules" => {
                old.splice(..0, new.iter().cloned());
            }
            (slot, _) => *slot = value.clone(),
        }
    }
}

/// The values of `{id}`, of `{n}` (the number in the id), and of each name in the `fill` table.
fn placeholders(id: &str, spec: &mut Json) -> Vec<(String, String)> {
    let digits: String = id.chars().filter(char::is_ascii_digit).collect();
    let given = spec.as_object_mut().and_then(|map| map.remove("fill"));
    let given = given.iter().filter_map(Json::as_object).flatten();
    let given = given.filter_map(|(name, text)| Some((name.as_str(), text.as_str()?)));
    let all = given.chain([("id", id), ("n", digits.trim_start_matches('0'))]);
    all.map(|(name, text)| (format!("{{{name}}}"), text.to_owned()))
        .collect()
}

fn substitute(json: &mut Json, placeholders: &[(String, String)]) {
    match json {
        Json::String(text) if text.contains('{') => {
            for (placeholder, value) in placeholders {
                *text = text.replace(placeholder, value);
            }
        }
        Json::Array(items) => {
            for item in items {
                substitute(item, placeholders);
            }
        }
        Json::Object(map) => {
            for item in map.values_mut() {
                substitute(item, placeholders);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_expand_and_later_layers_win() {
        let text = r#"
            release = "3007.16"
            [[minions]]
            ids = ["web{08..10}", "db1"]
            grains = { ip = "10.0.0.{n}", os = "Rocky" }
            [[minions]]
            ids = ["web*"]
            in_turn = [{}, { grains.os = "Debian" }]
        "#;
        let fleet = Description::parse(text).unwrap().expand().unwrap();
        let lines = fleet.iter().map(|(id, spec)| {
            let grain = |name| spec.grains.text(name).unwrap();
            format!("{id} {} {}", grain("ip"), grain("os"))
        });
        assert_eq!(
            lines.collect::<Vec<_>>(),
            [
                "web08 10.0.0.8 Rocky",
                "web09 10.0.0.9 Debian",
                "web10 10.0.0.10 Rocky",
                "db1 10.0.0.1 Rocky"
            ]
        );
    }
}
