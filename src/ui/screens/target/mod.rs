//! The target as it is typed, and whom it matches.

mod actions;
mod detail;
mod list;
mod menu;
mod notes;
mod query;
mod rows;
#[cfg(test)]
mod tests;
mod view;

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use ratatui::Frame;
use ratatui::layout::Rect;

pub use self::actions::Action;
use self::detail::Detail;
pub use self::detail::heard;
use self::menu::Menu;
use self::query::{Answer, Arrangement, Matcher};
use self::rows::Rows;
pub use self::view::summary;
use super::browse::BrowseScreen;
use super::call::CallScreen;
use crate::engine::activity::overview::Column;
use crate::engine::activity::{Activity, Reading};
use crate::engine::fleet::Fleet;
use crate::engine::state::{MasterState, TopState};
use crate::engine::target::{self, Needs, Preview, Target};
use crate::session::activity::ReadActivity;
use crate::session::target::OpenJobsOf;
use crate::session::top::WantTop;
use crate::ui::stack::Ticket;
use crate::ui::widgets::{Field, Motion};
use crate::ui::{Binding, Cx, Screen, View};

#[derive(Default)]
pub struct TargetScreen {
    field: Field,
    target: Target,
    needs: Needs,
    focus: Focus,
    matcher: Arc<Mutex<Matcher>>,
    is_matching: bool,
    has_answer: bool,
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
    suggestions: Vec<Suggestion>,
    /// The height of the notes. It shrinks only so far, or the list would jump on each key.
    notes_height: Cell<u16>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Focus {
    #[default]
    Field,
    List,
    Detail,
}

struct Suggestion {
    target: String,
    about: String,
}

/// The parts of the state that a preview depends on.
struct Basis {
    fleet: Arc<Fleet>,
    reach: Option<u64>,
    jobs: Vec<String>,
    /// These are held, so that no newer one can have the same address.
    top: TopState,
    activity: Option<Arc<Activity>>,
}

impl<S: Screen> Cx<'_, S> {
    /// Shows the Target screen with this target.
    pub fn set_target(&mut self, target: Target) {
        self.show(|screen: &mut TargetScreen, cx| screen.set(target, cx));
    }
}

impl Screen for TargetScreen {
    type Action = Action;

    const NAME: &str = "target";
    const BINDINGS: &[Binding<Action>] = actions::BINDINGS;

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        self.perform(action, cx);
    }

    fn can(&self, action: Action, view: &View) -> bool {
        self.allows(action, view)
    }

    fn only_edits(&self, action: Action) -> bool {
        matches!(action, Action::Run) && (self.menu_has_choice() || self.opens_page())
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        self.render(frame, area, view);
    }

    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        if let Some(menu) = &mut self.menu {
            return menu.items.on_motion(motion);
        }
        match (self.focus, motion) {
            (Focus::List, Motion::Right) => self.focus = Focus::Detail,
            (Focus::Detail, Motion::Left) if self.detail.pager.is_leftmost() => {
                self.focus = Focus::List
            }
            (Focus::Detail, Motion::Click(_)) | (Focus::Field | Focus::List, _) => {
                self.rows.on_motion(motion)
            }
            (Focus::Detail, _) => self.detail.pager.on_motion(motion),
        }
    }

    /// Esc never enters the field, so that one press too many cannot turn commands into text.
    fn back(&mut self, _: &mut Cx<Self>) -> bool {
        if self.menu.take().is_none() {
            self.focus = Focus::List;
        }
        true
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("words in an id or a column; this narrows the list, not the target")
    }

    fn filter(&mut self, text: &str, cx: &mut Cx<Self>) {
        self.filter = text.into();
        self.ask(cx);
    }

    fn observe(&mut self, cx: &mut Cx<Self>) {
        if self.basis.is_none() {
            self.retarget(cx);
        // A match under way may finish first, or none would while the fleet is loading.
        } else if !self.is_matching && self.basis != Some(Basis::of(&self.needs, cx.state)) {
            self.ask(cx);
        }
        if let Some(spot) = self.menu.as_mut().and_then(|it| it.question(&self.field)) {
            let query = cx.state.query(self.target.clone());
            let (cursor, pillar) = (spot.1, self.detail.pillar());
            let complete =
                move |_: &_| target::complete(&query.target, cursor, &query.scope(), pillar);
            cx.compute(complete, |screen, completions, cx| {
                if screen
                    .menu
                    .as_mut()
                    .is_some_and(|it| it.take(spot, completions, &screen.field))
                {
                    screen.complete(cx);
                }
            });
        }
        self.rows.follow(&cx.state.reach);
        self.detail
            .follow(&self.rows, cx.state.top.assignments.as_ref());
    }

    fn field(&mut self) -> Option<&mut Field> {
        (self.focus == Focus::Field).then_some(&mut self.field)
    }

    fn edited(&mut self, cx: &mut Cx<Self>) {
        if let Some(menu) = &mut self.menu {
            menu.is_awaited = false;
        }
        let before = &self.field.text()[..self.field.cursor()];
        self.menu
            .take_if(|_| before.is_empty() || before.ends_with(' '));
        match self.field.text() {
            "" => self.target = Target::default(),
            text => self.target.text = text.into(),
        }
        self.rows.reset_selection();
        self.retarget(cx);
    }
}

