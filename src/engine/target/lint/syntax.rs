//! Compound targets that do not parse, or that parse in an unintended way.

use super::{Linter, Severity, has_error, replaced};
use crate::engine::target::catalog::is_listable;
use crate::engine::target::explain::quoted;
use crate::engine::target::program::{Origin, Word};
use crate::engine::target::term::{Compare, Term, TermKind};
use crate::engine::target::tree::SyntaxErrorKind::*;
use crate::engine::target::tree::Token;
use crate::engine::target::words::Operator;
use crate::engine::target::{MAX_NESTING, Span, Target, TargetKind};

impl Linter<'_, '_> {
    /// `(a or b)`, in which Salt sees the globs `(a` and `b)`.
    pub(super) fn tight_parentheses(&mut self) {
        let program = &self.preview.program;
        if program.kind != TargetKind::Compound {
            return;
        }
        let is_idle = |number: usize| self.preview.truth(number).yes.is_empty();
        let tight = program.term_words().filter(|&(number, _)| is_idle(number));
        let tight: Vec<_> = tight
            .filter_map(|(_, word)| Some((word, spaced(&word.text)?)))
            .collect();
        let Some((first, _)) = tight.first() else {
            return;
        };
        let is_typed = tight.iter().all(|(word, _)| word.origin == Origin::Typed);
        let mut fix = is_typed.then(|| self.preview.target.clone());
        for (word, spaced) in tight.iter().rev() {
            fix = fix.map(|fix| replaced(&fix, &word.span, spaced));
            self.reported.push(word.span.clone());
        }
        let message = format!(
            "a parenthesis needs a space on each side: Salt reads it as part of the name in `{}`",
            quoted(&first.text)
        );
        let severity = match program.tree {
            Err((Unclosed | Unopened | Adjacent, _)) => Severity::Error,
            _ => Severity::Warning,
        };
        self.report(
            severity,
            &first.span,
            message,
            fix.filter(|it| is_balanced(&it.text)),
        );
    }

    pub(super) fn syntax(&mut self) {
        let (program, target) = (&self.preview.program, &self.preview.target);
        let (Err((error, at)), false) = (program.tree.clone(), has_error(&self.diagnostics)) else {
            return;
        };
        let Some(word) = program.words.get(at) else {
            let message = "the target is empty; `*` selects every minion";
            return self.report(Severity::Error, &(0..target.text.len()), message, None);
        };
        let before = at.checked_sub(1).map(|before| &program.words[before]);
        let is_inside = word.origin != Origin::Typed
            && (error != Adjacent && error != DoubleNot
                || before.is_some_and(|it| it.span == word.span));
        if is_inside && error != TooDeep {
            return self.broken_group(word, error);
        }
        let at_word = |message: String, fix| (word.span.clone(), message, fix);
        let remove =
            |span: Span, message: String| (span.clone(), message, Some(removed(target, &span)));
        let pair = before.unwrap_or(word).span.start..word.span.end;
        let (span, message, fix) = match (error, before) {
            (Adjacent, Some(before)) => self.adjacent(before, at),
            (DoubleNot, Some(_)) if word.origin != Origin::Typed => {
                let group = &target.text[word.span.clone()];
                let fix = replaced(target, &word.span, &format!("( {group} )"));
                let message =
                    format!("`{group}` starts with `not`, and Salt cannot read `not not`");
                at_word(message, Some(fix))
            }
            (DoubleNot, Some(_)) => remove(pair, "Salt cannot read `not not`; remove both".into()),
            (EmptyParentheses, Some(_)) => remove(pair, "the parentheses are empty".into()),
            (Unclosed, _) => {
                let fix = Target::compound(format!("{} )", target.text.trim_end()));
                let message = "this `(` is never closed: the master would wait, and no minion would run the job";
                at_word(message.into(), Some(fix))
            }
            (Unopened, _) => remove(word.span.clone(), "this `)` has no matching `(`".into()),
            (TooDeep, _) => at_word(
                format!("parentheses are nested over {MAX_NESTING} deep; flatten the target"),
                None,
            ),
            _ if word.text == "not" => {
                remove(word.span.clone(), "`not` needs a term after it".into())
            }
            _ => remove(
                word.span.clone(),
                format!("`{}` needs a term on each side", word.text),
            ),
        };
        let inside = program
            .words
            .iter()
            .filter(|it| span.start <= it.span.start && it.span.end <= span.end);
        self.reported.extend(inside.map(|word| word.span.clone()));
        let operators = program
            .words
            .iter()
            .filter(|word| meant_operator(word).is_some());
        self.reported
            .extend(operators.map(|word| word.span.clone()));
        self.report(Severity::Error, &span, message, fix);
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
                "Salt reads `{}` as a glob; the operator is `{right}`",
                wrong.text
            );
            return (wrong.span.clone(), message, Some(fix));
        }
        let term = |word: &Word| match word.token {
            Token::Term(number) if word.origin == Origin::Typed => Some(&program.terms[number]),
            _ => None,
        };
        let is_bare = |word: &&Word| {
            term(word).is_some_and(|it| it.kind == TermKind::Glob) && meant_operator(word).is_none()
        };
        let bare: Vec<_> = program.words[at..].iter().take_while(is_bare).collect();
        let span = before.span.start..bare.last().unwrap_or(&word).span.end;
        let parts = [before]
            .into_iter()
            .chain(bare.iter().copied())
            .map(|word| word.text.as_str());
        let parts: Vec<_> = parts.collect();
        let (message, joined) = match (term(before), bare.is_empty()) {
            (Some(term), false) if term.kind == TermKind::List => {
                let names: Vec<_> = parts
                    .iter()
                    .map(|it| it.trim_matches(','))
                    .filter(|it| !it.is_empty())
                    .collect();
                (
                    "a space ends the list; separate the names with commas only",
                    names.join(","),
                )
            }
            (Some(term), false) if matches!(term.kind, TermKind::Data(..) | TermKind::Return) => {
                let space = match term.kind {
                    TermKind::Data(_, Compare::Regex) => r"\s",
                    _ => "?",
                };
                let gap = if term.pattern.ends_with(&term.delimiter) {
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
            // As from pasted lines of ids.
            _ if parts.len() > 2
                && [before].iter().chain(&bare).all(|it| {
                    is_bare(it) && term(it).is_some_and(Term::is_literal) && is_listable(&it.text)
                }) =>
            {
                ("several ids need a list", format!("L@{}", parts.join(",")))
            }
            (first, _) => {
                let is_on_ids = |term: Option<&Term>| {
                    term.is_some_and(|it| it.kind.side().is_none() && !it.kind.is_ours())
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
                // Without parentheses, `or` would bind looser than an adjacent `and` or `not`, and
                // widen the target.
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
        let fix = replaced(target, &span, &joined);
        (span, message.into(), Some(fix))
    }
}

fn is_balanced(compound: &str) -> bool {
    let depth = compound
        .split_whitespace()
        .try_fold(0_usize, |depth, word| match word {
            "(" => Some(depth + 1),
            ")" => depth.checked_sub(1),
            _ => Some(depth),
        });
    depth == Some(0)
}

/// The word with spaces around its outer parentheses. `None` if they are part of the pattern.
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
