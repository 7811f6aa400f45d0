//! A real master that drops us, freezes, dies and comes back.

use std::process::Command;

use crate::harness::Group;
use crate::lab::{HeldJob, Lab, python, release};
use crate::support::pty::{Console, ENTER, F2, ctrl};
use crate::support::{Output, Signal, rows, wait_until, words};

const GONE: &str = "the master is not answering";
const NO_CONTACT: &str = "No contact with the master";

/// Fires more events than a socket holds, and stays until the master has had time to cut off a
/// subscriber that takes none.
const FLOOD: &str = "
import sys, time, salt.config, salt.utils.event
opts = salt.config.master_config(sys.argv[1] + '/master')
with salt.utils.event.get_master_event(opts, opts['sock_dir'], listen=False) as bus:
    for _ in range(200):
        bus.fire_event({'filler': 'x' * 20_000}, 'filler')
    time.sleep(opts.get('publish_drain_timeout', 0) * 2)
";

pub fn groups() -> Vec<Group> {
    vec![
        group!(lab;
            a_suspended_command_is_off_the_bus,
            a_subscriber_that_stops_reading_is_cut_off,
            a_job_ends_after_a_freeze_and_a_restart,
            a_job_ends_while_the_master_is_down,
        ),
        group!(lab;
            a_run_that_starts_in_a_short_stall_waits_for_the_master,
            a_publish_to_a_frozen_master_may_or_may_not_run,
            previews_go_on_and_nothing_is_sent_while_the_master_is_down,
        ),
    ]
}

fn lab() -> Lab {
    Lab::builder()
        .minions(&["web1"])
        .master_option("publish_timeout: 4")
        // Makes a probe wait this long for a minion that is still reconnecting.
        .master_option("gather_job_timeout: 8")
        .master_option("publish_drain_timeout: 2.0")
        .start()
}

fn wait_for_cached_return(lab: &Lab) {
    wait_until("the job cache has the return", || {
        lab.saltscope(&words("--read-only triage last")).run().code == 0
    });
}

fn a_suspended_command_is_off_the_bus(lab: &Lab) {
    let (job, child) = HeldJob::start(lab, "suspended");
    let on_the_bus = child.unix_sockets();
    child.signal(Signal::SIGTSTP);
    wait_until("it is stopped", || child.is_stopped());
    assert!(child.unix_sockets() < on_the_bus);
    job.release();
    wait_for_cached_return(lab);
    child.signal(Signal::SIGCONT);
    assert_eq!(rows(&child.finish().expect(0).json()), ["web1 ok yes"]);
}

fn a_subscriber_that_stops_reading_is_cut_off(lab: &Lab) {
    let (job, child) = HeldJob::start(lab, "cut-off");
    child.signal(Signal::SIGSTOP);
    Output::of(Command::new(python()).args(["-c", FLOOD]).arg(lab.conf())).expect(0);
    job.release();
    wait_for_cached_return(lab);
    child.signal(Signal::SIGCONT);

    let output = child.finish();
    assert_eq!(rows(&output.expect(0).json()), ["web1 ok yes"]);
    // 3006 keeps the backlog instead.
    let warnings = usize::from(!release().starts_with("3006"));
    let told = output.stderr.matches("events were lost").count();
    assert_eq!(told, warnings, "{}", output.stderr);
}

fn a_job_ends_after_a_freeze_and_a_restart(lab: &Lab) {
    let (job, mut child) = HeldJob::start(lab, "ends-after");
    lab.freeze("master");
    child.wait_for(GONE);
    let unanswered = lab.saltscope(&words("run web1 test.true")).run();
    assert!([69, 75].contains(&unanswered.code), "{}", unanswered.stderr);
    lab.thaw("master");
    child.wait_for("the master is back");

    lab.stop("master");
    wait_until("the second outage is seen", || {
        child.stderr().matches(GONE).count() == 2
    });
    let refused = lab.saltscope(&words("run web1 test.false")).run();
    assert!(refused.expect(69).stderr.contains("salt-master"));
    lab.start("master");
    lab.wait_for_minions(&["web1"]);
    job.release();

    assert_eq!(rows(&child.finish().expect(0).json()), ["web1 ok yes"]);
    assert_eq!((job.runs(), lab.runs("web1", "test.false")), (1, 0));
    assert!(lab.runs("web1", "test.true") <= usize::from(unanswered.code == 75));
}

/// Whether the minion sends its return again depends on the release, and on luck.
fn a_job_ends_while_the_master_is_down(lab: &Lab) {
    let (job, mut child) = HeldJob::start(lab, "ends-meanwhile");
    lab.stop("master");
    child.wait_for(GONE);
    job.release();
    lab.start("master");

    let outcome = child.finish().json();
    let row = &rows(&outcome)[0];
    assert!(
        row == "web1 ok yes" || row == "web1 lost unknown master_was_away",
        "{outcome}"
    );
    assert_eq!(job.runs(), 1);
}

fn open_console(lab: &Lab) -> Console {
    let mut console = lab.console(&["web1"]);
    console.wait_for_row(&["web1", " up "]);
    console
}

fn review(console: &mut Console, fun: &str) {
    console.send(F2).send(ENTER).wait_for("function");
    console.send(&ctrl('u')).send(fun).send(ENTER);
    console.wait_for(&format!("Run {fun} on 1 minion"));
}

fn a_run_that_starts_in_a_short_stall_waits_for_the_master(lab: &Lab) {
    lab.freeze("master");
    let mut run = lab
        .saltscope(&words("run -G kernel:Linux test.echo x"))
        .spawn();
    run.wait_for(GONE);
    lab.thaw("master");
    run.finish().expect(0);
    assert_eq!(lab.runs("web1", "test.echo"), 1);
}

fn a_publish_to_a_frozen_master_may_or_may_not_run(lab: &Lab) {
    let console = &mut open_console(lab);
    review(console, "test.true");
    lab.freeze("master");
    console
        .decide(ENTER)
        .wait_for("Minions are not marked unreachable");
    console.wait_until("the publish is over", |screen| {
        screen.contains("may or may not") || screen.contains("Nothing ran")
    });
    let may_run = !console.screen().contains("Nothing ran");
    let screen = console.screen().replace("not marked unreachable", "");
    assert!(!screen.contains("unreachable"), "{screen}");
    lab.thaw("master");
    console.wait_for("● connected");
    lab.wait_for_minions(&["web1"]);
    assert!(lab.runs("web1", "test.true") <= usize::from(may_run));
}

fn previews_go_on_and_nothing_is_sent_while_the_master_is_down(lab: &Lab) {
    let console = &mut open_console(lab);
    lab.stop("master");
    console.send(F2).wait_for(NO_CONTACT);
    console
        .send(&ctrl('u'))
        .send("G@os:Debian")
        .wait_for("0 match");
    console.send(&ctrl('u')).send("web1").wait_for("1 match");
    assert_eq!(console.screen().matches(NO_CONTACT).count(), 1);
    review(console, "test.false");
    console.decide(ENTER).wait_for("Nothing was sent");

    lab.start("master");
    console.send(F2).wait_for("● connected");
    assert!(!console.screen().contains("unreachable"));
    lab.wait_for_minions(&["web1"]);
    // 3006.9 has made a new key for its clients by now.
    review(console, "test.version");
    console
        .decide(ENTER)
        .wait_for_row(&["web1", "ok", &release()]);
    assert_eq!(lab.runs("web1", "test.false"), 0);
}
