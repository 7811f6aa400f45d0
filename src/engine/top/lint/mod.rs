//! Mistakes in the top files and in what they lead to, each with the minions that it hurts.

mod entries;
mod files;

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::{Assignments, Code, Kind, Problem};
use crate::engine::data::text::counted;
use crate::engine::data::value::Place;
use crate::engine::fleet::MinionIdx;

/// A comment with this text silences the warnings and notes of its line.
const IGNORE: &str = "# saltscope: ignore";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub severity: Severity,
    pub problem: Problem,
    /// Sorted.
    pub minions: Vec<MinionIdx>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

struct Linter<'a> {
    top: &'a Assignments,
    found: IndexMap<Problem, (Severity, Vec<MinionIdx>)>,
}

/// The findings by file and line, with the errors first.
pub fn lint(top: &Assignments) -> Vec<Finding> {
    let mut linter = Linter {
        top,
        found: IndexMap::new(),
    };
    linter.results();
    linter.entries();
    linter.files();

    let texts: HashMap<_, _> = top
        .tree
        .files()
        .map(|(_, it)| (&it.contents.path, it.contents.text()))
        .collect();
    let is_silenced = |place: &Place| {
        let text = texts
            .get(&place.file)
            .and_then(|it| it.ok())
            .unwrap_or_default();
        text.contains(IGNORE)
            && text
                .lines()
                .nth(place.line.saturating_sub(1))
                .is_some_and(|line| line.contains(IGNORE))
    };
    let finding = |(problem, (severity, mut minions)): (Problem, (Severity, Vec<MinionIdx>))| {
        minions.sort_unstable();
        minions.dedup();
        Finding {
            severity,
            problem,
            minions,
        }
    };
    let mut findings: Vec<_> = linter.found.into_iter().map(finding).collect();
    findings.retain(|it| it.severity == Severity::Error || !is_silenced(&it.problem.place));
    findings
        .sort_by(|one, other| (one.severity, &one.problem).cmp(&(other.severity, &other.problem)));
    findings
}

/// `2 errors, 1 warning`.
pub fn summary(findings: &[Finding]) -> String {
    let runs = findings.chunk_by(|one, next| one.severity == next.severity);
    let counts: Vec<_> = runs
        .map(|run| counted(run.len(), &run[0].severity.to_string()))
        .collect();
    if counts.is_empty() {
        "no findings".into()
    } else {
        counts.join(", ")
    }
}

impl Linter<'_> {
    fn report(
        &mut self,
        severity: Severity,
        problem: Problem,
        minions: impl IntoIterator<Item = MinionIdx>,
    ) {
        let (worst, hurt) = self.found.entry(problem).or_insert((severity, Vec::new()));
        *worst = severity.min(*worst);
        hurt.extend(minions);
    }

    /// The errors and unknowns that minions run into, and the minions that get nothing.
    fn results(&mut self) {
        let (top, tree) = (self.top, &self.top.tree);
        let top_file = tree
            .top_files(Kind::States)
            .next()
            .map(|it| tree.file(it).place(1));
        if top_file.is_none() && tree.settings.master_tops.is_empty() {
            let place = Place::new(&tree.missing_top().into(), 1);
            let problem = Problem::new(
                Code::NoTop,
                &place,
                "there is no state top file, so no minion gets a state",
            );
            self.report(
                Severity::Error,
                problem.with_fix("give the folder that holds it with --states".to_owned()),
                top.fleet.minions(),
            );
        }
        for (assignment, minions) in &top.groups {
            let minions = || minions.iter().copied();
            // Without its pillar, a minion's templates fail in ways that say nothing new.
            let (of_pillar, of_states) = assignment.errors.split_at(assignment.pillar_errors);
            let of_states = of_states
                .iter()
                .filter(|it| of_pillar.is_empty() || it.code != Code::RenderError);
            for error in of_pillar.iter().chain(of_states) {
                self.report(Severity::Error, error.clone(), minions());
            }
            for gap in &assignment.unknown {
                let (severity, message) = if gap.is_risk && !gap.is_from_cache {
                    (Severity::Warning, gap.message())
                } else {
                    (Severity::Note, format!("not known: {}", gap.message()))
                };
                let problem = Problem::new(Code::Unknown, &gap.unknown.place, message);
                self.report(severity, problem, minions());
            }
            let states = assignment.of(Kind::States);
            let has_none = !states.is_open
                && states
                    .entries
                    .iter()
                    .all(|(entry, _)| entry.items.is_empty());
            if let Some(place) = &top_file
                && has_none
                && assignment.errors.is_empty()
            {
                let problem = Problem::new(
                    Code::GetsNothing,
                    place,
                    "no entry gives these minions a state, so their highstate fails",
                );
                self.report(Severity::Warning, problem, minions());
            }
        }
    }
}
