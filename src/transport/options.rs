//! Which master to open, and what may be done with it.

use std::path::PathBuf;

use crate::engine::master::Release;

pub const DEFAULT_CONFIG_DIR: &str = match cfg!(target_os = "freebsd") {
    true => "/usr/local/etc/salt",
    false => "/etc/salt",
};

#[derive(Clone, Debug)]
pub struct Options {
    pub route: Route,
    /// What to call the master on screen, in place of its host name.
    pub name: Option<String>,
    pub read_only: bool,
    /// Outranks the release that is found.
    pub release: Option<Release>,
}

#[derive(Clone, Debug)]
pub enum Route {
    Local(LocalRoute),
}

/// The master on this machine.
#[derive(Clone, Debug, Default)]
pub struct LocalRoute {
    pub config_dir: PathBuf,
    /// Read in place of `<config_dir>/master`.
    pub main_file: Option<PathBuf>,
    /// The user's own settings, which Salt's client lays over the master's.
    pub saltrc: Option<PathBuf>,
    pub sudo_user: Option<String>,
}

impl Options {
    pub fn local(config_dir: impl Into<PathBuf>) -> Self {
        Self {
            route: Route::Local(LocalRoute {
                config_dir: config_dir.into(),
                ..LocalRoute::default()
            }),
            name: None,
            read_only: false,
            release: None,
        }
    }
}
