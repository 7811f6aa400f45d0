//! Running one of Salt's terms over a fleet, with each distinct value tested once.

use std::cell::Cell;

use strum::{EnumCount, IntoEnumIterator};

use super::address::Address;
use super::lookup::Lookup;
use super::pattern::{Answer, Glob, Regex, RegexError, ShortGlob, Validity};
use super::term::{Term, TermKind};
use super::truth::Truth;
use crate::engine::fleet::packed::{Node, pack_map};
use crate::engine::fleet::{BATCH_SIZE, Column, Fleet, Key, MinionIdx, MinionSet, Rule, Side};

/// Returns true when the result is no longer wanted.
pub type Cancel<'a> = &'a dyn Fn() -> bool;

/// The result of a term, for each release rule that affects it.
#[derive(Debug)]
pub enum ScanResult {
    Same(Hits),
    /// Without the rule, and with it.
    ByRule(Rule, Box<[ScanResult; 2]>),
}

#[derive(Clone, Debug)]
pub struct Hits {
    pub truth: Truth,
    /// The minions on which the matcher raises an error, which fails the whole target.
    pub raises: Truth,
    /// Why some answers are unknown.
    pub doubt: Option<&'static str>,
    /// What is wrong with a regex that was tried.
    pub invalid: Option<&'static str>,
}

impl Hits {
    pub fn none(fleet: &Fleet) -> Self {
        Self::of(fleet.nobody(), fleet)
    }

    fn of(yes: MinionSet, fleet: &Fleet) -> Self {
        Self {
            truth: Truth::certain(yes),
            raises: Truth::certain(fleet.nobody()),
            doubt: None,
            invalid: None,
        }
    }

    pub fn record(&mut self, minion: MinionIdx, answer: Answer) {
        match answer {
            Ok(false) => return,
            Ok(true) => self.truth.yes.insert(minion),
            Err(doubt) => self.doubt = Some(doubt),
        }
        self.truth.maybe.insert(minion);
    }
}

impl ScanResult {
    /// The hits when `follows` says who follows each rule.
    pub fn resolve(&self, follows: &impl Fn(Rule) -> Truth) -> Hits {
        let (rule, sides) = match self {
            Self::Same(hits) => return hits.clone(),
            Self::ByRule(rule, sides) => (follows(*rule), sides),
        };
        let [without, with] = sides.each_ref().map(|side| side.resolve(follows));
        Hits {
            truth: rule.choose(&with.truth, &without.truth),
            raises: rule.choose(&with.raises, &without.raises),
            doubt: with.doubt.or(without.doubt),
            invalid: with.invalid.and(without.invalid),
        }
    }

    /// The rule that decides this term for a minion, if one does.
    pub fn deciding(&self, minion: MinionIdx, follows: &impl Fn(Rule) -> Truth) -> Option<Rule> {
        let Self::ByRule(rule, sides) = self else {
            return None;
        };
        let [without, with] = sides.each_ref().map(|side| {
            let hits = side.resolve(follows);
            (hits.truth.verdict(minion), hits.raises.verdict(minion))
        });
        let inner = || sides.iter().find_map(|side| side.deciding(minion, follows));
        (without != with).then_some(*rule).or_else(inner)
    }
}

/// The rules that a scan assumes. Any other rule is assumed to hold, and is recorded as used.
#[derive(Default)]
pub struct Assumptions {
    fixed: [Option<bool>; Rule::COUNT],
    asked: [Cell<bool>; Rule::COUNT],
}

impl Assumptions {
    pub fn holds(&self, rule: Rule) -> bool {
        self.fixed[rule as usize].unwrap_or_else(|| {
            self.asked[rule as usize].set(true);
            true
        })
    }

    pub fn accepts(&self, validity: Validity) -> bool {
        match validity {
            Validity::Always => true,
            Validity::From311 => self.holds(Rule::NewRegex),
            Validity::Before311 => !self.holds(Rule::NewRegex),
        }
    }
}

/// `None` if cancelled.
pub fn scan(term: &Term, fleet: &Fleet, cancel: Cancel) -> Option<ScanResult> {
    explore(term, fleet, cancel, Assumptions::default())
}

