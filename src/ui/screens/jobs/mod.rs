//! Running and past jobs.

mod listing;
#[cfg(test)]
mod tests;
mod view;

use std::time::Duration;

use ratatui::Frame;
use ratatui::layout::Rect;

use self::listing::Listing;
use super::job;
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::time::Moment;
use crate::engine::protocol::jid::Jid;
use crate::engine::results::history::{Filter, Pattern, Summary, Tally};
use crate::ui::widgets::{List, Motion};
use crate::ui::{Binding, Cx, Screen, View};

/// How many lines are read from the job cache at a time.
const PAGE: usize = 200;
/// How many lines on each side of the selection have their returns counted.
const NEAR: usize = 70;
/// The bus tells of new jobs, but not of those in a gap, or that were dropped from memory since.
const REREAD_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct JobsScreen {
    typed: Filter,
    /// Why the filter's text was not taken.
    mistake: Option<String>,
    minion: Option<MinionId>,
    probes: bool,
    listing: Listing,
    list: List<Jid>,
    /// Tells the answers to the present search from those to earlier ones.
    search: u64,
    read_at: Option<Moment>,
    progress: Progress,
    /// How many lines the search was asked for, and how many it has given.
    wanted: usize,
    found: usize,
    /// How many counts are on their way.
    counting: usize,
    error: Option<String>,
    damaged: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub searched: usize,
    /// `None` until the job cache has been listed.
    pub total: Option<usize>,
    pub is_over: bool,
    /// Whether counting a job's returns takes a call to the master, and so a second or more.
    pub is_remote: bool,
}

#[derive(Clone, Copy)]
pub enum Action {
    Open,
    Probes,
    Reload,
    AskRunning,
    Copy,
    Damaged,
}

pub enum Msg {
    OfMinion(MinionId),
    Found {
        search: u64,
        lines: Vec<Summary>,
        damaged: Vec<String>,
        progress: Progress,
    },
    Failed(u64, String),
    Counted(u64, Jid, Result<Tally, String>),
    Running(Result<Vec<Jid>, String>),
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Lists the job cache afresh before the next search.
    Forget,
    Search(u64, Filter),
    /// How many lines the search should have found before it rests.
    Want(usize),
    Count(u64, Vec<Summary>, Filter),
    AskRunning,
    Follow(Vec<Jid>),
}

impl Screen for JobsScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "jobs";
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("open", &["enter"], Action::Open, "open and triage this job").hint("open"),
        Binding::new(
            "running",
            &["a"],
            Action::AskRunning,
            "ask all minions what they are running",
        )
        .hint("what runs")
        .publishes(),
        Binding::new("probes", &["p"], Action::Probes, "show or hide probes"),
        Binding::new("reload", &["r"], Action::Reload, "read the job cache again"),
        Binding::new("copy", &["y"], Action::Copy, "copy this job's id").hint("copy"),
        Binding::new(
            "damaged",
            &["d"],
            Action::Damaged,
            "list the damaged entries of the job cache",
        )
        .hint("damaged"),
    ];

    fn can(&self, action: Action, _view: &View) -> bool {
        match action {
            Action::Open | Action::Copy => !self.list.is_empty(),
            Action::Damaged => !self.damaged.is_empty(),
            Action::Probes | Action::Reload | Action::AskRunning => true,
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match (action, self.list.selected().cloned()) {
            (Action::Open, Some(jid)) => cx.open(job::Msg::Open(jid)),
            (Action::Copy, Some(jid)) => cx.copy("the job id", jid.to_string()),
            (Action::Open | Action::Copy, None) => {}
            (Action::Probes, _) => {
                self.probes = !self.probes;
                self.reload(cx);
            }
            (Action::Reload, _) => self.reload(cx),
            (Action::AskRunning, _) => {
                cx.notice("Asking every minion what it is running…");
                cx.effect(Effect::AskRunning);
            }
            (Action::Damaged, _) => {
                let line = |fault: &String| text::line(fault).into_owned().into();
                cx.page(
                    "skipped as damaged",
                    self.damaged.iter().map(line).collect(),
                );
            }
        }
    }

    fn update(&mut self, msg: Msg, cx: &mut Cx) {
        match msg {
            Msg::OfMinion(id) => {
                (self.typed, self.minion) = (Filter::default(), Some(id));
                cx.clear_filter();
                self.reload(cx);
            }
            Msg::Found {
                search,
                lines,
                damaged,
                progress,
            } if search == self.search => {
                (self.progress, self.error) = (progress, None);
                self.found += lines.len();
                self.listing.add(lines);
                self.damaged.extend(damaged);
            }
            Msg::Failed(search, why) if search == self.search => self.error = Some(why),
            Msg::Counted(search, jid, tally) if search == self.search => {
                self.counting = self.counting.saturating_sub(1);
                self.listing.counted(jid, tally);
            }
            Msg::Found { .. } | Msg::Failed(..) | Msg::Counted(..) => {}
            Msg::Running(Ok(jids)) => {
                let jobs = text::counted(jids.len(), "job");
                cx.notice(format!("The minions that answered are running {jobs}."));
                cx.effect(Effect::Follow(jids));
            }
            Msg::Running(Err(why)) => cx.warn(why),
        }
    }

    fn step(&mut self, motion: Motion, _cx: &mut Cx) {
        self.list.step(motion);
    }

    fn back(&mut self, cx: &mut Cx) -> bool {
        if self.minion.take().is_some() {
            self.restart(cx);
        }
        false
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("any text, user: target: fun: minion: status:failed")
    }

    fn filter(&mut self, text: &str, cx: &mut Cx) {
        let parsed = text.parse::<Filter>();
        self.mistake = parsed.as_ref().err().cloned();
        if let Some(filter) = parsed.ok().filter(|filter| *filter != self.typed) {
            self.typed = filter;
            self.restart(cx);
        }
    }

    fn observe(&mut self, cx: &mut Cx) {
        let is_due = |at| cx.now.since(at) > REREAD_AFTER && !self.progress.is_remote;
        if self.read_at.is_none_or(is_due) {
            self.forget(cx);
            self.listing.doubt();
            self.begin_search(cx);
        }
        self.listing.hear(&cx.state.jobs, &cx.state.secrets);
        if let Some(rows) = self.listing.take_rows() {
            self.list.set(rows);
        }
        self.count(cx);
        self.read_on(cx);
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        view::draw(self, frame, area, view);
    }
}

