//! What a fleet holds under a path, and the terms that select exactly that.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::pattern::{escape_glob, escape_regex};
use super::term::{COLON, Compare, Term, TermKind};
use super::words::is_space;
use crate::engine::data::text::is_active;
use crate::engine::fleet::packed::{Node, Shape};
use crate::engine::fleet::{Fleet, Key, MinionSet, Side};

/// A key or a value, with how many minions have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueCount {
    /// As the minion sent it, not escaped.
    pub text: String,
    pub count: usize,
    /// Whether it is a map's key, with more below it.
    pub is_key: bool,
}

pub struct Catalog<'a> {
    pub fleet: &'a Fleet,
    pub side: Side,
    /// `None` for the whole fleet, which is quicker.
    pub among: Option<&'a MinionSet>,
}

impl<'a> Catalog<'a> {
    pub fn whole(fleet: &'a Fleet, side: Side) -> Self {
        Self {
            fleet,
            side,
            among: None,
        }
    }

    /// The first `limit` distinct entries under `path` that are `wanted`, most common first.
    /// Values that differ only in case count as one, as they do in a match.
    pub fn under(
        &self,
        path: &[&str],
        wanted: impl Fn(&str) -> bool,
        limit: usize,
    ) -> Vec<ValueCount> {
        self.tally(path, wanted, limit, |_| false)
    }

    /// Stops at `limit` entries, so the counts may be too low.
    pub fn sample(&self, path: &[&str], limit: usize) -> Vec<ValueCount> {
        self.tally(path, |_| true, limit, |found| found == limit)
    }

    fn tally(
        &self,
        path: &[&str],
        wanted: impl Fn(&str) -> bool,
        limit: usize,
        is_enough: impl Fn(usize) -> bool,
    ) -> Vec<ValueCount> {
        let mut tally = Tally {
            limit,
            ..Tally::default()
        };
        if let Some((top, rest)) = path.split_first() {
            let key = self.fleet.key(self.side, top);
            for column in key.iter().flat_map(Key::columns) {
                if is_enough(tally.entries.len()) {
                    break;
                }
                for (value, count) in column.values().zip(column.counts(self.among)) {
                    if let Some(node) = rest.iter().try_fold(value, enter) {
                        tally.add_contents(node, count, &wanted);
                    }
                }
            }
        } else {
            for key in self.fleet.keys(self.side) {
                if let Some(name) = key.name.as_str().filter(|name| wanted(name)) {
                    tally.add_key(name, key.count(self.among));
                }
            }
        }
        let mut entries: Vec<_> = tally
            .entries
            .into_values()
            .map(|(entry, _)| entry)
            .collect();
        entries.sort_by(|one, other| (other.count, &one.text).cmp(&(one.count, &other.text)));
        entries
    }
}

fn enter<'a>(node: Node<'a>, step: &&str) -> Option<Node<'a>> {
    match node.shape() {
        Shape::List => node.children().find_map(|member| member.get(step)),
        _ => node.get(step),
    }
}

#[derive(Default)]
struct Tally {
    /// Each entry has the last value counted for it, so that a repeated list member counts once.
    entries: IndexMap<String, (ValueCount, usize), RandomState>,
    value: usize,
    limit: usize,
    name: String,
}

impl Tally {
    fn add_contents(&mut self, node: Node, count: usize, wanted: &impl Fn(&str) -> bool) {
        self.value += 1;
        let mut add = |text: Cow<str>, is_key| {
            if wanted(&text) {
                self.add_once(&text, is_key, count);
            }
        };
        let mut add_member = |member: Node| match member.shape() {
            Shape::Map => {
                for key in member.entries().filter_map(|(key, _)| key.as_str()) {
                    add(key.into(), true);
                }
            }
            _ => add(member.python_str(), false),
        };
        if node.shape() != Shape::List {
            return add_member(node);
        }
        for member in node.children() {
            add_member(member);
        }
    }

    fn add_key(&mut self, key: &str, count: usize) {
        self.value += 1;
        self.add_once(key, true, count);
    }

    fn add_once(&mut self, text: &str, is_key: bool, count: usize) {
        text.clone_into(&mut self.name);
        if !is_key {
            self.name.make_ascii_lowercase();
        }
        // A key on one minion may be a value on another.
        self.name.push(if is_key { ':' } else { '=' });
        let has_room = self.entries.len() < self.limit;
        match self.entries.get_mut(&self.name) {
            Some((entry, last)) if *last != self.value => {
                (entry.count, *last) = (entry.count + count, self.value);
            }
            None if has_room && count > 0 => {
                let entry = ValueCount {
                    text: text.to_owned(),
                    count,
                    is_key,
                };
                self.entries.insert(self.name.clone(), (entry, self.value));
            }
            _ => {}
        }
    }
}

/// Whether `text` can be part of a typed word without escaping.
pub fn is_typable(text: &str) -> bool {
    !text.contains(|char| is_space(char) || is_active(char))
}

/// Whether an id can be part of a typed list without escaping.
pub fn is_listable(id: &str) -> bool {
    is_typable(id) && !id.contains(',')
}

/// A delimiter that no step contains. `None` if the path cannot be typed.
pub fn delimiter_for(path: &[&str]) -> Option<&'static str> {
    let is_free = |delimiter: &&str| !path.iter().any(|step| step.contains(delimiter));
    let is_reachable = path.iter().all(|step| is_typable(step) && *step != "*");
    let delimiter = [COLON, "|", "/", ",", "=", "~"].into_iter().find(is_free)?;
    is_reachable.then_some(delimiter)
}

/// A term of one word that selects the minions with this value at `path`, and no other value.
pub fn term_for(side: Side, path: &[&str], value: &str, compare: Compare) -> Option<Term> {
    let delimiter = delimiter_for(path)?;
    // A word cannot contain a space, and a glob has no way to match only a space.
    let (compare, pattern) = if compare == Compare::Regex || !is_typable(value) {
        (Compare::Regex, escape_regex(value) + "$")
    } else {
        (Compare::Glob, escape_glob(value))
    };
    let text = [path.join(delimiter), pattern].join(delimiter);
    Some(Term::new(TermKind::Data(side, compare), text).delimited(delimiter))
}
