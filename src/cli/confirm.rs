//! Asking the operator before a change.

use std::io::{self, Write};

use super::Exit;
use crate::session::Session;

/// Fails with `otherwise` unless the answer is yes. The session goes on meanwhile.
pub async fn ask(question: &str, otherwise: &str, session: &mut Session) -> anyhow::Result<()> {
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let mut read = tokio::task::spawn_blocking(|| io::stdin().lines().next());
    let answer = loop {
        tokio::select! {
            answer = &mut read => break answer?,
            () = session.next() => {}
        }
    };
    match answer
        .and_then(Result::ok)
        .map(|it| it.trim().to_lowercase())
        .as_deref()
    {
        Some("y" | "yes") => Ok(()),
        Some(_) => Err(Exit::Failed.because(otherwise)),
        None => Err(Exit::Usage.because(format!(
            "there was no answer, so {otherwise}; in a script, give --yes"
        ))),
    }
}
