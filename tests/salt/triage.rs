//! Each cause of a missing return that a real master can show.

use std::fs;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use saltscope::engine::protocol::jid::Jid;
use saltscope::engine::protocol::publish::{
    Call, Publish, Purpose, TargetBody, TargetKind, WireTarget,
};
use saltscope::session::now;
use saltscope::transport::{Master, Options};
use serde_json::Value;

use crate::harness::Group;
use crate::lab::{Lab, release};
use crate::support::{Output, Signal, rows, wait_until, words};

pub fn groups() -> Vec<Group> {
    vec![group!(|| Lab::builder().start();
        a_mistake_in_the_target_is_named,
        a_stale_or_missing_cache_entry_is_named,
        a_job_that_is_killed_gets_the_cause,
        a_frozen_minion_runs_it_later,
        a_rebuilt_minion_is_denied,
    )]
}

fn triage(lab: &Lab, jid: &str) -> Output {
    lab.saltscope(&["triage", jid, "--out", "json"]).run()
}

fn run(lab: &Lab, line: &str) -> Value {
    lab.saltscope(&["run", "--out", "json"])
        .args(&words(line))
        .run()
        .json()
}

fn a_mistake_in_the_target_is_named(lab: &Lab) {
    let raw = Publish {
        jid: Jid::at(now()),
        target: WireTarget::new(TargetKind::Compound, TargetBody::Text("N@testgroup".into())),
        call: Call::new("test.true", []),
        purpose: Purpose::Job,
    };
    let publish = async {
        Master::open(Options::local(lab.conf()))
            .await
            .unwrap()
            .publish(&raw)
            .await
    };
    tokio::runtime::Runtime::new()
        .unwrap()
        .block_on(publish)
        .unwrap();
    let job = triage(lab, raw.jid.as_str()).expect(2).json();
    assert_eq!(rows(&job), ["mac1 not_matching no unexpanded_nodegroup"]);

    let job = triage(lab, &lab.publish(&["-L", "web1,wbe2", "test.true"])).json();
    assert_eq!(rows(&job)[0], "wbe2 no_key no no_such_minion");

    if release().starts_with("3008") {
        let job = triage(lab, &lab.publish(&["web1,db1", "test.true"]))
            .expect(2)
            .json();
        assert_eq!(
            rows(&job),
            [
                "db1 not_matching no comma_in_glob",
                "web1 not_matching no comma_in_glob"
            ]
        );
    }
}

fn a_stale_or_missing_cache_entry_is_named(lab: &Lab) {
    lab.uncache("mac1");
    fs::copy(lab.grains_file("web1"), lab.grains_file("db1")).unwrap();
    // 3006.9 expects an uncached minion for the first term, and later releases for the second.
    let jid = lab.publish(&["-C", "G@os:Rocky or not G@os:[MD]*", "test.true"]);
    let job = lab
        .saltscope(&["triage", &jid, "--wait", "--out", "json"])
        .run()
        .expect(0)
        .json();
    let expected = [
        "db1 not_matching no stale_cache",
        "mac1 not_matching no uncached",
        "web1 ok yes",
        "web2 ok yes",
    ];
    assert_eq!(rows(&job), expected);
}

fn a_job_that_is_killed_gets_the_cause(lab: &Lab) {
    let follower = lab
        .saltscope(&words("run * test.sleep 900 --out json"))
        .spawn();
    let mut jid = String::new();
    wait_until("all four run it", || {
        let output = triage(lab, "last");
        let running = output.code == 75 && output.json()["summary"]["running"] == 4;
        running
            .then(|| jid = output.json()["jid"].as_str().unwrap().to_owned())
            .is_some()
    });
    let found = run(lab, &format!("db1 saltutil.find_job {jid}"));
    let process = found["minions"]["db1"]["return"]["pid"].as_i64().unwrap();
    kill(Pid::from_raw(process.try_into().unwrap()), Signal::SIGKILL).unwrap();
    run(lab, &format!("mac1 saltutil.kill_job {jid}"));
    lab.stop("web1");
    lab.start("web1");
    lab.freeze("web2");

    let expected = [
        "db1 lost unknown process_died",
        "mac1 stopped unknown stopped",
        "web1 lost unknown killed_mid_job",
        "web2 unreachable unknown silent_mid_job",
    ];
    assert_eq!(rows(&follower.finish().expect(1).json()), expected);
}

fn a_frozen_minion_runs_it_later(lab: &Lab) {
    lab.freeze("web2");
    let job = run(lab, "web2 test.echo late -t 1");
    assert_eq!(rows(&job), ["web2 unreachable unknown silent"]);
    lab.thaw("web2");
    let jid = job["jid"].as_str().unwrap();
    wait_until("the late return corrects the row", || {
        rows(&triage(lab, jid).json()) == ["web2 ok yes"]
    });
}

fn a_rebuilt_minion_is_denied(lab: &Lab) {
    lab.stop("web1");
    fs::remove_dir_all(lab.dir().join("web1/pki")).unwrap();
    lab.start_without_waiting("web1");
    wait_until("its new key is denied", || {
        lab.dir().join("master/pki/minions_denied/web1").exists()
    });
    assert_eq!(
        rows(&run(lab, "web1 test.true -t 1")),
        ["web1 unreachable unknown key_denied"]
    );
}
