use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::Site;
use crate::support::{Output, words};

fn without_a_master(site: &Site, line: &str) -> Output {
    site.home.saltscope(&words(line)).run()
}

#[test]
fn an_export_gives_the_masters_answers() {
    let site = Site::sample();
    site.run("fleet --export export.json").expect(0);
    let mode = site
        .path("export.json")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
    for line in ["show --out json", "lint --out json"] {
        let exported = without_a_master(
            &site,
            &format!("top --fleet export.json --states salt --pillar pillar {line}"),
        );
        assert_eq!(exported.json(), site.top(line).json(), "{line}");
    }
    let target = "match -C N@edge\tor\tG@roles:db --out ids";
    let exported = without_a_master(&site, &format!("{target} --fleet export.json"));
    assert_eq!(exported.expect(0).stdout, site.run(target).stdout);
}

#[test]
fn an_export_has_no_pillar_and_no_secret_and_what_it_lacks_is_unknown() {
    let fleet = json!({
        "nodegroups": {"chosen": "I@db_password:hunter2"},
        "minions": {"web1": {"grains": {"api_token": "hunter2"}, "pillar": {"plain": "hunter2"}}},
    });
    let site = Site::with(&[
        ("fleet.json", &fleet.to_string()),
        (
            "salt/top.sls",
            "base:\n  'N@chosen': [a]\n  'G@api_token:h*': [b]",
        ),
    ]);
    let export = site.run("fleet --export -").stdout;
    assert!(
        export.contains("web1") && !export.contains("hunter2"),
        "{export}"
    );
    site.write("export.json", &export);
    let shown = without_a_master(
        &site,
        "top --fleet export.json --states salt --pillar pillar show --out json",
    )
    .json();
    assert_eq!(
        shown["minions"]["web1"]["maybe_state_files"],
        json!(["base:a.sls", "base:b.sls"])
    );
}

#[test]
fn a_file_that_is_no_export_is_refused() {
    let site = Site::with(&[("newer.json", r#"{"version": 2, "minions": {}}"#)]);
    without_a_master(&site, "match * --fleet salt/top.sls").complains(64, "fleet --export");
    without_a_master(&site, "match * --fleet newer.json").complains(64, "a newer saltscope");
}
