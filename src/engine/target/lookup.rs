//! Salt's lookup of `path:pattern` in grains or pillar.

use std::cell::{Cell, OnceCell, RefCell};

use super::pattern::{Answer, Automaton, Glob, OUT_OF_BUDGET, Regex, RegexError, ShortGlob};
use super::scan::Assumptions;
use super::term::{COLON, Compare};
use crate::engine::call::args;
use crate::engine::data::value::Value;
use crate::engine::fleet::Rule;
use crate::engine::fleet::packed::{Node, Shape};

/// Wildcards can revisit a map many times over. These bound the work on one value.
const MAX_VISITS: usize = 100_000;
const MAX_RECURSION: usize = 200;
/// After this many values have hit `MAX_VISITS`, the rest get a much lower limit.
const MAX_EXHAUSTED: usize = 20;

pub const UNKNOWN_VALUE: &str = "the value is not known";

pub struct Lookup<'a> {
    text: &'a str,
    compare: Compare,
    assumptions: &'a Assumptions,
    /// The path's steps at the chosen delimiter.
    steps: Vec<Step<'a>>,
    /// The suffix of the text at each byte offset. Every pattern and inner path is such a suffix.
    suffixes: Vec<OnceCell<Box<Suffix<'a>>>>,
    lowered: RefCell<String>,
    visits: Cell<usize>,
    exhausted: Cell<usize>,
    doubt: Cell<Option<&'static str>>,
    /// Set once an invalid regex has been tried on a value.
    pub invalid: Cell<Option<&'static str>>,
}

struct Step<'a> {
    name: &'a str,
    /// The offset after this step's delimiter.
    next: usize,
    index: Option<i128>,
    /// The step parsed as a YAML scalar, if that gives a different value.
    alias: OnceCell<Option<Value>>,
}

struct Suffix<'a> {
    /// Its first step, if it has a colon.
    step: Option<Step<'a>>,
    comparer: OnceCell<Comparer>,
}

enum Comparer {
    Glob(Glob),
    Regex(Result<Box<Regex>, RegexError>),
}

impl<'a> Lookup<'a> {
    pub fn new(
        text: &'a str,
        delimiter: &str,
        compare: Compare,
        assumptions: &'a Assumptions,
    ) -> Self {
        let first = Step::at(text, 0, delimiter);
        let steps = std::iter::successors(first, |step| Step::at(text, step.next, delimiter));
        Self {
            text,
            compare,
            assumptions,
            steps: steps.collect(),
            suffixes: (0..=text.len()).map(|_| OnceCell::new()).collect(),
            lowered: RefCell::default(),
            visits: Cell::new(0),
            exhausted: Cell::new(0),
            doubt: Cell::new(None),
            invalid: Cell::new(None),
        }
    }

    /// Whether the value under this top-level key can affect the result.
    pub fn reads(&self, key: Node) -> bool {
        let first = self.steps.first();
        first.is_some_and(|step| step.name == "*" || key.is_text(step.name) || step.is_alias(key))
    }

    /// Whether a step reaches this top-level key only if no key equals the step exactly. Then the
    /// key's value alone does not decide the result.
    pub fn may_be_shadowed(&self, key: Node) -> bool {
        match self.steps.first() {
            Some(first) if first.name == "*" => self.colon_steps(0).any(|step| step.is_alias(key)),
            first => first.is_some_and(|step| step.is_alias(key)),
        }
    }

