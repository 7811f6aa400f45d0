use std::fs;

use serde_json::json;

use crate::support::sim::Sim;
use crate::support::{files_under, words};

const FLEET: &str = r#"
[[minions]]
ids = ["web1", "web2", "db1", "old1", "new1"]
top = ["motd"]
[[minions]]
ids = ["db1"]
failing.motd = "no space for hunter2"
[[minions]]
ids = ["old1"]
power = "down"
cached_days_ago = 45
[[minions]]
ids = ["new1"]
power = "down"
cache = "missing"
[[minions]]
ids = ["=cmd"]
key = "pending"
[[states.motd]]
id = "motd"
fun = "file.managed"
changes.diff = "+hunter2"
[[script]]
at = -7200
publish = { user = "cron", target = "web1,db1", type = "list", fun = "state.apply" }
[[script]]
at = -3600
publish = { user = "cron", target = "web2", fun = "state.test" }
"#;

fn ids(sim: &Sim, line: &str) -> String {
    sim.saltscope(&words(&format!("{line} --out ids")))
        .run()
        .stdout
        .trim()
        .replace('\n', " ")
}

#[test]
fn the_terms_select_by_the_last_highstate_and_publish_nothing() {
    let sim = Sim::start(FLEET);
    let before = sim.published();
    for (target, expected) in [
        ("is@drifted", "web2"),
        ("is@failing", "db1"),
        ("not\tis@drifted", "db1 web1"),
        ("is@absent:30d", "old1"),
        ("not\tis@absent:6w", "db1 web1 web2"),
        ("is@absent:50d", ""),
    ] {
        assert_eq!(
            ids(&sim, &format!("match -C {target}")),
            expected,
            "{target}"
        );
    }
    assert_eq!(ids(&sim, "fleet -C is@absent:30d"), "old1");
    for term in ["is@absent", "is@absent:6M"] {
        sim.saltscope(&["match", "-C", term])
            .run()
            .complains(64, "absent:30d");
    }
    assert_eq!(
        ids(&sim, "fleet --sort highstate"),
        "db1 web2 new1 old1 web1 =cmd"
    );
    assert!(ids(&sim, "fleet --sort result").starts_with("db1 web2 "));
    assert_eq!(sim.published(), before);
}

#[test]
fn a_check_fails_for_drift_failure_or_absence() {
    let sim = Sim::start(FLEET);
    assert_eq!(ids(&sim, "fleet --check"), "db1 old1 web2");
    for (target, code) in [
        ("web1", 0),
        ("new1", 0),
        ("web2", 1),
        ("db1", 1),
        ("old1", 1),
        ("old1 --absent 60d", 0),
        ("nosuch", 2),
        ("-C is@absent:60d", 0),
    ] {
        sim.saltscope(&words(&format!("fleet --check {target}")))
            .run()
            .expect(code);
    }
}

#[test]
fn a_check_that_cannot_look_does_not_pass() {
    let sim = Sim::start(&format!("config.job_cache = false\n{FLEET}"));
    sim.saltscope(&words("fleet web1 --check"))
        .run()
        .complains(78, "job_cache: True");
    sim.saltscope(&words("fleet web1"))
        .run()
        .complains(0, "may be out of date");
}

#[test]
fn a_return_that_is_cut_short_is_no_success() {
    let sim = Sim::start(FLEET);
    let returns = files_under(&sim.dir().join("cache/jobs"));
    let path = returns
        .iter()
        .find(|it| it.ends_with("web1/return.p"))
        .unwrap();
    fs::write(path, &fs::read(path).unwrap()[..40]).unwrap();
    let output = sim.saltscope(&words("fleet web1")).run();
    assert!(output.stdout.contains("empty or damaged"), "{output:?}");
}

#[test]
fn a_rebuilt_host_does_not_inherit_the_highstate() {
    let sim = Sim::start(&format!(
        "{FLEET}[[minions]]\nids = ['web1']\nkey = 'denied'"
    ));
    sim.saltscope(&words("keys replace web1 --yes -t 1"))
        .run()
        .expect(0);
    assert_eq!(ids(&sim, "match -C not\tis@drifted"), "db1");
}

#[test]
fn the_summary_outlives_the_job_cache_and_holds_no_return() {
    let sim = Sim::start(FLEET);
    let highstates = || {
        let fleet = sim
            .saltscope(&words("fleet --out json"))
            .run()
            .expect(0)
            .json();
        ["web1", "web2", "db1"].map(|id| fleet["minions"][id]["highstate"].clone())
    };
    let before = highstates();
    assert_eq!(
        (&before[1]["pending"], &before[2]["failed"]),
        (&json!(["motd"]), &json!(["motd"]))
    );
    fs::remove_dir_all(sim.dir().join("cache/jobs")).unwrap();
    assert_eq!(highstates(), before);
    for path in files_under(&sim.home().state_dir()) {
        assert!(
            !fs::read_to_string(&path).unwrap().contains("hunter2"),
            "{path:?}"
        );
    }
}

#[test]
fn a_summary_that_cannot_be_read_is_left_as_it_is() {
    let sim = Sim::start(FLEET);
    assert_eq!(ids(&sim, "fleet --check"), "db1 old1 web2");
    let stored = files_under(&sim.home().state_dir())
        .into_iter()
        .find(|it| it.ends_with("activity.json"))
        .unwrap();
    fs::write(&stored, r#"{"version": 2, "data": 0}"#).unwrap();
    sim.saltscope(&words("fleet --check"))
        .run()
        .complains(1, "later saltscope");
    assert!(fs::read_to_string(stored).unwrap().contains("2, "));
}

#[test]
fn a_strangers_id_stays_text_in_csv() {
    let csv = Sim::start(FLEET)
        .saltscope(&words("fleet --out csv"))
        .run()
        .stdout;
    assert!(
        csv.lines()
            .nth(1)
            .unwrap()
            .starts_with(r#""'=cmd","pending""#),
        "{csv}"
    );
}

#[test]
fn the_console_follows_a_highstate_that_someone_else_starts() {
    let sim = Sim::start(FLEET);
    let mut console = sim.console(&["--no-ping"]);
    console
        .wait_for("1 pending")
        .send("\x1b[20~")
        .wait_for_row(&["web2", "drifted"]);
    sim.publish(r#"user = "ann", target = "web2", fun = "state.apply""#);
    console.wait_for_row(&["web2", "in sync", "1 changed"]);
}

#[test]
fn the_target_screen_shows_the_same_columns_and_opens_a_page() {
    let sim = Sim::start(FLEET);
    crate::support::transport::write(
        &sim.home().config_dir().join("config.toml"),
        "[console]\ncolumns = ['@highstate']",
    );
    let mut console = sim.console(&["--no-ping", "web* and is@drifted"]);
    console
        .wait_for("1 match")
        .wait_for_row(&["web2", "drifted"]);
    console
        .send(crate::support::pty::ESC)
        .wait_for("enter open")
        .send("\r")
        .wait_for("would change: motd");
}
