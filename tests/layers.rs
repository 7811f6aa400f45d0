//! Dependencies point one way, and the engine cannot touch the world.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{files_under, in_checkout};

const WORLD: &[&str] = &[
    "std::fs",
    "std::env",
    "std::process",
    "tokio",
    "Instant",
    "SystemTime",
    "::now()",
];

pub fn sources(folder: &Path) -> Vec<PathBuf> {
    let mut files = files_under(folder);
    files.retain(|path| path.extension().is_some_and(|extension| extension == "rs"));
    files
}

#[track_caller]
fn check(layer: &str, may_use: &[&str], banned: &[&str]) {
    let layers = [
        "cli",
        "config",
        "console",
        "session",
        "signals",
        "sim",
        "store",
        "transport",
        "ui",
    ];
    let others = layers
        .into_iter()
        .filter(|other| *other != layer && !may_use.contains(other));
    let banned: Vec<_> = others
        .map(|other| format!("crate::{other}"))
        .chain(banned.iter().map(|&word| word.into()))
        .collect();
    let files = sources(&in_checkout("src").join(layer));
    assert!(!files.is_empty());
    for file in files
        .iter()
        .filter(|file| !file.ends_with("tests.rs") && !file.ends_with("testing.rs"))
    {
        let text = fs::read_to_string(file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for word in &banned {
            assert!(!code.contains(word), "{} uses {word}", file.display());
        }
    }
}

#[test]
fn each_layer_uses_only_those_below_it() {
    check("engine", &[], &[WORLD, &["ratatui", "crossterm"]].concat());
    check("ui", &["config"], WORLD);
    check("transport", &["signals"], &["ratatui", "crossterm"]);
    check("store", &[], &[]);
    check("sim", &[], &[]);
    check(
        "session",
        &["store", "transport"],
        &["ratatui", "crossterm"],
    );
    check(
        "console",
        &["config", "session", "signals", "store", "transport", "ui"],
        &[],
    );
}