    /// A quick way to test the text under this top-level key, if the path ends there.
    pub fn shortcut(&self, key: Node) -> Option<Shortcut<'_>> {
        let [step] = &self.steps[..] else { return None };
        if step.name == "*" || !key.is_text(step.name) {
            return None;
        }
        Some(match self.comparer(step.next) {
            Comparer::Glob(glob) => Shortcut::Glob(glob.short()?.lowering().into()),
            Comparer::Regex(Ok(regex)) => Shortcut::Regex(regex.automaton()?.into()),
            Comparer::Regex(Err(RegexError::Invalid(error))) => {
                Shortcut::Invalid(error, &self.invalid)
            }
            Comparer::Regex(Err(RegexError::Unsupported(_))) => return None,
        })
    }

    pub fn matches(&self, data: Node) -> Answer {
        if data.first_unknown().is_none() {
            return self.matches_known(data);
        }
        let data = data.to_value();
        let known = self.matches_known(Node::new(&known_part(&data).to_msgpack()));
        if known == Ok(false) && may_reach_unknown(&data, &self.steps, self.text) {
            return Err(UNKNOWN_VALUE);
        }
        known
    }

    fn matches_known(&self, data: Node) -> Answer {
        let has_budget = self.exhausted.get() < MAX_EXHAUSTED;
        self.visits.set(if has_budget {
            MAX_VISITS
        } else {
            MAX_RECURSION
        });
        let found = self.search(data, 0, self.steps.iter(), 0);
        if self.visits.get() == 0 {
            self.exhausted.update(|count| count + 1);
        }
        match self.doubt.take() {
            Some(doubt) if !found => Err(doubt),
            _ => Ok(found),
        }
    }

    /// The value at each prefix of the path, with the offset of the remaining pattern.
    pub fn trail<'data>(&self, data: Node<'data>) -> impl Iterator<Item = (usize, Node<'data>)> {
        self.steps.iter().scan(data, |node, step| {
            *node = step.enter(*node)?;
            Some((step.next, *node))
        })
    }

    /// The keys that the pattern matches in maps along the path, each with the pattern's offset.
    pub fn matching_keys<'data>(&self, data: Node<'data>) -> Vec<(usize, &'data str)> {
        let maps = self.trail(data).flat_map(|(at, node)| {
            let members = (node.shape() == Shape::List)
                .then(|| node.children())
                .into_iter()
                .flatten();
            members.chain([node]).map(move |map| (at, map))
        });
        let keys = maps.flat_map(|(at, map)| map.entries().map(move |(key, _)| (at, key)));
        let matching = keys.filter(|&(at, key)| self.compare_text(key, at) == Ok(true));
        matching
            .filter_map(|(at, key)| Some((at, key.as_str()?)))
            .collect()
    }

    fn search<'s>(
        &'s self,
        data: Node,
        start: usize,
        steps: impl Iterator<Item = &'s Step<'a>>,
        depth: usize,
    ) -> bool {
        let mut node = data;
        for (count, step) in steps.enumerate() {
            if count == 0 && step.name == "*" {
                if self.value_matches(data, start, depth) {
                    return true;
                }
                let Some(inner) = step.enter(node) else { break };
                node = inner;
                continue;
            }
            let Some(inner) = step.enter(node) else { break };
            node = inner;
            if self.value_matches(node, step.next, depth) {
                return true;
            }
        }
        false
    }

    fn value_matches(&self, value: Node, at: usize, depth: usize) -> bool {
        match value.shape() {
            Shape::Map => value.children().next().is_some() && self.map_matches(value, at, depth),
            Shape::List => value.children().any(|member| {
                (member.shape() == Shape::Map && self.map_matches(member, at, depth))
                    || self.text_matches(member, at)
            }),
            _ => self.text_matches(value, at),
        }
    }

    fn map_matches(&self, map: Node, at: usize, depth: usize) -> bool {
        if self.visits.get() == 0 || depth > MAX_RECURSION {
            return self.settle(Err(OUT_OF_BUDGET));
        }
        self.visits.update(|left| left - 1);
        let is_wild = self.text[at..].starts_with("*:");
        let at = if is_wild { at + 2 } else { at };
        let pattern = &self.text[at..];
        let anywhere = |(_, value): (Node, Node)| match value.shape() {
            Shape::Map => self.map_matches(value, at, depth + 1),
            Shape::List if !value.is_tuple() => {
                value.children().any(|member| self.text_matches(member, at))
            }
            _ => self.text_matches(value, at),
        };
        pattern == "*"
            || map.get(pattern).is_some()
            || self.search(map, at, self.colon_steps(at), depth + 1)
            || (is_wild && map.entries().any(anywhere))
            || map.entries().any(|(key, _)| self.key_matches(key, at))
    }

    fn key_matches(&self, key: Node, at: usize) -> bool {
        // An invalid regex is not recorded for a key, since older releases never try keys.
        let invalid = self.invalid.get();
        let answer = self.compare_text(key, at);
        self.invalid.set(invalid);
        answer != Ok(false) && self.assumptions.holds(Rule::KeyPatterns) && self.settle(answer)
    }

    fn text_matches(&self, value: Node, at: usize) -> bool {
        self.settle(self.compare_text(value, at))
    }

    fn settle(&self, answer: Answer) -> bool {
        answer.unwrap_or_else(|doubt| {
            self.doubt.set(Some(doubt));
            false
        })
    }

    fn compare_text(&self, value: Node, at: usize) -> Answer {
        let text = value.python_str();
        let mut lowered = self.lowered.borrow_mut();
        if text.is_ascii() {
            text.as_ref().clone_into(&mut lowered);
            lowered.make_ascii_lowercase();
        } else {
            *lowered = text.to_lowercase();
        }
        match self.comparer(at) {
            Comparer::Glob(glob) => glob.matches(&lowered),
            Comparer::Regex(Ok(regex)) if self.assumptions.accepts(regex.validity) => {
                regex.matches(&lowered)
            }
            Comparer::Regex(Ok(_)) => Ok(false),
            Comparer::Regex(Err(RegexError::Unsupported(doubt))) => Err(doubt),
            Comparer::Regex(Err(RegexError::Invalid(error))) => {
                self.invalid.set(Some(error));
                Ok(false)
            }
        }
    }

    fn comparer(&self, at: usize) -> &Comparer {
        self.suffix(at).comparer.get_or_init(|| {
            let pattern = self.text[at..].to_lowercase();
            match self.compare {
                Compare::Exact => Comparer::Glob(Glob::Exact(pattern)),
                Compare::Glob => Comparer::Glob(Glob::new(&pattern)),
                Compare::Regex => Comparer::Regex(Regex::new(&pattern).map(Box::new)),
            }
        })
    }

    /// Inside a map Salt splits at colons, whichever delimiter was chosen.
    fn colon_steps(&self, at: usize) -> impl Iterator<Item = &Step<'a>> {
        std::iter::successors(self.suffix(at).step.as_ref(), |step| {
            self.suffix(step.next).step.as_ref()
        })
    }

    fn suffix(&self, at: usize) -> &Suffix<'a> {
        self.suffixes[at].get_or_init(|| {
            Box::new(Suffix {
                step: Step::at(self.text, at, COLON),
                comparer: OnceCell::new(),
            })
        })
    }
}

