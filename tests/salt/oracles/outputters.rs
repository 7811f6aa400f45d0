//! Our outputters, against Salt's own. `SALTSCOPE_TEST_ROUNDS=100` runs more cases.

mod states;
mod values;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fastrand::Rng;
use regex::Regex;
use saltscope::engine::data::text;
use saltscope::engine::data::value::Value;
use saltscope::engine::outputters::{self, Options, Outputter};

use crate::lab::release;
use values::{one_in, pick, pick_json};

const CASES_PER_ROUND: usize = 3000;

const OUTPUTTERS: &str = "highstate¦highstate¦highstate¦highstate¦highstate¦highstate¦highstate¦yaml¦yaml¦yaml¦yaml¦nested¦nested¦json¦json¦pprint¦pprint¦txt¦text¦raw¦newline_values_only¦no_return¦quiet";
/// Each setting, one chance in how many that it is set, and its values as JSON.
#[rustfmt::skip]
const SETTINGS: &[(&str, usize, &str)] = &[
    ("output_indent", 2, r#"-1¦-1¦-1¦0¦1¦2¦3¦4¦9¦10¦null¦"pretty""#),
    ("nested_indent", 10, "0¦2¦7"),
    ("strip_colors", 3, "false"),
    ("state_output", 1, r#""full"¦"full"¦"full"¦"terse"¦"mixed"¦"changes"¦"filter"¦"full_id"¦"terse_id"¦"mixed_id"¦"changes_id"¦"filter_id"¦"Terse"¦"other""#),
    ("state_verbose", 4, "false¦null"),
    ("state_output_diff", 6, "true"),
    ("state_output_pct", 3, "true"),
    ("state_output_profile", 4, "false"),
    ("state_compress_ids", 4, "true"),
    ("state_tabular", 2, r#"true¦true¦true¦1¦"{0}{2:>12}.{3:*^9} {{{4:.4}}} {1!r}{5}"¦"{}{} {}"¦"{6[duration]!s:>7} {6[result]} {6[__run_num__]:03} {1:20s}|"¦"{6[duration]:8.1f} {6[changes][diff]}""#),
    ("state_output_exclude", 2, r#""True"¦"True,None"¦["False"]¦[true]"#),
    ("state_output_terse", 2, r#""True,"¦"None"¦["False", "None"]"#),
    ("arg", 5, r#"["a", {"__kwarg__": true, "exclude": "False,"}]¦[{"__kwarg__": true, "terse": "True"}]¦[{"terse": "True"}]"#),
];

struct Case {
    data: Value,
    outputter: &'static str,
    retcode: i64,
    settings: Value,
}

pub fn outputters_print_what_salt_prints() {
    let rounds = std::env::var("SALTSCOPE_TEST_ROUNDS").map_or(1, |count| count.parse().unwrap());
    let mut tally = BTreeMap::<_, usize>::new();
    let mut differences = Vec::new();
    for seed in 0..rounds {
        let rng = &mut Rng::with_seed(seed);
        let cases: Vec<_> = (0..CASES_PER_ROUND).map(|_| Case::new(rng)).collect();
        let ours: Vec<_> = cases.iter().map(Case::printed).collect();
        let answers = ask_salt(&cases, &ours);
        for ((case, ours), answer) in cases.iter().zip(&ours).zip(&answers) {
            match compare(case, ours, answer) {
                Some(agreement) => *tally.entry(agreement).or_default() += 1,
                None => differences.push(describe(case, ours, answer)),
            }
        }
    }
    println!("{tally:?}");
    differences.sort_by_key(String::len);
    let count = differences.len();
    differences.truncate(8);
    assert!(count == 0, "{count} differ:\n{}", differences.join("\n"));
    assert!(tally[&Agreement::SameBytes] > rounds as usize * CASES_PER_ROUND * 8 / 10);
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Agreement {
    SameBytes,
    SameOnceEscaped,
    /// An escape needs double quotes, which fold at other places.
    SameYamlOnceRead,
    /// Salt ends with a traceback, and we print the data.
    SaltCrashed,
    /// Both fall back to `nested`, where Salt shows states that it had begun to compress.
    FellBackWhileCompressing,
}

fn compare(case: &Case, ours: &str, answer: &Value) -> Option<Agreement> {
    let is_set = |map: &Value, name| map.get(name).is_some_and(Value::is_truthy);
    if escaped(ours) != ours {
        return None;
    }
    if is_set(answer, "crashed") {
        return (!ours.is_empty()).then_some(Agreement::SaltCrashed);
    }
    let theirs = answer.text("printed").unwrap();
    let inert = match case.outputter {
        "json" => text::inert_json(theirs.to_owned()),
        _ => escaped(theirs),
    };
    if ours == theirs {
        Some(Agreement::SameBytes)
    } else if ours == inert {
        Some(Agreement::SameOnceEscaped)
    } else if inert != theirs && is_set(answer, "same_yaml") {
        Some(Agreement::SameYamlOnceRead)
    } else if is_set(answer, "fell_back") && is_set(&case.settings, "state_compress_ids") {
        (!ours.contains("Summary for")).then_some(Agreement::FellBackWhileCompressing)
    } else {
        None
    }
}

/// Escapes all but colour codes, newlines and tabs. No generated value holds a colour code.
fn escaped(printed: &str) -> String {
    static PIECE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b\[0;[0-9;]+m|[^ -~\n\t]").unwrap());
    let escape = |found: &regex::Captures| match &found[0] {
        code if code.starts_with("\x1b[") => code.to_owned(),
        char => text::line(char).into_owned(),
    };
    PIECE.replace_all(printed, escape).into_owned()
}

impl Case {
    fn new(rng: &mut Rng) -> Self {
        let outputter = pick(rng, OUTPUTTERS);
        let data = match rng.u8(..20) {
            0..2 => values::value(rng, 3),
            2 => states::run(rng),
            3.. if outputter == "highstate" && !one_in(rng, 15) => states::run(rng),
            _ => states::by_minion(rng, |rng| values::value(rng, 3)),
        };
        let mut settings = vec![("color", rng.bool().into())];
        for &(name, rarity, choices) in SETTINGS {
            if one_in(rng, rarity) {
                settings.push((name, pick_json(rng, choices)));
            }
        }
        Self {
            // The wire turns very large integers into text.
            data: Value::from_msgpack(&data.to_msgpack()).unwrap(),
            outputter,
            retcode: rng.i64(0..3),
            settings: Value::map(settings),
        }
    }

    fn printed(&self) -> String {
        let setting = |name: &str| self.settings.get(name);
        let mut options = Options::from_settings(setting, release().parse().ok());
        options.color = setting("color").unwrap().is_truthy();
        options.read_job_arguments(setting("arg").and_then(Value::as_list).unwrap_or_default());
        let outputter: Outputter = self.outputter.parse().unwrap();
        let returns: Option<Vec<_>> = self.data.as_map().and_then(|entries| {
            let by_id = entries
                .iter()
                .map(|(id, value)| Some((id.as_str()?, value)));
            by_id.collect()
        });
        // Earlier output must stay as it is, whitespace included.
        let earlier = "earlier \r\n";
        let mut out = earlier.to_owned();
        match returns {
            Some(returns) => {
                outputters::render(&mut out, &returns, outputter, self.retcode, &options)
            }
            None => {
                outputters::render_value(&mut out, &self.data, outputter, self.retcode, &options)
            }
        }
        out.strip_prefix(earlier).unwrap().to_owned()
    }
}

fn ask_salt(cases: &[Case], ours: &[String]) -> Vec<Value> {
    let questions = cases.iter().zip(ours).map(|(case, ours)| {
        Value::map([
            ("data", case.data.clone()),
            ("out", case.outputter.into()),
            ("retcode", case.retcode.into()),
            ("settings", case.settings.clone()),
            ("ours", ours.as_str().into()),
        ])
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, Value::list(questions).to_msgpack()).unwrap();
    let output = super::ask("tests/salt/oracles/outputters.py", [file.path()]);
    let answers = Value::from_msgpack(&output).unwrap();
    let answers = answers.as_list().unwrap().to_vec();
    assert_eq!(answers.len(), cases.len());
    answers
}

fn describe(case: &Case, ours: &str, answer: &Value) -> String {
    let theirs = answer.text("printed").unwrap_or_default();
    let pairs = ours.split('\n').zip(theirs.split('\n'));
    let same = pairs
        .take_while(|&(ours, theirs)| ours == escaped(theirs))
        .count();
    let excerpt = |text: &str| {
        let lines = text.split('\n').skip(same.saturating_sub(1)).take(3);
        format!("{:?}", lines.collect::<Vec<_>>())
    };
    format!(
        "{} with {}\n   data {}\n   ours {}\n   Salt {}",
        case.outputter,
        case.settings.python_repr(),
        case.data.python_repr(),
        excerpt(ours),
        excerpt(theirs),
    )
}
