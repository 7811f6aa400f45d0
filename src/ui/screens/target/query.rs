//! Matching, filtering and sorting the list, which run on a worker thread.

use std::sync::Arc;

use crate::engine::activity::overview::{Column, Overview, Snapshot};
use crate::engine::data::text::natural_key;
use crate::engine::fleet::{Fleet, MinionIdx};
use crate::engine::state::TargetQuery;
use crate::engine::target::{Preview, Previewer};

pub struct Answer {
    pub preview: Arc<Preview>,
    pub order: Order,
}

/// The minions that pass the filter, sorted. `None` for all of them, by id.
pub type Order = Option<Arc<[MinionIdx]>>;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Arrangement {
    /// A column's path, or `None` for the id.
    pub sort: Option<String>,
    pub filter: String,
    /// The columns on show, which the filter searches beside the id.
    pub columns: Vec<String>,
}

/// Answers one request after another, keeping what the next may use again.
#[derive(Default)]
pub struct Matcher {
    previewer: Previewer,
    arranged: Option<(Arc<Fleet>, Arrangement, Order)>,
}

impl Matcher {
    /// `None` if `is_stale` became true before it was done. `snapshot` is for [`Arrangement::needs_activity`].
    pub fn answer(
        &mut self,
        query: TargetQuery,
        arrangement: Arrangement,
        snapshot: Option<Snapshot>,
        is_stale: &(dyn Fn() -> bool + Sync),
    ) -> Option<Answer> {
        let preview = self
            .previewer
            .preview(&query.target, &query.scope(), is_stale)?
            .into();
        let order = match self.arranged.take() {
            Some((fleet, old, order))
                if Arc::ptr_eq(&fleet, &query.fleet)
                    && old == arrangement
                    && snapshot.is_none() =>
            {
                order
            }
            _ => arrangement.order(&query.fleet, snapshot.as_ref().map(Snapshot::overview)),
        };
        self.arranged = Some((query.fleet, arrangement, order.clone()));
        Some(Answer { preview, order })
    }
}

impl Arrangement {
    /// Whether the order depends on a column of the Fleet screen.
    pub fn needs_activity(&self) -> bool {
        let searched = if self.filter.is_empty() {
            &[]
        } else {
            &self.columns[..]
        };
        searched
            .iter()
            .chain(&self.sort)
            .any(|path| Column::at_path(path).is_some())
    }

    fn order(&self, fleet: &Fleet, overview: Option<Overview>) -> Order {
        if self.filter.is_empty() && self.sort.is_none() {
            return None;
        }
        let filter = self.filter.to_lowercase();
        let holds = |minion, word: &str| {
            let in_column = |path: &String| {
                cell(fleet, overview, minion, path)
                    .to_lowercase()
                    .contains(word)
            };
            fleet.id(minion).to_lowercase().contains(word) || self.columns.iter().any(in_column)
        };
        let passes =
            |minion: &MinionIdx| filter.split_whitespace().all(|word| holds(*minion, word));
        let mut order: Vec<_> = fleet.minions().filter(passes).collect();
        if let Some(path) = &self.sort {
            order.sort_by_cached_key(|minion| match overview.zip(Column::at_path(path)) {
                Some((overview, column)) => overview.row(fleet.id(*minion)).sort_key(column),
                None => natural_key(&cell(fleet, None, *minion, path)),
            });
        }
        Some(order.into())
    }
}

/// A grain, or a column of the Fleet screen, as the list shows it.
pub fn cell(fleet: &Fleet, overview: Option<Overview>, minion: MinionIdx, path: &str) -> String {
    if let Some((overview, column)) = overview.zip(Column::at_path(path)) {
        return overview.row(fleet.id(minion)).cell(column);
    }
    let grain = fleet.grain(minion, path);
    match grain.as_ref().map(|value| (value, value.as_list())) {
        Some((_, Some(items))) => {
            let mut texts = Vec::from_iter(items.iter().map(|item| item.python_str()));
            // Every host has these.
            if texts.len() > 1 && ["ipv4", "ipv6"].contains(&path) {
                texts.retain(|it| it != "127.0.0.1" && it != "::1");
            }
            texts.join(",")
        }
        Some((value, None)) => value.python_str().into_owned(),
        None => String::new(),
    }
}
