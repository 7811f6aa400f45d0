//! The rules of silence, on a clock that the test moves.

use super::*;
use crate::engine::data::value::Value;
use crate::engine::data::yaml;
use crate::engine::fleet::reach::Reach;
use crate::engine::job::{Cause, Status};
use crate::engine::probing::recipients::Recipients;
use crate::engine::probing::roll_call::Questions;
use crate::engine::protocol::error::ErrorKind;
use crate::engine::protocol::event::{CachedJob, Load, Return};
use crate::engine::protocol::publish::{Accepted, Call, FIND_JOB, PING, Purpose};

const START: Moment = Moment(1_800_000_000_000_000);

/// One job on a master that answers at once. Minions answer `find_job` as `finds` says.
struct Stage {
    state: MasterState,
    now: Moment,
    jid: Jid,
    master_answers: bool,
    finds: BTreeMap<&'static str, Value>,
    probes: usize,
    /// For each call and roll call that has ended, whether its answers came in a state to act on.
    delivered: Vec<bool>,
}

impl Stage {
    fn new(master: MasterInfo, minions: impl IntoIterator<Item = String>) -> Self {
        Self::with(master, None, minions)
    }

    fn with(
        master: MasterInfo,
        timeout: Option<Duration>,
        minions: impl IntoIterator<Item = String>,
    ) -> Self {
        let mut state = MasterState::new(master);
        if let Some(timeout) = timeout {
            state.timeouts = Timeouts::explicit(&state.master, timeout);
        }
        state.bus_up(START);
        let jid = state.new_jid(START);
        let recipients = Recipients::of(minions.into_iter().map(Into::into).collect());
        let call = Call::new("cmd.run", []);
        state.launch(
            Launch {
                jid: jid.clone(),
                call,
                purpose: Purpose::Job,
                width: recipients.max_count(),
                recipients,
            },
            START,
        );
        Self {
            state,
            now: START,
            jid,
            master_answers: true,
            finds: BTreeMap::new(),
            probes: 0,
            delivered: Vec::new(),
        }
    }

    fn of_one() -> Self {
        Self::new(MasterInfo::default(), ["a".into()])
    }

    fn until(&mut self, seconds: f64) -> Status {
        while self.now < START + Duration::from_secs_f64(seconds) {
            self.now = self.now + TICK;
            self.state.tick(self.now);
            for request in self.state.take_requests() {
                self.perform(request);
            }
        }
        self.row().status
    }

    fn perform(&mut self, request: Request) {
        match request {
            Request::CheckMaster => self.state.master_checked(self.master_answers, self.now),
            Request::ReadJob(jid) => self.state.job_read(&jid, Ok(None), None, self.now),
            Request::ReadReturns(jid) => self.state.returns_read(
                &jid,
                Err(MasterError::new(ErrorKind::NotPermitted, "no grant")),
                self.now,
            ),
            Request::Deliver(_, answers) => self.delivered.push(answers.is_ok()),
            Request::DeliverRollCall(it) => self
                .delivered
                .push(it.failure.is_none() && self.state.connection.is_up()),
            Request::Publish(publish) if !self.master_answers => {
                self.state.on_publish_reply(
                    &publish.jid,
                    Err(PublishError::OutcomeUnknown(String::new())),
                    self.now,
                );
            }
            Request::Publish(publish) => {
                self.state
                    .on_publish_reply(&publish.jid, Ok(Accepted::default()), self.now);
                if publish.call.fun == FIND_JOB {
                    self.probes += 1;
                    for (id, value) in self.finds.clone() {
                        self.returns(&publish.jid, id, value);
                    }
                }
            }
            _ => {}
        }
    }

    fn returns(&mut self, jid: &Jid, id: &str, value: Value) {
        let data = Value::map([("id", id.into()), ("return", value)]);
        self.state.on_event(
            Arc::new(Event::new(format!("salt/job/{jid}/ret/{id}"), data)),
            self.now,
        );
    }

    fn row(&self) -> &crate::engine::job::Row {
        self.state.jobs.get(&self.jid).unwrap().row("a").unwrap()
    }
}

fn at_work() -> Value {
    Value::map([("jid", "any".into())])
}

#[test]
fn an_explicit_timeout_is_the_silence() {
    let mut stage = Stage::with(
        MasterInfo::default(),
        Some(Duration::from_secs(5)),
        ["a".into()],
    );
    assert_eq!(stage.until(5.0), Status::Pending);
    assert_eq!(stage.until(5.4), Status::Unreachable);
}

#[test]
fn a_minion_heard_since_the_publish_is_not_called_down() {
    let mut stage = Stage::of_one();
    stage.until(3.0);
    stage.returns(&Jid::at(Moment(1)), "a", true.into());
    assert_eq!(stage.until(17.0), Status::Pending);
    stage.until(19.0);
    assert_eq!(stage.row().cause, Some(Cause::Unresponsive));
}

