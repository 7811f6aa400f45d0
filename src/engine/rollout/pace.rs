//! A rollout's progress: its rate, the time left, and its failures in groups.

use std::cmp::Reverse;
use std::time::Duration;

use indexmap::IndexMap;

use super::{Mark, Member, Phase, Rollout, Stage};
use crate::engine::data::text;
use crate::engine::data::time::{Moment, roughly};

/// The rate covers only this recent period, so that a pause or a new window size shows quickly.
const RECENT: Duration = Duration::from_secs(120);

impl Rollout {
    /// How many members have finished.
    pub fn finished(&self) -> usize {
        [Mark::Ok, Mark::Failed, Mark::Skipped]
            .map(|mark| self.count(mark))
            .iter()
            .sum()
    }

    /// Each mark that some member has, with its count in words.
    pub fn counts(&self) -> impl Iterator<Item = (Mark, String)> {
        Mark::ALL
            .into_iter()
            .filter(|mark| self.count(*mark) > 0)
            .map(|mark| {
                let word = match (mark, self.phase()) {
                    (Mark::Waiting, Phase::Ended | Phase::Aborted) => "never started",
                    _ => mark.word(),
                };
                (mark, format!("{} {word}", text::number(self.count(mark))))
            })
    }

    pub fn counts_in_words(&self) -> String {
        self.counts()
            .map(|(_, words)| words)
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Such as `40 a minute, about 3 min left`. `None` until a member has finished.
    pub fn pace(&self, now: Moment) -> Option<String> {
        let ran = || {
            self.members
                .values()
                .filter(|member| member.was_started() && !member.is_under_way())
        };
        let count = u32::try_from(ran().count())
            .ok()
            .filter(|count| *count > 0)?;
        if self.is_at_rest() {
            return None;
        }
        let period = now
            .since(ran().map(|member| member.started).min()?)
            .min(RECENT);
        let recent = ran()
            .filter(|member| now.since(member.since) <= period)
            .count();
        let rate = (recent as f64 * 60.0 / period.as_secs_f64().max(0.1)).round() as usize;
        let rate = match rate {
            0 => "under 1 a minute".to_owned(),
            _ => format!("{} a minute", text::number(rate)),
        };
        if !matches!(
            self.phase(),
            Phase::Canary | Phase::Rolling | Phase::Draining
        ) {
            return Some(rate);
        }
        let typical = ran()
            .filter_map(|member| member.time_taken(now))
            .sum::<Duration>()
            / count;
        Some(match self.time_left(typical, now) {
            left if left.as_secs() == 0 => rate,
            left => format!("{rate}, about {} left", roughly(left)),
        })
    }

    fn time_left(&self, typical: Duration, now: Moment) -> Duration {
        let slots = self.window.saturating_sub(self.held_by_silent()).max(1);
        let rounds = u32::try_from(self.waiting.len().div_ceil(slots)).unwrap_or(u32::MAX);
        let youngest = self
            .under_way()
            .filter_map(|member| member.time_taken(now))
            .min();
        let present = typical.saturating_sub(youngest.unwrap_or(typical));
        typical
            .saturating_add(self.plan.wait)
            .saturating_mul(rounds)
            .saturating_add(present)
    }

    /// The failed members, grouped by error, the largest group first.
    pub fn failures(&self) -> IndexMap<&str, Vec<&Member>> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for member in self
            .members
            .values()
            .filter(|member| member.mark() == Mark::Failed)
        {
            groups
                .entry(member.note.as_deref().unwrap_or("failed"))
                .or_default()
                .push(member);
        }
        groups.sort_by_cached_key(|_, members| Reverse(members.len()));
        groups
    }

    /// What a member is doing, or its result.
    pub fn activity(&self, member: &Member) -> String {
        match (member.stage, member.progress) {
            _ if member.silent && member.released => {
                "its slot was released, and it may still run the job".into()
            }
            (Stage::Checking, _) if member.silent => "did not come back, and keeps its slot".into(),
            _ if member.silent => "may still run the job, so it keeps its slot".into(),
            (Stage::Running, Some((done, total))) => format!("state {done} of {total}"),
            (Stage::Checking, _) if self.awaits_restart(member) => "has not restarted yet".into(),
            (Stage::Checking, _) => "health check not passed yet".into(),
            _ => text::line(member.note.as_deref().unwrap_or_default()).into_owned(),
        }
    }
}
