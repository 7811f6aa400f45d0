//! The Rollout screen's effects, and the drivers of the rollouts that this console runs.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::Host;
use crate::engine::data::time::Moment;
use crate::engine::probing::recipients::Mode;
use crate::engine::protocol::jid::Jid;
use crate::engine::rollout::foreign::Batches;
use crate::engine::rollout::plan::Participants;
use crate::engine::rollout::{Mark, Rollout, Step};
use crate::engine::state::WaitFor;
use crate::session::rollout::{self, Conflict, Driver, Recovered, StartError, TICK};
use crate::session::{Changes, now};
use crate::ui;
use crate::ui::screens::rollout::{Effect, Msg};

/// Each look that the screen gets costs a copy of the rollout at its next change.
const SHOW_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Runner {
    driven: Vec<Driven>,
    theirs: Batches,
    theirs_changed: bool,
    recovering: Vec<mpsc::Receiver<Recovered>>,
    is_ticking: bool,
    next_show: Moment,
}

struct Driven {
    driver: Driver,
    shown: Option<(Arc<Rollout>, Option<String>)>,
}

impl Runner {
    pub fn perform(&mut self, effect: Effect, host: &mut Host) {
        let (store, master) = (host.session.store().clone(), host.session.master().clone());
        match effect {
            Effect::Ask(preview, mode) => {
                let (caller, id) = (host.session.caller(), host.session.new_jid());
                let mut live = Vec::from_iter(self.theirs.live());
                let mode = if mode == Mode::AskAll {
                    mode
                } else {
                    Mode::Listed
                };
                host.spawn(async move {
                    let answers = match caller
                        .recipients(&preview, mode, WaitFor::PromptAnswers)
                        .await
                    {
                        Ok(recipients) => {
                            live.extend(
                                rollout::live(&store, &master, &caller, &recipients.run).await,
                            );
                            Ok((id, Participants::new(&preview, recipients, live)))
                        }
                        Err(error) => Err(error.to_string()),
                    };
                    Msg::Called(preview, answers)
                });
            }
            Effect::Start(plan, allow_overlap) => {
                match Driver::start(host.session, *plan, allow_overlap) {
                    Ok(driver) => self.drive(driver, host),
                    Err(StartError::Conflict(conflict)) => {
                        host.send(Msg::conflict(
                            &conflict,
                            Msg::Start {
                                allow_overlap: true,
                            },
                        ));
                    }
                    Err(error) => host.send(Msg::NotStarted(error.to_string())),
                }
            }
            Effect::Steer(id, steps) => match self.may_reopen(&id, &steps, host) {
                Ok(()) => self.steer(&id, steps, host),
                Err(conflict) => {
                    let anyway = ui::Msg::Perform(Effect::SteerAnyway(id, steps).into());
                    host.send(Msg::conflict(&conflict, anyway));
                }
            },
            Effect::SteerAnyway(id, steps) => self.steer(&id, steps, host),
            Effect::List => host.spawn_blocking(move || {
                Msg::Unfinished(
                    rollout::unfinished(&store, &master)
                        .into_iter()
                        .flatten()
                        .map(Arc::new)
                        .collect(),
                )
            }),
            Effect::Resume(id, allow_overlap) => {
                let caller = host.session.caller();
                let (done, recovering) = mpsc::channel(1);
                self.recovering.push(recovering);
                host.spawn(async move {
                    let recovered = match rollout::recover(&store, &master, &id).await {
                        Ok(recovered) => recovered,
                        Err(error) => return ui::Msg::Warn(error.to_string()),
                    };
                    let overlaps = recovered.overlaps(&store, &master, &caller).await;
                    if !allow_overlap && let Err(conflict) = Conflict::among(&overlaps) {
                        let anyway = Msg::Resume {
                            id,
                            allow_overlap: true,
                        };
                        return Msg::conflict(&conflict, anyway).into();
                    }
                    drop(done.send(recovered).await);
                    ui::Msg::Notice(format!("Resuming the rollout {id}"))
                });
            }
            Effect::Tick => self.tick(host),
        }
        self.keep_ticking(host);
    }

