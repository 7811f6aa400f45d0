//! Expanding a nodegroup into words, as the `salt` command does.

use super::MAX_WORDS;
use super::words::{self, Operator};
use crate::engine::data::value::Value;
use crate::engine::protocol::master::Nodegroups;

/// Salt puts each level in parentheses, so this stays within the limit on those.
const MAX_DEPTH: usize = 32;
const REGEX_SYNTAX: [char; 8] = ['(', ')', '[', ']', '{', '}', '\\', '?'];

/// Each variant names the group that has the error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NodegroupError {
    #[error("refers to `{0}`, which does not exist")]
    Unknown(String),
    #[error("refers back to `{0}` in a loop")]
    Cyclic(String),
    #[error("cannot be sent: `{0}` is neither text nor a list")]
    Malformed(String),
    /// A list contains something other than text, which makes the `salt` command fail.
    #[error("cannot be sent: `{0}` lists a number that needs quotes")]
    NotText(String),
    #[error("is too large")]
    TooLarge,
}

pub struct Expansion {
    /// What Salt would send. A broken group adds no words.
    pub words: Vec<String>,
    pub error: Option<NodegroupError>,
}

pub fn expand(name: &str, groups: &Nodegroups) -> Expansion {
    // Salt joins the words and splits them again, so one item may become several words.
    let Expansion {
        words: items,
        error,
    } = expand_in_matcher(name, groups);
    let words = items.iter().flat_map(|item| words::split(item));
    Expansion {
        words: words.map(|(_, word)| word.to_owned()).collect(),
        error,
    }
}

/// As a top file's matcher expands it: each item of a list stays one word.
pub fn expand_in_matcher(name: &str, groups: &Nodegroups) -> Expansion {
    let mut expander = Expander {
        groups,
        open: Vec::new(),
        visited: 0,
        error: None,
    };
    let words = expander
        .group(name)
        .unwrap_or_else(|error| expander.note(error));
    Expansion {
        words,
        error: expander.error,
    }
}

/// The words of a definition, as written in the configuration.
pub fn items(definition: &Value) -> Option<Vec<String>> {
    Some(match definition {
        Value::Str(text) => words::split(text).map(|(_, word)| word.into()).collect(),
        _ => (definition.as_list()?.iter())
            .map(|item| item.python_str().into())
            .collect(),
    })
}

pub fn reference(word: &str) -> Option<&str> {
    word.strip_prefix("N@").filter(|name| !name.is_empty())
}

/// The single term that Salt builds from a group that seems to contain only names.
pub fn as_one_term(items: &[String]) -> Option<String> {
    let is_bare = |item: &String| {
        let has_prefix = matches!(item.as_bytes(), [b'A'..=b'Z', b'@', ..]);
        !has_prefix && !item.contains('*') && Operator::read(item).is_none()
    };
    let is_regex = items.iter().any(|item| item.contains(REGEX_SYNTAX));
    let prefix = if is_regex { "E@" } else { "L@" };
    (items.iter().all(is_bare)).then(|| format!("{prefix}{}", items.join(",")))
}

struct Expander<'a> {
    groups: &'a Nodegroups,
    open: Vec<&'a str>,
    visited: usize,
    error: Option<NodegroupError>,
}

impl Expander<'_> {
    fn group(&mut self, name: &str) -> Result<Vec<String>, NodegroupError> {
        let found = self.groups.get_key_value(name);
        let (name, definition) = found.ok_or_else(|| NodegroupError::Unknown(name.into()))?;
        if self.open.contains(&name.as_str()) {
            return Err(NodegroupError::Cyclic(name.clone()));
        }
        let items = items(definition).ok_or_else(|| NodegroupError::Malformed(name.clone()))?;
        let one_term = as_one_term(&items);
        self.visited += if one_term.is_some() { 1 } else { items.len() };
        if self.visited > MAX_WORDS || self.open.len() > MAX_DEPTH {
            return Err(NodegroupError::TooLarge);
        }

        let is_inner = !self.open.is_empty();
        let is_wrapped = is_inner || items.iter().any(|item| reference(item).is_some());
        let has_operator = items.iter().any(|item| Operator::read(item).is_some());
        let members = definition.as_list().unwrap_or_default();
        let takes_numbers = is_wrapped && (has_operator || !is_inner);
        if !takes_numbers && members.iter().any(|item| item.as_str().is_none()) {
            self.note(NodegroupError::NotText(name.clone()));
        }
        match one_term {
            Some(term) => Ok(vec![term]),
            None if is_wrapped => {
                self.open.push(name);
                let words = self.wrapped(items);
                self.open.pop();
                Ok(words)
            }
            None => Ok(items),
        }
    }

    fn wrapped(&mut self, items: Vec<String>) -> Vec<String> {
        let mut words = Vec::new();
        for item in items {
            match reference(&item) {
                Some(_) if self.visited > MAX_WORDS => drop(self.note(NodegroupError::TooLarge)),
                Some(name) => words.extend(self.group(name).unwrap_or_else(|it| self.note(it))),
                None => words.push(item),
            }
        }
        if !words.is_empty() {
            words.insert(0, "(".into());
            words.push(")".into());
        }
        words
    }

    fn note(&mut self, error: NodegroupError) -> Vec<String> {
        self.error.get_or_insert(error);
        Vec::new()
    }
}
