//! Which files are read, and which are not.

use serde_json::json;

use super::Site;

#[test]
fn nothing_outside_the_roots_is_read() {
    for (name, text) in [
        ("linked", ""),
        ("folder.outside", ""),
        ("fol*", ""),
        ("dangling", ""),
        ("c", "{% include '../private/outside.sls' %}"),
        ("c", "{% include 'folder/../../private/outside.sls' %}"),
    ] {
        let top = format!("base: {{'*': ['{name}']}}");
        let site = Site::with(&[
            ("salt/top.sls", &top),
            ("salt/c.sls", text),
            ("salt/follower.sls", ""),
            ("private/outside.sls", "include: [b]"),
        ]);
        site.link("salt/linked.sls", "../private/outside.sls");
        site.link("salt/folder", site.path("private"));
        site.link("salt/dangling", site.path("formulas/dangling"));
        let shown = site.shown("web1");
        assert!(
            !shown.to_string().contains("b.sls"),
            "{name} {text}: {shown}"
        );
        // Salt itself refuses a relative path that leaves the root.
        let field = if text.contains("'../") {
            "errors"
        } else {
            "unknown"
        };
        assert_ne!(shown[field], json!([]), "{name} {text}");
    }
}

#[test]
fn a_link_inside_the_roots_is_followed_and_a_loop_ends() {
    let site = Site::with(&[
        ("salt/top.sls", "base: {'*': [alias.inner]}"),
        ("salt/real/inner.sls", "include: [b]"),
    ]);
    site.link("salt/alias", "real");
    site.link("salt/real/again", ".");
    assert_eq!(
        site.shown("web1")["state_files"],
        json!(["base:alias/inner.sls", "base:b.sls"])
    );
}

#[test]
fn crlf_and_a_byte_order_mark_change_nothing() {
    let top = "base:\n  '*':\n{% if grains.os == 'Debian' %}\n    - b\n{% endif %}\n    - a\n";
    for text in [
        top.into(),
        top.replace('\n', "\r\n"),
        format!("\u{feff}{top}"),
    ] {
        assert_eq!(
            Site::with(&[("salt/top.sls", &text)]).shown("web1")["states"],
            json!({"base": ["b", "a"]})
        );
    }
}

#[test]
fn with_gitfs_it_asks_for_a_checkout() {
    let site = Site::with(&[]).configure(json!({"fileserver_backend": ["roots", "gitfs"]}));
    site.run("top show").complains(
        78,
        "gitfs, whose deployed tree cannot be read; give a checkout",
    );
    site.top("diff").complains(78, "--against REV");
    assert_eq!(site.shown("web1")["states"], json!({"base": ["a"]}));
}
