//! Reading and merging the master's configuration files in Salt's order.

use std::fs;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::engine::data::value::Value;
use crate::engine::data::yaml;
use crate::transport::error::plain;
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
    /// Each nodegroup that a file defines, in the order read, whether or not it survives.
    pub defined_groups: Vec<(String, PathBuf)>,
    /// The chain of includes being read.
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
        // `sudo -u` may leave HOME pointing at a folder that is closed to this user.
        if let Some(saltrc) = route.saltrc.as_ref().filter(|file| file.is_file()) {
            table.extend(loaded.required(saltrc)?);
        }
        Ok(Self { table, ..loaded })
    }

    /// A file that may be absent, but that Salt will not start on if it is broken.
    fn required(&mut self, path: &Path) -> Result<Table, Error> {
        self.file(path).map_err(|fault| match fault {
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
            Err(fault) if fault.kind() == NotFound => return Ok(Table::new()),
            Err(fault) => return Err(LoadError::Unreadable(unreadable(path, &fault))),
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
            // Skipping a file that Salt reads would give other settings than the master's.
            Err(fault) if fault.is_our_limit() => {
                return Err(LoadError::Unreadable(Error::config(format!(
                    "{shown}: {fault}. Salt may read this file, but saltscope cannot: write that part more simply"
                ))));
            }
            Err(fault) => return Err(LoadError::Invalid(format!("{shown}: {fault}"))),
        };
        let groups = table.get("nodegroups").map(super::nodegroups);
        let names = groups.into_iter().flat_map(IndexMap::into_keys);
        self.defined_groups
            .extend(names.map(|name| (name, path.to_owned())));
        Ok(table)
    }
}

fn unreadable(path: &Path, fault: &std::io::Error) -> Error {
    Error::config(format!(
        "cannot read the master's configuration, {}: {}. Run saltscope with sudo, or name the right folder with -c",
        path.display(),
        plain(fault)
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
    let patterns = patterns.as_list().unwrap_or(std::slice::from_ref(patterns));
    let mut paths = Vec::new();
    for pattern in patterns.iter().filter_map(Value::as_str) {
        let pattern = match (pattern.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => folder.join(pattern),
        };
        // Salt's globs do not recurse: two stars mean one.
        let pattern = pattern.to_string_lossy().replace("**", "*");
        let found = glob::glob_with(&pattern, options).into_iter().flatten();
        let mut found = found
            .collect::<Result<Vec<_>, _>>()
            .map_err(|fault| unreadable(fault.path(), fault.error()))?;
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
