use saltscope::engine::data::text::is_active;
use saltscope::engine::data::value::Value;

use super::web1_hangs;
use crate::support::sim::Act;
use crate::support::words;

const HOSTILE: &str = "=1+1\x1b]0;title\x07\u{9b}2J\r\u{202e}\0界";

#[test]
fn no_output_carries_a_control_character() {
    for format in ["text", "json", "jsonl", "ids", "returns", "csv", "markdown"] {
        let sim = web1_hangs("");
        let child = sim
            .saltscope(&words("run web1 cmd.run true --out"))
            .args(&[format])
            .spawn();
        let jid = sim.wait_for_job("cmd.run");
        let odd = vec![
            (HOSTILE.into(), HOSTILE.into()),
            (Value::Nil, Value::Bin(vec![0x1b, 0x9b, 0xff])),
            (Value::Int(u64::MAX.into()), f64::NAN.into()),
        ];
        sim.fire_return(&jid, HOSTILE, Value::Map(odd));
        sim.act(Act::Finish("web1".into()));

        let output = child.finish();
        let all = format!("{}{}", output.expect(0).stdout, output.stderr).replace("\r\n", "\n");
        assert!(all.contains("title"), "{format}: {all}");
        assert!(
            !all.contains(|char| char != '\n' && is_active(char)),
            "{format}: {all:?}"
        );
        assert!(format != "csv" || output.stdout.contains(r#""'=1+1"#));
    }
}

#[test]
fn an_event_past_a_limit_is_reported_and_the_stream_goes_on() {
    let sim = web1_hangs("");
    let mut child = sim.saltscope(&words("run web* cmd.run true")).spawn();
    child.wait_for("web2  ok");
    let deep = [vec![0x91; 5_000], vec![0xc0]].concat();
    let false_length = vec![0xdd, 0xff, 0xff, 0xff, 0xff];
    for data in [deep, false_length] {
        let body = Value::Bin([b"odd\n\n", &data[..]].concat());
        sim.act(Act::Raw(
            Value::map([("head", Value::map([])), ("body", body)]).to_msgpack(),
        ));
    }
    sim.act(Act::Finish("web1".into()));
    let output = child.finish();
    assert_eq!(
        output.expect(0).stderr.matches("warning:").count(),
        2,
        "{}",
        output.stderr
    );
}

#[test]
fn a_minion_cannot_return_in_anothers_name_by_firing_an_event() {
    let sim = web1_hangs("");
    let child = sim
        .saltscope(&words("run web1 cmd.run true --out json"))
        .spawn();
    let jid = sim.wait_for_job("cmd.run");
    let data = Value::map([
        ("cmd", "_minion_event".into()),
        ("id", "web1".into()),
        ("return", "forged".into()),
    ]);
    sim.act(Act::Event {
        tag: format!("salt/job/{jid}/ret/web1"),
        data,
    });
    sim.act(Act::Finish("web1".into()));
    let job = child.finish().expect(0).json();
    assert_ne!(job["minions"]["web1"]["return"], "forged");
    assert_eq!(job["minions"]["web1"].get("flags"), None);
}
