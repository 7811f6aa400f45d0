//! What must hold on the local route and on salt-api, for a user with every right.
//! The lab has web1 and db1.

use serde_json::json;

use super::api::Api;
use super::{PASSWORD, json, statuses};
use crate::support::words;

pub fn a_target_is_previewed(api: &Api) {
    api.on_both_routes(|route| {
        let preview = json(route, &["match", "-C", "N@prodweb or G@os:MacOS"], 0);
        assert_eq!(
            [&preview["matching"], &preview["not_matching"]],
            [&json!(["web1"]), &json!(["db1"])]
        );
    });
}

pub fn a_job_is_run_triaged_and_listed(api: &Api) {
    api.on_both_routes(|route| {
        let script = "test {{grains.id}} = web1";
        let job = json(
            route,
            &["run", "-G", "env:prod", "cmd.run", script, "template=jinja"],
            1,
        );
        assert_eq!(statuses(&job), "db1 failed, web1 ok");
        let jid = job["jid"].as_str().unwrap();
        assert_eq!(
            statuses(&json(route, &["triage", jid], 1)),
            "db1 failed, web1 ok"
        );
        let listed = route().args(&["jobs"]).run();
        assert!(listed.expect(0).stdout.contains(jid), "{listed:?}");
        route()
            .args(&["triage", "20200102030405000001"])
            .run()
            .expect(2);
    });
}

/// db1 cannot finish before web1's return has been printed.
pub fn returns_are_printed_as_they_come(api: &Api) {
    api.on_both_routes(|route| {
        let gate = api.lab.dir().join("gate");
        let script = format!(
            "test {{{{grains.id}}}} = web1 || until rm {}; do sleep 0.1; done",
            gate.display()
        );
        let mut run = route()
            .args(&[
                "run",
                "*",
                "cmd.run",
                &script,
                "template=jinja",
                "--out",
                "jsonl",
            ])
            .spawn();
        run.wait_for("web1");
        api.lab.write("gate", "");
        let lines = run.finish().expect(0).json_lines();
        assert_eq!([&lines[0]["id"], &lines[1]["id"]], ["web1", "db1"]);
    });
}

pub fn a_rollout_halts_on_a_failure(api: &Api) {
    api.on_both_routes(|route| {
        let rollout = json(
            route,
            &[
                "run",
                "-L",
                "db1,web1",
                "cmd.run",
                "exit 3",
                "-b",
                "1",
                "--failhard",
            ],
            1,
        );
        assert_eq!(statuses(&rollout), "db1 failed, web1 skipped");
    });
}

pub fn salts_command_line_is_taken(api: &Api) {
    let line = words("salt web1 test.echo,grains.get hi,os --metadata {ticket:\tT7} --out=yaml");
    let printed = "web1:\n  grains.get: Rocky\n  test.echo: hi\n";
    let login = [
        "-a",
        "sharedsecret",
        "--username",
        "admin",
        "--password",
        PASSWORD,
    ];
    assert_eq!(
        api.lab.saltscope(&line).args(&login).run().expect(0).stdout,
        printed
    );
    api.on_both_routes(|route| {
        assert_eq!(route().args(&line).run().expect(0).stdout, printed);
        let seen = route()
            .args(&words("salt web1 test.arg --metadata mine --out=json"))
            .run();
        assert_eq!(seen.json()["web1"]["kwargs"]["__pub_metadata"], "mine");
    });
}
