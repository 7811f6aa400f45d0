use crate::support::Lab;
use crate::support::pty::{Console, ENTER, F2, ctrl};

#[test]
fn the_console_previews_and_runs_on_a_real_master() {
    let lab = Lab::shared();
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
