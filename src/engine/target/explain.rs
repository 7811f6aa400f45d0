//! Why a minion matches or not, term by term, with its own values.

use super::condition::{Condition, Past};
use super::evaluate::followers;
use super::facts::return_as_data;
use super::lookup::Lookup;
use super::pattern::{Glob, Regex};
use super::scan::Assumptions;
use super::term::{Compare, Term, TermKind};
use super::truth::Truth;
use super::{Pillar, Preview, Verdict};
use crate::engine::call::args;
use crate::engine::call::redact::MASK;
use crate::engine::data::text::{self, some_of};
use crate::engine::fleet::packed::{Node, Shape};
use crate::engine::fleet::{MinionIdx, Rule, Side};
use crate::engine::protocol::master::Absence;
use crate::engine::top::Kind;

/// Characters of a term or a value that an explanation quotes.
const MAX_QUOTED: usize = 160;
const MAX_KEYS: usize = 8;
const RELEASE_UNKNOWN: &str =
    "it depends on its Salt release, which is unknown; set it with --salt-version";

/// All its text is escaped.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Explanation {
    pub verdict: Verdict,
    pub terms: Vec<TermReason>,
    /// How and why the master's forecast for this minion differs, if it does.
    pub forecast: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct TermReason {
    /// The term, after `not` if one applies to it.
    pub text: String,
    /// The verdict for `text`, including its `not`.
    pub verdict: Verdict,
    /// The minion's actual value, or why there is none.
    pub detail: String,
    /// A near miss, with the form that works.
    pub hint: Option<String>,
}

impl Preview {
    pub fn why(&self, minion: MinionIdx) -> Explanation {
        self.explain(minion, Pillar::Masked)
    }

    pub fn why_unmasked(&self, minion: MinionIdx) -> Explanation {
        self.explain(minion, Pillar::Shown)
    }

    /// A few words on why the verdict is unknown.
    pub fn unknown_because(&self, minion: MinionIdx) -> String {
        let explainer = self.explainer(minion, Pillar::Masked);
        let reason = (0..self.outcomes.len()).find_map(|number| explainer.gap(number));
        text::line(&reason.unwrap_or_else(|| RELEASE_UNKNOWN.into())).into()
    }

    fn explainer(&self, minion: MinionIdx, pillar: Pillar) -> Explainer<'_> {
        Explainer {
            preview: self,
            minion,
            pillar,
        }
    }

    fn explain(&self, minion: MinionIdx, pillar: Pillar) -> Explanation {
        let explainer = self.explainer(minion, pillar);
        let negations = self.program.negations();
        let terms = self.program.term_words().map(|(number, word)| {
            let (truth, negated) = (self.truth(number), negations[number]);
            let not = if negated { "not " } else { "" };
            let (detail, hint) = explainer.term(number);
            TermReason {
                text: format!("{not}{}", quoted(&word.text)),
                verdict: if negated {
                    truth.verdict(minion).not()
                } else {
                    truth.verdict(minion)
                },
                detail: text::line(&detail).into(),
                hint: hint.map(|hint| text::line(&hint).into()),
            }
        });
        let difference = self
            .differences()
            .into_iter()
            .find(|it| it.minions.contains(minion));
        Explanation {
            verdict: self.verdict(minion),
            terms: terms.collect(),
            forecast: difference.map(|it| {
                let not = if it.waits { "" } else { "not " };
                format!("salt would {not}wait for it: {}", it.reason)
            }),
        }
    }
}

/// The start of `text`, escaped.
pub(super) fn quoted(text: &str) -> String {
    text::abridged(text, MAX_QUOTED)
}

struct Explainer<'a> {
    preview: &'a Preview,
    minion: MinionIdx,
    pillar: Pillar,
}

