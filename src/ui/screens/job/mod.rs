//! One job: its minions, their returns or the causes of their silence, and what to do next.

mod actions;
mod detail;
mod keys;
mod listing;
#[cfg(test)]
mod tests;
mod view;

use std::time::Duration;

use ratatui::Frame;
use ratatui::layout::Rect;

pub use actions::Choice;
pub use keys::Action;

use crate::engine::data::time::Moment;
use crate::engine::job::Job;
use crate::engine::protocol::jid::Jid;
use crate::engine::results::returns::outline::Outline;
use crate::engine::results::triage::Triage;
use crate::ui::{Binding, Cx, Motion, Screen, View};
use detail::Detail;
use listing::{Item, Lens, Listing};

/// Sorting and summing up cost time for each row, so a large job is given a pause between rounds.
const PAUSE_PER_THOUSAND_ROWS: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct JobScreen {
    jid: Option<Jid>,
    listing: Listing,
    detail: Detail,
    triage: Triage,
    /// The job's revision when the list and the triage were last made, and when that was.
    summed: Option<(usize, Moment)>,
    /// The keys go to the detail pane.
    reading: bool,
    zoomed: bool,
    /// A review was opened from this job.
    acted: bool,
    /// The job from which this one was started, where Esc leads back to.
    origin: Option<Jid>,
}

pub enum Msg {
    Open(Jid),
    /// The job of the review that was shown last.
    Published(Jid),
    Chosen(Choice),
    LaidOut(Outline),
    /// Asks for one more round of catching up.
    Continue,
    Copy {
        what: String,
        text: String,
    },
    Save {
        name: String,
        bytes: Vec<u8>,
    },
}

pub enum Effect {
    /// Reads the job if need be, and probes the minions that have not returned.
    Follow(Jid),
    /// Work that would hold up the keyboard.
    Aside(Box<dyn FnOnce() -> Msg + Send>),
}

impl Effect {
    fn aside(work: impl FnOnce() -> Msg + Send + 'static) -> Self {
        Self::Aside(Box::new(work))
    }
}

impl JobScreen {
    fn job<'a>(&self, view: &View<'a>) -> Option<&'a Job> {
        view.state.jobs.get(self.jid.as_ref()?)
    }

    fn open(&mut self, jid: Jid, cx: &mut Cx) {
        if self.jid.as_ref() != Some(&jid) {
            *self = Self {
                jid: Some(jid.clone()),
                detail: self.detail.successor(),
                ..Self::default()
            };
            cx.clear_filter();
        }
        cx.effect(Effect::Follow(jid));
    }

    /// A job that was dropped from memory comes back with its rows in other positions.
    fn start_over_if_replaced(&mut self, cx: &mut Cx) {
        let is_same = self
            .job(cx)
            .map_or(self.summed.is_none(), |job| self.listing.is_of(job));
        if let Some(jid) = self.jid.take_if(|_| !is_same) {
            self.open(jid, cx);
        }
    }

    fn sum_up(&mut self, job: &Job, cx: &Cx) {
        let revision = self.listing.folds.revision();
        let pause = PAUSE_PER_THOUSAND_ROWS * (job.rows().len() / 1000) as u32;
        if self
            .summed
            .is_none_or(|(summed, at)| summed != revision && cx.now.since(at) >= pause)
        {
            self.listing.rebuild(job);
            self.triage = Triage::of(job, &cx.state.fleet);
            self.summed = Some((revision, cx.now));
        }
    }

    fn relist(&mut self, job: &Job, change: impl FnOnce(&mut Listing)) {
        change(&mut self.listing);
        self.listing.rebuild(job);
    }
}

impl Screen for JobScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "job";
    const BINDINGS: &[Binding<Action>] = keys::BINDINGS;

    fn can(&self, action: Action, view: &View) -> bool {
        self.job(view).is_some_and(|job| self.allows(action, job))
    }

    fn act(&mut self, action: Action, cx: &mut Cx) {
        if let Some(job) = self.job(cx) {
            self.perform(action, job, cx);
        }
    }

    fn update(&mut self, msg: Msg, cx: &mut Cx) {
        match msg {
            Msg::Open(jid) => self.open(jid, cx),
            Msg::Published(jid) => {
                let origin = self.jid.clone().filter(|_| self.acted);
                self.open(jid, cx);
                self.origin = origin;
            }
            Msg::Chosen(choice) => {
                if let Some(job) = self.job(cx) {
                    self.acted = !matches!(choice, Choice::Export(_));
                    choice.carry_out(job, cx);
                }
            }
            Msg::LaidOut(outline) => self.detail.laid_out(outline),
            Msg::Continue => {}
            Msg::Copy { what, text } => cx.copy(&what, text),
            Msg::Save { name, bytes } => cx.save(&name, bytes),
        }
    }

    fn observe(&mut self, cx: &mut Cx) {
        self.start_over_if_replaced(cx);
        if let (None, Ok(last)) = (&self.jid, cx.state.last_job.jid()) {
            self.open(last, cx);
        }
        let Some(job) = self.job(cx) else {
            return;
        };
        if !self.listing.folds.catch_up(job) {
            cx.effect(Effect::aside(|| Msg::Continue));
        }
        self.sum_up(job, cx);
        if let Some(work) = self.detail.show(&self.listing, job) {
            cx.effect(work);
        }
    }

    fn step(&mut self, motion: Motion, _: &mut Cx) {
        match motion {
            Motion::Left if self.reading && self.detail.reader.is_leftmost() => {
                self.reading = false
            }
            _ if self.reading => self.detail.reader.step(motion),
            Motion::Right if self.listing.selected().is_some() => self.read(),
            _ => self.listing.step(motion),
        }
    }

    fn back(&mut self, cx: &mut Cx) -> bool {
        let Some(job) = self.job(cx) else {
            return false;
        };
        if self.reading {
            (self.reading, self.zoomed) = (false, false);
        } else if self.detail.base.is_some() {
            self.detail.base = None;
        } else if !self.listing.marks.is_empty() {
            self.listing.marks.clear();
        } else if self.listing.is_within() {
            self.relist(job, Listing::widen);
        } else if let Some(origin) = self.origin.take() {
            self.open(origin, cx);
        } else {
            return false;
        }
        true
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("an id, a status or some text; in a return, what to find")
    }

    fn filter(&mut self, text: &str, cx: &mut Cx) {
        if (self.reading || text.is_empty()) && !self.detail.reader.find(text) && !text.is_empty() {
            cx.warn("Not found in this return.");
        }
        if let Some(job) = self.job(cx).filter(|_| !self.reading || text.is_empty()) {
            self.relist(job, |listing| listing.filter = text.to_lowercase());
        }
    }

    fn ticks(&self, view: &View) -> bool {
        let is_behind = |job: &Job| {
            self.summed
                .is_none_or(|(summed, _)| summed != job.revision())
        };
        self.job(view)
            .is_some_and(|job| !job.is_settled() || is_behind(job))
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        view::draw(self, frame, area, view);
    }
}
