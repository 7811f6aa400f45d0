//! The Jobs and Events screens of the real binary.

use crate::support::pty::{Console, ENTER, ESC, F4, F6};
use crate::support::sim::{Act, FOUR, Sim};
use crate::support::{Home, Lab};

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

#[test]
fn a_real_masters_job_shows_on_the_bus_and_in_the_list_without_its_secrets() {
    let lab = Lab::shared();
    let conf = lab.conf();
    let mut console = Console::start(lab.home(), &["-c", conf.to_str().unwrap(), "--no-ping"]);
    console
        .wait_for("● connected")
        .send(F6)
        .send("/ret/web1")
        .send(ENTER);
    lab.salt(
        "salt",
        &["web*", "test.arg", "seen-live", "password=hunter2"],
    );
    console
        .wait_for_row(&["ret/web1", "ok test.arg"])
        .wait_for("password: ********");
    assert!(!console.screen().contains("ret/web2"));

    console.send(ESC).send(F4);
    console.wait_for_row(&["test.arg seen-live", "web*", "2 ok"]);
    assert!(!console.raw().contains("hunter2"));
}
