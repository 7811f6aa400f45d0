//! The Rollout screen: steering our rollouts, and watching other people's.

mod map;
#[cfg(test)]
mod tests;
mod view;
mod watch;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use ratatui::Frame;
use ratatui::layout::Rect;

use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::time::Moment;
use crate::engine::protocol::jid::Jid;
use crate::engine::rollout::{Mark, Member, Phase, Rollout, Step};
use crate::engine::state::MasterState;
use crate::engine::state::rollouts::Standing;
use crate::session::rollout::{ListInterrupted, ListUnfinished};
use crate::ui::screens::job;
use crate::ui::widgets::{self, List};
use crate::ui::{Binding, Cx, Motion, Screen, View};
use watch::{Source, Watched};
pub use watch::{confirm_overlap, offer_resume};

/// Sorting takes time for each minion, so a large rollout is sorted less often.
const PAUSE_PER_THOUSAND: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct RolloutScreen {
    /// This operator's rollouts that nobody drives, from their journals. `None` until asked for.
    unfinished: Option<Vec<Rollout>>,
    has_looked_for_interrupted: bool,
    selected: Option<Jid>,
    minions: List<MinionId>,
    /// The revision of the rollouts that `minions` was made from, and when.
    listed: Option<(usize, Moment)>,
    filter: String,
    /// The silent minions that the operator has been asked about.
    asked: HashMap<Jid, BTreeSet<MinionId>>,
    /// For each of ours when it was last checked for alerts: its phase, and how many were silent.
    last_seen: HashMap<Jid, (Phase, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Select,
    Mark,
    Pause,
    GoOn,
    Widen,
    Narrow,
    Skip,
    Retry,
    RetryAll,
    Abort,
    Next,
}

impl Screen for RolloutScreen {
    type Action = Action;

    const NAME: &'static str = "rollout";
    #[rustfmt::skip]
    const BINDINGS: &'static [Binding<Action>] = &[
        Binding::new("go_on", &["c"], Action::GoOn, "continue after a pause, a halt or an interruption").hint("continue").may_publish(),
        Binding::new("pause", &["p"], Action::Pause, "start no more for now").hint("pause"),
        Binding::new("select", &["enter"], Action::Select, "change this setting, start, or read the returns").hint("select"),
        Binding::new("mark", &["space"], Action::Mark, "in a plan's order, make this minion a canary").hint("canary").yielding(),
        Binding::new("widen", &["+", "="], Action::Widen, "widen the window").hint("wider").may_publish(),
        Binding::new("narrow", &["-"], Action::Narrow, "narrow the window").hint("narrower"),
        Binding::new("skip", &["s"], Action::Skip, "skip this waiting minion, or free this silent one's slot").hint("skip"),
        Binding::new("retry", &["r"], Action::Retry, "run the job again on this minion").hint("retry").may_publish(),
        Binding::new("retry_all", &["R"], Action::RetryAll, "run the job again on all that failed").may_publish(),
        Binding::new("abort", &["a"], Action::Abort, "start no more, for good").hint("abort"),
        Binding::new("next", &["tab"], Action::Next, "show the next rollout").hint("next"),
    ];

    fn can(&self, action: Action, view: &View) -> bool {
        let Some(Watched { rollout, source }) = self.current(view.state) else {
            return false;
        };
        let member = self.member(rollout);
        let has_waiting = rollout.count(Mark::Waiting) > 0;
        match (action, source) {
            (Action::Mark, _) => false,
            (Action::Next, _) => self.all(view.state).len() > 1,
            (Action::Select, _) | (Action::GoOn, Source::Journal) => true,
            (Action::GoOn, Source::Shared(seen)) => seen.summary().can_resume,
            (_, Source::Journal | Source::Shared(_) | Source::Theirs(_)) => false,
            _ if rollout.is_aborted() => false,
            (Action::GoOn, Source::Ours(driver)) => {
                let is_stopped = matches!(
                    rollout.phase(),
                    Phase::Held | Phase::Paused | Phase::Halted | Phase::Ended
                );
                driver.hold(view.state).is_some() || has_waiting && is_stopped
            }
            (Action::Pause, _) => matches!(
                rollout.phase(),
                Phase::Canary | Phase::Rolling | Phase::Stuck
            ),
            (Action::Widen, _) => has_waiting && rollout.window() < rollout.members().len(),
            (Action::Narrow, _) => has_waiting && rollout.window() > 1,
            (Action::Skip, _) => member.is_some_and(Member::can_skip),
            (Action::Retry, _) => member.is_some_and(Member::can_retry),
            (Action::RetryAll, _) => rollout.count(Mark::Failed) > 0,
            (Action::Abort, _) => rollout.ended().is_none(),
        }
    }

    fn starts_job(&self, action: Action) -> bool {
        action == Action::GoOn
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        let Some(watched) = self.current(cx.state) else {
            return;
        };
        let (rollout, id) = (watched.rollout, watched.id());
        let (window, stride) = (rollout.window(), (rollout.window() / 5).max(1));
        match (action, self.member(rollout)) {
            (Action::Next, _) => {
                let all = self.all(cx.state);
                let next = all.iter().find(|it| it.id() < id).unwrap_or(&all[0]);
                self.select(next.id().clone());
            }
            (
                Action::Select,
                Some(Member {
                    jid: Some(wave), ..
                }),
            ) if matches!(watched.source, Source::Theirs(_)) => job::open(wave.clone(), cx),
            (Action::Select, _) => job::open(id.clone(), cx),
            (Action::GoOn, _) => watched.go_on(cx),
            (Action::Pause, _) => watched.steer(Step::Pause, cx),
            (Action::Widen, _) => watched.steer(
                Step::Window {
                    size: window + stride,
                },
                cx,
            ),
            (Action::Narrow, _) => watched.steer(
                Step::Window {
                    size: window - stride,
                },
                cx,
            ),
            (Action::Abort, _) => watched.abort(cx),
            (Action::Skip, Some(member)) => watched.skip(member, cx),
            (Action::Retry, Some(member)) => watched.retry(&[member], cx),
            (Action::RetryAll, _) => watched.retry(
                &Vec::from_iter(rollout.failures().into_values().flatten()),
                cx,
            ),
            (Action::Skip | Action::Retry, None) | (Action::Mark, _) => {}
        }
    }

    fn observe(&mut self, cx: &mut Cx<Self>) {
        if self.unfinished.is_none() {
            self.unfinished = Some(Vec::new());
            cx.run(ListUnfinished, |screen, found, _| {
                (screen.unfinished, screen.listed) =
                    (Some(found.into_iter().flatten().collect()), None);
            });
        }
        let Some(watched) = self.current(cx.state) else {
            return;
        };
        let (id, revision) = (watched.id().clone(), cx.state.rollouts.revision);
        let pause = PAUSE_PER_THOUSAND * (watched.rollout.members().len() / 1000) as u32;
        if self
            .listed
            .is_none_or(|(old, at)| old != revision && cx.now.since(at) >= pause)
        {
            let rows = watched.rows(&self.filter);
            let silent = watched.ask_about_silence(self.asked.get(&id), cx);
            self.asked.insert(id.clone(), silent);
            self.listed = Some((revision, cx.now));
            // On the first row the cursor stays there, with the most urgent minion.
            match self.minions.position() {
                0 => self.minions.reset(rows),
                _ => self.minions.set(rows),
            }
        }
        self.alert(Some(&id), cx);
    }

    fn observe_hidden(&mut self, cx: &mut Cx<Self>) {
        if !std::mem::replace(&mut self.has_looked_for_interrupted, true) {
            cx.run(ListInterrupted, |screen, ids, cx| {
                if let Some(id) = ids.into_iter().next_back() {
                    cx.warn(format!(
                        "Your rollout {id} is unfinished. {} shows it, to resume it.",
                        cx.key("global.rollout")
                    ));
                    screen.select(id);
                }
            });
        }
        self.alert(None, cx);
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        if let Some(watched) = self.current(view.state) {
            return view::draw(self, &watched, frame, area, view);
        }
        let advice = format!(
            "Choose a target and a function, then press {} in the review to roll it out in batches. \
             A salt -b that somebody else starts shows here too.",
            view.key("review.rollout")
        );
        widgets::empty(frame, area, "No rollout yet", &advice, view.theme);
    }

    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        self.minions.on_motion(motion);
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("id, or a state such as failed")
    }

    fn filter(&mut self, text: &str, _: &mut Cx<Self>) {
        (self.filter, self.listed) = (text.to_lowercase(), None);
    }

    fn ticks(&self, view: &View) -> bool {
        let is_behind = self
            .listed
            .is_some_and(|(old, _)| old != view.state.rollouts.revision);
        let watched = self.current(view.state);
        watched.is_some_and(|it| is_behind || it.rollout.under_way().next().is_some())
    }
}

