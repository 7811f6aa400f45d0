//! Orchestrations with each kind of step, live and from the job cache.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::Group;
use crate::lab::{HeldJob, Lab, release};
use crate::support::pty::{ENTER, ESC, F4};
use crate::support::{Child, wait_until, words};

/// `gone` is a dead minion. With the pillar key `hold`, it first waits for that command.
const DEPLOY: &str = "
{% if pillar.get('hold') %}
wait: {salt.function: [name: cmd.run, tgt: web1, arg: ['{{ pillar.hold }}']]}
{% endif %}
announce: {salt.function: [name: test.echo, tgt: 'web*', arg: [hi]]}
configure: {salt.state: [tgt: web1, sls: app]}
roll: {salt.state: [tgt: 'web*', sls: [app], batch: 1]}
note: {salt.runner: [name: test.arg, arg: [x]]}
local: test.nop
schema: {salt.state: [tgt: 'gone or web2', tgt_type: compound, sls: bad]}
after: {salt.function: [name: test.ping, tgt: '*', require: [salt: schema]]}
";
const STEPS: [&str; 7] = [
    "announce ok 1: web1 ok, web2 ok",
    "configure ok 1: web1 ok",
    "roll ok 2: web1 ok, web2 ok",
    "note ok 1: ",
    "local ok 0: ",
    "schema failed 1: gone unreachable, web2 failed",
    "after skipped 0: ",
];
const FAILURE: &str = "step schema, on web2: migrate failed: disk full";
const ECHO: &str = "
meet: {salt.function: [name: cmd.run, tgt: web1, arg: ['{{ pillar.hold }}']]}
say: {salt.function: [name: test.echo, tgt: 'web*', arg: [{{ pillar.word }}], batch: 1]}
same: {salt.function: [name: test.version, tgt: web2]}
";

const EDITED: &str = "
include: [deploy, echo]
exclude: [id: schema, id: after, id: note]
extend: {configure: {salt.state: [tgt: web2]}}
again: {salt.function: [name: test.version, use: [salt: announce], arg: []]}
";

const REORDERED: &str = "
zulu: {test.nop: [order: last]}
yankee: {test.nop: [order: last]}
zebra: {test.nop: [order: -1]}
many: {salt.function: [names: [test.true, {test.version: [tgt: web2]}], tgt: 'w*1', require: [salt: 'mid*']]}
middle: {salt.function: [name: test.echo, arg: [x], tgt: 'web*', batch: 1]}
early: {salt.function: [name: test.arg, tgt: web1, require_in: [salt: middle]]}
";

pub fn groups() -> Vec<Group> {
    vec![group!(lab;
        our_own_is_followed_and_then_read_from_the_job_cache,
        that_of_salt_run_is_joined_late,
        the_console_reviews_starts_and_follows_one,
        two_at_once_keep_their_own_jobs,
        a_watched_state_run_shows_each_state,
        the_review_lists_what_salt_then_runs,
        the_review_follows_names_and_requisites_and_a_batch_keeps_its_minions,
        a_killed_runner_is_not_called_running,
    )]
}

fn lab() -> Lab {
    let lab = Lab::builder()
        .minions(&["web1", "web2"])
        .master_option("timeout: 3\ngather_job_timeout: 3")
        .start();
    lab.add_dead_minion("gone");
    let bad = "migrate: {test.configurable_test_state: [result: False, changes: False, comment: disk full]}";
    let slow = "one: test.nop\ntwo: {cmd.run: [name: '{{ pillar.hold }}']}";
    for (name, text) in [
        ("deploy", DEPLOY),
        ("echo", ECHO),
        ("edited", EDITED),
        ("doomed", ECHO),
        ("reordered", REORDERED),
        ("app", "one: test.succeed_with_changes"),
        ("bad", bad),
        ("slow", slow),
    ] {
        lab.write(&format!("master/states/{name}.sls"), text);
    }
    lab.salt("salt-run", &["fileserver.clear_file_list_cache"])
        .expect(0);
    lab
}

