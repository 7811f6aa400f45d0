//! `saltscope jobs`.

use std::fs;

use serde_json::{Value, json};

use crate::support::Saltscope;
use crate::support::sim::{Act, FOUR, Mode, Sim};

const PAST: &str = r#"
    [[minions]]
    ids = ["web2"]
    power = "down"
    [[script]]
    at = -300
    publish = { user = "alice", target = "web*", fun = "test.arg", args = ["a\u001b[2J", "token=hunter2"] }
    [[script]]
    at = -200
    publish = { user = "bob", target = "db1", fun = "cmd.run", args = ["exit 3"] }
    [[script]]
    at = -150
    publish = { user = "bob", target = "db1", fun = "saltutil.find_job", args = ["1"] }
    [[script]]
    at = -100
    publish = { user = "bob", target = "G@env:prod", type = "compound", fun = "test.ping" }
"#;

fn listed(command: Saltscope) -> Vec<Value> {
    command.args(&["--out", "jsonl"]).run().json_lines()
}

fn functions(sim: &Sim, flags: &[&str]) -> Vec<Value> {
    let jobs = listed(sim.saltscope(&["jobs"]).args(flags));
    jobs.iter().map(|job| job["fun"].clone()).collect()
}

#[test]
fn each_filter_works_with_the_master_stopped() {
    let sim = Sim::start(&format!("{FOUR}{PAST}"));
    sim.act(Act::Master(Mode::Down));
    let check = |flags: &[&str], expected: &[&str]| assert_eq!(functions(&sim, flags), expected);
    check(&[], &["test.ping", "cmd.run", "test.arg"]);
    check(
        &["--probes", "-n", "2"],
        &["test.ping", "saltutil.find_job"],
    );
    check(&["--user", "ALICE"], &["test.arg"]);
    check(&["--target", "env:"], &["test.ping"]);
    check(&["--fun", "test.*"], &["test.ping", "test.arg"]);
    check(&["--minion", "db1"], &["test.ping", "cmd.run"]);
    check(&["--status", "failed"], &["cmd.run"]);
    check(&["--status", "silent"], &["test.arg"]);
    check(
        &["--status", "ok", "--minion", "web1"],
        &["test.ping", "test.arg"],
    );
    check(&["bob", "exit"], &["cmd.run"]);

    sim.saltscope(&["jobs", "--user", "carol"]).run().expect(2);
    sim.saltscope(&["jobs", "--status", "fine"])
        .run()
        .expect(64);
    sim.saltscope(&["jobs", "--status", "running"])
        .run()
        .expect(69);
    let table = sim.saltscope(&["jobs"]).run();
    assert!(table.expect(0).stdout.contains("1 no return, 1 ok"));
}

#[test]
fn the_json_is_pinned_and_a_damaged_job_is_reported_and_skipped() {
    let sim = Sim::start(&format!("{FOUR}{PAST}"));
    let loads = format!("{}/cache/jobs/*/*/.load.p", sim.dir().display());
    let mut loads = glob::glob(&loads).unwrap().flatten();
    let by_bob = |path: &_| String::from_utf8_lossy(&fs::read(path).unwrap()).contains("exit 3");
    let damaged = loads.find(by_bob).unwrap();
    fs::write(&damaged, b"\x85\xa3cm").unwrap();

    let output = sim.saltscope(&["jobs", "--out", "json"]).run();
    assert!(output.stderr.contains(damaged.to_str().unwrap()));
    let mut listing = output.expect(0).json();
    assert_eq!(listing["damaged"].as_array().unwrap().len(), 1);
    assert_eq!(listing["truncated"], false);
    let oldest = &mut listing["jobs"][1];
    assert_eq!(oldest["jid"].take().as_str().unwrap().len(), 20);
    let expected = json!({
        "jid": null, "fun": "test.arg", "args": r"a\x1b[2J token=********", "user": "alice", "origin": "published",
        "target": "web*", "probe": false, "expected": 2, "summary": {"pending": 1, "ok": 1},
    });
    assert_eq!(*oldest, expected);
}
