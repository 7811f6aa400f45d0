//! The states that failed, would change, or change on every run, each with its minions and a diff.

use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::fleet::reading_note;
use super::minion::MinionScreen;
use super::review::{Draft, ReviewScreen};
use crate::engine::MinionId;
use crate::engine::activity::states::{self, StateRow, Trouble};
use crate::engine::activity::{Activity, StateName};
use crate::engine::call::args::spell;
use crate::engine::data::text::{counted, number, some_of};
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Call;
use crate::engine::results::returns::outline::{Outline, Tone};
use crate::engine::results::returns::state::StateRun;
use crate::engine::target::Target;
use crate::engine::top::Kind;
use crate::session::activity::ReadReturn;
use crate::ui::widgets::{self, List, Motion, Reader};
use crate::ui::{Binding, Cx, Screen, View, glyph};

const NAMED: usize = 12;
const ONLY_THIS: &str = "This runs the state and those that it requires. A state that watches it, such as a service, does not run.";

#[derive(Default)]
pub struct DriftScreen {
    ids: Arc<[MinionId]>,
    /// What the rows are of.
    activity: Option<Arc<Activity>>,
    is_listing: bool,
    rows: List<StateRow>,
    /// Which of the selected row's minions gives the diff.
    sample: usize,
    /// The return that the pane shows, or will.
    shown: Option<(StateName, MinionId, Jid)>,
    is_fetching: bool,
    reader: Reader,
    is_reading: bool,
}

#[derive(Clone, Copy)]
pub enum Action {
    Apply,
    DryRun,
    NextMinion,
    Open,
    Target,
    ByMinion,
}

impl Screen for DriftScreen {
    type Action = Action;

    const NAME: &str = "drift";
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("apply", &["b"], Action::Apply, "review applying just this state to just its minions, in batches").hint("roll out").may_publish().yielding(),
        Binding::new("test", &["t"], Action::DryRun, "review a dry run of this state on its minions").hint("dry run").may_publish().yielding(),
        Binding::new("next_minion", &["n"], Action::NextMinion, "show the diff of its next minion").hint("next minion").yielding(),
        Binding::new("open", &["enter"], Action::Open, "open the page of the minion whose diff is shown").hint("open").yielding(),
        Binding::new("target", &["T"], Action::Target, "make its minions the target").hint("target").yielding(),
        Binding::new("by_minion", &["tab"], Action::ByMinion, "go back to the minions").yielding(),
    ];

    fn observe(&mut self, cx: &mut Cx<Self>) {
        let known = &cx.state.activity.known;
        if !self.is_listing
            && self
                .activity
                .as_ref()
                .is_none_or(|it| !Arc::ptr_eq(it, known))
        {
            (self.is_listing, self.activity) = (true, Some(known.clone()));
            let (known, ids) = (known.clone(), self.ids.clone());
            cx.compute(
                move |_| states::troubled(&known, &ids),
                |screen, rows, _| {
                    screen.is_listing = false;
                    screen.rows.set(rows);
                },
            );
        }
        self.fetch(cx);
    }

    fn can(&self, action: Action, _: &View) -> bool {
        match action {
            Action::ByMinion => true,
            Action::NextMinion => self.rows.selected().is_some_and(|it| it.minions.len() > 1),
            _ => !self.rows.is_empty(),
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        let (Some(row), Some((_, sample, _))) = (self.rows.selected(), self.wanted()) else {
            return cx.close();
        };
        let ids: Vec<_> = row.minions.iter().map(|(id, _)| id.clone()).collect();
        let target = Target::for_ids(&ids, &cx.state.fleet);
        match (action, call(&row.state, &ids, cx)) {
            (Action::ByMinion, _) => cx.close(),
            (Action::NextMinion, _) => self.sample += 1,
            (Action::Open, _) => cx.push(MinionScreen::new(sample)),
            (Action::Target, _) => cx.set_target(target),
            (_, Err(why)) => cx.warn(why),
            (Action::Apply | Action::DryRun, Ok(call)) => {
                let is_test = matches!(action, Action::DryRun);
                let call = if is_test {
                    call.with_keyword("test", true.into())
                } else {
                    call
                };
                cx.push(ReviewScreen::new(Draft {
                    warnings: vec![ONLY_THIS.into()],
                    needs_batches: (!is_test && ids.len() > 1)
                        .then_some("This mends several minions"),
                    ..Draft::new(target, &spell::line(&call).unwrap_or_default())
                }));
            }
        }
    }

    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        match (self.is_reading, motion) {
            (false, Motion::Right) => self.is_reading = true,
            (true, Motion::Left) if self.reader.is_leftmost() => self.is_reading = false,
            (true, _) => self.reader.on_motion(motion),
            (false, _) => {
                self.rows.on_motion(motion);
                self.sample = 0;
            }
        }
    }

    fn back(&mut self, _: &mut Cx<Self>) -> bool {
        std::mem::take(&mut self.is_reading)
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        let (theme, among) = (view.theme, counted(self.ids.len(), "minion"));
        let note = reading_note(view).unwrap_or_default();
        if self.rows.is_empty() {
            let headline = format!("No state is known to fail or to need a change on {among}");
            return widgets::empty(
                frame,
                area,
                if self.is_listing { "" } else { &headline },
                &note,
                theme,
            );
        }
        let title = Line::from(vec![
            Span::styled(format!("The latest highstates of {among}  "), theme.title),
            Span::styled(note, theme.muted),
        ]);
        let (list, detail) = widgets::split(
            widgets::heading(
                frame,
                area,
                vec![widgets::clip(title, area.width.saturating_sub(2))],
            ),
            48,
        );
        let inside = widgets::pane(frame, list, "states", !self.is_reading, theme);
        self.rows.draw(frame, inside, theme, |row, width| {
            let (mark, style) = match row.trouble {
                Trouble::Failed => (glyph::FAILED, theme.failed),
                Trouble::WouldChange => (glyph::CHANGED, theme.changed),
                Trouble::ChangesEveryRun => (glyph::WARNING, theme.warning),
            };
            let name = Line::from(vec![
                Span::styled(format!("{mark} "), style),
                row.state.id.clone().into(),
            ]);
            let words = if row.trouble == Trouble::ChangesEveryRun && width < 50 {
                "every run"
            } else {
                row.trouble.words()
            };
            widgets::beside(
                name,
                Line::from(Span::styled(
                    format!("{words} on {}", number(row.minions.len())),
                    style,
                )),
                width,
            )
        });
        if let (Some(area), Some(row)) = (detail, self.rows.selected()) {
            let title = match &row.state {
                StateName { id, sls } if sls.is_empty() => id.clone(),
                StateName { id, sls } => format!("{id} in {sls}"),
            };
            let inside = widgets::pane(frame, area, &title, self.is_reading, theme);
            self.reader.draw(frame, inside, theme, self.is_reading);
        }
    }
}

