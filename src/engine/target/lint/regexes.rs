//! Mistakes in `E@`, `P@` and `J@`.

use super::{Edit, Finding, Linter, Subject, error, warning};
use crate::engine::data::text::{counted, some_of};
use crate::engine::fleet::MinionIdx;
use crate::engine::target::pattern::{Regex, Validity};
use crate::engine::target::term::{Compare, Term, TermKind};

/// How many matching ids are tried against the anchored regex.
const MAX_TRIED: usize = 2000;
/// With more distinct values than this, a second scan would delay typing.
const MAX_RESCANNED: usize = 20_000;

/// Escapes that lower-casing changes, each with an equivalent that it does not change.
const LOST_IN_LOWER_CASE: [(&str, &str); 6] = [
    (r"\D", r"[^\d]"),
    (r"\S", r"[^\s]"),
    (r"\W", r"[^\w]"),
    (r"\B", r"(?!\b)"),
    (r"\A", "^"),
    (r"\Z", "$"),
];

pub(super) fn invalid(subject: Subject) -> Option<Finding> {
    let reason = subject.hits.invalid?;
    if !subject.hits.truth.yes.is_empty() {
        return None;
    }
    if let Some(Finding { message, edit, .. }) = lower_cased(subject) {
        return error(message, edit);
    }
    let (start, regex) = cut(subject.term);
    let dotted = with_dots(regex);
    match Regex::new(&dotted) {
        Ok(_) if dotted != regex => error(
            "this is a glob, given as a regex: in a regex `*` repeats the previous character; use `.*` for any text",
            subject.rewritten(format!("{start}{dotted}")),
        ),
        _ => error(format!("Python cannot read this regex: {reason}"), None),
    }
}

impl Linter<'_, '_> {
    pub(super) fn regex(&mut self, subject: Subject) -> Option<Finding> {
        if !matches!(
            subject.term.kind,
            TermKind::Regex | TermKind::Data(_, Compare::Regex)
        ) {
            return None;
        }
        if let Some(finding) = lower_cased(subject) {
            return Some(finding);
        }
        let (start, regex) = cut(subject.term);
        let rewritten = |regex: &str| subject.term.with_pattern(format!("{start}{regex}"));
        let dotted = with_dots(regex);
        if regex.starts_with('*') || (dotted.ends_with(".*") && !regex.ends_with(".*")) {
            let message = "in a regex `*` repeats the previous character zero or more times; use `.*` for any text";
            return warning(message, Edit::Term(rewritten(&dotted)));
        }
        match Regex::new(regex).ok()?.validity {
            Validity::Always => {}
            Validity::From311 => {
                return warning(
                    "`++` and `(?>` need Python 3.11: where Salt runs on an older one, this matches nothing",
                    None,
                );
            }
            Validity::Before311 => {
                return warning(
                    "from Python 3.11 a flag such as `(?i)` must come first, or this matches nothing",
                    None,
                );
            }
        }
        let branches = branches(regex);
        if let Some((last, others)) = branches.split_last()
            && last.ends_with('$')
            && !last.ends_with(r"\$")
            && others.iter().any(|branch| !branch.ends_with(['$', '*']))
        {
            let whole = anchored(&regex[..regex.len() - 1]);
            return warning(
                "`$` applies only to the last alternative, so the others match anything that starts with them",
                Edit::Term(rewritten(&whole)),
            );
        }
        if let Some(finding) = self.longer_host_name(subject) {
            return Some(finding);
        }
        let whole = rewritten(&anchored(regex));
        let longer = self.longer(subject, &whole)?;
        let noun = if start.is_empty() { "id" } else { "value" };
        warning(
            format!(
                "a regex is anchored only at the start, so this also matches a longer {noun} on {longer}"
            ),
            Edit::Term(whole),
        )
    }

    /// On ids such as `node1.example.net` no id matches in full, but the first label of one does.
    fn longer_host_name(&self, subject: Subject) -> Option<Finding> {
        let (fleet, regex) = (&self.preview.fleet, &subject.term.pattern);
        let whole = anchored(regex);
        if subject.term.kind != TermKind::Regex
            || whole == *regex
            || subject.hits.truth.yes.len() < 2
        {
            return None;
        }
        let label = format!(r"{}(\.|$)", whole.strip_suffix('$')?);
        let compiled = Regex::new(&label).ok()?;
        let mut matches = compiled.for_many();
        let ids = subject
            .hits
            .truth
            .yes
            .iter()
            .take(MAX_TRIED)
            .map(|it| fleet.id(it));
        let (exact, longer): (Vec<_>, Vec<_>) = ids.partition(|id| matches(id) == Ok(true));
        if longer.is_empty() || !exact.iter().any(|id| id.contains('.')) {
            return None;
        }
        let message = format!(
            "a regex is anchored only at the start, so this also matches a longer host name on {}",
            some_of(longer, 1)
        );
        warning(message, subject.rewritten(label))
    }

