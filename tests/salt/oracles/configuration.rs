//! The master's configuration, beside what Salt's own loader makes of the same files.

use std::process::Command;

use saltscope::transport::BusMessage;
use serde_json::json;

use crate::lab::python;
use crate::support::Output;
use crate::support::transport::{Folders, next, write};

const ASK_SALT: &str = "
import json, sys, salt.config
for folder in sys.argv[1:]:
    opts = salt.config.master_config(folder + '/master')
    print(json.dumps({name: opts[name] for name in ('nodegroups', 'sock_dir', 'cachedir', 'pki_dir')}, default=dict))
";

/// Files under the configuration folder. Text for `master` is added to the usual four lines.
const CASES: &[&[(&str, &str)]] = &[
    &[
        ("master", "nodegroups: {lost: a}\n"),
        ("master.d/b.conf", "nodegroups: {one: [b, c], two: y}\n"),
        ("master.d/a.conf", "nodegroups: {one: [a, b], two: x}\n"),
        ("master.d/.hidden.conf", "nodegroups: {hidden: a}\n"),
        ("master.d/c.conf.bak", "nodegroups: {backup: a}\n"),
    ],
    &[
        ("master", "include: [extra/*, missing]\n"),
        ("master.d/a.conf", "nodegroups: {lost: a}\n"),
        (
            "extra/one",
            "nodegroups: {outer: a}\ninclude: ../more/inner\n",
        ),
        ("more/inner", "nodegroups: {inner: b}\n"),
        ("extra/two", "nodegroups: {last: c}\n"),
    ],
    &[
        ("master", "default_include: other/*.yml\n"),
        ("master.d/a.conf", "nodegroups: {unread: a}\n"),
        (
            "other/a.yml",
            "nodegroups:\n  - first: a\n  - second: [b, c]\n",
        ),
    ],
    &[
        ("master.d/a.conf", "nodegroups: {kept: a}\n"),
        (
            "master.d/b.conf",
            "nodegroups: {twice: a}\nnodegroups: {twice: b}\n",
        ),
        ("master.d/c.conf", "nodegroups: [\n"),
        ("master.d/d.conf", "just text\n"),
        ("master.d/e.conf", "# nothing\n"),
    ],
    &[(
        "master.d/a.conf",
        "\u{feff}# Windows\r\n\r\nnodegroups:  \r\n    web : 'web*'  # all\r\n\r\n    db: >\r\n      db1 or\r\n      db2\r\n",
    )],
    &[
        ("master", "nodegroups:\n"),
        (
            "master.d/a.conf",
            "sock_dir: /a/rather/long/folder\ncachedir: /c\n",
        ),
    ],
    &[(
        "master.d/a.conf",
        "sock_dir: ROOT/s\ncachedir: ROOT/c\npki_dir: /etc/pki/\n",
    )],
];

#[tokio::main(flavor = "current_thread")]
pub async fn files_merge_and_paths_resolve_as_in_salt() {
    let staged = CASES.iter().map(|files| {
        let folders = Folders::new();
        for (name, text) in *files {
            let path = folders.path("conf").join(name);
            let text = text.replace("ROOT", folders.0.path().to_str().unwrap());
            write(
                &path,
                std::fs::read_to_string(&path).unwrap_or_default() + &text,
            );
        }
        folders
    });
    let staged: Vec<_> = staged.collect();
    let mut ask = Command::new(python());
    ask.args(["-c", ASK_SALT])
        .args(staged.iter().map(|it| it.path("conf")));
    let answers = Output::of(&mut ask).expect(0).json_lines();
    assert_eq!(answers.len(), CASES.len());

    for (folders, salt) in staged.iter().zip(answers) {
        let folder = |name: &str| std::path::Path::new(salt[name].as_str().unwrap());
        write(&folder("pki_dir").join("minions_pre/newcomer"), "");
        write(&folder("cachedir").join("grains/cached.p"), "");
        let master = folders.open().await.unwrap();
        assert_eq!(json!(master.info().nodegroups), salt["nodegroups"]);
        assert!(
            master.keys().await.unwrap().pending.contains("newcomer"),
            "{salt}"
        );
        assert_eq!(master.cached_ids().await, ["cached".into()], "{salt}");
        let BusMessage::Down(error) = next(&mut master.subscribe()).await else {
            panic!()
        };
        let socket = folder("sock_dir").join("master_event_pub.ipc");
        assert!(
            error.to_string().contains(socket.to_str().unwrap()),
            "{error} for {salt}"
        );
    }
}
