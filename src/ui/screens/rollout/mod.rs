//! The Rollout screen: planning one, steering ours, and watching other people's.

mod form;
mod map;
#[cfg(test)]
mod tests;
mod view;
mod watch;

use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;

use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::probing::recipients::Mode;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Call;
use crate::engine::rollout::foreign::Batch;
use crate::engine::rollout::plan::Participants;
use crate::engine::rollout::{Amount, Mark, Member, Phase, Plan, Rollout, Step};
use crate::engine::target::Preview;
use crate::ui::screens::{call, job};
use crate::ui::widgets::{self, List};
use crate::ui::{self, Binding, Cx, Motion, Screen, View};
use form::{Form, Setting};
use watch::{Source, Watched};

#[derive(Default)]
pub struct RolloutScreen {
    /// While there is one, it is all that the screen shows.
    form: Option<Form>,
    watched: Vec<Watched>,
    shown: Option<Jid>,
    minions: List<MinionId>,
    filter: String,
    is_in_sight: bool,
    is_starting: bool,
    is_listed: bool,
    is_stale: bool,
}

pub enum Msg {
    Plan {
        preview: Arc<Preview>,
        call: Call,
        mode: Mode,
        /// In place of the usual one.
        window: Option<Amount>,
    },
    /// The answers to [`Effect::Ask`] about this preview, with an id for the rollout.
    Called(Arc<Preview>, Result<(Jid, Participants), String>),
    Set(Setting, String),
    Start {
        allow_overlap: bool,
    },
    /// Another rollout may change the same minions. The message goes ahead all the same.
    Conflict(String, Box<ui::Msg>),
    Started(Jid),
    NotStarted(String),
    /// One that this console drives, with what holds it up from outside.
    Driven(Arc<Rollout>, Option<String>),
    /// This operator's, from journals that nobody drives.
    Unfinished(Vec<Arc<Rollout>>),
    Theirs(Vec<Batch>),
    Steer(Jid, Vec<Step>),
    Resume {
        id: Jid,
        allow_overlap: bool,
    },
}

impl Msg {
    pub fn conflict(why: &impl ToString, anyway: impl Into<ui::Msg>) -> Self {
        Self::Conflict(why.to_string(), Box::new(anyway.into()))
    }
}

/// A `bool` says to go ahead although another rollout may change the same minions.
pub enum Effect {
    Ask(Arc<Preview>, Mode),
    Start(Box<Plan>, bool),
    Steer(Jid, Vec<Step>),
    SteerAnyway(Jid, Vec<Step>),
    List,
    Resume(Jid, bool),
    Tick,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Select,
    Pause,
    GoOn,
    Widen,
    Narrow,
    Skip,
    Retry,
    RetryAll,
    Abort,
    Next,
}

