//! Where a grain comes from and whether it is stale, on a real master.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::Group;
use crate::lab::{Lab, release};
use crate::support::wait_until;

const SECRET: &str = "hunter2-stays-on-the-minion";

const GRAINS_FILE: &str = "role: [public_service]\r\nos: File\r\ntier: file\r\n";
const MODULE: &str = r#"
API_TOKEN = "hunter2-stays-on-the-minion"
if API_TOKEN == "hunter2-stays-on-the-minion":
    pass


def derive(grains):
    public = ["public" for role in grains.get("role", []) if role == "public_service"]
    return {"meta_role": public, "tier": "module", "cpuarch": "module"}
"#;

pub fn groups() -> Vec<Group> {
    vec![group!(lab;
        each_grain_is_traced_to_its_source,
        a_changed_grain_is_followed_until_the_master_has_it,
        two_minions_are_compared,
        a_duplicate_key_and_a_replaced_block_are_reported,
        a_wrong_id_and_read_only_mode_are_refused,
        a_minion_that_does_not_answer_is_named,
    )]
}

fn inspect(lab: &Lab, key: &[&str]) -> Value {
    let args = [&["grains", "web1", "--out", "json", "-t", "60"], key].concat();
    lab.saltscope(&args).run().expect(0).json()
}

fn hidden(grain: &Value) -> Value {
    let shadowed = grain["shadowed"].as_array().unwrap().iter();
    shadowed
        .map(|other| json!([other["source"], other["value"]]))
        .collect()
}

fn summary_of(grains: &Value, name: &str) -> Value {
    let grain = &grains[name];
    json!([
        grain["value"],
        grain["source"],
        grain["inferred"],
        hidden(grain)
    ])
}

fn trap<'a>(report: &'a Value, kind: &str) -> &'a Value {
    let found = report["traps"]
        .as_array()
        .unwrap()
        .iter()
        .find(|trap| trap["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} in {}", report["traps"]))
}

fn run(lab: &Lab, words: &[&str]) {
    lab.saltscope(&[&["run", "-t", "60", "web1"], words].concat())
        .run()
        .expect(0);
}

fn contains_text(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flatten()
            .any(|entry| contains_text(&entry.path(), text)),
        Err(_) => fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text)),
    }
}

fn check(lab: &Lab, flags: &[&str]) -> crate::support::Output {
    lab.saltscope(
        &[
            &["grains", "--check", "web*", "-t", "60", "--out", "json"],
            flags,
        ]
        .concat(),
    )
    .run()
}

fn wait_until_cached(lab: &Lab, text: &str) {
    wait_until(text, || {
        contains_text(&lab.grains_file("web1"), text) && check(lab, &[]).code == 0
    });
}

fn lab() -> Lab {
    let lab = Lab::builder()
        .minions(&["web1", "web2"])
        .minion_option(&format!("db.password: {SECRET}"))
        .start();

    // Four sources, and a module that derives from a static grain.
    lab.write("web1/conf/grains", GRAINS_FILE);
    lab.write("master/states/_grains/meta.py", MODULE);
    let of_env = "def derive(grains):\n    return dict(meta_env=grains.get('env'))\n";
    lab.write("master/states/_grains/env.py", of_env);
    run(&lab, &["saltutil.sync_grains"]);
    wait_until_cached(&lab, "meta_role");
    lab
}

fn each_grain_is_traced_to_its_source(lab: &Lab) {
    lab.write("web1/conf/grains", &format!("{GRAINS_FILE}rack: r1\n"));

    let report = inspect(lab, &[]);
    let grains = &report["grains"];
    assert_eq!(report["gaps"], json!([]));
    let summary = |name| summary_of(grains, name);
    assert_eq!(
        summary("os"),
        json!(["Rocky", "config", false, [["file", "File"], ["core", null]]])
    );
    assert_eq!(
        summary("cpuarch"),
        json!(["module", "module", true, [["core", null]]])
    );
    assert_eq!(summary("kernel"), json!(["Linux", "core", true, []]));
    for (name, grain) in grains.as_object().unwrap() {
        assert!(
            grain["stale"] == false && grain["source"] != "unknown",
            "{name}: {grain}"
        );
    }
    let derived = trap(&report, "derived_from_static");
    let offered = [
        "match",
        "-C",
        derived["target"].as_str().unwrap(),
        "--out",
        "ids",
    ];
    assert_eq!(lab.saltscope(&offered).run().expect(0).stdout, "web1\n");
    if ["3006.29", "3007.16"].contains(&release().as_str()) {
        // These run modules after the grains file, though still before the configuration.
        assert_eq!(
            summary("tier"),
            json!(["module", "module", true, [["file", "file"]]])
        );
        assert_eq!(
            summary("meta_role"),
            json!([["public"], "module", true, []])
        );
        assert_eq!(derived["grains"], json!(["meta_env"]));
    } else {
        assert_eq!(
            summary("tier"),
            json!(["file", "file", false, [["module", null]]])
        );
        assert_eq!(summary("meta_role"), json!([[], "module", true, []]));
        let of_role = &report["traps"].as_array().unwrap().last().unwrap();
        assert_eq!(
            json!([of_role["grains"], of_role["target"]]),
            json!([["meta_role"], "G@role:public_service"])
        );
    }
}

