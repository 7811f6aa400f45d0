//! What the job screen's keys do. Whatever would run on minions goes to the review first.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::view::triage_page;
use super::{Action, Grouping, Item, JobScreen, Listing};
use crate::engine::MinionId;
use crate::engine::call::args::spell;
use crate::engine::call::functions::Brief;
use crate::engine::data::text::{self, counted, some_of};
use crate::engine::data::value::Value;
use crate::engine::fleet::Fleet;
use crate::engine::fleet::grains::audit;
use crate::engine::job::{Cause, Job, Ran, Row, Status};
use crate::engine::protocol::event::{Load, Origin};

use crate::engine::results::report::{self, Format};
use crate::engine::target::Target;
use crate::session::job::FollowJob;
use crate::ui::screens::grains::{GrainsScreen, Question};
use crate::ui::screens::jobs::JobsScreen;
use crate::ui::screens::minion::MinionScreen;
use crate::ui::screens::review::{Draft, ReviewScreen};
use crate::ui::screens::rollout::{self, RolloutScreen};
use crate::ui::{Cx, Motion};

/// Minions, by their position among the job's rows.
type Positions = BTreeSet<usize>;

impl JobScreen {
    pub(super) fn allows(&self, action: Action, job: &Job) -> bool {
        let selected = self.listing.selected();
        let row = self.listing.selected_row(job);
        let has_return = row.is_some_and(|row| row.ret.is_some());
        let silent = job.count(Status::Unreachable) + job.count(Status::Lost);
        match action {
            Action::Rerun | Action::Stop | Action::AskAgain
                if job.load.origin == Origin::Master =>
            {
                false
            }
            Action::NextGrouping | Action::Export | Action::Rerun => job.rows().len() > 0,
            Action::Members => selected.is_some() && self.listing.grouping != Grouping::Minions,
            Action::TargetStatus => row.is_some(),
            Action::Diff => {
                self.listing.distinct_returns > 1 && self.listing.grouping != Grouping::States
            }
            Action::DiffBase | Action::Save => has_return,
            Action::FindNext => self.detail.reader.is_searching(),
            Action::Triage => !self.triage.causes.is_empty() || !self.triage.flags.is_empty(),
            Action::Refresh => self
                .triage
                .causes
                .iter()
                .any(|group| group.cause.wants_refresh()),
            Action::Stop => {
                job.count(Status::Running) + job.count(Status::Pending) > 0 && !job.is_parent()
            }
            Action::AskAgain => silent + job.count(Status::Pending) > 0,
            Action::Grains | Action::Jobs | Action::Minion => {
                matches!(selected, Some(Item::Minion(_)))
            }
            _ => selected.is_some(),
        }
    }

    pub(super) fn perform(&mut self, action: Action, job: &Job, cx: &mut Cx<Self>) {
        let row = self.listing.selected_row(job);
        let fleet = &cx.state.fleet;
        let minion = row.map(|row| row.id.clone()).unwrap_or_default();
        match action {
            Action::Read if self.reading => self.detail.reader.toggle(),
            Action::Read => self.read(),
            Action::Zoom => {
                self.zoomed = !(self.zoomed && self.reading);
                self.read();
            }
            Action::NextGrouping => self.change_list(job, Listing::next_grouping),
            Action::Members => self.change_list(job, Listing::narrow),
            Action::Mark => self.listing.toggle_mark(),
            Action::Target => cx.set_target(target(job, &self.listing.chosen(), fleet)),
            Action::TargetStatus => {
                let status = row.map_or(Status::Ok, |row| row.status).name();
                let text = format!("job@{}:{status}", job.jid());
                cx.set_target(Target::compound(text));
            }
            Action::Diff => self.toggle_diff(cx),
            Action::DiffBase => {
                self.detail.base = self
                    .listing
                    .selected()
                    .and_then(|item| self.listing.members(item).pop_first());
                cx.notice(format!(
                    "Move to another row to see how it differs from {minion}."
                ));
            }
            Action::FoldAll => self.detail.reader.toggle_all(),
            Action::FindNext => drop(self.detail.reader.find_next()),
            Action::Copy => self.copy(row, cx),
            Action::CopyIds => {
                let ids = ids(job, &self.listing.chosen());
                let inert = Vec::from_iter(ids.iter().map(|id| text::line(id)));
                cx.copy(&counted(ids.len(), "id"), inert.join(","));
            }
            Action::Save => save(job, row, cx),
            Action::Triage => {
                let lines = triage_page(&self.triage, cx.theme);
                cx.page("triage", lines);
            }
            Action::Export => {
                let formats = Format::ALL.map(|format| (format.name(), "", format));
                cx.pick("export a report as", formats, Self::export);
            }
            Action::Rerun => self.offer_rerun(job, cx),
            Action::Resume => {
                let id = job.jid().clone();
                cx.tell(|_: &mut RolloutScreen, cx| rollout::offer_resume(id, cx));
            }
            Action::Refresh => {
                let stale = those(job, |row| row.cause.is_some_and(Cause::wants_refresh));
                let title = format!("refresh on {}", counted(stale.len(), "minion"));
                let offers = [
                    ("grains and pillar", audit::REFRESH),
                    ("pillar only", "saltutil.refresh_pillar"),
                ];
                let target = target(job, &stale, fleet);
                let drafts = offers.map(|(what, fun)| (what, fun, Draft::new(target.clone(), fun)));
                cx.pick(&title, drafts, |_, draft, cx| {
                    cx.push(ReviewScreen::new(draft))
                });
            }
            Action::Stop => {
                let busy = target(job, &those(job, |row| row.status.is_open()), fleet);
                let mut draft = Draft::new(busy, &format!("saltutil.term_job {}", job.jid()));
                draft.warnings.push(format!(
                    "A stopped {} sends no return, and may leave its work half done.",
                    Brief::of(&job.load.call)
                ));
                cx.push(ReviewScreen::new(draft));
            }
            Action::SetGrain => {
                let chosen = self.listing.chosen();
                let count = counted(chosen.len(), "minion");
                let title = format!("grain to set on {count}, as name=value");
                ask_for_grain(&title, "", target(job, &chosen, fleet), cx);
            }
            Action::AskAgain => {
                cx.start(FollowJob(job.jid().clone()));
                cx.notice("Asking the silent minions again.");
            }
            Action::Grains => cx.push(GrainsScreen::new(Question::Inspect(minion))),
            Action::Jobs => cx.push(JobsScreen::of_minion(minion)),
            Action::Minion => cx.push(MinionScreen::new(minion)),
        }
    }

