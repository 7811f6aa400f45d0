use std::fs;
use std::io::Write;
use std::process::Stdio;

use crate::support::sim::Sim;
use crate::support::{Output, words};

const FLEET: &str = r#"
[[minions]]
ids = ["web1", "web2", "old1", "old2", "new1"]
[[minions]]
ids = ["web2"]
key = "denied"
[[minions]]
ids = ["old1", "old2"]
cached_days_ago = 45
[[minions]]
ids = ["old1"]
power = "down"
[[minions]]
ids = ["new1"]
key = "pending"
"#;

fn keys(sim: &Sim) -> String {
    let keys = sim
        .saltscope(&words("keys --out jsonl"))
        .run()
        .expect(0)
        .json_lines();
    Vec::from_iter(
        keys.iter()
            .map(|it| format!("{} {}", it["id"], it["state"]).replace('"', "")),
    )
    .join(", ")
}

fn run(sim: &Sim, line: &str) -> Output {
    sim.saltscope(&words(line)).run()
}

/// Starts the command, calls `meanwhile` once it asks, and answers.
fn answering(sim: &Sim, line: &str, meanwhile: impl FnOnce(), answer: &str) -> Output {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut command = sim.saltscope(&words(line)).into_command();
    command.stdin(Stdio::from(reader));
    let mut child = crate::support::Child::spawn(command);
    child.wait_for("[y/N]");
    meanwhile();
    writer.write_all(answer.as_bytes()).unwrap();
    child.finish()
}

#[test]
fn nothing_changes_without_a_yes() {
    let sim = Sim::start(FLEET);
    let before = keys(&sim);
    run(&sim, "keys accept new1").complains(64, "--yes");
    answering(&sim, "keys accept new1", || {}, "\n").complains(1, "no key was changed");
    run(&sim, "--read-only keys accept new1 --yes").complains(77, "read-only");
    run(&sim, "keys accept new* --yes").complains(2, "exactly this id");
    run(&sim, "keys delete web1 nosuch --yes").complains(2, "no key was changed");
    run(&sim, "keys accept web2 --yes").complains(1, "replace the key");
    run(
        &sim,
        &format!("keys accept new1 --yes --fingerprint {}", "ab:".repeat(32)),
    )
    .complains(1, "another fingerprint");
    assert_eq!(keys(&sim), before);
    answering(&sim, "keys accept new1", || {}, "Y\r\n").expect(0);
    assert!(keys(&sim).starts_with("new1 accepted"));
    run(&sim, "keys accept new1").complains(0, "already accepted");
}

#[test]
fn a_key_that_is_swapped_during_the_review_is_not_accepted() {
    let sim = Sim::start(FLEET);
    let swap = || fs::write(sim.dir().join("pki/minions_pre/new1"), "another key").unwrap();
    let output = answering(&sim, "keys accept new1", swap, "y\n");
    assert!(
        output.expect(1).stdout.contains("changed since the review"),
        "{output:?}"
    );
    assert!(keys(&sim).contains("new1 pending"));
}

#[test]
fn a_denied_key_can_be_deleted_alone() {
    let sim = Sim::start(FLEET);
    run(&sim, "keys delete web2 --state denied --yes").expect(0);
    assert!(keys(&sim).ends_with("web2 accepted, new1 pending"));
}

#[test]
fn retiring_spares_one_that_answers() {
    let sim = Sim::start(FLEET);
    run(&sim, "keys retire --yes -t 1").complains(0, "old2: it answers now");
    assert!(keys(&sim).starts_with("old2 accepted, web1 accepted"));
}

#[test]
fn a_minion_that_comes_back_during_the_review_is_spared() {
    let sim = Sim::start(FLEET);
    let start = || {
        sim.act(crate::support::sim::Act::Start("old1".into()));
        run(&sim, "run old1 test.ping").expect(0);
    };
    let output = answering(&sim, "keys retire -t 1", start, "y\n");
    assert!(
        output.expect(1).stdout.contains("heard since the review"),
        "{output:?}"
    );
    assert!(keys(&sim).starts_with("old1 accepted"));
}

#[test]
fn the_console_replaces_a_rebuilt_hosts_key_and_sees_it_answer() {
    let sim = Sim::start(FLEET);
    let mut console = sim.console(&["--no-ping", "-t", "1"]);
    console
        .wait_for("1 pending, 1 denied")
        .send("\x1b[20~")
        .wait_for("accepted+denied");
    console
        .send("w")
        .wait_for("╭ 2 with a key waiting")
        .send("jA")
        .wait_for("Confirm to replace 1 key");
    console
        .decide("\r")
        .wait_for("it answers")
        .wait_until("the header forgets it", |screen| {
            !screen.contains("1 denied")
        });
}
