//! What minions make of a target, from what each of its terms finds.

use std::collections::HashMap;
use std::sync::Arc;

use super::program::Program;
use super::scan::{Cancel, Found, Hits, scan};
use super::term::Term;
use super::truth::Truth;
use super::{Facts, MAX_LENGTH, Scope};
use crate::engine::fleet::{Fleet, Rule};
use crate::engine::protocol::master::{MasterInfo, Release};

/// Enough for every term of a long editing session, in a few megabytes.
const MAX_CACHED_TERMS: usize = 256;

/// What terms have found in one fleet. A target can widen as it grows, so only whole terms are
/// worth keeping.
#[derive(Default)]
pub struct TermCache {
    fleet: Arc<Fleet>,
    found: HashMap<Term, Arc<Found>>,
}

/// Every function here gives `None` once cancelled.
pub struct Evaluator<'a> {
    pub fleet: &'a Fleet,
    pub master: &'a MasterInfo,
    pub facts: &'a Facts,
    cache: &'a mut HashMap<Term, Arc<Found>>,
    /// What our own terms found, which holds only as long as the facts do.
    ours: HashMap<Term, Arc<Found>>,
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
    pub found: Arc<Found>,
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
        let terms: Vec<_> = terms.collect::<Option<_>>()?;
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
        if let Some(side) = term.engine.side().filter(|_| term.can_match()) {
            hits.truth = hits.truth.unknown_for(&!self.fleet.known(side));
        }
        Some(Outcome { hits, found })
    }

    pub fn find(&mut self, term: &Term) -> Option<Arc<Found>> {
        if term.engine.is_ours() {
            let answer = || {
                Arc::new(Found::Same(self.facts.answer(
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

/// Who follows a rule. A minion with no `saltversion` grain is taken to run the master's release.
pub fn followers(fleet: &Fleet, master: Option<Release>, rule: Rule) -> Truth {
    let [lacking, following] = fleet.split_by(rule);
    let unsaid = !&(lacking | following);
    let assumed = match rule {
        Rule::IgnoresCase => None,
        _ => master.map(|release| rule.holds_in(release)),
    };
    let (lacking, yes) = match assumed {
        Some(true) => (lacking.clone(), following | &unsaid),
        Some(false) => (lacking | &unsaid, following.clone()),
        None => (lacking.clone(), following.clone()),
    };
    Truth {
        yes,
        maybe: !&lacking,
    }
}
