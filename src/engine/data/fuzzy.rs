//! Fuzzy ranking for pickers and completion. Never used for targeting.

use std::cmp::Reverse;

use fuzzy_matcher::FuzzyMatcher;
use fuzzy_matcher::skim::SkimMatcherV2;

/// The best `limit` of `items` for what was typed. Ties, and an empty query, keep the order given.
pub fn rank<T>(
    query: &str,
    items: impl IntoIterator<Item = T>,
    label: impl Fn(&T) -> &str,
    limit: usize,
) -> Vec<T> {
    if query.is_empty() {
        return items.into_iter().take(limit).collect();
    }
    let matcher = SkimMatcherV2::default().ignore_case();
    let mut scored: Vec<_> = items
        .into_iter()
        .filter_map(|item| {
            let text = label(&item);
            let score = matcher.fuzzy_match(text, query)?;
            Some((
                Reverse((text == query, text.starts_with(query), score)),
                item,
            ))
        })
        .collect();
    scored.sort_by_key(|(rank, _)| *rank);
    scored
        .into_iter()
        .take(limit)
        .map(|(_, item)| item)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_then_prefix_then_scattered() {
        let names = ["test.os", "kernel", "os_family", "os"];
        assert_eq!(
            rank("os", names, |name| name, 9),
            ["os", "os_family", "test.os"]
        );
        assert_eq!(rank("", names, |name| name, 2), ["test.os", "kernel"]);
    }
}