/// Scans once, and again without each rule that the scan turned out to depend on.
fn explore(
    term: &Term,
    fleet: &Fleet,
    cancel: Cancel,
    assumptions: Assumptions,
) -> Option<ScanResult> {
    let scanner = Scanner {
        fleet,
        cancel,
        assumptions: &assumptions,
    };
    let mut found = ScanResult::Same(scanner.run(term)?);
    let asked = |rule: &Rule| assumptions.asked[*rule as usize].get();
    let rules: Vec<_> = Rule::iter().filter(asked).collect();
    for (at, &rule) in rules.iter().enumerate() {
        let mut other = Assumptions {
            fixed: assumptions.fixed,
            ..Assumptions::default()
        };
        other.fixed[rule as usize] = Some(false);
        for &outer in &rules[at + 1..] {
            other.fixed[outer as usize] = Some(true);
        }
        found = ScanResult::ByRule(
            rule,
            Box::new([explore(term, fleet, cancel, other)?, found]),
        );
    }
    Some(found)
}

struct Scanner<'a> {
    fleet: &'a Fleet,
    cancel: Cancel<'a>,
    assumptions: &'a Assumptions,
}

impl Scanner<'_> {
    fn run(&self, term: &Term) -> Option<Hits> {
        let fleet = self.fleet;
        match term.kind {
            TermKind::Glob => self.glob(&term.pattern),
            TermKind::Regex => self.regex(&term.pattern),
            TermKind::Ids => Some(Hits::of(fleet.set_of(term.names()), fleet)),
            TermKind::List => {
                let named = fleet.set_of(term.names());
                Some(Hits::of(&named | &accidental_matches(term, fleet), fleet))
            }
            TermKind::Data(side, compare) => {
                let lookup = Lookup::new(&term.pattern, &term.delimiter, compare, self.assumptions);
                self.lookup(side, &lookup)
            }
            TermKind::Address => match Address::read(&term.pattern) {
                Ok(address) => self.address(&address),
                Err(_) => Some(Hits::none(fleet)),
            },
            TermKind::Resource | TermKind::Manager
                if !self.assumptions.holds(Rule::ResourceTerms) =>
            {
                self.glob(&term.label())
            }
            TermKind::Manager => Some(Hits::of(fleet.set_of([&term.pattern]), fleet)),
            TermKind::Range => Some(self.raising()),
            _ => Some(Hits::none(fleet)),
        }
    }

    fn raising(&self) -> Hits {
        let raises = Truth::certain(self.fleet.everyone());
        Hits {
            raises,
            ..Hits::none(self.fleet)
        }
    }

    fn glob(&self, pattern: &str) -> Option<Hits> {
        if self.fleet.may_ignore_case(pattern) && self.assumptions.holds(Rule::IgnoresCase) {
            let glob = Glob::new(&pattern.to_lowercase());
            let short = glob.short().map(ShortGlob::lowering);
            return self.each_id(|id| {
                let answer = short.as_ref().and_then(|it| it.matches(id.as_bytes()));
                answer.map_or_else(|| glob.matches(&id.to_lowercase()), Ok)
            });
        }
        let ids = self.fleet.ids();
        match Glob::new(pattern) {
            Glob::Exact(id) => Some(Hits::of(self.fleet.set_of([id]), self.fleet)),
            Glob::Prefix(start) => {
                let first = ids.partition_point(|id| **id < *start);
                let count = ids[first..].partition_point(|id| id.starts_with(&start));
                let mut yes = self.fleet.nobody();
                yes.extend((first..first + count).map(MinionIdx::new));
                Some(Hits::of(yes, self.fleet))
            }
            general => self.each_id(|id| general.matches(id)),
        }
    }

    fn regex(&self, pattern: &str) -> Option<Hits> {
        match Regex::new(pattern) {
            Ok(regex) if self.assumptions.accepts(regex.validity) => self.each_id(regex.for_many()),
            Ok(_) => Some(self.raising()),
            Err(RegexError::Invalid(error)) => Some(Hits {
                invalid: Some(error),
                ..self.raising()
            }),
            Err(RegexError::Unsupported(doubt)) => {
                // It may also be invalid, which would fail the whole target.
                let mut hits = self.each_id(|_| Err(doubt))?;
                hits.raises = hits.truth.clone();
                Some(hits)
            }
        }
    }

    fn each_id(&self, mut test: impl FnMut(&str) -> Answer) -> Option<Hits> {
        let mut hits = Hits::none(self.fleet);
        for (minion, id) in self.fleet.minions().zip(self.fleet.id_texts()) {
            if minion.index() % BATCH_SIZE == 0 && (self.cancel)() {
                return None;
            }
            hits.record(minion, test(id));
        }
        Some(hits)
    }

    /// Data matches if any one of its entries would by itself, so each column is tested alone.
    fn lookup(&self, side: Side, lookup: &Lookup) -> Option<Hits> {
        let mut hits = Hits::none(self.fleet);
        let (mut scratch, mut certain) = (Vec::new(), self.fleet.nobody());
        for key in self.fleet.keys(side).filter(|key| lookup.reads(key.name)) {
            if lookup.may_be_shadowed(key.name) {
                for (minion, _) in key.columns().flat_map(|column| column.cells()) {
                    let whole = self.fleet.packed(minion, side).unwrap_or_default();
                    hits.record(minion, lookup.matches(Node::new(&whole)));
                }
                continue;
            }
            let restore = match tuple_grain(side, key.name) {
                Some(restore) if self.assumptions.holds(Rule::Tuples) => Some(restore),
                _ => None,
            };
            let mut shortcut = restore
                .is_none()
                .then(|| lookup.shortcut(key.name))
                .flatten();
            let mut alone = |value: Node| {
                let restored = restore.map(|restore| restore(value));
                let value = restored.as_deref().map_or(value, Node::new);
                lookup.matches(pack_map(&mut scratch, [(key.name, value)].into_iter()))
            };
            for column in key.columns() {
                let quick = shortcut.as_mut().map(|it| it.matches(column.values()));
                if let Some(quick) = quick.as_ref().filter(|it| !it.contains(&None)) {
                    let cells = column
                        .cells()
                        .filter(|(_, code)| quick[*code] == Some(true));
                    if quick.contains(&Some(true)) {
                        certain.extend(cells.map(|(minion, _)| minion));
                    }
                    continue;
                }
                let mut quick = quick.into_iter().flatten();
                let test = |value| quick.next().flatten().map_or_else(|| alone(value), Ok);
                for (minion, answer) in self.answers(&column, test)? {
                    hits.record(minion, answer);
                }
            }
        }
        hits.truth = hits.truth.or(&Truth::certain(certain));
        hits.invalid = lookup.invalid.get();
        Some(hits)
    }

    fn address(&self, address: &Address) -> Option<Hits> {
        let (mut yes, mut raises) = (self.fleet.nobody(), self.fleet.nobody());
        let key = self.fleet.key(Side::Grains, address.grain());
        for column in key.iter().flat_map(Key::columns) {
            for (minion, answer) in self.answers(&column, |grain| address.matches(grain))? {
                match answer {
                    Some(true) => yes.insert(minion),
                    Some(false) => {}
                    None => raises.insert(minion),
                }
            }
        }
        let raises = Truth::certain(raises);
        Some(Hits {
            raises,
            ..Hits::of(yes, self.fleet)
        })
    }

    fn answers<'c, T: Copy, F: FnMut(Node<'c>) -> T>(
        &self,
        column: &Column<'c>,
        test: F,
    ) -> Option<impl Iterator<Item = (MinionIdx, T)> + use<'c, T, F>> {
        if (self.cancel)() {
            return None;
        }
        let answers: Vec<_> = column.values().map(test).collect();
        let cells = column.cells();
        Some(cells.map(move |(minion, code)| (minion, answers[code])))
    }
}

/// Restores the tuples in some core grains, which the master's cache stores as lists.
fn tuple_grain(side: Side, key: Node) -> Option<fn(Node) -> Vec<u8>> {
    match (side, key.as_str()?) {
        (Side::Grains, "osrelease_info") => Some(|value| value.to_tuple()),
        (Side::Grains, "kernelparams") => Some(|value| value.with_tuples()),
        _ => None,
    }
}

/// The minions that match an `L@` by accident: the id `a,b` matches the list of `a` and `b`.
pub fn accidental_matches(term: &Term, fleet: &Fleet) -> MinionSet {
    let mut set = fleet.nobody();
    let mut text = None;
    set.extend(fleet.ids_with_commas().iter().filter(|&minion| {
        let text = text.get_or_insert_with(|| format!(",{},", term.pattern));
        text.contains(&format!(",{},", fleet.id(minion)))
    }));
    set
}
