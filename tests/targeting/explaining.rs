//! Counts, reasons, completion and browsing.

use saltscope::engine::data::value::Value;
use saltscope::engine::fleet::{Batch, Fleet};
use saltscope::engine::protocol::master::{Absence, CacheEntry};
use saltscope::engine::target::{
    Pillar, Previewer, Role, Target, Verdict, browse, complete, highlight,
};

use crate::support::fleet::{FleetFixture, OFFICE, flagged};

fn reasons(fixture: &FleetFixture, typed: &str, id: &str) -> Vec<String> {
    let why = fixture
        .preview(&flagged(typed))
        .why(fixture.fleet.find(id).unwrap());
    let terms = why.terms.into_iter().flat_map(|term| {
        [format!("{:?} {}: {}", term.verdict, term.text, term.detail)]
            .into_iter()
            .chain(term.hint)
    });
    terms.chain(why.forecast).collect()
}

#[test]
fn missing_data_is_unknown_in_three_valued_logic() {
    let fixture = FleetFixture::office();
    for (text, matching, unknown) in [
        ("G@os:Rocky", "web1 web2", "new1"),
        ("not G@os:Rocky", "db1 mac1 web10", "new1"),
        ("web* and G@os:Rocky", "web1 web2", ""),
        ("new* or G@os:Debian", "db1 new1", ""),
        ("not I@tier:frontend", "db1 mac1", "new1 web10"),
    ] {
        let preview = fixture.compound(text);
        assert_eq!(
            [&preview.matching, &preview.unknown].map(|set| fixture.names(set)),
            [matching, unknown],
            "{text}"
        );
    }
}

#[test]
fn terms_are_counted_coloured_and_grouped() {
    let (fixture, text) = (FleetFixture::office(), "N@webordb and not G@os:Rocky");
    let preview = fixture.compound(text);
    let counts = preview
        .terms
        .iter()
        .map(|it| (&text[it.span.clone()], it.matching, it.unknown));
    assert_eq!(
        counts.collect::<Vec<_>>(),
        [("N@webordb", 4, 0), ("G@os:Rocky", 2, 1)]
    );
    assert_eq!(preview.expanded, "web* or db* and not G@os:Rocky");
    assert_eq!(
        preview.grouping().unwrap(),
        "web* or ( db* and not G@os:Rocky )"
    );
    let spans = highlight(&Target::compound(text))
        .into_iter()
        .map(|(span, role)| (&text[span], role));
    assert_eq!(
        spans.skip(3).collect::<Vec<_>>(),
        [
            ("not", Role::Operator),
            ("G@", Role::Prefix),
            ("os:", Role::Path),
            ("Rocky", Role::Pattern)
        ]
    );
}

#[test]
fn why_gives_values_and_near_misses() {
    let fixture = FleetFixture::office();
    assert_eq!(
        reasons(
            &fixture,
            "-C G@os:Rock and not web2 and I@db:password:x",
            "web1"
        ),
        [
            "NoMatch G@os:Rock: os is Rocky",
            "a glob must cover the whole value: `G@os:rock*` matches",
            "Match not web2: the id is web1",
            "NoMatch I@db:password:x: db:password is ********",
        ]
    );
    assert_eq!(
        reasons(&fixture, "-P roles:(web|postgres)", "db1"),
        [
            "NoMatch P@roles:(web|postgres): roles is a dictionary of postgres",
            "`roles` is a dictionary here, and Salt 3006.9 compares its keys literally: `P@roles:postgres` matches",
            "salt would wait for it: the master and the minion run releases that compare this value differently",
        ]
    );
    assert_eq!(
        reasons(&fixture, "-G os:Rocky", "new1")[0],
        "Unknown G@os:Rocky: no cached grains"
    );
    let unmasked = fixture
        .compound("I@db:password:x")
        .why_unmasked(fixture.fleet.find("web1").unwrap());
    assert_eq!(unmasked.terms[0].detail, "db:password is hunter2");
}

#[test]
fn an_unknown_release_is_not_guessed() {
    let fixture = FleetFixture::new(OFFICE, "");
    let preview = fixture.compound("G@roles:b*");
    let mac1 = fixture.fleet.find("mac1").unwrap();
    assert_eq!(preview.verdict(mac1), Verdict::Unknown);
    assert!(preview.unknown_because(mac1).contains("--salt-version"));
    let preview = fixture.compound("G@os:Rocky");
    assert_eq!(fixture.names(&preview.master_expects), "web1 web2");
    assert_eq!(fixture.names(&preview.master_may_expect()), "new1");
    assert!(preview.caveats[0].contains("--salt-version"));
}

#[test]
fn the_forecast_differs_for_a_stated_reason() {
    let summary =
        |fixture: &FleetFixture, text| fixture.compound(text).differences().remove(0).summary;
    let mut fixture = FleetFixture::office();
    assert!(
        summary(&fixture, "G@os:Rocky")
            .starts_with("salt would not wait for new1: the master has no cached data")
    );
    fixture.master.release = "3008.4".parse().ok();
    assert!(
        summary(&fixture, "web1,db1")
            .starts_with("salt would wait for db1, web1: this master splits a glob")
    );

    let pillar = Ok(Value::map([("tier", "data".into())]).to_msgpack());
    let elsewhere = CacheEntry::Split {
        grains: Ok(vec![0x80]),
        pillar,
        pillarenv: Some("dev".into()),
    };
    fixture.fleet = fixture
        .fleet
        .with_data([Batch::new([("new1".into(), elsewhere)])])
        .into();
    assert_eq!(
        fixture.names(&fixture.compound("I@tier:data").matching),
        "db1 new1"
    );
    assert!(
        summary(&fixture, "I@tier:data")
            .contains("new1: the master stores its pillar under a pillarenv")
    );

    let off = CacheEntry::Combined(Err(Absence::Inaccessible("the cache is off".into())));
    fixture.fleet = Fleet::new([("web1".into(), off)]).into();
    fixture.master.minion_data_cache_off = true;
    assert!(summary(&fixture, "web1").contains("without minion_data_cache"));
    fixture.master.nodegroups = None;
    assert!(
        fixture.compound("N@prodweb").diagnostics[0]
            .message
            .contains("cannot be read")
    );
}

