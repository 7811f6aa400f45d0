//! A rollout passes nothing that failed.

use serde_json::json;

use super::run;
use crate::support::rows;
use crate::support::sim::{FOUR, Sim};

#[test]
fn a_bare_false_fails_a_rollout_unless_the_function_only_reads() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web1']\nrules = [{{ fun = 'service.*', returns = false }}]"
    ));
    let halted = run(&sim, "run web* service.restart x --canary 1 --out json");
    assert_eq!(
        rows(&halted.expect(1).json()),
        ["web1 failed yes", "web2 skipped no skipped"]
    );
    assert_eq!(
        rows(&run(&sim, "triage last --out json").json())[0],
        "web1 failed yes"
    );
    run(&sim, "run web1 service.status x --canary 1").expect(0);

    let plain = run(&sim, "run web1 service.restart x");
    assert!(plain.expect(0).stdout.contains("1 ok, 1 returned false"));
    let summary = &run(&sim, "jobs -n 1 --out json").json()["jobs"][0]["summary"];
    assert_eq!(*summary, json!({"ok": 1, "returned_false": 1}));
}

#[test]
fn a_reboot_in_batches_waits_for_each_minion() {
    let sim = Sim::start(FOUR);
    let mut rollout = sim
        .saltscope(&["run", "web*", "system.reboot", "-b", "1"])
        .spawn();
    rollout.wait_for("checked with test.ping after a restart");
}
