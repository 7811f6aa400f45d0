//! A target with its nodegroups and saved targets expanded, and parsed.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::term::{COLON, Term, TermKind};
use super::tree::{SyntaxError, SyntaxErrorKind, Token, Tree};
use super::words::{self, Operator, Span};
use super::{MAX_LENGTH, MAX_NESTING, MAX_PATTERN, MAX_WORDS, Target, TargetKind, nodegroup};
use crate::engine::MinionId;
use crate::engine::data::text::number;
use crate::engine::fleet::Fleet;
use crate::engine::protocol::master::Nodegroups;
use crate::engine::protocol::publish::{TargetBody, WireTarget};

#[derive(Clone, Debug)]
pub struct Program {
    /// The type that is sent to the master. Never a nodegroup.
    pub kind: TargetKind,
    /// The chosen delimiter, which the master honours even where minions do not.
    pub delimiter: String,
    pub words: Vec<Word>,
    pub terms: Vec<Term>,
    pub tree: Result<Tree, SyntaxError>,
    /// What could not be expanded, and where it was typed.
    pub problems: Vec<(Span, Problem)>,
}

#[derive(Clone, Debug)]
pub struct Word {
    pub token: Token,
    pub text: String,
    /// The span of the typed word that this word is, or was expanded from.
    pub span: Span,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Typed,
    Nodegroup,
    Saved,
}

/// Why a target could not be expanded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("the target is over {} MiB long; split it", MAX_LENGTH >> 20)]
    TooLong,
    #[error(
        "the target expands to over {} words, or nests its groups too deeply; put ids in one `L@` list",
        number(MAX_WORDS)
    )]
    TooManyWords,
    #[error("a pattern is over {} KiB long; put ids in a list, with -L or `L@`", MAX_PATTERN >> 10)]
    PatternTooLong,
    #[error("the delimiter is empty; remove --delimiter to split at colons")]
    EmptyDelimiter,
    #[error("the master's nodegroups cannot be read from here; type the group's terms instead")]
    NodegroupsUnreadable,
    #[error("the nodegroup `{0}` {1}; fix it in the master's configuration")]
    Nodegroup(String, nodegroup::NodegroupError),
    #[error(
        "the nodegroup `{0}` has `N@` inside a list item of several words, which would reach minions unexpanded; make each word a separate item"
    )]
    HiddenNodegroup(String),
    #[error("there is no saved target `{0}`")]
    UnknownSaved(String),
    #[error("the saved target `{0}` refers to itself; save it again")]
    CyclicSaved(String),
    /// No word of a compound can express the saved target's type or delimiter.
    #[error("the saved target `{0}` cannot be used in a compound; save it again with -C")]
    InexpressibleSaved(String),
}

impl Problem {
    fn is_limit(&self) -> bool {
        matches!(
            self,
            Self::TooLong | Self::TooManyWords | Self::PatternTooLong
        )
    }
}

impl Default for Program {
    fn default() -> Self {
        Builder::new(None, &BTreeMap::new()).finish(TargetKind::Compound, COLON)
    }
}

impl Program {
    pub fn new(
        target: &Target,
        nodegroups: Option<&Nodegroups>,
        saved: &BTreeMap<String, Target>,
    ) -> Self {
        let mut builder = Builder::new(nodegroups, saved);
        let whole = 0..target.text.len();
        if target.text.len() > MAX_LENGTH {
            builder.problems.push((whole, Problem::TooLong));
        } else if target.kind == TargetKind::Compound {
            for (span, word) in words::split(&target.text) {
                builder.add_typed(word, &span, Origin::Typed);
            }
        } else {
            builder.add_whole(target, &whole, Origin::Typed);
        }
        builder.finish(target.kind, &target.delimiter)
    }

    /// Parses a published target. Without `nodegroups`, as on a minion, `N@` words are dropped.
    pub fn published(target: &WireTarget, nodegroups: Option<&Nodegroups>) -> Self {
        let saved = BTreeMap::new();
        let mut builder = Builder::new(nodegroups, &saved);
        let whole = match (target.kind, &target.body) {
            (TargetKind::Compound, body) => {
                let words: Vec<_> = match body {
                    TargetBody::Text(text) => words::split(text).map(|(_, word)| word).collect(),
                    TargetBody::Words(words) => words.iter().map(String::as_str).collect(),
                };
                for word in words {
                    builder.add_word(word, Term::salt, &(0..0), Origin::Typed);
                }
                None
            }
            (TargetKind::List, TargetBody::Words(ids)) => {
                Some(Term::ids(ids.iter().map(String::as_str)))
            }
            (TargetKind::List, TargetBody::Text(text)) => Some(Term::new(TermKind::List, text)),
            (kind, TargetBody::Text(text)) => Some(Term::of_kind(kind, text, &target.delimiter)),
            (_, TargetBody::Words(_)) => None,
        };
        if let Some(term) = whole {
            builder.add_term(term, String::new(), &(0..0), Origin::Typed);
        }
        builder.finish(target.kind, &target.delimiter)
    }

