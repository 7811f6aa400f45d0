//! One orchestration as a tree: its steps, and each step's minions.

use std::time::Duration;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::job;
use super::rollout::RolloutScreen;
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::time::{Moment, roughly};
use crate::engine::job::{Job, Status};
use crate::engine::orchestration::tree;
use crate::engine::protocol::jid::Jid;
use crate::session::job::FollowJob;
use crate::ui::widgets::{self, List, Motion, beside, bullet, fit};
use crate::ui::{Binding, Cx, Screen, View, glyph};

/// Making the lines takes time for each minion, so they are made less often for many.
const PAUSE_PER_THOUSAND: Duration = Duration::from_millis(10);

pub struct OrchestrationScreen {
    jid: Jid,
    lines: Vec<tree::Line>,
    /// A step's place, and one of its minions.
    rows: List<(usize, Option<MinionId>)>,
    counts: String,
    failures: Vec<String>,
    caveats: Vec<String>,
    /// No new lines are made before this.
    due: Moment,
    is_behind: bool,
}

#[derive(Clone, Copy)]
pub enum Action {
    Open,
    Return,
    Copy,
}

impl Screen for OrchestrationScreen {
    type Action = Action;

    const NAME: &str = "orchestration";
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("open", &["enter"], Action::Open, "open this step's job, or its rollout").hint("open").yielding(),
        Binding::new("return", &["r"], Action::Return, "read the orchestration's own return").hint("return").yielding(),
        Binding::new("copy", &["y"], Action::Copy, "copy the command that follows it").hint("copy").yielding(),
    ];

    fn opened(&mut self, cx: &mut Cx<Self>) {
        cx.start(FollowJob(self.jid.clone()));
    }

    fn observe(&mut self, cx: &mut Cx<Self>) {
        self.is_behind = cx.now < self.due;
        let Some(tree) = (!self.is_behind)
            .then(|| cx.state.tree(&self.jid))
            .flatten()
        else {
            return;
        };
        self.due = cx.now + PAUSE_PER_THOUSAND * (tree.size() / 1000) as u32;
        let has_inferred = tree.steps.iter().any(|it| it.step.is_inferred);
        self.lines = tree.lines(cx.now);
        self.counts = tree.counts() + if has_inferred { "; ~ inferred" } else { "" };
        (self.failures, self.caveats) = (tree.failures(), tree.caveats());
        // At the end, the cursor follows the newest step.
        let is_at_end = self.rows.position() + 1 >= self.rows.rows().len() && !tree.has_ended();
        self.rows.set(
            self.lines
                .iter()
                .map(|it| (it.step, it.minion.clone()))
                .collect(),
        );
        if is_at_end {
            self.rows.select(usize::MAX);
        }
    }

    fn can(&self, action: Action, view: &View) -> bool {
        match action {
            Action::Open => self.selected().is_some_and(|it| it.job.is_some()),
            Action::Return => self.job(view).is_some_and(Job::is_settled),
            Action::Copy => true,
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        match (action, self.selected()) {
            (
                Action::Open,
                Some(tree::Line {
                    job: Some(jid),
                    minion,
                    ..
                }),
            ) => match cx.state.rollouts.theirs.with_wave(jid) {
                Some(batch) if minion.as_deref().is_none_or(str::is_empty) => {
                    let id = batch.rollout.plan().id.clone();
                    cx.show(|screen: &mut RolloutScreen, _| screen.select(id));
                }
                _ => job::open(jid.clone(), cx),
            },
            (Action::Open, _) => {}
            (Action::Return, _) => job::open_as_job(self.jid.clone(), cx),
            (Action::Copy, _) => cx.copy(
                "the command",
                format!("saltscope triage --wait {}", self.jid),
            ),
        }
    }

    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        self.rows.on_motion(motion);
    }

    fn ticks(&self, view: &View) -> bool {
        self.is_behind || self.job(view).is_some_and(|it| !it.is_settled())
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        let theme = view.theme;
        let Some(job) = self.job(view) else {
            let why = view
                .state
                .jobs
                .lookup(&self.jid)
                .map(|it| it.describe(&self.jid));
            return widgets::empty(
                frame,
                area,
                &format!("Orchestration {}", self.jid),
                &why.unwrap_or_default(),
                theme,
            );
        };
        let body = widgets::heading(frame, area, self.head(job, area, view));
        let inside = widgets::pane(frame, body, &self.counts, true, theme);
        if self.lines.is_empty() && !job.is_settled() {
            let advice =
                "Salt announces each step that runs a job or a runner. Any other shows at the end.";
            return widgets::empty(frame, inside, "No step yet", advice, theme);
        }
        let widest = self
            .lines
            .iter()
            .map(|it| text::width(&it.name) + 2)
            .max()
            .unwrap_or(0);
        let statuses = self.lines.iter().filter_map(|it| it.status);
        let status_width = statuses.map(|it| it.name().len()).max().unwrap_or(0);
        self.rows
            .draw(frame, inside, theme, |(step, minion), width| {
                let line = self
                    .lines
                    .iter()
                    .find(|it| (&it.step, &it.minion) == (step, minion));
                line.map_or_else(Line::default, |it| {
                    row(
                        it,
                        [widest.min(usize::from(width) / 3), status_width],
                        width,
                        view,
                    )
                })
            });
    }
}

