//! Tells which words of a rendered file may be pillar values or secrets, so that they are not shown.
//!
//! A filter can change a value past recognition. So a word is shown only if it is found in what is
//! known to be harmless.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::{Datum, Read};
use crate::engine::call::redact::{self, MASK};
use crate::engine::data::value::Value;
use crate::engine::fleet::Side;

/// Where a word was found. Of several places, the last one here counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// Text that was loaded after the pillar was read, and may be made from it.
    Derived,
    Pillar,
    /// Grains, the id, and loaded files.
    Public,
    /// Any of these, under a key that suggests a secret.
    Secret,
}

/// The data that a rendering was given.
#[derive(Default)]
pub(super) struct Inputs {
    data: Vec<(Arc<Datum>, Origin)>,
    has_pillar: bool,
    words: OnceLock<Words>,
}

#[derive(Default)]
struct Words {
    /// In lower case.
    origins: HashMap<String, Origin>,
    has_secret: bool,
}

/// Two renderings with one text are the same, whatever they read.
impl Hash for Inputs {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Inputs {
    pub fn add_read(&mut self, read: &Read, datum: Arc<Datum>) {
        let is_pillar = matches!(read, Read::Path(Side::Pillar, _));
        let origin = match read {
            Read::Path(_, path) if path.iter().any(|it| redact::is_secret_word(it)) => {
                Origin::Secret
            }
            _ if is_pillar => Origin::Pillar,
            _ => Origin::Public,
        };
        self.has_pillar |= is_pillar;
        self.data.push((datum, origin));
    }

    pub fn add_loaded(&mut self, datum: Arc<Datum>) {
        let origin = match self.has_pillar {
            true => Origin::Derived,
            false => Origin::Public,
        };
        self.data.push((datum, origin));
    }

    /// Whether `text` has a word that only the pillar or a secret can have given.
    pub fn may_quote_pillar(&self, text: &str, source: &str) -> bool {
        !source.contains(text)
            && (self.has_pillar || self.words().has_secret)
            && !words(text).all(|it| self.is_shown(it, source, &[Origin::Public]))
    }

    /// A name up to its first part that a secret may have given, and then a mask. `None` if it
    /// has no such part.
    pub fn masked_name(&self, name: &str, source: &str) -> Option<String> {
        let is_harmless = |part: &&str| {
            part.chars()
                .all(|it| it.is_alphanumeric() || "./-_*".contains(it))
                && words(part)
                    .all(|it| self.is_shown(it, source, &[Origin::Public, Origin::Pillar]))
        };
        let parts = name.split_inclusive(['.', '/']);
        let harmless: String = parts.take_while(is_harmless).collect();
        (harmless != name && self.words().has_secret).then(|| harmless + MASK)
    }

    fn is_shown(&self, word: &str, source: &str, origins: &[Origin]) -> bool {
        let origin = || self.words().origins.get(&word.to_lowercase());
        has_word(source, word) || origin().is_some_and(|it| origins.contains(it))
    }

    fn words(&self) -> &Words {
        self.words.get_or_init(|| {
            let mut words = Words::default();
            for (datum, origin) in &self.data {
                words.add(&datum.value, *origin);
            }
            words
        })
    }
}

impl Words {
    fn add(&mut self, value: &Value, origin: Origin) {
        match value {
            Value::List(items) => {
                for it in items {
                    self.add(it, origin);
                }
            }
            Value::Map(entries) => {
                for (key, it) in entries {
                    let is_secret = key.as_str().is_some_and(redact::is_secret_word);
                    self.add(key, origin);
                    self.add(it, if is_secret { Origin::Secret } else { origin });
                }
            }
            // A switch such as `use_password: true` is no secret.
            Value::Nil | Value::Bool(_) if origin == Origin::Secret => {}
            _ => {
                self.has_secret |= origin == Origin::Secret;
                for word in words(&value.python_str()) {
                    let known = self.origins.entry(word.to_lowercase()).or_insert(origin);
                    *known = origin.max(*known);
                }
            }
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|it: char| !it.is_alphanumeric());
    parts.filter(|it| !it.is_empty())
}

fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}
