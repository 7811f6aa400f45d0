//! The simulated master's sockets and clock.

use std::future::pending;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::time::Instant;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, UnixListener, UnixStream};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::task::JoinSet;
use zeromq::{RouterSocket, Socket, SocketRecv, SocketSend, ZmqMessage};

use super::description::Description;
use super::folders::LedgerEntry;
use super::master::Master;
use super::script::{Act, Mode};
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;

/// How many writes a reader of the bus may fall behind before it is cut off, as Salt would.
const BACKLOG: usize = 10_000;

pub struct Order {
    pub act: Act,
    pub done: Sender<io::Result<()>>,
}

pub struct Server {
    master: Master,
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
        let port = bound((Ipv4Addr::LOCALHOST, 0).into())?;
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

    pub fn config_dir(&self) -> PathBuf {
        self.master.folders.config_dir()
    }

    /// Serves until `orders` closes.
    pub fn run(self, orders: UnboundedReceiver<Order>) -> io::Result<()> {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().build()?.block_on(self.serve(orders))
    }

    async fn serve(mut self, mut orders: UnboundedReceiver<Order>) -> io::Result<()> {
        loop {
            let wait = self.master.next_due().map(|due| due.since(self.now()));
            let working = self.master.mode.works();
            let requests = self.requests.as_mut().filter(|_| working);
            tokio::select! {
                // A client that subscribes and then publishes must hear its own job.
                biased;
                Ok((stream, _)) = or_never(self.bus.as_ref().map(UnixListener::accept)) => {
                    self.subscribe(stream)?;
                }
                Some(_) = self.writers.join_next() => self.count_subscribers()?,
                order = orders.recv() => {
                    let Some(Order { act, done }) = order else { return Ok(()) };
                    self.master.advance(self.now())?;
                    let outcome = self.master.act(act);
                    drop(done.send(outcome.and(self.follow_master().await)));
                }
                Ok(request) = or_never(requests.map(SocketRecv::recv)) => self.answer(request).await?,
                () = or_never(wait.map(tokio::time::sleep)) => self.master.advance(self.now())?,
            }
            self.follow_master().await?;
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
            // The client may have given up and gone.
            drop(socket.send(message).await);
        }
        Ok(())
    }

    fn subscribe(&mut self, stream: UnixStream) -> io::Result<()> {
        let (sender, frames) = mpsc::channel(BACKLOG);
        self.subscribers.push(sender);
        self.writers.spawn(write_out(stream, frames));
        self.count_subscribers()
    }

    fn count_subscribers(&mut self) -> io::Result<()> {
        let count = self.writers.len();
        self.master
            .folders
            .record(|| LedgerEntry::Subscribers { count })
    }

    /// Sends what the master has fired, and opens or closes the sockets to suit its mode.
    async fn follow_master(&mut self) -> io::Result<()> {
        let frames = Bytes::from(std::mem::take(&mut self.master.outbox));
        if !frames.is_empty() {
            let keeps_up = |reader: &mpsc::Sender<Bytes>| reader.try_send(frames.clone()).is_ok();
            self.subscribers.retain(keeps_up);
        }
        if std::mem::take(&mut self.master.drops_subscribers) {
            self.subscribers.clear();
        }

        let mode = self.master.mode;
        if matches!(mode, Mode::Down | Mode::WithoutBus) {
            self.bus = None;
            self.subscribers.clear();
        } else if self.bus.is_none() {
            let path = self.master.folders.bus_socket();
            // Like Salt's, the file outlives its listener.
            drop(std::fs::remove_file(&path));
            self.bus = Some(UnixListener::bind(path)?);
        }

        if mode == Mode::Down {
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

fn bound(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(address)?;
    socket.set_reuseaddr(true)?;
    Ok(socket)
}

async fn or_never<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}

/// Ends when either side hangs up.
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
