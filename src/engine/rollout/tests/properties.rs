//! Random rollouts in a world that delays, repeats and loses returns, and that kills the driver at
//! any step. The promises are checked against what the minions really did.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

struct World {
    rng: Rng,
    now: Moment,
    plan: Plan,
    rollout: Rollout,
    journal: Vec<JournalEntry>,
    /// How much of the journal a crash cannot take away.
    synced: usize,
    master_took: BTreeSet<Jid>,
    runs: Vec<Run>,
    retries: BTreeMap<MinionId, usize>,
    in_the_post: Vec<(Jid, MinionId, Sign)>,
}

struct Run {
    id: MinionId,
    jid: Jid,
    ends: Moment,
    outcome: Outcome,
    /// The operator gave its slot away.
    released: bool,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let fleet =
            (0..rng.usize(1..25)).map(|number| format!("{}{number}", rng.char('a'..='c')).into());
        let fleet = fleet.collect();
        let settings = Settings {
            window: Amount::Count(rng.usize(1..7)),
            wait: Duration::from_millis(rng.u64(0..2) * 300),
            canary: rng.usize(0..3),
            budget: rng.bool().then(|| Amount::Count(rng.usize(0..3))),
            spread: rng.bool().then(|| "rack".into()),
            check: (rng.u8(..4) == 0).then(|| Call::new("test.ping", [])),
            check_deadline: Duration::from_secs(1),
            ..Settings::default()
        };
        let plan = plan(fleet, &settings);
        Self {
            rng,
            now: EPOCH,
            rollout: Rollout::new(plan.clone()),
            plan,
            journal: Vec::new(),
            synced: 0,
            master_took: BTreeSet::new(),
            runs: Vec::new(),
            retries: BTreeMap::new(),
            in_the_post: Vec::new(),
        }
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    fn take(&mut self, step: impl Into<Option<Step>>) {
        if let Some(step) = step.into() {
            let entry = JournalEntry { at: self.now, step };
            self.rollout.apply(&entry);
            self.journal.push(entry);
        }
    }

    fn take_synced(&mut self, step: Step) {
        self.take(step);
        self.synced = self.journal.len();
    }

    fn replayed(&self) -> Rollout {
        let mut rollout = Rollout::new(self.plan.clone());
        self.journal.iter().for_each(|entry| rollout.apply(entry));
        rollout
    }

    fn crash(&mut self) {
        assert_eq!(self.replayed(), self.rollout);
        self.journal
            .truncate(self.rng.usize(self.synced..=self.journal.len()));
        self.rollout = self.replayed();
        self.take_synced(Step::Gap);
        if let Some(jid) = self.rollout.unconfirmed().cloned() {
            let was_taken = self.master_took.contains(&jid);
            self.take(if was_taken {
                Step::Sent { jid }
            } else {
                Step::Unsent { jid }
            });
        }
    }

    fn launch(&mut self) {
        let Some(Step::Start { jid, minions }) =
            self.rollout.next_wave(self.now, || Jid::at(self.now))
        else {
            return;
        };
        self.check_gates(&minions);
        self.take_synced(Step::Start {
            jid: jid.clone(),
            minions: minions.clone(),
        });
        if self.one_in(10) {
            return self.crash();
        }
        if self.one_in(10) {
            return self.take(Step::Unsent { jid });
        }
        assert!(self.master_took.insert(jid.clone()), "a jid went out twice");
        for id in minions {
            let millis = if self.one_in(10) {
                5000
            } else {
                self.rng.u64(..600)
            };
            let outcomes = [Outcome::Failed, Outcome::Lost];
            let outcome = outcomes
                .get(self.rng.usize(..12))
                .copied()
                .unwrap_or(Outcome::Ok);
            let ends = self.now + Duration::from_millis(millis);
            self.runs.push(Run {
                id,
                jid: jid.clone(),
                ends,
                outcome,
                released: false,
            });
        }
        self.check_promises();
        if self.one_in(10) {
            self.crash()
        } else {
            self.take(Step::Sent { jid })
        }
    }

