//! What a failed publish proves, and what read-only mode forbids.

use std::fs;

use saltscope::engine::protocol::publish::PublishError;
use saltscope::transport::Master;

use crate::support::sim::{Act, FOUR, Mode, Sim};
use crate::support::transport::job;

#[tokio::test]
async fn not_sent_differs_from_unanswered_and_nothing_is_sent_twice() {
    let sim = Sim::start(&format!("config.publish_timeout = 3\n{FOUR}"));
    let master = Master::open(sim.options()).await.unwrap();
    let publish = async |id| master.publish(&job(id, "test.version")).await;
    assert_eq!(publish("nobody").await, Err(PublishError::NoMatch));

    sim.act(Act::SwallowReply);
    let unanswered = publish("db1").await;
    assert!(
        matches!(&unanswered, Err(PublishError::OutcomeUnknown(why)) if why.contains("saltscope triage 2"))
    );

    sim.act(Act::Master(Mode::Down));
    let refused = publish("mac1").await;
    assert!(
        matches!(&refused, Err(PublishError::NotSent(why)) if why.contains("connection refused")),
        "{refused:?}"
    );
    sim.act(Act::Master(Mode::Up));
    assert_eq!(publish("web1").await.unwrap().minions, ["web1".into()]);
    crate::support::wait_until("web1 runs it", || sim.ran("test.version").len() > 1);
    assert_eq!(sim.ran("test.version"), ["db1", "web1"]);
}

#[test]
fn read_only_publishes_nothing_and_no_flag_lifts_a_profiles() {
    let sim = Sim::start(FOUR);
    let settings = format!(
        "[profiles.prod]\nconfig_dir = {:?}\nread_only = true\n",
        sim.conf()
    );
    fs::create_dir_all(sim.home().config_dir()).unwrap();
    fs::write(sim.home().config_dir().join("config.toml"), settings).unwrap();
    let commands = [
        sim.saltscope(&["--read-only"]),
        sim.home().saltscope(&["--profile", "prod"]),
        sim.saltscope(&[]).env("SALTSCOPE_PROFILE", "prod"),
    ];
    for command in commands {
        let refused = command.args(&["run", "*", "test.ping"]).run();
        assert!(
            refused.expect(77).stderr.contains("read-only"),
            "{refused:?}"
        );
    }
    let profile = |args| {
        sim.home()
            .saltscope(&["--profile", "prod"])
            .args(args)
            .run()
    };
    assert_eq!(
        profile(&["match", "-G", "os:Debian", "--out", "ids"])
            .expect(0)
            .stdout,
        "db1\n"
    );
    profile(&["doctor"]).expect(0);
    assert_eq!(sim.published(), [""; 0]);
}

#[tokio::test]
async fn the_transport_itself_refuses_to_publish_when_read_only() {
    let sim = Sim::start(FOUR);
    let mut options = sim.options();
    options.read_only = true;
    let master = Master::open(options).await.unwrap();
    let refused = master.publish(&job("web1", "test.ping")).await;
    assert!(matches!(refused, Err(PublishError::NotPermitted(_))));
    assert!(master.ping().await.is_ok() && master.check_publishing().await.is_err());
    assert_eq!(sim.published(), [""; 0]);
}
