use std::sync::Arc;

use super::*;
use crate::engine::probing::recipients::Mode;
use crate::engine::protocol::publish::Call;
use crate::engine::rollout::Plan;
use crate::engine::rollout::plan::Participants;
use crate::session::rollout::{ChooseParticipants, StartRollout, SteerRollout};
use crate::ui::screens::plan::PlanScreen;

use crate::engine::job::Cause;

use crate::engine::rollout::{Amount, JournalEntry, Outcome, Settings};
use crate::engine::target::{Preview, Target};
use crate::ui::testing::{Harness, NOW};

fn ago(seconds: u64) -> Moment {
    Moment(NOW.0 - Duration::from_secs(seconds).as_micros() as u64)
}

fn preview(console: &Harness) -> Arc<Preview> {
    console
        .state
        .query(Target::compound("web*"))
        .preview()
        .into()
}

fn participants(size: usize) -> Participants {
    let confirmed = (1..=size)
        .map(|number| format!("web{number:02}").into())
        .collect();
    Participants {
        confirmed,
        left_out: [("web00".into(), Cause::UnreachableAtStart)].into(),
        ..Participants::default()
    }
}

/// A third is done, two of them failed, and a tenth runs.
fn watching(size: usize, more: &[Step]) -> Harness {
    let mut console = Harness::default();
    let settings = Settings {
        window: Amount::Percent(10.0),
        budget: Some(Amount::Count(2)),
        ..Settings::default()
    };
    let plan = Plan::of_preview(
        Jid::at(ago(90)),
        &preview(&console),
        Call::new("state.apply", []),
        participants(size),
        &settings,
    );
    let (done, running) = (
        plan.order[..size / 3].to_vec(),
        plan.order[size / 3..][..size / 10].to_vec(),
    );
    let mut rollout = Rollout::new(plan);
    let mut take = |seconds, step| {
        rollout.apply(&JournalEntry {
            at: ago(seconds),
            step,
        })
    };
    take(
        60,
        Step::Start {
            jid: Jid::at(ago(60)),
            minions: done.clone(),
        },
    );
    for (place, id) in done.into_iter().enumerate() {
        let (outcome, note) = match place {
            3 | 7 => (
                Outcome::Failed,
                "nginx-service failed: port 80 is taken".into(),
            ),
            _ => (Outcome::Ok, String::new()),
        };
        take(40, Step::Ended { id, outcome, note });
    }
    take(
        8,
        Step::Start {
            jid: Jid::at(ago(8)),
            minions: running.clone(),
        },
    );
    for step in more {
        take(1, step.clone());
    }
    rollout.note_progress(&Jid::at(ago(8)), &running[0], 5, 12);
    let (parent, _) = rollout.parent_job("root", Vec::new(), NOW);
    console.state.resume_rollout(rollout, parent, NOW);
    console.press("F5");
    console
}

fn steps(console: &mut Harness) -> Vec<Step> {
    let tasks = console.take::<SteerRollout>().into_iter();
    tasks.flat_map(|task| task.command.steps).collect()
}

#[test]
fn a_plan_proposes_a_canary_and_no_failures_and_keeps_what_was_mistyped() {
    let mut console = Harness::default();
    let (preview, call) = (preview(&console), Call::new("test.ping", []));
    console.ask(|cx| cx.push(PlanScreen::new(preview, call, Mode::Bound, None)));
    console.sees("Asking the minions").press("enter");
    console.answer(|_: ChooseParticipants, _| Ok((Jid::at(NOW), participants(30))));
    insta::assert_snapshot!("plan", console.screen(80, 24));
    console
        .survives_any_size()
        .press("down enter ctrl-u")
        .type_in("lots")
        .press("enter")
        .sees("lots");
    console
        .press("ctrl-u 7 enter")
        .sees("7 at a time")
        .press("up")
        .decide("enter")
        .decide("enter");
    let plans: Vec<_> = console
        .take::<StartRollout>()
        .into_iter()
        .map(|task| task.command.plan)
        .map(|plan| (plan.window, plan.canary, plan.budget))
        .collect();
    assert_eq!(plans, [(7, 1, Some(0))]);
    // Until the start is answered, leaving would lose that answer.
    console.press("F2 F5 esc").sees("7 at a time");
}

#[test]
fn progress_is_readable_at_any_size_of_fleet_and_terminal() {
    Harness::default().press("F5").sees("No rollout yet");
    insta::assert_snapshot!(
        "rolling",
        watching(60, &[]).survives_any_size().screen(80, 24)
    );
    insta::assert_snapshot!("ten_thousand", watching(10_000, &[]).screen(120, 36));
}

#[test]
fn keys_steer_it_and_quitting_asks_first() {
    let mut console = watching(60, &[]);
    console.press("p + - a").decide("y");
    assert_eq!(
        steps(&mut console),
        [
            Step::Pause,
            Step::Window { size: 7 },
            Step::Window { size: 5 },
            Step::Abort
        ]
    );
    console.press("R").sees("web04, web08").decide("y");
    assert_eq!(
        steps(&mut console),
        ["web04", "web08"].map(|id| Step::Retry { id: id.into() })
    );
    console.press("q").sees("A rollout is under way");
}

#[test]
fn a_silent_minion_is_asked_about_once() {
    let silent = [Step::Silent { id: "web22".into() }];
    let mut console = watching(60, &silent);
    console
        .sees("web22 went silent")
        .decide("enter")
        .sees("Halted: the failure budget of 2 is exceeded");
    console
        .state
        .steer_rollout(&Jid::at(ago(90)), vec![Step::Gap], NOW);
    console
        .sees_no("web22 went silent")
        .press("r s")
        .sees("Give its slot away?")
        .decide("y");
    assert_eq!(steps(&mut console), [Step::Skip { id: "web22".into() }]);
}

#[test]
fn bad_news_is_shown_on_any_screen() {
    let (mut console, id) = (watching(60, &[]), Jid::at(ago(90)));
    let silent = Step::Silent { id: "web22".into() };
    console
        .press("F6")
        .state
        .steer_rollout(&id, vec![silent], NOW);
    console.sees("The rollout has halted");
}

#[test]
fn a_plan_outlives_other_screens_until_it_is_left() {
    let mut console = Harness::default();
    let (preview, call) = (preview(&console), Call::new("test.ping", []));
    console.ask(|cx| cx.push(PlanScreen::new(preview, call, Mode::Bound, None)));
    console.answer(|_: ChooseParticipants, _| Ok((Jid::at(NOW), participants(30))));
    console
        .press("down enter ctrl-u 7 enter F2")
        .sees("F5 returns to the plan");
    console.press("F4 F5").sees("7 at a time");
    console.press("esc F5").sees_no("7 at a time");
}

#[test]
fn a_plan_does_not_outlive_a_job_that_is_sent_meanwhile() {
    let mut console = Harness::default();
    let (preview, call) = (preview(&console), Call::new("test.ping", []));
    console.ask(|cx| cx.push(PlanScreen::new(preview, call, Mode::Bound, None)));
    console
        .press("F2 F5")
        .sees("Asking the minions")
        .press("F2");
    console
        .ask(|cx| cx.close_drafts())
        .press("F5")
        .sees_no("Asking the minions");
}
