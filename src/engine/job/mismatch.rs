//! Why the master waited for a minion that says it does not match.

use std::sync::Arc;

use super::Cause;
use crate::engine::fleet::{Fleet, Side};
use crate::engine::protocol::master::{Absence, MasterInfo};
use crate::engine::protocol::publish::{TargetKind, WireTarget};
use crate::engine::target::{self, Verdict};

/// Evaluates the target once. The returned function gives the cause for each minion.
pub fn cause_of_mismatch<'a>(
    target: Option<&WireTarget>,
    fleet: &'a Arc<Fleet>,
    master: &MasterInfo,
) -> impl Fn(&str) -> Cause + use<'a> {
    let text = target.map(ToString::to_string).unwrap_or_default();
    let of_target = match target.map(|target| target.kind) {
        Some(TargetKind::Nodegroup) => Some(Cause::UnexpandedNodegroup),
        Some(TargetKind::Compound)
            if text.split_whitespace().any(|word| word.starts_with("N@")) =>
        {
            Some(Cause::UnexpandedNodegroup)
        }
        Some(TargetKind::Glob) if text.contains(',') => Some(Cause::CommaInGlob),
        _ => None,
    };
    let cached = target.map(|target| target::match_published(target, fleet, master));
    move |id| {
        let by_cache = fleet.find(id).zip(cached.as_ref()).map(|(minion, cached)| {
            let is_uncached = |side| fleet.absence(minion, side) == Some(&Absence::Uncached);
            let lacks_data = is_uncached(Side::Grains) || is_uncached(Side::Pillar);
            match cached.verdict(minion) {
                Verdict::Match => Cause::StaleCache,
                Verdict::Unknown if lacks_data => Cause::Uncached,
                Verdict::Unknown => Cause::SaysNo,
                Verdict::NoMatch => Cause::WrongForecast,
            }
        });
        of_target.or(by_cache).unwrap_or(Cause::SaysNo)
    }
}
