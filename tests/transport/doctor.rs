//! `saltscope doctor`.

use std::fs;

use serde_json::{Value, json};

use crate::support::Home;
use crate::support::sim::{Act, FOUR, Mode, Sim};

fn column(report: &Value, list: &str, [key, value]: [&str; 2]) -> Value {
    let rows = report[list].as_array().unwrap().iter();
    rows.map(|row| json!([row[key], row[value]])).collect()
}

#[test]
fn findings_about_the_fleet_are_warnings() {
    let sim = Sim::start(&format!(
        r#"{FOUR}
        [[minions]]
        ids = ["bare", "torn", "twin", "new", "old", "gone"]
        in_turn = [
          {{ cache = "missing" }}, {{ cache = "corrupt" }}, {{ key = "denied" }}, {{ key = "pending" }},
          {{ grains.saltversion = "3006.9" }}, {{}},
        ]"#
    ));
    fs::remove_file(sim.dir().join("pki/minions/gone")).unwrap();
    crate::support::transport::write(
        &sim.conf().join("master.d/y.conf"),
        "nodegroups: {broken: 'a and', empty: 'L@gone', again: a}",
    );
    crate::support::transport::write(
        &sim.conf().join("master.d/z.conf"),
        "nodegroups: {again: 'web*'}",
    );
    let report = sim
        .saltscope(&["doctor", "--out", "json"])
        .run()
        .expect(0)
        .json();
    assert_eq!(
        column(&report, "findings", ["kind", "names"]),
        json!([
            ["keys_without_data", ["bare"]],
            ["damaged_data", ["torn"]],
            ["data_without_keys", ["gone"]],
            ["denied_keys", ["twin"]],
            ["pending_keys", ["new"]],
            ["broken_nodegroup", ["broken"]],
            ["empty_nodegroup", ["empty"]],
            ["overridden_nodegroup", ["prodweb"]],
            ["overridden_nodegroup", ["testgroup"]],
            ["overridden_nodegroup", ["again"]],
            ["mixed_versions", ["3006.9", "3007.16"]],
        ])
    );
}

#[test]
fn each_thing_that_the_console_needs_is_checked_in_order() {
    let sim = Sim::start(FOUR);
    let healthy = sim.saltscope(&["doctor"]).run();
    assert!(
        healthy
            .expect(0)
            .stdout
            .lines()
            .all(|line| line.starts_with("ok")),
        "{healthy:?}"
    );

    sim.act(Act::Master(Mode::Down));
    let report = sim
        .saltscope(&["doctor", "--out", "json"])
        .run()
        .expect(1)
        .json();
    assert_eq!(report["ok"], false);
    assert_eq!(
        column(&report, "checks", ["name", "status"]),
        json!([
            ["master", "ok"],
            ["release", "ok"],
            ["nodegroups", "ok"],
            ["keys", "ok"],
            ["grains", "ok"],
            ["pillar", "ok"],
            ["requests", "failed"],
            ["events", "failed"],
            ["publishing", "skipped"],
            ["job_cache", "ok"],
        ])
    );
    assert!(
        report["checks"][6]["detail"]
            .as_str()
            .unwrap()
            .contains("systemctl status salt-master")
    );
    assert!(
        Home::new()
            .saltscope(&["doctor"])
            .run()
            .expect(1)
            .stdout
            .contains("--demo")
    );
}