    /// Names the minions that match only because the regex has no `$`, if others match it fully.
    fn longer(&mut self, subject: Subject, whole: &Term) -> Option<String> {
        let (fleet, matching) = (&self.preview.fleet, &subject.hits.truth.yes);
        let (exact, longer): (Vec<_>, Vec<MinionIdx>) = match subject.term.kind.side() {
            _ if matching.is_empty() || *whole == *subject.term => return None,
            None => {
                let regex = Regex::new(&whole.pattern).ok()?;
                let mut matches = regex.for_many();
                matching
                    .iter()
                    .take(MAX_TRIED)
                    .partition(|&it| matches(fleet.id(it)) == Ok(true))
            }
            Some(side) => {
                let key = *subject.term.path_and_pattern().0.first()?;
                let keys = fleet
                    .keys(side)
                    .filter(|it| key == "*" || it.name.is_text(key));
                let columns = keys.flat_map(|key| key.columns());
                if columns.map(|column| column.values().len()).sum::<usize>() > MAX_RESCANNED {
                    return None;
                }
                let exact = self.probe(whole);
                let longer = matching - &exact;
                (exact.iter().take(1).collect(), longer.iter().collect())
            }
        };
        if exact.is_empty() {
            return None;
        }
        let first = fleet.id(*longer.first()?);
        Some(match longer.len() {
            1 => first.to_string(),
            count if count < MAX_TRIED / 2 => {
                format!("{first} and {}", counted(count - 1, "other minion"))
            }
            _ => format!("{first} and many others"),
        })
    }
}

fn lower_cased(subject: Subject) -> Option<Finding> {
    if !matches!(subject.term.kind, TermKind::Data(_, Compare::Regex)) {
        return None;
    }
    let (mut rest, mut corrected) = (subject.term.pattern.as_str(), String::new());
    let (mut first, mut in_class, mut can_fix) = (None, false, true);
    while let Some(char) = rest.chars().next() {
        let lost = LOST_IN_LOWER_CASE
            .iter()
            .find(|(lost, _)| rest.starts_with(lost));
        let (taken, put) = match (lost, rest.strip_prefix("(?P")) {
            (Some(&(lost, kept)), _) => (lost, kept),
            (_, Some(after)) if !in_class => {
                can_fix &= after.starts_with('<');
                (
                    &rest[..rest.find('>').map_or("(?P".len(), |end| end + 1)],
                    "(",
                )
            }
            _ => {
                let length = rest
                    .chars()
                    .take(if char == '\\' { 2 } else { 1 })
                    .map(char::len_utf8)
                    .sum();
                (&rest[..length], &rest[..length])
            }
        };
        if taken != put {
            first.get_or_insert(taken);
            can_fix &= !in_class;
        }
        in_class = (in_class || char == '[') && char != ']';
        corrected.push_str(put);
        rest = &rest[taken.len()..];
    }
    let message = format!(
        "Salt lower-cases this regex first, so `{}` becomes `{}`",
        first?,
        first?.to_lowercase()
    );
    warning(message, can_fix.then(|| subject.rewritten(corrected)))
}

/// Splits a term into its path, with the last delimiter, and its regex, which may contain more.
fn cut(term: &Term) -> (&str, &str) {
    if term.kind == TermKind::Regex {
        return ("", &term.pattern);
    }
    let plain = term
        .pattern
        .find(['(', '[', '\\', '^'])
        .unwrap_or(term.pattern.len());
    let at = term.pattern[..plain].rfind(&term.delimiter);
    term.pattern
        .split_at(at.map_or(0, |at| at + term.delimiter.len()))
}

/// Replaces each `*` that follows a plain character, or nothing, with `.*`.
pub(super) fn with_dots(regex: &str) -> String {
    let mut out = String::new();
    for char in regex.chars() {
        let mut before = out.chars().rev();
        let is_bare = match (before.next(), before.next()) {
            (_, Some('\\')) => false,
            (last, _) => last.is_none_or(|last| last.is_alphanumeric() || "-_(|^".contains(last)),
        };
        out.extend((char == '*' && is_bare).then_some('.'));
        out.push(char);
    }
    out
}

/// The regex anchored at the end, unless it already ends in an anchor or a wildcard.
pub(super) fn anchored(regex: &str) -> String {
    match branches(regex).len() {
        _ if regex.is_empty()
            || [".*", ".+", "$", r"\Z"]
                .iter()
                .any(|end| regex.ends_with(end)) =>
        {
            regex.to_owned()
        }
        1 => format!("{regex}$"),
        _ => {
            let (flags, body) = regex.split_at(leading_flags(regex).unwrap_or(0));
            format!("{flags}({body})$")
        }
    }
}

/// The length of a `(?i)` at the start, which must stay there.
fn leading_flags(regex: &str) -> Option<usize> {
    let (flags, _) = regex.strip_prefix("(?")?.split_once(')')?;
    flags
        .chars()
        .all(|it| it.is_ascii_lowercase())
        .then_some(flags.len() + "(?)".len())
}

/// The alternatives of the outermost `|`.
fn branches(regex: &str) -> Vec<&str> {
    let (mut depth, mut in_class, mut escaped) = (0, false, false);
    let is_bar = |char| {
        let is_plain = std::mem::take(&mut escaped);
        match char {
            _ if is_plain => {}
            '\\' => escaped = true,
            '[' | ']' => in_class = char == '[',
            '(' if !in_class => depth += 1,
            ')' if !in_class => depth -= 1,
            _ => return char == '|' && depth == 0 && !in_class,
        }
        false
    };
    regex.split(is_bar).collect()
}
