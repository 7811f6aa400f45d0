//! The signals that end or stop the process.

use std::io;
use std::sync::{Mutex, PoisonError, mpsc};

use nix::sys::signal::{SigSet, Signal, raise};
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// A signal reaches the whole process, so its listeners are the whole process's too.
static LISTENERS: Mutex<Vec<UnboundedSender<Suspension>>> = Mutex::new(Vec::new());

/// SIGINT, SIGTERM and SIGHUP, caught from the moment that this is made.
pub struct Interrupts([unix::Signal; 3]);

/// The process is about to be stopped, and waits for whoever holds this.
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
    pub fn sit_out(self) {
        drop(self.ready);
        let _ = self.continued.recv();
    }
}

/// For whoever holds something that a stopped process must not: the bus, or the terminal.
pub fn suspensions() -> UnboundedReceiver<Suspension> {
    let (listener, suspensions) = unbounded_channel();
    let mut listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
    listeners.retain(|listener| !listener.is_closed());
    listeners.push(listener);
    suspensions
}

/// Makes Ctrl-Z wait for the listeners. Call it before any thread starts: they inherit the mask.
///
/// The signal is blocked rather than caught, so that it keeps its own effect. That includes having
/// none where no shell could continue us, as under `ssh -t`.
pub fn defer_suspensions() -> io::Result<()> {
    let stop = SigSet::from(Signal::SIGTSTP);
    stop.thread_block()?;
    let serve = move || -> nix::Result<()> {
        loop {
            stop.wait()?;
            let _held_until_continued = hold_listeners();
            stop.thread_unblock()?;
            raise(Signal::SIGTSTP)?;
            stop.thread_block()?;
        }
    };
    let thread = std::thread::Builder::new().name("suspension".into());
    thread.spawn(serve).map(drop)
}

/// Returns once each listener sits out the suspension, which it does until the result is dropped.
fn hold_listeners() -> Vec<mpsc::Sender<()>> {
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
