//! What is published reaches those that the preview listed, and nobody else.

use saltscope::engine::MinionId;
use saltscope::engine::fleet::Batch;
use saltscope::engine::protocol::master::CacheEntry;
use saltscope::engine::protocol::publish::{TargetBody, TargetKind};
use saltscope::engine::target::{Target, judge};
use serde_json::json;

use super::world::{World, flagged};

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
    let world = World::new(&json!({"minions": minions}).to_string(), "3008.4");
    let preview = world.compound("G@os:x");
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..150 {
        let mut chosen = ids(&names);
        random.shuffle(&mut chosen);
        chosen.truncate(random.usize(..5));
        let wanted = world.fleet.set_of(&chosen);
        let (cached, confirmed) = chosen.split_at(random.usize(..=chosen.len()));
        let reached = judge(
            &preview.bind(cached, confirmed).unwrap(),
            &world.fleet,
            &world.master,
        );
        assert_eq!(
            (&reached.matching, &reached.master_expects),
            (&wanted, &wanted),
            "{chosen:?}"
        );
        assert_eq!(
            world
                .preview(&Target::for_ids(&chosen, &world.fleet))
                .matching,
            wanted,
            "{chosen:?}"
        );
    }
}

#[test]
fn a_target_on_data_keeps_its_test_and_one_on_ids_goes_as_it_is() {
    let mut world = World::office();
    let bound = world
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

    let kind = |world: &World, names: &[&str]| {
        world
            .preview(&flagged("web?"))
            .bind(&ids(names), &[])
            .unwrap()
            .kind
    };
    assert_eq!(kind(&world, &["web1", "web2"]), TargetKind::Glob);
    assert_eq!(kind(&world, &["web1"]), TargetKind::List);
    world.master.syndic_wait = Some(std::time::Duration::from_secs(5));
    assert_eq!(kind(&world, &["web1", "web2"]), TargetKind::List);
}

#[test]
fn nothing_binds_that_the_master_would_drop_or_garble() {
    let mut world = World::office();
    let binds =
        |world: &World, target: &Target| world.preview(target).bind(&ids(&["web1"]), &[]).is_some();
    assert!(!binds(
        &world,
        &Target {
            delimiter: "::".into(),
            ..flagged("-G os::Rocky")
        }
    ));
    world.master.joins_words = true;
    assert!(!binds(&world, &flagged("-G name:Rocky Linux")));
    assert!(binds(&world, &flagged("-G os:Rocky")));
    let damaged = Batch::new([("db1".into(), CacheEntry::Combined(Ok(vec![0xc1])))]);
    world.fleet = world.fleet.with_data([damaged]).into();
    assert!(!binds(&world, &flagged("-G os:Rocky")));
}

#[test]
fn a_list_keeps_its_order_and_names_the_keyless() {
    let preview = World::office().preview(&flagged("-L web2,gone,db1,web2"));
    assert_eq!(
        (preview.order(), preview.missing()),
        (ids(&["web2", "db1"]), ids(&["gone"]))
    );
    assert_eq!(preview.question(), None);
}
