use serde_json::json;

use super::{Site, hosts, texts};

#[test]
fn the_sample_tree_gives_what_salt_gave() {
    let site = Site::sample();
    let ours = site.run("top show --out json").expect(0).json();
    let salt = site.json_file("explained.json");
    assert_eq!(salt.as_object().unwrap().len(), 30);
    for (id, salt) in salt.as_object().unwrap() {
        let ours = &ours["minions"][id];
        for field in ["states", "pillar", "state_files", "pillar_files"] {
            assert_eq!(ours[field], salt[field], "{id}, {field}");
        }
        assert_eq!(ours["unknown"], json!([]), "{id}");
    }
}

#[test]
fn it_says_why_a_minion_gets_each_file() {
    let site = Site::sample();
    let shown =
        ["show db-03.*", "show db-0[34]* --sls logrotate"].map(|line| site.top(line).stdout);
    insta::assert_snapshot!(shown.join("\n"));
}

#[test]
fn an_sls_is_a_term_of_a_target() {
    let site = Site::sample();
    let matching = |target: &str| {
        hosts(
            site.run(&format!("match -C {target} --out ids"))
                .stdout
                .lines(),
        )
    };
    assert_eq!(
        matching("sls@logrotate\tand\tG@env:staging"),
        "db-04 web-07 web-08"
    );
    assert_eq!(matching("pillar_sls@secrets.*"), "db-01 db-02 db-03 db-04");
    let why = site.run("match -C sls@logrotate --why lb-01.ams.quillfern.example");
    assert!(why.stdout.contains("> nginx > logrotate"), "{why:?}");
    let mistyped = site.run("match -C sls@logrotat");
    assert!(mistyped.stderr.contains("sls@logrotate"), "{mistyped:?}");
}

#[test]
fn a_regex_that_also_takes_a_longer_host_name_is_reported() {
    let site = Site::with(&[(
        "fleet.json",
        r#"{"minions": {"node1.lan": {}, "node10.lan": {}}}"#,
    )]);
    let output = site.run("match -E node1");
    assert!(
        output.stderr.contains("node10.lan") && output.stderr.contains(r"node1(\.|$)"),
        "{output:?}"
    );
}

#[test]
fn no_pillar_value_is_printed() {
    let site = Site::with(&[
        ("pillar/top.sls", "base: {'*': [secret]}"),
        ("pillar/secret.sls", "db_password: hunter2xyz"),
        (
            "salt/top.sls",
            "base: {'I@db_password:hunter2xyz': [a, b, c, d]}",
        ),
        ("salt/a.sls", "{% include pillar.db_password %}"),
        ("salt/b.sls", "{{ salt[pillar.db_password]() }}"),
        (
            "salt/c.sls",
            "{{ pillar.db_password }}: {}\n{{ pillar.db_password }}: {}",
        ),
        ("salt/d.sls", "a: [{{ pillar.db_password }}"),
    ]);
    assert_eq!(site.shown("web1")["errors"].as_array().unwrap().len(), 3);
    for line in ["show", "show --out json", "lint", "lint --out json"] {
        let output = site.top(line);
        assert!(
            !(output.stdout + &output.stderr).contains("hunter2"),
            "{line}"
        );
    }
}

#[test]
fn a_pillar_value_in_a_target_or_a_secret_in_a_name_is_not_printed() {
    let top = "\
base:
  '{{ grains.id }}':
    - roles.{{ pillar.app.role }}
    - keys.{{ pillar.app.token | upper }}
  'G@site:{{ pillar.site }}':
    - a
  'web* and not {{ pillar.site | upper }}':
    - a
  '{{ pillar.site }} and and':
    - a
";
    let site = Site::with(&[
        ("pillar/top.sls", "base: {'*': [app]}"),
        (
            "pillar/app.sls",
            "site: hunter2a\napp: {role: web, token: hunter2b}",
        ),
        ("salt/top.sls", top),
        ("salt/roles/web.sls", ""),
        ("salt/a.sls", "include: ['.{{ pillar.app.token }}']"),
    ]);
    let shown = site.shown("web1");
    assert_eq!(
        shown["states"]["base"],
        serde_json::json!(["roles.web", "keys.********", "a"])
    );
    assert_eq!(shown["state_entries"][0]["target"], "web1");
    assert_eq!(
        shown["state_entries"][1]["target"],
        "web* and not {{ pillar.site | upper }}"
    );
    let findings = site.top("lint").stdout;
    for finding in [
        "`G@site:{{ pillar.site }}` matches no minion",
        "`{{ pillar.site }} and and` is not a valid target",
        "`keys.********` leads to no file",
    ] {
        assert!(findings.contains(finding), "{findings}");
    }
    for line in [
        "show",
        "show --sls a",
        "show --out json",
        "lint",
        "lint --out json",
    ] {
        let output = site.top(line);
        let text = (output.stdout + &output.stderr).to_lowercase();
        assert!(!text.contains("hunter2"), "{text}");
    }
}

