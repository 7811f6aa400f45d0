//! Arguments, against Salt's own parser.

use fastrand::Rng;
use saltscope::engine::call::args;
use saltscope::engine::data::value::Value;

const CASES: usize = 20_000;

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "0", "1", "007", "0755", "-0755", "089", "0o7", "0x1F", "0b11", "0_7", "1_000", "+1", "-0", "16:34",
    "12:30:45", "1:60", "1:30.5", "1.10", "1.", ".5", "1e3", "1.0e+3", ".inf", "-.INF", ".nan", "yes",
    "No", "ON", "off", "y", "true", "tRUE", "None", "null", "~", "2024-01-02", "2024-01-02 03:04:05",
    "20260102030405000000", "18446744073709551615", "-1234567890123456789", "a", "b c", "é", "10.0.0.1",
    "/etc/x", "salt://a/b", "-l", "--x", "a,b", "$HOME", "a#b", "'1'", "\"a\\nb\"", "'it''s'", "",
];
#[rustfmt::skip]
const MARKS: &[&str] = &[
    " ", " ", ":", ": ", ",", ", ", "[", "]", "{", "}", "'", "\"", "#", " #", "-", "- ", "?", "? ", "=",
    "_", ".", "*", "&", "!", "|", ">", "%", "@", "`", "\\", "\t", "\n", "<<", "---", "...", "&x ", "*x",
    "!!str ", "!!int ", "!!float ",
];
const NAMES: &[&str] = &["k", "v", "k.x-y", "_a", "é", "FOO", "1k", "a b", ""];

type Case = (Vec<String>, Vec<String>);

fn pick(rng: &mut Rng, from: &[&str]) -> String {
    from[rng.usize(..from.len())].to_owned()
}

fn data(rng: &mut Rng, depth: usize) -> String {
    let count = rng.usize(..4);
    let joined = |items: Vec<String>| items.join(", ");
    match rng.u8(..4) {
        0 if depth < 3 => {
            let items = (0..count).map(|_| data(rng, depth + 1));
            format!("[{}]", joined(items.collect()))
        }
        1 if depth < 3 => {
            let entry = |_| format!("{}: {}", pick(rng, WORDS), data(rng, depth + 1));
            format!("{{{}}}", joined((0..count).map(entry).collect()))
        }
        _ => pick(rng, WORDS),
    }
}

/// Well-formed data, data with a typo, or noise.
fn word(rng: &mut Rng) -> String {
    let mut text = data(rng, 0);
    match rng.u8(..3) {
        0 => {}
        1 => {
            let at = text.floor_char_boundary(rng.usize(..=text.len()));
            text.insert_str(at, &pick(rng, MARKS));
        }
        _ => {
            let piece = |rng: &mut Rng| {
                let from = if rng.bool() { WORDS } else { MARKS };
                pick(rng, from)
            };
            text = (0..rng.usize(1..5)).map(|_| piece(rng)).collect();
        }
    }
    match rng.u8(..3) {
        0 => format!("{}={text}", pick(rng, NAMES)),
        _ => text,
    }
}

fn sent_by_salt(cases: &[Case]) -> Vec<Value> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let lines = cases
        .iter()
        .map(|case| serde_json::to_string(case).unwrap() + "\n");
    std::fs::write(&file, lines.collect::<String>()).unwrap();
    let output = super::ask("tests/salt/oracles/arguments.py", [file.path()]);
    let unhex = |line: &str| -> Vec<u8> {
        let byte = |at| u8::from_str_radix(&line[at..at + 2], 16).unwrap();
        (0..line.len()).step_by(2).map(byte).collect()
    };
    let lines = str::from_utf8(&output).unwrap().lines();
    let sent: Vec<_> = lines
        .map(|line| Value::from_msgpack(&unhex(line)).unwrap())
        .collect();
    assert_eq!(sent.len(), cases.len());
    sent
}

pub fn arguments_are_sent_as_salt_sends_them() {
    let rng = &mut Rng::with_seed(6);
    let case = |rng: &mut Rng| {
        let words = (0..rng.usize(1..3)).map(|_| word(rng)).collect();
        (
            words,
            (0..rng.usize(..2)).map(|_| pick(rng, NAMES)).collect(),
        )
    };
    let cases: Vec<Case> = (0..CASES).map(|_| case(rng)).collect();
    let mut differences = Vec::new();
    for ((words, no_parse), theirs) in cases.iter().zip(sent_by_salt(&cases)) {
        let call = args::parse("test.arg", words, no_parse).unwrap().call;
        let ours = Value::from_msgpack(&Value::List(call.args).to_msgpack()).unwrap();
        let (ours, theirs) = (ours.python_repr(), theirs.python_repr());
        if ours != theirs {
            differences.push(format!("{words:?}\n   ours {ours}\n   Salt {theirs}"));
        }
    }
    differences.sort_by_key(String::len);
    let count = differences.len();
    differences.truncate(70);
    assert!(count == 0, "{count} differ:\n{}", differences.join("\n"));
}

pub fn the_offered_spelling_keeps_the_text() {
    let rng = &mut Rng::with_seed(7);
    let (mut cases, mut meant) = (Vec::new(), Vec::new());
    for word in (0..CASES / 4).map(|_| word(rng)) {
        let mut parsed = args::parse("a.b", &[word], &[]).unwrap();
        let surprise = parsed.argument_warnings(&Default::default()).concat().pop();
        let argument = parsed.arguments.remove(0);
        let Some(spelling) = surprise.and_then(|surprise| surprise.spelling) else {
            continue;
        };
        if !argument.typed.starts_with(['[', '{']) {
            cases.push((args::split(&spelling).unwrap(), Vec::new()));
            meant.push((argument.name, argument.typed));
        }
    }
    assert!(cases.len() > 300);
    for ((name, typed), sent) in meant.into_iter().zip(sent_by_salt(&cases)) {
        let first = &sent.as_list().unwrap()[0];
        let value = name.map_or(first, |name| first.get(&name).unwrap());
        assert_eq!(value.as_str(), Some(typed.as_str()));
    }
}
