//! Python's `textwrap.wrap`. The `textwrap` crate breaks at other places around hyphens.

use std::sync::LazyLock;

use regex::Regex;

use super::is_space;

/// The lines of `text`, each of at most `width` characters.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let chars = with_plain_spaces(text);
    let mut words = words(&chars);
    words.reverse();
    let mut lines = Vec::new();
    while !words.is_empty() {
        if !lines.is_empty() {
            words.pop_if(|word| is_blank(word));
        }
        let line = take_line(&mut words, width);
        if !line.is_empty() {
            lines.push(line.into_iter().flatten().collect());
        }
    }
    lines
}

/// Takes one line's words from the end of `stack`.
fn take_line<'a>(stack: &mut Vec<&'a [char]>, width: usize) -> Vec<&'a [char]> {
    let (mut line, mut room) = (Vec::new(), width);
    while let Some(word) = stack.pop_if(|word| word.len() <= room) {
        room -= word.len();
        line.push(word);
    }
    if let Some(long) = stack.pop_if(|word| word.len() > width) {
        let hyphen = long[..room].iter().rposition(|&char| char == '-');
        let hyphen = hyphen.filter(|&at| long[..at].iter().any(|&char| char != '-'));
        let (head, tail) = long.split_at(hyphen.map_or(room, |at| at + 1));
        line.push(head);
        stack.push(tail);
    }
    line.pop_if(|word| is_blank(word));
    line
}

fn is_blank(word: &[char]) -> bool {
    word.iter().copied().all(is_space)
}

/// Tabs stop every eight columns, and each line break becomes a space.
fn with_plain_spaces(text: &str) -> Vec<char> {
    let (mut chars, mut line_start) = (Vec::new(), 0);
    for char in text.chars() {
        match char {
            '\t' => chars.resize(chars.len() + 8 - (chars.len() - line_start) % 8, ' '),
            '\n' | '\r' => {
                chars.push(' ');
                line_start = chars.len();
            }
            '\x0b' | '\x0c' => chars.push(' '),
            _ => chars.push(char),
        }
    }
    chars
}

/// The runs between which a line may break: spaces, dashes, and the parts of hyphenated words.
fn words(chars: &[char]) -> Vec<&[char]> {
    let (mut words, mut start) = (Vec::new(), 0);
    while start < chars.len() {
        let end = match chars[start] {
            ' ' => end_of_run(chars, start, ' '),
            _ if is_dash(chars, start) => end_of_run(chars, start, '-'),
            _ => end_of_word(chars, start),
        };
        words.push(&chars[start..end]);
        start = end;
    }
    words
}

fn end_of_run(chars: &[char], start: usize, repeated: char) -> usize {
    start
        + chars[start..]
            .iter()
            .take_while(|&&c| c == repeated)
            .count()
}

fn end_of_word(chars: &[char], start: usize) -> usize {
    for at in start + 1..chars.len() {
        if is_hyphen(chars, at) {
            return at + 1;
        }
        if chars[at] == ' ' || is_dash(chars, at) {
            return at;
        }
    }
    chars.len()
}

/// Two or more hyphens between words.
fn is_dash(chars: &[char], at: usize) -> bool {
    let ends_word = |&char: &char| is_word(char) || "!\"'&.,?".contains(char);
    chars[at..].starts_with(&['-', '-'])
        && chars[..at].last().is_some_and(ends_word)
        && chars
            .get(end_of_run(chars, at, '-'))
            .is_some_and(|&char| is_word(char))
}

/// A hyphen with two letters on each side. Those may have a hyphen between them too.
fn is_hyphen(chars: &[char], at: usize) -> bool {
    chars[at] == '-'
        && has_two_letters(chars[..at].iter().rev())
        && has_two_letters(chars[at + 1..].iter())
}

fn has_two_letters<'a>(chars: impl Iterator<Item = &'a char>) -> bool {
    let mut chars = chars.copied().peekable();
    let first = chars.next();
    chars.next_if_eq(&'-');
    first.is_some_and(is_letter) && chars.next().is_some_and(is_letter)
}

/// Python's `\w`, which unlike Rust's leaves out combining marks.
fn is_word(char: char) -> bool {
    is_letter(char) || char.is_numeric()
}

/// Python's `\w` without the decimal digits.
fn is_letter(char: char) -> bool {
    #[expect(clippy::expect_used, reason = "a constant pattern")]
    static LETTER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\pL\p{Nl}\p{No}]").expect("valid"));
    if char.is_ascii() {
        return char.is_ascii_alphabetic() || char == '_';
    }
    LETTER.is_match(char.encode_utf8(&mut [0; 4]))
}
