//! Stops at a signal. Only for work that leaves nothing running on minions.

use super::Exit;
use crate::signals::Interrupts;

pub async fn interruptible<T>(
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
    interruptible(&mut Interrupts::catch()?, work).await
}
