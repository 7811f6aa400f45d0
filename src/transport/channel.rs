//! One request to the master's request port. Each has a socket of its own, closed when it ends,
//! so that nothing is ever delivered late or twice.

use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use zeromq::{ReqSocket, Socket, SocketRecv, SocketSend};

use super::Error;
use super::error::plain;
use super::settings::Settings;
use crate::engine::value::Value;

const CONNECT_DEADLINE: Duration = Duration::from_secs(4);
/// How long a ZeroMQ connect may take before we look for the reason.
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct Channel {
    /// `host:port`.
    pub address: String,
}

#[derive(Debug)]
pub enum Failure {
    NotSent(Error),
    /// The request may have been taken; holds what went wrong afterwards.
    Unanswered(String),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NotSent(error) => error,
            Failure::Unanswered(cause) => Self::unreachable(format!(
                "{cause}. It may be starting or overloaded: try again, or see its log"
            )),
        }
    }
}

impl Channel {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let host = match settings.text("interface").unwrap_or("0.0.0.0") {
            "0.0.0.0" => "127.0.0.1".to_owned(),
            "::" | "[::]" => "[::1]".to_owned(),
            host if host.contains(':') && !host.starts_with('[') => format!("[{host}]"),
            host => host.to_owned(),
        };
        Ok(Self {
            address: format!("{host}:{}", settings.port("ret_port", 4506)?),
        })
    }

    pub async fn request(&self, load: Value, deadline: Duration) -> Result<Value, Failure> {
        let envelope = Value::map([
            ("enc", "clear".into()),
            ("version", 3.into()),
            ("load", load),
        ]);
        let connected = timeout(CONNECT_DEADLINE, self.connect()).await;
        let mut socket = connected
            .unwrap_or_else(|_| Err(self.down("it does not complete a connection")))
            .map_err(Failure::NotSent)?;
        let exchange = async {
            socket.send(envelope.to_msgpack().into()).await?;
            socket.recv().await
        };
        let unanswered =
            |what: String| Failure::Unanswered(format!("the master at {} {what}", self.address));
        match timeout(deadline, exchange).await {
            Err(_) => Err(unanswered(format!(
                "gave no answer in {} s",
                deadline.as_secs()
            ))),
            Ok(Err(_)) => Err(unanswered("closed the connection without an answer".into())),
            Ok(Ok(reply)) => Value::from_msgpack(reply.get(0).map_or(&[], |frame| &frame[..]))
                .map_err(|fault| unanswered(format!("gave an answer that is {fault}"))),
        }
    }

    async fn connect(&self) -> Result<ReqSocket, Error> {
        let mut socket = ReqSocket::new();
        let endpoint = format!("tcp://{}", self.address);
        // ZeroMQ retries a refused connection in silence; a plain one reports it.
        let refusal = async {
            sleep(PATIENCE).await;
            TcpStream::connect(&self.address).await.err()
        };
        tokio::select! {
            connected = socket.connect(&endpoint) => {
                connected.map_err(|fault| self.down(&fault.to_string()))?;
            }
            Some(fault) = refusal => return Err(self.down(&plain(&fault))),
        }
        Ok(socket)
    }

    fn down(&self, cause: &str) -> Error {
        Error::unreachable(format!(
            "cannot reach the master at {}: {cause}. Check that salt-master is running (systemctl status salt-master)",
            self.address
        ))
    }
}
