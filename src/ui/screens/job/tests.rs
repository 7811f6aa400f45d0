use std::sync::Arc;

use crate::engine::data::value::Value;
use crate::engine::data::yaml::load;
use crate::engine::job::{Cause, Job, Row};
use crate::engine::protocol::event::{Event, Load};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, WireTarget};
use crate::ui::testing::{Harness, NOW};

fn jid() -> Jid {
    Jid::at(NOW)
}

fn opened(call: Call, rows: impl IntoIterator<Item = Row>) -> Harness {
    let rows = Vec::from_iter(rows);
    let mut load = Load::new(jid(), WireTarget::list([]), call, "root");
    load.minions.extend(rows.iter().map(|row| row.id.clone()));
    let mut job = Job::from_load(load, NOW);
    job.typed_target = Some("web*".into());
    for row in rows {
        job.put(row);
    }
    let mut console = Harness::default();
    console.state.keep(job);
    console.ask(|cx| super::open(jid(), cx));
    console
}

fn pending(count: usize) -> impl Iterator<Item = Row> {
    (1..=count).map(|number| Row::pending(format!("web{number:02}").into()))
}

fn arrives(console: &mut Harness, number: usize, value: Value, retcode: i64) {
    let id = format!("web{number:02}");
    let fields = [
        ("id", id.as_str().into()),
        ("jid", jid().as_str().into()),
        ("retcode", retcode.into()),
        ("return", value),
    ];
    let event = Event::new(format!("salt/job/{}/ret/{id}", jid()), Value::map(fields));
    console.state.on_event(Arc::new(event), NOW);
}

/// Web 1 to 9 succeed, 10 to 12 fail in two ways, and two more are silent.
fn highstate() -> Harness {
    let silent = [("web13", Cause::Silent), ("web14", Cause::StaleCache)];
    let rows = pending(12).chain(silent.map(|(id, cause)| Row::because(id.into(), cause)));
    let mut console = opened(Call::new("state.apply", ["nginx".into()]), rows);
    for number in 1..=12 {
        let (ok, why, then) = match number {
            ..10 => (true, "Running", "Passed"),
            10 | 11 => (
                false,
                "Port 80 is taken",
                "One or more requisite failed: nginx.service",
            ),
            _ => (
                false,
                "No such unit",
                "One or more requisite failed: nginx.service",
            ),
        };
        let run = format!(
            r#"
pkg_|-package_|-nginx_|-installed: {{result: true, changes: {{}}, comment: Present, duration: {number}00, __run_num__: 0}}
file_|-conf_|-/etc/nginx.conf_|-managed: {{result: true, changes: {{diff: "@@ -1 +1 @@\n-workers 2\n+workers 4"}}, comment: Updated, __run_num__: 1}}
service_|-service_|-nginx_|-running: {{result: {ok}, changes: {{}}, comment: {why}, __run_num__: 2}}
cmd_|-smoke_|-smoke_|-run: {{result: {ok}, changes: {{}}, comment: "{then}", __run_num__: 3}}"#
        );
        arrives(
            &mut console,
            number,
            load(&run).unwrap(),
            if ok { 0 } else { 2 },
        );
    }
    console.compute();
    console
}

#[test]
fn each_view_at_two_sizes() {
    let mut console = highstate();
    insta::assert_snapshot!("minions", console.screen(80, 24));
    insta::assert_snapshot!("minions_wide", console.screen(140, 30));
    insta::assert_snapshot!("silent", console.press("down down down").screen(80, 24));
    insta::assert_snapshot!("diff_of_groups", console.press("tab d").screen(80, 24));
    insta::assert_snapshot!("failed_states", console.press("esc tab").screen(80, 24));
    for keys in ["tab", "tab", "enter f", "esc i"] {
        console.press(keys).survives_any_size();
    }
}

#[test]
fn esc_goes_back_through_each_screen_that_was_visited() {
    let mut console = highstate();
    console.press("tab F6 F4 F3").sees("5 groups");
    console.press("esc").sees("time (UTC)");
    console.press("esc").sees("The bus is quiet");
    console.press("esc").sees("5 groups");
    console.press("esc").sees("target ❯");
}

