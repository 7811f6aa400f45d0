//! Random values, drawn from the parts that outputters quote, fold, sort or split.

use fastrand::Rng;
use saltscope::engine::data::value::Value;

/// Each list is split at `¦`.
const WORDS: &str = "a¦b¦web1¦the¦file¦/etc/nginx/nginx.conf¦salt://a/b¦é¦界面¦😀¦e\u{301}¦ß¦٣¦½¦it's¦\"q\"¦a\\b¦well-known¦x-y-z¦re-re-use¦a--b¦1-2¦state_compressed_¦supercalifragilistic-expialidocious¦d41d8cd98f00b204e9800998ecf8427ed41d8cd98f00b204e9800998ecf8427ed41d8cd98f00b204";
const LOOKALIKES: &str = "¦0¦1¦-1¦+1¦007¦089¦0_7¦0o7¦0x1F¦0b11¦0b2¦1_000¦16:34¦1:60¦1:30.5¦1.10¦1.¦.5¦-.5¦1e3¦1.0e+3¦1.0e3¦.inf¦-.INF¦.nan¦-.nan¦nan¦yes¦No¦ON¦off¦y¦n¦true¦tRUE¦True¦None¦null¦NULL¦~¦=¦<<¦2024-01-02¦2024-1-2¦2024-01-02 03:04:05¦2024-1-2t3:04:05.6 -5¦2024-01-02T03:04:05Z¦10.0.0.1¦10:00:00.123456¦---¦...¦-¦?¦:";
const MARKS: &str = "  ¦   ¦\n¦\n¦\n¦\n\n¦ \n¦\n ¦\t¦:¦: ¦,¦, ¦[¦]¦{{¦}}¦{a}¦'¦\"¦#¦ #¦-¦- ¦--¦?¦? ¦.¦*¦&¦!¦|¦>¦%¦@¦`¦\\¦_¦\u{a0}¦\u{3000}¦\u{ad}¦\u{e000}¦\u{fffd}¦\u{ffff}";
const CONTROLS: &str = "\r¦\r\n¦\r\n¦\x1b[2J¦\x1b¦\0¦\x07¦\x08¦\x0b¦\x0c¦\x1c¦\x1e¦\x1f¦\x7f¦\u{85}¦\u{9b}¦\u{200b}¦\u{2028}¦\u{2029}¦\u{202e}¦\u{feff}";
/// No list has a boolean, a number and bytes together: `pprint` has no consistent order for those.
const ODD_KEYS: &[&str] = &[
    "2¦10¦-1¦0¦1.5¦1e17¦true¦null",
    "2¦10¦1.5¦null¦bytes¦bytes¦time",
    "true¦false¦null¦bytes¦time",
];
const TIMES: &str = "20200102T03:04:05.000000¦20200102T00:00:00.000000¦19991231T23:59:00.000120";
#[rustfmt::skip]
const FLOATS: &[f64] = &[
    0.0, -0.0, 1.0, -1.5, 0.1, 1e-4, 1e-5, 1.5e-7, 1e15, 1e16, 1e17, 1.25e100, 5e-324, f64::MAX,
    f64::INFINITY, f64::NEG_INFINITY, f64::NAN,
];
const INTEGERS: &[i128] = &[
    0,
    1,
    -1,
    2,
    10,
    644,
    i64::MIN as i128,
    u64::MAX as i128,
    1 << 70,
];

pub fn one_in(rng: &mut Rng, times: usize) -> bool {
    rng.usize(..times) == 0
}

