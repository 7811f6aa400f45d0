//! The Jobs and Events screens of the real binary.

use crate::support::Home;
use crate::support::pty::{Console, ENTER, F4};
use crate::support::sim::{Act, FOUR, Sim};

#[test]
fn the_demo_opens_with_a_job_worth_triaging() {
    let home = Home::new();
    let mut console = Console::start(&home, &["--demo"]);
    console
        .wait_for("saltscope")
        .send(F4)
        .send("/nginx")
        .send(ENTER);
    console.wait_for_row(&["state.apply nginx", "3 failed, 7 no return"]);
    console.send(ENTER).wait_for_row(&["web017", "unreachable"]);
    console.wait_for_row(&["web048", "lost"]);
}

#[test]
fn a_job_that_began_before_the_console_is_found_running_and_then_ends() {
    let hangs = "[[minions]]\nids = ['db1']\nrules = [{ fun = 'cmd.run', fate = 'hangs' }]";
    let sim = Sim::start(&format!("{FOUR}{hangs}"));
    sim.publish("user = 'bob', target = '*', fun = 'cmd.run', args = ['vacuum']");
    let mut console = sim.console(&[]);
    console.wait_for_row(&["db1", "up"]).send(F4);
    console.wait_for_row(&["bob", "cmd.run vacuum", "1 no return, 3 ok"]);
    console
        .send("a")
        .wait_for_row(&["vacuum", "1 running, 3 ok"]);
    sim.act(Act::Finish("db1".into()));
    console.wait_for_row(&["vacuum", "4 ok"]);
    console
        .send("/minion:db1")
        .wait_for_row(&["db1", "up", "heard"]);
    assert_eq!(sim.ran("cmd.run").len(), 4);
}
