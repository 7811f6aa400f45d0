//! Matching, filtering and sorting the list, which run on a worker thread.

use std::sync::Arc;

use crate::engine::fleet::{Fleet, MinionIdx};
use crate::engine::state::TargetQuery;
use crate::engine::target::{Preview, Previewer};

pub struct Answer {
    pub preview: Arc<Preview>,
    /// The minions that pass the filter, sorted.
    pub order: Arc<[MinionIdx]>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Arrangement {
    /// A grain's path, or `None` for the id.
    pub sort: Option<String>,
    pub filter: String,
    /// The grains on show, which the filter searches beside the id.
    pub columns: Vec<String>,
}

/// Answers one request after another, keeping what the next may use again.
#[derive(Default)]
pub struct Matcher {
    previewer: Previewer,
    arranged: Option<(Arc<Fleet>, Arrangement, Arc<[MinionIdx]>)>,
}

impl Matcher {
    /// `None` if `is_stale` became true before it was done.
    pub fn answer(
        &mut self,
        query: TargetQuery,
        arrangement: Arrangement,
        is_stale: &(dyn Fn() -> bool + Sync),
    ) -> Option<Answer> {
        let preview = self
            .previewer
            .preview(&query.target, &query.scope(), is_stale)?
            .into();
        let order = match self.arranged.take() {
            Some((fleet, old, order))
                if Arc::ptr_eq(&fleet, &query.fleet) && old == arrangement =>
            {
                order
            }
            _ => arrangement.order(&query.fleet),
        };
        self.arranged = Some((query.fleet, arrangement, order.clone()));
        Some(Answer { preview, order })
    }
}

impl Arrangement {
    fn order(&self, fleet: &Fleet) -> Arc<[MinionIdx]> {
        let filter = self.filter.to_lowercase();
        let holds = |minion, word: &str| {
            let in_column = |path: &String| cell(fleet, minion, path).to_lowercase().contains(word);
            fleet.id(minion).to_lowercase().contains(word) || self.columns.iter().any(in_column)
        };
        let passes =
            |minion: &MinionIdx| filter.split_whitespace().all(|word| holds(*minion, word));
        let mut order: Vec<_> = fleet.minions().filter(passes).collect();
        if let Some(path) = &self.sort {
            order.sort_by_cached_key(|minion| sort_key(&cell(fleet, *minion, path)));
        }
        order.into()
    }
}

/// A grain as a column shows it.
pub fn cell(fleet: &Fleet, minion: MinionIdx, path: &str) -> String {
    let grain = fleet.grain(minion, path);
    match grain.as_ref().map(|value| (value, value.as_list())) {
        Some((_, Some(items))) => items
            .iter()
            .map(|item| item.python_str())
            .collect::<Vec<_>>()
            .join(","),
        Some((value, None)) => value.python_str().into_owned(),
        None => String::new(),
    }
}

/// Runs of digits compare as numbers, so that 9.4 comes before 22.04. No value comes last.
fn sort_key(text: &str) -> (bool, Vec<u8>) {
    let mut key = Vec::new();
    for run in text
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
    {
        if run[0].is_ascii_digit() {
            key.push(u8::try_from(run.len()).unwrap_or(u8::MAX));
        }
        key.extend(run.to_ascii_lowercase());
    }
    (text.is_empty(), key)
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_sort_as_numbers() {
        let mut values = ["", "22.04", "edge", "9.10", "9.4"];
        values.sort_by_key(|value| super::sort_key(value));
        assert_eq!(values, ["9.4", "9.10", "22.04", "edge", ""]);
    }
}
