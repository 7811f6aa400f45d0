//! A master of masters: web1 is its own minion and runs the syndic, and db1 is behind that.

use std::process::Command;

use serde_json::json;

use super::{Route, json, says, statuses};
use crate::harness::{Fixture, Group};
use crate::lab::{Lab, release};
use crate::support::{Child, in_checkout, wait_until};

pub fn groups() -> Vec<Group> {
    vec![group!(Labs::start;
        a_pillar_under_a_pillarenv_is_matched,
        a_broadcast_reaches_those_behind_the_syndic,
        a_minion_behind_the_syndic_is_unknown_until_asked,
        a_rollout_spans_both_masters,
        resources_are_counted_and_run_on_only_by_broadcast if release().as_str() >= "3008",
        a_minion_that_is_down_behind_the_syndic_is_unreachable,
    )]
}

struct Labs {
    _syndic: Child,
    lower: Lab,
    upper: Lab,
}

impl Labs {
    fn start() -> Self {
        let upper = Lab::builder()
            .minions(&["web1"])
            .master_option("order_masters: True\nsyndic_wait: 2")
            .minion_option("pillarenv: base")
            .start();
        let lower = Lab::builder().minions(&["db1"]).start();
        let mut command = Command::new(in_checkout("lab/syndic"));
        command.args([upper.dir(), lower.dir()]).arg("web1");
        let mut syndic = Child::spawn(command);
        syndic.wait_for("Syndic successfully connected");
        Self {
            _syndic: syndic,
            lower,
            upper,
        }
    }
}

impl Fixture for Labs {
    fn reset(&mut self) {
        self.upper.reset();
    }
}

/// Gives the statuses. From then on the upper master knows of db1.
fn broadcast_until_relayed(route: Route) -> String {
    let mut broadcast = String::new();
    // On a busy machine the syndic may take longer than `syndic_wait`.
    wait_until("the syndic relays in time", || {
        broadcast = statuses(&json(route, &["run", "*", "test.ping", "--broadcast"], 0));
        broadcast != "web1 ok"
    });
    broadcast
}

fn a_pillar_under_a_pillarenv_is_matched(labs: &Labs) {
    let route = || labs.upper.saltscope(&[]);
    let by_pillar = json(&route, &["match", "-I", "tier:frontend"], 0);
    assert_eq!(by_pillar["matching"], json!(["web1"]));
}

fn a_broadcast_reaches_those_behind_the_syndic(labs: &Labs) {
    let route = || labs.upper.saltscope(&[]);
    says(&route().args(&["match", "*"]).run(), 0, "behind a syndic");
    assert_eq!(broadcast_until_relayed(&route), "db1 ok, web1 ok");
}

fn a_minion_behind_the_syndic_is_unknown_until_asked(labs: &Labs) {
    let route = || labs.upper.saltscope(&[]);
    broadcast_until_relayed(&route);
    let preview = json(&route, &["match", "-G", "os:Debian"], 2);
    assert_eq!(
        [&preview["unknown"], &preview["not_matching"]],
        [&json!(["db1"]), &json!(["web1"])]
    );
    let job = json(&route, &["run", "-G", "os:Debian", "test.version"], 0);
    assert_eq!(statuses(&job), "db1 ok");
    assert_eq!(
        statuses(&json(&route, &["triage", job["jid"].as_str().unwrap()], 0)),
        "db1 ok"
    );
}

fn a_rollout_spans_both_masters(labs: &Labs) {
    let route = || labs.upper.saltscope(&[]);
    broadcast_until_relayed(&route);
    let rollout = json(
        &route,
        &["run", "-L", "db1,web1", "test.version", "-b", "1"],
        0,
    );
    assert_eq!(statuses(&rollout), "db1 ok, web1 ok");
}

fn resources_are_counted_and_run_on_only_by_broadcast(labs: &Labs) {
    let route = || labs.upper.saltscope(&[]);
    broadcast_until_relayed(&route);
    labs.upper.write(
        "master/pillar/web.sls",
        "resources: {dummy: {resource_ids: [box1]}}",
    );
    json(&route, &["run", "web1", "saltutil.refresh_pillar"], 0);
    wait_until("the resource is counted", || {
        json(&route, &["match", "web*"], 0)["resources"] == json!(["box1"])
    });
    assert_eq!(
        statuses(&json(&route, &["run", "web*", "test.ping"], 0)),
        "web1 ok"
    );
    assert_eq!(
        statuses(&json(
            &route,
            &["run", "web*", "test.ping", "--broadcast"],
            0
        )),
        "box1 ok, web1 ok"
    );
}

fn a_minion_that_is_down_behind_the_syndic_is_unreachable(labs: &Labs) {
    let route = || labs.upper.saltscope(&[]);
    broadcast_until_relayed(&route);
    labs.lower.stop("db1");
    let silent = json(&route, &["run", "db1", "test.ping", "-t", "1"], 1);
    assert_eq!(statuses(&silent), "db1 unreachable");
}
