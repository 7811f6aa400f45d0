mod cases;
mod foreign;
mod properties;
mod sharing;

use std::time::Duration;

use super::plan::Participants;
use super::*;
use crate::engine::data::value::Value;
use crate::engine::protocol::publish::Call;

const EPOCH: Moment = Moment(1_800_000_000_000_000);

fn at(millis: u64) -> Moment {
    EPOCH + Duration::from_millis(millis)
}

fn ids(names: &str) -> Vec<MinionId> {
    names.split_whitespace().map(Into::into).collect()
}

/// A minion's rack is the first letter of its id.
fn plan_for(participants: Participants, settings: &Settings) -> Plan {
    let rack = |id: &str, _: &str| Some(Value::from(&id[..1]));
    Plan::new(
        Jid::at(EPOCH),
        "*".into(),
        Call::new("state.apply", []),
        participants,
        settings,
        rack,
    )
}

fn plan(confirmed: Vec<MinionId>, settings: &Settings) -> Plan {
    plan_for(
        Participants {
            confirmed,
            ..Participants::default()
        },
        settings,
    )
}
