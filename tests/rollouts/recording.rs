//! What happens while a wave's journal entry is on its way to the disk.

use std::time::Duration;

use saltscope::engine::data::time::Moment;
use saltscope::engine::protocol::jid::Jid;
use saltscope::engine::protocol::publish::Call;
use saltscope::engine::rollout::plan::Participants;
use saltscope::engine::rollout::{Amount, Mark, Plan, Settings, Step};
use saltscope::engine::state::rollouts::Blocker;
use saltscope::engine::state::{MasterState, Request};
use saltscope::engine::target::Target;

const START: Moment = Moment(1_767_323_045_000_000);

/// A rollout on two minions, whose first wave waits for the disk.
fn recording() -> (MasterState, Jid) {
    let mut state = MasterState::default();
    state.bus_up(START);
    let id = state.new_jid(START);
    let preview = state.query(Target::compound("web*")).preview();
    let participants = Participants {
        confirmed: vec!["web1".into(), "web2".into()],
        ..Participants::default()
    };
    let settings = Settings {
        window: Amount::Count(1),
        ..Settings::default()
    };
    let call = Call::new("test.true", []);
    state.start_rollout(
        Plan::of_preview(id.clone(), &preview, call, participants, &settings),
        START,
    );
    assert_eq!(requests(&mut state, 0), ["record"]);
    assert_eq!(requests(&mut state, 5), [""; 0]);
    (state, id)
}

/// The requests about waves, after a tick at this many seconds.
fn requests(state: &mut MasterState, seconds: u64) -> Vec<String> {
    let changes = state.take_changes();
    state.drive_rollouts(&changes, START + Duration::from_secs(seconds));
    let describe = |request| match request {
        Request::WriteJournal(write) => write.start.map(|_| "record".into()),
        Request::Publish(publish) => Some(format!("publish {}", publish.target)),
        Request::TraceWave(..) => Some("trace".into()),
        _ => None,
    };
    state
        .take_requests()
        .into_iter()
        .filter_map(describe)
        .collect()
}

fn waiting(state: &MasterState, id: &Jid) -> usize {
    state.rollouts.ours[id].rollout().count(Mark::Waiting)
}

#[test]
fn a_wave_is_published_once_it_is_on_disk() {
    let (mut state, id) = recording();
    state.wave_recorded(&id, Ok(Vec::new()), START);
    assert_eq!(requests(&mut state, 6), ["publish web1"]);
}

#[test]
fn a_wave_that_cannot_be_recorded_is_not_published_and_is_tried_again() {
    let (mut state, id) = recording();
    state.wave_recorded(&id, Err(Blocker::Journal("disk full".into())), START);
    assert_eq!(waiting(&state, &id), 2);
    assert_eq!(requests(&mut state, 6), ["record"]);
}

#[test]
fn a_pause_an_abort_or_an_interrupt_meanwhile_holds_the_wave_back() {
    let stops: [fn(&mut MasterState, &Jid); 4] = [
        |state, id| state.steer_rollout(id, vec![Step::Pause], START),
        |state, id| state.steer_rollout(id, vec![Step::Abort], START),
        |state, id| state.leave_rollout(id, "it was interrupted", START),
        |state, _| state.is_leaving = true,
    ];
    for stop in stops {
        let (mut state, id) = recording();
        stop(&mut state, &id);
        state.wave_recorded(&id, Ok(Vec::new()), START);
        assert_eq!(requests(&mut state, 6), [""; 0]);
        assert_eq!(waiting(&state, &id), 2);
    }
}