#[test]
fn there_may_be_no_job() {
    let mut console = Harness::default();
    console.press("F3").sees("No job yet");
    console.state.load_and_probe(&jid());
    console
        .ask(|cx| super::open(jid(), cx))
        .sees("from the job cache");
    console.state.job_read(&jid(), Ok(None), None, NOW);
    console.sees("the master has no job").survives_any_size();
}

#[test]
fn arrivals_change_their_rows_and_leave_the_selection() {
    let mut console = opened(Call::new("cmd.run", []), pending(3));
    console.press("down").sees("3 pending");
    arrives(&mut console, 3, "no \x1b[2J".into(), 1);
    arrives(&mut console, 1, "yes".into(), 0);
    console
        .sees("✗ web03  no")
        .sees(r"no \x1b[2J")
        .sees("1 pending");
    assert_eq!(console.press("Y").copied(), "web02");
}

#[test]
fn a_group_a_state_or_the_marked_are_chosen_alike() {
    let mut console = highstate();
    assert_eq!(console.press("tab down Y").copied(), "web10,web11");
    console
        .press("o")
        .sees("2 minions of the group")
        .press("esc");
    assert_eq!(console.press("tab Y").copied(), "web10,web11,web12");
    assert_eq!(
        console.press("tab space down space Y").copied(),
        "web10,web12"
    );
    console.press("t").sees("L@web10,web12");
    console
        .press("F3 g T")
        .sees(&format!("job@{}:failed", jid()));
}

#[test]
fn the_filter_takes_ids_statuses_and_text() {
    let mut console = highstate();
    console
        .type_in("/Service Failed")
        .sees("3 minions")
        .press("esc");
    console.type_in("/unreach").sees("1 minion ").press("esc");
    console.type_in("/web0").sees("9 minions");
}

#[test]
fn a_large_return_is_laid_out_aside_and_then_searched() {
    let mut console = opened(Call::new("pkg.list_pkgs", []), pending(1));
    let entry = |number: i64| (format!("package{number}").into(), Value::list([number]));
    arrives(
        &mut console,
        1,
        Value::Map((0..20_000).map(entry).collect()),
        0,
    );
    console.sees("laying out");
    console.compute();
    console
        .press("enter")
        .type_in("/package19999")
        .press("enter")
        .sees("▾ package19999");
    assert_eq!(console.press("y").copied(), "package19999:\n  - 19999");
}

#[test]
fn a_flood_is_folded_over_several_rounds() {
    let mut console = opened(Call::new("pkg.list_pkgs", []), pending(2_000));
    for number in 1..=2_000 {
        let version = match number {
            ..=5 => 2,
            6 => 3,
            _ => 1,
        };
        arrives(&mut console, number, Value::list(vec![version; 200]), 0);
    }
    console.compute();
    console
        .press("tab")
        .sees("1,994 the same")
        .sees("5 like this")
        .sees_no("1 like this");
}

#[test]
fn marks_do_not_outlive_the_rows_that_they_point_at() {
    let mut console = opened(Call::new("test.ping", []), pending(3));
    console.press("space").sees("1 marked");
    let load = console.state.jobs.get(&jid()).unwrap().load.clone();
    let reversed = pending(3).collect::<Vec<_>>().into_iter().rev();
    console.state.keep(Job::parent_of(load, reversed, NOW));
    console.sees_no("marked").sees("3 minions");
}

#[test]
fn a_state_file_that_renders_to_nothing_says_so() {
    for (fun, is_explained) in [("state.apply", true), ("pkg.upgrade", false)] {
        let mut console = opened(Call::new(fun, []), pending(1));
        arrives(&mut console, 1, Value::Map(Vec::new()), 2);
        let screen = console.compute().screen(160, 24);
        assert_eq!(
            screen.contains("its state files render to nothing, or terse hid them"),
            is_explained,
            "{screen}"
        );
    }
}
