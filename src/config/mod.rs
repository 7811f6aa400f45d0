//! Flags, environment and the settings file, resolved once. Nothing downstream reads them again.

pub mod connection;
pub mod console;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, anyhow};
use etcetera::BaseStrategy;
use nix::unistd::{Uid, User};
use serde::Deserialize;

use crate::engine::text;
use connection::Profile;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Holds `config.toml`, `keys.toml` and `themes/`.
    pub config_dir: PathBuf,
    pub state_dir: PathBuf,
    /// The login behind `sudo`, or else the user.
    pub person: String,
    pub profile: Option<Profile>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    /// The profile to use when `--profile` names none.
    profile: Option<String>,
    profiles: BTreeMap<String, Profile>,
}

impl Settings {
    pub fn read(profile: Option<&str>) -> anyhow::Result<Self> {
        let home =
            etcetera::base_strategy::Xdg::new().context("cannot find the home folder; set HOME")?;
        let config_dir = home.config_dir().join("saltscope");
        let path = config_dir.join("config.toml");
        let mut file: File = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => File::default(),
            read => {
                let text =
                    read.with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
                toml::from_str(&text)?
            }
        };
        let names = text::some_of(file.profiles.keys(), 10);
        let profile = profile.or(file.profile.as_deref()).map(|name| {
            file.profiles
                .remove(name)
                .ok_or_else(|| match names.is_empty() {
                    true => anyhow!(
                        "there is no profile `{name}`; add [profiles.{name}] to {}",
                        path.display()
                    ),
                    false => anyhow!(
                        "there is no profile `{name}` in {}; use one of {names}",
                        path.display()
                    ),
                })
        });
        Ok(Self {
            config_dir,
            state_dir: home
                .state_dir()
                .unwrap_or_else(|| home.data_dir())
                .join("saltscope"),
            person: person(),
            profile: profile.transpose()?,
        })
    }
}

fn person() -> String {
    let uid = Uid::effective();
    let user = || {
        User::from_uid(uid)
            .ok()
            .flatten()
            .map_or_else(|| uid.to_string(), |user| user.name)
    };
    env::var("SUDO_USER").unwrap_or_else(|_| user())
}
