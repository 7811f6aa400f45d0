//! The stock functions that show where a minion's grains come from, and what their answers mean.
//!
//! Every return goes over the bus and into the job cache, and a configuration file can hold
//! secrets. So the minion's own `grep` cuts out the `grains` block, and from a module only names.

use std::collections::BTreeSet;

use crate::engine::data::value::Value;
use crate::engine::data::yaml;
use crate::engine::protocol::publish::{Call, PublishError};
use crate::engine::results::returns::headline;

/// A top-level `grains` key in YAML, up to its last indented line; or the same key in JSON.
const GRAINS_BLOCK: &str = concat!(
    r#"(?:\A(?:\xEF\xBB\xBF)?|\n)\K(?:grains[ \t]*:.*|["']grains["'][ \t]*:[ \t\r]*(?=\n))"#,
    r"(?:(?:\n[ \t\r]*(?:#.*)?)*?\n(?:[ \t]+[^\s#].*|\}[ \t\r]*(?=\n|\z)))*",
    r#"|\A\s*\{(?:("(?:[^"\\]|\\.)*+")|(\{(?:(?1)|(?2)|[^{}"])*+\})|[^{}"])*?"#,
    r#"\K"grains"\s*:\s*(?2)"#,
);

/// Names that Python code looks up in the grains, and names that it uses as keys.
const GRAIN_NAMES: &str = concat!(
    r#"[{,]\s*(?:#.*\s*)*\K["'][\w.-]+["']\s*:|["'][\w.-]+["']\]\s*=(?!=)|dict\(\s*\w+="#,
    r#"|["'][\w.-]+["'] (?:not )?in _*grains"#,
    r#"|grains_*(?:\.get\(\s*|\[)["'][\w.-]+["'](?!\]\s*=[^=])"#,
);

/// Why a part of a minion's disk could not be read.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Publish(#[from] PublishError),
    #[error("{0} got no answer")]
    NoAnswer(String),
    /// Holds the first line of the minion's answer.
    #[error("{0}")]
    Failed(String),
    #[error("expected a path, and got {0}")]
    NotAPath(String),
    #[error("{0}, {1}")]
    Yaml(String, yaml::Error),
    #[error("Salt trimmed the answer because of its size")]
    Trimmed,
    #[error("it has more than {0} includes")]
    TooManyIncludes(usize),
}

/// A function's return, or why there is none.
pub type Answer = Result<Value, ReadError>;

/// What a minion's disk says of its grains. Each part is an error where it could not be read.
#[derive(Clone, Debug)]
pub struct Disk {
    /// The main file's block, those of `minion.d`, and those that it includes. Each of the three
    /// replaces the one before it whole.
    pub config: Result<[Vec<Block>; 3], ReadError>,
    pub file: Result<Option<Block>, ReadError>,
    pub modules: Result<Vec<Module>, ReadError>,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub path: String,
    pub grains: Result<Value, yaml::Error>,
    /// A duplicate key that the minion ignores.
    pub repeated: Option<yaml::Error>,
}

/// What can be told of a `_grains` module without running it.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub path: String,
    pub sets: BTreeSet<String>,
    pub reads: BTreeSet<String>,
}

/// Where a minion keeps its files.
pub struct Places {
    main: String,
    folder: String,
}

pub fn live() -> Call {
    Call::new("grains.items", [])
}

/// One setting, without the fall-back on grains, pillar and the master's settings.
pub fn setting(name: &str) -> Call {
    let omitted = ["omit_pillar", "omit_master", "omit_grains"].into_iter();
    omitted.fold(Call::new("config.get", [name.into()]), |call, place| {
        call.with_keyword(place, true.into())
    })
}

pub fn exists(path: &str) -> Call {
    Call::new("file.file_exists", [path.into()])
}

pub fn contents(path: &str) -> Call {
    Call::new("file.read", [path.into()])
}

pub fn blocks_in(glob: &str) -> Call {
    grep(glob, GRAINS_BLOCK)
}

pub fn modules_in(extension_modules: &str) -> Call {
    grep(&format!("{extension_modules}/grains/*.py"), GRAIN_NAMES)
}

/// Reads each file as one record, and prints each match as `path NUL text NUL`.
fn grep(glob: &str, pattern: &str) -> Call {
    Call::new("file.grep", [glob.into(), pattern.into(), "-aoHPzZ".into()])
}

/// The path that a setting holds.
pub fn path(answer: Answer) -> Result<String, ReadError> {
    let value = answer?;
    let is_path = |text: &&str| text.starts_with('/') || text.get(1..2) == Some(":");
    let path = value.as_str().filter(is_path).map(str::to_owned);
    path.ok_or_else(|| ReadError::NotAPath(headline(&value)))
}

