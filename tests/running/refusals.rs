//! Bad input and a master that cannot be used: one message with the cause, and nothing published.

use std::fs;

use crate::support::sim::{Act, FOUR, Mode, Sim};
use crate::support::{Home, rows, words};

#[test]
fn bad_input_publishes_nothing() {
    let sim = Sim::start(FOUR);
    for (line, code, cause) in [
        ("run -C web1\tand test.ping", 64, "invalid"),
        ("run -E *web test.ping", 64, "invalid"),
        ("run -N nosuch test.ping", 64, "nosuch"),
        ("run web1", 64, "<FUNCTION>"),
        ("run web1 ping", 64, "ping"),
        ("run web1 test.ping -t nan", 64, "number of seconds"),
        ("run web1 test.ping --ask --broadcast", 64, "--broadcast"),
        ("run web1 test.ping --read-only", 77, "read-only"),
        ("run nosuch* test.ping", 2, "no minion matches"),
        ("run -C ret@last:true test.ping", 64, "no last job"),
        (
            "run web1 test.ping --profile nosuch",
            78,
            "no profile `nosuch`",
        ),
        ("db1 run web1 test.ping", 64, "put the target after it"),
        (
            "run web1 test.ping --async --out returns",
            64,
            "has no --out returns",
        ),
        (
            "match web1 --as-nodegroup x --out json",
            64,
            "has no --out json",
        ),
        ("resume last", 2, "no last job"),
        ("triage ../123", 64, "20 digits"),
        ("triage 123", 2, "no job 123"),
        ("triage 20200102030405000000", 2, "expired"),
    ] {
        sim.saltscope(&words(line)).run().complains(code, cause);
    }
    assert_eq!(sim.published(), [""; 0]);
}

#[test]
fn a_master_that_cannot_be_used_is_named() {
    let sim = Sim::start(FOUR);
    let run = || sim.saltscope(&words("run * test.ping")).run();
    sim.act(Act::Master(Mode::Down));
    run().complains(69, "salt-master");
    sim.saltscope(&words("match *")).run().expect(0);

    fs::write(sim.conf().join("master"), "nodegroups: [\n").unwrap();
    run().complains(78, "line");

    let nowhere = Home::new()
        .saltscope(&words("run * test.ping -c /nonexistent/salt"))
        .run();
    nowhere.complains(78, "--demo");
}

#[test]
fn a_corrupt_cache_file_is_reported_and_stops_nothing() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web2', 'db1']\ncache = 'corrupt'"
    ));
    let output = sim
        .saltscope(&words("run -G os:Rocky test.ping --out json"))
        .run();
    output.complains(0, "web2");
    assert_eq!(
        rows(&output.json()),
        ["db1 not_matching no says_no", "web1 ok yes", "web2 ok yes"]
    );
}

#[test]
fn a_state_folder_that_cannot_be_written_stops_no_job() {
    let sim = Sim::start(FOUR);
    let file = sim.home().path().join("file");
    fs::write(&file, "").unwrap();
    let output = sim
        .saltscope(&words("run web1 test.ping"))
        .env("XDG_STATE_HOME", &file)
        .run();
    output.complains(0, "XDG_STATE_HOME");
}
