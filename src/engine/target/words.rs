//! Splits a target into words, and classifies them.

use std::ops::Range;

use super::term::{Term, TermKind};
use super::{Target, TargetKind};

/// A range of bytes in a target's text.
pub type Span = Range<usize>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Operator {
    And,
    Or,
    Not,
    #[strum(serialize = "(")]
    Open,
    #[strum(serialize = ")")]
    Close,
}

impl Operator {
    pub fn read(word: &str) -> Option<Self> {
        word.parse().ok()
    }

    pub fn text(self) -> &'static str {
        self.into()
    }
}

/// The role of a part of a target, for syntax highlighting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Operator,
    Parenthesis,
    /// Such as `G@` or `ret@`.
    Prefix,
    /// A path into grains or pillar, or a job, with its last delimiter.
    Path,
    Pattern,
}

/// Whitespace as Python defines it.
pub fn is_space(char: char) -> bool {
    char.is_whitespace() || ('\x1c'..='\x1f').contains(&char)
}

pub fn split(text: &str) -> impl Iterator<Item = (Span, &str)> {
    let words = text.split(is_space).filter(|word| !word.is_empty());
    words.map(move |word| (span_of(word, text), word))
}

/// The range of `part` in `whole`. `part` must be a slice of `whole`.
pub fn span_of(part: &str, whole: &str) -> Span {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// The parts of a target, in order. Only whitespace is left out.
pub fn highlight(target: &Target) -> Vec<(Span, Role)> {
    let mut spans = Vec::new();
    if target.kind != TargetKind::Compound {
        let term = Term::of_kind(target.kind, &target.text, &target.delimiter);
        add_term(&mut spans, 0..target.text.len(), &target.text, &term);
        return spans;
    }
    for (span, word) in split(&target.text) {
        match Operator::read(word) {
            Some(Operator::Open | Operator::Close) => spans.push((span, Role::Parenthesis)),
            Some(_) => spans.push((span, Role::Operator)),
            None => add_term(&mut spans, span, word, &Term::typed(word)),
        }
    }
    spans
}

fn add_term(spans: &mut Vec<(Span, Role)>, span: Span, word: &str, term: &Term) {
    let pattern = match term.kind {
        TermKind::Ids => word,
        _ => &term.pattern,
    };
    let path_start = span.end - pattern.len();
    let path_length = match term.kind {
        TermKind::Data(..) | TermKind::Job | TermKind::Return => {
            let last = pattern.rfind(&term.delimiter);
            last.map_or(pattern.len(), |at| at + term.delimiter.len())
        }
        _ => 0,
    };
    let parts = [
        (span.start..path_start, Role::Prefix),
        (path_start..path_start + path_length, Role::Path),
        (path_start + path_length..span.end, Role::Pattern),
    ];
    spans.extend(parts.into_iter().filter(|(span, _)| !span.is_empty()));
}
