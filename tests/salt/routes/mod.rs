//! Each way to reach a master, against real Salt.

pub mod api;
mod behaviours;
mod keys;
pub mod setups;
pub mod syndic;
pub mod system;
mod teams;

use serde_json::Value;

use crate::support::{Output, Saltscope};

const PASSWORD: &str = "sesame";
/// With this, any name logs in by `PASSWORD`.
const LOGINS: &str = "sharedsecret: sesame
external_auth:
  sharedsecret:
    admin: ['.*', '@runner', '@wheel']
    webby: [{'web*': ['test\\..*', 'match\\..*']}]";

/// Makes a command that reaches the master one way.
type Route<'a> = &'a dyn Fn() -> Saltscope;

#[track_caller]
fn json(route: Route, args: &[&str], code: i32) -> Value {
    route()
        .args(args)
        .args(&["--out", "json"])
        .run()
        .expect(code)
        .json()
}

/// `web1 ok, db1 failed`, for a job's minions in the order of their ids.
fn statuses(job: &Value) -> String {
    let minions = job["minions"].as_object().unwrap().iter();
    let mut rows: Vec<_> = minions
        .map(|(id, row)| format!("{id} {}", row["status"].as_str().unwrap()))
        .collect();
    rows.sort();
    rows.join(", ")
}

#[track_caller]
fn says(output: &Output, code: i32, words: &str) {
    let printed = format!("{}{}", output.expect(code).stdout, output.stderr);
    assert!(printed.contains(words), "no {words:?} in:\n{printed}");
    assert!(!printed.contains(PASSWORD), "{printed}");
}
