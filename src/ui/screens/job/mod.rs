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

pub use keys::Action;

use crate::engine::data::time::Moment;
use crate::engine::job::Job;
use crate::engine::protocol::jid::Jid;

use crate::engine::results::triage::Triage;
use crate::session::job::{FollowJob, PublishJob};
use crate::ui::screens::orchestration::OrchestrationScreen;
use crate::ui::{Binding, Cx, Motion, Screen, View};
use detail::Detail;
use listing::{Grouping, Item, Listing};

/// Sorting and triage take time for each row, so for a large job they run less often.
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
    /// The job is about to be published, and has no jid yet.
    is_publishing: bool,
}

/// Shows any job, and probes its minions that have not returned.
pub fn open(jid: Jid, cx: &mut Cx<impl Screen>) {
    match cx.state.orchestrations.get(&jid) {
        Some(_) => cx.push(OrchestrationScreen::new(jid)),
        None => open_as_job(jid, cx),
    }
}

/// For an orchestration, this shows its return and not its tree.
pub fn open_as_job(jid: Jid, cx: &mut Cx<impl Screen>) {
    cx.push_tab(JobScreen::default());
    cx.tell(|screen: &mut JobScreen, cx| screen.follow(jid, cx));
}

/// Publishes a job, and shows it. The screen changes at once, so no later key can publish it again.
pub fn publish(job: PublishJob, cx: &mut Cx<impl Screen>) {
    cx.push_tab(JobScreen {
        is_publishing: true,
        ..JobScreen::default()
    });
    // The new screen runs the command, because the caller closes and would lose the callback.
    cx.tell(|_: &mut JobScreen, cx| {
        cx.run(job, |screen, jid, _| {
            (screen.jid, screen.is_publishing) = (Some(jid), false)
        })
    });
}

impl JobScreen {
    fn job<'a>(&self, view: &View<'a>) -> Option<&'a Job> {
        view.state.jobs.get(self.jid.as_ref()?)
    }

    fn follow(&mut self, jid: Jid, cx: &mut Cx<Self>) {
        *self = Self {
            jid: Some(jid.clone()),
            ..Self::default()
        };
        cx.clear_filter();
        cx.start(FollowJob(jid));
    }

    /// A job that was dropped from memory comes back with its rows in other positions.
    fn start_over_if_replaced(&mut self, cx: &mut Cx<Self>) {
        let is_same = self
            .job(cx)
            .map_or(self.summed.is_none(), |job| self.listing.is_of(job));
        if !is_same && let Some(jid) = self.jid.clone() {
            self.follow(jid, cx);
        }
    }

    fn sum_up(&mut self, job: &Job, cx: &View) {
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

    const NAME: &str = "job";
    const BINDINGS: &[Binding<Action>] = keys::BINDINGS;

    fn can(&self, action: Action, view: &View) -> bool {
        match (action, self.job(view)) {
            (_, None) => false,
            (Action::Resume, Some(job)) => view
                .state
                .rollouts
                .seen
                .get(job.jid())
                .is_some_and(|it| it.summary().can_resume),
            (_, Some(job)) => self.allows(action, job),
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        if let Some(job) = self.job(cx) {
            self.perform(action, job, cx);
        }
    }

    fn observe(&mut self, cx: &mut Cx<Self>) {
        self.start_over_if_replaced(cx);
        if self.jid.is_none()
            && !self.is_publishing
            && let Ok(last) = cx.state.last_job.jid()
        {
            self.follow(last, cx);
        }
        let Some(job) = self.job(cx) else {
            return;
        };
        if !self.listing.folds.catch_up(job) {
            // More rows are left to group. This empty task causes another draw, which goes on.
            cx.compute(|_| (), |_, (), _| {});
        }
        self.sum_up(job, cx);
        if let Some(large) = self.detail.show(&self.listing, job) {
            cx.compute(
                move |_| large.outline(),
                |screen, outline, _| screen.detail.laid_out(outline),
            );
        }
    }

    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        match motion {
            Motion::Left if self.reading && self.detail.reader.is_leftmost() => {
                self.reading = false
            }
            _ if self.reading => self.detail.reader.on_motion(motion),
            Motion::Right if self.listing.selected().is_some() => self.read(),
            _ => self.listing.on_motion(motion),
        }
    }

    fn back(&mut self, cx: &mut Cx<Self>) -> bool {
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
        } else {
            return false;
        }
        true
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("an id, a status or some text; in a return, what to find")
    }

    fn filter(&mut self, text: &str, cx: &mut Cx<Self>) {
        if (self.reading || text.is_empty()) && !self.detail.reader.find(text) && !text.is_empty() {
            cx.warn("Not found in this return.");
        }
        if (!self.reading || text.is_empty())
            && let Some(job) = self.job(cx)
        {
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
