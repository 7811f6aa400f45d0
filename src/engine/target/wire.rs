//! Turning a preview into what is published.

use super::catalog::is_listable;
use super::pattern::{escape_glob, escape_regex};
use super::scan::accidental_matches;
use super::term::{COLON, Term, TermKind};
use super::tree::Token;
use super::truth::Truth;
use super::words::{self, is_space};
use super::{Preview, Target, TargetKind, Verdict};
use crate::engine::MinionId;
use crate::engine::fleet::{Fleet, MinionIdx, MinionSet};
use crate::engine::probing::roll_call::Expression;
use crate::engine::protocol::master::MasterInfo;
use crate::engine::protocol::publish::{Call, TargetBody, WireTarget};

/// What the route to the minions supports.
#[derive(Clone, Copy, Debug, Default)]
pub struct Route {
    /// Whether a pattern on ids reaches only the keys that we can see.
    takes_patterns: bool,
    joins_words: bool,
}

impl Route {
    pub fn to(master: &MasterInfo) -> Self {
        let sees_all = master.syndic_wait.is_none() && master.resources.is_empty();
        Self {
            takes_patterns: sees_all && !master.restricted && !master.joins_words,
            joins_words: master.joins_words,
        }
    }
}

impl Preview {
    /// A target that runs on `cached` if they match by their own data, always on `confirmed`, and
    /// on no other minion. `None` if no target can express that, or the master might not publish
    /// it.
    pub fn bind(&self, cached: &[MinionId], confirmed: &[MinionId]) -> Option<WireTarget> {
        let chosen = self.fleet.set_of(cached.iter().chain(confirmed));
        if cached.is_empty() || !self.minions_may_disagree() {
            let is_unchanged = chosen == self.matching
                && chosen.len() == cached.len() + confirmed.len()
                && self.forecast.truth.maybe == chosen
                && self.master_expects == chosen
                && self.unknown.is_empty();
            let is_plain = !self
                .program
                .has(|kind| !matches!(kind, TermKind::Glob | TermKind::Regex));
            return Some(if is_unchanged && is_plain && self.route.takes_patterns {
                self.broadcast()
            } else {
                WireTarget::list(cached.iter().chain(confirmed))
            });
        }
        let relied_on = self.fleet.set_of(cached);
        if !relied_on.is_subset(&self.master_expects) || self.forecast.refusal.is_some() {
            return None;
        }
        let mut words = id_words(cached, &self.fleet);
        words.extend(["and".into(), "(".into()]);
        words.extend(self.words(&relied_on)?);
        if self.route.joins_words && has_space(&words) {
            return None;
        }
        words.push(")".into());
        if !confirmed.is_empty() {
            words.push("or".into());
            words.extend(id_words(confirmed, &self.fleet));
        }
        Some(compound(words))
    }

    /// The plain expression, to publish. Without a data cache, 3008 sends a grain or pillar target
    /// on but then fails to encode its reply, so there it goes as a compound.
    pub fn broadcast(&self) -> WireTarget {
        match self.words(&self.fleet.everyone()) {
            Some(words)
                if self.cache_is_off && self.minions_may_disagree() && !has_space(&words) =>
            {
                compound(words)
            }
            _ => self.plain(),
        }
    }

    /// The expression as `salt` would send it, with saltscope's own terms as lists of ids.
    fn plain(&self) -> WireTarget {
        let (kind, terms) = (self.program.kind, &self.program.terms);
        let body = match (kind, terms.first()) {
            (TargetKind::Compound, _) | (_, None) => match self.compound() {
                Some(body) => body,
                // A saved target of another type may have no compound form.
                None => return WireTarget::list(&self.ids(&self.matching)),
            },
            (TargetKind::List, Some(list)) => TargetBody::Words(
                list.names()
                    .filter(|name| !name.is_empty())
                    .map(str::to_owned)
                    .collect(),
            ),
            (_, Some(term)) => TargetBody::Text(term.pattern.clone()),
        };
        let delimiter = self.program.delimiter.clone();
        WireTarget {
            kind,
            body,
            delimiter,
        }
    }

