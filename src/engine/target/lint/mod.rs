//! Mistakes in a target, each with its position and a suggested fix.
//!
//! An error is something that Salt itself would log as an error. Anything that Salt accepts is a
//! warning, and keeps the meaning that Salt gives it.

mod data;
mod expansion;
mod ids;
mod ours;
mod regexes;
mod structure;
mod syntax;

use serde::Serialize;

use super::catalog::is_typable;
use super::evaluate::Evaluator;
use super::lookup::UNKNOWN_VALUE;
use super::program::Origin;
use super::scan::Hits;
use super::term::{Term, TermKind};
use super::{Preview, Span, Target, TargetKind};
use crate::engine::call::redact;
use crate::engine::data::text;
use crate::engine::fleet::{MinionSet, Rule};

const MAX_DIAGNOSTICS: usize = 20;
/// How many names are compared with a mistyped name.
const MAX_CANDIDATES: usize = 1000;
const AMONG_CACHED: &str = " that has cached data";
const EXCLUDES_NOBODY: &str = ", so `not` excludes no minion";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    /// Escaped text.
    pub message: String,
    pub span: Span,
    /// The whole corrected target, which may be of another type.
    pub fix: Option<Target>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The target cannot be run.
    Error,
    Warning,
}

impl Diagnostic {
    /// Whether all that it says is that a `not` has no effect today.
    pub fn is_idle_exclusion(&self) -> bool {
        self.fix.is_none() && self.message.contains(EXCLUDES_NOBODY)
    }

    /// The message for a target that is matched against fresh data.
    pub fn message_without_cache(&self) -> String {
        self.message.replace(AMONG_CACHED, "")
    }
}

pub fn check(preview: &Preview, evaluator: &mut Evaluator) -> Vec<Diagnostic> {
    let mut linter = Linter {
        preview,
        evaluator,
        diagnostics: Vec::new(),
        reported: Vec::new(),
    };
    linter.expansion();
    linter.ignored_delimiter();
    linter.tight_parentheses();
    linter.syntax();
    linter.terms();
    linter.structure();
    let mut diagnostics = linter.diagnostics;
    diagnostics.sort_by_key(|diagnostic| diagnostic.severity);
    diagnostics.dedup();
    diagnostics.truncate(MAX_DIAGNOSTICS);
    diagnostics
}

pub fn has_error(diagnostics: &[Diagnostic]) -> bool {
    diagnostics.iter().any(|it| it.severity == Severity::Error)
}

struct Linter<'a, 'e> {
    preview: &'a Preview,
    evaluator: &'a mut Evaluator<'e>,
    diagnostics: Vec<Diagnostic>,
    /// Words that already have a diagnostic, so that follow-up errors are not reported.
    reported: Vec<Span>,
}

/// The term that is being checked.
#[derive(Clone, Copy)]
struct Subject<'a> {
    term: &'a Term,
    hits: &'a Hits,
    number: usize,
    negated: bool,
    /// Whether it is certain to select no minion that has data.
    selects_nobody: bool,
}

/// What is wrong with one term.
struct Finding {
    severity: Severity,
    message: String,
    edit: Option<Edit>,
}

/// What to replace a term with.
enum Edit {
    Term(Term),
    /// Words of a compound.
    Words(String),
    AnyOf(Vec<Term>),
}

fn warning(message: impl Into<String>, edit: impl Into<Option<Edit>>) -> Option<Finding> {
    Some(Finding {
        severity: Severity::Warning,
        message: message.into(),
        edit: edit.into(),
    })
}

fn error(message: impl Into<String>, edit: impl Into<Option<Edit>>) -> Option<Finding> {
    warning(message, edit).map(|finding| Finding {
        severity: Severity::Error,
        ..finding
    })
}

