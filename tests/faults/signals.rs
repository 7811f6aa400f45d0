use std::io::{Read, Write};

use super::web1_hangs;
use crate::support::sim::{Act, FOUR, RecordEntry, Sim};
use crate::support::{Child, Signal, wait_until, words};

#[test]
fn an_interrupt_says_what_goes_on_running() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let sim = web1_hangs("");
        let mut child = sim.saltscope(&words("run web* cmd.run true")).spawn();
        child.wait_for("web2  ok");
        child.signal(signal);
        let output = child.finish();
        let follow = format!("saltscope triage {}", sim.wait_for_job("cmd.run"));
        assert!(
            output.expect(130).stderr.contains("running on 1 minion"),
            "{}",
            output.stderr
        );
        assert!(output.stderr.contains(&follow), "{}", output.stderr);
    }
}

#[test]
fn an_interrupt_ends_the_wait_for_a_list() {
    let sim = web1_hangs("");
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut command = sim.saltscope(&words("match -L @-")).into_command();
    command.stdin(reader);
    let child = Child::spawn(command);
    // More than a pipe holds, so it is being read.
    writer
        .write_all("web1\n".repeat(100_000).as_bytes())
        .unwrap();
    child.signal(Signal::SIGINT);
    child.finish().expect(130);
}

#[test]
fn ctrl_z_leaves_the_bus_and_loses_no_return() {
    let sim = web1_hangs("");
    let mut child = sim.saltscope(&words("run web* cmd.run true")).spawn();
    child.wait_for("web2  ok");
    child.signal(Signal::SIGTSTP);
    wait_until("the bus is closed", || sim.subscribers() == 0);
    sim.act(Act::Finish("web1".into()));
    wait_until("it has gone on", || {
        child.signal(Signal::SIGCONT);
        child.stdout().contains("2 ok")
    });
    child.finish().expect(0);
}

#[test]
fn ctrl_z_loses_no_answer_to_a_question() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web1']\npower = 'frozen'"
    ));
    let child = sim
        .saltscope(&words("match web1 --ping -t 100 --out json"))
        .spawn();
    wait_until("web1 is asked", || !sim.published().is_empty());
    child.signal(Signal::SIGTSTP);
    wait_until("it is stopped, and off the bus", || {
        child.is_stopped() && sim.subscribers() == 0
    });
    sim.act(Act::Thaw("web1".into()));
    wait_until("web1 has answered", || {
        sim.record()
            .iter()
            .any(|entry| matches!(entry, RecordEntry::Ended { .. }))
    });
    child.signal(Signal::SIGCONT);
    assert_eq!(child.finish().expect(0).json()["probed"], true);
    assert_eq!(sim.published(), ["test.ping"]);
}

#[test]
fn a_blocked_reader_stops_neither_the_bus_nor_the_probes() {
    let sim = Sim::start(&format!(
        "[[minions]]\nids = ['web{{1..40}}']\nrules = [{{ returns = '{}' }}]\n\
         [[minions]]\nids = ['web1']\nrules = [{{ fate = 'hangs' }}]",
        "x".repeat(20_000)
    ));
    let (mut reader, writer) = std::io::pipe().unwrap();
    let child = sim
        .saltscope(&words("run * cmd.run true"))
        .spawn_writing_to(writer);
    wait_until("web1 is probed", || {
        sim.published().contains(&"saltutil.find_job".into())
    });
    sim.act(Act::Finish("web1".into()));
    wait_until("the job is over and the bus closed", || {
        sim.subscribers() == 0
    });

    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    assert!(text.contains("40 ok"));
    child.finish().expect(0);
}

#[test]
fn a_closed_pipe_is_no_crash() {
    let sim = web1_hangs("");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = sim
        .saltscope(&words("run web* cmd.run true"))
        .spawn_writing_to(writer)
        .finish();
    assert!(
        !output.expect(130).stderr.contains("pipe"),
        "{}",
        output.stderr
    );
}
