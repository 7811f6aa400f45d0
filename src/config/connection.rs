//! Which master to reach, and how: flags over environment over profile over Salt's defaults.

use std::env;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::engine::master::Release;
use crate::transport::{DEFAULT_CONFIG_DIR, LocalRoute, Options, Route};

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "connection")]
#[command(next_help_heading = "Connection")]
pub struct Flags {
    /// The master's configuration folder [default: SALT_CONFIG_DIR, or /etc/salt]
    #[arg(short = 'c', long, value_name = "DIR", global = true)]
    pub config_dir: Option<PathBuf>,

    /// Publish no job, not even a probe
    #[arg(long, global = true)]
    pub read_only: bool,

    /// Which release's rules apply, where it cannot be found out
    #[arg(long, value_name = "V", global = true)]
    pub salt_version: Option<Release>,
}

/// One `[profiles.NAME]` table of the settings file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub config_dir: Option<PathBuf>,
    pub read_only: bool,
    pub theme: Option<String>,
}

pub fn resolve(flags: &Flags, profile: Option<&Profile>) -> anyhow::Result<Options> {
    let profile = profile.cloned().unwrap_or_default();
    let config_dir = (flags.config_dir.clone().or(profile.config_dir))
        .or_else(|| env::var_os("SALT_CONFIG_DIR").map(PathBuf::from))
        .unwrap_or_else(|| DEFAULT_CONFIG_DIR.into());
    let main_file = env::var_os("SALT_MASTER_CONFIG")
        .map(PathBuf::from)
        .filter(|file| config_dir == Path::new(DEFAULT_CONFIG_DIR) && file.is_file());
    Ok(Options {
        route: Route::Local(LocalRoute {
            config_dir,
            main_file,
            saltrc: env::home_dir().map(|home| home.join(".saltrc")),
            sudo_user: env::var("SUDO_USER").ok(),
        }),
        name: None,
        read_only: flags.read_only || profile.read_only,
        release: flags.salt_version,
    })
}
