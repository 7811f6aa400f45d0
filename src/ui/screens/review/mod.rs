//! The last look before a job goes out: who runs it, who is left out, and how each argument reads.

mod view;

use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;

pub use self::view::arguments;
use super::target::query::Query;
use super::{call, job, rollout, target};
use crate::engine::MinionId;
use crate::engine::call::args::{self, Parsed};
use crate::engine::call::functions;
use crate::engine::probing::recipients::{Mode, Recipients};
use crate::engine::probing::roll_call::Latecomer;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Link;
use crate::engine::protocol::publish::Call;
use crate::engine::rollout::Amount;
use crate::engine::state::MasterState;
use crate::engine::target::{Pillar, Preview, Target};
use crate::ui::widgets::{List, Motion, Pager};
use crate::ui::{Binding, Cx, Screen, View};

/// A job to review.
#[derive(Clone, Default)]
pub struct Draft {
    pub target: Target,
    /// The function and its arguments, as they would be typed for `salt`.
    pub line: String,
    /// What the operator should know first, beyond what the review finds itself.
    pub warnings: Vec<String>,
    /// It repeats a rollout, so it must not run everywhere at once.
    pub was_rollout: bool,
}

#[derive(Default)]
pub struct ReviewScreen {
    draft: Draft,
    parsed: Option<Parsed>,
    mode: Mode,
    /// Answers about an earlier draft or mode are dropped.
    generation: u64,
    stage: Stage,
    preview: Option<Arc<Preview>>,
    /// Places in the roster: those left out, then those that run it.
    rows: List<usize>,
    notes: Pager,
    reads_notes: bool,
    /// Shows the secrets in the arguments.
    reveals: bool,
    /// From the key until the test run is shown, so that no key behind it publishes.
    is_rehearsing: bool,
}

#[derive(Default)]
enum Stage {
    /// For the fleet, and the jobs that the target speaks of.
    Loading,
    Matching,
    Asking,
    Ready(Box<Recipients>),
    Failed(String),
    /// Nothing is under review: what was has been published.
    #[default]
    Spent,
}

#[derive(Clone, Copy)]
pub enum Action {
    Publish,
    Rehearse,
    RollOut,
    AskAll,
    Broadcast,
    Retry,
    Edit,
    Copy,
    Reveal,
}

pub enum Msg {
    Open(Draft),
    Matched(u64, Arc<Preview>),
    Drawn(u64, Result<Box<Recipients>, String>),
    Confirmed(u64),
    /// The `test=True` run has gone out.
    Rehearsing(Jid),
}

pub enum Effect {
    Match(u64, Query),
    Ask(u64, Arc<Preview>, Mode),
    Publish(Recipients, Call),
    Rehearse(Recipients, Call),
}