impl Explainer<'_> {
    /// The detail and the hint.
    fn term(&self, number: usize) -> (String, Option<String>) {
        let term = &self.preview.program.terms[number];
        let hits = &self.preview.outcomes[number].hits;
        if let Some(gap) = self.gap(number) {
            return (gap, None);
        }
        let (fleet, matches) = (&self.preview.fleet, hits.truth.yes.contains(self.minion));
        let id = fleet.id(self.minion);
        let detail = match term.kind {
            TermKind::Address if hits.raises.yes.contains(self.minion) => {
                "its address grain is not an address, so Salt fails on the whole target".into()
            }
            _ if hits.raises.yes.contains(self.minion) => {
                "it cannot evaluate this term, so it fails on the whole target".into()
            }
            TermKind::Data(side, compare) => {
                let data = fleet.packed(self.minion, side).unwrap_or_default();
                return self.data(number, Node::new(&data), Some(side), compare);
            }
            TermKind::Address => {
                let grain = super::address::grain_for(&term.pattern);
                match fleet.grain(self.minion, grain) {
                    Some(value) => format!("{grain} is {}", quoted(&value.python_str())),
                    None => format!("no grain {grain}"),
                }
            }
            TermKind::List | TermKind::Ids => if matches { "listed" } else { "not listed" }.into(),
            TermKind::Is if let Some(past) = self.past(term) => past,
            TermKind::Is if matches == (Condition::read(&term.pattern) == Some(Condition::Up)) => {
                "it is up".into()
            }
            TermKind::Is => "it is unreachable".into(),
            TermKind::Job | TermKind::Return => return self.job(number),
            TermKind::Sls(kind) => self.sls(kind, &term.pattern),
            TermKind::Resource => "saltscope cannot see which resources it manages".into(),
            _ if matches => format!("the id is {id}"),
            _ => return (format!("the id is {id}"), near_id(term, id)),
        };
        (detail, None)
    }

    /// Why the term is unknown for this minion, if it is.
    fn gap(&self, number: usize) -> Option<String> {
        let term = &self.preview.program.terms[number];
        let hits = &self.preview.outcomes[number].hits;
        let is_unknown = |truth: &Truth| truth.verdict(self.minion) == Verdict::Unknown;
        if !is_unknown(&hits.truth) && !is_unknown(&hits.raises) {
            return None;
        }
        let fleet = &self.preview.fleet;
        if let Some(side) = term.kind.side()
            && let Some(absence) = fleet.absence(self.minion, side)
        {
            return Some(match absence {
                Absence::NotLoadedYet => "its data is still being read".into(),
                Absence::Uncached if side == Side::Grains => "no cached grains".into(),
                Absence::Uncached => "no cached pillar".into(),
                Absence::RenderFailed => "its pillar failed to render".into(),
                Absence::Corrupt(reason) | Absence::Inaccessible(reason) => reason.clone(),
            });
        }
        let job = self.preview.jobs[number].as_ref();
        let facts = job.map(|job| job.minions.get(fleet.id(self.minion)));
        Some(match (term.kind, facts) {
            (TermKind::Is, _) => self.past(term).unwrap_or("not pinged yet".into()),
            (TermKind::Sls(kind), _) => self.sls(kind, &term.pattern),
            (TermKind::Glob, _) if fleet.build(self.minion).is_windows.is_none() => {
                "it matches only on Windows, where case is ignored, and its grains are not known"
                    .into()
            }
            (TermKind::Job | TermKind::Return, None) => "the job is not known".into(),
            (_, Some(None)) => "it was not part of that job".into(),
            (TermKind::Job, Some(Some(_))) => {
                "it has not returned, and why is not known; triage finds out".into()
            }
            (_, Some(Some(facts))) if facts.status != "ok" => {
                format!("no value: it is {} in that job", facts.status)
            }
            (_, Some(Some(facts))) if facts.value.is_none() => {
                "its return was trimmed or not kept".into()
            }
            _ => hits.doubt.unwrap_or(RELEASE_UNKNOWN).into(),
        })
    }

    fn past(&self, term: &Term) -> Option<String> {
        let (past, id) = (
            Past::read(&term.pattern)?,
            self.preview.fleet.id(self.minion),
        );
        Some(past.explain(&self.preview.activity.as_ref()?.overview().row(id)))
    }

    fn sls(&self, kind: Kind, pattern: &str) -> String {
        let (top, id) = (
            self.preview.top.as_ref(),
            self.preview.fleet.id(self.minion),
        );
        top.and_then(|top| top.explain(id, kind, pattern))
            .unwrap_or("the top files have not been read for it".into())
    }

    fn job(&self, number: usize) -> (String, Option<String>) {
        let term = &self.preview.program.terms[number];
        let job = self.preview.jobs[number].as_ref();
        let facts = job.and_then(|job| job.minions.get(self.preview.fleet.id(self.minion)));
        let Some(facts) = facts else {
            return (String::new(), None);
        };
        if let (TermKind::Return, Some(value)) = (term.kind, &facts.value) {
            let data = return_as_data(term, value);
            return self.data(number, Node::new(&data), None, Compare::Glob);
        }
        let changes = match (facts.would_change, facts.changed) {
            (true, _) => ", with changes pending",
            (_, true) => ", with changes",
            _ => "",
        };
        (format!("{}{changes}", facts.status), None)
    }

    /// With no `side`, the data is a return.
    fn data(
        &self,
        number: usize,
        data: Node,
        side: Option<Side>,
        compare: Compare,
    ) -> (String, Option<String>) {
        let term = &self.preview.program.terms[number];
        let assumptions = Assumptions::default();
        let lookup = Lookup::new(&term.pattern, &term.delimiter, compare, &assumptions);
        let matches = self.preview.truth(number).yes.contains(self.minion);
        let noun = if side == Some(Side::Pillar) {
            "pillar key"
        } else {
            "grain"
        };
        let first = term
            .pattern
            .split(&term.delimiter)
            .next()
            .unwrap_or_default();
        let Some((at, value)) = lookup.trail(data).last() else {
            return match first {
                "*" if matches => (format!("some {noun} matches"), None),
                "*" => (format!("no {noun} matches"), None),
                _ => (
                    format!("no {noun} {}", quoted(first)),
                    near_key(data, first),
                ),
            };
        };
        let path = &term.pattern[..at - term.delimiter.len()];
        let path = match (side, path.split_once(&term.delimiter)) {
            (None, None) => "the return",
            (None, Some((_, inner))) => inner,
            _ => path,
        };
        let pattern = &term.pattern[at..];
        let is_shown = side != Some(Side::Pillar) || self.pillar == Pillar::Shown;
        let shown = match value.shape() {
            Shape::Map => {
                let keys = value.entries().map(|(key, _)| quoted(&key.python_str()));
                match some_of(keys, MAX_KEYS) {
                    keys if keys.is_empty() => "an empty dictionary".into(),
                    keys => format!("a dictionary of {keys}"),
                }
            }
            _ if !is_shown => MASK.into(),
            _ if value.is_text("") => "empty".into(),
            _ => quoted(&value.python_str()),
        };
        let hint = || {
            let next = pattern.split(&term.delimiter).next().unwrap_or_default();
            (self.literal_keys(number, &lookup, data))
                .or_else(|| near_key(value, next))
                .or_else(|| is_shown.then(|| near_value(term, at, value))?)
        };
        (
            format!("{} is {shown}", quoted(path)),
            (!matches).then(hint).flatten(),
        )
    }

    fn literal_keys(&self, number: usize, lookup: &Lookup, data: Node) -> Option<String> {
        let preview = self.preview;
        let follows = |rule| followers(&preview.fleet, preview.release, rule);
        let found = &preview.outcomes[number].found;
        if found.deciding(self.minion, &follows) != Some(Rule::KeyPatterns) {
            return None;
        }
        let term = &preview.program.terms[number];
        let (at, key) = lookup.matching_keys(data).into_iter().next()?;
        let path = &term.pattern[..at - term.delimiter.len()];
        let release = preview.fleet.build(self.minion).salt.or(preview.release)?;
        let exact = term
            .with_pattern(format!("{}{key}", &term.pattern[..at]))
            .label();
        Some(format!(
            "`{path}` is a dictionary here, and Salt {release} compares its keys literally: `{exact}` matches"
        ))
    }
}

