use super::web1_hangs;
use crate::running::{rows, words};
use crate::support::sim::{Act, Mode};
use crate::support::{Lab, wait_until};

const GONE: &str = "the master is not answering";

#[test]
fn a_real_master_is_frozen_killed_and_restarted() {
    let lab = Lab::builder()
        .minions(&["web1"])
        .master_option("publish_timeout: 4")
        .start();
    let file = |name| lab.dir().join(name);
    let (began, release) = (file("began"), file("release"));
    let script = format!(
        "echo >> {}; until [ -e {} ]; do sleep 0.2; done",
        began.display(),
        release.display()
    );
    let mut child = lab
        .saltscope(&["run", "web1", "cmd.run", &script, "--out", "json"])
        .spawn();
    wait_until("the job has begun", || began.exists());

    lab.freeze("master");
    child.wait_for(GONE);
    let unanswered = lab.saltscope(&words("run web1 test.true --out json")).run();
    assert!([69, 75].contains(&unanswered.code), "{}", unanswered.stderr);
    lab.thaw("master");
    child.wait_for("the master is back");

    lab.stop("master");
    wait_until("the second outage is seen", || {
        child.stderr().matches(GONE).count() == 2
    });
    let stopped = lab.saltscope(&words("run web1 test.true")).run();
    assert!(
        stopped.expect(69).stderr.contains("salt-master"),
        "{}",
        stopped.stderr
    );
    lab.start("master");
    lab.wait_for_minions(&["web1"]);
    std::fs::write(release, "").unwrap();

    assert_eq!(rows(&child.finish().expect(0).json()), ["web1 ok yes"]);
    assert_eq!(
        std::fs::read_to_string(began).unwrap(),
        "\n",
        "it ran exactly once"
    );
}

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
