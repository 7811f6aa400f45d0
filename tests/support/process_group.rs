//! Ending processes with the test that started them, even one that is killed.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A process group led by a shell that waits on a pipe from us. The pipe closes even if we are killed.
pub struct ProcessGroup(Child);

impl ProcessGroup {
    /// Kills its processes when dropped.
    pub fn new() -> Self {
        Self::with_script("kill -KILL 0", &[])
    }

    /// Runs `script` with `args` when dropped.
    pub fn with_script(script: &str, args: &[&OsStr]) -> Self {
        let shell = Command::new("sh")
            .args([
                "-c",
                &format!("trap '' HUP INT TERM TSTP; read _; {script}"),
                "sh",
            ])
            .args(args)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self(shell.unwrap())
    }

    pub fn add<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.process_group(self.0.id().try_into().unwrap())
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // A child that suspends its whole group has stopped the shell too.
        super::binary::signal(&self.0, super::Signal::SIGCONT);
        // Waiting closes the pipe.
        let _ = self.0.wait();
    }
}
