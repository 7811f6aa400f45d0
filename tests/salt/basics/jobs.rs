//! The list of jobs, and completion from a minion's own list of functions.

use saltscope::engine::call::functions::Catalog;
use saltscope::session::{Session, functions};
use saltscope::store::Store;
use saltscope::transport::{Master, Options};
use serde_json::json;

use crate::lab::Lab;
use crate::support::wait_until;

pub fn a_real_minions_functions_are_fetched_and_remembered(lab: &Lab) {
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
    let first = |line: &str| {
        catalog
            .complete(line, line.len(), &[])
            .candidates
            .remove(0)
            .text
    };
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

pub fn a_real_masters_jobs_are_listed_running_or_past(lab: &Lab) {
    let jobs = |flags: &[&str]| {
        lab.saltscope(&["jobs", "--out", "jsonl"])
            .args(flags)
            .run()
            .json_lines()
    };
    let text = "listed-by-saltscope";
    lab.salt(
        "salt",
        &[
            "web*",
            "cmd.run",
            &format!("echo {text}; exit 3"),
            "python_shell=True",
        ],
    );
    // The master fires a return before it writes it to the job cache.
    wait_until("both returns are in the job cache", || {
        jobs(&[text])[0]["summary"] == json!({"failed": 2})
    });
    assert_eq!(
        jobs(&[text, "--minion", "web2"])[0]["summary"],
        json!({"failed": 1})
    );
    assert!(jobs(&[text, "--minion", "db1"]).is_empty());

    let jid = lab.publish(&["db1", "test.sleep", "600"]);
    let running = || jobs(&[&jid, "--status", "running", "--minion", "db1"]);
    wait_until("db1 runs it", || !running().is_empty());
    assert_eq!(running()[0]["summary"], json!({"running": 1}));
    lab.saltscope(&["run", "db1", "saltutil.kill_job", &jid])
        .run()
        .expect(0);
    wait_until("it is over", || running().is_empty());
    assert_eq!(jobs(&[&jid, "sleep"])[0]["summary"], json!({"pending": 1}));
}
