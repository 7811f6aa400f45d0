//! No repeating or buffered key publishes.

use std::thread::sleep;
use std::time::Duration;

use super::ran;
use crate::support::pty::{Console, ENTER, ctrl};
use crate::support::sim::{FOUR, Sim};

/// One press, the keyboard's delay, and then its repeats.
fn hold(console: &mut Console, key: &str, delay: u64) {
    console.send(key);
    sleep(Duration::from_millis(delay));
    // In one write, so that a busy machine cannot space them out.
    console.send(&key.repeat(30));
}

#[test]
fn a_held_or_buffered_enter_stops_at_the_review() {
    let sim = Sim::start(FOUR);
    let mut console = sim.console(&["*", "--no-ping"]);
    console.wait_for("4 match").send("\rcmd.run x");
    for delay in [0, 300, 1000] {
        hold(&mut console, ENTER, delay);
        console.wait_for("Run cmd.run on 4 minions");
        console.send("e").wait_for("function").wait_for("get docs");
    }
    console
        .send("\rt\rb\ry\r")
        .wait_for("Run cmd.run on 4 minions");
    hold(&mut console, &ctrl('l'), 0);
    assert_eq!(sim.published(), [""; 0]);

    console.decide(ENTER).wait_for("4 ok");
    assert_eq!(ran(&sim, "cmd.run"), ["db1", "mac1", "web1", "web2"]);
}
