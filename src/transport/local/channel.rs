//! Requests to the master's request port. Each request has its own socket, which is closed
//! afterwards, so nothing is delivered late or twice.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use super::zmtp;
use crate::engine::data::value::Value;
use crate::transport::error::{RequestError, error_text};
use crate::transport::frames::MAX_EVENT_BYTES;
use crate::transport::settings::{self, Settings};
use crate::transport::{Error, tls};

/// A busy master takes the connection at once, but may be seconds late with its greeting.
const CONNECT_DEADLINE: Duration = Duration::from_secs(8);

const READ_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct Channel {
    /// `host:port`.
    address: String,
    transport: Transport,
    /// The master's certificate and key, under its `ssl` option.
    ssl: Option<(PathBuf, PathBuf)>,
}

#[derive(Debug, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
enum Transport {
    ZeroMq,
    Tcp,
    #[strum(serialize = "ws")]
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
        let name = settings.text("transport").unwrap_or("zeromq");
        let invalid = |_| settings::invalid("transport", &name.into(), "zeromq, tcp or ws");
        let transport = name.parse().map_err(invalid)?;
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

    pub async fn request(&self, load: Value, deadline: Duration) -> Result<Value, RequestError> {
        let envelope = Value::map([
            ("enc", "clear".into()),
            ("version", 3.into()),
            ("load", load),
        ]);
        let connection = timeout(CONNECT_DEADLINE, self.connect()).await;
        let connection =
            connection.unwrap_or_else(|_| Err(self.unreachable("the connection timed out")))?;
        let problem = match timeout(deadline, connection.exchange(envelope)).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(error)) => format!(
                "closed the connection without an answer ({})",
                error_text(&error)
            ),
            Err(_) => format!("did not answer within {} s", deadline.as_secs()),
        };
        let cause = format!("the master at {} {problem}", self.address);
        Err(RequestError::Unanswered(cause))
    }

    async fn connect(&self) -> Result<Connection, Error> {
        match self.transport {
            Transport::ZeroMq => {
                let mut stream = self.tcp().await?;
                let handshake = zmtp::handshake(&mut stream).await;
                handshake.map_err(|error| self.unreachable(&error_text(&error)))?;
                Ok(Connection::ZeroMq(stream))
            }
            Transport::Tcp => self.stream().await.map(Connection::Tcp),
            Transport::WebSocket => {
                let url = format!("ws://{}/ws", self.address);
                let opened = tokio_tungstenite::client_async(url, self.stream().await?).await;
                let (socket, _) = opened.map_err(|error| self.unreachable(&error.to_string()))?;
                Ok(Connection::WebSocket(Box::new(socket)))
            }
        }
    }

    async fn tcp(&self) -> Result<TcpStream, Error> {
        let unreachable = |error| self.unreachable(&error_text(&error));
        let stream = TcpStream::connect(&self.address)
            .await
            .map_err(unreachable)?;
        stream.set_nodelay(true).map_err(unreachable)?;
        Ok(stream)
    }

    async fn stream(&self) -> Result<Box<dyn Stream>, Error> {
        let unreachable = |error| self.unreachable(&error_text(&error));
        let stream = self.tcp().await?;
        let Some((certificate, key)) = &self.ssl else {
            return Ok(Box::new(stream));
        };
        let connector =
            TlsConnector::from(Arc::new(tls::with_master_certificate(certificate, key)?));
        let name = ServerName::from(stream.peer_addr().map_err(unreachable)?.ip());
        let stream = connector.connect(name, stream).await.map_err(unreachable)?;
        Ok(Box::new(stream))
    }

    fn unreachable(&self, cause: &str) -> Error {
        Error::unreachable(format!(
            "cannot reach the master at {}: {cause}. Check that salt-master is running (systemctl status salt-master)",
            self.address
        ))
    }
}

impl std::fmt::Display for Channel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} ({})", self.address, self.transport)
    }
}

impl Connection {
    async fn exchange(self, envelope: Value) -> io::Result<Value> {
        let closed = || io::Error::other("the connection was closed");
        let reply = match self {
            Self::ZeroMq(mut stream) => zmtp::request(&mut stream, &envelope.to_msgpack()).await?,
            Self::WebSocket(mut socket) => {
                let request = Message::binary(envelope.to_msgpack());
                socket.send(request).await.map_err(io::Error::other)?;
                loop {
                    let message = socket.next().await.ok_or_else(closed)?;
                    if let Message::Binary(reply) = message.map_err(io::Error::other)? {
                        break reply.into();
                    }
                }
            }
            Self::Tcp(mut stream) => {
                let head = Value::map([("mid", 1.into())]);
                let frame = Value::map([("head", head), ("body", envelope)]);
                stream.write_all(&frame.to_msgpack()).await?;
                stream.flush().await?;
                return read_unframed(stream)
                    .await?
                    .remove("body")
                    .ok_or_else(closed);
            }
        };
        Value::from_msgpack(&reply).map_err(io::Error::other)
    }
}

/// Reads a reply that has no length prefix: it is complete when it parses as msgpack.
async fn read_unframed(mut stream: Box<dyn Stream>) -> io::Result<Value> {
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
