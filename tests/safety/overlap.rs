//! Two rollouts on the same minions.

use super::{ran, run};
use crate::support::pty::ENTER;
use crate::support::sim::{Act, FOUR, Sim};
use crate::support::{Child, wait_until, words};

fn sim() -> Sim {
    Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web1']\nrules = [{{ fun = 'cmd.run', fate = 'hangs' }}]"
    ))
}

fn hanging(sim: &Sim) -> Child {
    let first = sim.saltscope(&words("run web* cmd.run x -b 1")).spawn();
    sim.wait_for_job("cmd.run");
    first
}

#[test]
fn a_second_rollout_that_may_change_things_is_refused() {
    let sim = sim();
    let first = hanging(&sim);
    let second = "run -L web2,db1 grains.setval a b -b 1";
    run(&sim, second).complains(75, "(cmd.run, by root) is running, and also includes web2");
    assert_eq!(sim.ran("grains.setval"), [""; 0]);

    for line in [
        "run web* test.true -b 1",
        &format!("{second} --allow-overlap"),
    ] {
        assert!(
            run(&sim, line).expect(0).stderr.contains("is running, and"),
            "{line}"
        );
    }
    let apart = run(&sim, "run db1 grains.setval a b -b 1");
    assert!(!apart.expect(0).stderr.contains("is running, and"));
    sim.act(Act::Finish("web1".into()));
    first.finish().expect(0);
    run(&sim, second).expect(0);
}

#[test]
fn of_two_that_start_at_once_one_runs() {
    let sim = sim();
    let mut both = [(); 2].map(|()| sim.saltscope(&words("run web* cmd.run x -b 1")).spawn());
    wait_until("one is refused", || {
        both.iter_mut().any(|it| !it.is_running())
    });
    wait_until("the other has begun", || !sim.ran("cmd.run").is_empty());
    sim.act(Act::Finish("web1".into()));
    let mut codes = both.map(|child| child.finish().code);
    codes.sort_unstable();
    assert_eq!(codes, [0, 75]);
    assert_eq!(ran(&sim, "cmd.run"), ["web1", "web2"]);
}

#[test]
fn the_console_asks_first() {
    let sim = sim();
    let _first = hanging(&sim);
    let mut console = sim.console(&["web2"]);
    console.wait_for("1 match").send("\rgrains.setval a b\r");
    console
        .wait_for("b batches")
        .send("b")
        .wait_for("is running, and");
    console
        .decide(ENTER)
        .wait_for("Run beside another rollout?");
    assert_eq!(sim.ran("grains.setval"), [""; 0]);
    console.decide("y").wait_for("1 ok");
}

#[test]
fn a_retry_after_the_end_asks_too() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web1']
        rules = [{{ fun = 'cmd.run', fate = 'hangs' }}, {{ fun = 'grains.setval', retcode = 1 }}]"
    ));
    let mut console = sim.console(&["web1"]);
    console.wait_for("1 match").send("\rgrains.setval a b\r");
    console.wait_for("b batches").send("b").wait_for("Start on");
    console.decide(ENTER).wait_for("Ended");
    let _other = hanging(&sim);
    console.send("r").wait_for("Run it again?").decide("y");
    console.wait_for("Run beside another rollout?");
    assert_eq!(sim.ran("grains.setval"), ["web1"]);
    console.decide("y");
    wait_until("it runs again", || sim.ran("grains.setval").len() == 2);
}
