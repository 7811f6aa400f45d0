use std::sync::Arc;

use super::PAGE;
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::job::Status;
use crate::engine::protocol::error::{ErrorKind, MasterError};
use crate::engine::protocol::event::{Event, Load};
use crate::engine::protocol::jid::Jid;
use crate::engine::results::history::{Summary, Tally};
use crate::session::history::{CountReturns, FindJobs, Progress};
use crate::ui::Msg;
use crate::ui::testing::{Harness, NOW};

fn minutes_ago(minutes: u64) -> Jid {
    Jid::at(Moment(NOW.0 - minutes * 60_000_000))
}

fn data(fun: &str) -> Value {
    Value::map([
        ("fun", fun.into()),
        ("arg", Value::list(["nginx"])),
        ("tgt", "web*".into()),
        ("user", "sudo_deploy".into()),
        ("minions", Value::list(["web1", "web2", "web3"])),
    ])
}

fn line(minutes: u64, fun: &str) -> Summary {
    Summary::of(
        &Load::read(minutes_ago(minutes), &data(fun)),
        &Default::default(),
    )
}

fn tally(statuses: [Status; 3]) -> Tally {
    Tally::from_iter(statuses)
}

fn console() -> Harness {
    let mut console = Harness::default();
    console.state.keeps_all_jobs = true;
    console.press("f4");
    console
}

fn find(console: &mut Harness, lines: Vec<Summary>, total: usize) {
    console.answer(|FindJobs { mut search, .. }, _| {
        search.progress = Progress {
            searched: lines.len(),
            total: Some(total),
            is_over: lines.len() == total,
            is_remote: false,
        };
        Ok((search, lines.clone()))
    });
}

/// Answers the next count, which must be of the job from this many minutes ago.
#[track_caller]
fn count(console: &mut Harness, minutes: u64, tally: Tally) {
    let task = console.take::<CountReturns>().pop().unwrap();
    assert_eq!(task.command.line.jid, minutes_ago(minutes));
    console.send((task.answer)(Ok(tally.into())));
}

fn hear_return(console: &mut Harness, jid: &Jid, id: &str) {
    let ret = Value::map([("id", id.into()), ("return", true.into())]);
    let event = Event::new(format!("salt/job/{jid}/ret/{id}"), ret);
    console.state.on_event(Arc::new(event), NOW);
}

fn full() -> Harness {
    let mut console = console();
    let lines = [
        (5, "state.apply"),
        (90, "pkg.version"),
        (3000, "service.restart"),
    ];
    find(
        &mut console,
        lines.map(|(ago, fun)| line(ago, fun)).into(),
        3,
    );
    let mixed = tally([Status::Ok, Status::Failed, Status::Pending]);
    count(&mut console, 5, mixed);
    count(&mut console, 90, tally([Status::Ok; 3]));
    console
}

#[test]
fn it_looks_right() {
    insta::assert_snapshot!("loading", console().screen(80, 24));
    let why = "cannot read /var/cache/salt/master/jobs; use sudo";
    let failed = |_: FindJobs, _: &_| Err(MasterError::new(ErrorKind::NotPermitted, why));
    insta::assert_snapshot!("failed", console().answer(failed).screen(80, 24));
    let mut empty = console();
    find(&mut empty, Vec::new(), 0);
    insta::assert_snapshot!("empty", empty.screen(80, 24));
    insta::assert_snapshot!("full", full().screen(80, 24));
    insta::assert_snapshot!("wide", full().screen(170, 20));
    full().survives_any_size();
}

#[test]
fn a_new_job_comes_first_and_leaves_the_selection_where_it_is() {
    let (mut console, jid) = (full(), minutes_ago(0));
    let event = Event::new(format!("salt/job/{jid}/new"), data("cmd.run"));
    console.state.on_event(Arc::new(event), NOW);
    hear_return(&mut console, &jid, "web1");
    console.sees("4 jobs").sees("2 no return, 1 ok");
    console.sees(minutes_ago(5).as_str());
    console.press("up").sees(jid.as_str());
}

#[test]
fn a_job_that_began_earlier_is_counted_again_from_the_cache() {
    let mut console = full();
    count(&mut console, 3000, Tally::default());
    hear_return(&mut console, &minutes_ago(5), "web3");
    console.sees("1 failed, 1 no return, 1 ok");
    count(&mut console, 5, tally([Status::Failed; 3]));
    console.sees("3 failed");
}

#[test]
fn a_long_list_is_read_and_counted_only_near_the_selection() {
    let mut console = console();
    let page = (1..=PAGE as u64).map(|ago| line(ago, "test.ping"));
    find(&mut console, page.collect(), 50_000);
    console.sees("200 jobs among the newest 200 of 50,000");
    let mut counted = 0;
    while let Some(task) = console.take::<CountReturns>().pop() {
        counted += 1;
        console.send((task.answer)(Ok(Tally::default().into())));
    }
    assert!((1..100).contains(&counted) && console.take::<FindJobs>().is_empty());
    assert_eq!(
        console.press("end").take::<FindJobs>()[0].command.most,
        PAGE
    );
}

#[test]
fn a_filter_on_outcome_waits_for_counts_and_ignores_earlier_searches() {
    let mut console = full();
    let stale = console.press("r").take::<FindJobs>().remove(0);
    console.press("/");
    console.send(Msg::Input(crossterm::event::Event::Paste(
        "status:failed".into(),
    )));
    console.send((stale.answer)(Ok((
        stale.command.search,
        vec![line(1, "stale.answer")],
    ))));
    find(
        &mut console,
        vec![line(5, "state.apply"), line(9, "cmd.run")],
        2,
    );
    console.sees_no("state.apply");
    count(&mut console, 5, tally([Status::Failed; 3]));
    count(&mut console, 9, tally([Status::Ok; 3]));
    console.sees("1 job ").sees("state.apply");
    console.type_in("x").sees("`failedx` is not a status");
}
