//! A subscription to the master's events. A thread of its own always drains the source, so the
//! master never buffers for us; what the reader cannot keep up with is dropped, and said to be.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::{Notify, oneshot};

use super::{Error, lock};
use crate::engine::event::{Event, EventKind};

/// The memory that waiting events may hold. A larger event is taken only when none waits.
const MAX_QUEUED_BYTES: usize = 192 << 20;
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub enum BusMessage {
    Up,
    Down(Error),
    Event(Arc<Event>),
    /// Why one bad or oversized event was left out.
    Skipped(String),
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
        let (stop, stopped) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let thread = runtime.and_then(|runtime| {
            std::thread::Builder::new()
                .name("bus".into())
                .spawn(move || {
                    let reconnecting = async {
                        loop {
                            if let Err(error) = listen(&mut sink).await {
                                sink.down(error);
                            }
                            tokio::time::sleep(sink.retry).await;
                            sink.retry = LAST_RETRY.min(sink.retry * 2);
                        }
                    };
                    runtime.block_on(async {
                        tokio::select! { _ = stopped => {}, _ = reconnecting => {} }
                    });
                    runtime.shutdown_background();
                })
        });
        if let Err(fault) = &thread {
            inbox.push(BusMessage::Down(Error::unreachable(format!(
                "cannot start a thread to read the event bus: {fault}. Raise this user's limits"
            ))));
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

    pub fn skipped(&self, reason: String) {
        self.inbox.push(BusMessage::Skipped(reason));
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

/// News of the link weighs nothing, so it is never dropped.
fn weight(message: &BusMessage) -> usize {
    match message {
        BusMessage::Event(event) => {
            let rest = match &event.kind {
                EventKind::Returned(returned) => returned.value.weight(),
                EventKind::Published(_) => event.data.weight(),
                _ => 0,
            };
            size_of::<Event>() + event.tag.len() + event.data.weight() + rest
        }
        BusMessage::Skipped(reason) => size_of::<BusMessage>() + reason.len(),
        BusMessage::Up | BusMessage::Down(_) | BusMessage::Gap => 0,
    }
}
