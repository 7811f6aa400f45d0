//! What the keys of the Target screen do.

use std::collections::BTreeSet;

use super::query::{self, Query};
use super::rows::Group;
use super::{Effect, Focus, Msg, TargetScreen};
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::protocol::publish::TargetKind;
use crate::engine::target::{self, Severity, Target};
use crate::ui::screens::{browse, call, grains, jobs};
use crate::ui::{self, Binding, Choice, Cx, View};

#[derive(Clone, Copy)]
pub enum Action {
    Run,
    Complete,
    Browse,
    Columns,
    Fix,
    Ping,
    Recall,
    Mark,
    Retarget,
    CopyIds,
    CopyCommand,
    Export,
    Grains,
    Jobs,
    CheckGrains,
    Compare,
    Sort,
    Groups,
    Pillar,
    Notes,
    Kind,
    Save,
    Forget,
    Edit,
}

#[rustfmt::skip]
pub const BINDINGS: &[Binding<Action>] = &[
    Binding::new("run", &["enter"], Action::Run, "run a function on the target, or on the marked minions").hint("run").publishes(),
    Binding::new("fix", &["ctrl-t"], Action::Fix, "apply the suggested fix").hint("fix"),
    Binding::new("complete", &["tab"], Action::Complete, "complete an id, nodegroup, grain or value").hint("complete"),
    Binding::new("ping", &["ctrl-p"], Action::Ping, "ping every minion").hint("ping").publishes(),
    Binding::new("browse", &["ctrl-g"], Action::Browse, "browse the grains of the match by value").hint("browse"),
    Binding::new("recall", &["ctrl-r"], Action::Recall, "recall an earlier or saved target").hint("recall"),
    Binding::new("mark", &["space"], Action::Mark, "mark or unmark this minion").hint("mark"),
    Binding::new("retarget", &["t"], Action::Retarget, "target the marked minions, or this group"),
    Binding::new("copy_ids", &["y"], Action::CopyIds, "copy the marked or matching ids").hint("copy"),
    Binding::new("copy_command", &["Y"], Action::CopyCommand, "copy the equal salt command"),
    Binding::new("grains", &["d"], Action::Grains, "show this minion's live grains and their sources").hint("grains").publishes(),
    Binding::new("check_grains", &["D"], Action::CheckGrains, "check the cached grains of the match against live ones").publishes(),
    Binding::new("compare", &["="], Action::Compare, "compare the grains of two marked minions").publishes(),
    Binding::new("jobs", &["J"], Action::Jobs, "list this minion's jobs"),
    Binding::new("columns", &["c"], Action::Columns, "choose the columns"),
    Binding::new("sort", &["s"], Action::Sort, "sort by id or by a column"),
    Binding::new("groups", &["v"], Action::Groups, "show or hide a group of rows"),
    Binding::new("pillar", &["p"], Action::Pillar, "show or mask pillar values"),
    Binding::new("notes", &["w"], Action::Notes, "read all the notes on this target"),
    Binding::new("type", &["T"], Action::Kind, "change the type of the target"),
    Binding::new("save", &["ctrl-s"], Action::Save, "save the target by name, for saved@NAME"),
    Binding::new("nodegroup", &["N"], Action::Export, "export the target as a nodegroup"),
    Binding::new("forget", &[], Action::Forget, "forget a saved target"),
    Binding::new("edit", &["i"], Action::Edit, "edit the target"),
];

impl TargetScreen {
    pub(super) fn allows(&self, action: Action, view: &View) -> bool {
        let has_minion = self.rows.current().is_some();
        match action {
            Action::Run => !self.is_blank() || self.menu.is_some() || !self.rows.marked.is_empty(),
            Action::Complete => {
                self.target.kind == TargetKind::Compound && self.focus == Focus::Field
            }
            Action::Browse => self.latest.is_valid(),
            Action::Columns => has_minion,
            Action::Fix => self.fix().is_some(),
            Action::Ping => !view.state.is_pinging(),
            Action::Recall => {
                self.history.len() + self.suggestions.len() + view.state.saved.len() > 0
            }
            Action::Mark | Action::Grains | Action::Jobs => has_minion,
            Action::Retarget | Action::CopyIds | Action::CheckGrains => {
                has_minion && self.list_is_current()
            }
            Action::Compare => self.rows.marked.len() == 2,
            Action::Notes => self.current().is_some(),
            Action::Save => !self.is_blank(),
            Action::CopyCommand | Action::Export => {
                self.current().is_some_and(|preview| preview.is_valid())
            }
            Action::Forget => !view.state.saved.is_empty(),
            Action::Edit => self.focus != Focus::Field,
            Action::Sort | Action::Groups | Action::Pillar | Action::Kind => true,
        }
    }