/// Each step's name, status and number of jobs, and its minions.
fn steps(job: &Value) -> Vec<String> {
    let describe = |step: &Value| {
        let minions = step["minions"].as_object().unwrap().iter();
        let minions: Vec<_> = minions
            .map(|(id, row)| format!("{id} {}", row["status"]))
            .collect();
        let mut jobs = step["jids"].as_array().unwrap().len();
        // From 3008 the batches of a step share one jid.
        if release().starts_with("3008")
            && ["roll", "say"].contains(&step["name"].as_str().unwrap())
        {
            jobs *= 2;
        }
        format!(
            "{} {} {jobs}: {}",
            step["name"],
            step["status"],
            minions.join(", ")
        )
        .replace('"', "")
    };
    job["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

fn holding(job: &HeldJob, word: &str) -> String {
    format!("pillar={}", json!({"hold": job.script(), "word": word}))
}

fn our_own_is_followed_and_then_read_from_the_job_cache(lab: &Lab) {
    let output = lab
        .json_run("runner state.orchestrate deploy pillar={\"key\":\"hunter2\"}")
        .run();
    let job = output.expect(1).json();
    assert_eq!(steps(&job), STEPS);
    assert_eq!(
        [1, 2].map(|it| job["steps"][it]["inferred"].clone()),
        [false, true]
    );
    output.complains(1, "step roll: state.sls app on web*, 1 at a time");

    let mut cached = STEPS;
    // Its return does not name a batch's jobs, but for one on some releases.
    let again = steps(&lab.json_run("triage last").run().expect(1).json());
    assert!(again[2].ends_with(": web1 ok, web2 ok"), "{again:?}");
    cached[2] = &again[2];
    assert_eq!(again, cached);
    let whole = lab.saltscope(&words("triage last --out yaml")).run();
    assert!(
        !format!("{whole:?}").contains("hunter2") && !whole.stderr.contains("did not expect"),
        "{whole:?}"
    );
    let text = lab.saltscope(&words("triage last")).run().stdout;
    assert!(
        text.contains(FAILURE)
            && text.contains("step schema, on gone: unreachable")
            && text.contains("does not name the jobs of a batched step"),
        "{text}"
    );
}

fn that_of_salt_run_is_joined_late(lab: &Lab) {
    let (held, jid) = (
        HeldJob::new(lab, "late"),
        jiff::Timestamp::now()
            .strftime("%Y%m%d%H%M%S%6f")
            .to_string(),
    );
    let start: Command = lab.command(
        "salt-run",
        &["state.orch", "deploy", &holding(&held, ""), "--jid", &jid],
    );
    let _theirs = Child::spawn(start);
    wait_until("its first step runs", || held.runs() > 0);
    lab.saltscope(&["triage", &jid])
        .run()
        .complains(2, "triage --wait");
    let mut triage = lab.json_run(&format!("triage --wait {jid}")).spawn();
    triage.wait_for("listening");
    held.release();
    let output = triage.finish();
    assert_eq!(
        steps(&output.expect(1).json()),
        [&["wait ok 1: web1 ok"], &STEPS[..]].concat()
    );
    output.complains(1, "step configure: state.sls app on web1");
}

fn the_console_reviews_starts_and_follows_one(lab: &Lab) {
    let held = HeldJob::new(lab, "console");
    let mut console = lab.console(&[]);
    console
        .resize(120, 50)
        .wait_for("connected")
        .send(F4)
        .wait_for("o orchestrate")
        .send("o");
    console.send(&format!("deploy '{}'{ENTER}", holding(&held, "")));
    console
        .wait_for("gone or web2 matches 2")
        .wait_for("unreachable: gone");
    assert_eq!(held.runs(), 0);
    console.decide(ENTER).wait_for_row(&["cmd.run", "running"]);
    held.release();
    console
        .wait_for(FAILURE)
        .wait_for_row(&["after", "skipped"])
        .wait_for_row(&["gone", "unreachable"]);
    // Its jobs have no rows of their own.
    console.send(ESC).wait_until("the list has it", |screen| {
        screen.contains("orch deploy") && !screen.contains("test.echo")
    });
}

fn two_at_once_keep_their_own_jobs(lab: &Lab) {
    let runs = ["one", "two"].map(|word| {
        let held = HeldJob::new(lab, word);
        let child = lab
            .json_run("runner state.orch echo")
            .args(&[&holding(&held, word)])
            .spawn();
        (word, held, child)
    });
    wait_until("both run", || runs.iter().all(|it| it.1.runs() > 0));
    for (word, ..) in &runs {
        lab.write(&format!("{word}/release"), "");
    }
    let last_jobs = runs.map(|(word, _, child)| {
        let job = child.finish().expect(0).json();
        assert_eq!(
            steps(&job),
            [
                "meet ok 1: web1 ok",
                "say ok 2: web1 ok, web2 ok",
                "same ok 1: web2 ok"
            ]
        );
        assert_eq!(
            ["web1", "web2"].map(|id| job["steps"][1]["minions"][id]["return"].clone()),
            [word, word]
        );
        job["steps"][2]["jids"].clone()
    });
    assert_ne!(last_jobs[0], last_jobs[1]);
}

fn a_watched_state_run_shows_each_state(lab: &Lab) {
    let held = HeldJob::new(lab, "states");
    let mut console = lab.console(&["web1"]);
    console.wait_for("1 match").send(ENTER).wait_for("function");
    console.send(&format!("state.apply slow '{}'{ENTER}", holding(&held, "")));
    console
        .wait_for("enter publish")
        .decide(ENTER)
        .wait_for("1 of 2 states");
    held.release();
    console.wait_for("1 ok");
}

fn the_review_lists_what_salt_then_runs(lab: &Lab) {
    let line = "edited exclude='ec*' pillar='{hold: \"true\", word: x}'";
    let mut console = lab.console(&[]);
    console.resize(120, 50).wait_for("connected").send(F4);
    console.wait_for("o orchestrate").send("o");
    console.send(&format!("{line}{ENTER}"));
    console.wait_until("it has the steps that will run", |screen| {
        screen.contains("steps, on 2 minions")
            && screen.contains("web2 matches 1")
            && screen.matches("web* matches 2").count() == 3
            && !["schema", "after", "meet"]
                .iter()
                .any(|it| screen.contains(it))
    });
    let run = lab.json_run("runner state.orch edited exclude=ec*");
    let job = run.args(&["pillar={hold: 'true', word: x}"]).run().json();
    assert_eq!(
        steps(&job),
        [
            "wait ok 1: web1 ok",
            "announce ok 1: web1 ok, web2 ok",
            "configure ok 1: web2 ok",
            "roll ok 2: web1 ok, web2 ok",
            "local ok 0: ",
            "again ok 1: web1 ok, web2 ok"
        ]
    );
}

fn the_review_follows_names_and_requisites_and_a_batch_keeps_its_minions(lab: &Lab) {
    let mut console = lab.console(&[]);
    console.resize(120, 50).wait_for("connected").send(F4);
    console.wait_for("o orchestrate").send("o");
    console.send(&format!("reordered{ENTER}"));
    console.wait_until("it has the steps in their order", |screen| {
        let parts = [
            "early  test.arg",
            "middle  test.echo",
            "many  test.true",
            "w*1 matches 1",
            "many  test.version",
            "web2 matches 1",
            "zebra",
            "yankee",
            "zulu",
        ];
        let places = parts.map(|it| screen.find(it));
        places[0].is_some() && places.is_sorted()
    });
    let job = lab.json_run("runner state.orch reordered").run().json();
    let steps = job["steps"].as_array().unwrap();
    let names: Vec<_> = steps.iter().map(|it| &it["name"]).collect();
    assert_eq!(
        names,
        ["early", "middle", "many", "many", "zebra", "yankee", "zulu"]
    );
    assert_eq!(steps[3]["minions"]["web2"]["status"], "ok");

    let listed = lab.json_run("jobs --fun test.echo -n 0").run().json();
    for jid in steps[1]["jids"].as_array().unwrap() {
        let triage = format!("triage {}", jid.as_str().unwrap());
        let wave = lab.json_run(&triage).run().json();
        let ids: Vec<_> = wave["minions"]
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect();
        assert_eq!(wave["target"], ids.join(","));
        let mut rows = listed["jobs"].as_array().unwrap().iter();
        let row = rows.find(|it| it["jid"] == *jid).unwrap();
        assert_eq!(row["target"], ids.join(", "));
    }
}

fn a_killed_runner_is_not_called_running(lab: &Lab) {
    let held = HeldJob::new(lab, "killed");
    let mut console = lab.console(&[]);
    console.resize(120, 50).wait_for("connected").send(F4);
    let start = lab.command("salt-run", &["state.orch", "doomed", &holding(&held, "x")]);
    let theirs = Child::spawn(start);
    console.wait_for("orch doomed").send("g").send(ENTER);
    console.wait_for_row(&["cmd.run", "running"]);
    wait_until("its first step runs", || held.runs() > 0);
    drop(theirs);
    held.release();
    // Only 3008 says which process runs it.
    console.wait_for(if release().starts_with("3008") {
        "The runner's process is gone"
    } else {
        "no sign of life"
    });
    assert!(!console.screen().contains("running"));
}
