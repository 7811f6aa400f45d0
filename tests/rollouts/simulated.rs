//! What a lab cannot stage, or only slowly, against the simulated master.

use saltscope::engine::data::value::Value;

use crate::support::sim::{Act, Sim};
use crate::support::{Output, rows_without_causes, wait_until};

fn fleet(config: &str, minions: &str) -> Sim {
    Sim::start(&format!(
        "{config}\n[[minions]]\nids = [\"web{{1..4}}\"]\n{minions}"
    ))
}

fn run(sim: &Sim, line: &str) -> Output {
    sim.saltscope(&["--out", "json", "run", "-t", "1"])
        .args(&line.split(' ').collect::<Vec<_>>())
        .run()
}

#[test]
fn a_rolling_reboot_takes_one_at_a_time_whether_or_not_the_job_returns() {
    let sim = fleet(
        "",
        "[[minions]]\nids = [\"web2\"]\nrules = [{ fun = \"system.reboot\", fate = \"restarts\" }]",
    );
    let rebooted = run(
        &sim,
        "-L web1,web2 -b 1 --check test.ping --failhard system.reboot",
    );
    assert_eq!(
        rows_without_causes(rebooted.expect(0)),
        ["web1 ok yes", "web2 ok unknown"]
    );
    assert_eq!(sim.ran("system.reboot"), ["web1", "web2"]);
}

#[test]
fn a_publish_without_an_answer_is_sent_again_only_if_it_never_went_out() {
    for fault in [Act::SwallowPublish, Act::SwallowReply] {
        let rule =
            "[[minions]]\nids = [\"web1\"]\nrules = [{ fun = \"cmd.run\", fate = \"hangs\" }]";
        let sim = fleet("config.publish_timeout = 1", rule);
        let rollout = sim
            .saltscope(&[
                "run",
                "-b",
                "1",
                "--batch-wait",
                "0.3",
                "*",
                "cmd.run",
                "true",
            ])
            .spawn();
        wait_until("web1 starts", || sim.ran("cmd.run").len() == 1);
        sim.act(fault);
        sim.act(Act::Finish("web1".into()));
        rollout.finish().expect(0);
        assert_eq!(sim.ran("cmd.run"), ["web1", "web2", "web3", "web4"]);
    }
}

#[test]
fn a_lost_job_frees_its_slot_and_a_second_return_does_not() {
    let rules = r#"rules = [{ fun = "cmd.run", fate = "twice", takes = [0.1, 0.1] }]
        [[minions]]
        ids = ["web2"]
        rules = [{ fun = "cmd.run", fate = "lost" }]"#;
    let sim = fleet("", rules);
    let rolled = run(&sim, "-b 1 --max-failures 1 * cmd.run true");
    assert_eq!(
        rows_without_causes(rolled.expect(1)),
        [
            "web1 ok yes",
            "web2 lost unknown",
            "web3 ok yes",
            "web4 ok yes"
        ]
    );
    assert_eq!(sim.most_at_once("cmd.run"), 1);
}

#[test]
fn of_several_unfinished_rollouts_one_must_be_named() {
    let sim = fleet("", "rules = [{ fun = \"cmd.run\", fate = \"hangs\" }]");
    for (started, target) in [(1, "web[12]"), (2, "web[34]")] {
        let _killed = sim
            .saltscope(&["run", "-b", "1", target, "cmd.run", "true"])
            .spawn();
        wait_until("it starts", || sim.ran("cmd.run").len() == started);
    }
    let listed = sim.saltscope(&["resume"]).run();
    let first = listed
        .expect(64)
        .stderr
        .lines()
        .find(|line| line.contains("web[12]"))
        .unwrap();
    sim.saltscope(&["resume"])
        .env("SUDO_USER", "ann")
        .run()
        .expect(2);

    sim.act(Act::Finish("web1".into()));
    let aborted = sim
        .saltscope(&["resume", &first[..20], "--abort", "--out", "json"])
        .run();
    assert_eq!(
        rows_without_causes(aborted.expect(1)),
        ["web1 ok yes", "web2 skipped no"]
    );

    let mut resumed = sim.saltscope(&["resume", "-b", "2"]).spawn();
    resumed.wait_for("order: web4");
    wait_until("web4 starts", || {
        sim.ran("cmd.run") == ["web1", "web3", "web4"]
    });
    for id in ["web3", "web4"] {
        sim.act(Act::Finish(id.into()));
    }
    resumed.finish().expect(0);
}

#[test]
fn a_minion_whose_key_goes_does_not_hold_the_rollout_for_ever() {
    let sim = fleet("", "rules = [{ fun = \"cmd.run\", fate = \"hangs\" }]");
    let rollout = sim
        .saltscope(&["run", "-t", "1", "-b", "1", "web[12]", "cmd.run", "true"])
        .spawn();
    wait_until("web1 starts", || sim.ran("cmd.run").len() == 1);
    std::fs::remove_file(sim.dir().join("pki/minions/web1")).unwrap();
    let data = Value::map([("id", "web1".into()), ("act", "delete".into())]);
    sim.act(Act::Event {
        tag: "salt/key".into(),
        data,
    });
    sim.act(Act::Stop("web1".into()));
    let ended = rollout.finish();
    assert!(
        ended.expect(75).stderr.contains("1 minion never started"),
        "{ended:?}"
    );
    assert_eq!(sim.ran("cmd.run"), ["web1"]);
}
