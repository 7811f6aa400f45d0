//! One rollout on the screen, and the questions that steering it raises.

use super::RolloutScreen;
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::protocol::jid::Jid;
use crate::engine::rollout::foreign::Batch;
use crate::engine::rollout::{Mark, Member, Outcome, Phase, Rollout, Stage, Step};
use crate::engine::state::rollouts::{Driver, Seen, Standing};
use crate::session::Error;
use crate::session::rollout::{Conflict, ResumeRollout, ReviewTakeover, SteerRollout};
use crate::ui::{self, Screen};
use std::collections::BTreeSet;

type Cx<'a> = ui::Cx<'a, RolloutScreen>;

#[derive(Clone, Copy)]
pub struct Watched<'a> {
    pub rollout: &'a Rollout,
    pub source: Source<'a>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Ours(&'a Driver),
    Journal,
    /// Another account's.
    Shared(&'a Seen),
    Theirs(&'a Batch),
}

impl<'a> Watched<'a> {
    pub fn id(&self) -> &'a Jid {
        &self.rollout.plan().id
    }

    pub fn is_driven(&self) -> bool {
        matches!(self.source, Source::Ours(_)) && self.rollout.ended().is_none()
    }

    /// The silent, then the slowest running, the failed, the next to start, and the rest.
    pub fn rows(&self, filter: &str) -> Vec<MinionId> {
        let rank = |member: &Member| match member.mark() {
            Mark::Silent => 0,
            Mark::Running | Mark::Checking => 1,
            Mark::Failed => 2,
            Mark::Waiting => 3,
            Mark::Skipped | Mark::Ok => 4,
        };
        let is_wanted = |member: &&Member| {
            filter.is_empty()
                || [member.mark().word(), member.word()].contains(&filter)
                || member.id.to_lowercase().contains(filter)
        };
        let mut members: Vec<_> = self.rollout.members().values().filter(is_wanted).collect();
        members.sort_by_key(|member| (rank(member), member.started));
        members
            .into_iter()
            .map(|member| member.id.clone())
            .collect()
    }

    pub fn steer(&self, step: Step, cx: &mut Cx) {
        steer(self.command([step]), cx);
    }

    pub fn go_on(&self, cx: &mut Cx) {
        let waiting = text::counted(self.rollout.count(Mark::Waiting), "more minion");
        let call = cx.state.secrets.describe(&self.rollout.plan().call);
        if self.rollout.is_taken_over() || matches!(self.source, Source::Shared(_)) {
            review_takeover(self.id().clone(), cx);
        } else if matches!(self.source, Source::Journal) {
            let (id, text) = (self.id().clone(), format!("{call} will run on {waiting}."));
            cx.confirm("Resume the rollout?", &text, |_, cx| {
                resume(resuming(id), cx)
            });
        } else if self.rollout.phase() == Phase::Halted
            && let Some(why) = self.rollout.blocked_reason()
        {
            let text = format!(
                "It halted because {why}. The failures so far will no longer count, and {call} will run on {waiting}."
            );
            let steps = [Step::Accept, Step::Proceed];
            self.confirm("Continue past the failures?", &text, steps, cx);
        } else {
            let lift = self.rollout.is_held().then_some(Step::LiftHold);
            steer(self.command(lift.into_iter().chain([Step::Proceed])), cx);
        }
    }

    pub fn abort(&self, cx: &mut Cx) {
        let waiting = text::counted(self.rollout.count(Mark::Waiting), "minion");
        let text = format!("{waiting} will never start. Those under way go on.");
        self.confirm("Abort the rollout?", &text, [Step::Abort], cx);
    }

    pub fn skip(&self, member: &Member, cx: &mut Cx) {
        let id = member.id.clone();
        if member.mark() != Mark::Silent {
            return self.steer(Step::Skip { id }, cx);
        }
        let text =
            format!("{id} may still be running the job, so more than the window may run at once.");
        self.confirm("Give its slot away?", &text, [Step::Skip { id }], cx);
    }

    pub fn retry(&self, members: &[&Member], cx: &mut Cx) {
        let call = cx.state.secrets.describe(&self.rollout.plan().call);
        let names = text::some_of(members.iter().map(|member| &member.id), 5);
        let mut text = format!("{call} will run on {names}, within the window.");
        if members
            .iter()
            .any(|it| it.stage != Stage::Done(Outcome::Skipped))
        {
            text.push_str(" It has run there before, at least in part, or may have.");
        }
        let retries = members.iter().map(|it| Step::Retry { id: it.id.clone() });
        self.confirm("Run it again?", &text, retries, cx);
    }

    /// Asks what to do if a minion is silent that is not among `asked`. Returns the silent ones.
    pub fn ask_about_silence(
        &self,
        asked: Option<&BTreeSet<MinionId>>,
        cx: &mut Cx,
    ) -> BTreeSet<MinionId> {
        let silent = self.rollout.under_way().filter(|member| member.can_skip());
        let silent: BTreeSet<_> = silent.map(|member| member.id.clone()).collect();
        let is_new = |id| asked.is_none_or(|asked| !asked.contains(id));
        if silent.iter().any(is_new) && self.is_driven() && !self.rollout.is_aborted() {
            let skips = self.command(silent.iter().map(|id| Step::Skip { id: id.clone() }));
            let abort = self.command([Step::Abort]);
            let choices = [
                ("Keep waiting", "the slot stays taken", self.command([])),
                ("Go on without it", "it may still run the job", skips),
                ("Abort the rollout", "nothing more starts", abort),
            ];
            let title = format!("{} went silent", text::some_of(&silent, 3));
            cx.pick(&title, choices, |_, command, cx| steer(command, cx));
        }
        silent
    }

    fn confirm(&self, title: &str, text: &str, steps: impl IntoIterator<Item = Step>, cx: &mut Cx) {
        let command = self.command(steps);
        cx.confirm(title, text, |_, cx| steer(command, cx));
    }

    fn command(&self, steps: impl IntoIterator<Item = Step>) -> SteerRollout {
        SteerRollout {
            id: self.id().clone(),
            steps: steps.into_iter().collect(),
            allow_overlap: false,
        }
    }
}

