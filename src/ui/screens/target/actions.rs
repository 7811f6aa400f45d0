//! What the keys of the Target screen do.

use std::collections::BTreeSet;

use strum::VariantArray;

use super::rows::Group;
use super::{Focus, TargetScreen, query};
use crate::engine::MinionId;
use crate::engine::activity::overview::Column;
use crate::engine::data::text;
use crate::engine::protocol::publish::TargetKind;
use crate::engine::target::{Severity, Target};
use crate::session::stored::{Remember, SaveTarget};
use crate::session::target::PingFleet;
use crate::ui::screens::browse::BrowseScreen;
use crate::ui::screens::call::CallScreen;
use crate::ui::screens::grains::{GrainsScreen, Question};
use crate::ui::screens::jobs::JobsScreen;
use crate::ui::screens::minion::MinionScreen;
use crate::ui::{Binding, Cx, View, widgets};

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
    Binding::new("run", &["enter"], Action::Run, "run a function on the target or the marked minions; in the list with no mark, open the minion's page").hint("run").may_publish(),
    Binding::new("edit", &["i"], Action::Edit, "edit the target").hint("edit target"),
    Binding::new("fix", &["ctrl-t"], Action::Fix, "apply the suggested fix").hint("fix"),
    Binding::new("complete", &["tab"], Action::Complete, "complete an id, nodegroup, grain or value").hint("complete"),
    Binding::new("ping", &["ctrl-p"], Action::Ping, "ping every minion").hint("ping").may_publish(),
    Binding::new("browse", &["ctrl-g"], Action::Browse, "browse the grains of the match by value").hint("browse"),
    Binding::new("recall", &["ctrl-r"], Action::Recall, "recall an earlier or saved target").hint("recall"),
    Binding::new("mark", &["space"], Action::Mark, "mark or unmark this minion").hint("mark"),
    Binding::new("retarget", &["t"], Action::Retarget, "target the marked minions, or this group"),
    Binding::new("copy_ids", &["y"], Action::CopyIds, "copy the marked or matching ids").hint("copy"),
    Binding::new("copy_command", &["Y"], Action::CopyCommand, "copy the equal salt command"),
    Binding::new("grains", &["d"], Action::Grains, "show this minion's live grains and their sources").hint("grains").may_publish(),
    Binding::new("check_grains", &["D"], Action::CheckGrains, "check the cached grains of the match against live ones").may_publish(),
    Binding::new("compare", &["="], Action::Compare, "compare the grains of two marked minions").may_publish(),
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
];

