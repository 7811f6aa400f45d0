//! Planning a rollout: its settings beside the order that they give.

use std::sync::Arc;
use std::time::Duration;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::Msg;
use crate::engine::data::text;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Call;
use crate::engine::rollout::plan::Participants;
use crate::engine::rollout::{Amount, Plan, Settings, settings};
use crate::engine::target::Preview;
use crate::ui::widgets::{self, List, fit, padded, pane};
use crate::ui::{Cx, Motion, View, glyph};

pub struct Form {
    preview: Arc<Preview>,
    call: Call,
    settings: Settings,
    check_line: String,
    /// `None` until the minions have been asked.
    answers: Option<Result<(Jid, Participants), String>>,
    plan: Option<Plan>,
    /// The first row, which has no setting, starts the rollout.
    rows: List<Option<Setting>>,
    order_top: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    Window,
    Canary,
    Budget,
    Wait,
    Subset,
    Spread,
    Check,
    Returns,
    Deadline,
    Restart,
}

/// Each setting with its label, and what to type for it.
const SETTINGS: [(Setting, &str, &str); 10] = [
    (
        Setting::Window,
        "window",
        "How many at once: a count, or a share such as 10%",
    ),
    (
        Setting::Canary,
        "canary",
        "How many must succeed before the rest start",
    ),
    (
        Setting::Budget,
        "failures allowed",
        "A count or a share; empty for no limit",
    ),
    (
        Setting::Wait,
        "wait",
        "Seconds before a freed slot is used again",
    ),
    (
        Setting::Subset,
        "subset",
        "Run on only this many, drawn at random; empty for all",
    ),
    (
        Setting::Spread,
        "spread by",
        "A grain, such as rack: at most half of each runs at once",
    ),
    (
        Setting::Check,
        "health check",
        "A function that must pass, such as: service.status nginx",
    ),
    (
        Setting::Returns,
        "check returns",
        "What the check must return, as for ret@, such as status:200",
    ),
    (
        Setting::Deadline,
        "check deadline",
        "Seconds that a minion has to pass the check",
    ),
    (
        Setting::Restart,
        "expect a restart",
        "Hold each slot until the minion has started again",
    ),
];

impl Form {
    pub fn new(preview: Arc<Preview>, call: Call, window: Option<Amount>) -> Self {
        let settings = Settings {
            window: window.unwrap_or(Amount::Percent(10.0)),
            canary: 1,
            budget: Some(Amount::Count(0)),
            expect_restart: settings::restarts_minion(&call),
            ..Settings::default()
        };
        let mut rows = List::default();
        rows.reset(
            [None]
                .into_iter()
                .chain(SETTINGS.map(|(setting, ..)| Some(setting)))
                .collect(),
        );
        Self {
            preview,
            call,
            settings,
            check_line: String::new(),
            answers: None,
            plan: None,
            rows,
            order_top: 0,
        }
    }

    pub fn plan(&self) -> Option<&Plan> {
        self.plan.as_ref().filter(|plan| !plan.order.is_empty())
    }

    pub fn is_on_start(&self) -> bool {
        self.rows.selected() == Some(&None)
    }

    pub fn called(&mut self, asked: &Arc<Preview>, answers: &Result<(Jid, Participants), String>) {
        if Arc::ptr_eq(asked, &self.preview) {
            self.answers = Some(answers.clone());
            self.replan();
        }
    }

    pub fn select(&self, cx: &mut Cx) {
        match (self.rows.selected().copied().flatten(), self.plan()) {
            (Some(Setting::Restart), _) => cx.send(Msg::Set(Setting::Restart, String::new())),
            (Some(setting), _) => ask(setting, &self.typed(setting), cx),
            (None, Some(plan)) => {
                let start = Msg::Start {
                    allow_overlap: false,
                };
                cx.confirm_run(&self.call, plan.order.len(), start);
            }
            (None, None) => {}
        }
    }

    pub fn set(&mut self, setting: Setting, typed: &str, cx: &mut Cx) {
        match self.read(setting, typed.trim()) {
            Ok(()) => self.replan(),
            Err(fault) => {
                cx.warn(fault);
                ask(setting, typed, cx);
            }
        }
    }

    /// Up and down move among the settings; paging moves the order.
    pub fn step(&mut self, motion: Motion) {
        const PAGE: usize = 10;
        let last = self.plan().map_or(0, |plan| plan.order.len() - 1);
        match motion {
            Motion::PageDown => self.order_top = (self.order_top + PAGE).min(last),
            Motion::PageUp => self.order_top = self.order_top.saturating_sub(PAGE),
            _ => self.rows.step(motion),
        }
    }

    fn replan(&mut self) {
        if let Some(Ok((id, participants))) = self.answers.clone() {
            self.plan = Some(Plan::of_preview(
                id,
                &self.preview,
                self.call.clone(),
                participants,
                &self.settings,
            ));
            self.order_top = 0;
        }
    }

    fn read(&mut self, setting: Setting, typed: &str) -> Result<(), String> {
        let settings = &mut self.settings;
        let given = Some(typed).filter(|typed| !typed.is_empty());
        match setting {
            Setting::Window => settings.window = Amount::window(typed)?,
            Setting::Canary => {
                settings.canary = given
                    .unwrap_or("0")
                    .parse()
                    .map_err(|_| "give a count, such as 1")?
            }
            Setting::Budget => settings.budget = given.map(str::parse).transpose()?,
            Setting::Wait => settings.wait = settings::seconds(given.unwrap_or("0"))?,
            Setting::Subset => settings.subset = given.map(settings::subset).transpose()?,
            Setting::Spread => settings.spread = given.map(Into::into),
            Setting::Check => {
                settings.check = given.map(settings::check).transpose()?;
                self.check_line = typed.into();
            }
            Setting::Returns => settings.check_returns = given.map(Into::into),
            Setting::Deadline => settings.check_deadline = settings::seconds(typed)?,
            Setting::Restart => settings.expect_restart ^= true,
        }
        Ok(())
    }

