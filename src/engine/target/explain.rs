//! Why a minion matches or not, term by term, with its own values.

use super::evaluate::followers;
use super::facts::{REACHES, return_as_data};
use super::lookup::Lookup;
use super::pattern::{Glob, Regex};
use super::scan::Assumptions;
use super::term::{Compare, Term, TermKind};
use super::{Pillar, Preview, Verdict};
use crate::engine::call::args;
use crate::engine::call::redact::MASK;
use crate::engine::data::text::{self, some_of};
use crate::engine::fleet::packed::{Node, Shape};
use crate::engine::fleet::{MinionIdx, Rule, Side};
use crate::engine::protocol::master::{Absence, Release};

/// Characters of a term or a value that an explanation quotes.
const MAX_QUOTED: usize = 160;
const MAX_KEYS: usize = 8;
const RELEASE_UNKNOWN: &str =
    "it depends on its Salt release, which is not known; give --salt-version";

/// All its text is inert.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Explanation {
    pub verdict: Verdict,
    pub terms: Vec<TermReason>,
    /// Where the master's forecast for this minion differs, how and why.
    pub forecast: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct TermReason {
    /// The term, after `not` if one applies to it.
    pub text: String,
    /// Of `text`, its `not` included.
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
        let explainer = Explainer {
            preview: self,
            minion,
            pillar: Pillar::Masked,
        };
        let reason = (0..self.outcomes.len()).find_map(|number| explainer.gap(number));
        text::line(&reason.unwrap_or_else(|| RELEASE_UNKNOWN.into())).into()
    }

    fn explain(&self, minion: MinionIdx, pillar: Pillar) -> Explanation {
        let explainer = Explainer {
            preview: self,
            minion,
            pillar,
        };
        let negations = self.program.negations();
        let terms = self.program.term_words().map(|(number, word)| {
            let (truth, negated) = (&self.outcomes[number].hits.truth, negations[number]);
            let (detail, hint) = explainer.term(number);
            TermReason {
                text: format!(
                    "{}{}",
                    if negated { "not " } else { "" },
                    quoted(&word.text)
                ),
                verdict: match (truth.verdict(minion), negated) {
                    (Verdict::Match, true) => Verdict::NoMatch,
                    (Verdict::NoMatch, true) => Verdict::Match,
                    (verdict, _) => verdict,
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
                format!(
                    "salt would {}wait for it: {}",
                    if it.waits { "" } else { "not " },
                    it.reason
                )
            }),
        }
    }
}

