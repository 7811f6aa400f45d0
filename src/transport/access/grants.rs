//! A user's entries in `publisher_acl` or `external_auth`. Only the master decides on a publish. We
//! use the entries to decide what to show, and to explain a refusal.

use std::sync::Arc;

use regex::Regex;

use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::fleet::Fleet;
use crate::engine::protocol::master::{Absence, CacheEntry, MasterInfo};
use crate::engine::protocol::publish::{Publish, TargetBody, TargetKind, WireTarget};
use crate::engine::target::match_published;
use crate::transport::settings::one_or_many;

const MAX_TARGET_CHARS: usize = 120;

#[derive(Debug)]
pub struct Grants {
    entries: Vec<Grant>,
    /// The master's setting that holds them.
    setting: &'static str,
    /// How many entries, from the start, the master certainly applies.
    certain: usize,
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
        let mut grants = Self::new(
            "publisher_acl",
            matching(acl, |name| matches_user(name, user)),
        );
        // The master lets any key call any runner, so runner entries here mean nothing. Allow none.
        grants.entries.retain(|grant| !grant.scope.starts_with('@'));
        grants
    }

    /// Reads the grants from the answer to `mk_token`, or else from the `external_auth` setting.
    pub fn of_token(token: &Value, external_auth: Option<&Value>, permissive: bool) -> Self {
        if let Some(kept) = token.get("auth_list").and_then(Value::as_list) {
            return Self::new("external_auth", kept.iter().collect());
        }
        let acl = external_auth.and_then(|all| all.get(token.text("eauth")?));
        let user = token.text("name").unwrap_or_default();
        // Salt swaps the arguments here and uses the login as the pattern: `adm*` does not match `admin`.
        let is_named = |name: &str| name != "*" && !name.ends_with('%') && matches_user(user, name);
        // With `permissive_acl`, the same bug makes `*` match nobody.
        let for_anyone = !permissive && matching(acl, is_named).is_empty();
        let applies = |name: &str| match name.strip_suffix('%') {
            Some(group) => token.texts("groups").any(|own| own == group),
            None => is_named(name) || (name == "*" && for_anyone),
        };
        Self::new("external_auth", matching(acl, applies))
    }

    /// Reads the `perms` of salt-api's answer to a login. They list the user's own grants and then
    /// those of `'*'`, which the master ignores if the user has any of their own.
    pub fn of_api(perms: &Value) -> Self {
        let entries = perms.as_list().unwrap_or_default();
        Self {
            certain: 1,
            ..Self::new("external_auth", entries.iter().collect())
        }
    }

    fn new(setting: &'static str, entries: Vec<&Value>) -> Self {
        let mut grants = Vec::new();
        let mut add = |scope: &str, function: &Value| {
            let with_arguments = function.as_map().and_then(<[_]>::first);
            let name = with_arguments.map_or(function, |(name, _)| name);
            grants.extend(name.as_str().map(|name| Grant {
                scope: scope.to_owned(),
                function: name.to_owned(),
                limits_arguments: with_arguments.is_some(),
            }));
        };
        for entry in entries {
            match entry {
                Value::Str(scope) if scope.starts_with('@') => add(scope, &".*".into()),
                Value::Map(scoped) if scoped.len() == 1 => {
                    let (scope, functions) = &scoped[0];
                    for function in one_or_many(functions) {
                        add(&scope.python_str(), function);
                    }
                }
                function => add("*", function),
            }
        }
        Self {
            entries: grants,
            setting,
            certain: usize::MAX,
        }
    }

    /// Also true if the grants come from a source that we cannot read, such as an ACL module.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn cover_every_job(&self) -> bool {
        self.entries.iter().any(Grant::covers_every_job)
    }

    pub fn certainly_cover_every_job(&self) -> bool {
        let mut certain = self.entries.iter().take(self.certain);
        certain.any(Grant::covers_every_job)
    }

    /// Whether a function of the `runner` or `wheel` client is granted for any arguments.
    pub fn allow(&self, client: &str, fun: &str) -> bool {
        let (module, name) = fun.split_once('.').unwrap_or((fun, ""));
        let allows = |grant: &Grant| match grant.scope.strip_prefix('@') {
            Some(scope) if scope.trim_end_matches('s') == client => {
                matches_start(&grant.function, fun)
            }
            Some(scope) => scope == module && matches_start(&grant.function, name),
            None => false,
        };
        let mut entries = self.entries.iter();
        entries.any(|grant| !grant.limits_arguments && allows(grant))
    }

    /// Explains why the master refused a job. `accepted` lists the known minions.
    pub fn explain(&self, publish: &Publish, accepted: &[MinionId], master: &MasterInfo) -> String {
        let is_granted = |fun: &&str| {
            let mut grants = self.entries.iter();
            grants.any(|it| !it.scope.starts_with('@') && matches_start(&it.function, fun))
        };
        let funs = || publish.call.fun.split(',');
        let fun = funs().find(|fun| !is_granted(fun)).or(funs().next());
        let (user, fun) = (&master.user, fun.unwrap_or_default());
        let for_function =
            |grant: &&Grant| !grant.scope.starts_with('@') && matches_start(&grant.function, fun);
        let for_function: Vec<_> = self.entries.iter().filter(for_function).collect();
        let mut scopes: Vec<_> = for_function
            .iter()
            .map(|grant| grant.scope.as_str())
            .collect();
        scopes.dedup();
        let granted = text::some_of(&scopes, 5);
        let outside = outside(&publish.target, &scopes, accepted, master);
        let cause = if for_function.is_empty() && !self.is_empty() {
            format!("{user} may not run {fun}")
        } else if !outside.is_empty() && !self.is_empty() {
            let outside = text::some_of(&outside, 5);
            format!("{user} may not run {fun} on {outside}, only on {granted}")
        } else if for_function.iter().any(|grant| grant.limits_arguments) {
            format!("{user} may run {fun} only with certain arguments, and on {granted}")
        } else {
            let target = publish.target.to_string();
            let target: String = target.chars().take(MAX_TARGET_CHARS).collect();
            let hint = match scopes[..] {
                [] | ["*"] => String::new(),
                _ => format!(" (one grant must cover every minion; it is granted on {granted})"),
            };
            format!("{user} may not run {fun} on {target}{hint}")
        };
        let setting = self.setting;
        format!("{cause}, so nothing ran. Ask for a grant in the master's `{setting}`")
    }
}

