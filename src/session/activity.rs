//! Keeps the minions' activity up to date: from the store, then the job cache, then the bus.
//!
//! It publishes nothing, and starts only once something asks for it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep};

use super::handle::blocking;
use super::{Command, Error, Handle, Session, now};
use crate::engine::MinionId;
use crate::engine::activity::{Activity, ActivityState, Heard, Observed, Reading, Source};
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::event::{Event, EventKind, Load};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::ConnectionStatus;
use crate::engine::state::Changes;

/// The least time between snapshots, each of which makes a screen sort again.
const MIN_INTERVAL: Duration = Duration::from_millis(200);
const SAVE_EVERY: Duration = Duration::from_secs(60);
/// The master makes a minion's folder a moment before it writes the return there.
const WRITE_MARGIN: Duration = Duration::from_secs(5);

pub(super) type Inbox = UnboundedSender<Input>;

pub(super) enum Input {
    Returned(Arc<Event>),
    Accepted(MinionId, Moment),
    ReadAgain,
}

/// Ends once the job cache has been read. The result is in the state.
pub enum ReadActivity {
    Once,
    Again,
}

impl Command for ReadActivity {
    type Output = ();

    async fn run(self, session: Handle) {
        session.send(move |session| match (&session.activity, self) {
            (Some(inbox), Self::Again) => _ = inbox.send(Input::ReadAgain),
            (Some(_), Self::Once) => {}
            (None, _) => {
                let (inbox, inputs) = mpsc::unbounded_channel();
                session.activity = Some(inbox);
                tokio::spawn(follow(session.handle(), inputs));
            }
        });
        session
            .until(|state| state.activity.reading.is_over())
            .await;
    }
}

/// One minion's return from the job cache. `None` if it has expired.
pub struct ReadReturn(pub Jid, pub MinionId);

impl Command for ReadReturn {
    type Output = Result<Option<Arc<Value>>, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let Self(jid, id) = self;
        let job = session.master.job_with(&jid, Some(id.clone())).await?;
        let mut returns = job.into_iter().flat_map(|it| it.returns);
        Ok(returns.find(|it| it.id == id).map(|it| it.value))
    }
}

impl Session {
    pub(super) fn pass_to_activity(&self, changes: &Changes) {
        let Some(inbox) = self.activity.as_ref() else {
            return;
        };
        let matters = |event: &&Arc<Event>| {
            let (fun, is_scheduled) = (
                event.data.text("fun").unwrap_or_default(),
                event.data.get("schedule").is_some(),
            );
            matches!(event.kind, EventKind::Returned(_)) && Observed::may_matter(fun, is_scheduled)
        };
        let returns = changes
            .events
            .iter()
            .filter(matters)
            .cloned()
            .map(Input::Returned);
        let accepted = changes.events.iter().filter_map(|event| match &event.kind {
            EventKind::KeyChanged(id) if event.data.text("act") == Some("accept") => {
                Some(Input::Accepted(id.clone(), now()))
            }
            _ => None,
        });
        let may_have_missed = changes.connection
            && *self.state.connection_status() == ConnectionStatus::Up
            && self.state.activity.reading.is_over();
        for input in returns
            .chain(accepted)
            .chain(may_have_missed.then_some(Input::ReadAgain))
        {
            // The task ends only with the session.
            let _ = inbox.send(input);
        }
    }
}

impl Handle {
    /// A command may have no follower to see the key's event.
    pub(super) fn store_accepted(&self, ids: Vec<MinionId>, at: Moment) {
        let sees_all = self.master.sees_all_jobs();
        self.write(move |store| {
            let file = store.activity(sees_all);
            let mut activity = file.read()?;
            for id in &ids {
                activity.note_accepted(id, at);
            }
            file.write(&activity)
        });
    }
}

struct Follower {
    session: Handle,
    activity: Activity,
    reading: Reading,
    /// False if the stored file cannot be read, and so must not be replaced.
    may_save: bool,
    saved_at: Instant,
}

