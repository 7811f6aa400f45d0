//! Any bytes from the bus give the same frames however they are cut, and show as inert text.
#![no_main]

use std::sync::Arc;

use bytes::BytesMut;
use saltscope::engine::data::text;
use saltscope::engine::data::time::Moment;
use saltscope::engine::protocol::event::{Event, EventKind};
use saltscope::engine::results::returns;
use saltscope::engine::state::MasterState;
use saltscope::transport::frames::{self, Frame, Frames};
use tokio_util::codec::Decoder;

fn frames(bytes: &[u8], piece: usize) -> Vec<Frame> {
    let (mut decoder, mut buffer, mut frames) = (Frames::default(), BytesMut::new(), Vec::new());
    for piece in bytes.chunks(piece) {
        buffer.extend_from_slice(piece);
        loop {
            match decoder.decode(&mut buffer) {
                Ok(Some(frame)) => frames.push(frame),
                Ok(None) => break,
                Err(_) => return frames,
            }
        }
    }
    frames
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let whole = frames(bytes, usize::MAX);
    assert_eq!(whole, frames(bytes, 7));

    let mut state = MasterState::default();
    state.keeps_all_jobs = true;
    for frame in whole {
        let Frame::Event { tag, data } = frame else {
            continue;
        };
        let Ok(data) = frames::payload(&tag, &data) else {
            continue;
        };
        let event = Arc::new(Event::new(tag, data));
        if let EventKind::Returned(ret) = &event.kind {
            let body = returns::plain_outline(&ret.value).indented("");
            let headline = returns::headline(&ret.value);
            let mut lines = body.split('\n').chain([headline.as_str()]);
            assert!(!lines.any(|line| line.contains(text::is_active)));
        }
        state.on_event(event, Moment(1));
    }
});