impl OrchestrationScreen {
    pub fn new(jid: Jid) -> Self {
        Self {
            jid,
            lines: Vec::new(),
            rows: List::default(),
            counts: String::new(),
            failures: Vec::new(),
            caveats: Vec::new(),
            due: Moment::default(),
            is_behind: false,
        }
    }

    fn job<'a>(&self, view: &View<'a>) -> Option<&'a Job> {
        view.state.jobs.get(&self.jid)
    }

    fn selected(&self) -> Option<&tree::Line> {
        self.lines.get(self.rows.position())
    }

    fn head(&self, job: &Job, area: Rect, view: &View) -> Vec<Line<'static>> {
        let (theme, width) = (view.theme, widgets::padded(area).width);
        let status = job.rows().next().map_or(Status::Unknown, |it| it.status);
        let (mark, style) = theme.status(status);
        let call = view.state.secrets.describe(&job.load.call);
        let title = Span::styled(call.trim_start_matches("runner.").to_owned(), theme.title);
        let by = format!(
            "  by {}, {} ago",
            text::line(&job.load.started_by()),
            roughly(view.now.since(job.started))
        );
        let leaving = if job.is_settled() {
            ""
        } else {
            "; it goes on if you leave"
        };
        let mut lines = vec![
            beside(
                title.into(),
                Span::styled(self.jid.to_string(), theme.muted).into(),
                width,
            ),
            Line::from(vec![
                Span::styled(format!("{mark} {status}"), style),
                Span::styled(by + leaving, theme.muted),
            ]),
        ];
        let failures = self
            .failures
            .iter()
            .flat_map(|it| bullet(glyph::FAILED, it, width, theme.failed));
        let caveats = self
            .caveats
            .iter()
            .flat_map(|it| widgets::wrap(it, width, theme.muted));
        // What does not fit here is in the tree too.
        lines.extend(failures.chain(caveats).take(usize::from(area.height / 4)));
        lines
    }
}

fn row(
    line: &tree::Line,
    [name_width, status_width]: [usize; 2],
    width: u16,
    view: &View,
) -> Line<'static> {
    let theme = view.theme;
    let Some(status) = line.status else {
        return Span::styled(format!("    {}", line.detail), theme.muted).into();
    };
    let (mark, style) = theme.status(status);
    let (indent, name_style, detail_style) = match line.minion {
        Some(_) => ("  ", theme.text, theme.muted),
        None => ("", theme.title, theme.text),
    };
    let left = Line::from(vec![
        Span::styled(format!("{indent}{mark} "), style),
        Span::styled(
            fit(&line.name, name_width.saturating_sub(indent.len())),
            name_style,
        ),
        Span::styled(format!(" {status:status_width$} "), style),
        Span::styled(line.detail.clone(), detail_style),
    ]);
    beside(
        left,
        Span::styled(line.time.clone(), theme.muted).into(),
        width,
    )
}
