//! Keeps our jobs from starting in salt-api at the same moment as another of our requests.
//!
//! After 3006.9, salt-api deletes and rewrites one key file as each request starts. If two start
//! together, one can fail with status 500. A read can be repeated, but a job cannot.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::RwLock;
use tokio::time::timeout;

/// By then a request is past that step, so a slow one holds up no other.
const START: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Turns(RwLock<()>);

impl Turns {
    pub async fn start_alone<T>(&self, request: impl Future<Output = T>) -> T {
        hold(self.0.write().await, request).await
    }

    pub async fn start_with_others<T>(&self, request: impl Future<Output = T>) -> T {
        hold(self.0.read().await, request).await
    }
}

async fn hold<T>(turn: impl Sized, request: impl Future<Output = T>) -> T {
    let mut request = pin!(request);
    if let Ok(answer) = timeout(START, &mut request).await {
        return answer;
    }
    drop(turn);
    request.await
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_job_waits_for_a_request_to_start_but_not_to_end() {
        let turns = Turns::default();
        let mut slow = pin!(turns.start_with_others(pending::<()>()));
        assert_eq!((&mut slow).now_or_never(), None);
        assert_eq!(turns.start_with_others(ready(1)).now_or_never(), Some(1));
        assert_eq!(turns.start_alone(ready(2)).now_or_never(), None);
        tokio::select! {
            () = slow => unreachable!(),
            answer = turns.start_alone(ready(3)) => assert_eq!(answer, 3),
        }
    }
}
