//! One request and its reply in ZeroMQ's wire protocol, ZMTP 3.1 (<https://rfc.zeromq.org/spec/37/>).
//!
//! The zeromq crate drops a connection at its first PING, and Salt 3008 sends one every ten seconds.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::transport::frames::MAX_EVENT_BYTES;

const MORE: u8 = 1;
const LONG: u8 = 2;
const COMMAND: u8 = 4;
const READY: &[u8] = b"\x05READY";
const AS_REQ: &[u8] = b"\x0bSocket-Type\0\0\0\x03REQ";
const PING: &[u8] = b"\x04PING";
const PONG: &[u8] = b"\x04PONG";

/// No request is sent before this succeeds.
pub async fn handshake(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<()> {
    let mut greeting = [0; 64];
    greeting[..16].copy_from_slice(b"\xff\0\0\0\0\0\0\0\0\x7f\x03\x01NULL");
    stream.write_all(&greeting).await?;
    stream.read_exact(&mut greeting).await?;
    if greeting[0] != 0xff || greeting[10] < 3 {
        return Err(io::Error::other("it does not speak ZeroMQ"));
    }
    let ready = frame(COMMAND, &[READY, AS_REQ].concat());
    stream.write_all(&ready).await?;
    match read_frame(stream).await? {
        (flags, body) if flags & COMMAND != 0 && body.starts_with(READY) => Ok(()),
        _ => Err(io::Error::other("it refused the ZeroMQ handshake")),
    }
}

pub async fn request(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    message: &[u8],
) -> io::Result<Vec<u8>> {
    let frames = [frame(MORE, &[]), frame(0, message)].concat();
    stream.write_all(&frames).await?;
    loop {
        let (flags, body) = read_frame(stream).await?;
        if flags & (COMMAND | MORE) == 0 {
            return Ok(body);
        }
        if flags & COMMAND != 0 && body.starts_with(PING) {
            // A PING has two bytes of TTL, and then a context that the PONG must repeat.
            let context = body.get(PING.len() + 2..).unwrap_or_default();
            let pong = frame(COMMAND, &[PONG, context].concat());
            stream.write_all(&pong).await?;
        }
    }
}

fn frame(flags: u8, body: &[u8]) -> Vec<u8> {
    let long_length = (body.len() as u64).to_be_bytes();
    match u8::try_from(body.len()) {
        Ok(length) => [&[flags, length], body].concat(),
        Err(_) => [&[flags | LONG][..], &long_length, body].concat(),
    }
}

async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, Vec<u8>)> {
    let flags = stream.read_u8().await?;
    let length = if flags & LONG == 0 {
        stream.read_u8().await?.into()
    } else {
        stream.read_u64().await?
    };
    if length > MAX_EVENT_BYTES as u64 {
        return Err(io::Error::other("its reply is too large"));
    }
    let mut body = vec![0; length as usize];
    stream.read_exact(&mut body).await?;
    Ok((flags, body))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_ping_is_answered_and_the_wait_goes_on() {
        let (mut ours, mut theirs) = tokio::io::duplex(4096);
        let reply = vec![7; 300];
        let master = async {
            read_frame(&mut theirs).await.unwrap();
            assert_eq!(read_frame(&mut theirs).await.unwrap(), (0, b"hi".into()));
            let ping = frame(COMMAND, b"\x04PING\0\0abc");
            theirs.write_all(&ping).await.unwrap();
            let pong = read_frame(&mut theirs).await.unwrap();
            assert_eq!(pong, (COMMAND, b"\x04PONGabc".into()));
            let frames = [frame(MORE, &[]), frame(0, &reply)].concat();
            theirs.write_all(&frames).await.unwrap();
        };
        let (got, ()) = tokio::join!(request(&mut ours, b"hi"), master);
        assert_eq!(got.unwrap(), reply);
    }
}
