//! Choosing minions where the master's cache, or our own list of keys, is out of date.

use std::fs;

use serde_json::json;

use crate::harness::Group;
use crate::lab::{HeldJob, Lab};
use crate::support::pty::Console;
use crate::support::{outcome, wait_until};

pub fn groups() -> Vec<Group> {
    vec![group!(lab;
        a_stale_pillar_leaves_nobody_out,
        a_minion_is_found_even_if_the_cache_matches_none,
        ask_reaches_the_same_minions_as_salts_own_job,
        a_tuple_previews_as_the_minion_answers,
        an_open_console_sees_files_that_change_with_no_event,
        a_key_deleted_before_its_wave_gets_no_job,
    )]
}

fn lab() -> Lab {
    Lab::builder().minions(&["web1", "web2", "db1"]).start()
}

fn a_stale_pillar_leaves_nobody_out(lab: &Lab) {
    lab.write("master/pillar/web.sls", "tier: backend");
    lab.salt("salt", &["web2", "pillar.items"]).expect(0);
    // Some releases do not cache what `pillar.items` compiles.
    if lab.json_run("match -I tier:frontend").run().json()["matching"] != json!(["web1"]) {
        lab.salt("salt", &["web2", "state.show_top"]);
    }
    let cached = lab.json_run("match -I tier:frontend").run().json();
    assert_eq!(cached["matching"], json!(["web1"]));

    for flags in ["", " -b 1"] {
        let line = format!("run -I tier:frontend test.echo hi{flags}");
        let output = lab.json_run(&line).run();
        assert_eq!(outcome(&output, 0), ["web1 ok yes", "web2 ok yes"]);
        assert_eq!(output.json()["minions"]["web2"]["flags"], json!(["stale"]));
    }
    assert_eq!(lab.runs("db1", "test.echo"), 0);
}

fn a_minion_is_found_even_if_the_cache_matches_none(lab: &Lab) {
    let saved = fs::read(lab.grains_file("db1")).unwrap();
    fs::copy(lab.grains_file("web1"), lab.grains_file("db1")).unwrap();
    let output = lab.json_run("run -G os:Debian test.version").run();
    assert_eq!(outcome(&output, 0), ["db1 ok yes"]);
    assert_eq!(lab.runs("web1", "test.version"), 0);
    fs::write(lab.grains_file("db1"), saved).unwrap();
}

fn ask_reaches_the_same_minions_as_salts_own_job(lab: &Lab) {
    let set = [
        "web2",
        "grains.setval",
        "patch",
        "now",
        "refresh_pillar=False",
    ];
    lab.salt("salt", &set).expect(0);
    lab.salt("salt", &["-C", "G@patch:now or web1", "test.false"]);
    let ours = ["run", "-C", "G@patch:now or web1", "test.true", "--ask"];
    lab.saltscope(&ours).run().expect(0);
    assert_eq!(
        lab.runs("web2", "test.true"),
        lab.runs("web2", "test.false")
    );
}

fn a_tuple_previews_as_the_minion_answers(lab: &Lab) {
    for target in [
        "kernelparams:(*",
        "kernelparams:0:0:*",
        "kernelparams:0:*",
        "osrelease_info:0:*",
    ] {
        let asked = lab.salt("salt", &["web1", "match.grain", target, "--out=txt"]);
        let preview = lab.json_run(&format!("match -G {target}")).run().json();
        let previewed = preview["matching"]
            .as_array()
            .unwrap()
            .contains(&json!("web1"));
        assert_eq!(previewed, asked.stdout.contains("True"), "{target}");
    }
}

fn an_open_console_sees_files_that_change_with_no_event(lab: &Lab) {
    let conf = lab.conf();
    let flags = ["-c", conf.to_str().unwrap(), "--no-ping", "G@os:Rocky"];
    let mut console = Console::start(lab.home(), &flags);
    console.wait_for("2 match");
    lab.add_dead_minion("web3");
    console.wait_for("1 unknown");
    fs::create_dir_all(lab.grains_file("web3").parent().unwrap()).unwrap();
    fs::copy(lab.grains_file("web1"), lab.grains_file("web3")).unwrap();
    console.wait_for("3 match");
    fs::remove_file(lab.dir().join("master/pki/minions/web3")).unwrap();
    console.wait_for("2 match");
}

fn a_key_deleted_before_its_wave_gets_no_job(lab: &Lab) {
    let held = HeldJob::new(lab, "held");
    let flags = ["-b", "2", "--canary", "1", "--out", "json"];
    let rollout = lab.saltscope(&["run", "-L", "web1,web2,db1", "cmd.run", &held.script()]);
    let rollout = rollout.args(&flags).spawn();
    wait_until("the canary runs", || held.runs() == 1);
    fs::remove_file(lab.dir().join("master/pki/minions/web2")).unwrap();
    held.release();
    let expected = ["db1 ok yes", "web1 ok yes", "web2 no_key no no_such_minion"];
    assert_eq!(outcome(&rollout.finish(), 1), expected);
    assert_eq!(held.runs(), 2);
}
