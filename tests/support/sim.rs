//! A simulated master with a small fleet, described as `demo/README.md` explains.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use saltscope::engine::data::value::Value;
use saltscope::engine::protocol::jid::Jid;
pub use saltscope::sim::{Act, Mode, RecordEntry};
use saltscope::sim::{Description, RECORD_FILE, Simulator};
use saltscope::transport::Options;

use super::pty::Console;
use super::{Home, Saltscope, wait_until};

/// The lab's minions, for tests that need no others.
pub const FOUR: &str = r#"
    config.nodegroups = { testgroup = "G@virtual:VirtualBox", prodweb = "web* and G@env:prod" }
    [[minions]]
    ids = ["web1", "web2", "db1", "mac1"]
    in_turn = [
      { grains = { os = "Rocky", env = "prod", roles = ["web", "cache"] }, pillar.tier = "frontend" },
      { grains = { os = "Rocky", env = "staging", roles = ["web"] }, pillar.tier = "frontend" },
      { grains = { os = "Debian", env = "prod", roles.postgres.env = "prod" } },
      { grains = { os = "MacOS", env = "prod", virtual = "VirtualBox" } },
    ]
"#;

pub struct Sim {
    simulator: Simulator,
    home: Home,
}

impl Sim {
    /// The release is 3007.16 unless `fleet` gives one. The demo's state files are there to apply.
    #[track_caller]
    pub fn start(fleet: &str) -> Self {
        let has_release = fleet.lines().any(|it| it.trim().starts_with("release ="));
        let release = if has_release {
            ""
        } else {
            "release = '3007.16'"
        };
        let states = include_str!("../../demo/states.toml");
        let text = format!("{release}\n{fleet}\n{states}");
        Self::of(Description::parse(&text).unwrap_or_else(|error| panic!("{error}")))
    }

    pub fn demo() -> Self {
        Self::of(saltscope::sim::demo_fleet().unwrap())
    }

    /// The demo, on which nobody else starts anything.
    pub fn quiet_demo() -> Self {
        let mut fleet = saltscope::sim::demo_fleet().unwrap();
        fleet.script.retain(|entry| entry.at < 0.0);
        Self::of(fleet)
    }

    fn of(mut fleet: Description) -> Self {
        fleet.record = true;
        // Salt's own 15 s would make each silent minion cost a test that long.
        if !fleet.config.contains_key("gather_job_timeout") {
            fleet.config.entry("timeout").or_insert(3.into());
            fleet.config.insert("gather_job_timeout".into(), 2.into());
        }
        Self {
            simulator: Simulator::start(fleet).unwrap(),
            home: Home::new(),
        }
    }

    pub fn conf(&self) -> &Path {
        self.simulator.config_dir()
    }

    /// Holds `pki` and `cache`.
    pub fn dir(&self) -> &Path {
        self.conf().parent().unwrap()
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    /// What points the binary at this master.
    pub fn flags(&self) -> [String; 4] {
        let (conf, release) = (self.conf().display(), self.simulator.release());
        [
            "-c".into(),
            conf.to_string(),
            "--salt-version".into(),
            release.to_string(),
        ]
    }

    pub fn options(&self) -> Options {
        let mut options = Options::local(self.conf());
        options.release = Some(self.simulator.release());
        options
    }

    pub fn saltscope(&self, args: &[&str]) -> Saltscope {
        let flags = self.flags();
        let flags = flags.each_ref().map(String::as_str);
        self.home.saltscope(&flags).args(args)
    }

    pub fn console(&self, args: &[&str]) -> Console {
        let flags = self.flags();
        Console::start(
            &self.home,
            &[&flags.each_ref().map(String::as_str)[..], args].concat(),
        )
    }

    #[track_caller]
    pub fn act(&self, act: Act) {
        self.simulator.act(act).unwrap();
    }

    /// Somebody else's `salt`, such as `user = "bob", target = "web*", fun = "test.ping"`.
    #[track_caller]
    pub fn publish(&self, fields: &str) -> Jid {
        let text = format!("command = {{ {fields} }}");
        let mut table: toml::Table = toml::from_str(&text).unwrap();
        let before = self.record().len();
        self.act(Act::Publish(
            table.remove("command").unwrap().try_into().unwrap(),
        ));
        let mut since = self.record().into_iter().skip(before);
        let theirs = |entry| match entry {
            RecordEntry::Published {
                jid, probe: false, ..
            } => Some(jid),
            _ => None,
        };
        since.find_map(theirs).unwrap()
    }

    /// Fires a return of any value, under any id.
    pub fn fire_return(&self, jid: &Jid, id: &str, value: Value) {
        let data = Value::map([
            ("cmd", "_return".into()),
            ("id", id.into()),
            ("jid", jid.as_str().into()),
            ("return", value),
            ("retcode", 0.into()),
        ]);
        let tag = format!("salt/job/{jid}/ret/{id}");
        self.act(Act::Event { tag, data });
    }

    /// All that has happened, in order.
    pub fn record(&self) -> Vec<RecordEntry> {
        let text = fs::read_to_string(self.conf().join(RECORD_FILE)).unwrap();
        let whole = text.split_inclusive('\n').filter(|it| it.ends_with('\n'));
        whole.map(|it| serde_json::from_str(it).unwrap()).collect()
    }

    /// The function of each publish, probes included.
    pub fn published(&self) -> Vec<String> {
        let fun = |entry| match entry {
            RecordEntry::Published { fun, .. } => Some(fun),
            _ => None,
        };
        self.record().into_iter().filter_map(fun).collect()
    }

    /// Waits until `function` is published, other than as a probe, and gives its first jid.
    #[track_caller]
    pub fn wait_for_job(&self, function: &str) -> Jid {
        let jid = |entry| match entry {
            RecordEntry::Published {
                jid,
                fun,
                probe: false,
                ..
            } if fun == function => Some(jid),
            _ => None,
        };
        let find = || self.record().into_iter().find_map(jid);
        wait_until(&format!("{function} is published"), || find().is_some());
        find().unwrap()
    }

    /// The minion of each run of `function`, other than as a probe, in the order they began.
    pub fn ran(&self, function: &str) -> Vec<String> {
        let id = |entry| match entry {
            RecordEntry::Began {
                id,
                fun,
                probe: false,
                ..
            } if fun == function => Some(id.to_string()),
            _ => None,
        };
        self.record().into_iter().filter_map(id).collect()
    }

    /// The most runs of `function` that were under way at one time.
    pub fn most_at_once(&self, function: &str) -> usize {
        let mut running = BTreeSet::new();
        let count = |entry| {
            match entry {
                RecordEntry::Began { jid, id, fun, .. } if fun == function => {
                    running.insert((jid, id))
                }
                RecordEntry::Ended { jid, id } => running.remove(&(jid, id)),
                _ => false,
            };
            running.len()
        };
        self.record().into_iter().map(count).max().unwrap_or(0)
    }

    /// How many are reading the bus.
    pub fn subscribers(&self) -> usize {
        let count = |entry| match entry {
            RecordEntry::Subscribers { count } => Some(count),
            _ => None,
        };
        self.record().into_iter().rev().find_map(count).unwrap_or(0)
    }
}
