//! `saltscope run -b` and `saltscope resume`.

mod bar;
mod flags;

use bar::Bar;
pub use flags::{BatchArgs, ResumeArgs};

use super::follow::{self, Banner, End};
use super::interrupt::cut_short;
use super::output::{self, Format};
use super::print::Printer;
use super::{Context, Exit};
use crate::engine::call::redact::Secrets;
use crate::engine::data::text::{self, counted};
use crate::engine::probing::recipients::Recipients;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, PublishError};
use crate::engine::rollout::plan::Participants;
use crate::engine::rollout::{Mark, Phase, Plan, Rollout, Step};
use crate::engine::target::Preview;
use crate::session::rollout::{self, Blocker, Conflict, Driver, StartError, TICK};
use crate::session::{self, Session, now};
use crate::signals::Interrupts;
use crate::store::journal;

const ORDER_SHOWN: usize = 20;

pub async fn run(
    cx: &Context,
    mut session: Session,
    mut interrupts: Interrupts,
    preview: &Preview,
    recipients: Recipients,
    call: Call,
    args: &BatchArgs,
) -> anyhow::Result<Exit> {
    let (store, master, caller) = (
        session.store().clone(),
        session.master().clone(),
        session.caller(),
    );
    let search = async {
        Ok(session
            .during(rollout::live(&store, &master, &caller, &recipients.run))
            .await)
    };
    let live = cut_short(&mut interrupts, search).await?;
    let (participants, settings) = (
        Participants::new(preview, recipients, live),
        args.settings_for(&call),
    );
    let plan = Plan::of_preview(session.new_jid(), preview, call, participants, &settings);
    if plan.order.is_empty() {
        return nobody(cx, &session, plan);
    }
    if let Some(spread) = plan
        .spread
        .as_ref()
        .filter(|spread| spread.strays().len() == plan.order.len())
    {
        let grain = &spread.grain;
        return Err(Exit::Usage.because(format!(
            "none of these minions has a cached grain {grain} to spread by"
        )));
    }
    let driver =
        Driver::start(&mut session, plan, args.allow_overlap).map_err(|error| match error {
            StartError::Journal(error) => refusal(error),
            StartError::Conflict(conflict) => overlapping(&conflict),
        })?;
    announce(driver.rollout(), &session.state().secrets);
    driver
        .rollout()
        .plan()
        .warnings()
        .into_iter()
        .for_each(output::warn);
    drive(cx, session, driver, interrupts).await
}

pub async fn resume(cx: &Context, args: ResumeArgs) -> anyhow::Result<Exit> {
    let mut session = cx.session().await?;
    args.timeout.apply(&mut session);
    let id = match &args.rollout {
        Some(name) => follow::named(session.state(), name)?,
        None => the_unfinished_one(&session)?,
    };
    if session.state().master.read_only {
        return Err(PublishError::read_only().into());
    }
    let mut interrupts = Interrupts::catch()?;
    let prepare = async {
        session.connected().await?;
        session.loaded().await?;
        let (store, master) = (session.store().clone(), session.master().clone());
        let caller = session.caller();
        let recovered = session
            .during(rollout::recover(&store, &master, &id))
            .await
            .map_err(refusal)?;
        let overlaps = session
            .during(recovered.overlaps(&store, &master, &caller))
            .await;
        if !args.allows_overlap() {
            Conflict::among(&overlaps).map_err(|conflict| overlapping(&conflict))?;
        }
        overlaps.iter().for_each(output::warn);
        Ok(recovered)
    };
    let recovered = cut_short(&mut interrupts, prepare).await?;
    let mut driver = Driver::resume(&mut session, recovered);
    if driver.rollout().ended().is_some() {
        output::say(format!("rollout {id} has ended, so nothing is left to run"));
    } else {
        let steps = args.steps(driver.rollout().members().len());
        driver.steer(session.state_mut(), steps);
        announce(driver.rollout(), &session.state().secrets);
    }
    drive(cx, session, driver, interrupts).await
}

fn nobody(cx: &Context, session: &Session, plan: Plan) -> anyhow::Result<Exit> {
    let state = session.state();
    let who = if plan.left_out.is_empty() {
        "matches"
    } else {
        "answers and matches"
    };
    output::say(format!(
        "no minion {who} {}, so nothing was sent",
        plan.target
    ));
    let (mut ledger, _) = Rollout::new(plan).ledger(&state.master.user, Vec::new(), now());
    ledger.answered(Err(PublishError::NoMatch));
    if ledger.rows().len() > 0 || cx.options.out != Format::Text {
        Printer::new(&cx.out, cx.options.out).finish(&ledger, &state.fleet)?;
    }
    Ok(ledger.outcome().into())
}

fn the_unfinished_one(session: &Session) -> anyhow::Result<Jid> {
    let found = rollout::unfinished(session.store(), session.master());
    let rollouts: Vec<_> = found
        .into_iter()
        .filter_map(|found| found.inspect_err(|error| output::warn(error)).ok())
        .collect();
    match &rollouts[..] {
        [] => Err(Exit::NoMatch.because("you have no unfinished rollout on this master")),
        [only] => Ok(only.plan().id.clone()),
        several => {
            for rollout in several {
                let Plan {
                    id, call, target, ..
                } = rollout.plan();
                output::say(format!(
                    "{id}  {} on {target}: {}",
                    session.state().secrets.describe(call),
                    rollout.counts_in_words()
                ));
            }
            Err(Exit::Usage
                .because("several rollouts are unfinished; name one, with --abort to give it up"))
        }
    }
}

