//! Chosen canaries, the hold, and rollouts that another account opens or takes over.

use serde_json::json;

use crate::support::pty::{Console, ENTER, F4};
use crate::support::sim::{Act, Sim};
use crate::support::{Child, Home, Output, Saltscope, Signal, wait_until, words};

const FLEET: &str = r#"
[[minions]]
ids = ["db1", "web{1..3}"]
[[minions]]
ids = ["web1"]
rules = [{ fun = "cmd.run", fate = "hangs" }, { fun = "state.apply", retcode = 2 }]
"#;

fn run(sim: &Sim, line: &str) -> Output {
    sim.saltscope(&words(line)).run()
}

fn by(home: &Home, sim: &Sim, line: &str) -> Saltscope {
    home.saltscope(&sim.flags().each_ref().map(String::as_str))
        .args(&words(line))
}

/// It has run on db1, and hangs on web1. Returns its process and its id.
fn under_way(sim: &Sim) -> (Child, String) {
    let rollout = sim.saltscope(&words("run * cmd.run true -b 1")).spawn();
    wait_until("web1 runs it", || sim.ran("cmd.run").len() == 2);
    (
        rollout,
        run(sim, "jobs --fun cmd.run --out ids")
            .stdout
            .trim()
            .into(),
    )
}

#[test]
fn chosen_canaries_go_first_and_the_rest_hold() {
    let sim = Sim::start(FLEET);
    run(&sim, "run * test.arg --canary-on mail*").complains(64, "none of the chosen canaries");
    run(&sim, "run * test.arg --canary-on web[23] --canary 1 --hold")
        .complains(75, "3 minions never started; go on with: saltscope resume");
    assert_eq!(sim.ran("test.arg"), ["web2"]);
    let triage = run(&sim, "triage last").stdout;
    assert!(
        triage.contains("holds after its canaries; go on with: saltscope resume"),
        "{triage}"
    );
    run(&sim, "resume").expect(0);
    assert_eq!(sim.ran("test.arg").len(), 4);
}

#[test]
fn those_that_failed_the_dry_run_go_last() {
    let sim = Sim::start(FLEET);
    run(&sim, "run web* state.apply app test=True").expect(1);
    run(&sim, "run web* state.apply app -b 1").complains(1, "order: web2, web3, web1");
    run(&sim, "run web* state.apply app -b 1").complains(1, "order: web1, web2, web3");
}

#[test]
fn another_account_sees_the_target_as_typed() {
    let sim = Sim::start(crate::support::sim::FOUR);
    run(&sim, "run -G os:Rocky test.arg").expect(0);
    let jobs = by(&Home::new(), &sim, "jobs --out json").run().json();
    assert_eq!(jobs["jobs"][0]["target"], json!("os:Rocky"));
}

#[test]
fn an_owner_that_wakes_after_the_takeover_starts_nothing() {
    let (sim, colleague) = (Sim::start(FLEET), Home::new());
    let (owner, id) = under_way(&sim);
    owner.signal(Signal::SIGSTOP);
    sim.act(Act::Finish("web1".into()));
    by(&colleague, &sim, &format!("resume {id} --yes"))
        .run()
        .expect(0);
    owner.signal(Signal::SIGCONT);
    owner.finish().complains(75, "has taken the rollout over");
    assert_eq!(sim.ran("cmd.run"), ["db1", "web1", "web2", "web3"]);
}

#[test]
fn of_two_who_take_over_at_once_one_does() {
    let (sim, homes) = (Sim::start(FLEET), [Home::new(), Home::new()]);
    let (owner, id) = under_way(&sim);
    owner.signal(Signal::SIGKILL);
    sim.act(Act::Finish("web1".into()));
    let takers = homes
        .each_ref()
        .map(|home| by(home, &sim, &format!("resume {id} --yes")).spawn());
    let mut codes = takers.map(|it| it.finish().code);
    codes.sort_unstable();
    assert_eq!(codes, [0, 75]);
    assert_eq!(sim.ran("cmd.run"), ["db1", "web1", "web2", "web3"]);
}

