//! From a typed target to a published job, with the test in place of the session.

use std::sync::Arc;

use crossterm::event::Event;

use crate::config::console::Settings;
use crate::engine::fleet::Fleet;

use crate::engine::data::value::Value;
use crate::engine::probing::recipients::Recipients;

use crate::engine::MinionId;
use crate::engine::protocol::master::{Absence, CacheEntry, Keys};
use crate::session::Error;
use crate::session::functions::FetchFunctions;
use crate::session::job::{ChooseRecipients, PublishJob};
use crate::session::target::PreviewTarget;
use crate::ui::Msg;
use crate::ui::testing::{Harness, NOW};

const HOSTILE: &str = "x\x1b[2J\u{202e}日本, or *";

fn console() -> Harness {
    console_of(Settings::default(), &["web1", "web2", "db1", "new1"])
}

/// web2 is unreachable and new1 uncached.
fn console_of(settings: Settings, ids: &[&str]) -> Harness {
    let mut console = Harness::with(settings);
    set_fleet(&mut console, ids);
    console.state.reach.on_minion_seen(&"web1".into(), NOW);
    console.state.reach.silent(&"web2".into(), NOW);
    console.settle();
    console
}

fn set_fleet(console: &mut Harness, ids: &[&str]) {
    let entry = |id: &str| {
        let os = if id.starts_with("web") {
            "Rocky"
        } else {
            "Debian"
        };
        let cached = |value: Value| {
            (id != "new1")
                .then(|| value.to_msgpack())
                .ok_or(Absence::Uncached)
        };
        let grains = Value::map([
            ("os", os.into()),
            ("id", id.into()),
            ("cloud", Value::map([("zone", "a".into())])),
        ]);
        CacheEntry::Split {
            grains: cached(grains),
            pillar: cached(Value::map([("db", "hunter2".into())])),
            pillarenv: None,
        }
    };
    let fleet = Fleet::new(ids.iter().map(|id| (MinionId::from(*id), entry(id))));
    let keys = Keys {
        accepted: fleet.ids().iter().cloned().collect(),
        ..Keys::default()
    };
    console
        .state
        .set_fleet(Arc::new(fleet), Arc::new(keys), Ok(()));
}

impl Harness {
    /// Answers everything up to the review. No minion answers a question.
    fn settle(&mut self) -> &mut Self {
        self.compute()
            .answer(|it: PreviewTarget, state| Ok(state.query(it.target).preview().into()))
            .answer(|it: ChooseRecipients, state| {
                Ok(Recipients::choose(&it.preview, it.mode, None, &state.keys).unwrap())
            })
    }

    fn enter(&mut self, text: &str) -> &mut Self {
        self.type_in(text).settle()
    }

    fn review(&mut self, target: &str, line: &str) -> &mut Self {
        self.enter(target)
            .press("enter")
            .enter(line)
            .press("enter")
            .settle()
    }

    /// The target and function of each job sent since the last call, marked if it is a dry run.
    fn published(&mut self) -> Vec<String> {
        let describe = |PublishJob { recipients, call }| {
            let test = call.keyword("test").map_or("", |_| " test");
            format!("{} {}{test}", recipients.target, call.fun)
        };
        let jobs = self.take::<PublishJob>().into_iter();
        jobs.map(|task| describe(task.command)).collect()
    }
}

#[test]
fn the_answer_for_an_earlier_mode_is_dropped() {
    let mut console = console();
    let stale = console
        .review("G@os:Rocky", "test.ping")
        .press("B")
        .answer(|it: PreviewTarget, state| Ok(state.query(it.target).preview().into()))
        .take::<ChooseRecipients>()
        .remove(0);
    let broadcast = Recipients::choose(
        &stale.command.preview,
        stale.command.mode,
        None,
        &console.state.keys,
    );
    console
        .decide("B")
        .send((stale.answer)(Ok(broadcast.unwrap())));
    assert!(console.decide("enter").published().is_empty());
    console.settle().sees("Run test.ping").sees_no("Broadcast");
}

#[test]
fn esc_from_a_published_job_does_not_reach_its_review() {
    let mut console = console();
    console
        .review("web1", "test.ping")
        .decide("enter")
        .sees("Sending the job");
    console.press("esc").sees("╭ minions").sees_no("review ❯");
}

#[test]
fn the_screens_from_target_to_review() {
    let mut loading = Harness::default();
    insta::assert_snapshot!("loading", loading.screen(80, 24));
    let mut console = console();
    insta::assert_snapshot!("empty", console.screen(80, 24));
    console.enter("G@os:Rocky and not db1").survives_any_size();
    insta::assert_snapshot!("target", console.screen(80, 24));
    insta::assert_snapshot!("target_wide", console.screen(140, 20));
    console.press("ctrl-g").settle().survives_any_size();
    insta::assert_snapshot!("browse", console.screen(80, 24));
    console
        .press("esc enter")
        .enter("cmd.run 16:34 ")
        .survives_any_size();
    insta::assert_snapshot!("function", console.screen(80, 24));
    console.press("enter").settle().survives_any_size();
    insta::assert_snapshot!("review", console.screen(80, 24));
}