pub enum Shortcut<'l> {
    Glob(Box<ShortGlob>),
    Regex(Box<Automaton>),
    /// As a regex is while it is being typed. The error is noted once it is tried.
    Invalid(&'static str, &'l Cell<Option<&'static str>>),
}

impl Shortcut<'_> {
    /// An answer for each value that is a plain text, or a list of them.
    pub fn matches<'v>(&mut self, values: impl Iterator<Item = Node<'v>>) -> Vec<Option<bool>> {
        match self {
            Self::Glob(glob) => each(values, |text| glob.matches(text)),
            Self::Regex(automaton) => each(values, |text| {
                automaton.matches(text.iter().map(u8::to_ascii_lowercase))
            }),
            Self::Invalid(error, noted) => each(values, |_| {
                noted.set(Some(error));
                Some(false)
            }),
        }
    }
}

/// A loop of its own for each test: this is where a key press spends its time on a large fleet.
fn each<'v>(
    values: impl Iterator<Item = Node<'v>>,
    mut test: impl FnMut(&[u8]) -> Option<bool>,
) -> Vec<Option<bool>> {
    values.map(|it| it.any_text(&mut test)).collect()
}

impl<'a> Step<'a> {
    fn at(text: &'a str, start: usize, delimiter: &str) -> Option<Self> {
        if delimiter.is_empty() {
            return None;
        }
        let (name, rest) = text[start..].split_once(delimiter)?;
        Some(Self {
            name,
            next: text.len() - rest.len(),
            index: python_int(name),
            alias: OnceCell::new(),
        })
    }