#[test]
fn a_reconnect_after_an_outage_is_no_restart() {
    let mut stage = Stage::of_one();
    stage.until(0.3);
    stage.state.bus_down("gone".into(), stage.now);
    stage.until(10.0);
    stage.state.bus_up(stage.now);
    stage.until(15.0);
    let data = yaml::load("{cmd: _minion_event, id: a}").unwrap();
    let start = Event::new("salt/minion/a/start".into(), data);
    stage.state.on_event(start.into(), stage.now);
    stage.finds.insert("a", Value::map([]));
    stage.until(60.0);
    assert_eq!(stage.row().cause, Some(Cause::MasterWasAway));
}

#[test]
fn a_late_stream_blames_nobody() {
    let master = MasterInfo {
        stream_may_lag: true,
        ..MasterInfo::default()
    };
    let mut stage = Stage::new(master, ["a".into()]);
    assert_eq!(stage.until(60.0), Status::Pending);
    assert!(
        stage
            .row()
            .explanation()
            .unwrap()
            .contains("proxy_buffering")
    );
}

#[test]
fn a_dead_minion_is_flagged_within_two_seconds_and_unreachable_when_salt_would_say_so() {
    let mut stage = Stage::of_one();
    assert_eq!(stage.until(2.0), Status::Pending);
    assert!(stage.row().silent);
    assert_eq!(stage.until(15.0), Status::Pending);
    assert_eq!(stage.until(15.4), Status::Unreachable);
    assert_eq!(stage.state.reach.of("a"), Reach::Unreachable);
}

#[test]
fn a_configured_gather_job_timeout_is_honoured() {
    let master = MasterInfo {
        gather_job_timeout: Some(Duration::from_secs(20)),
        ..MasterInfo::default()
    };
    let mut stage = Stage::new(master, ["a".into()]);
    assert_eq!(stage.until(25.0), Status::Pending);
    assert_eq!(stage.until(26.0), Status::Unreachable);
}

#[test]
fn a_working_minion_is_running_however_long_it_takes() {
    let mut stage = Stage::of_one();
    stage.finds.insert("a", at_work());
    assert_eq!(stage.until(600.0), Status::Running);
    assert!(stage.probes <= 600 / 5 + 2, "{} probes", stage.probes);
    stage.finds.clear();
    stage.until(622.0);
    assert_eq!(stage.row().cause, Some(Cause::SilentMidJob));
}

#[test]
fn nobody_is_unreachable_while_returns_keep_coming() {
    for per_second in [1, 200] {
        let others = (0..30 * per_second).map(|number| format!("m{number}"));
        let mut stage = Stage::new(MasterInfo::default(), others.clone().chain(["a".into()]));
        for (number, id) in others.enumerate() {
            assert_eq!(
                stage.until(number as f64 / f64::from(per_second)),
                Status::Pending
            );
            stage.returns(&stage.jid.clone(), &id, true.into());
        }
        assert!(
            per_second == 1 || stage.probes == 0,
            "a flood needs no probe"
        );
        assert_eq!(stage.until(42.0), Status::Unreachable);
    }
}

#[test]
fn a_silent_master_blames_no_minion_until_it_has_had_time_to_reconnect() {
    let mut stage = Stage::of_one();
    stage.until(4.0);
    stage.master_answers = false;
    stage.until(100.0);
    assert_eq!(stage.row().cause, Some(Cause::MasterDown));
    stage.master_answers = true;
    assert_eq!(stage.until(129.0), Status::Pending);
    assert_eq!(stage.until(133.0), Status::Unreachable);
}

#[test]
fn a_question_to_the_minions_outlasts_a_short_stall_but_not_a_long_one() {
    for (stall, is_answered) in [(5.0, true), (12.0, false)] {
        let mut stage = Stage::of_one();
        let (minions, now) = (BTreeSet::from(["a".into()]), stage.now);
        let call = stage
            .state
            .ask(minions.clone(), Call::new(PING, []), None, now);
        let questions = Questions {
            awaited: minions.clone(),
            ask_now: minions,
            ..Questions::default()
        };
        let id = stage
            .state
            .start_roll_call(questions, WaitFor::AllAnswers, now);
        stage.until(0.5);
        stage.master_answers = false;
        stage.until(2.0);
        let probes: Vec<_> = stage
            .state
            .roll_call(&id)
            .unwrap()
            .jids()
            .cloned()
            .collect();
        for jid in &probes {
            stage.returns(jid, "a", true.into());
        }
        stage.until(stall);
        stage.master_answers = true;
        stage.until(stall + 2.0);
        stage.returns(&call, "a", true.into());
        stage.until(stall + 3.0);
        assert_eq!(stage.delivered, [is_answered; 2], "{stall}");
    }
}

