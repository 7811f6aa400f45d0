//! A master that fails, a user who interrupts, and minions that cannot be trusted.

mod hostile;
mod master;
mod real_master;
mod real_minions;
mod signals;

use std::fs;
use std::path::PathBuf;

use crate::support::sim::{FOUR, Sim};
use crate::support::{Child, Lab, wait_until};

const GONE: &str = "the master is not answering";

/// web1 goes on with any job until it is told to finish.
fn web1_hangs(config: &str) -> Sim {
    Sim::start(&format!(
        "{config}\n{FOUR}[[minions]]\nids = ['web1']\nrules = [{{ fate = 'hangs' }}]"
    ))
}

/// A job for a real minion that goes on until it is released, and counts its runs.
struct HeldJob(PathBuf);

impl HeldJob {
    fn new(lab: &Lab, name: &str) -> Self {
        let folder = lab.dir().join(name);
        fs::create_dir(&folder).unwrap();
        Self(folder)
    }

    /// Runs it on web1 from the plain command, and waits until it has begun.
    fn start(lab: &Lab, name: &str) -> (Self, Child) {
        let job = Self::new(lab, name);
        let run = ["run", "web1", "cmd.run", &job.script(), "--out", "json"];
        let child = lab.saltscope(&run).spawn();
        wait_until("the job has begun", || job.runs() > 0);
        (job, child)
    }

    fn script(&self) -> String {
        let folder = self.0.display();
        format!("cd {folder}; echo >> runs; until [ -e release ]; do sleep 0.2; done; : > ended")
    }

    fn release(&self) {
        fs::write(self.0.join("release"), "").unwrap();
        wait_until("the job has ended", || self.0.join("ended").exists());
    }

    fn runs(&self) -> usize {
        fs::read(self.0.join("runs")).map_or(0, |runs| runs.len())
    }
}
