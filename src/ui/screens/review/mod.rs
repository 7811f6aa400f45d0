//! The last check before a job is sent: who runs it, who is left out, and how each argument is read.

mod view;

use std::collections::HashSet;
use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;

pub use self::view::arguments;
use super::call::{self, CallScreen};
use super::job;
use super::plan::PlanScreen;
use crate::engine::MinionId;
use crate::engine::call::args::{self, Parsed};
use crate::engine::call::functions;
use crate::engine::data::text;
use crate::engine::fleet::Fleet;
use crate::engine::fleet::reach::Reach;
use crate::engine::probing::recipients::{Mode, Recipients};
use crate::engine::probing::roll_call::Latecomer;
use crate::engine::protocol::master::ConnectionStatus;
use crate::engine::protocol::publish::Call;
use crate::engine::rollout::Amount;
use crate::engine::state::MasterState;
use crate::engine::target::{Pillar, Preview, Target, browse};
use crate::session::job::{ChooseRecipients, PublishJob};
use crate::session::stored::Remember;
use crate::session::target::PreviewTarget;
use crate::ui::widgets::{self, List, Motion, Pager};
use crate::ui::{Binding, Cx, Screen, View};

/// A job to review.
#[derive(Clone, Default)]
pub struct Draft {
    pub target: Target,
    /// The function and its arguments, as they would be typed for `salt`.
    pub line: String,
    /// Shown before the warnings that the review finds itself.
    pub warnings: Vec<String>,
    /// Why it must not run everywhere at once, as a clause that starts a sentence.
    pub needs_batches: Option<&'static str>,
}

#[derive(Default)]
pub struct ReviewScreen {
    draft: Draft,
    parsed: Option<Parsed>,
    mode: Mode,
    stage: Stage,
    preview: Option<Arc<Preview>>,
    /// Indexes into those left out, followed by `listed`. What needs a look comes first.
    rows: List<usize>,
    /// The version of reach that `rows` is sorted for.
    sorted_for: Option<u64>,
    /// Those that run it or may.
    listed: Vec<MinionId>,
    /// For a few grains, their commonest values among those that run it.
    makeup: Vec<(String, String)>,
    notes: Pager,
    reads_notes: bool,
    /// Shows the secrets in the arguments.
    reveals: bool,
}

#[derive(Default)]
enum Stage {
    #[default]
    Matching,
    Asking,
    Ready(Box<Recipients>),
    Failed(String),
}

#[derive(Clone, Copy)]
pub enum Action {
    Publish,
    DryRun,
    RollOut,
    AskAll,
    Broadcast,
    Retry,
    Edit,
    Copy,
    Reveal,
}

impl Draft {
    pub fn new(target: Target, line: &str) -> Self {
        Self {
            target,
            line: line.into(),
            ..Self::default()
        }
    }
}

impl Screen for ReviewScreen {
    type Action = Action;

