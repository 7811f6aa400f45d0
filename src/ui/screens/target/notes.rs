//! What there is to say about a target: mistakes, how Salt reads it, and where `salt` would differ.

use ratatui::text::{Line, Span};

use super::{Focus, TargetScreen};
use crate::engine::data::text;
use crate::engine::protocol::publish::TargetKind;
use crate::engine::target::{Diagnostic, Preview, Severity};
use crate::ui::{View, glyph, widgets};

const MOST_SUGGESTIONS: usize = 4;

impl TargetScreen {
    /// At most `most` lines, for under the field.
    pub(super) fn notes(&self, view: &View, width: u16, most: usize) -> Vec<Line<'static>> {
        if self.is_blank() {
            return self.invitation(view, width, most);
        }
        let mut lines = self.notes_on(&self.latest, view, width);
        if lines.len() > most {
            let more = format!(
                "  {} more: esc, then {}",
                glyph::ELLIPSIS,
                view.key("target.notes")
            );
            lines.truncate(most.saturating_sub(1).max(1));
            lines.push(Line::styled(more, view.theme.muted));
        }
        lines
    }

    pub(super) fn all_notes(&self, view: &View) -> Vec<Line<'static>> {
        let lines = self.notes_on(&self.latest, view, widgets::PAGE_WIDTH);
        if lines.is_empty() {
            vec![
                "Salt reads this target as it is written, and would wait for the same minions."
                    .into(),
            ]
        } else {
            lines
        }
    }

    /// Whether the only error is in the last word, which is normal while that is being typed.
    pub(super) fn is_half_typed(&self) -> bool {
        let text = self.latest.target().text.trim_end();
        let last_word = text.rfind(' ').map_or(0, |space| space + 1);
        let mut errors = self
            .latest
            .diagnostics
            .iter()
            .filter(|it| it.severity == Severity::Error);
        self.focus == Focus::Field && errors.all(|error| error.span.start >= last_word)
    }

    fn notes_on(&self, preview: &Preview, view: &View, width: u16) -> Vec<Line<'static>> {
        let theme = view.theme;
        let mut lines = Vec::new();
        let mut offered = false;
        for diagnostic in &preview.diagnostics {
            let (mark, style) = match diagnostic.severity {
                Severity::Error if self.is_half_typed() => (glyph::ELLIPSIS, theme.muted),
                Severity::Error => (glyph::FAILED, theme.failed),
                Severity::Warning => (glyph::WARNING, theme.warning),
            };
            lines.extend(widgets::bullet(mark, &diagnostic.message, width, style));
            // The key applies the first fix; the next is offered once that is made.
            if !offered && let Some(fix) = fix_line(diagnostic, preview, view) {
                offered = true;
                lines.push(widgets::clip(fix, width));
            }
        }
        if !preview.is_valid() {
            return lines;
        }
        let aside = |mark, text: &str| widgets::bullet(mark, text, width, theme.muted);
        for job in preview.jobs() {
            let name = if Ok(&job.jid) == view.state.last_job.jid().as_ref()
                && !preview.target().text.contains(job.jid.as_str())
            {
                "last is job"
            } else {
                "job"
            };
            let minions = text::counted(job.minions.len(), "minion");
            lines.extend(aside(
                "=",
                &format!("{name} {}: {} on {minions}", job.jid, job.fun),
            ));
        }
        let reading = preview
            .grouping()
            .or_else(|| preview.is_expanded().then(|| preview.expanded.clone()));
        if let Some(reading) = reading
            && !self.is_blank()
        {
            lines.extend(aside("=", &widgets::cut(&reading, usize::from(width) * 8)));
        }
        lines.extend(
            preview
                .caveats
                .iter()
                .flat_map(|caveat| aside(glyph::UNKNOWN, caveat)),
        );
        if preview.fleet().loading() == 0 {
            lines.extend(
                preview
                    .differences()
                    .iter()
                    .flat_map(|difference| aside(glyph::DIFFERS, &difference.summary)),
            );
        }
        lines
    }

    fn invitation(&self, view: &View, width: u16, most: usize) -> Vec<Line<'static>> {
        let shown = &self.suggestions[..self.suggestions.len().min(most).min(MOST_SUGGESTIONS)];
        let widest = shown.iter().map(|it| it.target.len()).max().unwrap_or(0);
        let lines = shown.iter().enumerate().map(|(at, it)| {
            let line = Line::from(vec![
                Span::styled(
                    if at == 0 { "try      " } else { "         " },
                    view.theme.muted,
                ),
                Span::styled(widgets::fit(&it.target, widest + 2), view.theme.accent),
                Span::styled(it.about.clone(), view.theme.muted),
            ]);
            widgets::clip(line, width)
        });
        lines.collect()
    }
}

fn fix_line(diagnostic: &Diagnostic, preview: &Preview, view: &View) -> Option<Line<'static>> {
    let fix = diagnostic.fix.as_ref()?;
    let kind = match fix.kind {
        kind if kind == preview.target().kind => String::new(),
        TargetKind::Compound => "  as a compound target".into(),
        kind => format!("  as a {} target", kind.name()),
    };
    Some(Line::from(vec![
        Span::styled(format!("  {}", view.key("target.fix")), view.theme.key),
        Span::styled(" makes it ", view.theme.muted),
        widgets::cut(&fix.text, 400).into(),
        Span::styled(kind, view.theme.muted),
    ]))
}
