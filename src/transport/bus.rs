//! A subscription to the master's events. A thread of its own always drains the source, so the
//! master never buffers for us; what the reader cannot keep up with is dropped, and said to be.
//! For the same reason the source is closed while the process is suspended.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::{Notify, oneshot};

use super::{Error, lock};
use crate::engine::protocol::event::Event;
use crate::signals;

/// The memory that waiting events may hold. A larger event is taken only when none waits.
const MAX_QUEUED_BYTES: usize = 192 << 20;
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub enum BusMessage {
    Up,
    Down(Error),
    /// By us, for a suspension. It says nothing of the master.
    Closed,
    Event(Arc<Event>),
    /// Why one bad or oversized event was left out.
    Skipped(String),
    /// Events are being held back on their way.
    Delayed,
    /// Events were lost before this point.
    Gap,
}

/// Dropping it closes the connection before `drop` returns.
#[derive(Debug)]
pub struct Bus {
    inbox: Arc<Inbox>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

#[derive(Debug, Default)]
struct Inbox {
    queue: Mutex<Queue>,
    filled: Notify,
}

#[derive(Debug, Default)]
struct Queue {
    messages: VecDeque<(BusMessage, usize)>,
    bytes: usize,
}

/// The end of a [`Bus`] that a source of events writes to.
#[derive(Debug)]
pub(super) struct Sink {
    inbox: Arc<Inbox>,
    /// What the reader was last told.
    link: Option<Result<(), Error>>,
    retry: Duration,
}

impl Bus {
    /// Calls `listen` again and again. It returns `Ok` when a stream that it opened has ended.
    pub(super) fn start(
        mut listen: impl AsyncFnMut(&mut Sink) -> Result<(), Error> + Send + 'static,
    ) -> Self {
        let inbox = Arc::<Inbox>::default();
        let mut sink = Sink {
            inbox: Arc::clone(&inbox),
            link: None,
            retry: FIRST_RETRY,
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
                suspension.sit_out();
            }
        };
        let thread = std::thread::Builder::new().name("bus".into()).spawn(read);
        if let Err(fault) = &thread {
            inbox.push(BusMessage::Down(cannot_start(fault)));
        }
        let running = thread.ok().map(|thread| (stop, thread));
        Self { inbox, running }
    }

    /// Cancel-safe.
    pub async fn recv(&mut self) -> BusMessage {
        loop {
            match self.try_recv() {
                Some(message) => return message,
                None => self.inbox.filled.notified().await,
            }
        }
    }

    pub fn try_recv(&mut self) -> Option<BusMessage> {
        let mut queue = lock(&self.inbox.queue);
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
    /// A stream is open. Whatever happened since the last attempt was missed.
    pub fn connected(&mut self) {
        let before = self.link.replace(Ok(()));
        if before != Some(Ok(())) {
            self.inbox.push(BusMessage::Up);
        }
        if before.is_some() {
            self.inbox.push(BusMessage::Gap);
        }
    }

    pub fn event(&mut self, event: Event) {
        self.retry = FIRST_RETRY;
        self.inbox.push(BusMessage::Event(Arc::new(event)));
    }

    pub fn delayed(&self) {
        self.inbox.push(BusMessage::Delayed);
    }

    pub fn skipped(&self, reason: String) {
        self.inbox.push(BusMessage::Skipped(reason));
    }

    /// Whatever `work` leaves open is closed with the runtime.
    fn on_own_runtime<T>(&mut self, work: impl AsyncFnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let runtime = runtime
            .inspect_err(|fault| self.down(cannot_start(fault)))
            .ok()?;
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
            tokio::time::sleep(self.retry).await;
            self.retry = LAST_RETRY.min(self.retry * 2);
        }
    }

    fn closed(&mut self) {
        self.link = None;
        self.inbox.push(BusMessage::Closed);
    }

    fn down(&mut self, error: Error) {
        let link = Some(Err(error.clone()));
        if self.link != link {
            self.link = link;
            self.inbox.push(BusMessage::Down(error));
        }
    }
}

impl Inbox {
    fn push(&self, message: BusMessage) {
        let bytes = weight(&message);
        let mut queue = lock(&self.queue);
        let full = queue.bytes > 0 && bytes > 0 && queue.bytes + bytes > MAX_QUEUED_BYTES;
        let (message, bytes) = if full {
            (BusMessage::Gap, 0)
        } else {
            (message, bytes)
        };
        let last = queue.messages.back().map(|(last, _)| last);
        if matches!((last, &message), (Some(BusMessage::Gap), BusMessage::Gap)) {
            return;
        }
        queue.bytes += bytes;
        queue.messages.push_back((message, bytes));
        drop(queue);
        self.filled.notify_one();
    }
}

fn cannot_start(fault: &std::io::Error) -> Error {
    Error::unreachable(format!(
        "cannot start reading the event bus: {fault}. Raise this user's limits"
    ))
}

/// News of the link weighs nothing, so it is never dropped.
fn weight(message: &BusMessage) -> usize {
    match message {
        BusMessage::Event(event) => event.weight(),
        BusMessage::Skipped(reason) => size_of::<BusMessage>() + reason.len(),
        BusMessage::Up
        | BusMessage::Down(_)
        | BusMessage::Closed
        | BusMessage::Delayed
        | BusMessage::Gap => 0,
    }
}
