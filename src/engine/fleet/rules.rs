//! The ways in which matching depends on the release of Salt, and of Python, that does it.

use crate::engine::protocol::master::Release;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A pattern is compared with a map's keys, which otherwise count only if spelt out.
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
    pub const ALL: [Self; 6] = [
        Self::KeyPatterns,
        Self::ResourceTerms,
        Self::NewRegex,
        Self::OmitsUncached,
        Self::IgnoresCase,
        Self::Tuples,
    ];

    pub fn holds_in(self, release: Release) -> bool {
        // A fix reaches each maintained series in a release of its own.
        let [in_3006, in_3007, in_3008] = match self {
            // These are a minion's alone.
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

/// A release for each combination of rules that there has been.
pub const DISTINCT_RELEASES: [Release; 6] = [
    Release::new(3006, 0),
    Release::new(3006, 26),
    Release::new(3006, 28),
    Release::new(3008, 0),
    Release::new(3008, 2),
    Release::new(3008, 3),
];

/// What a minion's grains say that it runs.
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
