//! Random rollouts in a simulation that delays, repeats and loses returns, and kills the driver at
//! any step. The invariants are checked against what the minions really did.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

struct Simulation {
    rng: Rng,
    now: Moment,
    plan: Plan,
    rollout: Rollout,
    journal: Vec<JournalEntry>,
    /// How many journal entries survive a crash.
    synced: usize,
    master_took: BTreeSet<Jid>,
    runs: Vec<Run>,
    retries: BTreeMap<MinionId, usize>,
    in_flight: Vec<(Jid, MinionId, JobUpdate)>,
}

struct Run {
    id: MinionId,
    jid: Jid,
    ends: Moment,
    outcome: Outcome,
    /// The operator released its slot.
    released: bool,
}

impl Simulation {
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
            in_flight: Vec::new(),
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
        for entry in &self.journal {
            rollout.apply(entry);
        }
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
        assert!(self.master_took.insert(jid.clone()), "a jid was sent twice");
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
        self.check_invariants();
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

    fn check_invariants(&self) {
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

    /// Delivers random updates. Any run, however old, may be reported again.
    fn deliver_updates(&mut self) {
        if !self.runs.is_empty() {
            let run = &self.runs[self.rng.usize(..self.runs.len())];
            let sign = match (run.ends <= self.now, self.rng.u8(..4)) {
                (_, 0) => JobUpdate::Silent(self.now),
                (true, _) => JobUpdate::Over(run.outcome, String::new()),
                (false, _) => JobUpdate::Running,
            };
            self.in_flight.push((run.jid.clone(), run.id.clone(), sign));
        }
        while !self.in_flight.is_empty() && !self.one_in(3) {
            let (jid, id, sign) = self
                .in_flight
                .swap_remove(self.rng.usize(..self.in_flight.len()));
            if !self.one_in(5) {
                self.take(self.rollout.on_job_update(&jid, &id, sign, self.now));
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

    fn operator_action(&mut self) {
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
                for run in self.runs.iter_mut().filter(|run| run.id == id) {
                    run.released |= member.mark() == Mark::Silent;
                }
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
        for _ in 0..3 {
            self.deliver_updates();
        }
        if self.one_in(40) {
            self.crash();
        }
    }
}

#[test]
fn the_window_holds_and_nobody_runs_twice() {
    for seed in 0..300 {
        let mut simulation = Simulation::new(seed);
        for _ in 0..150 {
            simulation.tick();
            if seed % 2 == 0 && simulation.one_in(8) {
                simulation.operator_action();
            }
        }
    }
}

#[test]
fn an_operator_who_accepts_every_failure_sees_each_minion_run_once() {
    for seed in 1000..1100 {
        let mut simulation = Simulation::new(seed);
        for _ in 0..20_000 {
            simulation.tick();
            match simulation.rollout.phase() {
                Phase::Halted => simulation.take_synced(Step::Accept),
                Phase::Draining if simulation.rollout.working() == 0 => break,
                _ => {}
            }
        }
        let ran: BTreeSet<_> = simulation.runs.iter().map(|run| &run.id).collect();
        assert_eq!(ran, simulation.plan.order.iter().collect(), "seed {seed}");
        assert_eq!(simulation.runs.len(), ran.len(), "seed {seed}");
    }
}
