//! Lists grain values for a set of minions, and narrows a target to one value.

pub use super::catalog::ValueCount;
use super::catalog::{Catalog, term_for};
use super::program::has_top_level;
use super::term::Compare;
use super::words::Operator;
use super::{Preview, Target, TargetKind};
use crate::engine::fleet::{Fleet, MinionSet, Side};

/// The values that `among` have under a grain path, most common first. The empty path gives the
/// grain names. An entry that is a key can extend the path.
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
    /// This target, limited to the minions that have `value` at `path`. `None` if no target can
    /// express the path, such as one with a space.
    pub fn only(&self, path: &[&str], value: &str) -> Option<Target> {
        Some(self.and(&word_for(path, value)?))
    }

    /// This target, without the minions that have `value` at `path`.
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
            _ if has_top_level(&self.program.words, Operator::Or) => {
                format!("( {text} ) and {operand}")
            }
            _ => format!("{text} and {operand}"),
        })
    }
}

fn word_for(path: &[&str], value: &str) -> Option<String> {
    term_for(Side::Grains, path, value, Compare::Glob)?.word()
}
