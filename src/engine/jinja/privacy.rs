//! Tells which words of a rendered file may be pillar values or secrets, so that they are not shown.
//!
//! A filter can change a value past recognition. So a word is shown only if it is found in what is
//! known to be harmless.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use super::{Datum, Read};
use crate::engine::call::redact::{self, MASK};
use crate::engine::data::value::Value;
use crate::engine::fleet::Side;

/// A shorter secret is a part of too many names by chance.
const MIN_SECRET: usize = 4;

/// Where a value was found. Of several places for one word, the last one here counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// Under a key that suggests a secret.
    Secret,
    /// Text that was loaded after the pillar was read, and may be made from it.
    Derived,
    Pillar,
    /// Grains, the id, and loaded files.
    Public,
}

/// The data that a rendering was given.
#[derive(Default)]
pub(super) struct Inputs {
    data: Vec<(Arc<Datum>, Origin)>,
    /// The file's name, path and environment, which a template can print.
    names: String,
    /// What the template got from a variable or a key whose name suggests a secret.
    named_secrets: HashSet<String>,
    has_pillar: bool,
    words: OnceLock<Words>,
}

/// All in lower case.
#[derive(Default)]
struct Words {
    origins: HashMap<String, Origin>,
    secrets: HashSet<String>,
}

/// Two renderings with one text are the same, whatever they read.
impl Hash for Inputs {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Inputs {
    pub fn new(names: String) -> Self {
        Self {
            names,
            ..Self::default()
        }
    }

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
        let origin = if self.has_pillar {
            Origin::Derived
        } else {
            Origin::Public
        };
        self.data.push((datum, origin));
    }

    pub fn add_named(&mut self, name: &str, value: &str) {
        if redact::is_secret_word(name) {
            self.named_secrets.insert(value.into());
        }
    }

    /// Whether `text` has a secret, or a word that only the pillar can have given.
    pub fn may_quote_pillar(&self, text: &str, source: &str) -> bool {
        let is_public = |word| self.is_shown(word, source, Origin::Public);
        !source.contains(text)
            && (self.first_secret(text).is_some()
                || (self.has_pillar && !words(text).all(is_public)))
    }

    /// A name up to its first part that a secret may have given, and then a mask. `None` if it
    /// has no such part.
    pub fn masked_name(&self, name: &str, source: &str) -> Option<String> {
        if self.words().secrets.is_empty() {
            return None;
        }
        let is_plain =
            |it: char| it.is_alphanumeric() || "./-_*".contains(it) || source.contains(it);
        let (first_secret, mut end) = (self.first_secret(name).unwrap_or(name.len()), 0);
        let is_harmless = |part: &&str| {
            end += part.len();
            end <= first_secret
                && part.chars().all(is_plain)
                && words(part).all(|it| self.is_shown(it, source, Origin::Pillar))
        };
        let parts = name.split_inclusive(['.', '/']);
        let harmless: String = parts.take_while(is_harmless).collect();
        (harmless != name).then(|| harmless + MASK)
    }

    /// Where the first whole secret in `text` starts, in any letter case.
    fn first_secret(&self, text: &str) -> Option<usize> {
        let (text, secrets) = (text.to_ascii_lowercase(), self.words().secrets.iter());
        let long = secrets.filter(|it| it.len() >= MIN_SECRET);
        long.filter_map(|it| text.find(it)).min()
    }

    fn is_shown(&self, word: &str, source: &str, least: Origin) -> bool {
        let origin = || self.words().origins.get(&word.to_ascii_lowercase());
        has_word(source, word) || has_word(&self.names, word) || origin() >= Some(&least)
    }

    fn words(&self) -> &Words {
        self.words.get_or_init(|| {
            let mut words = Words::default();
            for (datum, origin) in &self.data {
                words.add(&datum.value, *origin);
            }
            for secret in &self.named_secrets {
                words.add(&secret.trim().into(), Origin::Secret);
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
            _ if origin == Origin::Secret => {
                self.secrets.insert(value.python_str().to_ascii_lowercase());
            }
            _ => {
                for word in words(&value.python_str()) {
                    let known = self.origins.entry(word.to_ascii_lowercase());
                    known
                        .and_modify(|it| *it = origin.max(*it))
                        .or_insert(origin);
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
