//! Each status of a highstate, started by `salt`, by `salt-call` and by a schedule.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::Group;

use crate::lab::{HeldJob, Lab, salt_bin};
use crate::support::{Output, wait_until, words};

/// The minion's grain `outcome` decides what its highstate does.
const STATES: &str = "
motd:
  test.{{ {'in_sync': 'nop', 'drifted': 'succeed_with_changes', 'failed': 'fail_without_changes'}[grains.outcome] }}: []
";
const MINIONS: [(&str, &str); 3] = [("web1", "in_sync"), ("web2", "drifted"), ("db1", "failed")];

pub fn groups() -> Vec<Group> {
    vec![group!(lab;
        salt_gives_each_status,
        salt_call_gives_each_status,
        a_schedule_gives_each_status,
        a_single_sls_and_a_refused_run_say_nothing,
        a_state_that_changes_every_run_is_found_and_applied_alone,
        a_pinned_saltversion_is_flagged,
    )]
}

fn lab() -> Lab {
    let mut builder = Lab::builder().minions(&MINIONS.map(|(id, _)| id));
    for (id, outcome) in MINIONS {
        let version = if id == "db1" {
            ", saltversion: '3004.2'"
        } else {
            ""
        };
        builder = builder.option_for(id, &format!("grains: {{outcome: {outcome}{version}}}"));
    }
    let lab = builder.start();
    lab.write("master/states/top.sls", "base: {'*': [motd]}");
    lab.write("master/states/motd.sls", STATES);
    lab.write("master/states/other.sls", "other: test.nop");
    lab.salt("salt-run", &["fileserver.clear_file_list_cache"])
        .expect(0);
    lab
}

fn fleet(lab: &Lab) -> Value {
    lab.json_run("fleet").run().expect(0).json()["minions"].take()
}

#[track_caller]
fn each_has_its_status(lab: &Lab, started_by: &str) {
    let is_by_them = |fleet: &Value| {
        MINIONS
            .iter()
            .all(|(id, _)| fleet[id]["highstate"]["started_by"] == started_by)
    };
    wait_until("each has returned", || is_by_them(&fleet(lab)));
    let fleet = fleet(lab);
    for (id, status) in MINIONS {
        let highstate = &fleet[id]["highstate"];
        let motd_if = |wanted| {
            if status == wanted {
                json!(["motd"])
            } else {
                json!([])
            }
        };
        let found = ["status", "test", "pending", "failed"].map(|field| highstate[field].clone());
        assert_eq!(
            found,
            [
                json!(status),
                json!(true),
                motd_if("drifted"),
                motd_if("failed")
            ],
            "{id}"
        );
    }
    assert_eq!(
        lab.saltscope(&words("fleet --check --out ids"))
            .run()
            .expect(1)
            .stdout,
        "db1\nweb2\n"
    );
}

fn salt_gives_each_status(lab: &Lab) {
    lab.salt("salt", &words("* state.apply test=True -t 60"));
    each_has_its_status(lab, &saltscope::transport::unix_user());
}

fn salt_call_gives_each_status(lab: &Lab) {
    for (id, _) in MINIONS {
        let mut call = Command::new(salt_bin().join("salt-call"));
        Output::of(
            call.arg("-c")
                .arg(lab.dir().join(id).join("conf"))
                .args(["state.highstate", "test=True"]),
        );
    }
    each_has_its_status(lab, "salt-call");
}

fn a_schedule_gives_each_status(lab: &Lab) {
    let add = words("* schedule.add check function=state.apply hours=1 persist=False -t 60");
    lab.salt("salt", &[&add[..], &["job_kwargs={test: true}"]].concat())
        .expect(0);
    lab.salt("salt", &words("* schedule.run_job check -t 60"))
        .expect(0);
    each_has_its_status(lab, "schedule check");
}

fn a_single_sls_and_a_refused_run_say_nothing(lab: &Lab) {
    lab.salt("salt", &words("db1 state.apply -t 60"));
    let before = fleet(lab)["db1"]["highstate"].take();
    assert_eq!(
        (&before["status"], &before["test"]),
        (&json!("failed"), &json!(false))
    );
    lab.salt("salt", &words("db1 state.apply other -t 60"))
        .expect(0);

    let held = HeldJob::new(lab, "lock");
    lab.publish(&[
        "db1",
        "state.single",
        "cmd.run",
        &format!("name={}", held.script()),
    ]);
    wait_until("the other run has begun", || held.runs() == 1);
    let refused = lab.salt("salt", &words("db1 state.apply -t 60"));
    held.release();
    assert!(refused.stdout.contains("is running as PID"), "{refused:?}");
    assert_eq!(fleet(lab)["db1"]["highstate"], before);
}

fn a_state_that_changes_every_run_is_found_and_applied_alone(lab: &Lab) {
    for _ in 0..3 {
        lab.salt("salt", &words("web2 state.apply -t 60")).expect(0);
    }
    let states = lab.json_run("fleet web2 --by-state").run().expect(0).json();
    assert_eq!(
        states["states"],
        json!([{"id": "motd", "sls": "motd", "trouble": "changes_every_run", "minions": ["web2"]}])
    );
    let applied = lab
        .json_run("run web2 state.sls_id motd motd -t 60")
        .run()
        .expect(0)
        .json();
    assert_eq!(applied["minions"]["web2"]["changed"], true);
}

fn a_pinned_saltversion_is_flagged(lab: &Lab) {
    lab.salt("salt", &words("* test.version -t 60")).expect(0);
    let fleet = fleet(lab);
    assert_eq!(fleet["db1"]["salt_version"], crate::lab::release());
    assert_eq!(
        (
            &fleet["db1"]["contradicted_grain"],
            &fleet["web1"]["contradicted_grain"]
        ),
        (&json!("3004.2"), &Value::Null)
    );
}
