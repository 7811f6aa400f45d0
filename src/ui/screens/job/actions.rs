//! What the job screen's keys do. Whatever would run on minions goes to the review first.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::view::triage_page;
use super::{Action, Effect, Item, JobScreen, Lens, Listing, Msg};
use crate::engine::MinionId;
use crate::engine::call::args::spell;
use crate::engine::call::functions::Brief;
use crate::engine::data::text::{self, counted, some_of};
use crate::engine::data::value::Value;
use crate::engine::fleet::Fleet;
use crate::engine::fleet::grains::audit;
use crate::engine::job::{Cause, Job, Ran, Row, Status};
use crate::engine::protocol::event::{Load, Origin};
use crate::engine::protocol::publish::Purpose;
use crate::engine::results::report::{self, Format};
use crate::engine::target::Target;
use crate::ui::screens::{grains, jobs};
use crate::ui::{self, Cx, Draft};

/// What the operator picked or typed. Minions go by their position among the job's rows.
pub enum Choice {
    Rerun(BTreeSet<usize>),
    Call(&'static str, BTreeSet<usize>),
    SetGrain(String, BTreeSet<usize>),
    Stop,
    Export(Format),
}

impl JobScreen {
    pub(super) fn allows(&self, action: Action, job: &Job) -> bool {
        let selected = self.listing.selected();
        let row = self.listing.selected_row(job);
        let has_return = row.is_some_and(|row| row.ret.is_some());
        let silent = job.count(Status::Unreachable) + job.count(Status::Lost);
        match action {
            Action::Rerun if job.load.origin == Origin::Master => false,
            Action::NextLens | Action::Export | Action::Rerun => job.rows().len() > 0,
            Action::Members => selected.is_some() && self.listing.lens != Lens::Minions,
            Action::TargetStatus => row.is_some(),
            Action::Diff => self.listing.distinct_returns > 1 && self.listing.lens != Lens::States,
            Action::DiffBase | Action::Save => has_return,
            Action::FindNext => self.detail.reader.is_searching(),
            Action::Triage => !self.triage.causes.is_empty() || !self.triage.flags.is_empty(),
            Action::Refresh => self
                .triage
                .causes
                .iter()
                .any(|group| group.cause.wants_refresh()),
            Action::Stop => {
                job.count(Status::Running) + job.count(Status::Pending) > 0 && !job.is_ledger()
            }
            Action::AskAgain => silent + job.count(Status::Pending) > 0,
            Action::Grains | Action::Jobs => matches!(selected, Some(Item::Minion(_))),
            _ => selected.is_some(),
        }
    }

    pub(super) fn perform(&mut self, action: Action, job: &Job, cx: &mut Cx) {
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
            Action::NextLens => self.change_list(job, Listing::next_lens),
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
                let choice = |format: Format| choice(format.name(), "", Choice::Export(format));
                cx.pick("export a report as", Format::ALL.map(choice).into());
            }
            Action::Rerun => self.offer_rerun(job, cx),
            Action::Refresh => {
                let stale = those(job, |row| row.cause.is_some_and(Cause::wants_refresh));
                let count = counted(stale.len(), "minion");
                let offers = [
                    ("grains and pillar", audit::REFRESH),
                    ("pillar only", "saltutil.refresh_pillar"),
                ];
                let choices =
                    offers.map(|(what, fun)| choice(what, fun, Choice::Call(fun, stale.clone())));
                cx.pick(&format!("refresh on {count}"), choices.into());
            }
            Action::Stop => cx.send(Msg::Chosen(Choice::Stop)),
            Action::SetGrain => {
                let chosen = self.listing.chosen();
                let title = format!(
                    "grain to set on {}, as name=value",
                    counted(chosen.len(), "minion")
                );
                cx.prompt(&title, "", |text| {
                    Msg::Chosen(Choice::SetGrain(text, chosen))
                });
            }
            Action::AskAgain => {
                cx.effect(Effect::Follow(job.jid().clone()));
                cx.notice("Asking the silent minions again.");
            }
            Action::Grains => cx.open(grains::Msg::Open(minion)),
            Action::Jobs => cx.open(jobs::Msg::OfMinion(minion)),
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

    fn toggle_diff(&mut self, cx: &mut Cx) {
        if self.detail.base.take().is_some() {
            return;
        }
        let folds = &self.listing.folds;
        let commonest = folds.order().first().copied();
        self.detail.base = commonest.and_then(|index| folds.group(index)?.members.first().copied());
        if self.listing.selected() == commonest.map(Item::Group).as_ref() {
            self.listing.step(ui::Motion::Down);
        }
        cx.notice(format!(
            "Comparing with the commonest return; {} picks another.",
            cx.key("job.diff_base")
        ));
    }

