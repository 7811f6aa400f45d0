//! `saltscope match`, as a user runs it.

use std::net::TcpListener;

use saltscope::engine::data::value::Value;
use serde_json::json;

use crate::support::Home;
use crate::support::fleet::OFFICE;
use crate::support::sim::{FOUR, Sim};
use crate::support::transport::Folders;

/// The files of a stopped master that has the office fleet, in the cache layout of that release.
fn stopped_master(release: &str) -> Folders {
    let office: serde_json::Value = serde_json::from_str(OFFICE).unwrap();
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let config = json!({
        "interface": "127.0.0.1", "ret_port": closed.port(), "nodegroups": office["nodegroups"],
    });
    let pack = |data: &serde_json::Value| {
        serde_json::from_str::<Value>(&data.to_string())
            .unwrap()
            .to_msgpack()
    };

    let folders = Folders::new();
    folders.write("conf/master.d/office.conf", config.to_string());
    folders.write("pki/minions/new1", "");
    for (id, data) in office["minions"].as_object().unwrap() {
        folders.write(&format!("pki/minions/{id}"), "");
        let [grains, pillar] =
            ["grains", "pillar"].map(|bank| data.get(bank).cloned().unwrap_or(json!({})));
        if release < "3008" {
            let both = json!({"grains": grains, "pillar": pillar});
            folders.write(&format!("cache/minions/{id}/data.p"), pack(&both));
        } else {
            folders.write(&format!("cache/grains/{id}.p"), pack(&grains));
            folders.write(&format!("cache/pillar/{id}.p"), pack(&pillar));
        }
    }
    folders
}

#[test]
fn it_reads_a_stopped_master_in_both_layouts() {
    for (release, expected) in [
        ("3006.9", json!(["new1", "web1", "web2"])),
        ("3008.4", json!(["web1", "web2"])),
    ] {
        let (home, folders) = (Home::new(), stopped_master(release));
        let conf = folders.path("conf").display().to_string();
        let run = |args: &[&str]| {
            home.saltscope(&["-c", &conf, "--salt-version", release, "match"])
                .args(args)
                .run()
        };

        let answer = run(&["-G", "os:Rocky", "--out", "json"]).expect(0).json();
        let contract = json!({
            "matching": ["web1", "web2"], "not_matching": ["db1", "mac1", "web10"], "unknown": ["new1"], "unreachable": [],
            "master_expects": expected, "expanded": "G@os:Rocky", "diagnostics": [], "master_release": release,
        });
        for (field, value) in contract.as_object().unwrap() {
            assert_eq!(answer[field], *value, "{field}");
        }
        assert_eq!(
            run(&["nobody", "--out", "json"]).expect(2).json()["matching"],
            json!([])
        );

        let invalid = run(&["-C", "é or ( web1", "--out", "json"]);
        let answer = invalid.expect(64).json();
        assert_eq!(answer["not_matching"].as_array().unwrap().len(), 6);
        let fields =
            ["severity", "span", "fix"].map(|field| answer["diagnostics"][0][field].clone());
        assert_eq!(
            fields,
            [json!("error"), json!([5, 6]), json!("é or ( web1 )")]
        );
        assert!(invalid.stderr.contains("try: -C 'é or ( web1 )'"));

        let list = folders.path("hosts.txt");
        std::fs::write(&list, "\u{feff}# patch these\r\nweb2\r\n\r\ndb1, mac1\r\n").unwrap();
        assert_eq!(
            run(&["-L", &format!("@{}", list.display()), "--out", "ids"])
                .expect(0)
                .stdout,
            "db1\nmac1\nweb2\n"
        );
        assert!(
            run(&["-L", "@no-such-file"])
                .expect(64)
                .stderr
                .contains("no-such-file")
        );

        let why = ["-I", "db:password:x*", "--why", "web1"];
        assert!(
            run(&why)
                .expect(2)
                .stdout
                .contains("db:password is ********")
        );
        assert!(
            run(&[&why[..], &["--show-pillar"]].concat())
                .stdout
                .contains("hunter2")
        );

        run(&["-G", "env:prod", "--save", "prod"]).expect(0);
        let exported = run(&["-C", "saved@prod and web*", "--as-nodegroup", "front"]);
        assert_eq!(
            exported.expect(0).stdout,
            "nodegroups:\n  \"front\": \"( ( G@env:prod ) and web* )\"\n"
        );
        run(&["*", "--ping"]).expect(69);
    }
}

#[test]
fn it_publishes_only_the_probe_that_was_asked_for() {
    let sim = Sim::start(&format!(
        r#"{FOUR}
        [[minions]]
        ids = ["web2"]
        power = "down"
        [[minions]]
        ids = ["db1"]
        cached_grains.os = "Rocky"
        [[minions]]
        ids = ["mac1"]
        cache = "corrupt""#
    ));
    let run = |flags: &[&str]| {
        sim.saltscope(&["match", "-G", "os:Rocky", "-t", "1", "--out", "json"])
            .args(flags)
            .run()
    };
    let cached = run(&[]);
    assert_eq!(cached.expect(0).json()["unknown"], json!(["mac1"]));
    assert!(cached.stderr.contains("mac1") && sim.published().is_empty());
    let refused = run(&["--ping", "--read-only"]).expect(77).json();
    assert_eq!(
        [&refused["probed"], &refused["unreachable"]],
        [&json!(false), &json!([])]
    );
    assert!(sim.published().is_empty());

    assert_eq!(
        run(&["--ping"]).expect(1).json()["unreachable"],
        json!(["web2"])
    );
    let asked = run(&["--ask"]).expect(1).json();
    let lists = ["matching", "unknown", "stale", "unreachable"].map(|field| asked[field].clone());
    assert_eq!(
        lists,
        [
            json!(["web1", "web2"]),
            json!([]),
            json!(["db1"]),
            json!(["web2"])
        ]
    );
}

#[test]
fn a_grains_value_alone_is_offered_as_a_term() {
    let home = crate::support::Home::new();
    let output = home
        .saltscope(&["--demo", "match", "-C", "rocky", "--out", "json"])
        .run();
    assert_eq!(
        output.expect(2).json()["diagnostics"][0]["fix"],
        "G@os:Rocky"
    );
}
