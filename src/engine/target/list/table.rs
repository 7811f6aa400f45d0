//! The ids in one column of a table.

use super::{ListError, SEPARATORS, is_label, known, unquoted};
use crate::engine::data::text;
use crate::engine::protocol::master::Keys;

const ID_HEADINGS: [&str; 9] = [
    "id",
    "ids",
    "minion",
    "minions",
    "minionid",
    "host",
    "hosts",
    "hostname",
    "hostnames",
];
/// The heading must be within this many rows: a title or a note may come before it.
const HEADING_WITHIN: usize = 10;

struct Row {
    line: u64,
    cells: Vec<String>,
}

impl Row {
    /// A column of row numbers is often headed `#`.
    fn is_comment(&self) -> bool {
        self.cells[0]
            .trim()
            .strip_prefix('#')
            .is_some_and(|rest| !rest.is_empty())
    }
}

/// One way to read the text as a table.
struct Layout {
    /// `None` for columns aligned with spaces.
    separator: Option<char>,
    /// The heading, or the first row if there is none.
    model: Row,
    /// How many rows come before the ids.
    above: usize,
    columns: Vec<usize>,
}

/// `None` if no column was named and none has an id heading.
pub fn read(
    text: &str,
    column: Option<&str>,
    keys: &Keys,
) -> Result<Option<Vec<String>>, ListError> {
    let separators = || SEPARATORS.map(Some).into_iter().chain([None]);
    let headed = separators().filter_map(|it| Layout::headed(text, it, column, keys));
    let number = column.and_then(|column| column.parse::<usize>().ok()?.checked_sub(1));
    let numbered = separators().filter_map(|it| Layout::numbered(text, it, number?));
    let Some(layout) = best(headed).or_else(|| best(numbered)) else {
        return column.map_or(Ok(None), |name| Err(ListError::NoSuchColumn(name.into())));
    };
    let heading = |at: usize| text::line(layout.model.cells[at].trim()).into_owned();
    match layout.columns[..] {
        [at] => layout.ids(text, at, keys).map(Some),
        [first, second, ..] => Err(ListError::TwoColumns(heading(first), heading(second))),
        [] => Ok(None),
    }
}

/// A heading may contain spaces, so any other separator that splits it is preferred.
fn best(layouts: impl Iterator<Item = Layout>) -> Option<Layout> {
    layouts.min_by_key(|it| {
        let cells = it.model.cells.len();
        (cells == 1, it.separator.is_none(), std::cmp::Reverse(cells))
    })
}

impl Layout {
    fn headed(
        text: &str,
        separator: Option<char>,
        column: Option<&str>,
        keys: &Keys,
    ) -> Option<Self> {
        let is_wanted = |cell: &str| match column {
            Some(name) => plain(cell) == plain(name),
            None => ID_HEADINGS.contains(&plain(cell).as_str()),
        };
        // A word such as `host` in a row of data is no heading.
        let is_data = |row: &Row| row.cells.iter().any(|cell| known(cell, keys).is_some());
        let top = rows(text, separator).take(HEADING_WITHIN);
        let mut top = top
            .take_while(|row| column.is_some() || !is_data(row))
            .zip(1..);
        // `#host,owner` is a heading, but `# hosts, to patch` may be a comment.
        let may_head = |row: &Row| column.is_some() || !row.cells[0].trim().starts_with("# ");
        let (model, above) =
            top.find(|(row, _)| may_head(row) && row.cells.iter().any(|cell| is_wanted(cell)))?;
        let columns = (0..model.cells.len()).filter(|at| is_wanted(&model.cells[*at]));
        Some(Self {
            separator,
            columns: columns.collect(),
            model,
            above,
        })
    }

    fn numbered(text: &str, separator: Option<char>, at: usize) -> Option<Self> {
        let (model, above) = rows(text, separator)
            .zip(0..)
            .find(|(row, _)| !row.is_comment())?;
        let is_heading = ID_HEADINGS.contains(&plain(model.cells.get(at)?).as_str());
        Some(Self {
            separator,
            model,
            above: above + usize::from(is_heading),
            columns: vec![at],
        })
    }

    fn ids(&self, text: &str, at: usize, keys: &Keys) -> Result<Vec<String>, ListError> {
        let mut ids = Vec::new();
        let width = self.model.cells.len();
        for row in rows(text, self.separator)
            .skip(self.above)
            .filter(|row| !row.is_comment())
        {
            // An extra separator does not move the first cell. A short row may be a comment.
            let has_stray =
                at == 0 && width > 1 && row.cells.len() > width && self.separator.is_some();
            let cell = match row.cells.get(at) {
                Some(cell) if is_label(cell) => return Err(ListError::Sections(row.line)),
                Some(cell) if row.cells.len() == width || has_stray => cell,
                _ => return Err(ListError::Ragged(row.line)),
            };
            let is_heading =
                row.cells == self.model.cells && row.line > self.model.line && self.above > 0;
            let bare = unquoted(cell.trim().trim_start_matches("- "));
            match known(cell, keys) {
                _ if is_heading || bare.is_empty() => {}
                Some(id) => ids.push(id),
                None => ids.push(bare.into()),
            }
        }
        Ok(ids)
    }
}

/// The rows, without blank lines, ruled lines, or the `sep=` line that Excel reads.
fn rows(text: &str, separator: Option<char>) -> impl Iterator<Item = Row> {
    let separated = separator.into_iter().flat_map(|separator| {
        let mut reader = csv::ReaderBuilder::new();
        reader
            .has_headers(false)
            .flexible(true)
            .delimiter(separator as u8);
        let records = reader.from_reader(text.as_bytes()).into_records().flatten();
        records.map(|record| Row {
            line: record.position().map_or(0, csv::Position::line),
            cells: record.iter().map(Into::into).collect(),
        })
    });
    let lines = text
        .lines()
        .zip(1..)
        .take_while(move |_| separator.is_none());
    // Where columns are aligned, a single space is part of a cell.
    let is_aligned = separator.is_none() && text.lines().any(|line| line.trim().contains("  "));
    let gap = if is_aligned { "  " } else { " " };
    let is_remark = |line: &str| line.trim().starts_with("# ");
    let aligned = lines
        .filter(move |(line, _)| !is_remark(line))
        .map(move |(line, number)| {
            let cells = line
                .split(gap)
                .map(str::trim)
                .filter(|cell| !cell.is_empty());
            Row {
                line: number,
                cells: cells.map(Into::into).collect(),
            }
        });
    separated.chain(aligned).filter(move |row| {
        let first = row.cells.first().map_or("", |cell| cell.trim());
        let is_ruled = row
            .cells
            .iter()
            .all(|cell| cell.chars().all(|char| "-=+:| ".contains(char)));
        !(is_ruled || first.starts_with("sep="))
    })
}

/// A heading without its case, spaces or punctuation.
fn plain(heading: &str) -> String {
    let letters = heading.chars().filter(|char| char.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}
