//! Results that are not a plain return to a plain job.

use std::process::Command;

use serde_json::json;

use crate::harness::Group;
use crate::lab::{HeldJob, Lab, python, release};
use crate::support::{Child, Output, outcome, wait_until};

const PUBLISH_AS: &str = "
import sys, salt.client
client = salt.client.LocalClient(sys.argv[1] + '/master')
assert client.cmd('web1', 'test.echo', ['named'], jid='deploy-42')
";

const BEACON: &str = "beacons: {status: [{interval: 1}, {time: [all]}]}";

pub fn groups() -> Vec<Group> {
    vec![
        group!(lab;
            a_comment_right_after_a_quoted_nodegroup_is_ignored,
            a_failed_orchestration_is_listed_as_failed,
            a_dry_run_says_what_would_change,
            a_job_with_a_name_is_listed_and_opened,
            a_scheduled_jobs_keyword_arguments_are_listed,
            a_beacon_is_a_sign_of_life,
            an_early_wave_of_salts_batch_is_not_called_unmatched if release().starts_with("3008"),
        ),
        single!(a_slow_login_outlasts_the_masters_heartbeat),
    ]
}

fn lab() -> Lab {
    Lab::builder()
        .minions(&["web1", "web2"])
        .master_option("hash_type: SHA3_256\nnodegroups:\n  tight: 'web1'#c")
        .option_for("web2", BEACON)
        .start()
}

fn a_comment_right_after_a_quoted_nodegroup_is_ignored(lab: &Lab) {
    let group = lab.json_run("match -N tight").run();
    assert_eq!(group.expect(0).json()["matching"], json!(["web1"]));
}

fn a_failed_orchestration_is_listed_as_failed(lab: &Lab) {
    lab.write("master/states/orch.sls", "step: test.fail_without_changes");
    lab.salt("salt-run", &["state.orchestrate", "orch"]);
    let failed = lab.json_run("jobs --status failed").run().json();
    assert_eq!(failed["jobs"][0]["fun"], "runner.state.orchestrate");
    let jid = failed["jobs"][0]["jid"].as_str().unwrap();
    let triage = lab.saltscope(&["triage", jid]).run();
    assert!(
        triage.expect(1).stdout.contains("step step: Failure!"),
        "{triage:?}"
    );
}

fn a_dry_run_says_what_would_change(lab: &Lab) {
    let state =
        "{% if grains.id == 'web1' %}a: test.succeed_with_changes{% else %}a: test.nop{% endif %}";
    lab.write("master/states/drift.sls", state);
    let job = lab.json_run("run web* state.apply drift test=True").run();
    let job = job.expect(0).json();
    assert_eq!(job["summary"], json!({"ok": 2, "would_change": 1}));
    assert_eq!(job["minions"]["web1"]["would_change"], true);
    assert_eq!(job["minions"]["web2"]["would_change"], false);
    let pending = lab.json_run("match -C job@last:would_change").run().json();
    assert_eq!(pending["matching"], json!(["web1"]));
    let listed = lab.json_run("jobs -n 1").run().json();
    assert_eq!(listed["jobs"][0]["summary"], job["summary"]);
}

fn a_job_with_a_name_is_listed_and_opened(lab: &Lab) {
    Output::of(
        Command::new(python())
            .args(["-c", PUBLISH_AS])
            .arg(lab.conf()),
    )
    .expect(0);
    lab.json_run("run web1 test.true").run().expect(0);
    let listed = lab.json_run("jobs -n 3").run().json();
    assert_eq!(listed["jobs"][1]["jid"], "deploy-42");
    assert_eq!(listed["damaged"], json!([]));
    let job = lab.json_run("triage deploy-42").run();
    assert_eq!(outcome(&job, 0), ["web1 ok yes"]);
    let chosen = lab.json_run("match -C job@deploy-42:ok").run().json();
    assert_eq!(chosen["matching"], json!(["web1"]));
}

fn a_scheduled_jobs_keyword_arguments_are_listed(lab: &Lab) {
    let job = ["function=test.arg", "job_kwargs={size: 2}", "hours=9"];
    lab.salt(
        "salt",
        &[&["web1", "schedule.add", "one"], &job[..]].concat(),
    );
    lab.salt("salt", &["web1", "schedule.run_job", "one"]);
    let listed = || lab.json_run("jobs --fun test.arg").run().json();
    wait_until("the scheduled job has returned", || {
        listed()["jobs"][0]["summary"] == json!({"ok": 1})
    });
    assert_eq!(listed()["jobs"][0]["args"], "size=2");
}

fn a_beacon_is_a_sign_of_life(lab: &Lab) {
    let conf = lab.conf();
    let flags = ["-c", conf.to_str().unwrap(), "--read-only", "web2"];
    crate::support::pty::Console::start(lab.home(), &flags).wait_for_row(&["web2", " up "]);
}

fn an_early_wave_of_salts_batch_is_not_called_unmatched(lab: &Lab) {
    let held = HeldJob::new(lab, "held");
    let options = ["-b", "1", "-t", "2", "web*", "cmd.run", &held.script()];
    let batch = Child::spawn(lab.command("salt", &options));
    wait_until("the first wave runs", || held.runs() == 1);
    let (first, second) = match lab.runs("web1", "cmd.run") {
        1 => ("web1", "web2"),
        _ => ("web2", "web1"),
    };
    lab.stop(first);
    lab.start(first);
    wait_until("the second wave runs", || held.runs() == 2);
    held.release();
    batch.finish();
    let listed = lab.json_run("jobs --fun cmd.run").run().json();
    let jid = listed["jobs"][0]["jid"].as_str().unwrap();
    let rows = outcome(&lab.json_run(&format!("triage {jid} -t 3")).run(), 1);
    assert!(
        rows.contains(&format!("{first} lost unknown return_lost")),
        "{rows:?}"
    );
    assert!(rows.contains(&format!("{second} ok yes")), "{rows:?}");
}

/// 3008 sends a heartbeat every ten seconds by default, and here every second.
fn a_slow_login_outlasts_the_masters_heartbeat() {
    let modules = tempfile::tempdir().unwrap();
    let module = "import time\ndef auth(username, password):\n    time.sleep(4)\n    return True\n";
    std::fs::write(modules.path().join("slow.py"), module).unwrap();
    let lab = Lab::builder()
        .minions(&[])
        .master_option(&format!("auth_dirs: [{}]", modules.path().display()))
        .master_option("external_auth: {slow: {ann: ['.*']}}")
        .master_option("zmq_heartbeat_ivl: 1000\nzmq_heartbeat_timeout: 1500")
        .start();
    let login = lab.json_run("match web1 --eauth slow --username ann");
    login.env("SALTSCOPE_PASSWORD", "any").run().expect(2);
}