pub fn pick(rng: &mut Rng, choices: &'static str) -> &'static str {
    rng.choice(choices.split('¦').collect::<Vec<_>>()).unwrap()
}

pub fn pick_json(rng: &mut Rng, choices: &'static str) -> Value {
    serde_json::from_str(pick(rng, choices)).unwrap()
}

pub fn value(rng: &mut Rng, depth: usize) -> Value {
    match rng.u8(..if depth == 0 { 6 } else { 13 }) {
        0..6 => scalar(rng),
        6..9 => Value::list((0..rng.usize(..5)).map(|_| value(rng, depth - 1))),
        9..12 => map(rng, depth),
        _ if one_in(rng, 8) => deep(rng),
        _ => Value::list((0..rng.usize(..20)).map(|_| pick(rng, WORDS))),
    }
}

/// Indented past the width of a line.
fn deep(rng: &mut Rng) -> Value {
    let mut value = value(rng, 1);
    for _ in 0..rng.usize(5..45) {
        value = if rng.bool() {
            Value::List(vec![value])
        } else {
            Value::map([("k", value)])
        };
    }
    value
}

pub fn map(rng: &mut Rng, depth: usize) -> Value {
    let odd_keys = one_in(rng, 8).then(|| *rng.choice(ODD_KEYS).unwrap());
    let entries = (0..rng.usize(..5)).map(|_| match odd_keys {
        Some(kinds) if !one_in(rng, 3) => (odd_key(rng, kinds), value(rng, depth - 1)),
        _ => (key(rng), value(rng, depth - 1)),
    });
    unique(entries)
}

/// A map without repeated keys, which Python cannot send.
pub fn unique(entries: impl IntoIterator<Item = (Value, Value)>) -> Value {
    let mut kept: Vec<(Value, Value)> = Vec::new();
    for entry in entries {
        if kept.iter().all(|(key, _)| *key != entry.0) {
            kept.push(entry);
        }
    }
    Value::Map(kept)
}

fn key(rng: &mut Rng) -> Value {
    match rng.u8(..12) {
        0..3 => text(rng).into(),
        3..5 => pick(rng, LOOKALIKES).into(),
        _ => pick(rng, WORDS).into(),
    }
}

fn odd_key(rng: &mut Rng, kinds: &'static str) -> Value {
    match pick(rng, kinds) {
        "bytes" => Value::Bin(text(rng).into_bytes()),
        "time" => time(rng),
        json => serde_json::from_str(json).unwrap(),
    }
}

fn scalar(rng: &mut Rng) -> Value {
    match rng.u8(..24) {
        0..2 => pick_json(rng, "null¦true¦false"),
        2..4 => Value::Int(*rng.choice(INTEGERS).unwrap()),
        4 => Value::Float(*rng.choice(FLOATS).unwrap()),
        5 if one_in(rng, 3) => Value::Float(2_f64.powi(rng.i32(-80..80))),
        5 => Value::Float(rng.f64() * 10_f64.powi(rng.i32(-8..20))),
        6 => bytes(rng),
        7 if rng.bool() => time(rng),
        7..11 => pick(rng, LOOKALIKES).into(),
        _ => text(rng).into(),
    }
}

fn bytes(rng: &mut Rng) -> Value {
    match rng.u8(..5) {
        0..2 => Value::Bin(text(rng).into_bytes()),
        2 => Value::Ext(5, text(rng).into_bytes()),
        3 => Value::Bin((0..rng.usize(..6)).map(|_| rng.u8(..)).collect()),
        _ => Value::Bin((0..rng.usize(..130)).map(|_| rng.u8(..)).collect()),
    }
}

fn time(rng: &mut Rng) -> Value {
    Value::Ext(78, pick(rng, TIMES).into())
}

/// Mostly words and spaces, so that each style of quoting is reached with long text.
pub fn text(rng: &mut Rng) -> String {
    let pieces = if one_in(rng, 3) {
        rng.usize(..40)
    } else {
        rng.usize(1..4)
    };
    let mark_rarity = rng.choice([2, 8, 100]).unwrap();
    let has_controls = one_in(rng, 40);
    let mut text = String::new();
    for at in 0..pieces {
        if has_controls && one_in(rng, 3) {
            text += pick(rng, CONTROLS);
        } else if one_in(rng, mark_rarity) {
            let from = if one_in(rng, 5) { LOOKALIKES } else { MARKS };
            text += pick(rng, from);
        } else {
            text += if at == 0 || one_in(rng, 6) { "" } else { " " };
            text += pick(rng, WORDS);
        }
    }
    text
}