    pub(super) fn perform(&mut self, action: Action, cx: &mut Cx) {
        let current = self.rows.current().cloned();
        match action {
            Action::Run if self.menu_has_choice() => self.complete(cx),
            Action::Run => self.run(cx),
            Action::Complete => self.complete(cx),
            Action::Browse => cx.open(browse::Msg::Open),
            Action::Columns => cx.pick("Show or hide a column", self.column_choices(cx)),
            Action::Fix => self
                .fix()
                .cloned()
                .into_iter()
                .for_each(|fix| self.set(fix, cx)),
            Action::Ping => cx.effect(Effect::Ping),
            Action::Recall => cx.pick("Targets", self.recallable(cx)),
            Action::Mark => self.rows.mark(),
            Action::Retarget => self.set(self.of_ids(&self.rows.marked_or_group()), cx),
            Action::CopyIds => {
                let ids = self.rows.marked_or(&self.rows.preview.matching);
                let lines = ids.iter().map(|id| text::line(id) + "\n");
                cx.copy(&text::counted(ids.len(), "id"), lines.collect());
            }
            Action::CopyCommand => cx.copy("the salt command", self.latest.salt_command(&[])),
            Action::Export => {
                let preview = self.latest.clone();
                cx.prompt("Name of the nodegroup", "", move |name| {
                    named(&name, |name| {
                        Msg::Exported(preview.as_nodegroup(name)).into()
                    })
                });
            }
            Action::Grains => current
                .into_iter()
                .for_each(|id| cx.open(grains::Msg::Open(id))),
            Action::Jobs => current
                .into_iter()
                .for_each(|id| cx.open(jobs::Msg::OfMinion(id))),
            Action::CheckGrains => cx.open(grains::Msg::Check(
                self.rows.marked_or(&self.rows.candidates()),
            )),
            Action::Compare => {
                if let (Some(one), Some(other)) =
                    (self.rows.marked.first(), self.rows.marked.last())
                {
                    cx.open(grains::Msg::Compare(one.clone(), other.clone()));
                }
            }
            Action::Sort => {
                let paths = std::iter::once(None).chain(self.columns(cx).iter().cloned().map(Some));
                let choice = |path: Option<String>| {
                    Choice::new(
                        path.clone().unwrap_or("id".into()),
                        if path == self.sort { "now" } else { "" },
                        Msg::Sort(path),
                    )
                };
                cx.pick("Sort each group by", paths.map(choice).collect());
            }
            Action::Groups => {
                let state = |group| {
                    if self.rows.hidden.contains(&group) {
                        "hidden"
                    } else {
                        "shown"
                    }
                };
                let choices = Group::ALL
                    .map(|group| Choice::new(group.name(), state(group), Msg::Group(group)));
                cx.pick("Show or hide", choices.into());
            }
            Action::Pillar => {
                let state = if self.detail.toggle_pillar() {
                    "shown"
                } else {
                    "masked"
                };
                cx.notice(format!("Pillar values are {state}."));
            }
            Action::Notes => cx.page("Notes on the target", self.all_notes(cx)),
            Action::Kind => {
                let state = |kind| if kind == self.target.kind { "now" } else { "" };
                let choices = TargetKind::ALL
                    .map(|kind| Choice::new(kind.name(), state(kind), Msg::Kind(kind)));
                cx.pick("Type of the target", choices.into());
            }
            Action::Save => self.save(cx),
            Action::Forget => {
                let forget = |name: &String| ui::Msg::Perform(Effect::Forget(name.clone()).into());
                let choices = cx
                    .state
                    .saved
                    .iter()
                    .map(|(name, target)| Choice::new(name, &target.text, forget(name)));
                cx.pick("Forget a saved target", choices.collect());
            }
            Action::Edit => self.focus = Focus::Field,
        }
    }

