//! Reads rendered text as YAML, and keeps its unknown parts apart from the rest.
//!
//! Both branches of an unknown condition are in the text. If each is made of whole entries or
//! items, they are read with the rest and marked as doubtful. If not, the whole document is unknown.

use super::Failure;
use super::output::{self, DOUBT, END_OF_DOUBT, Rendered, UNKNOWN_VALUE};
use crate::engine::data::value::{Place, Unknown, Value};
use crate::engine::data::yaml::{self, Located};

#[derive(Clone, Debug)]
pub struct Node {
    pub place: Place,
    /// Equal for an anchor and its aliases, which are one object to Salt.
    pub identity: usize,
    /// Why this key or item may not be there.
    pub doubt: Option<Unknown>,
    pub content: Content,
    /// The text before the unknown part of a word, if there is any.
    pub known_start: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar(Value),
    Unknown(Unknown),
    List(Vec<Node>),
    /// A doubtful key may appear more than once.
    Map(Vec<(Node, Node)>),
}

#[derive(Default)]
struct Line {
    text: String,
    /// The doubtful regions around its first word, outermost first.
    regions: Vec<Region>,
}

/// A serial number, and the number of the unknown that is the cause.
type Region = (usize, Option<usize>);

impl Rendered {
    /// A key that appears twice is named only if `source` has it, since a value may be a secret.
    pub fn yaml(&self, source: &str) -> Result<Node, Failure> {
        self.load(None, source)
    }

    /// As [`Self::yaml`]. If the text has unknown parts, only this top-level key is read.
    pub fn yaml_for_key(&self, key: &str, source: &str) -> Result<Node, Failure> {
        self.load(Some(key), source)
    }

    fn load(&self, only: Option<&str>, source: &str) -> Result<Node, Failure> {
        let places = self.places();
        let place = |line: usize| places[line.clamp(1, places.len()) - 1].clone();
        let Some(first_unknown) = self.first_unknown() else {
            let located = yaml::load_located(&self.text)
                .map_err(|it| explain(&it, place(it.line), source))?;
            return Ok(self.node(located, &places, &[]));
        };
        let mut lines = split(&self.text);
        // A document in flow style has no lines that belong to one key.
        let first = lines.iter().find(|line| line.indent().is_some());
        let is_flow = first.is_some_and(|line| line.text.trim_start().starts_with('{'));
        if let (Some(key), false) = (only, is_flow) {
            self.keep_only(key, &mut lines).map_err(Failure::Unknown)?;
        }
        if let Some((_, number)) = misplaced_region(&lines) {
            return Err(Failure::Unknown(self.unknown(number)));
        }
        let text: Vec<_> = lines.iter().map(|line| line.text.as_str()).collect();
        let text = text.join("\n");
        let located = yaml::load_with_repeats(&text);
        let located = located
            .map_err(|_| Failure::Unknown(self.unknown_in(&text).unwrap_or(first_unknown)))?;
        let node = self.node(located, &places, &lines);
        match node.repeated_key() {
            Some(key) => Err(Failure::Error(
                key.place.clone(),
                repeated(key.text(), source),
            )),
            None => Ok(node),
        }
    }

    /// Empties the lines of every other top-level key. The value of `key` is a list.
    fn keep_only(&self, key: &str, lines: &mut [Line]) -> Result<(), Unknown> {
        let margin = lines.iter().filter_map(Line::indent).min();
        let (mut is_kept, mut is_found, mut might_hold_it) = (false, false, None);
        let (mut item_indent, mut unknown_key) = (None, None);
        for line in lines {
            if line.indent().is_none() {
                *line = Line::default();
                continue;
            }
            let words = line.text.trim();
            let unknown = words
                .starts_with(UNKNOWN_VALUE)
                .then(|| self.unknown_in(words))
                .flatten();
            might_hold_it = might_hold_it.or(unknown_key
                .take()
                .and_then(|it| line.is_item().then_some(it)));
            match words.split_once(':') {
                _ if line.is_item() => item_indent = item_indent.or(line.indent()),
                _ if line.indent() != margin => {}
                // Unknown lines may go on with the list above them.
                None if is_kept && unknown.is_some() => {
                    line.text = format!("{}- {words}", " ".repeat(item_indent.unwrap_or(2)));
                }
                None => (is_kept, might_hold_it) = (false, might_hold_it.or(unknown)),
                Some((name, value)) => {
                    (is_kept, item_indent) = (name.trim_matches(['\'', '"', ' ']) == key, None);
                    is_found |= is_kept && line.regions.is_empty();
                    if value.trim_start().starts_with('[') {
                        might_hold_it = might_hold_it.or(unknown);
                    } else {
                        unknown_key = unknown;
                    }
                }
            }
            if !is_kept {
                *line = Line::default();
            }
        }
        match might_hold_it {
            Some(unknown) if !is_found => Err(unknown),
            _ => Ok(()),
        }
    }

