//! The Saltfile, in which a user keeps default options for Salt's commands.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, bail};

use super::Rights;
use crate::engine::data::value::Value;
use crate::engine::data::yaml;

pub struct Saltfile {
    pub path: PathBuf,
    /// Its section for `salt`.
    pub options: Vec<(String, Value)>,
}

impl Saltfile {
    /// Looks where `salt` looks.
    pub fn read(named: Option<&Path>, rights: Rights) -> anyhow::Result<Option<Saltfile>> {
        let in_home = env::home_dir().map(|home| home.join(".salt/Saltfile"));
        let mut usual = [Some("Saltfile".into()), in_home].into_iter().flatten();
        let named = named
            .map(PathBuf::from)
            .or(env::var_os("SALT_SALTFILE").map(Into::into));
        let path = named.or_else(|| usual.find(|path| path.is_file()));
        let Some(path) = path.filter(|path| !path.as_os_str().is_empty()) else {
            return Ok(None);
        };
        let unusable = || format!("cannot use the Saltfile {}", path.display());
        let text = rights.apply_to(|| fs::read_to_string(&path)).flatten();
        let file = yaml::load(&text.with_context(unusable)?).with_context(unusable)?;
        let section = match (&file, file.get("salt")) {
            (_, Some(Value::Map(options))) => options.clone(),
            (Value::Nil | Value::Map(_), None | Some(Value::Nil)) => Vec::new(),
            _ => bail!(
                "{}: write `salt:`, and under it `option: value`",
                unusable()
            ),
        };
        let options = section
            .into_iter()
            .map(|(name, value)| (name.python_str().into(), value));
        Ok(Some(Saltfile {
            options: options.collect(),
            path,
        }))
    }
}
