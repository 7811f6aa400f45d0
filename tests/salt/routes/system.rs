//! Routes that need root, to act as other Unix users, or a system package.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::unistd::User;
use serde_json::json;

use super::api::grants_hold;
use super::{LOGINS, PASSWORD, json, says, statuses};
use crate::harness::Group;
use crate::lab::{HeldJob, Lab, free_ports, python, release};
use crate::support::{Child, Home, Output, Saltscope, Signal, wait_until};

/// Copies the standard library and Salt into the folder given.
const RELOCATE: &str = "
import os, shutil, sys, sysconfig
def link(source, copy):
    try: os.link(source, copy)
    except OSError: shutil.copy(source, copy)
library = f'{sys.argv[1]}/lib/python{sysconfig.get_python_version()}'
shutil.copytree(sysconfig.get_path('stdlib'), library, copy_function=link, ignore=shutil.ignore_patterns('test', '*-packages'))
shutil.copytree(sysconfig.get_path('purelib'), f'{sys.argv[1]}/packages', copy_function=link)
";

pub fn groups() -> Vec<Group> {
    vec![
        group!(lab_with_acls;
            sudo_gives_no_more_than_the_grant,
            a_user_without_a_grant_is_told_to_use_sudo,
            a_cache_that_a_user_cannot_read_leaves_minions_unknown,
            a_grant_or_a_login_works_without_the_bus,
            a_user_who_may_read_the_bus_sees_only_their_own_jobs,
        )
        .needs_root(),
        single!(a_master_that_is_not_root_with_its_data_in_redis).needs_root(),
        single!(a_second_user_takes_over_a_killed_rollout).needs_root(),
    ]
}

/// An account that every Debian has, with a home and a copy of the binary that it can reach.
struct Account {
    user: User,
    home: Home,
}

impl Account {
    fn named(name: &str) -> Self {
        let (user, home) = (User::from_name(name).unwrap().unwrap(), Home::new());
        fs::copy(
            env!("CARGO_BIN_EXE_saltscope"),
            home.path().join("saltscope"),
        )
        .unwrap();
        nix::unistd::chown(home.path(), Some(user.uid), None).unwrap();
        Self { user, home }
    }

    /// Also opens the master's folders to all users, which `publisher_acl` needs.
    fn on(lab: &Lab, name: &str) -> Self {
        for folder in ["", "master/cache", "master/cache/jobs", "master/sock"] {
            open_to_all(&lab.dir().join(folder));
        }
        Self::named(name)
    }

    fn saltscope(&self, lab: &Lab) -> Saltscope {
        let mut command = Command::new(self.home.path().join("saltscope"));
        command
            .env_clear()
            .envs(self.home.env())
            .current_dir(self.home.path());
        command
            .uid(self.user.uid.as_raw())
            .gid(self.user.gid.as_raw());
        command.arg("-c").arg(lab.conf());
        command.into()
    }
}

fn open_to_all(folder: &Path) {
    fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
}

fn sudo_gives_no_more_than_the_grant(lab: &Lab) {
    let by_sudo = || lab.saltscope(&[]).env("SUDO_USER", "nobody");
    assert_eq!(
        json(&by_sudo, &["match", "-G", "os:Rocky"], 0)["matching"],
        json!(["web1"])
    );
    let pillar = json(
        &by_sudo,
        &["match", "-I", "tier:*", "--why", "web1", "--show-pillar"],
        2,
    );
    assert_eq!(pillar["unknown"], json!(["db1", "web1"]));
    assert!(!pillar.to_string().contains("frontend"), "{pillar}");
    json(&by_sudo, &["run", "web1", "test.ping"], 0);
    says(
        &by_sudo().args(&["run", "db1", "test.ping"]).run(),
        77,
        "only on web*",
    );
}

fn lab_with_acls() -> Lab {
    let acl = r"publisher_acl: {nobody: [{'web*': ['test\..*', 'match\..*']}]}";
    Lab::builder()
        .minions(&["web1", "db1"])
        .master_option(acl)
        .master_option(LOGINS)
        .master_option("sudo_acl: True")
        .start()
}

/// Runs a job as root, and gives its jid.
fn job_of_root(lab: &Lab) -> String {
    let job = lab.json_run("run web1 test.echo private").run();
    job.expect(0).json()["jid"].as_str().unwrap().to_owned()
}

fn a_user_without_a_grant_is_told_to_use_sudo(lab: &Lab) {
    let stranger = Account::on(lab, "daemon");
    says(
        &stranger
            .saltscope(lab)
            .args(&["run", "*", "test.ping"])
            .run(),
        77,
        "sudo",
    );
}

fn a_cache_that_a_user_cannot_read_leaves_minions_unknown(lab: &Lab) {
    let granted = Account::on(lab, "nobody");
    let by_key = || granted.saltscope(lab);
    assert_eq!(
        json(&by_key, &["match", "-G", "os:Rocky"], 2)["unknown"],
        json!(["db1", "web1"])
    );
    says(
        &by_key()
            .args(&["match", "-G", "os:Rocky", "--why", "web1"])
            .run(),
        2,
        "you may not read the cache",
    );
}

fn a_grant_or_a_login_works_without_the_bus(lab: &Lab) {
    let granted = Account::on(lab, "nobody");
    let by_key = || granted.saltscope(lab);
    let stranger = Account::on(lab, "daemon");
    let by_login = || {
        let flags = ["--eauth", "sharedsecret", "--username", "webby"];
        stranger
            .saltscope(lab)
            .args(&flags)
            .env("SALTSCOPE_PASSWORD", PASSWORD)
    };
    let roots = &job_of_root(lab);
    // With the bus closed, returns come from the job cache, which 3006.9 closes too.
    if release() == "3006.9" {
        says(
            &by_key().args(&["run", "web1", "test.ping"]).run(),
            77,
            "you cannot receive returns",
        );
    } else {
        grants_hold(&by_key);
        grants_hold(&by_login);
        let theirs = by_key().args(&["triage", roots]).run();
        assert!(
            theirs.code == 77 && theirs.stderr.contains("another user's"),
            "{theirs:?}"
        );
    }
}

