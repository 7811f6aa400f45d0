//! What cannot be known is unknown, and takes with it only what depends on it.

use serde_json::json;

use super::{Site, texts};

/// The certain files of web1 besides `c`, which has this text, and whether anything is unknown.
fn includes(text: &str) -> (String, bool) {
    let site = Site::with(&[("salt/top.sls", "base: {'*': [c]}"), ("salt/c.sls", text)]);
    let shown = site.shown("web1");
    assert_eq!(shown["errors"], json!([]), "{text}");
    let files = texts(&shown["state_files"])
        .join(" ")
        .replace("base:", "")
        .replace("c.sls", "")
        .replace(".sls", "");
    (files.trim().into(), shown["unknown"] != json!([]))
}

#[test]
fn an_unknown_value_leaves_the_includes_known() {
    for text in [
        "include: [a]\nx:\n  cmd.run:\n    - name: {{ UNKNOWN }}",
        "include:\n  - a\n{{ UNKNOWN }}:\n  pkg.installed: []",
        "{% if UNKNOWN %}\nx: test.nop\n{% endif %}\ninclude: [a]",
        "{% set map = {'name': 'a', 'host': UNKNOWN} %}\ninclude: [{{ map.name }}]",
        "{'include': ['a'], 'x': {'test.nop': [{'name': '{{ UNKNOWN }}'}]}}",
        "{% set names = ['a'] %}{% do UNKNOWN.split().append('x') %}\ninclude: {{ names }}",
    ] {
        assert_eq!(includes(text), ("a".into(), false), "{text}");
    }
}

#[test]
fn what_stands_beside_an_unknown_include_is_known() {
    for text in [
        "include:\n  - a\n{% if UNKNOWN %}\n  - b\n{% endif %}",
        "include:\n  - a\n  - {{ UNKNOWN }}",
        "include:\n  - a\n{{ UNKNOWN }}",
        "include:\n  - a\n{% include UNKNOWN %}",
        "{% if UNKNOWN %}{{ nosuch }}{% endif %}\ninclude: [a]",
    ] {
        assert_eq!(includes(text), ("a".into(), true), "{text}");
    }
}

#[test]
fn a_list_that_may_have_changed_is_unknown() {
    for change in [
        "{% if UNKNOWN %}{% do names.append('b') %}{% endif %}",
        "{% do {'web': names}[UNKNOWN].append('b') %}",
        "{% do {'web': names}.get(UNKNOWN).append('b') %}",
        "{% set other = names if UNKNOWN else [] %}{% do other.append('b') %}",
        "{% set other = [] %}{% if UNKNOWN %}{% set other = names %}{% endif %}{% do other.append('b') %}",
        "{% macro add() %}{% do names.append('b') %}{% endmacro %}{{ (add if UNKNOWN else none)() }}",
        "{% import UNKNOWN as other with context %}",
    ] {
        let text = format!("{{% set names = ['a'] %}}{change}\ninclude: {{{{ names }}}}");
        assert_eq!(includes(&text), (String::new(), true), "{text}");
    }
}

#[test]
fn an_unknown_key_with_a_list_may_be_the_include() {
    assert_eq!(includes("{{ UNKNOWN }}:\n  - a"), (String::new(), true));
}

#[test]
fn nothing_in_a_tree_is_run() {
    let site = Site::with(&[("salt/top.sls", "base: {'*': [a, b]}")]);
    let witness = site.path("ran").display().to_string();
    site.write(
        "salt/a.sls",
        &format!("include: [{{{{ salt['cmd.run']('touch {witness}') }}}}]"),
    );
    site.write("salt/b.sls", &format!("#!py\nopen('{witness}', 'w')"));
    let unknown = site.shown("web1")["unknown"].take();
    assert_eq!(unknown[0]["message"], "saltscope does not run `cmd.run`");
    assert_eq!(
        (&unknown[1]["file"], &unknown[1]["line"]),
        (&json!("salt/b.sls"), &json!(1))
    );
    assert!(!site.path("ran").exists());
}

#[test]
fn the_cached_pillar_stands_in_for_an_external_one_and_says_so() {
    let site = Site::with(&[("salt/top.sls", "base:\n  '*': [a]\n  'I@role:web': [b]")]);
    let site = site.configure(json!({"ext_pillar": [{"vault": "path=secret"}]}));
    let (web, db) = (site.shown("web1"), site.shown("db1"));
    assert_eq!(
        (&web["states"]["base"], &db["states"]["base"]),
        (&json!(["a", "b"]), &json!(["a"]))
    );
    assert_eq!(
        (&web["unknown"][0]["line"], &web["unknown"][0]["cached"]),
        (&json!(3), &json!(true))
    );
}

#[test]
fn an_encrypted_value_is_unknown_and_its_neighbours_are_not() {
    let site = Site::with(&[
        ("fleet.json", r#"{"minions": {"web1": {}}}"#),
        ("pillar/top.sls", "base: {'*': [p]}"),
        (
            "pillar/p.sls",
            "#!yaml|gpg\nrole: web\ntier: |\n  -----BEGIN PGP MESSAGE-----\n  x",
        ),
        (
            "salt/top.sls",
            "base:\n  'I@role:web': [a]\n  'I@tier:1': [b]",
        ),
    ]);
    let shown = site.shown("web1");
    assert_eq!(
        (&shown["state_files"], &shown["maybe_state_files"]),
        (&json!(["base:a.sls"]), &json!(["base:b.sls"]))
    );
}

#[test]
fn master_tops_may_add_any_state() {
    let site = Site::with(&[]).configure(json!({"master_tops": {"ext_nodes": "classify"}}));
    let verdicts = site.run("match -C sls@b --out jsonl").json_lines();
    assert_eq!(
        Vec::from_iter(verdicts.iter().map(|it| &it["verdict"])),
        ["unknown"; 2]
    );
}

#[test]
fn the_work_of_a_template_is_bounded() {
    for text in [
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
        "{% include 'c.sls' %}",
        "{{ 'x' * 99999999999 }}",
    ] {
        assert_eq!(includes(text), (String::new(), true), "{text}");
    }
}

#[test]
fn beside_a_broken_pillar_top_another_counts_only_if_salt_reads_it_first() {
    let site = Site::with(&[
        ("pillar/top.sls", "{{ nosuch }}"),
        ("dev/top.sls", "dev: {'*': [app]}"),
        ("dev/app.sls", "a: 1"),
    ]);
    for (release, is_unknown) in [("3007.16", true), ("3008.4", false)] {
        let line = format!("show web1 --pillar dev=dev --salt-version {release} --out json");
        let shown = &site.top(&line).json()["minions"]["web1"];
        assert_eq!(shown["pillar_files"], json!([]), "{shown}");
        assert_eq!(shown["errors"][0]["code"], "render_error");
        let unknown = shown["unknown"].to_string();
        assert_eq!(unknown.contains("by chance"), is_unknown, "{shown}");
    }
}
