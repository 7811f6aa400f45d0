//! Which minions the master waits for. Its rules differ from the minions' and between releases.

use super::TargetKind;
use super::evaluate::Evaluator;
use super::program::Program;
use super::term::{COLON, Term, TermKind};
use super::tree::Tree;
use super::truth::Truth;
use crate::engine::MinionId;
use crate::engine::fleet::{CacheState, DISTINCT_RELEASES, Fleet, Rule, Side};
use crate::engine::protocol::master::Release;

#[derive(Clone, Debug, Default)]
pub struct Forecast {
    pub truth: Truth,
    /// Each term as the master sees it.
    pub terms: Vec<Truth>,
    /// Names that it waits for although they have no key, from `T@type:name`.
    pub keyless_names: Vec<MinionId>,
    /// Set if the master may fail on the whole target, and so publish nothing.
    pub refusal: Option<MasterFailure>,
}

/// Why the master would publish nothing. Converts to the text that explains it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum MasterFailure {
    #[strum(to_string = "the master fails on a damaged cache file, so salt would send nothing")]
    DamagedCache,
    #[strum(to_string = "the master fails on an invalid address grain, so salt would send nothing")]
    InvalidAddress,
    #[strum(
        to_string = "salt sends nothing for this regex unless the master runs Python 3.11 or later"
    )]
    InvalidTerm,
    #[strum(
        to_string = "this master fails on an empty or invalid name, so salt would send nothing"
    )]
    UnusableName,
    #[strum(
        to_string = "without minion_data_cache this master expects no minion for a compound, so salt would send nothing"
    )]
    CacheOff,
}

/// The release that added resources also changed how the master looks up globs and lists.
fn from_3008(release: Release) -> bool {
    Rule::ResourceTerms.holds_in(release)
}

impl Evaluator<'_> {
    /// If the master's release is unknown, only what holds in every release is certain.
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
            keyless_names: (one.keyless_names.into_iter())
                .filter(|id| other.keyless_names.contains(id))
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
            // saltscope's own terms are sent as lists of ids, which leave out unknown minions.
            forecast.terms.push(if term.kind.is_ours() {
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
            forecast.refusal = (!expects_all).then_some(MasterFailure::CacheOff);
            forecast.truth = Truth::certain(if expects_all { !&nobody } else { nobody });
        } else if let (Ok(tree), None) = (&program.tree, forecast.refusal) {
            forecast.truth = tree.evaluate(&|number| forecast.terms[number].clone(), &nobody);
            if from_3008(release) {
                forecast.keyless_names = keyless_names(tree, &program.terms, self.fleet);
            }
        }
        Some(forecast)
    }

    fn expected(
        &mut self,
        term: &Term,
        program: &Program,
        release: Release,
    ) -> Option<(Truth, Option<MasterFailure>)> {
        let fleet = self.fleet;
        let (everyone, nobody) = (fleet.everyone(), fleet.nobody());
        let everyone_if = |holds| Truth::certain(if holds { &everyone } else { &nobody }.clone());
        let (mut truth, mut refusal) = (everyone_if(false), None);
        for part in as_the_master_reads(term, program, release) {
            let hits = self
                .find(&part)?
                .resolve(&|rule| everyone_if(rule.holds_in(release)));
            truth = truth.or(&hits.truth);
            if !hits.raises.yes.is_empty() {
                refusal = Some(match term.kind {
                    TermKind::Address => MasterFailure::InvalidAddress,
                    _ => MasterFailure::InvalidTerm,
                });
            }
        }
        let is_unusable = |name: &str| name.is_empty() || name.contains(['/', '\\']);
        if from_3008(release)
            && term
                .names()
                .any(|name| is_unusable(name) && (term.kind == TermKind::Ids || !name.is_empty()))
        {
            refusal = Some(MasterFailure::UnusableName);
        }
        let side = match term.kind.side() {
            Some(side) if term.kind != TermKind::Address || term.can_match() => side,
            _ => return Some((truth, refusal)),
        };
        if !fleet.cached_as(side, CacheState::Corrupt).is_empty() {
            refusal = Some(MasterFailure::DamagedCache);
        }
        // The master iterates over the minions that have cached grains, even for a pillar term.
        let unlisted = Truth::certain(fleet.cached_as(Side::Grains, CacheState::Missing).clone());
        let cached_as = truth.and(&Truth::certain(
            fleet.cached_as(side, CacheState::Data).clone(),
        ));
        let by_default =
            everyone_if(!Rule::OmitsUncached.holds_in(release) || term.kind == TermKind::Address);
        let truth = unlisted.choose(
            &by_default,
            &cached_as.unknown_for(fleet.cached_as(side, CacheState::Unknown)),
        );
        Some((truth, refusal))
    }
}

/// The terms that together select the same minions as the master does for `term`.
fn as_the_master_reads(term: &Term, program: &Program, release: Release) -> Vec<Term> {
    let glob = |pattern| Term::new(TermKind::Glob, pattern);
    match (term.kind, program.ignored_delimiter()) {
        (TermKind::Glob | TermKind::Manager, _) if from_3008(release) => {
            term.pattern.split(',').map(glob).collect()
        }
        (TermKind::Resource, _) if from_3008(release) => vec![Term::ids(resource_name(term))],
        (TermKind::List, _) => vec![Term::ids(term.names())],
        (_, Some(delimiter)) => vec![term.clone().delimited(delimiter)],
        _ => vec![term.clone()],
    }
}

fn resource_name(term: &Term) -> Option<&str> {
    let (kind, name) = term.pattern.split_once(COLON)?;
    (term.kind == TermKind::Resource && !kind.is_empty() && !name.is_empty()).then_some(name)
}

fn keyless_names(tree: &Tree, terms: &[Term], fleet: &Fleet) -> Vec<MinionId> {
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
