//! Signals, for the plain commands.

use nix::sys::signal::{Signal, raise};
use tokio::signal::unix::{self, SignalKind};

use super::Exit;
use crate::session::Session;

/// SIGINT, SIGTERM and SIGHUP, caught from the moment that this is made.
pub struct Interrupts([unix::Signal; 3]);

impl Interrupts {
    pub fn catch() -> std::io::Result<Self> {
        let [a, b, c] = [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
        ]
        .map(unix::signal);
        Ok(Self([a?, b?, c?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }

    /// Gives up on `work` at a signal. It is for work that leaves nothing running.
    pub async fn cut_short<T>(
        &mut self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            () = self.next() => Err(Exit::Interrupted.because("interrupted")),
            result = work => result,
        }
    }
}

pub async fn or_interrupted<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    Interrupts::catch()?.cut_short(work).await
}

/// Ctrl-Z, caught so that the bus can be closed first.
pub struct Suspensions(unix::Signal);

impl Suspensions {
    pub fn catch() -> std::io::Result<Self> {
        unix::signal(SignalKind::from_raw(Signal::SIGTSTP as i32)).map(Self)
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }

    /// Stops the process until it is continued.
    pub fn suspend(session: &mut Session) -> anyhow::Result<()> {
        session.suspend();
        raise(Signal::SIGSTOP)?;
        session.resume();
        Ok(())
    }
}