    fn node(&self, located: Located, places: &[Place], lines: &[Line]) -> Node {
        let first = (*located.lines.start()).clamp(1, places.len()) - 1;
        let region = |at: usize| lines.get(at).and_then(|line: &Line| line.regions.last());
        let doubt = |at: usize| region(at).map(|(_, number)| self.unknown(*number));
        let node = |located| self.node(located, places, lines);
        let text = located
            .scalar()
            .and_then(Value::as_str)
            .filter(|it| !lines.is_empty() && !it.contains(char::is_whitespace));
        let known_start = text
            .and_then(|it| it.split_once(UNKNOWN_VALUE))
            .map(|(start, _)| start.to_owned())
            .filter(|it| !it.is_empty());
        let content = match located.node {
            yaml::Node::List(items) => Content::List(items.into_iter().map(node).collect()),
            yaml::Node::Map(entries) => Content::Map(
                entries
                    .into_iter()
                    .map(|(k, v)| (node(k), node(v)))
                    .collect(),
            ),
            yaml::Node::Scalar(Value::Str(text)) if !lines.is_empty() => {
                let mut others =
                    (first + 1..*located.lines.end()).filter(|at| region(*at) != region(first));
                let unknown = self.unknown_in(&text).or_else(|| others.find_map(doubt));
                unknown.map_or(Content::Scalar(Value::Str(text)), Content::Unknown)
            }
            yaml::Node::Scalar(value) => Content::Scalar(value),
        };
        Node {
            place: places[first].clone(),
            identity: located.offset,
            doubt: doubt(first),
            known_start,
            content,
        }
    }
}

fn explain(error: &yaml::Error, place: Place, source: &str) -> Failure {
    match error.duplicate_key() {
        _ if error.is_our_limit() => Failure::Unknown(Unknown::new(place, error.problem())),
        None => Failure::Error(
            place,
            format!("the YAML cannot be read: {}", error.problem()),
        ),
        key => Failure::Error(place, repeated(key, source)),
    }
}

fn repeated(key: Option<&str>, source: &str) -> String {
    match key.filter(|key| source.contains(key)) {
        Some(key) => format!("the key `{key}` {}", Failure::REPEATED),
        None => format!("this key {}", Failure::REPEATED),
    }
}

/// The lines without the markers of doubt. A line that is only partly doubtful gets an unknown value.
fn split(mut text: &str) -> Vec<Line> {
    let (mut lines, mut line) = (Vec::new(), Line::default());
    let (mut open, mut opened) = (Vec::new(), 0);
    let mut is_cut = false;
    loop {
        let (part, rest) =
            text.split_at(text.find([DOUBT, END_OF_DOUBT, '\n']).unwrap_or(text.len()));
        if !part.trim().is_empty() && line.text.trim().is_empty() {
            line.regions.clone_from(&open);
        } else if !part.trim().is_empty() && line.regions != open && !is_cut {
            let number = open.last().or(line.regions.last()).and_then(|it| it.1);
            let marker = output::marker(UNKNOWN_VALUE, number.unwrap_or(usize::MAX));
            if open.starts_with(&line.regions) {
                line.text += &marker;
            } else {
                // Even the start of the line is in doubt, so nothing of it is known.
                line.text = " ".repeat(line.indent().unwrap_or(0)) + &marker;
                line.regions.retain(|region| open.contains(region));
                is_cut = true;
            }
        }
        if !is_cut && (line.regions == open || line.text.trim().is_empty()) {
            line.text += part;
        }
        let mut chars = rest.chars();
        let stop = chars.next();
        text = chars.as_str();
        match stop {
            Some(DOUBT) => {
                let (number, rest) = output::read_marker(text);
                (opened, text) = (opened + 1, rest);
                open.push((opened, number));
            }
            Some(END_OF_DOUBT) => drop(open.pop()),
            _ => {
                lines.push(std::mem::take(&mut line));
                is_cut = false;
            }
        }
        if stop.is_none() {
            return lines;
        }
    }
}

