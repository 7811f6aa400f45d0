//! The subscription, against a socket that sends whatever the test likes.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use saltscope::engine::data::value::Value;
use saltscope::engine::protocol::event::EventKind;
use saltscope::transport::frames::MAX_EVENT_BYTES;
use saltscope::transport::{Bus, BusMessage};

use crate::support::transport::{Folders, next};

fn listen(folders: &Folders) -> UnixListener {
    let path = folders.path("sock/master_event_pub.ipc");
    std::fs::create_dir_all(folders.path("sock")).unwrap();
    let _ = std::fs::remove_file(&path);
    UnixListener::bind(path).unwrap()
}

async fn subscribed(folders: &Folders) -> (UnixListener, UnixStream, Bus) {
    let listener = listen(folders);
    let mut bus = folders.open().await.unwrap().subscribe();
    let (stream, _) = listener.accept().unwrap();
    assert_eq!(next_as_text(&mut bus).await, "up");
    (listener, stream, bus)
}

fn frame(body: Vec<u8>) -> Vec<u8> {
    Value::map([("head", Value::map([])), ("body", Value::Bin(body))]).to_msgpack()
}

fn event(tag: &str, data: &Value) -> Vec<u8> {
    frame([tag.as_bytes(), b"\n\n", &data.to_msgpack()].concat())
}

fn with_length(frame: Vec<u8>) -> Vec<u8> {
    [
        &u32::try_from(frame.len()).unwrap().to_be_bytes(),
        &frame[..],
    ]
    .concat()
}

async fn next_as_text(bus: &mut Bus) -> String {
    match next(bus).await {
        BusMessage::Up => "up".into(),
        BusMessage::Gap => "gap".into(),
        BusMessage::Delayed => "delayed".into(),
        BusMessage::Closed => "closed".into(),
        BusMessage::Down(error) => format!("down: {error}"),
        BusMessage::Skipped(why) => format!("skipped: {why}"),
        BusMessage::Event(event) => event.tag.clone(),
    }
}

#[tokio::test]
async fn one_bad_or_huge_event_is_skipped_in_either_framing() {
    let folders = Folders::new();
    let (_listener, mut stream, mut bus) = subscribed(&folders).await;
    let mut huge = b"\x82\xa4head\x80\xa4body\xc6".to_vec();
    huge.extend(u32::try_from(MAX_EVENT_BYTES).unwrap().to_be_bytes());
    huge.extend(vec![0; MAX_EVENT_BYTES]);
    let cases = [
        (frame(b"no separator".to_vec()), "no readable tag"),
        (
            frame(b"cut\n\n\xdd\xff\xff\xff\xff".to_vec()),
            "cut is not readable as msgpack",
        ),
        (
            frame([&b"deep\x1b\n\n"[..], &[0x91; 10_000]].concat()),
            "deep\\x1b is not readable",
        ),
        (huge, "over the limit of 128 MiB"),
    ];
    for (bad, reason) in cases {
        for framing in [std::convert::identity, with_length] {
            stream.write_all(&framing(bad.clone())).unwrap();
            stream
                .write_all(&framing(event("good", &Value::Nil)))
                .unwrap();
            let skipped = next_as_text(&mut bus).await;
            assert!(
                skipped.starts_with("skipped") && skipped.contains(reason),
                "{skipped}"
            );
            assert_eq!(next_as_text(&mut bus).await, "good");
        }
    }
}

#[tokio::test]
async fn every_break_in_the_stream_is_reported() {
    let folders = Folders::new();
    let (listener, mut stream, mut bus) = subscribed(&folders).await;
    stream.write_all(b"these bytes are no frame").unwrap();
    let second = listener.accept().unwrap();
    assert!(next_as_text(&mut bus).await.contains("not a Salt event"));
    assert_eq!(next_as_text(&mut bus).await, "gap");

    drop((listener, second));
    assert!(
        next_as_text(&mut bus)
            .await
            .contains("Check that salt-master is running")
    );
    let (mut stream, _) = listen(&folders).accept().unwrap();
    while next_as_text(&mut bus).await != "up" {}
    assert_eq!(next_as_text(&mut bus).await, "gap");

    drop(bus);
    stream.set_nonblocking(true).unwrap();
    assert_eq!(
        stream.read(&mut [0]).unwrap(),
        0,
        "the socket is closed by now"
    );
}

#[tokio::test]
async fn a_reader_that_stalls_never_stalls_the_master_and_is_told_of_its_loss() {
    let folders = Folders::new();
    let (_listener, mut stream, mut bus) = subscribed(&folders).await;
    let large = event("large", &Value::Bin(vec![0; 1 << 20]));
    for _ in 0..250 {
        stream.write_all(&large).unwrap();
    }
    let mut kept = 0;
    while next_as_text(&mut bus).await == "large" {
        kept += 1;
    }
    assert_eq!(kept, 191);
    stream.write_all(&event("later", &Value::Nil)).unwrap();
    while next_as_text(&mut bus).await != "later" {}
}

#[tokio::test]
async fn credentials_stay_in_the_transport_and_arguments_do_not() {
    let folders = Folders::new();
    let (_listener, mut stream, mut bus) = subscribed(&folders).await;
    let login = Value::map([("token", "hunter2".into()), ("password", "hunter2".into())]);
    let load = Value::map([
        ("fun", "user.add".into()),
        ("arg", Value::list(["password=kept"])),
        ("key", "hunter2".into()),
        ("kwargs", login.clone()),
    ]);
    let run = Value::map([("fun_args", Value::list([login]))]);
    let mut last = None;
    for (tag, data) in [
        ("salt/job/error", &load),
        ("salt/run/1/new", &run),
        ("salt/job/20200102030405000001/new", &load),
    ] {
        stream.write_all(&event(tag, data)).unwrap();
        let BusMessage::Event(event) = next(&mut bus).await else {
            panic!()
        };
        assert!(!format!("{event:?}").contains("hunter2"), "{event:?}");
        last = Some(event.kind.clone());
    }
    assert!(
        matches!(last, Some(EventKind::Published(load)) if load.call.args == ["password=kept".into()])
    );
}
