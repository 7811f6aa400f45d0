//! `batch_safe_limit`, beside Salt's own command.

use crate::harness::Group;
use crate::lab::Lab;
use crate::support::words;

pub fn groups() -> Vec<Group> {
    vec![single!(the_safe_limit_starts_batches_as_in_salt)]
}

fn the_safe_limit_starts_batches_as_in_salt() {
    let lab = Lab::builder()
        .minions(&["web1", "web2"])
        .master_option("batch_safe_limit: 2")
        .master_option("batch_safe_size: 1")
        .start();
    let theirs = lab.salt("salt", &["*", "test.true"]).stdout;
    assert!(theirs.contains("switching to batch"), "{theirs}");
    let ours = lab.saltscope(&words("run * test.true")).run();
    assert!(
        ours.expect(0).stderr.contains("1 at a time"),
        "{}",
        ours.stderr
    );
}
