//! Target matching. As in Salt, the master uses its cache and each minion uses its live data.

use std::collections::HashSet;
use std::sync::Arc;

use super::description::Key;
use super::minion::Minion;
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::fleet::Fleet;
use crate::engine::protocol::event::Load;
use crate::engine::protocol::master::{Absence, CacheEntry, MasterInfo};
use crate::engine::protocol::publish::{Call, TargetBody, WireTarget};
use crate::engine::target::{self, Verdict};

pub struct Matcher {
    master: MasterInfo,
    cached: Arc<Fleet>,
    live: Arc<Fleet>,
}

#[derive(Default)]
pub struct TargetMatch {
    pub expected: Vec<MinionId>,
    pub missing: Vec<MinionId>,
    /// The indices of the minions that match the target.
    pub matching: Vec<usize>,
}

impl Matcher {
    pub fn new(master: MasterInfo) -> Self {
        Self {
            master,
            cached: Arc::default(),
            live: Arc::default(),
        }
    }

    pub fn match_target(&mut self, load: &Load, minions: &mut [Minion]) -> TargetMatch {
        let Some(wire) = &load.target else {
            return TargetMatch::default();
        };
        self.reindex(minions);
        let forecast = target::match_published(wire, &self.cached, &self.master);
        let matching = target::match_published(wire, &self.live, &self.master).matching;
        let matching: HashSet<_> = matching.iter().map(|at| self.live.id(at)).collect();
        let expected = forecast.master_expects.iter();
        TargetMatch {
            expected: expected.map(|at| self.cached.id(at).clone()).collect(),
            missing: forecast.missing,
            matching: (0..minions.len())
                .filter(|&at| matching.contains(&minions[at].id))
                .collect(),
        }
    }

    fn reindex(&mut self, minions: &mut [Minion]) {
        if minions.iter().all(|minion| minion.indexed) {
            return;
        }
        for minion in &mut *minions {
            minion.indexed = true;
        }
        let index = |data: fn(&Minion) -> Option<(&Value, &Value)>| {
            let has_key = |it: &&Minion| matches!(it.spec.key, Key::Accepted | Key::Denied);
            let entries = minions.iter().filter(has_key);
            let entries = entries.map(|it| (it.id.clone(), entry(data(it))));
            Arc::new(Fleet::new(entries))
        };
        self.cached = index(|it| it.cached.as_ref().map(|(grains, pillar)| (grains, pillar)));
        self.live = index(|it| Some((&it.grains, &it.spec.pillar)));
    }
}

fn entry(data: Option<(&Value, &Value)>) -> CacheEntry {
    let pack = |side: Option<&Value>| side.map(Value::to_msgpack).ok_or(Absence::Uncached);
    let (grains, pillar) = data.unzip();
    CacheEntry::Split {
        grains: pack(grains),
        pillar: pack(pillar),
        pillarenv: None,
    }
}

/// A minion's answer to a function of the `match` module.
pub fn answer(minion: &Minion, call: &Call) -> Option<bool> {
    let text = |value: &Value| value.python_str().into_owned();
    let asked = call.keyword("tgt").or(call.positional().next())?;
    let delimiter = call.keyword("delimiter").or(call.positional().nth(1));
    let wire = WireTarget {
        kind: call.fun.strip_prefix("match.")?.parse().ok()?,
        body: match asked.as_list() {
            Some(words) => TargetBody::Words(words.iter().map(text).collect()),
            None => TargetBody::Text(text(asked)),
        },
        delimiter: delimiter.map_or(":".into(), text),
    };
    let verdict = target::verdict(&wire, &minion.id, &minion.grains, &minion.spec.pillar);
    Some(verdict == Verdict::Match)
}
