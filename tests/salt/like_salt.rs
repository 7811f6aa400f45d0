//! `saltscope salt` beside `salt`, on one lab: the same output, and zero together.

use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;

use regex::Regex;
use saltscope::engine::data::value::Value;

use crate::harness::Group;
use crate::lab::{Lab, release};
use crate::support::{Output, wait_until};

const STATES: &str = "
fine: test.succeed_without_changes
changed: test.succeed_with_changes
{% if pillar.get('fail') %}broken: test.fail_with_changes{% endif %}
";

pub fn groups() -> Vec<Group> {
    let start = || {
        let lab = Lab::builder().minions(&["web1", "web2"]);
        let lab = lab.master_option("gather_job_timeout: 4").start();
        lab.write("master/states/mixed.sls", STATES);
        lab
    };
    vec![group!(start;
        every_option_is_taken_or_explained,
        returns_print_as_in_salt,
        states_print_as_in_salt,
        batches_and_previews_print_as_in_salt,
        the_masters_settings_and_a_saltfile_apply,
        options_reach_the_minion_and_the_job_cache,
        triage_prints_what_lookup_jid_prints,
        a_job_without_a_user_says_what_started_it,
        a_silent_minion_has_salts_line_and_our_cause,
    )]
}

fn both(lab: &Lab, line: &str) -> [Output; 2] {
    let words = shlex::split(line).unwrap();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let ours = lab.saltscope(&["salt"]).args(&words).run();
    [lab.salt("salt", &words), ours]
}

/// Without what differs from run to run.
fn steady(text: &str) -> String {
    static VARYING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\d{20}|\d\d:\d\d:\d\d(\.\d+)?| *\d+\.\d+( m?s\b)?").unwrap());
    VARYING.replace_all(text, "#").into()
}

fn sorted(text: &str) -> Vec<String> {
    let mut lines: Vec<_> = steady(text)
        .lines()
        .map(|line| line.trim_end_matches(',').into())
        .collect();
    lines.sort();
    lines
}

/// Where a line names one minion, the order is fixed too.
fn agree(lab: &Lab, lines: &[&str]) {
    for line in lines {
        let [salt, ours] = both(lab, line);
        if line.starts_with("web1 ") {
            assert_eq!(
                steady(&ours.stdout),
                steady(&salt.stdout),
                "{line}: {}",
                ours.stderr
            );
        } else {
            assert_eq!(
                sorted(&ours.stdout),
                sorted(&salt.stdout),
                "{line}: {}",
                ours.stderr
            );
        }
        assert_eq!(ours.code == 0, salt.code == 0, "{line}: {}", ours.stderr);
    }
}

fn every_option_is_taken_or_explained(lab: &Lab) {
    let help = lab.salt("salt", &["--help"]).stdout;
    let declared = Regex::new(r"(?m)^ {2,4}(-\S.*?)(?:  |$)").unwrap();
    let options: BTreeSet<_> = declared
        .captures_iter(&help)
        .flat_map(|found| found.get(1).unwrap().as_str().split(", "))
        .map(|option| option.split_once([' ', '=']).unwrap_or((option, "")))
        .collect();
    assert!(options.len() > 80, "{options:?}");

    lab.write("Saltfile", "salt: {}");
    let path = |name: &str| lab.dir().join(name).display().to_string();
    let mut refused = Vec::new();
    for (option, placeholder) in options {
        let value = match placeholder {
            "" => None,
            "CONFIG_DIR" => Some(path("master/conf")),
            "SALTFILE" => Some(path("Saltfile")),
            "OUTPUT_FILE" | "LOG_FILE" => Some(path("written")),
            "OUTPUT" => Some("json".into()),
            "STATE_OUTPUT" => Some("mixed_id".into()),
            "STATE_VERBOSE" => Some("False".into()),
            "LOG_LEVEL" | "LOG_LEVEL_LOGFILE" => Some("garbage".into()),
            _ => Some("3".into()),
        };
        let mut words = vec!["salt", "web1", "test.ping", "--preview-target", option];
        words.extend(value.as_deref());
        let output = lab.saltscope(&words).run();
        assert!(
            !output.stderr.contains("Usage:"),
            "{option}: {}",
            output.stderr
        );
        if output.code == 64 && output.stderr.starts_with("saltscope: --") {
            refused.push(option);
        }
    }
    assert_eq!(
        refused.join(" "),
        "--config-dump --hosts --make-token --range --username --versions-report -H -R -T -V"
    );
}