impl Block {
    /// Broken YAML is a finding, unless it only passes one of saltscope's own limits.
    pub fn new(path: String, grains: Result<Value, yaml::Error>) -> Result<Self, ReadError> {
        match grains {
            Err(error) if error.is_our_limit() => Err(ReadError::Yaml(path, error)),
            grains => Ok(Self {
                path,
                grains,
                repeated: None,
            }),
        }
    }
}

impl Places {
    pub fn new(conf_file: String) -> Self {
        let end = conf_file.rfind(['/', '\\']).map_or(0, |at| at + 1);
        Self {
            folder: conf_file[..end].to_owned(),
            main: conf_file,
        }
    }

    pub fn grains_file(&self) -> String {
        format!("{}grains", self.folder)
    }

    /// The globs for each part of [`Disk::config`], given the `include` setting.
    pub fn config(&self, include: &Value) -> [Vec<String>; 3] {
        let patterns = include.as_list().unwrap_or(std::slice::from_ref(include));
        let patterns = patterns
            .iter()
            .filter_map(Value::as_str)
            .filter(|glob| !glob.is_empty());
        let included = patterns.map(|glob| {
            if glob.starts_with(['/', '~']) {
                glob.to_owned()
            } else {
                format!("{}{glob}", self.folder)
            }
        });
        [
            vec![self.main.clone()],
            vec![format!("{}minion.d/*.conf", self.folder)],
            included.collect(),
        ]
    }
}

/// From the answer to [`blocks_in`].
pub fn blocks(answer: Answer) -> Result<Vec<Block>, ReadError> {
    let value = answer?;
    let hits = hits(&value)?;
    // Two blocks in one file are a duplicate key, which the loader should get to see.
    let blocks = hits.chunk_by(|a, b| a.0 == b.0).map(|hits| {
        let text: String = hits.iter().map(|(_, text)| format!("{text}\n")).collect();
        let is_json = text.starts_with("\"grains\"") && text.ends_with("}\n");
        let loaded = yaml::load(&if is_json { format!("{{{text}}}") } else { text });
        let grains = loaded.map(|mut block| block.remove("grains").unwrap_or_default());
        Block::new(hits[0].0.to_owned(), grains)
    });
    blocks.collect()
}

/// From the answer to [`contents`]. Since 3008, a minion reads this one file with stock PyYAML.
pub fn file(path: String, answer: Answer, live: &Value) -> Result<Block, ReadError> {
    let is_stock = super::release(live).is_some_and(|release| release.major >= 3008);
    match answer? {
        cut if cut.is_trimmed() => Err(ReadError::Trimmed),
        Value::Str(text) if is_stock => Ok(Block {
            repeated: yaml::load(&text)
                .err()
                .filter(|error| error.duplicate_key().is_some()),
            ..Block::new(path, yaml::load_stock(&text))?
        }),
        Value::Str(text) => Block::new(path, yaml::load(&text)),
        other => Err(ReadError::Failed(headline(&other))),
    }
}

/// From the answer to [`modules_in`].
pub fn modules(answer: Answer) -> Result<Vec<Module>, ReadError> {
    let value = answer?;
    let hits = hits(&value)?;
    let modules = hits.chunk_by(|a, b| a.0 == b.0).map(|hits| {
        let mut module = Module {
            path: hits[0].0.to_owned(),
            ..Module::default()
        };
        for (_, code) in hits {
            let name = code
                .split(['"', '\''])
                .nth(1)
                .or_else(|| code.strip_prefix("dict("));
            let name = name
                .unwrap_or_default()
                .trim_end_matches('=')
                .trim()
                .to_owned();
            if code.ends_with([':', '=']) {
                module.sets.insert(name)
            } else {
                module.reads.insert(name)
            };
        }
        module
    });
    Ok(modules.collect())
}

/// In the order in which a minion reads the files, which is not the order of its `grep`.
fn hits(result: &Value) -> Result<Vec<(&str, &str)>, ReadError> {
    let (Some(stdout), Some(stderr)) = (result.text("stdout"), result.text("stderr")) else {
        return Err(ReadError::Failed(headline(result)));
    };
    let is_missing = |line: &str| line.ends_with("No such file or directory");
    if let Some(complaint) = stderr.lines().find(|line| !is_missing(line)) {
        return Err(ReadError::Failed(headline(&complaint.into())));
    }
    if result.is_trimmed() {
        return Err(ReadError::Trimmed);
    }
    let mut fields = stdout.split('\0');
    let mut hits: Vec<_> = std::iter::from_fn(|| fields.next().zip(fields.next())).collect();
    hits.sort_by_key(|(path, _)| *path);
    Ok(hits)
}
