//! Whether a runner's process is there. Salt 3008 writes down which process that is.

use std::{fs, io};

use super::Local;
use super::process::{command_of, masters_command};
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::RunnerProcess;

impl Local {
    /// A runner removes its record when it ends. The master removes a dead one's within a minute.
    pub fn runner_process(&self, jid: &Jid) -> RunnerProcess {
        let folder = self.settings.cachedir.join("proc");
        let path = folder.join(jid.as_str());
        let pid = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && folder.is_dir() => {
                return RunnerProcess::Unrecorded;
            }
            bytes => bytes
                .ok()
                .and_then(|it| Value::from_msgpack(&it).ok()?.get("pid")?.as_i64()),
        };
        match pid.map(command_of) {
            _ if !self.sees_masters_processes() => RunnerProcess::Hidden,
            Some(command) if !command.is_empty() => RunnerProcess::Alive,
            // Otherwise it has just ended in the ordinary way.
            Some(_) if path.exists() => RunnerProcess::Gone,
            _ => RunnerProcess::Hidden,
        }
    }

    /// A master in a container numbers its processes otherwise, and `hidepid` hides them.
    fn sees_masters_processes(&self) -> bool {
        masters_command(&self.settings.pidfile).contains("salt")
    }
}
