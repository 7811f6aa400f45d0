//! The function and its arguments, typed as for `salt`, with completion and documentation.

mod view;

use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;

use super::review::{Draft, ReviewScreen};
use crate::engine::MinionId;
use crate::engine::call::args::{self, ArgsError, Parsed, SplitError};
use crate::engine::call::functions::Candidate;
use crate::engine::call::functions::Completion;
use crate::engine::call::redact::MASK;
use crate::engine::data::text;
use crate::engine::fleet::reach::Reach;
use crate::engine::target::{Preview, Target};
use crate::engine::top::Kind;
use crate::session::functions::FetchFunctions;
use crate::ui::widgets::{Field, List, Motion, Pager};
use crate::ui::{Binding, Cx, Screen, View};

#[derive(Default)]
pub struct CallScreen {
    target: Target,
    /// The Target screen's newest preview, which may be of another target.
    pub(super) preview: Arc<Preview>,
    field: Field,
    candidates: List<Candidate>,
    /// The cursor that the candidates are for.
    completed_at: usize,
    docs: Pager,
    /// The minion that is being asked for its functions.
    fetching: Option<MinionId>,
}

#[derive(Clone, Copy)]
pub enum Action {
    Review,
    Complete,
    Recall,
    Fetch,
}

#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error("A secret was left out of this line: type it again in place of {MASK}.")]
    Masked,
    #[error("Not ready to run: {0}.")]
    Quoting(#[from] SplitError),
    #[error("Not ready to run: {0}.")]
    Arguments(#[from] ArgsError),
}

impl Screen for CallScreen {
    type Action = Action;

    const NAME: &str = "function";
    const IS_DRAFT: bool = true;
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("review", &["enter"], Action::Review, "review the job").hint("review").may_publish(),
        Binding::new("complete", &["tab"], Action::Complete, "complete with the selected name").hint("complete"),
        Binding::new("recall", &["ctrl-r"], Action::Recall, "recall an earlier job").hint("recall"),
        Binding::new("fetch", &["ctrl-g"], Action::Fetch, "get functions, docs and states from a live minion").hint("get docs").may_publish(),
    ];

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        match action {
            Action::Review => match parse(self.field.text()) {
                Ok(_) => cx.push(ReviewScreen::new(Draft::new(
                    self.target.clone(),
                    self.field.text(),
                ))),
                Err(why) => cx.warn(why),
            },
            Action::Complete => self.complete(cx),
            Action::Recall => {
                let lines = cx.state.typed_jobs.iter().map(|it| (it, "", it.clone()));
                cx.pick("Earlier jobs", lines, |screen, line, cx| {
                    screen.set_line(&line, cx)
                });
            }
            Action::Fetch => match self.source(cx) {
                Some(id) => self.fetch(id, cx),
                None => cx.warn(format!(
                    "No minion is known to be up. Go back and press {} to ping them.",
                    cx.key("target.ping")
                )),
            },
        }
    }

    fn can(&self, action: Action, view: &View) -> bool {
        match action {
            Action::Review => !self.field.text().trim().is_empty(),
            Action::Complete => !self.candidates.is_empty(),
            Action::Recall => !view.state.typed_jobs.is_empty(),
            Action::Fetch => self.fetching.is_none(),
        }
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        self.render(frame, area, view);
    }

    /// The arrows choose a name, and the page keys read its documentation.
    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        if matches!(motion, Motion::PageUp | Motion::PageDown) {
            return self.docs.on_motion(motion);
        }
        self.candidates.on_motion(motion);
        self.docs.scroll_to(0);
    }

    fn observe(&mut self, cx: &mut Cx<Self>) {
        if self.completed_at != self.field.cursor() {
            self.suggest(cx);
        }
    }

    fn field(&mut self) -> Option<&mut Field> {
        Some(&mut self.field)
    }

    fn edited(&mut self, cx: &mut Cx<Self>) {
        self.suggest(cx);
    }
}

impl CallScreen {
    /// The line stays as it was left, until a job is sent.
    pub(super) fn set_target(&mut self, target: Target, view: &View) {
        self.target = target;
        self.suggest(view);
    }

    pub(super) fn set_line(&mut self, line: &str, view: &View) {
        self.field = Field::new(line);
        self.suggest(view);
    }

    fn fetch(&mut self, id: MinionId, cx: &mut Cx<Self>) {
        self.fetching = Some(id.clone());
        cx.run(FetchFunctions(id), |screen, result, cx| {
            let id = screen.fetching.take().unwrap_or_default();
            let count = text::counted(cx.state.catalog.functions().len(), "function");
            match result {
                Ok(()) => cx.notice(format!("Got {count} from {id}.")),
                Err(error) => cx.warn_when_shown(error),
            }
            screen.suggest(cx);
        });
    }

    fn suggest(&mut self, cx: &View) {
        self.completed_at = self.field.cursor();
        self.candidates.reset(self.completion(cx).candidates);
        self.docs.scroll_to(0);
    }

    fn completion(&self, view: &View) -> Completion {
        let tree = view.state.top.tree.iter().flatten();
        let in_roots: Vec<_> = tree.flat_map(|tree| tree.names(Kind::States)).collect();
        (view.state.catalog).complete(self.field.text(), self.completed_at, &in_roots)
    }

    fn complete(&mut self, cx: &View) {
        if self.completed_at != self.field.cursor() {
            self.suggest(cx);
        }
        let Some(Candidate { text, .. }) = self.candidates.selected() else {
            return;
        };
        let span = self.completion(cx).span;
        let goes_on = text.ends_with('=') || span.end < self.field.text().len();
        self.field
            .replace(span, &format!("{text}{}", if goes_on { "" } else { " " }));
        self.suggest(cx);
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
pub fn parse(line: &str) -> Result<Parsed, LineError> {
    if line.contains(MASK) {
        return Err(LineError::Masked);
    }
    let mut words = args::split(line)?;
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
    Ok(args::parse(fun, words, &no_parse)?)
}
