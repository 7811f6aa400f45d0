//! Finding the master's release from its installed files, without starting Python.

use std::fs;
use std::path::{Path, PathBuf};

use crate::engine::protocol::master::Release;
use crate::transport::settings::Settings;

/// Where Salt's own packages, a distribution's and pip's put it.
const SYSTEM_PREFIXES: [&str; 3] = ["/opt/saltstack/salt", "/usr", "/usr/local"];

/// The release, and how it was found or why it was not.
pub fn find(settings: &Settings) -> (Option<Release>, String) {
    let mut prefixes = running_prefixes(&settings.pidfile).unwrap_or_default();
    // A master with a root of its own may well not be the system's Salt.
    if settings.root_dir == Path::new("/") {
        prefixes.extend(SYSTEM_PREFIXES.map(PathBuf::from));
    }
    match prefixes.iter().find_map(|prefix| installed_under(prefix)) {
        Some((release, file)) => (Some(release), format!("from {}", file.display())),
        None => (
            None,
            "no running master or installed Salt shows it; give it with --salt-version".into(),
        ),
    }
}

/// The installations that the master's script and interpreter belong to.
fn running_prefixes(pidfile: &Path) -> Option<Vec<PathBuf>> {
    let pid: u32 = fs::read_to_string(pidfile).ok()?.trim().parse().ok()?;
    let command = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
    let words: Vec<_> = command.split(['\0', ' ']).collect();
    let script = words
        .iter()
        .position(|word| word.ends_with("salt-master"))?;
    let resolved = fs::canonicalize(words[script]).ok();
    let programs = words[..script].iter().map(PathBuf::from).chain(resolved);
    let prefixes = programs.filter_map(|program| {
        let folder = program.parent().filter(|folder| folder.is_absolute())?;
        let prefix = folder.parent().filter(|_| folder.ends_with("bin"));
        Some(prefix.unwrap_or(folder).to_owned())
    });
    Some(prefixes.rev().collect())
}

fn installed_under(prefix: &Path) -> Option<(Release, PathBuf)> {
    let prefix = glob::Pattern::escape(prefix.to_str()?);
    let files = glob::glob(&format!(
        "{prefix}/lib/python3*/*-packages/salt/_version.txt"
    ));
    files.ok()?.flatten().find_map(|file| {
        let release = fs::read_to_string(&file).ok()?.parse().ok()?;
        Some((release, file))
    })
}
