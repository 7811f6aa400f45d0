//! `saltscope run -b` and `saltscope resume`.

mod flags;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

pub use flags::{BatchArgs, ResumeArgs};

use super::bar::Bar;
use super::follow::{self, End, Notices};
use super::interrupt::interruptible;
use super::output;
use super::print::{Layout, Printer, Style};
use super::{Context, Exit, confirm};
use crate::engine::data::text::{self, counted};
use crate::engine::data::time::Moment;
use crate::engine::probing::recipients::Recipients;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, PublishError};
use crate::engine::rollout::{Mark, Member, Phase, Plan, Rollout};
use crate::engine::state::MasterState;
use crate::engine::state::rollouts::Blocker;
use crate::engine::target::{Preview, Target};
use crate::session::target::PreviewTarget;

use crate::session::rollout::{
    ChooseParticipants, LeaveRollout, ListUnfinished, ResumeRollout, ReviewTakeover, StartRollout,
};
use crate::session::{self, Session, now};
use crate::signals::Interrupts;

const ORDER_SHOWN: usize = 20;
const PRINT_EVERY: Duration = Duration::from_millis(25);

pub async fn plan(
    cx: &Context,
    session: &mut Session,
    interrupts: &mut Interrupts,
    preview: &Arc<Preview>,
    recipients: Recipients,
    call: Call,
    args: &BatchArgs,
) -> anyhow::Result<Plan> {
    let mut settings = args.settings_for(&call);
    if let Some(text) = &args.canary_on {
        let chosen = cx.preview(session, PreviewTarget::of(Target::compound(text)));
        let chosen = interruptible(interrupts, chosen).await?;
        if !chosen.is_valid() {
            return Err(
                Exit::Usage.because("the target of --canary-on is invalid, so nothing was sent")
            );
        }
        settings.canaries = Some(chosen.ids(&chosen.matching).into_iter().collect());
    }
    let choose = ChooseParticipants {
        call: call.clone(),
        preview: preview.clone(),
        mode: recipients.mode,
        chosen: Some(recipients),
        subset: args.subset,
    };
    let choose = async { Ok(session.run(choose).await?) };
    let (id, participants) = interruptible(interrupts, choose).await?;
    Ok(Plan::of_preview(id, preview, call, participants, &settings))
}

pub async fn run(
    cx: &Context,
    mut session: Session,
    interrupts: Interrupts,
    plan: Plan,
    args: &BatchArgs,
    style: Style,
) -> anyhow::Result<Exit> {
    if plan.order.is_empty() {
        return report_nobody(cx, &session, plan, style);
    }

    let began = now();
    let start = StartRollout {
        plan,
        allow_overlap: args.allow_overlap,
    };
    let id = session.run(start).await.map_err(with_overlap_hint)?;
    announce(session.state(), &id, began);
    output::warn_all(rollout(session.state(), &id).plan().warnings());
    watch(cx, session, id, interrupts, style).await
}

pub async fn resume(cx: &mut Context, args: ResumeArgs) -> anyhow::Result<Exit> {
    let mut session = cx.session(&args.timeout).await?;
    let id = match &args.rollout {
        Some(name) => follow::named(session.state(), name)?,
        None => only_unfinished(&mut session).await?,
    };
    let style = Style::open(cx, &mut session, args.print.clone()).await?;
    let mut interrupts = Interrupts::catch()?;
    let began = now();
    let resume = async {
        let mut resumed = session.run(args.command(id.clone())).await;
        if resumed.as_ref().is_err_and(session::Error::needs_takeover) {
            take_over(&mut session, &id, &args).await?;
            resumed = session.run(args.command(id.clone())).await;
        } else if let Err(doubt @ session::Error::MayBeTakenOver) = &resumed {
            output::say(doubt.to_string());
            confirm::ask("go on?", "nothing was sent", &mut session).await?;
            resumed = session
                .run(ResumeRollout {
                    is_surely_ours: true,
                    ..args.command(id.clone())
                })
                .await;
        }
        resumed.map_err(with_overlap_hint)
    };
    output::warn_all(interruptible(&mut interrupts, resume).await?);
    if rollout(session.state(), &id)
        .ended()
        .is_some_and(|at| at < began)
    {
        output::say(format!("rollout {id} has ended, so nothing is left to run"));
    } else {
        announce(session.state(), &id, began);
    }
    watch(cx, session, id, interrupts, style).await
}

