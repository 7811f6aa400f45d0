//! All that is known of one minion. Opening it publishes nothing.

pub mod sections;

use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;

use super::call::CallScreen;
use super::fleet::{self, Basis};
use super::grains::{GrainsScreen, Question};
use super::jobs::JobsScreen;
use super::review::{Draft, ReviewScreen};
use super::{job, keys};
use crate::engine::MinionId;
use crate::engine::data::time::roughly;
use crate::engine::keys::{Action as KeyAction, Key};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Keys;
use crate::engine::results::history::{Filter, Pattern, Summary};
use crate::engine::results::returns::outline::{Outline, Tone};
use crate::engine::target::Target;
use crate::session::activity::ReadActivity;
use crate::session::history::{FindJobs, Search};
use crate::session::keys::ReadKeys;
use crate::ui::widgets::{self, Motion, Reader};
use crate::ui::{Binding, Cx, Screen, View};

const RECENT_JOBS: usize = 5;
const CALL_WIDTH: usize = 40;

#[derive(Default)]
pub struct MinionScreen {
    id: MinionId,
    reader: Reader,
    /// What the page was made from.
    basis: Option<Basis>,
    /// The listing that the fingerprints were asked for.
    listing: Option<Arc<Keys>>,
    fingerprints: Option<Result<Vec<Key>, String>>,
    jobs: Vec<Summary>,
    /// Set once the search for jobs has ended, with the error if it failed.
    searched: Option<Result<(), String>>,
}

#[derive(Clone, Copy)]
pub enum Action {
    Run,
    DryRun,
    Highstate,
    Jobs,
    Grains,
    Schedule,
    Key(KeyAction),
}

impl Screen for MinionScreen {
    type Action = Action;

    const NAME: &str = "minion";
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("accept", &["A"], Action::Key(KeyAction::Accept), "review accepting its pending key, or replacing its key with the denied one").hint("accept key").may_publish().yielding(),
        Binding::new("run", &["r"], Action::Run, "run a function on it").hint("run").may_publish().yielding(),
        Binding::new("test", &["t"], Action::DryRun, "review a dry run of its highstate").hint("dry run").may_publish().yielding(),
        Binding::new("highstate", &["o"], Action::Highstate, "open its latest highstate").hint("highstate").yielding(),
        Binding::new("jobs", &["J"], Action::Jobs, "list all its jobs").hint("jobs").yielding(),
        Binding::new("grains", &["d"], Action::Grains, "show its live grains and their sources").may_publish().yielding(),
        Binding::new("schedule", &["s"], Action::Schedule, "review asking it for its whole schedule").may_publish().yielding(),
        Binding::new("reject", &["R"], Action::Key(KeyAction::Reject), "review rejecting its key").may_publish().yielding(),
        Binding::new("delete", &["D"], Action::Key(KeyAction::Delete), "review deleting its key").hint("delete key").may_publish().yielding(),
    ];

    fn opened(&mut self, cx: &mut Cx<Self>) {
        cx.start(ReadActivity::Once);
        let filter = Filter {
            minion: Some(Pattern::literal(&self.id)),
            ..Filter::default()
        };
        self.find_jobs(
            Search::new(Default::default(), filter, cx.state.secrets.clone()),
            cx,
        );
    }

    fn observe(&mut self, cx: &mut Cx<Self>) {
        let keys = &cx.state.keys;
        let old = self.listing.replace(keys.clone());
        if old.is_none_or(|old| old.states(&self.id).ne(keys.states(&self.id))) {
            self.fingerprints = None;
            cx.run(
                ReadKeys(Some([self.id.clone()].into())),
                |screen, keys, _| {
                    (screen.fingerprints, screen.basis) =
                        (Some(keys.map_err(|it| it.to_string())), None);
                },
            );
        }
        let basis = Some(Basis::of(cx));
        if self.basis != basis {
            self.basis = basis;
            self.reader.replace(self.outline(cx));
        }
    }

    fn can(&self, action: Action, view: &View) -> bool {
        match action {
            Action::Highstate => self.latest_highstate(view).is_some(),
            Action::Jobs => true,
            Action::Key(action) => keys::applies(action, &self.id, view),
            _ => view.state.keys.accepted.contains(&self.id),
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        let id = self.id.clone();
        let target = Target::for_ids(std::slice::from_ref(&id), &cx.state.fleet);
        match action {
            Action::Run => cx.show(|call: &mut CallScreen, cx| call.set_target(target, cx)),
            Action::DryRun => fleet::review_dry_run(target, cx),
            Action::Highstate if let Some(jid) = self.latest_highstate(cx) => job::open(jid, cx),
            Action::Highstate => {}
            Action::Jobs => cx.push(JobsScreen::of_minion(id)),
            Action::Grains => cx.push(GrainsScreen::new(Question::Inspect(id))),
            Action::Schedule => cx.push(ReviewScreen::new(Draft::new(
                target,
                "schedule.list return_yaml=False",
            ))),
            Action::Key(action) => keys::review(action, vec![id], cx),
        }
    }

    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        self.reader.on_motion(motion);
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("text to find on this page")
    }

    fn filter(&mut self, text: &str, _: &mut Cx<Self>) {
        self.reader.find(text);
    }

    fn ticks(&self, _: &View) -> bool {
        true
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        let inside = widgets::pane(frame, area, &self.id, true, view.theme);
        self.reader.draw(frame, inside, view.theme, true);
    }
}

