//! The command lines of processes on this machine.

use std::fs;
use std::path::Path;

/// Empty for a process that has ended, even if nobody has waited for it.
pub fn command_of(pid: i64) -> String {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into()
}

/// Empty if the file names no running process.
pub fn masters_command(pidfile: &Path) -> String {
    let pid = fs::read_to_string(pidfile).unwrap_or_default();
    pid.trim().parse().map(command_of).unwrap_or_default()
}
