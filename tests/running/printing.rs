//! The output flags, and `saltscope salt`. `tests/salt/like_salt.rs` compares that with Salt.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use saltscope::engine::protocol::jid::Jid;

use crate::support::sim::{FOUR, Sim};
use crate::support::{Output, files_under, words};

fn sim(more: &str) -> Sim {
    Sim::start(&format!("{FOUR}{more}"))
}

fn run(sim: &Sim, line: &str) -> Output {
    sim.saltscope(&words(line)).run()
}

const DRY_RUNS: &str = r#"
    [[minions]]
    ids = ["app{01..20}"]
    rules = [{ fun = "state.apply", returns."file_|-motd_|-motd_|-managed" = { result = true, changes.diff = "new", comment = "Updated" } }]
    [[minions]]
    ids = ["app21"]
    rules = [{ fun = "state.apply", retcode = 2, returns."pkg_|-vim_|-vim_|-installed" = { result = false, changes = {}, comment = "No" } }]
"#;

#[test]
fn equal_returns_are_printed_once_and_a_state_run_ends_with_a_table() {
    let sim = sim(DRY_RUNS);
    let table = "
OUTCOME       MINIONS  STATE                ON
failed              1  vim (pkg.installed)  app21
changed            20  motd (file.managed)  app01, app02, app03 and 17 more
";
    for (line, times) in [
        ("run app* state.apply", 20),
        ("run app* state.apply -b 7", 20),
        ("run app* state.apply --group", 1),
        ("triage last", 20),
        ("triage last --group", 1),
    ] {
        let output = run(&sim, line);
        let text = &output.expect(1).stdout;
        assert_eq!(text.matches("Updated").count(), times, "{line}\n{text}");
        assert!(text.contains(table), "{line}\n{text}");
        assert_eq!(text.contains("app08 and 12 more  ok"), times == 1, "{text}");
    }
    let terse = run(&sim, "run app21 state.apply --state-output terse");
    assert!(terse.stdout.contains("Result: Failed"), "{}", terse.stdout);
    terse.complains(1, "vim (pkg.installed)");
}

#[test]
fn the_flags_leave_our_json_as_it_is() {
    let sim = sim("");
    let flags = "-v --summary --progress --static --out-indent -1";
    let output = run(&sim, &format!("run web* test.ping --out json {flags}"));
    assert_eq!(output.json()["minions"]["web2"]["return"], true);
    assert_eq!(output.stdout.lines().count(), 1);
    for note in [
        "Executing job with jid",
        "# of minions returned: 2",
        "#] 2 ok",
    ] {
        output.complains(0, note);
    }
    run(&sim, "run web* test.ping --out json --group").complains(64, "--out text");
}

#[test]
fn a_file_is_opened_before_anything_is_sent() {
    let sim = sim("");
    let file = sim.home().path().join("out");
    fs::write(&file, "old and longer than the new\n").unwrap();
    let to = |path: &str, more| {
        run(
            &sim,
            &format!("run web1 test.true --out yaml --out-file {path}{more}"),
        )
    };
    to("/no/such/folder/out", "").complains(74, "Nothing was sent");
    assert!(sim.ran("test.true").is_empty());
    to(file.to_str().unwrap(), " -b 1 --async").expect(64);
    assert!(fs::read_to_string(&file).unwrap().starts_with("old"));
    for more in ["", " --out-file-append"] {
        assert_eq!(to(file.to_str().unwrap(), more).expect(0).stdout, "");
    }
    assert_eq!(fs::read_to_string(file).unwrap(), "web1: true\n".repeat(2));
}

#[test]
fn a_preview_runs_nothing_and_keeps_the_last_job() {
    let sim = sim("");
    run(&sim, "run db1 test.true").expect(0);
    assert_eq!(
        run(&sim, "run web* test.false --preview-target").stdout,
        "web1\nweb2\n"
    );
    assert_eq!(
        run(&sim, "salt -C job@last:ok --preview-target").stdout,
        "- db1\n"
    );
    assert!(sim.ran("test.false").is_empty());
}

#[test]
fn a_job_of_several_functions_keeps_its_secrets_and_its_options() {
    let sim = sim("");
    let job = "test.ping,shadow.set_password , bob hunter2 --return_kwargs {password:\tswordfish}";
    let ran = run(&sim, &format!("run web* {job} -b 1"));
    let listed = run(&sim, "jobs --out json");
    assert_eq!(listed.json()["jobs"][0]["args"], "bob ********");
    let stored = files_under(&sim.home().state_dir()).into_iter();
    let stored: String = stored
        .map(|file| fs::read_to_string(file).unwrap())
        .collect();
    for secret in ["hunter2", "swordfish"] {
        let packed = format!("{:?}", secret.as_bytes()).replace([' ', '[', ']'], "");
        assert!(
            !ran.stderr.contains(secret) && !stored.contains(&packed),
            "{secret}"
        );
    }
    run(&sim, "run web1 test.ping,test.echo hi").complains(64, "put `,` between");
}

