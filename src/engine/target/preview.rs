//! Which minions a target selects, before anything is published.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::evaluate::{Evaluator, Outcome, TermCache};
use super::forecast::Forecast;
use super::lint::{self, Diagnostic};
use super::program::{self, Origin, Program};
use super::scan::Cancel;
use super::term::TermKind;
use super::tree::{Token, Tree};
use super::truth::Truth;
use super::wire::Route;
use super::words::{Operator, Span};
use super::{JobFacts, Scope, Target, Verdict};
use crate::engine::MinionId;
use crate::engine::activity::overview::Snapshot;
use crate::engine::data::text::{counted, some_of};
use crate::engine::fleet::{Fleet, MinionIdx, MinionSet};
use crate::engine::protocol::master::{MasterInfo, Release};
use crate::engine::top::Assignments;

/// Every minion is in exactly one of the first three sets. An invalid target matches no minion.
#[derive(Clone, Debug, Default)]
pub struct Preview {
    pub matching: MinionSet,
    pub unknown: MinionSet,
    pub not_matching: MinionSet,
    /// The minions that the master is sure to wait for. See also [`Self::master_may_expect`].
    pub master_expects: MinionSet,
    /// The target as a compound, with nodegroups and saved targets expanded.
    pub expanded: String,
    /// Errors first.
    pub diagnostics: Vec<Diagnostic>,
    /// Limits of any preview on this master, whatever the target.
    pub caveats: Vec<String>,
    /// One for each typed term, even if the whole target is invalid.
    pub terms: Vec<TermCount>,
    pub(super) target: Target,
    pub(super) fleet: Arc<Fleet>,
    pub(super) program: Program,
    pub(super) outcomes: Vec<Outcome>,
    /// For each term, the job that it asks about.
    pub(super) jobs: Vec<Option<Arc<JobFacts>>>,
    /// What `sls@` and `pillar_sls@` went by.
    pub(super) top: Option<Arc<Assignments>>,
    pub(super) activity: Option<Arc<Snapshot>>,
    pub(super) forecast: Forecast,
    pub(super) release: Option<Release>,
    pub(super) route: Route,
    pub(super) cache_is_off: bool,
}

/// How many minions one term selects alone. A nodegroup or a saved target counts as one term.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TermCount {
    pub span: Span,
    pub matching: usize,
    pub unknown: usize,
}

pub fn preview(target: &Target, scope: &Scope) -> Preview {
    let preview = Previewer::default().preview(target, scope, &|| false);
    preview.unwrap_or_default()
}

/// Previews one target after another, scanning the fleet only for the terms that changed.
#[derive(Default)]
pub struct Previewer {
    cache: TermCache,
}

impl Previewer {
    /// How many minions match, if the target can be expanded.
    pub(super) fn count(&mut self, target: &Target, scope: &Scope) -> Option<usize> {
        let program = Program::new(target, scope.master.nodegroups.as_ref(), &scope.facts.saved);
        let evaluation = Evaluator::new(scope, &mut self.cache, &|| false).evaluate(&program)?;
        (program.problems.is_empty() && program.tree.is_ok()).then(|| evaluation.truth.yes.len())
    }

    /// `None` if it was cancelled.
    pub fn preview(&mut self, target: &Target, scope: &Scope, cancel: Cancel) -> Option<Preview> {
        let (fleet, master, facts) = (scope.fleet, scope.master, scope.facts);
        let program = Program::new(target, master.nodegroups.as_ref(), &facts.saved);
        let mut evaluator = Evaluator::new(scope, &mut self.cache, cancel);
        let evaluation = evaluator.evaluate(&program)?;
        let words: Vec<_> = program
            .words
            .iter()
            .map(|word| word.text.as_str())
            .collect();
        let mut preview = Preview {
            target: target.clone(),
            expanded: words.join(" "),
            terms: count_terms(&program, &evaluation.terms, fleet),
            fleet: fleet.clone(),
            outcomes: evaluation.terms,
            jobs: program
                .terms
                .iter()
                .map(|term| facts.job_of(term).cloned())
                .collect(),
            top: facts.top.assignments.clone(),
            activity: facts.activity.clone(),
            forecast: evaluator.forecast(&program)?,
            release: master.release,
            route: Route::to(master),
            cache_is_off: master.minion_data_cache_off,
            caveats: caveats(master),
            program,
            ..Preview::default()
        };
        preview.settle(&evaluation.truth);
        preview.diagnostics = lint::check(&preview, &mut evaluator);
        if !preview.is_valid() {
            let nobody = Truth::certain(fleet.nobody());
            preview.forecast.keyless_names.clear();
            preview.forecast.truth = nobody.clone();
            preview.settle(&nobody);
        }
        preview.caveats.extend(preview.release_caveat());
        preview.caveats.extend(preview.top_caveats());
        (!cancel()).then_some(preview)
    }
}

fn caveats(master: &MasterInfo) -> Vec<String> {
    let mut caveats = Vec::new();
    if master.syndic_wait.is_some() {
        caveats.push(
            "minions behind a syndic are listed only after they appear in a job, and without their grains; --broadcast reaches them all".into(),
        );
    }
    if !master.resources.is_empty() {
        let count = counted(master.resources.len(), "resource");
        let kinds = some_of(master.resources.values().collect::<BTreeSet<_>>(), 3);
        caveats.push(format!(
            "the preview and the run leave out {count} ({kinds}); --broadcast reaches resources"
        ));
    }
    caveats
}

