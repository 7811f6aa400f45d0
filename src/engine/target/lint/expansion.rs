//! Nodegroups and saved targets that are missing, broken, or misread by Salt.

use super::{Linter, Severity, did_you_mean, nearest, replaced};
use crate::engine::data::text::some_of;
use crate::engine::target::explain::quoted;
use crate::engine::target::nodegroup::{self, NodegroupError};
use crate::engine::target::program::{Origin, Problem, Word};
use crate::engine::target::term::{Term, TermKind};
use crate::engine::target::tree::{SyntaxErrorKind, Token};
use crate::engine::target::words::Operator;
use crate::engine::target::{Span, Target, TargetKind};

impl Linter<'_, '_> {
    pub(super) fn expansion(&mut self) {
        let program = &self.preview.program;
        for (span, problem) in &program.problems {
            if !self.reported.contains(span) {
                let (message, fix) = self.problem(span, problem);
                self.report(Severity::Error, span, message, fix);
            }
        }
        for words in program.typed_words() {
            if let [word] = words
                && word.origin == Origin::Nodegroup
            {
                self.misread_group(word);
            }
        }
    }

    fn problem(&self, span: &Span, problem: &Problem) -> (String, Option<Target>) {
        match problem {
            Problem::UnknownSaved(name) => {
                let names = self.evaluator.facts.saved.keys();
                self.unknown("saved target", name, names, span)
            }
            Problem::Nodegroup(name, NodegroupError::Unknown(missing)) if missing == name => {
                let groups = self.evaluator.master.nodegroups.iter();
                self.unknown("nodegroup", name, groups.flat_map(|it| it.keys()), span)
            }
            Problem::Nodegroup(_, NodegroupError::TooLarge) => {
                (Problem::TooManyWords.to_string(), None)
            }
            Problem::Nodegroup(..) => (problem.to_string(), self.written_out(span)),
            Problem::HiddenNodegroup(name) => {
                let words = self.items(name).map(|it| format!("( {} )", it.join(" ")));
                let fix = words.map(|words| replaced(&self.preview.target, span, &words));
                (problem.to_string(), fix)
            }
            _ => (problem.to_string(), None),
        }
    }

    fn unknown<'n>(
        &self,
        noun: &str,
        name: &str,
        names: impl Iterator<Item = &'n String>,
        span: &Span,
    ) -> (String, Option<Target>) {
        let names: Vec<_> = names.map(String::as_str).collect();
        let target = &self.preview.target;
        let meant = nearest(name.trim_start_matches("N@"), names.iter().copied());
        let advice = did_you_mean(meant).unwrap_or_else(|| {
            if names.is_empty() {
                "none is defined".into()
            } else {
                format!("there are {}", some_of(&names, 5))
            }
        });
        let fix = match meant {
            Some(meant) if target.text[span.clone()].ends_with(name) => Some(Target {
                text: replaced(target, &(span.end - name.len()..span.end), meant).text,
                ..target.clone()
            }),
            _ => None,
        };
        let message = format!("there is no {noun} `{}`; {advice}", quoted(name));
        (message, fix)
    }

    /// Reports a syntax error inside one group's definition.
    pub(super) fn broken_group(&mut self, word: &Word, error: SyntaxErrorKind) {
        let error = match error {
            SyntaxErrorKind::Adjacent => "has terms side by side, with no `or` between them",
            SyntaxErrorKind::Unclosed | SyntaxErrorKind::Unopened => "has unbalanced parentheses",
            _ => "has an operator that lacks a term",
        };
        let group = quoted(&self.preview.target.text[word.span.clone()]);
        let message = format!("the definition of `{group}` {error}, so Salt matches no minion");
        let fix = self.written_out(&word.span);
        self.report(Severity::Error, &word.span, message, fix);
    }

    /// The target with the group replaced by its usable words, corrected so that it parses.
    fn written_out(&self, span: &Span) -> Option<Target> {
        use Operator::{And, Close, Not, Open, Or};
        let words = self
            .preview
            .program
            .words
            .iter()
            .filter(|word| word.span == *span);
        let mut kept: Vec<&str> = vec![Open.text()];
        let mut depth = 1;
        let tokens = words.map(|word| (word.token, word.text.as_str()));
        let closings = std::iter::repeat((Token::Operator(Close), Close.text()));
        for (token, text) in tokens.chain(closings) {
            let wants_term = |kept: &[&str]| {
                matches!(
                    Operator::read(kept.last().unwrap_or(&"")),
                    Some(And | Or | Not | Open)
                )
            };
            match token {
                Token::Operator(And | Or) if wants_term(&kept) => continue,
                Token::Operator(Close) => {
                    while wants_term(&kept) && kept.last() != Some(&Open.text()) {
                        kept.pop();
                    }
                    depth -= 1;
                    if kept.pop_if(|last| *last == Open.text()).is_none() {
                        kept.push(text);
                    }
                    if depth == 0 {
                        break;
                    }
                    continue;
                }
                Token::Term(_) | Token::Operator(Open) if !wants_term(&kept) => {
                    kept.push(Or.text())
                }
                _ => {}
            }
            depth += usize::from(token == Token::Operator(Open));
            kept.push(text);
        }
        (!kept.is_empty()).then(|| replaced(&self.preview.target, span, &kept.join(" ")))
    }

    /// Reports a group that Salt wrongly turns into one list or regex.
    fn misread_group(&mut self, word: &Word) {
        let target = &self.preview.target;
        let typed = &target.text[word.span.clone()];
        let name = if target.kind == TargetKind::Nodegroup {
            typed
        } else {
            &typed["N@".len()..]
        };
        let Some(items) = self
            .items(name)
            .filter(|items| nodegroup::as_one_term(items).is_some())
        else {
            return;
        };
        let is_regex = word.text.starts_with("E@");
        let error = match &items[..] {
            [] => "is empty".into(),
            _ if items.iter().any(|item| Term::salt(item).kind != TermKind::Glob) => {
                "has a term with its own delimiter, which Salt reads as an id unless it is in parentheses".into()
            }
            [_, _, ..] if is_regex => format!("is joined into the single regex `{}`, including the commas", quoted(&word.text)),
            [only] if only.contains('?') && !only.contains(['(', '\\', '|', '$', '^']) => {
                format!("is read as the regex `{}`, in which `?` does not mean any character", quoted(&word.text))
            }
            _ => return,
        };
        let fix = (!items.is_empty())
            .then(|| replaced(target, &word.span, &format!("( {} )", items.join(" or "))));
        self.reported.push(word.span.clone());
        self.warn(&word.span, format!("the nodegroup `{name}` {error}"), fix);
    }

    fn items(&self, name: &str) -> Option<Vec<String>> {
        nodegroup::items(self.evaluator.master.nodegroups.as_ref()?.get(name)?)
    }
}
