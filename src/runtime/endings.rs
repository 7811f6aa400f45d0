//! What ends the console from outside its loop: a signal, or a panic on any thread.

use std::io::{self, Write};
use std::panic::{self, PanicHookInfo};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;

use crate::engine::text;

type Hook = Box<dyn Fn(&PanicHookInfo) + Send + Sync>;

/// Holds back a panic's message until dropped: on the alternate screen it would be wiped unread.
pub struct Endings {
    signals: [Signal; 3],
    panicked: watch::Receiver<Option<String>>,
    usual_hook: Option<Hook>,
}

pub enum Ending {
    Signal,
    Panic,
}

impl Endings {
    pub fn watch() -> io::Result<Self> {
        let [hangup, terminate, interrupt] = [
            SignalKind::hangup(),
            SignalKind::terminate(),
            SignalKind::interrupt(),
        ]
        .map(signal);
        let signals = [hangup?, terminate?, interrupt?];
        let (report, panicked) = watch::channel(None);
        let usual_hook = Some(panic::take_hook());
        panic::set_hook(Box::new(move |info| {
            report.send_modify(|first| *first = first.take().or(Some(info.to_string())));
        }));
        Ok(Self {
            signals,
            panicked,
            usual_hook,
        })
    }

    pub async fn next(&mut self) -> Ending {
        let [hangup, terminate, interrupt] = &mut self.signals;
        tokio::select! {
            _ = hangup.recv() => Ending::Signal,
            _ = terminate.recv() => Ending::Signal,
            _ = interrupt.recv() => Ending::Signal,
            _ = self.panicked.changed() => Ending::Panic,
        }
    }
}

impl Drop for Endings {
    fn drop(&mut self) {
        // A panicking thread may not set the hook.
        if let Some(hook) = self.usual_hook.take().filter(|_| !std::thread::panicking()) {
            panic::set_hook(hook);
        }
        if let Some(message) = &*self.panicked.borrow() {
            let _ = writeln!(io::stderr(), "saltscope {}", text::line(message));
        }
    }
}