impl MinionScreen {
    pub fn new(id: MinionId) -> Self {
        Self {
            id,
            ..Self::default()
        }
    }

    fn latest_highstate(&self, view: &View) -> Option<Jid> {
        Some(
            view.state
                .activity
                .known
                .of(&self.id)?
                .highstates
                .first()?
                .jid
                .clone(),
        )
    }

    fn find_jobs(&mut self, search: Search, cx: &mut Cx<Self>) {
        let most = RECENT_JOBS - self.jobs.len();
        cx.run(FindJobs { search, most }, |screen, found, cx| {
            screen.basis = None;
            match found {
                Ok((search, jobs)) => {
                    screen.jobs.extend(jobs);
                    if search.progress.is_over || screen.jobs.len() >= RECENT_JOBS {
                        screen.searched = Some(Ok(()));
                    } else {
                        screen.find_jobs(search, cx);
                    }
                }
                Err(error) => screen.searched = Some(Err(error.to_string())),
            }
        });
    }

    fn outline(&self, view: &View) -> Outline {
        let (state, id, mut outline) = (view.state, &self.id, Outline::default());
        let (record, minion) = (state.activity.known.of(id), state.fleet.find(id));
        self.add_keys(view, &mut outline);
        sections::status(&state.overview(view.now).row(id), &mut outline);
        let Some(minion) = minion else {
            return outline;
        };
        let section = |outline: &mut Outline, heading, fill: &dyn Fn(&mut Outline)| {
            outline.push("", "", Tone::Plain);
            outline.section(heading, Tone::Heading, fill);
        };
        section(
            &mut outline,
            "highstates",
            &|it| match fleet::reading_note(view) {
                Some(note) if record.is_none_or(|it| it.highstates.is_empty()) => {
                    it.push("", &note, Tone::Muted)
                }
                _ => sections::highstates(record, view.now, it),
            },
        );
        let pillar = state.fleet.pillar(minion).ok();
        section(
            &mut outline,
            "schedule, as far as it was seen to run",
            &|it| sections::schedule(record, pillar.as_ref(), view.now, it),
        );
        section(&mut outline, "recent jobs", &|it| self.add_jobs(view, it));
        if let Some(top) = &state.top.assignments {
            sections::top_files(top, id, &mut outline);
        }
        section(&mut outline, "grains", &|it| {
            sections::cached(state.fleet.grains(minion), it)
        });
        outline
    }

    fn add_keys(&self, view: &View, outline: &mut Outline) {
        let (known, otherwise) = match &self.fingerprints {
            Some(Ok(keys)) => (&keys[..], "this master does not have it"),
            Some(Err(why)) => (&[][..], why.as_str()),
            None => (&[][..], "asking for its fingerprint"),
        };
        for state in view.state.keys.states(&self.id) {
            outline.push("key         ", state.into(), keys::tone(state));
            match known.iter().find(|it| it.state == state) {
                Some(key) => keys::add_fingerprints(key, "            ", outline),
                None => outline.push("            ", otherwise, Tone::Muted),
            }
        }
        if outline.is_empty() {
            outline.push("key         ", "none", Tone::Warning);
        }
    }

    fn add_jobs(&self, view: &View, outline: &mut Outline) {
        for job in &self.jobs {
            let age = job
                .time
                .map_or(String::new(), |it| roughly(view.now.since(it)));
            outline.push(
                &format!("{age:>7}  "),
                &format!("{}  by {}", job.call_within(CALL_WIDTH), job.started_by),
                Tone::Plain,
            );
        }
        match &self.searched {
            None => outline.push("", "searching the job cache", Tone::Muted),
            Some(Err(why)) => outline.push("", why, Tone::Muted),
            Some(Ok(())) if self.jobs.is_empty() => {
                outline.push("", "none in the job cache", Tone::Muted)
            }
            Some(Ok(())) => {}
        }
    }
}
