//! Evaluates a target that has already been published, by anyone.

use std::sync::Arc;

use super::evaluate::{Evaluator, TermCache};
use super::program::Program;
use super::{Facts, Scope, Verdict};
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::fleet::{Fleet, MinionIdx, MinionSet};
use crate::engine::protocol::master::{CacheEntry, MasterInfo};
use crate::engine::protocol::publish::WireTarget;

#[derive(Clone, Debug, Default)]
pub struct PublishedMatch {
    pub matching: MinionSet,
    pub unknown: MinionSet,
    pub master_expects: MinionSet,
    pub missing: Vec<MinionId>,
}

/// Unlike a preview, this accepts all that Salt accepts, and minions drop an unexpanded `N@`.
pub fn match_published(
    target: &WireTarget,
    fleet: &Arc<Fleet>,
    master: &MasterInfo,
) -> PublishedMatch {
    let (facts, mut cache) = (Facts::default(), TermCache::default());
    let scope = Scope {
        fleet,
        master,
        facts: &facts,
    };
    let mut evaluator = Evaluator::new(&scope, &mut cache, &|| false);
    let on_minions = Program::published(target, None);
    let on_master = Program::published(target, master.nodegroups.as_ref());
    let mut judged = || {
        let mut truth = evaluator.evaluate(&on_minions)?.truth;
        if on_minions.is_past_limits() {
            truth = truth.unknown_for(&fleet.everyone());
        }
        Some(PublishedMatch {
            unknown: truth.unknown(),
            matching: truth.yes,
            master_expects: evaluator.forecast(&on_master)?.truth.yes,
            missing: on_master.missing(fleet),
        })
    };
    judged().unwrap_or_default()
}

/// Whether one minion with this data matches a published target.
pub fn verdict(target: &WireTarget, id: &MinionId, grains: &Value, pillar: &Value) -> Verdict {
    let entry = CacheEntry::Split {
        grains: Ok(grains.to_msgpack()),
        pillar: Ok(pillar.to_msgpack()),
        pillarenv: None,
    };
    let fleet = Arc::new(Fleet::new([(id.clone(), entry)]));
    match_published(target, &fleet, &MasterInfo::default()).verdict(MinionIdx::new(0))
}

impl PublishedMatch {
    pub fn verdict(&self, minion: MinionIdx) -> Verdict {
        Verdict::of(minion, &self.matching, &self.unknown)
    }
}
