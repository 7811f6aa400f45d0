//! Giving up at a signal, for work that leaves nothing running.

use super::Exit;
use crate::signals::Interrupts;

pub async fn cut_short<T>(
    interrupts: &mut Interrupts,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    tokio::select! {
        biased;
        () = interrupts.next() => Err(Exit::Interrupted.because("interrupted")),
        result = work => result,
    }
}

pub async fn or_interrupted<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    cut_short(&mut Interrupts::catch()?, work).await
}
