//! A rollout's health check, and the rules for passing it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::plan::exact_call;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::Return;
use crate::engine::protocol::publish::Call;
use crate::engine::target;

/// Given several names or a glob, these return a map with an answer for each.
const BY_NAME: [&str; 4] = [
    "pkg.version",
    "service.status",
    "grains.item",
    "pillar.item",
];
const FIRST_HTTP_ERROR: i128 = 400;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    #[serde(with = "exact_call")]
    pub call: Call,
    /// What the return must match, by the rules of `ret@`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returns: Option<String>,
    pub deadline: Duration,
    /// A minion is not checked until it has restarted.
    pub restart: bool,
}

impl Check {
    pub fn is_passed_by(&self, ret: &Return) -> bool {
        let value = &*ret.value;
        let is_whole = ret.retcode == 0 && !ret.digest.is_trimmed;
        match (&self.returns, exit_status(&self.call.fun, ret)) {
            (Some(pattern), _) => is_whole && target::return_matches(pattern, value),
            (None, Some(status)) => ret.retcode == 0 && *status == Value::Int(0),
            (None, None) => {
                let is_by_name = BY_NAME.contains(&self.call.fun.as_str());
                let by_name = if is_by_name { value.as_map() } else { None };
                let parts = by_name.into_iter().flatten().map(|(_, part)| part);
                ret.retcode == 0 && !parts.chain([value]).any(reports_failure)
            }
        }
    }
}

/// The exit status, if the function runs a command. Some functions give it only as the retcode.
fn exit_status<'a>(fun: &str, ret: &'a Return) -> Option<&'a Value> {
    match fun.strip_prefix("cmd.")? {
        "retcode" | "script_retcode" => Some(&ret.value),
        "run" | "shell" | "run_stdout" | "run_stderr" | "exec_code" | "powershell" => {
            Some(&Value::Int(0))
        }
        "run_all" | "run_chroot" | "script" | "exec_code_all" | "powershell_all" => {
            ret.value.get("retcode").or(Some(&Value::Nil))
        }
        _ => None,
    }
}

fn reports_failure(value: &Value) -> bool {
    match value {
        Value::Int(_) | Value::Float(_) => false,
        Value::Str(text) => text.trim().is_empty(),
        _ if !value.is_truthy() => true,
        _ => {
            let has_error = ["error", "Error"]
                .iter()
                .any(|name| value.get(name).is_some_and(Value::is_truthy));
            has_error || matches!(value.get("status"), Some(Value::Int(FIRST_HTTP_ERROR..)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::data::yaml;

    fn passes(fun: &str, returns: Option<&str>, value: &str, retcode: i64) -> bool {
        let check = Check {
            call: Call::new(fun, []),
            returns: returns.map(Into::into),
            deadline: Duration::ZERO,
            restart: false,
        };
        let mut data = Value::map([
            ("return", yaml::load(value).unwrap()),
            ("retcode", retcode.into()),
        ]);
        check.is_passed_by(&Return::take("1".parse().unwrap(), "web1".into(), &mut data).unwrap())
    }

    #[test]
    fn a_command_goes_by_its_exit_status() {
        assert!(passes("cmd.run", None, "''", 0) && !passes("cmd.run", None, "up", 1));
        assert!(passes("cmd.retcode", None, "0", 0) && !passes("cmd.retcode", None, "3", 0));
        assert!(passes("cmd.run_all", None, "{retcode: 0, stdout: ''}", 0));
        assert!(!passes("cmd.script", None, "{retcode: 1}", 0));
        assert!(!passes("cmd.which", None, "null", 0));
    }

    #[test]
    fn any_other_function_goes_by_its_return() {
        for value in [
            "null",
            "false",
            "''",
            "[]",
            "{}",
            "{error: refused}",
            "{status: 400, body: x}",
        ] {
            assert!(!passes("a.b", None, value, 0), "{value}");
        }
        for value in [
            "true",
            "0",
            "1.2",
            "[7]",
            "{body: ''}",
            "{status: 399, error: null}",
        ] {
            assert!(
                passes("a.b", None, value, 0) && !passes("a.b", None, value, 1),
                "{value}"
            );
        }
    }

    #[test]
    fn each_of_several_answers_must_pass() {
        assert!(passes("pkg.version", None, "{a: '1', b: '2'}", 0));
        assert!(!passes("pkg.version", None, "{a: '1', b: ''}", 0));
        assert!(!passes("service.status", None, "{nginx: false}", 0));
    }

    #[test]
    fn a_pattern_decides_in_their_place() {
        assert!(passes(
            "a.b",
            Some("status:401"),
            "{status: 401, error: x}",
            0
        ));
        assert!(passes("a.b", Some("false"), "false", 0));
        assert!(passes("cmd.run", Some("*READY*"), "is ready now", 0));
        assert!(!passes("cmd.run", Some("*ready*"), "is ready now", 1));
        assert!(!passes("a.b", Some("2.*"), "'1.9'", 0));
    }
}