    /// The words that are terms, with each term's number.
    pub fn term_words(&self) -> impl Iterator<Item = (usize, &Word)> {
        self.words.iter().filter_map(|word| match word.token {
            Token::Term(number) => Some((number, word)),
            Token::Operator(_) => None,
        })
    }

    /// For each term, whether it is under an odd number of `not`s.
    pub fn negations(&self) -> Vec<bool> {
        let mut negations = vec![false; self.terms.len()];
        if let Ok(tree) = &self.tree {
            tree.each_term(false, &mut |number, negated| negations[number] = negated);
        }
        negations
    }

    /// The words, in one run for each word that was typed.
    pub fn typed_words(&self) -> impl Iterator<Item = &[Word]> {
        self.words.chunk_by(|one, next| one.span == next.span)
    }

    /// Names that a list asks for but that have no accepted key.
    pub fn missing(&self, fleet: &Fleet) -> Vec<MinionId> {
        let wanted = self
            .terms
            .iter()
            .zip(self.negations())
            .filter(|(_, negated)| !negated);
        let mut seen = HashSet::new();
        (wanted.flat_map(|(term, _)| term.names()))
            .filter(|name| !name.is_empty() && fleet.find(name).is_none() && seen.insert(*name))
            .map(MinionId::from)
            .collect()
    }

    /// The runs of words that `and` binds before an `or` beside them does.
    pub fn implied_groups(&self) -> Vec<Range<usize>> {
        use Operator::{And, Close, Not, Open, Or};
        #[derive(Default)]
        struct Level {
            start: usize,
            has_and: bool,
            has_or: bool,
        }
        let mut groups = Vec::new();
        let mut levels = vec![Level::default()];
        let tokens = self
            .words
            .iter()
            .map(|word| word.token)
            .chain([Token::Operator(Close)]);
        for (at, token) in tokens.enumerate() {
            let (Token::Operator(operator), Some(level)) = (token, levels.last_mut()) else {
                continue;
            };
            level.has_or |= operator == Or;
            if matches!(operator, Or | Close) && level.has_and && level.has_or {
                groups.push(level.start..at);
            }
            match operator {
                And => level.has_and = true,
                Not => level.has_and |= at > level.start,
                Or => (level.start, level.has_and) = (at + 1, false),
                Open => levels.push(Level {
                    start: at + 1,
                    ..Level::default()
                }),
                Close => drop(levels.pop()),
            }
        }
        groups
    }

    pub fn is_past_limits(&self) -> bool {
        matches!(self.tree, Err((SyntaxErrorKind::TooDeep, _)))
            || self.problems.iter().any(|(_, it)| it.is_limit())
    }

    pub fn has(&self, wanted: impl Fn(TermKind) -> bool) -> bool {
        self.terms.iter().any(|term| wanted(term.kind))
    }

    /// Whether Salt 3008 treats the target as only for resources, so that minions ignore it.
    pub fn is_for_resources(&self) -> bool {
        !self.has(|kind| !matches!(kind, TermKind::Resource | TermKind::Manager))
    }

    /// The delimiter, if the master splits at it but minions do not.
    pub fn ignored_delimiter(&self) -> Option<&str> {
        let is_ignored = matches!(self.kind, TargetKind::PillarPcre | TargetKind::PillarExact);
        (is_ignored && self.delimiter != COLON).then_some(&self.delimiter)
    }
}

pub fn parse(words: &[Word]) -> Result<Tree, SyntaxError> {
    Tree::parse(&words.iter().map(|word| word.token).collect::<Vec<_>>())
}

/// Whether `wanted` occurs in `words` outside all parentheses.
pub fn has_top_level(words: &[Word], wanted: Operator) -> bool {
    let mut depth = 0;
    words.iter().any(|word| {
        depth += i32::from(word.token == Token::Operator(Operator::Open));
        depth -= i32::from(word.token == Token::Operator(Operator::Close));
        depth == 0 && word.token == Token::Operator(wanted)
    })
}

struct Builder<'a> {
    nodegroups: Option<&'a Nodegroups>,
    saved: &'a BTreeMap<String, Target>,
    open_saved: Vec<&'a str>,
    words: Vec<Word>,
    terms: Vec<Term>,
    problems: Vec<(Span, Problem)>,
    /// Words seen and bytes kept, which bound the work that any expansion can cause.
    steps: usize,
    length: usize,
}