/// First on disk only, then loaded and cached, then newer on the minion than on the master.
fn a_changed_grain_is_followed_until_the_master_has_it(lab: &Lab) {
    lab.write("web1/conf/grains", &format!("{GRAINS_FILE}rack: r1\n"));
    let report = inspect(lab, &[]);
    let grains = &report["grains"];
    assert_eq!(trap(&report, "not_loaded")["grains"], json!(["rack"]));
    assert_eq!(
        json!([grains["rack"]["on_disk"], grains["rack"]["value"]]),
        json!(["r1", null])
    );
    run(lab, &["saltutil.refresh_grains"]);
    wait_until_cached(lab, "rack");
    run(
        lab,
        &["grains.setval", "rack", "r2", "refresh_pillar=False"],
    );
    wait_until("the new rack", || check(lab, &[]).code == 1);
    let path = lab.dir().join("web1/conf/grains");
    assert_eq!(
        inspect(lab, &["rack"])["grains"],
        json!({"rack": {"value": "r2", "cached": "r1", "stale": true, "source": "file",
                        "inferred": false, "path": path, "shadowed": []}})
    );

    let refreshed = check(lab, &["--refresh"]).expect(0).json();
    assert_eq!(
        refreshed["stale"],
        json!({"web1": {"live": {"rack": "r2"}, "cached": {"rack": "r1"}}})
    );
    assert_eq!(
        json!([refreshed["in_step"], refreshed["refreshed"]]),
        json!([["web2"], ["web1"]])
    );
    wait_until("the refresh", || check(lab, &[]).code == 0);
}

fn two_minions_are_compared(lab: &Lab) {
    let differing = ["grains", "web1", "--compare", "web2", "-t", "60"];
    let differing = lab.saltscope(&differing).run().expect(0).stdout.clone();
    assert!(
        differing.contains("- env: prod\n+ env: staging\n") && !differing.contains("kernel"),
        "{differing}"
    );
}

/// A duplicate key drops the file before 3008, and a block in minion.d replaces the main file's.
fn a_duplicate_key_and_a_replaced_block_are_reported(lab: &Lab) {
    lab.write(
        "web1/conf/grains",
        "rack: r1\nrole: a\nrack: r2\nmode: 0755\n",
    );
    let block = "grains:\n  site: ams\n\n# a note\n  env: test\n";
    lab.write(
        "web1/conf/minion.d/site.conf",
        &format!("a.pass: {SECRET}\n{block}#b.pass: {SECRET}\nc:\n  d: {SECRET}\n"),
    );
    run(lab, &["saltutil.refresh_grains"]);
    wait_until_cached(lab, "ams");
    let report = inspect(lab, &[]);
    let grains = &report["grains"];
    assert!(
        trap(&report, "duplicate_key")["message"]
            .as_str()
            .unwrap()
            .contains("line 3: the key `rack`")
    );
    assert_eq!(
        trap(&report, "replaced_block")["grains"],
        json!(["os", "roles"])
    );
    assert_eq!(
        json!([grains["roles"], grains["env"]["value"]]),
        json!([null, "test"])
    );
    if release().as_str() >= "3008" {
        assert_eq!(summary_of(grains, "rack"), json!(["r2", "file", false, []]));
        assert_eq!(
            summary_of(grains, "mode"),
            json!([0o755, "file", false, []])
        );
    } else {
        assert_eq!(grains["rack"], Value::Null);
    }
    assert_eq!(hidden(&grains["env"]), json!([["config", "prod"]]));

    let jobs = lab.dir().join("master/cache/jobs");
    assert!(contains_text(&jobs, "site: ams") && !contains_text(&jobs, SECRET));
}

fn a_wrong_id_and_read_only_mode_are_refused(lab: &Lab) {
    let typo = lab.saltscope(&["grains", "wb1"]).run();
    assert!(
        typo.expect(2).stderr.contains("did you mean web1?"),
        "{}",
        typo.stderr
    );
    lab.saltscope(&["--read-only", "grains", "web1"])
        .run()
        .expect(77);
}

fn a_minion_that_does_not_answer_is_named(lab: &Lab) {
    lab.stop("web2");
    let silent = lab.saltscope(&["grains", "web2", "-t", "1"]).run();
    assert!(
        silent.expect(1).stderr.contains("web2 did not answer"),
        "{}",
        silent.stderr
    );
}
