//! What `match` prints for people.

use crossterm::style::Color;
use unicode_width::UnicodeWidthStr;

use super::{Findings, Why};
use crate::cli::output::Out;
use crate::engine::data::text::{self, number, some_of};
use crate::engine::fleet::MinionSet;
use crate::engine::protocol::master::MasterInfo;
use crate::engine::target::Verdict;

/// A longer id shifts only its own row, not the whole column.
const MAX_ID_COLUMN: usize = 48;
const MAX_ECHOED: usize = 400;

impl Findings<'_> {
    pub(super) fn print(&self, out: &Out, master: &MasterInfo) {
        let preview = self.preview;
        let refused = &preview.matching - &self.matching;
        let shown = self
            .matching
            .iter()
            .chain(self.unknown.iter())
            .chain(refused.iter());
        let rows: Vec<_> = shown.map(|minion| self.row(minion)).collect();
        let column = rows
            .iter()
            .map(|row| text::width(row.id))
            .max()
            .unwrap_or(0)
            .min(MAX_ID_COLUMN);
        for row in &rows {
            let (word, colour) = wording(row.verdict);
            let is_unreachable = row.unreachable == Some(true);
            let reach = match row.unreachable {
                Some(true) => ", unreachable",
                Some(false) => ", up",
                None => "",
            };
            let colour = if is_unreachable { Color::Red } else { colour };
            let id = text::padded(row.id, column) + "  ";
            let reason = row.reason.as_ref().map(|reason| format!("  {reason}"));
            out.coloured(
                &id,
                &format!("{word}{reach}"),
                colour,
                &reason.unwrap_or_default(),
            );
        }
        if !rows.is_empty() {
            out.line("");
        }
        let counted = |set: &MinionSet, word| match (set & &self.unreachable).len() {
            0 => format!("{} {word}", number(set.len())),
            down => format!(
                "{} {word} ({} unreachable)",
                number(set.len()),
                number(down)
            ),
        };
        let release = master
            .release
            .map_or("unknown".into(), |release| release.to_string());
        out.line(format!(
            "{}, {}, {}; the master's Salt is {release}",
            counted(&self.matching, "match"),
            counted(&self.unknown, "unknown"),
            counted(&!&self.candidates(), "no match"),
        ));
        self.print_reading(out);
        out.lines(preview.differences().iter().map(|it| &it.summary));
        let askable = self
            .unknown
            .iter()
            .filter(|&it| preview.askable(it) && !self.unreachable.contains(it));
        let names = some_of(askable.map(|minion| preview.fleet().id(minion)), 3);
        if self.answered.is_empty() && !names.is_empty() {
            out.line(format!("add --ask to get the answer from {names}"));
        }
    }

    /// How Salt reads the target, where that is not plain from it.
    fn print_reading(&self, out: &Out) {
        let preview = self.preview;
        let is_expanded = preview
            .is_expanded()
            .then(|| ("expanded", preview.expanded.clone()));
        let readings = is_expanded
            .into_iter()
            .chain(preview.grouping().map(|text| ("grouped", text)));
        for (label, text) in readings.filter(|(_, text)| text.len() <= MAX_ECHOED) {
            out.line(format!("{label}: {text}"));
        }
    }

    pub(super) fn print_why(&self, out: &Out, why: &Why) {
        let row = self.row(why.minion);
        let (word, colour) = wording(row.verdict);
        let reach = (row.unreachable == Some(true)).then(|| "unreachable".into());
        let notes: Vec<_> = row
            .reason
            .into_iter()
            .chain(reach)
            .map(|note| format!(", {note}"))
            .collect();
        out.coloured(&format!("{}: ", why.id), word, colour, &notes.concat());
        let terms = &why.explanation.terms;
        let column = terms
            .iter()
            .map(|term| term.text.width())
            .max()
            .unwrap_or(0)
            .min(MAX_ID_COLUMN);
        for term in terms {
            let mark = match term.verdict {
                Verdict::Match => "yes",
                Verdict::NoMatch => "no ",
                Verdict::Unknown => "?  ",
            };
            let gap = " ".repeat(column.saturating_sub(term.text.width()));
            out.coloured(
                "  ",
                mark,
                wording(term.verdict).1,
                &format!("  {}{gap}  {}", term.text, term.detail),
            );
            out.lines(term.hint.iter().map(|hint| format!("       {hint}")));
        }
        self.print_reading(out);
        out.lines(&why.explanation.forecast);
    }
}

fn wording(verdict: Verdict) -> (&'static str, Color) {
    match verdict {
        Verdict::Match => ("matches", Color::Green),
        Verdict::Unknown => ("unknown", Color::Yellow),
        Verdict::NoMatch => ("no match", Color::DarkGrey),
    }
}
