//! A user's entries in `publisher_acl` or `external_auth`. The master alone decides on a publish;
//! these say what may be shown, and put a refusal into words.

use std::sync::Arc;

use regex::Regex;

use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::fleet::Fleet;
use crate::engine::protocol::master::{Absence, CacheEntry, MasterInfo};
use crate::engine::protocol::publish::{Publish, TargetBody, TargetKind, WireTarget};
use crate::engine::target::judge;

const MAX_TARGET_CHARS: usize = 120;

#[derive(Debug)]
pub struct Grants {
    entries: Vec<Grant>,
    /// The master's setting that holds them.
    setting: &'static str,
    /// How many of the first entries the master is sure to honour.
    sure: usize,
}

#[derive(Debug)]
struct Grant {
    /// A compound target, or `@` and a client or module of the master's.
    scope: String,
    /// A regular expression for the start of a function's name.
    function: String,
    limits_arguments: bool,
}

impl Grant {
    fn covers_every_job(&self) -> bool {
        self.scope == "*" && self.function == ".*" && !self.limits_arguments
    }
}

impl Grants {
    pub fn of_publisher(acl: Option<&Value>, user: &str) -> Self {
        let mut grants = Self::new("publisher_acl", matching(acl, |name| names(name, user)));
        // The master lets any key call any runner, which is more than such a user was granted.
        grants.entries.retain(|grant| !grant.scope.starts_with('@'));
        grants
    }

    /// From the answer to `mk_token`, and the setting for that kind of auth.
    pub fn of_token(token: &Value, external_auth: Option<&Value>, permissive: bool) -> Self {
        if let Some(kept) = token.get("auth_list").and_then(Value::as_list) {
            return Self::new("external_auth", kept.iter().collect());
        }
        let acl = external_auth.and_then(|all| all.get(token.text("eauth")?));
        let user = token.text("name").unwrap_or_default();
        // Here Salt takes the login for the pattern, so `adm*` does not name `admin`.
        let is_named = |name: &str| name != "*" && !name.ends_with('%') && names(user, name);
        // With `permissive_acl`, the same slip leaves `*` naming nobody at all.
        let for_anyone = !permissive && matching(acl, is_named).is_empty();
        let applies = |name: &str| match name.strip_suffix('%') {
            Some(group) => token.texts("groups").any(|own| own == group),
            None => is_named(name) || (name == "*" && for_anyone),
        };
        Self::new("external_auth", matching(acl, applies))
    }

    /// From the `perms` of salt-api's answer to a login: the user's own grants and then those of
    /// `'*'`, which the master drops if there are any of the first kind.
    pub fn of_api(perms: &Value) -> Self {
        let entries = perms.as_list().unwrap_or_default();
        Self {
            sure: 1,
            ..Self::new("external_auth", entries.iter().collect())
        }
    }

    fn new(setting: &'static str, entries: Vec<&Value>) -> Self {
        let grant = |scope: &str, function: &Value| {
            let limited = function.as_map().and_then(<[_]>::first);
            Some(Grant {
                scope: scope.to_owned(),
                function: limited
                    .map_or(function, |(name, _)| name)
                    .as_str()?
                    .to_owned(),
                limits_arguments: limited.is_some(),
            })
        };
        let entries = entries.into_iter().flat_map(|entry| match entry {
            Value::Str(scope) if scope.starts_with('@') => {
                Vec::from_iter(grant(scope, &".*".into()))
            }
            Value::Map(scoped) if scoped.len() == 1 => {
                let (scope, functions) = &scoped[0];
                let functions = functions
                    .as_list()
                    .unwrap_or(std::slice::from_ref(functions));
                functions
                    .iter()
                    .filter_map(|function| grant(&scope.python_str(), function))
                    .collect()
            }
            function => Vec::from_iter(grant("*", function)),
        });
        Self {
            entries: entries.collect(),
            setting,
            sure: usize::MAX,
        }
    }

    /// True also where they come from a place that cannot be read, such as an ACL module.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn cover_every_job(&self) -> bool {
        self.entries.iter().any(Grant::covers_every_job)
    }

    pub fn surely_cover_every_job(&self) -> bool {
        let mut sure = self.entries.iter().take(self.sure);
        sure.any(Grant::covers_every_job)
    }

    /// Whether a function of the `runner` or `wheel` client is granted, whatever its arguments.
    pub fn allow(&self, client: &str, fun: &str) -> bool {
        let (module, name) = fun.split_once('.').unwrap_or((fun, ""));
        let allows = |grant: &Grant| match grant.scope.strip_prefix('@') {
            Some(scope) if scope.trim_end_matches('s') == client => starts(&grant.function, fun),
            Some(scope) => scope == module && starts(&grant.function, name),
            None => false,
        };
        self.entries
            .iter()
            .any(|grant| !grant.limits_arguments && allows(grant))
    }

    /// Which part of a job the master's refusal was for. `accepted` is the fleet, as far as known.
    pub fn explain(&self, publish: &Publish, accepted: &[MinionId], master: &MasterInfo) -> String {
        let (user, fun) = (&master.user, &publish.call.fun);
        let fitting =
            |grant: &&Grant| !grant.scope.starts_with('@') && starts(&grant.function, fun);
        let fitting: Vec<_> = self.entries.iter().filter(fitting).collect();
        let mut scopes: Vec<_> = fitting.iter().map(|grant| grant.scope.as_str()).collect();
        scopes.dedup();
        let granted = text::some_of(&scopes, 5);
        let outside = outside(&publish.target, &scopes, accepted, master);
        let cause = if fitting.is_empty() && !self.is_empty() {
            format!("{user} may not run {fun}")
        } else if !outside.is_empty() && !self.is_empty() {
            format!(
                "{user} may not run {fun} on {}, only on {granted}",
                text::some_of(&outside, 5)
            )
        } else if fitting.iter().any(|grant| grant.limits_arguments) {
            format!("{user} may run {fun} only with certain arguments, and on {granted}")
        } else {
            let target: String = publish
                .target
                .to_string()
                .chars()
                .take(MAX_TARGET_CHARS)
                .collect();
            let hint = match scopes[..] {
                [] | ["*"] => String::new(),
                _ => format!(" (one grant must cover every minion; it is granted on {granted})"),
            };
            format!("{user} may not run {fun} on {target}{hint}")
        };
        format!(
            "{cause}, so nothing ran. Ask for a grant in the master's `{}`",
            self.setting
        )
    }
}

