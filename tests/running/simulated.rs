//! What a run prints and stores, and whom it reaches, on the simulated master.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use saltscope::engine::probing::recipients::Mode;
use saltscope::engine::protocol::publish::Call;
use saltscope::engine::target::Target;
use saltscope::session::job::{ChooseRecipients, PublishJob};
use saltscope::session::target::PreviewTarget;
use saltscope::{session::Session, store::Store, transport::Master};
use serde_json::{Value, json};

use crate::support::sim::{Act, FOUR, Sim};
use crate::support::{files_under, rows, words};

fn mixed() -> Sim {
    Sim::start(&format!(
        r#"{FOUR}
        [[minions]]
        ids = ["web2"]
        power = "down"
        [[minions]]
        ids = ["db1"]
        rules = [{{ fun = "test.echo", returns = "no", retcode = 3 }}]"#
    ))
}

#[test]
fn json_has_the_promised_fields() {
    let sim = mixed();
    let job = sim
        .saltscope(&words("run * test.echo hi -t 1 --out json"))
        .run()
        .expect(1)
        .json();
    assert_eq!(job["jid"], sim.wait_for_job("test.echo").as_str());
    assert_eq!(job["fun"], "test.echo");
    assert_eq!(
        job["summary"],
        json!({"ok": 2, "failed": 1, "unreachable": 1})
    );
    assert_eq!(
        job["minions"]["web1"],
        json!({"status": "ok", "ran": "yes", "retcode": 0, "return": "hi"})
    );
    assert_eq!(
        job["minions"]["db1"],
        json!({"status": "failed", "ran": "yes", "retcode": 3, "return": "no"})
    );
    let silent = job["minions"]["web2"].as_object().unwrap();
    let fields: Vec<_> = silent.keys().collect();
    assert_eq!(
        fields,
        ["status", "ran", "cause", "cause_code", "remedy", "evidence"]
    );
    assert_eq!(
        job["causes"],
        json!([{"cause_code": "silent", "minions": ["web2"]}])
    );
    assert_eq!(sim.ran("test.echo").len(), 3);
}

#[test]
fn a_job_that_was_never_sent_has_no_jid_in_any_output() {
    let sim = mixed();
    for flags in ["json", "jsonl", "csv", "markdown", "json -b 1"] {
        let output = sim
            .saltscope(&words("run -L nosuch test.ping --out"))
            .args(&words(flags))
            .run();
        let mut numbers = output
            .expect(1)
            .stdout
            .split(|char: char| !char.is_ascii_digit());
        assert!(numbers.all(|digits| digits.len() < 20), "{}", output.stdout);
    }
}

#[test]
fn each_output_format_shows_the_same_job() {
    let sim = mixed();
    let out = |format| {
        sim.saltscope(&words("run -L web1,db1 test.echo hi --out"))
            .args(&[format])
            .run()
    };
    assert_eq!(
        out("returns").expect(1).json(),
        json!({"db1": "no", "web1": "hi"})
    );
    assert_eq!(out("ids").expect(1).stdout, "web1\n");
    let mut lines: Vec<_> = out("jsonl").expect(1).json_lines();
    lines.sort_by_key(|line| line["id"].to_string());
    let seen: Vec<_> = lines
        .iter()
        .map(|line| json!([line["id"], line["status"], line["return"]]))
        .collect();
    assert_eq!(
        seen,
        [json!(["db1", "failed", "no"]), json!(["web1", "ok", "hi"])]
    );
    let text = out("text").stdout;
    assert!(
        text.contains("web1  ok  hi\n") && text.contains("db1   failed  retcode 3  no\n"),
        "{text}"
    );
    assert!(text.contains("1 ok, 1 failed (job "), "{text}");
    assert!(
        out("csv")
            .stdout
            .lines()
            .any(|line| line.contains(r#""db1","failed","yes","3""#))
    );
}

#[test]
fn async_prints_the_jid_and_triage_follows_it() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web1']\nrules = [{{ fate = 'hangs' }}]"
    ));
    let output = sim.saltscope(&words("run web* cmd.run true --async")).run();
    assert_eq!(
        output.expect(0).stdout,
        format!("{}\n", sim.wait_for_job("cmd.run"))
    );

    let running = sim
        .saltscope(&words("triage last --out json"))
        .run()
        .expect(75)
        .json();
    assert_eq!(
        rows(&running),
        ["web1 running yes still_running", "web2 ok yes"]
    );
    let waiting = sim
        .saltscope(&words("triage last --wait --out json"))
        .spawn();
    sim.act(Act::Finish("web1".into()));
    assert_eq!(
        rows(&waiting.finish().expect(0).json()),
        ["web1 ok yes", "web2 ok yes"]
    );
}