    /// The call with which a minion says whether it matches. `None` for a target on ids alone.
    pub fn match_call(&self) -> Option<Call> {
        if !self.is_valid() || !self.minions_may_disagree() {
            return None;
        }
        if self.program.kind != TargetKind::Compound {
            return match_call(&self.plain());
        }
        match_call(&WireTarget::new(TargetKind::Compound, self.compound()?))
    }

    /// False if one of saltscope's own terms, which a minion cannot evaluate, has no data for it.
    pub fn askable(&self, minion: MinionIdx) -> bool {
        let mut terms = self.program.terms.iter().zip(&self.outcomes);
        !terms.any(|(term, outcome)| {
            term.kind.is_ours() && outcome.hits.truth.verdict(minion) == Verdict::Unknown
        })
    }

    /// Every minion that is [`Self::askable`].
    pub fn all_askable(&self) -> MinionSet {
        let terms = self.program.terms.iter().zip(&self.outcomes);
        let ours = terms.filter(|(term, _)| term.kind.is_ours());
        ours.fold(self.fleet.everyone(), |rest, (_, outcome)| {
            &rest - &outcome.hits.truth.unknown()
        })
    }

    /// The minions that could match if their live grains and pillar differ from the cache.
    pub fn may_match_today(&self) -> MinionSet {
        let Ok(tree) = &self.program.tree else {
            return self.fleet.nobody();
        };
        let truth = |number: usize| -> Truth {
            let truth = self.truth(number);
            match self.program.terms[number].kind.side() {
                Some(_) => truth.unknown_for(&self.fleet.everyone()),
                None => truth.clone(),
            }
        };
        tree.evaluate(&truth, &self.fleet.nobody()).maybe
    }

    /// Targets for a ping that only the minions that match answer.
    pub fn ping_targets(&self) -> Vec<Expression> {
        let words = self.words(&self.fleet.everyone());
        let words = words.filter(|words| !(self.route.joins_words && has_space(words)));
        let is_published = !self.master_expects.is_empty() || self.cache_is_off;
        let (Some(words), false) = (words, is_published) else {
            return vec![Expression {
                target: self.broadcast(),
                filler: None,
            }];
        };
        let listed = |minion| id_words(&[self.fleet.id(minion).clone()], &self.fleet);
        let with_filler = |words: Vec<String>, filler| Expression {
            target: compound([words, vec!["or".into()], listed(filler)].concat()),
            filler: Some(self.fleet.id(filler).clone()),
        };
        // The first filler then needs its own ping, which uses the second minion as filler.
        let mut fillers = self.fleet.minions();
        let mut targets = Vec::new();
        if let Some(first) = fillers.next() {
            targets.push(with_filler(grouped(words.clone()), first));
            let only_first = [listed(first), vec!["and".into()], grouped(words)].concat();
            targets.extend(fillers.next().map(|second| with_filler(only_first, second)));
        }
        targets
    }

    /// The compound as text, or as separate words if a word contains a space.
    pub(super) fn compound(&self) -> Option<TargetBody> {
        let words = self.words(&self.fleet.everyone())?;
        Some(if has_space(&words) {
            TargetBody::Words(words)
        } else {
            TargetBody::Text(words.join(" "))
        })
    }

    /// Whether a minion's own answer could differ from the preview.
    pub fn minions_may_disagree(&self) -> bool {
        let mut terms = self.program.terms.iter().zip(&self.outcomes);
        terms.any(|(term, outcome)| {
            let hits = &outcome.hits;
            let is_unsure =
                hits.truth.yes != hits.truth.maybe || hits.raises.yes != hits.raises.maybe;
            term.kind.side().is_some()
                || term.kind == TermKind::Resource
                || (is_unsure && !term.kind.is_ours())
        })
    }