async fn take_over(session: &mut Session, id: &Jid, args: &ResumeArgs) -> anyhow::Result<()> {
    let takeover = session.run(ReviewTakeover(id.clone())).await?;
    for line in takeover.review(&session.state().secrets) {
        output::say(line);
    }
    if !args.yes {
        let question = if args.abort {
            "take it over, and abort it?"
        } else {
            "take it over?"
        };
        confirm::ask(question, "nothing was taken over", session).await?;
    }
    output::say("asking whether anybody still drives it");
    Ok(session.run(takeover).await?)
}

/// Prints each minion as it finishes, until the rollout can go no further.
async fn watch(
    cx: &Context,
    mut session: Session,
    id: Jid,
    mut interrupts: Interrupts,
    style: Style,
) -> anyhow::Result<Exit> {
    let (mut bar, mut notices) = (Bar::new(&style), Notices::default());
    let members = rollout(session.state(), &id).members().values();
    let earlier = HashSet::from_iter(
        members
            .filter(|it| it.mark() == Mark::Ok)
            .map(|it| it.id.clone()),
    );
    if !earlier.is_empty() && matches!(style.layout, Layout::Text) {
        let count = counted(earlier.len(), "minion");
        output::say(format!(
            "{count} succeeded earlier; for the returns: saltscope triage {id}"
        ));
    }
    let mut printer = Printer::new(&cx.out, style);
    printer.earlier = earlier;
    let (mut next_print, mut printed) = (now(), 0);
    let end = loop {
        tokio::select! {
            biased;
            () = session::until(Some(next_print)) => next_print = now() + PRINT_EVERY,
            end = follow::next(cx, &mut session, &mut interrupts, None) => match end {
                Some(end) => break end,
                None => continue,
            },
        }
        for line in notices.take(&mut session) {
            bar.clear();
            output::say(line);
        }
        let parent = follow::job(session.state(), &id)?;
        if std::mem::replace(&mut printed, parent.revision()) != printed {
            bar.make_way_for_rows();
            printer.rows(&mut session, &id)?;
        }
        let driver = &session.state().rollouts.ours[&id];
        if driver.is_at_rest() {
            break End::Done;
        }
        bar.draw_rollout(driver.rollout());
    };
    bar.clear();

    let interruption = match end {
        End::Done => None,
        End::Interrupted => Some("the rollout was interrupted"),
        End::MasterGone => Some("the master did not answer for 60 s"),
    };
    let why = session
        .run(LeaveRollout {
            id: id.clone(),
            interruption,
        })
        .await;
    output::warn_all(session.take_problems());

    let state = session.state();
    let (parent, driver) = (follow::job(state, &id)?, &state.rollouts.ours[&id]);
    let outcome = printer.finish(parent, &session)?;
    if bar.is_on_terminal() {
        interruptible(&mut interrupts, cx.out.finish()).await?;
    }
    let advice = if driver.is_taken_over() {
        None
    } else {
        advice(driver.rollout())
    };
    for line in why.into_iter().chain(advice) {
        output::say(line);
    }
    let nothing_ran = driver.rollout().count(Mark::Waiting) == driver.rollout().members().len();
    Ok(match (end, driver.blocker()) {
        (End::Interrupted, _) => Exit::Interrupted,
        (End::MasterGone, _) => Exit::Unsettled,
        (End::Done, Some(Blocker::Refused(refusal))) if nothing_ran => refusal.into(),
        (End::Done, Some(Blocker::Journal(_))) => Exit::Broken,
        (End::Done, Some(Blocker::TakenOver(_))) => Exit::Unsettled,
        (End::Done, None) if driver.rollout().is_held() && !driver.rollout().is_aborted() => {
            Exit::Unsettled
        }
        (End::Done, _) => outcome,
    })
}

