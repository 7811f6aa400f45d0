//! One rule hides secrets on every screen, in every output and in every file.

use std::fs;

use saltscope::store::journal::Recorded;

use super::run;
use crate::support::pty::{ENTER, F4, F6};
use crate::support::sim::{FOUR, Sim};
use crate::support::{files_under, words};

/// Every stored file as text, and the arguments of each journal.
fn stored(sim: &Sim) -> String {
    let read = |path| {
        let bytes = fs::read(path).unwrap();
        let call = Recorded::parse(&bytes).map(|it| it.rollout.plan().call.args.clone());
        let arguments: String = call.iter().flatten().map(|it| it.python_repr()).collect();
        String::from_utf8(bytes).unwrap() + &arguments
    };
    files_under(&sim.home().state_dir())
        .into_iter()
        .map(read)
        .collect()
}

#[test]
fn no_list_screen_or_file_shows_a_secret() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web1', 'web2', 'db1', 'mac1']\npillar.db.password = 'hunter2'\nrules = [{{ returns = true }}]"
    ));
    let mut console = sim.console(&["--no-ping"]);
    console.wait_for("connected");
    for call in [
        "grains.setval api_key hunter2",
        "cmd.run tool\t--password\thunter2",
        "git.clone /srv https://app:hunter2@host/",
        "shadow.set_password app hunter2",
        "mysql.user_create app localhost hunter2",
    ] {
        let output = run(
            &sim,
            &format!("run -C web1\tor\tI@db:password:hunter2 {call} -b 1"),
        );
        assert!(
            !output.expect(0).stderr.contains("hunter2"),
            "{}",
            output.stderr
        );
    }
    run(
        &sim,
        "run -C web1\tor\tI@db:password:hunter2 mysql.user_create a b hunter2",
    )
    .expect(0);
    for line in [
        "jobs --probes",
        "jobs --probes --out json",
        "triage last --out markdown",
    ] {
        let shown = run(&sim, line).stdout;
        assert!(
            shown.contains("mysql") && !shown.contains("hunter2"),
            "{shown}"
        );
    }
    assert!(!stored(&sim).contains("hunter2"), "{}", stored(&sim));

    console.send(F4).wait_for("mysql.user_create a b ********");
    console.send(F6).send("/new\r").wait_for("********");
    assert!(!console.raw().contains("hunter2"));
}

#[test]
fn the_review_masks_only_secrets_and_reveals_them_on_a_key() {
    let sim = Sim::start(FOUR);
    let mut console = sim.console(&["web1"]);
    console.wait_for("1 match");
    console.send("\rstate.apply nginx pillar='{version: 1.10, mode: 0755, token: hunter2}'\r");
    console
        .wait_for("Run state.apply nginx on")
        .wait_for("'version': 1.1");
    console.wait_for("1.10 becomes").wait_for("0755 becomes");
    assert!(!console.screen().contains("hunter2"));
    console
        .send("v")
        .wait_for("hunter2")
        .decide(ENTER)
        .wait_for("1 ok");
}

#[test]
fn a_journal_keeps_secrets_only_while_there_is_something_to_resume() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web1']\nrules = [{{ fun = 'test.arg', retcode = 1, returns = 'bad hunter2' }}]"
    ));
    run(&sim, "run web* test.arg password=hunter2 -b 1 --failhard").expect(1);
    assert!(stored(&sim).contains("hunter2"));
    let resumed = run(&sim, "resume --accept-failures --out returns");
    assert_eq!(resumed.json()["web2"]["kwargs"]["password"], "hunter2");
    assert!(!stored(&sim).contains("hunter2"), "{}", stored(&sim));

    run(&sim, "triage last").expect(1);
    run(&sim, "resume last").expect(1);
    assert_eq!(sim.ran("test.arg"), ["web1", "web2"]);
}

#[test]
fn a_retry_after_the_end_sends_the_real_secret() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web1']\nrules = [{{ fun = 'test.arg', retcode = 1, times = 1 }}]"
    ));
    let mut console = sim.console(&["web1"]);
    console
        .wait_for("1 match")
        .send("\rtest.arg password=hunter2\r");
    console.wait_for("b batches").send("b").wait_for("Start on");
    console.decide(ENTER).wait_for("Ended");
    assert!(!stored(&sim).contains("hunter2"));
    console
        .send("r")
        .wait_for("test.arg password=******** will run");
    console.decide("y").wait_for("1 ok").wait_for("Ended");
    assert!(!stored(&sim).contains("hunter2"));
    let returns = sim
        .saltscope(&words("triage last --out returns"))
        .run()
        .json();
    assert_eq!(returns["web1"]["kwargs"]["password"], "hunter2");
}
