//! Tells which words of a rendered file may be pillar values, so that they are not shown.

use std::cmp::Reverse;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Datum, Read};
use crate::engine::call::redact::{self, MASK};
use crate::engine::data::value::Value;
use crate::engine::fleet::Side;

/// A shorter text is a part of too many names by chance.
const MIN_SECRET: usize = 4;

/// The data that a rendering was given.
#[derive(Default)]
pub(super) struct Inputs {
    /// Grains, the id, and loaded files.
    public: Vec<Arc<Datum>>,
    /// Each with whether its path suggests a secret.
    pillar: Vec<(Arc<Datum>, bool)>,
}

/// Two renderings with one text are the same, whatever they read.
impl Hash for Inputs {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Inputs {
    pub fn add_read(&mut self, read: &Read, datum: Arc<Datum>) {
        match read {
            Read::Path(Side::Pillar, path) => {
                let is_secret = path.iter().any(|key| redact::is_secret_word(key));
                self.pillar.push((datum, is_secret));
            }
            _ => self.public.push(datum),
        }
    }

    /// Text that is loaded after the pillar was read may have been made from it.
    pub fn add_loaded(&mut self, datum: Arc<Datum>) {
        self.public.extend(self.pillar.is_empty().then_some(datum));
    }

    /// Whether `text` has a word that only the pillar can have given, changed by a filter or not.
    pub fn may_quote_pillar(&self, text: &str, source: &str) -> bool {
        let is_public = |word: &str| {
            words(source).any(|it| it == word)
                || self.public.iter().any(|it| has_word(&it.value, word))
        };
        !self.pillar.is_empty() && !source.contains(text) && !words(text).all(is_public)
    }

    /// `text` with each value masked that the pillar has under a name that suggests a secret.
    pub fn without_secrets(&self, text: &str) -> String {
        let mut secrets = Vec::new();
        for (datum, is_secret) in &self.pillar {
            add_secrets(&mut secrets, &datum.value, *is_secret);
        }
        secrets.retain(|it| it.len() >= MIN_SECRET);
        // One may be a part of another.
        secrets.sort_by_key(|it| Reverse(it.len()));
        let mask = |text: String, secret: &String| text.replace(secret, MASK);
        secrets.iter().fold(text.to_owned(), mask)
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|it: char| !it.is_alphanumeric());
    parts.filter(|it| !it.is_empty())
}

fn has_word(value: &Value, word: &str) -> bool {
    match value {
        Value::List(items) => items.iter().any(|it| has_word(it, word)),
        Value::Map(entries) => entries
            .iter()
            .any(|(key, it)| has_word(key, word) || has_word(it, word)),
        _ => words(&value.python_str()).any(|it| it.eq_ignore_ascii_case(word)),
    }
}

/// With the forms that a name is likely to have them in.
fn add_secrets(secrets: &mut Vec<String>, value: &Value, is_secret: bool) {
    match value {
        Value::List(items) => {
            for it in items {
                add_secrets(secrets, it, is_secret);
            }
        }
        Value::Map(entries) => {
            for (key, it) in entries {
                let is_secret = is_secret || key.as_str().is_some_and(redact::is_secret_word);
                add_secrets(secrets, it, is_secret);
            }
        }
        Value::Str(_) | Value::Int(_) if is_secret => {
            let it = value.python_str();
            secrets.extend([
                it.to_lowercase(),
                it.to_uppercase(),
                it.replace('/', "."),
                it.into(),
            ]);
        }
        _ => {}
    }
}
