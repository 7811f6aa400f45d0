//! Compound targets that do not parse, or that parse otherwise than was meant.

use super::{Linter, Severity, replaced};
use crate::engine::target::explain::quoted;
use crate::engine::target::program::{Origin, Word};
use crate::engine::target::term::{Compare, Term, TermKind};
use crate::engine::target::tree::{SyntaxErrorKind, Token};
use crate::engine::target::words::Operator;
use crate::engine::target::{MAX_NESTING, Span, Target, TargetKind};

impl Linter<'_, '_> {
    /// `(a or b)`, in which Salt sees the globs `(a` and `b)`.
    pub(super) fn tight_parentheses(&mut self) {
        let program = &self.preview.program;
        if program.kind != TargetKind::Compound {
            return;
        }
        let is_idle = |number: usize| self.preview.outcomes[number].hits.truth.yes.is_empty();
        let tight = program.term_words().filter(|&(number, _)| is_idle(number));
        let tight: Vec<_> = tight
            .filter_map(|(_, word)| Some((word, spaced(&word.text)?)))
            .collect();
        let Some((first, _)) = tight.first() else {
            return;
        };
        let mut fix = Some(self.preview.target.clone());
        for (word, spaced) in tight.iter().rev() {
            fix = fix
                .filter(|_| word.origin == Origin::Typed)
                .map(|fix| replaced(&fix, &word.span, spaced));
            self.settled.push(word.span.clone());
        }
        let message = format!(
            "a parenthesis needs a space on each side: Salt takes it as part of the name in `{}`",
            quoted(&first.text)
        );
        let is_cause = matches!(
            program.tree,
            Err((
                SyntaxErrorKind::Unclosed | SyntaxErrorKind::Unopened | SyntaxErrorKind::Adjacent,
                _
            ))
        );
        let severity = if is_cause {
            Severity::Error
        } else {
            Severity::Warning
        };
        self.report(severity, first.span.clone(), message, fix);
    }

    pub(super) fn syntax(&mut self) {
        let (program, target) = (&self.preview.program, &self.preview.target);
        let (Err((fault, at)), false) = (program.tree.clone(), self.has_error()) else {
            return;
        };
        let Some(word) = program.words.get(at) else {
            let message = "the target is empty; `*` selects every minion";
            return self.report(Severity::Error, 0..target.text.len(), message, None);
        };
        let before = at.checked_sub(1).map(|before| &program.words[before]);
        let is_inside = word.origin != Origin::Typed
            && (fault != SyntaxErrorKind::Adjacent && fault != SyntaxErrorKind::DoubleNot
                || before.is_some_and(|it| it.span == word.span));
        if is_inside && fault != SyntaxErrorKind::TooDeep {
            return self.broken_group(word, fault);
        }
        let without = |span: &Span| Some(removed(target, span));
        let (span, message, fix) = match (fault, before) {
            (SyntaxErrorKind::Adjacent, Some(before)) => self.adjacent(before, at),
            (SyntaxErrorKind::DoubleNot, Some(_)) if word.origin != Origin::Typed => {
                let group = &target.text[word.span.clone()];
                let fix = replaced(target, &word.span, &format!("( {group} )"));
                (
                    word.span.clone(),
                    format!("`{group}` starts with `not`, and Salt cannot read `not not`"),
                    Some(fix),
                )
            }
            (SyntaxErrorKind::DoubleNot, Some(before)) => {
                let span = before.span.start..word.span.end;
                (
                    span.clone(),
                    "Salt cannot read `not not`; leave both out".into(),
                    without(&span),
                )
            }
            (SyntaxErrorKind::EmptyParentheses, Some(before)) => {
                let span = before.span.start..word.span.end;
                (
                    span.clone(),
                    "the parentheses hold nothing".into(),
                    without(&span),
                )
            }
            (SyntaxErrorKind::Unclosed, _) => {
                let fix = Target::compound(format!("{} )", target.text.trim_end()));
                let message = "this `(` is never closed: the master would wait, and no minion would run the job";
                (word.span.clone(), message.into(), Some(fix))
            }
            (SyntaxErrorKind::Unopened, _) => (
                word.span.clone(),
                "this `)` closes nothing".into(),
                without(&word.span),
            ),
            (SyntaxErrorKind::TooDeep, _) => (
                word.span.clone(),
                format!("parentheses nest over {MAX_NESTING} deep; flatten the target"),
                None,
            ),
            _ => {
                let side = if word.text == "not" {
                    "after it"
                } else {
                    "on each side"
                };
                (
                    word.span.clone(),
                    format!("`{}` needs a term {side}", word.text),
                    without(&word.span),
                )
            }
        };
        let inside = program
            .words
            .iter()
            .filter(|it| span.start <= it.span.start && it.span.end <= span.end);
        self.settled.extend(inside.map(|word| word.span.clone()));
        let operators = program
            .words
            .iter()
            .filter(|word| meant_operator(word).is_some());
        self.settled.extend(operators.map(|word| word.span.clone()));
        self.report(Severity::Error, span, message, fix);
    }

