//! What the top files give each minion, worked out without Salt.
//!
//! A [`Tree`] holds the files of the roots. For each minion the [`Compiler`] does what a highstate
//! does: the pillar top (`top_file`, `merging`, `matching`), the pillar (`pillar_files`, `pillar`),
//! the state top, and the states' includes (`state_files`). `memo` renders a template once for each
//! set of values that it reads from the minion (`minion`). The [`Assignments`] that result can be
//! checked (`lint`) and compared (`diff`).

mod assignment;
pub mod comparison;
mod compiler;
pub mod diff;
mod edges;
mod export;
mod item;
pub mod lint;
mod matching;
mod memo;
mod merging;
mod minion;
pub mod outline;
mod pillar;
mod pillar_files;
mod pipeline;
mod settings;
mod state_files;
mod top_file;
mod tree;

pub use assignment::{
    Assignment, Assignments, Code, Gap, Given, Link, Problem, Reached, Selection,
};
pub use compiler::{Compiler, Input};
pub use export::{Export, Folders};
pub use item::Item;
pub use settings::Settings;
pub use top_file::Entry;
pub use tree::{Contents, File, FileId, Folder, Listing, Roots, Tree};

/// The two kinds of top file and SLS file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    States,
    Pillar,
}

/// One value for states, and one for pillar.
pub type ByKind<T> = [T; 2];

impl<T> std::ops::Index<Kind> for ByKind<T> {
    type Output = T;

    fn index(&self, kind: Kind) -> &T {
        &self[kind as usize]
    }
}

impl<T> std::ops::IndexMut<Kind> for ByKind<T> {
    fn index_mut(&mut self, kind: Kind) -> &mut T {
        &mut self[kind as usize]
    }
}

impl Kind {
    pub const BOTH: [Self; 2] = [Self::States, Self::Pillar];

    pub fn noun(self) -> &'static str {
        match self {
            Self::States => "state",
            Self::Pillar => "pillar",
        }
    }
}
