//! The master's event socket.

use std::io::ErrorKind::PermissionDenied;
use std::path::PathBuf;

use futures_util::StreamExt;
use tokio::io::AsyncRead;
use tokio::net::{TcpStream, UnixStream};
use tokio_util::codec::FramedRead;

use crate::engine::data::value::Value;
use crate::transport::Error;
use crate::transport::bus::Sink;
use crate::transport::error::plain;
use crate::transport::frames::{self, Frame, Frames};
use crate::transport::settings::Settings;

const READ_BYTES: usize = 64 << 10;

pub type Events = FramedRead<Box<dyn AsyncRead + Send + Unpin>, Frames>;

#[derive(Debug)]
pub enum EventSocket {
    Unix(PathBuf),
    /// A loopback port, under `ipc_mode: tcp`.
    Tcp(u16),
}

impl EventSocket {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        Ok(match settings.text("ipc_mode") {
            Some("tcp") => Self::Tcp(settings.port("tcp_master_pub_port", 4512)?),
            _ => Self::Unix(settings.sock_dir.join("master_event_pub.ipc")),
        })
    }

    pub async fn connect(&self) -> Result<Events, Error> {
        let stream: std::io::Result<Box<dyn AsyncRead + Send + Unpin>> = match self {
            Self::Unix(path) => UnixStream::connect(path)
                .await
                .map(|stream| Box::new(stream) as _),
            Self::Tcp(port) => {
                let stream = TcpStream::connect(("127.0.0.1", *port)).await;
                stream.map(|stream| Box::new(stream) as _)
            }
        };
        let stream = stream.map_err(|fault| {
            let problem = format!(
                "cannot open the master's event bus, {self}: {}",
                plain(&fault)
            );
            match fault.kind() {
                PermissionDenied => Error::not_permitted(format!(
                    "{problem}. Run saltscope with sudo, or join the group of that socket"
                )),
                _ => Error::unreachable(format!(
                    "{problem}. Check that salt-master is running (systemctl status salt-master)"
                )),
            }
        })?;
        Ok(FramedRead::with_capacity(
            stream,
            Frames::default(),
            READ_BYTES,
        ))
    }
}

impl std::fmt::Display for EventSocket {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Unix(path) => path.display().fmt(formatter),
            Self::Tcp(port) => write!(formatter, "127.0.0.1:{port}"),
        }
    }
}

/// Hands each event to `deliver`, until the stream ends.
pub async fn relay(
    mut events: Events,
    sink: &mut Sink,
    deliver: impl Fn(&mut Sink, String, Value),
) {
    sink.connected();
    while let Some(frame) = events.next().await {
        match frame {
            Ok(Frame::Event { tag, data }) => match frames::payload(&tag, &data) {
                Ok(data) => deliver(sink, tag, data),
                Err(reason) => sink.skipped(reason),
            },
            Ok(Frame::Skipped(reason)) => sink.skipped(reason),
            Err(fault) if fault.kind() == std::io::ErrorKind::InvalidData => {
                sink.skipped(format!("the bus sent {fault}"));
            }
            Err(_) => {}
        }
    }
}

/// The next event with this tag, unless the stream ends first.
pub async fn wait_for(mut events: Events, wanted: &str) -> Option<Result<Value, String>> {
    loop {
        match events.next().await?.ok()? {
            Frame::Event { tag, data } if tag == wanted => {
                return Some(frames::payload(&tag, &data));
            }
            _ => {}
        }
    }
}
