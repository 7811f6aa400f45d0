use std::fs;

use super::open;
use crate::support::pty::{Console, ENTER, ESC, F2, F4, F6, TAB, ctrl};
use crate::support::sim::{Act, FOUR, Mode, Sim};
use crate::support::{Home, files_under, wait_until};

#[test]
fn the_demo_goes_from_a_suggested_target_to_returns() {
    let home = Home::new();
    let mut console = Console::start(&home, &["--demo"]);
    console
        .wait_for("300 minions")
        .wait_for("G@os:Rocky and G@env:prod");
    console
        .send("lb0*")
        .wait_for_row(&["lb01", " up "])
        .wait_for("no match");
    console
        .send("\rtest.vers")
        .send(TAB)
        .send(ENTER)
        .wait_for("Run test.version on")
        .decide(ENTER);
    console
        .wait_for_row(&["lb01", "ok", "300"])
        .send(&ctrl('c'));
    assert_eq!(console.finish(), 0);
    assert!(console.is_restored());
}

#[test]
fn typing_publishes_nothing_beyond_the_one_ping() {
    for (flags, published) in [
        (&[][..], &["test.ping"][..]),
        (&["--no-ping"], &[]),
        (&["--read-only"], &[]),
    ] {
        let sim = Sim::start(FOUR);
        let mut console = open(&sim, flags);
        console.send("G@env:prod and not mac1").wait_for("2 match");
        console.wait_for_row(&[
            "web1",
            if published.is_empty() {
                "not asked"
            } else {
                " up "
            },
        ]);
        console.send(&ctrl('c')).finish();
        assert_eq!(sim.published(), published);
    }
}

#[test]
fn the_review_finds_minions_with_missing_or_stale_data() {
    let drift = "[[minions]]\nids = ['web2']\ncache = 'missing'\n[[minions]]\nids = ['db1']\ngrains.os = 'Rocky'\ncached_grains.os = 'Debian'";
    let sim = Sim::start(&format!("{FOUR}{drift}"));
    let mut console = open(&sim, &["G@os:Rocky"]);
    console
        .wait_for("1 match")
        .wait_for_row(&["web2", "unknown"])
        .send("\rcmd.run uptime\r");
    console
        .wait_for("Run cmd.run on 3 minions")
        .wait_for_row(&["web2", "says it matches"])
        .wait_for_row(&["db1", "stale"]);
    console.decide(ENTER).wait_for("3 ok");
    let mut ran = sim.ran("cmd.run");
    ran.sort();
    assert_eq!(ran, ["db1", "web1", "web2"]);
}

#[test]
fn a_state_is_tested_and_then_applied_from_the_same_review() {
    let sim = Sim::start(FOUR);
    let mut console = open(&sim, &["web1"]);
    console
        .send("\rstate.apply nginx\r")
        .wait_for("Run state.apply nginx on 1 minion")
        .decide("t");
    console
        .wait_for("1 ok")
        .send(ESC)
        .wait_for("Run state.apply nginx on 1 minion")
        .decide(ENTER)
        .wait_for("1 ok");
    assert_eq!(sim.ran("state.apply"), ["web1", "web1"]);
}

#[test]
fn the_fleet_and_the_master_are_followed_without_a_restart() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web3']\nkey = 'pending'"
    ));
    let mut console = open(&sim, &["web*"]);
    console.wait_for("2 match");
    sim.act(Act::AcceptKey("web3".into()));
    console.wait_for("3 match");
    sim.act(Act::Master(Mode::Down));
    console
        .wait_for("No contact with the master")
        .send(" or db1")
        .wait_for("4 match");
    assert!(!console.screen().contains("unreachable"));
    sim.act(Act::Master(Mode::Up));
    console.wait_for("● connected");
}

#[test]
fn history_and_saved_targets_outlive_the_console_and_secrets_do_not() {
    let sim = Sim::start(FOUR);
    let mut console = open(&sim, &["web*"]);
    console
        .send(&ctrl('s'))
        .send("front\r")
        .wait_for("Use it as saved@front");
    console
        .send("\rtest.arg bob password=hunter2\r")
        .wait_for("Run test.arg")
        .decide(ENTER)
        .wait_for("2 ok");
    console
        .send(F2)
        .send(&ctrl('u'))
        .send("job@last:ok")
        .wait_for("2 match")
        .wait_for("last is job");
    let stored = |name| {
        files_under(&sim.home().state_dir())
            .into_iter()
            .find(|path| path.ends_with(name))
    };
    wait_until("both histories are written", || {
        stored("typed-jobs.json")
            .and(stored("typed-targets.json"))
            .is_some()
    });
    console.send(&ctrl('c')).finish();

    // Both formats are pinned: later releases must read them.
    let text = |name| fs::read_to_string(stored(name).unwrap()).unwrap();
    assert_eq!(
        text("typed-jobs.json").trim(),
        r#"{"version":1,"data":["test.arg bob password=********"]}"#
    );
    assert_eq!(
        text("typed-targets.json").trim(),
        r#"{"version":1,"data":[{"kind":"compound","text":"web*","delimiter":":"}]}"#
    );

    let mut console = open(&sim, &[]);
    console
        .wait_for("recall")
        .send(&ctrl('r'))
        .wait_for("saved@front")
        .send("front\r")
        .wait_for("2 match");
    console
        .send(ENTER)
        .wait_for("function")
        .wait_for("recall")
        .send(&ctrl('r'))
        .send("\r\r")
        .wait_for("A secret was left out");
    assert_eq!(sim.ran("test.arg").len(), 2);
}

#[test]
fn copying_goes_by_osc_52() {
    let sim = Sim::start(FOUR);
    let mut console = open(&sim, &["web1"]);
    console
        .wait_for("1 match")
        .send(ESC)
        .send("y")
        .wait_for("clipboard");
    assert!(
        console.raw().contains("\x1b]52;c;d2ViMQo="),
        "web1 and a line break, in Base64"
    );
}

#[test]
fn an_orchestration_is_reviewed_started_and_followed() {
    let home = Home::new();
    let mut console = Console::start(&home, &["--demo"]);
    console
        .wait_for("connected")
        .send(F4)
        .wait_for("o orchestrate")
        .send("o");
    console
        .send("monitoring\r")
        .wait_for("db1[23] or db24 matches 3");
    console
        .decide(ENTER)
        .wait_for("step agents, on db13: collectd failed");
    console
        .wait_for_row(&["collectors", "ok"])
        .wait_for_row(&["db13", "failed"]);
}

#[test]
fn the_events_screen_hides_every_event_of_our_own_probes() {
    let sim = Sim::start(FOUR);
    let mut console = open(&sim, &[]);
    console.wait_until("the ping has ended", |screen| {
        screen.matches(" up ").count() >= 4 && !screen.contains("pinging")
    });
    console
        .send(F6)
        .wait_for(" 0 of ")
        .send("p")
        .wait_for("ok test.ping");
}
