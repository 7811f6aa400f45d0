//! Python's `fnmatch`.

use super::symbols::{Class, NEVER, literal};
use super::{Answer, Automaton, TOO_COMPLEX};

pub const GLOB_SYNTAX: [char; 3] = ['*', '?', '['];

const ANCHORED: &str = r"(?s)\A";

pub enum Glob {
    Exact(String),
    Prefix(String),
    General(Option<regex::Regex>),
}

impl Glob {
    pub fn new(pattern: &str) -> Self {
        let stem = pattern.trim_end_matches('*');
        if stem.contains(GLOB_SYNTAX) {
            Self::General(regex::Regex::new(&translate(pattern)).ok())
        } else if stem == pattern {
            Self::Exact(stem.to_owned())
        } else {
            Self::Prefix(stem.to_owned())
        }
    }

    /// As [`Self::matches`], and quicker over many texts.
    pub fn for_many(&self) -> impl FnMut(&str) -> Answer {
        super::automaton::backed_by(self.automaton(), |text| self.matches(text))
    }

    pub fn automaton(&self) -> Option<Automaton> {
        Automaton::new(&match self {
            Self::Exact(whole) => regex::escape(whole) + r"\z",
            Self::Prefix(start) => regex::escape(start),
            Self::General(regex) => match regex.as_ref()?.as_str() {
                anchored if anchored.starts_with(ANCHORED) => anchored.into(),
                floating => format!("(?s:.)*{floating}"),
            },
        })
    }

    pub fn matches(&self, text: &str) -> Answer {
        Ok(match self {
            Self::Exact(whole) => text == whole,
            Self::Prefix(start) => text.starts_with(start.as_str()),
            Self::General(regex) => regex.as_ref().ok_or(TOO_COMPLEX)?.is_match(text),
        })
    }
}

/// A glob for exactly `text`.
pub fn escape_glob(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for char in text.chars() {
        if GLOB_SYNTAX.contains(&char) {
            out.extend(['[', char, ']'])
        } else {
            out.push(char)
        }
    }
    out
}

fn translate(pattern: &str) -> String {
    // Without the anchor or the star, the regex crate can search for the literal in between.
    let inner = pattern.trim_matches('*');
    let mut out = String::from(if pattern.starts_with('*') {
        "(?s)"
    } else {
        ANCHORED
    });
    let chars: Vec<_> = inner.chars().collect();
    let mut rest = &chars[..];
    while let Some((&char, after)) = rest.split_first() {
        rest = after;
        match char {
            '*' => out.push_str(".*"),
            '?' => out.push('.'),
            '[' if let Some(end) = class_end(rest) => {
                out.push_str(&class(&rest[..end]));
                rest = &rest[end + 1..];
            }
            _ => out.push_str(&literal(char.into())),
        }
    }
    if !pattern.ends_with('*') {
        out.push_str(r"\z");
    }
    out
}

fn class_end(body: &[char]) -> Option<usize> {
    let first = usize::from(body.first() == Some(&'!'));
    let after = body.get(first + 1..)?;
    Some(first + 1 + after.iter().position(|&char| char == ']')?)
}

fn class(body: &[char]) -> String {
    let mut class = Class::default();
    let mut rest = body;
    loop {
        let is_first = class.ranges.is_empty() && !class.negated;
        let opens = rest.len() == body.len();
        let (low, high, width) = match *rest {
            [] => break,
            // Python removes a reversed range from the text, so a `!` after it comes first.
            ['!', '-', high, ..] if is_first && !opens && '!' <= high => {
                class.negated = true;
                class.ranges.push(('-'.into(), '-'.into()));
                (high, high, 3)
            }
            ['!', '-', high, ..] if is_first && !opens => ('!', high, 3),
            ['!', ..] if is_first => {
                class.negated = true;
                rest = &rest[1..];
                continue;
            }
            [low, '-', high, ..] => (low, high, 3),
            [only, ..] => (only, only, 1),
        };
        if low <= high {
            class.ranges.push((low.into(), high.into()));
        }
        rest = &rest[width..];
    }
    match (class.ranges.is_empty(), class.negated) {
        (true, true) => ".".into(),
        (true, false) => NEVER.into(),
        _ => class.written(),
    }
}
