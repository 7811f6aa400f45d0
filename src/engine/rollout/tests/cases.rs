use super::*;
use crate::engine::job::Cause;

struct Scene {
    rollout: Rollout,
    now: Moment,
}

fn window(size: usize) -> Settings {
    Settings {
        window: Amount::Count(size),
        ..Settings::default()
    }
}

fn checked(size: usize) -> Settings {
    Settings {
        check: Some(Call::new("service.status", [])),
        ..window(size)
    }
}

impl Scene {
    fn new(names: &str, settings: Settings) -> Self {
        Self {
            rollout: Rollout::new(plan(ids(names), &settings)),
            now: EPOCH,
        }
    }

    fn take(&mut self, step: impl Into<Option<Step>>) {
        if let Some(step) = step.into() {
            self.rollout.apply(&JournalEntry { at: self.now, step });
        }
    }

    /// Who starts `millis` later.
    fn after(&mut self, millis: u64) -> String {
        self.now = self.now + Duration::from_millis(millis);
        let Some(Step::Start { jid, minions }) =
            self.rollout.next_wave(self.now, || Jid::at(self.now))
        else {
            return String::new();
        };
        self.take(Step::Start {
            jid: jid.clone(),
            minions: minions.clone(),
        });
        self.take(Step::Sent { jid });
        minions.join(" ")
    }

    fn next(&mut self) -> String {
        self.after(100)
    }

    fn sign(&mut self, id: &str, sign: Sign) {
        let jid = self.rollout.member(id).unwrap().jid.clone().unwrap();
        self.take(self.rollout.on_sign(&jid, id, sign, self.now));
    }

    fn end(&mut self, id: &str, outcome: Outcome) {
        self.sign(id, Sign::Over(outcome, String::new()));
    }

    fn health(&mut self, id: &str, health: Health) -> Mark {
        self.take(self.rollout.on_health(id, health, self.now));
        self.rollout.member(id).unwrap().mark()
    }
}

#[test]
fn shares_are_rounded_as_salt_rounds_them() {
    for (typed, of, size) in [
        ("10%", 25, 2),
        ("1%", 4, 1),
        ("29%", 100, 28),
        ("%50", 5, 2),
        ("12.5 %", 16, 2),
    ] {
        let fleet = (0..of).map(|number| format!("m{number}").into()).collect();
        let settings = Settings {
            window: Amount::window(typed).unwrap(),
            ..Settings::default()
        };
        assert_eq!(plan(fleet, &settings).window, size, "{typed}");
    }
    for typed in ["0", "0%", "-1", "101%", "nan%", "1.5", ""] {
        assert!(Amount::window(typed).is_err(), "{typed}");
    }
}

#[test]
fn slots_freed_together_go_out_together() {
    let mut scene = Scene::new("c b a d e f", window(3));
    assert_eq!(scene.next(), "c b a");
    scene.end("b", Outcome::Ok);
    assert_eq!(scene.after(10), "");
    scene.end("c", Outcome::Failed);
    assert_eq!(scene.after(40), "d e");
}

#[test]
fn a_freed_slot_rests() {
    let mut scene = Scene::new(
        "a b",
        Settings {
            wait: Duration::from_secs(2),
            ..window(1)
        },
    );
    assert_eq!(scene.next(), "a");
    scene.end("a", Outcome::Ok);
    assert_eq!(scene.after(1999), "");
    assert_eq!(scene.after(1), "b");
}

#[test]
fn every_canary_must_succeed() {
    let mut scene = Scene::new(
        "a b c d e",
        Settings {
            canary: 2,
            ..window(3)
        },
    );
    assert_eq!(scene.next(), "a b");
    scene.end("a", Outcome::Ok);
    assert_eq!(scene.next(), "");
    scene.end("b", Outcome::Failed);
    assert_eq!(
        scene.rollout.obstacle().unwrap(),
        "the canary did not succeed (b)"
    );
    scene.take(Step::Retry { id: "b".into() });
    assert_eq!(scene.next(), "b");
    scene.end("b", Outcome::Ok);
    assert_eq!(scene.next(), "c d e");
}

#[test]
fn going_on_without_a_silent_canary_takes_another() {
    let mut scene = Scene::new(
        "a b c d",
        Settings {
            canary: 1,
            ..window(3)
        },
    );
    assert_eq!(scene.next(), "a");
    scene.sign("a", Sign::Silent(scene.now));
    scene.take(Step::Skip { id: "a".into() });
    assert_eq!(scene.next(), "b");
    scene.end("a", Outcome::Failed);
    assert_eq!(scene.rollout.phase(), Phase::Halted);
}