    pub(super) fn read(&mut self) {
        self.listing.hold();
        self.reading = true;
    }

    fn change_list(&mut self, job: &Job, change: fn(&mut Listing)) {
        self.reading = false;
        self.relist(job, change);
    }

    fn toggle_diff(&mut self, cx: &mut Cx<Self>) {
        if self.detail.base.take().is_some() {
            return;
        }
        let folds = &self.listing.folds;
        let commonest = folds.order().first().copied();
        self.detail.base = commonest.and_then(|index| folds.group(index)?.members.first().copied());
        if self.listing.selected() == commonest.map(Item::Group).as_ref() {
            self.listing.on_motion(Motion::Down);
        }
        cx.notice(format!(
            "Comparing with the commonest return; {} picks another.",
            cx.key("job.diff_base")
        ));
    }

    fn copy(&self, row: Option<&Row>, cx: &mut Cx<Self>) {
        let outline = self.detail.reader.outline().clone();
        let rows = if self.reading {
            self.detail.reader.selected()
        } else {
            0..outline.len()
        };
        let is_whole = !self.reading && !self.detail.is_diff();
        let data = match row.and_then(|row| row.ret.as_ref()) {
            Some(ret) if is_whole && ret.value.as_str().is_none() => Some(ret.value.clone()),
            _ => None,
        };
        let render = move |_: &_| match data {
            Some(value) => ("the return as JSON".into(), json(&value)),
            None => {
                let lines = outline.lines(rows);
                (counted(lines.len(), "line"), lines.join("\n"))
            }
        };
        cx.compute(render, |_, (what, text), cx| cx.copy(&what, text));
    }

    fn offer_rerun(&self, job: &Job, cx: &mut Cx<Self>) {
        let is_silent = |row: &Row| matches!(row.status, Status::Unreachable | Status::Lost);
        let chosen = if self.listing.marks.is_empty() {
            "the selected"
        } else {
            "the marked"
        };
        let mut offers = vec![
            ("the failed", those(job, |row| row.status == Status::Failed)),
            ("the silent", those(job, is_silent)),
            (
                "the skipped and stopped",
                those(job, |row| {
                    matches!(row.status, Status::Skipped | Status::Stopped)
                }),
            ),
            (chosen, self.listing.chosen()),
        ];
        offers.rotate_right(usize::from(!self.listing.marks.is_empty()));
        let offers = offers
            .into_iter()
            .filter(|(_, minions)| !minions.is_empty());
        let choices = offers.map(|(who, minions)| (who, some_of(ids(job, &minions), 3), minions));
        let title = format!("run {} again on", Brief::of(&job.load.call).within(50));
        cx.pick(&title, choices, Self::rerun);
    }

