//! A fleet as a file, for use without a master: ids, grains, nodegroups and some settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Settings;
use crate::engine::MinionId;
use crate::engine::call::redact::{self, MASK, Secrets};
use crate::engine::data::value::{Place, Unknown, Value};
use crate::engine::fleet::packed::Node;
use crate::engine::fleet::{Fleet, MinionSet};
use crate::engine::protocol::master::{Absence, CacheEntry, MasterInfo, Nodegroups};

const VERSION: u32 = 1;
/// JSON has only string keys. Any other key is this, followed by its own JSON.
const TYPED_KEY: &str = "!!";

pub type Folders = indexmap::IndexMap<String, Vec<String>>;

#[derive(Serialize, Deserialize)]
pub struct Export {
    #[serde(default)]
    version: u32,
    #[serde(default)]
    release: Option<String>,
    /// `None` if they could not be read.
    #[serde(default = "no_groups")]
    nodegroups: Option<Nodegroups>,
    #[serde(default)]
    pub settings: Option<Settings>,
    /// The master's folders for each environment, if they are known.
    #[serde(default)]
    pub file_roots: Option<Folders>,
    #[serde(default)]
    pub pillar_roots: Option<Folders>,
    minions: BTreeMap<MinionId, Minion>,
}

#[derive(Serialize, Deserialize)]
struct Minion {
    /// `None` if the master had none.
    grains: Option<Grains>,
}

/// As msgpack.
struct Grains(Vec<u8>);

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("it is not a file that `saltscope fleet --export` writes: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("a newer saltscope wrote it; upgrade, or export it again with this one")]
    Newer,
}

fn no_groups() -> Option<Nodegroups> {
    Some(Nodegroups::default())
}

fn without_secrets(group: &Value) -> Value {
    match group {
        Value::Str(target) => redact::target(target).into(),
        Value::List(items) => Value::list(items.iter().map(without_secrets)),
        _ => group.clone(),
    }
}

impl Export {
    /// Every value that looks like a secret is masked, and is unknown to whoever reads the file.
    pub fn new(fleet: &Fleet, among: &MinionSet, master: &MasterInfo, secrets: &Secrets) -> Self {
        let minion = |minion| {
            let grains = fleet
                .grains(minion)
                .ok()
                .map(|it| Grains(secrets.value(&it).to_msgpack()));
            (fleet.id(minion).clone(), Minion { grains })
        };
        Self {
            version: VERSION,
            release: master.release.map(|it| it.to_string()),
            nodegroups: master.nodegroups.as_ref().map(|groups| {
                groups
                    .iter()
                    .map(|(name, group)| (name.clone(), without_secrets(group)))
                    .collect()
            }),
            settings: None,
            file_roots: None,
            pillar_roots: None,
            minions: among.iter().map(minion).collect(),
        }
    }

    pub fn parse(text: &str) -> Result<Self, ExportError> {
        let export: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        (export.version <= VERSION)
            .then_some(export)
            .ok_or(ExportError::Newer)
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = &MinionId> {
        self.minions.keys()
    }

    pub fn entry(&self, id: &str) -> CacheEntry {
        let grains = self.minions.get(id).and_then(|it| it.grains.as_ref());
        CacheEntry::Split {
            grains: grains.map(|it| it.0.clone()).ok_or(Absence::Uncached),
            pillar: Err(Absence::Inaccessible(
                "an exported fleet has no pillar".into(),
            )),
            pillarenv: None,
        }
    }

    pub fn master_info(&self) -> MasterInfo {
        MasterInfo {
            name: "export".into(),
            identity: "export".into(),
            release: self.release.as_ref().and_then(|it| it.parse().ok()),
            release_source: "from the exported fleet".into(),
            nodegroups: self.nodegroups.clone(),
            ..MasterInfo::default()
        }
    }
}

impl std::fmt::Debug for Export {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Export({} minions)", self.minions.len())
    }
}

impl Serialize for Grains {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut value = Node::new(&self.0).to_value();
        to_json(&mut value);
        value.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Grains {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut value = Value::deserialize(input)?;
        if value.as_map().is_none() {
            return Err(serde::de::Error::custom(
                "a minion's grains must be an object",
            ));
        }
        from_json(&mut value);
        Ok(Self(value.to_msgpack()))
    }
}

fn to_json(value: &mut Value) {
    match value {
        Value::Map(entries) => {
            for (key, inner) in entries {
                if key.as_str().is_none_or(|it| it.starts_with(TYPED_KEY)) {
                    *key = format!(
                        "{TYPED_KEY}{}",
                        serde_json::to_string(key).unwrap_or_default()
                    )
                    .into();
                }
                to_json(inner);
            }
        }
        Value::List(items) => {
            for item in items {
                to_json(item);
            }
        }
        Value::Bin(_) | Value::Ext(..) => *value = MASK.into(),
        _ => {}
    }
}

fn from_json(value: &mut Value) {
    match value {
        Value::Map(entries) => {
            for (key, inner) in entries {
                let typed = key
                    .as_str()
                    .and_then(|it| serde_json::from_str(it.strip_prefix(TYPED_KEY)?).ok());
                *key = typed.unwrap_or(std::mem::take(key));
                from_json(inner);
            }
        }
        Value::List(items) => {
            for item in items {
                from_json(item);
            }
        }
        Value::Str(text) if text.contains(MASK) => {
            *value = (&Unknown::new(
                Place::default(),
                "the export leaves out a grain that may be a secret",
            ))
                .into();
        }
        _ => {}
    }
}