/// A region that does not consist of whole entries or items.
fn misplaced_region(lines: &[Line]) -> Option<Region> {
    let mut open: Vec<(&Region, &Line)> = Vec::new();
    for line in lines.iter().filter(|line| line.indent().is_some()) {
        while let Some((region, first)) = open.pop_if(|(region, _)| !line.regions.contains(region))
        {
            let is_inside = line.indent() > first.indent()
                || (line.indent() == first.indent() && line.is_item() && !first.is_item());
            if is_inside {
                return Some(*region);
            }
        }
        open.extend(
            line.regions
                .iter()
                .skip(open.len())
                .map(|region| (region, line)),
        );
        // A region may climb out of the entry that it began in. Then its later lines decide.
        for (_, first) in &mut open {
            if line.indent() < first.indent()
                || (line.indent() == first.indent() && !line.is_item())
            {
                *first = line;
            }
        }
    }
    None
}

impl Line {
    /// `None` for a blank line or a comment.
    fn indent(&self) -> Option<usize> {
        let words = self.text.trim_start();
        let has_words = !words.is_empty() && !words.starts_with('#') && words.trim_end() != "---";
        has_words.then(|| self.text.len() - words.len())
    }

    fn is_item(&self) -> bool {
        self.text.split_whitespace().next() == Some("-")
    }
}

impl Failure {
    const REPEATED: &str = "appears twice in its map, which Salt refuses; keep one";

    pub fn is_repeated_key(&self) -> bool {
        matches!(self, Self::Error(_, message) if message.ends_with(Self::REPEATED))
    }
}

impl Node {
    pub fn scalar(&self) -> Option<&Value> {
        match &self.content {
            Content::Scalar(value) => Some(value),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        self.scalar()?.as_str()
    }

    /// Plain data. What is doubtful in it becomes unknown.
    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::Unknown(unknown) => unknown.into(),
            Content::List(items) => match items.iter().find_map(|item| item.doubt.as_ref()) {
                Some(doubt) => doubt.into(),
                None => Value::List(items.iter().map(Self::to_value).collect()),
            },
            Content::Map(entries) => {
                let mut map: Vec<(Value, Value)> = Vec::with_capacity(entries.len());
                for (key, value) in entries {
                    let name = key.to_value();
                    match &key.doubt {
                        None => map.push((name, value.value_of_entry())),
                        Some(_)
                            if entries
                                .iter()
                                .any(|it| it.0.doubt.is_none() && it.0.scalar() == Some(&name)) => {
                        }
                        Some(_) if map.iter().any(|(other, _)| *other == name) => {}
                        Some(doubt) => map.push((name, (&doubt.or_absent()).into())),
                    }
                }
                Value::Map(map)
            }
        }
    }

    /// A value with no certain line may turn out to be nil.
    fn value_of_entry(&self) -> Value {
        let doubt = match &self.content {
            Content::Map(entries) if entries.iter().any(|(key, _)| key.doubt.is_none()) => None,
            _ => self.doubt.as_ref(),
        };
        doubt.map_or_else(|| self.to_value(), Into::into)
    }

    /// A certain key that appears twice.
    fn repeated_key(&self) -> Option<&Node> {
        match &self.content {
            Content::List(items) => items.iter().find_map(Self::repeated_key),
            Content::Map(entries) => {
                let mut seen = std::collections::HashSet::new();
                let mut certain = entries.iter().filter(|(key, _)| key.doubt.is_none());
                certain.find_map(|(key, value)| match key.text() {
                    Some(name) if !seen.insert(name) => Some(key),
                    _ => value.repeated_key(),
                })
            }
            _ => None,
        }
    }
}
