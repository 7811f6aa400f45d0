//! Text for display: escapes untrusted text, and formats counts.

use std::borrow::Cow;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

/// `text` as one line that is safe to print: control characters, line breaks and direction
/// overrides become visible escapes.
pub fn line(text: &str) -> Cow<'_, str> {
    if is_plain_ascii(text) || !text.contains(is_active) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len() + 8);
    for char in text.chars() {
        match (char, u32::from(char)) {
            _ if !is_active(char) => out.push(char),
            ('\n' | '\r' | '\t', _) => out.extend(char.escape_default()),
            (_, code @ ..=0xff) => out.push_str(&format!("\\x{code:02x}")),
            (_, code) => out.push_str(&format!("\\u{code:04x}")),
        }
    }
    out.into()
}

/// With no early exit, the compiler checks many bytes at a time.
fn is_plain_ascii(text: &str) -> bool {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~');
    text.bytes().fold(true, |all, byte| all & is_plain(byte))
}

/// The lines of `text`, each escaped, with tabs as spaces.
pub fn lines(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    text.lines().map(|raw| {
        if raw.contains('\t') {
            line(&raw.replace('\t', "    ")).into_owned().into()
        } else {
            line(raw)
        }
    })
}

/// Whether a terminal would interpret `char`, or let it hide or reorder nearby text.
pub fn is_active(char: char) -> bool {
    char.is_control()
        || matches!(char, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// How many cells [`line`] takes on a terminal.
pub fn width(text: &str) -> usize {
    line(text).width()
}

/// [`line`], padded with spaces to this many cells.
pub fn padded(text: &str, cells: usize) -> String {
    line(text).into_owned() + &" ".repeat(cells.saturating_sub(width(text)))
}

/// [`line`], cut to this many characters, with an ellipsis if there were more.
pub fn abridged(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", line(&text[..end])),
        None => line(text).into(),
    }
}

/// A Markdown code span, in which links, images and HTML are not rendered.
pub fn code(raw: &str) -> String {
    let line = line(raw);
    let longest_run = line.split(|char| char != '`').map(str::len).max();
    match longest_run.unwrap_or(0) {
        _ if line.is_empty() => String::new(),
        0 => format!("`{line}`"),
        run => format!("{0} {line} {0}", "`".repeat(run + 1)),
    }
}

/// Indented JSON that is safe to print.
pub fn pretty_json(value: &impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string_pretty(value).map(inert_json)
}

/// Escapes the control characters that JSON leaves alone. They can occur only in strings, where a
/// `\u` escape has the same meaning.
pub fn inert_json(json: String) -> String {
    let is_active = |char| char != '\n' && is_active(char);
    if !json.contains(is_active) {
        return json;
    }
    let mut out = String::with_capacity(json.len() + 16);
    for char in json.chars() {
        if is_active(char) {
            out.push_str(&format!("\\u{:04x}", u32::from(char)));
        } else {
            out.push(char);
        }
    }
    out
}

/// `12,345`.
pub fn number(count: usize) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

/// `1 minion`, `2,000 minions`.
pub fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", number(count))
}

/// `a, b, c and 12 more`.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>, limit: usize) -> String {
    let mut names = names.into_iter();
    let shown = Vec::from_iter(names.by_ref().take(limit));
    and_more(shown, names.count())
}

/// As [`some_of`], where the number that are not shown is known.
pub fn and_more<T: AsRef<str>>(shown: Vec<T>, rest: usize) -> String {
    let shown = Vec::from_iter(shown.iter().map(|name| line(name.as_ref())));
    match rest {
        0 => shown.join(", "),
        rest => format!("{} and {} more", shown.join(", "), number(rest)),
    }
}

/// A key to sort by. Runs of digits compare as numbers, so that 9.4 comes before 22.04. No text comes last.
pub fn natural_key(text: &str) -> (bool, Vec<u8>) {
    let mut key = Vec::new();
    for run in text
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
    {
        if run[0].is_ascii_digit() {
            key.push(u8::try_from(run.len()).unwrap_or(u8::MAX));
        }
        key.extend(run.to_ascii_lowercase());
    }
    (text.is_empty(), key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_numbers() {
        let mut values = ["", "22.04", "edge", "9.10", "9.4"];
        values.sort_by_key(|value| natural_key(value));
        assert_eq!(values, ["9.4", "9.10", "22.04", "edge", ""]);
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(line("a\x1b[2J\u{9b}\u{202e}é\n"), r"a\x1b[2J\x9b\u202eé\n");
        assert_eq!(
            lines("a\tb\r\nc\rd").collect::<Vec<_>>(),
            ["a    b", r"c\rd"]
        );
    }

    #[test]
    fn json_keeps_its_meaning_and_loses_its_controls() {
        let hostile = "a\u{9b}2J\u{202e}\u{7f}\n";
        let json = inert_json(serde_json::to_string(hostile).unwrap());
        assert_eq!(json, r#""a\u009b2J\u202e\u007f\n""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), hostile);
    }

    #[test]
    fn columns_are_measured_as_drawn() {
        assert_eq!(padded("界\n", 6), r"界\n  ");
        assert_eq!(abridged("é\nbc", 2), r"é\n…");
    }

    #[test]
    fn counts_read_as_prose() {
        assert_eq!(counted(1, "minion"), "1 minion");
        assert_eq!(counted(1_002_003, "minion"), "1,002,003 minions");
        assert_eq!(some_of(["a", "b", "c"], 2), "a, b and 1 more");
    }
}
