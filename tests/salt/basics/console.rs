//! The console, in a pseudo-terminal.

use crate::lab::Lab;
use crate::support::Child;
use crate::support::pty::{Console, ENTER, ESC, F2, F4, F5, F6, ctrl};

pub fn the_console_previews_and_runs_on_a_real_master(lab: &Lab) {
    let mut console = Console::start(lab.home(), &["-c", lab.conf().to_str().unwrap()]);
    console
        .wait_for("4 minions")
        .wait_until("the ping is over", |screen| {
            screen.matches(" up ").count() >= 4 && !screen.contains("pinging")
        });

    console
        .send("N@testgroup")
        .wait_for("1 match")
        .wait_for("G@virtual:VirtualBox")
        .wait_for_row(&["web1", "no match"]);
    console
        .send("\rtest.echo from-the-console\r")
        .wait_for("Run test.echo on 1 minion")
        .decide(ENTER);
    console.wait_for_row(&["mac1", "ok", "from-the-console"]);

    lab.stop("web2");
    console
        .send(F2)
        .send(&ctrl('u'))
        .send("G@os:Rocky")
        .send(&ctrl('p'));
    console
        .wait_for("2 match (1 unreachable)")
        .wait_for_row(&["web2", "unreachable"])
        .wait_for_row(&["db1", "no match"]);
    console
        .send("\rtest.ping\r")
        .wait_for("Run test.ping on 2 minions")
        .decide(ENTER);
    console
        .wait_for_row(&["web1", "ok"])
        .wait_for_row(&["web2", "unreachable"]);
    assert!(!console.screen().contains("db1"));

    console.send(F2);
    lab.start("web2");
    console.wait_for_row(&["web2", " up "]).send(&ctrl('c'));
    assert_eq!(console.finish(), 0);
    assert!(console.is_restored());
}

pub fn a_real_masters_job_shows_on_the_bus_and_in_the_list_without_its_secrets(lab: &Lab) {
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

pub fn salts_own_batch_shows_as_one_rollout(lab: &Lab) {
    let mut console = Console::start(lab.home(), &["-c", lab.conf().to_str().unwrap()]);
    console
        .wait_for("connected")
        .send(F5)
        .wait_for("No rollout yet");
    Child::spawn(lab.command("salt", &["-b", "1", "-G", "env:prod", "test.version"]))
        .finish()
        .expect(0);
    console
        .wait_for("test.version on env:prod")
        .wait_for("3 of 3")
        .wait_for("3 ok");
    let screen = console.screen();
    assert_eq!(
        screen.contains("inferred"),
        crate::lab::release().as_str() < "3008",
        "{screen}"
    );
    assert!(!screen.contains(" 1 of 2"), "{screen}");
}
