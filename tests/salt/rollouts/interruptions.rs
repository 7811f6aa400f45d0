//! An interrupted rollout keeps its batch size and runs each minion once, as the swarm's log shows.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::harness::{Fixture, Group};
use crate::lab::{Lab, Run, Swarm};
use crate::support::{Child, Output, Saltscope, Signal, wait_until};

const FLEET: usize = 40;
const WINDOW: usize = 5;

pub fn groups() -> Vec<Group> {
    vec![group!(SwarmLab::start;
        signals_and_a_closed_pipe,
        a_wave_that_was_journaled_but_never_sent,
        a_full_disk,
        a_master_that_freezes_and_then_restarts,
    )]
}

struct SwarmLab {
    swarm: Swarm,
    lab: Lab,
}

impl Fixture for SwarmLab {
    fn reset(&mut self) {
        self.lab.reset();
    }
}

impl SwarmLab {
    fn start() -> Self {
        let lab = Lab::builder()
            .minions(&[])
            .master_option("publish_timeout: 3")
            .start();
        let count = FLEET.to_string();
        let swarm = Swarm::start(&lab, &["--count", &count, "--delay", "0.1-0.4", "--cache"]);
        Self { swarm, lab }
    }

    /// Each case has a function of its own, which tells its runs apart in the log.
    fn rollout(&self, fun: &str) -> Saltscope {
        self.lab
            .saltscope(&["run", "-b", &WINDOW.to_string(), "*", fun])
    }

    fn resume(&self) -> Saltscope {
        self.lab.saltscope(&["resume"])
    }

    fn wait_for_progress(&self, fun: &str) {
        let before = self.swarm.runs(fun).len();
        wait_until("the rollout moves", || self.swarm.runs(fun).len() > before);
    }

    fn newest_journal(&self) -> PathBuf {
        let journals = fs::read_dir(self.lab.home().state_dir().join("rollouts")).unwrap();
        journals.map(|entry| entry.unwrap().path()).max().unwrap()
    }

    #[track_caller]
    fn finishes(&self, fun: &str, output: &Output) {
        assert_eq!(output.expect(0).json()["summary"], json!({"ok": FLEET}));
        let runs = self.swarm.runs(fun);
        let minions: BTreeSet<_> = runs.iter().map(|run| &run.id).collect();
        assert_eq!(
            (minions.len(), runs.len()),
            (FLEET, FLEET),
            "minions, and runs"
        );
        let beside = |run: &Run| {
            let others = runs
                .iter()
                .filter(|other| other.start <= run.start && run.start < other.end.unwrap());
            others.count()
        };
        assert_eq!(
            runs.iter().map(beside).max(),
            Some(WINDOW),
            "the most at once"
        );
    }

    fn resumes(&self, fun: &str) {
        self.finishes(fun, &self.resume().args(&["--out", "json"]).run());
    }
}

fn signals_and_a_closed_pipe(fleet: &SwarmLab) {
    let fun = "case.signals";
    let (reader, writer) = std::io::pipe().unwrap();
    let piped = fleet.rollout(fun).spawn_writing_to(writer);
    BufReader::new(reader)
        .read_line(&mut String::new())
        .unwrap();
    assert!(
        piped
            .finish()
            .expect(130)
            .stderr
            .contains("saltscope resume")
    );

    for signal in [Signal::SIGHUP, Signal::SIGTERM, Signal::SIGKILL] {
        let mut resumed = fleet.resume().spawn();
        resumed.wait_for("rollout ");
        if signal == Signal::SIGKILL {
            resumed.signal(Signal::SIGSTOP);
            assert!(
                fleet
                    .resume()
                    .run()
                    .expect(75)
                    .stderr
                    .contains("another saltscope")
            );
        }
        resumed.signal(signal);
        resumed
            .finish()
            .expect(if signal == Signal::SIGKILL { -9 } else { 130 });
    }
    let torn = fs::read_to_string(fleet.newest_journal()).unwrap() + r#"{"at":1,"step":"sta"#;
    fs::write(fleet.newest_journal(), torn).unwrap();
    fleet.resumes(fun);
}

fn a_wave_that_was_journaled_but_never_sent(fleet: &SwarmLab) {
    let fun = "case.unsent";
    let mut rollout = fleet
        .rollout(fun)
        .args(&["--canary", "1", "--batch-wait", "3600"])
        .spawn();
    rollout.wait_for("sim00001  ok");
    rollout.signal(Signal::SIGINT);
    rollout.finish().expect(130);

    let now = jiff::Timestamp::now();
    let jid = now.strftime("%Y%m%d%H%M%S%6f").to_string();
    let start =
        json!({"at": now.as_microsecond(), "step": "start", "jid": jid, "minions": ["sim00002"]});
    let journal = fs::read_to_string(fleet.newest_journal())
        .unwrap()
        .replace(r#""secs":3600"#, r#""secs":0"#);
    fs::write(fleet.newest_journal(), format!("{journal}{start}\n")).unwrap();
    fleet.resumes(fun);
    assert_eq!(
        fleet
            .swarm
            .runs(fun)
            .iter()
            .find(|run| run.id == "sim00002")
            .unwrap()
            .jid,
        jid
    );
}

fn a_full_disk(fleet: &SwarmLab) {
    let fun = "case.disk";
    let rollout = fleet.rollout(fun).args(&["--out", "ids"]).into_command();
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 4; exec "$@""#, "sh"]);
    limited
        .arg(rollout.get_program())
        .args(rollout.get_args())
        .env_clear()
        .envs(fleet.lab.home().env());
    let stopped = Child::spawn(limited).finish();
    assert!(
        stopped
            .expect(74)
            .stderr
            .contains("nothing more starts until the journal can be written"),
        "{}",
        stopped.stderr
    );

    let (journal, runs) = (
        fs::read_to_string(fleet.newest_journal()).unwrap(),
        fleet.swarm.runs(fun),
    );
    assert!(runs.len() < FLEET && runs.iter().all(|run| journal.contains(&run.jid)));
    fleet.resumes(fun);
}

fn a_master_that_freezes_and_then_restarts(fleet: &SwarmLab) {
    let fun = "case.master";
    let mut rollout = fleet
        .rollout(fun)
        .args(&["--out", "json", "--batch-wait", "0.5"])
        .spawn();
    fleet.wait_for_progress(fun);
    fleet.lab.freeze("master");
    rollout.wait_for("the master is not answering");
    fleet.lab.thaw("master");
    rollout.wait_for("the master is back");
    fleet.wait_for_progress(fun);

    // The swarm, unlike a minion, loses a return that it hands to a master which then dies.
    rollout.signal(Signal::SIGSTOP);
    wait_until("the wave in flight is over", || {
        let running = fleet
            .lab
            .saltscope(&["run", "*", "saltutil.running", "--out", "returns"])
            .run();
        !running.stdout.contains(fun)
    });
    fleet.lab.stop("master");
    rollout.signal(Signal::SIGCONT);
    fleet.lab.start("master");
    let output = rollout.finish();
    assert_eq!(
        output.stderr.matches("the master is back").count(),
        2,
        "{}",
        output.stderr
    );
    fleet.finishes(fun, &output);
}
