//! Mistakes in a target, each with where it is and how to mend it.

use serde::Serialize;

use super::evaluate::Evaluator;
use super::{Preview, Span, Target};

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

pub fn check(preview: &Preview, _: &mut Evaluator) -> Vec<Diagnostic> {
    let program = &preview.program;
    let problems = program.problems.iter().map(|(_, it)| format!("{it:?}"));
    let syntax = program.tree.as_ref().err().map(|it| format!("{:?}", it.0));
    let regexes = preview
        .outcomes
        .iter()
        .filter(|it| it.hits.truth.yes.is_empty())
        .filter_map(|it| it.hits.invalid.map(String::from));
    (problems.chain(syntax).chain(regexes))
        .map(|message| Diagnostic {
            severity: Severity::Error,
            message,
            span: 0..preview.target.text.len(),
            fix: None,
        })
        .collect()
}
