//! The settings that Salt's outputters read.

use std::fmt;
use std::str::FromStr;

use strum::{Display, EnumString, VariantArray};

use crate::engine::data::value::Value;
use crate::engine::protocol::master::Release;

/// Each field has the name of Salt's setting, but for `release` and `indent`.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// With `None`, every outputter exists.
    pub release: Option<Release>,
    pub color: bool,
    /// Salt's `output_indent`.
    pub indent: Indent,
    pub nested_indent: usize,
    /// Replaces each ESC with `?` where Salt does. Otherwise it is escaped.
    pub strip_colors: bool,
    pub state_output: StateOutput,
    pub state_verbose: bool,
    pub state_output_diff: bool,
    pub state_output_pct: bool,
    pub state_output_profile: bool,
    pub state_compress_ids: bool,
    pub state_tabular: Tabular,
    /// The results (`True`, `False`, `None`) that the `filter` mode leaves out.
    pub state_output_exclude: Vec<String>,
    /// The results that the `filter` mode prints on one line.
    pub state_output_terse: Vec<String>,
}

/// Salt's defaults when stdout is not a terminal.
impl Default for Options {
    fn default() -> Self {
        Self::from_settings(|_| None, None)
    }
}

impl Options {
    /// Reads the master's merged configuration. `color` stays off: it depends on the terminal.
    pub fn from_settings<'a>(
        get: impl Fn(&str) -> Option<&'a Value>,
        release: Option<Release>,
    ) -> Self {
        let flag = |name, default| get(name).map_or(default, Value::is_truthy);
        let results = |name| get(name).map(result_names).unwrap_or_default();
        let nested_indent = get("nested_indent").and_then(Value::as_i64);
        let state_output = get("state_output").and_then(Value::as_str);
        Self {
            release,
            color: false,
            indent: get("output_indent")
                .map(Indent::from_setting)
                .unwrap_or_default(),
            nested_indent: nested_indent.map_or(0, spaces),
            strip_colors: flag("strip_colors", true),
            state_output: state_output.map(StateOutput::lenient).unwrap_or_default(),
            state_verbose: flag("state_verbose", true),
            state_output_diff: flag("state_output_diff", false),
            state_output_pct: flag("state_output_pct", false),
            state_output_profile: flag("state_output_profile", true),
            state_compress_ids: flag("state_compress_ids", false),
            state_tabular: match get("state_tabular") {
                Some(Value::Bool(true)) => Tabular::On,
                Some(Value::Str(template)) => Tabular::Template(template.clone()),
                _ => Tabular::Off,
            },
            state_output_exclude: results("state_output_exclude"),
            state_output_terse: results("state_output_terse"),
        }
    }

    /// Applies a job's `exclude=` and `terse=` arguments, which override the `filter` mode's
    /// settings. `args` is the list as published, with its `__kwarg__` map.
    pub fn read_job_arguments(&mut self, args: &[Value]) {
        let Some(named) = args.iter().rfind(|arg| arg.get("__kwarg__").is_some()) else {
            return;
        };
        if let Some(exclude) = named.get("exclude") {
            self.state_output_exclude = result_names(exclude);
        }
        if let Some(terse) = named.get("terse") {
            self.state_output_terse = result_names(terse);
        }
    }
}

/// Salt compares text, so a YAML boolean in the list matches no result.
fn result_names(setting: &Value) -> Vec<String> {
    if let Value::Str(names) = setting {
        return names.split(',').map(str::to_owned).collect();
    }
    let items = setting.as_list().unwrap_or_default().iter();
    items.filter_map(Value::as_str).map(str::to_owned).collect()
}

/// A configured indent, capped so that a typo cannot fill the memory.
pub(super) fn spaces(count: i64) -> usize {
    count.clamp(0, 1000) as usize
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Indent {
    /// Each outputter uses its own default.
    #[default]
    Unset,
    /// As given to `--out-indent`. A negative number means one line of JSON, or flow-style YAML.
    Spaces(i64),
    /// `output_indent: pretty`: JSON with sorted keys.
    Pretty,
    /// `output_indent: null`: one line of JSON.
    Null,
}

impl Indent {
    fn from_setting(setting: &Value) -> Self {
        match setting {
            Value::Nil => Self::Null,
            Value::Str(word) if word == "pretty" => Self::Pretty,
            _ => setting.as_i64().map_or(Self::Unset, Self::Spaces),
        }
    }
}

/// The layout of a terse line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Tabular {
    #[default]
    Off,
    On,
    /// A Python format string.
    Template(String),
}

/// A `state_output` mode, such as `changes` or `terse_id`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateOutput {
    pub mode: StateMode,
    /// Shows each state's ID in place of its name.
    pub by_id: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum StateMode {
    #[default]
    Full,
    Terse,
    /// Terse, except for failures.
    Mixed,
    /// Terse for states that succeeded and changed nothing.
    Changes,
    /// Full, except for the results that are listed as terse or excluded.
    Filter,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected full, terse, mixed, changes or filter, each with or without _id")]
pub struct UnknownStateOutput;

impl StateOutput {
    /// Reads a mode as Salt does: by its start and its end, with `full` for anything unknown.
    pub fn lenient(text: &str) -> Self {
        let text = text.to_lowercase();
        let mut modes = StateMode::VARIANTS.iter().copied();
        let mode = modes.find(|mode| text.starts_with(&mode.to_string()));
        Self {
            mode: mode.unwrap_or_default(),
            by_id: text.ends_with("_id"),
        }
    }
}

impl FromStr for StateOutput {
    type Err = UnknownStateOutput;

    fn from_str(text: &str) -> Result<Self, UnknownStateOutput> {
        let parsed = Self::lenient(text);
        let is_exact = parsed.to_string().eq_ignore_ascii_case(text);
        is_exact.then_some(parsed).ok_or(UnknownStateOutput)
    }
}

impl fmt::Display for StateOutput {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let suffix = if self.by_id { "_id" } else { "" };
        write!(formatter, "{}{suffix}", self.mode)
    }
}
