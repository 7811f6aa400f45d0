//! Grains: one minion's with their sources, two minions' side by side, or many against the cache.

mod findings;
#[cfg(test)]
mod tests;
mod view;

use ratatui::Frame;
use ratatui::layout::Rect;

use super::review::{Draft, ReviewScreen};
use crate::engine::MinionId;
use crate::engine::data::text::counted;
use crate::engine::fleet::grains::audit;
use crate::engine::target::Target;
use crate::session::Error;
use crate::session::grains::{AuditGrains, CompareGrains, InspectGrains};
use crate::ui::widgets::{List, PAGE_WIDTH, Reader};
use crate::ui::{Binding, Cx, Motion, Screen, View};
use findings::{FindingRow, Findings};

pub struct GrainsScreen {
    question: Question,
    is_asking: bool,
    findings: Option<Result<Findings, Error>>,
    summary: String,
    list: List<FindingRow>,
    reader: Reader,
    filter: String,
    /// The keys go to the detail pane.
    reading: bool,
}

#[derive(Clone)]
pub enum Question {
    Inspect(MinionId),
    /// Check the cache of these minions against their live grains.
    Check(Vec<MinionId>),
    Compare(MinionId, MinionId),
}

#[derive(Clone, Copy)]
pub enum Action {
    Open,
    Target,
    Refresh,
    Again,
    Compare,
    Traps,
    Copy,
}

impl GrainsScreen {
    pub fn new(question: Question) -> Self {
        Self {
            question,
            is_asking: false,
            findings: None,
            summary: String::new(),
            list: List::default(),
            reader: Reader::default(),
            filter: String::new(),
            reading: false,
        }
    }

    fn ask(&mut self, cx: &mut Cx<Self>) {
        self.is_asking = true;
        match self.question.clone() {
            Question::Inspect(id) => cx.run(InspectGrains(id), |screen, found, _| {
                screen.take(found.map(Findings::Minion))
            }),
            Question::Check(ids) => cx.run(AuditGrains(ids), |screen, found, _| {
                screen.take(found.map(Findings::Audit))
            }),
            Question::Compare(one, other) => {
                let ids = [one, other];
                cx.run(CompareGrains(ids.clone()), |screen, found, _| {
                    screen.take(found.map(|live| Findings::pair(ids, &live)))
                });
            }
        }
    }

    fn take(&mut self, findings: Result<Findings, Error>) {
        (self.is_asking, self.findings) = (false, Some(findings));
        self.relist();
    }

    fn found(&self) -> Option<&Findings> {
        self.findings.as_ref()?.as_ref().ok()
    }

    fn selected_name(&self) -> &str {
        self.list.selected().map_or("", |row| &row.name)
    }

    fn relist(&mut self) {
        let mut rows = self.found().map(Findings::entries).unwrap_or_default();
        self.summary = self
            .found()
            .map_or(String::new(), |it| it.summary(rows.len()));
        let matches = |text: &&String| text.to_lowercase().contains(&self.filter);
        rows.retain(|row| [&row.name, &row.word, &row.text].iter().any(matches));
        self.list.set(rows);
        self.show_detail();
    }

    fn show_detail(&mut self) {
        let selected = self.found().zip(self.list.selected());
        let detail = selected.map(|(found, row)| found.detail(&row.name));
        self.reader = Reader::new(detail.unwrap_or_default());
    }
}

impl Screen for GrainsScreen {
    type Action = Action;

    const NAME: &str = "grains";
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("open", &["enter"], Action::Open, "read this grain, or inspect this minion").hint("open"),
        Binding::new("target", &["t"], Action::Target, "take the target that a trap offers, or the stale minions").hint("target"),
        Binding::new("refresh", &["R"], Action::Refresh, "refresh this minion's grains, or all that are stale").hint("refresh").may_publish(),
        Binding::new("again", &["p"], Action::Again, "read the grains again").hint("read again").may_publish(),
        Binding::new("compare", &["c"], Action::Compare, "compare with another minion").hint("compare").may_publish(),
        Binding::new("traps", &["i"], Action::Traps, "show every trap in full").hint("traps"),
        Binding::new("copy", &["y"], Action::Copy, "copy the detail"),
    ];

    fn opened(&mut self, cx: &mut Cx<Self>) {
        self.ask(cx);
    }

    fn can(&self, action: Action, _: &View) -> bool {
        match (action, self.found()) {
            (Action::Again, _) => !self.is_asking,
            (_, None) => false,
            (Action::Open | Action::Copy, _) => !self.list.is_empty(),
            (Action::Target, Some(found @ Findings::Minion(_))) => {
                found.trap(self.selected_name()).is_some()
            }
            (Action::Target | Action::Refresh, Some(found)) => !found.to_refresh().is_empty(),
            (Action::Compare, Some(found)) => matches!(found, Findings::Minion(_)),
            (Action::Traps, Some(found)) => !found.warnings().is_empty(),
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        let state = cx.state;
        let stale = |found: &Findings| Target::for_ids(&found.to_refresh(), &state.fleet);
        match (action, self.found()) {
            (Action::Again, _) => self.ask(cx),
            (Action::Open, _) if self.reading => self.reader.toggle(),
            (Action::Open, Some(Findings::Audit(_))) => {
                cx.push(Self::new(Question::Inspect(self.selected_name().into())))
            }
            (Action::Open, _) => self.reading = true,
            (Action::Target, Some(found)) => {
                let offered = found
                    .trap(self.selected_name())
                    .and_then(|it| it.target.clone());
                cx.set_target(offered.map_or_else(|| stale(found), Target::compound));
            }
            (Action::Refresh, Some(found)) => {
                cx.push(ReviewScreen::new(Draft::new(stale(found), audit::REFRESH)))
            }
            (Action::Compare, Some(Findings::Minion(found))) => {
                let others = state.keys.accepted.iter().filter(|id| **id != found.id);
                let compare = |id: &MinionId| Question::Compare(found.id.clone(), id.clone());
                let choices = others.map(|id| (&**id, "", compare(id)));
                let title = format!("compare {} with", found.id);
                cx.pick(&title, choices, |_, question, cx| {
                    cx.push(Self::new(question))
                });
            }
            (Action::Traps, Some(found)) => {
                cx.page("traps", view::warnings(found, PAGE_WIDTH, cx.theme))
            }
            (Action::Copy, _) => {
                let outline = self.reader.outline();
                let rows = if self.reading {
                    self.reader.selected()
                } else {
                    0..outline.len()
                };
                let lines = outline.lines(rows);
                cx.copy(&counted(lines.len(), "line"), lines.join("\n"));
            }
            _ => {}
        }
    }

    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        match motion {
            Motion::Left if self.reading && self.reader.is_leftmost() => self.reading = false,
            _ if self.reading => self.reader.on_motion(motion),
            Motion::Right => self.reading = !self.list.is_empty(),
            _ => {
                self.list.on_motion(motion);
                self.show_detail();
            }
        }
    }

    fn back(&mut self, _: &mut Cx<Self>) -> bool {
        std::mem::take(&mut self.reading)
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("a name, a source or a value")
    }

    fn filter(&mut self, text: &str, _: &mut Cx<Self>) {
        (self.filter, self.reading) = (text.to_lowercase(), false);
        self.relist();
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        view::draw(self, frame, area, view);
    }
}