    fn enter<'data>(&self, node: Node<'data>) -> Option<Node<'data>> {
        let under = |map: Node<'data>, wanted: &dyn Fn(Node) -> bool| {
            map.entries()
                .find(|(key, _)| wanted(*key))
                .map(|(_, value)| value)
        };
        match (node.shape(), self.index) {
            // Salt indexes only lists.
            _ if node.is_tuple() => None,
            (Shape::Map, _) => node
                .get(self.name)
                .or_else(|| under(node, &|key| self.is_alias(key))),
            (Shape::List, None) => node.children().find_map(|member| member.get(self.name)),
            (Shape::List, Some(index)) => {
                let is_index = |key: Node| is_same_key(key, &Value::Int(index));
                node.children()
                    .find_map(|member| under(member, &is_index))
                    .or_else(|| {
                        let from_end = || index + node.children().count() as i128;
                        let index = if index < 0 { from_end() } else { index };
                        node.children().nth(index.try_into().ok()?)
                    })
            }
            _ => None,
        }
    }

    fn is_alias(&self, key: Node) -> bool {
        let read =
            || Some(args::value(self.name)).filter(|value| value.as_str() != Some(self.name));
        (self.alias.get_or_init(read).as_ref()).is_some_and(|alias| is_same_key(key, alias))
    }
}

fn known_part(value: &Value) -> Value {
    let Value::Map(entries) = value else {
        return value.clone();
    };
    let known = entries.iter().filter(|(key, value)| {
        !key.is_unknown() && (value.as_map().is_some() || value.first_unknown().is_none())
    });
    Value::Map(
        known
            .map(|(key, value)| (key.clone(), known_part(value)))
            .collect(),
    )
}

/// Whether an unknown part lies along these steps, or may be matched by the pattern after them.
fn may_reach_unknown(value: &Value, steps: &[Step], text: &str) -> bool {
    let (Value::Map(entries), [step, rest @ ..]) = (value, steps) else {
        return value.first_unknown().is_some();
    };
    let is_plain = |char: char| char.is_alphanumeric() || "_-:".contains(char);
    match value.get(step.name) {
        // Past the first step, the rest of the text is also a pattern for the keys.
        Some(inner) if step.name != "*" && text.chars().all(is_plain) => {
            may_reach_unknown(inner, rest, text)
        }
        None if step.index.is_none() && text.chars().all(is_plain) => {
            entries.iter().any(|(key, _)| key.is_unknown())
        }
        _ => value.first_unknown().is_some(),
    }
}

/// As keys of a Python dictionary, `1`, `1.0` and `True` are equal.
fn is_same_key(key: Node, wanted: &Value) -> bool {
    let whole = |value: &Value| match *value {
        Value::Int(number) => Some(number),
        Value::Bool(truth) => Some(truth.into()),
        Value::Float(number) if number.fract() == 0.0 => Some(number as i128),
        _ => None,
    };
    match wanted {
        Value::Str(text) => key.is_text(text),
        _ if key.shape() != Shape::Other => false,
        _ => {
            let key = key.to_value();
            key == *wanted || whole(&key).is_some_and(|number| Some(number) == whole(wanted))
        }
    }
}

fn python_int(text: &str) -> Option<i128> {
    let text = text.trim();
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let is_number = |run: &str| !run.is_empty() && run.bytes().all(|byte| byte.is_ascii_digit());
    (digits.split('_').all(is_number)).then(|| text.replace('_', "").parse().unwrap_or(i128::MAX))
}
