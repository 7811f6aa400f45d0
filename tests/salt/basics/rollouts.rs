//! Health checks, and two rollouts on the same minions.

use crate::lab::{HeldJob, Lab, free_ports};
use crate::support::{Home, rows, wait_until, words};

pub fn a_check_that_reports_failure_does_not_pass(lab: &Lab) {
    let nothing_listens = format!("http.query http://127.0.0.1:{}/", free_ports(1));
    let cases = [
        (&*nothing_listens, None, "web1 failed yes unhealthy"),
        (
            "ps.pgrep no-such-process",
            None,
            "web1 failed yes unhealthy",
        ),
        ("grains.get nosuch", None, "web1 failed yes unhealthy"),
        ("cmd.retcode 'exit 3'", None, "web1 failed yes unhealthy"),
        ("cmd.run 'exit 0'", None, "web1 ok yes"),
        ("cmd.run_all 'exit 0'", None, "web1 ok yes"),
        ("grains.item os", Some("os:rock*"), "web1 ok yes"),
        (
            "grains.item os",
            Some("os:Debian"),
            "web1 failed yes unhealthy",
        ),
    ];
    for (check, pattern, row) in cases {
        let run = lab
            .json_run("run web1 test.true --check-deadline 1")
            .args(&["--check", check]);
        let flags = pattern.map_or(Vec::new(), |pattern| vec!["--check-returns", pattern]);
        assert_eq!(rows(&run.args(&flags).run().json()), [row], "{check}");
    }
}

pub fn another_accounts_rollout_is_found_through_the_job_cache(lab: &Lab) {
    let held = HeldJob::new(lab, "overlapped");
    let first = lab
        .saltscope(&["run", "web1", "cmd.run", &held.script(), "-b", "1"])
        .spawn();
    wait_until("the job has begun", || held.runs() > 0);
    let other = Home::new();
    let second = || {
        let conf = lab.conf();
        let line = words("run web1 cmd.run exit\t0 -b 1 -c");
        other.saltscope(&line).args(&[conf.to_str().unwrap()]).run()
    };
    let refused = second();
    held.release();
    first.finish().expect(0);
    refused.complains(75, "also includes web1");
    second().expect(0);
}
