use super::overview::{Concern, Overview};
use super::*;
use crate::engine::data::value::Value;
use crate::engine::data::yaml::load;
use crate::engine::fleet::Fleet;
use crate::engine::protocol::event::{Load, Return};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::{Absence, CacheEntry, Keys};

const CLEAN: &str = "file_|-motd_|-x_|-managed: {result: true, changes: {}}";
const CHANGED: &str = "file_|-motd_|-x_|-managed: {result: true, changes: {a: 1}, __sls__: base}";
const PENDING: &str = "file_|-motd_|-x_|-managed: {result: ~, changes: {a: 1}}";
const FAILED: &str = "file_|-motd_|-x_|-managed: {result: false, changes: {}}";
const APPLY: &str = "{fun: state.apply, arg: []}";
const DRY_RUN: &str = "{fun: state.apply, arg: [{__kwarg__: true, test: true}]}";

fn at(hour: u64) -> Moment {
    Moment(1_800_000_000_000_000 + hour * 3_600_000_000)
}

fn observed(hour: u64, job: &str, value: &str) -> Observed {
    let jid = Jid::at(at(hour));
    let mut observed =
        Observed::new(&Load::read(jid.clone(), &load(job).unwrap()), at(1000)).unwrap();
    let mut stored = Value::map([("return", load(value).unwrap())]);
    observed.add_return(&Return::take(jid, "web1".into(), &mut stored).unwrap());
    observed
}

fn record(jobs: impl IntoIterator<Item = Observed>) -> Record {
    let mut activity = Activity::default();
    for job in jobs {
        activity.add(job);
    }
    activity.of("web1").unwrap().clone()
}

fn status(job: &str, value: &str) -> Status {
    let record = record([observed(1, job, value)]);
    record
        .highstates
        .first()
        .map_or(Status::Unknown, |it| it.findings.status())
}

#[test]
fn only_a_whole_highstate_counts() {
    for job in [
        APPLY,
        "{fun: state.highstate, arg: [false]}",
        "{fun: state.test, arg: []}",
        "{fun: state.apply, arg: ['test=True']}",
        "{fun: state.apply, fun_args: [{queue: true}], schedule: nightly}",
    ] {
        assert_eq!(status(job, CLEAN), Status::InSync, "{job}");
    }
    for job in [
        "{fun: state.apply, arg: [motd]}",
        "{fun: state.apply, arg: [{__kwarg__: true, mods: motd}]}",
        "{fun: state.sls, arg: [motd]}",
        "{fun: state.highstate, arg: ['exclude=nginx']}",
        "{fun: state.apply, arg: ['mock=True']}",
        "{fun: state.apply, arg: ['localconfig=/other']}",
        "{fun: state.test, arg: ['pillar={a: 1}']}",
        "{fun: state.apply}",
    ] {
        assert_eq!(status(job, CLEAN), Status::Unknown, "{job}");
    }
}

#[test]
fn each_return_gives_its_status() {
    let locked = "['The function \"state.apply\" is running as PID 7 and was started at x with jid 20260102030405000000']";
    for (job, value, expected) in [
        (APPLY, CHANGED, Status::InSync),
        (DRY_RUN, CLEAN, Status::InSync),
        (DRY_RUN, PENDING, Status::Drifted),
        (DRY_RUN, CHANGED, Status::Drifted),
        (APPLY, PENDING, Status::Drifted),
        (DRY_RUN, FAILED, Status::Failed),
        (APPLY, "['Rendering SLS base:x failed']", Status::Failed),
        (
            APPLY,
            "'The minion function caused an exception: x'",
            Status::Failed,
        ),
        (APPLY, locked, Status::Unknown),
        (
            APPLY,
            "['Salt highstate run is disabled. To re-enable, run state.enable highstate']",
            Status::Unknown,
        ),
        (
            APPLY,
            "{result: true, comment: Job queued for execution}",
            Status::Unknown,
        ),
        (APPLY, "VALUE_TRIMMED", Status::Unknown),
        (APPLY, "{}", Status::Unknown),
    ] {
        assert_eq!(status(job, value), expected, "{value}");
    }
}

