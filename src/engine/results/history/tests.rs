use super::*;
use crate::engine::data::time::Moment;
use crate::engine::job::{Cause, Row, Status};
use crate::engine::protocol::publish::WireTarget;

fn jid(second: u64) -> Jid {
    Jid::at(Moment(second * 1_000_000))
}

fn load(second: u64, user: &str, fun: &str, ids: &str, purpose: Option<Purpose>) -> Load {
    let minions: Vec<_> = ids.split(' ').map(Into::into).collect();
    let target = WireTarget::list(&minions);
    Load {
        minions,
        purpose,
        ..Load::new(jid(second), target, Call::new(fun, []), user)
    }
}

fn lines(filter: &Filter) -> Vec<Summary> {
    let wave = || Some(Purpose::Rollout(jid(3)));
    let loads = [
        load(9, "bob", "service.status", "web2", wave()),
        load(8, "bob", "state.apply", "web2", wave()),
        load(7, "sudo_Alice", "cmd.run", "web10 db1", None),
        load(6, "root", FIND_JOB, "db1", None),
        load(5, "bob", "test.ping", "web1", Some(Purpose::Probe)),
        load(4, "bob", "state.apply", "web1 web3", wave()),
        load(2, "root", "test.ping", "web1", None),
    ];
    let mut merger = WaveMerger::default();
    let lines = loads.iter().flat_map(|load| {
        let summary = Summary::of(load, &Default::default());
        let taken = filter.takes(&summary, load.minions.iter());
        merger.push(summary, taken)
    });
    let mut lines: Vec<_> = lines.collect();
    lines.extend(merger.finish());
    lines
}

#[track_caller]
fn check(filter: &str, seconds: &[u64]) {
    let found = lines(&filter.parse().unwrap()).into_iter().map(|it| it.jid);
    let expected: Vec<_> = seconds.iter().copied().map(jid).collect();
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

#[test]
fn each_column_filters() {
    check("", &[7, 3, 2]);
    check("user:alice", &[7]);
    check("fun:*.ping", &[2]);
    check("target:db1", &[7]);
    check("minion:web1", &[3, 2]);
    check("minion:web1*", &[7, 3, 2]);
    check("web10 CMD", &[7]);
    check("user: fun:nothing", &[]);
}

#[test]
fn probes_show_only_when_asked_for() {
    let probes = Filter {
        probes: true,
        ..Filter::default()
    };
    assert_eq!(lines(&probes).iter().filter(|it| it.probe).count(), 2);
}

#[test]
fn a_rollout_is_one_line_without_its_health_checks() {
    let rollout = lines(&Filter::default()).remove(1);
    assert_eq!(rollout.fun, "state.apply");
    assert_eq!(rollout.parts(), [jid(4), jid(8)]);
    assert_eq!(rollout.expected, 3);
}

#[test]
fn outcomes_filter() {
    let verdicts = |statuses: &[Status]| {
        let tally = Tally::from_iter(statuses.iter().copied());
        let takes = |name: &&str| {
            let filter: Filter = format!("status:{name}").parse().unwrap();
            filter.takes_outcome(&tally)
        };
        let names = ["ok", "failed", "running", "silent"].into_iter();
        names.filter(takes).collect::<Vec<_>>()
    };
    assert_eq!(verdicts(&[Status::Ok, Status::NotMatching]), ["ok"]);
    assert_eq!(verdicts(&[Status::Ok, Status::Pending]), ["silent"]);
    assert_eq!(
        verdicts(&[Status::Failed, Status::Running]),
        ["failed", "running"]
    );
    assert!(
        "status:bad"
            .parse::<Filter>()
            .unwrap_err()
            .to_string()
            .contains("use ok")
    );
}

#[test]
fn a_minion_that_a_rollout_has_not_reached_owes_no_return() {
    let rows = [
        Row::pending("a".into()),
        Row::because("b".into(), Cause::Waiting),
    ];
    let job = Job::parent_of(load(1, "ann", "state.apply", "a,b", None), rows, Moment(0));
    for filter in ["", "minion:*"] {
        let words = Tally::of_parts(&[&job], &filter.parse().unwrap()).words();
        let words: Vec<_> = words.into_iter().map(|it| it.1).collect();
        assert_eq!(words, ["1 no return", "1 not started"]);
    }
}

#[test]
fn arguments_are_masked_escaped_and_short() {
    let mut load = load(1, "root", "user.add", "web1", None);
    load.call = Call::new("app.add", ["bob\x1b".into(), "token=abc".into()])
        .with_keyword("password", "hunter2".into())
        .with_keyword("note", "é".repeat(9999).into());
    let args = Summary::of(&load, &Default::default()).args;
    assert!(args.starts_with(r"bob\x1b token=******** password=******** note=éé"));
    assert!(args.ends_with('…') && args.len() < 2 * MAX_TEXT);
}
