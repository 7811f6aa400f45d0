//! `saltscope run`: who runs a job, what is printed, and the exit code.

mod real;
mod refusals;
mod simulated;

use serde_json::Value;

/// Each minion of a job's JSON as `id status ran [cause_code]`.
pub fn rows(job: &Value) -> Vec<String> {
    let minions = job["minions"]
        .as_object()
        .unwrap_or_else(|| panic!("not a job: {job}"));
    let describe = |(id, row): (&String, &Value)| {
        let fields = ["status", "ran", "cause_code"].map(|field| row[field].as_str());
        [Some(id.as_str())]
            .into_iter()
            .chain(fields)
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    };
    minions.iter().map(describe).collect()
}

/// The words of a command line that needs no quoting.
pub fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}
