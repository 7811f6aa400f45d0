//! `is@`, `job@`, `ret@` and `saved@`.

use std::sync::Arc;

use saltscope::engine::target::{JobFacts, MinionFacts, Pillar, Target, match_published};

use super::explaining::offers;
use crate::support::fleet::{FleetFixture, flagged};

fn fixture() -> FleetFixture {
    let mut fixture = FleetFixture::office();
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
                is_unexplained: false,
                would_change: false,
                status,
                changed: id == "web2",
                value,
            },
        )
    });
    let job = JobFacts {
        is_whole: true,
        jid: "20260102030405000000".parse().unwrap(),
        fun: "pkg.version".into(),
        minions: minions.into(),
    };
    let facts = &mut fixture.facts;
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
    fixture
}

#[test]
fn a_minion_that_a_term_has_no_data_for_is_unknown_and_not_targeted() {
    let fixture = fixture();
    for (text, matching, unknown) in [
        ("is@unreachable", "web2", "mac1 new1 web10"),
        ("not is@up", "web2", "mac1 new1 web10"),
        ("job@last:changed", "web2", ""),
        ("not ( db1 or job@last:changed ) and mac1", "", "mac1"),
        ("not job@last:ok", "db1", "mac1 new1"),
        ("ret@last:collectd:5.*", "web1", "db1 mac1 new1 web10"),
        ("not ret@last:collectd:?* and G@os:Rocky", "web2", "new1"),
        ("saved@either and G@os:Debian", "db1", ""),
        ("saved@spaced or mac1", "mac1 web1", "new1"),
    ] {
        let preview = fixture.compound(text);
        assert_eq!(
            [&preview.matching, &preview.unknown].map(|set| fixture.names(set)),
            [matching, unknown],
            "{text}"
        );
        for wire in [
            preview.broadcast(),
            preview.bind(&preview.ids(&preview.matching), &[]).unwrap(),
        ] {
            assert_eq!(
                match_published(&wire, &fixture.fleet, &fixture.master).matching,
                preview.matching,
                "{wire}"
            );
        }
    }
    let preview = fixture.compound("is@up and G@os:Rocky");
    assert!(!preview.askable(fixture.fleet.find("new1").unwrap()));
    assert_eq!(
        preview.salt_command(&[]),
        "salt -C 'L@db1,web1 and G@os:Rocky'"
    );
}

#[test]
fn they_are_explained_completed_and_checked() {
    let fixture = fixture();
    let detail = |id| {
        fixture
            .compound("ret@last:collectd:5.*")
            .why(fixture.fleet.find(id).unwrap())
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
        offers(&fixture, "job@last:fai", Pillar::Masked),
        ["job@last:failed 1"]
    );
    assert_eq!(
        offers(&fixture, "ret@last:collectd:5", Pillar::Masked),
        ["ret@last:collectd:5.12 1"]
    );
    assert_eq!(
        offers(&fixture, "saved@ei", Pillar::Masked),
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
        let preview = fixture.compound(typed);
        assert!(!preview.is_valid(), "{typed}");
        assert_eq!(preview.diagnostics[0].fix, fix.map(Target::compound));
    }
    let needs = Target::compound("saved@either and is@up").needs(&fixture.facts.saved);
    assert_eq!(
        (needs.jobs, needs.reach, needs.data),
        (vec!["last".to_owned()], true, false)
    );
}
