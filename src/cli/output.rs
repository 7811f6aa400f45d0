//! Standard output and standard error. Control characters in the text are escaped here.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::sync::{OnceLock, mpsc};

use clap::ValueEnum;
use crossterm::style::{Color, Stylize};
use serde::Serialize;
use tokio::sync::{oneshot, watch};

use super::Exit;
use crate::config::Settings;
use crate::engine::data::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// For people
    Text,
    /// One document, at the end
    Json,
    /// One line for each minion or job, as it comes
    Jsonl,
    /// The ids that match, or that returned ok
    Ids,
    /// {id: return}, as salt --out=json --static prints
    Returns,
    /// A job's report, for a spreadsheet
    Csv,
    /// A job's report, for a ticket
    Markdown,
}

impl Format {
    pub const LISTS: &[Self] = &[Self::Text, Self::Json, Self::Jsonl, Self::Ids];
    pub const DOCUMENTS: &[Self] = &[Self::Text, Self::Json];

    /// Fails unless it is among those that `command` can print.
    pub fn require(self, command: &str, allowed: &[Self]) -> anyhow::Result<()> {
        if allowed.contains(&self) {
            return Ok(());
        }
        let name = |format: &Self| {
            format
                .to_possible_value()
                .map(|it| it.get_name().to_owned())
        };
        let (own, others) = (
            name(&self).unwrap_or_default(),
            text::some_of(allowed.iter().filter_map(name), allowed.len()),
        );
        Err(Exit::Usage.because(format!(
            "`{command}` has no --out {own}; use one of {others}"
        )))
    }
}

/// Standard output, written by a thread of its own: a reader that stalls must not stall the job.
pub struct Out {
    colours: bool,
    writer: OnceLock<Writer>,
}

struct Writer {
    queue: mpsc::Sender<Piece>,
    failure: watch::Receiver<Option<ErrorKind>>,
}

enum Piece {
    Text(String),
    Flush(oneshot::Sender<()>),
}

impl Out {
    pub fn new(settings: &Settings) -> Self {
        Self {
            colours: io::stdout().is_terminal() && !settings.no_colour,
            writer: OnceLock::new(),
        }
    }

    /// One line. Line breaks and controls in it become visible escapes.
    pub fn line(&self, line: impl AsRef<str>) {
        self.send(format!("{}\n", text::line(line.as_ref())));
    }

    pub fn lines(&self, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        for line in lines {
            self.line(line);
        }
    }

    /// One line of which the middle is in `colour`, on a terminal that wants colours.
    pub fn coloured(&self, before: &str, middle: &str, colour: Color, after: &str) {
        let [before, middle, after] = [before, middle, after].map(text::line);
        if self.colours {
            self.send(format!("{before}{}{after}\n", middle.with(colour)))
        } else {
            self.send(format!("{before}{middle}{after}\n"))
        }
    }

    pub fn json(&self, value: &impl Serialize) -> anyhow::Result<()> {
        self.send(text::pretty_json(value)? + "\n");
        Ok(())
    }

    pub fn json_line(&self, value: &impl Serialize) -> anyhow::Result<()> {
        self.send(text::inert_json(serde_json::to_string(value)?) + "\n");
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

    fn send(&self, text: String) {
        // The writer ends only after an error, which `finish` reports.
        let _ = self.writer().queue.send(Piece::Text(text));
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
    let mut stdout = BufWriter::new(io::stdout());
    while let Ok(first) = pieces.recv() {
        for piece in std::iter::once(first).chain(pieces.try_iter()) {
            match piece {
                Piece::Text(text) => stdout.write_all(text.as_bytes())?,
                Piece::Flush(written) => {
                    stdout.flush()?;
                    let _ = written.send(());
                }
            }
        }
        stdout.flush()?;
    }
    Ok(())
}

/// One line on standard error. A failed write is ignored, because it cannot be reported.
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