fn a_user_who_may_read_the_bus_sees_only_their_own_jobs(lab: &Lab) {
    let granted = Account::on(lab, "nobody");
    let by_key = || granted.saltscope(lab);
    let roots = &job_of_root(lab);
    let socket = lab.dir().join("master/sock/master_event_pub.ipc");
    nix::unistd::chown(&socket, None, Some(granted.user.gid)).unwrap();
    grants_hold(&by_key);
    let rollout = json(&by_key, &["run", "web*", "test.version", "-b", "1"], 0);
    assert_eq!(statuses(&rollout), "web1 ok");
    let jobs = by_key().args(&["jobs"]).run();
    assert!(
        jobs.expect(0).stdout.contains("test.ping") && !jobs.stdout.contains(roots),
        "{jobs:?}"
    );
}

fn a_second_user_takes_over_a_killed_rollout() {
    let lab = &Lab::builder()
        .minions(&["web1", "web2", "db1"])
        .master_option("publisher_acl: {nobody: ['.*']}")
        .start();
    let owner = Account::on(lab, "nobody");
    let socket = lab.dir().join("master/sock/master_event_pub.ipc");
    nix::unistd::chown(&socket, None, Some(owner.user.gid)).unwrap();
    let held = HeldJob::new(lab, "held");
    let mut rollout = owner
        .saltscope(lab)
        .args(&["run", "*", "cmd.run", &held.script(), "-b", "1"])
        .spawn();
    rollout.wait_for("order: ");
    wait_until("the first minion runs it", || held.runs() == 1);

    let colleague = || lab.saltscope(&[]);
    let listed = &json(&colleague, &["jobs", "--fun", "cmd.run"], 0)["jobs"][0];
    assert_eq!(
        (&listed["target"], &listed["summary"]),
        (&json!("*"), &json!({"pending": 3}))
    );
    let id = listed["jid"].as_str().unwrap();
    let live = json(&colleague, &["triage", id], 75);
    assert_eq!(statuses(&live), "db1 running, web1 pending, web2 pending");
    assert_eq!(
        (&live["rollout"]["owner"], &live["rollout"]["left"]),
        (&json!("nobody"), &json!(2))
    );
    says(
        &colleague().args(&["resume", id, "--yes"]).run(),
        75,
        "nobody still drives",
    );

    rollout.signal(Signal::SIGKILL);
    held.release();
    says(
        &colleague().args(&["resume", id]).run(),
        64,
        "still to run it: web1, web2",
    );
    assert_eq!(
        statuses(&json(&colleague, &["resume", id, "--yes"], 0)),
        "db1 ok, web1 ok, web2 ok"
    );
    // The owner's journal still has two minions waiting.
    says(
        &owner.saltscope(lab).args(&["resume", "--yes"]).run(),
        77,
        "only your own jobs",
    );
    assert_eq!(held.runs(), 3);
}

fn a_master_that_is_not_root_with_its_data_in_redis() {
    let port = free_ports(1).to_string();
    let mut redis = Command::new("redis-server");
    redis.args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]);
    let mut redis = Child::spawn(redis);
    redis.wait_for("Ready to accept connections");
    let cache = format!("cache: redis\ncache.redis.host: 127.0.0.1\ncache.redis.port: {port}");
    let lab = Lab::builder()
        .minions(&["web1"])
        .master_option(&cache)
        .start();
    assert!(!lab.grains_file("web1").exists());
    let _master = restart_as(&lab, "daemon");

    let account = Account::named("daemon");
    for route in [&(|| lab.saltscope(&[])) as super::Route, &|| {
        account.saltscope(&lab)
    }] {
        assert_eq!(
            json(route, &["match", "-G", "os:Rocky"], 0)["matching"],
            json!(["web1"])
        );
        assert_eq!(
            statuses(&json(
                route,
                &["run", "-I", "tier:frontend", "test.ping"],
                0
            )),
            "web1 ok"
        );
    }
    let by_pillar = |flags, code| {
        json(
            &|| lab.saltscope(flags),
            &["match", "-I", "tier:frontend"],
            code,
        )
    };
    assert_eq!(by_pillar(&[], 2)["unknown"], json!(["web1"]));
    assert_eq!(
        by_pillar(&["--fetch-pillar"], 0)["matching"],
        json!(["web1"])
    );
}

/// Python may live in root's home, so the master runs from a copy that its user can read.
fn restart_as(lab: &Lab, user: &str) -> Child {
    lab.stop("master");
    let copy = lab.dir().join("python");
    Output::of(Command::new(python()).args(["-c", RELOCATE]).arg(&copy)).expect(0);
    lab.write("master/conf/master.d/user.conf", &format!("user: {user}"));
    fs::remove_file(lab.dir().join("master/cache/.root_key")).unwrap();
    open_to_all(lab.dir());
    Output::of(
        Command::new("chown")
            .args(["-R", user])
            .arg(lab.dir().join("master")),
    )
    .expect(0);

    let mut master = Command::new(python());
    master
        .args([
            "-c",
            "import salt.scripts; salt.scripts.salt_master()",
            "-c",
        ])
        .arg(lab.conf());
    master
        .env("PYTHONHOME", &copy)
        .env("PYTHONPATH", copy.join("packages"))
        .current_dir(&copy);
    let master = Child::spawn(master);
    lab.wait_for_minions(&["web1"]);
    master
}
