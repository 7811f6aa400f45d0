use super::planned::{self, Error};
use super::*;
use crate::engine::call::args;
use crate::engine::data::yaml::load;
use crate::engine::protocol::event::Load;

const ECHO: &str = "{type: function, name: test.echo, tgt: 'web*', args: {arg: [hi]}}";
const ITS_JOB: &str = "{user: ann, fun: test.echo, tgt: 'web*', arg: [hi]}";

fn jid(number: u64) -> Jid {
    Jid::at(Moment(1_800_000_000_000_000 + number))
}

/// Those that `salt-run` started for ann, each with the step that it has announced.
fn running(steps: &[&str]) -> Orchestrations {
    let mut all = Orchestrations::default();
    for (step, number) in steps.iter().zip(1..) {
        all.begin(&jid(number), Some(jid(number)), "ann", false);
        all.announce(
            &jid(number),
            &load(step).unwrap(),
            &Default::default(),
            Moment(0),
        );
    }
    all
}

fn link(all: &mut Orchestrations, number: u64, job: &str) -> Option<Jid> {
    all.link(&Load::read(jid(number), &load(job).unwrap()), Moment(0))
}

#[test]
fn a_step_takes_one_job_with_its_user_target_and_call() {
    let mut all = running(&[ECHO]);
    for (old, new) in [
        ("ann", "bob"),
        ("web*", "db*"),
        ("test.echo", "test.arg"),
        ("hi", "ho"),
    ] {
        assert_eq!(link(&mut all, 9, &ITS_JOB.replace(old, new)), None, "{new}");
    }
    assert_eq!(
        [10, 11].map(|it| link(&mut all, it, ITS_JOB)),
        [Some(jid(1)), None]
    );
}

#[test]
fn a_job_that_fits_two_steps_is_linked_to_neither() {
    let mut all = running(&[ECHO, ECHO]);
    assert_eq!(link(&mut all, 10, ITS_JOB), None);
    // The first has gone on, and its job may still be the next to come.
    let other = load(&ECHO.replace("hi", "ho")).unwrap();
    all.announce(&jid(1), &other, &Default::default(), Moment(0));
    assert_eq!(link(&mut all, 11, ITS_JOB), None);
    assert_eq!(
        link(&mut all, 12, &ITS_JOB.replace("hi", "ho")),
        Some(jid(1))
    );
}

#[test]
fn a_batch_takes_its_ping_and_each_minion_once() {
    let mut all = running(&[&ECHO.replace("[hi]", "[hi], batch: '1'")]);
    let wave = |id| {
        format!(
            "{{user: ann, fun: test.echo, tgt_type: list, tgt: [{id}], minions: [{id}], arg: [hi]}}"
        )
    };
    let jobs = [
        "{user: ann, fun: test.ping, tgt: 'web*'}".into(),
        wave("web1"),
        wave("web1"),
        wave("web2"),
    ];
    for (job, number) in jobs.iter().zip(10..) {
        link(&mut all, number, job);
    }
    assert_eq!(
        Vec::from_iter(all.children().cloned()),
        [10, 11, 13].map(jid)
    );
}

#[test]
fn steps_under_an_unknown_jid_go_to_the_only_one_that_has_none() {
    for (started, expected) in [(&[1][..], 1), (&[1, 2], 5), (&[7], 5)] {
        let mut all = Orchestrations::default();
        for number in started {
            all.begin(&jid(*number), None, "ann", false);
        }
        assert_eq!(
            all.announce(
                &jid(5),
                &load(ECHO).unwrap(),
                &Default::default(),
                Moment(0)
            ),
            jid(expected)
        );
    }
}

#[test]
fn a_preview_takes_the_arguments_by_name() {
    let question = |line: &str| {
        let call = args::parse("state.orch", &args::split(line).unwrap(), &[])
            .unwrap()
            .call;
        planned::question(&call)
            .map(|it| Vec::from_iter(it.keywords().map(|(name, _)| name.to_owned())).join(" "))
    };
    assert_eq!(
        question("deploy prod True skipped pillarenv=x").unwrap(),
        "mods saltenv test pillarenv"
    );
    assert_eq!(question("test=True"), Err(Error::NoSls));
    assert_eq!(
        question("deploy tets=True"),
        Err(Error::Unknown("tets".into()))
    );
}

#[test]
fn a_review_has_the_targets_that_salt_will_use() {
    let targets = |rest: &str| {
        let first = "a: {__sls__: one, salt: [tgt: old, tgt: new, state, order: 1]}";
        let answer = load(&format!("{{data: {{master: {{{first}, {rest}}}}}}}")).unwrap();
        let steps = planned::steps(&Call::new("state.orch", ["x".into()]), &answer)?;
        Ok(Vec::from_iter(steps.into_iter().map(|it| it.target.unwrap().text)).join(" "))
    };
    for (rest, expected) in [
        (
            "b: {__sls__: two, salt: [use: [sls: one], state]}",
            "new new",
        ),
        ("__extend__: [a: {salt: [tgt: wide]}]", "wide"),
        ("__exclude__: [id: a]", ""),
        ("__exclude__: [{id: a, sls: one}]", "new"),
    ] {
        assert_eq!(targets(rest), Ok(expected.into()), "{rest}");
    }
    let mistyped = targets("__extend__: [aa: {salt: [tgt: wide]}]");
    assert!(matches!(mistyped, Err(Error::Render(_))));
}