    fn adjacent(&self, before: &Word, at: usize) -> (Span, String, Option<Target>) {
        let (program, target) = (&self.preview.program, &self.preview.target);
        let word = &program.words[at];
        if let Some((wrong, right)) = [word, before]
            .into_iter()
            .find_map(|it| Some((it, meant_operator(it)?)))
        {
            let all = program
                .words
                .iter()
                .rev()
                .filter_map(|it| Some((&it.span, meant_operator(it)?)));
            let fix = all.fold(target.clone(), |fix, (span, right)| {
                replaced(&fix, span, right)
            });
            let message = format!(
                "`{}` is a glob to Salt; the operator is `{right}`",
                wrong.text
            );
            return (wrong.span.clone(), message, Some(fix));
        }
        let term = |word: &Word| match word.token {
            Token::Term(number) if word.origin == Origin::Typed => Some(&program.terms[number]),
            _ => None,
        };
        let is_bare = |word: &&Word| {
            term(word).is_some_and(|it| it.engine == TermKind::Glob)
                && meant_operator(word).is_none()
        };
        let bare: Vec<_> = program.words[at..].iter().take_while(is_bare).collect();
        let span = before.span.start..bare.last().unwrap_or(&word).span.end;
        let parts = [before]
            .into_iter()
            .chain(bare.iter().copied())
            .map(|word| word.text.as_str());
        let parts: Vec<_> = parts.collect();
        let (message, joined) = match (term(before), bare.is_empty()) {
            (
                Some(Term {
                    engine: TermKind::List,
                    ..
                }),
                false,
            ) => {
                let names: Vec<_> = parts
                    .iter()
                    .map(|it| it.trim_matches(','))
                    .filter(|it| !it.is_empty())
                    .collect();
                (
                    "a space ends the list; separate its names with commas alone",
                    names.join(","),
                )
            }
            (
                Some(Term {
                    engine: engine @ (TermKind::Data(..) | TermKind::Return),
                    pattern,
                    delimiter,
                }),
                false,
            ) => {
                let space = if matches!(engine, TermKind::Data(_, Compare::Regex)) {
                    r"\s"
                } else {
                    "?"
                };
                let gap = if pattern.ends_with(delimiter) {
                    ""
                } else {
                    space
                };
                let joined = format!("{}{gap}{}", parts[0], parts[1..].join(space));
                (
                    "a space ends the term, and a compound target has no quoting",
                    joined.replace(['"', '\''], ""),
                )
            }
            (first, _) => {
                let is_on_ids = |term: Option<&Term>| {
                    term.is_some_and(|it| it.engine.side().is_none() && !it.engine.is_ours())
                };
                let operator = if is_on_ids(first) && is_on_ids(term(word)) {
                    " or "
                } else {
                    " and "
                };
                let rest = match (bare.len(), operator) {
                    (0, _) => target.text[word.span.clone()].to_owned(),
                    (2.., " and ") => format!("( {} )", parts[1..].join(" or ")),
                    _ => parts[1..].join(" or "),
                };
                let joined = [&target.text[before.span.clone()], &rest].join(operator);
                // A bare `or` would escape the `and` or `not` beside it, and widen the target.
                let sides = (
                    target.text[..span.start].split_whitespace().last(),
                    target.text[span.end..].split_whitespace().next(),
                );
                let stands_alone = matches!(sides, (None, None) | (Some("("), Some(")")));
                let joined = if operator == " or " && !stands_alone {
                    format!("( {joined} )")
                } else {
                    joined
                };
                ("two terms need `and` or `or` between them", joined)
            }
        };
        (
            span.clone(),
            message.into(),
            Some(replaced(target, &span, &joined)),
        )
    }
}

/// The word with its outer parentheses set apart, if it has any that it does not itself need.
fn spaced(word: &str) -> Option<String> {
    let (not, rest) = match word.strip_prefix("not(") {
        Some(_) => word.split_at("not".len()),
        None => ("", word),
    };
    let inner = rest.trim_start_matches('(');
    let opens = rest.len() - inner.len();
    let unescaped = inner
        .replace(r"\\", "")
        .replace(r"\(", "")
        .replace(r"\)", "_");
    let trailing = unescaped.len() - unescaped.trim_end_matches(')').len();
    let excess = unescaped
        .matches(')')
        .count()
        .saturating_sub(unescaped.matches('(').count());
    // `(web|db)1` is a regex in the wrong place, not a group.
    if opens + excess == 0 || excess > trailing || (inner.contains('|') && !inner.contains('@')) {
        return None;
    }
    let (opening, closing) = ("( ".repeat(opens), " )".repeat(excess));
    Some(
        format!("{not} {opening}{}{closing}", &inner[..inner.len() - excess])
            .trim()
            .to_owned(),
    )
}

fn meant_operator(word: &Word) -> Option<&'static str> {
    let operator = match word.text.to_lowercase().as_str() {
        _ if word.origin != Origin::Typed || matches!(word.token, Token::Operator(_)) => {
            return None;
        }
        "&" | "&&" => Operator::And,
        "|" | "||" => Operator::Or,
        "!" => Operator::Not,
        other => Operator::read(other)?,
    };
    Some(operator.text())
}

fn removed(target: &Target, span: &Span) -> Target {
    let (before, after) = (&target.text[..span.start], &target.text[span.end..]);
    Target::compound(format!("{} {}", before.trim_end(), after.trim_start()).trim())
}