impl Screen for RolloutScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &'static str = "rollout";
    #[rustfmt::skip]
    const BINDINGS: &'static [Binding<Action>] = &[
        Binding::new("go_on", &["c"], Action::GoOn, "continue after a pause, a halt or an interruption").hint("continue").publishes(),
        Binding::new("pause", &["p"], Action::Pause, "start no more for now").hint("pause"),
        Binding::new("select", &["enter"], Action::Select, "change this setting, start, or read the returns").hint("select"),
        Binding::new("widen", &["+", "="], Action::Widen, "widen the window").hint("wider").publishes(),
        Binding::new("narrow", &["-"], Action::Narrow, "narrow the window").hint("narrower"),
        Binding::new("skip", &["s"], Action::Skip, "skip this waiting minion, or free this silent one's slot").hint("skip"),
        Binding::new("retry", &["r"], Action::Retry, "run the job again on this minion").hint("retry").publishes(),
        Binding::new("retry_all", &["R"], Action::RetryAll, "run the job again on all that failed").publishes(),
        Binding::new("abort", &["a"], Action::Abort, "start no more, for good").hint("abort"),
        Binding::new("next", &["tab"], Action::Next, "show the next rollout").hint("next"),
    ];

    fn can(&self, action: Action, _: &View) -> bool {
        if let Some(form) = &self.form {
            return action == Action::Select && form.plan().is_some();
        }
        let Some(Watched {
            rollout, source, ..
        }) = self.current()
        else {
            return false;
        };
        let has_waiting = rollout.count(Mark::Waiting) > 0;
        match (action, source) {
            (Action::Next, _) => self.watched.len() > 1,
            (Action::Select, _) => true,
            (Action::GoOn, Source::Journal) => true,
            (_, Source::Journal | Source::Theirs(_)) => false,
            _ if rollout.is_aborted() => false,
            (Action::GoOn, Source::Ours(Some(_))) => true,
            (Action::GoOn, _) => {
                has_waiting
                    && matches!(
                        rollout.phase(),
                        Phase::Paused | Phase::Halted | Phase::Ended
                    )
            }
            (Action::Pause, _) => matches!(
                rollout.phase(),
                Phase::Canary | Phase::Rolling | Phase::Stuck
            ),
            (Action::Widen, _) => has_waiting && rollout.window() < rollout.members().len(),
            (Action::Narrow, _) => has_waiting && rollout.window() > 1,
            (Action::Skip, _) => self.selected().is_some_and(Member::can_skip),
            (Action::Retry, _) => self.selected().is_some_and(Member::can_retry),
            (Action::RetryAll, _) => rollout.count(Mark::Failed) > 0,
            (Action::Abort, _) => rollout.ended().is_none(),
        }
    }

    fn commits(&self, action: Action) -> bool {
        match &self.form {
            Some(form) => action == Action::Select && form.is_on_start(),
            None => action == Action::GoOn,
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        if let Some(form) = &self.form {
            return form.select(cx);
        }
        let Some(watched) = self.current() else {
            return;
        };
        let (rollout, id) = (&watched.rollout, watched.id().clone());
        let steer = |steps| Msg::Steer(id.clone(), steps);
        let stride = (rollout.window() / 5).max(1);
        match (action, self.selected()) {
            (Action::Next, _) => {
                let mut after = self
                    .watched
                    .iter()
                    .skip_while(|other| *other.id() != id)
                    .skip(1);
                self.show(after.next().unwrap_or(&self.watched[0]).id().clone());
            }
            (Action::Select, member) => {
                let wave = member.and_then(|member| member.jid.clone());
                let is_ours = !matches!(watched.source, Source::Theirs(_));
                cx.open(job::Msg::Open(wave.filter(|_| !is_ours).unwrap_or(id)));
            }
            (Action::GoOn, _) => watched.go_on(cx),
            (Action::Pause, _) => cx.send(steer(vec![Step::Pause])),
            (Action::Widen, _) => cx.send(steer(vec![Step::Window {
                size: rollout.window() + stride,
            }])),
            (Action::Narrow, _) => cx.send(steer(vec![Step::Window {
                size: rollout.window() - stride,
            }])),
            (Action::Abort, _) => {
                let waiting = text::counted(rollout.count(Mark::Waiting), "minion");
                let question = format!("{waiting} will never start. Those under way go on.");
                cx.confirm("Abort the rollout?", &question, steer(vec![Step::Abort]));
            }
            (Action::Skip, Some(member)) => watched.skip(member, cx),
            (Action::Retry, Some(member)) => watched.retry([member], cx),
            (Action::RetryAll, _) => watched.retry(rollout.failures().into_values().flatten(), cx),
            (Action::Skip | Action::Retry, None) => {}
        }
    }

    fn update(&mut self, msg: Msg, cx: &mut Cx) {
        match msg {
            Msg::Plan {
                preview,
                call,
                mode,
                window,
            } => {
                cx.effect(Effect::Ask(preview.clone(), mode));
                self.form = Some(Form::new(preview, call, window));
            }
            Msg::Called(preview, answers) => self
                .form
                .iter_mut()
                .for_each(|form| form.called(&preview, &answers)),
            Msg::Set(setting, typed) => self
                .form
                .iter_mut()
                .for_each(|form| form.set(setting, &typed, cx)),
            Msg::Conflict(why, anyway) => {
                self.is_starting = false;
                cx.confirm(
                    "Run beside another rollout?",
                    &format!("Not started: {why}."),
                    *anyway,
                );
            }
            Msg::Start { allow_overlap } => {
                let plan = self.form.as_ref().and_then(Form::plan);
                if let Some(plan) = plan.filter(|_| !std::mem::replace(&mut self.is_starting, true))
                {
                    cx.effect(Effect::Start(Box::new(plan.clone()), allow_overlap));
                }
            }
            Msg::Started(id) => {
                (self.form, self.is_starting) = (None, false);
                self.show(id);

                cx.send(call::Msg::Line(String::new()));
            }
            Msg::NotStarted(why) => {
                self.is_starting = false;
                cx.warn(format!("Nothing was started: {why}"));
            }
            Msg::Driven(rollout, hold) => self.driven(rollout, hold, cx),
            Msg::Unfinished(rollouts) => {
                self.watched
                    .retain(|watched| !matches!(watched.source, Source::Journal));
                let unfinished = rollouts
                    .into_iter()
                    .map(|rollout| Watched::new(rollout, Source::Journal));
                self.add(unfinished);
            }
            Msg::Theirs(batches) => {
                self.watched
                    .retain(|watched| !matches!(watched.source, Source::Theirs(_)));
                self.add(
                    batches
                        .into_iter()
                        .map(|batch| Watched::new(batch.rollout.clone(), Source::Theirs(batch))),
                );
            }
            Msg::Steer(id, steps) => cx.effect(Effect::Steer(id, steps)),
            Msg::Resume { id, allow_overlap } => cx.effect(Effect::Resume(id, allow_overlap)),
        }
    }

    fn observe(&mut self, cx: &mut Cx) {
        self.is_in_sight = self.form.is_none();
        if !std::mem::replace(&mut self.is_listed, true) {
            cx.effect(Effect::List);
        }
        if self.form.is_some() || !std::mem::take(&mut self.is_stale) {
            return;
        }
        let rows = self
            .current()
            .map(|watched| watched.rows(&self.filter))
            .unwrap_or_default();
        // At the top the cursor stays with what is most pressing, not with a minion that sinks.
        match self.minions.position() {
            0 => self.minions.reset(rows),
            _ => self.minions.set(rows),
        }
        let shown = self.current().map(|watched| watched.id().clone());
        if let Some(watched) = self
            .watched
            .iter_mut()
            .find(|watched| Some(watched.id()) == shown.as_ref())
        {
            watched.ask_about_silence(cx);
        }
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        match (&self.form, self.current()) {
            (Some(form), _) => form.draw(frame, area, view),
            (None, Some(watched)) => view::draw(self, watched, frame, area, view),
            (None, None) => {
                let advice = format!(
                    "Choose a target and a function, then press {} in the review to roll it out in batches. \
                     A salt -b that somebody else starts shows here too.",
                    view.key("review.rollout")
                );
                widgets::empty(frame, area, "No rollout yet", &advice, view.theme);
            }
        }
    }

    fn step(&mut self, motion: Motion, _: &mut Cx) {
        match &mut self.form {
            Some(form) => form.step(motion),
            None => self.minions.step(motion),
        }
    }

    /// A plan left behind would hide the rollouts, one key from starting.
    fn left(&mut self) {
        (self.form, self.is_in_sight) = (None, false);
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("id, or a state such as failed").filter(|_| self.form.is_none())
    }

    fn filter(&mut self, text: &str, _: &mut Cx) {
        self.filter = text.to_lowercase();
        self.is_stale = true;
    }

    fn ticks(&self, _: &View) -> bool {
        self.form.is_none()
            && self
                .current()
                .is_some_and(|watched| watched.rollout.under_way().next().is_some())
    }

    fn before_quit(&self) -> Option<String> {
        let watched = self.watched.iter().find(|watched| watched.is_driven())?;
        Some(format!(
            "A rollout is under way. Those running go on, but the {} waiting will not start until you \
             continue it here, or with: saltscope resume {}",
            text::number(watched.rollout.count(Mark::Waiting)),
            watched.id()
        ))
    }
}

