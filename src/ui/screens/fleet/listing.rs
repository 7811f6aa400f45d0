//! Which rows the Fleet screen lists, worked out on a worker thread.

use std::sync::Arc;

use strum::VariantArray;

use crate::engine::MinionId;
use crate::engine::activity::Activity;
use crate::engine::activity::overview::{ABSENT_AFTER, Column, Concern, Snapshot};
use crate::engine::fleet::Fleet;
use crate::engine::protocol::master::Keys;
use crate::engine::state::TargetQuery;
use crate::engine::target::{Diagnostic, Preview};
use crate::engine::top::Assignments;
use crate::ui::View;

/// Ages, and who is absent, change with no event.
const REFRESH_MICROS: u64 = 10_000_000;

/// The parts of the state that a listing depends on.
pub struct Basis {
    fleet: Arc<Fleet>,
    keys: Arc<Keys>,
    activity: Arc<Activity>,
    top: Option<Arc<Assignments>>,
    reach: u64,
    period: u64,
}

#[derive(Default)]
pub struct Listing {
    pub ids: Vec<MinionId>,
    /// Of all that the target takes, whichever concern is chosen.
    pub counts: Vec<(Concern, usize)>,
    pub total: usize,
    /// How many the target may or may not match. They are not listed.
    pub unknown: usize,
}

impl Basis {
    pub fn of(view: &View) -> Self {
        let state = view.state;
        Self {
            fleet: state.fleet.clone(),
            keys: state.keys.clone(),
            activity: state.activity.known.clone(),
            top: state.top.assignments.clone(),
            reach: state.reach.version(),
            period: view.now.0 / REFRESH_MICROS,
        }
    }
}

impl PartialEq for Basis {
    fn eq(&self, other: &Self) -> bool {
        let identity = |it: &Self| {
            let top = it.top.as_ref().map(Arc::as_ptr);
            (
                Arc::as_ptr(&it.fleet),
                Arc::as_ptr(&it.keys),
                Arc::as_ptr(&it.activity),
                top,
                it.reach,
                it.period,
            )
        };
        identity(self) == identity(other)
    }
}

/// There is no listing for an invalid target.
pub fn list(
    query: &TargetQuery,
    snapshot: &Snapshot,
    only: Option<Concern>,
    sort: Column,
) -> (Option<Listing>, Option<Diagnostic>) {
    let (preview, overview): (Preview, _) = (query.preview(), snapshot.overview());
    let diagnostic = preview.diagnostics.first().cloned();
    if !preview.is_valid() {
        return (None, diagnostic);
    }
    let mut listing = Listing {
        ids: [
            preview.ids(&preview.matching),
            query.matching_by_id(overview.unaccepted()),
        ]
        .concat(),
        counts: Concern::VARIANTS.iter().map(|it| (*it, 0)).collect(),
        total: 0,
        unknown: preview.unknown.len(),
    };
    listing.total = listing.ids.len();
    listing.ids.retain(|id| {
        let row = overview.row(id);
        for (concern, count) in &mut listing.counts {
            *count += usize::from(row.has(*concern, ABSENT_AFTER));
        }
        only.is_none_or(|it| row.has(it, ABSENT_AFTER))
    });
    overview.sort(&mut listing.ids, sort);
    (Some(listing), diagnostic)
}
