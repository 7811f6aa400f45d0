//! Splits the byte stream of the event bus into events. Each byte is read a bounded number of
//! times, and no memory is reserved for a length that a frame only declares.

use std::io::{self, ErrorKind::InvalidData};

use bytes::{Buf, Bytes, BytesMut};
use rmp::Marker;
use tokio_util::codec::Decoder;

use crate::engine::data::text;
use crate::engine::data::value::Value;

/// A larger event is skipped unread.
pub const MAX_EVENT_BYTES: usize = 128 << 20;
/// The limit for the bytes before a frame's body. In practice there are 17.
const MAX_HEADER_BYTES: usize = 1024;
const MAX_TAG_BYTES: usize = 4096;
/// After a frame of this size, the read buffer is freed.
const LARGE_BYTES: usize = 1 << 20;
/// The msgpack marker of a map with two entries. Any other frame starts with a length prefix.
const BARE_FRAME: u8 = 0x82;
const LENGTH_BYTES: usize = 4;

#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    /// `data` is undecoded msgpack, so a caller that wants only some tags can skip the rest.
    Event {
        tag: String,
        data: Bytes,
    },
    Skipped(BadEvent),
}

/// Why one event is skipped. The stream continues after it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadEvent {
    #[error("an event of {} MiB was over the limit of {} MiB", .0 >> 20, MAX_EVENT_BYTES >> 20)]
    TooLarge(usize),
    #[error("an event had no readable tag")]
    NoTag,
    #[error("the event {} is {cause}", text::line(.tag))]
    NotMsgpack { tag: String, cause: String },
    #[error("an event is not readable as JSON: {0}")]
    NotJson(String),
}

/// Decodes frames with or without a length prefix. Fails only if it cannot find the next frame.
#[derive(Debug, Default)]
pub struct Frames {
    /// How many bytes remain of a frame that is being skipped.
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
            return Ok(Some(Frame::Skipped(BadEvent::TooLarge(length))));
        }
        if buffer.len() < prefix + length {
            return Ok(None);
        }
        let frame = buffer.split_to(prefix + length).freeze().slice(prefix..);
        if length > LARGE_BYTES {
            *buffer = BytesMut::from(&buffer[..]);
        }
        Ok(event(&frame).or(Some(Frame::Skipped(BadEvent::NoTag))))
    }
}

/// Decodes the data of an event.
pub fn payload(tag: &str, data: &[u8]) -> Result<Value, BadEvent> {
    Value::from_msgpack(data).map_err(|error| BadEvent::NotMsgpack {
        tag: tag.into(),
        cause: error.to_string(),
    })
}

fn not_a_frame() -> io::Error {
    io::Error::new(InvalidData, "bytes that are not a Salt event")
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

/// Leaves `rest` empty if it fails because the input is incomplete.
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
