//! Which parameters of which functions take a secret.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::names::{PILLAR, is_secret_name, is_secret_word};
use crate::engine::call::functions::Function;

/// Salt's own functions that take a secret or are named after one, each with the positions of its
/// secrets, from 1. `tests/salt/oracles/secrets.rs` checks it against each supported release.
const BUILT_IN: &str = include_str!("signatures.txt");
/// In these modules `key` is a lookup path, not a secret.
const LOOKUP_MODULES: [&str; 20] = [
    "config",
    "consul",
    "data",
    "defaults",
    "environ",
    "etcd",
    "git",
    "gnome",
    "grains",
    "logrotate",
    "macdefaults",
    "memcached",
    "pillar",
    "postfix",
    "redis",
    "reg",
    "sysfs",
    "vault",
    "xml",
    "zonecfg",
];
/// Secret parameters whose names do not look secret.
const PLAINLY_NAMED: [(&str, &str); 6] = [
    ("sdb.set", "value"),
    ("vault.write_raw", "raw"),
    ("shadow.gen_password", "crypt_salt"),
    ("nacl.enc", "data"),
    ("gpg.encrypt", "text"),
    ("gpg.import_key", "text"),
];

type Positions = BTreeMap<String, BTreeSet<usize>>;

/// Recognizes secrets. By default it knows the signatures of Salt's own functions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Secrets {
    learned: Positions,
}

impl Secrets {
    /// Adds these signatures, such as those of a minion's custom modules.
    pub fn with<'a>(functions: impl IntoIterator<Item = &'a Function>) -> Self {
        let mut learned = Positions::new();
        for function in functions {
            let (fun, args) = (&function.name, &function.args);
            let names = args.iter().map(|arg| arg.split('=').next().unwrap_or(arg));
            let secret = names
                .zip(1..)
                .filter(|(name, _)| is_secret_parameter(fun, name));
            let positions: Vec<_> = secret.map(|(_, position)| position).collect();
            if !positions.is_empty() || is_named_after_a_secret(fun) {
                learned.entry(fun.clone()).or_default().extend(positions);
            }
        }
        Self { learned }
    }

    /// Every known signature, in the format of the built-in table.
    #[cfg(feature = "internals")]
    pub fn table(&self) -> String {
        let mut all = built_in().clone();
        for (fun, positions) in &self.learned {
            all.entry(fun.clone()).or_default().extend(positions);
        }
        let line = |(fun, positions): (String, BTreeSet<usize>)| {
            let positions: String = positions.iter().map(|it| format!(" {it}")).collect();
            format!("{fun}{positions}\n")
        };
        all.into_iter().map(line).collect()
    }

    pub(super) fn is_secret_position(&self, fun: &str, position: usize) -> bool {
        let known = [built_in(), &self.learned].map(|table| table.get(fun));
        match known {
            [None, None] => is_named_after_a_secret(fun),
            _ => known.into_iter().flatten().any(|it| it.contains(&position)),
        }
    }

    /// A function such as `vault.write_secret` takes its secrets under any keyword.
    pub(super) fn is_secret_keyword(&self, fun: &str, name: &str) -> bool {
        let says_where = matches!(name, "name" | "user" | "path" | "key" | "test");
        is_secret_parameter(fun, name) || (is_named_after_a_secret(fun) && !says_where)
    }
}

fn built_in() -> &'static Positions {
    static TABLE: LazyLock<Positions> = LazyLock::new(|| {
        let entry = |line: &str| {
            let mut words = line.split(' ');
            let fun = words.next()?.to_owned();
            Some((fun, words.filter_map(|it| it.parse().ok()).collect()))
        };
        BUILT_IN.lines().filter_map(entry).collect()
    });
    &TABLE
}

fn is_secret_parameter(fun: &str, name: &str) -> bool {
    let module = fun.split('.').next().unwrap_or(fun);
    let is_lookup = name == "key" && LOOKUP_MODULES.contains(&module);
    (is_secret_name(name) && !is_lookup) || name == PILLAR || PLAINLY_NAMED.contains(&(fun, name))
}

fn is_named_after_a_secret(fun: &str) -> bool {
    fun.split('.').any(is_secret_word)
}
