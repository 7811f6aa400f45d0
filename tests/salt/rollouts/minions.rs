//! Targeting by a job's result and rolling out, where Salt's own batch mode goes wrong.

use serde_json::json;

use crate::harness::Group;
use crate::lab::{HeldJob, Lab};
use crate::support::{Output, Saltscope, rows_without_causes, wait_until};

const ROLL: &str = "
roll:
  test.{{ 'fail' if grains.id == 'web1' else 'succeed' }}_without_changes
";

pub fn groups() -> Vec<Group> {
    vec![group!(lab;
        a_result_is_the_target,
        failures_halt_it_only_if_asked,
        a_refused_check_halts_it_and_fails_no_minion,
        a_frozen_minion_keeps_its_slot,
        a_restart_holds_its_slot_until_the_minion_is_healthy,
        minions_that_are_down_take_no_slot,
    )]
}

fn lab() -> Lab {
    let lab = Lab::builder()
        .master_option("publisher_acl_blacklist: {modules: [test.fib]}")
        .start();
    lab.write("master/states/roll.sls", ROLL);
    lab
}

fn command(lab: &Lab, line: &str) -> Saltscope {
    let words = shlex::split(line).unwrap();
    lab.saltscope(&["--out", "json"])
        .args(&words.iter().map(String::as_str).collect::<Vec<_>>())
}

fn run(lab: &Lab, line: &str) -> Output {
    command(lab, line).run()
}

/// The master fires a return before it writes it to the job cache.
fn wait_for_cached(lab: &Lab, term: &str, ids: &[&str]) {
    wait_until(term, || {
        run(lab, &format!("match -C {term}")).json()["matching"] == json!(ids)
    });
}

fn a_result_is_the_target(lab: &Lab) {
    run(lab, "run * grains.equals os Rocky").expect(0);
    wait_for_cached(lab, "ret@last:true", &["web1", "web2"]);
    let rolled = run(
        lab,
        "run -C ret@last:true -b 1 --batch-wait 0.2 test.echo rolled",
    );
    assert_eq!(
        rows_without_causes(rolled.expect(0)),
        ["web1 ok yes", "web2 ok yes"]
    );
    wait_for_cached(lab, "ret@last:rolled", &["web1", "web2"]);

    assert_eq!(
        rows_without_causes(run(lab, "run --subset 1 -b 2 * test.version").expect(0)).len(),
        1
    );
    let runs = ["web1", "web2", "db1", "mac1"].map(|id| lab.runs(id, "test.version"));
    assert_eq!(runs.iter().sum::<usize>(), 1);
    run(lab, "run -b 1 nosuch test.ping").expect(2);
}

fn failures_halt_it_only_if_asked(lab: &Lab) {
    let halted = run(lab, "run -b 1 --failhard -L web2,web1,db1 state.apply roll");
    let expected = ["db1 skipped no", "web1 failed yes", "web2 ok yes"];
    assert_eq!(rows_without_causes(halted.expect(1)), expected);
    assert!(
        halted.stderr.contains("order: web2, web1, db1"),
        "{}",
        halted.stderr
    );

    let id = halted.json()["jid"].as_str().unwrap().to_owned();
    let triage = || run(lab, &format!("triage {id}"));
    assert_eq!(rows_without_causes(triage().expect(1)), expected);
    wait_until("the job cache has the failure", || {
        triage().json()["minions"]["web1"]["retcode"] == 2
    });
    assert_eq!(
        run(lab, "match -C job@last:skipped").json()["matching"],
        json!(["db1"])
    );

    assert_eq!(rows_without_causes(run(lab, "resume").expect(1)), expected);
    let resumed = run(lab, "resume --accept-failures");
    assert_eq!(
        rows_without_causes(resumed.expect(1)),
        ["db1 ok yes", "web1 failed yes", "web2 ok yes"]
    );
    assert_eq!(
        ["web1", "web2", "db1"].map(|id| lab.runs(id, "state.apply")),
        [1; 3]
    );
    run(lab, "resume").expect(2);

    let unhealthy = run(
        lab,
        "run --canary 1 --check test.false --check-deadline 0 web* test.true",
    );
    assert_eq!(
        rows_without_causes(unhealthy.expect(1)),
        ["web1 failed yes", "web2 skipped no"]
    );
}

fn a_refused_check_halts_it_and_fails_no_minion(lab: &Lab) {
    let halted = run(lab, "run -b 1 --check 'test.fib 1' web* test.kwarg");
    assert_eq!(
        rows_without_causes(halted.expect(75)),
        ["web1 running yes", "web2 skipped no"]
    );
    assert!(
        halted.stderr.contains("refused the health check"),
        "{}",
        halted.stderr
    );
}

fn a_frozen_minion_keeps_its_slot(lab: &Lab) {
    let job = HeldJob::new(lab, "frozen");
    let rollout = command(lab, "run -b 1 -t 3 web* cmd.run")
        .args(&[&job.script()])
        .spawn();
    wait_until("web1 starts", || job.runs() == 1);
    lab.freeze("web1");
    let stuck = rollout.finish();
    lab.thaw("web1");
    job.release();
    assert_eq!(
        rows_without_causes(stuck.expect(1)),
        ["web1 unreachable unknown", "web2 skipped no"]
    );

    assert_eq!(
        rows_without_causes(run(lab, "resume").expect(0)),
        ["web1 ok yes", "web2 ok yes"]
    );
    assert_eq!(job.runs(), 2, "once on each");
}

fn a_restart_holds_its_slot_until_the_minion_is_healthy(lab: &Lab) {
    let rollout = command(lab, "run -b 1 --expect-restart -L db1,mac1 test.arg").spawn();
    wait_until("db1 returns", || rollout_returned(lab, "db1"));
    lab.stop("db1");
    assert_eq!(lab.runs("mac1", "test.arg"), 0);
    lab.start("db1");
    wait_until("mac1 returns", || rollout_returned(lab, "mac1"));
    lab.stop("mac1");
    rollout.signal(crate::support::Signal::SIGINT);
    assert_eq!(
        rows_without_causes(rollout.finish().expect(130)),
        ["db1 ok yes", "mac1 running yes"]
    );
}

fn rollout_returned(lab: &Lab, id: &str) -> bool {
    let log = lab.log(id);
    let jid = log
        .split_once("Executing command test.arg with jid ")
        .and_then(|(_, rest)| rest.get(..20));
    jid.is_some_and(|jid| {
        lab.log("master")
            .contains(&format!("Got return from {id} for job {jid}"))
    })
}

fn minions_that_are_down_take_no_slot(lab: &Lab) {
    lab.stop("mac1");
    lab.stop("db1");
    let pinged = run(lab, "run -b 1 -t 3 * test.ping");
    assert_eq!(
        rows_without_causes(pinged.expect(1)),
        [
            "db1 unreachable no",
            "mac1 unreachable no",
            "web1 ok yes",
            "web2 ok yes"
        ]
    );
}
