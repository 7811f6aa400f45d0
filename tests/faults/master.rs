//! Faults of the master that only the simulator can stage at the exact moment.

use super::{GONE, web1_hangs};
use crate::support::sim::{Act, Mode};
use crate::support::{rows, words};

#[test]
fn a_return_during_a_gap_comes_from_the_job_cache() {
    let sim = web1_hangs("");
    let mut child = sim.saltscope(&words("run web* cmd.run true")).spawn();
    child.wait_for("web2  ok");
    sim.act(Act::Master(Mode::WithoutBus));
    child.wait_for(GONE);
    sim.act(Act::Finish("web1".into()));
    sim.act(Act::Master(Mode::Up));

    let output = child.finish();
    assert!(
        output.expect(0).stdout.contains("2 ok"),
        "{}",
        output.stdout
    );
    assert_eq!(output.stderr.matches(GONE).count(), 1, "{}", output.stderr);
}

#[test]
fn being_dropped_from_the_bus_is_a_gap_and_not_a_dead_master() {
    let sim = web1_hangs("");
    let mut child = sim.saltscope(&words("run web* cmd.run true")).spawn();
    child.wait_for("web2  ok");
    sim.act(Act::DropSubscribers);
    sim.act(Act::Finish("web1".into()));
    let output = child.finish();
    assert!(
        output.expect(0).stderr.contains("events were lost"),
        "{}",
        output.stderr
    );
    assert!(!output.stderr.contains(GONE), "{}", output.stderr);
}

#[test]
fn an_unanswered_publish_is_never_sent_again() {
    let sim = web1_hangs("config.publish_timeout = 1");
    sim.act(Act::SwallowPublish);
    let output = sim
        .saltscope(&words("run web2 cmd.run true --out json"))
        .run();
    let job = output.expect(75).json();
    assert_eq!(rows(&job), ["web2 pending unknown master_down"]);
    let told = format!(
        "job {} may or may not have been taken",
        job["jid"].as_str().unwrap()
    );
    assert!(output.stderr.contains(&told), "{}", output.stderr);
    assert_eq!(sim.ran("cmd.run"), [""; 0]);

    // The bus shows that this one was taken, though the master never says so.
    sim.act(Act::SwallowReply);
    sim.saltscope(&words("run web2 cmd.run true"))
        .run()
        .expect(0);
    assert_eq!(sim.ran("cmd.run"), ["web2"]);
}
