//! Keeps a key that is held down, or was typed ahead, from publishing.
//!
//! A terminal does not say that a key repeats, so only its timing tells: one press, a delay of
//! 0.2 to 2 s, and then many in quick succession.

use std::time::Duration;

use super::key::Key;
use super::stack::ScreenId;
use crate::engine::data::time::Moment;

/// A key that comes sooner after a question was drawn was not an answer to it.
const TIME_TO_SEE: Duration = Duration::from_millis(250);
/// Longer than the usual delay before a key repeats.
const USUAL_DELAY: Duration = Duration::from_millis(750);
const LONGEST_DELAY: Duration = Duration::from_millis(2200);
/// Longer than the time between two repeats.
const REPEAT: Duration = Duration::from_millis(120);

/// What a key would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Impact {
    Nothing,
    /// It publishes something that may well be asked for twice in a row, such as a ping.
    Publishes,
    /// It starts the operator's job.
    StartsJob,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Take,
    /// It may be the first repeat. [`Guard::due`] gives it back unless another follows.
    Defer,
    Refuse,
}

/// A screen that offers to start a job, with the number of questions over it.
pub type PromptId = (ScreenId, usize);

#[derive(Default)]
pub struct Guard {
    prompt: Option<PromptId>,
    drawn: Option<Moment>,
    last: Option<(Key, Moment)>,
    is_deferred: bool,
}

impl Guard {
    pub fn set_prompt(&mut self, prompt: Option<PromptId>) {
        if std::mem::replace(&mut self.prompt, prompt) != prompt {
            (self.drawn, self.is_deferred) = (None, false);
        }
    }

    pub fn note_drawn(&mut self, now: Moment) {
        self.drawn.get_or_insert(now);
    }

    /// The deferred key, once a repeat of it is overdue or `next` is another key.
    pub fn due(&mut self, next: Option<Key>, now: Moment) -> Option<Key> {
        let (key, at) = self.deferred()?;
        self.is_deferred = next.map_or(now < at + REPEAT, |next| next == key);
        (!self.is_deferred).then_some(key)
    }

    fn deferred(&self) -> Option<(Key, Moment)> {
        if self.is_deferred { self.last } else { None }
    }

    pub fn due_in(&self, now: Moment) -> Option<Duration> {
        let (_, at) = self.deferred()?;
        Some((at + REPEAT).since(now))
    }

    pub fn decide(&mut self, key: Key, impact: Impact, now: Moment) -> Decision {
        let earlier = self
            .last
            .replace((key, now))
            .filter(|(last, _)| *last == key);
        let pause = earlier.map_or(Duration::MAX, |(_, at)| now.since(at));
        let was_seen = self.drawn.is_some_and(|at| now >= at + TIME_TO_SEE);
        let decision = match impact {
            Impact::Nothing => Decision::Take,
            Impact::StartsJob if !was_seen || pause < USUAL_DELAY => Decision::Refuse,
            _ if pause < REPEAT || self.is_deferred => Decision::Refuse,
            _ if pause < LONGEST_DELAY => Decision::Defer,
            _ => Decision::Take,
        };
        self.is_deferred = decision == Decision::Defer;
        decision
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times at which a key, pressed at these times, acts on a review that was drawn at 50 ms.
    fn taken(impact: Impact, presses: impl IntoIterator<Item = u64>) -> Vec<u64> {
        let (key, presses) = ("enter".parse().unwrap(), Vec::from_iter(presses));
        let (mut guard, mut taken) = (Guard::default(), Vec::new());
        guard.set_prompt(Some((1, 0)));
        for time in 0..5000 {
            let now = Moment(time * 1000);
            if time >= 50 {
                guard.note_drawn(now);
            }
            let is_due = guard.due(None, now).is_some();
            if is_due
                || (presses.contains(&time) && guard.decide(key, impact, now) == Decision::Take)
            {
                taken.push(time);
            }
        }
        taken
    }

    #[test]
    fn no_keyboards_repeats_start_a_job() {
        for delay in [200, 500, 660, 1000, 2000] {
            for period in [10, 33, 90] {
                let held = [0].into_iter().chain((delay..3000).step_by(period));
                assert_eq!(taken(Impact::StartsJob, held.clone()), [0; 0]);
                assert_eq!(taken(Impact::Publishes, held), [0]);
            }
        }
        assert_eq!(taken(Impact::StartsJob, [0, 500, 1000, 1500]), [0; 0]);
    }

    #[test]
    fn a_press_after_a_pause_does() {
        assert_eq!(taken(Impact::StartsJob, [300]), [300]);
        assert_eq!(taken(Impact::StartsJob, [0, 800]), [920]);
        assert_eq!(taken(Impact::StartsJob, [0, 2500]), [2500]);
        assert_eq!(taken(Impact::Publishes, [0, 200, 400]), [0, 320, 520]);
    }
}