#[test]
fn a_master_that_is_down_still_previews_and_takes_no_job() {
    let mut console = console();
    console.state.bus_down("Start salt-master.".into(), NOW);
    console
        .enter("web*")
        .sees("2 match (1 unreachable)")
        .sees("Start salt-master.")
        .survives_any_size();
    console
        .review("", "test.ping")
        .press("enter")
        .sees("Nothing was sent");
    assert!(console.published().is_empty());
}

#[test]
fn a_half_typed_target_keeps_the_last_list_and_cannot_be_run() {
    let mut console = console();
    console
        .enter("web*")
        .enter(" and")
        .sees("2 match")
        .sees("web2");
    console
        .press("enter")
        .sees("not valid yet")
        .sees_no("function");
    console
        .press("ctrl-u")
        .type_in("web* or")
        .press("enter")
        .sees("not valid yet");
}

#[test]
fn keys_that_outrun_the_preview_land_in_the_next_field() {
    let mut console = console();
    console
        .enter("*")
        .press("ctrl-u")
        .type_in("db1")
        .press("enter")
        .type_in("test.ping")
        .press("enter enter");
    assert!(
        console.published().is_empty(),
        "an Enter before the review is drawn is ignored"
    );
    assert_eq!(
        console.settle().decide("enter").published(),
        ["db1 test.ping"]
    );
}

#[test]
fn a_held_enter_key_publishes_nothing() {
    let mut console = console();
    console.review("web1", "test.ping").wait(500);
    for _ in 0..60 {
        console.wait(33).press("enter").settle();
    }
    assert!(
        console
            .wait(3000)
            .sees("Nothing was sent")
            .published()
            .is_empty()
    );
    assert_eq!(console.press("enter enter enter").published().len(), 1);
}

#[test]
fn no_key_after_a_dry_run_publishes() {
    let mut console = console();
    console
        .review("web*", "state.apply nginx")
        .decide("t")
        .decide("t")
        .decide("enter");
    assert_eq!(console.published(), ["web* state.apply test"]);
}

#[test]
fn a_review_masks_secrets_at_any_depth_and_shows_a_grains_name() {
    console()
        .review("web1", "grains.setval key=rack val='{token: abc}'")
        .sees("key='rack'")
        .sees("{'token': '********'}");
}

#[test]
fn enter_takes_a_completion_in_read_only_mode() {
    let mut console = console();
    console.state.master.read_only = true;
    console
        .enter("web")
        .press("tab")
        .settle()
        .press("enter")
        .settle()
        .sees("1 match");
}

#[test]
fn a_wide_run_that_may_change_things_needs_its_count() {
    let wide = || {
        console_of(
            Settings {
                confirm_above: 1,
                ..Settings::default()
            },
            &["web1", "web2"],
        )
    };
    assert_eq!(
        wide()
            .review("web*", "test.ping")
            .decide("enter")
            .published()
            .len(),
        1
    );

    let mut console = wide();
    console.review("web*", "state.apply nginx").decide("t");
    console.press("esc");
    console
        .decide("enter")
        .press("enter 3 enter")
        .sees("type 2 to confirm")
        .survives_any_size();
    assert_eq!(console.published(), ["web* state.apply test"]);
    assert_eq!(
        console.press("ctrl-u 2 enter").published(),
        ["web* state.apply"]
    );
}

#[test]
fn a_paste_never_submits() {
    let mut console = console();
    console
        .send(Msg::Input(Event::Paste("web1\r\nor\ndb1\r".into())))
        .settle();
    console
        .sees("web1 or db1")
        .sees("2 match")
        .sees_no("function");
}

#[test]
fn read_only_mode_offers_nothing_that_publishes() {
    let mut console = console();
    console.state.master.read_only = true;
    console
        .enter("web*")
        .sees_no("ping")
        .press("enter")
        .sees("Read-only")
        .sees_no("function ❯");
}

#[test]
fn one_key_applies_a_fix() {
    console()
        .enter("(web1 or db1)")
        .press("ctrl-t")
        .settle()
        .sees("❯ ( web1 or db1 )")
        .sees("2 match");
}

#[test]
fn completion_goes_from_a_path_to_a_value() {
    let mut console = console();
    console
        .enter("G@clou")
        .press("tab")
        .settle()
        .sees("G@cloud:")
        .sees("zone")
        .survives_any_size();
    console
        .press("enter")
        .settle()
        .press("enter")
        .settle()
        .sees("G@cloud:zone:a")
        .sees("3 match");
}

