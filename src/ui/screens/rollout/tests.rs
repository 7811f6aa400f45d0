use std::time::Duration;

use super::*;
use crate::engine::data::time::Moment;
use crate::engine::fleet::Fleet;
use crate::engine::job::Cause;
use crate::engine::protocol::publish::TargetKind;
use crate::engine::rollout::{Amount, JournalEntry, Outcome, Settings};
use crate::engine::target::{self, Facts, Scope, Target};
use crate::ui::testing::{Harness, NOW};
use crate::ui::{self, ScreenEffect};

fn ago(seconds: u64) -> Moment {
    Moment(NOW.0 - Duration::from_secs(seconds).as_micros() as u64)
}

fn preview(console: &Harness) -> Arc<Preview> {
    let target = Target {
        kind: TargetKind::Compound,
        text: "web*".into(),
        delimiter: ":".into(),
    };
    let scope = Scope {
        fleet: &Arc::<Fleet>::default(),
        master: &console.state.master,
        facts: &Facts::default(),
    };
    Arc::new(target::preview(&target, &scope))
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
fn under_way(console: &Harness, size: usize, more: &[Step]) -> Msg {
    let settings = Settings {
        window: Amount::Percent(10.0),
        budget: Some(Amount::Count(2)),
        ..Settings::default()
    };
    let plan = Plan::of_preview(
        Jid::at(ago(90)),
        &preview(console),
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
    more.iter().for_each(|step| take(1, step.clone()));
    rollout.note_progress(&Jid::at(ago(8)), &running[0], 5, 12);
    Msg::Driven(Arc::new(rollout), None)
}

fn watching(size: usize, more: &[Step]) -> Harness {
    let mut console = Harness::default();
    let msg = under_way(&console, size, more);
    console.open(msg);
    console
}

fn effects(console: &mut Harness) -> impl Iterator<Item = Effect> {
    console.effects.drain(..).filter_map(|effect| match effect {
        ui::Effect::Screen(ScreenEffect::Rollout(effect)) => Some(*effect),
        _ => None,
    })
}

fn steps(console: &mut Harness) -> Vec<Step> {
    effects(console)
        .flat_map(|effect| {
            if let Effect::Steer(_, steps) = effect {
                steps
            } else {
                Vec::new()
            }
        })
        .collect()
}

#[test]
fn a_plan_proposes_a_canary_and_no_failures_and_keeps_what_was_mistyped() {
    let mut console = Harness::default();
    let (preview, call) = (preview(&console), Call::new("test.ping", []));
    console.open(Msg::Plan {
        preview: preview.clone(),
        call,
        mode: Mode::Bound,
        window: None,
    });
    console.sees("Asking the minions").press("enter");
    console.send(Msg::Called(preview, Ok((Jid::at(NOW), participants(30)))));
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
    let plans: Vec<_> = effects(&mut console)
        .filter_map(|effect| {
            if let Effect::Start(plan, _) = effect {
                Some(plan)
            } else {
                None
            }
        })
        .map(|plan| (plan.window, plan.canary, plan.budget))
        .collect();
    assert_eq!(plans, [(7, 1, Some(0))]);
    console.press("F2 F5").sees("No rollout yet");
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
        .sees("Halted: the failure budget of 2 is spent");
    let again = under_way(&console, 60, &silent);
    console
        .send(again)
        .sees_no("web22 went silent")
        .press("r s")
        .sees("Give its slot away?")
        .decide("y");
    assert_eq!(steps(&mut console), [Step::Skip { id: "web22".into() }]);
}
