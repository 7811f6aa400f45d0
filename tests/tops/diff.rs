use serde_json::{Value, json};

use super::{Site, hosts};

fn after(site: &Site, edit: impl FnOnce(&Site)) -> Value {
    site.commit();
    edit(site);
    site.top("diff --against HEAD --out json").expect(0).json()
}

/// The minions whose `field` holds `item`, which must be all that are affected.
#[track_caller]
fn affected(diff: &Value, field: &str, item: &str) -> String {
    let minions = diff["minions"].as_object().unwrap();
    for (id, change) in minions {
        assert_eq!(change[field], json!([item]), "{id}");
    }
    hosts(minions.keys().map(String::as_str))
}

#[test]
fn a_mended_target_loses_its_state() {
    let site = Site::sample();
    let diff = after(&site, |it| {
        it.edit("salt/top.sls", "(G@roles:db)", "( G@roles:db )")
    });
    assert_eq!(
        affected(&diff, "loses", "base:autopatch"),
        "db-01 db-02 db-03"
    );
    assert_eq!(
        hosts(site.top("diff --against HEAD --out ids").stdout.lines()),
        "db-01 db-02 db-03"
    );
}

#[test]
fn a_pillar_edit_is_followed_into_the_state_top() {
    let edit = |it: &Site| {
        it.edit(
            "pillar/database.sls",
            "{{ grains.get('env') == 'prod' }}",
            "true",
        )
    };
    let diff = after(&Site::sample(), edit);
    let gaining = diff["minions"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, it)| it["gains"] == json!(["base:backup"]));
    assert_eq!(hosts(gaining.map(|(id, _)| id.as_str())), "db-04");
}

#[test]
fn an_edited_file_reaches_those_that_include_it() {
    for (path, count) in [
        ("salt/logrotate.sls", 19),
        ("salt/postgres/client.sls", 20),
        ("salt/memcached.sls", 0),
    ] {
        let diff = after(&Site::sample(), |it| it.write(path, "# edited"));
        assert_eq!(
            affected(&diff, "edited", path).split_whitespace().count(),
            count
        );
        assert_eq!(diff["unreached"] == json!([path]), count == 0);
    }
}

#[test]
fn an_edit_is_followed_through_sources_their_imports_and_modules() {
    let state = "x:\n  file.managed:\n    - source: salt://files/app.j2\ny:\n  file.managed:\n    - source: 'salt://files/my file'";
    for path in [
        "salt/files/app.j2",
        "salt/map.jinja",
        "salt/files/inner.yaml",
        "salt/files/my file",
        "salt/_modules/own.py",
    ] {
        let site = Site::with(&[
            ("salt/a.sls", state),
            ("salt/files/app.j2", "{%- from 'map.jinja' import x %}"),
            (
                "salt/map.jinja",
                "{% import_yaml './files/inner.yaml' as x %}",
            ),
            ("salt/files/inner.yaml", ""),
            ("salt/files/my file", ""),
        ]);
        let diff = after(&site, |it| it.write(path, "# edited"));
        assert_eq!(affected(&diff, "edited", path), "db1 web1");
    }
}

#[test]
fn another_order_of_pillar_files_is_a_change() {
    let site = Site::with(&[
        ("pillar/top.sls", "base: {db1: [x, y]}"),
        ("pillar/x.sls", "v: 1"),
        ("pillar/y.sls", "v: 2"),
    ]);
    let diff = after(&site, |it| it.edit("pillar/top.sls", "x, y", "y, x"));
    assert_eq!(affected(&diff, "reordered", "pillar"), "db1");
}

#[test]
fn a_clean_checkout_with_links_and_ignored_files_changes_nothing() {
    let site = Site::with(&[
        ("salt/top.sls", "base: {'*': [first]}"),
        ("salt/z/real.sls", ""),
        ("pillar/top.sls", "base: {'*': [secret]}"),
        ("pillar/secret.sls", "a: 1"),
        ("pillar/.gitignore", "secret.sls"),
    ]);
    site.link("salt/first.sls", "second.sls");
    site.link("salt/second.sls", "../salt/z/real.sls");
    assert_eq!(
        after(&site, |_| {}),
        json!({"minions": {}, "unreached": [], "notes": []})
    );
    site.write("salt/z/real.sls", "# edited");
    let diff = site.top("diff --against HEAD --out json").json();
    assert_eq!(affected(&diff, "edited", "salt/first.sls"), "db1 web1");
}

#[test]
fn a_checkout_is_compared_with_the_deployed_roots_and_the_worst_comes_first() {
    let site = Site::with(&[
        ("new/a.sls", ""),
        ("new/b.sls", ""),
        ("new/top.sls", "base:\n  db1: [a, b]\n  web1: [a, nosuch]"),
    ]);
    let printed = ["text", "markdown"].map(|format| {
        site.run(&format!("top --states new diff --out {format}"))
            .stdout
    });
    insta::assert_snapshot!(printed.join("\n"));
}

#[test]
fn with_nothing_to_compare_it_says_what_to_give() {
    let site = Site::with(&[]);
    site.run("top diff").complains(64, "--against");
    site.commit();
    site.top("diff --against nosuch")
        .complains(78, "a revision that the checkout has fetched");
}
