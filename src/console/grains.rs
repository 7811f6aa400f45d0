//! Performs the effects of the grains screen.

use super::Host;
use crate::session::grains::Inspector;
use crate::ui::screens::grains::{Effect, Findings, Msg, Question};

pub fn perform(Effect(question): Effect, host: &mut Host) {
    let inspector = Inspector::new(host.session);
    host.spawn(async move {
        let findings = match &question {
            Question::Inspect(id) => inspector.inspect(id.clone()).await.map(Findings::Minion),
            Question::Check(ids) => inspector.audit(ids.clone()).await.map(Findings::Audit),
            Question::Compare(one, other) => {
                let live = inspector.live_pair(one, other).await;
                live.map(|live| Findings::pair([one.clone(), other.clone()], &live))
            }
        };
        Msg::Found(question, findings.map_err(|error| error.to_string()))
    });
}
