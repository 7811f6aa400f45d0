//! Nodegroups and saved targets that are missing, broken, or not what they seem.

use super::{Linter, Severity, did_you_mean, nearest, replaced};
use crate::engine::data::text::{number, some_of};
use crate::engine::target::explain::quoted;
use crate::engine::target::nodegroup::{self, NodegroupError};
use crate::engine::target::program::{Origin, Problem, Word};
use crate::engine::target::term::{Term, TermKind};
use crate::engine::target::tree::{self, Token};
use crate::engine::target::words::Operator;
use crate::engine::target::{MAX_LENGTH, MAX_PATTERN, MAX_WORDS, Span, Target, TargetKind};

impl Linter<'_, '_> {
    pub(super) fn expansion(&mut self) {
        let program = &self.preview.program;
        for (span, problem) in &program.problems {
            if !self.settled.contains(span) {
                let (message, fix) = self.problem(span, problem);
                self.report(Severity::Error, span.clone(), message, fix);
            }
        }
        for words in program.typed_words() {
            if let [
                word @ Word {
                    origin: Origin::Nodegroup,
                    ..
                },
            ] = words
            {
                self.misread_group(word);
            }
        }
    }

    fn problem(&self, span: &Span, problem: &Problem) -> (String, Option<Target>) {
        let message = match problem {
            Problem::TooLong => {
                format!("the target is over {} MiB long; split it", MAX_LENGTH >> 20)
            }
            Problem::TooManyWords
            | Problem::Nodegroup {
                fault: NodegroupError::TooLarge,
                ..
            } => format!(
                "the target expands to over {} words, or nests its groups too deeply; put ids in one `L@` list",
                number(MAX_WORDS)
            ),
            Problem::PatternTooLong => {
                format!(
                    "a pattern is over {} KiB long; put ids in a list, with -L or `L@`",
                    MAX_PATTERN >> 10
                )
            }
            Problem::EmptyDelimiter => {
                "the delimiter is empty; leave out --delimiter to cut at colons".into()
            }
            Problem::NodegroupsUnreadable => {
                "the master's nodegroups cannot be read from here; write the group's terms out"
                    .into()
            }
            Problem::CyclicSaved(name) => {
                format!("the saved target `{name}` refers to itself; save it anew")
            }
            Problem::UnspeakableSaved(name) => format!(
                "the saved target `{name}` has no form within a compound; save it anew with -C"
            ),
            Problem::UnknownSaved(name) => {
                let names = self.evaluator.facts.saved.keys();
                return self.unknown(
                    "saved target",
                    name,
                    names.map(String::as_str).collect(),
                    span,
                );
            }
            Problem::Nodegroup {
                name,
                fault: NodegroupError::Unknown(culprit),
            } if culprit == name => {
                let names = self
                    .evaluator
                    .master
                    .nodegroups
                    .iter()
                    .flat_map(|groups| groups.keys());
                return self.unknown("nodegroup", name, names.map(String::as_str).collect(), span);
            }
            Problem::Nodegroup { name, fault } => {
                let fault = match fault {
                    NodegroupError::Unknown(culprit) => {
                        format!("refers to `{culprit}`, which does not exist")
                    }
                    NodegroupError::Cyclic(culprit) => {
                        format!("leads back to `{culprit}` in a circle")
                    }
                    NodegroupError::NotText(culprit) => {
                        format!("cannot be sent: `{culprit}` lists a number that needs quotes")
                    }
                    NodegroupError::Malformed(culprit) => {
                        format!("cannot be sent: `{culprit}` is neither text nor a list")
                    }
                    NodegroupError::TooLarge => "is too large".into(),
                };
                let message = format!(
                    "the nodegroup `{name}` {fault}; mend it in the master's configuration"
                );
                return (message, self.written_out(span));
            }
            Problem::HiddenNodegroup { name } => {
                let message = format!(
                    "the nodegroup `{name}` has `N@` inside a list item of several words, which would reach minions unexpanded; give each word an item of its own"
                );
                let fix = self
                    .items(name)
                    .map(|items| format!("( {} )", items.join(" ")));
                return (
                    message,
                    fix.map(|words| replaced(&self.preview.target, span, &words)),
                );
            }
        };
        (message, None)
    }

    fn unknown(
        &self,
        noun: &str,
        name: &str,
        names: Vec<&str>,
        span: &Span,
    ) -> (String, Option<Target>) {
        let target = &self.preview.target;
        let meant = nearest(name.trim_start_matches("N@"), names.iter().copied());
        let advice = did_you_mean(meant).unwrap_or_else(|| {
            if names.is_empty() {
                "none is defined".into()
            } else {
                format!("there are {}", some_of(&names, 5))
            }
        });
        let fix = meant
            .filter(|_| target.text[span.clone()].ends_with(name))
            .map(|meant| Target {
                text: replaced(target, &(span.end - name.len()..span.end), meant).text,
                ..target.clone()
            });
        (
            format!("there is no {noun} `{}`; {advice}", quoted(name)),
            fix,
        )
    }

    /// A fault of grammar within one group's own words.
    pub(super) fn broken_group(&mut self, word: &Word, fault: tree::SyntaxErrorKind) {
        let fault = match fault {
            tree::SyntaxErrorKind::Adjacent => "has terms side by side, with no `or` between them",
            tree::SyntaxErrorKind::Unclosed | tree::SyntaxErrorKind::Unopened => {
                "has unbalanced parentheses"
            }
            _ => "has an operator that lacks a term",
        };
        let group = quoted(&self.preview.target.text[word.span.clone()]);
        let message = format!("the definition of `{group}` {fault}, so Salt matches nobody");
        self.report(
            Severity::Error,
            word.span.clone(),
            message,
            self.written_out(&word.span),
        );
    }

    /// The target with what is left of a group in its place, made to parse.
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

    /// A group that Salt turned into one list or regex, although it holds something else.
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
        let fault = match &items[..] {
            [] => "is empty".into(),
            _ if items.iter().any(|item| Term::salt(item).engine != TermKind::Glob) => {
                "has a term with its own delimiter, which Salt takes for an id unless it is in parentheses".into()
            }
            [_, _, ..] if is_regex => format!("is joined into the one regex `{}`, commas and all", quoted(&word.text)),
            [only] if only.contains('?') && !only.contains(['(', '\\', '|', '$', '^']) => {
                format!("is read as the regex `{}`, in which `?` does not stand for a character", quoted(&word.text))
            }
            _ => return,
        };
        let fix = (!items.is_empty())
            .then(|| replaced(target, &word.span, &format!("( {} )", items.join(" or "))));
        self.settled.push(word.span.clone());
        self.report(
            Severity::Warning,
            word.span.clone(),
            format!("the nodegroup `{name}` {fault}"),
            fix,
        );
    }

    fn items(&self, name: &str) -> Option<Vec<String>> {
        nodegroup::items(self.evaluator.master.nodegroups.as_ref()?.get(name)?)
    }
}