    fn copy(&self, row: Option<&Row>, cx: &mut Cx) {
        let outline = self.detail.reader.outline().clone();
        let rows = if self.reading {
            self.detail.reader.selected()
        } else {
            0..outline.len()
        };
        let whole = row
            .and_then(|row| row.ret.as_ref())
            .filter(|_| !self.reading && !self.detail.is_diff());
        let data = whole
            .map(|ret| ret.value.clone())
            .filter(|value| value.as_str().is_none());
        cx.effect(Effect::aside(move || match data {
            Some(value) => Msg::Copy {
                what: "the return as JSON".into(),
                text: json(&value),
            },
            None => {
                let lines = outline.lines(rows);
                Msg::Copy {
                    what: counted(lines.len(), "line"),
                    text: lines.join("\n"),
                }
            }
        }));
    }

    fn offer_rerun(&self, job: &Job, cx: &mut Cx) {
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
        let choices = offers.map(|(who, minions)| {
            choice(who, &some_of(ids(job, &minions), 3), Choice::Rerun(minions))
        });
        cx.pick(
            &format!("run {} again on", Brief::of(&job.load.call).within(50)),
            choices.collect(),
        );
    }
}

impl Choice {
    pub(super) fn carry_out(self, job: &Job, cx: &mut Cx) {
        let fleet = &cx.state.fleet;
        let busy = those(job, |row| row.status.is_open());
        let draft = |minions, line, warnings| Draft {
            target: target(job, minions, fleet),
            line,
            warnings,
            was_rollout: false,
        };
        match &self {
            Self::Rerun(minions) => match retyped(&job.load) {
                Some(line) => cx.review(Draft {
                    was_rollout: matches!(job.load.purpose, Some(Purpose::Rollout(_))) && minions.len() > 1,
                    ..draft(minions, line, rerun_warnings(job, minions))
                }),
                None => cx.warn(format!(
                    "This job's arguments cannot be repeated exactly. Press {} to target these minions, and type it anew.",
                    cx.key("job.target")
                )),
            },
            Self::Call(fun, minions) => cx.review(draft(minions, (*fun).to_owned(), Vec::new())),
            Self::SetGrain(typed, minions) => match typed.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
                Some((name, value)) if !name.is_empty() && !value.is_empty() => {
                    // As text: `yes` would be stored as a boolean, which `G@name:yes` does not match.
                    let line = format!("grains.set {} val={}", spell::word(&name.into()), spell::word(&value.into()));
                    let warning = format!(
                        "This writes {name} to each minion's grains file, where it stays until removed. \
                         A minion whose configuration sets {name} ignores it."
                    );
                    cx.review(draft(minions, line, vec![warning]));
                }
                _ => {
                    let minions = minions.clone();
                    let title = "write the grain as name=value, such as collectd=installed";
                    cx.prompt(title, typed, |text| Msg::Chosen(Self::SetGrain(text, minions)));
                }
            },
            Self::Stop => {
                let line = format!("saltutil.term_job {}", job.jid());
                let warning = format!("A stopped {} sends no return, and may leave its work half done.", Brief::of(&job.load.call));
                cx.review(draft(&busy, line, vec![warning]));
            }
            Self::Export(format) => {
                let (job, fleet, format) = (job.clone(), fleet.clone(), *format);
                cx.effect(Effect::aside(move || Msg::Save {
                    name: format!("{}.{}", job.jid(), format.extension()),
                    bytes: report::render(&job, &fleet, format),
                }));
            }
        }
    }
}

fn choice(label: &str, detail: &str, choice: Choice) -> ui::Choice {
    ui::Choice::new(label, detail, Msg::Chosen(choice))
}

fn retyped(load: &Load) -> Option<String> {
    let is_whole = load.has_args && !load.call.args.iter().any(Value::is_trimmed);
    is_whole.then(|| spell::line(&load.call))?
}

fn rerun_warnings(job: &Job, minions: &BTreeSet<usize>) -> Vec<String> {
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

fn save(job: &Job, row: Option<&Row>, cx: &mut Cx) {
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
    cx.effect(Effect::aside(move || {
        let (extension, bytes) = match &*value {
            Value::Str(text) => ("txt", text.clone().into_bytes()),
            Value::Bin(bytes) => ("bin", bytes.clone()),
            _ => ("json", (json(&value) + "\n").into_bytes()),
        };
        Msg::Save {
            name: format!("{stem}.{extension}"),
            bytes,
        }
    }));
}

fn json(value: &Value) -> String {
    text::pretty_json(value).unwrap_or_default()
}

fn those(job: &Job, test: impl Fn(&Row) -> bool) -> BTreeSet<usize> {
    job.rows()
        .zip(0..)
        .filter(|(row, _)| test(row))
        .map(|(_, position)| position)
        .collect()
}

fn ids(job: &Job, minions: &BTreeSet<usize>) -> Vec<MinionId> {
    let mut ids: Vec<_> = minions
        .iter()
        .filter_map(|position| Some(job.row_at(*position)?.id.clone()))
        .collect();
    ids.sort();
    ids
}

fn target(job: &Job, minions: &BTreeSet<usize>, fleet: &Fleet) -> Target {
    Target::for_ids(&ids(job, minions), fleet)
}
