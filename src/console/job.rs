//! Performs the effects of the job screen.

use super::Host;
use crate::ui::screens::job::Effect;

pub fn perform(effect: Effect, host: &mut Host) {
    match effect {
        Effect::Follow(jid) => host.session.state_mut().follow(&jid),
        Effect::Aside(work) => host.spawn_blocking(work),
    }
}
