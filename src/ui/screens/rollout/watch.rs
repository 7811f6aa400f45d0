//! One rollout on the screen, and the questions that steering it raises.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Msg;
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::protocol::jid::Jid;
use crate::engine::rollout::foreign::Batch;
use crate::engine::rollout::{Mark, Member, Outcome, Phase, Rollout, Stage, Step};
use crate::ui::{Choice, Cx};

pub struct Watched {
    pub rollout: Arc<Rollout>,
    pub source: Source,
    /// The silent minions that the operator was asked about.
    asked: BTreeSet<MinionId>,
}

pub enum Source {
    /// With what holds it up from outside, such as a master that is down.
    Ours(Option<String>),
    Journal,
    Theirs(Batch),
}

impl Watched {
    pub fn new(rollout: Arc<Rollout>, source: Source) -> Self {
        Self {
            rollout,
            source,
            asked: BTreeSet::new(),
        }
    }

    pub fn id(&self) -> &Jid {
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

    pub fn go_on(&self, cx: &mut Cx) {
        let waiting = text::counted(self.rollout.count(Mark::Waiting), "more minion");
        let call = cx.state.secrets.describe(&self.rollout.plan().call);
        match (&self.source, self.rollout.obstacle()) {
            (Source::Journal, _) => {
                let question = format!("{call} will run on {waiting}.");
                cx.confirm(
                    "Resume the rollout?",
                    &question,
                    Msg::Resume {
                        id: self.id().clone(),
                        allow_overlap: false,
                    },
                );
            }
            (_, Some(why)) if self.rollout.phase() == Phase::Halted => {
                let question = format!(
                    "It halted because {why}. The failures so far will no longer count, and {call} will run on {waiting}."
                );
                cx.confirm(
                    "Continue past the failures?",
                    &question,
                    self.steer([Step::Accept, Step::Proceed]),
                );
            }
            _ => cx.send(self.steer([Step::Proceed])),
        }
    }

    pub fn skip(&self, member: &Member, cx: &mut Cx) {
        let skip = self.steer([Step::Skip {
            id: member.id.clone(),
        }]);
        match member.mark() {
            Mark::Silent => {
                let question = format!(
                    "{} may still be running the job, so more than the window may run at once.",
                    member.id
                );
                cx.confirm("Give its slot away?", &question, skip);
            }
            _ => cx.send(skip),
        }
    }

    pub fn retry<'a>(&self, members: impl IntoIterator<Item = &'a Member>, cx: &mut Cx) {
        let members: Vec<_> = members.into_iter().collect();
        let names = text::some_of(members.iter().map(|member| &member.id), 5);
        let mut question = format!(
            "{} will run on {names}, within the window.",
            cx.state.secrets.describe(&self.rollout.plan().call)
        );
        if members
            .iter()
            .any(|member| member.stage != Stage::Done(Outcome::Skipped))
        {
            question.push_str(" It has run there before, at least in part, or may have.");
        }
        let retries = members.iter().map(|member| Step::Retry {
            id: member.id.clone(),
        });
        let reopen = self.rollout.ended().map(|_| Step::Proceed);
        cx.confirm(
            "Run it again?",
            &question,
            self.steer(retries.chain(reopen)),
        );
    }

    /// Asks once about each minion that goes silent.
    pub fn ask_about_silence(&mut self, cx: &mut Cx) {
        let silent = self.rollout.under_way().filter(|member| member.can_skip());
        let silent: BTreeSet<_> = silent.map(|member| member.id.clone()).collect();
        let is_news = !silent.is_subset(&self.asked);
        self.asked = silent;
        if !is_news || !self.is_driven() || self.rollout.is_aborted() {
            return;
        }
        let skips = self.asked.iter().map(|id| Step::Skip { id: id.clone() });
        let choices = vec![
            Choice::new("Keep waiting", "the slot stays taken", self.steer([])),
            Choice::new(
                "Go on without it",
                "it may still run the job",
                self.steer(skips),
            ),
            Choice::new(
                "Abort the rollout",
                "nothing more starts",
                self.steer([Step::Abort]),
            ),
        ];
        cx.pick(
            &format!("{} went silent", text::some_of(&self.asked, 3)),
            choices,
        );
    }

    fn steer(&self, steps: impl IntoIterator<Item = Step>) -> Msg {
        Msg::Steer(self.id().clone(), steps.into_iter().collect())
    }
}