    const NAME: &str = "review";
    const IS_DRAFT: bool = true;
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("publish", &["enter"], Action::Publish, "publish the job").hint("publish").may_publish(),
        Binding::new("test", &["t"], Action::DryRun, "run it with test=True first").hint("test first").may_publish(),
        Binding::new("rollout", &["b"], Action::RollOut, "roll it out in batches").hint("batches").may_publish(),
        Binding::new("reveal", &["v"], Action::Reveal, "show or mask the secrets in the arguments").hint("reveal"),
        Binding::new("retry", &["r"], Action::Retry, "work out again who runs it").hint("retry").may_publish(),
        Binding::new("ask_all", &["a"], Action::AskAll, "wait for every minion to say whether it matches, or stop waiting").hint("ask who matches").may_publish(),
        Binding::new("broadcast", &["B"], Action::Broadcast, "send the plain expression as salt does, or only to those listed again").may_publish(),
        Binding::new("edit", &["e"], Action::Edit, "edit the function and its arguments").hint("edit"),
        Binding::new("copy_command", &["Y"], Action::Copy, "copy the equal salt command"),
    ];

    fn opened(&mut self, cx: &mut Cx<Self>) {
        match call::parse(&self.draft.line) {
            Ok(parsed) => {
                self.parsed = Some(parsed);
                self.prepare(Mode::Bound, cx);
            }
            Err(error) => self.stage = Stage::Failed(error.to_string()),
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        let toggled = |mode| if self.mode == mode { Mode::Bound } else { mode };
        let needs_batches = self.required_batches(cx).is_some();
        match action {
            Action::AskAll => self.prepare(toggled(Mode::AskAll), cx),
            Action::Broadcast => self.prepare(toggled(Mode::Broadcast), cx),
            Action::Retry => self.prepare(self.mode, cx),
            Action::Reveal => self.reveals ^= true,
            Action::Edit => {
                let Draft { target, line, .. } = self.draft.clone();
                cx.close();
                cx.show(move |call: &mut CallScreen, cx| {
                    call.set_target(target, cx);
                    call.set_line(&line, cx);
                });
            }
            Action::Copy => {
                if let (Some(preview), Ok(words)) = (&self.preview, args::split(&self.draft.line)) {
                    cx.copy("the salt command", preview.salt_command(&words));
                }
            }
            Action::Publish | Action::DryRun
                if *cx.state.connection_status() != ConnectionStatus::Up =>
            {
                cx.warn(
                    "Nothing was sent: the master is not answering. Try again when it is back.",
                );
            }
            Action::Publish | Action::DryRun if self.mode == Mode::Broadcast && needs_batches => {
                let key = cx.key("review.broadcast");
                cx.warn(format!(
                    "Nothing was sent: a broadcast cannot go in batches. {key} limits it to those listed again."
                ));
            }
            Action::RollOut => self.plan(self.call(), cx),
            Action::Publish if needs_batches => self.plan(self.call(), cx),
            Action::DryRun if self.safe_window(cx).is_some() => self.plan(self.dry_run(), cx),
            Action::Publish => {
                if let Some(job) = self.job(self.call()) {
                    let (call, count) = (job.call.clone(), job.recipients.max_count());
                    cx.confirm_run(&call, count, |screen, cx| screen.publish(job, cx));
                }
            }
            Action::DryRun => {
                if let Some(job) = self.job(self.dry_run()) {
                    job::publish(job, cx);
                    let key = cx.key("global.back");
                    cx.notice(format!(
                        "This is the test=True run; {key} goes back to the review of the real one."
                    ));
                }
            }
        }
    }

    fn can(&self, action: Action, view: &View) -> bool {
        let runs = self.recipients().is_some_and(|it| !it.run.is_empty());
        let valid = self.preview.as_ref().filter(|preview| preview.is_valid());
        match action {
            Action::Publish => runs || self.recipients().is_some() && self.mode == Mode::Broadcast,
            Action::DryRun => runs && self.dry_run().is_some(),
            Action::RollOut => runs && self.mode != Mode::Broadcast,
            Action::AskAll => valid.is_some_and(|preview| preview.relies_on_cache()),
            Action::Broadcast | Action::Copy => valid.is_some(),
            Action::Retry if matches!(self.stage, Stage::Failed(_)) => self.parsed.is_some(),
            Action::Retry => !self.matched_late(view.state).is_empty(),
            Action::Reveal => self.parsed.as_ref().is_some_and(|parsed| {
                let masked = parsed.masked(&view.state.secrets, Pillar::Shown);
                !masked
                    .iter()
                    .eq(parsed.arguments.iter().map(|it| &it.value))
            }),
            Action::Edit => true,
        }
    }

    fn starts_job(&self, action: Action) -> bool {
        matches!(action, Action::Publish | Action::DryRun)
    }

    fn observe(&mut self, cx: &mut Cx<Self>) {
        let (Some(recipients), reach) = (self.recipients(), &cx.state.reach) else {
            return;
        };
        let left_out = recipients.left_out.len();
        if self.sorted_for.replace(reach.version()) == Some(reach.version()) {
            return;
        }
        let unreachable = HashSet::<_>::from_iter(reach.with(Reach::Unreachable));
        let (mut rows, rest): (Vec<_>, Vec<_>) =
            (0..left_out + self.listed.len()).partition(|row| {
                row.checked_sub(left_out)
                    .is_some_and(|at| unreachable.contains(&self.listed[at]))
            });
        rows.extend(rest);
        if self.rows.position() == 0 {
            self.rows.reset(rows);
        } else {
            self.rows.set(rows);
        }
    }

    fn observe_hidden(&mut self, _: &mut Cx<Self>) {
        self.reveals = false;
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        self.render(frame, area, view);
    }

    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        match motion {
            Motion::Left | Motion::Right => self.reads_notes = motion == Motion::Left,
            _ if self.reads_notes => self.notes.on_motion(motion),
            _ => self.rows.on_motion(motion),
        }
    }
}

