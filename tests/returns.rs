//! The Job and Grains screens of the real binary, on a simulated master.

use crate::support::pty::Console;
use crate::support::sim::{Act, FOUR, Sim};
use crate::support::wait_until;

fn open(sim: &Sim) -> Console {
    let mut console = sim.console(&[]);
    console.wait_for("connected");
    console
}

fn run(console: &mut Console, target: &str, line: &str) {
    console.send(&format!("{target}\r{line}\r"));
    confirm(console, line.split(' ').next().unwrap());
}

fn confirm(console: &mut Console, function: &str) {
    console.wait_for(&format!("Run {function} on")).decide("\r");
}

fn assert_ran(sim: &Sim, function: &str, expected: &[&str]) {
    wait_until(function, || sim.ran(function).len() >= expected.len());
    let mut ran = sim.ran(function);
    ran.sort();
    assert_eq!(ran, expected);
}

#[test]
fn a_group_is_given_a_grain_and_becomes_the_target() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = [\"web*\"]\npackages.collectd = \"5.12\""
    ));
    let console = &mut open(&sim);
    run(console, "*", "pkg.version collectd");
    console
        .wait_for("4 ok")
        .send("\t/5.12\r")
        .wait_for("1 group");

    console
        .send("Scollectd\r")
        .wait_for("write the grain as name=value")
        .send("=yes\r");
    confirm(console, "grains.set");
    console.wait_for("2 ok");
    assert_ran(&sim, "grains.set", &["web1", "web2"]);
    console
        .send("\tt")
        .wait_for("L@web1,web2")
        .wait_for("2 match");
    let tagged = ["match", "-G", "collectd:yes", "--out", "ids"];
    wait_until("the grain", || {
        sim.saltscope(&tagged).run().stdout == "web1\nweb2\n"
    });
}

#[test]
fn a_job_is_stopped_exported_and_run_again() {
    let rules = r#"
        [[minions]]
        ids = ["web1"]
        rules = [{ fun = "cmd.run", times = 1, returns = "no disk", retcode = 1 }]
        [[minions]]
        ids = ["web2"]
        rules = [{ fun = "cmd.run", fate = "hangs" }]"#;
    let sim = Sim::start(&format!("{FOUR}{rules}"));
    let console = &mut open(&sim);
    run(console, "*", "cmd.run 'echo 1.10'");
    console
        .wait_for_row(&["web1", "failed", "no disk"])
        .wait_for_row(&["web2", "running"]);
    let jid = sim.wait_for_job("cmd.run");

    console.send("x");
    confirm(console, "saltutil.term_job");
    assert_ran(&sim, "saltutil.term_job", &["web2"]);
    console
        .wait_for("1 ok")
        .send("\x1b")
        .wait_for(jid.as_str())
        .wait_for_row(&["web2", "stopped"]);

    let report = sim.dir().join("report.csv");
    console
        .send("ecsv\r")
        .wait_for(".csv")
        .send(&format!("\x15{}\r", report.display()));
    wait_until("the report", || {
        std::fs::read_to_string(&report).is_ok_and(|csv| csv.contains(r#""web2","stopped""#))
    });

    console
        .send("rfailed\r")
        .wait_for("web1 already ran this job");
    confirm(console, "cmd.run");
    console.wait_for("1 ok");
    assert_ran(&sim, "cmd.run", &["db1", "mac1", "web1", "web1", "web2"]);
}

#[test]
fn running_again_on_silent_minions_carries_a_warning() {
    let sim = Sim::start(&format!("config.timeout = 1\n{FOUR}"));
    let console = &mut open(&sim);
    sim.act(Act::Freeze("web2".into()));
    run(console, "web*", "cmd.run uptime");
    console
        .wait_for_row(&["web2", "unreachable"])
        .wait_for("ran the job: unknown")
        .wait_for("Do not resend");
    console
        .send("rsilent\r")
        .wait_for("web2 may have run this job already");
}

#[test]
fn the_demo_shows_every_trap() {
    let sim = Sim::demo();
    let grains = |id: &str| {
        sim.saltscope(&["grains", id])
            .run()
            .expect(0)
            .stdout
            .clone()
    };
    let web = grains("web005");
    for words in ["stale: ", "(hides file)", "edited on disk but not loaded"] {
        assert!(web.contains(words), "{words} in {web}");
    }
    assert!(grains("worker07").contains("duplicate key"));
    assert!(grains("lb01").contains("G@role:public_service"));
}

#[test]
fn stale_grains_are_found_and_refreshed() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = [\"web2\"]\ncached_grains.env = \"old\""
    ));
    let console = &mut open(&sim);
    console
        .send("web*")
        .wait_for("2 match")
        .choose("check cached grains");
    console
        .wait_for("1 in step, 1 stale")
        .wait_for("- env: old")
        .send("R");
    confirm(console, "saltutil.refresh_grains");
    assert_ran(&sim, "saltutil.refresh_grains", &["web2"]);
    console
        .wait_for("1 ok")
        .send("\x1b")
        .wait_for("Cached grains")
        .send("p")
        .wait_for("2 in step");
}
