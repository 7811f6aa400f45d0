//! Verdicts on masters and minions that are not as the lab's defaults make them.

mod busy;
#[cfg(feature = "system-tests")]
mod databases;
mod late;
mod reading;
mod stale;

use crate::running::rows;
use crate::support::Output;

#[track_caller]
fn outcome(output: &Output, code: i32) -> Vec<String> {
    rows(&output.expect(code).json())
}
