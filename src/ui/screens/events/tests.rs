use std::sync::Arc;

use crate::engine::data::value::Value;
use crate::engine::protocol::event::Event;

use crate::ui::testing::Harness;

const JID: &str = "20260102030400000000";

fn console() -> Harness {
    let mut console = Harness::default();
    console.state.keeps_all_jobs = true;
    console.press("f6");
    console
}

fn fire(console: &mut Harness, tag: &str, data: &str) {
    let event = Event::new(tag.into(), serde_json::from_str::<Value>(data).unwrap());
    console.state.on_event(Arc::new(event), console.now);
}

fn returned(console: &mut Harness, id: &str, fun: &str, value: &str) {
    let data = format!(r#"{{"id": "{id}", "fun": "{fun}", "retcode": 0, "return": {value}}}"#);
    fire(console, &format!("salt/job/{JID}/ret/{id}"), &data);
}

fn busy() -> Harness {
    let mut console = console();
    let load =
        r#"{"fun": "pkg.version", "arg": ["nginx"], "tgt": "web*", "minions": ["web1", "web2"]}"#;
    fire(&mut console, &format!("salt/job/{JID}/new"), load);
    fire(
        &mut console,
        "salt/auth",
        r#"{"id": "db1", "act": "denied"}"#,
    );
    console.state.gap(console.now);
    returned(&mut console, "web1", "pkg.version", r#""1.24.0""#);
    console
}

#[test]
fn it_looks_right() {
    insta::assert_snapshot!("quiet", console().screen(80, 24));
    insta::assert_snapshot!("busy", busy().screen(80, 24));
    insta::assert_snapshot!("wide", busy().screen(160, 20));
    busy().survives_any_size().press("tab").survives_any_size();
}

#[test]
fn the_filter_picks_and_hides_tags_but_never_a_gap() {
    let mut console = busy();
    console.press("/").type_in("salt/job/* !/new");
    console.sees("2 of 4 events").sees("ret/web1").sees("(gap)");
    console.sees_no("salt/auth").sees_no("/new ");
}

#[test]
fn a_frozen_list_keeps_its_events_through_a_flood() {
    let mut console = busy();
    console.sees("1.24.0").press("up up").sees("act: denied");
    for _ in 0..10_001 {
        fire(&mut console, "flood", "{}");
    }
    console.sees("frozen, 10,001 since").sees("act: denied");
    console.press("f").sees("10,000 events, 5 older dropped");
    console.sees_no("salt/auth");
}

#[test]
fn secrets_are_neither_shown_nor_copied() {
    let mut console = console();
    let mut check = |fire: &dyn Fn(&mut Harness)| {
        fire(&mut console);
        assert!(!console.screen(200, 50).contains("hunter2"));
        let copied = console.press("y").copied();
        assert!(copied.contains("********") && !copied.contains("hunter2"));
    };
    check(&|it| fire(it, "salt/job/error", r#"{"kwargs": {"token": "hunter2"}}"#));
    check(&|it| fire(it, "salt/auth", r#"{"id": "web1", "pub": "hunter2"}"#));
    check(&|it| {
        returned(
            it,
            "web1",
            "config.items",
            r#"{"db": {"password": "hunter2"}}"#,
        )
    });
    check(&|it| returned(it, "web1", "pillar.get", r#""hunter2""#));
    check(&|it| {
        fire(
            it,
            "salt/run/1/ret",
            r#"{"fun": "runner.cache.pillar", "return": {"a": "hunter2"}}"#,
        )
    });
}
