//! `saltscope top`, on the sample tree and on small trees of its own. Real Salt's side is in `salt/`.

mod console;
mod diff;
mod export;
mod lint;
mod reading;
mod show;
mod unknowns;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::tops::deploy;
use crate::support::transport::write;
use crate::support::{Home, Output, files_under, in_checkout, words};

/// A command whose result cannot be known.
const UNKNOWN: &str = "salt['cmd.run']('hostname')";

/// A master that has `salt/` and `pillar/` in the working folder as its roots.
struct Site {
    home: Home,
}

impl Site {
    /// The tree of `tests/top/tree`.
    fn sample() -> Self {
        let (site, from) = (Self { home: Home::new() }, in_checkout("tests/top/tree"));
        for path in files_under(&from) {
            write(
                &site.path("").join(path.strip_prefix(&from).unwrap()),
                fs::read(&path).unwrap(),
            );
        }
        site.configure(json!({}))
    }

    /// Two minions, and these files. `UNKNOWN` in a file stands for that call.
    fn with(files: &[(&str, &str)]) -> Self {
        let site = Self { home: Home::new() };
        let fleet = json!({"minions": {
            "web1": {"grains": {"os": "Debian"}, "pillar": {"role": "web"}},
            "db1": {"grains": {"os": "Rocky"}, "pillar": {"role": "db"}},
        }});
        site.write("fleet.json", &fleet.to_string());
        for (path, text) in [
            ("salt/a.sls", ""),
            ("salt/b.sls", ""),
            ("salt/top.sls", "base: {'*': [a]}"),
            ("pillar/top.sls", ""),
        ]
        .iter()
        .chain(files)
        {
            site.write(path, text);
        }
        site.configure(json!({}))
    }

    fn configure(self, mut settings: Value) -> Self {
        settings["file_roots"] = json!({"base": [self.path("salt")]});
        settings["pillar_roots"] = json!({"base": [self.path("pillar")]});
        deploy(
            &self.path("master"),
            settings,
            &self.json_file("fleet.json"),
        );
        self
    }

    fn path(&self, path: &str) -> PathBuf {
        self.home.path().join(path)
    }

    fn json_file(&self, path: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(path)).unwrap()).unwrap()
    }

    fn write(&self, path: &str, text: &str) {
        write(&self.path(path), text.replace("UNKNOWN", UNKNOWN));
    }

    #[track_caller]
    fn edit(&self, path: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path(path)).unwrap();
        assert!(text.contains(old), "{path} has no {old}");
        self.write(path, &text.replace(old, new));
    }

    fn link(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    fn commit(&self) {
        for line in [
            "init -q",
            "add salt pillar",
            "-c user.name=test -c user.email=test@example.com commit -qm tree",
        ] {
            let mut git = Command::new("git");
            git.env_clear()
                .envs(self.home.env())
                .current_dir(self.home.path());
            Output::of(git.args(words(line))).expect(0);
        }
    }

    /// Runs a command on the master.
    fn run(&self, line: &str) -> Output {
        let flags = words("-c master/conf --salt-version 3007.16");
        self.home.saltscope(&flags).args(&words(line)).run()
    }

    /// Runs a `top` command with the working folder as a checkout.
    fn top(&self, line: &str) -> Output {
        self.run(&format!("top --states salt --pillar pillar {line}"))
    }

    fn shown(&self, id: &str) -> Value {
        self.top("show --out json").expect(0).json()["minions"][id].take()
    }
}

/// The ids without their domain.
fn hosts<'a>(ids: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(ids.into_iter().map(|id| id.split('.').next().unwrap())).join(" ")
}

fn texts(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_str().unwrap())
        .collect()
}
