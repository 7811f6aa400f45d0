//! Matches the target of a top file's entry, one minion at a time.
//!
//! It differs from a published target in three ways: the matcher expands nodegroups itself, an
//! error in a term fails the whole top file, and the pillar is a fresh one.

use foldhash::HashMap;

use super::evaluate::followers;
use super::nodegroup::{self, NodegroupError};
use super::program::Program;
use super::scan::{Hits, scan};
use super::term::{COLON, Term, TermKind};
use super::truth::Truth;
use super::{TargetKind, Verdict, words};
use crate::engine::call::redact::MASK;
use crate::engine::fleet::packed::Node;
use crate::engine::fleet::{Fleet, MinionIdx, MinionSet, Rule, Side};
use crate::engine::protocol::master::{Absence, CacheEntry, MasterInfo};
use crate::engine::protocol::publish::{TargetBody, WireTarget};

/// Where the matcher runs, which decides whose release of Salt counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Machine {
    Minion,
    Master,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryVerdict {
    Match,
    NoMatch,
    /// Python raises an error.
    Fails,
    Unknown(&'static str),
    /// The pillar is unknown where [`EntryMatcher::pillar_keys`] lead.
    UnknownPillar,
}

/// One minion's fresh pillar. A `key` of `None` means all of it.
pub trait PillarSource {
    /// Equal for equal values.
    fn fingerprint(&mut self, key: Option<&str>) -> u64;

    /// A msgpack map with only that key.
    fn packed(&mut self, key: Option<&str>) -> Vec<u8>;
}

/// Remembers answers, so it is valid for one fleet.
pub struct EntryMatcher {
    program: Program,
    machine: Machine,
    unsupported: Option<&'static str>,
    /// For each term.
    memos: Vec<Memo>,
    has_been_used: bool,
    /// The minions that are known to match, and known not to, once every term has been scanned.
    settled: Option<[MinionSet; 2]>,
    /// The answers of this round, for each term.
    answers: Vec<EntryVerdict>,
}

enum Memo {
    Fleet(Option<Box<Hits>>),
    /// By the value under this key, and by the minion's release.
    Pillar(Option<String>, HashMap<(u64, [bool; 4]), EntryVerdict>),
}

impl EntryMatcher {
    pub fn new(kind: TargetKind, text: &str, machine: Machine, master: &MasterInfo) -> Self {
        let words = match kind {
            TargetKind::Compound => Some(expanded(words::split(text).map(|it| it.1), master)),
            TargetKind::Nodegroup => Some(expanded([format!("N@{text}").as_str()], master)),
            _ => None,
        };
        let (target, mut unsupported) = match words {
            None => (WireTarget::new(kind, TargetBody::Text(text.into())), None),
            Some(words) => {
                let body = TargetBody::Words(words.clone().unwrap_or_default());
                (WireTarget::new(TargetKind::Compound, body), words.err())
            }
        };
        let program = Program::published(&target, None);
        if program.is_past_limits() {
            unsupported = Some("the target is too large for saltscope");
        } else if program
            .has(|it| matches!(it, TermKind::Range | TermKind::Resource | TermKind::Manager))
        {
            unsupported = Some("saltscope cannot evaluate `R@`, `T@` or `M@`");
        }
        let memo = |term: &Term| match term.kind.side() {
            Some(Side::Pillar) => Memo::Pillar(plain_first_key(term), HashMap::default()),
            _ => Memo::Fleet(None),
        };
        Self {
            memos: program.terms.iter().map(memo).collect(),
            program,
            machine,
            unsupported,
            has_been_used: false,
            settled: None,
            answers: Vec::new(),
        }
    }

    /// The top-level key that each pillar term reads. `None` for one that may read any.
    pub fn pillar_keys(&self) -> impl Iterator<Item = Option<&str>> {
        self.memos.iter().filter_map(|memo| match memo {
            Memo::Pillar(key, _) => Some(key.as_deref()),
            Memo::Fleet(_) => None,
        })
    }

    pub fn reads_grains(&self) -> bool {
        self.program.has(|kind| kind.side() == Some(Side::Grains))
    }

    pub fn reads_id(&self) -> bool {
        self.program.has(|kind| kind.side().is_none())
    }

    /// A word that would be one of saltscope's own terms if it were typed.
    pub fn own_term(&self) -> Option<&str> {
        let mut words = self.program.words.iter().map(|word| word.text.as_str());
        words.find(|word| Term::typed(word).kind.is_ours())
    }

    pub fn verdict(
        &mut self,
        minion: MinionIdx,
        fleet: &Fleet,
        master: &MasterInfo,
        pillar: &mut dyn PillarSource,
    ) -> EntryVerdict {
        match (&self.settled, self.unsupported) {
            (_, Some(reason)) => return EntryVerdict::Unknown(reason),
            (Some([_, no]), _) if no.contains(minion) => return EntryVerdict::NoMatch,
            (Some([yes, _]), _) if yes.contains(minion) => return EntryVerdict::Match,
            (Some(_), _) => {}
            (None, _) => self.settled = self.settle(fleet),
        }
        let scene = Scene {
            minion,
            fleet,
            master,
            machine: self.machine,
        };
        self.answers.clear();
        for (term, memo) in self.program.terms.iter().zip(&mut self.memos) {
            self.answers.push(match memo {
                Memo::Pillar(key, known) => *known
                    .entry((pillar.fingerprint(key.as_deref()), scene.rules()))
                    .or_insert_with(|| scene.alone(term, pillar.packed(key.as_deref()))),
                Memo::Fleet(None) if term.is_literal() && term.pattern == **fleet.id(minion) => {
                    EntryVerdict::Match
                }
                // Jinja may make a target for each minion, and a scan for each would be quadratic.
                Memo::Fleet(None) if !self.has_been_used => scene.alone(term, Vec::new()),
                Memo::Fleet(hits) => {
                    scene.read(term, hits.get_or_insert_with(|| scene.hits(term).into()))
                }
            });
        }
        self.has_been_used = true;
        let is_unknown = |it: &EntryVerdict| {
            matches!(it, EntryVerdict::Unknown(_) | EntryVerdict::UnknownPillar)
        };
        let term = |number: usize| match self.answers[number] {
            EntryVerdict::Match => Verdict::Match,
            EntryVerdict::NoMatch => Verdict::NoMatch,
            _ => Verdict::Unknown,
        };
        match self
            .program
            .tree
            .as_ref()
            .map_or(Verdict::NoMatch, |tree| tree.verdict(&term))
        {
            _ if self.answers.contains(&EntryVerdict::Fails) => EntryVerdict::Fails,
            Verdict::Match => EntryVerdict::Match,
            Verdict::NoMatch => EntryVerdict::NoMatch,
            Verdict::Unknown => self
                .answers
                .iter()
                .copied()
                .find(is_unknown)
                .unwrap_or(EntryVerdict::Fails),
        }
    }
}

impl EntryMatcher {
    fn settle(&self, fleet: &Fleet) -> Option<[MinionSet; 2]> {
        let scanned = self.memos.iter().map(|memo| match memo {
            Memo::Fleet(hits) => hits.as_deref(),
            Memo::Pillar(..) => None,
        });
        let (hits, tree): (Vec<_>, _) = (
            scanned.collect::<Option<_>>()?,
            self.program.tree.as_ref().ok()?,
        );
        let truth = tree.evaluate(&|number| hits[number].truth.clone(), &fleet.nobody());
        let usable = if self.reads_grains() {
            fleet.known(Side::Grains).clone()
        } else {
            fleet.everyone()
        };
        let usable = hits
            .iter()
            .fold(usable, |rest, it| &rest - &it.raises.maybe);
        Some([&usable & &truth.yes, &usable - &truth.maybe])
    }
}

/// A group that does not exist adds no word, as in Salt.
fn expanded<'w>(
    words: impl IntoIterator<Item = &'w str>,
    master: &MasterInfo,
) -> Result<Vec<String>, &'static str> {
    let mut all = Vec::new();
    for word in words {
        let Some(name) = nodegroup::reference(word) else {
            all.push(word.to_owned());
            continue;
        };
        let groups = master
            .nodegroups
            .as_ref()
            .ok_or("the master's nodegroups cannot be read from here")?;
        let expansion = nodegroup::expand_in_matcher(name, groups);
        if matches!(
            expansion.error,
            Some(NodegroupError::NotText(_) | NodegroupError::TooLarge)
        ) {
            return Err("saltscope cannot expand a nodegroup of this target");
        }
        if expansion.words.iter().any(|word| word.contains(MASK)) {
            return Err("the export leaves out a value of this nodegroup that may be a secret");
        }
        all.extend(expansion.words);
    }
    Ok(all)
}

