//! The review of a runner. For an orchestration, it previews each step's target.

use std::collections::BTreeSet;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::orchestration::OrchestrationScreen;
use super::{call, job, review};
use crate::engine::MinionId;
use crate::engine::call::args::Parsed;
use crate::engine::call::functions::Brief;
use crate::engine::call::redact;
use crate::engine::data::text::{self, counted, some_of};
use crate::engine::fleet::reach::Reach;
use crate::engine::orchestration::planned::orchestrates;
use crate::engine::protocol::publish::{Call, PublishError};
use crate::engine::results::returns::outline::{Outline, Tone};
use crate::engine::target::Severity;
use crate::session::Error;
use crate::session::runner::{PreviewOrchestration, StartRunner, StepPreview};
use crate::session::target::PingMinions;
use crate::ui::widgets::{self, Motion, Reader};
use crate::ui::{Binding, Cx, Screen, View, glyph};

const NAMED: usize = 8;

pub struct RunnerScreen {
    line: String,
    parsed: Parsed,
    stage: Stage,
    steps: Vec<StepPreview>,
    ping: Ping,
    reader: Reader,
}

enum Stage {
    Rendering,
    Ready,
    Starting,
    Failed(String),
    Unconfirmed(String),
}

enum Ping {
    UnderWay,
    Silent(BTreeSet<MinionId>),
    /// The ACL may refuse it, and still allow the orchestration.
    Failed(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Start,
    DryRun,
    Edit,
}

/// Asks for a runner's function and arguments, and then opens its review.
pub fn ask<S: Screen>(typed: &str, cx: &mut Cx<S>) {
    cx.prompt(
        "A runner, as for salt-run",
        typed,
        |_, line, cx| match call::parse(&line) {
            Ok(parsed) => cx.push(RunnerScreen::new(line, parsed)),
            Err(error) => {
                cx.warn(error);
                ask(&line, cx);
            }
        },
    );
}

impl Screen for RunnerScreen {
    type Action = Action;

    const NAME: &str = "runner";
    const IS_DRAFT: bool = true;
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("start", &["enter"], Action::Start, "start it on the master").hint("start").may_publish().yielding(),
        Binding::new("test", &["t"], Action::DryRun, "run it with test=True first").hint("test first").may_publish().yielding(),
        Binding::new("edit", &["e"], Action::Edit, "edit the function and its arguments").hint("edit").yielding(),
    ];

    fn opened(&mut self, cx: &mut Cx<Self>) {
        if !orchestrates(&self.parsed.call) {
            return (self.stage, self.ping) = (Stage::Ready, Ping::Silent(BTreeSet::new()));
        }
        cx.run(
            PreviewOrchestration(self.parsed.call.clone()),
            |screen, steps, cx| match steps {
                Ok(steps) => {
                    (screen.stage, screen.steps) = (Stage::Ready, steps);
                    screen.reader = Reader::new(screen.outline(cx));
                    cx.run(
                        PingMinions(screen.minions().into_iter().collect()),
                        |screen, answers, cx| {
                            screen.ping = answers.map_or_else(
                                |error| Ping::Failed(error.to_string()),
                                |it| Ping::Silent(it.silent),
                            );
                            screen.reader.replace(screen.outline(cx));
                        },
                    );
                }
                Err(error) => screen.stage = Stage::Failed(error.to_string()),
            },
        );
    }

    fn can(&self, action: Action, _: &View) -> bool {
        let (call, is_ready) = (&self.parsed.call, matches!(self.stage, Stage::Ready));
        match action {
            Action::Start => is_ready,
            Action::DryRun => {
                is_ready
                    && orchestrates(call)
                    && call.positional().count() < 3
                    && Brief::of(call).is_test() != Some(true)
            }
            Action::Edit => !self.must_stay(),
        }
    }

    fn starts_job(&self, action: Action) -> bool {
        action != Action::Edit
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        let call = self.parsed.call.clone();
        match action {
            Action::Start => cx.confirm_run(&call.clone(), self.minions().len(), |screen, cx| {
                screen.start(call, false, cx)
            }),
            Action::DryRun => self.start(call.with_keyword("test", true.into()), true, cx),
            Action::Edit => cx.prompt(
                "A runner, as for salt-run",
                &self.line,
                |screen, line, cx| match call::parse(&line) {
                    Ok(parsed) => {
                        cx.cancel::<PreviewOrchestration>();
                        cx.cancel::<PingMinions>();
                        *screen = Self::new(line, parsed);
                        screen.opened(cx);
                    }
                    Err(error) => cx.warn(error),
                },
            ),
        }
    }

