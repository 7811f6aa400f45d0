//! A job cache written by Salt's own returner, and then damaged.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use saltscope::engine::protocol::jid::Jid;

use crate::lab::python;
use crate::support::Output;
use crate::support::transport::Folders;

/// Three jobs, out of order, each with 600 returns. Prints their folders.
const WRITE_JOBS: &str = "
import os, sys, salt.config, salt.utils.jid
from salt.returners import local_cache as cache
cache.__opts__ = opts = salt.config.master_config(sys.argv[1])
ids = [f'web{n}' for n in range(600)]
for jid in sys.argv[2:]:
    cache.prep_jid(passed_jid=jid)
    load = {'jid': jid, 'fun': 'cmd.run', 'arg': ['id'], 'tgt': '*', 'user': 'ann', 'kwargs': {'token': 'hunter2'}}
    cache.save_load(jid, load, minions=ids)
    cache.save_minions(jid, ['far1'], syndic_id='relay')
    for n, id in enumerate(ids):
        cache.returner({'jid': jid, 'id': id, 'return': n, 'retcode': n % 2, 'success': True})
    print(salt.utils.jid.jid_dir(jid, os.path.join(opts['cachedir'], 'jobs'), opts['hash_type']))
";
const JIDS: [&str; 3] = [
    "20200102030405000002",
    "20200102030405000003",
    "20200102030405000001",
];

#[tokio::main(flavor = "current_thread")]
pub async fn jobs_are_listed_newest_first_and_damage_stops_nothing() {
    let folders = Folders::new();
    folders.write(
        "conf/master.d/a.conf",
        "hash_type: md5\norder_masters: True",
    );
    folders.write("cache/syndics/relay", "");
    let mut write = Command::new(python());
    write
        .args(["-c", WRITE_JOBS])
        .arg(folders.path("conf/master"))
        .args(JIDS);
    let written = Output::of(&mut write);
    let paths: Vec<_> = written
        .expect(0)
        .stdout
        .lines()
        .map(PathBuf::from)
        .collect();
    fs::write(paths[0].join("web7/return.p"), b"\xdc\xff").unwrap();
    fs::remove_file(paths[0].join("web8/return.p")).unwrap();
    fs::remove_file(paths[0].join("jid")).unwrap();
    fs::write(paths[1].join(".load.p"), b"\xc1").unwrap();
    folders.write("cache/jobs/00/nameless/.load.p", b"\x01");
    folders.write("cache/jobs/stray-file", "");

    let master = folders.open().await.unwrap();
    let [second, third, first] = JIDS.map(|jid| jid.parse::<Jid>().unwrap());
    let list = master.jobs().await.unwrap();
    assert_eq!(list.jids(), [third.clone(), second.clone(), first.clone()]);
    assert!(matches!(list.damaged(), [only] if only.contains("nameless/.load.p is damaged")));
    assert!(
        list.outline(&third)
            .unwrap_err()
            .to_string()
            .contains(".load.p is damaged")
    );
    let tally = list
        .outline(&first)
        .unwrap()
        .unwrap()
        .returned
        .tally(&Default::default());
    assert_eq!(
        (
            tally.total(),
            tally.count(saltscope::engine::job::Status::Failed)
        ),
        (600, 300)
    );

    let job = master.job(&second).await.unwrap().unwrap();
    assert_eq!((job.load.minions.len(), job.returns.len()), (601, 598));
    assert!(
        job.returns
            .iter()
            .all(|it| *it.id == format!("web{}", it.value.python_str()))
    );
    assert!(matches!(&job.damaged[..], [(id, why)] if &**id == "web7" && why.contains("return.p")));
    assert!(!format!("{job:?}").contains("hunter2"));
    assert!(
        master
            .job(&"20200102030405000009".parse().unwrap())
            .await
            .unwrap()
            .is_none()
    );
    assert_eq!(
        &*master.keys().await.unwrap().behind_syndic["far1"],
        "relay"
    );

    folders.write("conf/master.d/b.conf", "job_cache: False");
    let forgetful = folders.open().await.unwrap().job(&first).await.unwrap_err();
    assert!(
        forgetful.to_string().contains("keeps no returns"),
        "{forgetful}"
    );
}