fn near_key(map: Node, wanted: &str) -> Option<String> {
    let mut keys = map.entries().filter_map(|(key, _)| key.as_str());
    let key = keys.find(|key| *key != wanted && key.eq_ignore_ascii_case(wanted))?;
    Some(format!("keys are case-sensitive: it has `{key}`"))
}

fn near_value(term: &Term, at: usize, value: Node) -> Option<String> {
    let (start, pattern) = term.pattern.split_at(at);
    let hint = |rule: &str, pattern: String| {
        let term = term.with_pattern(format!("{start}{pattern}"));
        Some(format!("{rule}: `{}` matches", term.label()))
    };
    let members: Vec<_> = match value.shape() {
        Shape::List => value.children().collect(),
        Shape::Map => Vec::new(),
        _ => vec![value],
    };
    let as_yaml = args::value(pattern);
    let is_regex = matches!(term.kind, TermKind::Data(_, Compare::Regex));
    let pattern = pattern.to_lowercase();
    let is_plain = |char: char| char.is_alphanumeric() || "-_.".contains(char);
    members.into_iter().find_map(|member| {
        let text = member.python_str().to_lowercase();
        if member.shape() == Shape::Other && member.to_value() == as_yaml {
            return hint("values are compared as Python strings", text);
        }
        if pattern.is_empty() || !pattern.chars().all(is_plain) {
            return None;
        }
        match text.find(&pattern)? {
            _ if is_regex => hint("a regex is anchored at the start", format!(".*{pattern}")),
            0 => hint("a glob must cover the whole value", format!("{pattern}*")),
            _ => hint("a glob must cover the whole value", format!("*{pattern}*")),
        }
    })
}

fn near_id(term: &Term, id: &str) -> Option<String> {
    let pattern = &term.pattern;
    let is_regex = |pattern: &str| Regex::new(pattern).is_ok_and(|it| it.matches(id) == Ok(true));
    let is_glob = |pattern: &str, id: &str| Glob::new(pattern).matches(id) == Ok(true);
    Some(match term.kind {
        TermKind::Glob if is_glob(&pattern.to_lowercase(), &id.to_lowercase()) => {
            "ids are case-sensitive".into()
        }
        TermKind::Glob if is_glob(&format!("{pattern}.*"), id) => {
            format!("a glob must cover the whole id: `{pattern}.*` matches")
        }
        TermKind::Regex if is_regex(&format!("(?i){pattern}")) => {
            format!("ids are case-sensitive: `E@(?i){pattern}` matches")
        }
        TermKind::Regex if is_regex(&format!(".*{pattern}")) => {
            format!("a regex is anchored at the start: `E@.*{pattern}` matches")
        }
        _ => return None,
    })
}
