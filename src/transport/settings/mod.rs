//! The master's configuration, with Salt's defaults and path rules applied.

mod load;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Error, LocalRoute};
use crate::engine::data::value::Value;
use crate::engine::protocol::master::Nodegroups;
use crate::engine::rollout::{Amount, SafeBatch};
use load::Loaded;

const DEFAULT_PKI_DIR: &str = if cfg!(target_os = "freebsd") {
    "/usr/local/etc/salt/pki/master"
} else {
    "/etc/salt/pki/master"
};
const DEFAULT_CACHEDIR: &str = "/var/cache/salt/master";
pub const DEFAULT_SYNDIC_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Settings {
    pub loaded: Loaded,
    pub root_dir: PathBuf,
    pub pki_dir: PathBuf,
    pub cachedir: PathBuf,
    pub sock_dir: PathBuf,
    pub pidfile: PathBuf,
}

impl Settings {
    pub fn read(route: &LocalRoute) -> Result<Self, Error> {
        let loaded = Loaded::read(route)?;
        let path = |name: &str, default: &'static str| match loaded.table.get(name) {
            None => Ok(default),
            Some(Value::Str(path)) => Ok(path.as_str()),
            Some(other) => Err(invalid(name, other, "a path")),
        };
        let root_dir = Path::new(path("root_dir", "/")?);
        let root_dir = std::path::absolute(root_dir).unwrap_or_else(|_| "/".into());
        let cachedir = path("cachedir", DEFAULT_CACHEDIR)?;
        let sock_dir = match path("sock_dir", "/var/run/salt/master")? {
            // Salt moves a long sock_dir, and compares the lengths before root_dir is applied.
            long if long.chars().count() > cachedir.chars().count() + 10 => {
                format!("{cachedir}/.salt-unix")
            }
            short => short.to_owned(),
        };
        let clustered = |name| loaded.table.get(name).is_some_and(Value::is_truthy);
        let pki_dir = if clustered("cluster_id") && clustered("cluster_pki_dir") {
            PathBuf::from(path("cluster_pki_dir", "")?)
        } else {
            under(&root_dir, path("pki_dir", DEFAULT_PKI_DIR)?)
        };
        Ok(Self {
            pki_dir,
            cachedir: under(&root_dir, cachedir),
            sock_dir: under(&root_dir, &sock_dir),
            pidfile: under(&root_dir, path("pidfile", "/var/run/salt-master.pid")?),
            root_dir,
            loaded,
        })
    }

    /// A setting from the files. `None` if it is missing or null.
    pub fn get(&self, name: &str) -> Option<&Value> {
        let value = self.loaded.table.get(name);
        value.filter(|value| **value != Value::Nil)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        let value = self.loaded.table.get(name);
        value.map_or(default, Value::is_truthy)
    }

    pub fn seconds(&self, name: &str) -> Option<Duration> {
        seconds(self.get(name)?)
    }

    pub fn port(&self, name: &str, default: u16) -> Result<u16, Error> {
        let Some(value) = self.get(name) else {
            return Ok(default);
        };
        let port = value.python_str().trim().parse();
        port.map_err(|_| invalid(name, value, "a port number"))
    }

    /// The Unix user that the master runs as.
    pub fn user(&self) -> &str {
        self.text("user").unwrap_or("root")
    }

    pub fn nodegroups(&self) -> Nodegroups {
        self.get("nodegroups").map(nodegroups).unwrap_or_default()
    }

    /// Each nodegroup definition that another file replaces or extends, with the reason.
    pub fn overridden_nodegroups(&self) -> Vec<(String, String)> {
        let (kept, defined) = (self.nodegroups(), &self.loaded.defined_groups);
        let last: HashMap<_, _> = defined.iter().map(|(name, file)| (name, file)).collect();
        let reason = |(name, file): &(String, PathBuf)| {
            let reason = match last.get(name) {
                _ if !kept.contains_key(name) => {
                    "is lost, since a later file replaces all its nodegroups".into()
                }
                Some(&later) if later != file => format!("is defined again in {}", later.display()),
                _ => return None,
            };
            Some((name.clone(), format!("in {} {reason}", file.display())))
        };
        defined.iter().filter_map(reason).collect()
    }

    /// Whether all the cache drivers that these settings name store plain files.
    pub fn uses_files(&self, drivers: &[&str]) -> bool {
        let mut named = drivers.iter().filter_map(|name| self.text(name));
        named.all(|driver| matches!(driver, "localfs" | "localfs_key"))
    }

    pub fn syndic_wait(&self) -> Option<Duration> {
        self.flag("order_masters", false)
            .then(|| self.seconds("syndic_wait").unwrap_or(DEFAULT_SYNDIC_WAIT))
    }
}

pub fn seconds(value: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(value.python_str().trim().parse().ok()?).ok()
}

pub fn safe_batch(limit: Option<&Value>, size: Option<&Value>) -> Result<SafeBatch, Error> {
    let mut safe = SafeBatch::default();
    if let Some(limit) = limit.filter(|it| it.is_truthy()) {
        let count = limit.python_str().trim().parse::<i64>();
        let count = count.map_err(|_| invalid("batch_safe_limit", limit, "a count"))?;
        safe.limit = count.try_into().unwrap_or(0);
    }
    if let Some(size) = size.filter(|it| it.is_truthy()) {
        safe.size = Amount::window(&size.python_str())
            .map_err(|_| invalid("batch_safe_size", size, "a count, or a share such as 10%"))?;
    }
    Ok(safe)
}

/// The setting is a map, or a list of one-key maps.
pub fn nodegroups(setting: &Value) -> Nodegroups {
    one_or_many(setting)
        .iter()
        .filter_map(Value::as_map)
        .flatten()
        .map(|(name, group)| (name.python_str().into_owned(), group.clone()))
        .collect()
}

/// Many of Salt's settings take one value or a list of values.
pub fn one_or_many(value: &Value) -> &[Value] {
    value.as_list().unwrap_or(std::slice::from_ref(value))
}

pub fn invalid(name: &str, value: &Value, expected: &str) -> Error {
    Error::config(format!(
        "the master's configuration sets `{name}` to {}. Make it {expected}",
        value.python_repr()
    ))
}

/// Salt prefixes every path with `root_dir`, even an absolute one, unless it starts with it.
fn under(root_dir: &Path, path: &str) -> PathBuf {
    if Path::new(path).starts_with(root_dir) {
        path.into()
    } else {
        root_dir.join(path.trim_start_matches('/'))
    }
}
