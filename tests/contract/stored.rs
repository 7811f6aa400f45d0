//! The files of the first release, which every later one must open whole.

use std::fs;

use saltscope::engine::call::functions::Catalog;
use saltscope::engine::target::Target;
use saltscope::store::Store;
use serde::Serialize;
use serde_json::Value;

use crate::support::{Home, in_checkout};

const JID: &str = "20260102030405000000";
const MASTER: &str = "masters/f9808ebedc445b3b";
const PERSON: &str = "people/4813494d137e1631";

/// Puts the sample of this name where the first release kept it, and reads it as this one does.
#[track_caller]
fn check<T: Serialize>(folder: &str, name: &str, read: impl Fn(&Store) -> T) {
    let sample = fs::read(in_checkout("tests/contract/state-1").join(name)).unwrap();
    let state = Home::new();
    let folder = state.path().join(folder);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name), &sample).unwrap();

    let store = Store::new(state.path(), "/var/cache/salt/master", "root");
    let stored: Value = serde_json::from_slice(&sample).unwrap();
    assert_eq!(
        serde_json::to_value(read(&store)).unwrap(),
        stored["data"],
        "{name}"
    );
}

#[test]
fn every_file_of_format_1_opens_whole() {
    let personal = format!("{MASTER}/{PERSON}");
    check("", "targets.json", |store| store.saved_targets().unwrap());
    check(MASTER, "heard.json", |store| store.last_heard().unwrap());
    check(MASTER, "functions.json", |store| {
        store.of_master("functions").read::<Catalog>().unwrap()
    });
    check(
        &format!("{MASTER}/outcomes"),
        &format!("{JID}.json"),
        |store| store.outcome(&JID.parse().unwrap()).unwrap(),
    );
    check(&personal, "last.json", |store| {
        store.last_job().unwrap().jid().unwrap()
    });
    check(&personal, "typed-targets.json", |store| {
        store
            .of_person("typed-targets")
            .read::<Vec<Target>>()
            .unwrap()
    });
    check(&personal, "typed-jobs.json", |store| {
        store.of_person("typed-jobs").read::<Vec<String>>().unwrap()
    });
}

#[test]
fn the_summary_of_format_1_opens_whole() {
    let (state, sample) = (
        Home::new(),
        fs::read(in_checkout("tests/contract/state-1/activity.json")).unwrap(),
    );
    let path = state.path().join(MASTER).join("activity.json");
    crate::support::transport::write(&path, &sample);
    let file = Store::new(state.path(), "/var/cache/salt/master", "root").activity(true);
    file.write(&file.read().unwrap()).unwrap();
    // The table of findings may come in another order.
    let [before, after] = [sample, fs::read(path).unwrap()].map(|bytes| {
        let mut data = serde_json::from_slice::<Value>(&bytes).unwrap()["data"].take();
        let findings = data["findings"].take();
        let minions = data["minions"].as_object_mut().unwrap().values_mut();
        for run in minions.flat_map(|it| it["highstates"].as_array_mut().unwrap()) {
            run["findings"] = findings[run["findings"].as_u64().unwrap() as usize].clone();
        }
        data
    });
    assert_eq!(after, before);
}
