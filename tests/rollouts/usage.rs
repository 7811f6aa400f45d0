//! Mistakes in a rollout's flags, against the demo.

use crate::support::Home;

#[test]
fn a_mistake_is_named_and_starts_nothing() {
    for (flags, exit, message) in [
        ("run * test.ping -b 0", 64, "at least one minion"),
        ("run * test.ping -b ten", 64, "such as 10%"),
        ("run * test.ping --subset 0", 64, "at least 1"),
        ("run * test.ping --batch-wait soon", 64, "number of seconds"),
        (
            "run * test.ping --failhard --max-failures 2",
            64,
            "cannot be used with",
        ),
        ("run * test.ping --check-deadline 5", 64, "--check"),
        ("run * test.ping -b 1 --async", 64, "--async"),
        ("run * test.ping -b 1 --read-only", 77, "read-only"),
        ("run * test.ping -t 1 --spread rakc", 64, "grain rakc"),
        ("resume", 2, "no unfinished rollout"),
        ("resume 20260102030405000000", 2, "neither your journals"),
    ] {
        let words: Vec<_> = flags.split(' ').collect();
        let output = Home::new().saltscope(&["--demo"]).args(&words).run();
        assert!(
            output.expect(exit).stderr.contains(message),
            "{flags}: {}",
            output.stderr
        );
    }
}
