//! Real bytes of each release.

use std::fs;
use std::process::Command;

use bytes::BytesMut;
use saltscope::engine::data::value::Value;
use saltscope::engine::fleet::Fleet;
use saltscope::engine::protocol::event::{Event, EventKind};
use saltscope::engine::protocol::master::{Absence, CacheEntry};
use saltscope::transport::frames::{Frame, Frames, payload};
use tokio_util::codec::Decoder;

use crate::support::transport::Folders;
use crate::support::{Output, in_checkout};

const RELEASES: [&str; 4] = ["3006.9", "3006.29", "3007.16", "3008.4"];

fn events(release: &str, name: &str, chunk: usize) -> Vec<Event> {
    let bytes = fs::read(in_checkout(&format!("tests/captures/{release}/{name}"))).unwrap();
    let (mut frames, mut buffer, mut events) = (Frames::default(), BytesMut::new(), Vec::new());
    for piece in bytes.chunks(chunk) {
        buffer.extend(piece);
        while let Some(frame) = frames.decode(&mut buffer).unwrap() {
            let Frame::Event { tag, data } = frame else {
                panic!("{release}/{name}: {frame:?}");
            };
            events.push(Event::new(tag.clone(), payload(&tag, &data).unwrap()));
        }
    }
    assert!(buffer.is_empty());
    events
}

/// A short summary of each event.
fn summaries(release: &str, name: &str, chunk: usize) -> Vec<String> {
    let tell = |event: Event| match event.kind {
        EventKind::Published(load) => Some(format!("{} for {}", load.call.fun, load.minions.len())),
        EventKind::Progress { done, total, .. } => Some(format!("{done}/{total}")),
        EventKind::Returned(found) => Some(format!("{} {}", found.id, found.retcode)),
        _ => None,
    };
    events(release, name, chunk)
        .into_iter()
        .filter_map(tell)
        .collect()
}

#[test]
fn every_release_gives_the_same_events_at_any_chunk_size() {
    for (release, chunk) in RELEASES
        .into_iter()
        .flat_map(|it| [1, 7, 1 << 20].map(|chunk| (it, chunk)))
    {
        let mut ping = summaries(release, "ping.bin", chunk);
        ping[1..].sort();
        assert_eq!(ping, ["test.ping for 2", "db1 0", "web1 0"], "{release}");
        let states = summaries(release, "state-apply.bin", chunk);
        assert_eq!(
            (&*states[0], &*states[1]),
            ("state.apply for 1", "1/4"),
            "{release}"
        );
        assert_eq!(states.last().unwrap(), "web1 2", "{release}");
        let found = summaries(release, "find-job.bin", chunk);
        assert!(
            found.contains(&"saltutil.find_job for 2".into()),
            "{release}: {found:?}"
        );
    }
}

#[test]
fn a_return_that_json_cannot_hold_arrives_whole() {
    for release in RELEASES {
        let value = events(release, "odd-types.bin", 512)
            .into_iter()
            .find_map(|event| match event.kind {
                EventKind::Returned(found) => Some(format!("{:?}", found.value)),
                _ => None,
            });
        for part in ["Ext(78", "Bin(", "Float(NaN)", "(Nil, "] {
            assert!(
                value.as_ref().unwrap().contains(part),
                "{release}: no {part} in {value:?}"
            );
        }
    }
}

fn with_cache(releases: &[&str]) -> Folders {
    let folders = Folders::new();
    for release in releases {
        let cache = in_checkout(&format!("tests/captures/{release}/cache"));
        Output::of(
            Command::new("cp")
                .arg("-r")
                .arg(cache)
                .arg(folders.path("")),
        )
        .expect(0);
    }
    folders
}

async fn entry(folders: &Folders, id: &str) -> CacheEntry {
    let data = folders
        .open()
        .await
        .unwrap()
        .minion_data(vec![id.into()])
        .await;
    data.read(&id.into())
}

async fn data(folders: &Folders, id: &str) -> [Result<Value, Absence>; 2] {
    let fleet = Fleet::new([(id.into(), entry(folders, id).await)]);
    let minion = fleet.find(id).unwrap();
    [fleet.grains(minion), fleet.pillar(minion)]
}

#[tokio::test]
async fn both_cache_layouts_are_read_and_the_newer_wins() {
    for releases in [
        &["3006.9"][..],
        &["3006.29"],
        &["3007.16"],
        &["3008.4"],
        &["3007.16", "3008.4"],
    ] {
        let folders = with_cache(releases);
        let [grains, pillar] = data(&folders, "web1").await;
        assert_eq!(
            grains.unwrap().text("saltversion"),
            releases.last().copied()
        );
        assert!(pillar.unwrap().is_truthy());
        for id in ["db1", "../grains/web1", "../minions/web1"] {
            assert_eq!(data(&folders, id).await[0], Err(Absence::Uncached));
        }
    }
}

#[tokio::test]
async fn a_pillar_under_one_pillarenv_is_found_and_under_two_is_not_guessed() {
    let folders = with_cache(&["3008.4"]);
    let bank = folders.path("cache/pillar");
    fs::rename(bank.join("web1.p"), bank.join("web1:prod.p")).unwrap();
    let found = entry(&folders, "web1").await;
    assert!(
        matches!(found, CacheEntry::Split { pillar: Ok(_), pillarenv: Some(env), .. } if env == "prod")
    );
    fs::copy(bank.join("web1:prod.p"), bank.join("web1:dev.p")).unwrap();
    assert!(matches!(
        data(&folders, "web1").await[1],
        Err(Absence::Inaccessible(_))
    ));
}
