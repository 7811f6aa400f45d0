//! Live minions that are slow, busy or unwilling to answer probes.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::harness::Group;
use crate::lab::{HeldJob, Lab, release};
use crate::support::{outcome, wait_until};

pub fn groups() -> Vec<Group> {
    vec![group!(lab;
        a_live_minion_is_neither_lost_nor_unreachable,
        a_frozen_minion_is_waited_for_as_salt_would,
        a_queued_state_run_holds_its_slot,
    )]
}

fn lab() -> Lab {
    Lab::builder()
        .option_for("db1", "process_count_max: 1")
        .option_for("mac1", "disable_modules: [saltutil]")
        .start()
}

fn a_live_minion_is_neither_lost_nor_unreachable(lab: &Lab) {
    let busy = lab.json_run("run db1 test.sleep 9 -t 2").spawn();
    let unwilling = lab.json_run("run mac1 test.sleep 4").spawn();
    assert_eq!(outcome(&unwilling.finish(), 0), ["mac1 ok yes"]);

    let busy = busy.finish();
    let row = &busy.expect(1).json()["minions"]["db1"];
    assert!(row["cause"].as_str().unwrap().contains("busy"), "{row}");
    // If a heartbeat was heard meanwhile, it is `unresponsive`, whose cause names the setting.
    assert!(row.to_string().contains("process_count_max"), "{row}");
}

fn a_frozen_minion_is_waited_for_as_salt_would(lab: &Lab) {
    lab.freeze("web2");
    let started = Instant::now();
    let plain = lab.json_run("run web2 test.ping").spawn();
    let mut rollout = lab.json_run("run -L web2,web1 test.true -b 1").spawn();
    rollout.wait_for("order: web1");
    wait_until("the rollout goes ahead without web2", || {
        lab.runs("web1", "test.true") == 1
    });
    // Past the 5 s of `timeout` alone, and well within the 15 s that `salt` waits in all.
    sleep(Duration::from_secs(8).saturating_sub(started.elapsed()));
    lab.thaw("web2");
    assert_eq!(outcome(&plain.finish(), 0), ["web2 ok yes"]);
    assert_eq!(
        outcome(&rollout.finish(), 0),
        ["web1 ok yes", "web2 ok yes"]
    );
}

fn a_queued_state_run_holds_its_slot(lab: &Lab) {
    let held = HeldJob::new(lab, "held");
    let state = serde_json::json!({"hold": {"cmd.run": [{"name": held.script()}]}});
    lab.write("master/states/hold.sls", &state.to_string());
    lab.write("master/states/x.sls", "x: test.succeed_without_changes");
    lab.publish(&["web1", "state.apply", "hold"]);
    wait_until("the first run has begun", || held.runs() == 1);

    let line = "run -L web1,web2 state.apply x queue=True -b 1 -t 4";
    let mut rollout = lab.json_run(line).spawn();
    // 3006.9 has no queue on disk: the job's own process waits.
    let cause = if release() == "3006.9" {
        "still_running"
    } else {
        "queued"
    };
    wait_until("the wave shows as waiting", || {
        let waves = lab.json_run("jobs --fun state.apply queue").run().json();
        waves["jobs"][0]["waves"][0].as_str().is_some_and(|wave| {
            let job = lab.json_run(&format!("triage {wave}")).run().json();
            job["minions"]["web1"]["cause_code"] == cause
        })
    });
    sleep(Duration::from_secs(8));
    assert!(rollout.is_running());
    assert_eq!(lab.runs("web2", "state.apply"), 0);
    held.release();
    assert_eq!(
        outcome(&rollout.finish(), 0),
        ["web1 ok yes", "web2 ok yes"]
    );
}