fn refusal(error: journal::Error) -> anyhow::Error {
    let exit = match error {
        journal::Error::Missing(_) => Exit::NoMatch,
        journal::Error::Busy(_) => Exit::Unsettled,
        journal::Error::OtherMaster(..) => Exit::Usage,
        journal::Error::Io { .. } => Exit::Broken,
        journal::Error::Unreadable { .. } => Exit::Config,
    };
    exit.because(error)
}

fn overlapping(conflict: &Conflict) -> anyhow::Error {
    Exit::Unsettled.because(format!(
        "{conflict}, so nothing was sent. Wait for it to end, or pass --allow-overlap"
    ))
}

fn announce(rollout: &Rollout, secrets: &Secrets) {
    let plan = rollout.plan();
    let (minions, terms) = (
        counted(plan.order.len(), "minion"),
        plan.terms(rollout.window()).join(", "),
    );
    output::say(format!(
        "rollout {}: {} on {minions}, {terms}",
        plan.id,
        secrets.describe(&plan.call)
    ));
    if rollout.count(Mark::Waiting) > 0 && !rollout.is_aborted() {
        let waiting = rollout.waiting();
        output::say(format!(
            "order: {}",
            text::some_of(waiting.map(|member| &member.id), ORDER_SHOWN)
        ));
    }
}

async fn drive(
    cx: &Context,
    mut session: Session,
    mut driver: Driver,
    mut interrupts: Interrupts,
) -> anyhow::Result<Exit> {
    let id = driver.id().clone();
    let mut printer = Printer::new(&cx.out, cx.options.out);
    let (mut bar, mut banner) = (Bar::new(cx.options.out), Banner::default());
    let (mut next_tick, mut printed) = (now(), 0);
    let end = loop {
        let give_up = follow::give_up_on_master(session.state());
        tokio::select! {
            biased;
            () = interrupts.next() => break End::Interrupted,
            () = cx.out.closed() => break End::Interrupted,
            () = session::until(give_up) => break End::MasterGone,
            () = session::until(Some(next_tick)) => {
                next_tick = now() + TICK;
                driver.advance(&mut session);
                let ledger = follow::job(session.state(), &id)?;
                if std::mem::replace(&mut printed, ledger.revision()) != printed {
                    bar.make_way_for_rows();
                    printer.rows(ledger)?;
                }
                if driver.is_at_rest(session.state()) {
                    break End::Done;
                }
                bar.draw(driver.rollout());
            }
            changes = session.next() => {
                driver.changes(session.state_mut(), &changes);
                if changes.link || !changes.problems.is_empty() {
                    bar.clear();
                    banner.follow(session.state());
                    output::warn_all(changes.problems);
                }
            }
        }
    };
    bar.clear();

    let why = conclude(&mut session, &mut driver, end);
    output::warn_all(session.take_problems());
    let ledger = follow::job(session.state(), &id)?;
    printer.finish(ledger, &session.state().fleet)?;
    if bar.is_on_terminal() {
        cut_short(&mut interrupts, cx.out.finish()).await?;
    }
    why.into_iter()
        .chain(advice(driver.rollout()))
        .for_each(output::say);
    let nothing_ran = driver.rollout().count(Mark::Waiting) == driver.rollout().members().len();
    Ok(match (end, driver.fault()) {
        (End::Interrupted, _) => Exit::Interrupted,
        (End::MasterGone, _) => Exit::Unsettled,
        (End::Done, Some(Blocker::Refused(refusal))) if nothing_ran => refusal.into(),
        (End::Done, Some(Blocker::Journal(_))) => Exit::Broken,
        (End::Done, _) => ledger.outcome().into(),
    })
}

/// Closes the account, and gives the reason if minions were left.
fn conclude(session: &mut Session, driver: &mut Driver, end: End) -> Option<String> {
    let why = match (end, driver.fault()) {
        (End::Interrupted, _) => Some("the rollout was interrupted".into()),
        (End::MasterGone, _) => Some("the master stayed away".into()),
        (End::Done, Some(fault)) => Some(fault.to_string()),
        (End::Done, None) => driver.rollout().obstacle(),
    };
    let is_cut_short = end != End::Done || matches!(driver.fault(), Some(Blocker::Journal(_)));
    if !is_cut_short && driver.rollout().ended().is_none() {
        driver.steer(session.state_mut(), [Step::End]);
    }
    driver.leave(session.state_mut(), why.as_deref().unwrap_or_default());
    why
}

fn advice(rollout: &Rollout) -> Option<String> {
    let running = text::some_of(rollout.under_way().map(|member| &member.id), 5);
    let running = if running.is_empty() {
        running
    } else {
        format!("the job may go on running on {running}; ")
    };
    let flag = if rollout.is_past_budget() && rollout.phase() == Phase::Ended {
        " --accept-failures"
    } else {
        ""
    };
    let waiting = counted(rollout.count(Mark::Waiting), "minion");
    let id = &rollout.plan().id;
    rollout
        .can_resume()
        .then(|| match rollout.count(Mark::Waiting) {
            0 => format!("{running}settle it with: saltscope resume {id}"),
            _ => {
                format!("{running}{waiting} never started; go on with: saltscope resume {id}{flag}")
            }
        })
}
