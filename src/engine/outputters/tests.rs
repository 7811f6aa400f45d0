//! One example of each outputter. `tests/salt/oracles/outputters.rs` compares many with Salt.

use super::*;
use crate::engine::data::text;

fn returned(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

fn printed(value: &Value, outputter: &str, options: &Options) -> String {
    let mut out = String::new();
    render(
        &mut out,
        &[("web1", value)],
        outputter.parse().unwrap(),
        0,
        options,
    );
    out
}

const STATES: &str = r#"{"file_|-motd_|-/etc/motd_|-managed": {
    "result": true, "comment": "Updated", "changes": {"mode": "0644"},
    "start_time": "10:00:00.5", "duration": 1.5, "__run_num__": 0}}"#;

#[test]
fn each_outputter_prints_as_salt_does() {
    let value = returned(r#"{"b": [1, "yes"], "a": null}"#);
    let cases = [
        (
            "nested",
            "web1:\n    ----------\n    a:\n        None\n    b:\n        - 1\n        - yes\n",
        ),
        ("yaml", "web1:\n  a: null\n  b:\n  - 1\n  - 'yes'\n"),
        ("text", "web1: {'b': [1, 'yes'], 'a': None}\n"),
        ("raw", "{'web1': {'b': [1, 'yes'], 'a': None}}\n"),
        ("pprint", "{'web1': {'a': None, 'b': [1, 'yes']}}\n"),
        ("newline_values_only", "{'b': [1, 'yes'], 'a': None}\n"),
        ("no_return", "web1:\n    a:\n    b:\n"),
        ("quiet", ""),
    ];
    for (outputter, expected) in cases {
        assert_eq!(printed(&value, outputter, &Options::default()), expected);
    }
    let json = printed(&returned("[1.0]"), "json", &Options::default());
    assert_eq!(json, "{\n    \"web1\": [\n        1.0\n    ]\n}\n");
}

#[test]
fn a_state_run_has_a_block_for_each_state_and_a_summary() {
    let expected = [
        "web1:",
        "----------",
        "          ID: motd",
        "    Function: file.managed",
        "        Name: /etc/motd",
        "      Result: True",
        "     Comment: Updated",
        "     Started: 10:00:00.5",
        "    Duration: 1.5 ms",
        "     Changes:   ",
        "              ----------",
        "              mode:",
        "                  0644",
        "",
        "Summary for web1",
        "------------",
        "Succeeded: 1 (changed=1)",
        "Failed:    0",
        "------------",
        "Total states run:     1",
        "Total run time:   1.500 ms\n",
    ];
    let out = printed(&returned(STATES), "highstate", &Options::default());
    assert_eq!(out, expected.join("\n"));
}

#[test]
fn nested_stands_in_for_an_outputter_that_fails_or_is_missing() {
    let value = returned(r#"{"a": {"result": true}}"#);
    let options = Options {
        release: Some(Release::new(3008, 4)),
        ..Options::default()
    };
    let nested = printed(&value, "nested", &options);
    assert_eq!(printed(&value, "highstate", &options), nested);
    assert_eq!(printed(&value, "quiet", &options), nested);
}

#[test]
fn control_characters_are_escaped() {
    let value = "a\x1b[0;31m\x07\u{202e}\tb\rc".into();
    let cases = [
        ("nested", "web1:\n    a?[0;31m\\x07\\u202e\tb\n    c\n"),
        ("newline_values_only", "a\\x1b[0;31m\\x07\\u202e\tb\\rc\n"),
        ("yaml", "web1: \"a\\e[0;31m\\a\\u202E\\tb\\rc\"\n"),
        (
            "json",
            "{\n    \"web1\": \"a\\u001b[0;31m\\u0007\\u202e\\tb\\rc\"\n}\n",
        ),
    ];
    for (outputter, expected) in cases {
        assert_eq!(printed(&value, outputter, &Options::default()), expected);
    }
}

#[test]
fn only_our_colour_codes_reach_the_terminal() {
    let hostile = r"\u001b[2J\u009b";
    let states = STATES.replace("motd", hostile).replace("0644", hostile);
    let value = returned(&states.replace("Updated", hostile));
    let options = Options {
        color: true,
        strip_colors: false,
        ..Options::default()
    };
    for outputter in Outputter::VARIANTS {
        let out = printed(&value, &outputter.to_string(), &options);
        let rest = out.replace("\x1b[0;", "").replace('\n', "");
        assert!(!rest.contains(text::is_active), "{outputter}: {out:?}");
    }
}

#[test]
fn settings_and_job_arguments_are_read() {
    let settings = returned(
        r#"{"state_output": "Filter_id", "state_verbose": false, "output_indent": "pretty",
            "state_output_exclude": "True,None", "state_output_terse": ["False", true]}"#,
    );
    let mut options = Options::from_settings(|name| settings.get(name), None);
    assert_eq!(Ok(options.state_output), "filter_id".parse());
    assert_eq!(
        (options.state_verbose, options.indent),
        (false, Indent::Pretty)
    );
    options.read_job_arguments(&[returned(r#"{"__kwarg__": true, "exclude": "None"}"#)]);
    assert_eq!(options.state_output_exclude, ["None"]);
    assert_eq!(options.state_output_terse, ["False"]);
    assert_eq!(
        "tersely".parse::<StateOutput>(),
        Err(options::UnknownStateOutput)
    );
}