    fn must_stay(&self) -> bool {
        matches!(self.stage, Stage::Starting)
    }

    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        self.reader.on_motion(motion);
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        let (theme, width, call) = (view.theme, widgets::padded(area).width, &self.parsed.call);
        let title = format!("Run {} on the master", Brief::of(call));
        let mut head = vec![widgets::clip(
            Span::styled(title, theme.title).into(),
            width,
        )];
        head.extend(review::arguments(&self.parsed, false, width, view));
        if matches!(self.stage, Stage::Ready) {
            head.extend(
                self.warnings(view)
                    .iter()
                    .flat_map(|it| widgets::bullet(glyph::WARNING, it, width, theme.warning)),
            );
        }
        head.truncate(usize::from(area.height / 2));
        let body = widgets::heading(frame, area, head);
        let (headline, advice) = match &self.stage {
            Stage::Rendering => ("Reading its steps…", "The master renders it. No step runs."),
            Stage::Starting => ("Starting it…", ""),
            Stage::Unconfirmed(why) => ("It may or may not be running", &**why),
            Stage::Failed(why) => ("It cannot be started", &**why),
            Stage::Ready if !orchestrates(call) => (
                "A runner has no target to preview",
                "It runs with the master's rights, and may publish jobs of its own.",
            ),
            Stage::Ready => {
                let pinging = if matches!(self.ping, Ping::UnderWay) {
                    "; pinging them…"
                } else {
                    ""
                };
                let title = format!(
                    "steps, on {}{pinging}",
                    counted(self.minions().len(), "minion")
                );
                let inside = widgets::pane(frame, body, &title, true, theme);
                return self.reader.draw(frame, inside, theme, true);
            }
        };
        widgets::empty(frame, body, headline, advice, theme);
    }
}

impl RunnerScreen {
    fn new(line: String, parsed: Parsed) -> Self {
        Self {
            line,
            parsed,
            stage: Stage::Rendering,
            steps: Vec::new(),
            ping: Ping::UnderWay,
            reader: Reader::default(),
        }
    }

    fn minions(&self) -> BTreeSet<MinionId> {
        self.steps
            .iter()
            .flat_map(StepPreview::candidates)
            .collect()
    }

    /// Until the ping has ended, those that were unreachable before.
    fn unreachable(&self, step: &StepPreview, view: &View) -> Vec<MinionId> {
        let mut ids = step.candidates();
        ids.retain(|id| match &self.ping {
            Ping::Silent(silent) => silent.contains(id),
            _ => view.state.reach.of(id) == Reach::Unreachable,
        });
        ids
    }
    fn start(&mut self, call: Call, is_dry_run: bool, cx: &mut Cx<Self>) {
        let before = std::mem::replace(&mut self.stage, Stage::Starting);
        cx.run(StartRunner(call), move |screen, started, cx| {
            let jid = match started {
                Ok(jid) => jid,
                Err(
                    error @ (Error::RunnerNotAnnounced(_)
                    | Error::Publish(PublishError::OutcomeUnknown(_))),
                ) => {
                    return screen.stage = Stage::Unconfirmed(error.to_string());
                }
                Err(error) => return screen.stage = Stage::Failed(error.to_string()),
            };
            screen.stage = before;
            if !is_dry_run {
                cx.close_drafts();
            }
            cx.notice(format!(
                "It goes on if you leave. Follow it with: saltscope triage --wait {jid}"
            ));
            if orchestrates(&screen.parsed.call) {
                cx.push(OrchestrationScreen::new(jid));
            } else {
                job::open(jid, cx);
            }
        });
    }
    fn warnings(&self, view: &View) -> Vec<String> {
        let those = |test: &dyn Fn(&StepPreview) -> bool, words: &str| {
            let ids = some_of(
                self.steps
                    .iter()
                    .filter(|it| test(it))
                    .map(|it| &it.step.id),
                3,
            );
            (!ids.is_empty()).then(|| format!("{words}: {ids}"))
        };
        let warnings = [
            those(
                &|it| it.preview.is_some() && it.candidates().is_empty(),
                "Steps that match no minion",
            ),
            those(
                &|it| !self.unreachable(it, view).is_empty(),
                "Steps with unreachable minions",
            ),
            match &self.ping {
                Ping::Failed(why) => Some(format!("The minions could not be pinged: {why}")),
                _ => None,
            },
        ];
        warnings.into_iter().flatten().collect()
    }

    fn outline(&self, view: &View) -> Outline {
        let (mut outline, secrets) = (Outline::default(), &view.state.secrets);
        for each @ StepPreview { step, preview } in &self.steps {
            let terms = step.terms.iter().map(|it| format!(", {}", text::line(it)));
            let heading = format!(
                "{}  {}{}",
                step.id,
                secrets.describe(&step.call),
                String::from_iter(terms)
            );
            outline.section(&heading, Tone::Heading, |outline| {
                let Some(preview) = preview else {
                    return;
                };
                let matching = preview.ids(&preview.matching);
                let label = format!(
                    "{} matches {}  ",
                    redact::target(&preview.target().text),
                    text::number(matching.len())
                );
                outline.push(&label, &some_of(&matching, NAMED), Tone::Muted);
                let lists = [
                    ("may match: ", &preview.ids(&preview.unknown)),
                    ("unreachable: ", &self.unreachable(each, view)),
                ];
                for (label, ids) in lists.into_iter().filter(|(_, ids)| !ids.is_empty()) {
                    outline.push(label, &some_of(ids, NAMED), Tone::Warning);
                }
                for it in &preview.diagnostics {
                    let tone = if it.severity == Severity::Error {
                        Tone::Failed
                    } else {
                        Tone::Warning
                    };
                    outline.push("", &it.message, tone);
                }
            });
        }
        outline
    }
}
