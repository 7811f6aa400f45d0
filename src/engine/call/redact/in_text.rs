//! Masks secrets in a command line or other text. Only the value is masked, so that a mask cannot
//! hide a command.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::MASK;
use super::names::{PILLAR, is_name_part, is_secret_name, is_secret_word};

/// Every secret's name contains one of these, so other words can be skipped.
static HINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern("(?i-u)pass|secret|tok|credential|key|auth|pw|psk|aes|sig|pub|hook_url|pillar")
});
/// What may come between a name and its value.
static SEPARATOR: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:["']?[ \t]*[=:][ \t]*|[ \t]+)(?i:(?:bearer|basic|token) +)?"#));
/// Secrets that have no name. The first group of each is the secret.
static UNNAMED: LazyLock<[Regex; 9]> = LazyLock::new(|| {
    [
        r"://[^/\s:@]*:((?:[^\d\s]|\d+[^/\d\s])\S*|\d+)@",
        r"https?://([^/\s:@]+)@",
        r#"(?:^|\s)(?:-u ?|--user[ =])['"]?[^\s:]+:([^\s'"]+)"#,
        r"\b(?:mysql\w*|mariadb[\w-]*)\s(?:[^;|&]*\s)?-p([^\s;|&]+)",
        r#"\bsshpass\s+-p\s*('[^']*'|"[^"]*"|\S+)"#,
        r#"\b(?:login|useradd|usermod)\s(?:[^;|&]*\s)?-p\s*('[^']*'|"[^"]*"|[^\s;|&]+)"#,
        r#"('[^']*'|"[^"]*"|[^\s|]+)\s*\|\s*(?:\S*/)?(?:passwd\b|[^|;&]*--password-stdin)"#,
        r#"(?i)\bidentified\s+(?:with\s+\S+\s+)?by\s+('[^']*'|"[^"]*"|\S+)"#,
        r#":([^|\s'"]+)['"]?\s*\|\s*(?:\S*/)?chpasswd"#,
    ]
    .map(pattern)
});

#[expect(clippy::expect_used, reason = "constant patterns")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("valid")
}

pub fn text(raw: &str) -> String {
    if raw.contains("PRIVATE KEY-----") || raw.contains("PUBLIC KEY-----") {
        return MASK.into();
    }
    let mut spans = named_values(raw);
    let unnamed = UNNAMED
        .iter()
        .flat_map(|pattern| pattern.captures_iter(raw));
    spans.extend(unnamed.filter_map(|found| Some(found.get(1)?.range())));
    masked(raw, spans)
}

/// A line of a Jinja template. In `{{ pillar.token }}`, no value follows the name.
pub fn template(raw: &str) -> String {
    let tags = raw
        .split_inclusive(" }}")
        .flat_map(|it| it.split_inclusive(" %}"));
    let mask = |part: &str| {
        let inside = part.strip_suffix(" }}").or(part.strip_suffix(" %}"));
        let inside = inside.unwrap_or(part);
        text(inside) + &part[inside.len()..]
    };
    tags.map(mask).collect()
}

/// A target, in which only `name:value` can hold a secret.
pub fn target(raw: &str) -> String {
    let values = names(raw).filter_map(|name| {
        let value = raw[name.end..].strip_prefix(':')?;
        let length = value.find(char::is_whitespace).unwrap_or(value.len());
        is_secret_word(&raw[name.clone()]).then_some(name.end + 1..name.end + 1 + length)
    });
    masked(raw, values.collect())
}

fn masked(raw: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.retain(|span| !span.is_empty());
    spans.sort_by_key(|span| span.start);
    let (mut kept, mut done) = (String::new(), 0);
    for span in spans {
        if span.start >= done {
            kept.extend([&raw[done..span.start], MASK]);
        }
        done = done.max(span.end);
    }
    kept + &raw[done..]
}

/// Each word that may be a secret's name.
fn names(raw: &str) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let hint = HINT.find_at(raw, done)?;
        let start = done + raw[done..hint.start()].trim_end_matches(is_name_part).len();
        done = raw.len() - raw[hint.end()..].trim_start_matches(is_name_part).len();
        Some(start..done)
    })
}

fn named_values(raw: &str) -> Vec<Range<usize>> {
    let (mut values, mut quotes, mut done) = (Vec::new(), Quotes::default(), 0);
    for span in names(raw) {
        let separator = match SEPARATOR.find(&raw[span.end..]) {
            Some(separator) if span.start >= done => separator,
            _ => continue,
        };
        let (name, start) = (&raw[span.clone()], span.end + separator.end());
        let is_assigned = separator.as_str().contains('=');
        let is_secret = if is_assigned {
            name == PILLAR || name.split('.').any(is_secret_name) || is_secret_word(name)
        } else {
            is_secret_word(name)
                && !raw[..span.start].ends_with('/')
                && !raw[start..].starts_with(['-', '<', '>'])
        };
        if !is_secret {
            continue;
        }
        quotes.read(&raw[done..start]);
        done = start + word_length(&raw[start..], quotes.open);
        values.push(start..done);
    }
    values
}

/// The length of the first shell word. `around` is a quote that is already open.
fn word_length(text: &str, around: Option<char>) -> usize {
    // A shell substitution is not a secret, and may be a command.
    if text.trim_start_matches('"').starts_with("$(") || text.starts_with('`') {
        return 0;
    }
    let mut quotes = Quotes::default();
    let end = text.find(|char: char| {
        let is_bare = quotes.open.is_none() && !quotes.is_escaped;
        quotes.take(char);
        is_bare && (char.is_whitespace() || ";|&".contains(char) || Some(char) == around)
    });
    end.unwrap_or(text.len())
}

/// Tracks shell quoting.
#[derive(Default)]
struct Quotes {
    open: Option<char>,
    is_escaped: bool,
}

impl Quotes {
    fn read(&mut self, text: &str) {
        for char in text.chars() {
            self.take(char);
        }
    }

    fn take(&mut self, char: char) {
        match (std::mem::take(&mut self.is_escaped), self.open, char) {
            (true, ..) => {}
            (_, None | Some('"'), '\\') => self.is_escaped = true,
            (_, None, '\'' | '"') => self.open = Some(char),
            (_, Some(open), _) if char == open => self.open = None,
            _ => {}
        }
    }
}
