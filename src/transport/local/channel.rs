//! One request to the master's request port. Each has a socket of its own, closed when it ends,
//! so that nothing is ever delivered late or twice.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::zmtp;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::engine::data::value::Value;
use crate::transport::error::{Failure, plain};
use crate::transport::frames::MAX_EVENT_BYTES;
use crate::transport::settings::{self, Settings};
use crate::transport::{Error, tls};

const CONNECT_DEADLINE: Duration = Duration::from_secs(4);

const READ_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct Channel {
    /// `host:port`.
    address: String,
    transport: Transport,
    /// The master's certificate and key, under its `ssl` option.
    ssl: Option<(PathBuf, PathBuf)>,
}

#[derive(Debug)]
enum Transport {
    ZeroMq,
    Tcp,
    WebSocket,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

enum Connection {
    ZeroMq(TcpStream),
    Tcp(Box<dyn Stream>),
    WebSocket(Box<WebSocketStream<Box<dyn Stream>>>),
}

impl Channel {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let host = match settings.text("interface").unwrap_or("0.0.0.0") {
            "0.0.0.0" => "127.0.0.1".to_owned(),
            "::" | "[::]" => "[::1]".to_owned(),
            host if host.contains(':') && !host.starts_with('[') => format!("[{host}]"),
            host => host.to_owned(),
        };
        let transport = match settings.text("transport").unwrap_or("zeromq") {
            "zeromq" => Transport::ZeroMq,
            "tcp" => Transport::Tcp,
            "ws" => Transport::WebSocket,
            other => {
                return Err(settings::invalid(
                    "transport",
                    &other.into(),
                    "zeromq, tcp or ws",
                ));
            }
        };
        let ssl = settings
            .get("ssl")
            .and_then(|ssl| Some((ssl.text("certfile")?.into(), ssl.text("keyfile")?.into())));
        let address = format!("{host}:{}", settings.port("ret_port", 4506)?);
        Ok(Self {
            address,
            transport,
            ssl,
        })
    }

    pub async fn request(&self, load: Value, deadline: Duration) -> Result<Value, Failure> {
        let envelope = Value::map([
            ("enc", "clear".into()),
            ("version", 3.into()),
            ("load", load),
        ]);
        let connection = timeout(CONNECT_DEADLINE, self.connect()).await;
        let connection =
            connection.unwrap_or_else(|_| Err(self.down("it does not complete a connection")))?;
        let fault = match timeout(deadline, connection.exchange(envelope)).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(fault)) => format!("broke off without an answer ({})", plain(&fault)),
            Err(_) => format!("gave no answer in {} s", deadline.as_secs()),
        };
        Err(Failure::Unanswered(format!(
            "the master at {} {fault}",
            self.address
        )))
    }

    async fn connect(&self) -> Result<Connection, Error> {
        match self.transport {
            Transport::ZeroMq => self.zeromq().await.map(Connection::ZeroMq),
            Transport::Tcp => self.stream().await.map(Connection::Tcp),
            Transport::WebSocket => {
                let url = format!("ws://{}/ws", self.address);
                let opened = tokio_tungstenite::client_async(url, self.stream().await?).await;
                let (socket, _) = opened.map_err(|fault| self.down(&fault.to_string()))?;
                Ok(Connection::WebSocket(Box::new(socket)))
            }
        }
    }

    async fn zeromq(&self) -> Result<TcpStream, Error> {
        let mut stream = self.tcp().await?;
        zmtp::handshake(&mut stream)
            .await
            .map_err(|fault| self.down(&plain(&fault)))?;
        Ok(stream)
    }

    async fn tcp(&self) -> Result<TcpStream, Error> {
        let down = |fault| self.down(&plain(&fault));
        let stream = TcpStream::connect(&self.address).await.map_err(down)?;
        stream.set_nodelay(true).map_err(down)?;
        Ok(stream)
    }

    async fn stream(&self) -> Result<Box<dyn Stream>, Error> {
        let down = |fault| self.down(&plain(&fault));
        let stream = self.tcp().await?;
        let Some((certificate, key)) = &self.ssl else {
            return Ok(Box::new(stream));
        };
        let connector =
            TlsConnector::from(std::sync::Arc::new(tls::as_the_master(certificate, key)?));
        let name = ServerName::from(stream.peer_addr().map_err(down)?.ip());
        Ok(Box::new(
            connector.connect(name, stream).await.map_err(down)?,
        ))
    }

    fn down(&self, cause: &str) -> Error {
        Error::unreachable(format!(
            "cannot reach the master at {}: {cause}. Check that salt-master is running (systemctl status salt-master)",
            self.address
        ))
    }
}

impl std::fmt::Display for Channel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let transport = match self.transport {
            Transport::ZeroMq => "zeromq",
            Transport::Tcp => "tcp",
            Transport::WebSocket => "ws",
        };
        write!(formatter, "{} ({transport})", self.address)
    }
}

impl Connection {
    async fn exchange(self, envelope: Value) -> io::Result<Value> {
        let closed = || io::Error::other("the connection was closed");
        let reply: Bytes = match self {
            Self::ZeroMq(mut stream) => zmtp::request(&mut stream, &envelope.to_msgpack())
                .await?
                .into(),
            Self::WebSocket(mut socket) => {
                socket
                    .send(Message::binary(envelope.to_msgpack()))
                    .await
                    .map_err(io::Error::other)?;
                loop {
                    let message = socket.next().await.ok_or_else(closed)?;
                    if let Message::Binary(reply) = message.map_err(io::Error::other)? {
                        break reply;
                    }
                }
            }
            Self::Tcp(mut stream) => {
                let head = Value::map([("mid", 1.into())]);
                stream
                    .write_all(&Value::map([("head", head), ("body", envelope)]).to_msgpack())
                    .await?;
                stream.flush().await?;
                return unframed(stream).await?.remove("body").ok_or_else(closed);
            }
        };
        Value::from_msgpack(&reply).map_err(io::Error::other)
    }
}

/// Nothing but its own syntax says where this reply ends.
async fn unframed(mut stream: Box<dyn Stream>) -> io::Result<Value> {
    let mut bytes = Vec::new();
    loop {
        bytes.reserve(bytes.len().max(READ_BYTES));
        let ended = stream.read_buf(&mut bytes).await? == 0 || bytes.len() > MAX_EVENT_BYTES;
        match Value::from_msgpack(&bytes) {
            Ok(reply) => return Ok(reply),
            Err(_) if ended => return Err(io::ErrorKind::UnexpectedEof.into()),
            Err(_) => {}
        }
    }
}
