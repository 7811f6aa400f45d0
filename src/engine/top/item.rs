//! A name in a top file or in an `include`, and what may be shown of it.

use std::sync::Arc;

use super::{File, Tree};
use crate::engine::data::value::{Place, Unknown};
use crate::engine::jinja::{Content, Node, Rendered};
use crate::engine::target::pattern::escape_glob;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Item {
    pub place: Place,
    pub env: Arc<str>,
    pub(super) name: Result<Arc<str>, Unknown>,
    /// What is shown in place of a name that may hold a secret.
    pub(super) masked_name: Option<Arc<str>>,
    pub doubt: Option<Unknown>,
    /// It is written as `env: name`.
    pub(super) is_in_map: bool,
}

impl Item {
    /// `None` if it is unknown.
    pub fn shown_name(&self) -> Option<&str> {
        let name = self.name.as_deref().ok()?;
        Some(self.masked_name.as_deref().unwrap_or(name))
    }

    pub fn has_secret(&self) -> bool {
        self.masked_name.is_some()
    }
}

/// A file as it was rendered for a minion.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    pub rendered: &'a Rendered,
    pub file: &'a File,
    pub tree: &'a Tree,
}

impl<'a> Document<'a> {
    /// The file before it was rendered.
    pub fn source(&self) -> &'a str {
        self.file.contents.text().unwrap_or_default()
    }

    /// `None` unless the node is a string or an unknown.
    pub fn item(&self, node: &Node, env: &str) -> Option<Item> {
        let (name, doubt): (Result<Arc<str>, _>, _) = match (&node.content, &node.known_start) {
            // Of `sites.{{ unknown }}`, it is known that it is one of `sites.*`.
            (Content::Unknown(unknown), Some(start)) => (
                Ok(format!("{}*", escape_glob(&start.replace('/', "."))).into()),
                Some(unknown.clone()),
            ),
            (Content::Unknown(unknown), None) => (Err(unknown.clone()), node.doubt.clone()),
            _ => (Ok(node.text()?.into()), node.doubt.clone()),
        };
        let roots = self.tree.environment(self.file.kind, env);
        let is_file = |name: &str| {
            roots.is_some_and(|it| it.find(name).is_some() || !it.matching(name).is_empty())
        };
        let unlisted = name.as_deref().ok().filter(|it| !is_file(it));
        Some(Item {
            place: node.place.clone(),
            env: self.environment(env),
            masked_name: unlisted.and_then(|it| self.masked(it)).map(Into::into),
            name,
            is_in_map: false,
            doubt,
        })
    }

    /// An environment that the roots lack gives nothing, so a mask can stand for its name everywhere.
    pub fn environment(&self, name: &str) -> Arc<str> {
        match self.tree.environment(self.file.kind, name) {
            Some(_) => name.into(),
            None => self.shown(name).into(),
        }
    }

    /// A name from the rendered text, for a message.
    pub fn shown(&self, name: &str) -> String {
        self.masked(name).unwrap_or_else(|| name.into())
    }

    pub fn masked(&self, name: &str) -> Option<String> {
        self.rendered.masked_name(name, self.source())
    }
}
