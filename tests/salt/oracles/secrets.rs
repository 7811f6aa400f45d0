//! The table of functions that take a secret, against Salt's own signatures.

use std::fs;
use std::process::Command;

use saltscope::engine::call::functions::Function;
use saltscope::engine::call::redact::Secrets;

use crate::lab::python;
use crate::support::{Output, in_checkout};

const TABLE: &str = "src/engine/call/redact/signatures.txt";

/// `UPDATE_DOCS=1` adds this release's functions to the table.
pub fn the_table_has_every_function_of_salt_that_takes_a_secret() {
    let listed = Output::of(Command::new(python()).arg(in_checkout("lab/signatures")));
    let functions: Vec<Function> = serde_json::from_str(&listed.expect(0).stdout).unwrap();
    assert!(functions.len() > 1000);
    let table = Secrets::with(&functions).table();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(in_checkout(TABLE), &table).unwrap();
    }
    assert!(
        table == fs::read_to_string(in_checkout(TABLE)).unwrap(),
        "run it with UPDATE_DOCS=1"
    );
}
