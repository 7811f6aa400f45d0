//! The Rollout screen, in the real binary.

use crate::support::pty::{ENTER, F5, ctrl};
use crate::support::sim::{Act, Sim};
use crate::support::wait_until;

const FLEET: &str = r#"
    config.timeout = 1
    [[minions]]
    ids = ["web{1..4}"]
    [[minions]]
    ids = ["web2"]
    rules = [{ fun = "test.arg", times = 1, retcode = 1, returns = "disk full" }]
    [[minions]]
    ids = ["web3"]
    rules = [{ fun = "test.arg", fate = "hangs" }]
"#;

#[test]
fn a_rollout_is_planned_halted_retried_left_and_resumed() {
    let sim = Sim::start(FLEET);
    let mut console = sim.console(&[]);
    console
        .send("web*")
        .wait_for("4 match")
        .send(ENTER)
        .wait_for("function")
        .send("test.arg")
        .send(ENTER);
    console
        .wait_for("b batches")
        .send("b")
        .wait_for("Start on 4 minions")
        .decide(ENTER);
    console
        .wait_for("Halted: the failure budget of 0 is exceeded (web2)")
        .wait_for("1 minion: disk full");
    console
        .send("r")
        .wait_for("Run it again?")
        .decide("y")
        .wait_for_row(&["web3", "running"]);
    // The row says so as soon as the job is on its way.
    wait_until("web3 has the job", || sim.ran("test.arg").len() == 4);
    console
        .send(&ctrl('c'))
        .wait_for("A rollout is under way")
        .send("y")
        .finish();

    let mut console = sim.console(&[]);
    console
        .wait_for("connected")
        .send(F5)
        .wait_for("Unfinished")
        .decide("c")
        .wait_for("Resume the rollout?")
        .decide("y");
    console.wait_for("Rolling");
    sim.act(Act::Freeze("web3".into()));
    console
        .wait_for("web3 went silent")
        .send("without")
        .decide(ENTER)
        .wait_for("3 ok")
        .wait_for("Ended");
    assert_eq!(
        sim.ran("test.arg"),
        ["web1", "web2", "web2", "web3", "web4"]
    );
}