#[test]
fn a_call_that_may_have_lost_answers_blames_nobody() {
    let mut stage = Stage::of_one();
    let ping = Call::new(PING, []);
    stage.state.ask(["b".into()].into(), ping, None, stage.now);
    stage.until(0.5);
    stage.state.gap(stage.now);
    stage.until(60.0);
    assert_eq!(stage.delivered, [false]);
    assert_ne!(stage.state.reach.of("b"), Reach::Unreachable);
}

#[test]
fn a_call_does_not_wait_through_one_stall_after_another() {
    let mut stage = Stage::of_one();
    let ping = Call::new(PING, []);
    stage.state.ask(["b".into()].into(), ping, None, stage.now);
    for start in [0.5, 14.0] {
        stage.until(start);
        assert!(stage.delivered.is_empty());
        stage.master_answers = false;
        stage.until(start + 5.0);
        stage.master_answers = true;
    }
    assert_eq!(stage.delivered, [false]);
}

#[test]
fn one_empty_find_job_proves_nothing() {
    let mut stage = Stage::of_one();
    stage.finds.insert("a", Value::map([]));
    stage.until(1.0);
    stage.finds.insert("a", at_work());
    assert_eq!(stage.until(20.0), Status::Running);
    stage.finds.insert("a", Value::map([]));
    assert_eq!(stage.until(25.0), Status::Running);
    assert_eq!(stage.until(35.0), Status::Running);
    assert_eq!(stage.until(45.0), Status::Lost);
}

#[test]
fn a_minion_that_thaws_is_not_lost_by_its_first_answers() {
    let mut stage = Stage::of_one();
    assert_eq!(stage.until(100.0), Status::Unreachable);
    stage.finds.insert("a", Value::map([]));
    stage.returns(&Jid::at(stage.now), "a", Value::map([]));
    assert_eq!(stage.until(102.0), Status::Pending);
    stage.finds.insert("a", at_work());
    assert_eq!(stage.until(110.0), Status::Running);
}

#[test]
fn a_run_of_gaps_gets_one_warning_and_each_is_noticed() {
    let Stage { mut state, .. } = Stage::of_one();
    let told = [0, 10, 50, 200].map(|seconds| {
        state.gap(START + Duration::from_secs(seconds));
        let changes = state.take_changes();
        (changes.connection, changes.problems.len())
    });
    assert_eq!(told, [(true, 1), (true, 0), (true, 0), (true, 1)]);
}

#[test]
fn a_job_known_only_by_a_return_is_read_once_when_opened() {
    let mut stage = Stage::of_one();
    stage.state.keeps_all_jobs = true;
    let theirs = Jid::at(Moment(1));
    stage.returns(&theirs, "b", true.into());
    stage.state.take_requests();
    let reads = [(); 2].map(|()| {
        stage.state.open(&theirs);
        stage.state.take_requests().len()
    });
    assert_eq!(reads, [1, 0]);
}

#[test]
fn a_job_cache_without_forecasts_makes_nobody_keyless_or_unexpected() {
    let rows = |target: &str| {
        let jid = Jid::at(START);
        let mut data = yaml::load("{return: true}").unwrap();
        let returns = Vec::from_iter(Return::take(jid.clone(), "a".into(), &mut data));
        let load = Load::read(jid, &yaml::load(target).unwrap());
        let job = Job::from_cache(
            CachedJob {
                load,
                returns,
                damaged: Vec::new(),
            },
            START,
        );
        Vec::from_iter(job.rows().map(|row| (row.status, row.flags.len())))
    };
    assert_eq!(rows("{tgt: '*'}"), [(Status::Ok, 0)]);
    assert_eq!(
        rows("{tgt: [a, b], tgt_type: list}"),
        [(Status::Ok, 0), (Status::Pending, 0)]
    );
}

#[test]
fn a_minion_returns_under_its_own_id_alone() {
    let data = yaml::load("{id: a, resource_id: b, return: true}").unwrap();
    let event = Event::new(format!("salt/job/{}/ret/a", Jid::at(START)), data);
    assert_eq!(event.sender(), Some(&"a".into()));
}

#[test]
fn old_jobs_and_events_make_room_but_an_awaited_job_stays() {
    let mut stage = Stage::of_one();
    stage.state.keeps_all_jobs = true;
    for _ in 0..12_000 {
        stage.now = stage.now + TICK / 10;
        stage.returns(&Jid::at(stage.now), "b", true.into());
        stage.state.take_changes();
    }
    stage.now = stage.now + Duration::from_secs(1);
    stage.returns(&Jid::at(stage.now), "b", true.into());
    assert_eq!(stage.state.jobs.iter().count(), 2_000);
    assert_eq!(stage.state.events.kept().len(), 10_000);
    assert_eq!(stage.row().status, Status::Pending);
}