impl DriftScreen {
    pub fn new(ids: Vec<MinionId>) -> Self {
        Self {
            ids: ids.into(),
            ..Self::default()
        }
    }

    fn wanted(&self) -> Option<(StateName, MinionId, Jid)> {
        let row = self.rows.selected()?;
        let (id, jid) = row
            .minions
            .get(self.sample.checked_rem(row.minions.len())?)?;
        Some((row.state.clone(), id.clone(), jid.clone()))
    }

    /// One at a time, since each may be a runner call.
    fn fetch(&mut self, cx: &mut Cx<Self>) {
        let Some(wanted) = self.wanted().filter(|it| Some(it) != self.shown.as_ref()) else {
            return;
        };
        self.show(&wanted.1, |outline| {
            outline.push("", "reading its return", Tone::Muted)
        });
        if std::mem::replace(&mut self.is_fetching, true) {
            return;
        }
        cx.run(
            ReadReturn(wanted.2.clone(), wanted.1.clone()),
            move |screen, value, _| {
                screen.show(&wanted.1, |outline| match value {
                    Ok(Some(value)) => describe(&wanted.0, &value, outline),
                    Ok(None) => outline.push(
                        "",
                        "the job cache no longer has this return; a dry run shows the diff",
                        Tone::Muted,
                    ),
                    Err(error) => outline.push("", &error.to_string(), Tone::Warning),
                });
                (screen.is_fetching, screen.shown) = (false, Some(wanted));
            },
        );
    }

    fn show(&mut self, sample: &str, fill: impl FnOnce(&mut Outline)) {
        let mut outline = Outline::default();
        outline.section(&format!("on {sample}"), Tone::Heading, fill);
        if let Some(row) = self.rows.selected() {
            outline.push("", "", Tone::Plain);
            let heading = format!(
                "{} on {}",
                row.trouble.words(),
                counted(row.minions.len(), "minion")
            );
            outline.section(&heading, Tone::Heading, |it| {
                it.push(
                    "",
                    &some_of(row.minions.iter().map(|(id, _)| id), NAMED),
                    Tone::Plain,
                )
            });
        }
        (self.reader, self.shown) = (Reader::new(outline), None);
    }
}

fn describe(name: &StateName, value: &Value, outline: &mut Outline) {
    let states = match StateRun::read(value) {
        Some(run) if *name != StateName::none() => run.states,
        _ => return outline.contents(value),
    };
    for state in states.iter().filter(|it| StateName::of(it) == *name) {
        outline.push("", &state.title(), state.outcome.tone());
        state.describe(outline);
    }
}

/// A return does not name its environment, so that comes from the top files, where they can be read.
fn call(state: &StateName, ids: &[MinionId], view: &View) -> Result<Call, &'static str> {
    if *state == StateName::none() {
        return Err("No state ran on these minions. Mend the cause, and then run a highstate.");
    }
    if !state.is_whole() {
        return Err(
            "This state's id is not known in full. Make its minions the target, and apply its SLS.",
        );
    }
    let call = Call::new(
        "state.sls_id",
        [state.id.as_str().into(), state.sls.as_str().into()],
    );
    let Some(top) = &view.state.top.assignments else {
        return Ok(call);
    };
    let selection = top.select(Kind::States, &state.sls);
    let files = ids
        .iter()
        .filter_map(|id| top.of_id(id))
        .flat_map(|it| selection.files(it.of(Kind::States)));
    let mut environments = files.map(|it| &*top.tree.file(it.file).env);
    match environments.next() {
        Some(first) if environments.any(|it| it != first) => Err(
            "These minions get this SLS from several environments. Narrow the fleet to those of one.",
        ),
        Some(env) if env != "base" => Ok(call.with_keyword("saltenv", env.into())),
        _ => Ok(call),
    }
}
