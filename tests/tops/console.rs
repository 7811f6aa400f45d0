use crate::support::pty::{ENTER, ctrl};
use crate::support::sim::{FOUR, Sim};
use crate::support::transport::write;

const TREE: &str = r#"
[tree]
"salt/top.sls" = "base:\n  'web*':\n    - nginx\n"
"salt/nginx.sls" = ""
"#;

#[test]
fn a_saved_top_file_is_redrawn_and_leads_to_a_dry_run() {
    let sim = Sim::start(FOUR);
    let checkout = sim.home().path().join("salt");
    write(&checkout.join("top.sls"), "base:\n  'web*':\n    - nginx\n");
    write(&checkout.join("nginx.sls"), "");
    let mut console = sim.console(&["top", "--states", checkout.to_str().unwrap()]);
    console.wait_for_row(&["'web*':", " 2 "]);
    write(
        &checkout.join("top.sls"),
        "base:\n  'db*':\n    - nginx\n    - ngnix\n",
    );
    console
        .wait_for_row(&["'db*':", " 1 "])
        .wait_for("no state SLS `ngnix`");
    assert!(!sim.published().iter().any(|it| it != "test.ping"));

    console
        .send("nnkkt")
        .wait_for_row(&["Run state.apply nginx test=True", "1 minion"])
        .wait_for("the master's deployed tree");
    console.decide(ENTER).wait_for("db1");
    sim.wait_for_job("state.apply");
    console.send(&ctrl('c'));
}

#[test]
fn state_names_complete_from_the_roots_without_a_job() {
    let sim = Sim::start(&format!("{FOUR}{TREE}"));
    let mut console = sim.console(&["--no-ping", "sls@nginx"]);
    console
        .wait_for("2 match")
        .send("\rstate.apply ngi\t")
        .wait_for("state.apply nginx");
    assert!(
        !sim.published().iter().any(|it| it.starts_with("cp.")),
        "{:?}",
        sim.published()
    );
}

#[test]
fn stored_keys_win_over_those_of_a_newer_screen() {
    let sim = Sim::start(FOUR);
    write(
        &sim.home().config_dir().join("keys.toml"),
        "[global]\nquit = ['F8', '6']\n",
    );
    let mut console = sim.console(&[]);
    assert_eq!(console.wait_for("connected").send("\x1b[19~").finish(), 0);
}
