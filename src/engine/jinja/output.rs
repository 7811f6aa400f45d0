//! The text that a template prints, with its unknown parts and the source of each line.
//!
//! Unknown parts are marked inside the text, so that they pass through macros and `set` blocks.
//! A marker is an opening character, the number of its [`Unknown`], and [`END_OF_NUMBER`].

use std::ops::Range;
use std::sync::Arc;

use super::privacy::Inputs;
use super::{Change, Datum, Failure};
use crate::engine::data::value::{Place, Unknown};

/// Unicode reserves these for a program's own use, and YAML reads them as text.
pub const UNKNOWN_VALUE: char = '\u{fdd0}';
pub const END_OF_NUMBER: char = '\u{fdd1}';
/// Text that may or may not be printed runs from this marker to [`END_OF_DOUBT`].
pub const DOUBT: char = '\u{fdd2}';
pub const END_OF_DOUBT: char = '\u{fdd3}';

#[derive(Default, Hash)]
pub struct Rendered {
    pub(super) text: String,
    /// By the numbers in the markers.
    pub(super) unknowns: Vec<Unknown>,
    /// In the order of the text.
    pub(super) pieces: Vec<Piece>,
    pub(super) files: Vec<Arc<str>>,
    pub(super) inputs: Inputs,
    pub changes: Vec<Change>,
    /// The first error under an unknown condition.
    pub possible_failure: Option<Failure>,
}

/// Where a part of the text came from.
#[derive(Clone, Copy, Hash)]
pub(super) struct Piece {
    pub offset: usize,
    /// An index into [`Rendered::files`].
    pub file: usize,
    pub line: usize,
    /// The template's own text, whose lines follow those of the file.
    pub is_literal: bool,
}

pub fn marker(opening: char, number: usize) -> String {
    format!("{opening}{number}{END_OF_NUMBER}")
}

/// The number of the marker whose opening character `text` follows, and the text after it.
pub fn read_marker(text: &str) -> (Option<usize>, &str) {
    let (number, rest) = text.split_once(END_OF_NUMBER).unwrap_or(("", text));
    (number.parse().ok(), rest)
}

pub fn has_markers(text: &str) -> bool {
    text.contains("\u{fdd1}")
}

pub fn has_doubt(text: &str) -> bool {
    text.contains("\u{fdd2}")
}

/// Whether any other word in this place would leave the YAML's structure as it is.
fn is_inert(text: &str, word: Range<usize>, kept: &str) -> bool {
    let before = text[..word.start].rsplit('\n').next().unwrap_or_default();
    let after = text[word.end..].split('\n').next().unwrap_or_default();
    let word = &text[word];
    word.starts_with(|it: char| it.is_ascii_alphanumeric())
        && word
            .bytes()
            .all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it))
        && before.starts_with(' ')
        && !before.contains(['&', '*', '!', '|', '>', '\\', '{', '[', '?'])
        && !before.contains(kept)
        && !after.contains(':')
}

impl Rendered {
    /// A file that does not go through Jinja.
    pub fn literal(file: &Arc<str>, text: &str) -> Self {
        Self {
            text: text.replace("\r\n", "\n"),
            pieces: vec![Piece {
                offset: 0,
                file: 0,
                line: 1,
                is_literal: true,
            }],
            files: vec![file.clone()],
            ..Self::default()
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether this part of the text may hold a pillar value. `source` is the file's own text.
    pub fn may_quote_pillar(&self, text: &str, source: &str) -> bool {
        self.inputs.may_quote_pillar(text, source)
    }

    /// What to show in place of this name in the text, if it may hold a secret.
    pub fn masked_name(&self, name: &str, source: &str) -> Option<String> {
        self.inputs.masked_name(name, source)
    }

    pub fn first_unknown(&self) -> Option<Unknown> {
        self.unknown_in(&self.text)
    }

    /// A fingerprint that leaves out the printed words which cannot change how the text parses, nor
    /// what is under the top-level `key`, nor a line that has `kept` in it.
    pub fn shape_after(&self, key: &str, kept: &str) -> u64 {
        let text = &*self.text;
        let after_key = text.rfind(key).map_or(Some(0), |at| {
            let mut starts = text[at..].match_indices('\n').map(|(end, _)| at + end + 1);
            starts.find(|start| text[*start..].starts_with(char::is_alphanumeric))
        });
        let (Some(from), false) = (after_key, has_markers(text)) else {
            return Datum::fingerprint_of(self);
        };
        let ends = self
            .pieces
            .iter()
            .skip(1)
            .map(|it| it.offset)
            .chain([text.len()]);
        let shape = self.pieces.iter().zip(ends).map(|(piece, end)| {
            let is_left_out = !piece.is_literal
                && piece.offset >= from
                && is_inert(text, piece.offset..end, kept);
            (
                piece.file,
                piece.line,
                (!is_left_out).then(|| &text[piece.offset..end]),
            )
        });
        let rest = (&self.files, &self.changes, &self.possible_failure);
        Datum::fingerprint_of((shape.collect::<Vec<_>>(), rest))
    }

    /// The source of each line of the text: that of its first character that is not a space.
    pub(super) fn places(&self) -> Vec<Place> {
        let mut places = Vec::new();
        let mut pieces = self.pieces.iter().peekable();
        let (mut start, mut counted, mut here) = (0, 0, None::<Piece>);
        for line in self.text.split('\n') {
            let first = start + line.len() - line.trim_start().len();
            while let Some(piece) = pieces.next_if(|it| it.offset <= first) {
                (here, counted) = (Some(*piece), piece.offset);
            }
            if let Some(piece) = here.as_mut().filter(|it| it.is_literal) {
                piece.line += self.text[counted..first].matches('\n').count();
                counted = first;
            }
            let (file, number) = here.map_or((0, 1), |it| (it.file, it.line));
            places.push(Place::new(&self.files[file], number));
            start += line.len() + 1;
        }
        places
    }

    /// The unknown of the first marker in `text`.
    pub(super) fn unknown_in(&self, text: &str) -> Option<Unknown> {
        let (_, marked) = Some(text)
            .filter(|it| has_markers(it))?
            .split_once([UNKNOWN_VALUE, DOUBT])?;
        Some(self.unknown(read_marker(marked).0))
    }

    /// A grain or a file may hold a marker's characters too.
    pub(super) fn unknown(&self, number: Option<usize>) -> Unknown {
        let stray = || {
            Unknown::new(
                Place::new(&self.files[0], 1),
                "the text has a Unicode noncharacter",
            )
        };
        number
            .and_then(|it| self.unknowns.get(it).cloned())
            .unwrap_or_else(stray)
    }
}
