//! The minions that `salt` would wrongly wait for or miss, and why.

use super::Preview;

use super::term::{Term, TermKind};
use super::truth::Truth;
use crate::engine::data::text::{and_more, counted};
use crate::engine::fleet::{CacheState, MinionSet};

const MAX_NAMED: usize = 3;

/// Minions on which `salt` and the preview disagree for one reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// Whether `salt` would wait for them, rather than miss them.
    pub waits: bool,
    pub minions: MinionSet,
    pub reason: String,
    /// One escaped sentence with some of their names, and the reason.
    pub summary: String,
}

impl Preview {
    /// Empty while the fleet is still loading.
    pub fn differences(&self) -> Vec<Difference> {
        if !self.is_valid() || (self.fleet.loading() > 0 && self.relies_on_cache()) {
            return Vec::new();
        }
        let waited_for = &self.master_expects - &self.matching;
        let missed = &!&self.not_matching - &self.forecast.truth.maybe;
        let mut differences = Vec::new();
        for (waits, mut left) in [(true, waited_for), (false, missed)] {
            if left.is_empty() {
                continue;
            }
            for (affected, reason) in self.reasons() {
                let minions = &left & &affected;
                left = &left - &minions;
                if !minions.is_empty() {
                    differences.push(self.difference(waits, minions, reason));
                }
            }
        }
        differences
    }

    pub(super) fn release_caveat(&self) -> Option<String> {
        let doubtful = self.master_may_expect().len();
        let is_cause =
            self.release.is_none() && self.relies_on_cache() && self.fleet.loading() == 0;
        (is_cause && doubtful > 0).then(|| {
            let count = counted(doubtful, "minion");
            format!("the master's release is unknown, so it is unknown whether salt would wait for {count}; set it with --salt-version")
        })
    }

    fn difference(&self, waits: bool, minions: MinionSet, reason: &str) -> Difference {
        let named = minions
            .iter()
            .take(MAX_NAMED)
            .map(|minion| self.fleet.id(minion));
        let names = and_more(named.collect(), minions.len().saturating_sub(MAX_NAMED));
        let verb = if waits {
            "would wait for"
        } else {
            "would not wait for"
        };
        let summary = format!("salt {verb} {names}: {reason}");
        Difference {
            waits,
            minions,
            reason: reason.to_owned(),
            summary,
        }
    }

    /// Each reason, with the minions that it can apply to. The first that applies is used.
    fn reasons(&self) -> Vec<(MinionSet, &'static str)> {
        if let Some(refusal) = self.forecast.refusal {
            return vec![(self.fleet.everyone(), refusal.into())];
        }
        if self.cache_is_off {
            return vec![(
                self.fleet.everyone(),
                "the master keeps no minion data, so it expects every minion",
            )];
        }
        let mut reasons: Vec<(MinionSet, &str)> = Vec::new();
        for (number, term) in self.program.terms.iter().enumerate() {
            let differing = differing(self.truth(number), &self.forecast.terms[number]);
            for (affected, reason) in self.reasons_of(term) {
                let affected = &affected & &differing;
                match reasons.iter_mut().find(|(_, known)| *known == reason) {
                    Some((all, _)) => *all = &*all | &affected,
                    None => reasons.push((affected, reason)),
                }
            }
        }
        if self.program.is_for_resources() {
            reasons.push((
                self.fleet.everyone(),
                "minions ignore a target that has only T@ and M@ terms",
            ));
        }
        reasons
    }

    fn reasons_of(&self, term: &Term) -> Vec<(MinionSet, &'static str)> {
        let all = |reason| vec![(self.fleet.everyone(), reason)];
        let Some(side) = term.kind.side() else {
            return match term.kind {
                TermKind::Glob if term.pattern.contains(',') => {
                    all("this master splits a glob at its commas, and minions do not")
                }
                TermKind::Glob => {
                    all("a Windows minion ignores the case of a glob, and the master does not")
                }
                TermKind::List => all(
                    "the master splits a list at commas, but a minion looks for its whole id in the text",
                ),
                TermKind::Regex => {
                    all("the master's Python and the minion's accept different regexes")
                }
                TermKind::Manager | TermKind::Resource => {
                    all("the master and the minion read T@ and M@ differently")
                }
                _ => Vec::new(),
            };
        };
        let (known, blank) = (
            self.fleet.known(side),
            self.fleet.cached_as(side, CacheState::Empty),
        );
        let on_data = match self.program.ignored_delimiter() {
            Some(_) => "the master splits at the chosen delimiter, and minions at colons",
            None if ["kernelparams", "osrelease_info"]
                .iter()
                .any(|it| term.pattern.starts_with(it)) =>
            {
                "the minion has a tuple here, but the master's cache has a list"
            }
            None => "the master and the minion run releases that compare this value differently",
        };
        vec![
            (
                known & blank,
                "the master stores its pillar under a pillarenv, and does not look there",
            ),
            (known.clone(), on_data),
            (
                self.fleet.cached_as(side, CacheState::Data) - known,
                "the master matches on a pillar that failed to render",
            ),
            (
                &!known - self.fleet.cached_as(side, CacheState::Data),
                "the master has no cached data and guesses, while the minion uses its own data",
            ),
        ]
    }
}

fn differing(one: &Truth, other: &Truth) -> MinionSet {
    &(&one.maybe | &other.maybe) - &(&one.yes & &other.yes)
}
