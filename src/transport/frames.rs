//! Cutting the event bus into events. Each byte is looked at a bounded number of times, and a
//! declared length reserves no memory.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use rmp::Marker;
use tokio_util::codec::Decoder;

use crate::engine::data::text;
use crate::engine::data::value::Value;

/// A larger event is skipped unread.
pub const MAX_EVENT_BYTES: usize = 128 << 20;
/// The most that may stand before a frame's body, which is 17 bytes in practice.
const MAX_HEADER_BYTES: usize = 1024;
const MAX_TAG_BYTES: usize = 4096;
/// After a frame of this size the read buffer is given back.
const LARGE_BYTES: usize = 1 << 20;
/// msgpack for a map of two entries. A frame that starts otherwise has a length before it.
const BARE_FRAME: u8 = 0x82;
const LENGTH_BYTES: usize = 4;

#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    /// `data` is msgpack, left unread for those who want only some tags.
    Event { tag: String, data: Bytes },
    /// Why one event was left out.
    Skipped(String),
}

/// Reads both framings. It fails only where the next frame's start cannot be found.
#[derive(Debug, Default)]
pub struct Frames {
    /// What is left of a frame that is being skipped.
    discarding: usize,
}

enum Header {
    Incomplete,
    Invalid,
    Body { start: usize, length: usize },
}

impl Decoder for Frames {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        let discarded = self.discarding.min(buffer.len());
        buffer.advance(discarded);
        self.discarding -= discarded;

        let (prefix, length) = match buffer[..] {
            [BARE_FRAME, ..] => match header(buffer) {
                Header::Incomplete => return Ok(None),
                Header::Invalid => return Err(not_a_frame()),
                Header::Body { start, length } => (0, start + length),
            },
            [a, b, c, d, BARE_FRAME, ..] => {
                (LENGTH_BYTES, u32::from_be_bytes([a, b, c, d]) as usize)
            }
            [_, _, _, _, _, ..] => return Err(not_a_frame()),
            _ => return Ok(None),
        };
        if length > MAX_EVENT_BYTES {
            self.discarding = prefix + length;
            return Ok(Some(Frame::Skipped(too_large(length))));
        }
        if buffer.len() < prefix + length {
            return Ok(None);
        }
        let frame = buffer.split_to(prefix + length).freeze().slice(prefix..);
        if length > LARGE_BYTES {
            *buffer = BytesMut::from(&buffer[..]);
        }
        Ok(Some(event(&frame).unwrap_or_else(|| {
            Frame::Skipped("an event had no readable tag".into())
        })))
    }
}

pub(super) fn too_large(bytes: usize) -> String {
    format!(
        "an event of {} MiB was over the limit of {} MiB",
        bytes >> 20,
        MAX_EVENT_BYTES >> 20
    )
}

/// The map that an event carries, or why it is skipped.
pub fn payload(tag: &str, data: &[u8]) -> Result<Value, String> {
    Value::from_msgpack(data).map_err(|fault| format!("the event {} is {fault}", text::line(tag)))
}

fn not_a_frame() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        "bytes that are not a Salt event",
    )
}

fn event(frame: &Bytes) -> Option<Frame> {
    let Header::Body { start, length } = header(frame) else {
        return None;
    };
    let body = frame.get(start..start + length)?;
    let end = memchr::memmem::find(&body[..length.min(MAX_TAG_BYTES)], b"\n\n")?;
    Some(Frame::Event {
        tag: String::from_utf8_lossy(&body[..end]).into_owned(),
        data: frame.slice(start + end + 2..start + length),
    })
}

/// Finds the body of `{head: {...}, body: <bytes>}`.
fn header(frame: &[u8]) -> Header {
    let window = &frame[..frame.len().min(MAX_HEADER_BYTES)];
    let mut rest = window;
    match body_length(&mut rest) {
        Some(length) => Header::Body {
            start: window.len() - rest.len(),
            length,
        },
        None if rest.is_empty() && window.len() < MAX_HEADER_BYTES => Header::Incomplete,
        None => Header::Invalid,
    }
}

/// Leaves `rest` empty if it fails for want of bytes.
fn body_length(rest: &mut &[u8]) -> Option<usize> {
    expect(rest, b"\x82\xa4head")?;
    if expect(rest, b"\x80").is_none() {
        rmp_serde::from_read::<_, Value>(&mut *rest).ok()?;
    }
    expect(rest, b"\xa4body")?;
    let length = match Marker::from_u8(*rest.first()?) {
        Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => rmp::decode::read_bin_len(rest),
        _ => rmp::decode::read_str_len(rest),
    };
    Some(length.ok()? as usize)
}

fn expect(rest: &mut &[u8], bytes: &[u8]) -> Option<()> {
    let shared = rest.iter().zip(bytes).take_while(|(a, b)| a == b).count();
    *rest = &rest[shared..];
    (shared == bytes.len()).then_some(())
}