fn steer(mut command: SteerRollout, cx: &mut Cx) {
    cx.run(command.clone(), |_, result, cx| {
        if let Err(conflict) = result {
            command.allow_overlap = true;
            confirm_overlap(&conflict, cx, |_, cx| steer(command, cx));
        }
    });
}

/// For a rollout that we do not drive. If it is another account's, its review comes first.
pub fn offer_resume(id: Jid, cx: &mut Cx) {
    match cx.state.rollouts.seen.get(&id) {
        Some(seen) if seen.standing == Standing::Left => Watched {
            rollout: &seen.rollout,
            source: Source::Journal,
        }
        .go_on(cx),
        _ => review_takeover(id, cx),
    }
}

fn review_takeover(id: Jid, cx: &mut Cx) {
    cx.run(ReviewTakeover(id.clone()), |_, takeover, cx| {
        let takeover = match takeover {
            Ok(takeover) => takeover,
            Err(error) => return cx.warn(error),
        };
        let text = takeover.review(&cx.state.secrets).join("\n");
        let (call, count) = (
            takeover.seen.rollout.plan().call.clone(),
            takeover.seen.rollout.count(Mark::Waiting),
        );
        cx.confirm("Take the rollout over?", &text, move |_, cx| {
            cx.confirm_run(&call, count, |_, cx| {
                cx.notice("Asking whether anybody still drives it…");
                cx.run(takeover, |_, taken, cx| match taken {
                    Ok(()) => resume(resuming(id), cx),
                    Err(error) => cx.warn(error),
                });
            });
        });
    });
}

fn resuming(id: Jid) -> ResumeRollout {
    ResumeRollout {
        id,
        allow_overlap: false,
        is_surely_ours: false,
        window: None,
        steps: Vec::new(),
    }
}

fn resume(mut command: ResumeRollout, cx: &mut Cx) {
    let id = command.id.clone();
    cx.run(command.clone(), |_, result, cx| match result {
        Err(doubt @ Error::MayBeTakenOver) => {
            command.is_surely_ours = true;
            cx.confirm("Go on?", &format!("Not resumed: {doubt}."), |_, cx| {
                resume(command, cx)
            });
        }
        Ok(_) => {
            cx.notice(format!("Resuming the rollout {id}"));
            cx.show(|screen: &mut RolloutScreen, _| screen.select(id));
        }
        Err(error) if error.needs_takeover() => review_takeover(id, cx),
        Err(Error::Conflict(conflict)) => {
            command.allow_overlap = true;
            confirm_overlap(&conflict, cx, |_, cx| resume(command, cx));
        }
        Err(error) => cx.warn(error),
    });
}

pub fn confirm_overlap<S: Screen>(
    conflict: &Conflict,
    cx: &mut ui::Cx<S>,
    yes: impl FnOnce(&mut S, &mut ui::Cx<S>) + Send + 'static,
) {
    let text = format!("Not started: {conflict}.");
    cx.confirm("Run beside another rollout?", &text, yes);
}
