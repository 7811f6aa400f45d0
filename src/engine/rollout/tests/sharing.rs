//! A rollout as another account rebuilds it from a snapshot and the waves.

use super::*;
use crate::engine::protocol::event::Load;

fn wave(rollout: &Rollout, millis: u64, names: &str) -> Load {
    rollout.load(&Jid::at(at(millis)), ids(names), "ann")
}

fn rebuilt(rollout: &Rollout, waves: &[Load]) -> Rebuilt {
    let mut snapshot = rollout.snapshot(&Default::default());
    snapshot.lease = Some(Duration::ZERO);
    let Some(Note::State(read)) = Note::in_call(&Note::State(snapshot.into()).call()) else {
        panic!("the note does not read back");
    };
    Rollout::rebuild(&rollout.plan().id, Some(&read), waves, at(99)).unwrap()
}

fn words(rollout: &Rollout) -> Vec<&str> {
    rollout.members().values().map(Member::word).collect()
}

#[test]
fn it_keeps_what_the_owner_decided_and_trusts_the_waves_over_the_snapshot() {
    let mut rollout = Rollout::new(plan(ids("a b c d e"), &Settings::default()));
    let waves = [wave(&rollout, 1, "a b"), wave(&rollout, 2, "b d late")];
    let ended = |id: &str, outcome| Step::Ended {
        id: id.into(),
        outcome,
        note: String::new(),
    };
    for step in [
        Step::Start {
            jid: waves[0].jid.clone(),
            minions: ids("a b"),
        },
        ended("a", Outcome::Unhealthy),
        ended("b", Outcome::Failed),
        Step::Skip { id: "c".into() },
        Step::Accept,
        Step::Window { size: 2 },
    ] {
        rollout.apply(&JournalEntry { at: at(1), step });
    }
    let Rebuilt {
        rollout: theirs,
        obstacle,
        ..
    } = rebuilt(&rollout, &waves);
    assert_eq!(
        words(&theirs),
        [
            "failed", "running", "skipped", "running", "waiting", "running"
        ]
    );
    assert_eq!(
        (theirs.window(), theirs.tally.failures, obstacle),
        (2, 0, None)
    );
}

#[test]
fn a_secret_is_not_in_the_note_and_must_come_back_exactly() {
    let call = |password: &str| Call::new("user.add", []).with_keyword("password", password.into());
    let rollout = Rollout::new(Plan {
        call: call("hunter2"),
        ..plan(ids("a b"), &Settings::default())
    });
    assert!(rollout.snapshot(&Default::default()).plan.call != call("hunter2"));
    let first = wave(&rollout, 1, "a");
    let altered = Load {
        call: call("hunter3"),
        ..first.clone()
    };
    let without_target = Load {
        target: None,
        ..first.clone()
    };
    assert_eq!(
        rebuilt(&rollout, std::slice::from_ref(&first))
            .rollout
            .plan()
            .call,
        call("hunter2")
    );
    assert_eq!(
        [first, altered, without_target].map(|it| rebuilt(&rollout, &[it]).obstacle),
        [
            None,
            Some(Obstacle::UnknownArguments),
            Some(Obstacle::UnknownRecipients)
        ]
    );
}

#[test]
fn no_other_minion_takes_a_chosen_canarys_place() {
    // Both canaries are of one rack, which has room for one at a time.
    let settings = Settings {
        canaries: Some(ids("b1 b2").into_iter().collect()),
        spread: Some("rack".into()),
        ..Settings::default()
    };
    let rollout = Rollout::new(plan(ids("a1 a2 b1 b2"), &settings));
    let jid = Jid::at(at(1));
    assert_eq!(
        rollout.next_wave(at(1), || jid.clone()),
        Some(Step::Start {
            jid,
            minions: ids("b1")
        })
    );
}
