//! The flags, the exit codes, and the fields of each JSON output with their types.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::sim::{FOUR, Sim};
use crate::support::{Home, Output, words};

const COMMANDS: [&str; 18] = [
    "match",
    "run",
    "salt",
    "resume",
    "jobs",
    "triage",
    "grains",
    "doctor",
    "generate",
    "top show",
    "top lint",
    "top diff",
    "fleet",
    "keys accept",
    "keys reject",
    "keys delete",
    "keys replace",
    "keys retire",
];
/// Objects whose keys are data.
const KEYED: [&str; 5] = ["minions", "grains", "summary", "stale", "differing"];
/// Fields that hold whatever a minion gave.
const OPAQUE: [&str; 5] = ["return", "value", "cached", "on_disk", "live"];

fn fleet() -> Sim {
    Sim::start(&format!(
        r#"{FOUR}
        [[minions]]
        ids = ["web1"]
        file_grains.os = "Alma"
        cached_grains.env = "old"
        unloaded_grains.rack = "r1"
        [[minions]]
        ids = ["web2"]
        power = "down"
        [[minions]]
        ids = ["ams{{1..5}}"]
        grains.site = "ams"
        [[minions]]
        ids = ["fra{{1..3}}"]
        grains.site = "fra"
        power = "down"
        [[minions]]
        ids = ["mac1"]
        cache = "missing"
        [[minions]]
        ids = ["db1"]
        rules = [{{ fun = "state.apply", fate = "twice" }}]"#
    ))
}

fn add_fields(path: &str, value: &Value, fields: &mut BTreeSet<String>) {
    let name = path.rsplit('.').next().unwrap();
    let kind = match value {
        _ if OPAQUE.contains(&name) => "any",
        Value::Object(entries) => {
            for (key, value) in entries {
                let key = if KEYED.contains(&name) { "*" } else { key };
                add_fields(&format!("{path}.{key}"), value, fields);
            }
            return;
        }
        Value::Array(items) => {
            for item in items {
                add_fields(&format!("{path}[]"), item, fields);
            }
            "list"
        }
        Value::String(_) => "text",
        Value::Number(_) => "number",
        Value::Bool(_) => "bool",
        Value::Null => "null",
    };
    fields.insert(format!("  {path}: {kind}\n"));
}

fn shape(output: &Output) -> String {
    let mut fields = BTreeSet::new();
    for document in serde_json::Deserializer::from_str(&output.stdout).into_iter() {
        add_fields("", &document.unwrap(), &mut fields);
    }
    format!("exit {}\n{}", output.code, String::from_iter(fields))
}

#[test]
fn json_keeps_its_fields() {
    let sim = fleet();
    let shapes = [
        "match -C G@os:Rocky\tor\tL@db1,nosuch --ping -t 1 --why db1 --out json",
        "match -C web1\tand --out json",
        "match -G os:Debian --out jsonl",
        "run * state.apply nginx -t 1 --out json",
        "triage last -t 1 --out json",
        "run web* test.echo hi -t 1 --out jsonl",
        "run -L nosuch test.ping --out json",
        "run -L web1,mac1 -b 1 test.true --out json",
        "resume last --out json",
        "jobs --out json",
        "grains web1 --out json",
        "grains web1 --check --out json",
        "grains db1 os --out json",
        "grains web1 --compare db1 --out json",
        "run -E ams|fra test.ping -t 1 --out json",
        "doctor --out json",
    ]
    .map(|line| format!("{line}\n{}", shape(&sim.saltscope(&words(line)).run())));
    insta::assert_snapshot!(shapes.join("\n"));
}

#[test]
fn json_of_the_top_files_keeps_its_fields() {
    let shapes = [
        "top show --out json",
        "top show web001 --sls nginx.tls --out json",
        "top lint --out json",
        "top diff --out json",
    ];
    let shapes = shapes.map(|line| {
        format!(
            "{line}\n{}",
            shape(&Home::new().saltscope(&["--demo"]).args(&words(line)).run())
        )
    });
    insta::assert_snapshot!(shapes.join("\n"));
}

#[test]
fn json_of_the_fleet_and_its_keys_keeps_its_fields() {
    let shapes = [
        "fleet --out json",
        "fleet --by-state --out json",
        "keys --out json",
        "keys accept web001 web121 --yes --out json",
    ];
    let shapes = shapes.map(|line| {
        format!(
            "{line}\n{}",
            shape(&Home::new().saltscope(&["--demo"]).args(&words(line)).run())
        )
    });
    insta::assert_snapshot!(shapes.join("\n"));
}

#[test]
fn verdicts_and_checks_keep_their_names() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['mac1']\ncache = 'missing'"
    ));
    let names = |line: &str, field: &str| {
        let output = sim.saltscope(&words(line)).run();
        let rows = if line.ends_with("jsonl") {
            output.json_lines()
        } else {
            output.json()["checks"].as_array().unwrap().clone()
        };
        Vec::from_iter(rows.iter().map(|row| row[field].as_str().unwrap())).join(" ")
    };
    assert_eq!(
        names("match -G os:Debian --out jsonl", "verdict"),
        "matching unknown not_matching not_matching"
    );
    assert_eq!(
        names("doctor --out json", "name"),
        "master release nodegroups keys grains pillar requests events publishing job_cache"
    );
}

#[test]
fn commands_keep_their_flags_and_exit_codes() {
    let help = |args: &[&str]| Home::new().saltscope(args).args(&["--help"]).run().stdout;
    let flags = |help: &str| -> BTreeSet<String> {
        let declared = help
            .lines()
            .filter(|line| line.len() - line.trim_start().len() <= 6);
        let words = declared.flat_map(|line| line.split([' ', ',']));
        words
            .filter(|word| word.starts_with('-'))
            .map(Into::into)
            .collect()
    };
    let general = help(&[]);
    // The console has flags of its own, which `doctor` lacks.
    let global = flags(&help(&["doctor"]));
    let mut lines = Vec::from_iter(flags(&general));
    for command in COMMANDS {
        let own = &flags(&help(&words(command))) - &global;
        lines.extend(own.iter().map(|flag| format!("{command} {flag}")));
    }
    let (_, exits) = general.split_once("Exit codes:").unwrap();
    let codes = exits
        .lines()
        .filter_map(|line| line.split_whitespace().next()?.parse::<u8>().ok());
    lines.extend(codes.map(|code| format!("exit {code}")));
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn output_that_cannot_be_written_is_no_minions_failure() {
    let full = std::fs::File::options()
        .write(true)
        .open("/dev/full")
        .unwrap();
    let sim = fleet();
    let run = sim.saltscope(&words("run web1 test.ping --out json"));
    let output = run.spawn_writing_to(full).finish();
    assert!(output.expect(74).stderr.contains("cannot write"));
}
