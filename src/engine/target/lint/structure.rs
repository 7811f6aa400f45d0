//! Valid targets whose terms do not combine as they seem to.

use super::{Linter, Severity, replaced};
use crate::engine::target::catalog::is_typable;
use crate::engine::target::explain::quoted;
use crate::engine::target::program::{Origin, has_top_level};
use crate::engine::target::term::{COLON, TermKind};
use crate::engine::target::tree::{Token, Tree};
use crate::engine::target::words::Operator::{self, And, Not, Or};
use crate::engine::target::{Target, TargetKind};

impl Linter<'_, '_> {
    pub(super) fn structure(&mut self) {
        let Ok(tree) = &self.preview.program.tree else {
            return;
        };
        let known = self.diagnostics.len();
        self.split_groups();
        // With a parenthesis inside a word, the grouping is not yet the one that was meant.
        let has_stray = self
            .preview
            .program
            .words
            .iter()
            .any(|it| self.reported.contains(&it.span) && it.text.contains(['(', ')']));
        if self.diagnostics.len() == known && !has_stray {
            self.precedence();
        }
        if *tree == Tree::Or(Vec::new()) {
            let whole = 0..self.preview.target.text.len();
            self.warn(
                &whole,
                "the parentheses are empty, and match no minion",
                None,
            );
        }
        let is_loaded = self.preview.fleet.loading() == 0 || !self.preview.relies_on_cache();
        if self.diagnostics.is_empty() && is_loaded && !self.preview.fleet.is_empty() {
            self.empty_part(tree);
        }
    }

    /// Reports a `--delimiter` that minions ignore.
    pub(super) fn ignored_delimiter(&mut self) {
        let (program, target) = (&self.preview.program, &self.preview.target);
        let is_ignored =
            program.ignored_delimiter().is_some() || program.kind == TargetKind::Compound;
        if !is_ignored || target.delimiter == COLON || target.delimiter.is_empty() {
            return;
        }
        let mut fix = Some(Target {
            delimiter: COLON.into(),
            ..target.clone()
        });
        let mut severity = Severity::Warning;
        for (number, word) in program.term_words().collect::<Vec<_>>().into_iter().rev() {
            let term = &program.terms[number];
            let is_meant = matches!(term.kind, TermKind::Data(..)) && term.delimiter == COLON;
            if is_meant && word.origin == Origin::Typed && term.pattern.contains(&target.delimiter)
            {
                let right = term
                    .clone()
                    .delimited(&target.delimiter)
                    .word()
                    .filter(|word| is_typable(word));
                fix = fix
                    .zip(right)
                    .map(|(fix, right)| replaced(&fix, &word.span, &right));
                if !term.can_match() {
                    severity = Severity::Error;
                }
                self.reported.push(word.span.clone());
            }
        }
        let message = "minions ignore --delimiter for this type of target; in a compound, put the delimiter before each term's `@`";
        self.report(severity, &(0..target.text.len()), message, fix);
    }

    /// Reports a nodegroup of several terms when an adjacent operator binds to only one of them.
    fn split_groups(&mut self) {
        let (program, target) = (&self.preview.program, &self.preview.target);
        let runs: Vec<_> = program.typed_words().collect();
        for (at, words) in runs
            .iter()
            .enumerate()
            .filter(|(_, words)| words[0].origin == Origin::Nodegroup)
        {
            let is = |at: Option<usize>, operators: &[Operator]| {
                let neighbour = at.and_then(|at| runs.get(at));
                neighbour.is_some_and(|it| {
                    operators
                        .iter()
                        .any(|&op| it[0].token == Token::Operator(op) && it.len() == 1)
                })
            };
            let (before, after) = (at.checked_sub(1), Some(at + 1));
            let is_split = (has_top_level(words, Or)
                && (is(before, &[And, Not]) || is(after, &[And, Not])))
                || (is(before, &[Not]) && (has_top_level(words, And) || has_top_level(words, Not)));
            if is_split {
                let span = &words[0].span;
                let group = &target.text[span.clone()];
                let message = format!(
                    "Salt inserts `{}` without parentheses, so the operator beside it applies to only one of its terms",
                    quoted(group)
                );
                let fix = replaced(target, span, &format!("( {group} )"));
                self.warn(span, message, Some(fix));
            }
        }
    }

