//! The console's own settings, and the files beside them that hold keys and themes.

use std::ops::Range;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::engine::data::text;
use crate::engine::probing::timeouts::{self, BadTimeout};

pub const WITHOUT_COLOUR: &str = "mono";

/// The `[console]` table of the settings file.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub theme: String,
    pub ascii: bool,
    pub mouse: bool,
    /// The grains shown beside each minion, until the user chooses others.
    pub columns: Vec<String>,
    /// Above this many minions, the user confirms by typing the count, unless the function only reads.
    pub confirm_above: usize,
    /// How long a minion may be silent before it is unreachable. `None` waits as long as `salt` does.
    pub timeout: Option<Timeout>,
    /// Functions that only read, as globs. `None` keeps the built-in list.
    pub read_only_functions: Option<Vec<Glob>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Glob(pub glob::Pattern);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a glob ({1}); write one such as pkg.list_*")]
pub struct BadGlob(String, &'static str);

impl TryFrom<String> for Glob {
    type Error = BadGlob;

    fn try_from(text: String) -> Result<Self, BadGlob> {
        let pattern = glob::Pattern::new(text.trim()).map(Self);
        pattern.map_err(|error| BadGlob(text, error.msg))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Timeout(pub Duration);

impl TryFrom<f64> for Timeout {
    type Error = BadTimeout;

    fn try_from(seconds: f64) -> Result<Self, BadTimeout> {
        timeouts::from_seconds(seconds).map(Self)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            theme: "terminal".into(),
            ascii: false,
            mouse: false,
            columns: ["os", "osrelease", "saltversion", "ipv4", "kernelrelease"]
                .map(String::from)
                .into(),
            confirm_above: 10,
            timeout: None,
            read_only_functions: None,
        }
    }
}

/// A TOML file's text. It is kept so that an error found after parsing can name its line.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub name: String,
    pub text: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}, line {line}: {message}")]
pub struct TomlError {
    file: String,
    line: usize,
    message: String,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, TomlError> {
        toml::from_str(&self.text)
            .map_err(|error| self.mistake(error.span().unwrap_or_default(), error.message()))
    }

    pub fn mistake(&self, span: Range<usize>, message: &str) -> TomlError {
        let before = self.text.bytes().take(span.start);
        TomlError {
            file: self.name.clone(),
            line: before.filter(|byte| *byte == b'\n').count() + 1,
            message: text::line(message).into_owned(),
        }
    }
}
