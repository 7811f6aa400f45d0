//! The ways in which matching depends on the release of Salt, and of Python, that does it.

use crate::engine::master::Release;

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
}

impl Rule {
    pub const ALL: [Self; 4] = [
        Self::KeyPatterns,
        Self::ResourceTerms,
        Self::NewRegex,
        Self::OmitsUncached,
    ];

    /// `None` for a release between those whose behaviour is known.
    pub fn holds_in(self, release: Release) -> Option<bool> {
        match (self, release.major, release.minor) {
            (Self::ResourceTerms | Self::NewRegex, major, _) => Some(major >= 3008),
            (_, ..3006, _) | (_, 3006, ..=9) => Some(false),
            (_, 3006, 29..) | (_, 3007, 16..) | (_, 3008, 4..) | (_, 3009.., _) => Some(true),
            _ => None,
        }
    }
}

/// What a minion's grains say that it runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Build {
    pub salt: Option<Release>,
    pub python: Option<(i64, i64)>,
}

impl Build {
    pub(super) fn follows(self, rule: Rule) -> Option<bool> {
        match (rule, self.python) {
            (Rule::NewRegex, Some(python)) => Some(python >= (3, 11)),
            _ => rule.holds_in(self.salt?),
        }
    }
}
