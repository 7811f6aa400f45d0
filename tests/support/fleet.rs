//! A fleet in the format of `tests/conformance/fleet.json`, and Salt's answers about it.

use std::sync::Arc;

use saltscope::engine::MinionId;
use saltscope::engine::data::value::Value;
use saltscope::engine::fleet::{Fleet, MinionSet};
use saltscope::engine::protocol::master::{Absence, CacheEntry, MasterInfo};
use saltscope::engine::protocol::publish::TargetKind;
use saltscope::engine::target::{self, Facts, Preview, Scope, Target};
use serde::{Deserialize, Serialize};

pub const OFFICE: &str = include_str!("office.json");

pub struct FleetFixture {
    pub fleet: Arc<Fleet>,
    pub master: MasterInfo,
    pub facts: Facts,
    pub cached: MinionSet,
}

/// A line of `cases.jsonl`, or one for the oracle to answer.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Case {
    #[serde(rename = "type")]
    pub kind: TargetKind,
    pub target: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<String>,
    pub minions: Vec<MinionId>,
    pub master: Vec<MinionId>,
    pub error: bool,
}

impl FleetFixture {
    /// An empty `release` leaves it unknown.
    pub fn new(json: &str, release: &str) -> Self {
        let file = with_typed_keys(serde_json::from_str(json).unwrap());
        let entries = |name| {
            file.get(name)
                .and_then(Value::as_map)
                .unwrap_or_default()
                .iter()
        };
        let text = |name: &Value| name.as_str().unwrap().to_owned();
        let cached = entries("minions").map(|(id, data)| {
            let side = |name| (name, data.get(name).cloned().unwrap_or(Value::map([])));
            let both = Value::map([side("grains"), side("pillar")]);
            (text(id).into(), CacheEntry::Combined(Ok(both.to_msgpack())))
        });
        let uncached = file
            .texts("uncached")
            .map(|id| (id.into(), CacheEntry::Combined(Err(Absence::Uncached))));
        let fleet = Fleet::new(cached.chain(uncached));
        Self {
            cached: !&fleet.set_of(file.texts("uncached")),
            fleet: fleet.into(),
            master: MasterInfo {
                release: release.parse().ok(),
                nodegroups: Some(
                    entries("nodegroups")
                        .map(|(name, group)| (text(name), group.clone()))
                        .collect(),
                ),
                ..MasterInfo::default()
            },
            facts: Facts::default(),
        }
    }

    /// Six minions of mixed releases, under a 3007.16 master.
    pub fn office() -> Self {
        Self::new(OFFICE, "3007.16")
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope {
            fleet: &self.fleet,
            master: &self.master,
            facts: &self.facts,
        }
    }

    pub fn preview(&self, target: &Target) -> Preview {
        target::preview(target, &self.scope())
    }

    pub fn compound(&self, text: &str) -> Preview {
        self.preview(&Target::compound(text))
    }

    pub fn names(&self, set: &MinionSet) -> String {
        let names: Vec<_> = set.iter().map(|minion| &**self.fleet.id(minion)).collect();
        names.join(" ")
    }

