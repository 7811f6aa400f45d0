//! The target as it is typed, and whom it matches.

mod actions;
mod detail;
mod menu;
mod notes;
pub mod query;
mod rows;
#[cfg(test)]
mod tests;
mod view;

use std::cell::Cell;
use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;

pub use self::actions::Action;
use self::detail::Detail;
pub use self::detail::heard;
use self::menu::{Menu, Spot};
use self::query::{Answer, Arrangement, Query, Request};
use self::rows::{Group, Rows};
pub use self::view::summary;
use super::{browse, call};
use crate::engine::fleet::Fleet;
use crate::engine::protocol::publish::TargetKind;
use crate::engine::state::MasterState;
use crate::engine::target::{Completions, Needs, Pillar, Preview, Target};
use crate::ui::widgets::{self, Field, Motion};
use crate::ui::{Binding, Cx, Screen, View};

#[derive(Default)]
pub struct TargetScreen {
    field: Field,
    target: Target,
    needs: Needs,
    focus: Focus,
    /// The generation of the newest request, and of the newest answer.
    wanted: u64,
    answered: u64,
    /// What the newest request was matched against.
    basis: Option<Basis>,
    /// The newest preview, valid or not.
    latest: Arc<Preview>,
    rows: Rows,
    detail: Detail,
    menu: Option<Menu>,
    sort: Option<String>,
    filter: String,
    /// `None` until the operator chooses other columns than the settings'.
    columns: Option<Vec<String>>,
    history: Vec<Target>,
    suggestions: Vec<Suggestion>,
    /// The rows that the notes last took. Keeping some spares the list a jump on each key.
    notes_height: Cell<u16>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Focus {
    #[default]
    Field,
    List,
    Detail,
}

pub struct Suggestion {
    pub target: String,
    pub about: String,
}

/// The parts of the world that a preview depends on.
struct Basis {
    fleet: Arc<Fleet>,
    reach: Option<u64>,
    jobs: Vec<String>,
}

pub enum Msg {
    Set(Target),
    Answered(Answer),
    Completed(Spot, Completions),
    History(Vec<Target>),
    Suggest(Vec<Suggestion>),
    Sort(Option<String>),
    Column(String),
    Group(Group),
    Kind(TargetKind),
    /// The saved targets have changed.
    Saved,
    /// The target as a nodegroup, in YAML.
    Exported(String),
}

pub enum Effect {
    Preview(Request),
    /// Complete the word at this byte offset.
    Complete(Query, usize, Pillar),
    /// Read the jobs that the target speaks of.
    OpenJobs(Target),
    Ping,
    /// The one ping at start, once the keys are known and the master is up.
    PingWhenReady,
    Remember(Target),
    Save(String, Target),
    Forget(String),
}

impl Screen for TargetScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "target";
    const BINDINGS: &[Binding<Action>] = actions::BINDINGS;

    fn act(&mut self, action: Action, cx: &mut Cx) {
        self.perform(action, cx);
    }

    fn can(&self, action: Action, view: &View) -> bool {
        self.allows(action, view)
    }

    fn only_edits(&self, action: Action) -> bool {
        matches!(action, Action::Run) && self.menu_has_choice()
    }

    fn update(&mut self, msg: Msg, cx: &mut Cx) {
        match msg {
            Msg::Set(target) => self.set(target, cx),
            Msg::Answered(answer) => self.take(answer, cx),
            Msg::Completed(spot, completions) => {
                if self
                    .menu
                    .as_mut()
                    .is_some_and(|menu| menu.take(spot, completions))
                {
                    self.complete(cx);
                }
            }
            Msg::History(history) => self.history = history,
            Msg::Suggest(suggestions) => self.suggestions = suggestions,
            Msg::Group(group) => self.rows.toggle(group),
            Msg::Kind(kind) => self.set(
                Target {
                    kind,
                    ..self.target.clone()
                },
                cx,
            ),
            Msg::Sort(sort) => {
                self.sort = sort;
                self.ask(cx);
            }
            Msg::Column(path) => {
                let mut columns = self.columns(cx).to_vec();
                if columns.extract_if(.., |column| *column == path).count() == 0 {
                    columns.push(path);
                }
                cx.notice(format!(
                    "Columns: {}.",
                    [&["id".into()], &columns[..]].concat().join(", ")
                ));
                self.columns = Some(columns);
                self.ask(cx);
            }
            Msg::Saved => self.retarget(cx),
            Msg::Exported(yaml) => {
                let advice = "Add this to the master's configuration, beside any other nodegroups:";
                let text = format!("{advice}\n\n{yaml}");
                cx.page(
                    "Nodegroup",
                    widgets::wrap(&text, widgets::PAGE_WIDTH, Default::default()),
                );
                cx.copy("the nodegroup", yaml);
            }
        }
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        self.render(frame, area, view);
    }

    fn step(&mut self, motion: Motion, _: &mut Cx) {
        if let Some(menu) = &mut self.menu {
            return menu.items.step(motion);
        }
        match (self.focus, motion) {
            (Focus::List, Motion::Right) => self.focus = Focus::Detail,
            (Focus::Detail, Motion::Left) if self.detail.pager.is_leftmost() => {
                self.focus = Focus::List
            }
            (Focus::Detail, Motion::Click(_)) | (Focus::Field | Focus::List, _) => {
                self.rows.step(motion)
            }
            (Focus::Detail, _) => self.detail.pager.step(motion),
        }
    }