    fn check_gates(&self, wave: &[MinionId]) {
        if self
            .journal
            .iter()
            .any(|entry| matches!(entry.step, Step::Accept | Step::Skip { .. }))
        {
            return;
        }
        let count = |marks: &[Mark]| {
            self.rollout
                .members()
                .values()
                .filter(|member| marks.contains(&member.mark()))
                .count()
        };
        let failures = count(&[Mark::Failed, Mark::Silent]);
        assert!(
            self.plan.budget.is_none_or(|budget| failures <= budget),
            "past the budget"
        );
        if count(&[Mark::Ok]) < self.plan.canary {
            let started = self.plan.order.len() - count(&[Mark::Waiting]) + wave.len();
            assert!(
                failures == 0 && started <= self.plan.canary,
                "past the canary"
            );
        }
    }

    fn check_promises(&self) {
        let busy: Vec<_> = self
            .runs
            .iter()
            .filter(|run| run.ends > self.now && !run.released)
            .collect();
        assert!(
            busy.len() <= self.rollout.window(),
            "more at once than the window"
        );
        for ids in self
            .plan
            .spread
            .iter()
            .flat_map(|spread| spread.groups.values())
        {
            let taken = busy.iter().filter(|run| ids.contains(&run.id)).count();
            assert!(taken <= (ids.len() / 2).max(1), "too much of one rack");
        }
        for id in &self.plan.order {
            let runs = self.runs.iter().filter(|run| run.id == *id).count();
            assert!(
                runs <= 1 + self.retries.get(id).unwrap_or(&0),
                "twice on {id}"
            );
        }
    }

    /// Any run, however old, may be heard of again.
    fn hear(&mut self) {
        if !self.runs.is_empty() {
            let run = &self.runs[self.rng.usize(..self.runs.len())];
            let sign = match (run.ends <= self.now, self.rng.u8(..4)) {
                (_, 0) => Sign::Silent(self.now),
                (true, _) => Sign::Over(run.outcome, String::new()),
                (false, _) => Sign::Running,
            };
            self.in_the_post
                .push((run.jid.clone(), run.id.clone(), sign));
        }
        while !self.in_the_post.is_empty() && !self.one_in(3) {
            let (jid, id, sign) = self
                .in_the_post
                .swap_remove(self.rng.usize(..self.in_the_post.len()));
            if !self.one_in(5) {
                self.take(self.rollout.on_sign(&jid, &id, sign, self.now));
            }
        }
        let asked = self
            .rollout
            .to_check(self.now)
            .map(|member| member.id.clone());
        for id in asked.collect::<Vec<_>>() {
            let answers = [
                Health::Passed,
                Health::NoAnswer,
                Health::Failed(String::new()),
            ];
            let health = self.rng.choice(answers).unwrap();
            self.take(self.rollout.on_health(&id, health, self.now));
        }
    }

    fn meddle(&mut self) {
        let id = self.rng.choice(&self.plan.order).unwrap().clone();
        let member = self.rollout.member(&id).unwrap();
        let step = match self.rng.u8(..6) {
            0 => Step::Window {
                size: self.rng.usize(1..7),
            },
            1 => Step::Pause,
            2 => Step::Proceed,
            3 => Step::Accept,
            4 => {
                let runs = self.runs.iter_mut().filter(|run| run.id == id);
                runs.for_each(|run| run.released |= member.mark() == Mark::Silent);
                Step::Skip { id }
            }
            _ => {
                *self.retries.entry(id.clone()).or_default() += usize::from(member.can_retry());
                Step::Retry { id }
            }
        };
        self.take_synced(step);
    }

    fn tick(&mut self) {
        self.now = self.now + Duration::from_millis(self.rng.u64(1..120));
        self.launch();
        (0..3).for_each(|_| self.hear());
        if self.one_in(40) {
            self.crash();
        }
    }
}

#[test]
fn the_window_holds_and_nobody_runs_twice() {
    for seed in 0..300 {
        let mut world = World::new(seed);
        for _ in 0..150 {
            world.tick();
            if seed % 2 == 0 && world.one_in(8) {
                world.meddle();
            }
        }
    }
}

#[test]
fn an_operator_who_accepts_every_failure_sees_each_minion_run_once() {
    for seed in 1000..1100 {
        let mut world = World::new(seed);
        for _ in 0..20_000 {
            world.tick();
            match world.rollout.phase() {
                Phase::Halted => world.take_synced(Step::Accept),
                Phase::Draining if world.rollout.working() == 0 => break,
                _ => {}
            }
        }
        let ran: BTreeSet<_> = world.runs.iter().map(|run| &run.id).collect();
        assert_eq!(ran, world.plan.order.iter().collect(), "seed {seed}");
        assert_eq!(world.runs.len(), ran.len(), "seed {seed}");
    }
}