#[test]
fn a_secret_is_not_printed_through_a_filter_nor_as_an_environment() {
    let top = "\
{% set app = pillar.app %}
base:
  '*':
    - a
    - php{{ app.php }}
    - roles.{{ app.role }}
    - keys.{{ app.token | reverse }}.conf
    - keys.{{ app.token[:3] }}
    - {{ app.token | replace('-', '/') }}
{% for letter in app.token %}
    - each.{{ letter }}
{% endfor %}
{{ app.token }}:
  '*': [a]
";
    let pillar_top = "\
{% import_yaml 'app.sls' as data %}
base:
  '*': [app]
  'db1': {{ data.app.token }}
  'G@os:{{ data.app.token }}': [app]
";
    let site = Site::with(&[
        ("pillar/top.sls", pillar_top),
        ("pillar/app.sls", "app: {php: 8, role: wbe, token: QZQ-ZQZ}"),
        ("salt/top.sls", top),
        ("salt/php8.sls", ""),
        ("salt/a.sls", "include: [{'{{ pillar.app.token }}': b}]"),
    ]);
    let states = &site.shown("web1")["states"];
    assert_eq!(
        texts(&states["base"])[..4],
        ["a", "php8", "roles.wbe", "keys.********"]
    );
    assert_eq!(texts(&states["********"]), ["a"]);
    for line in ["show", "show --out json", "lint", "lint --out json"] {
        let output = site.top(line);
        let text = output.stdout + &output.stderr;
        assert!(!text.contains(['Q', 'Z']), "{text}");
    }
}

#[test]
fn a_secret_in_a_variable_is_not_printed() {
    for text in [
        "include: ['k.{{ password }}']",
        "{% from 'm.jinja' import c %}include: ['k.{{ c.token }}', 'k.{{ c.get('token') }}']",
        "{% set db_pass = 'hunter2c' %}include: ['k.{{ db_pass }}']",
    ] {
        let site = Site::with(&[
            ("pillar/top.sls", "base: {'*': [a]}"),
            (
                "pillar/a.sls",
                "include: [b: {defaults: {password: hunter2a}}]",
            ),
            ("pillar/b.sls", text),
            ("pillar/m.jinja", "{% set c = {'token': 'hunter2b'} %}"),
        ]);
        let findings = site.top("lint").stdout;
        assert!(
            findings.contains("`k.********`") && !findings.contains("hunter2"),
            "{findings}"
        );
    }
}

#[test]
fn a_secret_beside_ordinary_names_masks_none_of_them() {
    let top = "\
{% set repo = pillar.repo %}
base:
  '*': ['k.[ab]', 'no.c?', 'v{{ repo.major }}.*', 'web.{{ repo.flavour }}', 'in.{{ saltenv }}']
";
    let site = Site::with(&[
        ("pillar/top.sls", "base: {'*': [repo]}"),
        (
            "pillar/repo.sls",
            "repo: {major: 12, flavour: nginx, gpg_key: 'https://nginx.example/key'}",
        ),
        ("salt/top.sls", top),
        ("salt/k/a.sls", ""),
        ("salt/v12/a.sls", ""),
    ]);
    assert_eq!(
        texts(&site.shown("web1")["states"]["base"]),
        ["k.[ab]", "no.c?", "v12.*", "web.nginx", "in.base"]
    );
}

#[test]
fn it_publishes_nothing() {
    let sim = crate::support::sim::Sim::quiet_demo();
    let before = sim.published();
    for command in ["show", "lint"] {
        assert!(
            sim.saltscope(&["top", command])
                .run()
                .stdout
                .contains("300 minions")
        );
    }
    assert_eq!(sim.published(), before);
}
