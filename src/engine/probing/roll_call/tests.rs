use super::*;
use crate::engine::data::value::Value;

const START: Moment = Moment(1_800_000_000_000_000);

fn at(seconds: f64) -> Moment {
    START + Duration::from_secs_f64(seconds)
}

/// The cache says yes for `a`, no for `b`, and nothing for those `awaited`.
struct Fixture {
    roll_call: RollCall,
    ping: Jid,
    by_id: Jid,
}

impl Fixture {
    fn new(awaited: &[&str]) -> Self {
        let ids = |ids: &[&str]| BTreeSet::from_iter(ids.iter().map(|id| (*id).into()));
        let questions = Questions {
            expressions: vec![Expression {
                target: WireTarget::list([]),
                filler: Some("filler".into()),
            }],
            match_call: Some(Call::new("match.grain", [])),
            awaited: ids(awaited),
            trusted: ids(&["a"]),
            ask_now: ids(&[awaited, &["b"]].concat()),
            ask_if_slow: ids(&["a"]),
            ..Questions::default()
        };
        let mut roll_call = RollCall::new(Jid::at(START), questions, START);
        let mut jids = (1..).map(|number| Jid::at(Moment(number)));
        let probes = roll_call.take_probes(|| jids.next().unwrap());
        for (jid, _) in &probes {
            roll_call.probe_taken(jid, START);
        }
        Self {
            roll_call,
            ping: probes[0].0.clone(),
            by_id: probes[1].0.clone(),
        }
    }

    fn ping_again(&mut self, seconds: f64) {
        let probes = self.roll_call.take_probes(|| Jid::at(at(seconds)));
        assert!(matches!(probes[..], [(_, Probe::Ping(_))]));
        self.ping = probes[0].0.clone();
        self.roll_call.probe_taken(&self.ping, at(seconds));
    }

    fn pong(&mut self, id: &str, seconds: f64) {
        self.on_return(self.ping.clone(), id, true, seconds);
    }

    fn says(&mut self, id: &str, matches: bool, seconds: f64) {
        self.on_return(self.by_id.clone(), id, matches, seconds);
    }

    fn on_return(&mut self, jid: Jid, id: &str, value: bool, seconds: f64) {
        let mut data = Value::map([("return", value.into())]);
        let reply = Return::take(jid, id.into(), &mut data).unwrap();
        self.roll_call.on_return(&reply, at(seconds));
    }

    fn is_ready(&mut self, seconds: f64) -> bool {
        self.roll_call.tick(at(seconds), |_| true);
        self.roll_call
            .is_ready(at(seconds), Duration::ZERO, |_| true)
    }
}

#[test]
fn it_takes_one_round_trip_when_all_answer() {
    let mut fixture = Fixture::new(&[]);
    fixture.pong("a", 0.2);
    assert!(!fixture.is_ready(0.25));
    fixture.says("b", false, 0.3);
    assert!(fixture.is_ready(0.3));
}

#[test]
fn only_the_ping_makes_a_minion_match() {
    let mut fixture = Fixture::new(&["c"]);
    fixture.pong("a", 0.2);
    fixture.pong("filler", 0.2);
    fixture.says("b", true, 0.2);
    fixture.says("c", true, 0.2);
    fixture.pong("c", 0.4);
    assert!(!fixture.is_ready(1.5));
    fixture.ping_again(1.5);
    assert!(fixture.is_ready(3.6));
    assert_eq!(
        Vec::from_iter(fixture.roll_call.matching().map(|id| &**id)),
        ["a", "c"]
    );
    assert_eq!(fixture.roll_call.answer("b"), Answer::No);
}

#[test]
fn a_minion_that_missed_the_first_ping_gets_another() {
    let mut fixture = Fixture::new(&["c"]);
    fixture.pong("a", 0.2);
    fixture.says("c", true, 0.2);
    fixture.is_ready(1.5);
    fixture.ping_again(1.5);
    fixture.pong("c", 1.7);
    fixture.is_ready(9.0);
    assert_eq!(fixture.roll_call.answer("c"), Answer::Yes);
}

#[test]
fn a_minion_whose_key_has_gone_is_not_waited_for() {
    let mut fixture = Fixture::new(&["c"]);
    fixture
        .roll_call
        .probe_failed(&fixture.by_id, PublishError::NoMatch);
    assert_eq!(fixture.roll_call.answer("c"), Answer::Keyless);
    assert!(fixture.roll_call.is_complete());
}

#[test]
fn a_silent_minion_holds_nothing_up_and_stays_undecided() {
    let mut fixture = Fixture::new(&["c"]);
    fixture.pong("a", 0.2);
    assert!(!fixture.is_ready(1.9) && fixture.is_ready(2.0));
    assert!(fixture.roll_call.is_waiting_for("c"));
}

#[test]
fn without_the_ping_match_decides() {
    let mut fixture = Fixture::new(&[]);
    fixture
        .roll_call
        .probe_failed(&fixture.ping, PublishError::NoMatch);
    let more = fixture.roll_call.take_probes(|| Jid::at(at(1.0)));
    fixture.roll_call.probe_taken(&more[0].0, START);
    fixture.says("b", true, 0.2);
    fixture.on_return(more[0].0.clone(), "a", false, 0.2);
    assert!(fixture.is_ready(0.3));
    assert_eq!(
        Vec::from_iter(fixture.roll_call.matching().map(|id| &**id)),
        ["b"]
    );
}
