//! The manual is true: its commands work, its links lead somewhere, and its tables match the code.

use std::fs;
use std::path::PathBuf;

use saltscope::engine::job::Cause;

use crate::support::{Home, files_under, in_checkout};

const WALKS: [&str; 5] = [
    "first-steps.md",
    "patch-night.md",
    "no-return.md",
    "before-you-merge.md",
    "replacing-salt.md",
];

fn pages() -> Vec<(PathBuf, String)> {
    let docs = ["docs", "contributing"]
        .into_iter()
        .flat_map(|folder| files_under(&in_checkout(folder)));
    let paths = docs.chain(
        [
            "README.md",
            "CHANGELOG.md",
            "CONTRIBUTING.md",
            "demo/README.md",
        ]
        .map(in_checkout),
    );
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// The words after `saltscope` in each line of a code block that runs it, and the line itself.
fn commands(text: &str) -> Vec<(Vec<String>, String)> {
    let blocks = text
        .split("```")
        .skip(1)
        .step_by(2)
        .map(|block| block.replace("\\\n", " "));
    let lines: Vec<_> = blocks
        .flat_map(|block| block.lines().map(String::from).collect::<Vec<_>>())
        .collect();
    let parse = |line: String| {
        let command = line
            .trim_start_matches("$ ")
            .trim_start_matches("sudo ")
            .strip_prefix("saltscope ")?;
        // A remark follows a wide gap.
        let command = format!(" {command}");
        let command = command
            .split("   ")
            .next()?
            .split(" | ")
            .next()?
            .split(" > ")
            .next()?;
        Some((
            shlex::split(command).unwrap_or_else(|| panic!("badly quoted: {line}")),
            line.clone(),
        ))
    };
    lines.into_iter().filter_map(parse).collect()
}

#[test]
fn demo_commands_exit_as_said_and_the_rest_parse() {
    let home = Home::new();
    for checkout in ["salt", "pillar"] {
        fs::create_dir(home.path().join(checkout)).unwrap();
    }
    let mut all = Vec::new();
    for (path, text) in pages() {
        let is_walk = WALKS.iter().any(|name| path.ends_with(name));
        for (mut words, line) in commands(&text) {
            // Each demo command has a new fleet, and so no earlier job and no file from one.
            let needs_more = ["last", "JID", "resume", "--states", "-L @changed"]
                .iter()
                .any(|word| line.contains(word));
            if is_walk && !needs_more {
                words.insert(0, "--demo".into());
            }
            all.push((words, line));
        }
    }
    assert!(all.len() > 60, "{all:?}");
    let start = |(words, line): (Vec<String>, String)| {
        let mut words: Vec<_> = words.iter().map(String::as_str).collect();
        let is_plain = [
            "match", "run", "salt", "jobs", "grains", "doctor", "show", "lint", "diff", "fleet",
            "keys", "runner",
        ]
        .iter()
        .any(|name| words.contains(name));
        let mut code = line.split_once("# exit ").map_or(0, |(_, rest)| {
            rest.split(|char: char| !char.is_ascii_digit())
                .next()
                .unwrap()
                .parse()
                .unwrap()
        });
        if !(words.contains(&"--demo") && is_plain) {
            // Flags are checked in order, so an unknown one is refused before help is reached.
            words.insert(
                words
                    .iter()
                    .position(|word| *word == "--")
                    .unwrap_or(words.len()),
                "--help",
            );
            code = 0;
        }
        (home.saltscope(&words).spawn(), code, line)
    };
    for (child, code, line) in all.into_iter().map(start).collect::<Vec<_>>() {
        let output = child.finish();
        assert_eq!(output.code, code, "{line}\n{}", output.stderr);
    }
}

#[test]
fn ci_runs_each_documented_test_command() {
    let read = |name| fs::read_to_string(in_checkout(name)).unwrap();
    let script = read(".ci/run");
    for page in ["README.md", "CONTRIBUTING.md"].map(read) {
        let lines = page.lines().filter(|line| line.starts_with("cargo test"));
        let commands = Vec::from_iter(lines.map(|line| line.split('#').next().unwrap().trim()));
        assert!(!commands.is_empty());
        for command in commands {
            let runs_it =
                |line: &str| line.ends_with(command) || line.contains(&format!("{command} -- "));
            assert!(script.lines().any(runs_it), "{command}");
        }
    }
}

#[test]
fn links_lead_somewhere() {
    for (path, text) in pages() {
        let prose: String = text.split('`').step_by(2).collect();
        let targets = prose
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let has_anchor = || {
                fs::read_to_string(&file)
                    .unwrap()
                    .lines()
                    .filter_map(anchor_of)
                    .any(|it| it == anchor)
            };
            assert!(
                file.exists() && (anchor.is_empty() || has_anchor()),
                "{} links to {target}",
                path.display()
            );
        }
    }
}

fn anchor_of(line: &str) -> Option<String> {
    let heading = line
        .strip_prefix('#')?
        .trim_start_matches('#')
        .trim()
        .to_lowercase();
    Some(
        heading
            .replace(' ', "-")
            .replace(|char: char| !char.is_alphanumeric() && char != '-', ""),
    )
}

#[test]
fn every_page_is_in_the_index() {
    let index = fs::read_to_string(in_checkout("docs/README.md")).unwrap();
    for (path, _) in pages()
        .iter()
        .filter(|(path, _)| path.starts_with(in_checkout("docs")))
    {
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(
            name == "README.md" || index.contains(&format!("]({name})")),
            "{name}"
        );
    }
}

#[test]
fn each_fault_names_a_test_that_exists() {
    let mut files = ["tests", "src"]
        .map(|folder| files_under(&in_checkout(folder)))
        .concat();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "rs"));
    let code = String::from_iter(files.iter().map(|file| fs::read_to_string(file).unwrap()));
    let page = fs::read_to_string(in_checkout("contributing/faults.md")).unwrap();
    let rows = page
        .lines()
        .filter(|line| line.starts_with("| ") && !line.starts_with("| Fault"));
    for row in rows {
        let tests = row.rsplit('|').nth(1).unwrap();
        let names = Vec::from_iter(tests.split('`').skip(1).step_by(2));
        let exists = |name: &&str| code.contains(&format!("fn {name}("));
        assert!(!names.is_empty() && names.iter().all(exists), "{row}");
    }
}

#[test]
fn the_table_of_causes_is_the_codes() {
    let page = fs::read_to_string(in_checkout("docs/triage.md")).unwrap();
    let table = page
        .split("## Causes")
        .nth(1)
        .unwrap()
        .lines()
        .skip(4)
        .take_while(|line| !line.is_empty());
    let mut listed = Vec::new();
    for row in table {
        let cells: Vec<_> = row
            .split('|')
            .map(|cell| cell.trim().trim_matches('`'))
            .collect();
        let cause: Cause = serde_json::from_value(cells[1].into()).unwrap();
        assert_eq!(
            [cause.status().name(), cause.ran().name()],
            cells[2..4],
            "{row}"
        );
        listed.push(cells[1].to_owned());
    }
    // serde's refusal names every code there is.
    let refusal = serde_json::from_value::<Cause>("".into())
        .unwrap_err()
        .to_string();
    let mut known: Vec<_> = refusal.split('`').skip(3).step_by(2).collect();
    known.sort_unstable();
    listed.sort_unstable();
    assert_eq!(listed, known);
}
