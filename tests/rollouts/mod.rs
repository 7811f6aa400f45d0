//! Rollouts on a real master.

use crate::support::{Lab, Swarm};

#[test]
fn the_lab_comes_up_and_survives_a_restart() {
    let lab = Lab::builder().minions(&["web1"]).start();
    let swarm = Swarm::start(&lab, &["--count", "3"]);
    lab.salt("salt", &["*", "test.ping"]).expect(0);
    assert_eq!(swarm.runs("test.ping").len(), 3);
    lab.stop("master");
    lab.start("master");
    lab.wait_for_minions(&["web1"]);
}
