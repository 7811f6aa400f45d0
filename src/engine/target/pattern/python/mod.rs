//! Reads a regex by Python's grammar and writes it for `fancy-regex`.
//!
//! Every construct is rewritten, because the two agree on little beyond the basics: `[[:digit:]]`,
//! `&&`, `\<`, `$`, `\w` and `{,2}` all differ.

mod escapes;
mod groups;

use super::symbols::{Class, literal};

/// Python's own limit on a repeat count.
const MAX_REPEAT: u64 = u32::MAX as u64;
const UNBOUNDED: u64 = u64::MAX;

/// The texts that a translation is valid for. `Plain` is much cheaper to compile and run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TextKind {
    /// Printable ASCII, and not empty.
    Plain,
    Any,
}

impl TextKind {
    pub fn of(text: &str) -> Self {
        let is_printable = |all: bool, byte: u8| all & (b' '..=b'~').contains(&byte);
        if text.bytes().fold(!text.is_empty(), is_printable) {
            Self::Plain
        } else {
            Self::Any
        }
    }
}

/// Which Python versions accept a pattern. It means the same in all that do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    Always,
    /// It has `a++` or `(?>a)`.
    From311,
    /// It has a flag such as `(?i)` past its start.
    Before311,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegexError {
    /// Python refuses it too.
    Invalid(&'static str),
    /// Python may accept it, but saltscope cannot evaluate it.
    Unsupported(&'static str),
}

type Parsed<T> = Result<T, RegexError>;

fn invalid<T>(error: &'static str) -> Parsed<T> {
    Err(RegexError::Invalid(error))
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Flags {
    ignore_case: bool,
    multiline: bool,
    dot_all: bool,
    verbose: bool,
    ascii: bool,
    unicode: bool,
}

/// A translated part of the pattern, and how many characters it can match.
#[derive(Default)]
struct Piece {
    text: String,
    width: (u64, u64),
    kind: Kind,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Kind {
    #[default]
    Atom,
    Anchor,
    Repeat,
}

impl Piece {
    fn atom(text: impl Into<String>, width: (u64, u64)) -> Self {
        let (text, kind) = (text.into(), Kind::Atom);
        Self { text, width, kind }
    }

    fn anchor(text: impl Into<String>) -> Self {
        let kind = Kind::Anchor;
        Self {
            kind,
            ..Self::atom(text, (0, 0))
        }
    }

    fn wrapped(self, opening: &str) -> Self {
        Self::atom(format!("{opening}{})", self.text), self.width)
    }
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    plain: bool,
    flags: Flags,
    global: Flags,
    depth: usize,
    /// Whether anything but flags and comments has been read.
    begun: bool,
    /// The width of each group, once it is closed.
    groups: Vec<Option<(u64, u64)>>,
    names: Vec<(&'a str, usize)>,
    /// How many groups there were when the outermost open lookbehind began.
    groups_before_lookbehind: Option<usize>,
    highest_condition: usize,
    needs_311: bool,
    late_flags: bool,
}

pub fn translate(source: &str, kind: TextKind) -> Parsed<(String, Validity)> {
    let mut flags = Flags::default();
    loop {
        let mut parser = Parser {
            rest: source,
            plain: kind == TextKind::Plain,
            flags,
            global: flags,
            ..Parser::default()
        };
        let whole = parser.alternatives();
        // A flag applies to the whole pattern wherever it appears, so parse again with it.
        if parser.global != flags {
            flags = parser.global;
            continue;
        }
        return parser.finish(whole?.text);
    }
}

impl<'a> Parser<'a> {
    fn finish(self, text: String) -> Parsed<(String, Validity)> {
        if !self.rest.is_empty() {
            return invalid("a `)` has no matching `(`");
        }
        if self.highest_condition > self.groups.len() {
            return invalid("a condition names a group that does not exist");
        }
        match (self.needs_311, self.late_flags) {
            (false, false) => Ok((text, Validity::Always)),
            (true, false) => Ok((text, Validity::From311)),
            (false, true) => Ok((text, Validity::Before311)),
            (true, true) => invalid("flags such as `(?i)` must come first"),
        }
    }

    fn alternatives(&mut self) -> Parsed<Piece> {
        let mut whole = self.sequence()?;
        while self.eat("|") {
            self.begun = true;
            let next = self.sequence()?;
            whole.text.extend(["|", &next.text]);
            whole.width = either(whole.width, next.width);
        }
        Ok(whole)
    }

    fn sequence(&mut self) -> Parsed<Piece> {
        let mut pieces: Vec<Piece> = Vec::new();
        while !self.rest.starts_with(['|', ')']) {
            let Some(char) = self.take() else { break };
            let piece = match char {
                ' ' | '\t'..='\r' if self.flags.verbose => continue,
                '#' if self.flags.verbose => {
                    self.skip_comment('\n')?;
                    continue;
                }
                '?' => self.repeat(pieces.pop(), (0, 1))?,
                '*' => self.repeat(pieces.pop(), (0, UNBOUNDED))?,
                '+' => self.repeat(pieces.pop(), (1, UNBOUNDED))?,
                '{' => match self.counts()? {
                    Some(counts) => self.repeat(pieces.pop(), counts)?,
                    None => self.character('{'.into()),
                },
                '(' => match self.group()? {
                    Some(group) => group,
                    None => continue,
                },
                '[' => self.class()?,
                '\\' => self.escape()?,
                '.' => Piece::atom(if self.flags.dot_all { "(?s:.)" } else { "." }, (1, 1)),
                '^' if self.flags.multiline && !self.plain => Piece::anchor("(?m:^)"),
                '^' => Piece::anchor(r"\A"),
                '$' if self.plain => Piece::anchor(r"\z"),
                '$' if self.flags.multiline => Piece::anchor("(?m:$)"),
                '$' => Piece::anchor(r"(?=\n?\z)"),
                _ => self.character(char.into()),
            };
            self.begun = true;
            pieces.push(piece);
        }
        Ok(pieces.iter().fold(Piece::default(), |mut whole, piece| {
            whole.text.push_str(&piece.text);
            whole.width.0 = whole.width.0.saturating_add(piece.width.0);
            whole.width.1 = whole.width.1.saturating_add(piece.width.1);
            whole
        }))
    }

    /// The rest of `{m,n}`. Anything else leaves the brace a plain character.
    fn counts(&mut self) -> Parsed<Option<(u64, u64)>> {
        let length = self
            .rest
            .find(|char: char| !char.is_ascii_digit() && char != ',');
        let (body, after) = self.rest.split_at(length.unwrap_or(0));
        let (low, high) = body.split_once(',').unwrap_or((body, body));
        if body.is_empty() || high.contains(',') || !after.starts_with('}') {
            return Ok(None);
        }
        self.rest = &after[1..];
        let number = |digits: &str, default| match digits.parse() {
            _ if digits.is_empty() => Ok(default),
            Ok(count @ ..MAX_REPEAT) => Ok(count),
            _ => invalid("a repeat count is too large"),
        };
        match (number(low, 0)?, number(high, UNBOUNDED)?) {
            (low, high) if low > high => invalid("a repeat's minimum count is above its maximum"),
            counts => Ok(Some(counts)),
        }
    }

    fn repeat(&mut self, item: Option<Piece>, (low, high): (u64, u64)) -> Parsed<Piece> {
        let item = match item {
            Some(item) if item.kind == Kind::Atom => item,
            Some(item) if item.kind == Kind::Repeat => return invalid("a repeat is repeated"),
            _ => return invalid("`*`, `+`, `?` or `{n}` follows nothing that it can repeat"),
        };
        let lazy = self.eat("?");
        let possessive = !lazy && self.eat("+");
        self.needs_311 |= possessive;
        let (body, suffix) = (item.text, if lazy { "?" } else { "" });
        let text = match (item.width.1, low, high) {
            // Repeating a zero-width item does not change what it matches.
            (0, 1.., _) => body,
            (0, _, 0) => format!("(?:(?!){body}|)"),
            (0, ..) if lazy => format!("(?:|{body})"),
            (0, ..) => format!("(?:{body}|)"),
            (_, _, UNBOUNDED) => format!("{body}{{{low},}}{suffix}"),
            _ => format!("{body}{{{low},{high}}}{suffix}"),
        };
        Ok(Piece {
            text: if possessive {
                format!("(?>{text})")
            } else {
                text
            },
            width: (
                item.width.0.saturating_mul(low),
                item.width.1.saturating_mul(high),
            ),
            kind: Kind::Repeat,
        })
    }

    fn character(&self, code: u32) -> Piece {
        if !self.flags.ignore_case {
            return Piece::atom(literal(code), (1, 1));
        }
        let ranges = vec![(code, code)];
        self.one_of(Class {
            ranges,
            ..Class::default()
        })
    }

    fn one_of(&self, class: Class) -> Piece {
        let text = match (self.flags.ignore_case, self.flags.ascii) {
            (false, _) => class.written(),
            (true, false) => class.ignoring_case(),
            (true, true) => class.ignoring_ascii_case(),
        };
        Piece::atom(text, (1, 1))
    }

    /// Whether `end` was found. A backslash escapes the next character, even in a comment.
    fn skip_comment(&mut self, end: char) -> Parsed<bool> {
        while let Some(char) = self.take() {
            if char == end {
                return Ok(true);
            }
            if char == '\\' {
                self.escaped()?;
            }
        }
        Ok(false)
    }

    fn escaped(&mut self) -> Parsed<char> {
        self.take()
            .ok_or(RegexError::Invalid("it ends in a backslash"))
    }

    fn take(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let char = chars.next()?;
        self.rest = chars.as_str();
        Some(char)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let after = self.rest.strip_prefix(prefix);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn until(&mut self, end: char) -> Parsed<&'a str> {
        let parts = self.rest.split_once(end);
        let (name, after) = parts.ok_or(RegexError::Invalid("a group's name is never closed"))?;
        self.rest = after;
        Ok(name)
    }
}

fn either(one: (u64, u64), other: (u64, u64)) -> (u64, u64) {
    (one.0.min(other.0), one.1.max(other.1))
}
