//! Mistakes in a target, each with where it is and how to mend it.
//!
//! An error is something that Salt itself would log as one. Whatever else Salt takes is a warning,
//! and keeps the meaning that Salt gives it.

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
use super::program::Origin;
use super::scan::Hits;
use super::term::{Term, TermKind};
use super::{Preview, Span, Target, TargetKind};
use crate::engine::call::redact;
use crate::engine::data::text;
use crate::engine::fleet::{MinionSet, Rule};

const MAX_DIAGNOSTICS: usize = 20;
/// How many names are searched for the nearest to a mistyped one.
const MAX_CANDIDATES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    /// Inert text.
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

pub fn check(preview: &Preview, evaluator: &mut Evaluator) -> Vec<Diagnostic> {
    let mut linter = Linter {
        preview,
        evaluator,
        diagnostics: Vec::new(),
        settled: Vec::new(),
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

struct Linter<'a, 'e> {
    preview: &'a Preview,
    evaluator: &'a mut Evaluator<'e>,
    diagnostics: Vec<Diagnostic>,
    /// Words whose fault has been named, so that what follows from it is not.
    settled: Vec<Span>,
}

/// One term under examination.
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
    mend: Option<Mend>,
}

/// What to put in a term's place.
enum Mend {
    Term(Term),
    /// Words of a compound.
    Words(String),
    AnyOf(Vec<Term>),
}

fn warning(message: impl Into<String>, mend: impl Into<Option<Mend>>) -> Option<Finding> {
    Some(Finding {
        severity: Severity::Warning,
        message: message.into(),
        mend: mend.into(),
    })
}

fn error(message: impl Into<String>, mend: impl Into<Option<Mend>>) -> Option<Finding> {
    warning(message, mend).map(|finding| Finding {
        severity: Severity::Error,
        ..finding
    })
}

impl Linter<'_, '_> {
    fn terms(&mut self) {
        let Preview {
            program,
            outcomes,
            fleet,
            ..
        } = self.preview;
        let negations = program.negations();
        for (number, word) in program.term_words() {
            let (term, hits) = (&program.terms[number], &outcomes[number].hits);
            let can_tell = match term.engine.side() {
                Some(side) => fleet.loading() == 0 && !fleet.known(side).is_empty(),
                None => !fleet.is_empty(),
            };
            let known = term
                .engine
                .side()
                .map_or_else(|| fleet.everyone(), |side| fleet.known(side).clone());
            let selects_nobody = can_tell && (&hits.truth.maybe & &known).is_empty();
            let subject = Subject {
                term,
                hits,
                number,
                negated: negations[number],
                selects_nobody,
            };
            let is_settled = self.settled.contains(&word.span);
            let finding = match self.invalid(subject) {
                None if is_settled || self.diagnostics.len() >= MAX_DIAGNOSTICS => continue,
                Some(_) if is_settled && self.has_error() => continue,
                finding => finding.or_else(|| self.doubtful(subject)),
            };
            if let Some(Finding {
                severity,
                message,
                mend,
            }) = finding
            {
                let fix = mend.and_then(|mend| self.mended(number, mend));
                self.report(severity, word.span.clone(), message, fix);
            }
        }
    }

    fn invalid(&mut self, subject: Subject) -> Option<Finding> {
        match subject.term.engine {
            TermKind::Range => error(
                "`R@` needs Salt's range library, without which it spoils the whole target; list the minions instead",
                None,
            ),
            TermKind::Is | TermKind::Job | TermKind::Return => self.invalid_of_ours(subject),
            TermKind::Address => data::invalid_address(subject.term),
            TermKind::Data(..) if !subject.term.can_match() => data::no_delimiter(subject.term),
            _ => regexes::invalid(subject),
        }
    }

    fn doubtful(&mut self, subject: Subject) -> Option<Finding> {
        if let Some(doubt) = subject.hits.doubt {
            return warning(
                format!("{doubt}, so those minions count as unknown; simplify it"),
                None,
            );
        }
        if let Some(finding) = self.unaccepted_key(subject) {
            return Some(finding);
        }
        let follows =
            |rule| super::evaluate::followers(&self.preview.fleet, self.preview.release, rule);
        let has_3008 = || !follows(Rule::ResourceTerms).maybe.is_empty();
        let found = match subject.term.engine {
            TermKind::Resource | TermKind::Manager if has_3008() => ids::resource(subject.term),
            TermKind::Glob => self.glob(subject),
            TermKind::List | TermKind::Ids => return self.list(subject),
            TermKind::Is | TermKind::Job | TermKind::Return => {
                return ours::selects_nobody(subject);
            }
            TermKind::Regex => self.regex(subject),
            TermKind::Data(..) => self.regex(subject).or_else(|| self.data(subject)),
            _ => None,
        };
        found.or_else(|| {
            subject
                .selects_nobody
                .then(|| warning(subject.nobody(), None))
                .flatten()
        })
    }

    /// Whom another term would select.
    fn probe(&mut self, term: &Term) -> MinionSet {
        self.evaluator
            .outcome(term)
            .map(|outcome| outcome.hits.truth.yes)
            .unwrap_or_default()
    }

    fn mended(&self, number: usize, mend: Mend) -> Option<Target> {
        let Preview {
            program, target, ..
        } = self.preview;
        let (_, word) = program.term_words().nth(number)?;
        let is_compound = program.kind == TargetKind::Compound;
        let typed = |term: &Term| term.word().filter(|word| is_typable(word));
        let words = match mend {
            Mend::Term(term) if !is_compound => return term.as_target(),
            Mend::Term(term) => typed(&term)?,
            Mend::Words(words) => words,
            Mend::AnyOf(terms) => {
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
        // A term inside a nodegroup can only be mended with the group written out.
        let siblings = program.words.iter().filter(|other| other.span == word.span);
        let siblings = siblings.map(|other| {
            if other.token == word.token {
                &words
            } else {
                &other.text
            }
        });
        let text = siblings.map(String::as_str).collect::<Vec<_>>().join(" ");
        let is_whole =
            word.origin != Origin::Saved || !program.has(|engine| engine == TermKind::Ids);
        is_whole.then(|| replaced(target, &word.span, &text))
    }

    fn has_error(&self) -> bool {
        self.diagnostics
            .iter()
            .any(|it| it.severity == Severity::Error)
    }

    fn report(
        &mut self,
        severity: Severity,
        span: Span,
        message: impl AsRef<str>,
        fix: Option<Target>,
    ) {
        self.settled
            .extend((severity == Severity::Error).then(|| span.clone()));
        self.diagnostics.push(Diagnostic {
            severity,
            message: text::line(message.as_ref()).into(),
            span,
            fix: fix.filter(|fix| *fix != self.preview.target),
        });
    }
}

impl Subject<'_> {
    fn label(&self) -> String {
        super::explain::quoted(&redact::target(&self.term.label()))
    }

    fn nobody(&self) -> String {
        let among = if self.term.engine.side().is_some() {
            " that has cached data"
        } else {
            ""
        };
        let consequence = if self.negated {
            ", so `not` excludes nobody"
        } else {
            ""
        };
        format!("`{}` matches no minion{among}{consequence}", self.label())
    }

    /// A warning that the term selects nobody, with the likely cause.
    fn because(&self, cause: impl AsRef<str>, mend: impl Into<Option<Mend>>) -> Option<Finding> {
        warning(format!("{}: {}", self.nobody(), cause.as_ref()), mend)
    }

    fn respelt(&self, pattern: impl Into<String>) -> Mend {
        Mend::Term(self.term.with_pattern(pattern))
    }
}

/// The compound target with `words` in the place of `span`.
fn replaced(target: &Target, span: &Span, words: &str) -> Target {
    let mut text = target.text.clone();
    text.replace_range(span.clone(), words);
    Target::compound(text)
}

/// The name most like `typed`, if any is like it at all.
fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST: usize = 100;
    let typed = Some(typed.to_lowercase()).filter(|it| (1..=LONGEST).contains(&it.len()))?;
    let allowed = typed.len().div_ceil(3).min(3);
    let scored = names.into_iter().take(MAX_CANDIDATES).filter_map(|name| {
        let lower = name
            .get(..name.len().min(LONGEST + allowed))?
            .to_lowercase();
        let is_close = lower.len().abs_diff(typed.len()) <= allowed;
        let distance = is_close
            .then(|| strsim::osa_distance(&typed, &lower))
            .filter(|&it| it <= allowed);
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

fn did_you_mean(name: Option<&str>) -> Option<String> {
    name.map(|name| format!("did you mean `{}`?", super::explain::quoted(name)))
}
