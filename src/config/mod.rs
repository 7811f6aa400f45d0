//! Flags, environment and the settings file, resolved once. Nothing downstream reads them again.

pub mod connection;
pub mod console;
mod rights;
pub mod saltfile;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, bail};
use etcetera::BaseStrategy;
use nix::unistd::{Uid, User};
use serde::Deserialize;

use crate::engine::data::text;
use crate::transport::unix_user;
use connection::Profile;
use console::Source;
pub use rights::Rights;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Holds `config.toml`, `keys.toml` and `themes/`.
    pub config_dir: PathBuf,
    pub state_dir: PathBuf,
    /// The user who ran `sudo`, or else the current user.
    pub person: String,
    pub rights: Rights,
    /// `NO_COLOR` is set.
    pub no_colour: bool,
    pub profile_name: Option<String>,
    pub profile: Option<Profile>,
    pub console: console::Settings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    /// The profile to use when `--profile` names none.
    profile: Option<String>,
    profiles: BTreeMap<String, Profile>,
    console: console::Settings,
}

impl Settings {
    pub fn read(flags: &connection::Flags) -> anyhow::Result<Self> {
        let (profile, mut rights) = (flags.profile.as_deref(), flags.rights()?);
        let home =
            etcetera::base_strategy::Xdg::new().context("cannot find the home folder; set HOME")?;
        let config_dir = own_folder(home.config_dir(), ".config", rights)?;
        let path = config_dir.join("config.toml");
        let mut file: File = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => File::default(),
            read => {
                let text =
                    read.with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
                Source::new(&path.to_string_lossy(), &text).parse()?
            }
        };
        let profile_name = profile.map(String::from).or(file.profile.take());
        let profile = profile_name
            .as_deref()
            .map(|name| file.take_profile(name, &path));
        let profile = profile.transpose()?;
        if let Some(dir) = profile.as_ref().and_then(|it| it.config_dir.as_deref())
            && !rights.is_limited()
        {
            rights = Rights::under([dir])?;
        }
        let state_home = home.state_dir().unwrap_or_else(|| home.data_dir());
        let mut console = file.console;
        console.ascii |= !locale_is_utf8();
        let no_colour = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        if no_colour {
            console.theme = console::WITHOUT_COLOUR.into();
        } else if let Some(theme) = profile.as_ref().and_then(|profile| profile.theme.clone()) {
            console.theme = theme;
        }
        Ok(Self {
            config_dir,
            state_dir: own_folder(state_home, ".local/state", rights)?,
            rights,
            person: env::var("SUDO_USER").unwrap_or_else(|_| unix_user()),
            no_colour,
            profile_name,
            profile,
            console,
        })
    }
}

impl File {
    fn take_profile(&mut self, name: &str, path: &Path) -> anyhow::Result<Profile> {
        let path = path.display();
        let Some(profile) = self.profiles.remove(name) else {
            if self.profiles.is_empty() {
                bail!("there is no profile `{name}`; add [profiles.{name}] to {path}");
            }
            let names = text::some_of(self.profiles.keys(), 10);
            bail!("there is no profile `{name}` in {path}; use one of {names}");
        };
        let location = || format!("[profiles.{name}] in {path}");
        profile.check().with_context(location)?;
        Ok(profile)
    }
}

/// saltscope's folder in `base`. If `sudo` keeps a limited user's HOME, that user could fill it
/// with symlinks to root's files, so root's home is used instead.
fn own_folder(base: PathBuf, in_home: &str, rights: Rights) -> anyhow::Result<PathBuf> {
    let folder = base.join("saltscope");
    if !rights.is_limited() || rights::is_owned_by_root(&folder) {
        return Ok(folder);
    }
    let root = User::from_uid(Uid::effective())?.context("cannot find root's home folder")?;
    Ok(root.dir.join(in_home).join("saltscope"))
}

/// False only if the locale names another character set. sudo and containers often leave the locale
/// unset, or C, on terminals that support UTF-8.
fn locale_is_utf8() -> bool {
    let set = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set);
    let charset = locale.and_then(|locale| Some(locale.split_once('.')?.1.to_lowercase()));
    charset.is_none_or(|charset| charset.starts_with("utf"))
}