    /// The expanded target in Salt's own syntax. It is correct only for the minions in `among`.
    fn words(&self, among: &MinionSet) -> Option<Vec<String>> {
        let negations = self.program.negations();
        let listing = |set: &MinionSet| id_words(&self.ids(&(set & among)), &self.fleet);
        let mut words = Vec::new();
        for word in &self.program.words {
            let Token::Term(number) = word.token else {
                words.push(word.text.clone());
                continue;
            };
            let (term, truth) = (&self.program.terms[number], self.truth(number));
            match term.kind {
                // Under `not`, list the minions that fail the term, to leave out unknown ones.
                kind if kind.is_ours() && negations[number] => {
                    words.extend(["(".into(), "not".into()]);
                    words.extend(listing(&!&truth.maybe));
                    words.push(")".into());
                }
                kind if kind.is_ours() || kind == TermKind::Ids => {
                    words.extend(listing(&truth.yes))
                }
                _ => words.push(term.word()?),
            }
        }
        Some(words)
    }
}

/// A published compound, without `ids`.
pub fn excluding(target: &WireTarget, ids: &[MinionId], fleet: &Fleet) -> WireTarget {
    let words = match &target.body {
        TargetBody::Words(words) => words.clone(),
        TargetBody::Text(text) => words::split(text).map(|(_, word)| word.into()).collect(),
    };
    let and_not = ["and", "not"].map(String::from).into();
    compound([grouped(words), and_not, id_words(ids, fleet)].concat())
}

fn compound(words: Vec<String>) -> WireTarget {
    WireTarget::new(TargetKind::Compound, TargetBody::Words(words))
}

fn has_space(words: &[String]) -> bool {
    words.iter().any(|word| word.contains(is_space))
}

fn grouped(words: Vec<String>) -> Vec<String> {
    [vec!["(".into()], words, vec![")".into()]].concat()
}

/// The call with which a minion says whether it matches a published target.
pub fn match_call(target: &WireTarget) -> Option<Call> {
    // Passed as a keyword, the target stays text. Otherwise a minion would parse it as YAML.
    let call = |name: &str, text| Call::new(&format!("match.{name}"), []).with_keyword("tgt", text);
    let plain = || call(target.kind.name(), target.value());
    Some(match target.kind {
        TargetKind::Grain | TargetKind::GrainPcre | TargetKind::Pillar
            if target.delimiter != COLON =>
        {
            plain().with_keyword("delimiter", target.delimiter.as_str().into())
        }
        // Salt has no such function. An escaped glob says yes only where the exact match would.
        TargetKind::PillarExact => call("pillar", escape_glob(&target.to_string()).into()),
        // A minion that the master expected for a list was named in it, or in an earlier one under the
        // same jid, as in the waves of `salt -b` on 3008.
        TargetKind::Nodegroup | TargetKind::List => return None,
        _ => plain(),
    })
}

impl Target {
    /// A compound target for exactly these minions, in this order, whatever their ids contain.
    pub fn for_ids(ids: &[MinionId], fleet: &Fleet) -> Self {
        Self::compound(id_words(ids, fleet).join(" "))
    }
}

/// One operand of a compound that selects exactly `ids`. No word of it contains a space.
pub fn id_words(ids: &[MinionId], fleet: &Fleet) -> Vec<String> {
    let (plain, unlistable): (Vec<&str>, Vec<_>) = ids
        .iter()
        .map(AsRef::as_ref)
        .partition(|id| is_listable(id));
    let mut parts = Vec::new();
    if !plain.is_empty() {
        let list = Term::new(TermKind::List, plain.join(","));
        parts.push(format!("L@{}", list.pattern));
        // A minion named `a,b` would match the list of `a` and `b`.
        if !accidental_matches(&list, fleet).is_empty() {
            parts.extend(["and", "not", "E@[^,]*,"].map(String::from));
        }
    }
    // Short regexes stay within the limit on a pattern's length.
    for ids in unlistable.chunks(32) {
        let choices: Vec<_> = ids.iter().map(|id| escape_regex(id)).collect();
        parts.extend((!parts.is_empty()).then(|| "or".into()));
        parts.push(format!(r"E@(?:{})\Z", choices.join("|")));
    }
    match parts.len() {
        0 => ["(", "not", "*", ")"].map(String::from).into(),
        1 => parts,
        _ => grouped(parts),
    }
}
