//! A fleet as data. `demo/README.md` explains the format.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value as Json};

use super::script::Cue;
use super::states::State;
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::protocol::master::Release;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    #[serde(deserialize_with = "release")]
    pub release: Release,
    /// Lines for the master's configuration file.
    #[serde(default)]
    pub config: Map<String, Json>,
    /// Whether to keep a [`super::LedgerEntry`] of all that happens.
    #[serde(default)]
    pub record: bool,
    #[serde(default)]
    pub suggestions: Vec<Suggestion>,
    #[serde(default)]
    minions: Vec<Layer>,
    #[serde(default)]
    pub states: IndexMap<String, Vec<State>>,
    #[serde(default)]
    pub script: Vec<Cue>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suggestion {
    pub target: String,
    pub about: String,
}

/// Fields of [`Traits`], laid over those that earlier layers gave the same minions.
#[derive(Clone, Debug, Deserialize)]
struct Layer {
    ids: Vec<String>,
    /// Layers that the minions take in turn.
    #[serde(default)]
    in_turn: Vec<Json>,
    #[serde(flatten)]
    traits: Map<String, Json>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Traits {
    pub key: Key,
    pub power: Power,
    pub cache: Cache,
    /// Those that Salt and `_grains` modules compute.
    pub grains: Value,
    pub file_grains: Value,
    pub config_grains: Value,
    /// Added to the grains file since the minion last read it.
    pub unloaded_grains: Value,
    pub pillar: Value,
    /// Where the master's copies differ.
    pub cached_grains: Value,
    pub cached_pillar: Value,
    /// How long a job takes to reach it.
    pub latency: Span,
    /// How long a job that does some work takes.
    pub pace: Span,
    pub packages: BTreeMap<String, String>,
    /// Whether each is running.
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
    /// Rebuilt: its old key is accepted and its new one denied.
    Denied,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Power {
    #[default]
    Up,
    Down,
    /// Jobs wait for it, and run once it thaws.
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

/// What a minion does with some jobs, in place of the usual. The first rule that fits applies.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// A glob. Without one, the rule fits every job but the probes.
    pub fun: Option<String>,
    /// A glob on the first argument.
    pub arg: Option<String>,
    /// How many more jobs it applies to.
    pub times: Option<u32>,
    pub returns: Option<Value>,
    pub retcode: Option<i64>,
    pub takes: Option<Span>,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    #[default]
    Returns,
    /// It returns, and so does a twin with its id, with another value.
    Twice,
    /// The job never arrives.
    Missed,
    /// It runs until told to finish.
    Hangs,
    /// It ends, and its return waits until told to finish.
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

/// Some time between two numbers of seconds.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Span(pub f64, pub f64);

impl Span {
    pub fn pick(self, dice: &mut fastrand::Rng) -> Duration {
        // Squared, so that most are quick and a few straggle.
        seconds(self.0 + (self.1 - self.0) * dice.f64().powi(2))
    }
}

pub fn seconds(count: f64) -> Duration {
    Duration::try_from_secs_f64(count).unwrap_or_default()
}

impl Description {
    pub fn parse(text: &str) -> io::Result<Self> {
        toml::from_str(text).map_err(io::Error::other)
    }

    pub(super) fn expand(&self) -> io::Result<Vec<(MinionId, Traits)>> {
        let mut fleet: IndexMap<String, Json> = IndexMap::new();
        for layer in &self.minions {
            let ids: Vec<_> = layer
                .ids
                .iter()
                .flat_map(|ids| named(ids, &fleet))
                .collect();
            for (turn, id) in ids.into_iter().enumerate() {
                let entry = fleet.entry(id);
                let traits = entry.or_insert_with(|| Json::Object(Map::new()));
                lay_over(traits, &layer.traits);
                let extra = turn.checked_rem(layer.in_turn.len());
                if let Some(extra) = extra.and_then(|at| layer.in_turn[at].as_object()) {
                    lay_over(traits, extra);
                }
            }
        }
        let each = fleet.into_iter().map(|(id, mut traits)| {
            let blanks = blanks(&id, &mut traits);
            fill_in(&mut traits, &blanks);
            match serde_json::from_value(traits) {
                Ok(traits) => Ok((id.into(), traits)),
                Err(error) => Err(io::Error::other(format!("minion {id}: {error}"))),
            }
        });
        each.collect()
    }
}

/// `web{01..12}` is twelve ids, and `web*` is those of earlier layers that fit.
fn named(pattern: &str, earlier: &IndexMap<String, Json>) -> Vec<String> {
    if pattern.contains('*') {
        let fitting = earlier.keys().filter(|id| fits(pattern, id));
        return fitting.cloned().collect();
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

pub fn fits(pattern: &str, text: &str) -> bool {
    glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(text))
}

fn lay_over(below: &mut Json, above: &Map<String, Json>) {
    for (key, value) in above {
        match (&mut below[key], value) {
            (slot @ Json::Object(_), Json::Object(inner)) => lay_over(slot, inner),
            (Json::Array(old), Json::Array(new)) if key == "rules" => {
                old.splice(..0, new.iter().cloned());
            }
            (slot, _) => *slot = value.clone(),
        }
    }
}

/// What stands for `{id}`, for `{n}`, the number in the id, and for each name in the `fill` table.
fn blanks(id: &str, traits: &mut Json) -> Vec<(String, String)> {
    let digits: String = id.chars().filter(char::is_ascii_digit).collect();
    let given = traits.as_object_mut().and_then(|map| map.remove("fill"));
    let given = given.iter().filter_map(Json::as_object).flatten();
    let given = given.filter_map(|(name, text)| Some((name.as_str(), text.as_str()?)));
    let all = given.chain([("id", id), ("n", digits.trim_start_matches('0'))]);
    all.map(|(name, text)| (format!("{{{name}}}"), text.to_owned()))
        .collect()
}

fn fill_in(json: &mut Json, blanks: &[(String, String)]) {
    match json {
        Json::String(text) if text.contains('{') => {
            for (blank, filling) in blanks {
                *text = text.replace(blank, filling);
            }
        }
        Json::Array(items) => items.iter_mut().for_each(|item| fill_in(item, blanks)),
        Json::Object(map) => map.values_mut().for_each(|item| fill_in(item, blanks)),
        _ => {}
    }
}

fn release<'de, D: Deserializer<'de>>(input: D) -> Result<Release, D::Error> {
    let text = String::deserialize(input)?;
    text.parse().map_err(serde::de::Error::custom)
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
        let lines = fleet.iter().map(|(id, traits)| {
            let grain = |name| traits.grains.text(name).unwrap();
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