impl Linter<'_, '_> {
    fn terms(&mut self) {
        let (program, fleet) = (&self.preview.program, &self.preview.fleet);
        let negations = program.negations();
        for (number, word) in program.term_words() {
            let (term, hits) = (&program.terms[number], &self.preview.outcomes[number].hits);
            let selects_nobody = match term.kind.side().map(|side| fleet.known(side)) {
                Some(known) if fleet.loading() > 0 || known.is_empty() => false,
                Some(known) => (&hits.truth.maybe & known).is_empty(),
                None => !fleet.is_empty() && hits.truth.maybe.is_empty(),
            };
            let subject = Subject {
                term,
                hits,
                number,
                negated: negations[number],
                selects_nobody,
            };
            let is_reported = self.reported.contains(&word.span);
            let finding = match self.invalid(subject) {
                None if is_reported || self.diagnostics.len() >= MAX_DIAGNOSTICS => continue,
                Some(_) if is_reported && has_error(&self.diagnostics) => continue,
                finding => finding.or_else(|| self.warnings(subject)),
            };
            if let Some(finding) = finding {
                let fix = finding.edit.and_then(|edit| self.corrected(number, edit));
                self.report(finding.severity, &word.span, finding.message, fix);
            }
        }
    }

    fn invalid(&mut self, subject: Subject) -> Option<Finding> {
        match subject.term.kind {
            TermKind::Range => error(
                "`R@` needs Salt's range library, and without it the whole target fails; list the minions instead",
                None,
            ),
            TermKind::Is | TermKind::Job | TermKind::Return => self.invalid_of_ours(subject),
            TermKind::Sls(_) => self.invalid_sls(subject),
            TermKind::Address => data::invalid_address(subject.term),
            TermKind::Data(..) if !subject.term.can_match() => data::no_delimiter(subject.term),
            _ => regexes::invalid(subject),
        }
    }

    fn warnings(&mut self, subject: Subject) -> Option<Finding> {
        if let Some(doubt) = subject.hits.doubt {
            let advice = if doubt == UNKNOWN_VALUE {
                ""
            } else {
                "; simplify it"
            };
            return warning(
                format!("{doubt}, so those minions count as unknown{advice}"),
                None,
            );
        }
        if let Some(finding) = self.unaccepted_key(subject) {
            return Some(finding);
        }
        let follows =
            |rule| super::evaluate::followers(&self.preview.fleet, self.preview.release, rule);
        let has_3008 = || !follows(Rule::ResourceTerms).maybe.is_empty();
        let found = match subject.term.kind {
            TermKind::Resource | TermKind::Manager if has_3008() => ids::resource(subject.term),
            TermKind::Glob => self.glob(subject),
            TermKind::List | TermKind::Ids => return self.list(subject),
            TermKind::Is | TermKind::Job | TermKind::Return => {
                return ours::selects_nobody(subject);
            }
            TermKind::Sls(kind) => self.unknown_sls(subject, kind),
            TermKind::Regex => self.regex(subject),
            TermKind::Data(..) => self.regex(subject).or_else(|| self.data(subject)),
            _ => None,
        };
        if found.is_some() || !subject.selects_nobody {
            return found;
        }
        warning(subject.nobody(), None)
    }

    /// The minions that another term would select.
    fn probe(&mut self, term: &Term) -> MinionSet {
        self.evaluator
            .outcome(term)
            .map(|outcome| outcome.hits.truth.yes)
            .unwrap_or_default()
    }

    fn corrected(&self, number: usize, edit: Edit) -> Option<Target> {
        let (program, target) = (&self.preview.program, &self.preview.target);
        let (_, word) = program.term_words().nth(number)?;
        let is_compound = program.kind == TargetKind::Compound;
        let typed = |term: &Term| term.word().filter(|word| is_typable(word));
        let words = match edit {
            Edit::Term(term) if !is_compound => return term.as_target(),
            Edit::Term(term) => typed(&term)?,
            Edit::Words(words) => words,
            Edit::AnyOf(terms) => {
                let words = terms
                    .iter()
                    .map(typed)
                    .collect::<Option<Vec<_>>>()?
                    .join(" or ");
                if program.words.len() == 1 || terms.len() == 1 {
                    words
                } else {
                    format!("( {words} )")
                }
            }
        };
        // To fix a term inside a nodegroup, the group must be expanded.
        let siblings = program.words.iter().filter(|other| other.span == word.span);
        let texts = siblings.map(|other| {
            if other.token == word.token {
                &*words
            } else {
                &other.text
            }
        });
        let text = texts.collect::<Vec<_>>().join(" ");
        let is_whole = word.origin != Origin::Saved || !program.has(|kind| kind == TermKind::Ids);
        is_whole.then(|| replaced(target, &word.span, &text))
    }

