//! A job runs only where it was meant to.

use std::fs;

use serde_json::json;

use super::{ran, run};
use crate::support::pty::ENTER;
use crate::support::sim::{FOUR, Sim};

const SHEET: &str = "hostname,owner,depends_on,notes\r
web1,ops team,db1,patch tonight\r
web2,web team,db1,do not touch mac1\r
";

fn list(sim: &Sim, content: &str) -> String {
    let path = sim.home().path().join("list");
    fs::write(&path, content).unwrap();
    format!("-L @{}", path.display())
}

#[test]
fn a_spreadsheet_gives_one_column_or_nothing() {
    let sim = Sim::start(FOUR);
    let unclear = list(&sim, &SHEET.replace("hostname", "box"));
    run(&sim, &format!("run {unclear} test.echo hi")).complains(64, "--column");
    assert_eq!(sim.published(), [""; 0]);
    run(&sim, &format!("run {unclear} --column BOX test.true")).expect(0);
    run(&sim, &format!("run {} test.echo db1", list(&sim, SHEET))).expect(0);
    assert_eq!(ran(&sim, "test.echo"), ["web1", "web2"]);
    assert_eq!(ran(&sim, "test.true"), ["web1", "web2"]);

    let report = list(&sim, &run(&sim, "triage last --out csv").stdout);
    assert_eq!(
        run(&sim, &format!("match {report} --out ids")).stdout,
        "web1\nweb2\n"
    );
}

#[test]
fn printed_ids_read_back_whole() {
    let sim = Sim::start(&format!("{FOUR}[[minions]]\nids = ['old db1', 'old,mac1']"));
    let printed = list(&sim, &run(&sim, "match old* --out ids").stdout);
    run(&sim, &format!("match {printed} --save old")).expect(0);
    for (target, function) in [(&*printed, "test.true"), ("-C saved@old", "test.version")] {
        run(&sim, &format!("run {target} {function}")).expect(0);
        assert_eq!(ran(&sim, function), ["old db1", "old,mac1"]);
    }
}

#[test]
fn a_key_that_is_not_accepted_leads_to_no_other_host() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web4.example.com']\nkey = 'pending'
        [[minions]]\nids = ['web5']\nkey = 'rejected'"
    ));
    for (target, state) in [
        ("web4", "pending"),
        ("web4*", "pending"),
        ("-L web1,web5", "rejected"),
        ("-E web5$", "rejected"),
        ("-G id:web5", "rejected"),
        ("-C web5\tor\tdb1", "rejected"),
    ] {
        let found = run(&sim, &format!("match {target} --out json")).json();
        let diagnostic = &found["diagnostics"][0];
        assert!(
            diagnostic["message"].as_str().unwrap().contains(state),
            "{found}"
        );
        assert_eq!(diagnostic["fix"], json!(null), "{found}");
    }
    run(&sim, "grains web5").complains(2, "is rejected");
}

#[test]
fn the_safe_limit_turns_a_wide_job_into_a_rollout() {
    let slow =
        "[[minions]]\nids = ['web1', 'web2', 'db1', 'mac1']\nrules = [{ takes = [0.5, 0.5] }]";
    let sim = Sim::start(&format!(
        "config.batch_safe_limit = 3\nconfig.batch_safe_size = 1\n{FOUR}{slow}"
    ));
    run(&sim, "run * test.true --async").complains(64, "batch_safe_limit of 3");
    assert_eq!(sim.ran("test.true"), [""; 0]);
    for (line, function, most) in [
        ("run -G env:prod", "test.true", 1),
        ("run web*", "test.version", 2),
        ("run * --batch-safe-limit 0", "test.arg", 4),
        (
            "run web* --batch-safe-limit 2 --batch-safe-size 50%",
            "grains.ls",
            1,
        ),
    ] {
        run(&sim, &format!("{line} {function}")).expect(0);
        assert_eq!(sim.most_at_once(function), most, "{line}");
    }

    let mut console = sim.console(&["*"]);
    console.wait_for("4 match").send("\rtest.echo x\r");
    console.wait_for("batch_safe_limit is 3").decide(ENTER);
    console
        .wait_for("Start on 4 minions")
        .wait_for("1 at a time");
    assert_eq!(sim.ran("test.echo"), [""; 0]);
}

#[test]
fn prompts_and_reports_keep_the_state_names_and_test() {
    let sim = Sim::start(FOUR);
    let started = run(&sim, "run web* state.apply nginx queue=True test=True -b 1");
    assert!(
        started
            .stderr
            .contains("state.apply nginx test=True queue=True on 2 minions")
    );
    for line in [
        "triage last",
        "triage last --out csv",
        "triage last --out markdown",
        "jobs",
    ] {
        let shown = run(&sim, line).stdout;
        assert!(shown.contains("state.apply nginx test=True"), "{shown}");
    }
    assert_eq!(run(&sim, "triage last --out json").json()["test"], true);
}
