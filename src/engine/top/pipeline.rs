//! Renders one file as its `#!` line or the master's `renderer` says: Jinja, then YAML.

use super::{File, Settings};
use crate::engine::data::value::{Unknown, Value};
use crate::engine::jinja::{self, Context, Failure, ObjectCache, Rendered, Source, Whitespace};

/// These only decrypt strings.
const DECRYPTERS: [&str; 2] = ["gpg", "nacl"];

pub fn whitespace(settings: &Settings, sls: &str) -> Option<Whitespace> {
    if sls.is_empty() {
        settings.jinja_env
    } else {
        settings.jinja_sls_env
    }
}

/// The text that Salt reads as YAML. `sls` is empty for a top file.
pub fn render<'t>(
    file: &'t File,
    sls: &str,
    variables: &Value,
    settings: &Settings,
    context: &mut dyn Context<'t>,
    cache: &mut ObjectCache,
) -> Result<Rendered, Failure> {
    let text = file.contents.text().map_err(Failure::clone)?;
    let unknown = |message: String| Failure::Unknown(Unknown::new(file.place(1), message));
    let first_line = text.lines().next().unwrap_or_default();
    let pipe = first_line
        .strip_prefix("#!")
        .filter(|it| !it.starts_with('/'));
    let pipe = pipe.unwrap_or(&settings.renderer).trim();
    let mut steps: Vec<_> = pipe.split('|').map(str::trim).collect();
    steps.pop_if(|last| DECRYPTERS.contains(last));
    let has_jinja = match steps[..] {
        ["jinja", "yaml"] | ["yaml_jinja"] => ["{{", "{%", "{#"].iter().any(|it| text.contains(it)),
        ["yaml"] => false,
        _ => {
            return Err(unknown(format!(
                "saltscope does not run the renderer `{pipe}`"
            )));
        }
    };
    if !has_jinja {
        return Ok(Rendered::literal(&file.contents.path, text));
    }
    if text
        .lines()
        .take(2)
        .any(|line| line.starts_with("#jinja2:"))
    {
        return Err(unknown(
            "saltscope does not follow the options of `#jinja2:`".into(),
        ));
    }
    let changed = || {
        unknown("the master's settings change Jinja in a way that saltscope does not follow".into())
    };
    let template = file
        .contents
        .template(whitespace(settings, sls).ok_or_else(changed)?);
    let source = Source {
        path: &file.relative,
        sls,
        saltenv: &file.env,
        variables,
    };
    jinja::render(template, &source, context, cache)
}