    fn warn(&mut self, span: &Span, message: impl AsRef<str>, fix: Option<Target>) {
        self.report(Severity::Warning, span, message, fix);
    }

    fn report(
        &mut self,
        severity: Severity,
        span: &Span,
        message: impl AsRef<str>,
        fix: Option<Target>,
    ) {
        self.reported
            .extend((severity == Severity::Error).then(|| span.clone()));
        self.diagnostics.push(Diagnostic {
            severity,
            message: text::line(message.as_ref()).into(),
            span: span.clone(),
            fix: fix.filter(|fix| *fix != self.preview.target),
        });
    }
}

impl Subject<'_> {
    fn label(&self) -> String {
        super::explain::quoted(&redact::target(&self.term.label()))
    }

    fn nobody(&self) -> String {
        let among = if self.term.kind.side().is_some() {
            AMONG_CACHED
        } else {
            ""
        };
        let consequence = if self.negated { EXCLUDES_NOBODY } else { "" };
        format!("`{}` matches no minion{among}{consequence}", self.label())
    }

    /// A warning that the term selects no minion, with the likely cause.
    fn because(&self, cause: impl AsRef<str>, edit: impl Into<Option<Edit>>) -> Option<Finding> {
        warning(format!("{}: {}", self.nobody(), cause.as_ref()), edit)
    }

    fn rewritten(&self, pattern: impl Into<String>) -> Edit {
        Edit::Term(self.term.with_pattern(pattern))
    }
}

/// The compound target with `span` replaced by `words`.
fn replaced(target: &Target, span: &Span, words: &str) -> Target {
    let mut text = target.text.clone();
    text.replace_range(span.clone(), words);
    Target::compound(text)
}

/// The name most similar to `typed`, if any is similar enough.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST: usize = 100;
    let typed = Some(typed.to_lowercase()).filter(|it| (1..=LONGEST).contains(&it.len()))?;
    let allowed = typed.len().div_ceil(3).min(3);
    let scored = names.into_iter().take(MAX_CANDIDATES).filter_map(|name| {
        let lower = name
            .get(..name.len().min(LONGEST + allowed))?
            .to_lowercase();
        let is_close = lower.len().abs_diff(typed.len()) <= allowed;
        let distance = is_close
            .then(|| edits_between(&typed, &lower, allowed))
            .flatten();
        let is_longer = lower.starts_with(&typed);
        Some((
            distance.or(is_longer.then_some(allowed + 1))?,
            !is_longer,
            name,
        ))
    });
    scored
        .min_by_key(|&(distance, is_other, _)| (distance, is_other))
        .map(|(.., name)| name)
}

/// `None` if it takes over `most` edits.
fn edits_between(one: &str, other: &str, most: usize) -> Option<usize> {
    // Each character that `other` is short of takes an edit. Counting those is far quicker.
    let mut spare = [0_i16; 256];
    for char in other.chars() {
        spare[char as usize % 256] += 1;
    }
    let lacking = one.chars().filter(|&char| {
        spare[char as usize % 256] -= 1;
        spare[char as usize % 256] < 0
    });
    let edits = (lacking.count() <= most).then(|| strsim::osa_distance(one, other));
    edits.filter(|&it| it <= most)
}

fn did_you_mean(name: Option<&str>) -> Option<String> {
    name.map(|name| format!("did you mean `{}`?", super::explain::quoted(name)))
}
