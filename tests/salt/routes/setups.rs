//! Masters with another transport, or without the usual caches.

use serde_json::json;

use super::{json, says, statuses};
use crate::harness::Group;
use crate::lab::{Lab, free_ports, release};

pub fn groups() -> Vec<Group> {
    vec![
        single!(tcp_with_a_tcp_bus_no_data_cache_and_jobs_in_a_returner),
        single!(websockets if release().as_str() >= "3007"),
    ]
}

fn tcp_with_a_tcp_bus_no_data_cache_and_jobs_in_a_returner() {
    let port = free_ports(5);
    let names = ["pub_port", "pull_port", "publish_pull", "workers"];
    let ports: String = (port..)
        .zip(names)
        .map(|(port, name)| format!("tcp_master_{name}: {port}\n"))
        .collect();
    let lab = Lab::builder()
        .minions(&["web1"])
        .master_option("transport: tcp\nipc_mode: tcp\nminion_data_cache: False")
        .master_option("master_job_cache: multi_returner\nmulti_returner: [local_cache]")
        .master_option(&ports)
        .minion_option("transport: tcp")
        .start();
    let route = || lab.saltscope(&[]);
    assert_eq!(
        json(&route, &["match", "-G", "os:Rocky"], 2)["unknown"],
        json!(["web1"])
    );
    says(
        &route()
            .args(&["match", "-G", "os:Rocky", "--why", "web1"])
            .run(),
        2,
        "minion_data_cache",
    );
    json(&route, &["run", "-G", "os:Debian", "test.ping"], 2);
    let job = json(&route, &["run", "-G", "os:Rocky", "test.ping"], 0);
    assert_eq!(statuses(&job), "web1 ok");

    let jid = job["jid"].as_str().unwrap();
    assert_eq!(statuses(&json(&route, &["triage", jid], 0)), "web1 ok");
    says(&route().args(&["jobs"]).run(), 0, jid);
    says(&route().args(&["doctor"]).run(), 0, "(tcp)");
}

/// Releases before 3007 have no such transport.
fn websockets() {
    // Over this transport a minion gives up for good unless its master is there first.
    let lab = Lab::builder()
        .minions(&[])
        .master_option("transport: ws")
        .start();
    let minion = json!({
        "id": "web1", "transport": "ws", "master": "127.0.0.1", "master_port": lab.port() + 1, "publish_port": lab.port(),
        "root_dir": lab.dir().join("web1"), "sock_dir": "sock", "log_file": "log", "log_level_logfile": "info",
        "enable_fqdns_grains": false,
    });
    lab.write("web1/conf/minion", &minion.to_string());
    lab.start("web1");
    says(&lab.saltscope(&["doctor"]).run(), 0, "(ws)");
    let job = json(
        &|| lab.saltscope(&[]),
        &["run", "-G", "id:web1", "test.ping"],
        0,
    );
    assert_eq!(statuses(&job), "web1 ok");
}
