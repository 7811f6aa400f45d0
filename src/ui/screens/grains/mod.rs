//! Grains: one minion's with their sources, two minions' side by side, or many against the cache.

mod findings;
#[cfg(test)]
mod tests;
mod view;

use ratatui::Frame;
use ratatui::layout::Rect;

pub use findings::Findings;

use crate::engine::MinionId;
use crate::engine::data::text::counted;
use crate::engine::fleet::grains::audit;
use crate::engine::target::Target;
use crate::ui::widgets::{List, PAGE_WIDTH, Reader};
use crate::ui::{Binding, Choice, Cx, Draft, Motion, Screen, View};
use findings::FindingRow;

#[derive(Default)]
pub struct GrainsScreen {
    /// The last is shown, and Esc goes back through the others.
    sheets: Vec<Sheet>,
    filter: String,
    reading: bool,
}

struct Sheet {
    question: Question,
    is_asking: bool,
    findings: Option<Result<Findings, String>>,
    summary: String,
    list: List<FindingRow>,
    reader: Reader,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Question {
    Inspect(MinionId),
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

pub enum Msg {
    Open(MinionId),
    /// Check the cache of these minions against their live grains.
    Check(Vec<MinionId>),
    Compare(MinionId, MinionId),
    /// As the others, but Esc leads back to what is shown now.
    Further(Question),
    Found(Question, Result<Findings, String>),
}

pub struct Effect(pub Question);

impl GrainsScreen {
    fn start(&mut self, question: Question, cx: &mut Cx) {
        self.sheets.clear();
        self.ask(question, cx);
    }

    fn ask(&mut self, question: Question, cx: &mut Cx) {
        cx.effect(Effect(question.clone()));
        cx.clear_filter();
        self.reading = false;
        self.sheets.push(Sheet {
            question,
            is_asking: true,
            findings: None,
            summary: String::new(),
            list: List::default(),
            reader: Reader::default(),
        });
    }
}

impl Sheet {
    fn found(&self) -> Option<&Findings> {
        self.findings.as_ref()?.as_ref().ok()
    }

    fn name(&self) -> &str {
        self.list.selected().map_or("", |entry| &entry.name)
    }

    fn relist(&mut self, filter: &str) {
        let mut entries = self.found().map(Findings::entries).unwrap_or_default();
        self.summary = self
            .found()
            .map(|found| found.summary(entries.len()))
            .unwrap_or_default();
        entries.retain(|entry| {
            [&entry.name, &entry.word, &entry.text]
                .iter()
                .any(|text| text.to_lowercase().contains(filter))
        });
        self.list.set(entries);
        self.show_detail();
    }

    fn show_detail(&mut self) {
        let found = self.found().filter(|_| !self.list.is_empty());
        self.reader = Reader::new(
            found
                .map(|found| found.detail(self.name()))
                .unwrap_or_default(),
        );
    }
}

impl Screen for GrainsScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "grains";
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("open", &["enter"], Action::Open, "read this grain, or inspect this minion").hint("open"),
        Binding::new("target", &["t"], Action::Target, "take the target that a trap offers, or the stale minions").hint("target"),
        Binding::new("refresh", &["R"], Action::Refresh, "refresh this minion's grains, or all that are stale").hint("refresh").publishes(),
        Binding::new("again", &["p"], Action::Again, "read the grains again").hint("read again").publishes(),
        Binding::new("compare", &["c"], Action::Compare, "compare with another minion").hint("compare").publishes(),
        Binding::new("traps", &["i"], Action::Traps, "show every trap in full").hint("traps"),
        Binding::new("copy", &["y"], Action::Copy, "copy the detail"),
    ];

