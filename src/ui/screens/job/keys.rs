//! The job screen's actions and their keys.

use crate::ui::Binding;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Read,
    NextGrouping,
    Members,
    Mark,
    Target,
    TargetStatus,
    Diff,
    DiffBase,
    FoldAll,
    Zoom,
    FindNext,
    Copy,
    CopyIds,
    Save,
    Triage,
    Export,
    Rerun,
    Refresh,
    Stop,
    SetGrain,
    AskAgain,
    Grains,
    Jobs,
    Minion,
}

#[rustfmt::skip]
pub const BINDINGS: &[Binding<Action>] = &[
    Binding::new("read", &["enter"], Action::Read, "read the return; in it, fold or unfold").hint("read"),
    Binding::new("find_next", &["n"], Action::FindNext, "find the next match in the return").hint("next"),
    Binding::new("view", &["tab"], Action::NextGrouping, "list minions, equal returns or failed states").hint("group"),
    Binding::new("target", &["t"], Action::Target, "make this row, or the marked minions, the target").hint("target"),
    Binding::new("stop", &["x"], Action::Stop, "stop the job").hint("stop").may_publish(),
    Binding::new("rerun", &["r"], Action::Rerun, "run again on the failed, the silent or a selection").hint("rerun").may_publish(),
    Binding::new("diff", &["d"], Action::Diff, "show what differs from the commonest return").hint("diff"),
    Binding::new("refresh", &["R"], Action::Refresh, "refresh grains or pillar on the stale minions").hint("refresh").may_publish(),
    Binding::new("triage", &["i"], Action::Triage, "show every cause and finding").hint("triage"),
    Binding::new("members", &["o"], Action::Members, "list the minions of this group").hint("minions"),
    Binding::new("mark", &["space"], Action::Mark, "mark or unmark this row's minions").hint("mark"),
    Binding::new("copy", &["y"], Action::Copy, "copy the return, or the part under the cursor").hint("copy"),
    Binding::new("target_status", &["T"], Action::TargetStatus, "make all with this row's status the target"),
    Binding::new("diff_base", &["b"], Action::DiffBase, "compare the other returns with this one"),
    Binding::new("fold_all", &["z"], Action::FoldAll, "fold or unfold the whole return"),
    Binding::new("zoom", &["f"], Action::Zoom, "give the return the full width"),
    Binding::new("copy_ids", &["Y"], Action::CopyIds, "copy the ids of this row, or of the marked minions"),
    Binding::new("save", &["s"], Action::Save, "save the return to a file"),
    Binding::new("export", &["e"], Action::Export, "export a report as JSON, CSV or Markdown"),
    Binding::new("set_grain", &["S"], Action::SetGrain, "set a grain on this row's, or the marked, minions").may_publish(),
    Binding::new("ask_again", &["p"], Action::AskAgain, "probe the silent minions again").may_publish(),
    Binding::new("grains", &["m"], Action::Grains, "inspect this minion's grains").may_publish(),
    Binding::new("jobs", &["J"], Action::Jobs, "list this minion's jobs"),
    Binding::new("minion", &["M"], Action::Minion, "open this minion's page, with its key").yielding(),
];