impl Screen for ReviewScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "review";
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("publish", &["enter"], Action::Publish, "publish the job").hint("publish").publishes(),
        Binding::new("test", &["t"], Action::Rehearse, "run it with test=True first").hint("test first").publishes(),
        Binding::new("rollout", &["b"], Action::RollOut, "roll it out in batches").hint("batches").publishes(),
        Binding::new("reveal", &["v"], Action::Reveal, "show or mask the secrets in the arguments").hint("reveal"),
        Binding::new("retry", &["r"], Action::Retry, "work out again who runs it").hint("retry").publishes(),
        Binding::new("ask_all", &["a"], Action::AskAll, "wait for every minion to say whether it matches, or stop waiting").hint("ask all").publishes(),
        Binding::new("broadcast", &["B"], Action::Broadcast, "send the plain expression as salt does, or bind it again").publishes(),
        Binding::new("edit", &["e"], Action::Edit, "edit the function and its arguments").hint("edit"),
        Binding::new("copy_command", &["Y"], Action::Copy, "copy the equal salt command"),
    ];

    fn act(&mut self, action: Action, cx: &mut Cx) {
        let toggled = |mode| if self.mode == mode { Mode::Bound } else { mode };
        match action {
            Action::AskAll => self.restart(toggled(Mode::AskAll), cx),
            Action::Broadcast => self.restart(toggled(Mode::Broadcast), cx),
            Action::Retry => self.restart(self.mode, cx),
            Action::Reveal => self.reveals ^= true,
            Action::Edit => cx.open(call::Msg::Edit(
                self.draft.target.clone(),
                self.draft.line.clone(),
            )),
            Action::Copy => {
                if let (Some(preview), Ok(words)) = (&self.preview, args::split(&self.draft.line)) {
                    cx.copy("the salt command", preview.salt_command(&words));
                }
            }
            Action::Publish | Action::Rehearse if *cx.state.link() != Link::Up => {
                cx.warn("Nothing was sent: the master is not answering. The review stays, for when it is back.");
            }
            Action::Publish | Action::Rehearse
                if self.mode == Mode::Broadcast && self.required_batches(cx).is_some() =>
            {
                let key = cx.key("review.broadcast");
                cx.warn(format!(
                    "Nothing was sent: a broadcast cannot go in batches. {key} binds it again."
                ));
            }
            Action::Publish if self.required_batches(cx).is_some() => self.act(Action::RollOut, cx),
            Action::Rehearse if self.safe_window(cx).is_some() => self.plan(self.rehearsal(), cx),
            Action::Publish => {
                if let (Some(recipients), Some(Parsed { call, .. })) =
                    (self.recipients(), &self.parsed)
                {
                    cx.confirm_run(call, recipients.may_run(), Msg::Confirmed(self.generation));
                }
            }
            Action::Rehearse => {
                if let (Some(recipients), Some(call)) =
                    (self.recipients().cloned(), self.rehearsal())
                {
                    self.is_rehearsing = true;
                    cx.effect(Effect::Rehearse(recipients, call));
                }
            }
            Action::RollOut => self.plan(self.parsed.clone().map(|parsed| parsed.call), cx),
        }
    }

    fn can(&self, action: Action, view: &View) -> bool {
        let runs = self
            .recipients()
            .is_some_and(|recipients| !recipients.run.is_empty());
        let valid = self.preview.as_ref().filter(|preview| preview.is_valid());
        match action {
            _ if self.is_rehearsing => false,
            Action::Publish => runs || self.recipients().is_some() && self.mode == Mode::Broadcast,
            Action::Rehearse => runs && self.rehearsal().is_some(),
            Action::RollOut => runs && self.mode != Mode::Broadcast,
            Action::AskAll => valid.is_some_and(|preview| preview.relies_on_cache()),
            Action::Broadcast | Action::Copy => valid.is_some(),
            Action::Retry if matches!(self.stage, Stage::Failed(_)) => self.parsed.is_some(),
            Action::Retry => !self.turned_up(view.state).is_empty(),
            Action::Reveal => self.parsed.as_ref().is_some_and(|parsed| {
                let masked = parsed.masked(&view.state.secrets, Pillar::Shown);
                !masked
                    .iter()
                    .eq(parsed.arguments.iter().map(|it| &it.value))
            }),
            Action::Edit => true,
        }
    }

    fn commits(&self, action: Action) -> bool {
        matches!(action, Action::Publish | Action::Rehearse)
    }

    fn left(&mut self) {
        self.reveals = false;
    }

    fn update(&mut self, msg: Msg, cx: &mut Cx) {
        match msg {
            Msg::Open(draft) => {
                let parsed = call::parse(&draft.line);
                *self = Self {
                    draft,
                    generation: self.generation + 1,
                    parsed: parsed.clone().ok(),
                    ..Self::default()
                };
                match parsed {
                    Ok(_) => self.restart(Mode::Bound, cx),
                    Err(why) => self.stage = Stage::Failed(why),
                }
            }
            Msg::Matched(generation, preview) if generation == self.generation => {
                self.ask(preview, cx)
            }
            Msg::Drawn(generation, recipients) if generation == self.generation => {
                let count = recipients.as_ref().map_or(0, |recipients| {
                    recipients.run.len()
                        + recipients.undecided().count()
                        + recipients.left_out.len()
                });
                self.rows.reset((0..count).collect());
                self.stage = recipients.map_or_else(Stage::Failed, Stage::Ready);
            }
            Msg::Confirmed(generation) if generation == self.generation => self.publish(cx),
            Msg::Rehearsing(jid) => {
                self.is_rehearsing = false;
                cx.glance(job::Msg::Open(jid));
                cx.notice(format!(
                    "This is the test=True run; {} goes back to the review of the real one.",
                    cx.key("global.back")
                ));
            }
            Msg::Matched(..) | Msg::Drawn(..) | Msg::Confirmed(_) => {}
        }
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        self.render(frame, area, view);
    }

    fn step(&mut self, motion: Motion, _: &mut Cx) {
        match motion {
            Motion::Left | Motion::Right => self.reads_notes = motion == Motion::Left,
            _ if self.reads_notes => self.notes.step(motion),
            _ => self.rows.step(motion),
        }
    }

    fn observe(&mut self, cx: &mut Cx) {
        if matches!(self.stage, Stage::Loading)
            && cx.state.is_loaded()
            && !self.awaits_a_job(cx.state)
        {
            self.stage = Stage::Matching;
            cx.effect(Effect::Match(
                self.generation,
                Query::new(self.draft.target.clone(), cx.state),
            ));
        }
    }
}

