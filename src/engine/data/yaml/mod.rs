//! YAML as Salt's loader reads it. No other module touches the parser crate.

mod dialect;
mod located;
mod scalar;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::{Range, RangeInclusive};

use granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, Span, StrInput, Tag};
use indexmap::IndexMap;

pub use located::{Located, Node};

use super::text;
use super::value::Value;

const MAX_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 100;
/// Limits comments with no space before `#`: each costs another pass over the text.
const MAX_TIGHT_COMMENTS: usize = 200;
/// How much memory aliases may copy. Ten lines of aliases can expand to a billion values.
const MAX_COPIED: usize = 64 << 20;
const CORE_TAGS: &str = "tag:yaml.org,2002:";

/// Never quotes a value from the text, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct Error {
    pub line: usize,
    problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Problem {
    #[error("{0}")]
    Syntax(String),
    #[error("the key `{0}` appears twice; keep one")]
    DuplicateKey(String),
    #[error("the anchor `&{0}` is defined twice; rename one")]
    DuplicateAnchor(String),
    #[error("an anchor's name takes only letters, digits, `-` and `_`")]
    AnchorName,
    #[error("a second document starts here; remove the `---`")]
    SecondDocument,
    #[error("a control character is not allowed; remove it")]
    Control,
    #[error("a list or a map cannot be a key; quote it if it is text")]
    ComplexKey,
    #[error("`<<` takes a map or a list of maps")]
    Merge,
    #[error("this value cannot be read; quote it if it is text")]
    Scalar,
    #[error("this `!` tag is not supported; quote the value if it is text")]
    Tag,
    #[error("Salt has no such `!` tag; quote the value if it is text")]
    UnknownTag,
    /// Holds the comment's offset, in characters.
    #[error("a comment needs a space before its `#`")]
    TightComment(usize),
    #[error("an alias is inside its own anchor")]
    Cycle,
    #[error("the text is larger than {} MB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("nested over {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("aliases expand to over {} MB", MAX_COPIED >> 20)]
    TooManyAliases,
}

impl Error {
    /// Whether only saltscope rejects the text, so that Salt may read it.
    pub fn is_our_limit(&self) -> bool {
        matches!(
            self.problem,
            Problem::Tag
                | Problem::TightComment(_)
                | Problem::TooLarge
                | Problem::TooDeep
                | Problem::TooManyAliases
        )
    }

    /// The message without its line.
    pub fn problem(&self) -> String {
        self.problem.to_string()
    }

    pub fn duplicate_key(&self) -> Option<&str> {
        match &self.problem {
            Problem::DuplicateKey(name) => Some(name),
            _ => None,
        }
    }
}

/// The one document in `text`; nil if there is none.
pub fn load(text: &str) -> Result<Value, Error> {
    load_located(text).map(Located::into_value)
}

pub fn load_located(text: &str) -> Result<Located, Error> {
    load_with(text, Dialect::Salt)
}

/// As [`load_located`], but a map keeps every entry of a key that appears twice.
pub fn load_with_repeats(text: &str) -> Result<Located, Error> {
    load_with(text, Dialect::Repeats)
}

/// As stock PyYAML reads it: the last of two equal keys counts, and `0755` is octal.
pub fn load_stock(text: &str) -> Result<Value, Error> {
    load_with(text, Dialect::Stock).map(Located::into_value)
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Salt,
    Stock,
    Repeats,
}

/// Salt accepts a comment directly after a quote or a bracket. Our parser needs a space there.
fn load_with(text: &str, dialect: Dialect) -> Result<Located, Error> {
    let load = |text: &str| Loader::new(text, dialect)?.document();
    let mut text = Cow::Borrowed(text.strip_prefix('\u{feff}').unwrap_or(text));
    for _ in 0..MAX_TIGHT_COMMENTS {
        let error = match load(&text) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let Problem::TightComment(chars) = error.problem else {
            return Err(error);
        };
        let mut rest = text.char_indices().skip(chars);
        let (at, _) = rest.find(|(_, char)| *char == '#').ok_or(error)?;
        text.to_mut().insert(at, ' ');
    }
    load(&text)
}

/// One line without tabs, such as an argument. `None` where Salt's loader raises.
pub fn load_line(line: &str) -> Option<Value> {
    load(&dialect::spaced(line)?).ok()
}

/// The byte ranges of the unquoted scalars in `text`. Empty if it does not parse.
pub fn plain_scalars(text: &str) -> Vec<Range<usize>> {
    let events: Result<Vec<_>, _> = Parser::new_from_str(text).collect();
    let plain = events.into_iter().flatten().filter(|(event, _)| {
        matches!(event.scalar(), Some((_, ScalarStyle::Plain { .. }))) && event.tag().is_none()
    });
    plain.filter_map(|(_, span)| span.byte_range()).collect()
}

