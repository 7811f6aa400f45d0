//! Races and refusals, which the simulator stages at will.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::support::pty::{ENTER, F4};
use crate::support::sim::{Act, FOUR, Sim};
use crate::support::{Saltscope, outcome, wait_until, words};

fn sim(layers: &str) -> Sim {
    Sim::start(&format!("config.gather_job_timeout = 60\n{FOUR}{layers}"))
}

fn json_run(sim: &Sim, line: &str) -> Saltscope {
    sim.saltscope(&["--out", "json"]).args(&words(line))
}

#[test]
fn a_minion_that_turns_up_after_the_job_went_out_is_reported() {
    let sim = sim("[[minions]]\nids = ['web1']\nrules = [{ fate = 'hangs' }]
        [[minions]]\nids = ['web2']\ncached_grains.os = 'Alma'\npower = 'frozen'");
    let mut run = sim
        .saltscope(&words("run -G os:Rocky test.true --out jsonl"))
        .spawn();
    sim.wait_for_job("test.true");
    sim.act(Act::Thaw("web2".into()));
    run.wait_for("matched_late");
    sim.act(Act::Finish("web1".into()));
    run.finish().expect(1);
    assert_eq!(sim.ran("test.true"), ["web1"]);
}

#[test]
fn a_listed_minion_that_answers_late_gets_the_job_once() {
    for flags in ["", " -b 1", " --async"] {
        let sim = sim("[[minions]]\nids = ['web2']\ncache = 'missing'\npower = 'frozen'");
        let run = json_run(&sim, &format!("run -G os:Rocky test.true{flags}")).spawn();
        wait_until("web1 runs it", || sim.ran("test.true") == ["web1"]);
        sim.act(Act::Thaw("web2".into()));
        run.finish().expect(0);
        wait_until("web2 runs it", || sim.ran("test.true") == ["web1", "web2"]);
        let again = json_run(&sim, "triage last --wait").run();
        assert_eq!(outcome(&again, 0), ["web1 ok yes", "web2 ok yes"]);
        assert!(again.json()["minions"]["web1"]["flags"].is_null());
    }
}

#[test]
fn a_slow_stale_minion_among_many_is_not_passed_over() {
    let sim = sim("[[minions]]\nids = ['other{1..60}']\ngrains.os = 'Debian'
        [[minions]]\nids = ['web2']\ncached_grains.os = 'Alma'\nlatency = [1.0, 1.0]");
    for flags in ["", " -b 1", " --async"] {
        let output = json_run(&sim, &format!("run -G os:Rocky test.true{flags}")).run();
        assert!(
            output.json()["minions"]["web2"].is_object(),
            "{}",
            output.stdout
        );
    }
}

#[test]
fn a_latecomer_hides_no_silent_minion_in_the_job_cache() {
    let sim = sim(
        "[[minions]]\nids = ['web2']\ncache = 'missing'\npower = 'frozen'
        [[minions]]\nids = ['db1']\npower = 'down'",
    );
    let run = json_run(&sim, "run -C db1\tor\tG@os:Rocky test.true --async").spawn();
    sim.wait_for_job("test.true");
    sim.act(Act::Thaw("web2".into()));
    run.finish().expect(0);
    wait_until("web2 runs it", || sim.ran("test.true").len() == 2);
    let listed = &json_run(&sim, "jobs -n 1").run().json()["jobs"][0];
    assert_eq!(listed["expected"], 3, "{listed}");
    assert_eq!(listed["target"], r"db1\tor\tG@os:Rocky");
}

#[test]
fn a_percentage_batch_grows_when_minions_join_late() {
    let sim = sim("[[minions]]\nids = ['web2']\npower = 'frozen'
        [[minions]]\nids = ['web1']\nrules = [{ fate = 'hangs' }]");
    let _run = json_run(&sim, "run web* test.true -b 100%").spawn();
    sim.wait_for_job("test.true");
    sim.act(Act::Thaw("web2".into()));
    wait_until("both run it at once", || sim.ran("test.true").len() == 2);
}

#[test]
fn last_works_in_a_pipeline_but_not_after_a_failed_attempt() {
    let sim = sim("");
    let last = || {
        sim.saltscope(&words("match -C job@last:ok --out ids"))
            .run()
    };
    for failing in ["run db1 test.true -b 0", "run db1 test.true --read-only"] {
        json_run(&sim, "run web1 test.true").run().expect(0);
        last().expect(0);
        assert_ne!(json_run(&sim, failing).run().code, 0);
        last().complains(64, "no last job");
    }
    json_run(&sim, "run web1 test.true").run().expect(0);
    let mut reader = json_run(&sim, "run -L @- test.version").into_command();
    let mut reader = reader
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the reader has begun", || sim.subscribers() > 0);
    let mut pipe = reader.stdin.take().unwrap();
    pipe.write_all(last().expect(0).stdout.as_bytes()).unwrap();
    drop(pipe);
    assert!(reader.wait().unwrap().success());
}

#[test]
fn a_target_on_ids_costs_no_probe() {
    let sim = sim("");
    json_run(&sim, "run web* test.true").run().expect(0);
    assert_eq!(sim.published(), ["test.true"]);
}

#[test]
fn last_is_the_latest_attempt_or_nothing() {
    let sim = sim("");
    let follow_up = || sim.saltscope(&words("run -C job@last:ok test.false")).run();
    for (attempt, code) in [
        ("run nosuch test.true", 2),
        ("run web1 typo", 64),
        ("run nosuch test.true -b 1", 2),
    ] {
        let first = json_run(&sim, "run web1 test.true").run().json();
        json_run(&sim, attempt).run().expect(code);
        follow_up().complains(64, first["jid"].as_str().unwrap());
    }

    json_run(&sim, "run web1 test.true").run().expect(0);
    let files = crate::support::files_under(&sim.home().state_dir());
    let last = files
        .iter()
        .find(|file| file.ends_with("last.json"))
        .unwrap();
    fs::remove_file(last.with_file_name(".lock")).unwrap();
    fs::create_dir(last.with_file_name(".lock")).unwrap();
    json_run(&sim, "run db1 test.true")
        .run()
        .complains(0, "cannot use");
    follow_up().complains(64, "could not be recorded");
    assert!(sim.ran("test.false").is_empty());
}

#[test]
fn a_run_can_target_by_the_last_job() {
    let sim = sim("");
    json_run(&sim, "run web1 test.true").run().expect(0);
    json_run(&sim, "run -C job@last:ok test.echo again")
        .run()
        .expect(0);
    assert_eq!(sim.ran("test.echo"), ["web1"]);
}

#[test]
fn a_spread_waits_for_the_grains() {
    let sim = sim("[[minions]]\nids = ['app{1..3000}']\ngrains.os = 'Alma'");
    for _ in 0..3 {
        json_run(&sim, "run web* test.true -b 2 --spread os")
            .run()
            .expect(0);
    }
}

#[test]
fn a_windows_minion_ignores_the_case_of_a_glob() {
    let sim = sim("[[minions]]\nids = ['WEB01']\ngrains.kernel = 'Windows'
        [[minions]]\nids = ['WEB02']\ngrains.kernel = 'Linux'
        [[minions]]\nids = ['WEB03']\ncache = 'missing'");
    let preview = json_run(&sim, "match web*").run().json();
    assert_eq!(preview["matching"], json!(["WEB01", "web1", "web2"]));
    assert_eq!(preview["unknown"], json!(["WEB03"]));
    assert_eq!(preview["master_expects"], json!(["web1", "web2"]));
    let rest = sim
        .saltscope(&["match", "-C", "not web*", "--out", "ids"])
        .run();
    assert_eq!(rest.stdout, "WEB02\ndb1\nmac1\n");
}

#[test]
fn a_refused_probe_is_no_success() {
    let sim = sim("");
    for line in ["match web* --ping", "match -G os:Rocky --ask"] {
        let output = json_run(&sim, line).args(&["--read-only"]).run();
        assert_eq!(output.expect(77).json()["probed"], false);
    }
}

#[test]
fn a_retry_runs_even_if_the_rollout_ends_while_the_operator_decides() {
    let sim = sim(
        "[[minions]]\nids = ['web1']\nrules = [{ fun = 'test.true', retcode = 1, times = 1 }]
        [[minions]]\nids = ['web2']\nrules = [{ fun = 'test.true', fate = 'hangs' }]",
    );
    let mut console = sim.console(&["web*"]);
    console.wait_for("2 match").send("\rtest.true\r");
    console.wait_for("Run test.true on 2 minions").send("b");
    console
        .wait_for("Start on 2 minions")
        .decide(ENTER)
        .wait_for("1 failed");
    console
        .decide("c")
        .wait_for("Continue past the failures?")
        .decide("y");
    console
        .wait_for("1 running")
        .send("R")
        .wait_for("Run it again?");
    wait_until("web2 has it", || sim.ran("test.true").len() == 2);
    sim.act(Act::Finish("web2".into()));
    console.wait_for("Ended").decide("y").wait_for("2 ok");
}

#[test]
fn a_failure_that_passed_its_retry_is_listed_as_ok() {
    let sim =
        sim("[[minions]]\nids = ['web1']\nrules = [{ fun = 'test.true', retcode = 1, times = 1 }]");
    let mut console = sim.console(&["web1"]);
    console
        .wait_for("1 match")
        .send(ENTER)
        .send("test.true")
        .send(ENTER);
    console.wait_for("Run test.true on 1 minion").send("b");
    console
        .wait_for("Start on 1 minion")
        .decide(ENTER)
        .wait_for("1 failed");
    console
        .send("R")
        .wait_for("Run it again?")
        .decide("y")
        .wait_for("1 ok");
    console.send(F4).wait_for_row(&["test.true", "1 ok"]);
    let summary = || json_run(&sim, "jobs").run().json()["jobs"][0]["summary"].clone();
    assert_eq!(summary(), json!({"ok": 1}));
    // A colleague has only the waves to go by.
    fs::remove_dir_all(sim.home().state_dir().join("rollouts")).unwrap();
    assert_eq!(summary(), json!({"ok": 1}));
}
