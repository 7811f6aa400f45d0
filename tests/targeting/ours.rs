//! `is@`, `job@`, `ret@` and `saved@`.

use std::sync::Arc;

use saltscope::engine::target::{JobFacts, MinionFacts, Pillar, Target, judge};

use super::explaining::offers;
use super::world::{World, flagged};

fn world() -> World {
    let mut world = World::office();
    let outcomes = [
        ("web1", "ok", Some(r#"{"collectd": "5.12"}"#)),
        ("web2", "ok", Some(r#"{"collectd": ""}"#)),
        ("web10", "ok", None),
        ("db1", "failed", None),
    ];
    let minions = outcomes.map(|(id, status, value)| {
        let value = value.map(|json| Arc::new(serde_json::from_str(json).unwrap()));
        (
            id.into(),
            MinionFacts {
                would_change: false,
                status,
                changed: id == "web2",
                value,
            },
        )
    });
    let job = JobFacts {
        jid: "20260102030405000000".parse().unwrap(),
        fun: "pkg.version".into(),
        minions: minions.into(),
    };
    let facts = &mut world.facts;
    facts.jobs.insert("last".into(), Ok(job.into()));
    facts.up = ["web1", "db1"].map(Into::into).into();
    facts.unreachable = ["web2".into()].into();
    facts
        .saved
        .insert("either".into(), Target::compound("web1 or job@last:failed"));
    facts
        .saved
        .insert("spaced".into(), flagged("-G name:Rocky Linux"));
    facts
        .saved
        .insert("circle".into(), Target::compound("saved@circle"));
    let wide = Target {
        delimiter: "::".into(),
        ..flagged("-G os::Rocky")
    };
    facts.saved.insert("wide".into(), wide);
    world
}

#[test]
fn what_a_term_knows_nothing_of_is_unknown_and_is_never_reached() {
    let world = world();
    for (text, matching, unknown) in [
        ("is@unreachable", "web2", "mac1 new1 web10"),
        ("not is@up", "web2", "mac1 new1 web10"),
        ("job@last:changed", "web2", "mac1 new1"),
        ("not job@last:ok", "db1", "mac1 new1"),
        ("ret@last:collectd:5.*", "web1", "db1 mac1 new1 web10"),
        ("not ret@last:collectd:?* and G@os:Rocky", "web2", "new1"),
        ("saved@either and G@os:Debian", "db1", "new1"),
        ("saved@spaced or mac1", "mac1 web1", "new1"),
    ] {
        let preview = world.compound(text);
        assert_eq!(
            [&preview.matching, &preview.unknown].map(|set| world.names(set)),
            [matching, unknown],
            "{text}"
        );
        for wire in [
            preview.broadcast(),
            preview.bind(&preview.ids(&preview.matching), &[]).unwrap(),
        ] {
            assert_eq!(
                judge(&wire, &world.fleet, &world.master).matching,
                preview.matching,
                "{wire}"
            );
        }
    }
    let preview = world.compound("is@up and G@os:Rocky");
    assert!(!preview.askable(world.fleet.find("new1").unwrap()));
    assert_eq!(
        preview.salt_command(&[]),
        "salt -C 'L@db1,web1 and G@os:Rocky'"
    );
}

#[test]
fn they_are_explained_completed_and_checked() {
    let world = world();
    let detail = |id| {
        world
            .compound("ret@last:collectd:5.*")
            .why(world.fleet.find(id).unwrap())
            .terms
            .remove(0)
            .detail
    };
    assert_eq!(
        ["web1", "web10", "db1", "mac1"].map(detail),
        [
            "collectd is 5.12",
            "its return was trimmed or not kept",
            "no value: it is failed in that job",
            "it was not part of that job"
        ]
    );
    assert_eq!(
        offers(&world, "job@last:fai", Pillar::Masked),
        ["job@last:failed 1"]
    );
    assert_eq!(
        offers(&world, "ret@last:collectd:5", Pillar::Masked),
        ["ret@last:collectd:5.12 1"]
    );
    assert_eq!(
        offers(&world, "saved@ei", Pillar::Masked),
        ["saved@either 2"]
    );
    for (typed, fix) in [
        ("is@down", Some("is@unreachable")),
        ("job@last:faild", Some("job@last:failed")),
        ("ret@true", Some("ret@last:true")),
        ("saved@eihter", Some("saved@either")),
        ("saved@circle", None),
        ("saved@wide", None),
    ] {
        let preview = world.compound(typed);
        assert!(!preview.is_valid(), "{typed}");
        assert_eq!(preview.diagnostics[0].fix, fix.map(Target::compound));
    }
    let needs = Target::compound("saved@either and is@up").needs(&world.facts.saved);
    assert_eq!(
        (needs.jobs, needs.reach, needs.data),
        (vec!["last".to_owned()], true, false)
    );
}