#[test]
fn salts_exit_status_hides_a_failure_but_ours_never_hides_a_silence() {
    let sim = sim("[[minions]]\nids = ['db1']\npower = 'down'
        [[minions]]\nids = ['web2']\nrules = [{ fun = 'test.echo', retcode = 3 }]
        [[minions]]\nids = ['mac1']\ncached_grains.os = 'Rocky'");
    let settings = sim.conf().join("master.d");
    fs::create_dir_all(&settings).unwrap();
    fs::write(settings.join("quick.conf"), "gather_job_timeout: 1").unwrap();
    for (line, code, has_line, note) in [
        ("web* test.echo hi", 1, false, "non-zero exit code"),
        ("web* test.echo hi --static", 0, false, "a minion failed"),
        ("db1 test.ping", 1, true, "unreachable"),
        ("db1 test.ping --hide-timeout", 1, false, "unreachable"),
        ("db1 test.ping --static", 1, false, "unreachable"),
        ("-G os:Rocky test.ping", 1, true, "not matching"),
        (
            "-G os:Rocky test.ping --hide-timeout",
            0,
            false,
            "not matching",
        ),
    ] {
        let output = run(&sim, &format!("salt -t 1 {line}"));
        output.complains(code, note);
        assert_eq!(
            output.stdout.contains("Minion did not return"),
            has_line,
            "{line}"
        );
    }
}

#[test]
fn a_link_named_salt_reads_standard_input_and_the_saltfile() {
    let sim = sim("");
    let home = sim.home().path();
    symlink(env!("CARGO_BIN_EXE_saltscope"), home.join("salt")).unwrap();
    let saltfile = format!(
        "salt:\n  config_dir: {}\n  output: txt\n",
        sim.conf().display()
    );
    fs::write(home.join("Saltfile"), saltfile).unwrap();
    let mut salt = Command::new(home.join("salt"));
    salt.args(["web1", "--args-stdin"])
        .current_dir(home)
        .env_clear()
        .envs(sim.home().env());
    let mut child = salt
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(b"test.echo\r\ntwo words\r\n")
        .unwrap();
    assert_eq!(
        child.wait_with_output().unwrap().stdout,
        b"web1: two words\n"
    );
}

#[test]
fn salts_values_for_off_and_its_variables_are_read() {
    let sim = sim("");
    let off = [
        "--subset",
        "0",
        "-b",
        "",
        "--out-file=",
        "--batch-safe-limit",
        "-1",
    ];
    let salt = sim.saltscope(&words("salt web* test.echo text=1.10 --out=txt --static"));
    let output = salt.args(&off).env("SALT_NO_PARSE", "text").run();
    assert_eq!(output.expect(0).stdout, "web1: 1.10\nweb2: 1.10\n");
    run(&sim, "salt web* test.ping --subset 1 --summary --out=txt")
        .complains(0, "did not return: 0");
}

#[test]
fn no_option_is_lost_behind_two_dashes() {
    let sim = sim("");
    let saltfile = sim.home().path().join("Saltfile");
    fs::write(&saltfile, "salt: {batch: 1, subset: 0, demo: true}").unwrap();
    let salt = sim.saltscope(&words("salt web* test.true --args-separator --"));
    let output = salt.env("SALT_SALTFILE", &saltfile).run();
    output.complains(0, "`demo` is not an option of salt");
    assert_eq!(output.stdout.matches("Executing run on").count(), 2);

    fs::write(&saltfile, "--preview-target").unwrap();
    let mut salt = sim
        .saltscope(&words("salt --args-stdin web1 test.echo -- x"))
        .into_command();
    let output = salt
        .stdin(fs::File::open(saltfile).unwrap())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(64));
    assert!(sim.ran("test.echo").is_empty());
}

#[test]
fn a_job_without_a_command_suggests_run() {
    let output = run(&sim(""), "* cmd.run secret");
    output.complains(64, "saltscope run '*' cmd.run ...");
    assert!(!output.stderr.contains("secret"));
}

#[test]
fn jobs_are_listed_by_their_time() {
    let sim = sim("");
    let [old, new] = [(); 2].map(|()| run(&sim, "run web1 test.true --async").stdout);
    let time = new
        .trim()
        .parse::<Jid>()
        .unwrap()
        .time()
        .unwrap()
        .timestamp();
    let listed = |flags: &str| run(&sim, &format!("jobs --out ids {flags}")).stdout;
    assert_eq!(listed(&format!("--since {time}")), new);
    assert_eq!(listed(&format!("--since yesterday --until {time}")), old);
    assert_eq!(listed("--until 12h"), "");
    run(&sim, "jobs --since today --until 3d").complains(64, "swap them");
    run(&sim, "jobs --since soon").complains(64, "such as 30m");
}
