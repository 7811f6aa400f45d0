//! Performs the effects of the Target screen, whose previews run on a thread of their own.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use super::{Host, Sender, history};
use crate::engine::call::redact;
use crate::engine::data::text;
use crate::engine::protocol::master::Link;
use crate::engine::target::Target;
use crate::session::now;
use crate::ui;
use crate::ui::screens::target::query::{Matcher, Request};
use crate::ui::screens::target::{Effect, Msg};

/// A larger fleet is pinged only on a key.
const MOST_PINGED_UNASKED: usize = 2_000;
const HISTORY: &str = "typed-targets";
/// A pasted list of ids is not worth a place in the history.
const LONGEST_REMEMBERED: usize = 4096;

pub struct Runner {
    requests: mpsc::Sender<Request>,
    newest: Arc<AtomicU64>,
    owes_ping: bool,
}

impl Runner {
    pub fn start(host: &Host) -> io::Result<Self> {
        let (requests, waiting) = mpsc::channel();
        let newest = Arc::<AtomicU64>::default();
        let (sender, shared) = (host.sender(), newest.clone());
        std::thread::Builder::new()
            .name("preview".into())
            .spawn(move || answer(&waiting, &shared, &sender))?;
        history::read(HISTORY, host, Msg::History);
        Ok(Self {
            requests,
            newest,
            owes_ping: false,
        })
    }

    pub fn perform(&mut self, effect: Effect, host: &mut Host) {
        match effect {
            Effect::Preview(request) => {
                self.newest.store(request.generation, Ordering::Relaxed);
                // The thread ends only by a panic, which ends the console.
                let _ = self.requests.send(request);
            }
            Effect::Complete(query, cursor, pillar) => {
                host.spawn_blocking(move || query.complete(cursor, pillar))
            }
            Effect::OpenJobs(target) => host.session.open_jobs_of(&target),
            Effect::Ping => host.session.state_mut().ping(now()),
            Effect::PingWhenReady => self.owes_ping = true,
            Effect::Remember(target)
                if target.text.len() > LONGEST_REMEMBERED
                    || redact::target(&target.text) != target.text => {}
            Effect::Remember(target) => history::add(HISTORY, target, host, Msg::History),
            Effect::Save(name, target) => save(&name, Some(target), host),
            Effect::Forget(name) => save(&name, None, host),
        }
    }

    pub fn notice(&mut self, host: &mut Host) {
        let state = host.session.state();
        if !self.owes_ping || state.listing.is_none() || *state.link() != Link::Up {
            return;
        }
        self.owes_ping = false;
        if !state.master.read_only && (1..=MOST_PINGED_UNASKED).contains(&state.keys.accepted.len())
        {
            host.session.state_mut().ping(now());
        }
    }
}

/// The newest request wins: those behind it are dropped, and one under way is cancelled.
fn answer(waiting: &mpsc::Receiver<Request>, newest: &AtomicU64, sender: &Sender) {
    let mut matcher = Matcher::default();
    for request in waiting {
        let request = waiting.try_iter().last().unwrap_or(request);
        let generation = request.generation;
        if let Some(msg) = matcher.answer(request, &|| newest.load(Ordering::Relaxed) != generation)
        {
            sender.send(msg);
        }
    }
}

fn save(name: &str, target: Option<Target>, host: &mut Host) {
    let done = match (&target, host.session.state().saved.get(name)) {
        (Some(_), Some(old)) => format!(
            "Saved as saved@{name}, in place of {}",
            text::line(&old.text)
        ),
        (Some(_), None) => format!("Saved. Use it as saved@{name}."),
        (None, _) => format!("Forgot saved@{name}."),
    };
    let outcome = host.session.save_target(name, target);
    host.send(outcome.map_or_else(
        |error| ui::Msg::Warn(error.to_string()),
        |()| ui::Msg::Notice(done),
    ));
    host.send(Msg::Saved);
}