#[test]
fn a_broadcast_flags_what_the_preview_ruled_out() {
    let stale = "[[minions]]\nids = ['web2']\ncached_grains.os = 'Debian'";
    let slow = "[[minions]]\nids = ['web1']\nlatency = [0.5, 0.5]";
    let sim = Sim::start(&format!("{FOUR}{stale}\n{slow}"));

    let job = sim
        .saltscope(&words("run -G os:Rocky test.true --broadcast --out json"))
        .run()
        .expect(0)
        .json();
    assert_eq!(job["minions"]["web2"]["flags"], json!(["unexpected"]));
}

#[test]
fn what_is_stored_is_private_versioned_and_holds_no_argument() {
    let sim = mixed();
    let job = sim
        .saltscope(&words("run * test.echo hunter2 -t 1 --out json"))
        .run()
        .expect(1)
        .json();
    let files = files_under(&sim.home().state_dir());
    for file in &files {
        assert_eq!(
            fs::metadata(file).unwrap().permissions().mode() & 0o077,
            0,
            "{file:?}"
        );
        assert!(
            !fs::read_to_string(file).unwrap().contains("hunter2"),
            "{file:?}"
        );
    }
    let stored = |name: &str| -> Value {
        let file = files
            .iter()
            .find(|file| file.ends_with(format!("{name}.json")))
            .unwrap();
        serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
    };
    assert_eq!(stored("last"), json!({"version": 1, "data": job["jid"]}));
    assert!(stored("heard")["data"]["web1"].is_u64());
    let ok = json!({"status": "ok", "ran": "yes"});
    let minions = json!({
        "db1": {"status": "failed", "ran": "yes"}, "mac1": ok, "web1": ok,
        "web2": {"status": "unreachable", "ran": "unknown", "cause": "silent"},
    });
    let outcome = json!({"version": 1, "data": {"target": "*", "minions": minions}});
    assert_eq!(stored(job["jid"].as_str().unwrap()), outcome);

    // Only the stored outcome knows this, and reading it publishes nothing.
    let published = sim.published().len();
    let silent = sim
        .saltscope(&words("match -C job@last:unreachable --out ids"))
        .run();
    assert_eq!(silent.expect(0).stdout, "web2\n");
    assert_eq!(sim.published().len(), published);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_accepted_after_the_review_does_not_run_the_job() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web3']\nkey = 'pending'"
    ));
    let master = Master::open(sim.options()).await.unwrap();
    let mut session = Session::start(
        master,
        Store::new(&sim.home().state_dir(), "sim", "root"),
        Default::default(),
    );
    let preview = session
        .run(PreviewTarget::of(Target::compound("web*")))
        .await
        .unwrap();
    let mode = Mode::Bound;
    let recipients = session
        .run(ChooseRecipients { preview, mode })
        .await
        .unwrap();

    sim.act(Act::AcceptKey("web3".into()));
    let call = Call::new("test.true", []);
    let jid = session.run(PublishJob { recipients, call }).await;
    while !session.state().job(&jid).unwrap().is_settled() {
        session.next().await;
    }
    let mut ran = sim.ran("test.true");
    ran.sort();
    assert_eq!(ran, ["web1", "web2"]);
    sim.saltscope(&words("run web3 test.ping")).run().expect(0);
}

#[test]
fn a_target_that_cannot_be_put_as_a_question_is_refused() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['mac1']\ncache = 'missing'"
    ));
    sim.saltscope(&words("match -G os::Debian --delimiter :: --save odd"))
        .run()
        .expect(0);
    for line in [
        "run -C saved@odd test.true",
        "run -C saved@odd test.true --ask",
    ] {
        sim.saltscope(&words(line)).run().expect(64);
    }
    assert_eq!(sim.published(), [""; 0]);
}
