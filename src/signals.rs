//! The signals that end or stop the process.

use std::io;
use std::sync::{Mutex, PoisonError, mpsc};

use nix::sys::signal::{SigSet, Signal, raise};
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// This is global because a signal applies to the whole process.
static LISTENERS: Mutex<Vec<UnboundedSender<Suspension>>> = Mutex::new(Vec::new());

/// Catches SIGINT, SIGTERM and SIGHUP from the moment that it is created.
pub struct Interrupts([unix::Signal; 3]);

/// A notice that the process is about to be suspended. The suspension waits for its holder.
pub struct Suspension {
    ready: mpsc::Sender<()>,
    continued: mpsc::Receiver<()>,
}

impl Interrupts {
    pub fn catch() -> io::Result<Self> {
        Ok(Self([
            unix::signal(SignalKind::interrupt())?,
            unix::signal(SignalKind::terminate())?,
            unix::signal(SignalKind::hangup())?,
        ]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}

impl Suspension {
    /// Lets the process stop, and returns once it has been continued.
    pub fn wait_until_resumed(self) {
        drop(self.ready);
        let _ = self.continued.recv();
    }
}

/// Subscribes to suspensions, for code that must first release the bus or the terminal.
pub fn suspensions() -> UnboundedReceiver<Suspension> {
    let (listener, suspensions) = unbounded_channel();
    let mut listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
    listeners.retain(|listener| !listener.is_closed());
    listeners.push(listener);
    suspensions
}

/// Makes Ctrl-Z wait for the listeners. Call it before any thread starts: they inherit the mask.
///
/// The signal is blocked, not caught, so that it keeps its default behaviour. That includes doing
/// nothing when no shell could resume the process, as under `ssh -t`.
pub fn defer_suspensions() -> io::Result<()> {
    let stop = SigSet::from(Signal::SIGTSTP);
    stop.thread_block()?;
    let serve = move || -> nix::Result<()> {
        loop {
            stop.wait()?;
            let _held_until_continued = pause_listeners();
            stop.thread_unblock()?;
            raise(Signal::SIGTSTP)?;
            stop.thread_block()?;
        }
    };
    let thread = std::thread::Builder::new().name("suspension".into());
    thread.spawn(serve).map(drop)
}

/// Returns when every listener is ready. The listeners then block until the result is dropped.
fn pause_listeners() -> Vec<mpsc::Sender<()>> {
    let (ready, all_ready) = mpsc::channel();
    let listeners = LISTENERS
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .clone();
    let hold = |listener: UnboundedSender<Suspension>| {
        let (hold, continued) = mpsc::channel();
        let ready = ready.clone();
        let _ = listener.send(Suspension { ready, continued });
        hold
    };
    let holds = listeners.into_iter().map(hold).collect();
    drop(ready);
    let _ = all_ready.recv();
    holds
}
