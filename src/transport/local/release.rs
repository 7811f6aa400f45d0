//! Finds the master's release from its installed files, without starting Python.

use std::fs;
use std::path::{Path, PathBuf};

use super::process::masters_command;
use crate::engine::protocol::master::Release;
use crate::transport::settings::Settings;

/// The install prefixes of Salt's own packages, distribution packages and pip.
const SYSTEM_PREFIXES: [&str; 3] = ["/opt/saltstack/salt", "/usr", "/usr/local"];

/// The release, and how it was found or why it was not.
pub fn find(settings: &Settings) -> (Option<Release>, String) {
    let mut prefixes = running_prefixes(&settings.pidfile).unwrap_or_default();
    // A master with its own `root_dir` may not be using the system's Salt.
    if settings.root_dir == Path::new("/") {
        prefixes.extend(SYSTEM_PREFIXES.map(PathBuf::from));
    }
    match prefixes.iter().find_map(|prefix| installed_under(prefix)) {
        Some((release, file)) => (Some(release), format!("from {}", file.display())),
        None => (
            None,
            "not found in a running master or an installed Salt; give it with --salt-version"
                .into(),
        ),
    }
}

/// The installations that the master's script and interpreter belong to.
fn running_prefixes(pidfile: &Path) -> Option<Vec<PathBuf>> {
    let command = masters_command(pidfile);
    let words: Vec<_> = command.split(['\0', ' ']).collect();
    let script = words.iter().position(|it| it.ends_with("salt-master"))?;
    let resolved = fs::canonicalize(words[script]).ok();
    let programs = words[..script].iter().map(PathBuf::from).chain(resolved);
    let prefixes = programs.filter_map(|program| {
        let folder = program.parent().filter(|folder| folder.is_absolute())?;
        let levels_up = usize::from(folder.ends_with("bin"));
        folder.ancestors().nth(levels_up).map(Path::to_owned)
    });
    Some(prefixes.rev().collect())
}

fn installed_under(prefix: &Path) -> Option<(Release, PathBuf)> {
    let prefix = glob::Pattern::escape(prefix.to_str()?);
    let pattern = format!("{prefix}/lib/python3*/*-packages/salt/_version.txt");
    glob::glob(&pattern).ok()?.flatten().find_map(|file| {
        let release = fs::read_to_string(&file).ok()?.parse().ok()?;
        Some((release, file))
    })
}
