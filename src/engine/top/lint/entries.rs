//! Mistakes in a top file's entries: their targets, options and names.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{Linter, Severity};
use crate::engine::call::redact;
use crate::engine::data::value::{Place, Value};
use crate::engine::fleet::{Fleet, MinionIdx, MinionSet};
use crate::engine::protocol::master::Absence;
use crate::engine::protocol::publish::TargetKind;

use crate::engine::target::{self, EntryMatcher, Facts, Machine, Previewer, Scope, Target};
use crate::engine::top::edges::{self, Resolver};
use crate::engine::top::pillar::{Key, Merger};
use crate::engine::top::{Code, Entry, Kind, Problem};

/// Jinja may make a different target for each minion at one line. Only this many are checked.
const MAX_VARIANTS: usize = 20;
/// In a larger fleet, a mistyped pillar key gets no suggestion, which needs each whole pillar.
const MAX_WHOLE_PILLARS: usize = 2000;

/// The minions that match an entry, and whether others may.
#[derive(Default)]
struct Matched {
    minions: Vec<MinionIdx>,
    may_match_more: bool,
}

impl Linter<'_> {
    pub(super) fn entries(&mut self) {
        let top = self.top;
        let mut matched = HashMap::<&Entry, Matched>::new();
        for (assignment, minions) in &top.groups {
            for (entry, is_sure) in Kind::BOTH
                .iter()
                .flat_map(|kind| &assignment.of(*kind).entries)
            {
                let found = matched.entry(entry).or_default();
                found.may_match_more |= !is_sure;
                found
                    .minions
                    .extend(if *is_sure { &minions[..] } else { &[] });
            }
        }
        let used_lines: BTreeSet<&Place> = matched.keys().map(|entry| &entry.place).collect();
        let mut variants = HashMap::<&Place, usize>::new();
        let mut entries: Vec<_> = top
            .entries
            .iter()
            .map(|(kind, entry)| (*kind, &**entry))
            .collect();
        entries.retain(|(_, entry)| {
            let count = variants.entry(&entry.place).or_default();
            *count += 1;
            *count <= MAX_VARIANTS
        });
        let fleet = self.fleet_with_fresh_pillar(entries.iter().map(|(_, entry)| *entry));
        let mut previewer = Previewer::default();
        let nobody = Matched::default();
        for (kind, entry) in entries {
            let found = matched.get(entry).unwrap_or(&nobody);
            for remark in &entry.remarks {
                let severity = if remark.code == Code::IgnoredOption {
                    Severity::Warning
                } else {
                    Severity::Error
                };
                self.report(severity, remark.clone(), found.minions.iter().copied());
            }
            let is_explained = self.target(kind, entry, found, &fleet, &mut previewer);
            if !used_lines.contains(&entry.place) && self.tested(kind, entry).next().is_some() {
                self.unused(kind, entry, is_explained || entry.kind == Ok(None));
            }
        }
        self.lost_entries(&fleet);
    }

    /// The minions that get as far as matching this entry.
    fn tested(&self, kind: Kind, entry: &Entry) -> impl Iterator<Item = MinionIdx> {
        let mut has_entry = foldhash::HashMap::default();
        let groups = self.top.groups.iter().filter(move |(assignment, _)| {
            let given = assignment.of(kind);
            let is_broken = given.entries.is_empty() && !assignment.errors.is_empty();
            !is_broken
                && *has_entry
                    .entry(&*given.top)
                    .or_insert_with(|| given.top.entries.iter().any(|it| **it == *entry))
        });
        groups.flat_map(|(_, minions)| minions.iter().copied())
    }

    /// The minions for which it matters whether the entry matches as it does, or as was meant.
    fn differing(
        &self,
        kind: Kind,
        entry: &Entry,
        found: &Matched,
        meant: &MinionSet,
    ) -> Vec<MinionIdx> {
        let mut matched = self.top.fleet.nobody();
        matched.extend(found.minions.iter().copied());
        self.tested(kind, entry)
            .filter(|it| matched.contains(*it) != meant.contains(*it))
            .collect()
    }

    fn unused(&mut self, kind: Kind, entry: &Entry, is_explained: bool) {
        let tree = &self.top.tree;
        if !is_explained {
            let problem = Problem::new(
                Code::MatchesNobody,
                &entry.place,
                format!("`{}` matches no minion", entry.shown_target),
            );
            self.report(Severity::Warning, problem, []);
        }
        for edge in Resolver::new(tree)
            .entry(kind, &entry.clone().into())
            .iter()
        {
            if let (edges::Target::Broken(problem), false) = (&edge.target, entry.ignores_missing) {
                self.report(Severity::Warning, problem.clone(), []);
            }
        }
    }

    /// Returns whether it found anything.
    fn target(
        &mut self,
        kind: Kind,
        entry: &Entry,
        found: &Matched,
        fleet: &Arc<Fleet>,
        previewer: &mut Previewer,
    ) -> bool {
        let (Ok(Some(target_kind)), master) = (entry.kind.clone(), &self.top.master) else {
            return false;
        };
        let matcher = EntryMatcher::new(target_kind, &entry.target, Machine::Minion, master);
        let facts = Facts::default();
        let scope = Scope {
            fleet,
            master,
            facts: &facts,
        };
        let target = entry.typed_target().unwrap_or_default();
        let reads_pillar = matcher.pillar_keys().next().is_some();
        let own = |code, message: String| Problem::new(code, &entry.place, message);
        // A diagnostic and its fix quote the target.
        let quoting = |code, message, fix: Option<String>| {
            if entry.is_private {
                own(code, without_details(code, entry))
            } else {
                own(code, message).with_fix(fix)
            }
        };
        if let (Some(word), TargetKind::Compound) = (matcher.own_term(), target_kind) {
            let problem = quoting(
                Code::InvalidTarget,
                format!("only saltscope has `{word}`; to Salt it is a glob on ids"),
                None,
            );
            self.report(Severity::Error, problem, []);
            return true;
        }
        if kind == Kind::Pillar && reads_pillar && !self.top.tree.settings.ext_pillar_first {
            let problem = own(Code::PillarInPillarTop, "a pillar top is matched before there is any pillar, so a term on pillar is always false here".into());
            let meant = target::preview(&target, &scope).matching;
            let problem = problem.with_fix("target by id or nodegroup, or include the file from the pillar file that sets the key".to_owned());
            self.report(
                Severity::Error,
                problem,
                self.differing(kind, entry, found, &meant),
            );
            return true;
        }
        if kind == Kind::Pillar && matcher.reads_grains() {
            self.secret_by_grain(entry, found);
        }
        if target_kind == TargetKind::List && entry.target.contains(char::is_whitespace) {
            let list: Vec<_> = entry
                .target
                .split([',', ' '])
                .filter(|it| !it.is_empty())
                .collect();
            let problem = own(
                Code::SuspectTarget,
                "`match: list` splits only at commas, and keeps the spaces in the ids".into(),
            );
            let fix = (!entry.is_private).then(|| format!("write `'{}':`", list.join(",")));
            let meant = fleet.set_of(&list);
            self.report(
                Severity::Warning,
                problem.with_fix(fix),
                self.differing(kind, entry, found, &meant),
            );
            return true;
        }
        let Some(preview) = previewer.preview(&target, &scope, &|| false) else {
            return false;
        };
        // The note on the unknown says more than a warning about it would.
        let is_unsure = found.may_match_more && reads_pillar;
        let diagnostics: Vec<_> = preview
            .diagnostics
            .iter()
            .filter(|it| it.severity == target::Severity::Error || !is_unsure)
            .collect();
        for diagnostic in &diagnostics {
            let mut differing = |fix: &Target| {
                let meant = previewer.preview(fix, &scope, &|| false);
                meant.map_or_else(Vec::new, |it| {
                    self.differing(kind, entry, found, &it.matching)
                })
            };
            let mut hurt = diagnostic
                .fix
                .as_ref()
                .map_or_else(Vec::new, &mut differing);
            let mut fix = diagnostic.fix.as_ref().map(|it| as_entry(it, target_kind));
            // The fix for mixed `and` and `or` only spells out what Salt does.
            if let (true, Some(same), Some(other)) =
                (hurt.is_empty(), &mut fix, preview.read_left_to_right())
            {
                hurt = differing(&other);
                if !hurt.is_empty() {
                    *same = format!(
                        "{}, or to keep it as it is, {same}",
                        as_entry(&other, target_kind)
                    );
                }
            }
            let (severity, code) = match diagnostic.severity {
                target::Severity::Error => (Severity::Error, Code::InvalidTarget),
                _ if preview.matching.is_empty() && found.minions.is_empty() => {
                    (Severity::Warning, Code::MatchesNobody)
                }
                // Excluding what no minion is today is a fair precaution.
                _ if diagnostic.is_idle_exclusion() => continue,
                _ => (Severity::Warning, Code::SuspectTarget),
            };
            let problem = quoting(code, diagnostic.message_without_cache(), fix);
            self.report(severity, problem, hurt);
        }
        !diagnostics.is_empty()
    }

    fn secret_by_grain(&mut self, entry: &Entry, found: &Matched) {
        let tree = &self.top.tree;
        let has_secret = |name: &Arc<str>| {
            let file = tree
                .environment(Kind::Pillar, &entry.env)
                .and_then(|env| env.find(name));
            let text = file
                .and_then(|it| tree.file(it).contents.text().ok())
                .unwrap_or_default();
            let keys = text
                .lines()
                .filter_map(|line| line.trim().split_once(": "))
                .map(|(key, _)| key);
            name.split(['.', '/'])
                .chain(keys.filter(|it| !it.starts_with('#')))
                .any(redact::is_secret_word)
        };
        let item = entry.items.iter().find(|it| it.name.iter().any(has_secret));
        if let Some(name) = item.and_then(|it| it.shown_name()) {
            let message = format!(
                "`{name}` seems to hold secrets, and goes by a grain, which any minion can set for itself"
            );
            let problem = Problem::new(Code::SecretByGrain, &entry.place, message)
                .with_fix("target by id, or by a nodegroup of ids".to_owned());
            self.report(Severity::Note, problem, found.minions.iter().copied());
        }
    }

    /// Entries that another replaces, and sections that Salt ignores.
    fn lost_entries(&mut self, fleet: &Arc<Fleet>) {
        let tops = self
            .top
            .groups
            .iter()
            .flat_map(|(it, _)| Kind::BOTH.map(|kind| &it.of(kind).top));
        for (problem, lost) in tops.flat_map(|top| &top.remarks) {
            if self.found.contains_key(problem) {
                continue;
            }
            let scope = Scope {
                fleet,
                master: &self.top.master,
                facts: &Facts::default(),
            };
            let targets = lost.iter().filter_map(|entry| entry.typed_target());
            let hurt: Vec<_> = targets
                .map(|it| target::preview(&it, &scope).matching)
                .collect();
            self.report(
                Severity::Warning,
                problem.clone(),
                hurt.iter().flat_map(|it| it.iter()),
            );
        }
    }

    /// The fleet with as much of each fresh pillar as these entries read.
    fn fleet_with_fresh_pillar<'e>(&self, entries: impl Iterator<Item = &'e Entry>) -> Arc<Fleet> {
        let top = self.top;
        let matchers = entries.filter_map(|it| {
            Some(EntryMatcher::new(
                it.kind.clone().ok()??,
                &it.target,
                Machine::Minion,
                &top.master,
            ))
        });
        let keys: BTreeSet<Option<String>> = matchers
            .flat_map(|it| {
                it.pillar_keys()
                    .map(|key| key.map(Into::into))
                    .collect::<Vec<_>>()
            })
            .collect();
        if keys.is_empty() {
            return top.fleet.clone();
        }
        let takes_all = keys.contains(&None) || top.fleet.len() <= MAX_WHOLE_PILLARS;
        let mut merger = Merger::new(&top.tree.settings);
        let fleet = top.fleet.with_pillars(|minion| {
            let (_, pillar) = top.minions[minion.index()]
                .as_ref()
                .ok_or(Absence::Uncached)?;
            let packed = if takes_all {
                merger.whole(pillar).node().bytes().to_vec()
            } else {
                let entries = keys.iter().flatten().filter_map(|key| {
                    Some((
                        key.as_str(),
                        merger.get(pillar, Key::new(key))?.node().to_value(),
                    ))
                });
                Value::map(entries).to_msgpack()
            };
            Ok(packed)
        });
        fleet.into()
    }
}

fn without_details(code: Code, entry: &Entry) -> String {
    let verdict = match code {
        Code::MatchesNobody => "matches no minion",
        Code::InvalidTarget => "is not a valid target",
        _ => "has a term that seems mistaken",
    };
    let target = &entry.shown_target;
    format!("`{target}` {verdict} once its pillar values are filled in")
}

/// How to write `fix` in an entry whose match type is `was`.
fn as_entry(fix: &Target, was: TargetKind) -> String {
    let key = format!(
        "write `'{}':`",
        redact::target(&fix.text).replace('\'', "''")
    );
    match (fix.kind, was) {
        (kind, _) if kind == was => key,
        (TargetKind::Compound, _) => format!("{key} without its `match`"),
        (kind, _) => format!("{key} with `- match: {}`", kind.name()),
    }
}