    fn precedence(&mut self) {
        let (program, target) = (&self.preview.program, &self.preview.target);
        let words = &program.words;
        let is_typed = |at: Option<usize>| {
            at.and_then(|at| words.get(at))
                .is_some_and(|it| it.origin == Origin::Typed && it.token == Token::Operator(Or))
        };
        let groups = program.implied_groups().into_iter();
        let spans: Vec<_> = (groups
            .filter(|group| is_typed(group.start.checked_sub(1)) || is_typed(Some(group.end))))
        .filter(|group| words[group.start].span != words[group.end - 1].span)
        .map(|group| words[group.start].span.start..words[group.end - 1].span.end)
        .collect();
        let Some(first) = spans.iter().min_by_key(|span| span.start) else {
            return;
        };
        let mut marks: Vec<_> = spans
            .iter()
            .flat_map(|span| [(span.start, "( "), (span.end, " )")])
            .collect();
        marks.sort_unstable();
        let fix = marks.iter().rev().fold(target.clone(), |fix, &(at, mark)| {
            replaced(&fix, &(at..at), mark)
        });
        let message = format!(
            "`and` binds before `or`, so this means `{}`",
            quoted(&fix.text)
        );
        self.warn(first, message, Some(fix));
    }

    /// Reports the innermost part that selects no minion although its terms do. True if found.
    fn empty_part(&mut self, tree: &Tree) -> bool {
        let parts = match tree {
            Tree::Term(_) => return false,
            Tree::Not(inner) => std::slice::from_ref(&**inner),
            Tree::And(parts) | Tree::Or(parts) => parts,
        };
        if parts.iter().any(|part| self.empty_part(part)) {
            return true;
        }
        let preview = self.preview;
        let truth = |number: usize| preview.truth(number).clone();
        let is_empty = |tree: &Tree| {
            tree.evaluate(&truth, &preview.fleet.nobody())
                .yes
                .is_empty()
        };
        if matches!(tree, Tree::Or(_)) || parts.iter().any(is_empty) || !is_empty(tree) {
            return false;
        }
        let mut numbers = Vec::new();
        tree.each_term(false, &mut |number, _| numbers.push(number));
        let span_of =
            |number: Option<&usize>| Some(&preview.program.term_words().nth(*number?)?.1.span);
        let (Some(first), Some(last)) = (span_of(numbers.first()), span_of(numbers.last())) else {
            return false;
        };
        let span = first.start..last.end;
        let text = &preview.target.text[span.clone()];
        let is_flat =
            parts.iter().all(|part| matches!(part, Tree::Term(_))) && !text.contains(['(', ')']);
        let key = |&number: &usize| {
            let term = &preview.program.terms[number];
            matches!(term.kind, TermKind::Data(..))
                .then(|| (term.kind.side(), term.path_and_pattern().0))
        };
        let is_one_key = numbers
            .iter()
            .all(|number| key(number).is_some() && key(number) == key(&numbers[0]));
        let (message, fix) = match tree {
            Tree::Not(_) => (
                "this matches every known minion, so `not` leaves none",
                None,
            ),
            _ => {
                let any = format!("( {} )", text.replace(" and ", " or "));
                let fix = (is_flat && is_one_key && first != last)
                    .then(|| replaced(&preview.target, &span, &any));
                (
                    "each of these terms matches some minion, but no minion is known to match them all",
                    fix,
                )
            }
        };
        self.warn(&span, message, fix);
        true
    }
}
