//! A rollout passes nothing that failed.

use serde_json::json;

use super::run;
use crate::running::rows;
use crate::support::sim::{FOUR, Sim};
use crate::support::{Lab, free_ports};

#[test]
fn a_check_that_reports_failure_does_not_pass() {
    let lab = Lab::shared();
    let nothing_listens = format!("http.query http://127.0.0.1:{}/", free_ports(1));
    let cases = [
        (&*nothing_listens, None, "web1 failed yes unhealthy"),
        (
            "ps.pgrep no-such-process",
            None,
            "web1 failed yes unhealthy",
        ),
        ("grains.get nosuch", None, "web1 failed yes unhealthy"),
        ("cmd.retcode 'exit 3'", None, "web1 failed yes unhealthy"),
        ("cmd.run 'exit 0'", None, "web1 ok yes"),
        ("cmd.run_all 'exit 0'", None, "web1 ok yes"),
        ("grains.item os", Some("os:rock*"), "web1 ok yes"),
        (
            "grains.item os",
            Some("os:Debian"),
            "web1 failed yes unhealthy",
        ),
    ];
    for (check, pattern, row) in cases {
        let run = lab
            .json_run("run web1 test.true --check-deadline 1")
            .args(&["--check", check]);
        let flags = pattern.map_or(Vec::new(), |pattern| vec!["--check-returns", pattern]);
        assert_eq!(rows(&run.args(&flags).run().json()), [row], "{check}");
    }
}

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
