//! The real binary in a pseudo-terminal, and the screen that a user would see.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex, MutexGuard};

use nix::unistd::Pid;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{Home, Signal, eventually};

pub const ENTER: &str = "\r";
pub const TAB: &str = "\t";
/// As a key of its own. A bare ESC byte would join the next key as Alt.
pub const ESC: &str = "\x1b[27u";
pub const F1: &str = "\x1bOP";
pub const F2: &str = "\x1bOQ";
pub const F3: &str = "\x1bOR";
pub const F4: &str = "\x1bOS";
pub const F5: &str = "\x1b[15~";
pub const F6: &str = "\x1b[17~";

pub fn ctrl(letter: char) -> String {
    char::from(letter as u8 & 0x1f).into()
}

pub struct Console {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    seen: Arc<Mutex<Seen>>,
}

struct Seen {
    parser: vt100::Parser,
    bytes: Vec<u8>,
    closed: bool,
}

impl Console {
    /// `saltscope ARGS` at 120x40.
    pub fn start(home: &Home, args: &[&str]) -> Self {
        Self::spawn(Self::command(home, env!("CARGO_BIN_EXE_saltscope"), args))
    }

    pub fn command(home: &Home, program: &str, args: &[&str]) -> CommandBuilder {
        let mut command = CommandBuilder::new(program);
        command.args(args);
        command.cwd(home.path());
        command.env_clear();
        command.env("TERM", "xterm-256color");
        for (name, value) in home.env() {
            command.env(name, value);
        }
        command
    }

    pub fn spawn(command: CommandBuilder) -> Self {
        let pty = native_pty_system().openpty(size(120, 40)).unwrap();
        let child = pty.slave.spawn_command(command).unwrap();
        let parser = vt100::Parser::new(cells(40), cells(120), 0);
        let seen = Arc::new(Mutex::new(Seen {
            parser,
            bytes: Vec::new(),
            closed: false,
        }));
        let (mut output, shared) = (pty.master.try_clone_reader().unwrap(), seen.clone());
        std::thread::spawn(move || {
            let (mut buffer, mut parsed) = ([0; 1 << 16], 0);
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                let Seen { parser, bytes, .. } = &mut *shared.lock().unwrap();
                bytes.extend(&buffer[..count]);
                let end = parsed + whole_frames(&bytes[parsed..]);
                parser.process(&bytes[parsed..end]);
                parsed = end;
            }
            shared.lock().unwrap().closed = true;
        });
        let keyboard = pty.master.take_writer().unwrap();
        Self {
            child,
            master: pty.master,
            keyboard,
            seen,
        }
    }

    pub fn send(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Presses a key after a pause, as one must to start a job.
    pub fn decide(&mut self, key: &str) -> &mut Self {
        std::thread::sleep(std::time::Duration::from_millis(900));
        self.send(key)
    }

    /// Runs the action whose help fits `words`, through the palette.
    pub fn choose(&mut self, words: &str) -> &mut Self {
        self.send(&ctrl('o')).send(words).send(ENTER)
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.seen()
            .parser
            .screen_mut()
            .set_size(cells(rows), cells(columns));
        self.master.resize(size(columns, rows)).unwrap();
        self
    }

    pub fn screen(&self) -> String {
        let seen = self.seen();
        let rows: Vec<_> = seen.parser.screen().rows(0, u16::MAX).collect();
        rows.join("\n")
    }

    /// All that was written to the terminal.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.seen().bytes).into()
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        self.wait_until(text, |screen| screen.contains(text))
    }

    /// Waits for a line that holds all of `words`.
    #[track_caller]
    pub fn wait_for_row(&mut self, words: &[&str]) -> &mut Self {
        let holds_all = |row: &str| words.iter().all(|word| row.contains(word));
        self.wait_until(&words.join(" + "), |screen| screen.lines().any(holds_all))
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, done: impl Fn(&str) -> bool) -> &mut Self {
        let mut met = false;
        eventually(|| {
            let closed = self.seen().closed;
            met = done(&self.screen());
            met || closed
        });
        assert!(met, "timed out waiting for `{what}` on\n{}", self.screen());
        self
    }

    #[track_caller]
    pub fn wait_until_raw(&mut self, bytes: &str) -> &mut Self {
        assert!(eventually(|| self.raw().contains(bytes)), "no {bytes:?}");
        self
    }

    pub fn id(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        nix::sys::signal::kill(Pid::from_raw(self.id() as i32), signal).unwrap();
        self
    }

    /// Signals the job that a shell in this terminal is running.
    pub fn signal_foreground(&mut self, signal: Signal) {
        let job = Pid::from_raw(self.master.process_group_leader().unwrap());
        nix::sys::signal::killpg(job, signal).unwrap();
    }

    /// Stops reading from the terminal, as a stalled SSH link does, while `meanwhile` runs.
    pub fn stalled(&mut self, meanwhile: impl FnOnce(&mut Self)) {
        let seen = self.seen.clone();
        let _held = seen.lock().unwrap();
        meanwhile(self);
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for the exit code.
    #[track_caller]
    pub fn finish(&mut self) -> u32 {
        let ended = eventually(|| self.has_exited() && self.seen().closed);
        assert!(ended, "still running:\n{}", self.screen());
        self.child.wait().unwrap().exit_code()
    }

    /// Whether the terminal is as a shell expects it.
    pub fn is_restored(&self) -> bool {
        let cooked = self
            .master
            .get_termios()
            .is_some_and(|modes| format!("{:?}", modes.local_flags).contains("ICANON"));
        let seen = self.seen();
        let screen = seen.parser.screen();
        cooked
            && !screen.alternate_screen()
            && !screen.hide_cursor()
            && !screen.bracketed_paste()
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        if !self.has_exited() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

/// The emulator cannot wrap on a screen of one cell.
fn cells(count: u16) -> std::num::NonZeroU16 {
    count.max(2).try_into().unwrap()
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize {
        rows,
        cols,
        ..PtySize::default()
    }
}

/// How many bytes come before a frame that is still being written, which would show two screens at once.
fn whole_frames(bytes: &[u8]) -> usize {
    let last = |mark: &[u8]| bytes.windows(mark.len()).rposition(|it| it == mark);
    let (begun, ended) = (last(b"\x1b[?2026h"), last(b"\x1b[?2026l"));
    match begun {
        Some(start) if begun > ended => start,
        _ => bytes.len(),
    }
}
