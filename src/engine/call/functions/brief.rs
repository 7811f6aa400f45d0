//! A short description of a job: its function, its state names, and whether it is a dry run.

use std::fmt;

use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::protocol::publish::Call;

const TEST: &str = "test";
const MAX_LENGTH: usize = 300;
const MAX_TEST_LENGTH: usize = 10;

/// Contains no other argument, so it is safe to show in any prompt or report.
#[derive(Clone, Debug, PartialEq)]
pub struct Brief {
    pub fun: String,
    states: Vec<String>,
    test: Option<Value>,
}

/// The leading parameters of a state function that a brief shows.
fn parameters(fun: &str) -> &'static [&'static str] {
    match fun.trim_start_matches("runner.").strip_prefix("state.") {
        Some("apply" | "test" | "show_sls" | "show_low_sls" | "request") => &["mods"],
        Some("orchestrate" | "orch") => &["mods"],
        Some("sls") => &["mods", TEST],
        Some("sls_id") => &["id_", "mods", TEST],
        // Its `name` may be a whole command, including secrets.
        Some("single") => &["fun"],
        Some("top") => &["topfn", TEST],
        Some("highstate") => &[TEST],
        _ => &[],
    }
}

impl Brief {
    pub fn of(call: &Call) -> Self {
        if call.has_several() {
            return Self::of_several(call);
        }
        let names = parameters(&call.fun);
        let given = |name: &str| {
            let position = names.iter().position(|it| *it == name);
            let positional = position.and_then(|position| call.positional().nth(position));
            call.keyword(name).or(positional)
        };
        let states = names.iter().filter(|name| **name != TEST);
        Self {
            fun: call.fun.clone(),
            states: states.filter_map(|name| given(name)).map(listed).collect(),
            test: given(TEST).cloned(),
        }
    }

    /// It shows `test` only if every function was given the same.
    fn of_several(call: &Call) -> Self {
        let parts: Vec<_> = call.parts().iter().map(|part| Self::of(part)).collect();
        let test = parts.first().and_then(|first| first.test.clone());
        Self {
            fun: call.fun.clone(),
            test: test.filter(|test| parts.iter().all(|it| it.test.as_ref() == Some(test))),
            states: parts.into_iter().flat_map(|part| part.states).collect(),
        }
    }

    /// The call without the arguments that its brief shows.
    pub fn rest_of(call: &Call) -> Call {
        let names = parameters(&call.fun);
        let mut rest = Call::new(&call.fun, call.positional().skip(names.len()).cloned());
        for (name, value) in call.keywords() {
            if name != TEST && !names.contains(&name) {
                rest = rest.with_keyword(name, value.clone());
            }
        }
        rest
    }

    /// Whether the call asks for a dry run. `None` if it does not say.
    pub fn is_test(&self) -> Option<bool> {
        match &self.test {
            _ if self.fun == "state.test" => Some(true),
            Some(Value::Nil) | None => None,
            Some(test) => Some(test.is_truthy()),
        }
    }

    /// One escaped line of about `width` characters. Only the state names are shortened.
    pub fn within(&self, width: usize) -> String {
        let line = |room| {
            [
                vec![text::abridged(&self.fun, MAX_LENGTH)],
                self.arguments(room),
            ]
            .concat()
            .join(" ")
        };
        line(width.saturating_sub(line(0).chars().count()))
    }

    /// What follows the function, with the state names cut to `width` so that `test` always shows.
    pub fn arguments(&self, width: usize) -> Vec<String> {
        let states = text::abridged(&self.states.join(" "), width);
        let test = self
            .test
            .as_ref()
            .map(|test| text::abridged(&test.python_str(), MAX_TEST_LENGTH));
        let states = Some(states).filter(|it| !it.is_empty());
        states
            .into_iter()
            .chain(test.map(|test| format!("{TEST}={test}")))
            .collect()
    }
}

fn listed(names: &Value) -> String {
    match names.as_list() {
        Some(names) => Vec::from_iter(names.iter().map(Value::python_str)).join(","),
        None => names.python_str().into_owned(),
    }
}

/// One escaped line, such as `state.apply patch test=True`.
impl fmt::Display for Brief {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.within(MAX_LENGTH))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::call::args::{parse, spell, split};

    #[test]
    fn state_names_and_test_show_however_they_were_given() {
        for (line, brief, rest) in [
            (
                "state.apply patch queue=True test=True",
                "state.apply patch test=True",
                "state.apply queue=True",
            ),
            (
                "state.apply 'mods=[a, b]'",
                "state.apply a,b",
                "state.apply",
            ),
            ("state.sls a True b", "state.sls a test=True", "state.sls b"),
            (
                "state.sls_id conf nginx",
                "state.sls_id conf nginx",
                "state.sls_id",
            ),
            ("cmd.run uptime", "cmd.run", "cmd.run uptime"),
        ] {
            let words = split(line).unwrap();
            let call = parse(&words[0], &words[1..], &[]).unwrap().call;
            assert_eq!(Brief::of(&call).to_string(), brief);
            let left = spell::line(&Brief::rest_of(&call)).unwrap();
            assert_eq!(left.to_lowercase(), rest.to_lowercase());
        }
    }
}