    fn typed(&self, setting: Setting) -> String {
        let settings = &self.settings;
        let seconds = |span: Duration| span.as_secs_f64().to_string();
        match setting {
            Setting::Window => settings.window.to_string(),
            Setting::Canary => settings.canary.to_string(),
            Setting::Budget => settings
                .budget
                .map(|budget| budget.to_string())
                .unwrap_or_default(),
            Setting::Wait => seconds(settings.wait),
            Setting::Subset => settings
                .subset
                .map(|size| size.to_string())
                .unwrap_or_default(),
            Setting::Spread => settings.spread.clone().unwrap_or_default(),
            Setting::Check => self.check_line.clone(),
            Setting::Returns => settings.check_returns.clone().unwrap_or_default(),
            Setting::Deadline => seconds(settings.check_deadline),
            Setting::Restart => if settings.expect_restart { "yes" } else { "no" }.into(),
        }
    }

    fn shown(&self, setting: Setting, view: &View) -> String {
        match (setting, self.typed(setting)) {
            (Setting::Returns, typed) if typed.is_empty() => "any success".into(),
            (Setting::Budget, typed) if typed.is_empty() => "no limit".into(),
            (Setting::Subset, typed) if typed.is_empty() => "all".into(),
            (_, typed) if typed.is_empty() => "none".into(),
            (Setting::Wait | Setting::Deadline, typed) => format!("{typed} s"),
            (Setting::Check, typed) => view.state.secrets.typed_line(&typed),
            (_, typed) => typed,
        }
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        let theme = view.theme;
        let plan = match (self.plan(), &self.answers) {
            (Some(plan), _) => plan,
            (None, None) => {
                let advice = "Only those that answer, and say that they match, take part.";
                return widgets::empty(frame, area, "Asking the minions…", advice, theme);
            }
            (None, Some(Err(why))) => {
                return widgets::empty(frame, area, "The minions could not be asked", why, theme);
            }
            (None, Some(Ok(_))) => {
                let left_out = self
                    .plan
                    .iter()
                    .flat_map(Plan::warnings)
                    .collect::<Vec<_>>()
                    .join("\n");
                return widgets::empty(frame, area, "No minion can take part", &left_out, theme);
            }
        };
        let width = padded(area).width;
        let title = widgets::call_on(&self.call, &plan.target, width, view);
        let mut head = vec![widgets::clip(title, width)];
        head.extend(widgets::wrap(
            &plan.terms(plan.window).join(", "),
            width,
            theme.text,
        ));
        for warning in plan.warnings() {
            head.extend(widgets::bullet(
                glyph::WARNING,
                &warning,
                width,
                theme.warning,
            ));
        }
        let body = widgets::heading(frame, area, head);

        let (settings, order) = widgets::split(body, 55);
        self.draw_settings(plan, frame, settings, view);
        if let Some(order) = order {
            let inside = padded(pane(frame, order, "order", false, theme));
            frame.render_widget(Paragraph::new(self.order(plan, inside, view)), inside);
        }
    }

    fn draw_settings(&self, plan: &Plan, frame: &mut Frame, area: Rect, view: &View) {
        let theme = view.theme;
        let inside = pane(frame, area, "plan", true, theme);
        let [rows, help] = Layout::vertical([
            Constraint::Max(SETTINGS.len() as u16 + 2),
            Constraint::Fill(1),
        ])
        .areas(inside);
        self.rows.draw(frame, rows, theme, |row, _| match row {
            None => Span::styled(
                format!("Start on {}", text::counted(plan.order.len(), "minion")),
                theme.accent,
            )
            .into(),
            Some(setting) => Line::from(vec![
                Span::styled(fit(words(*setting).0, 18), theme.muted),
                self.shown(*setting, view).into(),
            ]),
        });
        if let Some(Some(setting)) = self.rows.selected() {
            let help = padded(help);
            frame.render_widget(
                Paragraph::new(widgets::wrap(words(*setting).1, help.width, theme.muted)),
                help,
            );
        }
    }

    fn order(&self, plan: &Plan, area: Rect, view: &View) -> Vec<Line<'static>> {
        let fleet = self.preview.fleet();
        let digits = plan.order.len().to_string().len();
        let line = |(place, id): (usize, &Arc<str>)| {
            let group = plan
                .spread
                .as_ref()
                .and_then(|spread| fleet.grain(fleet.find(id)?, &spread.grain));
            let canary = if place < plan.canary { "  canary" } else { "" };
            let remark = format!(
                "{}{canary}",
                group
                    .as_ref()
                    .map(|group| group.python_str())
                    .unwrap_or_default()
            );
            let name = format!("{:>digits$}  {id}", place + 1);
            widgets::justified(
                name.into(),
                Span::styled(remark, view.theme.muted),
                area.width,
            )
        };
        plan.order
            .iter()
            .enumerate()
            .skip(self.order_top)
            .take(area.height.into())
            .map(line)
            .collect()
    }
}

fn words(setting: Setting) -> (&'static str, &'static str) {
    let (_, label, help) = SETTINGS[setting as usize];
    (label, help)
}

fn ask(setting: Setting, typed: &str, cx: &mut Cx) {
    cx.prompt(words(setting).1, typed, move |typed| {
        Msg::Set(setting, typed)
    });
}
