//! What is known of the top files.

use std::sync::Arc;

use super::MasterState;
use crate::engine::protocol::error::MasterError;
use crate::engine::top::{Assignments, Tree};

#[derive(Clone, Debug, Default)]
pub struct TopState {
    /// `None` until the roots have been read.
    pub tree: Option<Result<Arc<Tree>, MasterError>>,
    /// For every minion. It may be of an older tree or fleet.
    pub assignments: Option<Arc<Assignments>>,
}

impl MasterState {
    /// Returns the old state, which is slow to drop.
    pub fn set_top(&mut self, top: TopState) -> TopState {
        self.changes.top = true;
        std::mem::replace(&mut self.top, top)
    }
}
