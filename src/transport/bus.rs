//! A subscription to the master's events. A dedicated thread reads all the time, so the master
//! never buffers events for us, and it disconnects while the process is suspended. If the consumer
//! is too slow, events are dropped and a `Gap` reports the loss.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::Builder;
use tokio::sync::{Notify, oneshot};
use tracing::{debug, info};

use super::{Error, lock};
use crate::engine::protocol::event::Event;
use crate::signals;

/// The memory limit of the queue. A larger event is accepted only if the queue is empty.
const MAX_QUEUED_BYTES: usize = 192 << 20;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(50);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub enum BusMessage {
    Up,
    Down(Error),
    /// We disconnected because the process is being suspended. The master may be fine.
    Closed,
    Event(Arc<Event>),
    /// One bad or oversized event was skipped, for this reason.
    Skipped(String),
    /// A proxy is buffering the events.
    Delayed,
    /// Events were lost before this point.
    Gap,
}

/// Dropping it closes the connection before `drop` returns.
#[derive(Debug)]
pub struct Bus {
    shared: Arc<SharedQueue>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

#[derive(Debug, Default)]
struct SharedQueue {
    queue: Mutex<Queue>,
    filled: Notify,
}

#[derive(Debug, Default)]
struct Queue {
    messages: VecDeque<(BusMessage, usize)>,
    bytes: usize,
}

/// The writing end of a [`Bus`].
#[derive(Debug)]
pub(super) struct Sink {
    shared: Arc<SharedQueue>,
    /// The connection state that was last reported to the consumer.
    reported_state: Option<Result<(), Error>>,
    retry_delay: Duration,
}

impl Bus {
    /// Calls `listen` in a loop. `listen` returns `Ok` when a stream that it opened has ended.
    pub(super) fn start(
        mut listen: impl AsyncFnMut(&mut Sink) -> Result<(), Error> + Send + 'static,
    ) -> Self {
        let shared = Arc::<SharedQueue>::default();
        let mut sink = Sink {
            shared: Arc::clone(&shared),
            reported_state: None,
            retry_delay: MIN_RETRY_DELAY,
        };
        let (stop, mut stopped) = oneshot::channel();
        let mut suspensions = signals::suspensions();
        let read = move || {
            while let Some(suspension) = sink.on_own_runtime(async |sink| {
                tokio::select! {
                    _ = &mut stopped => None,
                    suspension = suspensions.recv() => suspension,
                    never = sink.keep_listening(&mut listen) => match never {},
                }
            }) {
                sink.closed();
                suspension.wait_until_resumed();
            }
        };
        let thread = std::thread::Builder::new().name("bus".into()).spawn(read);
        if let Err(error) = &thread {
            shared.push(BusMessage::Down(cannot_start(error)));
        }
        let running = thread.ok().map(|thread| (stop, thread));
        Self { shared, running }
    }

    /// Cancel-safe.
    pub async fn recv(&mut self) -> BusMessage {
        loop {
            match self.try_recv() {
                Some(message) => return message,
                None => self.shared.filled.notified().await,
            }
        }
    }

    pub fn try_recv(&mut self) -> Option<BusMessage> {
        let mut queue = lock(&self.shared.queue);
        let (message, bytes) = queue.messages.pop_front()?;
        queue.bytes -= bytes;
        Some(message)
    }
}

impl Drop for Bus {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Sink {
    /// Reports that a stream is open. After a reconnect it also reports a gap.
    pub fn connected(&mut self) {
        let before = self.reported_state.replace(Ok(()));
        if before != Some(Ok(())) {
            self.shared.push(BusMessage::Up);
        }
        if before.is_some() {
            self.shared.push(BusMessage::Gap);
        }
    }

    pub fn event(&mut self, event: Event) {
        self.retry_delay = MIN_RETRY_DELAY;
        self.shared.push(BusMessage::Event(Arc::new(event)));
    }

    pub fn delayed(&self) {
        self.shared.push(BusMessage::Delayed);
    }

    pub fn skipped(&self, reason: impl ToString) {
        self.shared.push(BusMessage::Skipped(reason.to_string()));
    }

    /// Runs `work` on a new runtime, whose shutdown closes any socket that `work` leaves open.
    fn on_own_runtime<T>(&mut self, work: impl AsyncFnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.inspect_err(|it| self.down(cannot_start(it))).ok()?;
        let result = runtime.block_on(work(self));
        runtime.shutdown_background();
        result
    }

    async fn keep_listening(
        &mut self,
        listen: &mut impl AsyncFnMut(&mut Self) -> Result<(), Error>,
    ) -> Infallible {
        loop {
            if let Err(error) = listen(self).await {
                self.down(error);
            }
            tokio::time::sleep(self.retry_delay).await;
            self.retry_delay = MAX_RETRY_DELAY.min(self.retry_delay * 2);
        }
    }

    fn closed(&mut self) {
        self.reported_state = None;
        self.shared.push(BusMessage::Closed);
    }

    fn down(&mut self, error: Error) {
        let reported_state = Some(Err(error.clone()));
        if self.reported_state != reported_state {
            self.reported_state = reported_state;
            self.shared.push(BusMessage::Down(error));
        }
    }
}

impl SharedQueue {
    fn push(&self, mut message: BusMessage) {
        let mut bytes = queued_size(&message);
        let mut queue = lock(&self.queue);
        if queue.bytes > 0 && bytes > 0 && queue.bytes + bytes > MAX_QUEUED_BYTES {
            (message, bytes) = (BusMessage::Gap, 0);
        }
        let last = queue.messages.back().map(|(last, _)| last);
        if matches!((last, &message), (Some(BusMessage::Gap), BusMessage::Gap)) {
            return;
        }
        log(&message);
        queue.bytes += bytes;
        queue.messages.push_back((message, bytes));
        drop(queue);
        self.filled.notify_one();
    }
}

/// Logs no event data and no error text, because either can hold a secret.
fn log(message: &BusMessage) {
    match message {
        BusMessage::Up => info!("bus connected"),
        BusMessage::Down(error) => info!(cause = ?error.kind(), "bus lost"),
        BusMessage::Closed => info!("bus closed while the process is suspended"),
        BusMessage::Delayed => info!("bus events are delayed"),
        BusMessage::Gap => info!("bus gap: events were missed"),
        BusMessage::Skipped(_) => debug!("bus event skipped"),
        BusMessage::Event(_) => {}
    }
}

fn cannot_start(error: &std::io::Error) -> Error {
    Error::unreachable(format!(
        "cannot start reading the event bus: {error}. Raise this user's limits"
    ))
}

/// Messages about the connection count as zero, so they are never dropped.
fn queued_size(message: &BusMessage) -> usize {
    match message {
        BusMessage::Event(event) => event.weight(),
        BusMessage::Skipped(reason) => size_of::<BusMessage>() + reason.len(),
        _ => 0,
    }
}