#[test]
fn a_previewer_follows_the_fleet_and_can_be_cancelled() {
    let (mut fixture, mut previewer, target) = (
        FleetFixture::office(),
        Previewer::default(),
        flagged("-G os:Rocky"),
    );
    assert!(
        previewer
            .preview(&target, &fixture.scope(), &|| true)
            .is_none()
    );
    assert_eq!(
        previewer
            .preview(&target, &fixture.scope(), &|| false)
            .unwrap()
            .matching
            .len(),
        2
    );
    fixture.fleet = fixture
        .fleet
        .with_ids(["web2".into(), "web3".into()])
        .into();
    let preview = previewer
        .preview(&target, &fixture.scope(), &|| false)
        .unwrap();
    assert_eq!(
        [&preview.matching, &preview.unknown].map(|set| fixture.names(set)),
        ["web2", "web3"]
    );
}

pub fn offers(fixture: &FleetFixture, text: &str, pillar: Pillar) -> Vec<String> {
    let items = complete(
        &Target::compound(text),
        text.len(),
        &fixture.scope(),
        pillar,
    )
    .items;
    let offers = items
        .into_iter()
        .map(|item| format!("{} {}", item.text, item.count.unwrap_or(0)));
    offers.collect()
}

#[test]
fn completion_counts_what_it_offers() {
    let fixture = FleetFixture::office();
    let offers = |text| offers(&fixture, text, Pillar::Masked);
    assert_eq!(
        offers("web* and G@os:"),
        [
            "G@os:Rocky 2",
            "G@os:Debian 1",
            "G@os:MacOS 1",
            "G@os:Ubuntu 1"
        ]
    );
    assert_eq!(offers("G@cld"), ["G@cloud: 2"]);
    assert_eq!(offers("G@cloud:zone:1b"), ["G@cloud:zone:eu-1b 1"]);
    assert_eq!(offers("N@wob"), ["N@webordb 4"]);
    assert_eq!(offers("L@web1,wb1"), ["L@web1,web10 1"]);
    assert_eq!(offers("mc")[0], "mac1 1");
    assert_eq!(offers("web1 a"), ["and 0", "and not 0"]);
    assert_eq!(offers("I@db:"), ["I@db:password: 1"]);
    assert_eq!(offers("I@db:password:"), [""; 0]);
    assert_eq!(
        self::offers(&fixture, "I@db:password:", Pillar::Shown),
        ["I@db:password:hunter2 1"]
    );
}

#[test]
fn completing_inside_a_list_leaves_the_rest_of_it() {
    let (fixture, target) = (
        FleetFixture::office(),
        Target::compound("not L@db1,ma,web1"),
    );
    let offered = complete(
        &target,
        "not L@db1,ma".len(),
        &fixture.scope(),
        Pillar::Masked,
    );
    assert_eq!(
        (&target.text[offered.span], &*offered.items[0].text),
        ("L@db1,ma", "L@db1,mac1")
    );
}

#[test]
fn a_completed_value_selects_only_those_that_have_it() {
    let fixture = FleetFixture::office();
    let offers = ["G@name:", "P@name:", "G|@site:name|"]
        .map(|text| offers(&fixture, text, Pillar::Masked))
        .concat();
    assert_eq!(offers.len(), 7);
    for offer in offers {
        assert_eq!(
            fixture
                .compound(offer.strip_suffix(" 1").unwrap())
                .matching
                .len(),
            1,
            "{offer}"
        );
    }
}

#[test]
fn browsing_counts_within_the_match_and_narrows_it() {
    let fixture = FleetFixture::office();
    let preview = fixture.compound("N@webordb");
    let entries = browse::entries(&fixture.fleet, &preview.matching, &["env"]);
    let counts: Vec<_> = entries
        .iter()
        .map(|entry| (entry.text.as_str(), entry.count))
        .collect();
    assert_eq!(counts, [("prod", 2), ("production", 1), ("staging", 1)]);
    assert_eq!(
        preview.only(&["env"], "prod").unwrap().text,
        "( N@webordb ) and G@env:prod"
    );
    let narrowed = fixture.preview(&preview.except(&["site:name"], "x or *").unwrap());
    assert_eq!(fixture.names(&narrowed.matching), "db1 web1 web2");
}

#[test]
fn a_target_is_exported_as_a_command_or_a_nodegroup() {
    let mut fixture = FleetFixture::office();
    let command = fixture
        .preview(&flagged("-G name:it's *"))
        .salt_command(&["cmd.run".into(), "a\nb".into()]);
    assert_eq!(command, r#"salt -G "name:it's *" cmd.run $'a\nb'"#);
    for typed in [
        "-G name:Rocky Linux",
        "web?",
        "-L db1,web1",
        "-C N@webordb and G@env:prod",
    ] {
        let preview = fixture.preview(&flagged(typed));
        let file = saltscope::engine::data::yaml::load(&preview.as_nodegroup("on")).unwrap();
        let group = file.get("nodegroups").unwrap().get("on").unwrap().clone();
        fixture
            .master
            .nodegroups
            .as_mut()
            .unwrap()
            .insert("on".into(), group);
        assert_eq!(
            fixture.compound("not N@on").not_matching,
            preview.matching,
            "{typed}"
        );
    }
}
