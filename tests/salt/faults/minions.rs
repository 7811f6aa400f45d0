//! Real minions whose returns are odd, repeated, unannounced or missing.

use std::fs;

use saltscope::engine::protocol::publish::{Call, Publish, WireTarget};
use saltscope::transport::{Master, Options};
use serde_json::{Value, json};

use crate::harness::Group;
use crate::lab::{HeldJob, Lab, release};
use crate::support::pty::{Console, ENTER, F4};
use crate::support::transport::job;
use crate::support::{Output, rows, wait_until, words};

pub fn groups() -> Vec<Group> {
    vec![group!(lab;
        escapes_and_invalid_text_stay_text,
        values_that_json_lacks_arrive,
        a_return_that_salt_cannot_send_is_lost,
        one_large_value_is_trimmed,
        many_small_values_are_not_trimmed,
        an_event_under_a_returns_tag_is_no_return,
        the_first_of_two_returns_wins,
        one_jid_announced_twice_is_one_job,
        a_minion_runs_a_job_that_it_was_not_listed_for,
        a_minion_that_was_down_misses_the_job,
    )]
}

fn lab() -> Lab {
    let lab = Lab::builder().minions(&["web1", "db1"]).start();
    lab.write("master/states/_modules/odd.py", include_str!("odd.py"));
    run(&lab, &["*", "saltutil.sync_modules"]).expect(0);
    lab
}

fn run(lab: &Lab, args: &[&str]) -> Output {
    lab.saltscope(&words("run --out json")).args(args).run()
}

fn web1(output: &Output) -> Value {
    output.json()["minions"]["web1"].take()
}

fn escapes_and_invalid_text_stay_text(lab: &Lab) {
    let script = r"printf 'a\033[2J\007\r\302\233\377\0b'";
    let output = run(lab, &["web1", "cmd.run", script]);
    assert!(
        !output
            .expect(0)
            .stdout
            .contains(['\x1b', '\x07', '\r', '\u{9b}', '\0'])
    );
    assert_eq!(web1(&output)["return"], "a\x1b[2J\x07\r\u{9b}\u{fffd}\0b");
}

fn values_that_json_lacks_arrive(lab: &Lab) {
    let expected = json!({
        r"b'\xff'": r"b'\x1b\x9b\xff'", "7": u64::MAX, "null": "nan", "date": "2026-01-02 00:00:00",
    });
    assert_eq!(
        web1(run(lab, &["web1", "odd.types"]).expect(0))["return"],
        expected
    );
}

fn a_return_that_salt_cannot_send_is_lost(lab: &Lab) {
    let row = web1(run(lab, &words("web1 odd.surrogate -t 6")).expect(1));
    assert_eq!([&row["status"], &row["ran"]], ["lost", "unknown"]);
}

fn one_large_value_is_trimmed(lab: &Lab) {
    let row = web1(&run(
        lab,
        &["web1", "cmd.run", r"head -c 1200000 /dev/zero | tr '\0' x"],
    ));
    // 3006.29's master can fail on such a return before it reaches the bus or the job cache.
    if release() == "3006.29" && row["status"] == "lost" {
        return assert_eq!(row["ran"], "unknown");
    }
    assert_eq!(
        [&row["status"], &row["flags"]],
        [&json!("ok"), &json!(["trimmed"])]
    );
}

fn many_small_values_are_not_trimmed(lab: &Lab) {
    let row = web1(run(lab, &words("web1 odd.many 22000")).expect(0));
    assert_eq!(
        (row["return"].as_object().unwrap().len(), row.get("flags")),
        (22_000, None)
    );
}

fn an_event_under_a_returns_tag_is_no_return(lab: &Lab) {
    let (held, child) = HeldJob::start(lab, "forged");
    let jid = lab.saltscope(&words("jobs -n 1 --out ids")).run().stdout;
    let tag = format!("salt/job/{}/ret/web1", jid.trim());
    run(
        lab,
        &["db1", "event.send", &tag, "{id: web1, return: forged}"],
    )
    .expect(0);
    held.release();
    let row = web1(child.finish().expect(0));
    assert_eq!((&row["return"], row.get("flags")), (&json!(""), None));
}

fn open_jobs_screen(lab: &Lab) -> Console {
    let mut console = lab.console(&[]);
    console.wait_for("● connected").send(F4);
    console
}

/// Opens the newest job from the Jobs screen, once it is listed there.
fn open_job(console: &mut Console, fun: &str) {
    console.send(F4).wait_for(fun).send("g").send(ENTER);
    console.wait_for("enter read").wait_for(fun);
}

fn the_first_of_two_returns_wins(lab: &Lab) {
    let console = &mut open_jobs_screen(lab);
    assert_eq!(
        web1(run(lab, &["web1", "odd.twice"]).expect(0))["return"],
        "first"
    );
    open_job(console, "odd.twice");
    console.wait_for("returned twice").wait_for("1 ok");
    console.wait_for_row(&["web1", "ok", "first"]);
}

fn one_jid_announced_twice_is_one_job(lab: &Lab) {
    let console = &mut open_jobs_screen(lab);
    let held = HeldJob::new(lab, "announced-twice");
    let first = Publish {
        call: Call::new("cmd.retcode", [held.script().into()]),
        ..job("web1", "")
    };
    let second = Publish {
        target: WireTarget::list([&"db1".into()]),
        ..first.clone()
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let master = Master::open(Options::local(lab.conf())).await.unwrap();
        for publish in [&first, &first, &second] {
            master.publish(publish).await.unwrap();
        }
    });
    held.release();
    open_job(console, "cmd.retcode");
    console.wait_for("2 ok").wait_for("2 minions");
    assert!(!console.screen().contains('▲'), "{}", console.screen());
    assert_eq!(held.runs(), 2, "once on each:\n{}", console.screen());
}

fn a_minion_runs_a_job_that_it_was_not_listed_for(lab: &Lab) {
    let own = fs::read(lab.grains_file("web1")).unwrap();
    fs::copy(lab.grains_file("db1"), lab.grains_file("web1")).unwrap();
    let jid = lab.publish(&["-C", "G@os:Rocky or db1", "test.true"]);
    let triage = || lab.saltscope(&["triage", &jid, "--out", "json"]).run();
    wait_until("both have returned", || {
        rows(&triage().json()) == ["db1 ok yes", "web1 ok yes"]
    });
    assert_eq!(web1(&triage())["flags"], json!(["unexpected"]));
    fs::write(lab.grains_file("web1"), own).unwrap();
}

fn a_minion_that_was_down_misses_the_job(lab: &Lab) {
    lab.stop("web1");
    let child = lab
        .saltscope(&words("run * test.false -t 30 --out json"))
        .spawn();
    wait_until("the job is out", || lab.runs("db1", "test.false") == 1);
    lab.start("web1");
    let expected = ["db1 ok yes", "web1 lost unknown missed_while_down"];
    assert_eq!(rows(&child.finish().expect(1).json()), expected);
    assert_eq!(lab.runs("web1", "test.false"), 0);
}
