//! `--log-file` explains each verdict, and holds no secret.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::run;
use crate::support::sim::{FOUR, Sim};

#[test]
fn the_log_has_each_probe_and_verdict_but_no_argument_target_or_return() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web2']\npower = 'down'
        [[minions]]\nids = ['db1']\nrules = [{{ fun = 'test.echo', returns = 'hunter2', retcode = 1 }}]"
    ));
    let path = sim.home().path().join("log");
    for batch in ["", " -b 1"] {
        let line = "run -C *\tor\tG@a:hunter2 test.echo hunter2 -t 1 -l DEBUG --log-file";
        run(&sim, &format!("{line} {}{batch}", path.display())).expect(1);
    }

    let log = fs::read_to_string(&path).unwrap();
    for words in [
        &["probing", "saltutil.find_job", "web2"][..],
        &["verdict", "web2", "unreachable", "did not answer a probe"],
        &["DEBUG", "db1", "failed"],
        &["rollout step", "Ended", "db1"],
    ] {
        let has_all = |line: &str| words.iter().all(|word| line.contains(word));
        assert!(log.lines().any(has_all), "no {words:?} in\n{log}");
    }
    let key = fs::read_to_string(sim.dir().join("cache/.root_key")).unwrap();
    assert!(
        !log.contains("hunter2") && !log.contains(key.trim()),
        "{log}"
    );
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn there_is_no_log_unless_asked_for() {
    let sim = Sim::start(FOUR);
    let path = sim.home().state_dir().join("saltscope.log");
    run(&sim, "run web1 test.ping").expect(0);
    assert!(!path.exists());
    run(&sim, "run web1 test.ping -l info").expect(0);
    assert!(
        fs::read_to_string(path)
            .unwrap()
            .contains("publishing a job")
    );
}

#[test]
fn a_log_that_cannot_be_opened_stops_the_command_before_it_sends_anything() {
    let sim = Sim::start(FOUR);
    run(&sim, "run web1 test.ping --log-file /no/such/log")
        .complains(74, "cannot write the log /no/such/log");
    assert!(sim.published().is_empty());
}
