//! Planning a rollout: its settings beside the order that they give.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::call::CallScreen;
use super::rollout::{self, Action, RolloutScreen};
use crate::engine::MinionId;
use crate::engine::call::redact;
use crate::engine::data::text;
use crate::engine::probing::recipients::Mode;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Call;
use crate::engine::rollout::plan::Participants;
use crate::engine::rollout::settings::SettingError;
use crate::engine::rollout::{Amount, Plan, Settings, settings};
use crate::engine::target::{Preview, Target};
use crate::session::Error;
use crate::session::rollout::{ChooseParticipants, StartRollout};
use crate::session::target::PreviewTarget;
use crate::ui::widgets::{self, List, fit, padded, pane};
use crate::ui::{Binding, Cx, Motion, Screen, View, glyph};

pub struct PlanScreen {
    preview: Arc<Preview>,
    call: Call,
    mode: Mode,
    is_starting: bool,
    is_shown: bool,
    settings: Settings,
    check_line: String,
    /// `None` until the minions have been asked.
    answers: Option<Result<(Jid, Participants), Error>>,
    plan: Option<Plan>,
    /// The first row, which has no setting, starts the rollout.
    rows: List<Option<Setting>>,
    order: List<MinionId>,
    /// The keys go to the order, and not to the settings.
    is_in_order: bool,
    /// The target that gave the canaries, unless they were marked.
    canary_target: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Setting {
    Window,
    Canary,
    CanaryOn,
    Hold,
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
const SETTINGS: [(Setting, &str, &str); 12] = [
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
        Setting::CanaryOn,
        "canaries from",
        "A target to take the canaries from; or mark them in the order",
    ),
    (
        Setting::Hold,
        "hold after them",
        "After the canaries, wait until you continue",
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

impl Screen for PlanScreen {
    type Action = Action;

    const NAME: &str = RolloutScreen::NAME;
    const BINDINGS: &[Binding<Action>] = RolloutScreen::BINDINGS;
    const IS_DRAFT: bool = true;
    const OUTLIVES_TABS: bool = true;

    fn opened(&mut self, cx: &mut Cx<Self>) {
        let choose = ChooseParticipants {
            preview: self.preview.clone(),
            call: self.call.clone(),
            mode: self.mode,
            chosen: None,
            subset: None,
        };
        cx.run(choose, |screen, answers, _| {
            screen.answers = Some(answers);
            screen.replan();
        });
    }

    fn observe(&mut self, _: &mut Cx<Self>) {
        self.is_shown = true;
    }

    fn observe_hidden(&mut self, cx: &mut Cx<Self>) {
        if std::mem::take(&mut self.is_shown) {
            cx.notice(format!("{} returns to the plan.", cx.key("global.rollout")));
        }
    }

    fn can(&self, action: Action, _: &View) -> bool {
        let offered = if self.is_in_order {
            Action::Mark
        } else {
            Action::Select
        };
        action == offered && self.plan().is_some() && !self.is_starting
    }

    fn starts_job(&self, action: Action) -> bool {
        action == Action::Select && self.rows.selected() == Some(&None)
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        match (self.rows.selected().copied().flatten(), self.plan()) {
            _ if action == Action::Mark => self.toggle_canary(),
            (Some(setting @ (Setting::Restart | Setting::Hold)), _) => self.set(setting, "", cx),
            (Some(setting), _) => ask(setting, &self.typed(setting), cx),
            (None, Some(plan)) => cx.confirm_run(&self.call, plan.order.len(), |screen, cx| {
                screen.start(false, cx)
            }),
            (None, None) => {}
        }
    }

    /// The page keys always scroll the order.
    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        match motion {
            Motion::Left | Motion::Right => self.is_in_order = motion == Motion::Right,
            Motion::PageDown | Motion::PageUp => self.order.on_motion(motion),
            _ if self.is_in_order => self.order.on_motion(motion),
            _ => self.rows.on_motion(motion),
        }
    }

    /// Leaving would look as if it had cancelled the start.
    fn must_stay(&self) -> bool {
        self.is_starting
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        self.render(frame, area, view);
    }
}

impl PlanScreen {
    /// `window` replaces the usual 10%.
    pub fn new(preview: Arc<Preview>, call: Call, mode: Mode, window: Option<Amount>) -> Self {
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
            mode,
            is_starting: false,
            is_shown: true,
            settings,
            check_line: String::new(),
            answers: None,
            plan: None,
            rows,
            order: List::default(),
            is_in_order: false,
            canary_target: String::new(),
        }
    }

    fn plan(&self) -> Option<&Plan> {
        self.plan.as_ref().filter(|plan| !plan.order.is_empty())
    }

    fn start(&mut self, allow_overlap: bool, cx: &mut Cx<Self>) {
        let Some(plan) = self.plan().cloned() else {
            return;
        };
        self.is_starting = true;
        cx.run(
            StartRollout {
                plan,
                allow_overlap,
            },
            |screen, started, cx| {
                screen.is_starting = false;
                match started {
                    Ok(id) => {
                        cx.close_drafts();
                        cx.tell(|call: &mut CallScreen, cx| call.set_line("", cx));
                        cx.show(|screen: &mut RolloutScreen, _| screen.select(id));
                    }
                    Err(Error::Conflict(conflict)) => {
                        rollout::confirm_overlap(&conflict, cx, |screen, cx| screen.start(true, cx))
                    }
                    Err(error) => cx.warn(format!("Nothing was started: {error}")),
                }
            },
        );
    }

    fn toggle_canary(&mut self) {
        let (Some(plan), Some(id)) = (&self.plan, self.order.selected()) else {
            return;
        };
        let count = if plan.has_chosen_canaries {
            plan.canary
        } else {
            0
        };
        let mut chosen = BTreeSet::from_iter(plan.order.iter().take(count).cloned());
        if !chosen.remove(id) {
            chosen.insert(id.clone());
        }
        self.settings.canary = chosen.len().max(1);
        self.settings.canaries = (!chosen.is_empty()).then_some(chosen);
        self.canary_target.clear();
        self.replan();
    }

    fn choose_canaries(&mut self, typed: String, cx: &mut Cx<Self>) {
        cx.run(
            PreviewTarget::of(Target::compound(&typed)),
            |screen, preview, cx| {
                let problem = match preview {
                    Ok(it) if !it.is_valid() => it
                        .diagnostics
                        .first()
                        .map(|it| it.message.clone())
                        .unwrap_or_default(),
                    Ok(it) => {
                        let chosen = BTreeSet::from_iter(it.ids(&it.matching));
                        if screen.order.rows().iter().any(|id| chosen.contains(id)) {
                            (screen.settings.canaries, screen.canary_target) =
                                (Some(chosen), typed);
                            return screen.replan();
                        }
                        Error::NoCanary.to_string()
                    }
                    Err(error) => error.to_string(),
                };
                cx.warn(problem);
                ask(Setting::CanaryOn, &typed, cx);
            },
        );
    }

    fn set(&mut self, setting: Setting, typed: &str, cx: &mut Cx<Self>) {
        if setting == Setting::CanaryOn && !typed.trim().is_empty() {
            return self.choose_canaries(typed.trim().into(), cx);
        }
        match self.read(setting, typed.trim()) {
            Ok(()) => self.replan(),
            Err(error) => {
                cx.warn(error);
                ask(setting, typed, cx);
            }
        }
    }

    fn replan(&mut self) {
        if let Some(Ok(answers)) = &self.answers {
            let (id, participants) = answers.clone();
            self.plan = Some(Plan::of_preview(
                id,
                &self.preview,
                self.call.clone(),
                participants,
                &self.settings,
            ));
            self.order
                .set(self.plan.iter().flat_map(|it| it.order.clone()).collect());
            if !self.is_in_order {
                self.order.select(0);
            }
        }
    }

    fn read(&mut self, setting: Setting, typed: &str) -> Result<(), SettingError> {
        let settings = &mut self.settings;
        let given = Some(typed).filter(|typed| !typed.is_empty());
        match setting {
            Setting::Window => settings.window = Amount::window(typed)?,
            Setting::Canary => {
                settings.canary = given
                    .unwrap_or("0")
                    .parse()
                    .map_err(|_| SettingError::NotACount)?
            }
            Setting::CanaryOn => (settings.canaries, self.canary_target) = (None, String::new()),
            Setting::Hold => settings.hold ^= true,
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
            Setting::CanaryOn => self.canary_target.clone(),
            Setting::Hold => if settings.hold { "yes" } else { "no" }.into(),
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
            (Setting::CanaryOn, typed) if typed.is_empty() && self.settings.canaries.is_some() => {
                "the marked".into()
            }
            (Setting::CanaryOn, typed) if typed.is_empty() => "the first".into(),
            (Setting::CanaryOn, typed) => redact::target(&typed),
            (Setting::Returns, typed) if typed.is_empty() => "any success".into(),
            (Setting::Budget, typed) if typed.is_empty() => "no limit".into(),
            (Setting::Subset, typed) if typed.is_empty() => "all".into(),
            (_, typed) if typed.is_empty() => "none".into(),
            (Setting::Wait | Setting::Deadline, typed) => format!("{typed} s"),
            (Setting::Check, typed) => view.state.secrets.typed_line(&typed),
            (_, typed) => typed,
        }
    }

    fn render(&self, frame: &mut Frame, area: Rect, view: &View) {
        let theme = view.theme;
        let plan = match (self.plan(), &self.answers) {
            (Some(plan), _) => plan,
            (None, None) => {
                let advice = "Only those that answer, and say that they match, take part.";
                return widgets::empty(frame, area, "Asking the minions…", advice, theme);
            }
            (None, Some(Err(why))) => {
                return widgets::empty(
                    frame,
                    area,
                    "The minions could not be asked",
                    &why.to_string(),
                    theme,
                );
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

        match widgets::split(body, 55) {
            (_, None) if self.is_in_order => self.draw_order(plan, frame, body, view),
            (settings, order) => {
                self.draw_settings(plan, frame, settings, view);
                if let Some(order) = order {
                    self.draw_order(plan, frame, order, view);
                }
            }
        }
    }

    fn draw_settings(&self, plan: &Plan, frame: &mut Frame, area: Rect, view: &View) {
        let theme = view.theme;
        let inside = pane(frame, area, "plan", !self.is_in_order, theme);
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

    fn draw_order(&self, plan: &Plan, frame: &mut Frame, area: Rect, view: &View) {
        let inside = pane(frame, area, "order", self.is_in_order, view.theme);
        let top = self.order.visible_rows(inside.height).first();
        let mut places = plan
            .order
            .iter()
            .position(|id| Some(id) == top)
            .unwrap_or(0)..;
        let fleet = self.preview.fleet();
        let digits = plan.order.len().to_string().len();
        let line = |id: &MinionId, width| {
            let place = places.next().unwrap_or(0);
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
            widgets::justified(name.into(), Span::styled(remark, view.theme.muted), width)
        };
        if self.is_in_order {
            self.order.draw(frame, inside, view.theme, line);
        } else {
            self.order.draw_idle(frame, inside, view.theme, line);
        }
    }
}

fn words(setting: Setting) -> (&'static str, &'static str) {
    let (_, label, help) = SETTINGS[setting as usize];
    (label, help)
}

fn ask(setting: Setting, typed: &str, cx: &mut Cx<PlanScreen>) {
    cx.prompt(words(setting).1, typed, move |screen, typed, cx| {
        screen.set(setting, &typed, cx)
    });
}
