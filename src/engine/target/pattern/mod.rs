//! Python's globs and regexes, translated for Rust's regex crates.

mod automaton;
mod glob;
mod python;
mod short_glob;
mod symbols;

use std::cell::{Cell, OnceCell};

use fancy_regex::RegexBuilder;

pub use self::automaton::Automaton;
pub use self::glob::{GLOB_SYNTAX, Glob, escape_glob};
pub use self::python::{RegexError, Validity};
use self::python::{TextKind, translate};
pub use self::short_glob::ShortGlob;

/// Backtracking steps for the first try on a value. This is enough for any normal pattern.
const SMALL_BUDGET: usize = 1_000;
const LARGE_BUDGET: usize = 100_000;
/// How many values may use the large budget. This bounds a whole scan of the fleet.
const MAX_LARGE_TRIES: usize = 200;

pub const OUT_OF_BUDGET: &str = "the pattern takes too many steps to evaluate";
const TOO_COMPLEX: &str = "the pattern is too large or too unusual to evaluate";

/// Whether a text matches, or why that is unknown.
pub type Answer = Result<bool, &'static str>;

/// A pattern as Python's `re.match` applies it: anchored at the start only.
pub struct Regex {
    pub validity: Validity,
    source: String,
    /// By [`TextKind`], then by budget. Most scans compile only the first.
    compiled: [[OnceCell<Option<fancy_regex::Regex>>; 2]; 2],
    large_tries: Cell<usize>,
}

impl Regex {
    pub fn new(source: &str) -> Result<Self, RegexError> {
        Ok(Self {
            validity: translate(source, TextKind::Plain)?.1,
            source: source.to_owned(),
            compiled: Default::default(),
            large_tries: Cell::new(MAX_LARGE_TRIES),
        })
    }

    pub fn matches(&self, text: &str) -> Answer {
        let kind = TextKind::of(text);
        let run = |tier: usize, budget| -> Result<_, &str> {
            let cell = &self.compiled[kind as usize][tier];
            let regex = cell.get_or_init(|| self.compile(kind, budget));
            Ok(regex.as_ref().ok_or(TOO_COMPLEX)?.is_match(text).ok())
        };
        if let Some(answer) = run(0, SMALL_BUDGET)? {
            return Ok(answer);
        }
        let left = self.large_tries.get().checked_sub(1);
        self.large_tries.set(left.ok_or(OUT_OF_BUDGET)?);
        run(1, LARGE_BUDGET)?.ok_or(OUT_OF_BUDGET)
    }

    /// As [`Self::matches`], and quicker over many texts.
    pub fn for_many(&self) -> impl FnMut(&str) -> Answer {
        let mut automaton = self.automaton();
        move |text| {
            let answer = automaton.as_mut().and_then(|it| it.matches(text.bytes()));
            answer.map_or_else(|| self.matches(text), Ok)
        }
    }

    pub fn automaton(&self) -> Option<Automaton> {
        let (body, Validity::Always) = translate(&self.source, TextKind::Plain).ok()? else {
            return None;
        };
        Automaton::new(&body)
    }

    fn compile(&self, kind: TextKind, budget: usize) -> Option<fancy_regex::Regex> {
        let (body, _) = translate(&self.source, kind).ok()?;
        let mut builder = RegexBuilder::new(&format!(r"\A(?:{body})"));
        builder.backtrack_limit(budget).build().ok()
    }
}

/// A regex as Python's `re.search` applies it. `None` unless every Python accepts it, and we do.
pub fn searcher(source: &str) -> Option<fancy_regex::Regex> {
    let (body, Validity::Always) = translate(source, TextKind::Any).ok()? else {
        return None;
    };
    RegexBuilder::new(&body)
        .backtrack_limit(LARGE_BUDGET)
        .build()
        .ok()
}

/// A Python regex for exactly `text`. It is one word, and means the same once lower-cased.
pub fn escape_regex(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for char in text.chars() {
        if super::words::is_space(char) || crate::engine::data::text::is_active(char) {
            out.push_str(&match u32::from(char) {
                code @ ..=0xff => format!("\\x{code:02x}"),
                code => format!("\\u{code:04x}"),
            });
            continue;
        }
        if r"\.^$*+?{}[]|()".contains(char) {
            out.push('\\');
        }
        out.push(char);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runaway_regex_gives_up() {
        let regex = Regex::new(r"(a*)*\1b").unwrap();
        assert_eq!(regex.matches("aab"), Ok(true));
        assert_eq!(
            regex.matches(&format!("{}cb", "a".repeat(60))),
            Err(OUT_OF_BUDGET)
        );
    }

    #[test]
    fn an_automaton_agrees_with_the_general_matcher() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut some = |parts: &[&str]| {
            let count = random.usize(..5);
            String::from_iter((0..count).map(|_| parts[random.usize(..parts.len())]))
        };
        #[rustfmt::skip]
        let syntax = [
            "a", "b", "1", ".", "*", "?", "+", "$", "^", "|", "[ab]", "[!a]", "[^a]", "(a|1)", "{2}", r"\b", r"\B", r"\w",
            r"\d", r"\s", r"\Z", r"\A", "(?m)", "(?i)", "(?s)", "(?!a)", "é",
        ];
        let mut answered = 0;
        for _ in 0..1500 {
            let pattern = some(&syntax);
            let Ok(regex) = Regex::new(&pattern) else {
                continue;
            };
            let mut automaton = regex.automaton();
            for _ in 0..12 {
                let text = some(&["a", "a", "b", "A", "1", ".", " ", "\n", "é"]);
                if let Some(answer) = automaton.as_mut().and_then(|it| it.matches(text.bytes())) {
                    assert_eq!(Ok(answer), regex.matches(&text), "{pattern:?} on {text:?}");
                    answered += 1;
                }
            }
        }
        assert!(answered > 4_000, "{answered}");
    }

    #[test]
    fn an_escaped_text_matches_itself_and_is_one_word() {
        let text = "a.b (c)|[d]\n\u{a0}é\\";
        let pattern = escape_regex(text);
        assert!(!pattern.contains(char::is_whitespace));
        assert_eq!(Regex::new(&pattern).unwrap().matches(text), Ok(true));
        assert_eq!(
            Regex::new(&escape_regex("a.b")).unwrap().matches("axb"),
            Ok(false)
        );
    }
}
