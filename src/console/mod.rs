//! The console's one event loop: it feeds the [`App`] messages, performs its effects, and draws.

mod input;
mod setup;
mod shutdown;
mod terminal;

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::time::Duration;

use crossterm::event::Event;
use futures_util::FutureExt;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep_until};

pub use self::setup::app;
use self::shutdown::{Reason, Shutdown};
use self::terminal::Terminal;
use crate::config::Rights;
use crate::session::target::PingFleet;
use crate::session::top::WatchTop;
use crate::session::{Command, Session, now};
use crate::signals::{self, Suspension};
use crate::ui::{App, Effect, Msg};

/// The shortest time between two frames that no key caused.
const FRAME: Duration = Duration::from_millis(16);
/// A message this soon after a key is probably its result, and is drawn at once.
const ANSWER: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Quit,
    /// By a signal, or because the terminal went away.
    Interrupted,
}

pub async fn run(session: &mut Session, app: App, rights: Rights) -> io::Result<End> {
    // Declared before the terminal, so that a panic is reported after that is restored.
    let mut shutdown = Shutdown::watch()?;
    let terminal = Terminal::open(app.settings().mouse)?;
    let (sender, inbox) = mpsc::unbounded_channel();
    tokio::spawn(PingFleet::AtStart.run(session.handle()));
    tokio::spawn(WatchTop.run(session.handle()));
    let mut console = Console {
        session,
        app,
        rights,
        terminal,
        sender,
        inbox,
        typed: Instant::now(),
        drawn: Instant::now(),
        draw_at: Some(Instant::now()),
        quitting: false,
    };
    console.run(&mut shutdown).await
}

struct Console<'a> {
    session: &'a mut Session,
    app: App,
    rights: Rights,
    terminal: Terminal,
    sender: UnboundedSender<Msg>,
    inbox: UnboundedReceiver<Msg>,
    typed: Instant,
    drawn: Instant,
    /// `None` while the screen is up to date and nothing on it changes with time.
    draw_at: Option<Instant>,
    quitting: bool,
}

impl Console<'_> {
    async fn run(&mut self, shutdown: &mut Shutdown) -> io::Result<End> {
        let mut input = input::start()?;
        let mut suspensions = signals::suspensions();
        while !self.quitting {
            let draw_at = if self.terminal.is_ready() {
                self.draw_at
            } else {
                None
            };
            tokio::select! {
                biased;
                reason = shutdown.next() => return match reason {
                    Reason::Signal => Ok(End::Interrupted),
                    Reason::Panic => Err(io::Error::other("a bug in saltscope closed the console; please report it")),
                },
                Some(suspension) = suspensions.recv() => self.wait_until_resumed(suspension)?,
                event = input.recv() => match event.flatten() {
                    Some(event) => self.input(event)?,
                    None => return Ok(End::Interrupted),
                },
                written = self.terminal.written() => if written.is_err() {
                    return Ok(End::Interrupted);
                },
                () = until(draw_at) => if self.draw().is_err() {
                    return Ok(End::Interrupted);
                },
                Some(msg) = self.inbox.recv() => self.deliver(msg)?,
                () = self.session.next() => self.on_state_changed()?,
            }
        }
        Ok(End::Quit)
    }

    fn input(&mut self, event: Event) -> io::Result<()> {
        self.typed = Instant::now();
        self.deliver(Msg::Input(event))
    }

    fn deliver(&mut self, msg: Msg) -> io::Result<()> {
        let is_prompt = self.typed.elapsed() < ANSWER;
        self.draw_by(if is_prompt {
            self.drawn
        } else {
            self.drawn + FRAME
        });
        let effects = self.app.update(msg, self.session.state(), now());
        effects
            .into_iter()
            .try_for_each(|effect| self.perform(effect))
    }

    fn on_state_changed(&mut self) -> io::Result<()> {
        self.draw_by(self.drawn + FRAME);
        for problem in self.session.take_problems() {
            self.deliver(Msg::Problem(problem))?;
        }
        Ok(())
    }

    fn draw_by(&mut self, deadline: Instant) {
        self.draw_at = Some(
            self.draw_at
                .map_or(deadline, |earlier| earlier.min(deadline)),
        );
    }

    fn draw(&mut self) -> io::Result<()> {
        let now = now();
        for effect in self.app.observe(self.session.state(), now) {
            self.perform(effect)?;
        }
        let state = self.session.state();
        self.terminal
            .draw(|frame| self.app.draw(frame, state, now))?;
        self.drawn = Instant::now();
        self.draw_at = self.app.stale_in(state, now).map(|span| self.drawn + span);
        Ok(())
    }

    fn perform(&mut self, effect: Effect) -> io::Result<()> {
        // A send fails only after the console has quit.
        let sender = self.sender.clone();
        match effect {
            Effect::Run(task) => {
                let answer = task.run(self.session.handle());
                let mut task = Box::pin(async move { _ = sender.send(answer.await) });
                // Polled once here, so that commands reach the session in the order of the keys.
                if (&mut task).now_or_never().is_none() {
                    tokio::spawn(task);
                }
            }
            Effect::Compute(work) => {
                _ = tokio::task::spawn_blocking(move || _ = sender.send(work()))
            }
            Effect::Copy { what, text } => {
                self.terminal.copy(&text)?;
                _ = sender.send(Msg::Notice(format!(
                    "Sent {what} to the terminal's clipboard."
                )));
            }
            Effect::Save { path, bytes } => {
                let rights = self.rights;
                tokio::task::spawn_blocking(move || _ = sender.send(save(path, bytes, rights)));
            }
            Effect::Repaint => self.terminal.repaint()?,
            Effect::Suspend => self.suspend()?,
            Effect::Quit => self.quitting = true,
        }
        Ok(())
    }

    /// Signals the whole process group, as the terminal itself would. The terminal is given back
    /// first, since the shell takes it as soon as a parent such as `sudo` stops.
    fn suspend(&mut self) -> io::Result<()> {
        self.terminal.leave();
        Ok(kill(Pid::from_raw(0), Signal::SIGTSTP)?)
    }

    fn wait_until_resumed(&mut self, suspension: Suspension) -> io::Result<()> {
        self.terminal.leave();
        suspension.wait_until_resumed();
        self.draw_by(self.drawn);
        self.terminal.enter()
    }
}

/// Ready at once for a deadline that has passed, where a timer would round up to its next tick.
async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) if deadline <= Instant::now() => {}
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// Returns may hold secrets, so the file is private; and it is new, so that nothing is lost.
fn save(path: String, bytes: Arc<Vec<u8>>, rights: Rights) -> Msg {
    let in_home = path.strip_prefix("~/").zip(std::env::home_dir());
    let full = in_home.map_or_else(|| path.clone().into(), |(rest, home)| home.join(rest));
    let create = || {
        std::fs::File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&full)
    };
    match rights
        .apply_to(create)
        .flatten()
        .and_then(|mut file| file.write_all(&bytes))
    {
        Ok(()) => Msg::Notice(format!(
            "Saved {}.",
            std::path::absolute(&full).unwrap_or(full).display()
        )),
        Err(error) => {
            let why = format!("Cannot save {path}: {error}. Choose another name.");
            Msg::NotSaved { path, bytes, why }
        }
    }
}
