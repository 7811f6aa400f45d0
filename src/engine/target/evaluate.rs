//! Evaluates a target as minions do, by combining the result of each term.

use std::collections::HashMap;
use std::sync::Arc;

use super::program::Program;
use super::scan::{Cancel, Hits, ScanResult, scan};
use super::term::{Term, TermKind};
use super::truth::Truth;
use super::{Facts, MAX_LENGTH, Scope};
use crate::engine::fleet::{Fleet, Rule};
use crate::engine::protocol::master::{MasterInfo, Release};

/// Enough for every term of a long editing session, in a few megabytes.
const MAX_CACHED_TERMS: usize = 256;

/// The scan results of terms for one fleet. Only whole terms are cached, because a target can match
/// more minions as text is appended.
#[derive(Default)]
pub struct TermCache {
    fleet: Arc<Fleet>,
    found: HashMap<Term, Arc<ScanResult>>,
}

/// Every method returns `None` when cancelled.
pub struct Evaluator<'a> {
    pub fleet: &'a Fleet,
    pub master: &'a MasterInfo,
    pub facts: &'a Facts,
    cache: &'a mut HashMap<Term, Arc<ScanResult>>,
    /// The results of saltscope's own terms, which are valid only for the current facts.
    ours: HashMap<Term, Arc<ScanResult>>,
    cancel: Cancel<'a>,
}

#[derive(Clone, Debug)]
pub struct Evaluation {
    pub truth: Truth,
    pub terms: Vec<Outcome>,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub hits: Hits,
    pub found: Arc<ScanResult>,
}

impl<'a> Evaluator<'a> {
    pub fn new(scope: &Scope<'a>, cache: &'a mut TermCache, cancel: Cancel<'a>) -> Self {
        let text: usize = cache.found.keys().map(|term| term.pattern.len()).sum();
        let is_full = cache.found.len() > MAX_CACHED_TERMS || text > MAX_LENGTH;
        if !Arc::ptr_eq(&cache.fleet, scope.fleet) || is_full {
            cache.fleet = scope.fleet.clone();
            cache.found.clear();
        }
        Self {
            fleet: scope.fleet,
            master: scope.master,
            facts: scope.facts,
            cache: &mut cache.found,
            ours: HashMap::new(),
            cancel,
        }
    }

    pub fn evaluate(&mut self, program: &Program) -> Option<Evaluation> {
        let terms = program.terms.iter().map(|term| self.outcome(term));
        let mut terms: Vec<_> = terms.collect::<Option<_>>()?;
        for ((term, outcome), is_negated) in program
            .terms
            .iter()
            .zip(&mut terms)
            .zip(program.negations())
        {
            // A minion outside a job did not fail in it. Under `not` it stays unknown, or it would be run on.
            let job = self.facts.job_of(term).filter(|job| job.is_whole);
            if let (TermKind::Job, Some(job), false) = (term.kind, job, is_negated) {
                let truth = &mut outcome.hits.truth;
                let unexplained = job.minions.iter().filter(|(_, it)| it.is_unexplained);
                let unexplained = self.fleet.set_of(unexplained.map(|(id, _)| id));
                truth.maybe = &truth.yes | &(&truth.maybe & &unexplained);
            }
        }
        let nobody = self.fleet.nobody();
        let mut truth = match &program.tree {
            Ok(tree) => tree.evaluate(&|number| terms[number].hits.truth.clone(), &nobody),
            Err(_) => Truth::certain(nobody),
        };
        for term in &terms {
            truth = truth.and(&term.hits.raises.not());
        }
        if program.is_for_resources() {
            truth =
                truth.and(&followers(self.fleet, self.master.release, Rule::ResourceTerms).not());
        }
        Some(Evaluation { truth, terms })
    }

    pub fn outcome(&mut self, term: &Term) -> Option<Outcome> {
        let found = self.find(term)?;
        let mut hits = found.resolve(&|rule| followers(self.fleet, self.master.release, rule));
        if let Some(side) = term.kind.side()
            && term.can_match()
        {
            hits.truth = hits.truth.unknown_for(&!self.fleet.known(side));
        }
        Some(Outcome { hits, found })
    }

    pub fn find(&mut self, term: &Term) -> Option<Arc<ScanResult>> {
        if term.kind.is_ours() {
            let answer = || {
                Arc::new(ScanResult::Same(self.facts.answer(
                    term,
                    self.fleet,
                    self.cancel,
                )))
            };
            let found = self.ours.entry(term.clone()).or_insert_with(answer).clone();
            return (!(self.cancel)()).then_some(found);
        }
        if !self.cache.contains_key(term) {
            let found = scan(term, self.fleet, self.cancel)?;
            self.cache.insert(term.clone(), found.into());
        }
        self.cache.get(term).cloned()
    }
}

/// The minions that follow a rule. One with no `saltversion` grain is assumed to run the master's
/// release.
pub fn followers(fleet: &Fleet, master: Option<Release>, rule: Rule) -> Truth {
    let [lacking, following] = fleet.split_by(rule);

    let assumed = match rule {
        Rule::IgnoresCase => None,
        _ => master.map(|release| rule.holds_in(release)),
    };
    let stated = Truth {
        yes: following.clone(),
        maybe: !lacking,
    };
    match assumed {
        Some(true) => Truth::certain(stated.maybe),
        Some(false) => Truth::certain(stated.yes),
        None => stated,
    }
}