impl TargetScreen {
    pub(super) fn allows(&self, action: Action, view: &View) -> bool {
        let has_minion = self.rows.current().is_some();
        match action {
            Action::Run if self.opens_page() => true,
            Action::Run => !self.is_blank() || self.menu.is_some() || !self.rows.marked.is_empty(),
            Action::Complete => {
                self.target.kind == TargetKind::Compound && self.focus == Focus::Field
            }
            Action::Browse => self.latest.is_valid(),
            Action::Columns => has_minion,
            Action::Fix => self.fix().is_some(),
            Action::Ping => !view.state.is_pinging(),
            Action::Recall => {
                view.state.typed_targets.len() + self.suggestions.len() + view.state.saved.len() > 0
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

    pub(super) fn perform(&mut self, action: Action, cx: &mut Cx<Self>) {
        let current = self.rows.current().cloned().unwrap_or_default();
        match action {
            Action::Run if self.menu_has_choice() => self.complete(cx),
            Action::Run if self.opens_page() => cx.push(MinionScreen::new(current)),
            Action::Run => self.run(cx),
            Action::Complete => self.complete(cx),
            Action::Browse => cx.show(|browse: &mut BrowseScreen, cx| browse.focus(false, cx)),
            Action::Columns => cx.pick(
                "Show or hide a column",
                self.column_choices(cx),
                Self::toggle_column,
            ),
            Action::Fix => {
                if let Some(fix) = self.fix().cloned() {
                    self.set(fix, cx);
                }
            }
            Action::Ping => cx.start(PingFleet::Now),
            Action::Recall => cx.pick("Targets", self.recallable(cx), Self::set),
            Action::Mark => self.rows.mark(),
            Action::Retarget => self.set(self.of_ids(&self.rows.marked_or_group()), cx),
            Action::CopyIds => {
                let ids = self.rows.marked_or(&self.rows.preview.matching);
                let lines = ids.iter().map(|id| text::line(id) + "\n");
                cx.copy(&text::counted(ids.len(), "id"), lines.collect());
            }
            Action::CopyCommand => cx.copy("the salt command", self.latest.salt_command(&[])),
            Action::Export => self.export(cx),
            Action::Grains => cx.push(GrainsScreen::new(Question::Inspect(current))),
            Action::Jobs => cx.push(JobsScreen::of_minion(current)),
            Action::CheckGrains => {
                let ids = self.rows.marked_or(&self.rows.candidates());
                cx.push(GrainsScreen::new(Question::Check(ids)));
            }
            Action::Compare => {
                if let [one, other] = Vec::from_iter(&self.rows.marked)[..] {
                    cx.push(GrainsScreen::new(Question::Compare(
                        one.clone(),
                        other.clone(),
                    )));
                }
            }
            Action::Sort => {
                let paths = std::iter::once(None).chain(self.columns(cx).iter().cloned().map(Some));
                let choices = paths.map(|path| {
                    let state = if path == self.sort { "now" } else { "" };
                    (path.clone().unwrap_or("id".into()), state, path)
                });
                cx.pick("Sort each group by", choices, |screen, path, cx| {
                    screen.sort = path;
                    screen.ask(cx);
                });
            }
            Action::Groups => {
                let choices = Group::ALL.map(|group| {
                    let is_hidden = self.rows.hidden.contains(&group);
                    (
                        group.name(),
                        if is_hidden { "hidden" } else { "shown" },
                        group,
                    )
                });
                cx.pick("Show or hide", choices, |screen, group, _| {
                    screen.rows.toggle(group)
                });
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
                let choices = TargetKind::ALL.map(|kind| (kind.name(), state(kind), kind));
                cx.pick("Type of the target", choices, |screen, kind, cx| {
                    screen.target.kind = kind;
                    screen.set(screen.target.clone(), cx);
                });
            }
            Action::Save => self.save(cx),
            Action::Forget => {
                let saved = cx.state.saved.iter();
                let choices = saved.map(|(name, target)| (name, &target.text, name.clone()));
                cx.pick("Forget a saved target", choices, |_, name, cx| {
                    store(name, None, cx)
                });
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

    /// Enter may come before the preview, and later keys belong to the next field. So the target is
    /// checked now, against no minions, which is fast. The review previews it in full.
    fn refusal(&self, view: &View) -> Option<String> {
        let mut query = view.state.query(self.listed_target());
        query.fleet = Default::default();
        let checked = query.preview();
        let mut diagnostics = self.current().unwrap_or(&checked).diagnostics.iter();
        let error = diagnostics.find(|diagnostic| diagnostic.severity == Severity::Error)?;
        Some(format!("This target is not valid yet: {}", error.message))
    }

    fn run(&mut self, cx: &mut Cx<Self>) {
        self.menu = None;
        if self.is_blank() && self.rows.marked.is_empty() {
            return;
        }
        if let Some(refusal) = self.refusal(cx) {
            return cx.warn(refusal);
        }
        if self.rows.marked.is_empty() {
            cx.start(Remember::Target(self.target.clone()));
            return choose_function(self.target.clone(), cx);
        }
        let marked = &self.rows.fleet().set_of(&self.rows.marked) & &self.rows.candidates();
        if marked.len() == self.rows.marked.len() && self.list_is_current() {
            choose_function(self.of_ids(&self.rows.preview.ids(&marked)), cx)
        } else {
            cx.warn(format!(
            "The target rules out some of the marked minions. Unmark those, or press {} in the list to make the marked ones the target.",
            cx.key("target.retarget")
        ))
        }
    }

    fn save(&self, cx: &mut Cx<Self>) {
        if let Some(refusal) = self.refusal(cx) {
            return cx.warn(refusal);
        }
        let target = self.target.clone();
        ask_for_name("Save the target as", cx, |name, cx| {
            store(name, Some(target), cx)
        });
    }

    fn export(&self, cx: &mut Cx<Self>) {
        let preview = self.latest.clone();
        ask_for_name("Name of the nodegroup", cx, move |name, cx| {
            let yaml = preview.as_nodegroup(&name);
            let text = format!(
                "Add this to the master's configuration, beside any other nodegroups:\n\n{yaml}"
            );
            cx.page(
                "Nodegroup",
                widgets::wrap(&text, widgets::PAGE_WIDTH, Default::default()),
            );
            cx.copy("the nodegroup", yaml);
        });
    }

    /// The columns on show, then those of the Fleet screen, then the other grains of the minion under the cursor.
    fn column_choices(&self, view: &View) -> Vec<(String, String, String)> {
        let shown = self.columns(view);
        let mut choices: Vec<_> = shown
            .iter()
            .map(|path| (path.clone(), "shown".into(), path.clone()))
            .collect();
        let Some(&minion) = self.rows.list.selected() else {
            return choices;
        };
        let of_fleet = Column::VARIANTS[1..]
            .iter()
            .filter(|it| !shown.contains(&it.path()));
        choices.extend(of_fleet.map(|it| (it.path(), "as on the Fleet screen".into(), it.path())));
        let grains = self.rows.fleet().grains(minion).unwrap_or_default();
        let names = grains
            .as_map()
            .unwrap_or_default()
            .iter()
            .filter_map(|(name, _)| name.as_str());
        let others: BTreeSet<_> = names
            .filter(|name| !shown.iter().any(|path| path == name))
            .collect();
        for name in others {
            let value = query::cell(self.rows.fleet(), None, minion, name);
            choices.push((name.into(), value, name.into()));
        }
        choices
    }

    fn recallable(&self, view: &View) -> Vec<(String, String, Target)> {
        let choice =
            |target: &Target, detail: &str| (target.text.clone(), detail.into(), target.clone());
        let kind = |target: &Target| {
            if target.kind == TargetKind::Compound {
                ""
            } else {
                target.kind.name()
            }
        };
        let earlier = view
            .state
            .typed_targets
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

fn choose_function(target: Target, cx: &mut Cx<TargetScreen>) {
    cx.show(|call: &mut CallScreen, cx| call.set_target(target, cx));
}

/// A name must be one word after `saved@` or `N@`.
fn ask_for_name(
    title: &str,
    cx: &mut Cx<TargetScreen>,
    then: impl FnOnce(String, &mut Cx<TargetScreen>) + Send + 'static,
) {
    cx.prompt(title, "", |_, typed, cx| {
        let name = typed.trim();
        let is_allowed = |char: char| char.is_alphanumeric() || "_-.".contains(char);
        if name.is_empty() || !name.chars().all(is_allowed) {
            return cx.warn(
                "A name is made of letters, digits, dots, dashes and underscores; try again.",
            );
        }
        then(name.into(), cx);
    });
}

/// Saves a target by name, or forgets that name.
fn store(name: String, target: Option<Target>, cx: &mut Cx<TargetScreen>) {
    let done = match (&target, cx.state.saved.get(&name)) {
        (Some(_), Some(old)) => format!(
            "Saved as saved@{name}, in place of {}",
            text::line(&old.text)
        ),
        (Some(_), None) => format!("Saved. Use it as saved@{name}."),
        (None, _) => format!("Forgot saved@{name}."),
    };
    cx.run(SaveTarget { name, target }, |screen, result, cx| {
        match result {
            Ok(()) => cx.notice(done),
            Err(error) => cx.warn(error),
        }
        screen.retarget(cx);
    });
}
