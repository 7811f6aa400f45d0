//! Python's `fnmatch`.

use std::sync::OnceLock;

use super::symbols::Class;
use super::{Answer, ShortGlob, TOO_COMPLEX};

pub const GLOB_SYNTAX: [char; 3] = ['*', '?', '['];

pub enum Glob {
    Exact(String),
    Prefix(String),
    General(Box<General>),
}

pub struct General {
    pattern: String,
    short: Option<ShortGlob>,
    /// For what `short` cannot answer. It is slow to compile.
    regex: OnceLock<Option<regex::Regex>>,
}

pub(super) enum Part {
    Star,
    One(Class),
}

impl Glob {
    pub fn new(pattern: &str) -> Self {
        let stem = pattern.trim_end_matches('*');
        if stem.contains(GLOB_SYNTAX) {
            Self::General(Box::new(General {
                pattern: pattern.to_owned(),
                short: ShortGlob::new(parts(pattern)),
                regex: OnceLock::new(),
            }))
        } else if stem == pattern {
            Self::Exact(stem.to_owned())
        } else {
            Self::Prefix(stem.to_owned())
        }
    }

    /// `None` if it is too long.
    pub fn short(&self) -> Option<ShortGlob> {
        match self {
            Self::Exact(whole) => ShortGlob::new(whole.chars().map(only)),
            Self::Prefix(start) => ShortGlob::new(start.chars().map(only).chain([Part::Star])),
            Self::General(general) => ShortGlob::new(parts(&general.pattern)),
        }
    }

    #[inline]
    pub fn matches(&self, text: &str) -> Answer {
        match self {
            Self::Exact(whole) => Ok(text == whole),
            Self::Prefix(start) => Ok(text.starts_with(start.as_str())),
            Self::General(general) => {
                let quick = general
                    .short
                    .as_ref()
                    .and_then(|it| it.matches(text.as_bytes()));
                quick.map_or_else(|| general.matches_by_regex(text), Ok)
            }
        }
    }
}

impl General {
    fn matches_by_regex(&self, text: &str) -> Answer {
        let compile = || regex::Regex::new(&translate(&self.pattern)).ok();
        let regex = self.regex.get_or_init(compile);
        Ok(regex.as_ref().ok_or(TOO_COMPLEX)?.is_match(text))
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

fn parts(pattern: &str) -> impl Iterator<Item = Part> {
    let (chars, mut at): (Vec<_>, _) = (pattern.chars().collect(), 0);
    std::iter::from_fn(move || {
        let (&char, rest) = chars.get(at..)?.split_first()?;
        at += 1;
        Some(match char {
            '*' => Part::Star,
            '?' => Part::One(Class {
                negated: true,
                ..Class::default()
            }),
            '[' if let Some(end) = class_end(rest) => {
                at += end + 1;
                Part::One(class(&rest[..end]))
            }
            _ => only(char),
        })
    })
}

fn only(char: char) -> Part {
    Part::One(Class {
        ranges: vec![(char.into(), char.into())],
        ..Class::default()
    })
}

fn translate(pattern: &str) -> String {
    // Without the anchor or the star, the regex crate can search for the literal in between.
    let mut out = String::from(if pattern.starts_with('*') {
        "(?s)"
    } else {
        r"(?s)\A"
    });
    for part in parts(pattern.trim_matches('*')) {
        match part {
            Part::Star => out.push_str(".*"),
            Part::One(class) => out.push_str(&class.written()),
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

fn class(body: &[char]) -> Class {
    let mut class = Class::default();
    let mut rest = body;
    loop {
        let is_first = class.ranges.is_empty() && !class.negated;
        let opens = rest.len() == body.len();
        let (low, high, width) = match *rest {
            [] => return class,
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_glob_agrees_with_the_regex() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut some = |parts: &[&str], most| {
            let count = random.usize(..most);
            String::from_iter((0..count).map(|_| parts[random.usize(..parts.len())]))
        };
        let syntax = [
            "a", "b", "*", "*", "*", "?", "[ab]", "[!a]", "[b-a]", "[!b-a]", "[", "]", "A", "é",
        ];
        let mut matched = 0;
        for _ in 0..1000 {
            // These reach the limit of 64 characters, from both sides.
            let padding = some(&["a"], 2).repeat(61);
            let pattern = padding.clone() + &some(&syntax, 7);
            let regex = regex::Regex::new(&translate(&pattern)).unwrap();
            let glob = Glob::new(&pattern);
            let lowering = glob.short().map(ShortGlob::lowering);
            for _ in 0..30 {
                let text =
                    padding.clone() + &some(&["a", "a", "a", "b", "b", "A", "[", "\n", "é"], 8);
                let expected = regex.is_match(&text);
                assert_eq!(glob.matches(&text), Ok(expected), "{pattern:?} on {text:?}");
                if let Some(answer) = lowering.as_ref().and_then(|it| it.matches(text.as_bytes())) {
                    assert_eq!(
                        answer,
                        regex.is_match(&text.to_lowercase()),
                        "{pattern:?} on {text:?}"
                    );
                }
                matched += usize::from(expected);
            }
        }
        assert!(matched > 2000, "{matched}");
    }
}
