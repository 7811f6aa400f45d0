//! Our answers beside those of Salt's own Python code. These start no daemon.

mod arguments;
mod configuration;
mod generate;
mod job_cache;
mod outputters;
mod secrets;
mod targets;
mod templates;
mod tops;

use std::ffi::OsStr;
use std::process::Command;

use crate::harness::Group;
use crate::lab::python;
use crate::support::in_checkout;

pub fn groups() -> Vec<Group> {
    vec![
        single!(arguments::arguments_are_sent_as_salt_sends_them),
        single!(arguments::the_offered_spelling_keeps_the_text),
        single!(configuration::files_merge_and_paths_resolve_as_in_salt),
        single!(job_cache::jobs_are_listed_newest_first_and_damage_stops_nothing),
        single!(outputters::outputters_print_what_salt_prints),
        single!(secrets::the_table_has_every_function_of_salt_that_takes_a_secret),
        single!(targets::previews_agree_with_salt),
        single!(templates::templates_render_as_in_salt_or_are_unknown),
        single!(tops::generated_trees_give_what_salt_gives),
    ]
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Runs a script with Salt's Python, and gives its standard output.
fn ask(script: &str, files: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let mut oracle = Command::new(python());
    let output = oracle
        .arg("-B")
        .arg(in_checkout(script))
        .args(files)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}