impl RolloutScreen {
    pub(super) fn select(&mut self, id: Jid) {
        (self.selected, self.listed) = (Some(id), None);
        self.minions.reset(Vec::new());
    }

    /// Newest first.
    fn all<'a>(&'a self, state: &'a MasterState) -> Vec<Watched<'a>> {
        let watched = |rollout, source| Watched { rollout, source };
        let ours = state
            .rollouts
            .ours
            .values()
            .map(|it| watched(it.rollout(), Source::Ours(it)));
        let unfinished = self
            .unfinished
            .iter()
            .flatten()
            .map(|it| watched(it, Source::Journal));
        let theirs = state
            .rollouts
            .theirs
            .shown()
            .map(|it| watched(&it.rollout, Source::Theirs(it)));
        let shared = state
            .rollouts
            .seen
            .values()
            .filter(|it| matches!(it.standing, Standing::Shared(_)));
        let shared = shared.map(|it| watched(&it.rollout, Source::Shared(it)));
        let mut all: Vec<_> = ours.chain(shared).chain(unfinished).chain(theirs).collect();
        // The sort is stable, so a resumed rollout hides its journal.
        all.sort_by(|left, right| right.id().cmp(left.id()));
        all.dedup_by(|left, right| left.id() == right.id());
        all
    }

