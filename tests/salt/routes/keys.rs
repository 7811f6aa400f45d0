//! Each change of a key, on the local route and over salt-api.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::api::Api;
use super::{Route, json, says};
use crate::lab::{Lab, salt_bin};
use crate::support::{Output, wait_until, words};

/// As `salt-key` has them.
fn fingerprints(lab: &Lab) -> Value {
    lab.salt("salt-key", &words("--finger-all --out json"))
        .json()
}

/// The folders that hold a key of this id.
fn folders(lab: &Lab, id: &str) -> Vec<&'static str> {
    let all = [
        "minions",
        "minions_pre",
        "minions_rejected",
        "minions_denied",
    ]
    .into_iter();
    all.filter(|folder| lab.dir().join("master/pki").join(folder).join(id).exists())
        .collect()
}

fn add_key(lab: &Lab, folder: &str, id: &str) {
    let pki = lab.dir().join("master/pki");
    fs::copy(pki.join("minions/db1"), pki.join(folder).join(id)).unwrap();
}

fn change(route: Route, line: &str, code: i32) -> Value {
    json(route, &words(&format!("keys {line} --yes")), code)
}

pub fn exactly_the_named_keys_are_changed(api: &Api) {
    let lab = &api.lab;
    api.on_both_routes(|route| {
        // A stranger chooses the id.
        let (strange, others) = (["*", "new[12]", "new1,new2", "123"], ["new1", "new2"]);
        for id in strange.iter().chain(&others) {
            add_key(lab, "minions_pre", id);
        }
        let (listed, theirs) = (json(route, &["keys"], 0), fingerprints(lab));
        let keys = listed["keys"].as_array().unwrap();
        assert_eq!(keys.len(), 8);
        for key in keys {
            let folder = if key["state"] == "pending" {
                "minions_pre"
            } else {
                "minions"
            };
            assert_eq!(
                key["fingerprint"],
                theirs[folder][key["id"].as_str().unwrap()],
                "{key}"
            );
        }

        let [right, wrong] = ["db1", "web1"].map(|id| theirs["minions"][id].as_str().unwrap());
        change(route, &format!("accept * --fingerprint {wrong}"), 1);
        change(route, &format!("accept * --fingerprint {right}"), 0);
        change(route, "accept 123", 0);
        change(route, "reject new[12] new1,new2", 0);
        assert_eq!(
            strange.map(|id| folders(lab, id)),
            [
                ["minions"],
                ["minions_rejected"],
                ["minions_rejected"],
                ["minions"]
            ]
        );
        change(route, "delete * new[12] new1,new2 123", 0);
        assert!(strange.iter().all(|id| folders(lab, id).is_empty()));
        assert_eq!(
            ["new1", "new2", "web1"].map(|id| folders(lab, id)),
            [["minions_pre"], ["minions_pre"], ["minions"]]
        );
    });
}

pub fn the_acl_and_read_only_mode_change_no_key(api: &Api) {
    add_key(&api.lab, "minions_pre", "new1");
    let accept = words("keys accept new1 --yes");
    says(
        &api.user("webby").args(&accept).run(),
        77,
        "may not call the wheel function",
    );
    api.on_both_routes(|route| {
        says(
            &route().args(&accept).args(&["--read-only"]).run(),
            77,
            "read-only",
        )
    });
    assert_eq!(folders(&api.lab, "new1"), ["minions_pre"]);
}

pub fn highstates_are_read_on_both_routes(api: &Api) {
    api.lab.wait_for_minions(&["web1"]);
    api.lab
        .salt("salt", &words("web1 state.apply test=True -t 60"));
    api.on_both_routes(|route| {
        let fleet = json(route, &["fleet", "--check"], 1);
        assert_eq!(fleet["minions"]["web1"]["highstate"]["status"], "failed");
    });
}

pub fn a_rebuilt_host_gets_its_new_key_and_answers(api: &Api) {
    let lab = &api.lab;
    api.on_both_routes(|route| {
        lab.stop("web1");
        fs::remove_dir_all(lab.dir().join("web1/pki")).unwrap();
        lab.start_without_waiting("web1");
        wait_until("its new key is denied", || {
            folders(lab, "web1") == ["minions", "minions_denied"]
        });
        let mut ask = Command::new(salt_bin().join("salt-call"));
        let own = Output::of(
            ask.arg("-c")
                .arg(lab.dir().join("web1/conf"))
                .args(words("--local key.finger --out json")),
        )
        .json();
        let replaced = change(
            route,
            &format!(
                "replace web1 -t 5 --fingerprint {}",
                own["local"].as_str().unwrap()
            ),
            0,
        );
        assert_eq!(
            (&replaced["keys"][0]["answers"], folders(lab, "web1")),
            (&json!(true), vec!["minions"])
        );
    });
}

pub fn one_that_answers_is_neither_replaced_nor_retired(api: &Api) {
    let lab = &api.lab;
    lab.wait_for_minions(&["web1", "db1"]);
    add_key(lab, "minions_denied", "web1");
    api.on_both_routes(|route| {
        says(
            &route().args(&words("keys replace web1 --yes -t 30")).run(),
            1,
            "still answers",
        )
    });
    change(&|| lab.saltscope(&[]), "delete web1 --state denied", 0);
    assert_eq!(folders(lab, "web1"), ["minions"]);

    lab.wait_for_minions(&["web1", "db1"]);
    lab.add_dead_minion("gone");
    fs::create_dir_all(lab.grains_file("gone").parent().unwrap()).unwrap();
    fs::copy(lab.grains_file("db1"), lab.grains_file("gone")).unwrap();
    File::open(lab.grains_file("gone"))
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_hours(24 * 40))
        .unwrap();
    let retired = change(&|| lab.saltscope(&[]), "retire -t 5", 0);
    assert_eq!(
        (
            &retired["keys"][0]["id"],
            retired["keys"].as_array().unwrap().len()
        ),
        (&json!("gone"), 1)
    );
    lab.wait_for_minions(&["web1", "db1"]);
    // By this measure, every minion is absent.
    let spared = change(&|| lab.saltscope(&[]), "retire --absent 1ms -t 30", 0);
    assert_eq!(
        (&spared["keys"], spared["refused"].as_array().unwrap().len()),
        (&json!([]), 2)
    );
}