fn returns_print_as_in_salt(lab: &Lab) {
    agree(
        lab,
        &[
            "--version",
            "'*' test.ping",
            "'*' test.ping --out=json --static",
            "-G os:Rocky grains.item os roles --out yaml",
            "web1 test.arg_clean 1 'é ü' '[a, {b: 1.5}]' --out=json --out-indent -1 --stati",
            "web1 grains.item os roles --force-color --show-jid",
            "web1 grains.get roles --out=newline_values_only",
            "web1 cmd.run 'echo a; echo b; exit 3' --out=txt",
            "web1 cmd.run 'exit 3' -v --summary",
            "web1 cmd.run 'exit 3' --static --out=raw",
            "web1 test.ping --out=quiet",
            "web1 test.ping,grains.get ,os",
            "web1 test.echo,nosuch.fun a,b :: --args-separator :: --out=quiet",
            "web1 nosuch.fun",
            "web1 test.ping --async",
            "web1 -d test.echo",
            "nosuch test.ping",
            "nosuch test.ping --out=json --static",
            "nosuch test.ping --async",
            "-L web1,nosuch test.ping -t 1",
            "-L nosuch test.ping -t 1",
        ],
    );

    let file = lab.dir().join("out");
    let line = format!(
        "web1 test.ping --show-jid --out=yaml --out-file {} --out-file-append",
        file.display()
    );
    agree(lab, &[&line]);
    assert_eq!(fs::read_to_string(file).unwrap(), "web1: true\n".repeat(2));
}

fn states_print_as_in_salt(lab: &Lab) {
    agree(
        lab,
        &[
            "web1 state.apply mixed --force-color",
            "web1 state.apply mixed pillar='{fail: true}' --state-output=mixed",
            "web1 state.apply mixed test=True --state-verbose=False --static",
            "web1 state.apply mixed --output-diff -b 1",
            "web1 state.apply nosuch",
        ],
    );
}

fn batches_and_previews_print_as_in_salt(lab: &Lab) {
    agree(
        lab,
        &[
            "'*' test.ping -b 1",
            "'*' cmd.run 'exit 3' -b 100% --out=json",
            "'*' test.ping --batch-safe-limit 2 --batch-safe-size 1",
            "'*' test.ping -b 1 --static --out=json",
            "'*' test.ping -b '' --subset 0",
            "web1 test.ping --subset 1 --failhard",
            "'*' --preview-target",
            "-C 'G@os:Rocky and not web2' --preview-target --out=json",
            "nosuch --preview-target",
        ],
    );
}

fn the_masters_settings_and_a_saltfile_apply(lab: &Lab) {
    let file = "master/conf/master.d/output.conf";
    lab.write(
        file,
        "state_output: terse\nshow_jid: True\ncli_summary: True",
    );
    agree(lab, &["web1 state.apply mixed"]);
    lab.write(file, "output: yaml");
    agree(lab, &["web1 test.ping", "web1 test.ping --out=txt"]);
    fs::remove_file(lab.dir().join(file)).unwrap();

    lab.write(
        "Saltfile",
        "salt:\r\n  output: json\r\n  output_indent: 1\r\n  show_jid: True\r\n",
    );
    let line = format!(
        "web1 test.ping --saltfile {}/Saltfile --out-indent 3",
        lab.dir().display()
    );
    agree(lab, &[&line]);
}