fn rollout<'a>(state: &'a MasterState, id: &Jid) -> &'a Rollout {
    state.rollouts.ours[id].rollout()
}

fn report_nobody(
    cx: &Context,
    session: &Session,
    plan: Plan,
    style: Style,
) -> anyhow::Result<Exit> {
    let who = if plan.left_out.is_empty() {
        "matches"
    } else {
        "answers and matches"
    };
    output::say(format!(
        "no minion {who} {}, so nothing was sent",
        plan.target
    ));
    let (mut parent, _) =
        Rollout::new(plan).parent_job(&session.state().master.user, Vec::new(), now());
    parent.on_publish_reply(Err(PublishError::NoMatch));
    if parent.rows().len() == 0 && matches!(style.layout, Layout::Text) {
        return Ok(Exit::NoMatch);
    }
    Printer::new(&cx.out, style).finish(&parent, session)
}

async fn only_unfinished(session: &mut Session) -> anyhow::Result<Jid> {
    let found = session.run(ListUnfinished).await.into_iter();
    let rollouts: Vec<_> = found
        .filter_map(|it| it.map_err(output::warn).ok())
        .collect();
    match &rollouts[..] {
        [] => Err(Exit::NoMatch.because("you have no unfinished rollout on this master")),
        [only] => Ok(only.plan().id.clone()),
        several => {
            for rollout in several {
                let (plan, counts) = (rollout.plan(), rollout.counts_in_words());
                let call = session.state().secrets.describe(&plan.call);
                output::say(format!("{}  {call} on {}: {counts}", plan.id, plan.target));
            }
            Err(Exit::Usage
                .because("several rollouts are unfinished; name one, with --abort to give it up"))
        }
    }
}

fn with_overlap_hint(error: session::Error) -> anyhow::Error {
    match error {
        session::Error::Conflict(conflict) => Exit::Unsettled.because(format!(
            "{conflict}, so nothing was sent. Wait for it to end, or pass --allow-overlap"
        )),
        error => error.into(),
    }
}

fn announce(state: &MasterState, id: &Jid, began: Moment) {
    let rollout = rollout(state, id);
    let plan = rollout.plan();
    let call = state.secrets.describe(&plan.call);
    let minions = counted(plan.order.len(), "minion");
    let terms = plan.terms(rollout.window()).join(", ");
    output::say(format!("rollout {id}: {call} on {minions}, {terms}"));

    // The first wave may have started already.
    let is_next = |member: &&Member| member.mark() == Mark::Waiting || member.started >= began;
    let next = rollout.members().values().filter(is_next);
    let order = text::some_of(next.map(|member| &member.id), ORDER_SHOWN);
    if !order.is_empty() && !rollout.is_aborted() {
        output::say(format!("order: {order}"));
    }
}

fn advice(rollout: &Rollout) -> Option<String> {
    if !rollout.can_resume() {
        return None;
    }
    let mut running = text::some_of(rollout.under_way().map(|member| &member.id), 5);
    if !running.is_empty() {
        running = format!("the job may go on running on {running}; ");
    }
    let is_halted = rollout.is_past_budget() && rollout.phase() == Phase::Ended;
    let flag = if is_halted { " --accept-failures" } else { "" };
    let id = &rollout.plan().id;
    Some(match rollout.count(Mark::Waiting) {
        0 => format!("{running}finish it with: saltscope resume {id}"),
        count => {
            let waiting = counted(count, "minion");
            format!("{running}{waiting} never started; go on with: saltscope resume {id}{flag}")
        }
    })
}
