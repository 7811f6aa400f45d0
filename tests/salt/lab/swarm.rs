//! Simulated minions on a real master, made by `lab/swarm`.

use std::fs;
use std::process::Command;

use serde::Deserialize;
use tempfile::NamedTempFile;

use super::{Lab, python};
use crate::support::{Child, Signal, in_checkout};

/// sim00001, sim00002 and so on. They leave the lab when this is dropped. One to a lab at a time.
pub struct Swarm {
    process: Option<Child>,
    log: NamedTempFile,
}

/// One job on one minion. Times are Unix seconds.
#[derive(Clone, Debug, Deserialize)]
pub struct Run {
    pub jid: String,
    pub id: String,
    pub fun: String,
    pub start: f64,
    /// `None` if it was killed.
    pub end: Option<f64>,
}

impl Swarm {
    /// `args` are the script's, such as `["--count", "50", "--delay", "0.2"]`.
    pub fn start(lab: &Lab, args: &[&str]) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut command = Command::new(python());
        command.arg(in_checkout("lab/swarm")).arg(lab.dir());
        command
            .args(["--seconds", "3600", "--log"])
            .arg(log.path())
            .args(args);
        let mut process = Child::spawn(command);
        process.wait_for("ready\n");
        Self {
            process: Some(process),
            log,
        }
    }

    /// The runs of `fun` that have ended so far.
    pub fn runs(&self, fun: &str) -> Vec<Run> {
        let log = fs::read_to_string(&self.log).unwrap();
        log.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str::<Run>(line).unwrap())
            .filter(|run| run.fun == fun)
            .collect()
    }
}

impl Drop for Swarm {
    fn drop(&mut self) {
        let Some(mut process) = self.process.take() else {
            return;
        };
        if process.is_running() {
            process.signal(Signal::SIGTERM);
            process.finish();
        } else {
            eprintln!("the swarm ended early: {:?}", process.finish());
        }
    }
}
