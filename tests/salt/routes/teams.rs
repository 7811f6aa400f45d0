//! Runners, and rollouts that pass from one account to another, on both routes.

use serde_json::json;

use super::api::Api;
use super::{json, says, statuses};
use crate::support::{Home, words};

pub fn a_runner_has_an_honest_exit_code(api: &Api) {
    let lab = &api.lab;
    lab.write(
        "master/states/hello.sls",
        "hello: {salt.function: [name: test.echo, tgt: 'web*', arg: [hi], batch: 1]}",
    );
    lab.write("master/states/broken.sls", "{{ nothing.at.all }}");
    lab.salt("salt-run", &["fileserver.clear_file_list_cache"])
        .expect(0);
    api.on_both_routes(|route| {
        let run = |line: &str| route().args(&words(&format!("runner {line}"))).run();
        let returned = json(route, &words("runner test.arg 1 a=b"), 0);
        assert_eq!(
            returned["return"],
            json!({"args": [1], "kwargs": {"a": "b"}})
        );
        let yaml = words("test.arg x --out yaml");
        assert_eq!(
            run(&yaml.join(" ")).stdout.trim(),
            lab.salt("salt-run", &yaml).stdout.trim()
        );
        let unknown = run("no.such");
        assert!(
            unknown.code == 1 || unknown.stderr.contains("unknown function"),
            "{unknown:?}"
        );
        says(&run("state.orchestrate broken"), 1, "Rendering SLS");
        says(&run("state.orchestrate hello tets=True"), 64, "no `tets`");
        says(&run("state.orchestrate hello --read-only"), 77, "read-only");

        run("state.orchestrate_single test.fail_without_changes x").expect(1);
        let step = &json(route, &words("runner state.orchestrate hello"), 0)["steps"][0];
        assert_eq!(
            (statuses(step), &step["inferred"]),
            ("web1 ok".into(), &json!(true))
        );
        let jid = run("state.orchestrate hello --async")
            .expect(0)
            .stdout
            .clone();
        assert_eq!(
            json(route, &["triage", "--wait", jid.trim()], 0)["steps"][0]["name"],
            "hello"
        );
    });
    says(
        &api.user("webby").args(&words("runner test.arg")).run(),
        77,
        "'@runner': [test.arg]",
    );
}

pub fn a_held_rollout_is_taken_over_through_salt_api(api: &Api) {
    let (lab, owner) = (&api.lab, Home::new());
    let by_owner = || owner.saltscope(&["-c", lab.conf().to_str().unwrap()]);
    let held = json(
        &by_owner,
        &words("run * test.arg password=hunter2 --canary-on web1 --hold"),
        75,
    );
    assert_eq!(statuses(&held), "db1 skipped, web1 ok");
    let (id, colleague) = (held["jid"].as_str().unwrap(), || api.user("admin"));
    let seen = json(&colleague, &["triage", id], 1);
    assert_eq!(
        (&seen["target"], &seen["rollout"]["left"]),
        (&json!("*"), &json!(1))
    );
    let done = json(&colleague, &["resume", id, "--yes"], 0);
    assert_eq!(
        done["minions"]["db1"]["return"]["kwargs"]["password"],
        "hunter2"
    );
    says(
        &by_owner().args(&["resume", id, "--yes"]).run(),
        2,
        "nothing is left",
    );
    assert_eq!(["db1", "web1"].map(|id| lab.runs(id, "test.arg")), [1, 1]);
}