    pub(super) fn fix(&self) -> Option<&Target> {
        self.current()?
            .diagnostics
            .iter()
            .find_map(|diagnostic| diagnostic.fix.as_ref())
    }

    fn of_ids(&self, ids: &[MinionId]) -> Target {
        Target::for_ids(ids, self.rows.fleet())
    }

    /// Enter may outrun the preview, and the keys after it belong to the next field. So validity
    /// is settled here and now; the review previews the target afresh.
    fn refusal(&self, view: &View) -> Option<String> {
        let query = Query::new(self.listed_target(), view.state).without_fleet();
        let checked = target::preview(&query.target, &query.scope());
        let mut diagnostics = self.current().unwrap_or(&checked).diagnostics.iter();
        let error = diagnostics.find(|diagnostic| diagnostic.severity == Severity::Error)?;
        Some(format!("This target is not valid yet: {}", error.message))
    }

    fn run(&mut self, cx: &mut Cx) {
        self.menu = None;
        if self.is_blank() && self.rows.marked.is_empty() {
            return;
        }
        if let Some(refusal) = self.refusal(cx) {
            return cx.warn(refusal);
        }
        if self.rows.marked.is_empty() {
            cx.effect(Effect::Remember(self.target.clone()));
            return cx.open(call::Msg::Open(self.target.clone()));
        }
        let marked = &self.rows.fleet().set_of(&self.rows.marked) & &self.rows.candidates();
        if marked.len() == self.rows.marked.len() && self.list_is_current() {
            cx.open(call::Msg::Open(
                self.of_ids(&self.rows.preview.ids(&marked)),
            ))
        } else {
            cx.warn(format!(
            "The target rules out some of the marked minions. Unmark those, or press {} in the list to make the marked ones the target.",
            cx.key("target.retarget")
        ))
        }
    }

    fn save(&self, cx: &mut Cx) {
        if let Some(refusal) = self.refusal(cx) {
            return cx.warn(refusal);
        }
        let target = self.target.clone();
        cx.prompt("Save the target as", "", |name| {
            named(&name, |name| {
                ui::Msg::Perform(Effect::Save(name.into(), target).into())
            })
        });
    }

    /// The columns on show, then the other grains of the minion under the cursor.
    fn column_choices(&self, view: &View) -> Vec<Choice> {
        let shown = self.columns(view);
        let mut choices: Vec<_> = shown
            .iter()
            .map(|path| Choice::new(path, "shown", Msg::Column(path.clone())))
            .collect();
        let Some(&minion) = self.rows.list.selected() else {
            return choices;
        };
        let grains = self.rows.fleet().grains(minion).unwrap_or_default();
        let names = grains
            .as_map()
            .unwrap_or_default()
            .iter()
            .filter_map(|(name, _)| name.as_str());
        let others: BTreeSet<_> = names
            .filter(|name| !shown.iter().any(|path| path == name))
            .collect();
        let choice = |name: &str| {
            Choice::new(
                name,
                query::cell(self.rows.fleet(), minion, name),
                Msg::Column(name.into()),
            )
        };
        choices.extend(others.into_iter().map(choice));
        choices
    }

    fn recallable(&self, view: &View) -> Vec<Choice> {
        let choice = |target: &Target, detail: &str| {
            Choice::new(&target.text, detail, Msg::Set(target.clone()))
        };
        let kind = |target: &Target| {
            if target.kind == TargetKind::Compound {
                ""
            } else {
                target.kind.name()
            }
        };
        let earlier = self
            .history
            .iter()
            .map(|target| choice(target, kind(target)));
        let saved =
            view.state.saved.iter().map(|(name, target)| {
                choice(&Target::compound(format!("saved@{name}")), &target.text)
            });
        let suggested = self
            .suggestions
            .iter()
            .map(|it| choice(&Target::compound(&it.target), &it.about));
        earlier.chain(saved).chain(suggested).collect()
    }
}

/// A name has to stand as one word after `saved@` or `N@`.
fn named(typed: &str, then: impl FnOnce(&str) -> ui::Msg) -> ui::Msg {
    let name = typed.trim();
    if !name.is_empty()
        && name
            .chars()
            .all(|char| char.is_alphanumeric() || "_-.".contains(char))
    {
        then(name)
    } else {
        ui::Msg::Warn(
            "A name is made of letters, digits, dots, dashes and underscores; try again.".into(),
        )
    }
}