impl RolloutScreen {
    fn current(&self) -> Option<&Watched> {
        let chosen = self
            .watched
            .iter()
            .find(|watched| Some(watched.id()) == self.shown.as_ref());
        chosen.or(self.watched.first())
    }

    fn selected(&self) -> Option<&Member> {
        self.current()?.rollout.member(self.minions.selected()?)
    }

    fn show(&mut self, id: Jid) {
        self.shown = Some(id);
        self.minions.reset(Vec::new());
        self.is_stale = true;
    }

    fn add(&mut self, more: impl IntoIterator<Item = Watched>) {
        for watched in more {
            if self.watched.iter().all(|known| known.id() != watched.id()) {
                self.watched.push(watched);
            }
        }
        self.watched
            .sort_by(|left, right| right.id().cmp(left.id()));
        self.is_stale = true;
    }

    /// Takes in how one of ours stands, and tells of a turn for the worse that is out of sight.
    fn driven(&mut self, rollout: Arc<Rollout>, hold: Option<String>, cx: &mut Cx) {
        self.add([Watched::new(rollout.clone(), Source::Ours(None))]);
        let Some(watched) = self
            .watched
            .iter_mut()
            .find(|watched| *watched.id() == rollout.plan().id)
        else {
            return;
        };
        let before = std::mem::replace(&mut watched.rollout, rollout.clone());
        watched.source = Source::Ours(hold);
        if self.is_in_sight
            && self
                .current()
                .is_some_and(|shown| *shown.id() == rollout.plan().id)
        {
            return;
        }
        let place = cx.key("global.rollout");
        let is_new_phase = before.phase() != rollout.phase();
        if let (Phase::Halted | Phase::Stuck, true, Some(why)) =
            (rollout.phase(), is_new_phase, rollout.obstacle())
        {
            cx.warn(format!("The rollout has halted: {why}. {place} shows it."));
        } else if rollout.count(Mark::Silent) > before.count(Mark::Silent) {
            cx.warn(format!(
                "A minion of the rollout went silent, and keeps its slot. {place} shows it."
            ));
        } else if before.ended().is_none() && rollout.ended().is_some() {
            cx.notice(format!(
                "The rollout has ended: {}",
                rollout.counts_in_words()
            ));
        }
    }
}
