use super::*;
use crate::engine::protocol::event::Event;
use crate::engine::rollout::foreign::Batches;

fn jid(number: u64) -> Jid {
    Jid::at(at(number))
}

fn publish(batches: &mut Batches, number: u64, user: &str, fun: &str, target: &str) {
    let (kind, minions) = if target == "*" {
        ("glob", "a b c d")
    } else {
        ("list", target)
    };
    let data = Value::map([
        ("fun", fun.into()),
        ("user", user.into()),
        ("tgt", target.into()),
        ("tgt_type", kind.into()),
        ("minions", Value::list(minions.split(' '))),
    ]);
    batches.observe(
        &Event::new(format!("salt/job/{}/new", jid(number)), data),
        at(number),
    );
}

fn answer(batches: &mut Batches, number: u64, names: &str, retcode: i64) {
    for id in names.split(' ') {
        let data = Value::map([
            ("id", id.into()),
            ("return", true.into()),
            ("retcode", retcode.into()),
        ]);
        batches.observe(
            &Event::new(format!("salt/job/{}/ret/{id}", jid(number)), data),
            at(number),
        );
    }
}

fn shown(batches: &Batches) -> Vec<(bool, String)> {
    let words = |rollout: &Rollout| {
        rollout
            .members()
            .values()
            .map(|member| member.mark().word())
            .collect::<Vec<_>>()
    };
    batches
        .shown()
        .map(|batch| (batch.is_inferred, words(&batch.rollout).join(" ")))
        .collect()
}

#[test]
fn waves_after_a_ping_are_one_batch_of_those_that_answered() {
    for fun in ["state.apply", "test.ping"] {
        let batches = &mut Batches::default();
        publish(batches, 1, "ann", "test.ping", "*");
        answer(batches, 1, "c a b", 0);
        publish(batches, 2, "ann", fun, "b");
        answer(batches, 2, "b", 2);
        assert_eq!(shown(batches), []);
        publish(batches, 3, "ann", fun, "a");
        assert_eq!(shown(batches), [(true, "running failed waiting".into())]);
    }
}

#[test]
fn other_users_other_calls_repeats_and_late_jobs_are_not_waves() {
    let batches = &mut Batches::default();
    for (number, user, fun, target) in [
        (1, "ann", "cmd.run", "a"),
        (2, "bob", "cmd.run", "b"),
        (3, "ann", "pkg.upgrade", "b"),
        (4, "ann", "cmd.run", "a"),
        (500_000, "ann", "cmd.run", "c"),
    ] {
        publish(batches, number, user, fun, target);
        answer(batches, number, target, 0);
    }
    assert_eq!(shown(batches), []);
}

#[test]
fn an_announced_batch_is_not_inferred() {
    let batches = &mut Batches::default();
    let state = Value::map([
        ("all_minions", Value::list(["a", "b"])),
        ("batch_size", 1.into()),
    ]);
    let data = Value::map([("fun", "cmd.run".into()), ("state", state)]);
    batches.observe(
        &Event::new(format!("salt/batch/{}/new", jid(1)), data.clone()),
        at(1),
    );
    publish(batches, 1, "ann", "cmd.run", "a");
    answer(batches, 1, "a", 0);
    assert_eq!(shown(batches), [(false, "ok waiting".into())]);
    batches.observe(
        &Event::new(format!("salt/batch/{}/halted", jid(1)), data),
        at(2),
    );
    assert!(!batches.shown().any(|batch| batch.is_live(at(3))));
}
