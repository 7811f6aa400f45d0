//! Performs the effects of the function field and of the review.

use super::{Host, history};
use crate::engine::call::redact::Secrets;
use crate::engine::state::WaitFor;
use crate::engine::target;
use crate::session::functions;
use crate::ui;
use crate::ui::screens::{call, job, review};

const HISTORY: &str = "typed-jobs";

pub fn start(host: &Host) {
    history::read(HISTORY, host, call::Msg::History);
    let store = host.session.store().clone();
    host.spawn_blocking(move || call::Msg::Catalog(functions::remembered(&store).into()));
}

pub fn call(effect: call::Effect, host: &mut Host) {
    match effect {
        call::Effect::Remember(line) => {
            let line = host.session.state().secrets.typed_line(&line);
            history::add(HISTORY, line, host, call::Msg::History);
        }
        call::Effect::Learn(catalog) => {
            host.session.state_mut().secrets = Secrets::with(catalog.functions()).into();
        }
        call::Effect::Fetch(id) => {
            let (caller, store) = (host.session.caller(), host.session.store().clone());
            host.spawn(async move {
                let fetched = functions::fetch(&caller, &store, &id).await;
                call::Msg::Fetched(fetched.map_err(|error| error.to_string()))
            });
        }
    }
}

pub fn review(effect: review::Effect, host: &mut Host) {
    match effect {
        review::Effect::Match(generation, query) => {
            host.spawn_blocking(move || {
                review::Msg::Matched(
                    generation,
                    target::preview(&query.target, &query.scope()).into(),
                )
            });
        }
        review::Effect::Ask(generation, preview, mode) => {
            let caller = host.session.caller();
            host.spawn(async move {
                let recipients = caller
                    .recipients(&preview, mode, WaitFor::PromptAnswers)
                    .await;
                review::Msg::Drawn(
                    generation,
                    recipients.map(Box::new).map_err(|error| error.to_string()),
                )
            });
        }
        review::Effect::Publish(recipients, call) => {
            let jid = host.session.run(recipients, call);
            host.send(ui::Msg::open(job::Msg::Published(jid)));
        }
        review::Effect::Rehearse(recipients, call) => {
            let jid = host.session.run(recipients, call);
            host.send(review::Msg::Rehearsing(jid));
        }
    }
}
