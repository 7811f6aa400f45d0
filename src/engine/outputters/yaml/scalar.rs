//! How a YAML scalar is spelled, quoted and folded.
//!
//! Each `indent` here is that of the continuation lines. With `None`, the scalar is a key that must
//! stay on one line.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;

use super::{Context, WIDTH, Writer};
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::outputters::python::{self, Scalar};

const BYTES_PER_BASE64_LINE: usize = 57;

/// Whether `key` can be written without a `?` before it.
pub fn is_simple_key(key: &Value) -> bool {
    const LINE_BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
    match Scalar::of(key) {
        Some(Scalar::Str(text)) => text.len() <= 128 && !text.contains(LINE_BREAKS),
        Some(Scalar::Bytes(bytes)) => bytes.is_empty(),
        other => other.is_some(),
    }
}

impl Writer<'_> {
    pub(super) fn scalar(&mut self, value: &Value, context: Context, indent: Option<usize>) {
        match Scalar::of(value) {
            Some(Scalar::Str(text)) => self.string(text, style(text, context), indent),
            Some(Scalar::Bytes(bytes)) => self.binary(bytes, context, indent),
            Some(Scalar::Time(_)) if context == Context::Flow => {
                // The colons need quotes here, and the tag keeps it from being read as a string.
                self.word("!");
                self.string(&python::to_str(value), Style::SingleQuoted, indent);
            }
            Some(Scalar::Time(_)) => self.string(&python::to_str(value), Style::Plain, indent),
            Some(Scalar::Bool(truth)) => self.word(if truth { "true" } else { "false" }),
            Some(Scalar::Int(_)) => self.word(&python::to_str(value)),
            Some(Scalar::Float(_)) => self.word(&float(value)),
            Some(Scalar::None) | None => self.word("null"),
        }
    }

    fn binary(&mut self, bytes: &[u8], context: Context, indent: Option<usize>) {
        self.word("!!binary");
        let lines = bytes.chunks(BYTES_PER_BASE64_LINE);
        let lines = lines.map(|chunk| BASE64_STANDARD.encode(chunk));
        match indent {
            Some(indent) if context == Context::Block && !bytes.is_empty() => {
                self.word("|");
                for line in lines {
                    self.start_line(indent);
                    self.append(&line);
                }
                self.new_line();
            }
            _ => {
                let text: String = lines.map(|line| line + "\n").collect();
                self.string(&text, Style::DoubleQuoted, indent);
            }
        }
    }

    fn string(&mut self, text: &str, style: Style, indent: Option<usize>) {
        let quote = match style {
            Style::Plain => "",
            Style::SingleQuoted => "'",
            Style::DoubleQuoted => "\"",
        };
        self.word(quote);
        if style == Style::Plain && self.column + text.len() <= WIDTH {
            return self.append(text);
        }
        for (at, char) in text.char_indices() {
            match (char, style, indent) {
                (' ', _, Some(indent)) if self.column > WIDTH && can_fold(text, at, style) => {
                    self.new_line();
                    self.start_line(indent);
                    if text[at + 1..].starts_with(' ') {
                        self.append("\\");
                    }
                }
                (_, Style::DoubleQuoted, _) => self.escaped(char),
                ('\n', _, _) => self.quoted_line_break(text, at, indent.unwrap_or(0)),
                ('\'', Style::SingleQuoted, _) => self.append("''"),
                _ => self.append_char(char),
            }
        }
        self.append(quote);
    }

    /// A reader folds one line break into a space, so a run of them gets one more.
    fn quoted_line_break(&mut self, text: &str, at: usize, indent: usize) {
        self.new_line();
        if !text[at + 1..].starts_with('\n') {
            self.new_line();
            self.start_line(indent);
        }
    }

    fn escaped(&mut self, char: char) {
        let letter = match char {
            '"' | '\\' => char,
            ' '..='~' => return self.append_char(char),
            '\0' => '0',
            '\x07' => 'a',
            '\x08' => 'b',
            '\t' => 't',
            '\n' => 'n',
            '\x0b' => 'v',
            '\x0c' => 'f',
            '\r' => 'r',
            '\x1b' => 'e',
            '\u{85}' => 'N',
            '\u{2028}' => 'L',
            '\u{2029}' => 'P',
            _ if is_printable(char) => return self.append_char(char),
            _ => {
                return self.append(&match u32::from(char) {
                    code @ ..=0xff => format!("\\x{code:02X}"),
                    code @ ..=0xffff => format!("\\u{code:04X}"),
                    code => format!("\\U{code:08X}"),
                });
            }
        };
        self.append_char('\\');
        self.append_char(letter);
    }
}

