//! What `saltscope top` works out, beside what real minions get.

use serde_json::{Value, json};

use crate::harness::Group;
use crate::lab::Lab;
use crate::support::words;

const FILES: [(&str, &str); 9] = [
    ("pillar/top.sls", "base:\n  '*': [common]\n  'web*': [role]"),
    ("pillar/common.sls", "role: none\nextras: []"),
    (
        "pillar/role.sls",
        "include: [common]\nrole: {{ grains.id[:3] }}\nextras: [{{ 'two' if grains.id.endswith('2') else 'one' }}]",
    ),
    (
        "states/top.sls",
        "base:
  '*': [base]
  'I@role:web and not web2': [site]
{% for name in pillar.extras %}
  {{ grains.id }}: [extra.{{ name }}]
{% endfor %}
{% if salt['test.version']() %}
  'db*': [site]
{% endif %}",
    ),
    ("states/base.sls", "base: test.nop"),
    (
        "states/site/init.sls",
        "{% if pillar.role == 'web' %}\ninclude: [.tls]\n{% endif %}\nsite: test.nop",
    ),
    ("states/site/tls.sls", "tls: test.nop"),
    ("states/extra/one.sls", "one: test.nop"),
    (
        "states/extra/two.sls",
        "include: ['site.t*']\ntwo: test.nop",
    ),
];

pub fn groups() -> Vec<Group> {
    vec![group!(lab;
        real_minions_get_what_was_worked_out,
        a_checkout_that_differs_is_told_from_the_minions_answers,
    )]
}

fn lab() -> Lab {
    let lab = Lab::builder().minions(&["web1", "web2", "db1"]).start();
    for (path, text) in FILES {
        lab.write(&format!("master/{path}"), text);
    }
    lab.salt("salt-run", &["fileserver.clear_file_list_cache"])
        .expect(0);
    lab
}

fn real_minions_get_what_was_worked_out(lab: &Lab) {
    let ours = lab
        .saltscope(&words("top show --ask -t 60 --out json"))
        .run()
        .expect(0)
        .json();
    let theirs = lab
        .salt(
            "salt",
            &words("* state.show_states --static -t 60 --out json"),
        )
        .json();
    for (id, settled) in [
        ("web1", json!([])),
        ("web2", json!([])),
        ("db1", json!(["base:site"])),
    ] {
        let ours = &ours["minions"][id];
        assert_eq!(
            ours["asked"],
            json!({"status": "agrees", "settled": settled}),
            "{id}"
        );
        let files =
            ["state_files", "maybe_state_files"].map(|field| ours[field].as_array().unwrap());
        let name = |file: &Value| {
            file.as_str().unwrap()[5..]
                .replace("/init", "")
                .replace(".sls", "")
                .replace('/', ".")
        };
        let mut names: Vec<_> = files.into_iter().flatten().map(name).collect();
        let mut rendered: Vec<String> = serde_json::from_value(theirs[id].clone()).unwrap();
        names.sort();
        rendered.sort();
        assert_eq!(names, rendered, "{id}");
    }
}

fn a_checkout_that_differs_is_told_from_the_minions_answers(lab: &Lab) {
    lab.write("checkout/top.sls", "base: {'*': [other]}");
    lab.write("checkout/other.sls", "");
    let checkout = lab.dir().join("checkout");
    let command = lab.saltscope(&words("top show db1 --ask -t 60 --out json --states"));
    let shown = command
        .args(&[checkout.to_str().unwrap()])
        .run()
        .expect(1)
        .json();
    assert_eq!(
        shown["minions"]["db1"]["asked"],
        json!({"status": "differs", "extra": ["base:base", "base:site"], "missing": ["base:other"]})
    );
}
