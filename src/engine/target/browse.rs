//! Grains by value within a set of minions, and the target that narrows to one value.

pub use super::catalog::ValueCount;
use super::catalog::{Catalog, term_for};
use super::program::has_loose;
use super::term::Compare;
use super::words::Operator;
use super::{Preview, Target, TargetKind};
use crate::engine::fleet::{Fleet, MinionSet, Side};

/// What `among` have under a path of grains, most common first. The empty path gives the grains'
/// names, and an entry that is a key leads one step further.
pub fn entries(fleet: &Fleet, among: &MinionSet, path: &[&str]) -> Vec<ValueCount> {
    let among = (among.len() < fleet.len()).then_some(among);
    Catalog {
        fleet,
        side: Side::Grains,
        among,
    }
    .under(path, |_| true, usize::MAX)
}

impl Preview {
    /// This target, kept to the minions that have `value` at `path`. `None` for a path that no
    /// target can spell, such as one with a space.
    pub fn only(&self, path: &[&str], value: &str) -> Option<Target> {
        Some(self.and(&word_for(path, value)?))
    }

    /// This target, less the minions that have `value` at `path`.
    pub fn except(&self, path: &[&str], value: &str) -> Option<Target> {
        Some(self.and(&format!("not {}", word_for(path, value)?)))
    }

    fn and(&self, operand: &str) -> Target {
        let text = match self.target.kind {
            TargetKind::Compound => self.target.text.trim().to_owned(),
            _ => self.as_compound(),
        };
        Target::compound(match text.as_str() {
            "" | "*" => operand.to_owned(),
            _ if has_loose(&self.program.words, Operator::Or) => {
                format!("( {text} ) and {operand}")
            }
            _ => format!("{text} and {operand}"),
        })
    }
}

fn word_for(path: &[&str], value: &str) -> Option<String> {
    term_for(Side::Grains, path, value, Compare::Glob)?.word()
}
