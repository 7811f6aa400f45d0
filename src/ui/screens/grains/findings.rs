//! What the grains screen has found, as rows and the detail of each.

use std::collections::BTreeSet;

use crate::engine::MinionId;
use crate::engine::data::text::{counted, number, some_of};
use crate::engine::data::value::Value;
use crate::engine::fleet::grains::audit::{Audit, Difference};
use crate::engine::fleet::grains::{Inspection, Source, Trap};
use crate::engine::results::returns::outline::{Outline, Tone};
use crate::engine::results::returns::{diff, headline};

pub enum Findings {
    Minion(Inspection),
    /// Two minions, and the grains in which each differs from the other.
    Pair([MinionId; 2], [Value; 2]),
    Audit(Audit),
}

/// A grain, or in an audit a minion.
pub struct FindingRow {
    pub name: String,
    pub word: String,
    pub text: String,
    pub tone: Tone,
}

/// The selection stays with its name when the rest is read again.
impl PartialEq for FindingRow {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Findings {
    pub fn pair(ids: [MinionId; 2], [one, other]: &[Value; 2]) -> Self {
        Self::Pair(ids, Difference::sides(one, other))
    }

    pub fn summary(&self, entries: usize) -> String {
        match self {
            Self::Minion(found) => {
                let (grains, stale) = (counted(found.grains.len(), "grain"), number(found.stale()));
                format!("{grains}, {stale} stale; a source with ? is inferred")
            }
            Self::Pair(..) => format!("they differ in {}", counted(entries, "live grain")),
            Self::Audit(audit) => audit.summary(),
        }
    }

    pub fn warnings(&self) -> Vec<&str> {
        let Self::Minion(found) = self else {
            return Vec::new();
        };
        found
            .traps
            .iter()
            .map(|trap| &trap.message)
            .chain(&found.gaps)
            .map(String::as_str)
            .collect()
    }

    pub fn entries(&self) -> Vec<FindingRow> {
        let entry = |name: &str, word: &str, text, tone| FindingRow {
            name: name.into(),
            word: word.into(),
            text,
            tone,
        };
        match self {
            Self::Minion(found) => {
                let grains = found.in_order().into_iter().map(|(name, grain)| {
                    let tone = match grain.source {
                        _ if found.has_problem(name) => Tone::Warning,
                        Source::Core => Tone::Muted,
                        _ => Tone::Plain,
                    };
                    entry(name, &grain.source_word(), grain.summary(), tone)
                });
                grains.collect()
            }
            Self::Pair(_, sides) => {
                let keys = sides.iter().filter_map(Value::as_map).flatten();
                let names: BTreeSet<_> = keys.filter_map(|(name, _)| name.as_str()).collect();
                let both = |name| {
                    sides
                        .each_ref()
                        .map(|side| side.get(name).map_or("(none)".into(), headline))
                };
                names
                    .into_iter()
                    .map(|name| entry(name, "", both(name).join(" → "), Tone::Plain))
                    .collect()
            }
            Self::Audit(audit) => {
                let stale = audit.stale.iter().map(|(id, found)| {
                    entry(id, "stale", some_of(found.names(), 5), Tone::Warning)
                });
                let uncached = audit
                    .uncached
                    .iter()
                    .map(|id| entry(id, "not cached", String::new(), Tone::Warning));
                let unchecked = audit
                    .unchecked
                    .iter()
                    .map(|(id, why)| entry(id, "not checked", why.clone(), Tone::Muted));
                let in_step = audit
                    .in_step
                    .iter()
                    .map(|id| entry(id, "in step", String::new(), Tone::Good));
                stale
                    .chain(uncached)
                    .chain(unchecked)
                    .chain(in_step)
                    .collect()
            }
        }
    }

    pub fn detail(&self, name: &str) -> Outline {
        let mut outline = Outline::default();
        match self {
            Self::Minion(found) => {
                outline = found
                    .grains
                    .get(name)
                    .map(|grain| grain.outline())
                    .unwrap_or_default();
                if let Some(target) = self
                    .trap(name)
                    .filter(|trap| trap.names(name))
                    .and_then(|trap| trap.target.as_ref())
                {
                    outline.push("target instead: ", target, Tone::Good);
                }
            }
            Self::Pair([one, other], sides) => {
                let [old, new] = sides
                    .each_ref()
                    .map(|side| Value::map(side.get(name).map(|value| (name, value.clone()))));
                outline = diff::between([one, other], &old, &new);
            }
            Self::Audit(audit) => match (audit.stale.get(name), audit.unchecked.get(name)) {
                (Some(found), _) => {
                    outline = diff::between(["cached", "live"], &found.cached, &found.live)
                }
                (_, Some(why)) => outline.push("", &format!("Not checked: {why}."), Tone::Plain),
                _ if audit.uncached.contains(name) => {
                    outline.push("", "The master has no grains for it.", Tone::Warning)
                }
                _ => outline.push("", "The master's copy equals its live grains.", Tone::Plain),
            },
        }
        outline
    }

    /// The trap that offers a target: this grain's if it has one, otherwise the first.
    pub fn trap(&self, name: &str) -> Option<&Trap> {
        let Self::Minion(found) = self else {
            return None;
        };
        found
            .traps
            .iter()
            .filter(|trap| trap.target.is_some())
            .min_by_key(|trap| !trap.names(name))
    }

    /// The minions that a refresh is offered for.
    pub fn to_refresh(&self) -> Vec<MinionId> {
        match self {
            Self::Minion(found) => vec![found.id.clone()],
            Self::Pair(..) => Vec::new(),
            Self::Audit(audit) => audit.to_refresh(),
        }
    }
}
