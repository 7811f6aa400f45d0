//! Problems with the fleet's keys, data, nodegroups and releases. None blocks a job, but each can
//! make a target select the wrong minions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::{Fleet, Side};
use crate::engine::MinionId;
use crate::engine::data::text::{self, counted, some_of};
use crate::engine::protocol::master::{Absence, Keys, MasterInfo};
use crate::engine::protocol::publish::TargetKind;
use crate::engine::target::{Facts, Scope, Target, preview};

const NAMES_SHOWN: usize = 8;

pub struct FleetHealth<'a> {
    pub master: &'a MasterInfo,
    pub keys: &'a Keys,
    pub fleet: &'a Arc<Fleet>,
    /// Every id that the master holds data for.
    pub cached: &'a [MinionId],
    /// Each nodegroup definition in the master's files that has no effect, with the reason.
    pub overridden: &'a [(String, String)],
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Finding {
    pub kind: Kind,
    /// The minions, nodegroups or releases that it is about.
    pub names: Vec<Arc<str>>,
    pub message: String,
    pub fix: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    KeysWithoutData,
    DamagedData,
    PillarErrors,
    DataWithoutKeys,
    DeniedKeys,
    PendingKeys,
    BrokenNodegroup,
    EmptyNodegroup,
    OverriddenNodegroup,
    MixedVersions,
}

impl FleetHealth<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.of_minions();
        findings.extend(self.of_nodegroups());
        findings.extend(self.of_versions());
        findings
    }

    fn of_minions(&self) -> Vec<Finding> {
        let (keys, fleet) = (self.keys, self.fleet);
        let lacking = |side, wanted: fn(&Absence) -> bool| {
            let lacks = |minion: &_| fleet.absence(*minion, side).is_some_and(wanted);
            let minions = fleet.minions().filter(lacks);
            BTreeSet::from_iter(minions.map(|minion| fleet.id(minion).clone()))
        };
        let is_damaged = |absence: &Absence| matches!(absence, Absence::Corrupt(_));
        let keyless = self.cached.iter().filter(|id| !keys.accepted.contains(*id));
        let groups = [
            (
                Kind::KeysWithoutData,
                lacking(Side::Grains, |absence| *absence == Absence::Uncached),
                "with a key but no cached data, so grain and pillar targets cannot be previewed",
                "if it is up, run `saltscope run ID saltutil.refresh_pillar`; if it is gone, `saltscope keys delete ID`",
            ),
            (
                Kind::DamagedData,
                &lacking(Side::Grains, is_damaged) | &lacking(Side::Pillar, is_damaged),
                "with a damaged cache file",
                "run `saltscope run ID saltutil.refresh_pillar` to rewrite the file",
            ),
            (
                Kind::PillarErrors,
                lacking(Side::Pillar, |absence| *absence == Absence::RenderFailed),
                "whose pillar failed to render",
                "see the error in the master's log, correct it, and refresh the pillar",
            ),
            (
                Kind::DataWithoutKeys,
                keyless.cloned().collect(),
                "with cached data but no accepted key",
                "accept its key, or else remove its entry from the master's cache",
            ),
            (
                Kind::DeniedKeys,
                keys.denied.clone(),
                "with a denied key: the machine was rebuilt, or two share the id",
                "if the host was rebuilt, `saltscope keys replace ID`; if not, `saltscope keys delete ID --state denied`",
            ),
            (
                Kind::PendingKeys,
                keys.pending.clone(),
                "waiting for a key to be accepted",
                "`saltscope keys accept ID` shows its fingerprint, and asks",
            ),
        ];
        let found = groups.into_iter().filter(|(_, ids, ..)| !ids.is_empty());
        found
            .map(|(kind, ids, what, fix)| Finding {
                kind,
                message: format!(
                    "{} {what}: {}",
                    counted(ids.len(), "minion"),
                    some_of(&ids, NAMES_SHOWN)
                ),
                names: ids.into_iter().collect(),
                fix,
            })
            .collect()
    }

    fn of_nodegroups(&self) -> Vec<Finding> {
        let finding = |kind, name: &str, what: &str, fix| Finding {
            kind,
            names: vec![name.into()],
            message: text::line(&format!("the nodegroup {name} {what}")).into_owned(),
            fix,
        };
        let scope = Scope {
            fleet: self.fleet,
            master: self.master,
            facts: &Facts::default(),
        };
        let mut findings = Vec::new();
        for name in self
            .master
            .nodegroups
            .iter()
            .flat_map(|groups| groups.keys())
        {
            let group = preview(&Target::new(TargetKind::Nodegroup, name), &scope);
            let why = group
                .diagnostics
                .first()
                .map_or(String::new(), |it| format!(": {}", it.message));
            if !group.is_valid() {
                let fix = "correct it under `nodegroups` in the master's configuration";
                let what = format!("is broken{why}");
                findings.push(finding(Kind::BrokenNodegroup, name, &what, fix));
            } else if group.matching.is_empty() && group.unknown.is_empty() {
                let fix =
                    "see why with `saltscope match -N NAME --why ID`, then correct or remove it";
                let what = format!("matches no minion{why}");
                findings.push(finding(Kind::EmptyNodegroup, name, &what, fix));
            }
        }
        let fix =
            "define each nodegroup once, and keep them all in master.d or all in the main file";
        for (name, why) in self.overridden {
            findings.push(finding(Kind::OverriddenNodegroup, name, why, fix));
        }
        findings
    }

    fn of_versions(&self) -> Option<Finding> {
        let mut counts = BTreeMap::<Arc<str>, usize>::new();
        let version = |minion| self.fleet.grain(minion, "saltversion");
        for version in self.fleet.minions().filter_map(version) {
            *counts.entry(version.python_str().into()).or_default() += 1;
        }
        let release = self.master.release;
        let is_masters = |version: &Arc<str>| release.is_none_or(|own| version.parse() == Ok(own));
        if counts.len() < 2 && counts.keys().all(is_masters) {
            return None;
        }
        let shares = counts
            .iter()
            .map(|(version, count)| format!("{version} on {}", counted(*count, "minion")));
        let master = release.map_or(String::new(), |own| format!("; {own} on the master"));
        Some(Finding {
            kind: Kind::MixedVersions,
            message: format!(
                "Salt versions are mixed: {}{master}",
                some_of(shares, NAMES_SHOWN)
            ),
            names: counts.into_keys().collect(),
            fix: "some targets match differently by release; upgrade the master first, then its minions",
        })
    }
}
