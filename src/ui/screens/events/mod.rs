//! The bus, live.

mod describe;
#[cfg(test)]
mod tests;
mod view;

use ratatui::Frame;
use ratatui::layout::Rect;

use super::job;
use super::jobs::JobsScreen;
use crate::engine::results::history::Pattern;
use crate::engine::state::{EventLog, Logged};
use crate::ui::widgets::{List, Motion, Reader};
use crate::ui::{Binding, Cx, Screen, View};

#[derive(Default)]
pub struct EventsScreen {
    /// The log as it was when the list stopped following it.
    frozen: Option<EventLog>,
    wanted: Vec<Pattern>,
    unwanted: Vec<Pattern>,
    shows_probes: bool,
    /// The numbers of the events that pass the filter, out of the first `examined` events.
    list: List<u64>,
    examined: u64,
    /// The selected event's number and content.
    detail: Option<(u64, Reader)>,
    reading: bool,
}

#[derive(Clone, Copy)]
pub enum Action {
    Freeze,
    Resume,
    Focus,
    OpenJob,
    MinionJobs,
    Copy,
    Probes,
}

impl Screen for EventsScreen {
    type Action = Action;

    const NAME: &str = "events";
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("freeze", &["space"], Action::Freeze, "hold the list still").hint("freeze"),
        Binding::new("follow", &["f"], Action::Resume, "follow the bus again").hint("follow"),
        Binding::new(
            "focus",
            &["tab"],
            Action::Focus,
            "move between the list and the event",
        )
        .hint("read"),
        Binding::new("job", &["enter"], Action::OpenJob, "open this event's job").hint("job"),
        Binding::new(
            "minion_jobs",
            &["m"],
            Action::MinionJobs,
            "list this minion's jobs",
        ),
        Binding::new("copy", &["y"], Action::Copy, "copy this event as JSON").hint("copy"),
        Binding::new(
            "probes",
            &["p"],
            Action::Probes,
            "show or hide our own probes",
        )
        .yielding(),
    ];

    fn can(&self, action: Action, view: &View) -> bool {
        let event = self.selected(view).map(|logged| &logged.event);
        match action {
            Action::Probes => true,
            Action::Freeze => self.frozen.is_none(),
            Action::Resume => self.frozen.is_some(),
            Action::Focus | Action::Copy => event.is_some(),
            Action::OpenJob => event.is_some_and(|event| event.jid().is_some()),
            Action::MinionJobs => event.is_some_and(|event| event.sender().is_some()),
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        let event = self.selected(cx).map(|logged| logged.event.clone());
        match (action, event) {
            (Action::Freeze, _) => self.freeze(cx),
            (Action::Resume, _) => self.resume(),
            (Action::Probes, _) => {
                self.list.reset(Vec::new());
                (self.shows_probes, self.examined) = (!self.shows_probes, 0);
            }
            (Action::Focus, _) => {
                self.freeze(cx);
                self.reading = !self.reading;
            }
            (Action::OpenJob, Some(event)) => {
                if let Some(jid) = event.jid() {
                    job::open(jid.clone(), cx);
                }
            }
            (Action::MinionJobs, Some(event)) => {
                if let Some(id) = event.sender() {
                    cx.push(JobsScreen::of_minion(id.clone()));
                }
            }
            (Action::Copy, Some(event)) => {
                cx.copy("the event", describe::json(&event, &cx.state.secrets))
            }
            (_, None) => {}
        }
    }

    fn on_motion(&mut self, motion: Motion, cx: &mut Cx<Self>) {
        match (motion, &mut self.detail) {
            (_, Some((_, reader))) if self.reading => reader.on_motion(motion),
            (Motion::Bottom, _) => self.resume(),
            // On a busy bus, the chosen event would otherwise soon be dropped from the log.
            _ => {
                self.freeze(cx);
                self.list.on_motion(motion);
            }
        }
    }

    fn back(&mut self, _cx: &mut Cx<Self>) -> bool {
        let was_frozen = self.frozen.is_some();
        if self.reading {
            self.reading = false
        } else {
            self.resume()
        }
        was_frozen
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("part of a tag, or a glob; !text hides")
    }

    fn filter(&mut self, text: &str, _cx: &mut Cx<Self>) {
        let words = text.split_whitespace();
        let unwanted = words.clone().filter_map(|word| word.strip_prefix('!'));
        self.unwanted = unwanted
            .filter(|it| !it.is_empty())
            .map(Into::into)
            .collect();
        self.wanted = words
            .filter(|it| !it.starts_with('!'))
            .map(Into::into)
            .collect();
        self.list.reset(Vec::new());
        self.examined = 0;
    }

    fn observe(&mut self, cx: &mut Cx<Self>) {
        let log = self.frozen.as_ref().unwrap_or(&cx.state.events);
        if self.examined < log.seen() {
            let oldest = log.kept().front().map_or(0, |logged| logged.number);
            let kept = self.list.rows().iter().filter(|number| **number >= oldest);
            let fresh = (self.examined.max(oldest)..log.seen()).filter(|&number| {
                find(log, number).is_some_and(|it| {
                    (self.shows_probes || !it.is_probe) && self.shows(&it.event.tag)
                })
            });
            self.list.reset(kept.copied().chain(fresh).collect());
            self.examined = log.seen();
            self.list.on_motion(Motion::Bottom);
        }
        if self.frozen.is_none() {
            self.list.on_motion(Motion::Bottom);
        }
        if self.detail.as_ref().map(|(number, _)| number) != self.list.selected() {
            let outline = |it: &Logged| describe::outline(&it.event, &cx.state.secrets);
            let reader = |it: &Logged| (it.number, Reader::new(outline(it)));
            self.detail = self.selected(cx).map(reader);
        }
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        view::draw(self, frame, area, view);
    }
}

impl EventsScreen {
    fn log<'a>(&'a self, view: &View<'a>) -> &'a EventLog {
        self.frozen.as_ref().unwrap_or(&view.state.events)
    }

    fn selected<'a>(&'a self, view: &View<'a>) -> Option<&'a Logged> {
        find(self.log(view), *self.list.selected()?)
    }

    /// No filter hides a gap, since the missing events may be just those that it wants.
    fn shows(&self, tag: &str) -> bool {
        let finds = |pattern: &Pattern| pattern.finds(tag);
        tag == EventLog::GAP || (self.wanted.iter().all(finds) && !self.unwanted.iter().any(finds))
    }

    fn freeze(&mut self, view: &View) {
        if self.frozen.is_none() {
            // What came since the last draw must not move the selection.
            let log = view.state.events.clone();
            if !self.list.is_empty() {
                self.examined = self.examined.max(log.seen());
            }
            self.frozen = Some(log);
        }
    }

    fn resume(&mut self) {
        if self.frozen.take().is_some() {
            self.list.reset(Vec::new());
            (self.examined, self.reading) = (0, false);
        }
    }
}

fn find(log: &EventLog, number: u64) -> Option<&Logged> {
    let place = number.checked_sub(log.kept().front()?.number)?;
    log.kept().get(usize::try_from(place).ok()?)
}
