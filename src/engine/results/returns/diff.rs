//! What differs between two values, under the keys that lead to it.

use std::collections::{HashMap, HashSet};

use similar::{Algorithm, DiffOp, DiffTag};

use super::outline::{Outline, Tone};
use super::same::{Fingerprint, stable_entries};
use super::state::State;
use crate::engine::data::text;
use crate::engine::data::value::Value;

const CONTEXT: usize = 2;
/// Diffing is quadratic in the worst case, so longer ranges are shown as replaced.
const MAX_ALIGNED: usize = 20_000;

/// Rows marked `-` are only in `old`, and rows marked `+` only in `new`. The first two name them.
pub fn between([old_name, new_name]: [&str; 2], old: &Value, new: &Value) -> Outline {
    let mut outline = Outline::default();
    outline.push("", &format!("--- {old_name}"), Tone::Removed);
    outline.push("", &format!("+++ {new_name}"), Tone::Added);
    if same(old, new) {
        outline.push("", "no difference", Tone::Muted)
    } else {
        compare(&mut outline, None, old, new)
    }
    outline
}

fn same(old: &Value, new: &Value) -> bool {
    Fingerprint::of(old) == Fingerprint::of(new)
}

fn compare(outline: &mut Outline, key: Option<&str>, old: &Value, new: &Value) {
    let inside = |outline: &mut Outline, fill: &dyn Fn(&mut Outline)| match key {
        Some(key) => outline.under(key, fill),
        None => fill(outline),
    };
    match (old, new) {
        (Value::Map(_), Value::Map(_)) => inside(outline, &|outline| maps(outline, old, new)),
        (Value::List(old), Value::List(new)) => {
            inside(outline, &|outline| lists(outline, old, new));
        }
        (Value::Str(a), Value::Str(b)) if a.contains('\n') && !a.lines().eq(b.lines()) => {
            inside(outline, &|outline| texts(outline, a, b));
        }
        // Quotes and escapes show what would otherwise look alike, such as `1` and `'1'`.
        _ if old
            .python_str()
            .split_whitespace()
            .eq(new.python_str().split_whitespace()) =>
        {
            marked(outline, Tone::Removed, key, &old.python_repr().into());
            marked(outline, Tone::Added, key, &new.python_repr().into());
        }
        _ => {
            marked(outline, Tone::Removed, key, old);
            marked(outline, Tone::Added, key, new);
        }
    }
}

fn maps(outline: &mut Outline, old: &Value, new: &Value) {
    let others = stable_entries(new).map(|(key, value)| (Fingerprint::of(key), value));
    let others: HashMap<_, _> = others.collect();
    let label = |entry: &(Value, Value)| match State::read(entry) {
        Some(state) => state.title(),
        None => entry.0.python_str().into_owned(),
    };
    let mut shared = HashSet::new();
    for entry @ (key, value) in stable_entries(old) {
        let key = Fingerprint::of(key);
        shared.insert(key);
        match others.get(&key) {
            Some(other) if same(value, other) => {}
            Some(other) => compare(outline, Some(&label(entry)), value, other),
            None => marked(outline, Tone::Removed, Some(&label(entry)), value),
        }
    }
    for entry in stable_entries(new).filter(|(key, _)| !shared.contains(&Fingerprint::of(key))) {
        marked(outline, Tone::Added, Some(&label(entry)), &entry.1);
    }
}

fn lists(outline: &mut Outline, old: &[Value], new: &[Value]) {
    let fingerprints = |items: &[Value]| items.iter().map(Fingerprint::of).collect::<Vec<_>>();
    for operation in align(&fingerprints(old), &fingerprints(new)) {
        let (tag, removed, added) = operation.as_tag_tuple();
        if tag == DiffTag::Equal {
            continue;
        }
        if removed.len() == added.len() {
            for (a, b) in removed
                .zip(added)
                .filter(|(a, b)| !same(&old[*a], &new[*b]))
            {
                compare(outline, Some(&format!("[{a}]")), &old[a], &new[b]);
            }
            continue;
        }
        for (range, items, tone) in [(removed, old, Tone::Removed), (added, new, Tone::Added)] {
            for at in range {
                marked(outline, tone, Some(&format!("[{at}]")), &items[at]);
            }
        }
    }
}

