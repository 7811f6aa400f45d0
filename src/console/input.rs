//! Keys, pastes and resizes, read on a thread of their own.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use crossterm::event::{self, Event};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::sync::mpsc;

const MOST_WAITING: usize = 1024;
/// The thread must stop reading soon after the console closes, or it takes the shell's input.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Each event, and then `None` once the terminal has gone.
pub fn start() -> io::Result<mpsc::Receiver<Option<Event>>> {
    let (sender, events) = mpsc::channel(MOST_WAITING);
    let watcher = sender.clone();
    let read = move || {
        while !sender.is_closed() {
            if event::poll(POLL_INTERVAL).unwrap_or(true) {
                let _ = sender.blocking_send(event::read().ok());
            }
        }
    };
    // crossterm never reports the end of its input: it reads again and again.
    let watch = move || {
        wait_for_hangup();
        watcher.blocking_send(None)
    };
    let named = |name: &str| std::thread::Builder::new().name(name.into());
    named("input").spawn(read)?;
    named("hangup").spawn(watch)?;
    Ok(events)
}

fn wait_for_hangup() {
    let terminal = io::stdin();
    let mut errors_only = [PollFd::new(terminal.as_fd(), PollFlags::empty())];
    while poll(&mut errors_only, PollTimeout::NONE) == Err(Errno::EINTR) {}
}
