//! What is published reaches those that the preview listed, and nobody else.

use saltscope::engine::MinionId;
use saltscope::engine::fleet::Batch;
use saltscope::engine::protocol::master::CacheEntry;
use saltscope::engine::protocol::publish::{TargetBody, TargetKind};
use saltscope::engine::target::{Target, match_published};
use serde_json::json;

use crate::support::fleet::{FleetFixture, flagged};

fn ids(names: &[&str]) -> Vec<MinionId> {
    names.iter().map(|&name| name.into()).collect()
}

#[test]
fn no_id_can_widen_a_target() {
    let names = [
        "a", "b", "a,b", "x or *", "*", "a b", "not", "G@os:x", "a\n", "a|b", "is@up", ")",
    ];
    let minions: serde_json::Map<_, _> = names
        .iter()
        .map(|id| (id.to_string(), json!({"grains": {"os": "x"}})))
        .collect();
    let fixture = FleetFixture::new(&json!({"minions": minions}).to_string(), "3008.4");
    let preview = fixture.compound("G@os:x");
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..150 {
        let mut chosen = ids(&names);
        random.shuffle(&mut chosen);
        chosen.truncate(random.usize(..5));
        let wanted = fixture.fleet.set_of(&chosen);
        let (cached, confirmed) = chosen.split_at(random.usize(..=chosen.len()));
        let reached = match_published(
            &preview.bind(cached, confirmed).unwrap(),
            &fixture.fleet,
            &fixture.master,
        );
        assert_eq!(
            (&reached.matching, &reached.master_expects),
            (&wanted, &wanted),
            "{chosen:?}"
        );
        assert_eq!(
            fixture
                .preview(&Target::for_ids(&chosen, &fixture.fleet))
                .matching,
            wanted,
            "{chosen:?}"
        );
    }
}

#[test]
fn a_target_on_data_keeps_its_test_and_one_on_ids_goes_as_it_is() {
    let mut fixture = FleetFixture::office();
    let bound = fixture
        .preview(&flagged("-G name:Rocky Linux"))
        .bind(&ids(&["web1"]), &ids(&["new1"]));
    let words = [
        "L@web1",
        "and",
        "(",
        "G@name:Rocky Linux",
        ")",
        "or",
        "L@new1",
    ];
    assert_eq!(
        bound.unwrap().body,
        TargetBody::Words(words.map(String::from).into())
    );

    let kind = |fixture: &FleetFixture, names: &[&str]| {
        fixture
            .preview(&flagged("web?"))
            .bind(&ids(names), &[])
            .unwrap()
            .kind
    };
    assert_eq!(kind(&fixture, &["web1", "web2"]), TargetKind::Glob);
    assert_eq!(kind(&fixture, &["web1"]), TargetKind::List);
    fixture.master.syndic_wait = Some(std::time::Duration::from_secs(5));
    assert_eq!(kind(&fixture, &["web1", "web2"]), TargetKind::List);
}

#[test]
fn nothing_binds_that_the_master_would_drop_or_garble() {
    let mut fixture = FleetFixture::office();
    let binds = |fixture: &FleetFixture, target: &Target| {
        fixture.preview(target).bind(&ids(&["web1"]), &[]).is_some()
    };
    assert!(!binds(
        &fixture,
        &Target {
            delimiter: "::".into(),
            ..flagged("-G os::Rocky")
        }
    ));
    fixture.master.joins_words = true;
    assert!(!binds(&fixture, &flagged("-G name:Rocky Linux")));
    assert!(binds(&fixture, &flagged("-G os:Rocky")));
    let damaged = Batch::new([("db1".into(), CacheEntry::Combined(Ok(vec![0xc1])))]);
    fixture.fleet = fixture.fleet.with_data([damaged]).into();
    assert!(!binds(&fixture, &flagged("-G os:Rocky")));
}

#[test]
fn a_list_keeps_its_order_and_names_ids_without_a_key() {
    let preview = FleetFixture::office().preview(&flagged("-L web2,gone,db1,web2"));
    assert_eq!(
        (preview.order(), preview.missing()),
        (ids(&["web2", "db1"]), ids(&["gone"]))
    );
    assert_eq!(preview.match_call(), None);
}