impl<'a> Builder<'a> {
    fn new(nodegroups: Option<&'a Nodegroups>, saved: &'a BTreeMap<String, Target>) -> Self {
        Self {
            nodegroups,
            saved,
            open_saved: Vec::new(),
            words: Vec::new(),
            terms: Vec::new(),
            problems: Vec::new(),
            steps: 0,
            length: 0,
        }
    }

    fn finish(mut self, kind: TargetKind, delimiter: &str) -> Program {
        if let Some(limit) = self.problems.iter().find(|(_, it)| it.is_limit()) {
            self.problems = vec![limit.clone()];
            self.words.clear();
            self.terms.clear();
        }
        Program {
            kind: match kind {
                TargetKind::Nodegroup => TargetKind::Compound,
                other => other,
            },
            delimiter: delimiter.to_owned(),
            tree: parse(&self.words),
            words: self.words,
            terms: self.terms,
            problems: self.problems,
        }
    }

    fn add_whole(&mut self, target: &Target, span: &Span, origin: Origin) {
        let term = Term::of_kind(target.kind, &target.text, &target.delimiter);
        if matches!(term.kind, TermKind::Data(..)) && target.delimiter.is_empty() {
            return self.report(span, Problem::EmptyDelimiter);
        }
        let text = term.label();
        self.add_term(term, text, span, origin);
    }

    fn add_typed(&mut self, word: &str, span: &Span, origin: Origin) {
        self.add_word(word, Term::typed, span, origin);
    }

    fn add_word(&mut self, word: &str, read: fn(&str) -> Term, span: &Span, origin: Origin) {
        self.steps += 1;
        if self.steps > MAX_WORDS {
            if self.steps == MAX_WORDS + 1 {
                self.report(span, Problem::TooManyWords);
            }
            return;
        }
        match Operator::read(word) {
            Some(operator) => self.push(Token::Operator(operator), word.into(), span, origin),
            None => self.add_term(read(word), word.into(), span, origin),
        }
    }

    fn add_term(&mut self, term: Term, text: String, span: &Span, origin: Origin) {
        self.length += term.pattern.len();
        let problem = match term.kind {
            _ if self.length > MAX_LENGTH => Problem::TooLong,
            TermKind::Nodegroup => return self.add_nodegroup(term.pattern, span, origin),
            TermKind::Saved => return self.add_saved(term.pattern, span),
            kind if term.pattern.len() <= MAX_PATTERN
                || matches!(kind, TermKind::List | TermKind::Ids) =>
            {
                self.push(Token::Term(self.terms.len()), text, span, origin);
                return self.terms.push(term);
            }
            _ => Problem::PatternTooLong,
        };
        self.report(span, problem);
    }

    fn add_nodegroup(&mut self, name: String, span: &Span, origin: Origin) {
        let Some(groups) = self.nodegroups else {
            return self.report(span, Problem::NodegroupsUnreadable);
        };
        let origin = if origin == Origin::Saved {
            origin
        } else {
            Origin::Nodegroup
        };
        let expansion = nodegroup::expand(&name, groups);
        let mut problem = (expansion.error).map(|error| Problem::Nodegroup(name.clone(), error));
        for word in expansion.words {
            match nodegroup::reference(&word) {
                Some(_) => _ = problem.get_or_insert(Problem::HiddenNodegroup(name.clone())),
                None => self.add_word(&word, Term::salt, span, origin),
            }
        }
        self.problems
            .extend(problem.map(|problem| (span.clone(), problem)));
    }

    fn add_saved(&mut self, name: String, span: &Span) {
        let Some((name, target)) = self.saved.get_key_value(&name) else {
            return self.report(span, Problem::UnknownSaved(name));
        };
        if self.open_saved.len() > MAX_NESTING {
            return self.report(span, Problem::TooManyWords);
        }
        if self.open_saved.contains(&name.as_str()) {
            return self.report(span, Problem::CyclicSaved(name.clone()));
        }
        self.open_saved.push(name);
        self.add_typed("(", span, Origin::Saved);
        if target.kind == TargetKind::Compound {
            for (_, word) in words::split(&target.text) {
                self.add_typed(word, span, Origin::Saved);
            }
        } else {
            let term = Term::of_kind(target.kind, &target.text, &target.delimiter);
            if term.kind != TermKind::Ids && term.word().is_none() {
                self.report(span, Problem::InexpressibleSaved(name.clone()));
            }
            self.add_whole(target, span, Origin::Saved);
        }
        self.add_typed(")", span, Origin::Saved);
        self.open_saved.pop();
    }

    fn report(&mut self, span: &Span, problem: Problem) {
        self.problems.push((span.clone(), problem));
    }

    fn push(&mut self, token: Token, text: String, span: &Span, origin: Origin) {
        let span = span.clone();
        self.words.push(Word {
            token,
            text,
            span,
            origin,
        });
    }
}
