use super::{Site, hosts, texts};

/// Each finding as `severity code file:line hosts`.
fn findings(site: &Site, flags: &str) -> Vec<String> {
    let report = site.top(&format!("lint --out json{flags}")).json();
    let line = |it: &serde_json::Value| {
        let [severity, code, file] =
            ["severity", "code", "file"].map(|field| it[field].as_str().unwrap());
        let line = format!(
            "{severity} {code} {file}:{} {}",
            it["line"],
            hosts(texts(&it["minions"]))
        );
        line.trim_end().to_owned()
    };
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
fn every_planted_mistake_is_found_with_its_minions() {
    let site = Site::sample();
    assert_eq!(
        findings(&site, ""),
        [
            "error pillar_in_pillar_top pillar/top.sls:17 api-01 api-02 api-03 api-04 api-05 api-06 web-01 web-02 web-03 web-04 web-05 web-06 web-07 web-08 web-09",
            "error missing_sls salt/shop/init.sls:4 api-05 api-06",
            "error render_error salt/top.sls:6 web-09",
            "error missing_sls salt/top.sls:42 db-03",
            "error invalid_target salt/top.sls:44 mon-01",
            "warning dead_file salt/memcached.sls:1",
            "warning suspect_target salt/top.sls:23 web-07 web-08",
            "warning matches_nobody salt/top.sls:31 cache-01 cache-02 cache-03",
            "warning suspect_target salt/top.sls:35 db-01 db-02 db-03",
            "warning matches_nobody salt/top.sls:48",
            "note secret_by_grain pillar/top.sls:13 db-01 db-02 db-03 db-04",
        ]
    );
    site.top("lint").expect(1);
}

#[test]
fn the_offered_fixes_make_the_sample_tree_quiet() {
    let site = Site::sample();
    let report = site.top("lint").stdout;
    for (old, fix) in [
        ("grains['site']", "grains.get('site')"),
        ("backup.offsite", "backup.off_site"),
        ("'monitors':", "'monitoring':"),
        (
            "'G@roles:web or G@roles:api and G@env:prod':",
            "'( G@roles:web or G@roles:api ) and G@env:prod':",
        ),
        ("'roles:cache':", "'G@roles:cache':"),
        (
            "'G@env:prod and not (G@roles:db)':",
            "'G@env:prod and not ( G@roles:db )':",
        ),
    ] {
        assert!(report.contains(&format!("fix: write `{fix}`")), "{fix}");
        site.edit("salt/top.sls", old, fix);
    }
    site.edit("salt/top.sls", "'ftp-*':", "'ftp-*':  # saltscope: ignore");
    site.edit("pillar/top.sls", "I@tier:storefront", "api-* or web-*");
    site.write("salt/redis/client.sls", "");
    std::fs::remove_file(site.path("salt/memcached.sls")).unwrap();
    assert_eq!(
        findings(&site, ""),
        ["note secret_by_grain pillar/top.sls:13 db-01 db-02 db-03 db-04"]
    );
    site.top("lint --strict").expect(0);
}

#[test]
fn each_mistake_of_a_top_file_has_its_code() {
    for (path, text, expected) in [
        (
            "salt/top.sls",
            "base:\n  '*': [a]\n  '*': [b]",
            "error duplicate_key salt/top.sls:3 db1 web1",
        ),
        (
            "salt/top.sls",
            "base:\n  web1: [a, b]",
            "warning gets_nothing salt/top.sls:1 db1",
        ),
        (
            "salt/top.sls",
            "base:\n  '*': [a, b]\ndev:\n  db1: [a]",
            "error missing_environment salt/top.sls:4 db1",
        ),
        (
            "salt/top.sls",
            "base:\n  '*': [a, b]\n  sls@a: [b]",
            "error invalid_target salt/top.sls:3",
        ),
        (
            "salt/top.sls",
            "base:\n  '*':\n  - order: 1\n  - a\n  - b",
            "warning ignored_option salt/top.sls:3 db1 web1",
        ),
        (
            "salt/top.sls",
            "base:\n  '*':\n  - a\n  - b\n{% if UNKNOWN %}\n  - nosuch\n{% endif %}",
            "warning unknown salt/top.sls:6 db1 web1",
        ),
        (
            "salt/a/init.sls",
            "",
            "warning hidden_sls salt/a/init.sls:1 db1 web1",
        ),
        (
            "salt/a.sls",
            "include: b",
            "error bad_include salt/a.sls:1 db1 web1",
        ),
    ] {
        let found = findings(&Site::with(&[(path, text)]), "");
        assert!(found.iter().any(|it| it == expected), "{text}: {found:?}");
    }
}

#[test]
fn a_warning_fails_only_a_strict_run() {
    let site = Site::with(&[("salt/deploy.sls", "say: {salt.state: [tgt: web1, sls: a]}")]);
    assert_eq!(findings(&site, ""), ["warning dead_file salt/b.sls:1"]);
    site.top("lint").expect(0);
    site.top("lint --strict").expect(1);
}

#[test]
fn a_missing_pillar_top_is_one_finding() {
    let site = Site::with(&[
        ("salt/a.sls", "include: [b]"),
        ("pillar/x.sls", ""),
        ("pillar/y.sls", ""),
    ]);
    std::fs::remove_file(site.path("pillar/top.sls")).unwrap();
    assert_eq!(findings(&site, ""), ["warning no_top pillar/x.sls:1"]);
}

#[test]
fn names_that_are_kept_elsewhere_can_be_excused() {
    let site = Site::with(&[("salt/top.sls", "base: {'*': [a, b, nope.server]}")]);
    assert_eq!(
        findings(&site, ""),
        ["error missing_sls salt/top.sls:1 db1 web1"]
    );
    let excused = ["note unknown salt/top.sls:1 db1 web1"];
    assert_eq!(findings(&site, " --elsewhere nope"), excused);
    site.edit("salt/top.sls", "]}", "]}\n# saltscope: elsewhere nope");
    assert_eq!(findings(&site, ""), excused);
}
