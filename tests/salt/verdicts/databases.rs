//! Job caches in PostgreSQL. None keeps the master's forecast, and each loses something more.

use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::unistd::User;
use serde_json::json;
use tempfile::TempDir;

use crate::harness::Group;
use crate::lab::{Lab, free_ports};
use crate::support::pty::{Console, ENTER, F4};
use crate::support::{Child, Output, outcome, wait_until};

/// The tables that Salt's returners expect.
const JSON_TABLES: &str = "
    CREATE TABLE jids (jid text PRIMARY KEY, load DATA);
    CREATE TABLE salt_returns (fun text, jid text, return DATA, id text, success text,
        full_ret DATA, alter_time timestamptz DEFAULT now());
    CREATE TABLE salt_events (tag text, data DATA, alter_time timestamptz, master_id text);";
const FLAT_TABLES: &str = "
    CREATE TABLE jids (jid text PRIMARY KEY, started timestamptz, tgt_type text, cmd text, tgt text,
        kwargs text, ret text, username text, arg text, fun text);
    CREATE TABLE salt_returns (added timestamptz DEFAULT now(), fun text, jid text, return text,
        id text, success boolean);";

pub fn groups() -> Vec<Group> {
    vec![
        single!(postgres_has_its_forecast_worked_out_from_the_target).needs_root(),
        single!(pgjsonb_has_its_call_taken_from_the_returns).needs_root(),
        single!(postgres_local_cache_keeps_our_jobs_readable).needs_root(),
    ]
}

struct Postgres {
    port: u16,
    _server: Child,
    _data: TempDir,
}

impl Postgres {
    fn start(tables: &str) -> Self {
        let user = User::from_name("postgres").unwrap().unwrap();
        let (data, port) = (TempDir::new().unwrap(), free_ports(1));
        nix::unistd::chown(data.path(), Some(user.uid), None).unwrap();
        let versions = std::fs::read_dir("/usr/lib/postgresql").unwrap();
        let installed = versions.map(|version| version.unwrap().path().join("bin"));
        let bin: PathBuf = installed
            .filter(|bin| bin.join("initdb").exists())
            .max()
            .unwrap();
        let tool = |name: &str| {
            let mut command = Command::new(bin.join(name));
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
            command.current_dir(data.path()).env("PGDATA", data.path());
            command
                .env("PGHOST", "127.0.0.1")
                .env("PGPORT", port.to_string());
            command
        };
        Output::of(tool("initdb").args(["--no-sync", "--auth=trust"])).expect(0);
        let mut server = tool("postgres");
        server.args(["-F", "-h", "127.0.0.1", "-k", ""]);
        let server = Child::spawn(server);
        wait_until("PostgreSQL takes the tables", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
                && Output::of(tool("psql").args(["-c", tables])).code == 0
        });
        Self {
            port,
            _server: server,
            _data: data,
        }
    }

    /// With web1 up and web2 down. The returner's own settings start with `prefix`.
    fn lab(&self, returner: &str, prefix: &str) -> Lab {
        let mut builder = Lab::builder().minions(&["web1"]);
        let port = self.port.to_string();
        let settings = [
            ("host", "127.0.0.1"),
            ("port", &port),
            ("user", "postgres"),
            ("db", "postgres"),
            ("pass", "x"),
            ("passwd", "x"),
        ];
        for (name, value) in settings {
            builder = builder.master_option(&format!("{prefix}.{name}: {value}"));
        }
        let lab = builder
            .master_option(&format!("master_job_cache: {returner}"))
            .start();
        lab.add_dead_minion("web2");
        lab.write("master/states/x.sls", "x: test.succeed_with_changes");
        lab
    }
}

/// Somebody else's dry run, once web1 has returned.
fn dry_run(lab: &Lab, target: &[&str]) -> String {
    let jid = lab.publish(&[target, &["state.apply", "x", "test=True"]].concat());
    wait_until("web1 has returned", || {
        lab.salt("salt-run", &["jobs.lookup_jid", &jid])
            .stdout
            .contains("web1")
    });
    jid
}

fn triage(lab: &Lab, jid: &str) -> Output {
    lab.json_run(&format!("triage {jid} -t 1")).run()
}

const ONE_DOWN: [&str; 2] = ["web1 ok yes", "web2 unreachable unknown silent"];

fn postgres_has_its_forecast_worked_out_from_the_target() {
    let database = Postgres::start(&JSON_TABLES.replace("DATA", "text"));
    let lab = database.lab("postgres", "returner.postgres");
    let output = triage(&lab, &dry_run(&lab, &["web*"]));
    assert_eq!(outcome(&output, 1), ONE_DOWN);
    assert_eq!(output.json()["forecast"], "worked_out");
    let listed = lab.json_run("jobs --fun state.apply").run().json();
    let expected = json!({"pending": 1, "ok": 1, "would_change": 1});
    assert_eq!(listed["jobs"][0]["summary"], expected);
}

fn pgjsonb_has_its_call_taken_from_the_returns() {
    let database = Postgres::start(&JSON_TABLES.replace("DATA", "jsonb"));
    let lab = database.lab("pgjsonb", "returner.pgjsonb");
    let output = triage(&lab, &dry_run(&lab, &["web*"]));
    // Releases differ in whether a return replaces the load, and the target with it.
    if output.json()["forecast"] == "unknown" {
        assert_eq!(outcome(&output, 75), ["web1 ok yes"]);
    } else {
        assert_eq!(outcome(&output, 1), ONE_DOWN);
    }

    let conf = lab.conf();
    let mut console = Console::start(lab.home(), &["-c", conf.to_str().unwrap(), "--no-ping"]);
    console.wait_for("web1").send(F4).wait_for("state.apply");
    console.send(ENTER).wait_for("state.apply x test=True");
}

fn postgres_local_cache_keeps_our_jobs_readable() {
    let database = Postgres::start(FLAT_TABLES);
    let lab = database.lab("postgres_local_cache", "master_job_cache.postgres");
    let ours = lab.json_run("run web1 test.echo hello").run().json();
    let jid = ours["jid"].as_str().unwrap();
    wait_until("Salt's own lookup reads it", || {
        let found = lab.salt("salt-run", &["jobs.lookup_jid", jid, "--out=json"]);
        found.stdout.contains(r#""web1": "hello""#)
    });
    assert_eq!(outcome(&triage(&lab, jid), 0), ["web1 ok yes"]);

    let theirs = dry_run(&lab, &["-L", "web1,web2"]);
    assert_eq!(outcome(&triage(&lab, &theirs), 1), ONE_DOWN);
    let text = lab.saltscope(&["triage", &theirs, "-t", "1"]).run().stdout;
    assert!(text.contains(" on web1,web2,"), "{text}");
}
