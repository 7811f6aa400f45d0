//! The terminal: taking it, writing to it without ever waiting for it, and giving it back.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;

use crossterm::clipboard::CopyToClipboard;
use crossterm::cursor::Show;
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
};
use crossterm::queue;
use crossterm::style::{Attribute, SetAttribute};
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen,
    LeaveAlternateScreen,
};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use tokio::sync::oneshot;

/// How long a stalled terminal may delay an exit.
const TIMEOUT: Duration = Duration::from_secs(2);

/// Restores the terminal when dropped, so on a panic too.
pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<Outbox>>,
    outbox: Outbox,
    writer: mpsc::Sender<Chunk>,
    in_flight: Option<oneshot::Receiver<io::Result<()>>>,
    mouse: bool,
    is_taken: bool,
}

/// Bytes for the terminal, and a callback for when they are written.
type Chunk = (Vec<u8>, Box<dyn FnOnce(io::Result<()>) + Send>);

#[derive(Clone, Default)]
struct Outbox(Rc<RefCell<Vec<u8>>>);

impl Terminal {
    pub fn open(mouse: bool) -> io::Result<Self> {
        // A thread of its own, since a write blocks for as long as an SSH link stalls.
        let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let (writer, chunks) = mpsc::channel::<Chunk>();
        let write = move || {
            for (bytes, done) in chunks {
                done(output.write_all(&bytes));
            }
        };
        std::thread::Builder::new()
            .name("terminal".into())
            .spawn(write)?;

        let outbox = Outbox::default();
        let screen = ratatui::Terminal::new(CrosstermBackend::new(outbox.clone()))?;
        let mut terminal = Self {
            screen,
            outbox,
            writer,
            in_flight: None,
            mouse,
            is_taken: false,
        };
        terminal.enter()?;
        Ok(terminal)
    }

    pub fn enter(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        self.is_taken = true;
        queue!(self.outbox, EnterAlternateScreen, EnableBracketedPaste)?;
        if self.mouse {
            queue!(self.outbox, EnableMouseCapture)?;
        }
        self.repaint()
    }

    /// Undoes [`Terminal::enter`], as far as a terminal that may be gone allows.
    pub fn leave(&mut self) {
        if !std::mem::take(&mut self.is_taken) {
            return;
        }
        let reset = SetAttribute(Attribute::Reset);
        let _ = queue!(
            self.outbox,
            EndSynchronizedUpdate,
            DisableMouseCapture,
            DisableBracketedPaste,
            reset,
            LeaveAlternateScreen,
            Show
        );
        let (done, written) = mpsc::channel();
        self.send(move |result| drop(done.send(result)));
        let _ = written.recv_timeout(TIMEOUT);
        let _ = terminal::disable_raw_mode();
    }

    /// Forgets what is on screen, so that the next frame is whole.
    pub fn repaint(&mut self) -> io::Result<()> {
        self.screen.resize(self.screen.size()?.into())
    }

    /// OSC 52, which crosses SSH. It goes out with the next frame.
    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        queue!(self.outbox, CopyToClipboard::to_clipboard_from(text))
    }

    /// False while the last frame is still being written, so that frames never queue up.
    pub fn is_ready(&self) -> bool {
        self.is_taken && self.in_flight.is_none()
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        queue!(self.outbox, BeginSynchronizedUpdate)?;
        self.screen.draw(render)?;
        queue!(self.outbox, EndSynchronizedUpdate)?;
        let (done, written) = oneshot::channel();
        self.send(move |result| drop(done.send(result)));
        self.in_flight = Some(written);
        Ok(())
    }

    /// Waits until the terminal has taken the frame on its way, or for ever. Cancel-safe.
    pub async fn written(&mut self) -> io::Result<()> {
        let Some(written) = &mut self.in_flight else {
            return std::future::pending().await;
        };
        let result = written.await.map_err(io::Error::other);
        self.in_flight = None;
        result?
    }

    fn send(&self, done: impl FnOnce(io::Result<()>) + Send + 'static) {
        // If the writer has ended, `done` is dropped, which its receiver treats as a failure.
        let _ = self.writer.send((self.outbox.0.take(), Box::new(done)));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.leave();
    }
}

impl Write for Outbox {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
