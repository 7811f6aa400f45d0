//! Running the real binary, apart from the settings and history of whoever runs the tests.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus, Stdio};

use nix::unistd::Pid;
use tempfile::{NamedTempFile, TempDir};

use super::{ProcessGroup, Signal, eventually};

/// One user's folders. Commands of the same home share settings, history and journals.
pub struct Home(TempDir);

impl Home {
    pub fn new() -> Self {
        Self(TempDir::with_prefix("home").unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn config_dir(&self) -> PathBuf {
        self.path().join("config/saltscope")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.path().join("state/saltscope")
    }

    /// The whole environment of its commands.
    pub fn env(&self) -> Vec<(&'static str, OsString)> {
        vec![
            ("HOME", self.path().into()),
            ("XDG_CONFIG_HOME", self.path().join("config").into()),
            ("XDG_STATE_HOME", self.path().join("state").into()),
            ("XDG_CACHE_HOME", self.path().join("cache").into()),
            ("SALT_CONFIG_DIR", self.path().join("no-salt").into()),
            ("PATH", "/usr/bin:/bin".into()),
            ("LANG", "C.UTF-8".into()),
            ("TZ", "UTC".into()),
        ]
    }

    pub fn saltscope(&self, args: &[&str]) -> Saltscope {
        let mut command = Command::new(env!("CARGO_BIN_EXE_saltscope"));
        command
            .env_clear()
            .envs(self.env())
            .current_dir(self.path());
        command.args(args).stdin(Stdio::null());
        Saltscope(command)
    }
}

/// A command that is yet to run.
pub struct Saltscope(Command);

impl From<Command> for Saltscope {
    fn from(command: Command) -> Self {
        Self(command)
    }
}

impl Saltscope {
    pub fn args(mut self, args: &[&str]) -> Self {
        self.0.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    #[track_caller]
    pub fn run(self) -> Output {
        self.spawn().finish()
    }

    pub fn spawn(self) -> Child {
        Child::spawn(self.0)
    }

    /// Spawns it with a standard output of the test's own, such as a pipe.
    pub fn spawn_writing_to(self, stdout: impl Into<Stdio>) -> Child {
        Child::start(self.0, Some(stdout.into()))
    }

    pub fn into_command(self) -> Command {
        self.0
    }
}

/// A running process whose output is kept. It is killed when dropped.
pub struct Child {
    process: process::Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    _group: ProcessGroup,
}

impl Child {
    pub fn spawn(command: Command) -> Self {
        Self::start(command, None)
    }

    fn start(mut command: Command, own_stdout: Option<Stdio>) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(own_stdout.unwrap_or_else(|| stdout.reopen().unwrap().into()));
        command.stderr(stderr.reopen().unwrap());
        let group = ProcessGroup::new();
        let process = group.add(&mut command).spawn().unwrap();
        Self {
            process,
            stdout,
            stderr,
            _group: group,
        }
    }

    pub fn signal(&self, which: Signal) {
        signal(&self.process, which);
    }

    pub fn is_running(&mut self) -> bool {
        self.process.try_wait().unwrap().is_none()
    }

    pub fn is_stopped(&self) -> bool {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()));
        status.unwrap().contains("State:\tT")
    }

    /// How many Unix sockets it has open. The connection to the master's bus is one.
    pub fn unix_sockets(&self) -> usize {
        let all = fs::read_to_string("/proc/net/unix").unwrap();
        let inodes = all
            .lines()
            .filter_map(|line| line.split_whitespace().nth(6));
        let names: Vec<PathBuf> = inodes
            .map(|inode| format!("socket:[{inode}]").into())
            .collect();
        let open = fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap();
        open.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
            .filter(|name| names.contains(name))
            .count()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        text(&fs::read(&self.stdout).unwrap())
    }

    pub fn stderr(&self) -> String {
        text(&fs::read(&self.stderr).unwrap())
    }

    /// Waits until it prints `wanted` on either stream.
    #[track_caller]
    pub fn wait_for(&mut self, wanted: &str) {
        let printed = |child: &Self| child.stdout() + &child.stderr();
        eventually(|| !self.is_running() || printed(self).contains(wanted));
        let printed = printed(self);
        assert!(printed.contains(wanted), "no {wanted:?} in:\n{printed}");
    }

    #[track_caller]
    pub fn finish(mut self) -> Output {
        let ended = eventually(|| !self.is_running());
        let (stdout, stderr) = (self.stdout(), self.stderr());
        assert!(ended, "still running after:\n{stdout}{stderr}");
        Output {
            code: code(self.process.wait().unwrap()),
            stdout,
            stderr,
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[derive(Debug)]
pub struct Output {
    /// The exit code, or minus the signal that killed it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: code(output.status),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn expect(&self, code: i32) -> &Self {
        assert_eq!(
            self.code, code,
            "exit code after:\n{}{}",
            self.stdout, self.stderr
        );
        self
    }

    /// Asserts the exit code, and that standard error holds `words`.
    #[track_caller]
    pub fn complains(&self, code: i32, words: &str) {
        assert!(
            self.expect(code).stderr.contains(words),
            "no `{words}` in: {}",
            self.stderr
        );
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("{error}:\n{}{}", self.stdout, self.stderr),
        }
    }

    pub fn json_lines(&self) -> Vec<serde_json::Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).expect(line))
            .collect()
    }
}

pub(super) fn signal(process: &process::Child, which: Signal) {
    nix::sys::signal::kill(Pid::from_raw(process.id().try_into().unwrap()), which).unwrap();
}

fn code(status: ExitStatus) -> i32 {
    use std::os::unix::process::ExitStatusExt;
    status.code().unwrap_or_else(|| -status.signal().unwrap())
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
