//! Any target previews, explains and binds, and its diagnostics point into its text.
#![no_main]

use std::sync::{Arc, LazyLock};

use saltscope::engine::data::yaml;
use saltscope::engine::fleet::Fleet;
use saltscope::engine::protocol::master::{Absence, CacheEntry, MasterInfo, Release};
use saltscope::engine::protocol::publish::TargetKind;
use saltscope::engine::target::{self, Facts, Scope, Target};

static FLEET: LazyLock<Arc<Fleet>> = LazyLock::new(|| {
    let cached = |text| CacheEntry::Combined(Ok(yaml::load(text).unwrap().to_msgpack()));
    Arc::new(Fleet::new([
        (
            "web1".into(),
            cached("{grains: {os: Rocky, roles: [web], ipv4: [10.0.0.1]}, pillar: {tier: 1}}"),
        ),
        (
            "db 1,é".into(),
            cached("{grains: {saltversion: '3006.9', roles: {postgres: {env: prod}}}}"),
        ),
        ("web2".into(), CacheEntry::Combined(Err(Absence::Uncached))),
    ]))
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut master = MasterInfo {
        release: Some(Release::new(3007, 16)),
        ..MasterInfo::default()
    };
    let groups = [
        ("group", "G@os:Rocky or db*"),
        ("loop", "N@loop and N@group"),
    ];
    master.nodegroups = Some(
        groups
            .map(|(name, words)| (name.into(), words.into()))
            .into(),
    );
    let mut facts = Facts::default();
    facts
        .saved
        .insert("mine".into(), Target::compound("web* or saved@mine"));
    let scope = Scope {
        fleet: &FLEET,
        master: &master,
        facts: &facts,
    };

    for kind in [
        TargetKind::Compound,
        TargetKind::ALL[text.len() % TargetKind::ALL.len()],
    ] {
        let target = Target::new(kind, text);
        let preview = target::preview(&target, &scope);
        let spans = target::highlight(&target).into_iter().map(|(span, _)| span);
        for span in spans.chain(
            preview
                .diagnostics
                .iter()
                .map(|diagnostic| diagnostic.span.clone()),
        ) {
            assert!(text.get(span).is_some());
        }
        let sets = [&preview.matching, &preview.unknown, &preview.not_matching];
        assert_eq!(
            sets.map(|set| preview.ids(set).len()).iter().sum::<usize>(),
            FLEET.len()
        );
        for minion in FLEET.minions() {
            drop(preview.why(minion));
        }
        drop((
            preview.grouping(),
            preview.differences(),
            preview.match_call(),
            preview.broadcast(),
        ));

        let matching = preview.ids(&preview.matching);
        if let Some(bound) = preview.bind(&matching, &[])
            && preview.is_valid()
            && !matching.is_empty()
        {
            let reached = preview.ids(&target::match_published(&bound, &FLEET, &master).matching);
            assert!(
                reached.iter().all(|id| matching.contains(id)),
                "{bound} is wider than its preview"
            );
        }
    }
    drop(target::read_list(text, None, &Default::default()));
});
