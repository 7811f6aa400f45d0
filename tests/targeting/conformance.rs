//! The answers that Salt gave to the cases in `tests/conformance`.

use serde_json::Value as Json;

use crate::support::fleet::{Case, FleetFixture};

fn check(release: &str) {
    let lines = include_str!("../conformance/cases.jsonl").lines();
    let cases = lines.map(|line| {
        let mut case: Json = serde_json::from_str(line).unwrap();
        let changes = case["versions"][release].as_object().cloned();
        case.as_object_mut()
            .unwrap()
            .extend(changes.unwrap_or_default());
        serde_json::from_value(case).unwrap()
    });
    let cases: Vec<Case> = cases.collect();
    assert!(cases.len() > 1400);
    FleetFixture::new(include_str!("../conformance/fleet.json"), release).assert_agrees(&cases);
}

#[test]
fn on_3006_9() {
    check("3006.9");
}

#[test]
fn on_3006_29() {
    check("3006.29");
}

#[test]
fn on_3007_16() {
    check("3007.16");
}

#[test]
fn on_3008_4() {
    check("3008.4");
}

#[test]
fn a_key_that_is_spelt_out_hides_the_one_that_yaml_would_reach() {
    let fixture = FleetFixture::new(
        r#"{"minions": {"a": {"grains": {"1": {}, "!!true": "x"}}}}"#,
        "3008.4",
    );
    let preview = fixture.compound("G@1:x or P@1:*");
    assert!(preview.is_valid() && preview.matching.is_empty());
}