/// The start of `text`, inert.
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
        let (term, hits) = (
            &self.preview.program.terms[number],
            &self.preview.outcomes[number].hits,
        );
        if let Some(gap) = self.gap(number) {
            return (gap, None);
        }
        let (fleet, matches) = (&self.preview.fleet, hits.truth.yes.contains(self.minion));
        let id = fleet.id(self.minion);
        let detail = match term.engine {
            TermKind::Address if hits.raises.yes.contains(self.minion) => {
                "its address grain holds something else, so Salt drops the whole target".into()
            }
            _ if hits.raises.yes.contains(self.minion) => {
                "it cannot evaluate this, and drops the whole target".into()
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
            TermKind::Is => format!(
                "it is {}",
                REACHES[usize::from(matches != (term.pattern == REACHES[0]))]
            ),
            TermKind::Job | TermKind::Return => return self.job(number),
            TermKind::Resource => "saltscope cannot see which resources it manages".into(),
            _ => {
                return (
                    format!("the id is {id}"),
                    near_id(term, id).filter(|_| !matches),
                );
            }
        };
        (detail, None)
    }

    /// Why the term is unknown for this minion, if it is.
    fn gap(&self, number: usize) -> Option<String> {
        let (term, hits) = (
            &self.preview.program.terms[number],
            &self.preview.outcomes[number].hits,
        );
        if ![&hits.truth, &hits.raises]
            .iter()
            .any(|it| it.verdict(self.minion) == Verdict::Unknown)
        {
            return None;
        }
        let fleet = &self.preview.fleet;
        if let Some((side, absence)) = term
            .engine
            .side()
            .and_then(|side| Some((side, fleet.absence(self.minion, side)?)))
        {
            return Some(match absence {
                Absence::NotLoadedYet => "its data is still being read".into(),
                Absence::Uncached if side == Side::Grains => "no cached grains".into(),
                Absence::Uncached => "no cached pillar".into(),
                Absence::RenderFailed => "its pillar failed to render".into(),
                Absence::Corrupt(reason) | Absence::OutOfReach(reason) => reason.clone(),
            });
        }
        let job = self.preview.jobs[number].as_ref();
        Some(
            match (
                term.engine,
                job.map(|job| job.minions.get(fleet.id(self.minion))),
            ) {
                (TermKind::Is, _) => "not pinged yet".into(),
(TermKind::Glob, _) if fleet.build(self.minion).is_windows.is_none() => {
"it matches only on Windows, where case is ignored, and its grains are not known".into()
}
                (TermKind::Job | TermKind::Return, None) => "the job is not known".into(),
                (_, Some(None)) => "it was not part of that job".into(),
                (_, Some(Some(facts))) if facts.status != "ok" => {
                    format!("no value: it is {} in that job", facts.status)
                }
                (_, Some(Some(facts))) if facts.value.is_none() => {
                    "its return was trimmed or not kept".into()
                }
                _ => hits.doubt.unwrap_or(RELEASE_UNKNOWN).into(),
            },
        )
    }

    fn release(&self) -> Option<Release> {
        self.preview
            .fleet
            .build(self.minion)
            .salt
            .or(self.preview.release)
    }

    fn job(&self, number: usize) -> (String, Option<String>) {
        let term = &self.preview.program.terms[number];
        let job = self.preview.jobs[number].as_ref();
        let facts = job.and_then(|job| job.minions.get(self.preview.fleet.id(self.minion)));
        match (facts, facts.and_then(|facts| facts.value.as_ref())) {
            (_, Some(value)) if term.engine == TermKind::Return => self.data(
                number,
                Node::new(&return_as_data(term, value)),
                None,
                Compare::Glob,
            ),
            (Some(facts), _) if facts.would_change => {
                (format!("{}, with changes pending", facts.status), None)
            }
            (Some(facts), _) if facts.changed => (format!("{}, with changes", facts.status), None),
            _ => (facts.map_or("", |facts| facts.status).into(), None),
        }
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
        let matches = self.preview.outcomes[number]
            .hits
            .truth
            .yes
            .contains(self.minion);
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
                "*" => (
                    format!("{} {noun} matches", if matches { "some" } else { "no" }),
                    None,
                ),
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
                .or_else(|| near_value(term, at, value).filter(|_| is_shown))
        };
        (
            format!("{} is {shown}", quoted(path)),
            (!matches).then(hint).flatten(),
        )
    }

    fn literal_keys(&self, number: usize, lookup: &Lookup, data: Node) -> Option<String> {
        let Preview {
            fleet,
            release,
            program,
            outcomes,
            ..
        } = self.preview;
        let follows = |rule| followers(fleet, *release, rule);
        (outcomes[number].found.deciding(self.minion, &follows))
            .filter(|&it| it == Rule::KeyPatterns)?;
        let term = &program.terms[number];
        let (at, key) = lookup.matching_keys(data).into_iter().next()?;
        let (path, release) = (&term.pattern[..at - term.delimiter.len()], self.release()?);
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
    let respelt = |pattern: &str| term.with_pattern(format!("{start}{pattern}")).label();
    let members: Vec<_> = match value.shape() {
        Shape::List => value.children().collect(),
        Shape::Map => Vec::new(),
        _ => vec![value],
    };
    let as_yaml = args::value(pattern);
    let is_regex = matches!(term.engine, TermKind::Data(_, Compare::Regex));
    members.into_iter().find_map(|member| {
        let (text, pattern) = (member.python_str().to_lowercase(), pattern.to_lowercase());
        if member.shape() == Shape::Other && member.to_value() == as_yaml {
            return Some(format!(
                "values are compared as Python's text: `{}` matches",
                respelt(&text)
            ));
        }
        let found = text.find(&pattern).filter(|_| !pattern.is_empty())?;
        Some(match (is_regex, found) {
            (true, _) => format!(
                "a regex is anchored at the start: `{}` matches",
                respelt(&format!(".*{pattern}"))
            ),
            (false, 0) => format!(
                "a glob must cover the whole value: `{}` matches",
                respelt(&format!("{pattern}*"))
            ),
            (false, _) => format!(
                "a glob must cover the whole value: `{}` matches",
                respelt(&format!("*{pattern}*"))
            ),
        })
        .filter(|_| {
            pattern
                .chars()
                .all(|char| char.is_alphanumeric() || "-_.".contains(char))
        })
    })
}

fn near_id(term: &Term, id: &str) -> Option<String> {
    let pattern = &term.pattern;
    let is_regex = |pattern: &str| Regex::new(pattern).is_ok_and(|it| it.matches(id) == Ok(true));
    let is_glob = |pattern: &str, id: &str| Glob::new(pattern).matches(id) == Ok(true);
    Some(match term.engine {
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
