//! Standard output and standard error. Control characters in the text are escaped here.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::sync::{OnceLock, mpsc};

use crossterm::style::{Color, Stylize};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use tokio::sync::{oneshot, watch};

use crate::config::Settings;
use crate::engine::data::text;

/// Output, written in order by a thread of its own: a reader that stalls must not stall the job.
pub struct Out {
    pub colours: bool,
    /// `None` puts a JSON document on one line.
    pub json_indent: Option<usize>,
    writer: OnceLock<Writer>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    /// Standard output, or the file of [`Out::redirect`].
    Results,
    Stdout,
    Stderr,
}

struct Writer {
    queue: mpsc::Sender<Piece>,
    failure: watch::Receiver<Option<ErrorKind>>,
}

enum Piece {
    Text(Stream, String),
    Redirect(File, bool),
    Flush(oneshot::Sender<()>),
}

impl Out {
    pub fn new(settings: &Settings) -> Self {
        Self {
            colours: io::stdout().is_terminal() && !settings.no_colour,
            json_indent: Some(2),
            writer: OnceLock::new(),
        }
    }

    /// If the results replace what the file holds, it is emptied only when they begin.
    pub fn redirect(&self, file: File, replaces: bool) {
        self.send(Piece::Redirect(file, replaces));
    }

    pub fn begin_results(&self) {
        self.escaped(Stream::Results, String::new());
    }

    /// One line of results. Line breaks and controls in it become visible escapes.
    pub fn line(&self, line: impl AsRef<str>) {
        self.lines([line]);
    }

    pub fn lines(&self, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        self.lines_to(Stream::Results, lines);
    }

    pub fn lines_to(&self, stream: Stream, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut all = String::new();
        for line in lines {
            all.extend([&*text::line(line.as_ref()), "\n"]);
        }
        self.escaped(stream, all);
    }

    /// Whole lines that the caller has escaped.
    pub fn escaped(&self, stream: Stream, lines: String) {
        self.send(Piece::Text(stream, lines));
    }

    /// One line of which the middle is in `colour`, on a terminal that wants colours.
    pub fn coloured(&self, before: &str, middle: &str, colour: Color, after: &str) {
        let [before, middle, after] = [before, middle, after].map(text::line);
        let line = if self.colours {
            format!("{before}{}{after}\n", middle.with(colour))
        } else {
            format!("{before}{middle}{after}\n")
        };
        self.escaped(Stream::Results, line);
    }

    pub fn json(&self, value: &impl Serialize) -> anyhow::Result<()> {
        let Some(indent) = self.json_indent else {
            return self.json_line(value);
        };
        let (mut json, indent) = (Vec::new(), " ".repeat(indent));
        let format = PrettyFormatter::with_indent(indent.as_bytes());
        value.serialize(&mut serde_json::Serializer::with_formatter(
            &mut json, format,
        ))?;
        let json = text::inert_json(String::from_utf8(json)?);
        self.escaped(Stream::Results, json + "\n");
        Ok(())
    }

    pub fn json_line(&self, value: &impl Serialize) -> anyhow::Result<()> {
        let json = text::inert_json(serde_json::to_string(value)?);
        self.escaped(Stream::Results, json + "\n");
        Ok(())
    }

    /// Ready once nobody reads any more.
    pub async fn closed(&self) {
        let _ = self
            .writer()
            .failure
            .clone()
            .wait_for(Option::is_some)
            .await;
    }

    pub(super) fn is_used(&self) -> bool {
        self.writer.get().is_some()
    }

    /// Waits until all is written. A reader that has left is no error.
    pub async fn finish(&self) -> anyhow::Result<()> {
        let (written, is_written) = oneshot::channel();
        let writer = self.writer();
        if writer.queue.send(Piece::Flush(written)).is_err() || is_written.await.is_err() {
            self.closed().await;
        }
        match *writer.failure.borrow() {
            None | Some(ErrorKind::BrokenPipe) => Ok(()),
            Some(failure) => Err(anyhow::anyhow!("cannot write the output: {failure}")),
        }
    }

    fn send(&self, piece: Piece) {
        // The writer ends only after an error, which `finish` reports.
        let _ = self.writer().queue.send(piece);
    }

    fn writer(&self) -> &Writer {
        self.writer.get_or_init(|| {
            let (queue, pieces) = mpsc::channel();
            let (report, failure) = watch::channel(None);
            std::thread::spawn(move || {
                report.send(write_all(&pieces).err().map(|error| error.kind()))
            });
            Writer { queue, failure }
        })
    }
}

fn write_all(pieces: &mpsc::Receiver<Piece>) -> io::Result<()> {
    let (mut stdout, mut file) = (BufWriter::new(io::stdout()), None::<(File, bool)>);
    while let Ok(first) = pieces.recv() {
        for piece in std::iter::once(first).chain(pieces.try_iter()) {
            match (piece, &mut file) {
                (Piece::Text(Stream::Results, text), Some((file, replaces))) => {
                    if std::mem::take(replaces) {
                        file.set_len(0)?;
                    }
                    file.write_all(text.as_bytes())?;
                }
                (Piece::Text(Stream::Stderr, text), _) => {
                    stdout.flush()?;
                    let _ = io::stderr().write_all(text.as_bytes());
                }
                (Piece::Text(_, text), _) => stdout.write_all(text.as_bytes())?,
                (Piece::Redirect(opened, replaces), file) => *file = Some((opened, replaces)),
                (Piece::Flush(written), _) => {
                    stdout.flush()?;
                    let _ = written.send(());
                }
            }
        }
        stdout.flush()?;
    }
    Ok(())
}

/// One line on standard error, at once. A failed write is ignored, because it cannot be reported.
pub fn say(line: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", text::line(line.as_ref()));
}

pub fn warn(line: impl std::fmt::Display) {
    say(format!("warning: {line}"));
}

pub fn warn_all(lines: impl IntoIterator<Item = impl std::fmt::Display>) {
    for line in lines {
        warn(line);
    }
}
