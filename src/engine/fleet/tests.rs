use std::collections::BTreeMap;

use super::*;

fn entry(grains: &Value, pillar: &Value) -> CacheEntry {
    let both = Value::map([("grains", grains.clone()), ("pillar", pillar.clone())]);
    CacheEntry::Combined(Ok(both.to_msgpack()))
}

#[test]
fn any_run_of_updates_leaves_the_latest_data() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut model: BTreeMap<MinionId, Value> = BTreeMap::new();
    let mut fleet = Fleet::default();
    for round in 0..150_i64 {
        let mut changed = Vec::new();
        for _ in 0..random.usize(1..12) {
            let id: MinionId = format!("m{}", random.usize(..700)).into();
            let mut grains = vec![("round", round.into()), ("os", random.i64(..3).into())];
            random.shuffle(&mut grains);
            let grains = Value::map(grains);
            changed.push((id.clone(), entry(&grains, &Value::map([]))));
            model.insert(id, grains);
        }
        model.remove(format!("m{}", random.usize(..700)).as_str());
        fleet = fleet.with_ids(model.keys().cloned());
        fleet = fleet.with_data([Batch::new(changed)]);
    }
    assert_eq!((fleet.len(), fleet.loading()), (model.len(), 0));
    assert!(fleet.parts.len() <= MAX_SPARSE_BATCHES + 3);
    for (id, grains) in &model {
        assert_eq!(fleet.grains(fleet.find(id).unwrap()).as_ref(), Ok(grains));
    }
}

#[test]
fn each_kind_of_gap_is_told_apart() {
    let grains = Value::map([("cloud", Value::map([("zone", "a".into())]))]);
    let failed = Value::map([("_errors", Value::list(["no such sls"]))]);
    let fleet = Fleet::new([
        ("a".into(), entry(&grains, &failed)),
        ("b".into(), CacheEntry::Combined(Ok(vec![0x82, 0xa1]))),
        ("c".into(), CacheEntry::Combined(Ok(vec![0x80]))),
    ]);
    let fleet = fleet.with_ids(["a", "b", "c", "d"].map(Into::into));
    let [a, b, c, d] = [0, 1, 2, 3].map(MinionIdx::new);
    assert_eq!(fleet.grain(a, "cloud:zone"), Some("a".into()));
    assert_eq!(fleet.pillar(a), Err(Absence::RenderFailed));
    assert!(matches!(fleet.grains(b), Err(Absence::Corrupt(_))));
    assert_eq!(fleet.grains(c), Err(Absence::Uncached));
    assert_eq!(fleet.grains(d), Err(Absence::NotLoadedYet));
    assert_eq!(fleet.problems().len(), 1);
    assert!(fleet.problems()[0].starts_with("minions/b/data.p"));
}