    fn can(&self, action: Action, _: &View) -> bool {
        let Some(sheet) = self.sheets.last() else {
            return false;
        };
        match (action, sheet.found()) {
            (Action::Again, _) => !sheet.is_asking,
            (_, None) => false,
            (Action::Open | Action::Copy, _) => !sheet.list.is_empty(),
            (Action::Target, Some(found @ Findings::Minion(_))) => {
                found.trap(sheet.name()).is_some()
            }
            (Action::Target | Action::Refresh, Some(found)) => !found.to_refresh().is_empty(),
            (Action::Compare, Some(found)) => matches!(found, Findings::Minion(_)),
            (Action::Traps, Some(found)) => !found.warnings().is_empty(),
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        let Some(sheet) = self.sheets.last_mut() else {
            return;
        };
        let stale = |found: &Findings| Target::for_ids(&found.to_refresh(), &cx.state.fleet);
        match (action, sheet.found()) {
            (Action::Again, _) => {
                sheet.is_asking = true;
                cx.effect(Effect(sheet.question.clone()));
            }
            (Action::Open, _) if self.reading => sheet.reader.toggle(),
            (Action::Open, Some(Findings::Audit(_))) => {
                cx.send(Msg::Further(Question::Inspect(sheet.name().into())))
            }
            (Action::Open, _) => self.reading = true,
            (Action::Target, Some(found)) => {
                let offered = found
                    .trap(sheet.name())
                    .and_then(|trap| trap.target.clone());
                let target = offered.map_or_else(|| stale(found), Target::compound);
                cx.set_target(target);
            }
            (Action::Refresh, Some(found)) => {
                let draft = Draft {
                    was_rollout: false,
                    target: stale(found),
                    line: audit::REFRESH.into(),
                    warnings: Vec::new(),
                };
                cx.review(draft);
            }
            (Action::Compare, Some(Findings::Minion(found))) => {
                let others = cx.state.keys.accepted.iter().filter(|id| **id != found.id);
                let compare =
                    |id: &MinionId| Msg::Further(Question::Compare(found.id.clone(), id.clone()));
                let choices = others
                    .map(|id| Choice::new(&**id, "", compare(id)))
                    .collect();
                cx.pick(&format!("compare {} with", found.id), choices);
            }
            (Action::Traps, Some(found)) => {
                let lines = view::warnings(found, PAGE_WIDTH, cx.theme);
                cx.page("traps", lines);
            }
            (Action::Copy, _) => {
                let outline = sheet.reader.outline();
                let lines = outline.lines(if self.reading {
                    sheet.reader.selected()
                } else {
                    0..outline.len()
                });
                cx.copy(&counted(lines.len(), "line"), lines.join("\n"));
            }
            _ => {}
        }
    }

    fn update(&mut self, msg: Msg, cx: &mut Cx) {
        match msg {
            Msg::Open(id) => self.start(Question::Inspect(id), cx),
            Msg::Check(ids) => self.start(Question::Check(ids), cx),
            Msg::Compare(one, other) => self.start(Question::Compare(one, other), cx),
            Msg::Further(question) => self.ask(question, cx),
            Msg::Found(question, findings) => {
                if let Some(sheet) = self
                    .sheets
                    .iter_mut()
                    .rfind(|sheet| sheet.question == question)
                {
                    (sheet.is_asking, sheet.findings) = (false, Some(findings));
                    sheet.relist(&self.filter);
                }
            }
        }
    }

    fn step(&mut self, motion: Motion, _: &mut Cx) {
        let Some(sheet) = self.sheets.last_mut() else {
            return;
        };
        match motion {
            Motion::Left if self.reading && sheet.reader.is_leftmost() => self.reading = false,
            _ if self.reading => sheet.reader.step(motion),
            Motion::Right => self.reading = !sheet.list.is_empty(),
            _ => {
                sheet.list.step(motion);
                sheet.show_detail();
            }
        }
    }

    fn back(&mut self, _: &mut Cx) -> bool {
        std::mem::take(&mut self.reading) || (self.sheets.len() > 1 && self.sheets.pop().is_some())
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("a name, a source or a value")
    }

    fn filter(&mut self, text: &str, _: &mut Cx) {
        (self.filter, self.reading) = (text.to_lowercase(), false);
        self.sheets
            .iter_mut()
            .for_each(|sheet| sheet.relist(&self.filter));
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        if let Some(sheet) = self.sheets.last() {
            view::draw(sheet, self.reading, frame, area, view);
        }
    }
}