#[test]
fn an_aborted_rollout_or_one_with_expired_jobs_is_not_taken_over() {
    let (sim, colleague) = (Sim::start(FLEET), Home::new());
    let start = || {
        run(&sim, "run * test.arg --hold --out json")
            .expect(75)
            .json()["jid"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let aborted = start();
    run(&sim, "resume --abort");
    by(&colleague, &sim, &format!("resume {aborted} --yes"))
        .run()
        .complains(2, "nothing is left");

    let id = start();
    for path in crate::support::files_under(&sim.dir().join("cache/jobs")) {
        if path.ends_with("jid") && std::fs::read_to_string(&path).is_ok_and(|jid| jid < id) {
            std::fs::remove_dir_all(path.parent().unwrap()).unwrap();
        }
    }
    by(&colleague, &sim, &format!("resume {id} --yes"))
        .run()
        .complains(77, "which minions got the job");
}

#[test]
fn an_owner_does_not_trust_a_claim_that_is_gone_or_damaged() {
    let (sim, jobs) = (Sim::start(FLEET), "cache/jobs");
    let id = run(&sim, "run * test.arg --hold --out json")
        .expect(75)
        .json()["jid"]
        .as_str()
        .unwrap()
        .to_owned();
    by(&Home::new(), &sim, &format!("resume {id} --yes"))
        .run()
        .expect(0);
    let is_claim = |path: &std::path::PathBuf| {
        std::fs::read_to_string(path).is_ok_and(|jid| jid == format!("{id}_1"))
    };
    let claim = crate::support::files_under(&sim.dir().join(jobs))
        .into_iter()
        .find(is_claim)
        .unwrap()
        .with_file_name(".load.p");
    let whole = std::fs::read(&claim).unwrap();
    std::fs::write(&claim, "damaged").unwrap();
    run(&sim, "resume").complains(64, "whether a colleague took");
    std::fs::rename(sim.dir().join(jobs), sim.dir().join("expired")).unwrap();
    run(&sim, "resume").complains(64, "whether a colleague took");

    // Once it has seen the claim, it remembers.
    std::fs::rename(sim.dir().join("expired"), sim.dir().join(jobs)).unwrap();
    std::fs::write(&claim, whole).unwrap();
    run(&sim, "triage last").expect(0);
    std::fs::remove_dir_all(sim.dir().join(jobs)).unwrap();
    run(&sim, &format!("resume {id} --yes")).expect(2);
    assert_eq!(sim.ran("test.arg").len(), 4);
}

#[test]
fn a_hold_that_nobody_has_seen_outlasts_a_resume() {
    let sim = Sim::start(FLEET);
    let owner = sim
        .saltscope(&words("run * cmd.run true --canary-on web1 --hold"))
        .spawn();
    wait_until("the canary runs", || sim.ran("cmd.run").len() == 1);
    owner.signal(Signal::SIGKILL);
    sim.act(Act::Finish("web1".into()));
    run(&sim, "triage last --wait");
    run(&sim, "resume").complains(75, "holds after its canaries");
    assert_eq!(sim.ran("cmd.run"), ["web1"]);
}

#[test]
fn the_console_watches_a_colleagues_rollout_and_takes_it_over() {
    let (sim, colleague) = (Sim::start(FLEET), Home::new());
    let mut console = Console::start(&colleague, &sim.flags().each_ref().map(String::as_str));
    console.wait_for("connected").send(F4);
    let (owner, _) = under_way(&sim);
    console
        .wait_until("its waves are one row", |screen| {
            screen.contains("╭ 1 job ") && screen.contains("1 ok")
        })
        .send(ENTER)
        .wait_for("2 minions left");
    owner.signal(Signal::SIGKILL);
    sim.act(Act::Finish("web1".into()));
    console
        .wait_for("2 ok")
        .send("c")
        .wait_for("still to run it: web2, web3")
        .decide("y");
    console.wait_for("4 ok").wait_for("Ended");
    assert_eq!(sim.ran("cmd.run"), ["db1", "web1", "web2", "web3"]);
}

#[test]
fn the_console_opens_with_a_notice_of_an_interrupted_rollout() {
    let sim = Sim::start(FLEET);
    let (owner, id) = under_way(&sim);
    owner.signal(Signal::SIGHUP);
    owner.finish().expect(130);
    sim.console(&[])
        .wait_for(&format!("Your rollout {id} is unfinished"));
}

#[test]
fn a_mark_in_the_plan_makes_a_canary() {
    let sim = Sim::start(FLEET);
    let mut console = sim.console(&["*"]);
    console
        .wait_for("4 match")
        .send(ENTER)
        .wait_for("function")
        .send("test.arg\r")
        .wait_for("b batches");
    console
        .send("b")
        .wait_for("Start on 4")
        .send("ljj ")
        .wait_for("web2 first");
    console
        .send("hjjjj\r")
        .wait_for("then a hold")
        .send("g")
        .decide(ENTER)
        .wait_for("The canaries have succeeded");
    assert_eq!(sim.ran("test.arg"), ["web2"]);
    console.decide("c").wait_for("4 ok");
}
