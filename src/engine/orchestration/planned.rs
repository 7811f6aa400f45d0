//! The steps of an orchestration that has not started, from `state.orchestrate_show_sls`.

use super::high_data::{self, Declaration};
use super::is_orchestration;
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::protocol::publish::{Call, TargetKind};
use crate::engine::results::returns;
use crate::engine::target::Target;

/// Those of `state.orchestrate`, in order.
const PARAMETERS: [&str; 8] = [
    "mods",
    "saltenv",
    "test",
    "exclude",
    "pillar",
    "pillarenv",
    "pillar_enc",
    "orchestration_jid",
];
pub(super) const REQUISITES: [&str; 4] = ["require", "watch", "onchanges", "onfail"];

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedStep {
    pub id: String,
    /// Such as `salt.state`.
    pub kind: String,
    /// What it runs on minions, or for any other step its kind and name.
    pub call: Call,
    /// `None` if it runs on the master, or through salt-ssh.
    pub target: Option<Target>,
    /// Such as `batch 10%` and `require schema`. Not escaped.
    pub terms: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("name the orchestration's SLS, as in: state.orchestrate deploy")]
    NoSls,
    #[error("state.orchestrate takes no `{}`; it takes {}", text::line(.0), PARAMETERS.join(", "))]
    Unknown(String),
    #[error("the orchestration does not render: {0}")]
    Render(String),
}

/// Whether `call`, as typed for `salt-run`, starts an orchestration.
pub fn orchestrates(call: &Call) -> bool {
    is_orchestration(&format!("runner.{}", call.fun))
}

/// An orchestration's arguments, all by name. salt-api would drop a misspelt `test` without a word.
pub fn arguments(call: &Call) -> Result<Vec<(&str, &Value)>, Error> {
    let names = PARAMETERS
        .into_iter()
        .chain(std::iter::repeat("further argument"));
    let all: Vec<_> = names
        .zip(call.positional())
        .chain(call.keywords())
        .collect();
    match all.iter().find(|(name, _)| !PARAMETERS.contains(name)) {
        Some((name, _)) => Err(Error::Unknown((*name).into())),
        None if all.iter().all(|(name, _)| *name != "mods") => Err(Error::NoSls),
        None => Ok(all),
    }
}

/// The runner call that renders the orchestration, and runs no step.
pub fn question(call: &Call) -> Result<Call, Error> {
    let shared = arguments(call)?
        .into_iter()
        .filter(|(name, _)| !matches!(*name, "exclude" | "orchestration_jid"));
    let question = Call::new("state.orchestrate_show_sls", []);
    Ok(shared.fold(question, |call, (name, value)| {
        call.with_keyword(name, value.clone())
    }))
}

/// In the order of the files, but each after the steps that it waits for.
pub fn steps(call: &Call, answer: &Value) -> Result<Vec<PlannedStep>, Error> {
    let high = match answer.get("data").unwrap_or(answer).as_map() {
        Some([(_, high)]) => high,
        _ => answer,
    };
    if high.as_map().is_none() {
        return Err(Error::Render(returns::headline(high)));
    }
    let exclude = arguments(call)?.into_iter().find(|it| it.0 == "exclude");
    let declarations = high_data::declarations(high, exclude.map(|it| it.1)).map_err(|id| {
        Error::Render(format!(
            "`extend` names `{}`, and no step has that id",
            text::line(&id)
        ))
    })?;
    Ok(declarations.iter().map(PlannedStep::new).collect())
}

impl PlannedStep {
    fn new(declaration: &Declaration) -> Self {
        let (id, module, items) = (&*declaration.id, &declaration.module, &declaration.items);
        let get = |name: &str| declaration.get(name);
        let joined = |value: &Value, separator| match value.as_list() {
            Some(items) => Vec::from_iter(items.iter().map(Value::python_str)).join(separator),
            None => value.python_str().into_owned(),
        };
        let kind = format!(
            "{module}.{}",
            items.iter().find_map(Value::as_str).unwrap_or_default()
        );
        let name = get("name").map_or(id.into(), Value::python_str);
        let is_set = |name| get(name).is_some_and(Value::is_truthy);
        let mut call = match (&*kind, get("top"), get("sls")) {
            ("salt.state", ..) if is_set("highstate") => Call::new("state.highstate", []),
            ("salt.state", Some(top), _) => Call::new("state.top", [top.clone()]),
            ("salt.state", _, Some(sls)) => Call::new("state.sls", [joined(sls, ",").into()]),
            ("salt.function", ..) => Call::new(
                &name,
                get("arg")
                    .and_then(Value::as_list)
                    .unwrap_or_default()
                    .to_vec(),
            ),
            _ => Call::new(&kind, (name != id).then(|| Value::from(&*name))),
        };
        if let Some(test) = get("test") {
            call = call.with_keyword("test", test.clone());
        }
        let target_kind = get("tgt_type")
            .and_then(|it| it.as_str()?.parse().ok())
            .unwrap_or_default();
        let separator = if target_kind == TargetKind::Compound {
            " "
        } else {
            ","
        };
        let has_minions = matches!(&*kind, "salt.state" | "salt.function") && !is_set("ssh");

        let settings = ["batch", "subset", "ssh", "roster"].into_iter();
        let mut terms: Vec<_> = settings
            .filter_map(|it| Some(format!("{it} {}", get(it)?.python_str())))
            .collect();
        for requisite in REQUISITES {
            let named = declaration.named_by(requisite).into_iter();
            terms.extend(named.map(|(_, name)| format!("{requisite} {name}")));
        }
        Self {
            id: id.into(),
            call,
            target: has_minions
                .then(|| Some(Target::new(target_kind, joined(get("tgt")?, separator))))
                .flatten(),
            terms,

            kind,
        }
    }
}
