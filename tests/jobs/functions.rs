//! Completion from what a real minion says of itself.

use saltscope::engine::call::functions::Catalog;
use saltscope::session::{Session, functions};
use saltscope::store::Store;
use saltscope::transport::{Master, Options};

use crate::support::Lab;

#[test]
fn a_real_minions_functions_are_fetched_and_remembered() {
    let lab = Lab::shared();
    lab.write("master/states/completed/by/name.sls", "");
    let store = Store::new(&lab.home().state_dir(), "lab", "root");
    assert_eq!(functions::remembered(&store), Catalog::default());

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let master = Master::open(Options::local(lab.conf())).await.unwrap();
        let mut session = Session::start(master, store.clone(), Default::default());
        session
            .run(functions::FetchFunctions("web1".into()))
            .await
            .unwrap();
    });

    let catalog = functions::remembered(&store);
    let first = |line: &str| catalog.complete(line, line.len()).candidates.remove(0).text;
    assert_eq!(first("hashutil.sha256"), "hashutil.sha256_digest");
    assert_eq!(first("file.replace ignore_if"), "ignore_if_missing=");
    assert_eq!(first("state.apply compbyna"), "completed.by.name");
    assert!(catalog.describe("test.ping").unwrap().doc.contains("ICMP"));
    // What the built-in list offers must exist, where a lab minion can load its module.
    for common in Catalog::default().functions() {
        let module = common.name.split('.').next().unwrap();
        let optional = ["pkg", "service", "system", "timezone"].contains(&module);
        assert!(
            optional || catalog.describe(&common.name).is_some(),
            "{}",
            common.name
        );
    }
}
