//! Standard output and standard error. Whatever goes through here is inert on a terminal.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::sync::{OnceLock, mpsc};

use crossterm::style::{Color, Stylize};
use serde::Serialize;
use tokio::sync::{oneshot, watch};

use super::Exit;
use crate::engine::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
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
    /// The error for a command that has no such output.
    pub fn unsupported(self, command: &str, supported: &str) -> anyhow::Error {
        let name = format!("{self:?}").to_lowercase();
        Exit::Usage.because(format!("`{command}` has no --out {name}; use {supported}"))
    }
}

/// Standard output, written by a thread of its own: a reader that stalls must not stall the job.
#[derive(Default)]
pub struct Out {
    writer: OnceLock<Writer>,
}

struct Writer {
    queue: mpsc::Sender<Piece>,
    fault: watch::Receiver<Option<ErrorKind>>,
    colours: bool,
}

enum Piece {
    Text(String),
    Flush(oneshot::Sender<()>),
}

impl Out {
    /// One line. Line breaks and controls in it become visible escapes.
    pub fn line(&self, line: impl AsRef<str>) {
        self.send(format!("{}\n", text::line(line.as_ref())));
    }

    /// One line of which the middle is in `colour`, on a terminal that wants colours.
    pub fn coloured(&self, before: &str, middle: &str, colour: Color, after: &str) {
        let [before, middle, after] = [before, middle, after].map(text::line);
        match self.writer().colours {
            true => self.send(format!("{before}{}{after}\n", middle.with(colour))),
            false => self.send(format!("{before}{middle}{after}\n")),
        }
    }

    pub fn json(&self, value: &impl Serialize) -> anyhow::Result<()> {
        self.send(inert_json(serde_json::to_string_pretty(value)?));
        Ok(())
    }

    pub fn json_line(&self, value: &impl Serialize) -> anyhow::Result<()> {
        self.send(inert_json(serde_json::to_string(value)?));
        Ok(())
    }

    /// Ready once nobody reads any more.
    pub async fn closed(&self) {
        let _ = self.writer().fault.clone().wait_for(Option::is_some).await;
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
        match *writer.fault.borrow() {
            None | Some(ErrorKind::BrokenPipe) => Ok(()),
            Some(fault) => Err(anyhow::anyhow!("cannot write the output: {fault}")),
        }
    }

    fn send(&self, text: String) {
        // The writer has gone only after a fault, which `finish` reports.
        let _ = self.writer().queue.send(Piece::Text(text));
    }

    fn writer(&self) -> &Writer {
        self.writer.get_or_init(|| {
            let (queue, pieces) = mpsc::channel();
            let (report, fault) = watch::channel(None);
            std::thread::spawn(move || {
                report.send(write_all(&pieces).err().map(|error| error.kind()))
            });
            let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
            Writer {
                queue,
                fault,
                colours: io::stdout().is_terminal() && !no_colour,
            }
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

/// JSON escapes only C0 controls. The rest can stand only in strings, where `\u` means the same.
fn inert_json(json: String) -> String {
    let is_active = |char| char != '\n' && text::is_active(char);
    if !json.contains(is_active) {
        return json + "\n";
    }
    let mut out = String::with_capacity(json.len() + 16);
    for char in json.chars() {
        match is_active(char) {
            true => out.push_str(&format!("\\u{:04x}", u32::from(char))),
            false => out.push(char),
        }
    }
    out + "\n"
}

/// One line on standard error. If that is closed there is nobody left to tell.
pub fn say(line: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", text::line(line.as_ref()));
}

pub fn warn(line: impl std::fmt::Display) {
    say(format!("warning: {line}"));
}

pub fn warn_all(lines: Vec<String>) {
    lines.into_iter().for_each(warn);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_meaning_and_loses_its_controls() {
        let hostile = "a\u{9b}2J\u{202e}\u{7f}\n";
        let json = inert_json(serde_json::to_string(hostile).unwrap());
        assert_eq!(json, "\"a\\u009b2J\\u202e\\u007f\\n\"\n");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), hostile);
    }
}