#[test]
fn a_return_that_tells_nothing_ends_the_older_status() {
    for value in ["{}", "VALUE_TRIMMED"] {
        let record = record([observed(1, DRY_RUN, PENDING), observed(2, APPLY, value)]);
        assert_eq!(record.highstates[0].findings.status(), Status::Unknown);
    }
}

#[test]
fn the_order_of_reading_makes_no_difference() {
    let jobs = [
        (1, APPLY, CLEAN),
        (2, APPLY, CHANGED),
        (3, DRY_RUN, CLEAN),
        (4, APPLY, CHANGED),
        (5, APPLY, CHANGED),
        (6, DRY_RUN, PENDING),
    ];
    let (expected, mut rng) = (
        record(jobs.map(|(hour, job, value)| observed(hour, job, value))),
        fastrand::Rng::with_seed(1),
    );
    assert_eq!(
        Vec::from_iter(expected.highstates.iter().map(|it| it.at)),
        [6, 5, 4, 2].map(at)
    );
    assert_eq!(expected.always_changing()[0].id, "motd");
    for _ in 0..50 {
        let mut twice = [jobs, jobs].concat();
        rng.shuffle(&mut twice);
        assert_eq!(
            record(
                twice
                    .into_iter()
                    .map(|(hour, job, value)| observed(hour, job, value))
            ),
            expected
        );
    }
}

#[test]
fn a_state_must_change_in_three_real_runs_in_a_row() {
    for values in [&[CHANGED, CHANGED][..], &[CHANGED, CHANGED, CLEAN, CHANGED]] {
        let record = record(
            (1..)
                .zip(values)
                .map(|(hour, value)| observed(hour, APPLY, value)),
        );
        assert_eq!(record.always_changing(), Vec::<&StateName>::new());
    }
}

#[test]
fn a_secret_in_a_states_id_is_not_kept() {
    let value =
        "'cmd_|-login --password=hunter2_|-x_|-run': {result: false, changes: {}, __sls__: db}";
    let record = record([observed(1, APPLY, value)]);
    let state = &record.highstates[0].findings.failed[0];
    assert!(
        !state.id.contains("hunter2") && !state.is_whole(),
        "{state:?}"
    );
}

#[test]
fn a_jid_in_the_future_does_not_stay_the_latest() {
    assert_eq!(
        record([observed(5000, APPLY, CLEAN)]).highstates[0].at,
        at(1000)
    );
}

#[test]
fn an_upgrade_since_the_answer_contradicts_nothing() {
    for (grain, cached_hour, is_wrong) in [
        ("'3007.16'", 1, false),
        ("3007.16", 1, false),
        ("'3006.9'", 9, true),
        ("~", 9, false),
        ("3006.9", 9, true),
        ("3008.4", 1, true),
        ("3008.4", 9, false),
    ] {
        let (id, mut known) = (MinionId::from("web1"), Activity::default());
        known.add(observed(5, "{fun: test.version, arg: []}", "'3007.16'"));
        known.note_cached(&id, at(cached_hour));
        let grains = Ok(Value::map([("saltversion", load(grain).unwrap())]).to_msgpack());
        let overview = Overview {
            fleet: &Fleet::new([(
                id.clone(),
                CacheEntry::Split {
                    grains,
                    pillar: Err(Absence::Uncached),
                    pillarenv: None,
                },
            )]),
            keys: &Keys {
                accepted: [id].into(),
                ..Keys::default()
            },
            reach: &Default::default(),
            activity: &ActivityState {
                known: known.into(),
                reading: Reading::Done,
            },
            now: at(10),
        };
        assert_eq!(
            overview
                .row("web1")
                .has(Concern::WrongVersion, Default::default()),
            is_wrong,
            "{grain} {cached_hour}"
        );
    }
}

#[test]
fn a_highstate_that_did_not_compile_has_a_row_among_the_states() {
    let mut activity = Activity::default();
    activity.add(observed(1, APPLY, "[Rendering SLS 'base:a' failed]"));
    let rows = states::troubled(&activity, &["web1".into()]);
    assert_eq!(rows.len(), 1);
    assert_eq!(rows[0].state.id, "(no state ran)");
    assert!(!rows[0].state.is_whole());
}