#[test]
fn the_budget_is_what_is_tolerated() {
    let mut scene = Scene::new(
        "a b c d",
        Settings {
            budget: Some(Amount::Percent(25.0)),
            ..window(1)
        },
    );
    for id in ["a", "b"] {
        assert_eq!(scene.next(), id);
        scene.end(id, Outcome::Failed);
    }
    assert_eq!(
        (scene.next().as_str(), scene.rollout.phase()),
        ("", Phase::Halted)
    );
    scene.take(Step::Accept);
    assert_eq!(scene.next(), "c");
}

#[test]
fn a_silent_minion_keeps_its_slot_until_the_operator_frees_it() {
    let mut scene = Scene::new("a b", window(1));
    scene.next();
    scene.sign("a", Sign::Silent(scene.now));
    scene.take(Step::Retry { id: "a".into() });
    assert_eq!(
        (scene.next().as_str(), scene.rollout.phase()),
        ("", Phase::Stuck)
    );
    scene.take(Step::Skip { id: "a".into() });
    assert_eq!(scene.next(), "b");
    scene.end("a", Outcome::Ok);
    assert_eq!(scene.rollout.count(Mark::Ok), 1);
}

#[test]
fn an_unsent_wave_goes_out_under_its_own_jid() {
    let mut scene = Scene::new("a b c", window(2));
    let wave = scene.rollout.next_wave(EPOCH, || Jid::at(at(1)));
    scene.take(wave.clone());
    scene.take(Step::Unsent {
        jid: Jid::at(at(1)),
    });
    assert_eq!(scene.rollout.next_wave(at(9), || Jid::at(at(9))), wave);
}

#[test]
fn a_spread_takes_at_most_half_of_a_rack() {
    let settings = Settings {
        spread: Some("rack".into()),
        ..window(6)
    };
    let mut scene = Scene::new("a1 a2 a3 a4 b1 b2", settings.clone());
    assert_eq!(scene.rollout.plan().order, ids("a1 b1 a2 a3 b2 a4"));
    assert_eq!(scene.next(), "a1 b1 a2");
    let listed = Participants {
        confirmed: ids("a2 a1 b1"),
        is_ordered: true,
        ..Participants::default()
    };
    assert_eq!(plan_for(listed, &settings).order, ids("a2 a1 b1"));
}

#[test]
fn only_a_subset_that_cannot_be_filled_misses_the_unreachable() {
    let left_out = [("d".into(), Cause::UnreachableAtStart)].into();
    let participants = Participants {
        confirmed: ids("a b c"),
        left_out,
        ..Participants::default()
    };
    let sizes = [2, 4].map(|size| {
        let plan = plan_for(
            participants.clone(),
            &Settings {
                subset: Some(size),
                ..window(9)
            },
        );
        (plan.order.len(), plan.left_out.len())
    });
    assert_eq!(sizes, [(2, 0), (3, 1)]);
}

#[test]
fn a_check_is_retried_until_its_deadline() {
    let mut scene = Scene::new("a b c", checked(2));
    scene.next();
    scene.end("a", Outcome::Ok);
    scene.end("b", Outcome::Ok);
    assert_eq!(
        scene.health("a", Health::Failed("False".into())),
        Mark::Checking
    );
    assert_eq!(scene.after(300_000), "");
    assert_eq!(
        scene.health("a", Health::Failed("False".into())),
        Mark::Failed
    );
    assert_eq!(scene.health("b", Health::NoAnswer), Mark::Silent);
    assert_eq!(scene.rollout.held_by_silent(), 1);
}

#[test]
fn a_reboot_holds_its_slot_until_the_minion_is_back_and_healthy() {
    let mut scene = Scene::new(
        "a b c",
        Settings {
            expect_restart: true,
            ..checked(1)
        },
    );
    scene.next();
    // One returns before it goes down, when it would still pass.
    scene.end("a", Outcome::Ok);
    assert_eq!(scene.rollout.to_check(scene.now).count(), 0);
    scene.take(scene.rollout.on_restart("a"));
    assert_eq!(scene.health("a", Health::Passed), Mark::Ok);

    // One goes down at once.
    assert_eq!(scene.next(), "b");
    scene.sign("b", Sign::Silent(scene.now));
    assert_eq!(scene.rollout.count(Mark::Silent), 0);
    scene.take(scene.rollout.on_restart("b"));
    scene.end("b", Outcome::Lost);
    assert_eq!(scene.health("b", Health::Passed), Mark::Ok);

    // One never goes down.
    assert_eq!(scene.next(), "c");
    scene.end("c", Outcome::Ok);
    scene.after(300_000);
    assert_eq!(scene.health("c", Health::Passed), Mark::Failed);
}

#[test]
fn the_pace_follows_what_has_finished() {
    let mut scene = Scene::new("a b c d e", window(1));
    scene.after(0);
    assert_eq!(scene.rollout.pace(scene.now), None);
    scene.after(10_000);
    scene.end("a", Outcome::Ok);
    scene.after(0);
    assert_eq!(
        scene.rollout.pace(scene.now).unwrap(),
        "6 a minute, about 40 s left"
    );
}
