//! Any journal that opens gives a rollout that can be shown, and that starts only who is waiting.
#![no_main]

use saltscope::engine::data::time::Moment;
use saltscope::engine::protocol::jid::Jid;
use saltscope::engine::rollout::{Mark, Step};
use saltscope::store::journal::Recorded;

const NOW: Moment = Moment(1_800_000_000_000_000);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(Recorded { mut rollout, .. }) = Recorded::parse(bytes) else {
        return;
    };
    assert_eq!(
        Mark::ALL
            .map(|mark| rollout.count(mark))
            .iter()
            .sum::<usize>(),
        rollout.members().len()
    );
    drop((
        rollout.blocked_reason(),
        rollout.pace(NOW),
        rollout.plan().warnings(),
        rollout.parent_job("root", Vec::new(), NOW),
    ));
    if let Some(Step::Start { minions, .. }) = rollout.next_wave(NOW, || Jid::at(NOW)) {
        assert!(minions.len() + rollout.working() + rollout.held_by_silent() <= rollout.window());
        assert!(
            minions
                .iter()
                .all(|id| rollout.member(id).unwrap().mark() == Mark::Waiting)
        );
    }
});
