use super::FleetScreen;
use crate::engine::activity::{Activity, ActivityState, Observed, Reading};
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::data::yaml::load;
use crate::engine::fleet::Fleet;
use crate::engine::keys::{Key, KeyState};
use crate::engine::protocol::event::{Load, Return};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::{Absence, CacheEntry, Keys};
use crate::session::activity::ReadReturn;
use crate::session::keys::{ChangeKeys, PlanKeys, ReadKeys};
use crate::ui::testing::Harness;

const HOUR: u64 = 3_600_000_000;
const DRIFTED: &str = r#"file_|-motd_|-/etc/motd_|-managed: {result: ~, __sls__: base, changes: {diff: "--- \n+++ \n@@ -1 +1 @@\n-old\n+new"}}"#;

fn opened() -> Harness {
    let mut console = Harness::default();
    let (ids, ago) = (["db1", "old1", "web1", "web2"], |hours: u64| {
        Moment(console.now.0 - hours * HOUR)
    });
    let mut known = Activity::default();
    for (id, value) in [
        ("web1", DRIFTED),
        ("web2", DRIFTED),
        (
            "db1",
            "pkg_|-pg_|-pg_|-installed: {result: false, __sls__: db}",
        ),
    ] {
        let job = Load::read(
            Jid::at(ago(3)),
            &load("{fun: state.apply, fun_args: [{test: true}], schedule: check}").unwrap(),
        );
        let mut observed = Observed::new(&job, console.now).unwrap();
        observed.add_return(
            &Return::take(
                job.jid,
                id.into(),
                &mut Value::map([("return", load(value).unwrap())]),
            )
            .unwrap(),
        );
        known.add(observed);
    }
    known.note_cached(&"old1".into(), ago(24 * 45));
    let grains = Ok(load("{saltversion: '3007.16', os: Rocky}")
        .unwrap()
        .to_msgpack());
    let entry = CacheEntry::Split {
        grains,
        pillar: Err(Absence::Uncached),
        pillarenv: None,
    };
    let keys = Keys {
        accepted: ids.map(Into::into).into(),
        pending: ["web3".into()].into(),
        denied: ["db1".into()].into(),
        ..Keys::default()
    };
    console.state.set_fleet(
        Fleet::new(ids.map(|id| (id.into(), entry.clone()))).into(),
        keys.into(),
        Ok(()),
    );
    console.state.set_activity(ActivityState {
        known: known.into(),
        reading: Reading::Done,
    });
    console.state.tick(console.now);
    console
        .ask(|cx| cx.push(FleetScreen::default()))
        .wait(0)
        .compute();
    console
}

fn key(id: &str, state: KeyState) -> Key {
    Key::new(
        id.into(),
        state,
        Some(vec![&state.to_string()[..2]; 32].join(":")),
    )
}

#[test]
fn each_count_is_one_key_from_its_minions() {
    let mut console = opened();
    insta::assert_snapshot!("fleet", console.screen(80, 24));
    insta::assert_snapshot!("fleet_wide", console.screen(140, 14));
    console.survives_any_size();
    for (key, ids) in [
        ("d", "web1\nweb2\n"),
        ("f", "db1\n"),
        ("a", "old1\n"),
        ("w", "db1\nweb3\n"),
    ] {
        assert_eq!(console.press(key).compute().press("y").copied(), ids);
    }
}

#[test]
fn a_target_narrows_it_and_takes_pending_keys_by_id() {
    let mut console = opened();
    console
        .press("/")
        .type_in("web* or is@absent:30d")
        .press("enter")
        .compute();
    assert_eq!(console.press("y").copied(), "old1\nweb1\nweb2\nweb3\n");
}

#[test]
fn a_state_shows_its_diff_and_leads_to_a_rollout_of_just_that() {
    let mut console = opened();
    console.press("d").compute().press("tab").compute();
    console.answer(|_: ReadReturn, _| Ok(Some(load(DRIFTED).unwrap().into())));
    insta::assert_snapshot!("by_state", console.screen(80, 24));
    console.survives_any_size().press("b");
    let previews = console.take::<crate::session::target::PreviewTarget>();
    assert_eq!(previews[0].command.target.text, "L@web1,web2");
    console.press("e").sees("state.sls_id motd base");
}

#[test]
fn a_rebuilt_host_is_replaced_from_its_page_by_a_deliberate_key() {
    let mut console = opened();
    let keys = [key("db1", KeyState::Accepted), key("db1", KeyState::Denied)];
    console
        .press("enter")
        .answer(|_: ReadKeys, _| Ok(keys.to_vec()));
    insta::assert_snapshot!("page", console.screen(80, 30));
    console
        .survives_any_size()
        .press("A")
        .answer(|PlanKeys(request), _| Ok(request.plan(&keys, Moment(0))));
    insta::assert_snapshot!("replace", console.screen(80, 16));
    assert!(console.press("enter").take::<ChangeKeys>().is_empty());
    let changes = console
        .survives_any_size()
        .decide("enter")
        .take::<ChangeKeys>();
    assert_eq!(changes[0].command.0.keys, keys[1..]);
}
