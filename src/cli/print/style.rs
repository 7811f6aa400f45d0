//! How to print a job, from the flags and the master's settings.

use super::{LikeSalt, PrintArgs, SETTINGS, SaltOutput};
use crate::cli::format::Format;
use crate::cli::{Context, Exit, output};
use crate::engine::data::value::Value;
use crate::session::Session;
use crate::session::printing::ReadOutputSettings;

pub enum Layout {
    Text,
    /// One of our formats for programs.
    Data(Format),
    Salt(Box<SaltOutput>),
}

pub struct Style {
    pub flags: PrintArgs,
    pub layout: Layout,
    /// Set for `saltscope salt`.
    pub like_salt: Option<LikeSalt>,
}

impl Style {
    /// For our own commands.
    pub async fn open(
        cx: &mut Context,
        session: &mut Session,
        flags: PrintArgs,
    ) -> anyhow::Result<Self> {
        let format = match cx.format() {
            Format::Text if flags.is_about_states() => Format::Highstate,
            format => format,
        };
        let outputter = format.outputter();
        if flags.group && format != Format::Text && outputter.is_none() {
            return Err(Exit::Usage.because(
                "--group is for reading; use it with --out text, or one of Salt's outputters",
            ));
        }
        let settings = match outputter {
            Some(_) => session.run(ReadOutputSettings(SETTINGS)).await,
            None => Value::Nil,
        };

        flags.open(cx)?;
        let layout = match (outputter, format) {
            (Some(_), _) => {
                Layout::Salt(SaltOutput::new(outputter, &settings, None, &flags, &cx.out).into())
            }
            (None, Format::Text) => Layout::Text,
            (None, format) => Layout::Data(format),
        };
        Ok(Self {
            flags,
            layout,
            like_salt: None,
        })
    }

    /// For `saltscope salt`.
    pub fn open_like_salt(
        cx: &mut Context,
        session: &Session,
        mut flags: PrintArgs,
        settings: &Value,
    ) -> anyhow::Result<Self> {
        let asked = match cx.options.out {
            Some(format) => Some(format.in_salt().ok_or_else(|| {
                Exit::Usage.because("Salt has no such outputter; use it with `saltscope run`")
            })?),
            None => settings.text("output").and_then(|name| {
                let warn = |_| {
                    output::warn(format!(
                        "the master's `output` is {name}, which saltscope cannot print"
                    ))
                };
                name.parse().map_err(warn).ok()
            }),
        };
        flags.default_to(settings);
        flags.open(cx)?;
        // `salt` empties the file at once, so a script never reads old results.
        cx.out.begin_results();
        let release = session.state().master.release;
        let output = SaltOutput::new(asked, settings, release, &flags, &cx.out);
        Ok(Self {
            flags,
            layout: Layout::Salt(output.into()),
            like_salt: Some(LikeSalt::default()),
        })
    }

    /// Whether a row is printed as soon as it settles.
    pub fn streams(&self) -> bool {
        let streams = match self.layout {
            Layout::Data(format) => matches!(format, Format::Jsonl | Format::Ids),
            _ => true,
        };
        let is_docs = self.like_salt.as_ref().is_some_and(|it| it.is_docs);
        streams && !self.flags.is_static && !self.flags.group && !is_docs
    }
}
