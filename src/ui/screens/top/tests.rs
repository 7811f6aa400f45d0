use std::sync::Arc;

use super::TopScreen;
use crate::engine::data::yaml::load;
use crate::engine::fleet::Fleet;
use crate::engine::protocol::master::{Absence, CacheEntry};
use crate::engine::state::TopState;
use crate::engine::top::{Assignments, Compiler, Contents, Folder, Input, Roots, Settings, Tree};
use crate::ui::testing::Harness;

const TOP: &str = "base:
  '*':
    - common
  'os:Rocky':
    - selinux
  'web*':
    - nginx
{% if salt['cmd.run']('hostname') %}
    - selinux
{% endif %}
";

fn roots(path: &str, files: &[(&str, &str)]) -> Roots {
    let file = |(name, text): &(&str, &str)| {
        let contents = Contents::new(format!("{path}/{name}").into(), text.as_bytes().into());
        ((*name).to_owned(), Arc::new(contents))
    };
    let folder = Folder {
        path: path.into(),
        deployed_at: None,
        files: files.iter().map(file).collect(),
    };
    Roots {
        environments: vec![("base".into(), vec![folder])],
        incomplete: None,
    }
}

fn opened() -> Harness {
    let states = [
        ("top.sls", TOP),
        ("common.sls", ""),
        ("selinux.sls", ""),
        ("nginx.sls", "include: [common]"),
    ];
    let pillar = [
        ("top.sls", "base:\n  db1: [postgres]"),
        ("postgres.sls", ""),
    ];
    let tree = Arc::new(Tree::new(
        roots("salt", &states),
        roots("pillar", &pillar),
        Settings::default(),
        Vec::new(),
    ));
    let minion = |(id, os): (&str, &str)| {
        let grains = Ok(load(&format!("os: {os}")).unwrap().to_msgpack());
        (
            id.into(),
            CacheEntry::Split {
                grains,
                pillar: Err(Absence::Uncached),
                pillarenv: None,
            },
        )
    };
    let fleet = Arc::new(Fleet::new(
        [("db1", "Rocky"), ("web1", "Debian"), ("web2", "Debian")].map(minion),
    ));
    let mut console = Harness::default();
    let input = Input {
        tree: tree.clone(),
        fleet: fleet.clone(),
        master: console.state.master.clone(),
        may_use_cache: false,
    };
    let compiled = Compiler::default().compile(&input, &Vec::from_iter(fleet.minions()));
    let assignments = Some(Arc::new(Assignments::new(input, compiled)));
    console.state.set_top(TopState {
        tree: Some(Ok(tree)),
        assignments,
    });
    console
        .ask(|cx| cx.push(TopScreen::default()))
        .wait(0)
        .compute();
    console
}

#[test]
fn counts_and_findings_stand_in_the_file() {
    let mut console = opened();
    insta::assert_snapshot!("top_file", console.press("n").screen(80, 24));
    insta::assert_snapshot!("top_file_wide", console.press("down down").screen(140, 16));
    console
        .survives_any_size()
        .press("tab")
        .sees("pillar/top.sls");
}

#[test]
fn an_sls_leads_to_its_minions() {
    let mut console = opened();
    console.press("n down down down");
    assert_eq!(console.press("y").copied(), "web1\nweb2");
    console.press("enter").sees("sls@nginx");
}