async fn follow(session: Handle, mut inbox: UnboundedReceiver<Input>) {
    let file = session.store.activity(session.master.sees_all_jobs());
    let stored = blocking(move || file.read()).await;
    if let Err(error) = &stored {
        session.report(error.to_string());
    }
    let mut follower = Follower {
        may_save: stored.is_ok(),
        activity: stored.unwrap_or_default(),
        reading: Reading::UnderWay(0, 0),
        saved_at: Instant::now(),
        session,
    };
    follower.show();
    let mut inputs = vec![Input::ReadAgain];
    loop {
        let mut reads_again = false;
        let mut events = Vec::new();
        for input in inputs.drain(..) {
            match input {
                Input::Returned(event) => events.push(event),
                Input::Accepted(id, at) => follower.activity.note_accepted(&id, at),
                Input::ReadAgain => reads_again = true,
            }
        }
        follower
            .add(blocking(move || events.iter().filter_map(|it| observe(it)).collect()).await)
            .await;
        if reads_again {
            follower.reading = follower
                .read_job_cache()
                .await
                .map_or_else(Reading::Incomplete, |()| Reading::Done);
        }
        if reads_again || follower.saved_at.elapsed() >= SAVE_EVERY {
            follower.save().await;
        }
        follower.show();
        sleep(MIN_INTERVAL).await;
        if inbox.recv_many(&mut inputs, usize::MAX).await == 0 {
            return;
        }
    }
}

fn observe(event: &Event) -> Option<Observed> {
    let EventKind::Returned(ret) = &event.kind else {
        return None;
    };
    let mut job = Observed::new(&Load::read(ret.jid.clone(), &event.data), now())?;
    job.add_return(ret);
    Some(job)
}

impl Follower {
    async fn read_job_cache(&mut self) -> Result<(), MasterError> {
        let (began, master) = (now(), self.session.master.clone());
        self.session.listed().await?;
        let (fleet, for_times) = (
            self.session.with(|it| it.state.fleet.clone()).await,
            master.clone(),
        );
        self.change(move |activity| {
            for (id, at) in for_times.cache_times(fleet.ids()) {
                activity.note_cached(id, at);
            }
        })
        .await;

        let mut unread = master.jobs_unknown_to(&self.activity).await?;
        let (total, mut shown_at) = (unread.left(), Instant::now());
        while unread.left() > 0 {
            self.add(unread.next().await?).await;
            if shown_at.elapsed() >= MIN_INTERVAL {
                // A second reading only adds to a whole answer, which stays in use meanwhile.
                if !self.reading.is_over() {
                    self.reading = Reading::UnderWay(total - unread.left(), total);
                }
                self.show();
                shown_at = Instant::now();
            }
        }
        self.activity.fetched = unread.fetched;
        unread.shortfall.map_or(Ok(()), Err)?;
        self.activity.read_until = Some(Moment(
            began.since(Moment::default() + WRITE_MARGIN).as_micros() as u64,
        ));
        Ok(())
    }

    async fn add(&mut self, jobs: Vec<Observed>) {
        self.change(|activity| {
            for job in jobs {
                activity.add(job);
            }
        })
        .await;
    }

    async fn change(&mut self, change: impl FnOnce(&mut Activity) + Send + 'static) {
        let mut activity = std::mem::take(&mut self.activity);
        self.activity = blocking(move || {
            change(&mut activity);
            activity
        })
        .await;
    }

    /// Queues the write, which the session waits for before it ends.
    async fn save(&mut self) {
        self.saved_at = Instant::now();
        let (snapshot, has_all_keys) = self
            .session
            .with(|it| {
                let master = &it.state.master;
                (
                    it.state.snapshot(),
                    it.state.listing == Some(Ok(()))
                        && master.syndic_wait.is_none()
                        && !master.restricted,
                )
            })
            .await;
        self.change(move |activity| {
            for (id, at) in snapshot.reach.all_last_heard() {
                activity.note_heard(
                    id,
                    Heard {
                        at,
                        source: Source::Bus,
                    },
                );
            }
            activity.retain(|id| !has_all_keys || snapshot.keys.states(id).next().is_some());
        })
        .await;
        if self.may_save {
            let (activity, sees_all) = (self.activity.clone(), self.session.master.sees_all_jobs());
            self.session
                .write(move |store| store.activity(sees_all).write(&activity));
        }
    }

    fn show(&self) {
        let state = ActivityState {
            known: self.activity.clone().into(),
            reading: self.reading.clone(),
        };
        self.session.send(|session| {
            let old = session.state.set_activity(state);
            tokio::task::spawn_blocking(|| drop(old));
        });
    }
}