/// The minions that their ids alone put in `target` and in none of `scopes`.
fn outside(
    target: &WireTarget,
    scopes: &[&str],
    accepted: &[MinionId],
    master: &MasterInfo,
) -> Vec<MinionId> {
    let no_data = |id: &MinionId| (id.clone(), CacheEntry::Combined(Err(Absence::Uncached)));
    let fleet = Arc::new(Fleet::new(accepted.iter().map(no_data)));
    let compound =
        |scope: &&str| WireTarget::new(TargetKind::Compound, TargetBody::Text((*scope).into()));
    let scopes: Vec<_> = scopes
        .iter()
        .map(|scope| judge(&compound(scope), &fleet, master))
        .collect();
    let targeted = judge(target, &fleet, master).matching;
    let ruled_out = |at: &_| {
        scopes
            .iter()
            .all(|scope| !scope.matching.contains(*at) && !scope.unknown.contains(*at))
    };
    targeted
        .iter()
        .filter(ruled_out)
        .map(|at| fleet.id(at).clone())
        .collect()
}

/// The entries under each name that `applies`.
fn matching(acl: Option<&Value>, applies: impl Fn(&str) -> bool) -> Vec<&Value> {
    let users = acl.and_then(Value::as_map).unwrap_or_default();
    let own = users.iter().filter(|(name, _)| applies(&name.python_str()));
    own.filter_map(|(_, entries)| entries.as_list())
        .flatten()
        .collect()
}

/// An ACL names users by a glob or by a regular expression.
fn names(pattern: &str, user: &str) -> bool {
    glob::Pattern::new(pattern).is_ok_and(|glob| glob.matches(user))
        || starts(&format!("(?:{pattern})$"), user)
}

fn starts(pattern: &str, text: &str) -> bool {
    Regex::new(&format!("^(?:{pattern})")).is_ok_and(|regex| regex.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::data::yaml::load;
    use crate::engine::protocol::publish::{Call, Purpose};

    fn refusal(acl: &str, fun: &str) -> String {
        let publish = Publish {
            jid: "20200102030405000001".parse().unwrap(),
            target: WireTarget::new(TargetKind::Glob, TargetBody::Text("*1".into())),
            call: Call::new(fun, []),
            purpose: Purpose::Job,
        };
        let master = MasterInfo {
            user: "ann".into(),
            ..MasterInfo::default()
        };
        let grants = Grants::of_publisher(Some(&load(acl).unwrap()), "ann");
        let text = grants.explain(
            &publish,
            &["db1".into(), "db2".into(), "web1".into()],
            &master,
        );
        text.split(", so nothing ran").next().unwrap().to_owned()
    }

    #[test]
    fn a_refusal_names_the_function_or_the_minion() {
        let acl = "{'a*': [{'web*': [test.*]}], bob: ['.*']}";
        assert_eq!(refusal(acl, "cmd.run"), "ann may not run cmd.run");
        assert_eq!(
            refusal(acl, "test.ping"),
            "ann may not run test.ping on db1, only on web*"
        );
        assert_eq!(
            refusal("{ann: [{'*': [{cmd.run: {args: [uptime]}}]}]}", "cmd.run"),
            "ann may run cmd.run only with certain arguments, and on *"
        );
        assert_eq!(
            refusal("{ann: [{'G@os:Rocky': [test.ping]}]}", "test.ping"),
            "ann may not run test.ping on *1 (one grant must cover every minion; it is granted on G@os:Rocky)"
        );
    }

    #[test]
    fn a_token_has_the_grants_of_its_name_and_groups() {
        let acl =
            load("{pam: {'*': ['@wheel'], ann: [test.ping], 'ops%': [{'@jobs': [list_job]}]}}")
                .unwrap();
        let of = |token: &str| Grants::of_token(&load(token).unwrap(), Some(&acl), false);
        let ann = of("{eauth: pam, name: ann, groups: [ops]}");
        assert!(ann.allow("runner", "jobs.list_job") && !ann.allow("runner", "cache.grains"));
        assert!(!ann.allow("wheel", "key.list_all") && !ann.cover_every_job());
        assert!(of("{eauth: pam, name: bob}").allow("wheel", "key.list_all"));
    }

    #[test]
    fn a_login_is_not_named_by_a_pattern() {
        let acl = load("{pam: {'adm*': ['@runner'], '*': [test.ping]}}").unwrap();
        let token = load("{eauth: pam, name: admin}").unwrap();
        let grants = Grants::of_token(&token, Some(&acl), false);
        assert!(!grants.allow("runner", "jobs.list_job") && !grants.is_empty());
    }

    #[test]
    fn a_key_opens_no_runner() {
        let grants = Grants::of_publisher(Some(&load("{ann: ['.*', '@runner']}").unwrap()), "ann");
        assert!(grants.cover_every_job() && !grants.allow("runner", "cache.grains"));
    }
}
