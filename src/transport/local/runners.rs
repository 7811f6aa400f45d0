//! Whether a runner's process is there. Only Salt 3008 writes down which process that is.

use std::fs;

use super::Local;
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;

impl Local {
    /// `None` if nothing tells. Salt removes the file when the runner ends in any ordinary way.
    pub fn is_runner_alive(&self, jid: &Jid) -> Option<bool> {
        let path = self.settings.cachedir.join("proc").join(jid.as_str());
        let record = Value::from_msgpack(&fs::read(&path).ok()?).ok()?;
        let master = fs::read_to_string(&self.settings.pidfile).ok()?;
        // A master in a container numbers its processes otherwise, and `hidepid` hides them.
        if !command_of(master.trim().parse().ok()?).contains("salt") {
            return None;
        }
        let is_alive = !command_of(record.get("pid")?.as_i64()?).is_empty();
        path.exists().then_some(is_alive)
    }
}

/// Empty for a process that has ended, even if nobody has waited for it.
fn command_of(pid: i64) -> String {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into()
}
