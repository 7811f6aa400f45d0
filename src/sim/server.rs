//! The simulated master's sockets and clock.

use std::future::pending;
use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::mpsc::Sender;
use std::time::Instant;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, UnixListener, UnixStream};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::task::JoinSet;
use zeromq::{RouterSocket, Socket, SocketRecv, SocketSend, ZmqMessage};

use super::description::Description;
use super::master::Master;
use super::script::{Act, Mode};
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;

/// How many writes a bus subscriber may fall behind before it is disconnected, as in Salt.
const BACKLOG: usize = 10_000;

pub struct ControlRequest {
    pub act: Act,
    pub done: Sender<io::Result<()>>,
}

pub struct Server {
    pub master: Master,
    clock: (Instant, Moment),
    /// Bound but never listening, so that the port stays ours while the master is down.
    port: TcpSocket,
    requests: Option<RouterSocket>,
    bus: Option<UnixListener>,
    subscribers: Vec<mpsc::Sender<Bytes>>,
    writers: JoinSet<()>,
}

impl Server {
    pub fn new(root: &Path, fleet: Description) -> io::Result<Self> {
        let clock = (Instant::now(), jiff::Timestamp::now().into());
        let port = TcpSocket::new_v4()?;
        port.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        port.set_reuseaddr(true)?;
        Ok(Self {
            master: Master::new(root, port.local_addr()?.port(), fleet, clock.1)?,
            clock,
            port,
            requests: None,
            bus: None,
            subscribers: Vec::new(),
            writers: JoinSet::new(),
        })
    }

    /// Serves until the control channel closes.
    pub fn run(self, control: UnboundedReceiver<ControlRequest>) -> io::Result<()> {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().build()?.block_on(self.serve(control))
    }

    async fn serve(mut self, mut control: UnboundedReceiver<ControlRequest>) -> io::Result<()> {
        loop {
            let wait = self.master.next_due().map(|due| due.since(self.now()));
            let is_responsive = self.master.mode.is_responsive();
            let requests = if is_responsive {
                self.requests.as_mut()
            } else {
                None
            };
            tokio::select! {
                // A client that subscribes and then publishes must receive its own job's events.
                biased;
                Ok((stream, _)) = or_pending(self.bus.as_ref().map(UnixListener::accept)) => {
                    let (sender, frames) = mpsc::channel(BACKLOG);
                    self.subscribers.push(sender);
                    self.writers.spawn(write_out(stream, frames));
                }
                Some(_) = self.writers.join_next() => {}
                request = control.recv() => {
                    let Some(ControlRequest { act, done }) = request else { return Ok(()) };
                    self.master.advance(self.now())?;
                    let outcome = self.master.act(act);
                    drop(done.send(outcome.and(self.sync_sockets().await)));
                }
                Ok(request) = or_pending(requests.map(SocketRecv::recv)) => self.answer(request).await?,
                () = or_pending(wait.map(tokio::time::sleep)) => self.master.advance(self.now())?,
            }
            #[cfg(feature = "internals")]
            self.master.hooks.count_subscribers(self.writers.len())?;
            self.sync_sockets().await?;
        }
    }

    fn now(&self) -> Moment {
        self.clock.1 + self.clock.0.elapsed()
    }

    async fn answer(&mut self, mut message: ZmqMessage) -> io::Result<()> {
        let body = message.split_off(message.len() - 1);
        let request = body.get(0).and_then(|body| Value::from_msgpack(body).ok());
        self.master.advance(self.now())?;
        let reply = self.master.answer(&request.unwrap_or_default())?;
        if let Some((reply, socket)) = reply.zip(self.requests.as_mut()) {
            message.push_back(reply.to_msgpack().into());
            // The client may have timed out and disconnected.
            drop(socket.send(message).await);
        }
        Ok(())
    }

    /// Sends the queued events, and opens or closes the sockets to match the master's mode.
    async fn sync_sockets(&mut self) -> io::Result<()> {
        let frames = Bytes::from(std::mem::take(&mut self.master.pending_frames));
        if !frames.is_empty() {
            let keeps_up = |reader: &mpsc::Sender<Bytes>| reader.try_send(frames.clone()).is_ok();
            self.subscribers.retain(keeps_up);
        }
        #[cfg(feature = "internals")]
        if std::mem::take(&mut self.master.hooks.drops_subscribers) {
            self.subscribers.clear();
        }

        let mode = self.master.mode;
        if mode.is_down() || mode == Mode::WithoutBus {
            self.bus = None;
            self.subscribers.clear();
        } else if self.bus.is_none() {
            let path = self.master.folders.bus_socket();
            // As in Salt, the socket file remains after its listener closes.
            drop(std::fs::remove_file(&path));
            self.bus = Some(UnixListener::bind(path)?);
        }

        if mode.is_down() {
            if let Some(socket) = self.requests.take() {
                socket.close().await;
            }
        } else if self.requests.is_none() {
            let listener = TcpListener::bind(self.port.local_addr()?).await?;
            let mut socket = RouterSocket::new();
            let listening = socket.bind_listener(listener.into_std()?).await;
            listening.map_err(io::Error::other)?;
            self.requests = Some(socket);
        }
        Ok(())
    }
}

async fn or_pending<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}

/// Ends when either side closes the connection.
async fn write_out(mut stream: UnixStream, mut frames: mpsc::Receiver<Bytes>) {
    let (mut reader, mut writer) = stream.split();
    let write = async {
        while let Some(bytes) = frames.recv().await {
            if writer.write_all(&bytes).await.is_err() {
                break;
            }
        }
    };
    tokio::select! {
        () = write => {}
        _ = reader.read_u8() => {}
    }
}