/// `None` if the first step is a wildcard, or may also stand for a number or a boolean.
fn plain_first_key(term: &Term) -> Option<String> {
    let delimiter = Some(term.delimiter.as_str()).filter(|it| !it.is_empty());
    let first = term.pattern.split(delimiter.unwrap_or(COLON)).next()?;
    (first != "*" && crate::engine::call::args::value(first).as_str() == Some(first))
        .then(|| first.into())
}

struct Scene<'a> {
    minion: MinionIdx,
    fleet: &'a Fleet,
    master: &'a MasterInfo,
    machine: Machine,
}

impl Scene<'_> {
    fn rules(&self) -> [bool; 4] {
        let [[a, b], [c, d]] =
            [Rule::KeyPatterns, Rule::NewRegex].map(|it| self.fleet.split_by(it));
        [a, b, c, d].map(|set| set.contains(self.minion))
    }

    fn follows(&self, rule: Rule) -> Truth {
        let (nobody, everyone) = (self.fleet.nobody(), self.fleet.everyone());
        match (self.machine, self.master.release) {
            (Machine::Minion, release) => followers(self.fleet, release, rule),
            (Machine::Master, Some(release)) if rule.holds_in(release) => Truth::certain(everyone),
            (Machine::Master, None) if !matches!(rule, Rule::IgnoresCase | Rule::Tuples) => Truth {
                yes: nobody,
                maybe: everyone,
            },
            (Machine::Master, _) => Truth::certain(nobody),
        }
    }

    fn hits(&self, term: &Term) -> Hits {
        let found = scan(term, self.fleet, &|| false);
        found.map_or_else(
            || Hits::none(self.fleet),
            |it| it.resolve(&|rule| self.follows(rule)),
        )
    }

    fn read(&self, term: &Term, hits: &Hits) -> EntryVerdict {
        let side = term.kind.side();
        match (
            hits.raises.verdict(self.minion),
            hits.truth.verdict(self.minion),
        ) {
            _ if side.is_some_and(|it| {
                !self.fleet.known(it).contains(self.minion) && term.can_match()
            }) =>
            {
                EntryVerdict::Unknown("the minion's grains are not known")
            }
            (Verdict::Match, _) => EntryVerdict::Fails,
            (Verdict::NoMatch, Verdict::Match) => EntryVerdict::Match,
            (Verdict::NoMatch, Verdict::NoMatch) => EntryVerdict::NoMatch,
            _ if side == Some(Side::Pillar) && hits.doubt == Some(super::lookup::UNKNOWN_VALUE) => {
                EntryVerdict::UnknownPillar
            }
            _ => {
                EntryVerdict::Unknown(hits.doubt.unwrap_or(
                    "it depends on a Salt release that is not known; give --salt-version",
                ))
            }
        }
    }

    /// Tests a term on a fleet of this one minion.
    fn alone(&self, term: &Term, pillar: Vec<u8>) -> EntryVerdict {
        let is_open = Node::new(&pillar)
            .entries()
            .any(|(key, _)| key.first_unknown().is_some());
        let entry = CacheEntry::Split {
            grains: self.fleet.packed(self.minion, Side::Grains),
            pillar: Some(pillar)
                .filter(|it| !it.is_empty())
                .ok_or(Absence::Uncached),
            pillarenv: None,
        };
        let fleet = &Fleet::new([(self.fleet.id(self.minion).clone(), entry)]);
        let scene = Scene {
            minion: MinionIdx::new(0),
            fleet,
            ..*self
        };
        match scene.read(term, &scene.hits(term)) {
            EntryVerdict::NoMatch if is_open => EntryVerdict::UnknownPillar,
            verdict => verdict,
        }
    }
}
