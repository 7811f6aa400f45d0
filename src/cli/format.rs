//! The values of `--out`.

use clap::ValueEnum;

use super::Exit;
use crate::engine::data::text;
use crate::engine::outputters::Outputter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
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
    /// A job's report, or the fleet, for a spreadsheet
    Csv,
    /// A job's report, for a ticket
    Markdown,
    /// Salt's outputter for a job's returns, as are all the following
    Nested,
    Highstate,
    Yaml,
    Txt,
    Raw,
    NewlineValuesOnly,
    Quiet,
    Pprint,
}

impl Format {
    pub const LISTS: &[Self] = &[Self::Text, Self::Json, Self::Jsonl, Self::Ids];
    pub const DOCUMENTS: &[Self] = &[Self::Text, Self::Json];

    /// Fails unless it is among those that `command` can print.
    pub fn require(self, command: &str, allowed: &[Self]) -> anyhow::Result<()> {
        if allowed.contains(&self) {
            return Ok(());
        }
        let others = text::some_of(allowed.iter().map(|it| it.name()), allowed.len());
        Err(Exit::Usage.because(format!(
            "`{command}` has no --out {}; use one of {others}",
            self.name()
        )))
    }

    /// Our own `text` and `json` are not Salt's.
    pub fn outputter(self) -> Option<Outputter> {
        match self {
            Self::Text | Self::Json => None,
            _ => self.in_salt(),
        }
    }

    /// Salt's outputter of this name.
    pub fn in_salt(self) -> Option<Outputter> {
        self.name().parse().ok()
    }

    fn name(self) -> String {
        let value = self.to_possible_value();
        value.map_or(String::new(), |it| it.get_name().to_owned())
    }
}
