//! Whom the master waits for. Its rules are not the minions', and they change between releases.

use super::TargetKind;
use super::evaluate::Evaluator;
use super::program::Program;
use super::term::{COLON, Term, TermKind};
use super::tree::Tree;
use super::truth::Truth;
use crate::engine::MinionId;
use crate::engine::fleet::{DISTINCT_RELEASES, Filing, Fleet, Rule, Side};
use crate::engine::protocol::master::Release;

#[derive(Clone, Debug, Default)]
pub struct Forecast {
    pub truth: Truth,
    /// Each term as the master sees it.
    pub terms: Vec<Truth>,
    /// Names that it waits for although they have no key, from `T@type:name`.
    pub strangers: Vec<MinionId>,
    /// Set if it may give up on the whole target, and so publish nothing.
    pub refusal: Option<Refusal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    DamagedCache,
    JunkAddress,
    InvalidTerm,
    UnusableName,
    CacheOff,
}

/// The master that brought resources also looks up globs and lists in a new way.
fn from_3008(release: Release) -> bool {
    Rule::ResourceTerms.holds_in(release)
}

impl Evaluator<'_> {
    /// With its release unknown, only what holds in every release is certain.
    pub fn forecast(&mut self, program: &Program) -> Option<Forecast> {
        let possible = self
            .master
            .release
            .map_or(DISTINCT_RELEASES.to_vec(), |known| vec![known]);
        let forecasts = possible
            .into_iter()
            .map(|release| self.forecast_with(program, release));
        let forecasts: Vec<_> = forecasts.collect::<Option<_>>()?;
        forecasts.into_iter().reduce(|one, other| Forecast {
            truth: one.truth.either(&other.truth),
            terms: (one.terms.iter().zip(&other.terms))
                .map(|(a, b)| a.either(b))
                .collect(),
            strangers: (one.strangers.into_iter())
                .filter(|id| other.strangers.contains(id))
                .collect(),
            refusal: one.refusal.or(other.refusal),
        })
    }

    fn forecast_with(&mut self, program: &Program, release: Release) -> Option<Forecast> {
        let nobody = self.fleet.nobody();
        let mut forecast = Forecast {
            truth: Truth::certain(nobody.clone()),
            ..Forecast::default()
        };
        for (term, negated) in program.terms.iter().zip(program.negations()) {
            let (truth, refusal) = self.expected(term, program, release)?;
            // Our own terms reach the master as lists, in which the unknown count against.
            forecast.terms.push(if term.engine.is_ours() {
                Truth::certain(if negated { truth.maybe } else { truth.yes })
            } else {
                truth
            });
            forecast.refusal = forecast.refusal.or(refusal);
        }
        let is_compound = program.kind == TargetKind::Compound;
        if self.master.minion_data_cache_off
            && (is_compound || program.has(|it| it.side().is_some()))
        {
            let expects_all = !(is_compound && from_3008(release));
            forecast.refusal = (!expects_all).then_some(Refusal::CacheOff);
            forecast.truth = Truth::certain(if expects_all { !&nobody } else { nobody });
        } else if let (Ok(tree), None) = (&program.tree, forecast.refusal) {
            forecast.truth = tree.evaluate(&|number| forecast.terms[number].clone(), &nobody);
            if from_3008(release) {
                forecast.strangers = strangers(tree, &program.terms, self.fleet);
            }
        }
        Some(forecast)
    }

    fn expected(
        &mut self,
        term: &Term,
        program: &Program,
        release: Release,
    ) -> Option<(Truth, Option<Refusal>)> {
        let fleet = self.fleet;
        let everyone_if = |holds| {
            Truth::certain(if holds {
                fleet.everyone()
            } else {
                fleet.nobody()
            })
        };
        let (mut truth, mut refusal) = (everyone_if(false), None);
        for part in as_the_master_reads(term, program, release) {
            let hits = self
                .find(&part)?
                .resolve(&|rule| everyone_if(rule.holds_in(release)));
            truth = truth.or(&hits.truth);
            if !hits.raises.yes.is_empty() {
                refusal = Some(match term.engine {
                    TermKind::Address => Refusal::JunkAddress,
                    _ => Refusal::InvalidTerm,
                });
            }
        }
        let is_unusable = |name: &str| name.is_empty() || name.contains(['/', '\\']);
        if from_3008(release)
            && term
                .names()
                .any(|name| is_unusable(name) && (term.engine == TermKind::Ids || !name.is_empty()))
        {
            refusal = Some(Refusal::UnusableName);
        }
        let Some(side) = term
            .engine
            .side()
            .filter(|_| term.engine != TermKind::Address || term.can_match())
        else {
            return Some((truth, refusal));
        };
        if !fleet.filed(side, Filing::Garbage).is_empty() {
            refusal = Some(Refusal::DamagedCache);
        }
        // The master goes through the minions that have grains on file, whatever it looks for.
        let unlisted = Truth::certain(fleet.filed(Side::Grains, Filing::Nothing).clone());
        let filed = truth.and(&Truth::certain(fleet.filed(side, Filing::Data).clone()));
        let by_default =
            everyone_if(!Rule::OmitsUncached.holds_in(release) || term.engine == TermKind::Address);
        let truth = unlisted.choose(
            &by_default,
            &filed.unknown_for(fleet.filed(side, Filing::Unseen)),
        );
        Some((truth, refusal))
    }
}

/// Terms that together select what the master does for `term`.
fn as_the_master_reads(term: &Term, program: &Program, release: Release) -> Vec<Term> {
    let globs = |pattern: &str| {
        pattern
            .split(',')
            .map(|it| Term::new(TermKind::Glob, it))
            .collect()
    };
    match (term.engine, program.ignored_delimiter()) {
        (TermKind::Glob | TermKind::Manager, _) if from_3008(release) => globs(&term.pattern),
        (TermKind::Resource, _) if from_3008(release) => vec![Term::ids(resource_name(term))],
        (TermKind::List, _) => vec![Term::ids(term.names())],
        (_, Some(delimiter)) => vec![term.clone().cut_at(delimiter)],
        _ => vec![term.clone()],
    }
}

fn resource_name(term: &Term) -> Option<&str> {
    let (kind, name) = term.pattern.split_once(COLON)?;
    (term.engine == TermKind::Resource && !kind.is_empty() && !name.is_empty()).then_some(name)
}

fn strangers(tree: &Tree, terms: &[Term], fleet: &Fleet) -> Vec<MinionId> {
    fn selects(tree: &Tree, terms: &[Term], name: &str) -> bool {
        match tree {
            Tree::Term(number) => resource_name(&terms[*number]) == Some(name),
            // The master takes a complement among accepted keys.
            Tree::Not(_) => false,
            Tree::And(parts) => parts.iter().all(|part| selects(part, terms, name)),
            Tree::Or(parts) => parts.iter().any(|part| selects(part, terms, name)),
        }
    }
    let names = terms.iter().filter_map(resource_name);
    let names = names.filter(|name| fleet.find(name).is_none() && selects(tree, terms, name));
    let names: std::collections::BTreeSet<_> = names.map(MinionId::from).collect();
    names.into_iter().collect()
}