fn texts(outline: &mut Outline, old: &str, new: &str) {
    let (old, new): (Vec<_>, Vec<_>) = (text::lines(old).collect(), text::lines(new).collect());
    for hunk in similar::group_diff_ops(align(&old, &new), CONTEXT) {
        let first = hunk.first().map_or(0, |op| op.old_range().start);
        outline.push(
            "",
            &format!("line {}", text::number(first + 1)),
            Tone::Muted,
        );
        for (tag, removed, added) in hunk.iter().map(DiffOp::as_tag_tuple) {
            let mut show = |lines: &[_], sign: &str, tone| {
                for line in lines {
                    outline.push("", &format!("{sign} {line}"), tone);
                }
            };
            if tag == DiffTag::Equal {
                show(&old[removed], " ", Tone::Plain);
            } else {
                show(&old[removed], "-", Tone::Removed);
                show(&new[added], "+", Tone::Added);
            }
        }
    }
}

fn align<T: Ord + std::hash::Hash>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let ends = old[start..].iter().rev().zip(new[start..].iter().rev());
    let shared = start + ends.take_while(|(a, b)| a == b).count();
    let (old_len, new_len) = (old.len() - shared, new.len() - shared);
    if old_len.max(new_len) > MAX_ALIGNED {
        vec![DiffOp::Replace {
            old_index: start,
            old_len,
            new_index: start,
            new_len,
        }]
    } else {
        similar::capture_diff_slices(Algorithm::Myers, old, new)
    }
}

fn marked(outline: &mut Outline, tone: Tone, key: Option<&str>, value: &Value) {
    let mut side = Outline::default();
    match key {
        Some(key) if value.as_map().is_some() => {
            side.field(key, &Value::Map(stable_entries(value).cloned().collect()))
        }
        Some(key) => side.field(key, value),
        None => side = Outline::of(value),
    }
    let sign = if tone == Tone::Added { '+' } else { '-' };
    for line in side.lines(0..side.len()) {
        outline.push("", &format!("{sign} {line}"), tone);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::data::yaml::load;

    fn check(old: &str, new: &str, expected: &[&str]) {
        let outline = between(["a", "b"], &load(old).unwrap(), &load(new).unwrap());
        assert_eq!(outline.lines(2..outline.len()), expected);
    }

    #[test]
    fn only_what_differs_is_shown() {
        check(
            "{a: 1, pkg: {x: '1.0', y: 2}, l: [a, b, c], gone: 1}",
            "{pkg: {y: 2, x: '1.1'}, a: '1', l: [a, c], new: [1]}",
            &[
                "- a: 1",
                "+ a: '1'",
                "pkg:",
                "  - x: 1.0",
                "  + x: 1.1",
                "l:",
                "  - [1]: b",
                "- gone: 1",
                "+ new:",
                "+   - 1",
            ],
        );
        check("{a: 1, b: 2}", "{b: 2, a: 1}", &["no difference"]);
    }

    #[test]
    fn text_is_compared_by_line() {
        check(
            r#""1\n2\n3\n4\n5""#,
            r#""1\n2\n3\n4\nfive""#,
            &["line 3", "  3", "  4", "- 5", "+ five"],
        );
        check(r#""a\nb""#, r#""a\r\nb""#, &[r"- 'a\nb'", r"+ 'a\r\nb'"]);
    }

    #[test]
    fn a_state_goes_by_its_title_and_not_its_times() {
        check(
            "pkg_|-web_|-nginx_|-installed: {result: true, changes: {}, duration: 1}",
            "pkg_|-web_|-nginx_|-installed: {result: false, changes: {}, duration: 2}",
            &[
                "web (pkg.installed nginx):",
                "  - result: True",
                "  + result: False",
            ],
        );
    }
}