struct Loader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// The position of the latest event.
    lines: RangeInclusive<usize>,
    offset: usize,
    anchor_names: HashSet<String>,
    anchored: HashMap<usize, Located>,
    copied: usize,
    dialect: Dialect,
}

impl<'a> Loader<'a> {
    fn new(text: &'a str, dialect: Dialect) -> Result<Self, Error> {
        let error = |line, problem| Err(Error { line, problem });
        if text.len() > MAX_BYTES {
            return error(1, Problem::TooLarge);
        }
        let forbidden = |char: char| char.is_control() && !"\t\r\n\u{85}".contains(char);
        if let Some(at) = text.find(forbidden) {
            return error(text[..at].matches('\n').count() + 1, Problem::Control);
        }
        let mut options = Options::default();
        options.block_scalar_eof_without_line_feed = true;
        options.block_scalar_indent_at_least_one = true;
        options.emit_anchor_events = true;
        options.emit_comments = false;
        Ok(Self {
            parser: Parser::new_from_str_with_options(text, options),
            lines: 1..=1,
            offset: 0,
            anchor_names: HashSet::new(),
            anchored: HashMap::new(),
            copied: 0,
            dialect,
        })
    }

    fn document(&mut self) -> Result<Located, Error> {
        let mut document = None;
        while let Some(event) = self.event()? {
            match event {
                Event::DocumentStart { .. } if document.is_some() => {
                    return Err(self.error(Problem::SecondDocument));
                }
                _ if event.is_node() => document = Some(self.node(event, 0)?),
                _ => {}
            }
        }
        Ok(document.unwrap_or_else(|| self.here()))
    }

    /// Nil, at the latest event.
    fn here(&self) -> Located {
        Located {
            lines: self.lines.clone(),
            offset: self.offset,
            node: Node::Scalar(Value::Nil),
        }
    }

