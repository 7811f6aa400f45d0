//! Running and past jobs.

mod listing;
#[cfg(test)]
mod tests;
mod view;

use std::collections::VecDeque;
use std::time::Duration;

use ratatui::Frame;
use ratatui::layout::Rect;

use self::listing::Listing;
use super::orchestration::OrchestrationScreen;
use super::{job, runner};
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::time::Moment;
use crate::engine::orchestration::is_orchestration;
use crate::engine::protocol::jid::Jid;
use crate::engine::results::history::{Filter, Pattern, Summary};
use crate::session::history::{CountReturns, FindJobs, JobCache, ListRunning, Progress, Search};
use crate::session::job::FollowJob;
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
    cache: JobCache,
    /// `None` while the session is working on it.
    search: Option<Search>,
    read_at: Option<Moment>,
    progress: Progress,
    /// How many lines the search was asked for, and how many it has given.
    wanted: usize,
    found: usize,
    /// The lines whose returns are to be counted. The first is being counted now.
    to_count: VecDeque<Summary>,
    error: Option<String>,
    damaged: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Action {
    Open,
    Runner,
    Probes,
    Reload,
    AskRunning,
    Copy,
    Damaged,
}

impl Screen for JobsScreen {
    type Action = Action;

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
        .may_publish(),
        Binding::new(
            "runner",
            &["o"],
            Action::Runner,
            "start an orchestration or another runner",
        )
        .hint("orchestrate")
        .may_publish()
        .yielding(),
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
            Action::Runner | Action::Probes | Action::Reload | Action::AskRunning => true,
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        match (action, self.list.selected().cloned()) {
            (Action::Open, Some(jid))
                if self
                    .listing
                    .entry(&jid)
                    .is_some_and(|it| is_orchestration(&it.summary.fun)) =>
            {
                cx.push(OrchestrationScreen::new(jid));
            }
            (Action::Open, Some(jid)) => job::open(jid, cx),
            (Action::Runner, _) => runner::ask("state.orchestrate ", cx),
            (Action::Copy, Some(jid)) => cx.copy("the job id", jid.to_string()),
            (Action::Open | Action::Copy, None) => {}
            (Action::Probes, _) => {
                self.probes = !self.probes;
                self.reload(cx);
            }
            (Action::Reload, _) => self.reload(cx),
            (Action::AskRunning, _) => ask_what_runs(cx),
            (Action::Damaged, _) => {
                let line = |error: &String| text::line(error).into_owned().into();
                cx.page(
                    "skipped as damaged",
                    self.damaged.iter().map(line).collect(),
                );
            }
        }
    }

    fn on_motion(&mut self, motion: Motion, _cx: &mut Cx<Self>) {
        self.list.on_motion(motion);
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("any text, user: target: fun: minion: status:failed")
    }

    fn filter(&mut self, text: &str, cx: &mut Cx<Self>) {
        let parsed = text.parse::<Filter>();
        self.mistake = parsed.as_ref().err().map(ToString::to_string);
        if let Some(filter) = parsed.ok().filter(|filter| *filter != self.typed) {
            self.typed = filter;
            self.restart(cx);
        }
    }

    fn observe(&mut self, cx: &mut Cx<Self>) {
        let is_due = |at| cx.now.since(at) > REREAD_AFTER && !self.progress.is_remote;
        match self.read_at {
            None => self.reload(cx),
            Some(at) if is_due(at) => {
                (self.read_at, self.cache) = (Some(cx.now), JobCache::default());
                self.listing.expire_counts();
                self.begin_search(cx);
            }
            Some(_) => {}
        }
        self.listing.follow(cx.state);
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
    pub fn of_minion(id: MinionId) -> Self {
        Self {
            minion: Some(id),
            ..Self::default()
        }
    }

    fn reload(&mut self, cx: &mut Cx<Self>) {
        (self.read_at, self.cache) = (Some(cx.now), JobCache::default());
        self.restart(cx);
    }

    fn restart(&mut self, cx: &mut Cx<Self>) {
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

    fn begin_search(&mut self, cx: &mut Cx<Self>) {
        (self.wanted, self.found) = (PAGE, 0);
        self.damaged.clear();
        self.to_count.clear();
        cx.cancel::<CountReturns>();
        let (filter, secrets) = (self.listing.filter.clone(), cx.state.secrets.clone());
        self.search = Some(Search::new(self.cache.clone(), filter, secrets));
        self.find_more(cx);
    }

    fn find_more(&mut self, cx: &mut Cx<Self>) {
        let most = self.wanted.saturating_sub(self.found);
        let Some(search) = self.search.take_if(|it| most > 0 && !it.progress.is_over) else {
            return;
        };
        cx.run(FindJobs { search, most }, |screen, found, cx| match found {
            Ok((mut search, lines)) => {
                (screen.progress, screen.error) = (search.progress, None);
                screen.found += lines.len();
                screen.listing.add(lines);
                screen.damaged.append(&mut search.damaged);
                screen.search = Some(search);
                screen.find_more(cx);
            }
            Err(error) => screen.error = Some(error.to_string()),
        });
    }

    fn is_searching(&self) -> bool {
        let is_sifting = self.listing.filter.status.is_some() && !self.to_count.is_empty();
        self.error.is_none() && (is_sifting || !self.progress.is_over && self.found < self.wanted)
    }

    fn read_on(&mut self, cx: &mut Cx<Self>) {
        let is_near_end = self.list.position() + NEAR > self.list.rows().len();
        if is_near_end && !self.is_searching() && self.found >= self.wanted {
            self.wanted += PAGE;
            self.find_more(cx);
        }
    }

    /// Asks for the outcome of the lines nearest the selection, or of all if the filter needs it.
    fn count(&mut self, cx: &mut Cx<Self>) {
        if !self.to_count.is_empty() {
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
        self.to_count = claimed.take(most).collect();
        self.count_next(cx);
    }

    fn count_next(&mut self, cx: &mut Cx<Self>) {
        let Some(line) = self.to_count.front().cloned() else {
            return;
        };
        let (cache, filter) = (self.cache.clone(), self.listing.filter.clone());
        cx.run(
            CountReturns {
                cache,
                line,
                filter,
            },
            |screen, tally, cx| {
                if let Some(line) = screen.to_count.pop_front() {
                    screen.listing.counted(line.jid, tally);
                }
                screen.count_next(cx);
            },
        );
    }
}

fn ask_what_runs(cx: &mut Cx<JobsScreen>) {
    cx.notice("Asking every minion what it is running…");
    cx.run(
        ListRunning(Filter::default()),
        |_, running, cx| match running {
            Ok(running) => {
                let jobs = text::counted(running.jobs.len(), "job");
                cx.notice(format!("The minions that answered are running {jobs}."));
                for jid in running.jobs.into_keys() {
                    cx.start(FollowJob(jid));
                }
            }
            Err(error) => cx.warn_when_shown(error),
        },
    );
}
