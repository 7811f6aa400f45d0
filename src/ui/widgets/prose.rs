//! Fitting text to cells.

use std::borrow::Cow;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::engine::call::functions::Brief;
use crate::engine::data::text;
use crate::engine::protocol::publish::Call;
use crate::engine::results::returns::headline;
use crate::ui::{Theme, View, glyph};

/// Text after this many bytes is not wrapped, because it cannot fit on any screen.
const MAX_WRAPPED_BYTES: usize = 32 * 1024;

/// One escaped line of at most `width` cells. Its cost does not depend on the length of `text`.
pub fn cut(text: &str, width: usize) -> String {
    let head = &text[..text.floor_char_boundary((width + 1) * 16)];
    let escaped = text::line(head);
    if head.len() == text.len() && escaped.width() <= width {
        return escaped.into_owned();
    }
    match width {
        0 => String::new(),
        _ => [start(&escaped, width - 1), glyph::ELLIPSIS].concat(),
    }
}

/// As [`cut`], and padded to exactly `width` cells.
pub fn fit(text: &str, width: usize) -> String {
    let text = cut(text, width);
    let padding = " ".repeat(width.saturating_sub(text.width()));
    text + &padding
}

/// The longest prefix of `text` that fits in `width` cells.
fn start(text: &str, width: usize) -> &str {
    let mut used = 0;
    let beyond = text.grapheme_indices(true).find(|(_, grapheme)| {
        used += grapheme.width();
        used > width
    });
    &text[..beyond.map_or(text.len(), |(at, _)| at)]
}

/// `line`, escaped and cut to `width` cells.
pub fn clip(mut line: Line, width: u16) -> Line {
    let mut room = usize::from(width);
    for span in &mut line.spans {
        span.content = cut(&span.content, room).into();
        room = room.saturating_sub(span.width());
    }
    line
}

/// `left` and `right` at either end of `width` cells. The right one takes at most half.
pub fn justified(left: Span, right: Span, width: u16) -> Line<'static> {
    let width = usize::from(width);
    let end = cut(
        &right.content,
        (width / 2).max(width.saturating_sub(left.width() + 2)),
    );
    let start = fit(&left.content, width.saturating_sub(end.width() + 1));
    Line::from(vec![
        Span::styled(start, left.style),
        " ".into(),
        Span::styled(end, right.style),
    ])
}

/// Escaped lines of at most `width` cells, broken at spaces if possible. `textwrap` measures single
/// characters, so it would misjudge or split emoji sequences.
pub fn wrap(text: &str, width: u16, style: Style) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for paragraph in text::lines(&text[..text.floor_char_boundary(MAX_WRAPPED_BYTES)]) {
        let mut rest = &*paragraph;
        loop {
            let head = start(rest, width.max(2).into());
            let whole_words = head.len() == rest.len() || rest[head.len()..].starts_with(' ');
            let end = match head.rfind(' ') {
                Some(space @ 1..) if !whole_words => space,
                _ => head.len().max(rest.ceil_char_boundary(1)),
            };
            lines.push(Line::from(Span::styled(rest[..end].to_owned(), style)));
            rest = rest[end..].trim_start();
            if rest.is_empty() {
                break;
            }
        }
    }
    lines
}

/// Like [`wrap`], with a hanging indent after a bullet that is one cell wide.
pub fn bullet(mark: &str, text: &str, width: u16, style: Style) -> Vec<Line<'static>> {
    hanging(Span::styled(format!("{mark} "), style), text, width, style)
}

/// `text` wrapped beside `label`, with its further lines indented as far.
pub fn hanging(label: Span<'static>, text: &str, width: u16, style: Style) -> Vec<Line<'static>> {
    let indent = Span::styled(" ".repeat(label.width()), label.style);
    let mut lines = wrap(text, width.saturating_sub(label.width() as u16), style);
    for (at, line) in lines.iter_mut().enumerate() {
        line.spans
            .insert(0, if at == 0 { &label } else { &indent }.clone());
    }
    lines
}

/// Keys, each with what it does.
pub fn hints<'a>(
    hints: impl IntoIterator<Item = (impl Into<Cow<'a, str>>, &'a str)>,
    theme: &Theme,
) -> Line<'a> {
    let spans = hints.into_iter().flat_map(|(key, word)| {
        [
            "  ".into(),
            Span::styled(key, theme.key),
            Span::styled(format!(" {word}"), theme.muted),
        ]
    });
    spans.skip(1).collect()
}

/// A bar of `width` cells. Each of `parts` gets its share of `total`, and at least one cell.
pub fn bar(parts: &[(usize, Style)], total: usize, width: u16, theme: &Theme) -> Line<'static> {
    let width = usize::from(width);
    let parts: Vec<_> = parts.iter().filter(|(count, _)| *count > 0).collect();
    let (mut counted, mut drawn) = (0, 0);
    let mut line = Line::default();
    for (at, (count, style)) in parts.iter().enumerate() {
        counted += count;
        let reserved = parts.len() - at - 1;
        let end = (counted * width / total.max(counted)).max(drawn + 1);
        let end = end.min(width.saturating_sub(reserved)).max(drawn);
        line.push_span(Span::styled("━".repeat(end - drawn), *style));
        drawn = end;
    }
    line.push_span(Span::styled("─".repeat(width - drawn), theme.border));
    line
}

/// `right` at the end of the row, and as much of `left` as fits before it.
pub fn beside(left: Line<'static>, right: Line<'static>, width: u16) -> Line<'static> {
    let room = width.saturating_sub(right.width() as u16);
    if room < width / 3 && left.width() > room.into() {
        return clip(left, width);
    }
    let mut line = clip(left, room.saturating_sub(1));
    line.push_span(" ".repeat(usize::from(room).saturating_sub(line.width())));
    line.spans.extend(right.spans);
    line
}

/// `state.apply nginx on web*`, with its secrets masked and its arguments cut to leave room.
pub fn call_on(call: &Call, target: &str, width: u16, view: &View) -> Line<'static> {
    const MAX_ARGUMENTS: usize = 20;
    let (width, theme) = (usize::from(width), view.theme);
    let spaced = |words: Vec<String>| -> String {
        words
            .iter()
            .take(MAX_ARGUMENTS)
            .map(|word| format!(" {word}"))
            .collect()
    };
    let brief = spaced(Brief::of(call).arguments(width / 3));
    let details = spaced(view.state.secrets.details(call, headline));
    let room = (width / 3).saturating_sub(brief.width()).max(2);
    Line::from(vec![
        Span::styled(cut(&call.fun, width), theme.title),
        brief.into(),
        cut(&details, room).into(),
        Span::styled(" on ", theme.muted),
        cut(target, width).into(),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_by_cell() {
        assert_eq!(fit("日本語の名前", 6), "日本… ");
        assert_eq!(cut("a\x1b[2Jb", 9), r"a\x1b[2Jb");
        assert_eq!(cut("abc", 0), "");
    }

    #[test]
    fn lines_break_at_spaces_or_else_anywhere() {
        let lines = wrap("one two three\n\nabcdefghij", 7, Style::new());
        let lines: Vec<_> = lines.iter().map(Line::to_string).collect();
        assert_eq!(lines, ["one two", "three", "", "abcdefg", "hij"]);
    }

    #[test]
    fn one_failure_among_thousands_still_shows() {
        let line = bar(
            &[(9999, Style::new()), (1, Style::new())],
            10_000,
            10,
            &Theme::default(),
        );
        assert_eq!(
            line.spans.iter().map(Span::width).collect::<Vec<_>>(),
            [9, 1, 0]
        );
    }
}