/// The minions that, judged by id alone, match `target` and none of `scopes`.
fn outside(
    target: &WireTarget,
    scopes: &[&str],
    accepted: &[MinionId],
    master: &MasterInfo,
) -> Vec<MinionId> {
    let no_data = |id: &MinionId| (id.clone(), CacheEntry::Combined(Err(Absence::Uncached)));
    let fleet = Arc::new(Fleet::new(accepted.iter().map(no_data)));
    let mut outside: Vec<_> = match_published(target, &fleet, master)
        .matching
        .iter()
        .collect();
    for scope in scopes {
        let scope = WireTarget::new(TargetKind::Compound, TargetBody::Text((*scope).into()));
        let granted = match_published(&scope, &fleet, master);
        outside.retain(|at| !granted.matching.contains(*at) && !granted.unknown.contains(*at));
    }
    outside.into_iter().map(|at| fleet.id(at).clone()).collect()
}

/// The ACL entries of every name for which `applies` is true.
fn matching(acl: Option<&Value>, applies: impl Fn(&str) -> bool) -> Vec<&Value> {
    let users = acl.and_then(Value::as_map).unwrap_or_default();
    let own = users.iter().filter(|(name, _)| applies(&name.python_str()));
    own.filter_map(|(_, entries)| entries.as_list())
        .flatten()
        .collect()
}

/// An ACL names users by a glob or by a regular expression.
fn matches_user(pattern: &str, user: &str) -> bool {
    glob::Pattern::new(pattern).is_ok_and(|glob| glob.matches(user))
        || matches_start(&format!("(?:{pattern})$"), user)
}

fn matches_start(pattern: &str, text: &str) -> bool {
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
        let fleet = ["db1", "db2", "web1"].map(MinionId::from);
        let text = grants.explain(&publish, &fleet, &master);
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