impl ReviewScreen {
    fn restart(&mut self, mode: Mode, cx: &mut Cx) {
        (self.mode, self.stage) = (mode, Stage::Loading);
        self.generation += 1;
        cx.effect(target::Effect::OpenJobs(self.draft.target.clone()));
        self.observe(cx);
    }

    fn plan(&self, call: Option<Call>, cx: &mut Cx) {
        if let (Some(preview), Some(call)) = (self.preview.clone(), call) {
            cx.effect(call::Effect::Remember(self.draft.line.clone()));
            cx.open(rollout::Msg::Plan {
                preview,
                call,
                mode: self.mode,
                window: self.safe_window(cx),
            });
        }
    }

    /// The window that the master's `batch_safe_limit` asks for.
    fn safe_window(&self, view: &View) -> Option<Amount> {
        let safe = view.state.master.safe_batch;
        safe.window_for(self.recipients()?.may_run())
    }

    /// Why the job must go in batches, if it must.
    fn required_batches(&self, view: &View) -> Option<String> {
        match self.safe_window(view) {
            Some(_) => Some(format!(
                "The master's batch_safe_limit is {}",
                view.state.master.safe_batch.limit
            )),
            None => self.draft.was_rollout.then(|| "This was a rollout".into()),
        }
    }

    fn awaits_a_job(&self, state: &MasterState) -> bool {
        let names = self.draft.target.needs(&state.saved).jobs;
        let mut jids = names.iter().filter_map(|name| state.job_named(name).ok());
        jids.any(|jid| {
            state.is_reading(&jid)
                || (state.jobs.lookup(&jid).is_none() && state.jobs.get(&jid).is_none())
        })
    }

    fn ask(&mut self, preview: Arc<Preview>, cx: &mut Cx) {
        self.stage = if preview.is_valid() {
            cx.effect(Effect::Ask(self.generation, preview.clone(), self.mode));
            Stage::Asking
        } else {
            Stage::Failed("The target is not valid. Go back and mend it.".into())
        };
        self.preview = Some(preview);
    }

    fn publish(&mut self, cx: &mut Cx) {
        if let (Some(recipients), Some(Parsed { call, .. })) =
            (self.recipients().cloned(), self.parsed.take())
        {
            self.stage = Stage::Spent;
            cx.effect(Effect::Publish(recipients, call));
            cx.effect(call::Effect::Remember(self.draft.line.clone()));

            cx.send(call::Msg::Line(String::new()));
        }
    }

    fn recipients(&self) -> Option<&Recipients> {
        match &self.stage {
            Stage::Ready(recipients) => Some(recipients),
            _ => None,
        }
    }

    /// Those that said that they match after the list was drawn up, and are not in it.
    fn turned_up(&self, state: &MasterState) -> Vec<MinionId> {
        let Some(recipients) = self.recipients() else {
            return Vec::new();
        };
        let Some(mut latecomers) = recipients.latecomers.clone() else {
            return Vec::new();
        };
        let news = latecomers.update(state.roll_call(&latecomers.roll_call));
        let late = news
            .into_iter()
            .filter(|(id, fate)| *fate == Latecomer::TurnedUp && !recipients.run.contains(id));
        late.map(|(id, _)| id).collect()
    }

    /// The same state run with `test=True`, if it is one and lacks that.
    fn rehearsal(&self) -> Option<Call> {
        let call = &self.parsed.as_ref()?.call;
        let rehearsal = call.clone().with_keyword("test", true.into());
        (functions::only_reads(&rehearsal) && !functions::only_reads(call)).then_some(rehearsal)
    }
}
