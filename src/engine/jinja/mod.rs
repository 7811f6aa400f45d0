//! Jinja as Salt renders it, without running anything.
//!
//! minijinja parses a template (`template`). Its own values differ from Python's, cannot be changed
//! by `do`, and cannot be unknown, so the syntax tree is evaluated here (`statements`,
//! `expressions`) over Python's objects (`object`).
//!
//! Every operation gives Jinja2's result, Jinja2's error, or an [`Unknown`]. An unknown flows on
//! like any value. Under an unknown condition both branches run: what they print is marked as
//! doubtful (`output`), and what they assign becomes unknown.

mod aliases;
mod arguments;
mod collections;
mod data;
mod document;
mod expressions;
mod filters;
mod format;
mod fuel;
mod imports;
mod object;
mod operators;
mod output;
mod predicates;
mod privacy;
mod regexes;
mod renderer;
mod salt;
mod sequences;
mod serializers;
mod statements;
mod strings;
mod template;

use std::sync::Arc;

pub use data::{Datum, ObjectCache};
pub use document::{Content, Node};
pub use imports::named_imports;
pub use output::Rendered;
pub use renderer::render;
pub use template::{Template, Whitespace};

use super::data::value::{Place, Unknown, Value};
use super::fleet::Side;
use super::protocol::publish::TargetKind;

/// The minion and the files that a template is rendered with.
pub trait Context<'t> {
    /// `None` if there is no such value.
    fn read(&mut self, read: &Read) -> Option<Arc<Datum>>;

    /// The template at this path in the roots. `None` if there is none.
    fn template(&mut self, path: &str) -> Option<&'t Template>;
}

/// All that can differ between two renderings of one template.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Read {
    Id,
    /// The release of the Salt that renders.
    Release,
    /// The value at a path of keys. See [`Datum::depth`].
    Path(Side, Vec<String>),
    /// Whether the minion matches this target.
    Matches(TargetKind, String),
    /// Whether this absolute path is a file on the machine that renders.
    IsFile(String),
    /// Salt's setting of this name on the machine that renders.
    Setting(String),
}

/// The file to render, and the variables that Salt gives it.
pub struct Source<'a> {
    /// Relative to its root.
    pub path: &'a str,
    /// Empty for a top file.
    pub sls: &'a str,
    pub saltenv: &'a str,
    /// The `defaults` of a pillar include.
    pub variables: &'a Value,
}

/// Why there is no result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Failure {
    /// Salt fails too. The message quotes no value, which may be a secret.
    Error(Place, String),
    Unknown(Unknown),
}

/// A template changed grains or pillar in place, so later files see other values there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Change {
    pub side: Side,
    /// `None` for any key.
    pub key: Option<String>,
    pub unknown: Unknown,
}
