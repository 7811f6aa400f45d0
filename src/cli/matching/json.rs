//! The document that `match --out json` prints. Scripts rely on its fields.

use serde::Serialize;

use super::{Findings, Why};
use crate::engine::MinionId;
use crate::engine::protocol::master::MasterInfo;
use crate::engine::protocol::publish::TargetKind;
use crate::engine::target::Severity;

#[derive(Serialize)]
pub(super) struct Document<'a> {
    matching: Vec<MinionId>,
    not_matching: Vec<MinionId>,
    unknown: Vec<MinionId>,
    unreachable: Vec<MinionId>,
    /// Whether minions were asked, without which `unreachable` is empty.
    probed: bool,
    stale: Vec<MinionId>,
    no_key: Vec<MinionId>,
    resources: Vec<&'a MinionId>,
    master_expects: Vec<MinionId>,
    master_may_expect: Vec<MinionId>,
    master_release: Option<String>,
    differences: Vec<DifferenceRecord>,
    expanded: String,
    diagnostics: Vec<DiagnosticRecord<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<Why<'a>>,
}

#[derive(Serialize)]
struct DifferenceRecord {
    salt_waits: bool,
    minions: Vec<MinionId>,
    reason: String,
}

#[derive(Serialize)]
struct DiagnosticRecord<'a> {
    severity: Severity,
    message: &'a str,
    /// In characters.
    span: [usize; 2],
    fix: Option<&'a str>,
    fix_type: Option<TargetKind>,
}

impl<'a> Findings<'a> {
    pub(super) fn document(&self, master: &'a MasterInfo, why: Option<Why<'a>>) -> Document<'a> {
        let preview = self.preview;
        let characters = |end: usize| preview.target().text[..end].chars().count();
        let diagnostics = preview
            .diagnostics
            .iter()
            .map(|diagnostic| DiagnosticRecord {
                severity: diagnostic.severity,
                message: &diagnostic.message,
                span: [diagnostic.span.start, diagnostic.span.end].map(characters),
                fix: diagnostic.fix.as_ref().map(|fix| fix.text.as_str()),
                fix_type: diagnostic.fix.as_ref().map(|fix| fix.kind),
            });
        let differences = preview
            .differences()
            .into_iter()
            .map(|difference| DifferenceRecord {
                salt_waits: difference.waits,
                minions: preview.ids(&difference.minions),
                reason: difference.reason,
            });
        Document {
            matching: preview.ids(&self.matching),
            not_matching: preview.ids(&!&self.candidates()),
            unknown: preview.ids(&self.unknown),
            unreachable: preview.ids(&self.unreachable_candidates()),
            probed: !self.probed.is_empty(),
            stale: preview.ids(&self.stale()),
            no_key: preview.missing(),
            resources: master.resources.keys().collect(),
            master_expects: preview.master_expects_names(),
            master_may_expect: preview.ids(&preview.master_may_expect()),
            master_release: master.release.map(|release| release.to_string()),
            differences: differences.collect(),
            expanded: preview.in_salt_syntax(),
            diagnostics: diagnostics.collect(),
            why,
        }
    }
}
