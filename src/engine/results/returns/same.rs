//! Compares returns, ignoring key order and the times and process ids that differ on every run.

use std::hash::{BuildHasher, Hash, Hasher};
use std::mem::discriminant;
use std::sync::LazyLock;

use foldhash::quality::RandomState;

use crate::engine::data::value::Value;

/// State and command results are small maps, so larger maps are not checked.
const MAX_RESULT_KEYS: usize = 24;

/// Equal for values that are the same. Seeded again in each process, so never store one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(value: &Value) -> Self {
        static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        let mut hasher = SEED.build_hasher();
        discriminant(value).hash(&mut hasher);
        match value {
            Value::Nil => {}
            Value::Bool(truth) => truth.hash(&mut hasher),
            Value::Int(number) => number.hash(&mut hasher),
            Value::Float(number) => number.to_bits().hash(&mut hasher),
            Value::Str(text) => text.hash(&mut hasher),
            Value::Bin(bytes) => bytes.hash(&mut hasher),
            Value::Ext(tag, bytes) => (tag, bytes).hash(&mut hasher),
            Value::List(items) => {
                for item in items {
                    Self::of(item).hash(&mut hasher);
                }
            }
            Value::Map(_) => {
                let entries = stable_entries(value)
                    .map(|(key, value)| SEED.hash_one((Self::of(key), Self::of(value))));
                entries.fold(0, u64::wrapping_add).hash(&mut hasher);
            }
        }
        Self(hasher.finish())
    }
}

/// A map's entries, without those that differ on every run.
pub fn stable_entries(map: &Value) -> impl Iterator<Item = &(Value, Value)> {
    let entries = map.as_map().unwrap_or_default();
    let has = |key| map.get(key).is_some();
    let volatile: &[&str] = match entries.len() {
        ..3 | MAX_RESULT_KEYS.. => &[],
        _ if has("result") && has("changes") => &["start_time", "duration", "__run_num__"],
        _ if has("pid") && has("retcode") => &["pid"],
        _ => &[],
    };
    entries
        .iter()
        .filter(move |(key, _)| key.as_str().is_none_or(|key| !volatile.contains(&key)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::data::yaml::load;

    fn same(a: &str, b: &str) -> bool {
        Fingerprint::of(&load(a).unwrap()) == Fingerprint::of(&load(b).unwrap())
    }

    #[test]
    fn times_pids_and_key_order_do_not_count() {
        assert!(same(
            "s: {result: true, duration: 1, start_time: a, changes: {pid: 1, retcode: 0, stdout: x}}",
            "s: {duration: 2, start_time: b, changes: {pid: 2, retcode: 0, stdout: x}, result: true}",
        ));
    }

    #[test]
    fn everything_else_does() {
        for (a, b) in [
            ("1", "'1'"),
            ("[1, 2]", "[2, 1]"),
            ("{a: 1, b: 2}", "{a: 2, b: 1}"),
            ("{pid: 1, duration: 1, x: 1}", "{pid: 2, duration: 1, x: 1}"),
            ("[]", "{}"),
        ] {
            assert!(!same(a, b), "{a} and {b}");
        }
    }
}
