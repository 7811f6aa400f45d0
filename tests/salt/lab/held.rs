//! A real job that lasts as long as the test wants.

use std::fs;
use std::path::PathBuf;

use super::Lab;
use crate::support::{Child, wait_until};

/// It goes on until it is released, and counts its runs.
pub struct HeldJob(PathBuf);

impl HeldJob {
    pub fn new(lab: &Lab, name: &str) -> Self {
        let folder = lab.dir().join(name);
        fs::create_dir(&folder).unwrap();
        Self(folder)
    }

    /// Runs it on web1 from the plain command, and waits until it has begun.
    pub fn start(lab: &Lab, name: &str) -> (Self, Child) {
        let job = Self::new(lab, name);
        let run = ["run", "web1", "cmd.run", &job.script(), "--out", "json"];
        let child = lab.saltscope(&run).spawn();
        wait_until("the job has begun", || job.runs() > 0);
        (job, child)
    }

    pub fn script(&self) -> String {
        let folder = self.0.display();
        format!("cd {folder}; echo >> runs; until [ -e release ]; do sleep 0.2; done; : > ended")
    }

    pub fn release(&self) {
        fs::write(self.0.join("release"), "").unwrap();
        wait_until("the job has ended", || self.0.join("ended").exists());
    }

    pub fn runs(&self) -> usize {
        fs::read(self.0.join("runs")).map_or(0, |runs| runs.len())
    }
}
