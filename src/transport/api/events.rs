//! salt-api's event stream: for each event a `tag:` line, and a `data:` line that holds it whole.

use crate::engine::data::value::Value;
use crate::transport::frames::{MAX_EVENT_BYTES, too_large};

/// Gathers lines from the chunks of a response.
#[derive(Default)]
pub struct Lines {
    line: Vec<u8>,
    /// Its length so far, which goes on growing once the line is too long to keep.
    length: usize,
}

impl Lines {
    /// The events that `chunk` completes: each one's tag and data, or why it is skipped.
    pub fn feed(&mut self, chunk: &[u8]) -> Vec<Result<(String, Value), String>> {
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
                    _ => Err(too_large(length)),
                }));
            }
        }
        events
    }
}

fn event(json: &[u8]) -> Result<(String, Value), String> {
    let mut event = super::json::parse(json)
        .map_err(|fault| format!("an event is not readable as JSON: {fault}"))?;
    match (event.remove("tag"), event.remove("data")) {
        (Some(Value::Str(tag)), Some(data)) => Ok((tag, data)),
        _ => Err("an event had no readable tag".into()),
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
            let events: Vec<_> = stream
                .chunks(size)
                .flat_map(|chunk| lines.feed(chunk))
                .collect();
            assert!(
                events[0]
                    .as_ref()
                    .unwrap_err()
                    .contains("not readable as JSON")
            );
            assert_eq!(events[1..], [Ok(("b".into(), 1.into()))]);
        }
    }
}