#[test]
fn pillar_values_are_masked_until_asked_for() {
    let mut console = console();
    console
        .enter("I@db:")
        .press("tab")
        .settle()
        .sees_no("hunter2");
    console
        .press("esc ctrl-u")
        .enter("web1 and I@db:h*")
        .sees("1 match");
    assert!(!console.screen(120, 50).contains("hunter2"));
    assert!(console.press("esc p").screen(120, 50).contains("hunter2"));
}

#[test]
fn the_browser_adds_and_excludes_a_value() {
    let mut console = console();
    console
        .press("ctrl-g")
        .settle()
        .press("right -")
        .settle()
        .sees("❯ not G@os:Rocky")
        .sees("1 match");
    console
        .press("enter")
        .settle()
        .sees("not G@os:Rocky and G@os:Debian")
        .sees("╭ minions");
}

#[test]
fn the_list_filters_hides_marks_and_copies() {
    let mut console = console();
    console
        .enter("web*")
        .press("esc v")
        .type_in("no m")
        .press("enter")
        .sees_no("db1");
    console
        .press("/")
        .enter("b1")
        .sees_no("web2")
        .press("enter space y enter")
        .sees("L@web1");
    assert_eq!(console.copied(), "web1\n");
}

#[test]
fn a_marked_minion_that_the_target_rules_out_is_not_run() {
    console()
        .enter("web*")
        .press("esc G space enter")
        .sees("rules out")
        .sees_no("function ❯");
}

#[test]
fn the_cursor_stays_with_its_minion_as_rows_move() {
    let mut console = console();
    console.enter("web*").press("down").sees("╭ web1");
    console.state.reach.on_minion_seen(&"web2".into(), NOW);
    console.sees("╭ web1");
    set_fleet(&mut console, &["web0", "web1", "web2"]);
    console.settle().sees("3 match").sees("╭ web1");
}

#[test]
fn a_hostile_id_stays_text_and_selects_only_itself() {
    let mut console = console_of(Settings::default(), &[HOSTILE, "web1"]);
    console
        .sees(r"x\x1b[2J\u202e")
        .press("esc G space t")
        .settle()
        .sees("1 match")
        .survives_any_size();
    assert!(!console.screen(200, 50).contains(['\x1b', '\u{202e}']));
}

#[test]
fn the_ascii_fallback_draws_nothing_else() {
    let mut console = console_of(
        Settings {
            ascii: true,
            ..Settings::default()
        },
        &["web1", "web2", "db1"],
    );
    let screen = console.enter("web* or db1").screen(80, 24);
    assert!(screen.is_ascii() && !screen.contains('?'), "{screen}");
}

#[test]
fn no_number_of_escapes_turns_a_command_into_text() {
    for escapes in ["esc", "esc esc", "esc esc esc"] {
        let mut console = console();
        console
            .enter("web*")
            .press(escapes)
            .sees("keys go to the list; i edits");
        console
            .press("b")
            .sees("`b` does nothing here. Press i to edit the target.")
            .sees_no("web*b");
        console
            .press("i")
            .enter("1")
            .sees("web*1")
            .sees_no("keys go to the list");
    }
}

#[test]
fn a_failed_fetch_is_reported_on_its_own_screen() {
    let mut console = console();
    console.enter("web1").press("enter ctrl-g esc");
    console.answer(|it: FetchFunctions, _| Err(Error::NoFunctions(it.0)));
    console
        .sees_no("did not answer")
        .press("enter")
        .sees("web1 did not answer");
}

#[test]
fn the_tabs_fit_in_80_columns_beside_every_alert() {
    let mut console = console();
    console.state.master.name = "salt-master-01.example.com".into();
    console.state.master.read_only = true;
    let keys = Keys {
        pending: ["new2".into()].into(),
        ..Keys::default()
    };
    console
        .state
        .set_fleet(console.state.fleet.clone(), Arc::new(keys), Ok(()));
    console
        .sees(" salt")
        .sees("read-only")
        .sees("1 key")
        .sees("Target")
        .sees("Fleet");
}

#[test]
fn a_minion_that_goes_silent_moves_to_the_top_of_an_open_review() {
    let mut console = console();
    console.review("L@web1,db1", "test.ping").sees("▌● web1");
    console.state.reach.silent(&"db1".into(), NOW);
    console.sees("▌⊘ db1");
}

#[test]
fn a_tab_that_comes_before_its_completions_still_counts() {
    let mut console = console();
    console
        .enter("G@os:")
        .press("tab")
        .settle()
        .sees("Debian")
        .sees("enter choose");
    console
        .type_in("R")
        .press("tab")
        .settle()
        .sees("target ❯ G@os:Rocky")
        .sees("enter run");
}
