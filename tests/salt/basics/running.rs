//! Runs against a real master and real minions.

use std::fs;

use serde_json::json;

use crate::lab::Lab;
use crate::support::{Output, rows, wait_until, words};

fn run(lab: &Lab, line: &str) -> Output {
    lab.saltscope(&["run", "--out", "json"])
        .args(&words(line))
        .run()
}

pub fn a_minion_without_cached_data_is_unknown_and_is_asked(lab: &Lab) {
    let files = [lab.grains_file("web2"), lab.pillar_file("web2")];
    let saved = files.clone().map(|file| fs::read(file).unwrap());
    lab.uncache("web2");

    let job = run(lab, "-G os:MacOS test.ping").expect(0).json();
    assert_eq!(rows(&job), ["mac1 ok yes", "web2 not_matching no uncached"]);
    let job = run(lab, "-G os:Rocky test.ping").expect(0).json();
    assert_eq!(rows(&job), ["web1 ok yes", "web2 ok yes"]);
    // Salt itself sends nothing here, on all but 3006.9.
    let job = run(lab, "-G env:staging test.ping").expect(0).json();
    assert_eq!(rows(&job), ["web2 ok yes"]);

    lab.stop("web2");
    let job = run(lab, "-G os:MacOS test.ping").expect(0).json();
    assert_eq!(
        rows(&job),
        ["mac1 ok yes", "web2 unknown no no_data_no_answer"]
    );

    for (file, bytes) in files.iter().zip(saved) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, bytes).unwrap();
    }
    let output = run(lab, "-G os:Rocky test.ping");
    lab.start("web2");
    assert_eq!(
        rows(&output.expect(1).json()),
        ["web1 ok yes", "web2 unreachable unknown silent"]
    );
    assert!(!(output.stdout + &output.stderr).contains("db1"));
}

pub fn nodegroups_are_expanded_before_they_are_sent(lab: &Lab) {
    for target in ["-C N@testgroup", "-N testgroup"] {
        let job = run(lab, &format!("{target} test.ping")).expect(0).json();
        assert_eq!(rows(&job), ["mac1 ok yes"]);
    }
    let refused = run(lab, "-N testgrup test.ping");
    assert!(
        refused.expect(64).stderr.contains("testgroup"),
        "{}",
        refused.stderr
    );
}

pub fn a_stale_cache_runs_nothing_on_a_minion_that_disagrees(lab: &Lab) {
    let own = fs::read(lab.grains_file("db1")).unwrap();
    fs::copy(lab.grains_file("web1"), lab.grains_file("db1")).unwrap();
    let touch = format!(
        "cmd.run touch\t{}/ran-{{{{grains.id}}}} template=jinja",
        lab.dir().display()
    );
    let wrongly_in = run(lab, &format!("-G os:Rocky {touch}"));
    let wrongly_out = run(lab, "-G os:Debian test.ping");
    let asked = run(lab, "-G os:Debian --ask test.ping");
    fs::write(lab.grains_file("db1"), own).unwrap();

    let expected = [
        "db1 not_matching no stale_cache",
        "web1 ok yes",
        "web2 ok yes",
    ];
    assert_eq!(rows(&wrongly_in.expect(0).json()), expected);
    let ran = ["web1", "web2", "db1"].map(|id| lab.dir().join(format!("ran-{id}")).exists());
    assert_eq!(ran, [true, true, false]);
    assert_eq!(rows(&wrongly_out.expect(0).json()), ["db1 ok yes"]);
    assert_eq!(rows(&asked.expect(0).json()), ["db1 ok yes"]);
}

pub fn a_slow_minion_is_waited_for_and_a_failure_keeps_its_retcode(lab: &Lab) {
    let job = run(lab, "web1 test.sleep 7 -t 4").expect(0).json();
    assert_eq!(rows(&job), ["web1 ok yes"]);

    let job = run(lab, "-L web1,nosuch cmd.run exit\t3").expect(1).json();
    assert_eq!(
        rows(&job),
        ["nosuch no_key no no_such_minion", "web1 failed yes"]
    );
    assert_eq!(job["minions"]["web1"]["retcode"], 3);
}

pub fn one_jobs_returns_target_the_next(lab: &Lab) {
    let first = run(lab, "* grains.get os").expect(0).json();
    let jid = first["jid"].as_str().unwrap();
    let cached = || {
        lab.saltscope(&["triage", jid, "--out", "returns"])
            .run()
            .json()
    };
    wait_until("the job cache has all four", || {
        cached().as_object().unwrap().len() == 4
    });

    let args = [
        "run",
        "-C",
        "ret@last:rocky and G@env:prod",
        "test.ping",
        "--out",
        "ids",
    ];
    let output = lab.saltscope(&args).run();
    assert_eq!(output.expect(0).stdout, "web1\n");
    assert!(
        output
            .stderr
            .contains(&format!("last is job {jid}: grains.get")),
        "{}",
        output.stderr
    );
}

pub fn a_job_under_sudo_carries_the_persons_name(lab: &Lab) {
    let run = lab
        .saltscope(&words("run web1 test.ping --out json"))
        .env("SUDO_USER", "deploy")
        .run();
    let jid = run.expect(0).json()["jid"].as_str().unwrap().to_owned();
    let listed = lab
        .salt("salt-run", &["jobs.list_job", &jid, "--out=json"])
        .json();
    let is_root = nix::unistd::Uid::effective().is_root();
    assert_eq!(listed["User"] == "sudo_deploy", is_root, "{listed}");
    // Root's own `last` is not theirs.
    lab.saltscope(&words("triage last")).run().expect(2);
    lab.saltscope(&words("triage last"))
        .env("SUDO_USER", "deploy")
        .run()
        .expect(0);
}

pub fn real_minions_answer_each_kind_of_question_as_previewed(lab: &Lab) {
    let targets: [&[&str]; 7] = [
        &["-G", "roles|postgres|env|prod", "--delimiter", "|"],
        &["-P", "roles:(web|postgres)"],
        &["-I", "*:*end"],
        &["-J", "*:.*end"],
        &["-S", "127.0.0.0/8"],
        &["--type", "pillar_exact", "tier:frontend"],
        &["-C", "N@testgroup or not ( G@env:prod )"],
    ];
    for target in targets {
        let [cached, asked] = [&[][..], &["--ask", "-t", "60"]].map(|flags| {
            let answer = lab
                .saltscope(&["match", "--out", "json"])
                .args(target)
                .args(flags)
                .run();
            answer.expect(0).json()
        });
        assert_eq!(asked["matching"], cached["matching"], "{target:?}");
        assert_eq!(asked["unreachable"], json!([]), "{target:?}");
    }
}
