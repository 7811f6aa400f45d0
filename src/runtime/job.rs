//! Performs the effects of the job screen.

use super::Host;
use crate::session::Notice;
use crate::ui::screens::job::Effect;

#[derive(Default)]
pub struct Runner {}

impl Runner {
    pub fn perform(&mut self, effect: Effect, host: &mut Host) {
        match effect {
            Effect::Follow(jid) => host.session.world_mut().follow(&jid),
            Effect::Aside(work) => host.spawn_blocking(work),
        }
    }

    pub fn notice(&mut self, _notice: &Notice, _host: &mut Host) {}
}