    fn back(&mut self, _: &mut Cx) -> bool {
        if self.menu.take().is_some() {
            return true;
        }
        self.focus = match self.focus {
            Focus::Field | Focus::Detail => Focus::List,
            Focus::List => Focus::Field,
        };
        true
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("words in an id or a column; this narrows the list, not the target")
    }

    fn filter(&mut self, text: &str, cx: &mut Cx) {
        self.filter = text.into();
        self.ask(cx);
    }

    fn observe(&mut self, cx: &mut Cx) {
        // A request under way is left to finish, or a fleet that is loading would starve them all.
        if self.is_fresh() && self.basis != Some(Basis::of(&self.needs, cx.state)) {
            self.ask(cx);
        }
        if let Some((_, cursor)) = self
            .menu
            .as_mut()
            .and_then(|menu| menu.question(&self.field))
        {
            cx.effect(Effect::Complete(
                Query::new(self.target.clone(), cx.state),
                cursor,
                self.detail.pillar(),
            ));
        }
        self.rows.follow(&cx.state.reach);
        self.detail.follow(&self.rows);
    }

    fn field(&mut self) -> Option<&mut Field> {
        (self.focus == Focus::Field).then_some(&mut self.field)
    }

    fn edited(&mut self, cx: &mut Cx) {
        let before = &self.field.text()[..self.field.cursor()];
        self.menu
            .take_if(|_| before.is_empty() || before.ends_with(' '));
        match self.field.text() {
            "" => self.target = Target::default(),
            text => self.target.text = text.into(),
        }
        self.rows.let_go();
        self.retarget(cx);
    }
}

impl TargetScreen {
    fn set(&mut self, target: Target, cx: &mut Cx) {
        (self.field, self.target, self.focus) = (Field::new(&target.text), target, Focus::Field);
        self.notes_height.take();
        self.menu = None;
        self.rows.let_go();
        self.retarget(cx);
    }

    /// Opens the menu, or takes its choice. It stays open for the rest of a word that is not whole.
    fn complete(&mut self, cx: &mut Cx) {
        self.focus = Focus::Field;
        let Some(menu) = &self.menu else {
            return self.menu = Some(Menu::default());
        };
        if let Some(is_whole) = menu.accept(&mut self.field) {
            self.menu.take_if(|_| is_whole);
            self.edited(cx);
        }
    }

    fn menu_has_choice(&self) -> bool {
        self.menu
            .as_ref()
            .is_some_and(|menu| menu.choice(&self.field).is_some())
    }

    fn retarget(&mut self, cx: &mut Cx) {
        self.needs = self.target.needs(&cx.state.saved);
        self.ask(cx);
    }

    fn ask(&mut self, cx: &mut Cx) {
        if !self.needs.jobs.is_empty() {
            cx.effect(Effect::OpenJobs(self.target.clone()));
        }
        self.wanted += 1;
        self.basis = Some(Basis::of(&self.needs, cx.state));
        let arrangement = Arrangement {
            sort: self.sort.clone(),
            filter: self.filter.clone(),
            columns: self.columns(cx).to_vec(),
        };
        let query = Query::new(self.listed_target(), cx.state);
        cx.effect(Effect::Preview(Request {
            generation: self.wanted,
            query,
            arrangement,
        }));
    }

    fn take(&mut self, answer: Answer, cx: &mut Cx) {
        if answer.generation < self.answered {
            return;
        }
        self.answered = answer.generation;
        self.latest = answer.preview.clone();
        cx.send(call::Msg::Previewed(self.latest.clone()));
        if self.latest.is_valid() {
            cx.send(browse::Msg::Previewed(self.latest.clone()));
            self.rows.show(answer, &cx.state.reach);
        }
    }

    /// With nothing typed the whole fleet is listed, though it cannot be run on.
    fn listed_target(&self) -> Target {
        if self.is_blank() {
            Target::compound("*")
        } else {
            self.target.clone()
        }
    }

    fn is_blank(&self) -> bool {
        self.target.text.trim().is_empty()
    }

    fn is_fresh(&self) -> bool {
        self.answered == self.wanted
    }

    /// The preview of what is in the field now, once it has come.
    fn current(&self) -> Option<&Preview> {
        Some(&*self.latest).filter(|latest| *latest.target() == self.target && !self.is_blank())
    }

    /// Whether the list is that of what is in the field, and so may be acted on.
    fn list_is_current(&self) -> bool {
        *self.rows.preview.target() == self.listed_target() && self.latest.is_valid()
    }

    fn columns<'a>(&'a self, view: &View<'a>) -> &'a [String] {
        self.columns.as_ref().unwrap_or(&view.settings.columns)
    }
}

impl Basis {
    fn of(needs: &Needs, state: &MasterState) -> Self {
        let describe = |name: &String| match state.job_named(name) {
            Ok(jid) => format!(
                "{jid} {:?} {:?}",
                state.jobs.get(&jid).map(|job| job.revision()),
                state.jobs.lookup(&jid)
            ),
            Err(why) => why,
        };
        Self {
            fleet: state.fleet.clone(),
            reach: needs.reach.then(|| state.reach.version()),
            jobs: needs.jobs.iter().map(describe).collect(),
        }
    }
}

impl PartialEq for Basis {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.fleet, &other.fleet)
            && (self.reach, &self.jobs) == (other.reach, &other.jobs)
    }
}
