use super::*;
use crate::engine::job::Cause;

struct Fixture {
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

impl Fixture {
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

    /// The minions that start `millis` later.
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

    fn sign(&mut self, id: &str, sign: JobUpdate) {
        let jid = self.rollout.member(id).unwrap().jid.clone().unwrap();
        self.take(self.rollout.on_job_update(&jid, id, sign, self.now));
    }

    fn end(&mut self, id: &str, outcome: Outcome) {
        self.sign(id, JobUpdate::Over(outcome, String::new()));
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
    let mut fixture = Fixture::new("c b a d e f", window(3));
    assert_eq!(fixture.next(), "c b a");
    fixture.end("b", Outcome::Ok);
    assert_eq!(fixture.after(10), "");
    fixture.end("c", Outcome::Failed);
    assert_eq!(fixture.after(40), "d e");
}

#[test]
fn a_freed_slot_waits_for_the_delay() {
    let mut fixture = Fixture::new(
        "a b",
        Settings {
            wait: Duration::from_secs(2),
            ..window(1)
        },
    );
    assert_eq!(fixture.next(), "a");
    fixture.end("a", Outcome::Ok);
    assert_eq!(fixture.after(1999), "");
    assert_eq!(fixture.after(1), "b");
}

#[test]
fn every_canary_must_succeed() {
    let mut fixture = Fixture::new(
        "a b c d e",
        Settings {
            canary: 2,
            ..window(3)
        },
    );
    assert_eq!(fixture.next(), "a b");
    fixture.end("a", Outcome::Ok);
    assert_eq!(fixture.next(), "");
    fixture.end("b", Outcome::Failed);
    assert_eq!(
        fixture.rollout.blocked_reason().unwrap(),
        "the canary did not succeed (b)"
    );
    fixture.take(Step::Retry { id: "b".into() });
    assert_eq!(fixture.next(), "b");
    fixture.end("b", Outcome::Ok);
    assert_eq!(fixture.next(), "c d e");
}

#[test]
fn going_on_without_a_silent_canary_takes_another() {
    let mut fixture = Fixture::new(
        "a b c d",
        Settings {
            canary: 1,
            ..window(3)
        },
    );
    assert_eq!(fixture.next(), "a");
    fixture.sign("a", JobUpdate::Silent(fixture.now));
    fixture.take(Step::Skip { id: "a".into() });
    assert_eq!(fixture.next(), "b");
    fixture.end("a", Outcome::Failed);
    assert_eq!(fixture.rollout.phase(), Phase::Halted);
}

#[test]
fn the_budget_is_what_is_tolerated() {
    let mut fixture = Fixture::new(
        "a b c d",
        Settings {
            budget: Some(Amount::Percent(25.0)),
            ..window(1)
        },
    );
    for id in ["a", "b"] {
        assert_eq!(fixture.next(), id);
        fixture.end(id, Outcome::Failed);
    }
    assert_eq!(
        (fixture.next().as_str(), fixture.rollout.phase()),
        ("", Phase::Halted)
    );
    fixture.take(Step::Accept);
    assert_eq!(fixture.next(), "c");
}

#[test]
fn a_silent_minion_keeps_its_slot_until_the_operator_frees_it() {
    let mut fixture = Fixture::new("a b", window(1));
    fixture.next();
    fixture.sign("a", JobUpdate::Silent(fixture.now));
    fixture.take(Step::Retry { id: "a".into() });
    assert_eq!(
        (fixture.next().as_str(), fixture.rollout.phase()),
        ("", Phase::Stuck)
    );
    fixture.take(Step::Skip { id: "a".into() });
    assert_eq!(fixture.next(), "b");
    fixture.end("a", Outcome::Ok);
    assert_eq!(fixture.rollout.count(Mark::Ok), 1);
}

#[test]
fn an_unsent_wave_goes_out_under_its_own_jid() {
    let mut fixture = Fixture::new("a b c", window(2));
    let wave = fixture.rollout.next_wave(EPOCH, || Jid::at(at(1)));
    fixture.take(wave.clone());
    fixture.take(Step::Unsent {
        jid: Jid::at(at(1)),
    });
    assert_eq!(fixture.rollout.next_wave(at(9), || Jid::at(at(9))), wave);
}

#[test]
fn a_spread_takes_at_most_half_of_a_rack() {
    let settings = Settings {
        spread: Some("rack".into()),
        ..window(6)
    };
    let mut fixture = Fixture::new("a1 a2 a3 a4 b1 b2", settings.clone());
    assert_eq!(fixture.rollout.plan().order, ids("a1 b1 a2 a3 b2 a4"));
    assert_eq!(fixture.next(), "a1 b1 a2");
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
    let mut fixture = Fixture::new("a b c", checked(2));
    fixture.next();
    fixture.end("a", Outcome::Ok);
    fixture.end("b", Outcome::Ok);
    assert_eq!(
        fixture.health("a", Health::Failed("False".into())),
        Mark::Checking
    );
    assert_eq!(fixture.after(300_000), "");
    assert_eq!(
        fixture.health("a", Health::Failed("False".into())),
        Mark::Failed
    );
    assert_eq!(fixture.health("b", Health::NoAnswer), Mark::Silent);
    assert_eq!(fixture.rollout.held_by_silent(), 1);
}

#[test]
fn a_reboot_holds_its_slot_until_the_minion_is_back_and_healthy() {
    let mut fixture = Fixture::new(
        "a b c",
        Settings {
            expect_restart: true,
            ..checked(1)
        },
    );
    fixture.next();
    // This minion returns before it goes down, when the check would still pass.
    fixture.end("a", Outcome::Ok);
    assert_eq!(fixture.rollout.to_check(fixture.now).count(), 0);
    fixture.take(fixture.rollout.on_restart("a"));
    assert_eq!(fixture.health("a", Health::Passed), Mark::Ok);

    // This minion goes down at once.
    assert_eq!(fixture.next(), "b");
    fixture.sign("b", JobUpdate::Silent(fixture.now));
    assert_eq!(fixture.rollout.count(Mark::Silent), 0);
    fixture.take(fixture.rollout.on_restart("b"));
    fixture.end("b", Outcome::Lost);
    assert_eq!(fixture.health("b", Health::Passed), Mark::Ok);

    // This minion never goes down.
    assert_eq!(fixture.next(), "c");
    fixture.end("c", Outcome::Ok);
    fixture.after(300_000);
    assert_eq!(fixture.health("c", Health::Passed), Mark::Failed);
}

#[test]
fn the_pace_follows_what_has_finished() {
    let mut fixture = Fixture::new("a b c d e", window(1));
    fixture.after(0);
    assert_eq!(fixture.rollout.pace(fixture.now), None);
    fixture.after(10_000);
    fixture.end("a", Outcome::Ok);
    fixture.after(0);
    assert_eq!(
        fixture.rollout.pace(fixture.now).unwrap(),
        "6 a minute, about 40 s left"
    );
}
