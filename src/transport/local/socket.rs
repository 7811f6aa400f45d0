//! The master's event socket.

use std::io::{self, ErrorKind::PermissionDenied};
use std::path::PathBuf;

use futures_util::StreamExt;
use tokio::io::AsyncRead;
use tokio::net::{TcpStream, UnixStream};
use tokio_util::codec::FramedRead;

use crate::engine::data::value::Value;
use crate::transport::Error;
use crate::transport::bus::Sink;
use crate::transport::error::error_text;
use crate::transport::frames::{self, BadEvent, Frame, Frames};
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
        let stream = self.open().await.map_err(|error| {
            let cause = error_text(&error);
            let problem = format!("cannot open the master's event bus, {self}: {cause}");
            match error.kind() {
                PermissionDenied => Error::not_permitted(format!(
                    "{problem}. Run saltscope with sudo, or join the group of that socket"
                )),
                _ => Error::unreachable(format!(
                    "{problem}. Check that salt-master is running (systemctl status salt-master)"
                )),
            }
        })?;
        Ok(Events::with_capacity(stream, Frames::default(), READ_BYTES))
    }

    async fn open(&self) -> io::Result<Box<dyn AsyncRead + Send + Unpin>> {
        Ok(match self {
            Self::Unix(path) => Box::new(UnixStream::connect(path).await?),
            Self::Tcp(port) => Box::new(TcpStream::connect(("127.0.0.1", *port)).await?),
        })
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

/// Passes each event to `deliver`, until the stream ends.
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
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                sink.skipped(format!("the bus sent {error}"));
            }
            Err(_) => {}
        }
    }
}

/// The next event with this tag, unless the stream ends first.
pub async fn wait_for(mut events: Events, wanted: &str) -> Option<Result<Value, BadEvent>> {
    loop {
        if let Frame::Event { tag, data } = events.next().await?.ok()?
            && tag == wanted
        {
            return Some(frames::payload(&tag, &data));
        }
    }
}
