use super::audit::Audit;
use super::reads::{self, Block, Module};
use super::*;
use crate::engine::data::yaml::load;

fn block(path: &str, text: &str) -> Block {
    Block::new(path.into(), load(text)).unwrap()
}

fn disk(config: &str, file: &str) -> Disk {
    Disk {
        config: Ok([vec![block("minion", config)], Vec::new(), Vec::new()]),
        file: Ok(Some(block("grains", file))),
        modules: Ok(Vec::new()),
    }
}

fn inspect(live: &str, disk: &Disk) -> Inspection {
    let live = load(live).unwrap();
    Inspection::new("web1".into(), &live, &Ok(live.clone()), disk)
}

fn sources(inspection: &Inspection) -> String {
    let word = |(name, grain): (&String, &Grain)| {
        let hidden: String = grain
            .shadowed
            .iter()
            .map(|hidden| format!(">{}", hidden.source.name()))
            .collect();
        format!("{name}={}{hidden}", grain.source_word())
    };
    inspection
        .grains
        .iter()
        .map(word)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_source_that_was_not_read_is_marked_as_inferred() {
    let mut disk = disk("os: A", "{os: B, rack: r1}");
    let live = "{os: A, rack: r1, kernel: Linux, gone: 1}";
    assert_eq!(
        sources(&inspect(live, &disk)),
        "gone=unknown kernel=core? os=config>file>core rack=file"
    );

    disk.config = Err(reads::ReadError::Failed("no grep".into()));
    let inspection = inspect("rack: r1", &disk);
    assert_eq!(inspection.grains["rack"].source_word(), "file?");
    assert_eq!(
        inspection.gaps,
        ["The configuration's grains could not be read: no grep"]
    );
}

#[test]
fn until_an_edit_is_loaded_the_lower_source_still_gives_the_value() {
    let inspection = inspect("rack: r1", &disk("rack: r2", "rack: r1"));
    assert_eq!(sources(&inspection), "rack=file?");
    assert_eq!(inspection.traps[0].kind, "not_loaded");
}

#[test]
fn files_of_one_folder_merge_and_replace_the_main_block() {
    let mut disk = disk("{env: prod, site: a}", "");
    disk.config.as_mut().unwrap()[1] = vec![
        block("a.conf", "{roles: [a], site: b}"),
        block("b.conf", "roles: [b]"),
    ];
    let inspection = inspect("{roles: [a, b], site: b}", &disk);
    assert_eq!(sources(&inspection), "roles=config site=config>config");
    let [trap] = &inspection.traps[..] else {
        panic!("{:?}", inspection.traps)
    };
    assert_eq!(
        (trap.kind, &trap.grains[..]),
        ("replaced_block", &["env".to_owned()][..])
    );
}

#[test]
fn a_module_that_reads_a_core_grain_is_no_trap() {
    let mut disk = disk("os: A", "role: [a b, c*]");
    let module = |input: &str| Module {
        path: "m.py".into(),
        sets: ["out".into()].into(),
        reads: [input.into()].into(),
    };
    let live = "{os: A, role: [a b, c*], out: []}";
    disk.modules = Ok(vec![module("os")]);
    assert_eq!(inspect(live, &disk).traps, []);
    disk.modules = Ok(vec![module("role")]);
    assert_eq!(
        inspect(live, &disk).traps[0].target.as_deref(),
        Some("G@role:a?b or G@role:c[*]")
    );
}

#[test]
fn a_grep_that_fails_is_not_an_empty_configuration() {
    let answer = |stderr: &str| {
        Ok(Value::map([
            ("stdout", "".into()),
            ("stderr", stderr.into()),
        ]))
    };
    assert!(
        reads::blocks(answer("grep: x/*.conf: No such file or directory"))
            .unwrap()
            .is_empty()
    );
    assert_eq!(
        reads::blocks(answer("grep: invalid option -- P"))
            .unwrap_err()
            .to_string(),
        "grep: invalid option -- P"
    );
}

#[test]
fn an_audit_keeps_only_what_differs() {
    let mut audit = Audit::default();
    let live = load("{a: 1, b: 2}").unwrap();
    audit.record("same".into(), &live, Ok(load("{b: 2, a: 1}").unwrap()));
    audit.record(
        "stale".into(),
        &live,
        Ok(load("{a: 1, b: 3, c: 4}").unwrap()),
    );
    audit.record("new".into(), &live, Err(Absence::Uncached));
    audit.record("cut".into(), &"VALUE_TRIMMED".into(), Ok(live.clone()));
    assert_eq!(
        audit.summary(),
        "1 in step, 1 stale, 1 not cached, 1 not checked"
    );
    assert_eq!(
        audit.stale["stale"].names(),
        ["b".to_owned(), "c".to_owned()].into()
    );
    assert_eq!(audit.to_refresh(), ["stale".into(), "new".into()]);
}

#[test]
fn the_release_decides_between_a_module_and_the_file() {
    let mut disk = disk("", "{tier: file, role: web, shell: file}");
    disk.modules = Ok(vec![Module {
        path: "m.py".into(),
        sets: ["tier".into(), "out".into()].into(),
        reads: ["role".into()].into(),
    }]);
    let told = |release: &str| {
        let live =
            format!("{{saltversion: '{release}', tier: other, role: web, shell: sh, out: []}}");
        let inspection = inspect(&live, &disk);
        let traps: Vec<_> = inspection.traps.iter().map(|trap| trap.kind).collect();
        (
            sources(&inspection)
                .split_once("shell=")
                .unwrap()
                .1
                .to_owned(),
            traps,
        )
    };
    assert_eq!(
        told("3008.4"),
        (
            "core?>file tier=file?>module".into(),
            vec!["not_loaded", "derived_from_static"]
        )
    );
    assert_eq!(
        told("3007.16"),
        ("core?>file tier=module?>file".into(), vec![])
    );
}
