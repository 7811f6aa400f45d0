//! Causes of a missing return that only the simulator can stage.

use serde_json::json;

use crate::support::sim::{Act, FOUR, Sim};
use crate::support::{rows, wait_until, words};

#[test]
fn what_the_lab_cannot_stage_gets_its_cause() {
    let sim = Sim::start(
        r#"[[minions]]
        ids = ["idle", "lost", "missed", "slow", "twin", "trimmed", "waiting"]
        in_turn = [
          { rules = [{ fun = "*", times = 2, fate = "missed" }] },
          { rules = [{ fate = "lost" }] },
          { power = "down" },
          { rules = [{ fate = "hangs" }] },
          { rules = [{ fate = "twice" }] },
          { rules = [{ returns = "VALUE_TRIMMED" }] },
          { key = "pending" },
        ]"#,
    );
    let line = "run -L idle,lost,missed,slow,twin,trimmed,waiting cmd.run true -t 3 --out jsonl";
    let mut child = sim.saltscope(&words(line)).spawn();
    child.wait_for(r#""id":"missed","status":"unreachable""#);
    sim.act(Act::Start("missed".into()));
    child.wait_for(r#""id":"missed","status":"lost""#);
    sim.act(Act::Finish("slow".into()));

    let lines = child.finish().expect(1).json_lines();
    let latest = lines
        .iter()
        .map(|line| (line["id"].as_str().unwrap().to_owned(), line.clone()));
    let minions: std::collections::BTreeMap<_, _> = latest.collect();
    let expected = [
        "idle lost unknown idle_link",
        "lost lost unknown return_lost",
        "missed lost unknown missed_while_down",
        "slow ok yes",
        "trimmed ok yes",
        "twin ok yes",
        "waiting no_key no key_not_accepted",
    ];
    assert_eq!(rows(&json!({"minions": minions})), expected);
    assert_eq!(minions["trimmed"]["flags"], json!(["trimmed"]));
}

#[test]
fn odd_returns_are_flagged() {
    let busy = "The function \\\"state.apply\\\" is running as PID 7 and was started at 2026, Jan 02 with jid 20260102030405000000";
    let sim = Sim::start(&format!(
        r#"[[minions]]
        ids = ["busy", "frozen", "slow", "twin"]
        in_turn = [
          {{ rules = [{{ returns = ["{busy}"], retcode = 1 }}] }},
          {{ power = "frozen" }},
          {{ rules = [{{ fate = "hangs" }}] }},
          {{ rules = [{{ fate = "twice" }}] }},
        ]"#
    ));
    let mut child = sim
        .saltscope(&words("run * state.apply nginx -t 1"))
        .spawn();
    child.wait_for("frozen  unreachable");
    sim.act(Act::Thaw("frozen".into()));
    sim.fire_return(&sim.wait_for_job("state.apply"), "stranger", true.into());
    child.wait_for("frozen  ok");
    sim.act(Act::Finish("slow".into()));

    let output = child.finish();
    for finding in [
        "twin: returned twice",
        "stranger: ran the job, though the master did not expect it",
        "frozen: returned late",
        "busy: blocked by the state run 20260102030405000000",
    ] {
        assert!(
            output.expect(1).stdout.contains(finding),
            "no `{finding}` in: {}",
            output.stdout
        );
    }
}

#[test]
fn three_hundred_missing_returns_are_summarised_in_one_line() {
    let sim = Sim::start(
        r#"release = "3006.9"
        [[minions]]
        ids = ["web{001..300}"]
        cache = "missing"
        grains.os = "Rocky"
        [[minions]]
        ids = ["web001", "web002"]
        power = "down""#,
    );
    let jid =
        sim.publish(r#"user = "ops", target = "os:MacOS", type = "grain", fun = "test.ping""#);
    let output = sim.saltscope(&["triage", jid.as_str()]).run();
    let headline = "298 never matched: the master had no data cached; 2 unreachable: down, busy or disconnected";
    assert_eq!(output.expect(1).stdout.lines().nth(1), Some(headline));
    assert!(output.stdout.lines().count() < 20, "{}", output.stdout);
}

#[test]
fn grains_that_silent_minions_share_are_pointed_out() {
    let sim = Sim::start(
        r#"[[minions]]
        ids = ["ams{1..5}"]
        grains = { os = "Rocky", site = "ams", ipv4 = ["192.0.2.{n}"] }
        [[minions]]
        ids = ["fra{1..3}"]
        grains = { os = "Rocky", site = "fra", ipv4 = ["198.51.100.{n}"] }
        power = "down""#,
    );
    let job = sim
        .saltscope(&words("run * test.ping -t 1 --out json"))
        .run()
        .expect(1)
        .json();
    let shared = |name, value| json!({"name": name, "value": value, "silent": 3, "of_silent": 3, "returned": 0, "of_returned": 5});
    assert_eq!(
        job["shared"],
        json!([shared("site", "fra"), shared("subnet", "198.51.100.0/24")])
    );
}

#[test]
fn read_only_triage_sends_no_probe_and_marks_none_unreachable() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web2']\npower = 'down'"
    ));
    let jid = sim.publish(r#"user = "ops", target = "web*", fun = "test.true""#);
    let triage = || {
        sim.saltscope(&["triage", jid.as_str(), "--read-only", "--out", "json"])
            .run()
    };
    wait_until("web1 has returned", || {
        triage().json()["summary"]["ok"] == 1
    });
    assert_eq!(
        rows(&triage().expect(75).json()),
        ["web1 ok yes", "web2 pending unknown not_asked"]
    );
    let matched = |target: String| {
        let json = sim
            .saltscope(&["match", "-C", &target, "--out", "json"])
            .run()
            .json();
        [json["matching"].clone(), json["unknown"].clone()]
    };
    assert_eq!(
        matched(format!("job@{jid}:unreachable")),
        [json!([]), json!(["web2"])]
    );
    assert_eq!(
        matched(format!("web* and not job@{jid}:lost")),
        [json!(["web1"]), json!(["web2"])]
    );
    assert_eq!(
        matched(format!("job@{jid}:pending")),
        [json!(["web2"]), json!([])]
    );
    assert_eq!(sim.published(), ["test.true"]);
}
