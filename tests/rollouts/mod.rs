//! Rollouts on a real master.

mod console;
mod scenario;
mod simulated;
mod survival;
mod usage;

use crate::support::Output;

/// Each minion as `id status ran`.
fn account(output: &Output) -> Vec<String> {
    let json = output.json();
    let rows = json["minions"].as_object().unwrap().iter();
    rows.map(|(id, row)| format!("{id} {} {}", row["status"], row["ran"]).replace('"', ""))
        .collect()
}