    fn current<'a>(&'a self, state: &'a MasterState) -> Option<Watched<'a>> {
        let all = self.all(state);
        let selected = all
            .iter()
            .find(|it| Some(it.id()) == self.selected.as_ref());
        selected.or(all.first()).copied()
    }

    fn member<'a>(&self, rollout: &'a Rollout) -> Option<&'a Member> {
        rollout.member(self.minions.selected()?)
    }

    /// Reports bad news, or the end, of each of our rollouts except the one on screen.
    fn alert(&mut self, on_screen: Option<&Jid>, cx: &mut Cx<Self>) {
        for (id, driver) in &cx.state.rollouts.ours {
            let rollout = driver.rollout();
            let phase = rollout.ended().map_or(rollout.phase(), |_| Phase::Ended);
            let now = (phase, rollout.count(Mark::Silent));
            let (old_phase, old_silent) = self.last_seen.insert(id.clone(), now).unwrap_or(now);
            if on_screen == Some(id) || (old_phase, old_silent) == now {
                continue;
            }
            let key = cx.key("global.rollout");
            let has_halted = phase != old_phase && matches!(phase, Phase::Halted | Phase::Stuck);
            if has_halted && let Some(why) = rollout.blocked_reason() {
                cx.warn(format!("The rollout has halted: {why}. {key} shows it."));
            } else if phase != old_phase && phase == Phase::Held {
                cx.warn(format!(
                    "The canaries have succeeded, and the rollout holds. {key} shows it."
                ));
            } else if now.1 > old_silent {
                cx.warn(format!(
                    "A minion of the rollout went silent, and keeps its slot. {key} shows it."
                ));
            } else if phase != old_phase && phase == Phase::Ended {
                cx.notice(format!(
                    "The rollout has ended: {}",
                    rollout.counts_in_words()
                ));
            }
        }
    }
}

/// What quitting the console would interrupt, if anything.
pub fn quit_warning(state: &MasterState) -> Option<String> {
    let mut rollouts = state.rollouts.ours.values().rev().map(|it| it.rollout());
    let rollout = rollouts.find(|it| it.ended().is_none())?;
    Some(format!(
        "A rollout is under way. Those running go on, but the {} waiting will not start until you \
         continue it here, or with: saltscope resume {}",
        text::number(rollout.count(Mark::Waiting)),
        rollout.plan().id
    ))
}