/// Whether the space at `at` may become a line break. Only double quotes can keep a second space.
fn can_fold(text: &str, at: usize, style: Style) -> bool {
    let (before, after) = (&text[..at], &text[at + 1..]);
    !before.is_empty()
        && !after.is_empty()
        && !before.ends_with(' ')
        && (style == Style::DoubleQuoted || !after.starts_with(' '))
}

fn float(value: &Value) -> String {
    let text = python::to_str(value);
    match &*text {
        "nan" => ".nan".into(),
        "inf" => ".inf".into(),
        "-inf" => "-.inf".into(),
        // YAML 1.1 reads `1e+17` as a string.
        _ if !text.contains('.') => text.replace('e', ".0e"),
        _ => text.into_owned(),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
}

fn style(text: &str, context: Context) -> Style {
    let is_one_line = !text.contains('\n');
    let has_space_at_break = !is_one_line && (text.contains(" \n") || text.contains("\n "));
    if has_space_at_break || !text.chars().all(is_printable) {
        Style::DoubleQuoted
    } else if is_one_line && !has_syntax(text, context) && !reads_as_another_type(text) {
        Style::Plain
    } else {
        Style::SingleQuoted
    }
}

/// libyaml escapes everything above U+FFFD. We also escape what a terminal would act on.
fn is_printable(char: char) -> bool {
    matches!(char, '\n' | ' '..='~') || (char <= '\u{fffd}' && !text::is_active(char))
}

/// Whether a reader would take part of this line for YAML's own punctuation.
fn has_syntax(text: &str, context: Context) -> bool {
    let bytes = text.as_bytes();
    let at_an_end = match bytes {
        [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
        [b'-' | b'?'] | [b'-' | b'?', b' ', ..] | [.., b' ' | b':'] => true,
        [first, ..] => b" #,[]{}&*!|>'\"%@`".contains(first),
        [] => false,
    };
    at_an_end
        || bytes.windows(2).any(|pair| matches!(pair, b": " | b" #"))
        || (context == Context::Flow && bytes.iter().any(|byte| b",?:[]{}".contains(byte)))
}

/// Whether YAML 1.1 gives this text a type other than string.
fn reads_as_another_type(text: &str) -> bool {
    #[expect(clippy::expect_used, reason = "a constant pattern")]
    static NUMBER_OR_DATE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x-u)^(?:
            [-+]? (?: 0[0-7_]* | 0b[01_]+ | 0x[[:xdigit:]_]+ | [1-9][\d_]* (?: :[0-5]?\d )* )
            | (?: [-+]? \d[\d_]* \.[\d_]* | \.\d[\d_]* ) (?: [eE][-+]\d+ )?
            | [-+]? \d[\d_]* (?: :[0-5]?\d )+ \.[\d_]*
            | [-+]? \.(?: inf | Inf | INF )
            | \.(?: nan | NaN | NAN )
            | \d{4}-\d\d-\d\d
            | \d{4}-\d\d?-\d\d? (?: [Tt] | \x20+ ) \d\d?:\d\d:\d\d (?: \.\d* )?
                (?: \x20* (?: Z | [-+]\d\d? (?: :\d\d )? ) )?
        )$";
        Regex::new(pattern).expect("valid")
    });
    match text {
        "" | "~" | "null" | "Null" | "NULL" | "=" | "<<" => true,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true,
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => true,
        _ => {
            text.starts_with(|char| matches!(char, '0'..='9' | '-' | '+' | '.'))
                && NUMBER_OR_DATE.is_match(text)
        }
    }
}