fn options_reach_the_minion_and_the_job_cache(lab: &Lab) {
    let file = lab.dir().join("returned.json");
    let returner = format!("{{filename: {}}}", file.display());
    for flags in [&[][..], &["-b", "1"]] {
        let run = lab.saltscope(&[
            "run",
            "web1",
            "test.echo",
            "hi",
            "--metadata",
            "{ticket: T7}",
        ]);
        let run = run.args(&["--return", "rawfile_json", "--return_kwargs", &returner]);
        run.args(flags).run().expect(0);
    }
    let returned = || fs::read_to_string(&file).unwrap_or_default();
    wait_until("the returner has both", || {
        returned().matches(r#""ticket": "T7""#).count() == 2
    });
    let found = lab.salt(
        "salt-run",
        &[
            "jobs.list_jobs",
            "search_metadata={ticket: T7}",
            "--out=json",
        ],
    );
    assert_eq!(found.json().as_object().unwrap().len(), 2);
}

fn triage_prints_what_lookup_jid_prints(lab: &Lab) {
    for (job, out) in [
        ("state.apply mixed", "highstate"),
        ("grains.item os", "nested"),
    ] {
        let ran = lab.json_run(&format!("run web1 {job}")).run().json();
        let jid = ran["jid"].as_str().unwrap();
        let ours = lab.saltscope(&["triage", jid, "--out", out]).run();
        assert_eq!(
            ours.stdout,
            lab.salt("salt-run", &["jobs.lookup_jid", jid]).stdout
        );
    }
}

fn a_job_without_a_user_says_what_started_it(lab: &Lab) {
    let conf = lab.dir().join("web1/conf");
    lab.salt(
        "salt-call",
        &["-c", conf.to_str().unwrap(), "test.echo", "local"],
    )
    .expect(0);
    let schedule = |words| lab.json_run(&format!("run web1 schedule.{words}")).run();
    schedule("add nightly function=test.version seconds=1").expect(0);
    let listed = |by| {
        lab.saltscope(&[
            "jobs", "--user", by, "--since", "1h", "-n", "1", "--out", "ids",
        ])
        .run()
    };
    wait_until("the schedule has run", || listed("schedule").code == 0);
    schedule("delete nightly").expect(0);
    for by in ["salt-call", "schedule nightly"] {
        let shown = lab.saltscope(&["triage", listed(by).stdout.trim()]).run();
        assert!(
            shown.stdout.contains(&format!("on web1, by {by}, ")),
            "{}",
            shown.stdout
        );
    }
}

fn a_silent_minion_has_salts_line_and_our_cause(lab: &Lab) {
    lab.stop("web2");
    // With `true`, Salt hides the silent minion and exits 0.
    for (flags, is_hidden) in [
        ("-v --summary", false),
        ("--out=json", false),
        ("--hide-timeout", true),
        ("--static --out=json", true),
        ("-b 1", true),
    ] {
        let [salt, ours] = both(lab, &format!("'*' test.ping -t 1 {flags}"));
        ours.complains(1, "unreachable");
        if flags == "--hide-timeout" && release().as_str() > "3008" {
            assert_eq!(ours.stdout, "web1:\n    True\n");
            continue;
        }
        assert_eq!(sorted(&ours.stdout), sorted(&salt.stdout), "{flags}");
        assert_eq!(salt.code == 0, is_hidden, "{flags}");
    }

    // Salt says "Not connected" of a minion whose addresses have no connection to the master.
    let grains = Value::map([("ipv4", Value::list(["203.0.113.7"]))]);
    let cached = if release().as_str() < "3008" {
        Value::map([("grains", grains)])
    } else {
        grains
    };
    fs::write(lab.grains_file("web2"), cached.to_msgpack()).unwrap();
    agree(lab, &["'*' test.ping -t 1 -v --summary"]);
}
