//! The configuration and files of a simulated minion, which are read to trace a grain's source.

use super::description::glob_matches;
use super::minion::Minion;
use super::modules::{Context, Outcome};
use crate::engine::data::value::Value;

const CONF_FILE: &str = "/etc/salt/minion";
const GRAINS_FILE: &str = "/etc/salt/grains";
const EXTENSION_MODULES: &str = "/var/cache/salt/minion/extmods";

pub fn answer(context: &Context) -> Option<Outcome> {
    let minion = &*context.minion;
    if context.call.fun == "config.get" {
        let options = Value::map([
            ("conf_file", CONF_FILE.into()),
            ("extension_modules", EXTENSION_MODULES.into()),
        ]);
        return context.get_from(&options).map(Outcome::of);
    }
    let path = context.text(0, "path")?;
    let files = files(minion).into_iter();
    let mut files = files.filter(|(name, _)| glob_matches(&path, name));
    Some(match context.call.fun.as_str() {
        "file.file_exists" => Outcome::of(files.next().is_some()),
        "file.read" => match files.next() {
            Some((_, text)) => Outcome::of(text),
            None => Outcome::failure(format!("ERROR: there is no file {path}")),
        },
        // The pattern is ignored: each paragraph of a simulated file counts as one match.
        "file.grep" => {
            let mut hits = String::new();
            for (name, text) in files {
                hits.extend(text.split("\n\n").map(|hit| format!("{name}\0{hit}\0")));
            }
            Outcome::of(Value::map([
                ("retcode", i64::from(hits.is_empty()).into()),
                ("stdout", hits.into()),
                ("stderr", "".into()),
            ]))
        }
        _ => return None,
    })
}

fn files(minion: &Minion) -> Vec<(String, String)> {
    let mut files = minion.spec.files.clone();
    let mut add = |path: &str, head: &str, indent: &str, grains: &Value| {
        let entries = grains.as_map().unwrap_or_default().iter();
        let lines: String = entries
            .filter_map(|(name, value)| {
                let value = serde_json::to_string(value).ok()?;
                Some(format!("{indent}{}: {value}\n", name.python_str()))
            })
            .collect();
        if !lines.is_empty() {
            files.entry(path.into()).or_insert(format!("{head}{lines}"));
        }
    };
    add(CONF_FILE, "grains:\n", "  ", &minion.spec.config_grains);
    add(GRAINS_FILE, "", "", &minion.grains_file());
    files.into_iter().collect()
}