fn count_terms(program: &Program, outcomes: &[Outcome], fleet: &Fleet) -> Vec<TermCount> {
    let counts = program.typed_words().filter_map(|words| {
        let truth = |number: usize| outcomes[number].hits.truth.clone();
        let truth = program::parse(words)
            .ok()?
            .evaluate(&truth, &fleet.nobody());
        Some(TermCount {
            span: words[0].span.clone(),
            matching: truth.yes.len(),
            unknown: truth.unknown().len(),
        })
    });
    counts.collect()
}

impl Preview {
    /// Whether it has a term such as `is@drifted`, for which no match is good news.
    pub fn asks_of_the_past(&self) -> bool {
        let mut terms = self.program.terms.iter();
        terms.any(|it| {
            it.kind == TermKind::Is && super::condition::Past::read(&it.pattern).is_some()
        })
    }
    fn settle(&mut self, truth: &Truth) {
        self.matching = truth.yes.clone();
        self.unknown = truth.unknown();
        self.not_matching = !&truth.maybe;
        self.master_expects = self.forecast.truth.yes.clone();
    }

    fn top_caveats(&self) -> Vec<String> {
        let has_term = self.program.has(|kind| matches!(kind, TermKind::Sls(_)));
        let (true, Some(top)) = (has_term, &self.top) else {
            return Vec::new();
        };
        let mut gaps = top.groups.iter().flat_map(|(it, _)| &it.unknown);
        let data = if gaps.any(|gap| gap.is_from_cache) {
            "grains and pillar"
        } else {
            "grains"
        };
        let own = format!(
            "the top files were worked out from the master's cached {data}; `top show --ask` checks them"
        );
        top.tree.caveats.iter().cloned().chain([own]).collect()
    }

    /// The result of one term for each minion.
    pub(super) fn truth(&self, number: usize) -> &Truth {
        &self.outcomes[number].hits.truth
    }

    pub fn is_valid(&self) -> bool {
        self.program.tree.is_ok() && !lint::has_error(&self.diagnostics)
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn fleet(&self) -> &Arc<Fleet> {
        &self.fleet
    }

    pub fn ids(&self, set: &MinionSet) -> Vec<MinionId> {
        set.iter()
            .map(|minion| self.fleet.id(minion).clone())
            .collect()
    }

    pub fn verdict(&self, minion: MinionIdx) -> Verdict {
        Verdict::of(minion, &self.matching, &self.unknown)
    }

    /// The minions that the master may or may not wait for, because its release or data is unknown.
    pub fn master_may_expect(&self) -> MinionSet {
        self.forecast.truth.unknown()
    }

    /// All the names that the master is sure to wait for, sorted. Some may have no key.
    pub fn master_expects_names(&self) -> Vec<MinionId> {
        let mut names = self.ids(&self.master_expects);
        names.extend_from_slice(&self.forecast.keyless_names);
        names.sort_unstable();
        names
    }

    /// Names that a list asks for but that have no accepted key.
    pub fn missing(&self) -> Vec<MinionId> {
        self.program.missing(&self.fleet)
    }

    /// The ids of a target that is one list, in its order. Any other target has no order.
    pub fn order(&self) -> Vec<MinionId> {
        let (Ok(Tree::Term(_)), [list]) = (&self.program.tree, &self.program.terms[..]) else {
            return Vec::new();
        };
        let mut seen = HashSet::new();
        let minions = list.names().filter_map(|name| self.fleet.find(name));
        minions
            .filter(|&minion| seen.insert(minion))
            .map(|it| self.fleet.id(it).clone())
            .collect()
    }

    /// Whether the result depends on cached grains or pillar.
    pub fn relies_on_cache(&self) -> bool {
        self.program.has(|kind| kind.side().is_some())
    }

    /// The jobs that `job@` and `ret@` refer to, to say which one `last` is.
    pub fn jobs(&self) -> Vec<&JobFacts> {
        let mut jobs: Vec<_> = self.jobs.iter().flatten().map(Arc::as_ref).collect();
        jobs.sort_by_key(|job| &job.jid);
        jobs.dedup_by_key(|job| &job.jid);
        jobs
    }

    /// Whether [`Self::expanded`] contains an expanded nodegroup or saved target.
    pub fn is_expanded(&self) -> bool {
        self.program
            .words
            .iter()
            .any(|word| word.origin != Origin::Typed)
    }

    /// The target as if `and` and `or` applied from left to right, where that is another grouping.
    pub fn read_left_to_right(&self) -> Option<Target> {
        // For each open parenthesis: where its words start, and whether they have a bare `or`.
        let (mut words, mut levels) = (Vec::new(), vec![(0, false)]);
        for word in &self.program.words {
            let (start, has_or) = levels.last_mut()?;
            match word.token {
                Token::Operator(Operator::And) if std::mem::take(has_or) => {
                    words.insert(*start, "(");
                    words.push(")");
                }
                Token::Operator(Operator::Or) => *has_or = true,
                Token::Operator(Operator::Open) => levels.push((words.len() + 1, false)),
                Token::Operator(Operator::Close) => drop(levels.pop()),
                _ => {}
            }
            words.push(&word.text);
        }
        (words.len() > self.program.words.len()).then(|| Target::compound(words.join(" ")))
    }

    /// The expansion with the parentheses that Salt implies, where that adds any.
    pub fn grouping(&self) -> Option<String> {
        let words: Vec<_> = self
            .program
            .term_words()
            .map(|(_, word)| &word.text)
            .collect();
        let tree = self.program.tree.as_ref().ok()?;
        let is_implied = !self.program.implied_groups().is_empty();
        is_implied.then(|| tree.grouped(&|number| words[number].clone()))
    }
}
