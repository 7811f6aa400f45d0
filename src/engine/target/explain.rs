//! Why a minion matches, term by term.

use super::{Preview, Verdict};
use crate::engine::fleet::{MinionIdx, MinionSet};

/// All its text is inert.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explanation {
    pub verdict: Verdict,
    pub terms: Vec<TermReason>,
    /// Where the master's forecast for this minion differs, how and why.
    pub forecast: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TermReason {
    /// The term, after `not` if one applies to it.
    pub text: String,
    /// Of `text`, its `not` included.
    pub verdict: Verdict,
    /// The minion's actual value, or why there is none.
    pub detail: String,
    /// A near miss, with the form that works.
    pub hint: Option<String>,
}

/// Minions on whom `salt` and the preview disagree for one reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// Whether `salt` would wait for them, rather than miss them.
    pub waits: bool,
    pub minions: MinionSet,
    pub reason: String,
}

impl Preview {
    pub fn why(&self, minion: MinionIdx) -> Explanation {
        let terms = self
            .program
            .terms
            .iter()
            .zip(&self.outcomes)
            .map(|(term, outcome)| TermReason {
                text: crate::engine::text::line(&term.label()).into(),
                verdict: outcome.hits.truth.verdict(minion),
                detail: String::new(),
                hint: None,
            });
        Explanation {
            verdict: self.verdict(minion),
            terms: terms.collect(),
            forecast: None,
        }
    }

    pub fn why_unmasked(&self, minion: MinionIdx) -> Explanation {
        self.why(minion)
    }

    pub fn unknown_because(&self, _: MinionIdx) -> String {
        "no cached data".into()
    }

    pub fn differences(&self) -> Vec<Difference> {
        Vec::new()
    }
}