    fn rerun(&mut self, minions: Positions, cx: &mut Cx<Self>) {
        let Some(job) = self.job(cx) else { return };
        let Some(line) = retyped(&job.load) else {
            let key = cx.key("job.target");
            return cx.warn(format!("This job's arguments cannot be repeated exactly. Press {key} to target these minions, and type it again."));
        };
        cx.push(ReviewScreen::new(Draft {
            target: target(job, &minions, &cx.state.fleet),
            line,
            warnings: rerun_warnings(job, &minions),
            needs_batches: ((job.is_parent() || job.parent().is_some()) && minions.len() > 1)
                .then_some("This was a rollout"),
        }));
    }

    fn export(&mut self, format: Format, cx: &mut Cx<Self>) {
        let Some(job) = self.job(cx).cloned() else {
            return;
        };
        let name = format!("{}.{}", job.jid(), format.extension());
        let fleet = cx.state.fleet.clone();
        cx.compute(
            move |_| report::render(&job, &fleet, format),
            move |_, bytes, cx| cx.save(&name, bytes),
        );
    }
}

fn ask_for_grain(title: &str, typed: &str, target: Target, cx: &mut Cx<JobScreen>) {
    cx.prompt(title, typed, |_, typed, cx| {
        let (name, value) = typed.split_once('=').unwrap_or_default();
        let (name, value) = (name.trim(), value.trim());
        if name.is_empty() || value.is_empty() {
            let title = "write the grain as name=value, such as collectd=installed";
            return ask_for_grain(title, &typed, target, cx);
        }
        // As text: `yes` would be stored as a boolean, which `G@name:yes` does not match.
        let [key, value] = [name, value].map(|text| spell::word(&text.into()));
        let mut draft = Draft::new(target, &format!("grains.set {key} val={value}"));
        draft.warnings.push(format!(
            "This writes {name} to each minion's grains file, where it stays until removed. \
             A minion whose configuration sets {name} ignores it."
        ));
        cx.push(ReviewScreen::new(draft));
    });
}

fn retyped(load: &Load) -> Option<String> {
    let is_whole = load.has_args && !load.call.args.iter().any(Value::is_trimmed);
    is_whole.then(|| spell::line(&load.call))?
}

fn rerun_warnings(job: &Job, minions: &Positions) -> Vec<String> {
    let rows = || minions.iter().filter_map(|position| job.row_at(*position));
    let warn = |test: fn(&Row) -> bool, words: &str| {
        let ids = some_of(rows().filter(|row| test(row)).map(|row| &row.id), 5);
        (!ids.is_empty()).then(|| format!("{ids} {words}."))
    };
    let warnings = [
        warn(
            |row| row.status.is_open(),
            "may be running this job right now",
        ),
        warn(
            |row| !row.status.is_open() && row.ran == Ran::Unknown,
            "may have run this job already, or may yet run it",
        ),
        warn(
            |row| !row.status.is_open() && row.ran == Ran::Yes,
            "already ran this job",
        ),
        warn(
            |row| matches!(row.status, Status::NotMatching | Status::Unknown),
            "did not match this job's target",
        ),
    ];
    warnings.into_iter().flatten().collect()
}

fn save(job: &Job, row: Option<&Row>, cx: &mut Cx<JobScreen>) {
    let Some(Row {
        id, ret: Some(ret), ..
    }) = row
    else {
        return;
    };
    let id = id.replace(
        |char: char| !char.is_alphanumeric() && !"._-".contains(char),
        "_",
    );
    let (stem, value) = (format!("{}-{id}", job.jid()), Arc::clone(&ret.value));
    let render = move |_: &_| match &*value {
        Value::Str(text) => ("txt", text.clone().into_bytes()),
        Value::Bin(bytes) => ("bin", bytes.clone()),
        _ => ("json", (json(&value) + "\n").into_bytes()),
    };
    cx.compute(render, move |_, (extension, bytes), cx| {
        cx.save(&format!("{stem}.{extension}"), bytes)
    });
}

fn json(value: &Value) -> String {
    text::pretty_json(value).unwrap_or_default()
}

fn those(job: &Job, test: impl Fn(&Row) -> bool) -> Positions {
    job.rows()
        .zip(0..)
        .filter(|(row, _)| test(row))
        .map(|(_, position)| position)
        .collect()
}

fn ids(job: &Job, minions: &Positions) -> Vec<MinionId> {
    let mut ids: Vec<_> = minions
        .iter()
        .filter_map(|position| Some(job.row_at(*position)?.id.clone()))
        .collect();
    ids.sort();
    ids
}

fn target(job: &Job, minions: &Positions, fleet: &Fleet) -> Target {
    Target::for_ids(&ids(job, minions), fleet)
}
