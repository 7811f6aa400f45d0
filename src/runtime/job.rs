//! Performs the effects of the job screen.

use super::Host;
use crate::session::Notice;
use crate::ui::screens::job::Effect;

#[derive(Default)]
pub struct Runner {}

impl Runner {
    pub fn perform(&mut self, _effect: Effect, _host: &mut Host) {}

    pub fn notice(&mut self, _notice: &Notice, _host: &mut Host) {}
}
