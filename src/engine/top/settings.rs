//! The master's settings that decide how top files are read. None of them is a secret.

use serde::{Deserialize, Serialize};

use crate::engine::data::value::Value;
use crate::engine::jinja::Whitespace;
use crate::engine::target::pattern::{Glob, searcher};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The path of the top file in each environment.
    pub state_top: String,
    pub top_file_merging_strategy: String,
    pub env_order: Vec<String>,
    pub default_top: String,
    pub state_top_saltenv: Option<String>,
    pub renderer: String,
    /// `None` if it changes Jinja in a way that saltscope does not follow.
    pub jinja_env: Option<Whitespace>,
    pub jinja_sls_env: Option<Whitespace>,
    pub pillarenv: Option<String>,
    pub pillar_source_merging_strategy: String,
    pub pillar_merge_lists: bool,
    pub pillar_includes_override_sls: bool,
    pub pillar_opts: bool,
    pub ext_pillar_first: bool,
    /// Only the names of the modules.
    pub ext_pillar: Vec<String>,
    pub master_tops: Vec<String>,
    pub file_ignore_glob: Vec<String>,
    pub file_ignore_regex: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self::read(|_| None)
    }
}

impl Settings {
    pub fn read<'a>(get: impl Fn(&str) -> Option<&'a Value>) -> Self {
        let flag = |name| get(name).is_some_and(Value::is_truthy);
        let text = |name| {
            get(name)
                .filter(|it| it.is_truthy())
                .map(|it| it.python_str().into_owned())
        };
        let or = |name, default: &str| text(name).unwrap_or(default.into());
        let names = |name| get(name).map(names).unwrap_or_default();
        let jinja = |name| {
            let mut whitespace = Whitespace::default();
            for (option, value) in get(name).and_then(Value::as_map).unwrap_or_default() {
                match (
                    option.python_str().to_lowercase().as_str(),
                    value.is_truthy(),
                ) {
                    ("trim_blocks", is_on) => whitespace.trim_blocks = is_on,
                    ("lstrip_blocks", is_on) => whitespace.lstrip_blocks = is_on,
                    (_, false) => {}
                    (option, true) if DEFAULT_SYNTAX.contains(&(option, &value.python_str())) => {}
                    _ => return None,
                }
            }
            whitespace.trim_blocks |= flag("jinja_trim_blocks");
            whitespace.lstrip_blocks |= flag("jinja_lstrip_blocks");
            (!flag("allow_undefined")).then_some(whitespace)
        };
        Self {
            state_top: or("state_top", "top.sls")
                .trim_start_matches("salt://")
                .trim_start_matches('/')
                .into(),
            top_file_merging_strategy: or("top_file_merging_strategy", "merge"),
            env_order: names("env_order"),
            default_top: or("default_top", "base"),
            state_top_saltenv: text("state_top_saltenv"),
            renderer: or("renderer", "jinja|yaml"),
            jinja_env: jinja("jinja_env"),
            jinja_sls_env: jinja("jinja_sls_env"),
            pillarenv: text("pillarenv"),
            pillar_source_merging_strategy: or("pillar_source_merging_strategy", "smart"),
            pillar_merge_lists: flag("pillar_merge_lists"),
            pillar_includes_override_sls: flag("pillar_includes_override_sls"),
            pillar_opts: flag("pillar_opts"),
            ext_pillar_first: flag("ext_pillar_first"),
            ext_pillar: names("ext_pillar"),
            master_tops: names("master_tops"),
            file_ignore_glob: names("file_ignore_glob"),
            file_ignore_regex: names("file_ignore_regex"),
        }
    }

    /// Tests whether the file server hides the file at a whole path.
    pub(super) fn ignored_files(&self) -> impl Fn(&str) -> bool + use<> {
        let globs: Vec<_> = self
            .file_ignore_glob
            .iter()
            .map(|it| Glob::new(it))
            .collect();
        let regexes: Vec<_> = self
            .file_ignore_regex
            .iter()
            .filter_map(|it| searcher(it))
            .collect();
        move |path| {
            globs.iter().any(|it| it.matches(path) == Ok(true))
                || regexes.iter().any(|it| it.is_match(path).unwrap_or(false))
        }
    }
}

/// The sample configuration spells these out.
const DEFAULT_SYNTAX: [(&str, &str); 7] = [
    ("block_start_string", "{%"),
    ("block_end_string", "%}"),
    ("variable_start_string", "{{"),
    ("variable_end_string", "}}"),
    ("comment_start_string", "{#"),
    ("comment_end_string", "#}"),
    ("newline_sequence", "\n"),
];

/// The keys of a map, or of the maps in a list, or a list's own items.
fn names(setting: &Value) -> Vec<String> {
    match setting {
        Value::Map(entries) => entries
            .iter()
            .map(|(key, _)| key.python_str().into())
            .collect(),
        Value::List(items) => items.iter().flat_map(names).collect(),
        Value::Nil => Vec::new(),
        name => vec![name.python_str().into()],
    }
}
