//! Writing a command line, and reading the JSON of its job.

use serde_json::Value;

use super::Output;

/// The words of a command line that needs no quoting.
pub fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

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

/// The [`rows`] of a command that must have exited with `code`.
#[track_caller]
pub fn outcome(output: &Output, code: i32) -> Vec<String> {
    rows(&output.expect(code).json())
}

/// Each minion as `id status ran`.
pub fn rows_without_causes(output: &Output) -> Vec<String> {
    let json = output.json();
    let rows = json["minions"].as_object().unwrap().iter();
    rows.map(|(id, row)| format!("{id} {} {}", row["status"], row["ran"]).replace('"', ""))
        .collect()
}
