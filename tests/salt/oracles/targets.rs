//! Generated fleets and targets, answered by real Salt.
//!
//! `SALTSCOPE_TEST_FLEETS=40` makes it a long run, and `SALTSCOPE_TEST_SEED` another one.

use super::generate::Generator;
use super::setting;
use crate::lab::release;
use crate::support::fleet::{Case, FleetFixture};

const CASES_PER_FLEET: usize = 1000;

pub fn previews_agree_with_salt() {
    let first = setting("SALTSCOPE_TEST_SEED", 1);
    for seed in first..first + setting("SALTSCOPE_TEST_FLEETS", 1) {
        println!("seed {seed}");
        let mut generator = Generator::new(seed);
        let fleet = generator.fleet().to_string();
        let questions =
            (0..CASES_PER_FLEET).map(|_| serde_json::to_string(&generator.case()).unwrap() + "\n");
        let answers = ask_oracle(&fleet, &questions.collect::<String>());
        assert_eq!(answers.len(), CASES_PER_FLEET);
        let with_matches = answers
            .iter()
            .filter(|case| !case.error && !case.minions.is_empty());
        assert!(
            with_matches.count() > CASES_PER_FLEET / 5,
            "too few of the targets match anything"
        );
        FleetFixture::new(&fleet, &release()).assert_agrees(&answers);
    }
}

fn ask_oracle(fleet: &str, questions: &str) -> Vec<Case> {
    let folder = tempfile::tempdir().unwrap();
    let files = [("fleet.json", fleet), ("cases.jsonl", questions)].map(|(name, text)| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    });
    let output = super::ask("tests/conformance/oracle.py", files);
    let answers = serde_json::Deserializer::from_slice(&output).into_iter();
    answers.map(Result::unwrap).collect()
}