impl JobsScreen {
    fn reload(&mut self, cx: &mut Cx) {
        self.forget(cx);
        self.restart(cx);
    }

    fn forget(&mut self, cx: &mut Cx) {
        self.read_at = Some(cx.now);
        cx.effect(Effect::Forget);
    }

    fn restart(&mut self, cx: &mut Cx) {
        let minion = self.minion.as_deref().map(Pattern::literal);
        self.listing = Listing::new(Filter {
            minion: self.typed.minion.clone().or(minion),
            probes: self.probes,
            ..self.typed.clone()
        });
        self.list.reset(Vec::new());
        self.progress = Progress::default();
        self.begin_search(cx);
    }

    fn begin_search(&mut self, cx: &mut Cx) {
        self.search += 1;
        (self.wanted, self.found, self.counting) = (PAGE, 0, 0);
        self.damaged.clear();
        cx.effect(Effect::Search(self.search, self.listing.filter.clone()));
        cx.effect(Effect::Want(self.wanted));
    }

    /// Whether lines are on their way.
    fn is_searching(&self) -> bool {
        let is_sifting = self.listing.filter.status.is_some() && self.counting > 0;
        self.error.is_none() && (is_sifting || !self.progress.is_over && self.found < self.wanted)
    }

    fn read_on(&mut self, cx: &mut Cx) {
        let is_near_end = self.list.position() + NEAR > self.list.rows().len();
        if is_near_end && !self.is_searching() && self.found >= self.wanted {
            self.wanted += PAGE;
            cx.effect(Effect::Want(self.wanted));
        }
    }

    /// Asks for the outcome of the lines nearest the selection, or of all if the filter needs it.
    fn count(&mut self, cx: &mut Cx) {
        if self.counting > 0 {
            return;
        }
        let (rows, at) = (self.list.rows(), self.list.position());
        let (near, most) = if self.progress.is_remote {
            (0, 1)
        } else {
            (NEAR, PAGE)
        };
        let candidates: Vec<_> = match self.listing.filter.status {
            Some(_) => self.listing.cached().rev().cloned().collect(),
            None => (0..=near)
                .flat_map(|away| [Some(at + away), at.checked_sub(away)])
                .filter_map(|place| rows.get(place?).cloned())
                .collect(),
        };
        let claimed = candidates.iter().filter_map(|jid| self.listing.claim(jid));
        let lines: Vec<_> = claimed.take(most).collect();
        self.counting = lines.len();
        if !lines.is_empty() {
            cx.effect(Effect::Count(
                self.search,
                lines,
                self.listing.filter.clone(),
            ));
        }
    }
}
