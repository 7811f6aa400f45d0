//! Reads and merges the master's configuration files in Salt's order.

use std::fs;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::one_or_many;
use crate::engine::data::value::Value;
use crate::engine::data::yaml;
use crate::transport::error::error_text;
use crate::transport::{Error, LocalRoute};

const MAX_FILE_BYTES: u64 = 64 << 20;

type Table = IndexMap<String, Value>;

/// Everything that the files set, before defaults.
#[derive(Debug, Default)]
pub struct Loaded {
    pub table: Table,
    pub files: Vec<PathBuf>,
    /// Includes that Salt leaves out, and why.
    pub skipped: Vec<String>,
    /// Each nodegroup definition with its file, in reading order, including overridden ones.
    pub defined_groups: Vec<(String, PathBuf)>,
    /// The stack of includes being read, to detect cycles.
    open: Vec<PathBuf>,
}

enum LoadError {
    Unreadable(Error),
    Invalid(String),
}

impl Loaded {
    pub fn read(route: &LocalRoute) -> Result<Self, Error> {
        let mut loaded = Self::default();
        let main = route.config_dir.join("master");
        let mut table = loaded.required(route.main_file.as_ref().unwrap_or(&main))?;
        let stages = [
            (table.get("default_include").cloned()).unwrap_or("master.d/*.conf".into()),
            table.get("include").cloned().unwrap_or_default(),
        ];
        for patterns in stages {
            // A stage replaces whole settings; only files within one stage are merged.
            table.extend(loaded.stage(&patterns, &main)?);
        }
        // `sudo -u` may leave HOME pointing at a folder that this user cannot read.
        if let Some(saltrc) = route.saltrc.as_ref().filter(|file| file.is_file()) {
            table.extend(loaded.required(saltrc)?);
        }
        Ok(Self { table, ..loaded })
    }

    /// Reads a file that may be missing, but that stops Salt from starting if it is invalid.
    fn required(&mut self, path: &Path) -> Result<Table, Error> {
        self.file(path).map_err(|error| match error {
            LoadError::Unreadable(error) => error,
            LoadError::Invalid(problem) => Error::config(format!(
                "{problem}. Correct the file: Salt cannot start on it either"
            )),
        })
    }

    fn stage(&mut self, patterns: &Value, including: &Path) -> Result<Table, Error> {
        let mut merged = Table::new();
        for path in matches(patterns, including)? {
            let real = path.canonicalize().unwrap_or_else(|_| path.clone());
            if self.open.contains(&real) {
                return Err(Error::config(format!(
                    "{} includes itself. Narrow the `include` in {}",
                    path.display(),
                    including.display()
                )));
            }
            let mut table = match self.file(&path) {
                Ok(table) => table,
                Err(LoadError::Unreadable(error)) => return Err(error),
                Err(LoadError::Invalid(problem)) => {
                    self.skipped.push(format!(
                        "{problem}. Salt skips the whole file, and so does saltscope: correct it"
                    ));
                    continue;
                }
            };
            if let Some(patterns) = table.get("include").cloned() {
                self.open.push(real);
                table.extend(self.stage(&patterns, &path)?);
                self.open.pop();
            }
            for (key, value) in table {
                merge(merged.entry(key).or_default(), value);
            }
        }
        Ok(merged)
    }

    fn file(&mut self, path: &Path) -> Result<Table, LoadError> {
        let shown = path.display();
        let bytes = match crate::transport::files::read(path, MAX_FILE_BYTES) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == NotFound => return Ok(Table::new()),
            Err(error) => return Err(LoadError::Unreadable(unreadable(path, &error))),
        };
        self.files.push(path.to_owned());
        let text = String::from_utf8(bytes).map_err(|_| {
            LoadError::Invalid(format!(
                "{shown} is not saved as UTF-8, which Salt requires"
            ))
        })?;
        let table: Table = match yaml::load(&text) {
            Ok(Value::Map(entries)) => entries
                .into_iter()
                .map(|(key, value)| (key.python_str().into_owned(), value))
                .collect(),
            Ok(other) if !other.is_truthy() => Table::new(),
            Ok(_) => {
                let problem = format!("{shown} does not hold `name: value` settings");
                return Err(LoadError::Invalid(problem));
            }
            // If we skipped a file that Salt reads, our settings would differ from the master's.
            Err(error) if error.is_our_limit() => {
                return Err(LoadError::Unreadable(Error::config(format!(
                    "{shown}: {error}. Salt may read this file, but saltscope cannot: write that part more simply"
                ))));
            }
            Err(error) => return Err(LoadError::Invalid(format!("{shown}: {error}"))),
        };
        let groups = table.get("nodegroups").map(super::nodegroups);
        let names = groups.into_iter().flat_map(IndexMap::into_keys);
        self.defined_groups
            .extend(names.map(|name| (name, path.to_owned())));
        Ok(table)
    }
}

fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    Error::config(format!(
        "cannot read the master's configuration, {}: {}. Run saltscope with sudo, or name the right folder with -c",
        path.display(),
        error_text(error)
    ))
}

/// The files that one glob, or a list of them, names.
fn matches(patterns: &Value, including: &Path) -> Result<Vec<PathBuf>, Error> {
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let folder = including.parent().unwrap_or(Path::new(""));
    let folder = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy()));

    let mut paths = Vec::new();
    for pattern in one_or_many(patterns).iter().filter_map(Value::as_str) {
        let pattern = match (pattern.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => folder.join(pattern),
        };
        // Salt's globs do not recurse: two stars mean one.
        let pattern = pattern.to_string_lossy().replace("**", "*");
        let found = glob::glob_with(&pattern, options).into_iter().flatten();
        let mut found = found
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| unreadable(error.path(), error.error()))?;
        found.retain(|path| fs::metadata(path).is_ok_and(|file| file.is_file()));
        found.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        paths.extend(found);
    }
    Ok(paths)
}

/// Maps merge deeply, a list gains the items that it lacks, and anything else is replaced.
fn merge(old: &mut Value, new: Value) {
    match (old, new) {
        (Value::Map(old), Value::Map(new)) => {
            for (key, value) in new {
                match old.iter_mut().find(|(name, _)| *name == key) {
                    Some((_, old)) => merge(old, value),
                    None => old.push((key, value)),
                }
            }
        }
        (Value::List(old), Value::List(mut new)) => {
            new.retain(|item| !old.contains(item));
            old.extend(new);
        }
        (old, new) => *old = new,
    }
}
