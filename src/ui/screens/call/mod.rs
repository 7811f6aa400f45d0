//! The function and its arguments, typed as for `salt`, with completion and documentation.

mod view;

use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;

use super::review::Draft;
use crate::engine::MinionId;
use crate::engine::call::args::{self, Parsed};
use crate::engine::call::functions::{Candidate, Catalog};
use crate::engine::call::redact::MASK;
use crate::engine::data::text;
use crate::engine::fleet::reach::Reach;
use crate::engine::target::{Preview, Target};
use crate::ui::widgets::{Field, List, Motion, Pager};
use crate::ui::{Binding, Choice, Cx, Screen, View};

#[derive(Default)]
pub struct CallScreen {
    target: Target,
    /// The Target screen's newest preview, which may be of another target.
    preview: Arc<Preview>,
    field: Field,
    catalog: Arc<Catalog>,
    candidates: List<Candidate>,
    /// The cursor that the candidates are for.
    completed_at: usize,
    docs: Pager,
    history: Vec<String>,
    /// The minion whose functions are on their way.
    fetching: Option<MinionId>,
}

#[derive(Clone, Copy)]
pub enum Action {
    Review,
    Complete,
    Recall,
    Fetch,
}

pub enum Msg {
    Open(Target),
    Edit(Target, String),
    Line(String),
    Previewed(Arc<Preview>),
    History(Vec<String>),
    Catalog(Arc<Catalog>),
    Fetched(Result<Catalog, String>),
}

pub enum Effect {
    Fetch(MinionId),
    Remember(String),
    /// Its signatures tell which arguments are secrets.
    Learn(Arc<Catalog>),
}

impl Screen for CallScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "function";
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("review", &["enter"], Action::Review, "review the job").hint("review").publishes(),
        Binding::new("complete", &["tab"], Action::Complete, "complete with the selected name").hint("complete"),
        Binding::new("recall", &["ctrl-r"], Action::Recall, "recall an earlier job").hint("recall"),
        Binding::new("fetch", &["ctrl-g"], Action::Fetch, "get functions, docs and states from a live minion").hint("get docs").publishes(),
    ];

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match action {
            Action::Review => match parse(self.field.text()) {
                Ok(_) => cx.review(Draft {
                    target: self.target.clone(),
                    line: self.field.text().into(),
                    ..Draft::default()
                }),
                Err(why) => cx.warn(why),
            },
            Action::Complete => self.complete(),
            Action::Recall => {
                let choices = self
                    .history
                    .iter()
                    .map(|line| Choice::new(line, "", Msg::Line(line.clone())));
                cx.pick("Earlier jobs", choices.collect());
            }
            Action::Fetch => match self.source(cx) {
                Some(id) => cx.effect(Effect::Fetch(self.fetching.insert(id).clone())),
                None => cx.warn(format!(
                    "No minion is known to be up. Go back and press {} to ping them.",
                    cx.key("target.ping")
                )),
            },
        }
    }

    fn can(&self, action: Action, _: &View) -> bool {
        match action {
            Action::Review => !self.field.text().trim().is_empty(),
            Action::Complete => !self.candidates.is_empty(),
            Action::Recall => !self.history.is_empty(),
            Action::Fetch => self.fetching.is_none(),
        }
    }

    fn update(&mut self, msg: Msg, cx: &mut Cx) {
        match msg {
            Msg::Open(target) => self.target = target,
            Msg::Edit(target, line) => (self.target, self.field) = (target, Field::new(&line)),
            Msg::Line(line) => self.field = Field::new(&line),
            Msg::Previewed(preview) => return self.preview = preview,
            Msg::History(history) => return self.history = history,
            Msg::Catalog(catalog) => self.catalog = catalog,
            Msg::Fetched(fetched) => match (self.fetching.take(), fetched) {
                (id, Ok(catalog)) => {
                    let count = text::counted(catalog.functions().len(), "function");
                    cx.notice(format!("Got {count} from {}.", id.unwrap_or_default()));
                    self.catalog = catalog.into();
                    cx.effect(Effect::Learn(self.catalog.clone()));
                }
                (_, Err(why)) => cx.warn(why),
            },
        }
        self.suggest();
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        self.render(frame, area, view);
    }

    /// The arrows choose a name, and the page keys read its documentation.
    fn step(&mut self, motion: Motion, _: &mut Cx) {
        if matches!(motion, Motion::PageUp | Motion::PageDown) {
            return self.docs.step(motion);
        }
        self.candidates.step(motion);
        self.docs.scroll_to(0);
    }

    fn observe(&mut self, _: &mut Cx) {
        if self.completed_at != self.field.cursor() {
            self.suggest();
        }
    }

    fn field(&mut self) -> Option<&mut Field> {
        Some(&mut self.field)
    }

    fn edited(&mut self, _: &mut Cx) {
        self.suggest();
    }
}

impl CallScreen {
    fn suggest(&mut self) {
        self.completed_at = self.field.cursor();
        self.candidates.reset(
            self.catalog
                .complete(self.field.text(), self.completed_at)
                .candidates,
        );
        self.docs.scroll_to(0);
    }

    fn complete(&mut self) {
        if self.completed_at != self.field.cursor() {
            self.suggest();
        }
        let Some(Candidate { text, .. }) = self.candidates.selected() else {
            return;
        };
        let span = self
            .catalog
            .complete(self.field.text(), self.completed_at)
            .span;
        let goes_on = text.ends_with('=') || span.end < self.field.text().len();
        self.field
            .replace(span, &format!("{text}{}", if goes_on { "" } else { " " }));
        self.suggest();
    }

    /// A live minion to ask about functions: one that matches, if any is up.
    fn source(&self, view: &View) -> Option<MinionId> {
        let matching = self
            .preview
            .matching
            .iter()
            .map(|minion| self.preview.fleet().id(minion));
        let mut ids = matching.chain(view.state.fleet.ids());
        ids.find(|id| view.state.reach.of(id) == Reach::Up).cloned()
    }
}

/// Reads a line as `salt` reads what follows its target.
pub fn parse(line: &str) -> Result<Parsed, String> {
    if line.contains(MASK) {
        return Err(format!(
            "A secret was left out of this line: type it again in place of {MASK}."
        ));
    }
    let mut words = args::split(line).map_err(|error| sentence(&error))?;
    let flags: Vec<_> = words
        .extract_if(.., |word| word.starts_with("--no-parse="))
        .collect();
    let no_parse: Vec<_> = flags
        .iter()
        .flat_map(|flag| flag.split(['=', ',']).skip(1))
        .map(String::from)
        .collect();
    let (fun, words) = words
        .split_first()
        .map_or(("", &[][..]), |(fun, words)| (fun, words));
    args::parse(fun, words, &no_parse).map_err(|error| sentence(&error))
}

fn sentence(error: &dyn std::error::Error) -> String {
    format!("Not ready to run: {error}.")
}
