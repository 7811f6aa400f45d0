//! Matching rules that depend on the release of Salt or Python.

use crate::engine::protocol::master::Release;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumCount, strum::EnumIter)]
pub enum Rule {
    /// A pattern is matched against a map's keys. Without this rule, keys must be exact.
    KeyPatterns,
    /// `T@` and `M@` are terms rather than globs.
    ResourceTerms,
    /// Regexes follow Python 3.11: `a++` and `(?>a)` are valid, and a late `(?i)` is not.
    NewRegex,
    /// A master does not wait for a minion that it has no data for.
    OmitsUncached,
    /// A glob on ids ignores case, as Python's does on Windows.
    IgnoresCase,
    /// Some core grains hold tuples, which the master's cache has turned into lists.
    Tuples,
}

impl Rule {
    pub fn holds_in(self, release: Release) -> bool {
        // A fix reaches each maintained series in a different release.
        let [in_3006, in_3007, in_3008] = match self {
            // These apply only to minions.
            Self::IgnoresCase | Self::Tuples => return false,
            Self::KeyPatterns => [28, 15, 3],
            Self::OmitsUncached => [26, 15, 2],
            Self::ResourceTerms | Self::NewRegex => return release.major >= 3008,
        };
        match release.major {
            ..3006 => false,
            3006 => release.minor >= in_3006,
            3007 => release.minor >= in_3007,
            3008 => release.minor >= in_3008,
            _ => true,
        }
    }
}

/// One release for each combination of rules that has existed.
pub const DISTINCT_RELEASES: [Release; 6] = [
    Release::new(3006, 0),
    Release::new(3006, 26),
    Release::new(3006, 28),
    Release::new(3008, 0),
    Release::new(3008, 2),
    Release::new(3008, 3),
];

/// A minion's Salt release, Python version and OS, according to its grains.
#[derive(Clone, Copy, Debug, Default)]
pub struct Build {
    pub salt: Option<Release>,
    pub python: Option<(i64, i64)>,
    /// `None` without grains.
    pub is_windows: Option<bool>,
}

impl Build {
    pub(super) fn follows(self, rule: Rule) -> Option<bool> {
        match (rule, self.python) {
            (Rule::IgnoresCase, _) => self.is_windows,
            // Without `saltversion`, the grains did not come from Salt's core module.
            (Rule::Tuples, _) => Some(self.salt.is_some()),
            (Rule::NewRegex, Some(python)) => Some(python >= (3, 11)),
            _ => Some(rule.holds_in(self.salt?)),
        }
    }
}