    fn event(&mut self) -> Result<Option<Event<'a>>, Error> {
        loop {
            let next = self
                .parser
                .next_event()
                .transpose()
                .map_err(|error| Error {
                    line: error.marker().line(),
                    problem: match error.kind() {
                        ErrorKind::CommentNotSeparated => {
                            Problem::TightComment(error.marker().index())
                        }
                        _ => Problem::Syntax(text::line(&error.info()).into_owned()),
                    },
                })?;
            let Some((event, Span { start, end, .. })) = next else {
                return Ok(None);
            };
            let last = if event.scalar().is_some() { end } else { start };
            (self.lines, self.offset) = (start.line()..=last.line(), start.index());
            let Event::Anchor { name, .. } = event else {
                return Ok(Some(event));
            };
            if !name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            {
                return Err(self.error(Problem::AnchorName));
            }
            if !self.anchor_names.insert(name.to_string()) {
                return Err(self.error(Problem::DuplicateAnchor(name.into_owned())));
            }
        }
    }

    /// The start of the next node in the open list or map.
    fn child(&mut self) -> Result<Option<Event<'a>>, Error> {
        Ok(self.event()?.filter(Event::is_node))
    }

    fn node(&mut self, start: Event<'a>, depth: usize) -> Result<Located, Error> {
        if depth > MAX_DEPTH {
            return Err(self.error(Problem::TooDeep));
        }
        let tag = start.tag().map(tag_name);
        let mut value = self.here();
        value.node = match (&start, tag.as_deref()) {
            (Event::Alias { anchor_id, .. }, _) => return self.alias(*anchor_id, depth),
            (Event::SequenceStart { .. }, None | Some("!" | "seq")) => self.list(depth + 1)?,
            (Event::MappingStart { .. }, None | Some("!" | "map")) => {
                Node::Map(self.entries(depth + 1)?)
            }
            (Event::SequenceStart { .. }, Some("omap" | "pairs")) => self.pairs(depth + 1)?,
            (Event::MappingStart { .. }, Some("set")) => self.set(depth + 1)?,
            _ if start.tag().is_some_and(is_foreign) => return Err(self.error(Problem::UnknownTag)),
            (Event::Scalar { value, style, .. }, tag) => {
                let (text, plain) = match style {
                    ScalarStyle::Plain { implicit: true, .. } => ("", true),
                    _ => (&**value, matches!(style, ScalarStyle::Plain { .. })),
                };
                match tag {
                    // Salt's loader also reads it as octal if it has a sign.
                    None if plain && self.dialect == Dialect::Stock && is_octal(text) => {
                        scalar::plain(&format!("+{text}")).ok_or(Problem::Scalar)
                    }
                    None if plain => scalar::plain(text).ok_or(Problem::Scalar),
                    Some("!") if !(plain && text.is_empty()) => {
                        scalar::plain(text).ok_or(Problem::Scalar)
                    }
                    None | Some("!") => Ok(text.into()),
                    Some(tag) => scalar::tagged(tag, text).ok_or(Problem::Tag),
                }
                .map(Node::Scalar)
                .map_err(|problem| self.error(problem))?
            }
            _ => return Err(self.error(Problem::Tag)),
        };
        if let Some(anchor) = start.anchor_id() {
            self.count_copied(value.weight())?;
            self.anchored.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Located, Error> {
        let value = self.anchored.get(&anchor).cloned();
        let value = value.ok_or_else(|| self.error(Problem::Cycle))?;
        if depth + value.height() > MAX_DEPTH {
            return Err(self.error(Problem::TooDeep));
        }
        self.count_copied(value.weight())?;
        Ok(value)
    }

    fn count_copied(&mut self, bytes: usize) -> Result<(), Error> {
        self.copied += bytes;
        if self.copied > MAX_COPIED {
            return Err(self.error(Problem::TooManyAliases));
        }
        Ok(())
    }

    fn list(&mut self, depth: usize) -> Result<Node, Error> {
        let mut items = Vec::new();
        while let Some(start) = self.child()? {
            items.push(self.node(start, depth)?);
        }
        Ok(Node::List(items))
    }

    /// A list of maps with one key each, as a list of pairs.
    fn pairs(&mut self, depth: usize) -> Result<Node, Error> {
        let mut pairs = Vec::new();
        while let Some(start) = self.child()? {
            let mut pair = self.node(start, depth)?;
            pair.node = match &pair.node {
                Node::Map(entries) if let [(key, value)] = &entries[..] => {
                    Node::List(vec![key.clone(), value.clone()])
                }
                _ => return Err(self.error(Problem::Scalar)),
            };
            pairs.push(pair);
        }
        Ok(Node::List(pairs))
    }

    /// A map's keys, as the list that Salt sends for a set.
    fn set(&mut self, depth: usize) -> Result<Node, Error> {
        let keys = self.entries(depth)?.into_iter().map(|(key, _)| key);
        Ok(Node::List(keys.collect()))
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<(Located, Located)>, Error> {
        let (mut own, mut merged) = (Vec::new(), Vec::new());
        let mut keys = HashSet::new();
        while let Some(start) = self.child()? {
            let key = match start.scalar() {
                Some(("<<", ScalarStyle::Plain { .. })) => {
                    merged.extend(self.merged(depth)?);
                    continue;
                }
                Some(("=", ScalarStyle::Plain { .. })) => Located {
                    node: Node::Scalar("=".into()),
                    ..self.here()
                },
                _ => self.node(start, depth)?,
            };
            self.check_key(&key, &mut keys)?;
            own.push((key, self.value(depth)?));
        }
        merged.retain(|(key, _)| !keys.contains(&identity(key)));
        // Unlike other loaders, Salt's refuses a key that two merged maps share.
        for (key, _) in &merged {
            self.check_key(key, &mut keys)?;
        }
        merged.append(&mut own);
        if merged.len() > keys.len() && self.dialect == Dialect::Stock {
            let last: IndexMap<_, _> = merged
                .into_iter()
                .map(|entry| (identity(&entry.0), entry))
                .collect();
            merged = last.into_values().collect();
        }
        Ok(merged)
    }

    fn value(&mut self, depth: usize) -> Result<Located, Error> {
        match self.child()? {
            Some(start) => self.node(start, depth),
            None => Ok(self.here()),
        }
    }

    fn merged(&mut self, depth: usize) -> Result<Vec<(Located, Located)>, Error> {
        let value = self.value(depth)?;
        let sources = match value.node {
            Node::List(sources) => sources,
            _ => vec![value],
        };
        let mut entries = Vec::new();
        for source in sources.into_iter().rev() {
            match source.node {
                Node::Map(more) => entries.extend(more),
                _ => return Err(self.error(Problem::Merge)),
            }
        }
        Ok(entries)
    }

    fn check_key(&self, key: &Located, keys: &mut HashSet<String>) -> Result<(), Error> {
        let Some(value) = key.scalar() else {
            return Err(self.error(Problem::ComplexKey));
        };
        if keys.insert(identity(key)) || self.dialect != Dialect::Salt {
            return Ok(());
        }
        let name = text::line(&value.python_str()).into_owned();
        Err(self.error(Problem::DuplicateKey(name)))
    }

    fn error(&self, problem: Problem) -> Error {
        let line = *self.lines.start();
        Error { line, problem }
    }
}

/// `!` for the bare tag, `int` for `!!int`, and the original text for any other.
fn tag_name(tag: &Tag) -> String {
    match tag.suffix_in_namespace(CORE_TAGS) {
        Some(name) => name.into_owned(),
        None => tag.original(),
    }
}

/// A tag that Salt's loader refuses too.
fn is_foreign(tag: &Tag) -> bool {
    tag.suffix_in_namespace(CORE_TAGS).is_none() && tag.original() != "!"
}

/// Equal for keys that Python treats as the same key, such as `1`, `1.0` and `true`.
fn identity(key: &Located) -> String {
    match key.scalar().unwrap_or(&Value::Nil) {
        Value::Str(text) => format!("'{text}"),
        Value::Bool(truth) => u8::from(*truth).to_string(),
        Value::Float(number) => (number + 0.0).to_string(),
        other => other.python_repr(),
    }
}

fn is_octal(text: &str) -> bool {
    text.starts_with('0') && text.chars().all(|char| matches!(char, '0'..='7' | '_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str, expected: &str) {
        let outcome = load(text).map_or_else(|error| error.to_string(), |v| v.python_repr());
        assert_eq!(outcome, expected, "{text:?}");
    }

    #[test]
    fn scalars_are_salts() {
        check(
            "[on, y, 0755, -0755, 089, 12:30, 0x1F, 1.10, 1e3, 1.0e+3, ~, 2024-01-02, '1', !!str 1]",
            "[True, 'y', 755, -493, '089', 750, 31, 1.1, '1e3', 1000.0, None, '2024-01-02', '1', '1']",
        );
        check("a:\nb: ''", "{'a': None, 'b': ''}");
        check("# nothing\n", "None");
    }

    #[test]
    fn what_salt_reads_beyond_yaml_1_2_is_read() {
        check(
            "\u{feff}é: 'web1'#c\nh: [a,#d\n  b]#e\ni: a#b",
            "{'é': 'web1', 'h': ['a', 'b'], 'i': 'a#b'}",
        );
        check("g: |#c\n  a\n", r"{'g': 'a\n'}");
        check(
            "g: [a,\nb]\nh:\ta\ni: 'a\nb'",
            "{'g': ['a', 'b'], 'h': 'a', 'i': 'a b'}",
        );
        check(
            "g: !!omap\n- a: 1\nh: !!set {a, b}",
            "{'g': [['a', 1]], 'h': ['a', 'b']}",
        );
        assert!(!load("g: !foo a").unwrap_err().is_our_limit());
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        check(
            "\u{feff}a: |\r\n  x\r\n  y\r\n\r\nb:\r\n- 1\r\n",
            r"{'a': 'x\ny\n', 'b': [1]}",
        );
    }

    #[test]
    fn own_keys_override_merged_ones() {
        check(
            "a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}",
            "{'a': {'x': 1, 'y': 2}, 'b': {'x': 1, 'y': 3}}",
        );
        let shared = load("- &a {x: 1}\n- &b {x: 2}\n- <<: [*a, *b]");
        assert!(shared.unwrap_err().duplicate_key().is_some());
    }

    #[test]
    fn errors_name_the_line_and_the_fix() {
        check(
            "a: 1\nb: 2\na: 3",
            "line 3: the key `a` appears twice; keep one",
        );
        check(
            "1: a\ntrue: b",
            "line 2: the key `True` appears twice; keep one",
        );
        check(
            "a\n---\nb",
            "line 2: a second document starts here; remove the `---`",
        );
        check(
            "a: 1\nb: \x1b",
            "line 2: a control character is not allowed; remove it",
        );
        check("&a [*a]", "line 1: an alias is inside its own anchor");
        assert_eq!(load("a: 1\nb: c: d").unwrap_err().line, 2);
    }

    #[test]
    fn bombs_are_refused() {
        let mut wide = String::from("- &a0 [x, x, x, x, x, x, x, x, x]\n");
        let mut deep = String::from("- &a0 x\n");
        for level in 1..200 {
            let alias = format!("*a{}, ", level - 1);
            wide += &format!("- &a{level} [{}]\n", alias.repeat(9));
            deep += &format!("- &a{level} [{alias}]\n");
        }
        assert_eq!(load(&wide).unwrap_err().problem, Problem::TooManyAliases);
        assert_eq!(load(&deep).unwrap_err().problem, Problem::TooDeep);
        assert_eq!(
            load(&"- ".repeat(200)).unwrap_err().problem,
            Problem::TooDeep
        );
        assert!(load(&"[".repeat(100_000)).is_err());
    }
}
