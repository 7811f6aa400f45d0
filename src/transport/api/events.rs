//! salt-api's event stream. Each event has a `tag:` line, and a `data:` line with the whole event.

use crate::engine::data::value::Value;
use crate::transport::frames::{BadEvent, MAX_EVENT_BYTES};

/// Joins the chunks of a response into lines.
#[derive(Default)]
pub struct Lines {
    line: Vec<u8>,
    /// The length of the current line. It keeps counting when the line is too long to store.
    length: usize,
}

impl Lines {
    /// Returns the tag and data of each event that `chunk` completes.
    pub fn feed(&mut self, chunk: &[u8]) -> Vec<Result<(String, Value), BadEvent>> {
        let mut events = Vec::new();
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.length += piece.len();
            if self.length <= MAX_EVENT_BYTES {
                self.line.extend(piece);
            }
            if piece.ends_with(b"\n") {
                let Self { line, length } = std::mem::take(self);
                events.extend(line.strip_prefix(b"data:").map(|json| match length {
                    ..=MAX_EVENT_BYTES => event(json),
                    _ => Err(BadEvent::TooLarge(length)),
                }));
            }
        }
        events
    }
}

fn event(json: &[u8]) -> Result<(String, Value), BadEvent> {
    let mut event =
        super::json::parse(json).map_err(|error| BadEvent::NotJson(error.to_string()))?;
    match (event.remove("tag"), event.remove("data")) {
        (Some(Value::Str(tag)), Some(data)) => Ok((tag, data)),
        _ => Err(BadEvent::NoTag),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_event_is_skipped_however_the_stream_is_cut() {
        let stream = b"retry: 400\ntag: a\ndata: {\"tag\": \"a\"\n\ntag: b\r\ndata: {\"tag\": \"b\", \"data\": 1}\r\n\r\n";
        for size in 1..stream.len() {
            let mut lines = Lines::default();
            let events: Vec<_> = stream.chunks(size).flat_map(|it| lines.feed(it)).collect();
            assert!(matches!(events[0], Err(BadEvent::NotJson(_))));
            assert_eq!(events[1..], [Ok(("b".into(), 1.into()))]);
        }
    }
}
