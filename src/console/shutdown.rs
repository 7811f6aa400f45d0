//! What ends the console from outside its loop: a signal, or a panic on any thread.

use std::io::{self, Write};
use std::panic::{self, PanicHookInfo};

use tokio::sync::watch;

use crate::engine::data::text;
use crate::signals::Interrupts;

type Hook = Box<dyn Fn(&PanicHookInfo) + Send + Sync>;

/// Holds back a panic's message until dropped: on the alternate screen nobody could read it.
pub struct Shutdown {
    interrupts: Interrupts,
    panicked: watch::Receiver<Option<String>>,
    usual_hook: Option<Hook>,
}

pub enum Reason {
    Signal,
    Panic,
}

impl Shutdown {
    pub fn watch() -> io::Result<Self> {
        let interrupts = Interrupts::catch()?;
        let (report, panicked) = watch::channel(None);
        let usual_hook = Some(panic::take_hook());
        panic::set_hook(Box::new(move |info| {
            report.send_modify(|first| *first = first.take().or(Some(info.to_string())));
        }));
        Ok(Self {
            interrupts,
            panicked,
            usual_hook,
        })
    }

    pub async fn next(&mut self) -> Reason {
        tokio::select! {
            () = self.interrupts.next() => Reason::Signal,
            _ = self.panicked.changed() => Reason::Panic,
        }
    }
}

impl Drop for Shutdown {
    fn drop(&mut self) {
        // A panicking thread may not set the hook.
        if !std::thread::panicking()
            && let Some(hook) = self.usual_hook.take()
        {
            panic::set_hook(hook);
        }
        if let Some(message) = &*self.panicked.borrow() {
            let _ = writeln!(io::stderr(), "saltscope {}", text::line(message));
        }
    }
}