    pub fn notice(&mut self, notice: &Changes, host: &mut Host) {
        let state = host.session.state_mut();
        self.driven
            .iter_mut()
            .for_each(|driven| driven.driver.changes(state, notice));
        for event in &notice.events {
            // Our probes are not among the world's jobs.
            let is_theirs = |jid| {
                state
                    .jobs
                    .get(jid)
                    .is_some_and(|job| !job.is_ours() && job.load.purpose.is_none())
            };
            if event.jid().is_none_or(is_theirs) {
                self.theirs_changed |= self.theirs.observe(event, now());
            }
        }
        self.keep_ticking(host);
    }

    fn steer(&mut self, id: &Jid, steps: Vec<Step>, host: &mut Host) {
        if let Some(driven) = self.driven.iter_mut().find(|it| it.driver.id() == id) {
            driven.driver.steer(host.session.state_mut(), steps);
        }
        self.show(host);
    }

    /// Another rollout may have started since this one ended.
    fn may_reopen(&self, id: &Jid, steps: &[Step], host: &Host) -> Result<(), Conflict> {
        let mut rollouts = self.driven.iter().map(|it| it.driver.rollout());
        let ended = rollouts.find(|it| it.plan().id == *id && it.ended().is_some());
        let Some(rollout) = ended.filter(|_| steps.contains(&Step::Proceed)) else {
            return Ok(());
        };
        let (store, master) = (host.session.store(), host.session.master());
        Conflict::among(&rollout::overlaps_now(store, master, rollout.plan()))
    }

    fn drive(&mut self, driver: Driver, host: &mut Host) {
        let id = driver.id().clone();
        self.driven.push(Driven {
            driver,
            shown: None,
        });
        self.show(host);
        host.send(Msg::Started(id));
    }

    fn tick(&mut self, host: &mut Host) {
        self.is_ticking = false;
        for mut recovering in std::mem::take(&mut self.recovering) {
            match recovering.try_recv() {
                Ok(recovered) => self.drive(Driver::resume(host.session, recovered), host),
                Err(mpsc::error::TryRecvError::Empty) => self.recovering.push(recovering),
                Err(mpsc::error::TryRecvError::Disconnected) => {}
            }
        }
        for driven in &mut self.driven {
            driven.driver.advance(host.session);
            if driven.is_over(host) {
                driven.driver.steer(host.session.state_mut(), [Step::End]);
            }
        }
        if now() >= self.next_show {
            self.show(host);
        }
    }

    fn show(&mut self, host: &Host) {
        self.next_show = now() + SHOW_EVERY;
        for driven in self
            .driven
            .iter_mut()
            .filter(|driven| driven.has_news(host))
        {
            let (rollout, hold) = (
                driven.driver.rollout().clone(),
                driven.driver.hold(host.session.state()),
            );
            driven.shown = Some((rollout.clone(), hold.clone()));
            host.send(Msg::Driven(rollout, hold));
        }
        if std::mem::take(&mut self.theirs_changed) {
            host.send(Msg::Theirs(self.theirs.shown().cloned().collect()));
        }
    }

    fn keep_ticking(&mut self, host: &Host) {
        let is_busy = |driven: &Driven| !driven.is_parked(host) || driven.has_news(host);
        let is_wanted =
            self.theirs_changed || !self.recovering.is_empty() || self.driven.iter().any(is_busy);
        if is_wanted && !std::mem::replace(&mut self.is_ticking, true) {
            host.spawn(async {
                tokio::time::sleep(TICK).await;
                ui::Msg::Perform(Effect::Tick.into())
            });
        }
    }
}

impl Driven {
    /// Giving up on a minion that waits, or that holds a slot, is the operator's to decide.
    fn is_over(&self, host: &Host) -> bool {
        let rollout = self.driver.rollout();
        rollout.ended().is_none()
            && (rollout.is_aborted()
                || rollout.count(Mark::Waiting) + rollout.held_by_silent() + rollout.working() == 0)
            && self.driver.is_at_rest(host.session.state())
    }

    /// Only a key or an event can move it, so it needs no timer.
    fn is_parked(&self, host: &Host) -> bool {
        let rollout = self.driver.rollout();
        rollout.ended().is_some()
            || (rollout.is_at_rest() || self.driver.is_check_refused())
                && self.driver.is_at_rest(host.session.state())
                && !self.is_over(host)
    }

    fn has_news(&self, host: &Host) -> bool {
        self.shown.as_ref().is_none_or(|(rollout, hold)| {
            !Arc::ptr_eq(rollout, self.driver.rollout())
                || *hold != self.driver.hold(host.session.state())
        })
    }
}
