//! Reads a list of ids from a file. If it is unclear which words are ids, that is an error.

mod table;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use super::catalog::is_listable;
use super::{Target, TargetKind};
use crate::engine::data::text;
use crate::engine::protocol::master::Keys;

/// No error quotes a line, because a file given by mistake may contain secrets.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ListError {
    #[error("it names no minion; put one id on each line")]
    Empty,
    #[error(
        "line {0} has several words, and no column is named id, minion, host or hostname, so it is not clear which are ids; name the column with --column NAME or --column NUMBER, or put one id on each line"
    )]
    Unclear(usize),
    #[error("the columns `{0}` and `{1}` could both be the ids; name one with --column")]
    TwoColumns(String, String),
    #[error("it has no column `{}`; give --column a heading, or a number from 1", text::line(.0))]
    NoSuchColumn(String),
    #[error(
        "line {0} has a different number of cells than the heading, so its id is not clear; fill in every cell, and quote cells that contain the separator"
    )]
    Ragged(u64),
    #[error(
        "line {0} begins another section, so it is not clear which minions are meant; keep one"
    )]
    Sections(u64),
    #[error("it is JSON, but not an array of ids; write it with --out ids")]
    OtherJson,
}

/// What `salt-key` prints between its ids, and the start of a YAML document.
const HEADINGS: [&str; 5] = [
    "Accepted Keys:",
    "Denied Keys:",
    "Unaccepted Keys:",
    "Rejected Keys:",
    "---",
];
const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

/// Reads a JSON array, a table, or one id on each line. `column` is a heading or a number.
pub fn read_list(text: &str, column: Option<&str>, keys: &Keys) -> Result<Target, ListError> {
    let text = text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    let ids = match exact_ids(&text) {
        Some(ids) if column.is_none() => ids,
        _ if text.trim_start().starts_with('{') => return Err(ListError::OtherJson),
        _ => match table::read(&text, column, keys)? {
            Some(ids) => ids,
            None => one_on_each_line(&text, keys)?,
        },
    };
    if ids.is_empty() {
        return Err(ListError::Empty);
    }
    let text = if ids.iter().all(|id| is_listable(id)) {
        ids.join(",")
    } else {
        serde_json::Value::from(ids).to_string()
    };
    Ok(Target::new(TargetKind::List, text))
}

/// A JSON array is the only list format in which ids may contain spaces and commas.
pub(super) fn exact_ids(text: &str) -> Option<Vec<String>> {
    serde_json::from_str(text).ok()
}

fn one_on_each_line(text: &str, keys: &Keys) -> Result<Vec<String>, ListError> {
    let lines = text.lines().zip(1..).filter_map(|(line, number)| {
        let id = known(line, keys).or_else(|| without_comment(line).map(Into::into))?;
        Some((id, number))
    });
    let lines: Vec<_> = lines.collect();
    let may_be_table = may_be_table(text, &lines);
    let mut ids = Vec::new();
    for (at, (line, number)) in lines.iter().enumerate() {
        let cell = line.strip_prefix("- ").unwrap_or(line);
        let words = words_of(cell);
        match known(line, keys).or_else(|| known(cell, keys)) {
            Some(id) => ids.push(id),
            None if is_label(line) && at == 0 => {}
            None if is_label(line) => return Err(ListError::Sections(*number as u64)),

            None if words.len() <= 1
                || (!may_be_table && words.iter().all(|word| has_key(word, keys))) =>
            {
                ids.extend(words.into_iter().map(String::from));
            }
            None => return Err(ListError::Unclear(*number)),
        }
    }
    Ok(ids)
}

/// Whether the lines may be columns, such as a host and its dependency, even if every word is an
/// id. The signs are rows of equal width, a repeated id, or a comment that looks like a heading.
fn may_be_table(text: &str, lines: &[(String, usize)]) -> bool {
    let is_heading = |line: &str| line.trim().starts_with('#') && line.contains(SEPARATORS);
    let width = |line: &str| match line.matches(SEPARATORS).count() {
        0 => line.split_whitespace().count(),
        separators => separators + 1,
    };
    let widths: HashSet<_> = lines.iter().map(|(line, _)| width(line)).collect();
    let mut seen = HashSet::new();
    let mut words = lines.iter().flat_map(|(line, _)| words_of(line));
    text.lines().any(is_heading)
        || (lines.len() > 1 && (widths.len() == 1 || !words.all(|word| seen.insert(word))))
}

fn words_of(line: &str) -> Vec<&str> {
    let words = line.split(|char: char| char.is_whitespace() || SEPARATORS.contains(&char));
    words
        .map(unquoted)
        .filter(|word| !word.is_empty())
        .collect()
}

/// `None` for a line without an id.
fn without_comment(line: &str) -> Option<&str> {
    let starts_comment =
        |(at, _): &(usize, &str)| line[..*at].chars().last().is_none_or(char::is_whitespace);
    let end = line.match_indices('#').find(starts_comment);
    let line = line[..end.map_or(line.len(), |(at, _)| at)].trim();
    (!line.is_empty() && !HEADINGS.contains(&line)).then_some(line)
}

/// Such as `down:` in YAML.
fn is_label(line: &str) -> bool {
    line.trim_end().ends_with(':')
}

fn unquoted(word: &str) -> &str {
    word.trim().trim_matches(['"', '\'', '`'])
}

fn has_key(id: &str, keys: &Keys) -> bool {
    keys.accepted.contains(id) || keys.is_unaccepted(id)
}

/// The id in `cell`, which may be plain, quoted, or escaped as saltscope prints it.
fn known(cell: &str, keys: &Keys) -> Option<String> {
    let spellings = [cell, cell.trim(), unquoted(cell)];
    let plain = spellings.into_iter().find(|id| has_key(id, keys));
    let spelt_out = || {
        let ids = keys.accepted.iter().take_while(|_| cell.contains('\\'));
        ids.map(|id| &**id)
            .find(|id| spellings.contains(&&*text::line(id)))
    };
    plain.or_else(spelt_out).map(Into::into)
}
