//! The simulator, through the production transport. Other tests rely on what is checked here.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use saltscope::engine::data::time::Moment;
use saltscope::engine::data::value::Value;
use saltscope::engine::protocol::event::{EventKind, Return};
use saltscope::engine::protocol::jid::Jid;
use saltscope::engine::protocol::publish::*;
use saltscope::transport::{Bus, BusMessage, Master};

use crate::support::sim::{Act, FOUR, Mode, Sim};

struct Client {
    master: Master,
    bus: Bus,
    jobs: u64,
}

impl Client {
    async fn of(sim: &Sim) -> Self {
        let master = Master::open(sim.options()).await.unwrap();
        let (bus, jobs) = (master.subscribe(), 0);
        let mut client = Self { master, bus, jobs };
        assert!(matches!(client.next().await, BusMessage::Up));
        client
    }

    async fn next(&mut self) -> BusMessage {
        let next = tokio::time::timeout(Duration::from_secs(60), self.bus.recv());
        next.await.unwrap()
    }

    async fn publish(&mut self, target: &str, call: Call) -> Result<(Jid, Accepted), PublishError> {
        self.jobs += 1;
        let publish = Publish {
            jid: Jid::at(Moment(self.jobs)),
            target: WireTarget::new(TargetKind::Compound, TargetBody::Text(target.into())),
            call,
            purpose: Purpose::Job,
        };
        let accepted = self.master.publish(&publish).await?;
        Ok((publish.jid, accepted))
    }

    async fn returns(&mut self, count: usize) -> BTreeMap<String, Return> {
        let mut returns = BTreeMap::new();
        while returns.len() < count {
            if let BusMessage::Event(event) = self.next().await
                && let EventKind::Returned(it) = &event.kind
            {
                returns.insert(it.id.to_string(), it.clone());
            }
        }
        returns
    }

    async fn ask(&mut self, id: &str, fun: &str, arg: &str) -> Value {
        let call = Call::new(fun, [arg.into()]);
        let (jid, _) = self.publish(id, call).await.unwrap();
        let answer = self.returns(1).await.remove(id).unwrap();
        assert_eq!(answer.jid, jid);
        (*answer.value).clone()
    }
}

#[tokio::test]
async fn the_master_forecasts_from_its_cache_and_minions_decide() {
    for (release, expected) in [
        ("3006.9", ["db1", "web1", "web2"].as_slice()),
        ("3006.29", &["db1", "web1"]),
        ("3008.4", &["db1", "web1"]),
    ] {
        let sim = Sim::start(&format!(
            "release = '{release}'\n{FOUR}
            [[minions]]\nids = ['web2']\ncache = 'missing'
            [[minions]]\nids = ['db1']\ncached_grains.os = 'Rocky'"
        ));
        let mut client = Client::of(&sim).await;
        let published = client.publish("G@os:Rocky", Call::new(PING, [])).await;
        let (jid, accepted) = published.unwrap();
        assert_eq!(
            accepted.minions.iter().map(|id| &**id).collect::<Vec<_>>(),
            expected
        );
        assert!(client.returns(2).await.keys().eq(["web1", "web2"]));
        assert_eq!(sim.ran(PING), ["web1", "web2"]);
        assert_eq!(
            client.ask("db1", "match.compound", "G@os:Rocky").await,
            false.into()
        );
        assert_eq!(
            client
                .master
                .job(&jid)
                .await
                .unwrap()
                .unwrap()
                .returns
                .len(),
            2
        );
    }
}

#[tokio::test]
async fn a_job_is_found_while_it_runs_and_its_return_waits_for_the_master() {
    let rule = "[[minions]]\nids = ['web1']\nrules = [{ fun = 'cmd.run', fate = 'hangs' }]";
    let sim = Sim::start(&format!("{FOUR}{rule}"));
    let mut client = Client::of(&sim).await;
    let call = Call::new("cmd.run", ["echo hi".into()]);
    let (jid, _) = client.publish("web1", call).await.unwrap();
    let found = client.ask("web1", FIND_JOB, jid.as_str()).await;
    assert_eq!(found.text("fun"), Some("cmd.run"));

    sim.act(Act::Master(Mode::Down));
    sim.act(Act::Finish("web1".into()));
    assert!(client.master.ping().await.is_err());
    assert!(
        client
            .master
            .job(&jid)
            .await
            .unwrap()
            .unwrap()
            .returns
            .is_empty()
    );
    sim.act(Act::Master(Mode::Up));
    client.master.ping().await.unwrap();
    let job = client.master.job(&jid).await.unwrap().unwrap();
    assert_eq!(*job.returns[0].value, "hi".into());
}

#[tokio::test]
async fn a_frozen_minion_runs_the_job_once_it_thaws_and_a_stopped_one_never() {
    let sim = Sim::start(FOUR);
    let mut client = Client::of(&sim).await;
    sim.act(Act::Freeze("web1".into()));
    sim.act(Act::Stop("web2".into()));
    client.publish("*", Call::new(PING, [])).await.unwrap();
    assert!(client.returns(2).await.keys().eq(["db1", "mac1"]));
    sim.act(Act::Start("web2".into()));
    sim.act(Act::Thaw("web1".into()));
    assert!(client.returns(1).await.keys().eq(["web1"]));
    assert_eq!(sim.ran(PING), ["db1", "mac1", "web1"]);
}

#[tokio::test]
async fn the_demo_has_its_fleet_and_its_past_jobs() {
    let sim = Sim::demo();
    let master = Master::open(sim.options()).await.unwrap();
    let keys = master.keys().await.unwrap();
    let counts = [&keys.accepted, &keys.pending, &keys.denied].map(|keys| keys.len());
    assert_eq!(counts, [300, 1, 1]);
    let jobs = master.jobs().await.unwrap();
    let past = jobs
        .jids()
        .iter()
        .map(|jid| jobs.load(jid).unwrap().unwrap());
    assert_eq!(past.filter(|job| job.call.fun == "state.apply").count(), 6);

    let folder = sim.dir().to_owned();
    assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
    drop(sim);
    assert!(!folder.exists());
}