    /// How the preview differs from Salt's answer, if it does.
    pub fn disagreement(&self, case: &Case) -> Option<String> {
        let mut target = Target::new(case.kind, &case.target);
        target.delimiter = case.delimiter.clone().unwrap_or(target.delimiter);
        let preview = self.preview(&target);
        let fault = |what: String| {
            Some(format!(
                "{} {}: {what}",
                case.kind.name(),
                target.arguments()
            ))
        };
        for diagnostic in &preview.diagnostics {
            assert!(
                target.text.get(diagnostic.span.clone()).is_some(),
                "{target:?}"
            );
        }
        if !preview.is_valid() {
            if case.error {
                return None;
            }
            return fault(format!("refused: {:?}", preview.diagnostics));
        }
        if !(&preview.unknown & &self.cached).is_empty() {
            if target.text.contains(r"\N{") && !preview.diagnostics.is_empty() {
                return None;
            }
            return fault(format!("unknown: {:?}", preview.diagnostics));
        }
        // The oracle runs on Linux, so its answers for Windows minions are case-sensitive, and a real one's are not.
        let fleet = preview.fleet();
        let is_windows = |id: &MinionId| {
            fleet
                .find(id)
                .is_some_and(|it| fleet.build(it).is_windows == Some(true))
        };
        let (mut ours, mut salts) = (
            preview.ids(&(&preview.matching & &self.cached)),
            case.minions.clone(),
        );
        if matches!(
            target.kind,
            TargetKind::Glob | TargetKind::Compound | TargetKind::Nodegroup
        ) {
            ours.retain(|id| !is_windows(id));
            salts.retain(|id| !is_windows(id));
        }
        for (side, ours, salts) in [
            ("minions", ours, &salts),
            ("master", preview.master_expects_names(), &case.master),
        ] {
            let only = |one: &[MinionId], other: &[MinionId]| -> Vec<_> {
                one.iter()
                    .filter(|id| !other.contains(id))
                    .take(4)
                    .cloned()
                    .collect()
            };
            if ours != *salts {
                return fault(format!(
                    "{side}: extra {:?}, lacking {:?}",
                    only(&ours, salts),
                    only(salts, &ours)
                ));
            }
        }
        self.inconsistency(&preview).and_then(fault)
    }

    /// What must hold of any valid preview.
    fn inconsistency(&self, preview: &Preview) -> Option<String> {
        let differences = preview.differences();
        let explained: usize = differences.iter().map(|it| it.minions.len()).sum();
        let waited_for = &preview.master_expects - &preview.matching;
        let missed =
            &!&preview.not_matching - &(&preview.master_expects | &preview.master_may_expect());
        if explained != waited_for.len() + missed.len() {
            return Some(format!(
                "a difference from the forecast has no reason: {differences:?}"
            ));
        }
        for minion in self.fleet.minions().step_by(13) {
            assert_eq!(preview.why(minion).verdict, preview.verdict(minion));
        }
        let bound = preview.bind(&preview.ids(&preview.matching), &[])?;
        let reached = target::match_published(&bound, &self.fleet, &self.master);
        let is_exact = &reached.matching | &reached.unknown == preview.matching
            && reached.master_expects == preview.matching;
        (!is_exact).then(|| {
            format!(
                "bound as {bound:?}, which reaches {}",
                self.names(&reached.matching)
            )
        })
    }

    pub fn assert_agrees(&self, cases: &[Case]) {
        let faults: Vec<_> = cases
            .iter()
            .filter_map(|case| self.disagreement(case))
            .collect();
        let shown = &faults[..faults.len().min(25)];
        assert!(
            faults.is_empty(),
            "{} of {} differ:\n{}",
            faults.len(),
            cases.len(),
            shown.join("\n")
        );
    }
}

fn with_typed_keys(value: Value) -> Value {
    let typed = |key: Value| match key.as_str().and_then(|key| key.strip_prefix("!!")) {
        Some(scalar) => serde_json::from_str(scalar).unwrap(),
        None => key,
    };
    match value {
        Value::Map(entries) => Value::Map(
            entries
                .into_iter()
                .map(|(key, value)| (typed(key), with_typed_keys(value)))
                .collect(),
        ),
        Value::List(items) => Value::List(items.into_iter().map(with_typed_keys).collect()),
        scalar => scalar,
    }
}

/// A target written as on a command line, without quotes: `-G os:Rocky`, or a bare glob.
pub fn flagged(line: &str) -> Target {
    use TargetKind::*;
    let kinds = [
        ("-C ", Compound),
        ("-E ", Pcre),
        ("-L ", List),
        ("-G ", Grain),
        ("-P ", GrainPcre),
        ("-I ", Pillar),
        ("-J ", PillarPcre),
        ("-S ", Ipcidr),
        ("-N ", Nodegroup),
        ("", Glob),
    ];
    let (delimiter, line) = line
        .strip_prefix("--delimiter=/ ")
        .map_or((":", line), |rest| ("/", rest));
    let target = kinds
        .into_iter()
        .find_map(|(flag, kind)| Some(Target::new(kind, line.strip_prefix(flag)?)));
    Target {
        delimiter: delimiter.into(),
        ..target.unwrap()
    }
}
