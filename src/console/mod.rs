//! The console's one event loop: it feeds the [`App`] messages, performs its effects, and draws.

mod endings;
mod grains;
mod history;
mod host;
mod input;
mod job;
mod jobs;
mod launch;
mod rollout;
mod setup;
mod target;
mod terminal;

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::time::Duration;

use crossterm::event::Event;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep_until};

use self::endings::{Ending, Endings};
pub use self::host::{Host, Sender};
pub use self::setup::app;
use self::terminal::Terminal;
use crate::config::Rights;
use crate::session::{Changes, Session, now};
use crate::signals::{self, Suspension};
use crate::ui::screens::browse;
use crate::ui::{App, Effect, Msg, ScreenEffect};

/// The least time between frames that the world asks for.
const FRAME: Duration = Duration::from_millis(16);
/// A message this soon after a key is taken for its answer, and is drawn without waiting.
const ANSWER: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Quit,
    /// By a signal, or because the terminal went away.
    Interrupted,
}

/// Runs the console until it ends. `opening` is delivered first.
pub async fn run(
    session: &mut Session,
    app: App,
    opening: Vec<Msg>,
    rights: Rights,
) -> io::Result<End> {
    // Declared before the terminal, so that a panic is reported after that is restored.
    let mut endings = Endings::watch()?;
    let terminal = Terminal::open(app.settings().mouse)?;
    let (sender, inbox) = mpsc::unbounded_channel();
    session.state_mut().keeps_all_jobs = true;
    let runners = Runners::start(&Host {
        session,
        inbox: &sender,
    })?;
    let mut console = Console {
        session,
        app,
        rights,
        terminal,
        runners,
        sender,
        inbox,
        typed: Instant::now(),
        drawn: Instant::now(),
        draw_at: Some(Instant::now()),
        quitting: false,
    };
    for msg in opening {
        console.deliver(msg)?;
    }
    console.run(&mut endings).await
}

struct Console<'a> {
    session: &'a mut Session,
    app: App,
    rights: Rights,
    terminal: Terminal,
    runners: Runners,
    sender: UnboundedSender<Msg>,
    inbox: UnboundedReceiver<Msg>,
    typed: Instant,
    drawn: Instant,
    /// `None` while the screen is up to date and nothing on it changes with time.
    draw_at: Option<Instant>,
    quitting: bool,
}

struct Runners {
    target: target::Runner,
    jobs: jobs::Runner,
    rollout: rollout::Runner,
}

impl Console<'_> {
    async fn run(&mut self, endings: &mut Endings) -> io::Result<End> {
        let mut input = input::start()?;
        let mut suspensions = signals::suspensions();
        while !self.quitting {
            let draw_at = self.draw_at.filter(|_| self.terminal.is_ready());
            tokio::select! {
                biased;
                ending = endings.next() => return match ending {
                    Ending::Signal => Ok(End::Interrupted),
                    Ending::Panic => Err(io::Error::other("a fault in saltscope closed the console; please report it")),
                },
                Some(suspension) = suspensions.recv() => self.sit_out(suspension)?,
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
                notice = self.session.next() => self.notice(&notice),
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

    fn notice(&mut self, notice: &Changes) {
        self.draw_by(self.drawn + FRAME);
        let host = &mut Host {
            session: self.session,
            inbox: &self.sender,
        };
        notice
            .problems
            .iter()
            .for_each(|problem| host.send(Msg::Problem(problem.clone())));
        self.runners.target.notice(host);
        self.runners.rollout.notice(notice, host);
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
        let host = &mut Host {
            session: self.session,
            inbox: &self.sender,
        };
        match effect {
            Effect::Screen(effect) => self.runners.perform(effect, host),
            Effect::Copy { what, text } => {
                self.terminal.copy(&text)?;
                host.send(Msg::Notice(format!(
                    "Sent {what} to the terminal's clipboard."
                )));
            }
            Effect::Save { path, bytes } => {
                let rights = self.rights;
                host.spawn_blocking(move || save(path, bytes, rights));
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

    fn sit_out(&mut self, suspension: Suspension) -> io::Result<()> {
        self.terminal.leave();
        suspension.sit_out();
        self.draw_by(self.drawn);
        self.terminal.enter()
    }
}

impl Runners {
    fn start(host: &Host) -> io::Result<Self> {
        launch::start(host);
        Ok(Self {
            target: target::Runner::start(host)?,
            jobs: Default::default(),
            rollout: Default::default(),
        })
    }

    fn perform(&mut self, effect: ScreenEffect, host: &mut Host) {
        match effect {
            ScreenEffect::Target(effect) => self.target.perform(*effect, host),
            ScreenEffect::Browse(effect) => {
                let browse::Effect::Count(count) = *effect;
                host.spawn_blocking(|| count.answer());
            }
            ScreenEffect::Call(effect) => launch::call(*effect, host),
            ScreenEffect::Review(effect) => launch::review(*effect, host),
            ScreenEffect::Job(effect) => job::perform(*effect, host),
            ScreenEffect::Grains(effect) => grains::perform(*effect, host),
            ScreenEffect::Jobs(effect) => self.jobs.perform(*effect, host),
            ScreenEffect::Rollout(effect) => self.rollout.perform(*effect, host),
            ScreenEffect::Events(effect) => match *effect {},
        }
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