/// Such as `os` and `80 Rocky, 40 Debian`: a host that does not belong shows as an odd value.
fn makeup(fleet: &Fleet, ids: &[MinionId]) -> Vec<(String, String)> {
    const GRAINS: [&str; 4] = ["os", "env", "role", "roles"];
    let among = fleet.set_of(ids);
    let describe = |grain: &str| {
        let values = browse::entries(fleet, &among, &[grain]);
        let counts = values
            .iter()
            .map(|it| format!("{} {}", text::number(it.count), widgets::cut(&it.text, 20)));
        (!values.is_empty()).then(|| (grain.into(), text::some_of(counts, 4)))
    };
    GRAINS.into_iter().filter_map(describe).collect()
}

impl ReviewScreen {
    pub fn new(draft: Draft) -> Self {
        Self {
            draft,
            ..Self::default()
        }
    }

    fn prepare(&mut self, mode: Mode, cx: &mut Cx<Self>) {
        (self.mode, self.stage) = (mode, Stage::Matching);
        cx.cancel::<ChooseRecipients>();
        // With grains, because a rollout's plan may come next, and be spread by one.
        let preview = PreviewTarget {
            target: self.draft.target.clone(),
            mode: Some(mode),
            needs_grains: true,
        };
        cx.run(preview, |screen, preview, cx| match preview {
            Ok(preview) => screen.choose_recipients(preview, cx),
            Err(error) => screen.stage = Stage::Failed(error.to_string()),
        });
    }

    fn choose_recipients(&mut self, preview: Arc<Preview>, cx: &mut Cx<Self>) {
        (self.stage, self.preview) = (Stage::Asking, Some(preview.clone()));
        let mode = self.mode;
        cx.run(
            ChooseRecipients { preview, mode },
            |screen, chosen, cx| match chosen {
                Ok(chosen) => {
                    screen.listed = chosen.undecided().chain(&chosen.run).cloned().collect();
                    screen.rows.reset(Vec::new());
                    screen.sorted_for = None;
                    screen.makeup = makeup(&cx.state.fleet, &chosen.run);
                    screen.stage = Stage::Ready(chosen.into());
                }
                Err(error) => screen.stage = Stage::Failed(error.to_string()),
            },
        );
    }

    fn publish(&self, job: PublishJob, cx: &mut Cx<Self>) {
        cx.close_drafts();
        job::publish(job, cx);
        cx.start(Remember::Job(self.draft.line.clone()));
        cx.tell(|call: &mut CallScreen, cx| call.set_line("", cx));
    }

    fn plan(&self, call: Option<Call>, cx: &mut Cx<Self>) {
        if let (Some(preview), Some(call)) = (self.preview.clone(), call) {
            cx.start(Remember::Job(self.draft.line.clone()));
            cx.push(PlanScreen::new(
                preview,
                call,
                self.mode,
                self.safe_window(cx),
            ));
        }
    }

    /// The window that the master's `batch_safe_limit` asks for.
    fn safe_window(&self, view: &View) -> Option<Amount> {
        let safe = view.state.master.safe_batch;
        safe.window_for(self.recipients()?.max_count())
    }

    /// Why the job must go in batches, if it must.
    fn required_batches(&self, view: &View) -> Option<String> {
        if self.safe_window(view).is_some() {
            let limit = view.state.master.safe_batch.limit;
            return Some(format!("The master's batch_safe_limit is {limit}"));
        }
        self.draft.needs_batches.map(Into::into)
    }

    fn recipients(&self) -> Option<&Recipients> {
        match &self.stage {
            Stage::Ready(recipients) => Some(recipients),
            _ => None,
        }
    }

    fn job(&self, call: Option<Call>) -> Option<PublishJob> {
        let (recipients, call) = (self.recipients()?.clone(), call?);
        Some(PublishJob { recipients, call })
    }

    fn call(&self) -> Option<Call> {
        Some(self.parsed.as_ref()?.call.clone())
    }

    /// The same call with `test=True`, if it is a state run without that.
    fn dry_run(&self) -> Option<Call> {
        let call = &self.parsed.as_ref()?.call;
        let dry_run = call.clone().with_keyword("test", true.into());
        (functions::only_reads(&dry_run) && !functions::only_reads(call)).then_some(dry_run)
    }

    /// The minions that said that they match only after the list was made, and are not in it.
    fn matched_late(&self, state: &MasterState) -> Vec<MinionId> {
        let Some(Recipients {
            run,
            latecomers: Some(latecomers),
            ..
        }) = self.recipients()
        else {
            return Vec::new();
        };
        let mut late = latecomers
            .clone()
            .update(state.roll_call(&latecomers.roll_call));
        late.retain(|(id, kind)| *kind == Latecomer::Unlisted && !run.contains(id));
        late.into_iter().map(|(id, _)| id).collect()
    }
}
