//! Templates beside what Salt's Jinja makes of them. `SALTSCOPE_TEST_ROUNDS` makes it a long run.

use std::collections::HashMap;
use std::sync::Arc;

use saltscope::engine::data::value::Value;
use saltscope::engine::fleet::Side;
use saltscope::engine::jinja::{
    self, Context, Datum, Failure, ObjectCache, Read, Source, Template,
};
use saltscope::engine::protocol::publish::{TargetBody, WireTarget};
use saltscope::engine::target::{Verdict, verdict};
use serde::Deserialize;

use super::setting;
use crate::lab::release;

#[derive(Deserialize)]
struct Questions {
    grains: Value,
    pillar: Value,
    files: HashMap<String, String>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    template: String,
    /// `None` if Salt raised an error.
    output: Option<String>,
    /// If it has an output, that may not be left unknown.
    common: bool,
}

struct Minion<'t> {
    questions: &'t Questions,
    files: &'t HashMap<&'t str, Template>,
}

impl<'t> Context<'t> for Minion<'t> {
    fn read(&mut self, read: &Read) -> Option<Arc<Datum>> {
        let Questions { grains, pillar, .. } = self.questions;
        let id = grains.text("id").unwrap();
        Some(Datum::new(match read {
            Read::Id => id.into(),
            Read::Release => release().into(),
            Read::Path(Side::Grains, _) => grains.clone(),
            Read::Path(Side::Pillar, _) => pillar.clone(),
            Read::Matches(kind, text) => {
                let target = WireTarget::new(*kind, TargetBody::Text(text.clone()));
                (verdict(&target, &id.into(), grains, pillar) == Verdict::Match).into()
            }
            Read::IsFile(_) | Read::Setting(_) => return None,
        }))
    }

    fn template(&mut self, path: &str) -> Option<&'t Template> {
        self.files.get(path)
    }
}

pub fn templates_render_as_in_salt_or_are_unknown() {
    let (seed, count) = (
        setting("SALTSCOPE_TEST_SEED", 1),
        1500 * setting("SALTSCOPE_TEST_ROUNDS", 1),
    );
    let answers = super::ask(
        "tests/top/templates.py",
        [seed.to_string(), count.to_string()],
    );
    let questions: Questions = serde_json::from_slice(&answers).unwrap();
    let parse = |path: &str, text: &str| Template::new(&path.into(), text, Default::default());
    let files = questions
        .files
        .iter()
        .map(|(path, text)| (path.as_str(), parse(path, text)))
        .collect();
    let source = Source {
        path: "app/init.sls",
        sls: "app",
        saltenv: "base",
        variables: &Value::Nil,
    };
    let (mut cache, mut faults, mut unknown) = (ObjectCache::default(), Vec::new(), 0);
    for case in &questions.cases {
        let (template, mut minion) = (
            parse(source.path, &case.template),
            Minion {
                questions: &questions,
                files: &files,
            },
        );
        let ours = match jinja::render(&template, &source, &mut minion, &mut cache) {
            Ok(rendered) => rendered
                .first_unknown()
                .map_or(Ok(Ok(rendered.text().to_owned())), Err),
            Err(Failure::Error(_, message)) => Ok(Err(message)),
            Err(Failure::Unknown(unknown)) => Err(unknown),
        };
        let is_fault = match &ours {
            Ok(result) => result.as_ref().ok() != case.output.as_ref(),
            Err(_) => case.common && case.output.is_some(),
        };
        unknown += usize::from(ours.is_err());
        let ours = ours.map_err(|it| it.message);
        faults.extend(is_fault.then(|| {
            format!(
                "{:?}\n    Salt: {:?}\n    ours: {ours:?}",
                case.template, case.output
            )
        }));
    }
    println!("{unknown} of {} are unknown", questions.cases.len());
    assert!(
        faults.is_empty(),
        "{} faults:\n{}",
        faults.len(),
        faults.join("\n")
    );
}
