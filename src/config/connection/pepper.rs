//! The salt-api settings that users of Pepper already have: `SALTAPI_*` and `~/.pepperrc`.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use ini::{Ini, ParseError, ParseOption};
use secrecy::SecretString;

use crate::transport::{Error, ErrorKind};

#[derive(Debug, Default)]
pub struct Pepper {
    pub url: Option<String>,
    pub eauth: Option<String>,
    pub username: Option<String>,
    pub password: Option<SecretString>,
    pub ca: Option<PathBuf>,
}

impl Pepper {
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let set = |name| variable(name).filter(|value| !value.is_empty());
        Self {
            url: set("SALTAPI_URL"),
            eauth: set("SALTAPI_EAUTH"),
            username: set("SALTAPI_USER"),
            password: set("SALTAPI_PASS").map(Into::into),
            ca: set("SALTAPI_CA_BUNDLE").map(Into::into),
        }
    }

    /// A missing file sets nothing.
    pub fn from_file(path: &Path, section: &str) -> Result<Self, Error> {
        let broken = |problem: String| {
            Error::new(ErrorKind::Config, format!("{}: {problem}", path.display()))
        };
        let unreadable = |error| broken(format!("{error}. Make it readable, and save it as UTF-8"));
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == NotFound => return Ok(Self::default()),
            read => read.map_err(unreadable)?,
        };
        // A password may hold quotes and backslashes.
        let verbatim = ParseOption {
            enabled_quote: false,
            enabled_escape: false,
            ..ParseOption::default()
        };
        let file = Ini::load_from_str_opt(text.trim_start_matches('\u{feff}'), verbatim);
        let file = file.map_err(|ParseError { line, .. }| {
            broken(format!("line {line} is neither a [section] nor NAME=value"))
        })?;
        let is_wanted =
            |name: &Option<&str>| name.is_none_or(|name| name.trim().eq_ignore_ascii_case(section));
        let sections = file.iter().filter(|(name, _)| is_wanted(name));
        let settings: Vec<_> = sections.flat_map(|(_, settings)| settings).collect();
        Ok(Self::from_variables(|wanted| {
            let mut last_first = settings.iter().rev();
            let found = last_first.find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| (*value).to_owned())
        }))
    }

    /// The stored password, unless it is stored for another user.
    pub fn password_for(&self, username: Option<&str>) -> Option<SecretString> {
        match (&self.username, username) {
            (Some(own), Some(other)) if own != other => None,
            _ => self.password.clone(),
        }
    }

    pub fn or(self, other: Self) -> Self {
        let other_password = other.password_for(self.username.as_deref());
        Self {
            url: self.url.or(other.url),
            eauth: self.eauth.or(other.eauth),
            username: self.username.or(other.username),
            password: self.password.or(other_password),
            ca: self.ca.or(other.ca),
        }
    }
}