impl TargetScreen {
    pub fn new(target: Target, examples: impl Iterator<Item = (String, String)>) -> Self {
        Self {
            field: Field::new(&target.text),
            target,
            suggestions: examples
                .map(|(target, about)| Suggestion { target, about })
                .collect(),
            ..Self::default()
        }
    }

    pub(super) fn toggle_column(&mut self, path: String, cx: &mut Cx<Self>) {
        let mut columns = self.columns(cx).to_vec();
        if columns.extract_if(.., |column| *column == path).count() == 0 {
            columns.push(path);
        }
        let names = [&["id".into()], &columns[..]].concat().join(", ");
        cx.notice(format!("Columns: {names}."));
        self.columns = Some(columns);
        self.ask(cx);
    }

    pub(super) fn set(&mut self, target: Target, cx: &mut Cx<Self>) {
        (self.field, self.target, self.focus) = (Field::new(&target.text), target, Focus::Field);
        self.notes_height.take();
        self.menu = None;
        self.rows.reset_selection();
        self.retarget(cx);
    }

    /// Opens the menu, or takes its choice. It stays open for the rest of a word that is not whole.
    fn complete(&mut self, cx: &mut Cx<Self>) {
        self.focus = Focus::Field;
        let menu = self.menu.get_or_insert_default();
        menu.is_awaited = !menu.fits(&self.field);
        if let Some(is_whole) = menu.accept(&mut self.field) {
            self.menu.take_if(|_| is_whole);
            self.edited(cx);
        }
    }

    fn opens_page(&self) -> bool {
        self.focus != Focus::Field && self.rows.marked.is_empty() && self.rows.current().is_some()
    }

    fn menu_has_choice(&self) -> bool {
        self.menu
            .as_ref()
            .is_some_and(|menu| menu.choice(&self.field).is_some())
    }

    fn retarget(&mut self, cx: &mut Cx<Self>) {
        self.needs = self.target.needs(&cx.state.saved);
        self.ask(cx);
    }

    fn ask(&mut self, cx: &mut Cx<Self>) {
        if !self.needs.jobs.is_empty() {
            cx.start(OpenJobsOf(self.target.clone()));
        }
        if self.needs.top {
            cx.start(WantTop);
        }
        let shows_activity = self
            .columns(cx)
            .iter()
            .any(|path| Column::at_path(path).is_some());
        if (self.needs.activity || shows_activity)
            && cx.state.activity.reading == Reading::NotStarted
        {
            cx.start(ReadActivity::Once);
        }
        self.is_matching = true;
        self.basis = Some(Basis::of(&self.needs, cx.state));
        let arrangement = Arrangement {
            sort: self.sort.clone(),
            filter: self.filter.clone(),
            columns: self.columns(cx).to_vec(),
        };
        let (query, matcher) = (cx.state.query(self.listed_target()), self.matcher.clone());
        let snapshot = arrangement.needs_activity().then(|| cx.state.snapshot());
        let work = move |ticket: &Ticket| {
            let is_stale = || ticket.screen().is_none();
            matcher
                .lock()
                .ok()?
                .answer(query, arrangement, snapshot, &is_stale)
        };
        cx.compute(work, Self::take);
    }

    fn take(&mut self, answer: Option<Answer>, cx: &mut Cx<Self>) {
        let Some(answer) = answer else { return };
        (self.is_matching, self.has_answer) = (false, true);
        self.latest = answer.preview.clone();
        // Their keys may have been pressed before this answer came.
        let (for_call, for_browse) = (self.latest.clone(), self.latest.clone());
        cx.tell(|call: &mut CallScreen, _| call.preview = for_call);
        if self.latest.is_valid() {
            cx.tell(|browse: &mut BrowseScreen, _| browse.preview = for_browse);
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
            Err(why) => why.to_string(),
        };
        Self {
            fleet: state.fleet.clone(),
            reach: (needs.reach || needs.activity).then(|| state.reach.version()),
            activity: needs.activity.then(|| state.activity.known.clone()),
            jobs: needs.jobs.iter().map(describe).collect(),
            top: if needs.top {
                state.top.clone()
            } else {
                TopState::default()
            },
        }
    }
}

impl PartialEq for Basis {
    fn eq(&self, other: &Self) -> bool {
        let top = |it: &Self| {
            (
                it.activity.as_ref().map(Arc::as_ptr),
                it.top.tree.is_some(),
                it.top.assignments.as_ref().map(Arc::as_ptr),
            )
        };
        Arc::ptr_eq(&self.fleet, &other.fleet)
            && top(self) == top(other)
            && (self.reach, &self.jobs) == (other.reach, &other.jobs)
    }
}
