//! Generated trees and fleets, answered by real Salt. `SALTSCOPE_TEST_ROUNDS` makes it a long run.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::setting;
use crate::lab::release;
use crate::support::Home;
use crate::support::tops::deploy;

/// Salt logs these as errors, and goes on with a valid answer.
const HARMLESS: [&str; 6] = [
    "Invalid compound target",
    "Invalid beginning operator",
    "Failed nodegroup expansion",
    "Template was specified incorrectly",
    "saltenv has no top file",
    "Template is nothing but whitespace",
];

pub fn generated_trees_give_what_salt_gives() {
    let (seed, count) = (
        setting("SALTSCOPE_TEST_SEED", 1),
        16 * setting("SALTSCOPE_TEST_ROUNDS", 1),
    );
    let folder = tempfile::tempdir().unwrap();
    super::ask(
        "tests/top/trees.py",
        [
            folder.path().display().to_string(),
            seed.to_string(),
            count.to_string(),
        ],
    );
    let faults: Vec<_> = (0..count)
        .flat_map(|number| check(&folder.path().join(number.to_string())))
        .collect();
    assert!(
        faults.is_empty(),
        "the trees are in {}:\n{}",
        folder.keep().display(),
        faults.join("\n")
    );
}

fn check(case: &Path) -> Vec<String> {
    let read =
        |name: &str| serde_json::from_slice::<Value>(&fs::read(case.join(name)).unwrap()).unwrap();
    let conf = deploy(&case.join("deployed"), read("master"), &read("fleet.json"));
    let arguments = [
        "top",
        "show",
        "--out",
        "json",
        "--salt-version",
        &release(),
        "-c",
        conf.to_str().unwrap(),
    ];
    let ours = Home::new().saltscope(&arguments).run().expect(0).json();
    let mut faults = Vec::new();
    for (id, salt) in read("expected.json").as_object().unwrap() {
        let ours = &ours["minions"][id];
        let is_harmful = |line: &Value| {
            HARMLESS
                .iter()
                .all(|it| !line.as_str().unwrap().contains(it))
        };
        let fails = salt["log"].as_array().unwrap().iter().any(is_harmful);
        let fields = ["states", "pillar", "state_files", "pillar_files"]
            .map(|it| (it, ours[it].clone(), salt[it].clone()));
        // After this error Salt goes on with names that are left over from another entry.
        let is_confused = salt["log"]
            .to_string()
            .contains("No matching salt environment");
        let fields = fields
            .into_iter()
            .filter(|(field, ..)| !is_confused || *field != "state_files")
            .chain([("unknown", ours["unknown"].clone(), json!([]))]);
        // Salt keeps the pillar tops that it happened to read before a broken one.
        let is_by_chance = salt["log"].to_string().contains("Primary Top file failed")
            && ours["unknown"].to_string().contains("by chance");
        let fields = fields.take(if is_by_chance { 0 } else { usize::MAX });
        let others = [("fails", json!(ours["errors"] != json!([])), json!(fails))];
        for (field, our, their) in fields.chain(others).filter(|(_, our, their)| our != their) {
            faults.push(format!(
                "{}, {id}, {field}:\n    Salt: {their} {}\n    ours: {our} {}",
                case.display(),
                salt["log"],
                ours["errors"]
            ));
        }
    }
    faults
}
