//! Mistakes in the master's configuration.

use saltscope::engine::data::value::Value;
use saltscope::transport::ErrorKind;

use crate::support::Home;
use crate::support::transport::Folders;

#[tokio::test]
async fn an_include_that_salt_skips_is_named_with_its_line() {
    let folders = Folders::new();
    folders.write("conf/master.d/a.conf", "timeout: 1\ntimeout: 2\n");
    folders.write(
        "conf/master.d/b.conf",
        "gather_job_timeout: '3'\nnodegroups: {a: on}\n",
    );
    let master = folders.open().await.unwrap();
    let [warning] = master.warnings() else {
        panic!()
    };
    assert!(
        warning.contains("a.conf: line 2: the key `timeout` appears twice"),
        "{warning}"
    );
    let info = master.info();
    assert_eq!(
        (info.timeout, info.gather_job_timeout.unwrap().as_secs()),
        (None, 3)
    );
    assert_eq!(info.nodegroups.as_ref().unwrap()["a"], Value::Bool(true));
}

#[tokio::test]
async fn a_configuration_that_cannot_work_is_refused_with_its_cause() {
    let cases: [(&str, &[u8], &str); 6] = [
        ("conf/master", b"a: [\n", "master: line"),
        ("conf/master", b"\xff\xfea\0:\0", "not saved as UTF-8"),
        (
            "conf/master.d/a.conf",
            b"include: '*.conf'",
            "includes itself",
        ),
        (
            "conf/master.d/a.conf",
            b"ret_port: 70000",
            "`ret_port` to 70000. Make it a port number",
        ),
        ("conf/master.d/a.conf", b"cachedir: [a]", "Make it a path"),
        (
            "conf/master.d/a.conf",
            b"transport: raet",
            "Make it zeromq, tcp or ws",
        ),
    ];
    for (name, text, cause) in cases {
        let folders = Folders::new();
        folders.write(name, text);
        let error = folders.open().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn with_no_master_it_says_where_it_looked_and_offers_the_demo() {
    let (home, folders) = (Home::new(), Folders::new());
    let unnamed = home.saltscope(&["match", "*"]).run();
    assert!(
        unnamed
            .expect(78)
            .stderr
            .contains("no-salt: looked for master and master.d/*.conf")
    );
    std::fs::remove_dir_all(folders.path("pki")).unwrap();
    let unused = home
        .saltscope(&["match", "*", "-c", folders.path("conf").to_str().unwrap()])
        .run();
    assert!(
        unused
            .expect(69)
            .stderr
            .contains(folders.path("pki").to_str().unwrap())
    );
    assert!(unnamed.stderr.contains("--demo") && unused.stderr.contains("--demo"));
}
